//! Hadoop's framing of Snappy. A file is blocks, and all lengths are big-endian:
//!
//! ```text
//! block   u32 length of the text, then chunks until they add up to it
//! chunk   u32 length, then that many bytes of raw Snappy
//! ```

use std::io::{self, Cursor, Read};

/// Hadoop's chunks are at most `io.compression.codec.snappy.buffersize`, by default 256 KiB.
const MAX_CHUNK: usize = 8 << 20;

pub(super) struct SnappyBlock<R> {
    source: R,
    /// Text that later chunks still owe.
    owed: usize,
    chunk: Cursor<Vec<u8>>,
}

impl<R: Read> SnappyBlock<R> {
    pub fn open(mut source: R) -> io::Result<Self> {
        Ok(Self {
            owed: read_length(&mut source)?,
            source,
            chunk: Cursor::default(),
        })
    }

    pub fn into_inner(self) -> R {
        self.source
    }

    fn next_chunk(&mut self) -> io::Result<Vec<u8>> {
        let length = read_length(&mut self.source)?;
        if length > snap::raw::max_compress_len(MAX_CHUNK) {
            return Err(io::Error::other("a Snappy chunk claims over 8 MiB"));
        }
        let mut packed = vec![0; length];
        self.source.read_exact(&mut packed)?;
        if snap::raw::decompress_len(&packed)? > self.owed.min(MAX_CHUNK) {
            return Err(io::Error::other("a Snappy chunk overruns its block"));
        }
        let text = snap::raw::Decoder::new().decompress_vec(&packed)?;
        self.owed -= text.len();
        Ok(text)
    }
}

impl<R: Read> Read for SnappyBlock<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let length = self.chunk.read(buffer)?;
            if length > 0 || self.owed == 0 {
                return Ok(length);
            }
            self.chunk = Cursor::new(self.next_chunk()?);
        }
    }
}

fn read_length(source: &mut impl Read) -> io::Result<usize> {
    let mut length = [0; 4];
    source.read_exact(&mut length)?;
    Ok(u32::from_be_bytes(length) as usize)
}
