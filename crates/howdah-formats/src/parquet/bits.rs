//! Packed bits: definition levels, Booleans and dictionary indices.
//!
//! Parquet stores levels and indices as runs, each either one repeated value or groups of eight
//! packed values. Here they are held all packed, so that a merge moves them 64 bits at a time.

use std::ops::Range;

use howdah_core::Result;

use crate::{
    io::{corrupt, take},
    varint,
};

/// A repeat shorter than this stays packed, where it costs readers less.
const MIN_REPEAT_BITS: usize = 128;

#[derive(Default)]
pub struct Bits {
    /// The bits past `len` are zero.
    words: Vec<u64>,
    len: usize,
}

#[inline]
fn mask(count: usize) -> u64 {
    u64::MAX >> (64 - count)
}

/// As many copies of `value` as fit in a word, and the bits that they take.
fn repeat_in_word(value: u64, width: usize) -> (u64, usize) {
    let bits = 64 / width * width;
    (value * (mask(bits) / mask(width)), bits)
}

impl Bits {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Appends the `count` bits of `value`, from 1 to 64 of them.
    #[inline]
    pub fn push(&mut self, value: u64, count: usize) {
        let used = self.len % 64;
        self.len += count;
        match self.words.last_mut() {
            Some(last) if used > 0 => {
                *last |= value << used;
                if used + count > 64 {
                    self.words.push(value >> (64 - used));
                }
            }
            _ => self.words.push(value),
        }
    }

    /// The `count` bits from `start` on, from 1 to 64 of them.
    #[inline]
    pub fn get(&self, start: usize, count: usize) -> u64 {
        let high = self.words.get(start / 64 + 1).copied().unwrap_or(0);
        let pair = u128::from(high) << 64 | u128::from(self.words[start / 64]);
        (pair >> (start % 64)) as u64 & mask(count)
    }

    #[inline]
    fn pieces(&self, range: Range<usize>) -> impl Iterator<Item = (u64, usize)> {
        let end = range.end;
        range.step_by(64).map(move |start| {
            let count = (end - start).min(64);
            (self.get(start, count), count)
        })
    }

    pub fn count_ones(&self, range: Range<usize>) -> usize {
        self.pieces(range)
            .map(|(bits, _)| bits.count_ones() as usize)
            .sum()
    }

    pub fn extend(&mut self, other: &Self, range: Range<usize>) {
        for (bits, count) in other.pieces(range) {
            self.push(bits, count);
        }
    }

    pub fn push_repeated(&mut self, value: u64, width: usize, times: usize) {
        let (word, step) = repeat_in_word(value, width);
        let mut left = width * times;
        while left > 0 {
            let count = left.min(step);
            self.push(word & mask(count), count);
            left -= count;
        }
    }

    /// Appends the first `count` bits of `input`, and moves it past their bytes.
    pub fn read_packed(&mut self, input: &mut &[u8], count: usize) -> Result<()> {
        let bytes = take(input, count.div_ceil(8))?;
        let (words, _) = bytes[..count / 64 * 8].as_chunks();
        for word in words {
            self.push(u64::from_le_bytes(*word), 64);
        }
        if let left @ 1.. = count % 64 {
            let tail = bytes[count / 64 * 8..]
                .iter()
                .rfold(0, |word, &byte| word << 8 | u64::from(byte));
            self.push(tail & mask(left), left);
        }
        Ok(())
    }

    /// Writes the `bytes` range of the packed bits, with zeros past their end.
    pub fn write_packed(&self, bytes: Range<usize>, out: &mut Vec<u8>) {
        let all = arrow_buffer::ToByteSlice::to_byte_slice(&self.words[..]);
        let end = out.len() + bytes.len();
        out.extend_from_slice(&all[bytes.start..bytes.end.min(all.len())]);
        out.resize(end, 0);
    }

    /// The same values, each in `to` bits where it had `from`.
    pub fn widened(&self, from: usize, to: usize) -> Self {
        let mut wide = Self::default();
        for start in (0..self.len).step_by(from) {
            wide.push(self.get(start, from), to);
        }
        wide
    }

    /// Reads runs of `count` values of `width` bits, from 1 to 32.
    pub fn from_runs(mut input: &[u8], width: usize, count: usize) -> Result<Self> {
        let mut bits = Self::default();
        bits.words.reserve((count * width).div_ceil(64));
        let mut left = count;
        while left > 0 {
            let header = varint::read_unsigned(&mut input)?;
            let length = usize::try_from(header >> 1).unwrap_or(usize::MAX);
            if header & 1 == 1 {
                let values = length.saturating_mul(8).min(left);
                bits.read_packed(&mut input, values * width)?;
                left -= values;
            } else {
                let bytes = take(&mut input, width.div_ceil(8))?;
                let value = bytes
                    .iter()
                    .rfold(0, |value, &byte| value << 8 | u64::from(byte));
                if value > mask(width) || length > left {
                    return Err(corrupt("a run does not fit its page"));
                }
                bits.push_repeated(value, width, length);
                left -= length;
            }
        }
        Ok(bits)
    }

    /// Writes the values of `width` bits as runs.
    pub fn write_runs(&self, width: usize, out: &mut Vec<u8>) {
        let count = self.len / width;
        // Every run starts at a multiple of eight values, and so on a byte.
        let stride = MIN_REPEAT_BITS.div_ceil(width).next_multiple_of(8);
        let write_groups = |values: Range<usize>, out: &mut Vec<u8>| {
            if !values.is_empty() {
                let (first, groups) = (values.start / 8, values.len().div_ceil(8));
                varint::push_unsigned(out, (groups as u64) << 1 | 1);
                self.write_packed(first * width..(first + groups) * width, out);
            }
        };
        let (mut written, mut next) = (0, 0);
        while next < count {
            let repeats = self.repeats(next * width, width);
            let length = if next + repeats == count {
                repeats
            } else {
                repeats / 8 * 8
            };
            if length < stride && length < count {
                next += stride;
                continue;
            }
            write_groups(written..next, out);
            varint::push_unsigned(out, (length as u64) << 1);
            out.extend_from_slice(
                &self.get(next * width, width).to_le_bytes()[..width.div_ceil(8)],
            );
            next += length;
            written = next;
        }
        write_groups(written..count, out);
    }

    /// How often the value at bit `start` stands there in a row.
    #[inline]
    fn repeats(&self, start: usize, width: usize) -> usize {
        // A value repeats for as long as the bits equal those one value further on.
        let mut at = start;
        while at + width < self.len {
            let count = (self.len - at - width).min(64);
            let difference = self.get(at, count) ^ self.get(at + width, count);
            if difference != 0 {
                at += difference.trailing_zeros() as usize;
                break;
            }
            at += count;
        }
        (at - start) / width + 1
    }
}
