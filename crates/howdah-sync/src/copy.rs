//! The verified copier: digest a file while copying it, then read the copy back and compare.
//!
//! The digest is our own because stores' checksums cannot be compared with each other: HDFS's
//! depend on the block size, and S3's on the part size.

use std::{
    fmt,
    io::{self, Read, Write},
    sync::{Arc, mpsc},
    thread,
};

use howdah_core::{Error, Meter, Result};
use howdah_job::{Context, Task, attempt_file};
use howdah_store::Location;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use crate::Throttle;

const BUFFER: u64 = 256 << 10;
/// What a reader may fetch ahead of us. HDFS's is the largest, at a hundred packets.
const READ_AHEAD: u64 = 8 << 20;
/// A thread's stack, and the buffers of two connections.
const OVERHEAD: u64 = 256 << 10;

/// A large copy is synced this often, so that the disks work while the network does. What is
/// readable by then is read back meanwhile, not all at the end.
const SYNC_STEP: u64 = 32 << 20;

/// The XXH3-128 of a file's content. It detects accidents, not forgeries.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Digest(pub u128);

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        digest.to_string()
    }
}

impl TryFrom<String> for Digest {
    type Error = std::num::ParseIntError;

    fn try_from(hex: String) -> Result<Self, Self::Error> {
        u128::from_str_radix(&hex, 16).map(Self)
    }
}

/// What was read from a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Copied {
    pub bytes: u64,
    pub digest: Digest,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CopyOptions {
    /// The size that a listing gave. Any other length is an error.
    pub size: Option<u64>,
    /// The digest from an earlier read. Any other content is an error.
    pub expect: Option<Digest>,
    /// Paces every read, the read back included.
    pub throttle: Option<Throttle>,
    /// Counts the bytes that are read from the source.
    #[serde(skip)]
    pub meter: Option<Arc<Meter>>,
}

impl CopyOptions {
    /// The same options for reading a copy, whose bytes are no further progress.
    pub(crate) fn unmetered(&self) -> Self {
        Self {
            meter: None,
            ..self.clone()
        }
    }
}

/// Reads a whole file.
pub fn digest(file: &Location) -> Result<Copied> {
    digest_with(file, &CopyOptions::default())
}

pub(crate) fn digest_with(file: &Location, options: &CopyOptions) -> Result<Copied> {
    let mut pump = Pump::new(options);
    pump.run(&mut *open(file, options)?, &mut io::sink())?;
    Ok(pump.passed())
}

/// Copies a file to a name that nothing else uses, durably, and proves that the copy reads the same.
pub fn copy_verified(from: &Location, to: &Location, options: &CopyOptions) -> Result<Copied> {
    let copied = write_verified(&mut *open(from, options)?, to, options)?;
    if options.size.is_some_and(|size| size != copied.bytes)
        || options.expect.is_some_and(|digest| digest != copied.digest)
    {
        return Err(Error::failed(format!("{from} changed during the run"))
            .remedy("Run the command again when it is complete"));
    }
    Ok(copied)
}

/// Like [`copy_verified`], for a stream. The expected size and digest are not checked.
pub fn write_verified(
    source: &mut dyn Read,
    to: &Location,
    options: &CopyOptions,
) -> Result<Copied> {
    let unmetered = options.unmetered();
    let (mut writing, mut reading) = (Pump::new(options), Pump::new(&unmetered));
    let mut read_on = || reading.run(&mut *to.open_range(reading.bytes, None)?, &mut io::sink());
    let mut writer = to.create()?;
    let mut write_step = |writer: &mut dyn Write| {
        Ok::<_, Error>(writing.run(&mut source.take(SYNC_STEP), writer)? == SYNC_STEP)
    };
    let mut goes_on = write_step(&mut writer)?;
    thread::scope(|scope| {
        let (tell_of_sync, syncs) = mpsc::sync_channel(1);
        if goes_on {
            // A store need not let an open file be read. What is left is read below.
            scope.spawn(|| syncs.into_iter().for_each(|()| drop(read_on())));
        }
        while goes_on {
            if writer.sync()? {
                let _ = tell_of_sync.try_send(());
            }
            goes_on = write_step(&mut writer)?;
        }
        writer.finish()
    })?;
    read_on()?;
    let written = writing.passed();
    if reading.passed() != written {
        return Err(
            Error::retryable(format!("{to} does not read back as it was written"))
                .remedy("Check that store's disks and network"),
        );
    }
    Ok(written)
}

