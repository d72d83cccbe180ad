//! A stream's compressed chunks. Each starts with three little-endian bytes: twice its length,
//! plus one if it is stored as it is.

use std::{ops::Range, sync::Arc};

use bytes::{Buf, Bytes};
use howdah_core::{Error, Result};

use super::Compression;
use crate::{
    Codec, Format, RangeRead,
    codec::block::Compressor,
    io::{corrupt, read_checked, truncated},
};

/// The most that a chunk's header can say.
pub const LARGEST_CHUNK: usize = 1 << 23;
pub const WRITTEN_CHUNK: usize = 256 << 10;

/// How a file's streams are compressed.
#[derive(Clone, Copy, Debug)]
pub struct Framing {
    pub compression: Compression,
    pub chunk_size: usize,
}

/// The plain bytes of one stream, fetched and decompressed as they are asked for.
pub struct Stream {
    source: Arc<dyn RangeRead>,
    framing: Framing,
    unfetched: Range<u64>,
    window: u64,
    fetched: Bytes,
    /// Only `start..end` is unread; the rest is room that need not be zeroed again.
    plain: Vec<u8>,
    start: usize,
    end: usize,
}

impl Stream {
    pub fn new(
        source: Arc<dyn RangeRead>,
        range: Range<u64>,
        framing: Framing,
        window: u64,
    ) -> Self {
        Self {
            source,
            framing,
            unfetched: range,
            window,
            fetched: Bytes::new(),
            plain: Vec::new(),
            start: 0,
            end: 0,
        }
    }

    /// The next bytes: at least `wanted` of them, unless the stream ends sooner.
    #[inline]
    pub fn peek(&mut self, wanted: usize) -> Result<&[u8]> {
        while self.end - self.start < wanted
            && !(self.fetched.is_empty() && self.unfetched.is_empty())
        {
            self.add_chunk()?;
        }
        Ok(&self.plain[self.start..self.end])
    }

    /// Gives `parse` at least `wanted` bytes, and consumes those that it splits off.
    #[inline]
    pub fn parse<T>(
        &mut self,
        wanted: usize,
        parse: impl FnOnce(&mut &[u8]) -> Result<T>,
    ) -> Result<T> {
        let mut input = self.peek(wanted)?;
        let before = input.len();
        let parsed = parse(&mut input)?;
        self.start += before - input.len();
        Ok(parsed)
    }

    /// Appends exactly `length` bytes, growing `out` only as they turn out to exist.
    pub fn read_into(&mut self, mut length: usize, out: &mut Vec<u8>) -> Result<()> {
        out.reserve(length.min(LARGEST_CHUNK));
        while length > 0 {
            let available = self.peek(1)?;
            let piece = available
                .get(..length.min(available.len().max(1)))
                .ok_or_else(truncated)?;
            out.extend_from_slice(piece);
            let taken = piece.len();
            self.start += taken;
            length -= taken;
        }
        Ok(())
    }

    fn fetch(&mut self, length: usize) -> Result<Bytes> {
        if self.fetched.len() < length {
            // Reading the few leftover bytes again is cheaper than joining two windows.
            let start = self.unfetched.start - self.fetched.len() as u64;
            let end = self
                .unfetched
                .end
                .min(start + self.window.max(length as u64));
            self.fetched = read_checked(&*self.source, start..end)?;
            self.unfetched.start = end;
        }
        if self.fetched.len() < length {
            Err(truncated())
        } else {
            Ok(self.fetched.split_to(length))
        }
    }

    fn add_chunk(&mut self) -> Result<()> {
        let Framing {
            compression,
            chunk_size,
        } = self.framing;
        let (chunk, compression) = if compression == Compression::None {
            let left = self.fetched.len() as u64 + (self.unfetched.end - self.unfetched.start);
            (
                self.fetch(left.min(WRITTEN_CHUNK as u64) as usize)?,
                compression,
            )
        } else {
            let header = self.fetch(3)?.get_uint_le(3) as usize;
            (
                self.fetch(header >> 1)?,
                if header & 1 == 1 {
                    Compression::None
                } else {
                    compression
                },
            )
        };
        self.plain.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        let room = if compression == Compression::None {
            chunk.len()
        } else {
            chunk_size
        };
        if self.plain.len() < self.end + room {
            // Fresh zeroed memory costs nothing until it is touched, and most streams are short.
            let mut larger = vec![0; (self.end + room).max(2 * self.end) + (8 << 10)];
            larger[..self.end].copy_from_slice(&self.plain[..self.end]);
            self.plain = larger;
        }
        self.end += decompress(
            compression,
            &chunk,
            &mut self.plain[self.end..self.end + room],
        )?;
        Ok(())
    }
}

fn decompress(compression: Compression, chunk: &[u8], out: &mut [u8]) -> Result<usize> {
    match compression {
        Compression::None => {
            out.copy_from_slice(chunk);
            Ok(chunk.len())
        }
        Compression::Zlib => libdeflater::Decompressor::new()
            .deflate_decompress(chunk, out)
            .map_err(corrupt),
        Compression::Snappy => snap::raw::Decoder::new()
            .decompress(chunk, out)
            .map_err(corrupt),
        Compression::Lzo => lzokay::decompress::decompress(chunk, out).map_err(corrupt),
        Compression::Lz4 => lz4_flex::block::decompress_into(chunk, out).map_err(corrupt),
        Compression::Zstd => zstd::bulk::decompress_to_buffer(chunk, out).map_err(corrupt),
    }
}

/// Cuts plain bytes into compressed chunks.
pub struct Chunker {
    compression: Compression,
    compressor: Compressor,
}

impl Chunker {
    pub fn new(compression: Compression) -> Result<Self> {
        let compressor = match compression {
            // Avro's deflate and Parquet's Snappy are the bare forms, as ORC wants them.
            Compression::Zlib => Compressor::new(Codec::Deflate, Format::Avro),
            Compression::Snappy => Compressor::new(Codec::Snappy, Format::Parquet),
            Compression::Zstd => Compressor::new(Codec::Zstd, Format::Parquet),
            Compression::None | Compression::Lz4 => Compressor::new(Codec::None, Format::Parquet),
            Compression::Lzo => Err(Error::usage("ORC cannot be written with LZO")),
        }?;
        Ok(Self {
            compression,
            compressor,
        })
    }

    pub fn append(&mut self, plain: &[u8], out: &mut Vec<u8>) -> Result<()> {
        if self.compression == Compression::None {
            out.extend_from_slice(plain);
            return Ok(());
        }
        for chunk in plain.chunks(WRITTEN_CHUNK) {
            let lz4 =
                (self.compression == Compression::Lz4).then(|| lz4_flex::block::compress(chunk));
            let packed = match &lz4 {
                Some(packed) => packed,
                None => self.compressor.compress(chunk)?,
            };
            let (stored, is_plain) = if packed.len() < chunk.len() {
                (packed, 0)
            } else {
                (chunk, 1)
            };
            out.extend_from_slice(&(stored.len() << 1 | is_plain).to_le_bytes()[..3]);
            out.extend_from_slice(stored);
        }
        Ok(())
    }
}
