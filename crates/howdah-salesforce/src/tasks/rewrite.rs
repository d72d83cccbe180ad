//! Decoding files and writing their rows again, in order: to join small ones, to change a column's
//! type, or to take rows out by position.

use arrow_array::RecordBatch;
use howdah_core::Result;
use howdah_job::{Context, Task};
use serde::{Deserialize, Serialize};

use crate::rows::{
    history::{self, Change},
    input::{Input, READER_MEMORY},
    output::{FileEntry, Output, Target},
    take,
    verdicts::{VERDICT_MEMORY, Verdict, Verdicts},
};

#[derive(Serialize, Deserialize)]
pub struct Rewrite {
    pub files: Vec<(Input, Verdicts)>,
    pub target: Target,
    /// Otherwise the files stay, and only the history is written.
    pub replaces: bool,
    /// Needed if there are verdicts.
    pub history: Option<Target>,
}

#[derive(Serialize, Deserialize)]
pub struct Rewritten {
    pub files: Vec<FileEntry>,
    pub history: Vec<FileEntry>,
}

impl Task for Rewrite {
    const KIND: &'static str = "salesforce.rewrite";
    type Receipt = Rewritten;

    fn memory(&self) -> u64 {
        let history = self
            .history
            .as_ref()
            .map_or(0, |history| history.output_memory() + VERDICT_MEMORY);
        READER_MEMORY + self.target.output_memory() + history
    }

    fn run(&self, context: &Context) -> Result<Rewritten> {
        let stores = &context.stores;
        let mut output = Output::new(&self.target, stores)?;
        let history = self
            .history
            .as_ref()
            .map(|target| Output::new(target, stores));
        let mut history = history.transpose()?;
        let schema = output.schema().clone();
        for (input, verdicts) in &self.files {
            let (mut verdicts, mut first) = (verdicts.reader(stores), 0);
            input.scan(&input.open(stores)?, &schema, None, |batch| {
                let end = first + batch.num_rows() as u64;
                let leaving = verdicts.until(end)?;
                if let Some(history) = &mut history {
                    record(history, &batch, first, &leaving)?;
                }
                if self.replaces {
                    output.write(&without(batch, first, &leaving)?)?;
                }
                first = end;
                Ok(())
            })?;
        }
        Ok(Rewritten {
            files: output.finish()?,
            history: history.map_or(Ok(Vec::new()), Output::finish)?,
        })
    }
}

fn record(
    history: &mut Output,
    batch: &RecordBatch,
    first: u64,
    leaving: &[Verdict],
) -> Result<()> {
    for change in [Change::Replaced, Change::Deleted] {
        let verdicts = leaving
            .iter()
            .filter(|verdict| verdict.change == Some(change));
        let rows = take(
            batch,
            verdicts
                .clone()
                .map(|verdict| verdict.row - first)
                .collect(),
        )?;
        history::record(history, &rows, change, verdicts.map(|verdict| verdict.time))?;
    }
    Ok(())
}

fn without(batch: RecordBatch, first: u64, leaving: &[Verdict]) -> Result<RecordBatch> {
    if leaving.is_empty() {
        return Ok(batch);
    }
    let mut leaving = leaving.iter().map(|verdict| verdict.row - first).peekable();
    let staying = (0..batch.num_rows() as u64).filter(|row| leaving.next_if_eq(row).is_none());
    take(&batch, staying.collect())
}
