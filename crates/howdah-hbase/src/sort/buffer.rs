//! Collecting records, and spilling them as sorted runs.

use howdah_core::{Error, Result};
use howdah_store::Stores;

use super::{
    HEADER, KeyRange, Merge, Record, Run, SpillTarget, merge::merge_groups, sort_prefix,
    spill::Spill,
};

const MAX_RECORD: usize = 1 << 30;
/// Small runs are sorted within the processor's cache. They grow with the input, so that there
/// are never very many.
const FIRST_RUN: usize = 16 << 20;
/// On a store, each task makes a call for each run that it reads.
const FIRST_SHARED_RUN: usize = 128 << 20;
const MAX_RUN: usize = 1 << 30;
/// Beyond this many, each run keeps only every second mark.
const MAX_MARKS: usize = 50_000;

pub(crate) struct ExternalSort {
    stores: Stores,
    target: SpillTarget,
    memory: usize,
    records: Vec<u8>,
    /// Each record's position, below 96 bits of its key once it is being sorted.
    entries: Vec<u128>,
    /// How many bytes all the keys start with.
    shared: usize,
    spill: Option<Spill>,
    runs: Vec<Run>,
}

impl ExternalSort {
    pub fn new(stores: &Stores, target: &SpillTarget, memory: u64) -> Self {
        Self {
            stores: stores.clone(),
            target: target.clone(),
            memory: usize::try_from(memory).unwrap_or(usize::MAX),
            records: Vec::new(),
            entries: Vec::new(),
            shared: 0,
            spill: None,
            runs: Vec::new(),
        }
    }

    /// Adds a record. `write` appends its key and payload, and returns the length of the key.
    #[inline]
    pub fn push(
        &mut self,
        timestamp: i64,
        write: impl FnOnce(&mut Vec<u8>) -> Result<usize>,
    ) -> Result<()> {
        let start = self.records.len();
        self.records.extend_from_slice(&[0; HEADER]);
        let written = write(&mut self.records).and_then(|key_length| {
            match self.records.len() - start - HEADER {
                length @ ..=MAX_RECORD => Ok((key_length, length - key_length)),
                _ => Err(Error::bad_data("a row is larger than 1 GiB")),
            }
        });
        let (key_length, payload_length) = written.inspect_err(|_| self.records.truncate(start))?;
        let header =
            key_length as u128 | (payload_length as u128) << 32 | (timestamp as u128) << 64;
        self.records[start..start + HEADER].copy_from_slice(&header.to_le_bytes());

        if start == 0 {
            self.shared = key_length;
        } else if self.shared > 0 {
            let first = &self.records[HEADER..][..self.shared];
            let key = &self.records[start + HEADER..][..key_length];
            self.shared = howdah_hfile::shared_length(first, key);
        }
        self.entries.push(start as u128);
        let first_run = match self.target {
            SpillTarget::Local { .. } => FIRST_RUN,
            SpillTarget::Shared(_) => FIRST_SHARED_RUN,
        };
        let limit = (first_run * (1 + self.runs.len() / 8))
            .min(self.memory)
            .min(MAX_RUN);
        if self.records.len() + size_of_val(&self.entries[..]) >= limit {
            self.spill()?;
        }
        Ok(())
    }

    fn sort(&mut self) {
        let record = |entry: &u128| Record::first(&self.records[*entry as u32 as usize..]);
        for entry in &mut self.entries {
            *entry |= sort_prefix(&record(entry).key()[self.shared..]) >> 32 << 32;
        }
        self.entries.sort_unstable();
        for tied in self.entries.chunk_by_mut(|a, b| a >> 32 == b >> 32) {
            tied.sort_unstable_by(|a, b| record(a).order(record(b)).then(a.cmp(b)));
        }
    }

    /// Visits the records in memory in order, and forgets them.
    #[inline]
    fn drain_memory(&mut self, mut visit: impl FnMut(Record<'_>) -> Result<()>) -> Result<()> {
        self.sort();
        // Looking several records up at once lets their cache misses overlap.
        for entries in self.entries.chunks(32) {
            let mut records = [Record(&[]); 32];
            for (record, entry) in records.iter_mut().zip(entries) {
                *record = Record::first(&self.records[*entry as u32 as usize..]);
                std::hint::black_box(record.0.last().copied());
            }
            records[..entries.len()]
                .iter()
                .copied()
                .try_for_each(&mut visit)?;
        }
        self.records.clear();
        self.entries.clear();
        Ok(())
    }

    fn spill(&mut self) -> Result<()> {
        if self.entries.is_empty() {
            return Ok(());
        }
        let mut spill = match self.spill.take() {
            Some(spill) => spill,
            None => Spill::create(&self.stores, &self.target)?,
        };
        let mut run = spill.start_run(self.records.len() as u64);
        self.drain_memory(|record| spill.write(&mut run, record))?;
        self.spill = Some(spill);
        self.runs.push(run);
        if self
            .runs
            .iter()
            .map(|run| run.marks.len() - 1)
            .sum::<usize>()
            > MAX_MARKS
        {
            self.runs.iter_mut().for_each(Run::thin_marks);
        }
        Ok(())
    }

    /// Spills what is left, and returns the runs in the order of their records' arrival.
    pub fn finish(&mut self) -> Result<Vec<Run>> {
        self.spill()?;
        self.spill.take().map(Spill::finish).transpose()?;
        (self.records, self.entries) = Default::default();
        Ok(std::mem::take(&mut self.runs))
    }

    /// Visits every record in order, and starts afresh.
    pub fn drain(&mut self, mut visit: impl FnMut(Record<'_>) -> Result<()>) -> Result<()> {
        if self.runs.is_empty() {
            return self.drain_memory(visit);
        }
        let memory = self.memory as u64;
        let runs = merge_groups(self.finish()?, memory, &self.target, |tasks| {
            tasks.iter().map(|task| task.merge(&self.stores)).collect()
        })?;
        let slices: Vec<_> = runs.iter().map(Run::whole).collect();
        let mut merge = Merge::new(&self.stores, &slices, &KeyRange::default(), memory)?;
        while let Some(record) = merge.peek() {
            visit(record)?;
            merge.advance()?;
        }
        Ok(())
    }
}
