//! The join on Id behind the sweep, `verify`, `compact` and large updates.
//!
//! Every row of every side leaves a small mark. Marks are spilled into partitions by the hash of
//! their Id, and each partition is sorted alone, so memory does not depend on the number of rows.

use arrow_array::RecordBatch;
use howdah_core::Result;
use howdah_store::{Location, Stores};
use parking_lot::Mutex;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{
    Limits, damaged_scratch,
    delta::{Delta, batches, deletion_times},
    fingerprint::fingerprints,
    ids, next_bytes, next_u64,
    spill::{Extent, Spill, rows_in},
};

/// A mark's record and its parsed form.
const BYTES_PER_MARK: u64 = 128;
/// Beyond this, a partition is sorted in several passes instead.
const MOST_PARTITIONS: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    /// A row of a data file.
    Stored,
    /// A deletion that the history of an append-only dataset records.
    Buried,
    /// The history's record that a deleted row came back.
    Restored,
    /// An upsert of the delta.
    Fetched,
    /// A deletion of the delta.
    Gone,
    /// A row of the org, as the sweep saw it.
    Listed,
}

const SIDES: [Side; 6] = [
    Side::Stored,
    Side::Buried,
    Side::Restored,
    Side::Fetched,
    Side::Gone,
    Side::Listed,
];

/// The fields are in the order that sorts each side of an Id from oldest to newest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mark<'a> {
    pub id: &'a str,
    pub side: Side,
    /// A stored row's stamp, or the time of a deletion.
    pub time: i64,
    /// The file, or the delta's extent, that holds the row.
    pub source: u32,
    pub row: u64,
    pub fingerprint: u64,
}

/// All the marks of one Id.
pub struct Group<'a> {
    pub id: &'a str,
    marks: &'a [Mark<'a>],
}

impl<'a> Group<'a> {
    pub fn on(&self, side: Side) -> &'a [Mark<'a>] {
        let start = self.marks.partition_point(|mark| mark.side < side);
        let end = self.marks.partition_point(|mark| mark.side <= side);
        &self.marks[start..end]
    }

    pub fn newest(&self, side: Side) -> Option<&'a Mark<'a>> {
        self.on(side).last()
    }

    /// Whether the history says that the stored versions are of a deleted row.
    pub fn is_buried(&self) -> bool {
        self.on(Side::Buried).len() > self.on(Side::Restored).len()
    }

    /// The version that stands for the row in the dataset.
    pub fn current(&self) -> Option<&'a Mark<'a>> {
        self.newest(Side::Stored).filter(|_| !self.is_buried())
    }
}

pub struct Ledger {
    spill: Mutex<Spill>,
    partitions: u64,
    partition_limit: u64,
}

impl Ledger {
    /// A wrong estimate costs time, never memory.
    pub fn new(folder: &Location, expected_marks: u64, limits: &Limits) -> Self {
        // A tenth to spare, since partitions are not quite even.
        let bytes = expected_marks.saturating_mul(BYTES_PER_MARK * 11 / 10);
        let partitions = bytes
            .div_ceil(limits.partition.max(1))
            .clamp(1, MOST_PARTITIONS);
        Self {
            spill: Mutex::new(Spill::new(folder, partitions as usize, limits.spill)),
            partitions,
            partition_limit: limits.partition.max(1),
        }
    }

