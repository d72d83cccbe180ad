//! Building a function's result row by row. A row is NULL if any argument is, or if the function
//! says so.

use std::sync::Arc;

use datafusion::arrow::{
    array::{
        Array, ArrayRef, ArrowPrimitiveType, AsArray, BinaryArray, BinaryBuilder, BooleanArray,
        PrimitiveArray, StringArray,
    },
    buffer::NullBuffer,
    datatypes::Int32Type,
};
use howdah_core::{Error, Result};

/// The most that a function may make of one batch's values together.
pub const MAX_RESULT_BYTES: usize = 1 << 30;

pub fn strings(array: &ArrayRef) -> &StringArray {
    array.as_string()
}

pub fn ints(array: &ArrayRef) -> &[i32] {
    array.as_primitive::<Int32Type>().values()
}

fn present(arguments: &[ArrayRef]) -> impl Iterator<Item = Option<usize>> {
    let nulls = arguments.iter().fold(None, |nulls, argument| {
        NullBuffer::union(nulls.as_ref(), argument.logical_nulls().as_ref())
    });
    (0..arguments[0].len()).map(move |row| {
        nulls
            .as_ref()
            .is_none_or(|nulls| nulls.is_valid(row))
            .then_some(row)
    })
}

pub fn primitive<T: ArrowPrimitiveType>(
    arguments: &[ArrayRef],
    mut value: impl FnMut(usize) -> Option<T::Native>,
) -> PrimitiveArray<T> {
    present(arguments).map(|row| value(row?)).collect()
}

pub fn of<T: ArrowPrimitiveType>(
    arguments: &[ArrayRef],
    value: impl FnMut(usize) -> Option<T::Native>,
) -> Result<ArrayRef> {
    Ok(Arc::new(primitive::<T>(arguments, value)))
}

pub fn try_of<T: ArrowPrimitiveType>(
    arguments: &[ArrayRef],
    mut value: impl FnMut(usize) -> Result<T::Native>,
) -> Result<ArrayRef> {
    let values = present(arguments).map(|row| row.map(&mut value).transpose());
    Ok(Arc::new(values.collect::<Result<PrimitiveArray<T>>>()?))
}

pub fn boolean(
    arguments: &[ArrayRef],
    mut value: impl FnMut(usize) -> Result<bool>,
) -> Result<ArrayRef> {
    Ok(Arc::new(
        present(arguments)
            .map(|row| row.map(&mut value).transpose())
            .collect::<Result<BooleanArray>>()?,
    ))
}

/// `write` fills an empty buffer, and returns false for NULL.
pub fn binary(
    arguments: &[ArrayRef],
    mut write: impl FnMut(usize, &mut Vec<u8>) -> Result<bool>,
) -> Result<BinaryArray> {
    let (mut values, mut value) = (
        BinaryBuilder::with_capacity(arguments[0].len(), 16 * arguments[0].len()),
        Vec::new(),
    );
    for row in present(arguments) {
        value.clear();
        let is_present = row.map_or(Ok(false), |row| write(row, &mut value))?;
        check_size(values.values_slice().len() + value.len())?;
        values.append_option(is_present.then_some(&value));
    }
    Ok(values.finish())
}

pub fn try_text(
    arguments: &[ArrayRef],
    write: impl FnMut(usize, &mut Vec<u8>) -> Result<bool>,
) -> Result<ArrayRef> {
    Ok(Arc::new(
        StringArray::try_from_binary(binary(arguments, write)?).map_err(Error::failed)?,
    ))
}

/// For a function that gives a value whenever its arguments have one.
pub fn text(
    arguments: &[ArrayRef],
    mut write: impl FnMut(usize, &mut Vec<u8>),
) -> Result<ArrayRef> {
    try_text(arguments, |row, out| {
        write(row, out);
        Ok(true)
    })
}

pub fn check_size(bytes: usize) -> Result<()> {
    if bytes > MAX_RESULT_BYTES {
        Err(Error::bad_data(
            "a function's results for neighbouring rows add up to more than 1 GiB",
        ))
    } else {
        Ok(())
    }
}
