//! Picks the surviving line of each key in one bucket, and counts what it finds.

use std::{collections::BTreeMap, io::Write, ops::RangeInclusive, sync::Arc};

use hashbrown::{HashTable, hash_table::Entry};
use howdah_core::{Error, Result};
use howdah_job::{Context, Task, attempt_file};
use howdah_store::Location;
use serde::{Deserialize, Serialize};

use super::{
    keys::{BucketReader, RECORD_BYTES, RUN_BYTES, Record},
    scan::is_json,
};

/// A line's place is its file's index, then its number; no line is at this one.
const NOWHERE: u64 = u64::MAX;

#[derive(Serialize, Deserialize)]
pub(crate) struct KeyFile {
    pub keys: String,
    pub records: u64,
    pub trusted_lines: u64,
    /// The cluster, for a sound file in the hour's own folder; otherwise one past the last cluster.
    pub holder: usize,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ResolveTask {
    pub files: Arc<Vec<KeyFile>>,
    pub holders: usize,
    /// Of equal lines, the first in this holder's files survives, or else the first of all.
    pub preferred: usize,
    pub bucket: usize,
    pub buckets: usize,
    /// The most keys to hold at once. More are taken in several passes.
    pub capacity: usize,
    pub scratch: String,
    pub writer_memory: u64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct FileCounts {
    pub events: u64,
    /// How many would survive if this file's holder were the preferred one.
    pub best: u64,
    pub survivors: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Pass {
    /// The survivors' line numbers as little-endian u32, by file and then ascending.
    pub survivors: String,
    pub files: Vec<FileCounts>,
    /// How many keys have their surviving line at just this set of holders, a bit for each.
    pub held_by: BTreeMap<u16, u64>,
    /// Lines that lost to a line that is not equal to them.
    pub differing: u64,
    /// Survivors that are not JSON.
    pub not_json: u64,
}

struct Group {
    key: u128,
    rank: u64,
    /// Lines of that rank so far.
    equal: u64,
}

struct Table {
    index: HashTable<u32>,
    groups: Vec<Group>,
    /// For each group and holder, where the first line of the group's rank is.
    places: Vec<u64>,
    holders: usize,
    differing: u64,
}

impl Table {
    /// False if the key is new and there is no room for it.
    #[inline]
    fn add(&mut self, record: Record, holder: usize, place: u64, capacity: usize) -> bool {
        let groups = &mut self.groups;
        let key_of = |index: &u32| groups[*index as usize].key;
        let is_same = |index: &u32| key_of(index) == record.key;
        let index = match self
            .index
            .entry(record.key as u64, is_same, |index| key_of(index) as u64)
        {
            Entry::Occupied(known) => *known.get() as usize,
            Entry::Vacant(_) if groups.len() == capacity => return false,
            Entry::Vacant(free) => {
                free.insert(groups.len() as u32);
                groups.push(Group {
                    key: record.key,
                    rank: record.rank,
                    equal: 0,
                });
                self.places.resize(groups.len() * self.holders, NOWHERE);
                groups.len() - 1
            }
        };
        let (group, places) = (&mut groups[index], &mut self.places[index * self.holders..]);
        if record.rank > group.rank {
            self.differing += group.equal;
            (group.rank, group.equal) = (record.rank, 0);
            places[..self.holders].fill(NOWHERE);
        }
        if record.rank == group.rank {
            group.equal += 1;
            places[holder] = places[holder].min(place);
        } else {
            self.differing += 1;
        }
        true
    }
}

impl ResolveTask {
    /// A group, its places, its slots in the index, and its survivor twice over.
    pub fn bytes_per_key(holders: usize) -> u64 {
        (size_of::<Group>() + 8 * holders + 12 + 12) as u64
    }

    /// `None` if these keys do not fit.
    fn fill(
        &self,
        files: &[Location],
        keys: &RangeInclusive<u32>,
        counts: &mut [FileCounts],
    ) -> Result<Option<Table>> {
        let mut table = Table {
            index: HashTable::with_capacity(self.capacity),
            groups: Vec::with_capacity(self.capacity),
            places: Vec::with_capacity(self.capacity * self.holders),
            holders: self.holders,
            differing: 0,
        };
        let mut reader = BucketReader::new(self.bucket, self.buckets);
        for (index, (file, location)) in self.files.iter().zip(files).enumerate() {
            for run in 0..BucketReader::runs(file.records) {
                for record in reader.read(location, run)? {
                    let line = u64::from(record.line);
                    if line >= file.trusted_lines || !keys.contains(&record.pass_key()) {
                        continue;
                    }
                    counts[index].events += 1;
                    if !table.add(
                        record,
                        file.holder,
                        (index as u64) << 32 | line,
                        self.capacity,
                    ) {
                        return Ok(None);
                    }
                }
            }
        }
        Ok(Some(table))
    }

    fn conclude(&self, table: &Table, mut files: Vec<FileCounts>, out: &Location) -> Result<Pass> {
        let mut survivors = Vec::with_capacity(table.groups.len());
        let mut held_by = vec![0; 1 << self.holders];
        for places in table.places.chunks_exact(self.holders) {
            let (mut set, mut first) = (0, NOWHERE);
            for (holder, place) in places
                .iter()
                .enumerate()
                .filter(|(_, place)| **place != NOWHERE)
            {
                files[(place >> 32) as usize].best += 1;
                set |= 1 << holder;
                first = if first == NOWHERE { *place } else { first };
            }
            held_by[set] += 1;
            let survivor = Some(places[self.preferred]).filter(|place| *place != NOWHERE);
            let survivor = survivor.unwrap_or(first);
            files[(survivor >> 32) as usize].survivors += 1;
            survivors.push(survivor);
        }
        // They come in a few ascending stretches, which this sort exploits.
        survivors.sort();
        let lines = survivors.iter().map(|place| (*place as u32).to_le_bytes());
        let mut writer = out.create()?;
        writer.write_all(lines.collect::<Vec<_>>().as_flattened())?;
        writer.finish()?;
        Ok(Pass {
            survivors: out.to_string(),
            files,
            held_by: (0..=u16::MAX)
                .zip(held_by)
                .filter(|(_, keys)| *keys > 0)
                .collect(),
            differing: table.differing,
            not_json: table
                .groups
                .iter()
                .filter(|group| !is_json(group.rank))
                .count() as u64,
        })
    }
}

impl Task for ResolveTask {
    const KIND: &'static str = "camus-resolve";

    type Receipt = Vec<Pass>;

    fn memory(&self) -> u64 {
        self.capacity as u64 * Self::bytes_per_key(self.holders)
            + RUN_BYTES as u64
            + self.writer_memory
    }

    fn input_bytes(&self) -> Option<u64> {
        let records: u64 = self.files.iter().map(|file| file.records).sum();
        Some(records / self.buckets as u64 * RECORD_BYTES as u64)
    }

    fn run(&self, context: &Context) -> Result<Vec<Pass>> {
        let scratch = context.stores.resolve(&self.scratch)?;
        let files = self
            .files
            .iter()
            .map(|file| context.stores.resolve(&file.keys));
        let files = files.collect::<Result<Vec<_>>>()?;
        let (mut passes, mut pending) = (Vec::new(), vec![0..=u32::MAX]);
        while let Some(keys) = pending.pop() {
            let mut counts = vec![FileCounts::default(); files.len()];
            let (first, last) = (*keys.start(), *keys.end());
            match self.fill(&files, &keys, &mut counts)? {
                Some(table) => {
                    passes.push(self.conclude(&table, counts, &attempt_file(&scratch))?)
                }
                None if first == last => {
                    return Err(Error::usage("the hour's keys do not fit").remedy("Raise --memory"));
                }
                None => {
                    let middle = first.midpoint(last);
                    pending.extend([first..=middle, middle + 1..=last]);
                }
            }
        }
        Ok(passes)
    }
}
