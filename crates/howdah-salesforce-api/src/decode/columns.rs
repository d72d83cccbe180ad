//! One Arrow array from one column of cells.
//!
//! Going column by column keeps each loop to one type, so that its branches are predictable, and
//! each array is allocated once, at its final size.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, PrimitiveArray, StringArray,
    types::{
        Date32Type, Float64Type, Int32Type, Int64Type, Time32MillisecondType,
        TimestampMillisecondType,
    },
};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, TimeUnit::Millisecond};
use base64::{Engine, prelude::BASE64_STANDARD};

use super::{
    table::{Column, PADDING},
    values,
};
use crate::FieldKind;

/// The array, or the first row whose value does not fit.
type Built = Result<ArrayRef, usize>;

/// Returns `None` for a type that no Salesforce field has.
pub(super) fn build(column: Column, kind: FieldKind, target: &DataType) -> Option<Built> {
    Some(match target {
        DataType::Utf8 => Ok(Arc::new(strings(column))),
        DataType::Boolean => booleans(column),
        DataType::Int32 => primitives::<Int32Type>(column, target, |text| {
            values::integer(text)?.try_into().ok()
        }),
        DataType::Int64 => primitives::<Int64Type>(column, target, values::integer),
        DataType::Float64 => {
            primitives::<Float64Type>(column, target, |text| double_of(kind, text))
        }
        DataType::Date32 => primitives::<Date32Type>(column, target, values::date),
        DataType::Time32(Millisecond) => {
            primitives::<Time32MillisecondType>(column, target, values::time)
        }
        DataType::Timestamp(Millisecond, _) => {
            primitives::<TimestampMillisecondType>(column, target, values::datetime)
        }
        DataType::Binary if kind == FieldKind::Base64 => blobs(column),
        DataType::Binary => Ok(Arc::new(BinaryArray::from(strings(column)))),
        _ => return None,
    })
}

/// A double field's value is a double by definition; any other must not lose digits to become one.
#[inline]
pub(super) fn double_of(kind: FieldKind, text: &[u8]) -> Option<f64> {
    const EXACT_BELOW: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
    values::double(text).filter(|value| kind == FieldKind::Double || value.abs() < EXACT_BELOW)
}

/// Calls `each` with every row in turn, and gathers what it says as bits.
#[inline(always)]
fn bits(
    rows: usize,
    mut each: impl FnMut(usize) -> Result<bool, usize>,
) -> Result<BooleanBuffer, usize> {
    let mut words = Vec::with_capacity(rows.div_ceil(64));
    for first in (0..rows).step_by(64) {
        let mut word = 0u64;
        for row in first..rows.min(first + 64) {
            word |= u64::from(each(row)?) << (row % 64);
        }
        words.push(word.to_le());
    }
    Ok(BooleanBuffer::new(Buffer::from_vec(words), 0, rows))
}

fn nulls(present: BooleanBuffer) -> Option<NullBuffer> {
    Some(NullBuffer::new(present)).filter(|nulls| nulls.null_count() > 0)
}

fn primitives<T: ArrowPrimitiveType>(
    column: Column,
    target: &DataType,
    parse: impl Fn(&[u8]) -> Option<T::Native>,
) -> Built {
    let mut values = vec![T::Native::default(); column.rows];
    let present = bits(column.rows, |row| {
        let text = column.cell(row).raw;
        if !text.is_empty() {
            values[row] = parse(text).ok_or(row)?;
        }
        Ok(!text.is_empty())
    })?;
    let array = PrimitiveArray::<T>::new(values.into(), nulls(present));
    Ok(Arc::new(array.with_data_type(target.clone())))
}

fn booleans(column: Column) -> Built {
    let values = bits(column.rows, |row| match column.cell(row).raw {
        [] => Ok(false),
        text => values::boolean(text).ok_or(row),
    })?;
    let present = bits(column.rows, |row| Ok(!column.cell(row).raw.is_empty()))?;
    Ok(Arc::new(BooleanArray::new(values, nulls(present))))
}

fn strings(column: Column) -> StringArray {
    let mut text = Vec::with_capacity(column.size() + PADDING);
    let mut offsets = vec![0i32; column.rows + 1];
    for (row, offset) in offsets[1..].iter_mut().enumerate() {
        let cell = column.cell(row);
        if cell.escaped {
            unescape(cell.raw, &mut text);
        } else if cell.raw.len() <= PADDING {
            let end = text.len() + cell.raw.len();
            text.extend_from_slice(&column.bytes[cell.start..][..PADDING]);
            text.truncate(end);
        } else {
            text.extend_from_slice(cell.raw);
        }
        *offset = text.len() as i32;
    }
    let present = BooleanBuffer::collect_bool(column.rows, |row| offsets[row + 1] > offsets[row]);
    // SAFETY: the offsets ascend from zero to the text's length, which is below 2 GiB as the
    // table's is. Each value is a `Column`'s cell, so valid UTF-8, less some ASCII quotes.
    unsafe {
        let offsets = OffsetBuffer::new_unchecked(offsets.into());
        StringArray::new_unchecked(offsets, Buffer::from_vec(text), nulls(present))
    }
}

fn unescape(mut raw: &[u8], text: &mut Vec<u8>) {
    while let Some(quote) = memchr::memchr(b'"', raw) {
        text.extend_from_slice(&raw[..=quote]);
        raw = &raw[quote + 1..];
        raw = raw.strip_prefix(b"\"").unwrap_or(raw);
    }
    text.extend_from_slice(raw);
}

fn blobs(column: Column) -> Built {
    let mut bytes = Vec::with_capacity(column.size() / 4 * 3 + 3);
    let mut offsets = vec![0i32; column.rows + 1];
    let present = bits(column.rows, |row| {
        let text = column.cell(row).raw;
        BASE64_STANDARD.decode_vec(text, &mut bytes).or(Err(row))?;
        offsets[row + 1] = bytes.len() as i32;
        Ok(!text.is_empty())
    })?;
    let offsets = OffsetBuffer::new(offsets.into());
    Ok(Arc::new(BinaryArray::new(
        offsets,
        Buffer::from_vec(bytes),
        nulls(present),
    )))
}

/// Locations in the JSON that the REST API gives for one.
pub(super) fn locations(latitudes: Column, longitudes: Column) -> StringArray {
    let location = |row| {
        let parts = [latitudes.text(row), longitudes.text(row)];
        let [latitude, longitude] = parts
            .each_ref()
            .map(|part| if part.is_empty() { "null" } else { part });
        let is_set = parts.iter().any(|part| !part.is_empty());
        is_set.then(|| format!(r#"{{"latitude":{latitude},"longitude":{longitude}}}"#))
    };
    (0..latitudes.rows).map(location).collect()
}
