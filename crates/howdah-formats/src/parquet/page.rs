//! Pages: their headers, and the values in their bodies.

use std::ops::Range;

use howdah_core::{Error, Result};

use super::{bits::Bits, dictionary::Dictionary};
use crate::{
    Codec, Format,
    codec::block::{Compressor, decompress},
    column::{Physical, boolean_bytes},
    io::{corrupt, take, truncated},
    varint,
};

pub const MAX_PAGE_ROWS: usize = 32 << 10;

/// What the pages of a column look like.
#[derive(Clone, Copy)]
pub struct Column {
    pub physical: Physical,
    pub optional: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PageKind {
    Dictionary,
    Indices,
    Plain,
}

/// A page as it stands in a file.
pub struct Page<'a> {
    pub kind: PageKind,
    /// Rows, or the entries of a dictionary.
    pub count: usize,
    pub plain_length: usize,
    pub packed: &'a [u8],
    checksum: u32,
}

// Thrift's compact protocol starts a field with the step from the last field's id, and its type.
const NEXT_INT: u8 = 0x15;
const DATA_HEADER: u8 = 0x1c;
const DICTIONARY_HEADER: u8 = 0x3c;
const STOP: u8 = 0;

const DATA_PAGE: i64 = 0;
const DICTIONARY_PAGE: i64 = 2;
const PLAIN: i64 = 0;
const PLAIN_DICTIONARY: i64 = 2;
const RLE: i64 = 3;

impl<'a> Page<'a> {
    pub fn compress(
        kind: PageKind,
        count: usize,
        body: &'a [u8],
        compressor: &'a mut Compressor,
    ) -> Result<Self> {
        Ok(Self::new(
            kind,
            count,
            body.len(),
            compressor.compress(body)?,
        ))
    }

    pub fn new(kind: PageKind, count: usize, plain_length: usize, packed: &'a [u8]) -> Self {
        Self {
            kind,
            count,
            plain_length,
            packed,
            checksum: crc32fast::hash(packed),
        }
    }

    pub fn write_header(&self, out: &mut Vec<u8>) {
        let ints = |out: &mut Vec<u8>, values: &[i64]| {
            for &value in values {
                out.push(NEXT_INT);
                varint::push_signed(out, value);
            }
        };
        let count = self.count as i64;
        let (page_type, field, details): (_, _, &[i64]) = match self.kind {
            PageKind::Dictionary => (
                DICTIONARY_PAGE,
                DICTIONARY_HEADER,
                &[count, PLAIN_DICTIONARY],
            ),
            PageKind::Indices => (DATA_PAGE, DATA_HEADER, &[count, PLAIN_DICTIONARY, RLE, RLE]),
            PageKind::Plain => (DATA_PAGE, DATA_HEADER, &[count, PLAIN, RLE, RLE]),
        };
        let checksum = self.checksum.cast_signed().into();
        ints(
            out,
            &[
                page_type,
                self.plain_length as i64,
                self.packed.len() as i64,
                checksum,
            ],
        );
        out.push(field);
        ints(out, details);
        out.extend_from_slice(&[STOP, STOP]);
    }

    /// Reads a page that [`Self::write_header`] began, and verifies its checksum.
    pub fn read(input: &mut &'a [u8]) -> Result<Self> {
        let [page_type, plain_length, packed_length, checksum] = read_ints(input)?;
        let (kind, count) = match (page_type, take(input, 1)?[0]) {
            (DICTIONARY_PAGE, DICTIONARY_HEADER) => match read_ints(input)? {
                [count, PLAIN_DICTIONARY] => (PageKind::Dictionary, count),
                _ => return Err(bad_header()),
            },
            (DATA_PAGE, DATA_HEADER) => match read_ints(input)? {
                [count, _, _, _] if count > MAX_PAGE_ROWS as i64 => return Err(bad_header()),
                [count, PLAIN_DICTIONARY, RLE, RLE] => (PageKind::Indices, count),
                [count, PLAIN, RLE, RLE] => (PageKind::Plain, count),
                _ => return Err(bad_header()),
            },
            _ => return Err(bad_header()),
        };
        if take(input, 2)? != [STOP, STOP] {
            return Err(bad_header());
        }
        let size = |value: i64| usize::try_from(value).map_err(|_| bad_header());
        let packed = take(input, size(packed_length)?)?;
        if crc32fast::hash(packed) != checksum as u32 {
            return Err(corrupt("a page does not match its checksum"));
        }
        Ok(Self {
            kind,
            count: size(count)?,
            plain_length: size(plain_length)?,
            packed,
            checksum: checksum as u32,
        })
    }

    /// Replaces `body` with the page's own.
    pub fn unpack(&self, codec: Codec, body: &mut Vec<u8>) -> Result<()> {
        decompress(codec, Format::Parquet, self.packed, body)?;
        if body.len() != self.plain_length {
            return Err(bad_header());
        }
        Ok(())
    }
}

fn bad_header() -> Error {
    corrupt("a page header is invalid")
}

fn read_ints<const N: usize>(input: &mut &[u8]) -> Result<[i64; N]> {
    let mut values = [0; N];
    for value in &mut values {
        if take(input, 1)? != [NEXT_INT] {
            return Err(bad_header());
        }
        *value = varint::read_signed(input)?;
    }
    Ok(values)
}

