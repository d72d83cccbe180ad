//! One spelling for each JSON value. Every spelling ends itself, so they can be concatenated.

use std::{borrow::Cow, collections::BTreeMap, fmt, ops::Range};

use howdah_core::{Error, Result};
use serde::{
    Deserializer as _,
    de::{self, MapAccess, Visitor},
};
use serde_json::{Deserializer, value::RawValue};

const MAX_DEPTH: usize = 128;
/// Ends a string, a number or a word. UTF-8 never has this byte.
const END: u8 = 0xff;
/// A whole number up to this long is spelt out.
pub(super) const MAX_PLAIN_DIGITS: usize = 40;

/// Appends a value that is its own canonical form: a string without escapes, or a number that is
/// only digits, and not too many.
#[inline]
pub(super) fn write_plain(value: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(value);
    out.push(END);
}

/// Appends the canonical form of `value`, which is valid JSON with no space around it.
#[inline]
pub(super) fn write_value(value: &str, out: &mut Vec<u8>) -> Result<()> {
    write_nested(value, out, 0)
}

fn write_nested(value: &str, out: &mut Vec<u8>, depth: usize) -> Result<()> {
    match value.as_bytes().first() {
        Some(b'"') => write_text(&unescape(value), out),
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
                write_text(&name, out);
                write_nested(value, out, depth + 1)?;
            }
            out.push(b'}');
        }
        _ => write_plain(value.as_bytes(), out),
    }
    Ok(())
}

fn write_text(text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    out.extend_from_slice(text);
    write_plain(b"\"", out);
}

/// The digits without zeros at either end, then the power of ten: exact at any length.
fn write_number(number: &str, out: &mut Vec<u8>) {
    let unsigned = number.trim_start_matches('-');
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let Ok(exponent) = exponent.parse::<i32>() else {
        return write_plain(number.as_bytes(), out);
    };
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let padded = [whole, fraction].concat();
    let padded = padded.trim_start_matches('0');
    let digits = padded.trim_end_matches('0');
    if digits.is_empty() {
        return write_plain(b"0", out);
    }
    let exponent =
        i64::from(exponent) - fraction.len() as i64 + (padded.len() - digits.len()) as i64;
    out.extend(number.starts_with('-').then_some(b'-'));
    out.extend_from_slice(digits.as_bytes());
    match usize::try_from(exponent) {
        Ok(zeros) if digits.len() + zeros <= MAX_PLAIN_DIGITS => {
            write_plain(&[b'0'; MAX_PLAIN_DIGITS][..zeros], out)
        }
        _ => write_plain(format!("e{exponent}").as_bytes(), out),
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
