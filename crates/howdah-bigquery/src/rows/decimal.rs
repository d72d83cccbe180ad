//! Numbers in decimal text, without passing through a float.

use std::fmt;

/// Past this no column could hold the number, and writing it out would be costly.
const MAX_EXPONENT: u32 = 200;

/// The digits before and after the point, without leading and trailing zeros.
pub(super) struct Decimal {
    pub is_negative: bool,
    pub whole: String,
    pub fraction: String,
}

impl Decimal {
    pub fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let exponent =
            (exponent.parse::<i32>().ok()).filter(|it| it.unsigned_abs() <= MAX_EXPONENT)?;
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let zeros = "0".repeat(exponent.unsigned_abs() as usize);
        let digits = [&zeros, whole, fraction, &zeros].concat();
        if whole.len() + fraction.len() == 0 || !digits.bytes().all(|it| it.is_ascii_digit()) {
            return None;
        }
        let point = (zeros.len() + whole.len()).checked_add_signed(exponent as isize)?;
        Some(Self {
            is_negative: text.starts_with('-'),
            whole: digits[..point].trim_start_matches('0').to_owned(),
            fraction: digits[point..].trim_end_matches('0').to_owned(),
        })
    }

    /// The number times ten to the power of `places`, to the nearest integer.
    pub fn scaled(&self, places: usize) -> Option<i64> {
        let (whole, fraction, kept) = (&self.whole, &self.fraction, places + 1);
        let tenths: i64 = format!("{whole}{fraction:0<kept$.kept$}").parse().ok()?;
        let rounded = tenths.checked_add(5)? / 10;
        Some(if self.is_negative { -rounded } else { rounded })
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.is_negative { "-" } else { "" };
        match (self.whole.as_str(), self.fraction.as_str()) {
            ("", "") => f.write_str("0"),
            (whole, "") => write!(f, "{sign}{whole}"),
            (whole, fraction) => write!(f, "{sign}{whole:0>1}.{fraction}"),
        }
    }
}