    pub fn add<'a>(&self, marks: impl IntoIterator<Item = Mark<'a>>) -> Result<()> {
        let mut spill = self.spill.lock();
        for mark in marks {
            let id = mark.id.as_bytes();
            let numbers = [
                u64::from(mark.source) << 8 | mark.side as u64,
                mark.time as u64,
                mark.row,
                mark.fingerprint,
                id.len() as u64,
            ];
            let partition = (xxh3_64(id) % self.partitions) as usize;
            spill.push(
                partition,
                1,
                &[numbers.map(u64::to_le_bytes).as_flattened(), id],
            )?;
        }
        Ok(())
    }

    /// Marks a batch. `place` gives each row's time and its position in `source`.
    pub fn add_batch(
        &self,
        (side, source): (Side, u32),
        batch: &RecordBatch,
        compared: &[String],
        place: impl Fn(usize) -> (i64, u64),
    ) -> Result<()> {
        let ids = ids(batch)?;
        let marks = fingerprints(batch, compared)?.into_iter().enumerate();
        self.add(marks.map(|(index, fingerprint)| {
            let (time, row) = place(index);
            Mark {
                id: ids.value(index),
                side,
                time,
                source,
                row,
                fingerprint,
            }
        }))
    }

    pub fn add_delta(&self, stores: &Stores, delta: &Delta, compared: &[String]) -> Result<()> {
        for (source, extent) in delta.extents().enumerate() {
            let mut first = 0;
            for batch in batches(stores, extent)? {
                let row = |index: usize| first + index as u64;
                if source < delta.upserts.len() {
                    let origin = (Side::Fetched, source as u32);
                    self.add_batch(origin, &batch, compared, |index| (0, row(index)))?;
                } else {
                    let (origin, times) = ((Side::Gone, source as u32), deletion_times(&batch)?);
                    self.add_batch(origin, &batch, &[], |index| (times[index], row(index)))?;
                }
                first += batch.num_rows() as u64;
            }
        }
        Ok(())
    }

    /// Visits every Id once, in no useful order.
    pub fn join(self, stores: &Stores, mut visit: impl FnMut(&Group) -> Result<()>) -> Result<()> {
        for extents in self.spill.into_inner().extents()? {
            let passes = (rows_in(&extents) * BYTES_PER_MARK).div_ceil(self.partition_limit);
            for pass in 0..passes {
                let records = load(stores, &extents, pass, passes)?;
                let mut marks = Vec::with_capacity((rows_in(&extents) / passes) as usize);
                for content in &records {
                    let mut rest = &content[..];
                    while !rest.is_empty() {
                        marks.push(next_mark(&mut rest)?);
                    }
                }
                marks.sort_unstable();
                for marks in marks.chunk_by(|a, b| a.id == b.id) {
                    visit(&Group {
                        id: marks[0].id,
                        marks,
                    })?;
                }
            }
        }
        Ok(())
    }
}

/// The records of a partition that belong to one of its passes.
fn load(stores: &Stores, extents: &[Extent], pass: u64, passes: u64) -> Result<Vec<Vec<u8>>> {
    let load_one = |extent: &Extent| {
        let content = extent.read(stores)?;
        if passes == 1 {
            return Ok(content);
        }
        let (mut rest, mut kept) = (&content[..], Vec::new());
        while !rest.is_empty() {
            let record = rest;
            if xxh3_64_with_seed(next_mark(&mut rest)?.id.as_bytes(), 1) % passes == pass {
                kept.extend_from_slice(&record[..record.len() - rest.len()]);
            }
        }
        kept.shrink_to_fit();
        Ok(kept)
    };
    extents.iter().map(load_one).collect()
}

fn next_mark<'a>(bytes: &mut &'a [u8]) -> Result<Mark<'a>> {
    let origin = next_u64(bytes)?;
    Ok(Mark {
        side: *SIDES
            .get(origin as u8 as usize)
            .ok_or_else(damaged_scratch)?,
        source: (origin >> 8) as u32,
        time: next_u64(bytes)? as i64,
        row: next_u64(bytes)?,
        fingerprint: next_u64(bytes)?,
        id: str::from_utf8(next_bytes(bytes)?).map_err(|_| damaged_scratch())?,
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use howdah_faults::{Flavour, World};

    use super::*;

    #[test]
    fn groups_every_id_once_however_wrong_the_estimate() {
        let world = World::new(&[Flavour::Disk]);
        let context = world.context().with_memory(60_000);
        let ids: Vec<String> = (0..2000).map(|n| format!("001{n:015}")).collect();
        for estimate in [0, 6000, 1_000_000] {
            let ledger = Ledger::new(
                &world.at("mem://a/scratch"),
                estimate,
                &Limits::of(&context),
            );
            for (side, time) in [(Side::Listed, 0), (Side::Stored, 9), (Side::Stored, -3)] {
                let mark = |id| Mark {
                    id,
                    side,
                    time,
                    source: 7,
                    row: 1,
                    fingerprint: 2,
                };
                ledger
                    .add(ids.iter().map(String::as_str).map(mark))
                    .unwrap();
            }
            let mut seen = BTreeMap::new();
            let visit = |group: &Group| {
                let facts = (group.on(Side::Stored).len(), group.current().unwrap().time);
                assert_eq!(seen.insert(group.id.to_owned(), facts), None);
                Ok(())
            };
            ledger.join(&context.stores, visit).unwrap();
            assert_eq!(seen, ids.iter().map(|id| (id.clone(), (2, 9))).collect());
        }
    }
}
