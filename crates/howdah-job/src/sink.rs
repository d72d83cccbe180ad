//! Where rows go.

use std::{any::Any, fmt::Display};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use howdah_core::{Error, Result};
use serde::Serialize;

use crate::Context;

/// What to do about a destination that holds data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Existing {
    #[default]
    Refuse,
    Append,
    Overwrite,
}

impl Existing {
    /// The error of [`Existing::Refuse`].
    pub fn refusal() -> Error {
        Error::usage("it holds data already").remedy("Add --append or --overwrite")
    }
}

/// A table that can be written. It displays as the place that the user named.
pub trait Sink: Display {
    /// Makes every check that needs no rows, and says in what schema it wants rows of `offered`.
    /// It writes nothing: a dry run ends here.
    ///
    /// The caller matches the columns by name, in any letter case or as [`plain_name`](crate::plain_name) spells them.
    /// It refuses to drop a column, fills those that it lacks with nulls, and converts each value
    /// exactly or fails.
    fn prepare(
        &self,
        context: &Context,
        offered: &SchemaRef,
        existing: Existing,
    ) -> Result<SchemaRef>;

    /// Starts a load of rows in the schema that `prepare` gave, after recovering whatever an
    /// interrupted one left. It may be called again once the load is dropped.
    fn begin(
        &self,
        context: &Context,
        schema: &SchemaRef,
        existing: Existing,
    ) -> Result<Box<dyn Load>>;

    /// Whether dropping a load takes back its rows. A pipe cannot.
    fn can_abort(&self) -> bool {
        true
    }
}

/// Rows on their way in. No reader sees any before the commit, and dropping it aborts it.
pub trait Load: Any + Sync {
    /// The writer of one part, which holds at most about `memory` bytes.
    ///
    /// Parts are numbered from 0 in the order of their rows, and several are written at once. There
    /// may be none, and one may be empty.
    fn writer(&self, part: usize, memory: u64) -> Result<Box<dyn PartWriter + '_>>;

    /// Called once every writer has finished.
    fn commit(self: Box<Self>) -> Result<Delivered>;

    /// The most stored input that one part should be made of.
    fn part_bytes(&self) -> u64 {
        256 << 20
    }
}

/// Takes one part's rows on one thread.
pub trait PartWriter {
    fn write(&mut self, batch: &RecordBatch) -> Result<()>;

    /// Hands what was written to the [`Load`].
    fn finish(self: Box<Self>) -> Result<()>;
}

/// What a commit did. A count that means nothing to a sink is 0.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Delivered {
    pub files: u64,
    pub bytes: u64,
    pub files_retired: u64,
    /// The size of the retired files that `runs prune` would free.
    pub held_bytes: u64,
}
