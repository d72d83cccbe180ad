//! From text to a value of a column's type.

use std::borrow::Cow;

use base64::{
    Engine,
    engine::general_purpose::{STANDARD_PAD_INDIFFERENT, URL_SAFE_PAD_INDIFFERENT},
};
use howdah_core::Result;
use serde::de::IgnoredAny;

use super::{decimal::Decimal, not_a, time};
use crate::{Column, ColumnType};

/// A value as the transports take it. Decimals, times and datetimes travel as text.
#[derive(Debug, PartialEq)]
pub(crate) enum Scalar<'a> {
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    /// Days since 1970.
    Date(i32),
    /// Microseconds since 1970.
    Timestamp(i64),
}

impl<'a> Scalar<'a> {
    /// Converts exactly, or fails.
    #[inline]
    pub fn parse(column: &Column, text: &'a str) -> Result<Self> {
        match column.kind {
            ColumnType::String | ColumnType::Other => Ok(Self::Text(text.into())),
            _ => {
                Self::parse_trimmed(column, text.trim()).ok_or_else(|| not_a(text, wanted(column)))
            }
        }
    }

    fn parse_trimmed(column: &Column, text: &'a str) -> Option<Self> {
        Some(match column.kind {
            ColumnType::Bool => Self::Bool(boolean(text)?),
            ColumnType::Int64 => {
                let exactly = || Decimal::parse(text)?.to_string().parse().ok();
                Self::Int(text.parse().ok().or_else(exactly)?)
            }
            ColumnType::Float64 => {
                // Digits that read as infinity have overflowed.
                let is_meant =
                    |it: &f64| it.is_finite() || !text.contains(|it: char| it.is_ascii_digit());
                Self::Float(text.parse().ok().filter(is_meant)?)
            }
            ColumnType::Numeric | ColumnType::BigNumeric => {
                let (decimal, (whole, fraction)) = (Decimal::parse(text)?, column.decimal_limits());
                let fits = decimal.whole.len() <= whole && decimal.fraction.len() <= fraction;
                Self::Text(fits.then(|| decimal.to_string())?.into())
            }
            ColumnType::Bytes => {
                let decoded = STANDARD_PAD_INDIFFERENT.decode(text);
                Self::Bytes(
                    decoded
                        .or_else(|_| URL_SAFE_PAD_INDIFFERENT.decode(text))
                        .ok()?
                        .into(),
                )
            }
            ColumnType::Date => Self::Date(time::date(text)?),
            ColumnType::Time => Self::Text(time::time(text)?.to_string().into()),
            ColumnType::DateTime => Self::Text(time::datetime(text)?.to_string().into()),
            ColumnType::Timestamp => Self::Timestamp(time::timestamp(text)?),
            ColumnType::Json => Self::Text(
                serde_json::from_str(text)
                    .map(|IgnoredAny| text)
                    .ok()?
                    .into(),
            ),
            ColumnType::String | ColumnType::Other | ColumnType::Record => return None,
        })
    }
}

fn boolean(text: &str) -> Option<bool> {
    let is_among = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    let is_true = is_among(["true", "t", "yes", "y", "1"]);
    (is_true || is_among(["false", "f", "no", "n", "0"])).then_some(is_true)
}

fn wanted(column: &Column) -> String {
    let (whole, fraction) = column.decimal_limits();
    match column.kind {
        ColumnType::Numeric | ColumnType::BigNumeric => {
            return format!(
                "a number of at most {whole} digits before the point and {fraction} after"
            );
        }
        ColumnType::Bool => "true or false",
        ColumnType::Int64 => "an integer of 64 bits",
        ColumnType::Float64 => "a number",
        ColumnType::Bytes => "base64",
        ColumnType::Date => "a date such as 2027-01-31",
        ColumnType::Time => "a time such as 23:59:59.999999",
        ColumnType::DateTime => "a time without a zone, such as 2027-01-31 23:59:59.999999",
        ColumnType::Timestamp => {
            "seconds or milliseconds since 1970, or a time such as 2027-01-31 23:59:59.999999+01:00"
        }
        kind => kind.name(),
    }
    .to_owned()
}
