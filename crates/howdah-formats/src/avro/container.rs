//! The header and blocks of a container file.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use arrow_schema::{Schema, SchemaRef};
use bytes::{Buf, Bytes};
use howdah_core::{Error, Result};

use super::schema::{Layout, layouts, record_to_json, schema_from_json};
use crate::{
    Codec, Format, RangeRead, WriteOptions,
    codec::block::{MAX_BLOCK_BYTES, decompress, too_large},
    io::{corrupt, read_checked, take, truncated},
    varint,
};

pub const MAGIC: &[u8] = b"Obj\x01";
pub const SYNC_BYTES: usize = 16;
const MAX_HEADER_BYTES: u64 = 64 << 20;
const READ_BYTES: u64 = 4 << 20;
/// Enough to hold a usual block or header.
const PROBE_BYTES: u64 = 128 << 10;

pub fn header(schema: &Schema, options: &WriteOptions, sync: &[u8]) -> Result<Vec<u8>> {
    if let Some(key) = options.metadata.keys().find(|key| key.starts_with("avro.")) {
        return Err(Error::usage(format!(
            "Avro reserves the metadata key {key}"
        )));
    }
    let schema = record_to_json(schema)?.to_string();
    let codec = match options.codec {
        Codec::None => "null",
        Codec::Snappy => "snappy",
        Codec::Deflate => "deflate",
        Codec::Zstd => "zstandard",
    };
    let mut entries = vec![["avro.schema", &schema], ["avro.codec", codec]];
    entries.extend(
        options
            .metadata
            .iter()
            .map(|(key, value)| [key.as_str(), value]),
    );
    Ok(header_of(&entries, sync))
}

pub fn header_of(entries: &[[&str; 2]], sync: &[u8]) -> Vec<u8> {
    let mut header = MAGIC.to_vec();
    varint::push_signed(&mut header, entries.len() as i64);
    for text in entries.as_flattened() {
        varint::push_signed(&mut header, text.len() as i64);
        header.extend_from_slice(text.as_bytes());
    }
    header.push(0);
    header.extend_from_slice(sync);
    header
}

struct Header {
    entries: BTreeMap<String, String>,
    sync: Vec<u8>,
    length: usize,
}

fn parse_header(head: &[u8]) -> Result<Header> {
    let mut input = head
        .strip_prefix(MAGIC)
        .ok_or_else(|| Error::bad_data("the file is not Avro"))?;
    let mut entries = BTreeMap::new();
    loop {
        let count = varint::read_signed(&mut input)?;
        if count == 0 {
            break;
        }
        if count < 0 {
            let _byte_count = varint::read_length(&mut input)?;
        }
        for _ in 0..count.unsigned_abs() {
            let mut text = || -> Result<_> {
                let length = varint::read_length(&mut input)?;
                Ok(str::from_utf8(take(&mut input, length)?).ok())
            };
            // Values may be any bytes, but only text is of use to callers.
            if let (Some(key), Some(value)) = (text()?, text()?) {
                entries.insert(key.to_owned(), value.to_owned());
            }
        }
    }
    let sync = take(&mut input, SYNC_BYTES)?.to_vec();
    Ok(Header {
        entries,
        sync,
        length: head.len() - input.len(),
    })
}

/// A container file of flat records.
pub struct AvroFile {
    pub(super) container: Arc<Container>,
    pub schema: SchemaRef,
    pub metadata: BTreeMap<String, String>,
    pub(super) layouts: Vec<Layout>,
}

impl AvroFile {
    /// `head` is the start of the file.
    pub fn open(source: Box<dyn RangeRead>, head: Bytes) -> Result<Self> {
        Self::of(Arc::new(Container::open(source, head)?))
    }

    pub(super) fn of(container: Arc<Container>) -> Result<Self> {
        let schema = schema_from_json(container.schema()?)?;
        let mut metadata = container.entries.clone();
        metadata.retain(|key, _| !key.starts_with("avro."));
        Ok(Self {
            container,
            layouts: layouts(&schema)?,
            schema: Arc::new(schema),
            metadata,
        })
    }
}

/// A container file of any schema.
pub(super) struct Container {
    source: Box<dyn RangeRead>,
    pub entries: BTreeMap<String, String>,
    pub codec: Codec,
    sync: Vec<u8>,
    first_block: u64,
}

