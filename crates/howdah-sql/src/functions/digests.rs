//! Hashes and encodings, which salt and shorten row keys.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD};
use datafusion::{
    arrow::{
        array::{Array, ArrayRef, AsArray, Int32Array},
        datatypes::{Date32Type, Int32Type, Int64Type},
    },
    common::ScalarValue,
};
use howdah_core::Result;
use howdah_hive::{
    HiveType,
    cast::{is_integer, is_text},
};
use sha2::Digest;

use super::{ANY, Function, function, rows, wrong_type};
use crate::{bind::Typed, syntax::unsupported};

const LOWER_HEX: &[u8; 16] = b"0123456789abcdef";
const UPPER_HEX: &[u8; 16] = b"0123456789ABCDEF";

pub const FUNCTIONS: &[Function] = &[
    function("md5", 1, 1, digest::<md5::Md5>),
    function("sha,sha1", 1, 1, digest::<sha1::Sha1>),
    function("sha2", 2, 2, |_, mut arguments| {
        match arguments.pop().as_ref().and_then(Typed::value) {
            Some(ScalarValue::Int32(Some(224))) => digest::<sha2::Sha224>("sha224", arguments),
            Some(ScalarValue::Int32(Some(0 | 256))) => digest::<sha2::Sha256>("sha256", arguments),
            Some(ScalarValue::Int32(Some(384))) => digest::<sha2::Sha384>("sha384", arguments),
            Some(ScalarValue::Int32(Some(512))) => digest::<sha2::Sha512>("sha512", arguments),
            _ => Err(unsupported("a length other than 224, 256, 384 or 512")),
        }
    }),
    function("crc32", 1, 1, |name, arguments| {
        Typed::call(name, bytes(arguments)?, HiveType::BigInt, |arrays| {
            let values = arrays[0].as_binary::<i32>();
            rows::of::<Int64Type>(arrays, |row| {
                Some(crc32fast::hash(values.value(row)).into())
            })
        })
    }),
    function("hex", 1, 1, |name, mut arguments| {
        if !is_integer(&arguments[0].hive_type) {
            return of_bytes(name, arguments, |value, out| {
                push_hex(value, UPPER_HEX, out)
            });
        }
        Typed::call(
            name,
            vec![arguments.remove(0).cast(&HiveType::BigInt)?],
            HiveType::String,
            |arrays| {
                rows::text(arrays, |row, out| {
                    out.extend_from_slice(
                        format!("{:X}", arrays[0].as_primitive::<Int64Type>().value(row))
                            .as_bytes(),
                    )
                })
            },
        )
    }),
    function("unhex", 1, 1, |name, arguments| {
        Typed::call(name, bytes(arguments)?, HiveType::Binary, |arrays| {
            let decoded = rows::binary(arrays, |row, out| {
                let pairs = arrays[0].as_binary::<i32>().value(row).rchunks(2).rev();
                // Java reads each pair as a number, which may have a sign.
                let byte = |pair| i16::from_str_radix(str::from_utf8(pair).ok()?, 16).ok();
                let decoded: Option<Vec<u8>> = pairs.map(|pair| Some(byte(pair)? as u8)).collect();
                Ok(decoded.map(|decoded| out.extend(decoded)).is_some())
            });
            Ok(Arc::new(decoded?))
        })
    }),
    function("base64", 1, 1, |name, arguments| {
        of_bytes(name, arguments, |value, out| {
            out.extend_from_slice(BASE64_STANDARD.encode(value).as_bytes())
        })
    }),
    function("hash", 1, ANY, hash),
];

fn bytes(mut arguments: Vec<Typed>) -> Result<Vec<Typed>> {
    match arguments.remove(0) {
        value
            if is_text(&value.hive_type)
                || matches!(value.hive_type, HiveType::Binary | HiveType::Void) =>
        {
            Ok(vec![value.cast(&HiveType::Binary)?])
        }
        value => Err(wrong_type(&value)),
    }
}

fn of_bytes(name: &str, arguments: Vec<Typed>, write: fn(&[u8], &mut Vec<u8>)) -> Result<Typed> {
    Typed::call(name, bytes(arguments)?, HiveType::String, move |arrays| {
        let values = arrays[0].as_binary::<i32>();
        rows::text(arrays, |row, out| write(values.value(row), out))
    })
}

fn digest<D: Digest>(name: &str, arguments: Vec<Typed>) -> Result<Typed> {
    of_bytes(name, arguments, |value, out| {
        push_hex(&D::digest(value), LOWER_HEX, out)
    })
}

fn push_hex(bytes: &[u8], digits: &[u8; 16], out: &mut Vec<u8>) {
    out.extend(bytes.iter().flat_map(|byte| {
        [
            digits[usize::from(byte >> 4)],
            digits[usize::from(byte & 15)],
        ]
    }));
}

/// Java's hash codes, combined as a list's are. NULL counts as zero.
fn hash(name: &str, arguments: Vec<Typed>) -> Result<Typed> {
    let hashable = |value: Typed| match value.hive_type {
        HiveType::Void
        | HiveType::Boolean
        | HiveType::TinyInt
        | HiveType::SmallInt
        | HiveType::Int => value.cast(&HiveType::Int),
        HiveType::String => value.cast(&HiveType::Binary),
        HiveType::BigInt | HiveType::Date => Ok(value),
        _ => Err(wrong_type(&value)),
    };
    let code = |array: &ArrayRef, row| {
        if let Some(values) = array.as_binary_opt::<i32>() {
            values.value(row).iter().fold(0i32, |code, byte| {
                code.wrapping_mul(31)
                    .wrapping_add(byte.cast_signed().into())
            })
        } else if let Some(values) = array.as_primitive_opt::<Int64Type>() {
            (values.value(row) >> 32 ^ values.value(row)) as i32
        } else {
            array.as_primitive_opt::<Date32Type>().map_or_else(
                || array.as_primitive::<Int32Type>().value(row),
                |days| days.value(row),
            )
        }
    };
    Typed::call(
        name,
        arguments.into_iter().map(hashable).collect::<Result<_>>()?,
        HiveType::Int,
        move |arrays| {
            let combined = |row| {
                arrays.iter().fold(0i32, |all, array| {
                    all.wrapping_mul(31).wrapping_add(if array.is_valid(row) {
                        code(array, row)
                    } else {
                        0
                    })
                })
            };
            Ok(Arc::new(Int32Array::from_iter_values(
                (0..arrays[0].len()).map(combined),
            )))
        },
    )
}
