//! From Hive's text to a column.

use std::{collections::HashSet, mem::take, sync::Arc};

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float32Array, Float64Array,
    Int64Array, ListArray, MapArray, NullArray, StructArray,
};
use arrow_buffer::{NullBufferBuilder, OffsetBuffer};
use arrow_schema::DataType;
use howdah_core::{Error, Result};

use super::{
    HiveType, TextFormat,
    arrays::{batch_too_large, cast},
    hive_date, hive_decimal, hive_timestamp, parse_boolean, parse_f32, parse_f64, parse_integer,
    strings_from_bytes, timestamp_array,
    types::{entry_fields, member_fields},
};

/// Builds one column from text. As in Hive, what cannot be read becomes NULL.
#[derive(Debug)]
pub struct Parser {
    hive_type: HiveType,
    valid: NullBufferBuilder,
    unparsed: u64,
    /// Of the first value that has no faithful reading, not even NULL.
    refusal: Option<Error>,
    // The type decides which of these are in use.
    integers: Vec<i64>,
    wide: Vec<i128>,
    floats: Vec<f64>,
    bytes: Vec<u8>,
    /// Where each value ends in `bytes` or in the children.
    ends: Vec<usize>,
    children: Vec<Parser>,
}

impl Parser {
    pub fn new(hive_type: &HiveType) -> Self {
        let children = match hive_type {
            HiveType::Array(item) => vec![Self::new(item)],
            HiveType::Map(key, value) => vec![Self::new(key), Self::new(value)],
            HiveType::Struct(members) => members.iter().map(|(_, t)| Self::new(t)).collect(),
            _ => Vec::new(),
        };
        Self {
            hive_type: hive_type.clone(),
            valid: NullBufferBuilder::new(0),
            unparsed: 0,
            refusal: None,
            integers: Vec::new(),
            wide: Vec::new(),
            floats: Vec::new(),
            bytes: Vec::new(),
            ends: Vec::new(),
            children,
        }
    }

    /// How many values so far were neither empty nor the NULL marker, and yet became NULL.
    pub fn unparsed(&self) -> u64 {
        self.unparsed + self.children.iter().map(Self::unparsed).sum::<u64>()
    }

    /// Adds a value. A table's columns are at level 1.
    pub fn push(&mut self, text: &[u8], format: &TextFormat, level: usize) {
        if !self.try_push(text, format, level) {
            self.push_null();
        }
    }

    /// Adds a value unless it would be NULL, which suits a map's key.
    pub fn try_push(&mut self, text: &[u8], format: &TextFormat, level: usize) -> bool {
        if text == format.null {
            return false;
        }
        let parsed = self.parse(text, format, level).is_some();
        if parsed {
            self.valid.append_non_null();
        } else if !text.is_empty() {
            self.unparsed += 1;
        }
        parsed
    }

    pub fn push_null(&mut self) {
        self.valid.append_null();
        match self.hive_type {
            HiveType::Void => {}
            HiveType::Boolean
            | HiveType::TinyInt
            | HiveType::SmallInt
            | HiveType::Int
            | HiveType::BigInt
            | HiveType::Date => self.integers.push(0),
            HiveType::Float | HiveType::Double => self.floats.push(0.0),
            HiveType::Decimal(..) | HiveType::Timestamp => self.wide.push(0),
            HiveType::Struct(_) => self.children.iter_mut().for_each(Self::push_null),
            _ => self.ends.push(self.ends.last().copied().unwrap_or(0)),
        }
    }

    fn parse(&mut self, text: &[u8], format: &TextFormat, level: usize) -> Option<()> {
        let integer = |bits: u32| parse_integer(text).filter(|n| matches!(n >> (bits - 1), -1 | 0));
        match self.hive_type {
            HiveType::Void => return None,
            HiveType::Boolean => self.integers.push(parse_boolean(text)?.into()),
            HiveType::TinyInt => self.integers.push(integer(8)?),
            HiveType::SmallInt => self.integers.push(integer(16)?),
            HiveType::Int => self.integers.push(integer(32)?),
            HiveType::BigInt => self.integers.push(integer(64)?),
            HiveType::Float => self.floats.push(parse_f32(text)?.into()),
            HiveType::Double => self.floats.push(parse_f64(text)?),
            HiveType::Decimal(precision, scale) => {
                self.wide.push(hive_decimal(text, precision, scale)?);
            }
            // Hive takes anything shorter than `yyyy-M-d` for something else.
            HiveType::Date | HiveType::Timestamp if text.len() < 8 => return None,
            HiveType::Date => {
                let days = self.unless_refused(hive_date(text))?;
                self.integers.push(days.into());
            }
            HiveType::Timestamp => {
                let nanos = self.unless_refused(hive_timestamp(text))?;
                self.wide.push(nanos);
            }
            HiveType::String | HiveType::Char(_) | HiveType::Varchar(_) => {
                self.push_string(text, format);
            }
            HiveType::Binary => {
                let decoded = decode_if_base64(text);
                self.bytes.extend(decoded.as_deref().unwrap_or(text));
                self.ends.push(self.bytes.len());
            }
            HiveType::Array(_) | HiveType::Map(..) => self.push_collection(text, format, level),
            HiveType::Struct(_) => {
                let mut members = format.split(text, level);
                for child in &mut self.children {
                    match members.next() {
                        Some(member) => child.push(member, format, level + 1),
                        None => child.push_null(),
                    }
                }
            }
        }
        Some(())
    }

