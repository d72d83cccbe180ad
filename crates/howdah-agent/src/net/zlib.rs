//! Flume's `compression-type = deflate`: one zlib stream in each direction.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};

use flate2::{Compression, Decompress, FlushDecompress, Status, write::ZlibEncoder};

pub(crate) struct Zlib<S> {
    stream: BufReader<S>,
    inflater: Decompress,
    deflater: ZlibEncoder<Vec<u8>>,
    unflushed: bool,
}

impl<S: Read + Write> Zlib<S> {
    pub fn new(stream: S, level: u32) -> Self {
        Self {
            stream: BufReader::with_capacity(32 << 10, stream),
            inflater: Decompress::new(true),
            deflater: ZlibEncoder::new(Vec::new(), Compression::new(level)),
            unflushed: false,
        }
    }
}

impl<S: Read + Write> Read for Zlib<S> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        // TLS on top may await an answer to what it has written but not flushed.
        self.flush()?;
        loop {
            // The inflater may hold output from earlier input, so it is asked before the socket.
            let (read, written) = (self.inflater.total_in(), self.inflater.total_out());
            let status = self
                .inflater
                .decompress(self.stream.buffer(), out, FlushDecompress::None);
            let status = status.map_err(|_| {
                let message = "not a zlib stream. Set the same compression-type at both ends";
                io::Error::new(ErrorKind::InvalidData, message)
            })?;
            self.stream
                .consume((self.inflater.total_in() - read) as usize);
            let length = (self.inflater.total_out() - written) as usize;
            if length > 0
                || out.is_empty()
                || status == Status::StreamEnd
                || self.stream.fill_buf()?.is_empty()
            {
                return Ok(length);
            }
        }
    }
}

impl<S: Write> Write for Zlib<S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.unflushed = true;
        self.deflater.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        if !std::mem::take(&mut self.unflushed) {
            return Ok(());
        }
        self.deflater.flush()?;
        let stream = self.stream.get_mut();
        stream.write_all(&std::mem::take(self.deflater.get_mut()))?;
        stream.flush()
    }
}
