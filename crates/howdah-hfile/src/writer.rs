//! Writing one family's cells, which must come in order.

use std::{cmp::Ordering, io::Write};

use howdah_core::{Error, Result};

use crate::{
    Bloom, CellKind, Encoding, Entry, Key, MAX_ROW_LENGTH, Printable, Settings,
    block::{BlockKind, BlockWriter, MAX_BLOCK_SIZE, too_large},
    bloom::{BloomWriter, column_key},
    encode::{DataBlock, RowPrefix, shared_length},
    index::{IndexEntry, IndexWriter},
    trailer::{COMPARATOR, TRAILER_SIZE, Trailer, info, write_file_info},
    wire::be32,
};

const MAX_FAMILY_LENGTH: usize = i8::MAX as usize;
const MAX_TAGS_LENGTH: usize = u16::MAX as usize;

/// Writes an HFile that is ready for a bulk load. It buffers its own output.
///
/// After an error the file is garbage.
pub struct Writer<W> {
    blocks: BlockWriter<W>,
    settings: Settings,
    family: Vec<u8>,
    block: DataBlock,
    block_first_key: Vec<u8>,
    data_offsets: Option<(u64, u64)>,
    index: IndexWriter,
    bloom: BloomWriter,
    bloom_key: Vec<u8>,
    // The key of the last cell.
    prefix: RowPrefix,
    qualifier: Vec<u8>,
    version: (i64, CellKind),
    totals: Totals,
}

/// A finished file.
#[derive(Debug)]
pub struct Written<W> {
    pub out: W,
    pub cells: u64,
    pub bytes: u64,
}

#[derive(Clone, Copy)]
struct Totals {
    cells: u64,
    key_bytes: u64,
    value_bytes: u64,
    longest_tags: usize,
    family_deletes: u64,
    oldest_put: i64,
    oldest_delete: i64,
    newest: i64,
}

impl<W: Write> Writer<W> {
    /// About the most that a writer holds, beyond three times its block size or largest cell.
    pub const MEMORY: u64 = 4 << 20;

    pub fn new(out: W, family: &[u8], settings: &Settings) -> Result<Self> {
        if family.len() > MAX_FAMILY_LENGTH {
            return Err(Error::usage(format!(
                "the family {} is longer than {MAX_FAMILY_LENGTH} bytes",
                Printable(family)
            )));
        }
        let settings = Settings {
            encoding: settings.encoding.writable(),
            block_size: settings.block_size.max(1),
            ..*settings
        };
        Ok(Self {
            blocks: BlockWriter::new(out, &settings)?,
            settings,
            family: family.to_vec(),
            block: DataBlock::new(settings.encoding, settings.tags),
            block_first_key: Vec::new(),
            data_offsets: None,
            index: IndexWriter::new(settings.index_block_size as usize),
            bloom: BloomWriter::default(),
            bloom_key: Vec::new(),
            prefix: RowPrefix::default(),
            qualifier: Vec::new(),
            version: (0, CellKind::PUT),
            totals: Totals {
                cells: 0,
                key_bytes: 0,
                value_bytes: 0,
                longest_tags: 0,
                family_deletes: 0,
                oldest_put: i64::MAX,
                oldest_delete: i64::MAX,
                newest: i64::MIN,
            },
        })
    }

