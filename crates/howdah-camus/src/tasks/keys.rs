//! The file that a scan leaves for the resolve stage: a record for each event, in runs that are
//! sorted into buckets by key. It lives for one run. All numbers are little-endian.
//!
//! ```text
//! run      (buckets + 1) u32: where each bucket's records start, and where the last one's end
//!          up to RUN_RECORDS records; only a file's last run has fewer
//! record   u128 key, u64 rank, u32 line number
//! ```

use std::io::Write;

use howdah_core::{Error, Result};
use howdah_store::{FileWriter, Location};

pub(super) const RECORD_BYTES: usize = 28;
const RUN_RECORDS: usize = 128 << 10;
pub(super) const RUN_BYTES: usize = RUN_RECORDS * RECORD_BYTES;

#[derive(Clone, Copy)]
pub(super) struct Record {
    /// A salted hash of what identifies the event.
    pub key: u128,
    /// Of two lines with one key, the higher survives. Equal lines have equal ranks.
    pub rank: u64,
    pub line: u32,
}

impl Record {
    /// The key's top 32 bits choose the bucket, the next 32 the pass, and the rest the table slot.
    #[inline]
    fn bucket(&self, buckets: usize) -> usize {
        (((self.key >> 96) as u64 * buckets as u64) >> 32) as usize
    }

    #[inline]
    pub fn pass_key(&self) -> u32 {
        (self.key >> 64) as u32
    }

    #[inline]
    fn to_bytes(self) -> [u8; RECORD_BYTES] {
        let mut bytes = [0; RECORD_BYTES];
        bytes[..16].copy_from_slice(&self.key.to_le_bytes());
        bytes[16..24].copy_from_slice(&self.rank.to_le_bytes());
        bytes[24..].copy_from_slice(&self.line.to_le_bytes());
        bytes
    }

    #[inline]
    fn from_bytes(bytes: &[u8; RECORD_BYTES]) -> Self {
        let [key @ .., _, _, _, _, _, _, _, _, a, b, c, d] = *bytes;
        Self {
            key: u128::from_le_bytes(key),
            rank: u64::from_le_bytes(std::array::from_fn(|index| bytes[16 + index])),
            line: u32::from_le_bytes([a, b, c, d]),
        }
    }
}

pub(super) struct KeyWriter {
    out: Box<dyn FileWriter>,
    buckets: usize,
    run: Vec<Record>,
    sorted: Vec<u8>,
    records: u64,
}

impl KeyWriter {
    pub fn create(file: &Location, buckets: usize) -> Result<Self> {
        Ok(Self {
            out: file.create()?,
            buckets,
            run: Vec::new(),
            sorted: Vec::new(),
            records: 0,
        })
    }

    #[inline]
    pub fn push(&mut self, record: Record) -> Result<()> {
        if self.run.len() == RUN_RECORDS {
            self.write_run()?;
        }
        self.run.push(record);
        self.records += 1;
        Ok(())
    }

    /// Returns the number of records.
    pub fn finish(mut self) -> Result<u64> {
        self.write_run()?;
        self.out.finish()?;
        Ok(self.records)
    }

    /// A counting sort, which keeps the order of the lines within each bucket.
    fn write_run(&mut self) -> Result<()> {
        let mut next = vec![0u32; self.buckets + 1];
        for record in &self.run {
            next[record.bucket(self.buckets) + 1] += 1;
        }
        for bucket in 1..next.len() {
            next[bucket] += next[bucket - 1];
        }
        let index: Vec<u8> = next.iter().flat_map(|start| start.to_le_bytes()).collect();
        self.out.write_all(&index)?;
        self.sorted.resize(self.run.len() * RECORD_BYTES, 0);
        let (slots, _) = self.sorted.as_chunks_mut();
        for record in self.run.drain(..) {
            let slot = &mut next[record.bucket(self.buckets)];
            slots[*slot as usize] = record.to_bytes();
            *slot += 1;
        }
        Ok(self.out.write_all(&self.sorted)?)
    }
}

/// Reads one bucket from the files of an hour.
pub(super) struct BucketReader {
    buckets: usize,
    bucket: usize,
    buffer: Vec<u8>,
}

impl BucketReader {
    pub fn new(bucket: usize, buckets: usize) -> Self {
        Self {
            buckets,
            bucket,
            buffer: Vec::new(),
        }
    }

    pub fn runs(records: u64) -> u64 {
        records.div_ceil(RUN_RECORDS as u64)
    }

    /// The bucket's records in one run, in the order of their lines.
    pub fn read(&mut self, file: &Location, run: u64) -> Result<impl Iterator<Item = Record>> {
        let index_bytes = 4 * (self.buckets as u64 + 1);
        let start = run * (index_bytes + RUN_BYTES as u64);
        let mut bounds = [[0; 4]; 2];
        file.read_exact_at(start + 4 * self.bucket as u64, bounds.as_flattened_mut())?;
        let [first, end] = bounds.map(|bound| u32::from_le_bytes(bound) as usize * RECORD_BYTES);
        if first > end || end > RUN_BYTES {
            return Err(Error::retryable(format!(
                "{file} does not read as it was written"
            )));
        }
        self.buffer.resize(end - first, 0);
        if first < end {
            file.read_exact_at(start + index_bytes + first as u64, &mut self.buffer)?;
        }
        Ok(self.buffer.as_chunks().0.iter().map(Record::from_bytes))
    }
}
