//! The first phase: rows become sorted runs.

use arrow_array::RecordBatch;
use howdah_core::{Error, Result};
use howdah_hfile::Printable;
use howdah_job::{Context, Task};
use howdah_store::Stores;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    Mapping,
    mapping::{RowEncoder, Slots},
    sort::{ExternalSort, Run, SpillTarget},
};

/// All that is needed to sort a part of the input, on any machine.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SortPlan {
    pub(super) mapping: Mapping,
    /// `None` if each row has its own.
    pub(super) timestamp: Option<i64>,
    pub(super) spill: SpillTarget,
}

/// Takes one part of the input, in any order of keys.
pub struct Sorter {
    plan: SortPlan,
    slots: Slots,
    sort: ExternalSort,
    index: usize,
    rows: u64,
}

/// The sorted rows of one part of the input.
#[derive(Debug, Serialize, Deserialize)]
pub struct Runs {
    pub(super) index: usize,
    pub(super) rows: u64,
    pub(super) runs: Vec<Run>,
}

impl SortPlan {
    /// `index` is the part's place in the input, which decides between duplicates.
    pub fn sorter(&self, stores: &Stores, index: usize, memory: u64) -> Sorter {
        Sorter {
            plan: self.clone(),
            slots: Slots::new(&self.mapping),
            sort: ExternalSort::new(stores, &self.spill, memory),
            index,
            rows: 0,
        }
    }
}

impl Sorter {
    /// The batch's columns are the table's, by position.
    pub fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut encoder = RowEncoder::new(&self.plan.mapping, &self.slots, batch)?;
        for row in 0..batch.num_rows() {
            let timestamp = self
                .plan
                .timestamp
                .map_or_else(|| encoder.timestamp(row), Ok);
            let pushed = timestamp.and_then(|timestamp| {
                self.sort.push(timestamp, |out| {
                    let start = out.len();
                    encoder.write_key(row, out)?;
                    let key_length = out.len() - start;
                    encoder.write_cells(row, out).map(|()| key_length)
                })
            });
            pushed.map_err(|error| name_row(error, &encoder, row))?;
        }
        self.rows += batch.num_rows() as u64;
        Ok(())
    }

    pub fn finish(mut self) -> Result<Runs> {
        Ok(Runs {
            index: self.index,
            rows: self.rows,
            runs: self.sort.finish()?,
        })
    }
}

#[cold]
fn name_row(error: Error, encoder: &RowEncoder<'_>, row: usize) -> Error {
    let mut key = Vec::new();
    match error.kind() == howdah_core::Kind::BadData && encoder.write_key(row, &mut key).is_ok() {
        true => error.context(format_args!("the row {}", Printable(&key))),
        false => error,
    }
}

/// A part of some input that can be read on any machine.
pub trait Split: Serialize + DeserializeOwned + Send {
    /// The [`Task::KIND`] of sorting it.
    const SORT_KIND: &'static str;

    /// The most memory that reading it takes.
    fn memory(&self) -> u64;

    fn read(
        &self,
        context: &Context,
        take: &mut (dyn FnMut(&RecordBatch) -> Result<()> + Send),
    ) -> Result<()>;
}

/// The first phase as a task.
#[derive(Debug, Serialize, Deserialize)]
pub struct SortTask<S> {
    pub(super) plan: SortPlan,
    pub(super) split: S,
    pub(super) index: usize,
    pub(super) sort_memory: u64,
}

impl<S: Split> Task for SortTask<S> {
    const KIND: &'static str = S::SORT_KIND;
    type Receipt = Runs;

    fn memory(&self) -> u64 {
        self.sort_memory + self.split.memory()
    }

    fn run(&self, context: &Context) -> Result<Runs> {
        let mut sorter = self
            .plan
            .sorter(&context.stores, self.index, self.sort_memory);
        self.split.read(context, &mut |batch| sorter.push(batch))?;
        sorter.finish()
    }
}
