//! Collects values from text into an Arrow array.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, ListArray, MapArray, NullArray,
    PrimitiveArray, StringArray, StructArray, make_array, types::*,
};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, NullBuffer, OffsetBuffer, i256};
use arrow_schema::{DataType, Field, TimeUnit};
use base64::{Engine, prelude::BASE64_STANDARD};
use howdah_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::{PADDING, parse, parse::NANOS_PER_SECOND};
use crate::{
    hive_text::TIMESTAMP,
    json::{Members, parse_whole},
    types::{per_second, type_name},
};

/// A column to read from text.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Wanted {
    pub name: String,
    #[serde(with = "crate::types::as_text")]
    pub data_type: DataType,
    /// A guessed type takes only the values that would have led to the same guess.
    pub is_guessed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    Boolean,
    PlainInteger,
    Integer { bits: u8 },
    PlainDouble,
    Double,
    Float,
    Decimal { precision: u8, scale: i8 },
    Text,
    Bytes,
    Date,
    Time(TimeUnit),
    Timestamp { unit: TimeUnit, has_zone: bool },
    HiveTimestamp,
    List,
    Map,
    Struct,
}

pub struct Builder {
    pub kind: Kind,
    pub is_guessed: bool,
    data_type: DataType,
    pub len: usize,
    null_rows: Vec<u32>,
    /// Every value of up to 64 bits; a float as the bits of its double.
    longs: Vec<i64>,
    wides: Vec<i128>,
    offsets: Vec<i32>,
    pub bytes: Vec<u8>,
    /// A list's item, or a map's key and value.
    pub children: Vec<Builder>,
    pub members: Members,
}

impl Builder {
    pub fn new(data_type: &DataType, is_guessed: bool) -> Result<Self> {
        let child = |field: &Arc<Field>| Self::new(field.data_type(), is_guessed);
        let (mut children, mut members) = (Vec::new(), Members::default());
        let kind = match data_type {
            DataType::Null => Kind::Null,
            DataType::Boolean => Kind::Boolean,
            DataType::Int64 if is_guessed => Kind::PlainInteger,
            DataType::Int8 => Kind::Integer { bits: 8 },
            DataType::Int16 => Kind::Integer { bits: 16 },
            DataType::Int32 => Kind::Integer { bits: 32 },
            DataType::Int64 => Kind::Integer { bits: 64 },
            DataType::Float64 if is_guessed => Kind::PlainDouble,
            DataType::Float64 => Kind::Double,
            DataType::Float32 => Kind::Float,
            &DataType::Decimal128(precision, scale) => Kind::Decimal { precision, scale },
            DataType::Utf8 => Kind::Text,
            DataType::Binary => Kind::Bytes,
            DataType::Date32 => Kind::Date,
            DataType::Time32(unit) | DataType::Time64(unit) => Kind::Time(*unit),
            DataType::Timestamp(unit, zone) => Kind::Timestamp {
                unit: *unit,
                has_zone: zone.is_some(),
            },
            wide if *wide == TIMESTAMP => Kind::HiveTimestamp,
            DataType::List(item) => {
                children.push(child(item)?);
                Kind::List
            }
            DataType::Map(entries, _) if let DataType::Struct(pair) = entries.data_type() => {
                children = pair.iter().map(child).collect::<Result<_>>()?;
                Kind::Map
            }
            DataType::Struct(fields) => {
                for field in fields {
                    members.add(field.name(), Some(child(field)?));
                }
                Kind::Struct
            }
            other => return Err(Error::usage(format!("text cannot be read as {other}"))),
        };
        Ok(Self {
            kind,
            is_guessed,
            data_type: data_type.clone(),
            len: 0,
            null_rows: Vec::new(),
            longs: Vec::new(),
            wides: Vec::new(),
            offsets: vec![0],
            bytes: Vec::new(),
            children,
            members,
        })
    }

    /// Adds the value that `text` spells, or returns false. `text` must be UTF-8.
    #[inline(always)]
    pub fn push(&mut self, text: &[u8]) -> bool {
        self.push_as(self.kind, text)
    }

    /// [`push`](Self::push), for a loop that has matched on the kind already.
    #[inline(always)]
    pub fn push_as(&mut self, kind: Kind, text: &[u8]) -> bool {
        let quick = match kind {
            Kind::PlainInteger => parse::plain_integer(text),
            Kind::PlainDouble => parse::plain_double(text).map(bits_of),
            Kind::Boolean => parse::boolean(text).map(i64::from),
            Kind::Date => parse::date(text).map(i64::from),
            _ => None,
        };
        match quick {
            Some(value) => {
                self.longs.push(value);
                self.len += 1;
                true
            }
            None => self.push_other(text).is_some(),
        }
    }

