//! The bridge from blocking callers to the asynchronous clients.

use std::{
    io::{self, Read},
    sync::OnceLock,
};

use bytes::Bytes;
use futures::{StreamExt, stream::BoxStream};
use howdah_core::{Error, Result, ResultExt};
use tokio::runtime::{Handle, Runtime};

/// The runtime that drives every connection, started by the first store that needs it.
pub(super) fn runtime() -> Result<&'static Handle> {
    static RUNTIME: OnceLock<Result<Runtime>> = OnceLock::new();
    RUNTIME
        .get_or_init(|| Runtime::new().context("starting the network threads"))
        .as_ref()
        .map(Runtime::handle)
        .map_err(Error::clone)
}

/// Reads a stream of chunks, and fails if it ends before the promised length.
pub(super) struct StreamReader {
    runtime: &'static Handle,
    chunks: BoxStream<'static, Result<Bytes>>,
    chunk: Bytes,
    missing: u64,
}

impl StreamReader {
    pub(super) fn new(
        runtime: &'static Handle,
        chunks: BoxStream<'static, Result<Bytes>>,
        length: u64,
    ) -> Self {
        Self {
            runtime,
            chunks: chunks.fuse().boxed(),
            chunk: Bytes::new(),
            missing: length,
        }
    }
}

impl Read for StreamReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            match self.runtime.block_on(self.chunks.next()) {
                Some(chunk) => self.chunk = chunk?,
                None if self.missing == 0 => return Ok(0),
                None => {
                    return Err(Error::retryable(format!(
                        "the read ended {} bytes early",
                        self.missing
                    ))
                    .into());
                }
            }
            self.missing = self.missing.saturating_sub(self.chunk.len() as u64);
        }
        let piece = self.chunk.split_to(buffer.len().min(self.chunk.len()));
        buffer[..piece.len()].copy_from_slice(&piece);
        Ok(piece.len())
    }
}
