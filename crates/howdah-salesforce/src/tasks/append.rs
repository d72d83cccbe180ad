//! Writing fetched rows to new files.

use howdah_core::Result;
use howdah_formats::Matched;
use howdah_job::{Context, Task};
use serde::{Deserialize, Serialize};

use super::merge::Loaded;
use crate::rows::{
    delta::{Delta, batches},
    history::{self, Change},
    input::{Input, READER_MEMORY},
    output::{FileEntry, Output, Target},
};

#[derive(Serialize, Deserialize)]
pub struct Append {
    pub delta: Delta,
    pub rows: Rows,
    pub target: Target,
}

/// Which of the delta's upserts to write.
#[derive(Serialize, Deserialize)]
pub enum Rows {
    /// All, and they name each Id once.
    All,
    /// All, and also these new versions, each piece with the file that holds its rows' last ones.
    WithSuccessors(Vec<(Input, Delta)>),
    /// The last of each Id, unless a merge found that Id in a file.
    Unmatched(Vec<Matched>),
    /// All, to the history, as having come back at this time.
    Restored(i64),
}

impl Append {
    pub fn all(delta: Delta, target: Target) -> Self {
        Self {
            delta,
            rows: Rows::All,
            target,
        }
    }

    pub fn versions(new: Delta, successors: Vec<(Input, Delta)>, target: Target) -> Self {
        Self {
            delta: new,
            rows: Rows::WithSuccessors(successors),
            target,
        }
    }

    pub fn unmatched(delta: Delta, matched: Vec<Matched>, target: Target) -> Self {
        Self {
            delta,
            rows: Rows::Unmatched(matched),
            target,
        }
    }

    pub fn restored(delta: Delta, time: i64, target: Target) -> Self {
        Self {
            delta,
            rows: Rows::Restored(time),
            target,
        }
    }
}

impl Task for Append {
    const KIND: &'static str = "salesforce.append";
    type Receipt = Vec<FileEntry>;

    fn memory(&self) -> u64 {
        let loaded = match self.rows {
            Rows::Unmatched(_) => self.delta.weight(),
            _ => self
                .delta
                .extents()
                .map(|extent| extent.bytes)
                .max()
                .unwrap_or(0),
        };
        let carried = match &self.rows {
            Rows::WithSuccessors(pieces) => pieces
                .iter()
                .map(|(_, piece)| 2 * piece.weight() + READER_MEMORY)
                .max(),
            _ => None,
        };
        carried.unwrap_or(0).max(2 * loaded) + self.target.output_memory()
    }

    fn run(&self, context: &Context) -> Result<Vec<FileEntry>> {
        let mut output = Output::new(&self.target, &context.stores)?;
        if let Rows::Unmatched(matched) = &self.rows {
            let (changes, _) =
                Loaded::read(&context.stores, &self.delta)?.into_changes(output.schema())?;
            output.write(&changes.inserts(matched)?)?;
            return output.finish();
        }
        if let Rows::WithSuccessors(pieces) = &self.rows {
            for (input, piece) in pieces {
                let mut loaded = Loaded::read(&context.stores, piece)?;
                loaded.carry_over(input, &input.open(&context.stores)?, output.schema())?;
                for batch in &loaded.upserts {
                    output.write(batch)?;
                }
            }
        }
        for extent in &self.delta.upserts {
            for batch in batches(&context.stores, extent)? {
                match self.rows {
                    Rows::Restored(time) => {
                        history::record(
                            &mut output,
                            &batch,
                            Change::Restored,
                            std::iter::repeat(time),
                        )?;
                    }
                    _ => output.write(&batch)?,
                }
            }
        }
        output.finish()
    }
}