    #[inline(never)]
    fn push_other(&mut self, text: &[u8]) -> Option<()> {
        match self.kind {
            Kind::Text => {
                self.bytes.extend_from_slice(text);
                self.end_bytes();
                return Some(());
            }
            Kind::Bytes => {
                BASE64_STANDARD.decode_vec(text, &mut self.bytes).ok()?;
                self.end_bytes();
                return Some(());
            }
            Kind::Null => return None,
            _ if text.trim_ascii().is_empty() => {
                self.push_null();
                return Some(());
            }
            Kind::List | Kind::Map | Kind::Struct => return parse_whole(text, self),
            Kind::Decimal { .. } | Kind::HiveTimestamp => {
                self.wides.push(self.kind.parse_wide(text.trim_ascii())?);
            }
            kind => self
                .longs
                .push(kind.parse(text.trim_ascii(), self.is_guessed)?),
        }
        self.len += 1;
        Some(())
    }

    pub fn push_null(&mut self) {
        self.null_rows.push(self.len as u32);
        self.len += 1;
        match self.kind {
            Kind::Null => {}
            Kind::Decimal { .. } | Kind::HiveTimestamp => self.wides.push(0),
            Kind::Text | Kind::Bytes | Kind::List | Kind::Map => {
                self.offsets.push(self.offsets[self.offsets.len() - 1]);
            }
            Kind::Struct => self.members.builders().for_each(Self::push_null),
            _ => self.longs.push(0),
        }
    }

    /// Ends a string, whose UTF-8 the caller has appended to `bytes`.
    #[inline(always)]
    pub fn end_bytes(&mut self) {
        self.offsets.push(self.bytes.len() as i32);
        self.len += 1;
    }

    /// Ends a list or map, whose entries the caller has pushed to `children`.
    pub fn end_entries(&mut self) {
        self.offsets.push(self.children[0].len as i32);
        self.len += 1;
    }

    /// The error for text that [`push`](Self::push) refused.
    #[cold]
    pub fn misfit(&self, text: &[u8]) -> Error {
        let text = String::from_utf8_lossy(text);
        let shown = &text[..text.floor_char_boundary(60)];
        let error = Error::bad_data(format!(
            "`{shown}` does not fit {}",
            type_name(&self.data_type)
        ));
        match self.kind {
            Kind::Date | Kind::Time(_) | Kind::Timestamp { .. } | Kind::HiveTimestamp => error
                .remedy(
                    "Write it as in 2027-01-31 23:59:59, with Z or an offset only for timestamptz",
                ),
            _ => error.remedy("Mend the value, or give the column another type with --schema"),
        }
    }

    /// Takes the values so far, and leaves room for as many again.
    pub fn finish(&mut self) -> Result<ArrayRef> {
        fn take<T>(values: &mut Vec<T>) -> Vec<T> {
            let room = values.len() + values.len() / 8 + PADDING;
            std::mem::replace(values, Vec::with_capacity(room))
        }
        let len = std::mem::take(&mut self.len);
        let nulls = (!self.null_rows.is_empty()).then(|| {
            let mut valid = BooleanBufferBuilder::new(len);
            valid.append_n(len, true);
            self.null_rows
                .drain(..)
                .for_each(|row| valid.set_bit(row as usize, false));
            NullBuffer::new(valid.finish())
        });
        let offsets = OffsetBuffer::new(take(&mut self.offsets).into());
        self.offsets.push(0);
        let (longs, wides) = (take(&mut self.longs), take(&mut self.wides));
        let children = self.children.iter_mut().chain(self.members.builders());
        let mut children = children.map(Self::finish).collect::<Result<Vec<_>>>()?;
        let (to, each) = (&self.data_type, longs.iter());
        let double = |bits: &i64| f64::from_bits(*bits as u64);
        let built = match to {
            DataType::Null => Ok(Arc::new(NullArray::new(len)) as ArrayRef),
            DataType::Boolean => {
                let values = BooleanBuffer::collect_bool(len, |row| longs[row] != 0);
                Ok(Arc::new(BooleanArray::new(values, nulls)) as _)
            }
            DataType::Int8 => typed::<Int8Type>(each.map(|n| *n as _).collect(), nulls, to),
            DataType::Int16 => typed::<Int16Type>(each.map(|n| *n as _).collect(), nulls, to),
            DataType::Int32 | DataType::Date32 | DataType::Time32(_) => {
                typed::<Int32Type>(each.map(|n| *n as _).collect(), nulls, to)
            }
            DataType::Float32 => {
                typed::<Float32Type>(each.map(|n| double(n) as _).collect(), nulls, to)
            }
            DataType::Decimal128(..) => typed::<Decimal128Type>(wides, nulls, to),
            DataType::Decimal256(..) => {
                typed::<Decimal256Type>(wides.into_iter().map(i256::from_i128).collect(), nulls, to)
            }
            DataType::Utf8 => {
                // SAFETY: the offsets ascend from 0 to the bytes' length, and each value is UTF-8
                // that was cut at ASCII characters, with whole characters in place of escapes.
                let bytes = take(&mut self.bytes).into();
                Ok(Arc::new(unsafe { StringArray::new_unchecked(offsets, bytes, nulls) }) as _)
            }
            DataType::Binary => BinaryArray::try_new(offsets, take(&mut self.bytes).into(), nulls)
                .map(|array| Arc::new(array) as _),
            DataType::List(item) => {
                ListArray::try_new(item.clone(), offsets, children.remove(0), nulls)
                    .map(|array| Arc::new(array) as _)
            }
            DataType::Map(entries, _) if let DataType::Struct(pair) = entries.data_type() => {
                StructArray::try_new(pair.clone(), children, None)
                    .and_then(|pairs| {
                        MapArray::try_new(entries.clone(), offsets, pairs, nulls, false)
                    })
                    .map(|array| Arc::new(array) as _)
            }
            DataType::Struct(fields) => {
                StructArray::try_new_with_length(fields.clone(), children, nulls, len)
                    .map(|array| Arc::new(array) as _)
            }
            _ => typed::<Int64Type>(longs, nulls, to),
        };
        built.map_err(Error::bad_data)
    }
}

