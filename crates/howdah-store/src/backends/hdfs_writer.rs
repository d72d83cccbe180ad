//! Writing a file to HDFS durably, around three habits of the client library.
//!
//! - `hsync` reaches only the current block, so each block is synced as it fills.
//! - It cannot steer a new block away from a DataNode that has just died, and an `hsync` on such a
//!   pipeline may never return. So syncs have a deadline, and a small file is simply written again.
//! - `close` sleeps half a second whenever the NameNode has not yet heard from the DataNodes,
//!   which is most of the time, although that takes about a millisecond.

use std::{
    io::{self, Write},
    time::{Duration, Instant},
};

use bytes::Bytes;
use hdfs_native::{Client, HdfsError, WriteOptions};
use howdah_core::Result;
use tokio::{
    runtime::Handle,
    time::{sleep, timeout},
};

use super::hdfs::describe;
use crate::FileWriter;

/// HDFS's default `dfs.namenode.fs-limits.min-block-size`. Less than this is held until the end.
const SMALLEST_BLOCK: usize = 1 << 20;
/// Each attempt at a small file is given other DataNodes, chosen at random.
const ATTEMPTS: u32 = 20;
const FIRST_PATIENCE: Duration = Duration::from_secs(3);
/// Beyond the minute that the library waits for a DataNode before it rebuilds the pipeline.
const MOST_PATIENCE: Duration = Duration::from_secs(150);

pub(super) struct HdfsWriter {
    runtime: &'static Handle,
    file: OpenFile,
    /// What has not been sent yet.
    held: Vec<u8>,
}

impl HdfsWriter {
    pub(super) fn create(runtime: &'static Handle, client: &Client, path: &str) -> Result<Self> {
        let file = runtime.block_on(OpenFile::create(client.clone(), path.to_owned()));
        Ok(Self {
            runtime,
            file: file.map_err(describe)?,
            held: Vec::new(),
        })
    }
}

impl Write for HdfsWriter {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        let piece = &buffer[..buffer.len().min(SMALLEST_BLOCK - self.held.len())];
        self.held.extend_from_slice(piece);
        if self.held.len() == SMALLEST_BLOCK {
            let full = std::mem::replace(&mut self.held, Vec::with_capacity(SMALLEST_BLOCK));
            let sent = self.runtime.block_on(self.file.send(full.into()));
            sent.map_err(describe)?;
        }
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl FileWriter for HdfsWriter {
    fn sync(&mut self) -> Result<bool> {
        let held = std::mem::take(&mut self.held);
        let synced = self.runtime.block_on(async {
            self.file.send(held.into()).await?;
            self.file.sync(MOST_PATIENCE).await
        });
        synced.map_err(describe)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let finished = self.runtime.block_on(self.file.finish(self.held.into()));
        finished.map_err(describe)
    }
}

struct OpenFile {
    client: Client,
    path: String,
    inner: hdfs_native::file::FileWriter,
    written: u64,
    /// Asked for only when a file might fill a block.
    block_size: Option<u64>,
}

impl OpenFile {
    async fn create(client: Client, path: String) -> hdfs_native::Result<Self> {
        let options = WriteOptions::default().overwrite(true);
        Ok(Self {
            inner: client.create(&path, options).await?,
            client,
            path,
            written: 0,
            block_size: None,
        })
    }

    async fn send(&mut self, mut bytes: Bytes) -> hdfs_native::Result<()> {
        if self.block_size.is_none() && self.written as usize + bytes.len() >= SMALLEST_BLOCK {
            let status = self.client.get_file_info(&self.path).await?;
            self.block_size = status.blocksize.filter(|size| *size > 0);
        }
        while !bytes.is_empty() {
            let room = self.block_size() - self.written % self.block_size();
            let length = room.min(bytes.len() as u64);
            self.inner
                .write_bytes(bytes.split_to(length as usize))
                .await?;
            self.written += length;
            if length == room {
                self.sync(MOST_PATIENCE).await?;
            }
        }
        Ok(())
    }

    fn block_size(&self) -> u64 {
        self.block_size.unwrap_or(u64::MAX)
    }

    async fn sync(&mut self, patience: Duration) -> hdfs_native::Result<bool> {
        match timeout(patience, self.inner.hsync()).await {
            // HDFS itself cannot sync an erasure-coded file; closing it is all there is.
            Ok(Err(HdfsError::OperationFailed(cause))) if cause.contains("erasure-coded") => {
                Ok(false)
            }
            Ok(synced) => synced.map(|()| true),
            Err(_) => Err(HdfsError::DataTransferError(
                "the DataNodes did not confirm a write in time".to_owned(),
            )),
        }
    }

    async fn finish(mut self, rest: Bytes) -> hdfs_native::Result<()> {
        if self.written > 0 {
            return self.finish_once(rest, MOST_PATIENCE).await;
        }
        let started = Instant::now();
        for _ in 1..ATTEMPTS {
            // Patience grows with the time lost, so that a cluster which is only slow gets enough.
            let patience = FIRST_PATIENCE + started.elapsed() / 2;
            match self.finish_once(rest.clone(), patience).await {
                Err(error) if is_about_datanodes(&error) && started.elapsed() < MOST_PATIENCE => {
                    self = Self::create(self.client, self.path).await?;
                }
                outcome => return outcome,
            }
        }
        self.finish_once(rest, MOST_PATIENCE).await
    }

    async fn finish_once(&mut self, rest: Bytes, patience: Duration) -> hdfs_native::Result<()> {
        self.send(rest).await?;
        if self.written == 0 {
            return self.inner.close().await;
        }
        let started = Instant::now();
        if !self.written.is_multiple_of(self.block_size()) {
            self.sync(patience).await?;
        }
        // A close makes much the same calls as a sync, so it should be over by then.
        self.close(2 * started.elapsed()).await
    }

    /// Closes the file, and cuts the library's sleep short once the last block is complete.
    ///
    /// A block is complete only after the first close has reached the NameNode, so by then a second
    /// close has nothing left to do but end the lease.
    async fn close(&mut self, first_look: Duration) -> hdfs_native::Result<()> {
        let last_block_is_complete = async {
            let mut pause = first_look.max(Duration::from_millis(2));
            loop {
                sleep(pause).await;
                // This length leaves out a last block that is not complete.
                let file = self.client.read(&self.path).await;
                if file.is_ok_and(|file| file.file_length() as u64 == self.written) {
                    break;
                }
                pause *= 2;
            }
        };
        tokio::select! {
            biased;
            closed = self.inner.close() => return closed,
            () = last_block_is_complete => {}
        }
        match self.inner.close().await {
            // The first close had succeeded, and its answer was on the way.
            Err(HdfsError::RPCError(class, _)) if class.ends_with("LeaseExpiredException") => {
                Ok(())
            }
            closed => closed,
        }
    }
}

fn is_about_datanodes(error: &HdfsError) -> bool {
    matches!(
        error,
        HdfsError::IOError(_) | HdfsError::DataTransferError(_)
    )
}
