//! Moving rows about within a memory limit. Nothing here knows of Salesforce or of commits.

pub mod delta;
pub mod fingerprint;
pub mod history;
pub mod id_index;
pub mod input;
pub mod ledger;
pub mod output;
pub mod spill;
pub mod verdicts;

use std::sync::Arc;

use arrow_array::{Array, RecordBatch, StringArray, UInt64Array, cast::AsArray};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use howdah_core::{Error, Result};
use howdah_job::Context;

/// The key of every dataset.
pub const ID: &str = "Id";
pub const MIB: u64 = 1 << 20;
/// How often the client and a writer between them may hold one large row.
pub const ROW_COPIES: u64 = 6;

/// How a run divides `--memory`.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The changes that one merge holds at a time.
    pub delta: u64,
    /// The part of a join that is sorted at a time.
    pub partition: u64,
    /// What a spill gathers before it writes. Its buffers may take twice as much.
    pub spill: u64,
    pub row_group: u64,
    /// All the threads of one download.
    pub download: u64,
}

impl Limits {
    pub fn of(context: &Context) -> Self {
        let usable = context.memory.usable();
        Self {
            // Arrow's offsets limit the text in one batch to 2 GiB.
            delta: (usable / 8).min(1024 * MIB),
            partition: usable / 6,
            spill: (usable / 32).min(64 * MIB),
            row_group: (usable / 14).clamp(MIB / 16, 64 * MIB),
            download: usable / 20 * 9,
        }
    }

    /// The largest row that is accepted. By default, any Attachment fits.
    pub fn row(&self) -> u64 {
        (self.download / ROW_COPIES).clamp(8 * MIB, 256 * MIB)
    }

    /// A join: one partition, and the spills that it reads from and writes to.
    pub fn join(&self) -> u64 {
        self.partition + 6 * self.spill
    }
}

pub fn id_field() -> Field {
    Field::new(ID, DataType::Utf8, true)
}

pub fn id_schema() -> SchemaRef {
    Arc::new(Schema::new(vec![id_field()]))
}

/// The columns that `keep` accepts, in their order.
pub fn select(schema: &Schema, keep: impl Fn(&str) -> bool) -> SchemaRef {
    let fields = schema.fields().iter().filter(|field| keep(field.name()));
    let fields: Vec<_> = fields.cloned().collect();
    Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()))
}

/// The batch's Ids, none of which is null.
pub fn ids(batch: &RecordBatch) -> Result<&StringArray> {
    batch
        .column_by_name(ID)
        .and_then(|column| column.as_string_opt::<i32>())
        .filter(|ids| ids.null_count() == 0)
        .ok_or_else(|| Error::bad_data("a row has no Id"))
}

pub fn each_id(batch: &RecordBatch) -> Result<impl Iterator<Item = &str>> {
    Ok(ids(batch)?.iter().flatten())
}

pub fn take(batch: &RecordBatch, rows: Vec<u64>) -> Result<RecordBatch> {
    arrow_select::take::take_record_batch(batch, &UInt64Array::from(rows)).map_err(Error::failed)
}

/// The batch under a schema with other columns: those that it lacks are null.
pub fn conform(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = schema.fields().iter().enumerate().map(|(place, field)| {
        // Looking in the same place first keeps this linear for 800 columns.
        let in_place = batch.schema_ref().fields().get(place);
        if in_place.is_some_and(|given| given.name() == field.name()) {
            return batch.column(place).clone();
        }
        let column = batch.column_by_name(field.name()).cloned();
        column.unwrap_or_else(|| arrow_array::new_null_array(field.data_type(), batch.num_rows()))
    });
    RecordBatch::try_new(schema.clone(), columns.collect()).map_err(Error::bad_data)
}

/// Splits a number off the front of a scratch record.
fn next_u64(bytes: &mut &[u8]) -> Result<u64> {
    let (number, rest) = bytes.split_first_chunk().ok_or_else(damaged_scratch)?;
    *bytes = rest;
    Ok(u64::from_le_bytes(*number))
}

/// Splits a length, and that many bytes, off the front of a scratch record.
fn next_bytes<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8]> {
    let length = next_u64(bytes)? as usize;
    bytes.split_off(..length).ok_or_else(damaged_scratch)
}

fn damaged_scratch() -> Error {
    Error::retryable("a scratch file of this run is damaged")
}
