//! Laying out the cells of a data block.
//!
//! A plain cell is: u32 key length, u32 value length, key, value, and in a file with tags a u16
//! length and the tags. An encoded block starts with its encoding's u16 number.
//!
//! - ROW_INDEX_V1: plain cells, u32 rows, the u32 position of each row, u32 size of the cells.
//! - FAST_DIFF: u32 plain size, then for each cell a flag byte, the lengths that changed, how much
//!   of the key it shares with the previous one, and what differs.

use crate::{
    CellKind, Encoding, Entry,
    cell::KEY_TAIL,
    wire::{be32, write_leb128},
};

/// The flags of FAST_DIFF. The lowest three bits count the shared bytes of the timestamp.
pub(crate) mod flag {
    pub const SHARED_TIME: u8 = 7;
    pub const SAME_KEY_LENGTH: u8 = 8;
    pub const SAME_VALUE_LENGTH: u8 = 16;
    pub const SAME_KIND: u8 = 32;
    pub const SAME_VALUE: u8 = 64;
}

const ENCODING_ID: usize = 2;
const LENGTHS: usize = 8;

/// The part of a key that the cells of one row share: the row and the family, with their lengths.
#[derive(Default)]
pub(crate) struct RowPrefix {
    bytes: Vec<u8>,
    row_end: usize,
    /// How many bytes it shares with the previous row's.
    shared: usize,
}

impl RowPrefix {
    #[inline]
    pub fn row(&self) -> &[u8] {
        self.bytes.get(2..self.row_end).unwrap_or_default()
    }

    /// `shared` is how many bytes the row has in common with the previous one.
    #[inline]
    pub fn set(&mut self, row: &[u8], shared: usize, family: &[u8]) {
        if self.row_end == 2 + row.len() {
            self.bytes[2..self.row_end].copy_from_slice(row);
            self.shared = 2 + shared;
            return;
        }
        self.bytes.clear();
        self.bytes
            .extend_from_slice(&(row.len() as u16).to_be_bytes());
        self.bytes.extend_from_slice(row);
        self.bytes.push(family.len() as u8);
        self.bytes.extend_from_slice(family);
        (self.row_end, self.shared) = (2 + row.len(), 0);
    }

    #[inline]
    pub fn key_length(&self, entry: &Entry<'_>) -> usize {
        self.bytes.len() + entry.qualifier.len() + KEY_TAIL
    }
}

/// How many bytes two keys start with alike.
#[inline]
pub fn shared_length(a: &[u8], b: &[u8]) -> usize {
    let mut shared = 0;
    for (a, b) in a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0) {
        let different = u64::from_le_bytes(*a) ^ u64::from_le_bytes(*b);
        if different != 0 {
            return shared + different.trailing_zeros() as usize / 8;
        }
        shared += 8;
    }
    let rest = a[shared..].iter().zip(&b[shared..]);
    shared + rest.take_while(|(a, b)| a == b).count()
}

/// What FAST_DIFF remembers of the previous cell.
struct Previous {
    key_length: usize,
    value_at: usize,
    value_length: usize,
    timestamp: i64,
    kind: CellKind,
}

pub(crate) struct DataBlock {
    encoding: Encoding,
    tags: bool,
    bytes: Vec<u8>,
    /// What the cells would take with no encoding, which decides when a block is full.
    pub plain_size: usize,
    row_positions: Vec<u8>,
    previous: Option<Previous>,
}

impl DataBlock {
    pub fn new(encoding: Encoding, tags: bool) -> Self {
        let mut block = Self {
            encoding,
            tags,
            bytes: Vec::new(),
            plain_size: 0,
            row_positions: Vec::new(),
            previous: None,
        };
        block.clear();
        block
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.row_positions.clear();
        (self.plain_size, self.previous) = (0, None);
        if self.encoding != Encoding::None {
            self.bytes
                .extend_from_slice(&self.encoding.id().to_be_bytes());
        }
        if self.encoding == Encoding::FastDiff {
            self.bytes.extend_from_slice(&be32(0));
        }
    }

