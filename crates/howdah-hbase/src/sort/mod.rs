//! An external sort of records by key, then descending timestamp, then arrival.
//!
//! A record is: u32 key length, u32 payload length, i64 timestamp (all little-endian), key,
//! payload. Records lie back to back in memory and in spill files. Those files last for one run of
//! one release, so they carry no version.

mod buffer;
mod merge;
mod spill;

use std::cmp::Ordering;

pub(crate) use buffer::ExternalSort;
pub use merge::MergeTask;
pub(crate) use merge::{Merge, reduce_runs};
pub(crate) use spill::{KeyRange, Run, Slice, SpillTarget};

const HEADER: usize = 16;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Record<'a>(pub &'a [u8]);

impl<'a> Record<'a> {
    /// The size of the record that `bytes` starts with, if its header is there.
    #[inline]
    fn size(bytes: &[u8]) -> Option<usize> {
        let header = Record(bytes.get(..HEADER)?);
        Some(HEADER + header.length(0) + header.length(4))
    }

    /// The record that `bytes` starts with, which must be whole.
    #[inline]
    fn first(bytes: &'a [u8]) -> Self {
        Self(&bytes[..Self::size(bytes).unwrap_or(0)])
    }

    #[inline]
    fn field<const N: usize>(self, at: usize) -> [u8; N] {
        self.0[at..].first_chunk().copied().unwrap_or([0; N])
    }

    #[inline]
    fn length(self, at: usize) -> usize {
        u32::from_le_bytes(self.field(at)) as usize
    }

    #[inline]
    pub fn timestamp(self) -> i64 {
        i64::from_le_bytes(self.field(8))
    }

    #[inline]
    pub fn key(self) -> &'a [u8] {
        &self.0[HEADER..HEADER + self.length(0)]
    }

    #[inline]
    pub fn payload(self) -> &'a [u8] {
        &self.0[HEADER + self.length(0)..]
    }

    #[inline]
    pub fn order(self, other: Self) -> Ordering {
        (self.key(), other.timestamp()).cmp(&(other.key(), self.timestamp()))
    }
}

/// The first bytes of a key as a number that sorts as they do, which spares most comparisons a
/// visit to the key. Equal numbers decide nothing.
#[inline]
fn sort_prefix(key: &[u8]) -> u128 {
    let mut padded = [0; 16];
    match key.first_chunk() {
        Some(whole) => padded = *whole,
        None => padded[..key.len()].copy_from_slice(key),
    }
    u128::from_be_bytes(padded)
}
