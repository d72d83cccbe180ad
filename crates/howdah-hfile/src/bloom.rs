//! The Bloom filter, in chunks that each cover a range of keys.
//!
//! Its index is: u32 version, u64 bytes, u32 hashes, u32 hash type, u64 keys, u64 capacity,
//! u32 chunks, a comparator's name, then root index entries with each chunk's first key.

use std::io::Write;

use howdah_core::{Error, Result};

use crate::{
    CellKind, Key,
    block::{BlockKind, BlockWriter},
    index::{self, IndexEntry},
    trailer::COMPARATOR,
    wire::{Input, be32, write_vbytes},
};

const VERSION: usize = 3;
const MURMUR: usize = 1;
const HASHES: usize = 7;
const CHUNK_BYTES: usize = 128 << 10;
/// What a chunk holds at 1% false positives.
const CHUNK_KEYS: usize = 109_306;

/// What a ROWCOL filter holds for a column.
pub(crate) fn column_key<'a>(row: &'a [u8], qualifier: &'a [u8]) -> Key<'a> {
    Key {
        row,
        family: &[],
        qualifier,
        timestamp: i64::MAX,
        kind: CellKind::MAXIMUM,
    }
}

/// MurmurHash2 with Java's signed bytes in the tail.
#[inline]
fn murmur(bytes: &[u8], seed: i32) -> i32 {
    const M: u32 = 0x5BD1_E995;
    let (words, tail) = bytes.as_chunks::<4>();
    let mut hash = seed as u32 ^ bytes.len() as u32;
    for word in words {
        let mixed = u32::from_le_bytes(*word).wrapping_mul(M);
        hash = hash.wrapping_mul(M) ^ (mixed ^ mixed >> 24).wrapping_mul(M);
    }
    for (index, &byte) in tail.iter().enumerate() {
        hash ^= (byte as i8 as u32) << (8 * index);
    }
    if !tail.is_empty() {
        hash = hash.wrapping_mul(M);
    }
    hash = (hash ^ hash >> 13).wrapping_mul(M);
    (hash ^ hash >> 15) as i32
}

#[inline]
fn hash(key: &[u8]) -> [i32; 2] {
    let first = murmur(key, 0);
    [first, murmur(key, first)]
}

/// A key's bits, before they are reduced to the size of a chunk.
#[inline]
fn bits([first, step]: [i32; 2], hashes: usize) -> impl Iterator<Item = usize> {
    (0..hashes as i32)
        .map(move |i| first.wrapping_add(step.wrapping_mul(i)).unsigned_abs() as usize)
}

#[derive(Default)]
pub(crate) struct BloomWriter {
    /// Of the open chunk, whose size is known only when it closes.
    hashes: Vec<[i32; 2]>,
    first_key: Vec<u8>,
    chunks: Vec<IndexEntry>,
    keys: u64,
    bytes: u64,
}

impl BloomWriter {
    /// Keys come in order, each once.
    #[inline]
    pub fn add(&mut self, key: &[u8], blocks: &mut BlockWriter<impl Write>) -> Result<()> {
        if self.hashes.is_empty() {
            self.first_key = key.to_vec();
        }
        self.hashes.push(hash(key));
        if self.hashes.len() == CHUNK_KEYS {
            self.close_chunk(blocks)?;
        }
        Ok(())
    }

    pub fn close_chunk(&mut self, blocks: &mut BlockWriter<impl Write>) -> Result<()> {
        if self.hashes.is_empty() {
            return Ok(());
        }
        let needed = (self.hashes.len() * CHUNK_BYTES).div_ceil(CHUNK_KEYS);
        let mut chunk = vec![0u8; needed.next_power_of_two().max(8)];
        let mask = chunk.len() - 1;
        self.keys += self.hashes.len() as u64;
        self.bytes += chunk.len() as u64;
        for hash in self.hashes.drain(..) {
            for bit in bits(hash, HASHES) {
                chunk[(bit / 8) & mask] |= 1 << (bit % 8);
            }
        }
        self.chunks.push(IndexEntry {
            block: blocks.write(BlockKind::BloomChunk, &chunk)?,
            key: std::mem::take(&mut self.first_key),
        });
        Ok(())
    }

    pub fn index(&self, by_column: bool) -> Vec<u8> {
        let capacity = self.bytes * CHUNK_KEYS as u64 / CHUNK_BYTES as u64;
        let fields: [&[u8]; 7] = [
            &be32(VERSION),
            &self.bytes.to_be_bytes(),
            &be32(HASHES),
            &be32(MURMUR),
            &self.keys.to_be_bytes(),
            &capacity.to_be_bytes(),
            &be32(self.chunks.len()),
        ];
        let mut plain = fields.concat();
        write_vbytes(
            &mut plain,
            if by_column { COMPARATOR } else { "" }.as_bytes(),
        );
        index::write_root(&mut plain, &self.chunks);
        plain
    }
}

#[derive(Debug)]
pub(crate) struct BloomIndex {
    hashes: usize,
    pub is_murmur: bool,
    pub keys: u64,
    pub chunks: Vec<IndexEntry>,
}

impl BloomIndex {
    pub fn parse(plain: &[u8]) -> Result<Self> {
        let mut input = Input(plain);
        let (version, _bytes, hashes) = (input.u32()?, input.u64()?, input.u32()?);
        if version != VERSION || hashes > 255 {
            return Err(Error::bad_data("the Bloom filter is of an unknown kind"));
        }
        let (hash_type, keys, _capacity) = (input.u32()?, input.u64()?, input.u64()?);
        let (count, _comparator) = (input.u32()?, input.vbytes()?);
        Ok(Self {
            hashes,
            is_murmur: hash_type == MURMUR,
            keys,
            chunks: index::read_root(&mut input, count)?,
        })
    }

    pub fn holds(&self, chunk: &[u8], key: &[u8]) -> bool {
        !chunk.is_empty()
            && bits(hash(key), self.hashes)
                .all(|bit| chunk[bit / 8 % chunk.len()] & 1 << (bit % 8) != 0)
    }
}