impl Container {
    /// `head` is as much of the file's start as has been read.
    pub fn open(source: Box<dyn RangeRead>, mut head: Bytes) -> Result<Self> {
        let limit = source.size().min(MAX_HEADER_BYTES);
        let header = loop {
            match parse_header(&head) {
                Err(_) if (head.len() as u64) < limit => {
                    head = read_checked(
                        &*source,
                        0..limit.min(PROBE_BYTES.max(8 * head.len() as u64)),
                    )?;
                }
                header => break header?,
            }
        };
        let codec = match header.entries.get("avro.codec") {
            None => Codec::None,
            Some(name) => name.parse().map_err(|_| {
                Error::bad_data(format!("the Avro codec {name} is not supported"))
                    .remedy("Rewrite the file with snappy, deflate or zstandard")
            })?,
        };
        Ok(Self {
            source,
            entries: header.entries,
            codec,
            sync: header.sync,
            first_block: header.length as u64,
        })
    }

    pub fn size(&self) -> u64 {
        self.source.size()
    }

    pub fn schema(&self) -> Result<&str> {
        Ok(self
            .entries
            .get("avro.schema")
            .ok_or_else(|| corrupt("its header has no schema"))?)
    }

    pub fn blocks(self: &Arc<Self>) -> Blocks {
        Blocks {
            file: self.clone(),
            offset: self.first_block,
            end: self.size(),
            ahead: Bytes::new(),
        }
    }

    /// The blocks that start within `range`.
    pub fn blocks_within(self: &Arc<Self>, range: Range<u64>) -> Result<Blocks> {
        let end = range.end.min(self.size());
        let mut offset = self.first_block;
        if range.start > offset {
            offset = end;
            for start in (range.start..end).step_by(PROBE_BYTES as usize) {
                let from = start - SYNC_BYTES as u64;
                let bytes = read_checked(&*self.source, from..end.min(start + PROBE_BYTES))?;
                if let Some(found) = memchr::memmem::find(&bytes, &self.sync) {
                    offset = start + found as u64;
                    break;
                }
            }
        }
        Ok(Blocks {
            offset,
            end,
            ..self.blocks()
        })
    }

    /// Replaces `plain` with the block's rows.
    pub fn unpack(&self, block: &Block, plain: &mut Vec<u8>) -> Result<()> {
        decompress(self.codec, Format::Avro, &block.packed, plain)?;
        if block.rows > plain.len() {
            return Err(corrupt("a block claims more rows than it can hold"));
        }
        Ok(())
    }
}

pub struct Block {
    pub rows: usize,
    pub packed: Bytes,
}

pub struct Blocks {
    file: Arc<Container>,
    offset: u64,
    /// No block that starts here or later is read.
    end: u64,
    /// What has been read from `offset` on.
    ahead: Bytes,
}

impl Blocks {
    pub fn next(&mut self) -> Result<Option<Block>> {
        if self.offset >= self.end {
            return Ok(None);
        }
        self.read_ahead(2 * varint::MAX_LENGTH)?;
        let mut input = &self.ahead[..];
        let rows = varint::read_length(&mut input)?;
        let length = varint::read_length(&mut input)?;
        let start = self.ahead.len() - input.len();
        if length as u64 > self.file.source.size() - self.offset {
            return Err(truncated());
        }
        if length.max(rows) > MAX_BLOCK_BYTES {
            return Err(too_large());
        }
        let end = start + length + SYNC_BYTES;
        self.read_ahead(end)?;
        if *self.ahead.get(start + length..end).ok_or_else(truncated)? != self.file.sync {
            return Err(corrupt(format!(
                "the block at byte {} lacks its end marker",
                self.offset
            )));
        }
        let packed = self.ahead.slice(start..start + length);
        self.ahead.advance(end);
        self.offset += end as u64;
        Ok(Some(Block { rows, packed }))
    }

    /// Has `wanted` bytes at hand, or all that are left.
    fn read_ahead(&mut self, wanted: usize) -> Result<()> {
        let left = self.file.source.size() - self.offset;
        if (self.ahead.len() as u64) < left.min(wanted as u64) {
            // Reading the part of a block that is at hand again is cheaper than joining buffers.
            let length = left.min(
                READ_BYTES
                    .min(self.end - self.offset + PROBE_BYTES)
                    .max(wanted as u64),
            );
            self.ahead = Bytes::new();
            self.ahead = read_checked(&*self.file.source, self.offset..self.offset + length)?;
        }
        Ok(())
    }
}
