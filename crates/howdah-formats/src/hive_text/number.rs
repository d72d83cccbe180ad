//! Booleans, integers, decimals and floating point, read as Hive reads them.

use std::str::FromStr;

pub fn parse_boolean(text: &[u8]) -> Option<bool> {
    match text.len() {
        4 => text.eq_ignore_ascii_case(b"true").then_some(true),
        _ => text.eq_ignore_ascii_case(b"false").then_some(false),
    }
}

/// Reads a whole number and drops any fraction. Spaces are not allowed.
pub fn parse_integer(text: &[u8]) -> Option<i64> {
    let (negative, text) = sign(text);
    let mut below_zero = 0i64;
    for (at, &byte) in text.iter().enumerate() {
        if byte == b'.' && text.len() > 1 && text[at + 1..].iter().all(u8::is_ascii_digit) {
            break;
        }
        let digit = byte.is_ascii_digit().then(|| i64::from(byte - b'0'))?;
        below_zero = below_zero.checked_mul(10)?.checked_sub(digit)?;
    }
    match (text.is_empty(), negative) {
        (true, _) => None,
        (false, true) => Some(below_zero),
        (false, false) => below_zero.checked_neg(),
    }
}

pub fn parse_f32(text: &[u8]) -> Option<f32> {
    parse_float(text)
}

pub fn parse_f64(text: &[u8]) -> Option<f64> {
    parse_float(text)
}

/// Java's grammar: spaces around and a type suffix are allowed, and the two words have one spelling.
fn parse_float<F: FromStr>(text: &[u8]) -> Option<F> {
    let text = java_trim(text);
    let number = match (sign(text).1, text) {
        (b"NaN" | b"Infinity", _) => text,
        ([b'0'..=b'9' | b'.', ..], [number @ .., b'd' | b'D' | b'f' | b'F']) => number,
        ([b'0'..=b'9' | b'.', ..], _) => text,
        _ => return None,
    };
    let number = str::from_utf8(number).ok()?;
    number
        .parse()
        .ok()
        .or_else(|| from_hexadecimal(number)?.to_string().parse().ok())
}

/// Such as `0x1.8p1`, which is 3.
fn from_hexadecimal(number: &str) -> Option<f64> {
    let (negative, digits) = sign(number.as_bytes());
    let lowered = str::from_utf8(digits).ok()?.to_ascii_lowercase();
    let (digits, exponent) = lowered.strip_prefix("0x")?.split_once('p')?;
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let digits = Some([whole, fraction].concat()).filter(|all| !all.starts_with('+'))?;
    let mantissa = u128::from_str_radix(&digits, 16).ok()? as f64;
    let exponent =
        exponent.parse::<i32>().ok()?.clamp(-1800, 1800) - 4 * fraction.len().min(50) as i32;
    // In two steps, as the whole factor may not fit where the product does.
    let value = mantissa * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2);
    Some(if negative { -value } else { value })
}

/// Without spaces and control characters at either end.
pub(super) fn java_trim(text: &[u8]) -> &[u8] {
    let start = text
        .iter()
        .position(|byte| *byte > b' ')
        .unwrap_or(text.len());
    let end = text
        .iter()
        .rposition(|byte| *byte > b' ')
        .map_or(start, |last| last + 1);
    &text[start..end]
}

/// The unscaled value, rounded half up to `scale`; `None` if it then exceeds `precision`.
pub fn parse_decimal(text: &[u8], precision: u8, scale: u8) -> Option<i128> {
    let (negative, text) = sign(text.trim_ascii());
    let (number, exponent) = match text.iter().position(|byte| matches!(byte, b'e' | b'E')) {
        Some(at) => {
            let exponent: i32 = str::from_utf8(&text[at + 1..]).ok()?.parse().ok()?;
            (&text[..at], exponent)
        }
        None => (text, 0),
    };
    let (whole, fraction) = match number.iter().position(|&byte| byte == b'.') {
        Some(at) => (&number[..at], &number[at + 1..]),
        None => (number, &[][..]),
    };
    // How many digits still belong to the unscaled value.
    let mut wanted = whole.len() as i64 + i64::from(exponent) + i64::from(scale);
    let mut unscaled = 0i128;
    for &byte in whole.iter().chain(fraction) {
        let digit = byte.is_ascii_digit().then(|| i128::from(byte - b'0'))?;
        if wanted > 0 {
            unscaled = unscaled.checked_mul(10)?.checked_add(digit)?;
        } else if wanted == 0 && digit >= 5 {
            unscaled = unscaled.checked_add(1)?;
        }
        wanted -= 1;
    }
    if wanted > 0 && unscaled != 0 {
        unscaled = unscaled.checked_mul(10i128.checked_pow(u32::try_from(wanted).ok()?)?)?;
    }
    (whole.len() + fraction.len() > 0 && unscaled < 10i128.checked_pow(precision.into())?)
        .then_some(if negative { -unscaled } else { unscaled })
}

/// Writes exactly `scale` digits after the point.
pub fn write_decimal(out: &mut Vec<u8>, unscaled: i128, scale: u8) {
    if unscaled < 0 {
        out.push(b'-');
    }
    let mut buffer = itoa::Buffer::new();
    let digits = match u64::try_from(unscaled.unsigned_abs()) {
        Ok(small) => buffer.format(small),
        Err(_) => buffer.format(unscaled.unsigned_abs()),
    };
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale.into()));
    out.extend_from_slice(if whole.is_empty() { "0" } else { whole }.as_bytes());
    if scale > 0 {
        out.push(b'.');
        out.resize(out.len() + usize::from(scale) - fraction.len(), b'0');
        out.extend_from_slice(fraction.as_bytes());
    }
}

/// The same number without trailing zeros after the point, which is how Hive holds it.
pub fn trim_decimal(mut unscaled: i128, mut scale: u8) -> (i128, u8) {
    while scale > 0 && unscaled % 10 == 0 {
        unscaled /= 10;
        scale -= 1;
    }
    (unscaled, scale)
}

fn sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    }
}
