//! Fetched rows and deletions, parked in scratch files as Arrow IPC streams.

use std::sync::Arc;

use arrow_array::{Int64Array, RecordBatch, StringArray, cast::AsArray, types::Int64Type};
use arrow_ipc::{reader::StreamReader, writer::StreamWriter};
use arrow_schema::{DataType, Field, Schema};
use howdah_core::{Error, Result};
use howdah_store::{Location, Stores};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{
    Limits, damaged_scratch, each_id, id_field, next_bytes, next_u64,
    spill::{Extent, Spill, rows_in},
    take,
};

/// What a merge spends on each key, beside the row's own bytes.
const BYTES_PER_KEY: u64 = 96;
const DELETIONS_PER_BATCH: usize = 4096;

/// Changes to a dataset. The last upsert of an Id wins, also over a deletion of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Delta {
    pub upserts: Vec<Extent>,
    /// Batches of an Id and the time of its deletion, in milliseconds.
    pub deletes: Vec<Extent>,
}

impl Delta {
    /// The upserts' extents and then the deletions', which is how a [`Router`] numbers them.
    pub fn extents(&self) -> impl Iterator<Item = &Extent> {
        self.upserts.iter().chain(&self.deletes)
    }

    pub fn rows(&self) -> u64 {
        rows_in(&self.upserts) + rows_in(&self.deletes)
    }

    /// The memory that these changes take once loaded.
    pub fn weight(&self) -> u64 {
        self.extents().map(weight).sum()
    }

    /// Cuts changes that name each Id only once into pieces of about `limit`.
    pub fn pieces(&self, limit: u64) -> Vec<Self> {
        let mut pieces = Vec::new();
        let (mut piece, mut held) = (Self::default(), 0);
        for (index, extent) in self.extents().enumerate() {
            if held > 0 && held + weight(extent) > limit {
                pieces.push(std::mem::take(&mut piece));
                held = 0;
            }
            held += weight(extent);
            if index < self.upserts.len() {
                piece.upserts.push(extent.clone());
            } else {
                piece.deletes.push(extent.clone());
            }
        }
        pieces.extend((held > 0).then_some(piece));
        pieces
    }

    /// Every Id that the changes name.
    pub fn keys(&self, stores: &Stores) -> Result<Vec<String>> {
        let mut keys = Vec::new();
        for extent in self.extents() {
            for batch in batches(stores, extent)? {
                keys.extend(each_id(&batch)?.map(str::to_owned));
            }
        }
        Ok(keys)
    }
}

fn weight(extent: &Extent) -> u64 {
    extent.bytes + extent.rows * BYTES_PER_KEY
}

pub fn batches(stores: &Stores, extent: &Extent) -> Result<Vec<RecordBatch>> {
    let content = extent.read(stores)?;
    let mut rest = &content[..];
    let mut batches = Vec::new();
    while !rest.is_empty() {
        let stream = StreamReader::try_new(next_bytes(&mut rest)?, None);
        for batch in stream.map_err(|_| damaged_scratch())? {
            batches.push(batch.map_err(|_| damaged_scratch())?);
        }
    }
    Ok(batches)
}

/// The times in a batch of deletions.
pub fn deletion_times(batch: &RecordBatch) -> Result<&[i64]> {
    let times = batch.columns().last();
    let times = times.and_then(|times| times.as_primitive_opt::<Int64Type>());
    Ok(times.ok_or_else(damaged_scratch)?.values())
}

/// Gathers one or several deltas from any number of threads.
pub struct DeltaWriter {
    spill: Mutex<Spill>,
    deletions: Mutex<(Vec<String>, Vec<i64>)>,
}

impl DeltaWriter {
    pub fn new(folder: &Location, limits: &Limits) -> Self {
        Self::several(folder, 1, limits)
    }

    fn several(folder: &Location, deltas: usize, limits: &Limits) -> Self {
        Self {
            spill: Mutex::new(Spill::new(folder, 2 * deltas, limits.spill)),
            deletions: Mutex::default(),
        }
    }

