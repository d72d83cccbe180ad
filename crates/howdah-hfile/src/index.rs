//! The tree that leads from a key to its block.
//!
//! A root entry is: u64 offset, u32 block size, vint key length, key. Any other index block is:
//! u32 count, count + 1 u32 positions, then entries without the key length. A root that has leaves
//! ends with the place of the mid-key, where HBase splits a region: the leaf's offset and size, and
//! a u32 position in it.

use std::io::Write;

use howdah_core::Result;

use crate::{
    block::{BlockKind, BlockWriter, Extent},
    wire::{Input, be32, overrun, write_vbytes},
};

/// Without a minimum, very long keys would add levels for ever.
const MIN_ENTRIES: usize = 16;
const EXTENT_SIZE: usize = 12;

#[derive(Clone, Debug)]
pub(crate) struct IndexEntry {
    pub block: Extent,
    pub key: Vec<u8>,
}

impl IndexEntry {
    fn stored_size(&self) -> usize {
        4 + EXTENT_SIZE + self.key.len()
    }
}

fn write_extent(out: &mut Vec<u8>, extent: Extent) {
    out.extend_from_slice(&extent.offset.to_be_bytes());
    out.extend_from_slice(&be32(extent.size));
}

pub(crate) fn read_extent(input: &mut Input<'_>) -> Result<Extent> {
    Ok(Extent {
        offset: input.u64()?,
        size: input.u32()?,
    })
}

pub(crate) fn write_root(out: &mut Vec<u8>, entries: &[IndexEntry]) {
    for entry in entries {
        write_extent(out, entry.block);
        write_vbytes(out, &entry.key);
    }
}

pub(crate) fn read_root(input: &mut Input<'_>, count: usize) -> Result<Vec<IndexEntry>> {
    let entry = |_| {
        Ok(IndexEntry {
            block: read_extent(input)?,
            key: input.vbytes()?.to_vec(),
        })
    };
    (0..count).map(entry).collect()
}

pub(crate) fn read_branch(plain: &[u8]) -> Result<Vec<IndexEntry>> {
    let mut entries = Input(plain);
    let count = entries.u32()?;
    let mut positions = Input(entries.take((count + 1) * 4)?);
    let mut start = positions.u32()?;
    let entry = |_| {
        let end = positions.u32()?;
        let length = end.checked_sub(start).ok_or_else(overrun)?;
        let mut entry = Input(entries.take(length)?);
        start = end;
        Ok(IndexEntry {
            block: read_extent(&mut entry)?,
            key: entry.0.to_vec(),
        })
    };
    (0..count).map(entry).collect()
}

/// What the trailer says of the index.
pub(crate) struct WrittenIndex {
    pub root_offset: u64,
    pub root_entries: usize,
    pub levels: u32,
    pub plain_bytes: u64,
}

#[derive(Default)]
pub(crate) struct IndexWriter {
    block_size: usize,
    open: Vec<IndexEntry>,
    open_size: usize,
    leaves: Vec<IndexEntry>,
    /// How many data blocks each leaf lists.
    leaf_lengths: Vec<usize>,
    plain_bytes: u64,
}

impl IndexWriter {
    pub fn new(block_size: usize) -> Self {
        Self {
            block_size,
            ..Self::default()
        }
    }

    pub fn add(&mut self, entry: IndexEntry, blocks: &mut BlockWriter<impl Write>) -> Result<()> {
        self.open_size += entry.stored_size();
        self.open.push(entry);
        if self.open_size >= self.block_size {
            self.close_leaf(blocks)?;
        }
        Ok(())
    }

    fn close_leaf(&mut self, blocks: &mut BlockWriter<impl Write>) -> Result<()> {
        self.leaf_lengths.push(self.open.len());
        let leaf = self.close_branch(BlockKind::LeafIndex, blocks)?;
        self.leaves.push(leaf);
        Ok(())
    }

    /// Writes the open entries as one block, and returns the entry that leads to it.
    fn close_branch(
        &mut self,
        kind: BlockKind,
        blocks: &mut BlockWriter<impl Write>,
    ) -> Result<IndexEntry> {
        let mut plain = [be32(self.open.len()), be32(0)].concat();
        let mut position = 0;
        for entry in &self.open {
            position += EXTENT_SIZE + entry.key.len();
            plain.extend_from_slice(&be32(position));
        }
        for entry in &self.open {
            write_extent(&mut plain, entry.block);
            plain.extend_from_slice(&entry.key);
        }
        self.plain_bytes += plain.len() as u64;
        self.open_size = 0;
        let first = self.open.drain(..).next();
        Ok(IndexEntry {
            block: blocks.write(kind, &plain)?,
            key: first.map(|entry| entry.key).unwrap_or_default(),
        })
    }

    /// Writes the last leaf and the levels above the leaves.
    pub fn finish(mut self, blocks: &mut BlockWriter<impl Write>) -> Result<WrittenIndex> {
        if !self.leaves.is_empty() && !self.open.is_empty() {
            self.close_leaf(blocks)?;
        }
        let mid_key = self.mid_key();
        let (mut top, mut levels) = match self.leaves.is_empty() {
            true => (std::mem::take(&mut self.open), 1),
            false => (std::mem::take(&mut self.leaves), 2),
        };
        while top.len() > MIN_ENTRIES
            && top.iter().map(IndexEntry::stored_size).sum::<usize>() > self.block_size
        {
            let mut below = std::mem::take(&mut top).into_iter().peekable();
            while let Some(entry) = below.next() {
                self.open_size += entry.stored_size();
                self.open.push(entry);
                let full = self.open.len() >= MIN_ENTRIES && self.open_size >= self.block_size;
                if full || below.peek().is_none() {
                    top.push(self.close_branch(BlockKind::IntermediateIndex, blocks)?);
                }
            }
            levels += 1;
        }
        let mut plain = Vec::new();
        write_root(&mut plain, &top);
        plain.extend_from_slice(&mid_key);
        Ok(WrittenIndex {
            root_offset: blocks.write(BlockKind::RootIndex, &plain)?.offset,
            root_entries: top.len(),
            levels,
            plain_bytes: self.plain_bytes + plain.len() as u64,
        })
    }

    fn mid_key(&self) -> Vec<u8> {
        let mut position = self.leaf_lengths.iter().sum::<usize>().saturating_sub(1) / 2;
        let mut stored = Vec::new();
        for (leaf, &length) in self.leaves.iter().zip(&self.leaf_lengths) {
            if position < length {
                write_extent(&mut stored, leaf.block);
                stored.extend_from_slice(&be32(position));
                break;
            }
            position -= length;
        }
        stored
    }
}
