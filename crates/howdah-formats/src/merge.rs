//! What both formats share of a merge: which rows change, and the account of them.

use std::ops::Range;

use arrow_array::{RecordBatch, UInt64Array};
use arrow_select::{interleave::interleave_record_batch, take::take_record_batch};
use howdah_core::{Error, Result};

use crate::{
    Changes, Matched,
    changes::Action,
    column::{Cells, same_row},
};

/// Old rows that a merge took out, in the writer's schema.
#[derive(Debug)]
pub struct Removed {
    pub deleted: RecordBatch,
    /// Without the rows that were equal to their replacement.
    pub replaced: RecordBatch,
}

/// What a merge did to one file's rows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Merged {
    pub deleted: u64,
    pub replaced: u64,
    /// Rows that were equal to their replacement.
    pub unchanged: u64,
    pub matched: Matched,
}

/// A change to one row of a batch, block or row group. Lists of them ascend by row.
#[derive(Clone, Copy, Debug)]
pub struct Edit {
    pub row: usize,
    pub action: Action,
}

/// The rows of a file that change.
#[derive(Clone, Copy)]
pub enum Selection<'a> {
    Keys(&'a Changes),
    /// Ascending positions of rows to delete.
    Positions(&'a [u64]),
}

/// One file's merge in progress.
pub struct Merge<'a> {
    pub selection: Selection<'a>,
    on_removed: &'a mut dyn FnMut(Removed) -> Result<()>,
    /// The position in the file of the next row.
    position: u64,
    merged: Merged,
}

impl<'a> Merge<'a> {
    pub fn new(
        selection: Selection<'a>,
        on_removed: &'a mut dyn FnMut(Removed) -> Result<()>,
    ) -> Self {
        Self {
            selection,
            on_removed,
            position: 0,
            merged: Merged::default(),
        }
    }

    /// The columns that [`Action::Replace`] points into.
    pub fn upserts(&self) -> Result<Vec<Cells<'a>>> {
        match self.selection {
            Selection::Keys(changes) => Cells::of_batch(changes.upserts()),
            Selection::Positions(_) => Ok(Vec::new()),
        }
    }

    /// The edits to the next `rows` rows. `by_key` finds them when rows are chosen by key.
    pub fn edits(
        &self,
        rows: usize,
        by_key: impl FnOnce(&Changes) -> Result<Vec<Edit>>,
    ) -> Result<Vec<Edit>> {
        match self.selection {
            Selection::Keys(changes) => by_key(changes),
            Selection::Positions(positions) => {
                let action = Action::Delete;
                let rows = rows_within(positions, self.position..self.position + rows as u64);
                Ok(rows.map(|row| Edit { row, action }).collect())
            }
        }
    }

    pub fn advance(&mut self, rows: usize) {
        self.position += rows as u64;
    }

    /// Accounts for `old`, the rows that `edits` took out, and hands them to the caller.
    pub fn report(&mut self, edits: &[Edit], old: &RecordBatch) -> Result<()> {
        let (mut deleted, mut replaced) = (Vec::new(), Vec::new());
        for (row, edit) in edits.iter().enumerate() {
            match (edit.action, self.selection) {
                (Action::Replace(upsert), Selection::Keys(changes)) => {
                    self.merged.matched.0.push(upsert);
                    if same_row(old, row, changes.upserts(), upsert) {
                        self.merged.unchanged += 1;
                    } else {
                        replaced.push(row as u64);
                    }
                }
                _ => deleted.push(row as u64),
            }
        }
        if deleted.is_empty() && replaced.is_empty() {
            return Ok(());
        }
        self.merged.deleted += deleted.len() as u64;
        self.merged.replaced += replaced.len() as u64;
        (self.on_removed)(Removed {
            deleted: take_rows(old, deleted)?,
            replaced: take_rows(old, replaced)?,
        })
    }

    /// Merges the file's next rows after decoding them, for a file whose bytes cannot be copied.
    pub fn apply(&mut self, batch: RecordBatch) -> Result<RecordBatch> {
        let rows = batch.num_rows();
        let edits = self.edits(rows, |changes| {
            Ok(edits_by_key(
                &Cells::of(batch.column(changes.key_column()))?,
                rows,
                changes,
            ))
        })?;
        self.advance(rows);
        if edits.is_empty() {
            return Ok(batch);
        }
        self.report(
            &edits,
            &take_rows(&batch, edits.iter().map(|edit| edit.row as u64).collect())?,
        )?;

        let mut picks = Vec::with_capacity(rows);
        let mut next = 0;
        for edit in edits {
            picks.extend((next..edit.row).map(|row| (0, row)));
            if let Action::Replace(upsert) = edit.action {
                picks.push((1, upsert));
            }
            next = edit.row + 1;
        }
        picks.extend((next..rows).map(|row| (0, row)));
        match self.selection {
            Selection::Keys(changes) => {
                interleave_record_batch(&[&batch, changes.upserts()], &picks)
            }
            Selection::Positions(_) => interleave_record_batch(&[&batch], &picks),
        }
        .map_err(Error::failed)
    }

    pub fn finish(self) -> Result<Merged> {
        if let Selection::Positions(positions) = self.selection {
            check_within(positions, self.position)?;
        }
        Ok(self.merged)
    }
}

pub fn edits_by_key(keys: &Cells, rows: usize, changes: &Changes) -> Vec<Edit> {
    let edit = |row| {
        let action = changes.action(keys.get(row)?)?;
        Some(Edit { row, action })
    };
    (0..rows).filter_map(edit).collect()
}

/// Those of the ascending `positions` that lie in `range`, counted from its start.
pub fn rows_within(positions: &[u64], range: Range<u64>) -> impl Iterator<Item = usize> {
    let first = positions.partition_point(|&position| position < range.start);
    positions[first..]
        .iter()
        .take_while(move |&&position| position < range.end)
        .map(move |position| (position - range.start) as usize)
}

pub fn check_ascending(positions: &[u64]) -> Result<()> {
    if !positions.is_sorted_by(|left, right| left < right) {
        return Err(Error::failed("row positions must ascend"));
    }
    Ok(())
}

pub fn check_within(positions: &[u64], rows: u64) -> Result<()> {
    match positions.last() {
        Some(last) if *last >= rows => Err(Error::failed(format!(
            "there is no row {last} in a file of {rows} rows"
        ))),
        _ => Ok(()),
    }
}

fn take_rows(batch: &RecordBatch, rows: Vec<u64>) -> Result<RecordBatch> {
    take_record_batch(batch, &UInt64Array::from(rows)).map_err(Error::failed)
}
