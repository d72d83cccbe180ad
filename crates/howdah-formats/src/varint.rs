//! Base-128 integers, as Avro, Thrift and Parquet's run headers all spell them.

use howdah_core::Result;

use crate::io::{corrupt, truncated};

pub const MAX_LENGTH: usize = 10;

#[inline]
pub fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

pub fn push_unsigned(out: &mut Vec<u8>, value: u64) {
    let mut bytes = [0; MAX_LENGTH];
    let length = put_unsigned(&mut bytes, value);
    out.extend_from_slice(&bytes[..length]);
}

pub fn push_signed(out: &mut Vec<u8>, value: i64) {
    push_unsigned(out, zigzag(value));
}

/// Writes `value` at the start of `out` and returns its length. It may change any of the first
/// [`MAX_LENGTH`] bytes, which spares a branch on the length.
#[inline]
pub fn put_unsigned(out: &mut [u8], mut value: u64) -> usize {
    if value < 1 << 56 {
        let last = (63 - (value | 1).leading_zeros()) / 7;
        value = (value & 0x0fff_ffff) | ((value & 0x00ff_ffff_f000_0000) << 4);
        value = (value & 0x0000_3fff_0000_3fff) | ((value & 0x0fff_c000_0fff_c000) << 2);
        value = (value & 0x007f_007f_007f_007f) | ((value & 0x3f80_3f80_3f80_3f80) << 1);
        value |= 0x8080_8080_8080_8080 & ((1 << (8 * last)) - 1);
        out[..8].copy_from_slice(&value.to_le_bytes());
        return last as usize + 1;
    }
    let mut length = 0;
    while value >= 0x80 {
        out[length] = value as u8 | 0x80;
        value >>= 7;
        length += 1;
    }
    out[length] = value as u8;
    length + 1
}

#[inline]
pub fn read_unsigned(input: &mut &[u8]) -> Result<u64> {
    let mut value = 0;
    for (index, &byte) in input.iter().take(MAX_LENGTH).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            *input = &input[index + 1..];
            return Ok(value);
        }
    }
    Err(if input.len() < MAX_LENGTH {
        truncated()
    } else {
        corrupt("an integer is longer than 64 bits")
    })
}

#[inline]
pub fn read_signed(input: &mut &[u8]) -> Result<i64> {
    let value = read_unsigned(input)?;
    Ok((value >> 1) as i64 ^ -((value & 1) as i64))
}

/// Reads a signed integer that counts something.
#[inline]
pub fn read_length(input: &mut &[u8]) -> Result<usize> {
    usize::try_from(read_signed(input)?).map_err(|_| corrupt("a length is negative"))
}