    /// Appends cells of one row. A row may be spread over several calls.
    #[inline]
    pub fn append<'a>(
        &mut self,
        row: &[u8],
        entries: impl IntoIterator<Item = Entry<'a>>,
    ) -> Result<()> {
        // Within a call the previous qualifier is borrowed, which saves copying each one.
        let mut kept = std::mem::take(&mut self.qualifier);
        let mut qualifier = None;
        for entry in entries {
            let (mut shared, mut new_column, mut new_key) = (None, true, true);
            if qualifier.is_some() || !self.start_row(row, &entry, &kept)? {
                let previous = qualifier.unwrap_or(&kept[..]);
                let (length, order) = compare(entry.qualifier, previous);
                (shared, new_column) = (Some(length), order.is_ne());
                match order.then(self.version.cmp(&(entry.timestamp, entry.kind))) {
                    Ordering::Less => return Err(self.out_of_order(row, &entry, previous)),
                    order => new_key = order.is_ne(),
                }
            }
            if new_column && self.settings.bloom == Bloom::RowCol {
                self.bloom_key.clear();
                column_key(row, entry.qualifier).write(&mut self.bloom_key);
                self.bloom.add(&self.bloom_key, &mut self.blocks)?;
            }
            // A seek finds only the last of the blocks that hold a key, so equal keys stay together.
            if self.block.plain_size >= self.settings.block_size as usize && new_key {
                self.close_block()?;
            }
            if self.block.plain_size == 0 {
                self.block_first_key = entry.key(row, &self.family).to_vec();
            }
            self.count(&entry)?;
            self.block.push(&self.prefix, &entry, shared);
            qualifier = Some(entry.qualifier);
            self.version = (entry.timestamp, entry.kind);
        }
        if let Some(qualifier) = qualifier {
            qualifier.clone_into(&mut kept);
        }
        self.qualifier = kept;
        Ok(())
    }

    /// Returns whether the row is new.
    #[inline]
    fn start_row(&mut self, row: &[u8], first: &Entry<'_>, previous: &[u8]) -> Result<bool> {
        if row.is_empty() || row.len() > MAX_ROW_LENGTH {
            return Err(Error::bad_data(format!(
                "a row key has {} bytes, and must have 1 to {MAX_ROW_LENGTH}",
                row.len()
            )));
        }
        match compare(row, self.prefix.row()) {
            (_, Ordering::Less) => Err(self.out_of_order(row, first, previous)),
            (_, Ordering::Equal) => Ok(false),
            (shared, Ordering::Greater) => {
                self.prefix.set(row, shared, &self.family);
                if self.settings.bloom == Bloom::Row {
                    self.bloom.add(row, &mut self.blocks)?;
                }
                Ok(true)
            }
        }
    }

    #[inline(always)]
    fn count(&mut self, entry: &Entry<'_>) -> Result<()> {
        let totals = &mut self.totals;
        let key_length = self.prefix.key_length(entry);
        if key_length + entry.value.len() > MAX_BLOCK_SIZE {
            return Err(too_large());
        }
        if !entry.tags.is_empty() {
            if !self.settings.tags || entry.tags.len() > MAX_TAGS_LENGTH {
                return Err(Error::bad_data("a cell has more tags than the file takes"));
            }
            totals.longest_tags = totals.longest_tags.max(entry.tags.len());
        }
        totals.cells += 1;
        totals.key_bytes += key_length as u64;
        totals.value_bytes += entry.value.len() as u64;
        totals.newest = totals.newest.max(entry.timestamp);
        if entry.kind == CellKind::PUT {
            totals.oldest_put = totals.oldest_put.min(entry.timestamp);
        } else {
            totals.count_delete(entry);
        }
        Ok(())
    }

    fn last_key<'a>(&'a self, qualifier: &'a [u8]) -> Key<'a> {
        Key {
            row: self.prefix.row(),
            family: &self.family,
            qualifier,
            timestamp: self.version.0,
            kind: self.version.1,
        }
    }

    #[cold]
    fn out_of_order(&self, row: &[u8], entry: &Entry<'_>, qualifier: &[u8]) -> Error {
        Error::bad_data(format!(
            "the cell {} sorts before the previous one, {}",
            entry.key(row, &self.family),
            self.last_key(qualifier)
        ))
    }

    fn close_block(&mut self) -> Result<()> {
        let kind = match self.settings.encoding {
            Encoding::None => BlockKind::Data,
            _ => BlockKind::EncodedData,
        };
        let block = self.blocks.write(kind, self.block.finish())?;
        self.block.clear();
        let first = self.data_offsets.map_or(block.offset, |(first, _)| first);
        self.data_offsets = Some((first, block.offset));
        let key = std::mem::take(&mut self.block_first_key);
        self.index.add(IndexEntry { block, key }, &mut self.blocks)
    }

    /// `created` is in milliseconds since 1970.
    pub fn finish(mut self, created: i64) -> Result<Written<W>> {
        if self.block.plain_size > 0 {
            self.close_block()?;
        }
        self.bloom.close_chunk(&mut self.blocks)?;
        let file_info = self.file_info(created);
        let mut blocks = self.blocks;
        let index = self.index.finish(&mut blocks)?;
        // The index of meta blocks, which must be there although we write none.
        blocks.write(BlockKind::RootIndex, &[])?;
        let file_info = blocks.write(BlockKind::FileInfo, &file_info)?;
        if self.totals.cells > 0 && self.settings.bloom != Bloom::None {
            let bloom = self.bloom.index(self.settings.bloom == Bloom::RowCol);
            blocks.write(BlockKind::BloomIndex, &bloom)?;
        }
        let (first, last) = self.data_offsets.unwrap_or((u64::MAX, u64::MAX));
        let trailer = Trailer {
            file_info_offset: file_info.offset,
            root_index_offset: index.root_offset,
            plain_index_bytes: index.plain_bytes,
            plain_bytes: blocks.plain_bytes + TRAILER_SIZE as u64,
            root_entries: index.root_entries as u32,
            meta_blocks: 0,
            cells: self.totals.cells,
            index_levels: index.levels,
            first_data_offset: first as i64,
            last_data_offset: last as i64,
            comparator: COMPARATOR.to_owned(),
            compression: self.settings.compression.id(),
            encryption_key: None,
        };
        let (out, bytes) = blocks.finish(&trailer.to_bytes())?;
        let cells = self.totals.cells;
        Ok(Written { out, cells, bytes })
    }

    fn file_info(&self, created: i64) -> Vec<u8> {
        const TRUE: u8 = 0xFF;
        let (totals, settings) = (self.totals, self.settings);
        let long = |number: i64| number.to_be_bytes().to_vec();
        let average = |bytes: u64| be32((bytes / totals.cells.max(1)) as usize).to_vec();
        let mut entries = vec![
            (info::AVERAGE_KEY_LENGTH, average(totals.key_bytes)),
            (info::AVERAGE_VALUE_LENGTH, average(totals.value_bytes)),
            (info::ENCODING, settings.encoding.to_string().into()),
            ("hfile.CREATE_TIME_TS", long(created)),
            ("BULKLOAD_TIMESTAMP", long(created)),
            ("BULKLOAD_SOURCE_TASK", b"howdah".to_vec()),
            ("MAJOR_COMPACTION_KEY", vec![TRUE]),
            ("EXCLUDE_FROM_MINOR_COMPACTION", vec![0]),
            ("EARLIEST_PUT_TS", long(totals.oldest_put)),
            ("DELETE_FAMILY_COUNT", long(totals.family_deletes as i64)),
        ];
        if settings.tags {
            entries.push((info::MAX_TAGS_LENGTH, be32(totals.longest_tags).to_vec()));
            entries.push((info::TAGS_COMPRESSED, vec![0]));
        }
        if totals.cells > 0 {
            let oldest = totals.oldest_put.min(totals.oldest_delete);
            entries.push((
                info::TIME_RANGE,
                [long(oldest), long(totals.newest)].concat(),
            ));
            entries.push((info::LAST_KEY, self.last_key(&self.qualifier).to_vec()));
            let last_bloom_key = match settings.bloom {
                Bloom::None => None,
                Bloom::Row => Some(self.prefix.row()),
                Bloom::RowCol => Some(&self.bloom_key[..]),
            };
            if let Some(key) = last_bloom_key {
                entries.push((info::BLOOM, settings.bloom.to_string().into()));
                entries.push((info::LAST_BLOOM_KEY, key.to_vec()));
            }
        }
        write_file_info(entries)
    }
}

impl Totals {
    fn count_delete(&mut self, marker: &Entry<'_>) {
        // A marker that covers all older versions must be seen by a scan of any older time.
        let reach = match marker.kind {
            CellKind::DELETE_COLUMN | CellKind::DELETE_FAMILY => 0,
            _ => marker.timestamp,
        };
        self.oldest_delete = self.oldest_delete.min(reach);
        if let CellKind::DELETE_FAMILY | CellKind::DELETE_FAMILY_VERSION = marker.kind {
            self.family_deletes += 1;
        }
    }
}

/// How many bytes two strings share, and their order.
#[inline(always)]
fn compare(a: &[u8], b: &[u8]) -> (usize, Ordering) {
    let shared = shared_length(a, b);
    (shared, a.get(shared).cmp(&b.get(shared)))
}
