//! The bytes of a row in each format.
//!
//! In JSON every value is followed by a comma, and whatever closes takes the last one back.

use std::io::Write;

use base64::{Engine, engine::general_purpose::STANDARD};
use prost::encoding::{WireType, encode_key, encode_varint, encoded_len_varint};

use super::{Format, Scalar, time};
use crate::Column;

impl Format {
    pub(super) fn open_row(self, id: Option<&str>, out: &mut Vec<u8>) {
        if self == Self::Json {
            out.push(b'{');
            if let Some(id) = id {
                out.extend_from_slice(br#""insertId":"#);
                put_string(id, out);
                out.push(b',');
            }
            out.extend_from_slice(br#""json":{"#);
        }
    }

    pub(super) fn close_row(self, out: &mut Vec<u8>) {
        self.close(b"}}", out);
    }

    pub(super) fn open_column(self, column: &Column, out: &mut Vec<u8>) {
        if self == Self::Json {
            put_string(&column.name, out);
            out.push(b':');
        }
    }

    pub(super) fn open_list(self, out: &mut Vec<u8>) {
        out.extend((self == Self::Json).then_some(b'['));
    }

    pub(super) fn close_list(self, out: &mut Vec<u8>) {
        self.close(b"],", out);
    }

    /// Returns where the members start.
    pub(crate) fn open_record(self, position: usize, out: &mut Vec<u8>) -> usize {
        match self {
            Self::Json => out.push(b'{'),
            Self::Proto => put_key(position, WireType::LengthDelimited, out),
        }
        out.len()
    }

    pub(crate) fn close_record(self, start: usize, out: &mut Vec<u8>) {
        self.close(b"},", out);
        if self == Self::Proto {
            let length = (out.len() - start) as u64;
            encode_varint(length, out);
            out[start..].rotate_right(encoded_len_varint(length));
        }
    }

    fn close(self, ending: &[u8], out: &mut Vec<u8>) {
        if self == Self::Json {
            out.pop_if(|last| *last == b',');
            out.extend_from_slice(ending);
        }
    }

    #[inline]
    pub(crate) fn scalar(self, position: usize, value: &Scalar<'_>, out: &mut Vec<u8>) {
        match self {
            Self::Json => put_json(value, out),
            Self::Proto => put_proto(position, value, out),
        }
    }
}

fn put_json(value: &Scalar<'_>, out: &mut Vec<u8>) {
    // A vector takes every write.
    let _ = match value {
        Scalar::Bool(value) => write!(out, "{value},"),
        // BigQuery reads a bare number as a double, which would round a long id.
        Scalar::Int(value) => write!(out, "\"{}\",", itoa::Buffer::new().format(*value)),
        Scalar::Float(value) if value.is_finite() => write!(out, "{value:?},"),
        Scalar::Float(value) if value.is_nan() => write!(out, "\"NaN\","),
        Scalar::Float(value) => write!(out, "\"{}Infinity\",", if *value < 0.0 { "-" } else { "" }),
        Scalar::Bytes(bytes) => write!(out, "\"{}\",", STANDARD.encode(bytes)),
        Scalar::Date(days) => write!(
            out,
            "\"{}\",",
            time::civil(i64::from(*days) * time::DAY).date()
        ),
        Scalar::Timestamp(micros) => write!(out, "\"{}Z\",", time::civil(*micros)),
        Scalar::Text(text) => {
            put_string(text, out);
            out.write_all(b",")
        }
    };
}

fn put_string(text: &str, out: &mut Vec<u8>) {
    // Without an early exit this loop is vectorised, and most text needs no escape.
    let needs_escape = |byte: u8| byte < 0x20 || byte == b'"' || byte == b'\\';
    if text
        .bytes()
        .fold(false, |any, byte| any | needs_escape(byte))
    {
        let _ = serde_json::to_writer(out, text);
    } else {
        out.push(b'"');
        out.extend_from_slice(text.as_bytes());
        out.push(b'"');
    }
}

#[inline]
fn put_proto(position: usize, value: &Scalar<'_>, out: &mut Vec<u8>) {
    let (wire, number, content): (_, _, &[u8]) = match value {
        Scalar::Bool(value) => (WireType::Varint, u64::from(*value), &[]),
        Scalar::Int(value) | Scalar::Timestamp(value) => (WireType::Varint, *value as u64, &[]),
        Scalar::Date(days) => (WireType::Varint, i64::from(*days) as u64, &[]),
        Scalar::Text(text) => (
            WireType::LengthDelimited,
            text.len() as u64,
            text.as_bytes(),
        ),
        Scalar::Bytes(bytes) => (WireType::LengthDelimited, bytes.len() as u64, bytes),
        Scalar::Float(value) => {
            put_key(position, WireType::SixtyFourBit, out);
            return out.extend_from_slice(&value.to_le_bytes());
        }
    };
    put_key(position, wire, out);
    encode_varint(number, out);
    out.extend_from_slice(content);
}

#[inline]
fn put_key(position: usize, wire: WireType, out: &mut Vec<u8>) {
    encode_key(position as u32 + 1, wire, out);
}
