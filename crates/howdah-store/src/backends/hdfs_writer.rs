//! Writing a file to HDFS durably, around the habits of the client library.
//!
//! - `hsync` reaches only the current block, so each block is synced as it fills.
//! - It cannot steer a new block away from a DataNode that has just died, it gives up on a call that
//!   a failover cut short, and an `hsync` on a broken pipeline may never return. So syncs have a
//!   deadline, and after a failure the file is closed, opened again, and sent what it lacks.
//! - `close` sleeps half a second whenever the NameNode has not yet heard from the DataNodes,
//!   which is most of the time, although that takes about a millisecond.

use std::{
    collections::VecDeque,
    io::{self, Write},
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use hdfs_native::{HdfsError, WriteOptions};
use howdah_core::Result;
use tokio::time::{sleep, timeout};

use super::hdfs_client::{HdfsClient, NO_DATANODE, was_interrupted};
use crate::FileWriter;

/// HDFS's default `dfs.namenode.fs-limits.min-block-size`. Less than this is held until the end.
const SMALLEST_BLOCK: usize = 1 << 20;
/// More than the library has in flight, whose packets share this memory.
const KEPT: u64 = 14 << 20;
/// Each attempt at a new block is given other DataNodes, chosen at random.
const ATTEMPTS: u32 = 40;
const FIRST_PATIENCE: Duration = Duration::from_secs(3);
const HEARTBEAT: Duration = Duration::from_secs(3);
/// The slowest disk, in bytes a second, that a sync is given the time for.
const SLOWEST_SYNC: u64 = 4 << 20;
/// Beyond the minute that the library waits for a DataNode before it rebuilds the pipeline.
const MOST_PATIENCE: Duration = Duration::from_secs(150);
/// By then the NameNode has noticed any dead DataNode.
const LONGEST_MENDING: Duration = Duration::from_secs(11 * 60);

pub(super) struct HdfsWriter {
    client: Arc<HdfsClient>,
    file: OpenFile,
    /// What has not been sent yet.
    held: Vec<u8>,
}

impl HdfsWriter {
    pub(super) fn create(client: &Arc<HdfsClient>, path: &str) -> Result<Self> {
        let file = OpenFile {
            inner: client.call(async |client| create(client, path).await)?,
            client: client.inner.clone(),
            path: path.to_owned(),
            written: 0,
            synced: 0,
            unsynced: VecDeque::new(),
            kept: 0,
            is_durable: true,
            block_size: None,
        };
        Ok(Self {
            client: client.clone(),
            file,
            held: Vec::new(),
        })
    }

    /// Sends what is held, then does `next`.
    fn send<T>(
        &mut self,
        next: impl AsyncFnOnce(&mut OpenFile) -> hdfs_native::Result<T>,
    ) -> Result<T> {
        let held = std::mem::take(&mut self.held);
        let outcome = self.client.runtime.block_on(async {
            self.file.send(held.into()).await?;
            next(&mut self.file).await
        });
        outcome.map_err(|error| self.client.describe(error))
    }
}

impl Write for HdfsWriter {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        let piece = &buffer[..buffer.len().min(SMALLEST_BLOCK - self.held.len())];
        self.held.extend_from_slice(piece);
        if self.held.len() == SMALLEST_BLOCK {
            self.send(async |_| Ok(()))?;
            self.held.reserve_exact(SMALLEST_BLOCK);
        }
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl FileWriter for HdfsWriter {
    fn sync(&mut self) -> Result<bool> {
        self.send(OpenFile::sync)?;
        Ok(self.file.is_durable)
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.send(OpenFile::finish)
    }
}

async fn create(
    client: &hdfs_native::Client,
    path: &str,
) -> hdfs_native::Result<hdfs_native::file::FileWriter> {
    client
        .create(path, WriteOptions::default().overwrite(true))
        .await
}

struct OpenFile {
    client: hdfs_native::Client,
    path: String,
    inner: hdfs_native::file::FileWriter,
    written: u64,
    synced: u64,
    /// The last `kept` bytes that were written, to be sent again after a failure.
    unsynced: VecDeque<Bytes>,
    kept: u64,
    /// HDFS itself cannot sync an erasure-coded file; closing it is all there is.
    is_durable: bool,
    /// Asked for only when a file might fill a block.
    block_size: Option<u64>,
}

impl OpenFile {
    async fn send(&mut self, mut bytes: Bytes) -> hdfs_native::Result<()> {
        if self.block_size.is_none() && self.written as usize + bytes.len() >= SMALLEST_BLOCK {
            let status = self.client.get_file_info(&self.path).await?;
            self.block_size = status.blocksize.filter(|size| *size > 0);
        }
        let block_size = self.block_size.unwrap_or(u64::MAX);
        while !bytes.is_empty() {
            let room = block_size - self.written % block_size;
            let piece = bytes.split_to(room.min(bytes.len() as u64) as usize);
            self.keep(piece.clone());
            if let Err(error) = self.inner.write_bytes(piece).await {
                self.mend(error).await?;
            }
            if self.written.is_multiple_of(block_size) {
                self.sync().await?;
            }
        }
        Ok(())
    }

    fn keep(&mut self, piece: Bytes) {
        self.written += piece.len() as u64;
        self.kept += piece.len() as u64;
        self.unsynced.push_back(piece);
        while self.kept > KEPT
            && let Some(oldest) = self.unsynced.pop_front()
        {
            self.kept -= oldest.len() as u64;
        }
    }

    async fn sync(&mut self) -> hdfs_native::Result<()> {
        match self.sync_once(Duration::ZERO).await {
            Err(error) => self.mend(error).await,
            synced => synced,
        }
    }

    async fn sync_once(&mut self, more_patience: Duration) -> hdfs_native::Result<()> {
        if self.synced == self.written {
            return Ok(());
        }
        let disk = Duration::from_secs((self.written - self.synced) / SLOWEST_SYNC);
        match timeout(FIRST_PATIENCE + disk + more_patience, self.inner.hsync()).await {
            Ok(Err(HdfsError::OperationFailed(cause))) if cause.contains("erasure-coded") => {
                self.is_durable = false;
            }
            Ok(synced) => synced?,
            Err(_) => return Err(unconfirmed()),
        }
        (self.synced, self.kept) = (self.written, 0);
        self.unsynced.clear();
        Ok(())
    }

    /// Gets all that was written synced after all, or returns the last failure.
    async fn mend(&mut self, mut error: HdfsError) -> hdfs_native::Result<()> {
        let started = Instant::now();
        let mut replication = None;
        for attempt in 1..ATTEMPTS {
            // DataNodes that have never answered are more likely out of reach than lost.
            let limit = if self.synced == 0 {
                MOST_PATIENCE
            } else {
                LONGEST_MENDING
            };
            if started.elapsed() > limit || !is_mendable(&error) {
                break;
            }
            let resent = async {
                let length = self.reopen().await?;
                // The NameNode offers a dead DataNode for ten minutes, and on a small cluster only
                // a shorter pipeline can leave it out. It makes up the missing replica by itself.
                if attempt > 1 {
                    let wanted = match replication {
                        Some(wanted) => wanted,
                        None => self.replication().await?,
                    };
                    replication = Some(wanted);
                    // This is refused where it would go below the cluster's minimum.
                    let _ = self
                        .client
                        .set_replication(&self.path, wanted.max(2) - 1)
                        .await;
                }
                // Patience grows with the time lost, so that a cluster which is only slow gets enough.
                self.resend(length, started.elapsed() / 2).await?;
                if let Some(wanted) = replication {
                    self.client.set_replication(&self.path, wanted).await?;
                }
                Ok(())
            };
            match resent.await {
                Ok(()) => return Ok(()),
                Err(next) => error = next,
            }
        }
        Err(match is_mendable(&error) {
            true => HdfsError::DataTransferError(format!("{NO_DATANODE} take a block: {error}")),
            false => error,
        })
    }

    async fn replication(&self) -> hdfs_native::Result<u32> {
        let status = self.client.get_file_info(&self.path).await?;
        Ok(status.replication.unwrap_or(1))
    }

    /// Opens the file afresh, and returns how much of it HDFS has.
    async fn reopen(&mut self) -> hdfs_native::Result<u64> {
        if self.synced == 0 && self.kept == self.written {
            self.inner = create(&self.client, &self.path).await?;
            return Ok(0);
        }
        let length = self.force_close().await?;
        if !(self.written - self.kept..=self.written).contains(&length) {
            return Err(self.wrong_length(length));
        }
        self.inner = self.client.append(&self.path).await?;
        Ok(length)
    }

    async fn resend(&mut self, from: u64, more_patience: Duration) -> hdfs_native::Result<()> {
        let mut skipped = (from - (self.written - self.kept)) as usize;
        for piece in &self.unsynced {
            let start = skipped.min(piece.len());
            skipped -= start;
            self.inner.write_bytes(piece.slice(start..)).await?;
        }
        self.sync_once(more_patience).await
    }

    /// Has the NameNode close the file with what its DataNodes hold, and returns that length.
    async fn force_close(&self) -> hdfs_native::Result<u64> {
        let started = Instant::now();
        while !self.client.recover_lease(&self.path).await? {
            if started.elapsed() > MOST_PATIENCE {
                return Err(HdfsError::OperationFailed(
                    "the NameNode did not close the file after a failure".to_owned(),
                ));
            }
            // Before Hadoop 3, asking again within a DataNode's heartbeat starts the recovery anew.
            sleep(Duration::from_secs(1) + started.elapsed().min(HEARTBEAT)).await;
        }
        Ok(self.client.get_file_info(&self.path).await?.length as u64)
    }

    fn wrong_length(&self, length: u64) -> HdfsError {
        HdfsError::OperationFailed(format!(
            "after a failure the file has {length} of the {} bytes that were written",
            self.written
        ))
    }

    async fn finish(&mut self) -> hdfs_native::Result<()> {
        let started = Instant::now();
        self.sync().await?;
        // A close makes much the same calls as a sync, so it should be over by then.
        let first_look = (2 * started.elapsed()).min(FIRST_PATIENCE);
        let closed = timeout(MOST_PATIENCE, self.close(first_look)).await;
        match closed.unwrap_or_else(|_| Err(unconfirmed())) {
            Err(error) if is_mendable(&error) => match self.force_close().await? {
                length if length == self.written => Ok(()),
                length => Err(self.wrong_length(length)),
            },
            closed => closed,
        }
    }

    /// Closes the file, and cuts the library's sleep short once the last block is complete.
    ///
    /// A block is complete only after the first close has reached the NameNode, so by then a second
    /// close has nothing left to do but end the lease.
    async fn close(&mut self, first_look: Duration) -> hdfs_native::Result<()> {
        if self.written == 0 {
            return self.inner.close().await;
        }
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

fn unconfirmed() -> HdfsError {
    HdfsError::DataTransferError("the DataNodes did not confirm a write in time".to_owned())
}

fn is_mendable(error: &HdfsError) -> bool {
    matches!(
        error,
        HdfsError::IOError(_) | HdfsError::DataTransferError(_)
    ) || was_interrupted(error)
}
