//! Binary storage: values as Java's `DataOutput` writes them.

use arrow_array::{
    Array, BinaryArray, Decimal128Array, Float32Array, Float64Array, Int64Array, cast::AsArray,
};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::DataType;
use base64::{Engine, prelude::BASE64_STANDARD};
use howdah_core::{Error, Result};
use howdah_formats::hive_text::{HiveType, trim_decimal, write_f32, write_f64};
use howdah_hfile::{Input, write_vlong};

pub(super) enum BinaryEncoder {
    /// With their width in bytes.
    Integers(Int64Array, usize),
    Floats(Float32Array),
    Doubles(Float64Array),
    Decimals(Decimal128Array),
    Bytes(BinaryArray),
}

fn width(hive_type: &HiveType) -> Option<usize> {
    match hive_type {
        HiveType::Boolean | HiveType::TinyInt => Some(1),
        HiveType::SmallInt => Some(2),
        HiveType::Int | HiveType::Float => Some(4),
        HiveType::BigInt | HiveType::Double => Some(8),
        _ => None,
    }
}

impl BinaryEncoder {
    pub fn new(array: &dyn Array, hive_type: &HiveType) -> Result<Self> {
        let array = cast(array, &hive_type.data_type())?;
        Ok(match (hive_type, width(hive_type)) {
            (HiveType::Float, _) => Self::Floats(array.as_primitive().clone()),
            (HiveType::Double, _) => Self::Doubles(array.as_primitive().clone()),
            (HiveType::Decimal(..), _) => Self::Decimals(array.as_primitive().clone()),
            (_, Some(width)) => Self::Integers(
                cast(&array, &DataType::Int64)?.as_primitive().clone(),
                width,
            ),
            (_, None) => Self::Bytes(cast(&array, &DataType::Binary)?.as_binary().clone()),
        })
    }

    #[inline]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        match self {
            Self::Integers(values, width) => {
                out.extend_from_slice(&values.value(row).to_be_bytes()[8 - width..]);
            }
            // Java has one NaN.
            Self::Floats(values) => out.extend(match values.value(row) {
                value if value.is_nan() => 0x7FC0_0000_u32.to_be_bytes(),
                value => value.to_be_bytes(),
            }),
            Self::Doubles(values) => out.extend(match values.value(row) {
                value if value.is_nan() => (0x7FF8_u64 << 48).to_be_bytes(),
                value => value.to_be_bytes(),
            }),
            Self::Decimals(values) => {
                let (unscaled, scale) = trim_decimal(values.value(row), values.scale() as u8);
                let sign_bits = unscaled.leading_zeros().max(unscaled.leading_ones()) as usize;
                let digits = &unscaled.to_be_bytes()[(sign_bits - 1) / 8..];
                write_vlong(out, scale.into());
                write_vlong(out, digits.len() as i64);
                out.extend_from_slice(digits);
            }
            Self::Bytes(values) => out.extend_from_slice(values.value(row)),
        }
    }
}

pub(super) fn cast(array: &dyn Array, to: &DataType) -> Result<arrow_array::ArrayRef> {
    let options = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    cast_with_options(array, to, &options).map_err(Error::bad_data)
}

/// Spells a stored value as text that parses to the same value. A short one gives none, as it is
/// NULL in Hive; a long one is refused, where Hive would read a part of it.
pub(super) fn to_text(stored: &[u8], hive_type: &HiveType, out: &mut Vec<u8>) -> Result<()> {
    let misfit = || {
        Error::bad_data(format!(
            "a value of {} bytes is not a binary {hive_type}",
            stored.len()
        ))
        .remedy("Map the column with the type and storage that it was written with")
    };
    let signed = |bytes: &[u8]| {
        let sign = bytes.first().map_or(0, |&byte| i128::from(byte as i8 >> 7));
        bytes
            .iter()
            .fold(sign, |n, &byte| n << 8 | i128::from(byte))
    };
    match (hive_type, width(hive_type)) {
        (_, Some(width)) if stored.len() < width => {}
        (_, Some(width)) if stored.len() > width => return Err(misfit()),
        (HiveType::Boolean, _) => out.extend((stored != [0]).to_string().bytes()),
        (HiveType::Float, _) => write_f32(out, f32::from_bits(signed(stored) as u32)),
        (HiveType::Double, _) => write_f64(out, f64::from_bits(signed(stored) as u64)),
        (_, Some(_)) => out.extend(itoa::Buffer::new().format(signed(stored) as i64).bytes()),
        (HiveType::Decimal(..), _) if stored.is_empty() => {}
        (HiveType::Decimal(..), _) => {
            let mut input = Input(stored);
            match (input.vlong(), input.vbytes(), input.0) {
                (Ok(scale @ -38..=38), Ok(digits), []) if digits.len() <= 16 => {
                    out.extend(format!("{}E{}", signed(digits), -scale).bytes());
                }
                _ => return Err(misfit()),
            }
        }
        _ => out.extend(BASE64_STANDARD.encode(stored).bytes()),
    }
    Ok(())
}