    /// `shared` is how much of its qualifier the cell shares with the previous one of its row, and
    /// `None` if it is the row's first.
    #[inline(always)]
    pub fn push(&mut self, prefix: &RowPrefix, entry: &Entry<'_>, shared: Option<usize>) {
        let key_length = prefix.key_length(entry);
        if self.encoding == Encoding::FastDiff {
            self.push_difference(prefix, entry, shared);
        } else {
            if self.encoding == Encoding::RowIndexV1 && (shared.is_none() || self.plain_size == 0) {
                let position = be32(self.bytes.len() - ENCODING_ID);
                self.row_positions.extend_from_slice(&position);
            }
            let lengths = (key_length as u64) << 32 | entry.value.len() as u64;
            self.bytes.extend_from_slice(&lengths.to_be_bytes());
            self.push_whole(prefix, entry);
        }
        self.plain_size += LENGTHS + key_length + entry.value.len();
        if self.tags {
            self.push_tags(entry.tags);
        }
    }

    #[inline(always)]
    fn push_whole(&mut self, prefix: &RowPrefix, entry: &Entry<'_>) {
        self.bytes.extend_from_slice(&prefix.bytes);
        self.bytes.extend_from_slice(entry.qualifier);
        self.bytes.extend_from_slice(&entry.timestamp.to_be_bytes());
        self.bytes.push(entry.kind.0);
        self.bytes.extend_from_slice(entry.value);
    }

    fn push_tags(&mut self, tags: &[u8]) {
        match self.encoding {
            Encoding::FastDiff => write_leb128(&mut self.bytes, tags.len()),
            _ => self.bytes.extend((tags.len() as u16).to_be_bytes()),
        }
        self.bytes.extend_from_slice(tags);
        self.plain_size += 2 + tags.len();
    }

    #[inline]
    fn push_difference(&mut self, prefix: &RowPrefix, entry: &Entry<'_>, shared: Option<usize>) {
        let (key_length, value_length) = (prefix.key_length(entry), entry.value.len());
        let mut kept_value_at = None;
        if let Some(previous) = &self.previous {
            let out = &mut self.bytes;
            let shared_time = ((previous.timestamp ^ entry.timestamp).leading_zeros() / 8).min(7);
            let (flag_at, mut flags) = (out.len(), shared_time as u8);
            out.push(0);
            if key_length == previous.key_length {
                flags |= flag::SAME_KEY_LENGTH;
            } else {
                write_leb128(out, key_length);
            }
            if value_length == previous.value_length {
                flags |= flag::SAME_VALUE_LENGTH;
                if out[previous.value_at..][..value_length] == *entry.value {
                    flags |= flag::SAME_VALUE;
                    kept_value_at = Some(previous.value_at);
                }
            } else {
                write_leb128(out, value_length);
            }
            write_leb128(
                out,
                shared.map_or(prefix.shared, |n| prefix.bytes.len() + n),
            );
            if shared.is_none() {
                out.extend_from_slice(&prefix.bytes[prefix.shared..prefix.row_end]);
            }
            out.extend_from_slice(&entry.qualifier[shared.unwrap_or(0)..]);
            out.extend_from_slice(&(entry.timestamp << (8 * shared_time)).to_be_bytes());
            out.truncate(out.len() - shared_time as usize);
            if entry.kind == previous.kind {
                flags |= flag::SAME_KIND;
            } else {
                out.push(entry.kind.0);
            }
            out[flag_at] = flags;
            if kept_value_at.is_none() {
                out.extend_from_slice(entry.value);
            }
        } else {
            for number in [0, key_length, value_length, 0] {
                write_leb128(&mut self.bytes, number);
            }
            self.push_whole(prefix, entry);
        }
        self.previous = Some(Previous {
            key_length,
            value_at: kept_value_at.unwrap_or_else(|| self.bytes.len() - value_length),
            value_length,
            timestamp: entry.timestamp,
            kind: entry.kind,
        });
    }

    /// The payload. Only [`clear`](Self::clear) may follow.
    pub fn finish(&mut self) -> &[u8] {
        if self.encoding == Encoding::FastDiff {
            self.bytes[ENCODING_ID..][..4].copy_from_slice(&be32(self.plain_size));
        } else if self.encoding == Encoding::RowIndexV1 {
            let cells_size = be32(self.bytes.len() - ENCODING_ID);
            self.bytes
                .extend_from_slice(&be32(self.row_positions.len() / 4));
            self.bytes.extend_from_slice(&self.row_positions);
            self.bytes.extend_from_slice(&cells_size);
        }
        &self.bytes
    }
}
