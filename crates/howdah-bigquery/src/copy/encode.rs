//! From Arrow's columns to the rows of the gRPC API.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow_array::{
    Array, ArrayRef, BinaryArray, BooleanArray, Decimal128Array, ListArray, StringArray,
    cast::AsArray,
    types::{Date32Type, Float64Type, Int64Type, Time64MicrosecondType, TimestampMicrosecondType},
};
use arrow_schema::{DataType, TimeUnit::Microsecond};
use howdah_core::{Error, Result};

use crate::{
    Column, ColumnType, Format, Schema,
    rows::{Scalar, null_in_array, time},
};

/// One column of a batch, with its type looked up once.
pub(super) struct Cells<'a> {
    column: &'a Column,
    position: usize,
    /// Only if it has nulls.
    nullable: Option<&'a dyn Array>,
    values: Values<'a>,
}

enum Values<'a> {
    Bool(&'a BooleanArray),
    Int(&'a [i64]),
    Float(&'a [f64]),
    Text(&'a StringArray),
    Bytes(&'a BinaryArray),
    Decimal(&'a Decimal128Array),
    Date(&'a [i32]),
    /// Of a TIME, DATETIME or TIMESTAMP.
    Micros(&'a [i64]),
    Record(Vec<Cells<'a>>),
    /// With the count of null lists.
    List(&'a ListArray, Box<Cells<'a>>, &'a AtomicU64),
}

impl<'a> Cells<'a> {
    /// `arrays` are of the types that `field_for` gives for `schema`.
    pub fn of_all(
        schema: &'a Schema,
        arrays: &'a [ArrayRef],
        null_lists: &'a AtomicU64,
    ) -> Result<Vec<Self>> {
        let columns = schema.columns().iter().zip(arrays).enumerate();
        columns
            .map(|(position, (column, array))| Self::of(column, position, array, null_lists))
            .collect()
    }

    fn of(
        column: &'a Column,
        position: usize,
        array: &'a ArrayRef,
        null_lists: &'a AtomicU64,
    ) -> Result<Self> {
        let values = match array.data_type() {
            DataType::Boolean => Values::Bool(array.as_boolean()),
            DataType::Int64 => Values::Int(array.as_primitive::<Int64Type>().values()),
            DataType::Float64 => Values::Float(array.as_primitive::<Float64Type>().values()),
            DataType::Utf8 => Values::Text(array.as_string()),
            DataType::Binary => Values::Bytes(array.as_binary()),
            DataType::Decimal128(..) => Values::Decimal(array.as_primitive()),
            DataType::Date32 => Values::Date(array.as_primitive::<Date32Type>().values()),
            DataType::Time64(Microsecond) => {
                Values::Micros(array.as_primitive::<Time64MicrosecondType>().values())
            }
            DataType::Timestamp(Microsecond, _) => {
                Values::Micros(array.as_primitive::<TimestampMicrosecondType>().values())
            }
            DataType::Struct(_) => Values::Record(Self::of_all(
                &column.members,
                array.as_struct().columns(),
                null_lists,
            )?),
            DataType::List(_) => {
                let items = Self::of(
                    column,
                    position,
                    array.as_list::<i32>().values(),
                    null_lists,
                )?;
                Values::List(array.as_list(), Box::new(items), null_lists)
            }
            other => {
                return Err(Error::failed(format!(
                    "column {} came as {other}",
                    column.name
                )));
            }
        };
        Ok(Self {
            column,
            position,
            nullable: (array.null_count() > 0).then_some(array),
            values,
        })
    }

    pub fn encode_all(all: &[Self], row: usize, out: &mut Vec<u8>) -> Result<()> {
        for cells in all {
            if !cells.is_null(row) {
                let encoded = cells.encode(row, out);
                encoded
                    .map_err(|error| error.context(format_args!("column {}", cells.column.name)))?;
            } else if let Values::List(.., null_lists) = cells.values {
                null_lists.fetch_add(1, Relaxed);
            }
        }
        Ok(())
    }

    fn is_null(&self, row: usize) -> bool {
        self.nullable.is_some_and(|array| array.is_null(row))
    }

    fn encode(&self, row: usize, out: &mut Vec<u8>) -> Result<()> {
        let in_range = |micros: i64| match time::RANGE.contains(&micros) {
            true => Ok(micros),
            false => Err(Error::bad_data("BigQuery has only the years 1 to 9999")),
        };
        let value = match &self.values {
            Values::Bool(values) => Scalar::Bool(values.value(row)),
            Values::Int(values) => Scalar::Int(values[row]),
            Values::Float(values) => Scalar::Float(values[row]),
            Values::Text(values) => Scalar::parse(self.column, values.value(row))?,
            Values::Bytes(values) => Scalar::Bytes(values.value(row).into()),
            Values::Decimal(values) => Scalar::Text(values.value_as_string(row).into()),
            Values::Date(values) => {
                in_range(i64::from(values[row]).saturating_mul(time::DAY))?;
                Scalar::Date(values[row])
            }
            Values::Micros(values) => match (self.column.kind, in_range(values[row])?) {
                (ColumnType::Timestamp, micros) => Scalar::Timestamp(micros),
                (ColumnType::DateTime, micros) => {
                    Scalar::Text(time::civil(micros).to_string().into())
                }
                (_, micros @ 0..time::DAY) => {
                    Scalar::Text(time::civil(micros).time().to_string().into())
                }
                _ => return Err(Error::bad_data("a time is not within a day")),
            },
            Values::Record(members) => {
                let start = Format::Proto.open_record(self.position, out);
                Self::encode_all(members, row, out)?;
                Format::Proto.close_record(start, out);
                return Ok(());
            }
            Values::List(lists, items, _) => {
                let offsets = lists.value_offsets();
                return (offsets[row] as usize..offsets[row + 1] as usize).try_for_each(|item| {
                    match items.is_null(item) {
                        true => Err(null_in_array()),
                        false => items.encode(item, out),
                    }
                });
            }
        };
        Format::Proto.scalar(self.position, &value, out);
        Ok(())
    }
}