/// An array of `to`, which has the width of `T`.
fn typed<T: ArrowPrimitiveType>(
    values: Vec<T::Native>,
    nulls: Option<NullBuffer>,
    to: &DataType,
) -> Result<ArrayRef, arrow_schema::ArrowError> {
    let data = arrow_array::Array::into_data(PrimitiveArray::<T>::new(values.into(), nulls));
    data.into_builder()
        .data_type(to.clone())
        .build()
        .map(make_array)
}

fn bits_of(value: f64) -> i64 {
    value.to_bits() as i64
}

impl Kind {
    /// A value of up to 64 bits.
    pub fn parse(self, text: &[u8], is_guessed: bool) -> Option<i64> {
        match self {
            Self::Boolean => match text {
                b"0" | b"1" if !is_guessed => Some((text == b"1").into()),
                _ => crate::hive_text::parse_boolean(text).map(i64::from),
            },
            Self::PlainInteger => parse::plain_integer(text),
            Self::Integer { bits } => {
                parse::integer(text).filter(|value| matches!(value >> (bits - 1), -1 | 0))
            }
            Self::PlainDouble => parse::plain_double(text).map(bits_of),
            Self::Double => parse::double(text).map(bits_of),
            Self::Float => {
                let value: f32 = fast_float2::parse(text).ok()?;
                (value.is_finite() == parse::double(text)?.is_finite())
                    .then(|| bits_of(value.into()))
            }
            Self::Date => parse::date(text).map(i64::from),
            // `12:30` may be a score or a duration.
            Self::Time(_) if is_guessed && text.len() < 8 => None,
            Self::Time(unit) => {
                let (nanos, unit) = (parse::time(text)?, NANOS_PER_SECOND / per_second(unit));
                (nanos % unit == 0).then_some(nanos / unit)
            }
            Self::Timestamp { unit, has_zone } => {
                // A column that is declared to hold instants is in UTC unless it says otherwise.
                let moment = parse::timestamp(text)
                    .filter(|moment| moment.has_zone == has_zone || has_zone && !is_guessed)?;
                match unit {
                    TimeUnit::Microsecond => moment.count(1_000_000),
                    unit => moment.count(per_second(unit)),
                }
            }
            _ => None,
        }
    }

    pub fn parse_wide(self, text: &[u8]) -> Option<i128> {
        match self {
            Self::Decimal { precision, scale } => parse::decimal(text, scale)
                .filter(|value| Decimal128Type::is_valid_decimal_precision(*value, precision)),
            _ => {
                let moment = parse::timestamp(text).filter(|moment| !moment.has_zone)?;
                Some(
                    i128::from(moment.seconds) * i128::from(NANOS_PER_SECOND)
                        + i128::from(moment.nanos),
                )
            }
        }
    }
}

/// Appends the first `length` bytes of `padded`, in one fixed-size move if it can.
#[inline(always)]
pub fn push_short(out: &mut Vec<u8>, padded: &[u8], length: usize) {
    match padded.first_chunk::<PADDING>() {
        Some(chunk) if length <= PADDING => {
            let end = out.len() + length;
            out.extend_from_slice(chunk);
            out.truncate(end);
        }
        _ => out.extend_from_slice(&padded[..length]),
    }
}