    fn unless_refused<T>(&mut self, parsed: Result<Option<T>>) -> Option<T> {
        parsed.unwrap_or_else(|error| {
            self.refusal.get_or_insert(error);
            None
        })
    }

    fn push_string(&mut self, text: &[u8], format: &TextFormat) {
        let start = self.bytes.len();
        format.write_unescaped(text, &mut self.bytes);
        if let HiveType::Char(width) | HiveType::Varchar(width) = self.hive_type {
            let mut letters = (start..self.bytes.len()).filter(|&at| self.bytes[at] & 0xC0 != 0x80);
            if let Some(end) = letters.nth(width as usize) {
                self.bytes.truncate(end);
            }
        }
        if let HiveType::Char(_) = self.hive_type {
            let last = self.bytes[start..].iter().rposition(|&byte| byte != b' ');
            self.bytes.truncate(last.map_or(start, |at| start + at + 1));
        }
        self.ends.push(self.bytes.len());
    }

    fn push_collection(&mut self, text: &[u8], format: &TextFormat, level: usize) {
        let mut seen = HashSet::new();
        for item in format.split(text, level).filter(|_| !text.is_empty()) {
            match &mut self.children[..] {
                [keys, values] => {
                    let (key, value) = format.split_once(item, level + 1);
                    if seen.insert(key) && keys.try_push(key, format, level + 2) {
                        values.push(value.unwrap_or(&format.null), format, level + 2);
                    }
                }
                items => items[0].push(item, format, level + 1),
            }
        }
        self.ends.push(self.children[0].valid.len());
    }

    /// The values since the last call.
    pub fn finish(&mut self) -> Result<ArrayRef> {
        self.refusal.clone().map_or(Ok(()), Err)?;
        let (length, nulls) = (self.valid.len(), self.valid.finish());
        let data_type = self.hive_type.data_type();
        let (integers, wide) = (take(&mut self.integers), take(&mut self.wide));
        let (floats, bytes) = (take(&mut self.floats), take(&mut self.bytes));
        let ends = std::iter::once(0).chain(self.ends.drain(..));
        let ends: Result<Vec<i32>, _> = ends.map(i32::try_from).collect();
        let offsets = OffsetBuffer::new(ends.map_err(|_| batch_too_large())?.into());
        let children = self.children.iter_mut().map(Self::finish);
        let children = children.collect::<Result<Vec<_>>>()?;
        Ok(match (&self.hive_type, &data_type) {
            (HiveType::Void, _) => Arc::new(NullArray::new(length)),
            (HiveType::Boolean, _) => {
                let values = integers.iter().map(|&value| value != 0).collect();
                Arc::new(BooleanArray::new(values, nulls))
            }
            (HiveType::Date, _) => {
                let days = integers.iter().map(|&days| days as i32).collect();
                Arc::new(Date32Array::new(days, nulls))
            }
            (HiveType::Float, _) => {
                let values = floats.iter().map(|&value| value as f32).collect();
                Arc::new(Float32Array::new(values, nulls))
            }
            (HiveType::Double, _) => Arc::new(Float64Array::new(floats.into(), nulls)),
            (HiveType::Decimal(..), _) => {
                Arc::new(Decimal128Array::new(wide.into(), nulls).with_data_type(data_type))
            }
            (HiveType::Timestamp, _) => timestamp_array(&Decimal128Array::new(wide.into(), nulls)),
            (HiveType::Binary, _) => Arc::new(BinaryArray::new(offsets, bytes.into(), nulls)),
            (_, DataType::Utf8) => {
                let bytes = BinaryArray::new(offsets, bytes.into(), nulls);
                Arc::new(strings_from_bytes(bytes)?)
            }
            (_, DataType::List(item)) => {
                let list = ListArray::try_new(item.clone(), offsets, children[0].clone(), nulls);
                Arc::new(list.map_err(Error::failed)?)
            }
            (HiveType::Map(key, value), DataType::Map(field, _)) => {
                let map = StructArray::try_new(entry_fields(key, value), children, None).and_then(
                    |entries| MapArray::try_new(field.clone(), offsets, entries, nulls, false),
                );
                Arc::new(map.map_err(Error::failed)?)
            }
            (HiveType::Struct(members), _) => {
                let fields = member_fields(members);
                let array = StructArray::try_new_with_length(fields, children, nulls, length);
                Arc::new(array.map_err(Error::failed)?)
            }
            _ => cast(&Int64Array::new(integers.into(), nulls), &data_type)?,
        })
    }
}

/// Hive 3 decodes whatever has only Base64's letters, in either alphabet, and forgives the rest.
fn decode_if_base64(text: &[u8]) -> Option<Vec<u8>> {
    let mut decoded = Vec::new();
    let (mut bits, mut count, mut padded) = (0u32, 0, false);
    for &letter in text {
        let six = match letter {
            b'A'..=b'Z' => letter - b'A',
            b'a'..=b'z' => letter - b'a' + 26,
            b'0'..=b'9' => letter - b'0' + 52,
            b'+' | b'-' => 62,
            b'/' | b'_' => 63,
            b'=' | b' ' | b'\t' | b'\r' | b'\n' => {
                padded |= letter == b'=';
                continue;
            }
            _ => return None,
        };
        (bits, count) = (bits << 6 | u32::from(six), count + 6);
        if count >= 8 && !padded {
            count -= 8;
            decoded.push((bits >> count) as u8);
        }
    }
    (!decoded.is_empty()).then_some(decoded)
}
