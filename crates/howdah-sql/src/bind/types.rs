//! Hive's rules for bringing two types to one.

use howdah_core::{Error, Result};
use howdah_hive::{
    HiveType::{self, *},
    cast::{is_integer, is_number, is_text},
};

use super::Typed;

const MAX_PRECISION: u8 = 38;

/// The precision and scale of an exact number.
pub fn digits(hive_type: &HiveType) -> Option<(u8, u8)> {
    Some(match hive_type {
        TinyInt => (3, 0),
        SmallInt => (5, 0),
        Int => (10, 0),
        BigInt => (19, 0),
        Decimal(precision, scale) => (*precision, *scale),
        _ => return None,
    })
}

/// A result of arithmetic that needs too many digits gives up its fraction, down to six places.
pub fn bounded_decimal(precision: u8, scale: u8) -> HiveType {
    if precision <= MAX_PRECISION {
        return Decimal(precision.max(1), scale);
    }
    Decimal(
        MAX_PRECISION,
        MAX_PRECISION
            .saturating_sub(precision - scale)
            .max(scale.min(6)),
    )
}

/// The wider of two numbers' types.
pub fn wider_number(a: &HiveType, b: &HiveType) -> HiveType {
    match (digits(a), digits(b)) {
        (Some(first), Some(second)) if is_integer(a) && is_integer(b) => {
            if first > second { a } else { b }.clone()
        }
        (Some((p1, s1)), Some((p2, s2))) => {
            let whole = (p1 - s1).max(p2 - s2);
            let scale = s1.max(s2).min(MAX_PRECISION - whole);
            Decimal(whole + scale, scale)
        }
        _ if *a == Double || *b == Double => Double,
        _ => Float,
    }
}

/// The type of a value that may come from either, as in CASE, COALESCE and UNION.
pub fn common(a: &HiveType, b: &HiveType) -> Result<HiveType> {
    Ok(match (a, b) {
        _ if a == b => a.clone(),
        (Void, other) | (other, Void) => other.clone(),
        (Char(a), Char(b)) => Char(*a.max(b)),
        (Varchar(a), Varchar(b)) => Varchar(*a.max(b)),
        (Date, Timestamp) | (Timestamp, Date) => Timestamp,
        _ if is_number(a) && is_number(b) => wider_number(a, b),
        (text, other) | (other, text)
            // Beside a CHAR or VARCHAR, Hive would cut the number or date to that length.
            if is_text(text) && is_text(other)
                || *text == String && (is_number(other) || matches!(other, Date | Timestamp)) =>
        {
            String
        }
        _ => return Err(mismatch(a, b)),
    })
}

/// The type in which two values are compared.
pub fn comparable(a: &HiveType, b: &HiveType) -> Result<HiveType> {
    match (a, b) {
        (text, other) | (other, text) if is_text(text) && is_number(other) => Ok(Double),
        (text, other @ (Date | Timestamp)) | (other @ (Date | Timestamp), text)
            if is_text(text) =>
        {
            Ok(other.clone())
        }
        _ if !a.is_primitive() || !b.is_primitive() => Err(Error::usage(format!(
            "comparing {a} with {b} is not supported"
        ))),
        _ => common(a, b),
    }
}

fn mismatch(a: &HiveType, b: &HiveType) -> Error {
    Error::usage(format!("{a} and {b} have no common type")).remedy("Cast one of them")
}

/// Casts all the values to the one type that `rule` arrives at.
pub fn unify(
    values: Vec<Typed>,
    rule: fn(&HiveType, &HiveType) -> Result<HiveType>,
) -> Result<(Vec<Typed>, HiveType)> {
    let shared = values
        .iter()
        .try_fold(Void, |shared, value| rule(&shared, &value.hive_type))?;
    Ok((
        values
            .into_iter()
            .map(|value| value.cast(&shared))
            .collect::<Result<_>>()?,
        shared,
    ))
}
