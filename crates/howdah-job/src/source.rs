//! Where rows come from.

use std::{any::Any, fmt::Display};

use arrow_array::RecordBatch;
use arrow_schema::{DataType, SchemaRef};
use howdah_core::Result;

use crate::{Context, Filter};

/// Rows in batches of a few megabytes. Nothing is asked of it after its first error.
pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// A table that can be read. It displays as the place that the user named.
///
/// Only [`schema`](Self::schema) and [`splits`](Self::splits) are needed; the rest is for a source
/// whose types are a guess.
pub trait Source: Display {
    fn schema(&self) -> SchemaRef;

    /// Plans a read. The splits, taken in order, hold each row once.
    fn splits(&self, context: &Context, scan: &Scan<'_>) -> Result<Vec<Box<dyn Split>>>;

    /// Says what type a column is wanted in. A source that would have guessed takes this one instead.
    fn declare(&mut self, _column: usize, _data_type: &DataType) {}

    /// Replaces whatever was guessed from a sample with what all the rows show, and tells whether
    /// that changed the schema or the splits. If so, what was declared must be declared again.
    fn settle(&mut self, _context: &Context) -> Result<bool> {
        Ok(false)
    }
}

/// What is wanted of a source.
#[derive(Clone, Copy)]
pub struct Scan<'a> {
    /// Ascending positions in [`Source::schema`]. Batches hold exactly these columns.
    pub columns: &'a [usize],
    /// A hint. The source may leave out rows that fail it, and the caller tests all that remain.
    pub filter: Option<&'a dyn Filter>,
}

/// A part of a source that one thread reads by itself.
pub trait Split: Any + Send {
    fn read(self: Box<Self>, context: &Context) -> Result<Batches>;

    /// Its stored size, by which work is shared out. A split of unknown size is a share by itself.
    fn bytes(&self) -> Option<u64> {
        None
    }

    /// The most that reading it holds at a time.
    fn memory(&self) -> u64 {
        16 << 20
    }
}
