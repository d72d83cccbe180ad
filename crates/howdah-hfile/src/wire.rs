//! The integers of the format, and a reader that never runs past its end.

use howdah_core::{Error, Result};

/// Bytes that are still to be read.
#[derive(Clone, Copy, Debug)]
pub struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    #[inline]
    pub fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).ok_or_else(overrun)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (first, rest) = self.0.split_first_chunk().ok_or_else(overrun)?;
        self.0 = rest;
        Ok(*first)
    }

    #[inline]
    pub fn u8(&mut self) -> Result<u8> {
        self.array().map(u8::from_be_bytes)
    }

    #[inline]
    pub fn u16(&mut self) -> Result<usize> {
        Ok(u16::from_be_bytes(self.array()?).into())
    }

    #[inline]
    pub fn u32(&mut self) -> Result<usize> {
        Ok(u32::from_be_bytes(self.array()?) as usize)
    }

    #[inline]
    pub fn u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_be_bytes)
    }

    /// Seven bits a byte, lowest first.
    #[inline]
    pub fn leb128(&mut self) -> Result<usize> {
        let mut value = 0;
        for shift in [0, 7, 14, 21, 28] {
            let byte = self.u8()?;
            value |= usize::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(overrun())
    }

    /// Hadoop's variable-length integer.
    pub fn vlong(&mut self) -> Result<i64> {
        let (length, negative) = match self.u8()? as i8 {
            small @ -112.. => return Ok(small.into()),
            marker @ -120.. => (-112 - marker, false),
            marker => (-120 - marker, true),
        };
        let bytes = self.take(length as usize)?;
        let value = bytes.iter().fold(0, |n, &byte| n << 8 | i64::from(byte));
        Ok(if negative { !value } else { value })
    }

    /// Bytes that follow their length as a [`vlong`](Self::vlong).
    pub fn vbytes(&mut self) -> Result<&'a [u8]> {
        let length = usize::try_from(self.vlong()?).map_err(|_| overrun())?;
        self.take(length)
    }
}

#[cold]
pub(crate) fn overrun() -> Error {
    Error::bad_data("a length runs past the end of what holds it")
}

/// Writes Hadoop's variable-length integer.
pub fn write_vlong(out: &mut Vec<u8>, value: i64) {
    if (-112..=127).contains(&value) {
        return out.push(value as u8);
    }
    let (magnitude, marker) = if value < 0 {
        (!value, -120)
    } else {
        (value, -112)
    };
    let skipped = magnitude.leading_zeros() as usize / 8;
    out.push((marker - (8 - skipped) as i8) as u8);
    out.extend_from_slice(&magnitude.to_be_bytes()[skipped..]);
}

pub(crate) fn write_vbytes(out: &mut Vec<u8>, bytes: &[u8]) {
    write_vlong(out, bytes.len() as i64);
    out.extend_from_slice(bytes);
}

/// Writes seven bits a byte, lowest first.
#[inline]
pub fn write_leb128(out: &mut Vec<u8>, mut value: usize) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline]
pub(crate) fn be32(value: usize) -> [u8; 4] {
    (value as u32).to_be_bytes()
}
