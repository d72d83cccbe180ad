//! The supported types, and their values as bytes.
//!
//! Encoders and the merge handle a value as `Option<&[u8]>`: a number's little-endian bytes, one
//! byte for a Boolean, or a string's own bytes.

use std::{collections::HashSet, ops::Range, sync::Arc};

use arrow_array::{
    Array, ArrayRef, BinaryArray, BooleanArray, Date32Array, Float64Array, Int32Array, Int64Array,
    RecordBatch, StringArray, Time32MillisecondArray, TimestampMillisecondArray, cast::AsArray,
    types::*,
};
use arrow_buffer::{
    BooleanBuffer, Buffer, MutableBuffer, NullBuffer, NullBufferBuilder, OffsetBuffer, ToByteSlice,
};
use arrow_schema::{DataType, Field, Schema, TimeUnit};
use howdah_core::{Error, Result, ResultExt};

use crate::{MAX_ROW_BYTES, io::corrupt};

/// An instant, in milliseconds since 1970.
pub fn timestamp_type() -> DataType {
    DataType::Timestamp(TimeUnit::Millisecond, Some("UTC".into()))
}

/// How a type's values are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Physical {
    Boolean,
    Int,
    Long,
    Double,
    Bytes,
}

impl Physical {
    pub fn of(field: &Field) -> Result<Self> {
        Ok(match field.data_type() {
            DataType::Boolean => Self::Boolean,
            DataType::Int32 | DataType::Date32 | DataType::Time32(TimeUnit::Millisecond) => {
                Self::Int
            }
            DataType::Int64 => Self::Long,
            DataType::Timestamp(TimeUnit::Millisecond, Some(zone))
                if matches!(&**zone, "UTC" | "+00:00") =>
            {
                Self::Long
            }
            DataType::Float64 => Self::Double,
            DataType::Utf8 | DataType::Binary => Self::Bytes,
            other => {
                return Err(Error::usage(format!(
                    "column {}: the type {other} is not supported",
                    field.name()
                ))
                .remedy("Leave the column out, or convert it to text"));
            }
        })
    }

    /// The length of every value, unless that varies.
    pub fn width(self) -> Option<usize> {
        match self {
            Self::Boolean => Some(1),
            Self::Int => Some(4),
            Self::Long | Self::Double => Some(8),
            Self::Bytes => None,
        }
    }
}

/// Refuses a schema that no file can have.
pub fn check_schema(schema: &Schema) -> Result<()> {
    if schema.fields().is_empty() {
        return Err(Error::usage("a schema needs at least one column"));
    }
    let mut names = HashSet::new();
    for field in schema.fields() {
        Physical::of(field)?;
        if !names.insert(field.name()) {
            return Err(Error::usage(format!(
                "two columns are named {}",
                field.name()
            )));
        }
    }
    Ok(())
}

/// Refuses a batch that a file of `schema` cannot hold.
pub fn check_batch(schema: &Schema, batch: &RecordBatch) -> Result<()> {
    if batch.num_columns() != schema.fields().len() {
        return Err(Error::failed(format!(
            "a batch has {} columns where its schema has {}",
            batch.num_columns(),
            schema.fields().len()
        )));
    }
    let given = batch.schema_ref().fields().iter().zip(batch.columns());
    for (field, (given, array)) in schema.fields().iter().zip(given) {
        let (name, data_type) = (field.name(), field.data_type());
        if (name, data_type) != (given.name(), given.data_type()) {
            return Err(Error::failed(format!(
                "a batch has {} of {} where its schema has {name} of {data_type}",
                given.name(),
                given.data_type()
            )));
        }
        if !field.is_nullable() && array.null_count() > 0 {
            return Err(Error::bad_data(format!(
                "column {name} is required, but holds a null"
            )));
        }
    }
    let columns = Cells::of_batch(batch)?;
    let bytes = |rows: Range<usize>| -> usize {
        columns.iter().map(|cells| cells.bytes(rows.clone())).sum()
    };
    let rows = batch.num_rows();
    if bytes(0..rows) > MAX_ROW_BYTES && (0..rows).any(|row| bytes(row..row + 1) > MAX_ROW_BYTES) {
        return Err(
            Error::bad_data("a row is larger than 512 MiB, the most that howdah writes")
                .remedy("Leave its largest column out"),
        );
    }
    Ok(())
}

