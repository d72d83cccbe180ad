//! `CAST`, with the values that Hive 3.1 gives: a number that does not fit wraps or becomes NULL,
//! and text that does not parse is NULL.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, Date32Array, Decimal128Array,
    Float64Array, Int64Array, PrimitiveArray, StringArray,
    builder::BinaryBuilder,
    cast::AsArray,
    new_null_array,
    types::{
        Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
        Int64Type,
    },
};
use arrow_buffer::i256;
use arrow_schema::DataType;
use howdah_core::{Error, Result};
use howdah_formats::hive_text::{self as text, HiveType};

pub const NANOS_PER_SECOND: i128 = 1_000_000_000;
pub const NANOS_PER_DAY: i128 = 86_400 * NANOS_PER_SECOND;

pub fn is_integer(hive_type: &HiveType) -> bool {
    matches!(
        hive_type,
        HiveType::TinyInt | HiveType::SmallInt | HiveType::Int | HiveType::BigInt
    )
}

pub fn is_number(hive_type: &HiveType) -> bool {
    is_integer(hive_type)
        || matches!(
            hive_type,
            HiveType::Float | HiveType::Double | HiveType::Decimal(..)
        )
}

pub fn is_text(hive_type: &HiveType) -> bool {
    matches!(
        hive_type,
        HiveType::String | HiveType::Char(_) | HiveType::Varchar(_)
    )
}

/// Fails, whatever the values, for a pair of types that is not supported.
pub fn cast(array: &ArrayRef, from: &HiveType, to: &HiveType) -> Result<ArrayRef> {
    use HiveType::*;
    let unsupported = || Error::usage(format!("a cast from {from} to {to} is not supported"));
    match (from, to) {
        _ if from == to => Ok(array.clone()),
        (Void, _) => Ok(new_null_array(&to.data_type(), array.len())),
        (Array(_), Array(_)) | (Map(..), Map(..)) | (Struct(_), Struct(_)) => {
            crate::conform::cast_parts(array, from, to)
        }
        _ if !from.is_primitive() => Err(unsupported()),
        (_, String) => to_string(array, from),
        (_, Char(length) | Varchar(length)) if *from != Binary => {
            let cut = |value: &'_ str| {
                value
                    .char_indices()
                    .nth(*length as usize)
                    .map_or(value.len(), |(end, _)| end)
            };
            let pad: &[char] = if matches!(to, Char(_)) { &[' '] } else { &[] };
            let strings = to_string(array, from)?;
            Ok(Arc::new(
                strings
                    .as_string::<i32>()
                    .iter()
                    .map(|value| value.map(|value| value[..cut(value)].trim_end_matches(pad)))
                    .collect::<StringArray>(),
            ))
        }
        (_, Timestamp) if is_text(from) => {
            let nanos = try_parse(array, text::cast_to_timestamp)?;
            Ok(text::timestamp_array(nanos))
        }
        (_, Date) if is_text(from) => {
            let day = |value: &[u8]| match text::hive_date(value)? {
                None => Ok(text::cast_to_timestamp(value)?
                    .map(|nanos| nanos.div_euclid(NANOS_PER_DAY) as i32)),
                day => Ok(day),
            };
            Ok(Arc::new(Date32Array::from(try_parse(array, day)?)))
        }
        _ if is_text(from) => {
            from_text(&text::bytes_of_strings(array)?, to).ok_or_else(unsupported)
        }
        (Boolean | TinyInt | SmallInt | Int | BigInt, _) => {
            from_integers(arrow(array, &DataType::Int64)?.as_primitive(), to)
                .ok_or_else(unsupported)
        }
        // Java goes through the shortest digits that name the value.
        (Float | Double, Decimal(..)) | (Decimal(..), Float | Double) => {
            cast(&to_string(array, from)?, &String, to)
        }
        (Float | Double, _) => from_doubles(arrow(array, &DataType::Float64)?.as_primitive(), to)
            .ok_or_else(unsupported),
        (Decimal(_, scale), _) => {
            from_decimals(array.as_primitive(), *scale, to).ok_or_else(unsupported)
        }
        (Date, Timestamp) => Ok(text::timestamp_array(
            array
                .as_primitive::<Date32Type>()
                .iter()
                .map(|day| Some(i128::from(day?) * NANOS_PER_DAY)),
        )),
        (Timestamp, Date) => Ok(Arc::new(
            text::timestamp_nanos(array)?
                .unary::<_, Date32Type>(|nanos| nanos.div_euclid(NANOS_PER_DAY) as i32),
        )),
        (Timestamp, BigInt) => Ok(Arc::new(
            text::timestamp_nanos(array)?
                .unary::<_, Int64Type>(|nanos| nanos.div_euclid(NANOS_PER_SECOND) as i64),
        )),
        _ => Err(unsupported()),
    }
}