pub fn write_levels(levels: &Bits, body: &mut Vec<u8>) {
    let start = body.len();
    body.extend_from_slice(&[0; 4]);
    levels.write_runs(1, body);
    let length = (body.len() - start - 4) as u32;
    body[start..start + 4].copy_from_slice(&length.to_le_bytes());
}

pub fn write_indices(indices: &Bits, width: usize, body: &mut Vec<u8>) {
    body.push(width as u8);
    indices.write_runs(width, body);
}

/// Appends a number or string in the plain encoding.
#[inline(always)]
pub fn write_plain(physical: Physical, value: &[u8], out: &mut Vec<u8>) {
    if physical == Physical::Bytes {
        out.extend_from_slice(&(value.len() as u32).to_le_bytes());
    }
    out.extend_from_slice(value);
}

/// The length at `offset` of a string or of the levels.
#[inline]
fn length_at(bytes: &[u8], offset: usize) -> Result<usize> {
    match bytes.get(offset..offset + 4) {
        Some(&[a, b, c, d]) => Ok(u32::from_le_bytes([a, b, c, d]) as usize),
        _ => Err(truncated()),
    }
}

/// A walk over numbers or strings in the plain encoding.
pub struct PlainValues<'a> {
    pub bytes: &'a [u8],
    width: Option<usize>,
    pub offset: usize,
}

impl<'a> PlainValues<'a> {
    pub fn new(physical: Physical, bytes: &'a [u8]) -> Self {
        Self {
            bytes,
            width: physical.width(),
            offset: 0,
        }
    }

    #[inline]
    fn skip(&mut self, count: usize) -> Result<()> {
        let mut offset = self.offset;
        match self.width {
            Some(width) => offset += count * width,
            None => {
                for _ in 0..count {
                    offset += 4 + length_at(self.bytes, offset)?;
                }
            }
        }
        if offset > self.bytes.len() {
            return Err(truncated());
        }
        self.offset = offset;
        Ok(())
    }

    #[inline]
    pub fn next(&mut self) -> Result<&'a [u8]> {
        let start = self.offset + if self.width.is_some() { 0 } else { 4 };
        self.skip(1)?;
        Ok(&self.bytes[start..self.offset])
    }
}

/// The values of a data page that are not null.
pub enum Stored<'a> {
    Plain(PlainValues<'a>),
    Booleans(Bits),
    Indices { bits: Bits, width: usize },
}

/// A walk over the rows of a data page.
pub struct Rows<'a> {
    /// One bit for each row, set if it has a value. A required column has none.
    pub levels: Option<Bits>,
    pub stored: Stored<'a>,
    row: usize,
    /// The number of values before `row`.
    value: usize,
}

impl<'a> Rows<'a> {
    pub fn new(column: Column, page: &Page, mut body: &'a [u8]) -> Result<Self> {
        let mut levels = None;
        if column.optional {
            let length = length_at(body, 0)?;
            levels = Some(Bits::from_runs(
                &take(&mut body, 4 + length)?[4..],
                1,
                page.count,
            )?);
        }
        let values = levels
            .as_ref()
            .map_or(page.count, |levels| levels.count_ones(0..page.count));
        let stored = match (page.kind, column.physical) {
            (PageKind::Plain, Physical::Boolean) => {
                let mut bits = Bits::default();
                bits.read_packed(&mut body, values)?;
                Stored::Booleans(bits)
            }
            (PageKind::Plain, physical) => Stored::Plain(PlainValues::new(physical, body)),
            (PageKind::Indices, _) => match take(&mut body, 1)?[0].into() {
                width @ 1..=32 => Stored::Indices {
                    bits: Bits::from_runs(body, width, values)?,
                    width,
                },
                _ => return Err(corrupt("a page's indices have an invalid width")),
            },
            (PageKind::Dictionary, _) => {
                return Err(corrupt("a dictionary stands among data pages"));
            }
        };
        Ok(Self {
            levels,
            stored,
            row: 0,
            value: 0,
        })
    }

    /// Moves on to `row` and returns its value, with the place where that is or would be stored:
    /// in bytes among plain values, otherwise in values.
    #[inline]
    pub fn read<'b>(
        &mut self,
        row: usize,
        dictionary: &'b Dictionary,
    ) -> Result<(Option<&'b [u8]>, Range<usize>)>
    where
        'a: 'b,
    {
        let (skipped, present) = match &self.levels {
            Some(levels) => (levels.count_ones(self.row..row), levels.get(row, 1) == 1),
            None => (row - self.row, true),
        };
        let index = self.value + skipped;
        self.row = row + 1;
        self.value = index + usize::from(present);
        let value = match &mut self.stored {
            Stored::Plain(values) => {
                values.skip(skipped)?;
                let start = values.offset;
                let value = present.then(|| values.next()).transpose()?;
                return Ok((value, start..values.offset));
            }
            _ if !present => None,
            Stored::Booleans(bits) => Some(boolean_bytes(bits.get(index, 1) == 1)),
            Stored::Indices { bits, width } => {
                Some(dictionary.get(bits.get(index * *width, *width) as usize)?)
            }
        };
        Ok((value, index..self.value))
    }
}
