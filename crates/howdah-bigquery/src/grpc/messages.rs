//! The part of `AppendRowsRequest` that howdah sends.
//!
//! Google's generated types would take each row as an allocation of its own, and drop the option
//! that names a column which no protocol buffer field could be called.

use prost::{Message, encoding};

use crate::{ColumnType, Mode, Schema};

#[derive(Message)]
pub(super) struct AppendRows {
    #[prost(string, tag = "1")]
    pub write_stream: String,
    #[prost(message, optional, tag = "2")]
    pub offset: Option<i64>,
    #[prost(message, optional, tag = "4")]
    pub proto_rows: Option<ProtoData>,
    #[prost(int32, tag = "8")]
    pub default_missing_value_interpretation: i32,
}

#[derive(Message)]
pub(super) struct ProtoData {
    #[prost(message, optional, tag = "1")]
    writer_schema: Option<ProtoSchema>,
    /// An encoded `ProtoRows`.
    #[prost(bytes = "vec", tag = "2")]
    rows: Vec<u8>,
}

impl ProtoData {
    pub fn new(schema: Option<&Schema>, rows: &[&[u8]]) -> Self {
        let mut encoded = Vec::with_capacity(rows.iter().map(|row| row.len() + 5).sum());
        for row in rows {
            encoding::encode_key(1, encoding::WireType::LengthDelimited, &mut encoded);
            encoding::encode_varint(row.len() as u64, &mut encoded);
            encoded.extend_from_slice(row);
        }
        let describe = |schema| {
            let mut nested_type = Vec::new();
            let row = Descriptor::of("Row".to_owned(), schema, &mut nested_type);
            ProtoSchema {
                descriptor: Some(Descriptor { nested_type, ..row }),
            }
        };
        Self {
            writer_schema: schema.map(describe),
            rows: encoded,
        }
    }
}

#[derive(Message)]
struct ProtoSchema {
    #[prost(message, optional, tag = "1")]
    descriptor: Option<Descriptor>,
}

#[derive(Message)]
struct Descriptor {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, repeated, tag = "2")]
    field: Vec<Field>,
    #[prost(message, repeated, tag = "3")]
    nested_type: Vec<Descriptor>,
}

#[derive(Message)]
struct Field {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(int32, tag = "3")]
    number: i32,
    #[prost(int32, tag = "4")]
    label: i32,
    #[prost(int32, tag = "5")]
    kind: i32,
    #[prost(string, tag = "6")]
    type_name: String,
    #[prost(message, optional, tag = "8")]
    options: Option<FieldOptions>,
}

#[derive(Message)]
struct FieldOptions {
    #[prost(string, tag = "454943157")]
    column_name: String,
}

impl Descriptor {
    /// A column's number is its position, from 1. The messages of records go into `nested`.
    fn of(name: String, schema: &Schema, nested: &mut Vec<Self>) -> Self {
        let mut fields = Vec::new();
        for (number, column) in (1..).zip(schema.columns()) {
            let mut field = Field {
                name: column.name.clone(),
                number,
                label: if column.mode == Mode::Repeated { 3 } else { 1 },
                kind: match column.kind {
                    ColumnType::Float64 => 1,
                    ColumnType::Int64 | ColumnType::Timestamp => 3,
                    ColumnType::Date => 5,
                    ColumnType::Bool => 8,
                    ColumnType::Record => 11,
                    ColumnType::Bytes => 12,
                    _ => 9,
                },
                ..Field::default()
            };
            if howdah_job::plain_name(&column.name) != column.name {
                let column_name =
                    std::mem::replace(&mut field.name, format!("howdah_column_{number}"));
                field.options = Some(FieldOptions { column_name });
            }
            if column.kind == ColumnType::Record {
                let record = Self::of(String::new(), &column.members, nested);
                field.type_name = format!("HowdahRecord{}", nested.len());
                nested.push(Self {
                    name: field.type_name.clone(),
                    ..record
                });
            }
            fields.push(field);
        }
        Self {
            name,
            field: fields,
            nested_type: Vec::new(),
        }
    }
}
