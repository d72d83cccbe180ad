//! The plain types: the few Arrow types in which rows travel between formats, and their names.
//!
//! They are Boolean, Int8 to Int64, Float32, Float64, Decimal128, Utf8, Binary, Date32, the times
//! and timestamps from milliseconds to nanoseconds with no zone or in UTC, Hive's
//! [`TIMESTAMP`], and lists, maps and structs of those. All but a map's key may be null.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, TimeUnit};
use howdah_core::{Error, Result, ResultExt};

use crate::hive_text::{HiveType, TIMESTAMP};

pub fn per_second(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    }
}

pub fn list_of(item: DataType) -> DataType {
    DataType::List(Arc::new(Field::new("item", item, true)))
}

pub fn map_of(key: DataType, value: DataType) -> DataType {
    let pair = vec![
        Field::new("key", key, false),
        Field::new("value", value, true),
    ];
    DataType::Map(Arc::new(Field::new_struct("entries", pair, false)), false)
}

/// The types of a map's keys and values.
pub fn map_parts(data_type: &DataType) -> Option<(&DataType, &DataType)> {
    let DataType::Map(entries, _) = data_type else {
        return None;
    };
    match entries.data_type() {
        DataType::Struct(pair) if pair.len() == 2 => {
            Some((pair[0].data_type(), pair[1].data_type()))
        }
        _ => None,
    }
}

/// The plain type that holds every value of `data_type`.
pub fn plain_type(data_type: &DataType) -> Result<DataType> {
    use DataType::*;
    Ok(match data_type {
        Boolean | Int8 | Int16 | Int32 | Int64 | Float32 | Float64 | Date32 | Time64(_) => {
            data_type.clone()
        }
        wide if *wide == TIMESTAMP => TIMESTAMP,
        UInt8 => Int16,
        UInt16 => Int32,
        UInt32 => Int64,
        UInt64 => Decimal128(20, 0),
        Float16 => Float32,
        Decimal32(precision, scale @ 0..)
        | Decimal64(precision, scale @ 0..)
        | Decimal128(precision, scale @ 0..)
        | Decimal256(precision @ ..=38, scale @ 0..) => Decimal128(*precision, *scale),
        Null | Utf8 | LargeUtf8 | Utf8View | Decimal256(..) => Utf8,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
        Time32(_) => Time32(TimeUnit::Millisecond),
        Date64 => Timestamp(TimeUnit::Millisecond, None),
        Timestamp(unit, zone) => Timestamp(
            (*unit).max(TimeUnit::Millisecond),
            zone.as_ref().map(|_| "UTC".into()),
        ),
        Dictionary(_, values) => plain_type(values)?,
        List(item) | LargeList(item) | FixedSizeList(item, _) => {
            list_of(plain_type(item.data_type())?)
        }
        map if let Some((key, value)) = map_parts(map) => {
            map_of(plain_type(key)?, plain_type(value)?)
        }
        Struct(members) if !members.is_empty() => {
            Struct(members.iter().map(plain_field).collect::<Result<_>>()?)
        }
        other => {
            return Err(
                Error::usage(format!("{} cannot be copied", type_name(other)))
                    .remedy("Leave the column out with --columns"),
            );
        }
    })
}

pub fn plain_field(field: &FieldRef) -> Result<Field> {
    let data_type =
        plain_type(field.data_type()).context(format_args!("column {}", field.name()))?;
    Ok(Field::new(field.name(), data_type, true))
}