pub enum Values<'a> {
    Boolean(&'a BooleanBuffer),
    Int(&'a [i32]),
    Long(&'a [i64]),
    Double(&'a [f64]),
    Bytes { offsets: &'a [i32], data: &'a [u8] },
}

/// An Arrow array, seen by its physical type.
pub struct Cells<'a> {
    pub nulls: Option<&'a NullBuffer>,
    pub values: Values<'a>,
}

impl<'a> Cells<'a> {
    pub fn of_batch(batch: &'a RecordBatch) -> Result<Vec<Self>> {
        batch.columns().iter().map(Self::of).collect()
    }

    pub fn of(array: &'a ArrayRef) -> Result<Self> {
        let values = match array.data_type() {
            DataType::Boolean => Values::Boolean(array.as_boolean().values()),
            DataType::Int32 => Values::Int(array.as_primitive::<Int32Type>().values()),
            DataType::Date32 => Values::Int(array.as_primitive::<Date32Type>().values()),
            DataType::Time32(TimeUnit::Millisecond) => {
                Values::Int(array.as_primitive::<Time32MillisecondType>().values())
            }
            DataType::Int64 => Values::Long(array.as_primitive::<Int64Type>().values()),
            DataType::Timestamp(TimeUnit::Millisecond, _) => {
                Values::Long(array.as_primitive::<TimestampMillisecondType>().values())
            }
            DataType::Float64 => Values::Double(array.as_primitive::<Float64Type>().values()),
            DataType::Utf8 => Values::Bytes {
                offsets: array.as_string::<i32>().value_offsets(),
                data: array.as_string::<i32>().value_data(),
            },
            DataType::Binary => Values::Bytes {
                offsets: array.as_binary::<i32>().value_offsets(),
                data: array.as_binary::<i32>().value_data(),
            },
            other => return Err(Error::usage(format!("the type {other} is not supported"))),
        };
        let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
        Ok(Self { nulls, values })
    }

    #[inline(always)]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.is_some_and(|nulls| nulls.is_null(row))
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Option<&'a [u8]> {
        if self.is_null(row) {
            return None;
        }
        Some(match self.values {
            Values::Boolean(bits) => boolean_bytes(bits.value(row)),
            Values::Int(values) => values[row].to_byte_slice(),
            Values::Long(values) => values[row].to_byte_slice(),
            Values::Double(values) => values[row].to_byte_slice(),
            Values::Bytes { offsets, data } => {
                &data[offsets[row] as usize..offsets[row + 1] as usize]
            }
        })
    }

    /// At least the length of the values in `rows`.
    pub fn bytes(&self, rows: Range<usize>) -> usize {
        match self.values {
            Values::Bytes { offsets, .. } => (offsets[rows.end] - offsets[rows.start]) as usize,
            _ => 8 * rows.len(),
        }
    }
}

pub fn boolean_bytes(value: bool) -> &'static [u8] {
    if value { &[1] } else { &[0] }
}

/// Whether two rows of the same schema are equal bit for bit. An unsupported type never is.
pub fn same_row(
    left: &RecordBatch,
    left_row: usize,
    right: &RecordBatch,
    right_row: usize,
) -> bool {
    left.num_columns() == right.num_columns()
        && left
            .columns()
            .iter()
            .zip(right.columns())
            .all(|(left, right)| {
                matches!(
                    (Cells::of(left), Cells::of(right)),
                    (Ok(left), Ok(right)) if left.get(left_row) == right.get(right_row)
                )
            })
}

/// Collects values into an Arrow array.
pub struct ColumnBuilder {
    field: Arc<Field>,
    width: Option<usize>,
    nulls: NullBufferBuilder,
    offsets: Vec<i32>,
    data: MutableBuffer,
}

impl ColumnBuilder {
    pub fn new(field: &Arc<Field>) -> Result<Self> {
        Ok(Self {
            field: field.clone(),
            width: Physical::of(field)?.width(),
            nulls: NullBufferBuilder::new(0),
            offsets: vec![0],
            data: MutableBuffer::new(0),
        })
    }

    #[inline(always)]
    pub fn push(&mut self, value: Option<&[u8]>) {
        self.nulls.append(value.is_some());
        match value {
            Some(value) => self.data.extend_from_slice(value),
            None => self.data.extend_zeros(self.width.unwrap_or(0)),
        }
        if self.width.is_none() {
            self.offsets.push(self.data.len() as i32);
        }
    }

    pub fn finish(mut self) -> Result<ArrayRef> {
        let column = format!("column {}", self.field.name());
        if i32::try_from(self.data.len()).is_err() {
            return Err(Error::bad_data("a batch holds more than 2 GiB").context(column));
        }
        let nulls = self.nulls.finish();
        let data = Buffer::from(self.data);
        let offsets = OffsetBuffer::new(self.offsets.into());
        Ok(match self.field.data_type() {
            DataType::Boolean => Arc::new(BooleanArray::new(
                data.iter().map(|&byte| byte != 0).collect(),
                nulls,
            )),
            DataType::Int32 => Arc::new(Int32Array::new(data.into(), nulls)),
            DataType::Date32 => Arc::new(Date32Array::new(data.into(), nulls)),
            DataType::Time32(_) => Arc::new(Time32MillisecondArray::new(data.into(), nulls)),
            DataType::Int64 => Arc::new(Int64Array::new(data.into(), nulls)),
            DataType::Timestamp(_, zone) => Arc::new(
                TimestampMillisecondArray::new(data.into(), nulls).with_timezone_opt(zone.clone()),
            ),
            DataType::Float64 => Arc::new(Float64Array::new(data.into(), nulls)),
            DataType::Utf8 => Arc::new(
                StringArray::try_new(offsets, data, nulls)
                    .map_err(corrupt)
                    .context(column)?,
            ),
            _ => Arc::new(BinaryArray::new(offsets, data, nulls)),
        })
    }
}