    pub fn upsert(&self, batch: &RecordBatch) -> Result<()> {
        self.push(0, batch)
    }

    pub fn delete(&self, id: &str, at_millis: i64) -> Result<()> {
        let mut deletions = self.deletions.lock();
        deletions.0.push(id.to_owned());
        deletions.1.push(at_millis);
        let is_full = deletions.0.len() >= DELETIONS_PER_BATCH;
        drop(deletions);
        if is_full {
            self.push_deletions()
        } else {
            Ok(())
        }
    }

    /// All that was gathered so far. More may follow.
    pub fn delta(&self) -> Result<Delta> {
        Ok(self.deltas()?.pop().unwrap_or_default())
    }

    fn deltas(&self) -> Result<Vec<Delta>> {
        self.push_deletions()?;
        let mut buckets = self.spill.lock().extents()?.into_iter();
        let next = || {
            Some(Delta {
                upserts: buckets.next()?,
                deletes: buckets.next()?,
            })
        };
        Ok(std::iter::from_fn(next).collect())
    }

    fn push_deletions(&self) -> Result<()> {
        let (ids, times) = std::mem::take(&mut *self.deletions.lock());
        let schema = Schema::new(vec![id_field(), Field::new("at", DataType::Int64, false)]);
        let batch = RecordBatch::try_new(
            Arc::new(schema),
            vec![
                Arc::new(StringArray::from(ids)),
                Arc::new(Int64Array::from(times)),
            ],
        );
        self.push(1, &batch.map_err(Error::failed)?)
    }

    fn push(&self, bucket: usize, batch: &RecordBatch) -> Result<()> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let encode = || {
            let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
            writer.write(batch)?;
            writer.into_inner()
        };
        let stream = encode().map_err(Error::failed)?;
        let length = (stream.len() as u64).to_le_bytes();
        self.spill
            .lock()
            .push(bucket, batch.num_rows() as u64, &[&length, &stream])
    }
}

/// Deals the rows of a delta out to several smaller ones. A row that is sent nowhere is dropped.
pub struct Router<'a> {
    delta: &'a Delta,
    /// For each extent, pairs of a row and its destination.
    routes: Spill,
    out: DeltaWriter,
}

impl<'a> Router<'a> {
    pub fn new(delta: &'a Delta, destinations: usize, folder: &Location, limits: &Limits) -> Self {
        Self {
            delta,
            routes: Spill::new(folder, delta.extents().count(), limits.spill),
            out: DeltaWriter::several(folder, destinations, limits),
        }
    }

    pub fn send(&mut self, extent: u32, row: u64, destination: usize) -> Result<()> {
        let parts = [row.to_le_bytes(), (destination as u64).to_le_bytes()];
        self.routes
            .push(extent as usize, 1, &[parts.as_flattened()])
    }

    pub fn finish(mut self, stores: &Stores) -> Result<Vec<Delta>> {
        let sources = self.delta.extents().zip(self.routes.extents()?);
        for (index, (source, routes)) in sources.enumerate() {
            let mut pairs = Vec::new();
            for extent in routes {
                let content = extent.read(stores)?;
                let mut rest = &content[..];
                while !rest.is_empty() {
                    let row = next_u64(&mut rest)?;
                    pairs.push((next_u64(&mut rest)? as usize, row));
                }
            }
            if pairs.is_empty() {
                continue;
            }
            pairs.sort_unstable();
            let rows = concat(&batches(stores, source)?)?;
            let is_delete = usize::from(index >= self.delta.upserts.len());
            for group in pairs.chunk_by(|a, b| a.0 == b.0) {
                let picked = take(&rows, group.iter().map(|(_, row)| *row).collect())?;
                self.out.push(2 * group[0].0 + is_delete, &picked)?;
            }
        }
        self.out.deltas()
    }
}

fn concat(batches: &[RecordBatch]) -> Result<RecordBatch> {
    let first = batches.first().ok_or_else(damaged_scratch)?;
    arrow_select::concat::concat_batches(first.schema_ref(), batches).map_err(Error::failed)
}
