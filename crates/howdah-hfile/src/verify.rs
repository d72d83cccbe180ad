//! Checking all that HBase relies on but does not check when it takes a file.

use std::{convert::Infallible, ops::ControlFlow, vec};

use howdah_core::{Error, Result};
use serde::Serialize;

use crate::{
    Bloom, Key, Reader, Source,
    block::{BlockKind, Extent},
    bloom::{BloomIndex, column_key},
    index::{self, IndexEntry},
    reader::Blocks,
    trailer::info,
};

/// HBase's own limit.
const MAX_INDEX_LEVELS: u32 = 16;

/// What was found in a sound file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Verified {
    pub cells: u64,
    pub rows: u64,
    pub data_blocks: u64,
    /// False if there is no filter, or one of a kind that is not supported.
    pub bloom_checked: bool,
}

fn require(holds: bool, fault: impl FnOnce() -> String) -> Result<()> {
    match holds {
        true => Ok(()),
        false => Err(Error::bad_data(fault())),
    }
}

impl<S: Source> Reader<S> {
    /// Reads the whole file and checks its checksums, the order of its cells, and that the index,
    /// the Bloom filter and the time range hide none of them.
    pub fn verify(&self) -> Result<Verified> {
        require(!self.trailer.comparator.contains("Meta"), || {
            "the files of hbase:meta have an order of their own, which is not supported".into()
        })?;
        let mut index = IndexWalk::new(self)?;
        let mut bloom = BloomCheck::new(self);
        let middle = self.middle_entry()?.filter(|_| self.mid_key.is_some());
        let (oldest, newest) = self.time_range().unwrap_or((i64::MIN, i64::MAX));
        let mut found = Verified::default();
        let (mut stored, mut offsets, mut middle_block) = (Vec::new(), None, None);
        self.scan_blocks::<Infallible>(|block, cell| {
            let key = cell.key;
            let previous = (found.cells > 0).then(|| Key::parse(&stored)).transpose()?;
            if let Some(previous) = previous {
                require(previous <= key, || {
                    format!("the cell {key} sorts before the previous one, {previous}")
                })?;
                require(previous.family == key.family, || {
                    format!("the cells {previous} and {key} are of different families")
                })?;
            }
            require((oldest..=newest).contains(&key.timestamp), || {
                format!("the cell {key} is outside the file's time range")
            })?;
            if offsets.is_none_or(|(_, last)| last != block.offset as i64) {
                index.check(block, previous, key)?;
                if middle.as_ref().is_some_and(|entry| entry.block == block) {
                    middle_block = Some(found.data_blocks);
                }
                let first = offsets.map_or(block.offset as i64, |(first, _)| first);
                offsets = Some((first, block.offset as i64));
                found.data_blocks += 1;
            }
            let new_row = previous.is_none_or(|previous| previous.row != key.row);
            if let Some(bloom) = bloom.as_mut().filter(|bloom| new_row || bloom.by_column) {
                bloom.check(key)?;
            }
            found.rows += u64::from(new_row);
            found.cells += 1;
            stored.clear();
            key.write(&mut stored);
            Ok(ControlFlow::Continue(()))
        })?;

        require(index.next()?.is_none(), || {
            "the index lists a block that is not there".into()
        })?;
        for needed in [info::AVERAGE_KEY_LENGTH, info::AVERAGE_VALUE_LENGTH] {
            require(self.info.contains_key(needed), || {
                format!("its file info lacks {needed}")
            })?;
        }
        if found.cells > 0 {
            let listed = (
                self.trailer.first_data_offset,
                self.trailer.last_data_offset,
            );
            require(offsets == Some(listed), || {
                "its trailer is wrong about its first or last block".into()
            })?;
            require(self.info.get(info::LAST_KEY) == Some(&stored), || {
                "its file info is wrong about its last key".into()
            })?;
            let centred = middle_block == Some((found.data_blocks - 1) / 2);
            require(self.trailer.index_levels == 1 || centred, || {
                "its mid-key is not in the middle".into()
            })?;
        }
        found.bloom_checked = bloom.is_some();
        Ok(found)
    }
}