/// One attempt of a task at a copy.
pub(crate) fn attempt_copy(
    from: &Location,
    to: &Location,
    options: &CopyOptions,
) -> Result<Copied> {
    copy_verified(from, to, options).inspect_err(|_| {
        // Only to free the space early: the staging folder goes when the lock ends.
        let _ = to.delete();
    })
}

/// The most memory that copying `size` bytes to that store takes.
pub fn copy_memory(size: u64, to: &Location) -> u64 {
    let holders = [BUFFER, READ_AHEAD, to.capabilities().writer_memory];
    let reading_back = if size >= SYNC_STEP {
        BUFFER + READ_AHEAD
    } else {
        0
    };
    OVERHEAD + reading_back + holders.iter().map(|most| size.min(*most)).sum::<u64>()
}

/// Copies one file into a staging folder, under a name that is unique to the attempt.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CopyTask {
    from: String,
    staging: String,
    options: CopyOptions,
    memory: u64,
}

/// The receipt of a [`CopyTask`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StagedCopy {
    /// The file's name in the staging folder.
    pub name: String,
    pub copied: Copied,
}

impl CopyTask {
    pub fn new(from: &Location, staging: &Location, options: CopyOptions) -> Self {
        Self {
            from: from.to_string(),
            staging: staging.to_string(),
            memory: copy_memory(options.size.unwrap_or(u64::MAX), staging),
            options,
        }
    }
}

impl Task for CopyTask {
    const KIND: &'static str = "copy";

    type Receipt = StagedCopy;

    fn memory(&self) -> u64 {
        self.memory
    }

    fn input_bytes(&self) -> Option<u64> {
        self.options.size
    }

    fn run(&self, context: &Context) -> Result<StagedCopy> {
        let from = context.stores.resolve(&self.from)?;
        let staging = context.stores.resolve(&self.staging)?;
        let staged = attempt_file(&staging);
        let copied = attempt_copy(&from, &staged, &self.options)?;
        Ok(StagedCopy {
            name: staged.name().to_owned(),
            copied,
        })
    }
}

fn open(file: &Location, options: &CopyOptions) -> Result<Box<dyn Read + Send>> {
    // A named pipe is listed as an empty file, and opening it would wait for ever.
    if options.size == Some(0) {
        return Ok(Box::new(io::empty()));
    }
    file.open()
}

/// Moves bytes within the bandwidth limit, and digests them.
struct Pump<'a> {
    options: &'a CopyOptions,
    hasher: Xxh3,
    bytes: u64,
}

impl<'a> Pump<'a> {
    fn new(options: &'a CopyOptions) -> Self {
        Self {
            options,
            hasher: Xxh3::new(),
            bytes: 0,
        }
    }

    /// Returns how many bytes `source` had.
    fn run(&mut self, source: &mut dyn Read, sink: &mut dyn Write) -> Result<u64> {
        let length = self.options.size.unwrap_or(BUFFER).clamp(4096, BUFFER);
        let (mut buffer, before) = (vec![0; length as usize], self.bytes);
        loop {
            let piece = match source.read(&mut buffer) {
                Ok(0) => return Ok(self.bytes - before),
                Ok(length) => &buffer[..length],
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => return Err(error.into()),
            };
            self.hasher.update(piece);
            self.bytes += piece.len() as u64;
            sink.write_all(piece)?;
            if let Some(throttle) = &self.options.throttle {
                throttle.pace(piece.len() as u64);
            }
            if let Some(meter) = &self.options.meter {
                meter.add(piece.len() as u64);
            }
        }
    }

    fn passed(&self) -> Copied {
        Copied {
            bytes: self.bytes,
            digest: Digest(self.hasher.digest128()),
        }
    }
}
