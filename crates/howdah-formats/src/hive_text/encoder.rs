//! From a column to Hive's text.

use std::ops::Range;

use arrow_array::{
    Array, ArrowPrimitiveType, BinaryArray,
    cast::AsArray,
    types::{Date32Type, Decimal128Type, Float32Type, Float64Type, Int64Type},
};
use arrow_buffer::{BooleanBuffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow_schema::DataType;
use base64::{Engine, prelude::BASE64_STANDARD};
use howdah_core::{Error, Result};

use super::{
    HiveType, TextFormat, arrays::cast, bytes_of_strings, timestamp_nanos, trim_decimal,
    write_date, write_decimal, write_f32, write_f64, write_timestamp,
};

/// Spells the values of one column of one batch.
#[derive(Debug)]
pub struct Encoder {
    nulls: Option<NullBuffer>,
    values: Values,
}

#[derive(Debug)]
enum Values {
    Void,
    Boolean(BooleanBuffer),
    Integer(ScalarBuffer<i64>),
    Float(ScalarBuffer<f32>),
    Double(ScalarBuffer<f64>),
    Decimal(ScalarBuffer<i128>, u8),
    /// With the width to pad to.
    Text(BinaryArray, usize),
    Binary(BinaryArray),
    Date(ScalarBuffer<i32>),
    Timestamp(ScalarBuffer<i128>),
    Array(OffsetBuffer<i32>, Box<Encoder>),
    Map(OffsetBuffer<i32>, Box<[Encoder; 2]>),
    Struct(Vec<(String, Encoder)>),
}

impl Encoder {
    pub fn new(array: &dyn Array, hive_type: &HiveType) -> Result<Self> {
        let nulls = array.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        let values = match array.data_type() {
            DataType::Null => Values::Void,
            _ => Values::new(array, hive_type)?,
        };
        Ok(Self { nulls, values })
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Appends a value as a text table stores it. A table's columns are at level 1.
    pub fn write(&self, row: usize, format: &TextFormat, level: usize, out: &mut Vec<u8>) {
        self.write_with(row, format, level, Some(&format.null), out);
    }

    /// Appends a value as an HBase cell stores it: NULL is nothing, and takes its separator from a
    /// map's key with it.
    #[inline]
    pub fn write_cell(&self, row: usize, format: &TextFormat, level: usize, out: &mut Vec<u8>) {
        self.write_with(row, format, level, None, out);
    }

    fn write_with(
        &self,
        row: usize,
        format: &TextFormat,
        level: usize,
        null: Option<&[u8]>,
        out: &mut Vec<u8>,
    ) {
        if self.is_null(row) {
            return out.extend_from_slice(null.unwrap_or_default());
        }
        match &self.values {
            Values::Void => {}
            Values::Boolean(values) => {
                out.extend_from_slice(if values.value(row) { b"true" } else { b"false" });
            }
            Values::Integer(values) => {
                out.extend_from_slice(itoa::Buffer::new().format(values[row]).as_bytes());
            }
            Values::Float(values) => write_f32(out, values[row]),
            Values::Double(values) => write_f64(out, values[row]),
            Values::Decimal(values, scale) => write_decimal(out, values[row], *scale),
            Values::Text(values, width) => {
                format.write_escaped(values.value(row), level, out);
                pad(values.value(row), *width, out);
            }
            Values::Binary(values) => {
                out.extend_from_slice(BASE64_STANDARD.encode(values.value(row)).as_bytes());
            }
            Values::Date(values) => write_date(out, values[row]),
            Values::Timestamp(values) => write_timestamp(out, values[row]),
            Values::Array(offsets, items) => {
                let separator = format.separator(level);
                join(span(offsets, row), separator, out, |item, out| {
                    items.write_with(item, format, level + 1, null, out);
                });
            }
            Values::Map(offsets, entries) => {
                let ([keys, values], separator) = (&**entries, format.separator(level));
                join(span(offsets, row), separator, out, |entry, out| {
                    keys.write_with(entry, format, level + 2, null, out);
                    if null.is_some() || !values.is_null(entry) {
                        out.push(format.separator(level + 1));
                        values.write_with(entry, format, level + 2, null, out);
                    }
                });
            }
            Values::Struct(members) => {
                join(members, format.separator(level), out, |(_, member), out| {
                    member.write_with(row, format, level + 1, null, out);
                });
            }
        }
    }

    /// Appends a value as Hive's command line prints it.
    pub fn print(&self, row: usize, out: &mut Vec<u8>) {
        match &self.values {
            _ if self.is_null(row) => out.extend_from_slice(b"NULL"),
            Values::Binary(_) | Values::Array(..) | Values::Map(..) | Values::Struct(_) => {
                self.print_json(row, out);
            }
            _ => self.write_plain(row, out),
        }
    }

    fn write_plain(&self, row: usize, out: &mut Vec<u8>) {
        static UNESCAPED: TextFormat = TextFormat {
            separators: Vec::new(),
            null: Vec::new(),
            escape: None,
            escape_crlf: false,
        };
        self.write_cell(row, &UNESCAPED, 0, out);
    }

    /// Hive's JSON, in which a map's keys and BINARY values have no quotes of their own.
    fn print_json(&self, row: usize, out: &mut Vec<u8>) {
        match &self.values {
            _ if self.is_null(row) => out.extend_from_slice(b"null"),
            Values::Binary(values) => out.extend_from_slice(values.value(row)),
            Values::Decimal(values, scale) => {
                let (unscaled, scale) = trim_decimal(values[row], *scale);
                write_decimal(out, unscaled, scale);
            }
            Values::Text(..) | Values::Date(_) | Values::Timestamp(_) => {
                let mut text = Vec::new();
                self.write_plain(row, &mut text);
                quote(&text, out);
            }
            Values::Array(offsets, items) => {
                out.push(b'[');
                join(span(offsets, row), b',', out, |item, out| {
                    items.print_json(item, out);
                });
                out.push(b']');
            }
            Values::Map(offsets, entries) => {
                out.push(b'{');
                join(span(offsets, row), b',', out, |entry, out| {
                    join(&**entries, b':', out, |half, out| {
                        half.print_json(entry, out)
                    });
                });
                out.push(b'}');
            }
            Values::Struct(members) => {
                out.push(b'{');
                join(members, b',', out, |(name, member), out| {
                    quote(name.as_bytes(), out);
                    out.push(b':');
                    member.print_json(row, out);
                });
                out.push(b'}');
            }
            _ => self.write_plain(row, out),
        }
    }
}

impl Values {
    fn new(array: &dyn Array, hive_type: &HiveType) -> Result<Self> {
        let mismatch = || {
            Error::bad_data(format!(
                "values of type {} are not {hive_type}",
                array.data_type()
            ))
        };
        let native = hive_type.data_type();
        Ok(match hive_type {
            HiveType::Void => return Err(mismatch()),
            HiveType::Boolean => Self::Boolean(cast(array, &native)?.as_boolean().values().clone()),
            HiveType::TinyInt | HiveType::SmallInt | HiveType::Int | HiveType::BigInt => {
                Self::Integer(numbers::<Int64Type>(array, &DataType::Int64)?)
            }
            HiveType::Float => Self::Float(numbers::<Float32Type>(array, &native)?),
            HiveType::Double => Self::Double(numbers::<Float64Type>(array, &native)?),
            HiveType::Decimal(_, scale) => {
                Self::Decimal(numbers::<Decimal128Type>(array, &native)?, *scale)
            }
            HiveType::String | HiveType::Varchar(_) => Self::Text(bytes_of_strings(array)?, 0),
            HiveType::Char(width) => Self::Text(bytes_of_strings(array)?, *width as usize),
            HiveType::Binary => Self::Binary(cast(array, &native)?.as_binary().clone()),
            HiveType::Date => Self::Date(numbers::<Date32Type>(array, &native)?),
            HiveType::Timestamp => Self::Timestamp(timestamp_nanos(array)?.values().clone()),
            HiveType::Array(item) => {
                if let DataType::LargeList(field) = array.data_type() {
                    return Self::new(&cast(array, &DataType::List(field.clone()))?, hive_type);
                }
                let list = array.as_list_opt::<i32>().ok_or_else(mismatch)?;
                let items = Encoder::new(list.values(), item)?;
                Self::Array(list.offsets().clone(), Box::new(items))
            }
            HiveType::Map(key, value) => {
                let map = array.as_map_opt().ok_or_else(mismatch)?;
                let entries = [
                    Encoder::new(map.keys(), key)?,
                    Encoder::new(map.values(), value)?,
                ];
                Self::Map(map.offsets().clone(), Box::new(entries))
            }
            HiveType::Struct(members) => {
                let columns = array
                    .as_struct_opt()
                    .filter(|array| array.num_columns() == members.len())
                    .ok_or_else(mismatch)?
                    .columns();
                let members = members.iter().zip(columns).map(|((name, member), column)| {
                    Ok((name.to_lowercase(), Encoder::new(column, member)?))
                });
                Self::Struct(members.collect::<Result<_>>()?)
            }
        })
    }
}

fn numbers<T: ArrowPrimitiveType>(
    array: &dyn Array,
    data_type: &DataType,
) -> Result<ScalarBuffer<T::Native>> {
    Ok(cast(array, data_type)?.as_primitive::<T>().values().clone())
}

fn span(offsets: &[i32], row: usize) -> Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}

fn join<T>(
    items: impl IntoIterator<Item = T>,
    separator: u8,
    out: &mut Vec<u8>,
    write: impl Fn(T, &mut Vec<u8>),
) {
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push(separator);
        }
        write(item, out);
    }
}

#[inline]
fn pad(text: &[u8], width: usize, out: &mut Vec<u8>) {
    if width > 0 {
        let letters = text.iter().filter(|&&byte| byte & 0xC0 != 0x80).count();
        out.resize(out.len() + width.saturating_sub(letters), b' ');
    }
}

fn quote(text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    for &byte in text {
        match byte {
            b'"' | b'\\' => out.extend_from_slice(&[b'\\', byte]),
            8 => out.extend_from_slice(b"\\b"),
            12 => out.extend_from_slice(b"\\f"),
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            b'\t' => out.extend_from_slice(b"\\t"),
            ..b' ' => out.extend_from_slice(format!("\\u{byte:04x}").as_bytes()),
            _ => out.push(byte),
        }
    }
    out.push(b'"');
}