/// One of Arrow's own casts, which fails rather than give NULL.
pub(crate) fn arrow(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    let options = arrow_cast::CastOptions {
        safe: false,
        ..Default::default()
    };
    arrow_cast::cast_with_options(array, to, &options).map_err(Error::bad_data)
}

fn to_string(array: &ArrayRef, from: &HiveType) -> Result<ArrayRef> {
    let spell = |write: &dyn Fn(usize, &mut Vec<u8>)| {
        let (mut spelt, mut value) = (
            BinaryBuilder::with_capacity(array.len(), array.len() * 8),
            Vec::new(),
        );
        for row in 0..array.len() {
            value.clear();
            spelt.append_option(
                array
                    .is_valid(row)
                    .then(|| write(row, &mut value))
                    .map(|()| &value),
            );
        }
        spelt.finish()
    };
    let bytes = match from {
        _ if is_text(from) => return Ok(array.clone()),
        HiveType::Binary => array.as_binary().clone(),
        HiveType::Boolean => spell(&|row, out| {
            out.extend_from_slice(if array.as_boolean().value(row) {
                b"TRUE"
            } else {
                b"FALSE"
            })
        }),
        HiveType::Decimal(_, scale) => spell(&|row, out| {
            let (unscaled, scale) =
                text::trim_decimal(array.as_primitive::<Decimal128Type>().value(row), *scale);
            text::write_decimal(out, unscaled, scale);
        }),
        _ => {
            let encoder = text::Encoder::new(array, from)?;
            spell(&|row, out| encoder.print(row, out))
        }
    };
    Ok(Arc::new(text::strings_from_bytes(bytes)?))
}

/// Reads each string of an array with a parser that may give NULL, or fail.
pub fn try_parse<T>(
    strings: &ArrayRef,
    parse: impl Fn(&[u8]) -> Result<Option<T>>,
) -> Result<Vec<Option<T>>> {
    let values = strings.as_string::<i32>().iter();
    values
        .map(|value| value.map_or(Ok(None), |value| parse(value.as_bytes())))
        .collect()
}

fn trimmed(mut text: &[u8], is_blank: impl Fn(u8) -> bool) -> &[u8] {
    while let [first, rest @ ..] = text
        && is_blank(*first)
    {
        text = rest;
    }
    while let [rest @ .., last] = text
        && is_blank(*last)
    {
        text = rest;
    }
    text
}

fn from_text(values: &BinaryArray, to: &HiveType) -> Option<ArrayRef> {
    fn parsed<T: ArrowPrimitiveType>(
        values: &BinaryArray,
        parse: impl Fn(&[u8]) -> Option<T::Native>,
    ) -> PrimitiveArray<T> {
        values.iter().map(|value| parse(value?)).collect()
    }
    fn integers<T: ArrowPrimitiveType<Native: TryFrom<i64>>>(values: &BinaryArray) -> ArrayRef {
        Arc::new(parsed::<T>(values, |value| {
            let is_space = |byte| matches!(byte, b'\t'..=b'\r' | 0x1c..=b' ');
            text::parse_integer(trimmed(value, is_space))?
                .try_into()
                .ok()
        }))
    }
    let is_false = |value: &[u8]| {
        ["", "0", "no", "off", "false"]
            .iter()
            .any(|word| value.eq_ignore_ascii_case(word.as_bytes()))
    };
    Some(match to {
        HiveType::Boolean => Arc::new(BooleanArray::from_unary(values, |value| !is_false(value))),
        HiveType::TinyInt => integers::<Int8Type>(values),
        HiveType::SmallInt => integers::<Int16Type>(values),
        HiveType::Int => integers::<Int32Type>(values),
        HiveType::BigInt => integers::<Int64Type>(values),
        HiveType::Float => Arc::new(parsed::<Float32Type>(values, text::parse_f32)),
        HiveType::Double => Arc::new(parsed::<Float64Type>(values, text::parse_f64)),
        HiveType::Decimal(precision, scale) => Arc::new(
            parsed::<Decimal128Type>(values, |value| {
                text::hive_decimal(trimmed(value, |byte| byte == b' '), *precision, *scale)
            })
            .with_data_type(to.data_type()),
        ),
        HiveType::Binary => Arc::new(values.clone()),
        _ => return None,
    })
}