/// The names that Hive lacks.
fn other_names() -> [(&'static str, DataType); 11] {
    use TimeUnit::*;
    let instant = |unit| DataType::Timestamp(unit, Some("UTC".into()));
    [
        ("time", DataType::Time64(Microsecond)),
        ("time_ms", DataType::Time32(Millisecond)),
        ("time_ns", DataType::Time64(Nanosecond)),
        ("timestamp_ms", DataType::Timestamp(Millisecond, None)),
        ("timestamp_us", DataType::Timestamp(Microsecond, None)),
        ("timestamp_ns", DataType::Timestamp(Nanosecond, None)),
        ("timestamptz", instant(Microsecond)),
        ("timestamptz_ms", instant(Millisecond)),
        ("timestamptz_ns", instant(Nanosecond)),
        ("string", DataType::Utf8),
        ("text", DataType::Utf8),
    ]
}

/// A type as Hive names it, or as [`parse_type`] reads it.
pub fn type_name(data_type: &DataType) -> String {
    match data_type {
        DataType::List(item) => format!("array<{}>", type_name(item.data_type())),
        map if let Some((key, value)) = map_parts(map) => {
            format!("map<{},{}>", type_name(key), type_name(value))
        }
        DataType::Struct(members) => {
            let member =
                |field: &FieldRef| format!("{}:{}", field.name(), type_name(field.data_type()));
            format!(
                "struct<{}>",
                members.iter().map(member).collect::<Vec<_>>().join(",")
            )
        }
        DataType::Union(..) => "a union of several types".to_owned(),
        _ if let Some((name, _)) = other_names().iter().find(|(_, named)| named == data_type) => {
            (*name).to_owned()
        }
        _ => HiveType::of(&Field::new("", data_type.clone(), true))
            .map_or_else(|_| data_type.to_string(), String::from),
    }
}

/// Reads one of Hive's types or, as a whole column's type, a time or a kind of timestamp.
pub fn parse_type(text: &str) -> Result<DataType> {
    let mut named = other_names().into_iter();
    match named.find(|(name, _)| name.eq_ignore_ascii_case(text.trim())) {
        Some((_, data_type)) => Ok(data_type),
        None => plain_type(&text.trim().parse::<HiveType>()?.data_type()),
    }
}

/// Reads columns as in `id string, price decimal(9,2)`. A name with a space stands in backticks.
pub fn parse_columns(text: &str) -> Result<Vec<Field>> {
    let (mut depth, mut is_quoted) = (0, false);
    let ends_a_column = |letter: char| {
        match letter {
            '`' => is_quoted = !is_quoted,
            '(' | '<' if !is_quoted => depth += 1,
            ')' | '>' if !is_quoted => depth -= 1,
            _ => {}
        }
        letter == ',' && depth == 0 && !is_quoted
    };
    let column = |text: &str| {
        let (name, kind) = match text.strip_prefix('`') {
            Some(rest) => rest.split_once('`'),
            None => text.split_once([' ', '\t', '\n', ':']),
        }
        .ok_or_else(|| {
            Error::usage(format!("`{text}` has no type")).remedy("Write NAME TYPE, NAME TYPE")
        })?;
        Ok(Field::new(
            name,
            parse_type(kind.trim_start_matches(':')).context(name)?,
            true,
        ))
    };
    let columns = text.split(ends_a_column).map(str::trim);
    columns
        .filter(|text| !text.is_empty())
        .map(column)
        .collect()
}

/// Serialises a type, for `#[serde(with)]`. The form is not for storage.
pub mod as_text {
    use arrow_schema::{DataType, Field, Schema};
    use base64::{Engine, prelude::BASE64_STANDARD};
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(data_type: &DataType, out: S) -> Result<S::Ok, S::Error> {
        let schema = Schema::new(vec![Field::new("", data_type.clone(), true)]);
        out.serialize_str(&parquet::arrow::encode_arrow_schema(&schema))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<DataType, D::Error> {
        let bytes = BASE64_STANDARD
            .decode(String::deserialize(input)?)
            .map_err(Error::custom)?;
        let schema =
            arrow_ipc::convert::try_schema_from_ipc_buffer(&bytes).map_err(Error::custom)?;
        let field = schema
            .fields()
            .first()
            .ok_or_else(|| Error::custom("no type"))?;
        Ok(field.data_type().clone())
    }
}