/// Goes through the index's entries for data blocks, holding one block of each level.
struct IndexWalk<'a, S> {
    reader: &'a Reader<S>,
    path: Vec<vec::IntoIter<IndexEntry>>,
}

impl<'a, S: Source> IndexWalk<'a, S> {
    fn new(reader: &'a Reader<S>) -> Result<Self> {
        let levels = reader.trailer.index_levels;
        require((1..=MAX_INDEX_LEVELS).contains(&levels), || {
            format!("its index has {levels} levels")
        })?;
        let path = vec![reader.root.clone().into_iter()];
        Ok(Self { reader, path })
    }

    fn next(&mut self) -> Result<Option<IndexEntry>> {
        while let Some(level) = self.path.last_mut() {
            let Some(entry) = level.next() else {
                self.path.pop();
                continue;
            };
            let kind = match self.reader.trailer.index_levels as usize - self.path.len() {
                0 => return Ok(Some(entry)),
                1 => BlockKind::LeafIndex,
                _ => BlockKind::IntermediateIndex,
            };
            let below = index::read_branch(self.reader.blocks().read_listed(entry.block, kind)?)?;
            require(
                below.first().is_some_and(|first| first.key == entry.key),
                || {
                    format!(
                        "the index block at byte {} is listed under another key",
                        entry.block.offset
                    )
                },
            )?;
            self.path.push(below.into_iter());
        }
        Ok(None)
    }

    /// A block's entry must lie between the previous block's last key and its own first.
    fn check(&mut self, block: Extent, previous: Option<Key<'_>>, first: Key<'_>) -> Result<()> {
        let entry = self.next()?.filter(|entry| entry.block == block);
        let key = entry.as_ref().and_then(|entry| Key::parse(&entry.key).ok());
        require(
            key.is_some_and(|key| previous < Some(key) && key <= first),
            || format!("the index does not lead to the cell {first}, so a Get would miss it"),
        )
    }
}

struct BloomCheck<'a, S> {
    index: &'a BloomIndex,
    by_column: bool,
    last_key: Option<&'a Vec<u8>>,
    /// Holds the chunk before `next_chunk`.
    blocks: Blocks<'a, S>,
    next_chunk: usize,
    probe: Vec<u8>,
}

impl<'a, S: Source> BloomCheck<'a, S> {
    fn new(reader: &'a Reader<S>) -> Option<Self> {
        let kind = reader.settings().bloom;
        let index = reader.bloom.as_ref();
        Some(Self {
            index: index.filter(|index| index.is_murmur && kind != Bloom::None)?,
            by_column: kind == Bloom::RowCol,
            last_key: reader.info.get(info::LAST_BLOOM_KEY),
            blocks: reader.blocks(),
            next_chunk: 0,
            probe: Vec::new(),
        })
    }

    fn check(&mut self, key: Key<'_>) -> Result<()> {
        let column = column_key(key.row, key.qualifier);
        let by_column = self.by_column;
        let compare = |stored: &[u8]| match by_column {
            true => Key::parse(stored).map(|stored| column.cmp(&stored)),
            false => Ok(key.row.cmp(stored)),
        };
        while let Some(chunk) = self.index.chunks.get(self.next_chunk)
            && compare(&chunk.key)?.is_ge()
        {
            self.blocks
                .read_listed(chunk.block, BlockKind::BloomChunk)?;
            self.next_chunk += 1;
        }
        self.probe.clear();
        match by_column {
            true => column.write(&mut self.probe),
            false => self.probe.extend_from_slice(key.row),
        }
        let order = self.last_key.map(|last| compare(last)).transpose()?;
        let in_range = order.is_none_or(|order| order.is_le());
        require(
            in_range && self.index.holds(&self.blocks.plain, &self.probe),
            || format!("the Bloom filter lacks the cell {key}, so a Get would miss it"),
        )
    }
}