fn from_integers(values: &Int64Array, to: &HiveType) -> Option<ArrayRef> {
    Some(match to {
        HiveType::Boolean => Arc::new(BooleanArray::from_unary(values, |value| value != 0)),
        HiveType::TinyInt => Arc::new(values.unary::<_, Int8Type>(|value| value as i8)),
        HiveType::SmallInt => Arc::new(values.unary::<_, Int16Type>(|value| value as i16)),
        HiveType::Int => Arc::new(values.unary::<_, Int32Type>(|value| value as i32)),
        HiveType::BigInt => Arc::new(values.clone()),
        HiveType::Float => Arc::new(values.unary::<_, Float32Type>(|value| value as f32)),
        HiveType::Double => Arc::new(values.unary::<_, Float64Type>(|value| value as f64)),
        HiveType::Decimal(..) => from_decimals(&values.unary(i128::from), 0, to)?,
        _ => return None,
    })
}

fn from_doubles(values: &Float64Array, to: &HiveType) -> Option<ArrayRef> {
    match to {
        HiveType::Boolean => Some(Arc::new(BooleanArray::from_unary(values, |value| {
            value != 0.0
        }))),
        // Java clamps to an int, and then keeps the low bits.
        HiveType::TinyInt | HiveType::SmallInt | HiveType::Int => {
            from_integers(&values.unary(|value| i64::from(value as i32)), to)
        }
        HiveType::BigInt => from_integers(&values.unary(|value| value as i64), to),
        HiveType::Float => Some(Arc::new(
            values.unary::<_, Float32Type>(|value| value as f32),
        )),
        HiveType::Double => Some(Arc::new(values.clone())),
        _ => None,
    }
}

fn from_decimals(values: &Decimal128Array, scale: u8, to: &HiveType) -> Option<ArrayRef> {
    let bits = match to {
        HiveType::Boolean => {
            return Some(Arc::new(BooleanArray::from_unary(values, |value| {
                value != 0
            })));
        }
        HiveType::Decimal(precision, new_scale) => {
            let fitted = values.unary_opt::<_, Decimal128Type>(|value| {
                fit_decimal(
                    i256::from_i128(value),
                    i32::from(scale),
                    *precision,
                    *new_scale,
                )
            });
            return Some(Arc::new(fitted.with_data_type(to.data_type())));
        }
        _ => {
            8 * to
                .data_type()
                .primitive_width()
                .filter(|_| is_integer(to))?
        }
    };
    let (unit, range) = (
        10i128.pow(u32::from(scale)),
        -(1 << (bits - 1))..1 << (bits - 1),
    );
    from_integers(
        &values.unary_opt(|value| {
            Some(value / unit)
                .filter(|whole| range.contains(whole))
                .map(|whole| whole as i64)
        }),
        to,
    )
}

pub fn power_of_ten(exponent: u32) -> Option<i256> {
    10i128
        .checked_pow(exponent)
        .map(i256::from_i128)
        .or_else(|| i256::from_i128(10).checked_pow(exponent))
}

/// Divides, rounding half away from zero.
pub fn divide_rounding(dividend: i256, divisor: i256) -> Option<i256> {
    let (quotient, remainder) = (
        dividend.checked_div(divisor)?,
        dividend.checked_rem(divisor)?.wrapping_abs(),
    );
    let rounds_up = remainder >= divisor.wrapping_abs() - remainder;
    Some(if rounds_up {
        quotient + dividend.signum() * divisor.signum()
    } else {
        quotient
    })
}

/// An unscaled value at a new scale, or `None` if it then has more digits than `precision`.
pub fn fit_decimal(value: i256, scale: i32, precision: u8, new_scale: u8) -> Option<i128> {
    let shift = i32::from(new_scale) - scale;
    let factor = power_of_ten(shift.unsigned_abs())?;
    let rescaled = if shift >= 0 {
        value.checked_mul(factor)
    } else {
        divide_rounding(value, factor)
    };
    rescaled?
        .to_i128()
        .filter(|value| value.unsigned_abs() < 10u128.pow(u32::from(precision)))
}
