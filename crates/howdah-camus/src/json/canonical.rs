//! One spelling for each JSON value. Every spelling ends itself, so they can be concatenated.

use std::{borrow::Cow, collections::BTreeMap, fmt, ops::Range};

use howdah_core::{Error, Result};
use serde::{
    Deserializer as _,
    de::{self, MapAccess, Visitor},
};
use serde_json::{Deserializer, value::RawValue};

const MAX_DEPTH: usize = 128;

/// Appends the canonical form of `value`, which is valid JSON with no space around it.
#[inline]
pub(super) fn write_value(value: &str, out: &mut Vec<u8>) -> Result<()> {
    write_nested(value, out, 0)
}

fn write_nested(value: &str, out: &mut Vec<u8>, depth: usize) -> Result<()> {
    match value.as_bytes().first() {
        Some(b'"') => write_text(b'"', &unescape(value), out),
        Some(b'-' | b'0'..=b'9') => write_number(value, out),
        Some(b'[' | b'{') if depth == MAX_DEPTH => {
            return Err(Error::bad_data(format!(
                "a dimension's value is nested more than {MAX_DEPTH} levels deep"
            ))
            .remedy("Choose other dimensions"));
        }
        Some(b'[') => {
            out.push(b'[');
            let items: Vec<&RawValue> = serde_json::from_str(value).map_err(Error::bad_data)?;
            for item in items {
                write_nested(item.get(), out, depth + 1)?;
            }
            out.push(b']');
        }
        Some(b'{') => {
            let mut members = BTreeMap::new();
            each_member(value, |name, value| {
                members.insert(name, value);
            });
            out.push(b'{');
            for (name, value) in members {
                write_text(b'"', &name, out);
                write_nested(value, out, depth + 1)?;
            }
            out.push(b'}');
        }
        letter => out.extend(letter),
    }
    Ok(())
}

#[inline]
fn write_text(tag: u8, text: &[u8], out: &mut Vec<u8>) {
    let [a, b, c, d] = (text.len() as u32).to_le_bytes();
    out.extend_from_slice(&[tag, a, b, c, d]);
    out.extend_from_slice(text);
}

/// The sign, the digits without zeros at either end, and the power of ten: exact at any length.
#[inline]
fn write_number(number: &str, out: &mut Vec<u8>) {
    let (sign, unsigned) = number
        .strip_prefix('-')
        .map_or((b'+', number), |rest| (b'-', rest));
    let (digits, exponent) = if unsigned.bytes().all(|byte| byte.is_ascii_digit()) {
        (Cow::from(unsigned.as_bytes()), 0)
    } else {
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let Ok(exponent) = exponent.parse::<i32>() else {
            return write_text(b'e', number.as_bytes(), out);
        };
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = [whole, fraction].concat().into_bytes();
        (
            Cow::from(digits),
            i64::from(exponent) - fraction.len() as i64,
        )
    };
    let counts = |digit: &u8| *digit != b'0';
    match (
        digits.iter().position(counts),
        digits.iter().rposition(counts),
    ) {
        (Some(first), Some(last)) => {
            write_text(sign, &digits[first..=last], out);
            out.extend_from_slice(&(exponent + (digits.len() - 1 - last) as i64).to_le_bytes());
        }
        _ => out.push(b'0'),
    }
}

/// The content of a valid JSON string, as bytes because half a surrogate pair is valid too.
#[inline]
fn unescape(quoted: &str) -> Cow<'_, [u8]> {
    struct Bytes;
    impl Visitor<'_> for Bytes {
        type Value = Vec<u8>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a string")
        }

        fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Vec<u8>, E> {
            Ok(bytes.to_vec())
        }
    }
    let inside = &quoted.as_bytes()[1..quoted.len() - 1];
    if memchr::memchr(b'\\', inside).is_none() {
        return inside.into();
    }
    let unescaped = Deserializer::from_str(quoted).deserialize_bytes(Bytes);
    unescaped.map_or(inside.into(), Cow::from)
}

/// Visits each name, unescaped, with its value's text. `None` unless the text is one JSON object.
pub(super) fn each_member<'a>(
    object: &'a str,
    visit: impl FnMut(Cow<'a, [u8]>, &'a str),
) -> Option<()> {
    struct Members<F>(F);
    impl<'a, F: FnMut(Cow<'a, [u8]>, &'a str)> Visitor<'a> for Members<F> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<(), A::Error> {
            while let Some((name, value)) = map.next_entry::<&RawValue, &RawValue>()? {
                (self.0)(unescape(name.get()), value.get());
            }
            Ok(())
        }
    }
    let mut parser = Deserializer::from_str(object);
    parser.deserialize_map(Members(visit)).ok()?;
    parser.end().ok()
}

/// Where `part`, which is borrowed from `whole`, lies in it.
pub(super) fn span(whole: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}
