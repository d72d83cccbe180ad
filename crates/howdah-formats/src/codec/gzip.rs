//! Writing gzip. libdeflate takes whole buffers, so each mebibyte of text becomes one member.

use std::io::{self, Write};

use libdeflater::{CompressionLvl, Compressor};

const MEMBER_TEXT: usize = 1 << 20;
/// The quickest level that comes within a few percent of zlib's default on JSON lines.
const LEVEL: i32 = 5;

pub struct GzipWriter<W> {
    out: W,
    compressor: Compressor,
    text: Vec<u8>,
    member: Vec<u8>,
    started: bool,
}

impl<W: Write> GzipWriter<W> {
    pub fn new(out: W) -> Self {
        Self {
            out,
            compressor: Compressor::new(CompressionLvl::new(LEVEL).unwrap_or_default()),
            text: Vec::new(),
            member: Vec::new(),
            started: false,
        }
    }

    pub fn finish(mut self) -> io::Result<W> {
        if !self.text.is_empty() || !self.started {
            self.write_member()?;
        }
        Ok(self.out)
    }

    fn write_member(&mut self) -> io::Result<()> {
        let bound = self.compressor.gzip_compress_bound(self.text.len());
        self.member.resize(bound, 0);
        let length = self
            .compressor
            .gzip_compress(&self.text, &mut self.member)
            .map_err(io::Error::other)?;
        self.text.clear();
        self.started = true;
        self.out.write_all(&self.member[..length])
    }
}

impl<W: Write> Write for GzipWriter<W> {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        if self.text.len() == MEMBER_TEXT {
            self.write_member()?;
        }
        let taken = text.len().min(MEMBER_TEXT - self.text.len());
        self.text.extend_from_slice(&text[..taken]);
        Ok(taken)
    }

    /// Ends the member, so that what is out so far is a complete file.
    fn flush(&mut self) -> io::Result<()> {
        if !self.text.is_empty() {
            self.write_member()?;
        }
        self.out.flush()
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn zlib_reads_it_back() {
        for length in [0, 1, MEMBER_TEXT, 2 * MEMBER_TEXT + 1] {
            let text: Vec<u8> = (0..length).map(|index| (index % 251) as u8).collect();
            let mut writer = GzipWriter::new(Vec::new());
            writer.write_all(&text).unwrap();
            let (file, mut read) = (writer.finish().unwrap(), Vec::new());
            flate2::read::MultiGzDecoder::new(&file[..])
                .read_to_end(&mut read)
                .unwrap();
            assert!(read == text);
        }
    }
}
