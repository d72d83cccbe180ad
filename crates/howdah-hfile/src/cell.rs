//! Cells, their keys and their order.
//!
//! A stored key is: u16 row length, row, u8 family length, family, qualifier, i64 timestamp, kind.

use std::{cmp::Ordering, fmt};

use howdah_core::Result;

use crate::wire::{Input, overrun};

pub const MAX_ROW_LENGTH: usize = i16::MAX as usize;
/// The timestamp and the kind.
pub(crate) const KEY_TAIL: usize = 9;

/// Whether a cell is a value or one of the markers that delete values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CellKind(pub u8);

impl CellKind {
    pub const PUT: Self = Self(4);
    pub const DELETE: Self = Self(8);
    pub const DELETE_FAMILY_VERSION: Self = Self(10);
    pub const DELETE_COLUMN: Self = Self(12);
    pub const DELETE_FAMILY: Self = Self(14);
    /// Sorts before every real cell of its column; only indexes and Bloom filters hold it.
    pub(crate) const MAXIMUM: Self = Self(255);
}

impl fmt::Display for CellKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::PUT => f.write_str("Put"),
            Self::DELETE => f.write_str("Delete"),
            Self::DELETE_FAMILY_VERSION => f.write_str("DeleteFamilyVersion"),
            Self::DELETE_COLUMN => f.write_str("DeleteColumn"),
            Self::DELETE_FAMILY => f.write_str("DeleteFamily"),
            Self(other) => write!(f, "{other}"),
        }
    }
}

/// Keys sort by row, family and qualifier, then by descending timestamp and kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key<'a> {
    pub row: &'a [u8],
    pub family: &'a [u8],
    pub qualifier: &'a [u8],
    pub timestamp: i64,
    pub kind: CellKind,
}

impl<'a> Key<'a> {
    #[inline]
    pub(crate) fn parse(stored: &'a [u8]) -> Result<Self> {
        let mut input = Input(stored);
        let length = input.u16()?;
        let row = input.take(length)?;
        let length = input.u8()?;
        let family = input.take(length.into())?;
        let length = input.0.len().checked_sub(KEY_TAIL).ok_or_else(overrun)?;
        Ok(Self {
            row,
            family,
            qualifier: input.take(length)?,
            timestamp: input.u64()? as i64,
            kind: CellKind(input.u8()?),
        })
    }

    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&(self.row.len() as u16).to_be_bytes());
        out.extend_from_slice(self.row);
        out.push(self.family.len() as u8);
        out.extend_from_slice(self.family);
        out.extend_from_slice(self.qualifier);
        out.extend_from_slice(&self.timestamp.to_be_bytes());
        out.push(self.kind.0);
    }

    pub(crate) fn to_vec(self) -> Vec<u8> {
        let mut stored = Vec::new();
        self.write(&mut stored);
        stored
    }
}

impl Ord for Key<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.row, self.family, self.qualifier)
            .cmp(&(other.row, other.family, other.qualifier))
            .then((other.timestamp, other.kind).cmp(&(self.timestamp, self.kind)))
    }
}

impl PartialOrd for Key<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Key<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [row, family, qualifier] = [self.row, self.family, self.qualifier].map(Printable);
        let (timestamp, kind) = (self.timestamp, self.kind);
        write!(f, "{row}/{family}:{qualifier}/{timestamp}/{kind}")
    }
}

/// A cell as it is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell<'a> {
    pub key: Key<'a>,
    pub value: &'a [u8],
    /// Visibility labels, access lists and the like, as HBase serialises them.
    pub tags: &'a [u8],
}

/// A cell as it is written: the writer knows its row and family.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    pub qualifier: &'a [u8],
    pub timestamp: i64,
    pub kind: CellKind,
    pub value: &'a [u8],
    pub tags: &'a [u8],
}

impl<'a> Entry<'a> {
    #[inline]
    pub fn put(qualifier: &'a [u8], timestamp: i64, value: &'a [u8]) -> Self {
        Self {
            qualifier,
            timestamp,
            kind: CellKind::PUT,
            value,
            tags: &[],
        }
    }

    pub(crate) fn key(&self, row: &'a [u8], family: &'a [u8]) -> Key<'a> {
        Key {
            row,
            family,
            qualifier: self.qualifier,
            timestamp: self.timestamp,
            kind: self.kind,
        }
    }
}

impl<'a> From<&Cell<'a>> for Entry<'a> {
    fn from(cell: &Cell<'a>) -> Self {
        Self {
            qualifier: cell.key.qualifier,
            timestamp: cell.key.timestamp,
            kind: cell.key.kind,
            value: cell.value,
            tags: cell.tags,
        }
    }
}

/// Shows bytes as HBase's shell does: ASCII as it is, and the rest as `\xFF`.
#[derive(Clone, Copy, Debug)]
pub struct Printable<'a>(pub &'a [u8]);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|&byte| match byte {
            b' '..=b'~' if byte != b'\\' => fmt::Write::write_char(f, byte.into()),
            _ => write!(f, "\\x{byte:02X}"),
        })
    }
}
