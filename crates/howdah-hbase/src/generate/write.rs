//! The second phase: the sorted rows of one key range become one HFile for each family.

use std::sync::mpsc::SyncSender;

use howdah_core::{Error, Result};
use howdah_hfile::{Entry, Printable, Settings};
use howdah_job::{Context, Task};
use howdah_store::{FileWriter, Location};
use serde::{Deserialize, Serialize};

use super::{Duplicates, SortPlan, options::DUPLICATES};
use crate::{
    files::NewFile,
    mapping::Slots,
    sort::{ExternalSort, KeyRange, Merge, Record, Slice},
};

#[derive(Debug, Serialize, Deserialize)]
pub struct WriteTask {
    pub(super) plan: SortPlan,
    /// For each of the mapping's families.
    pub(super) settings: Vec<Settings>,
    pub(super) duplicates: Duplicates,
    pub(super) range: KeyRange,
    pub(super) slices: Vec<Slice>,
    /// `None` to count what would be written.
    pub(super) staging: Option<String>,
    /// For reading the runs, and as much again for a row with very many versions.
    pub(super) sort_memory: u64,
    pub(super) file_memory: u64,
    /// In the coordinator's process, a thread that waits for the disk while the next task works.
    #[serde(skip)]
    pub(super) closer: Option<SyncSender<Box<dyn FileWriter>>>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct WriteReceipt {
    pub(super) files: Vec<StagedFile>,
    pub(super) identical_rows: u64,
    pub(super) discarded_rows: u64,
    pub(super) empty_rows: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct StagedFile {
    pub family: String,
    pub name: String,
    pub cells: u64,
    pub bytes: u64,
}

impl Task for WriteTask {
    const KIND: &'static str = "hbase-write";
    type Receipt = WriteReceipt;

    fn memory(&self) -> u64 {
        2 * self.sort_memory + self.file_memory
    }

    fn run(&self, context: &Context) -> Result<WriteReceipt> {
        let stores = &context.stores;
        let mut merge = Merge::new(stores, &self.slices, &self.range, self.sort_memory)?;
        let slots = Slots::new(&self.plan.mapping);
        let mut files = Files {
            task: self,
            staging: self
                .staging
                .as_deref()
                .map(|uri| stores.resolve(uri))
                .transpose()?,
            files: self.settings.iter().map(|_| None).collect(),
        };
        // HBase orders a row's cells by column first, so the versions of a row are sorted again.
        let spill = self.plan.spill.private();
        let mut versions = ExternalSort::new(stores, &spill, self.sort_memory);
        let mut has_versions = false;
        let mut receipt = WriteReceipt::default();
        let (mut held, mut spans) = (Vec::new(), Vec::new());
        while merge.peek().is_some() {
            let row_goes_on = self.take_winner(&mut merge, &mut held, &mut receipt)?;
            let record = Record(&held);
            receipt.empty_rows += u64::from(record.payload().is_empty());
            has_versions |= row_goes_on;
            let (cells, timestamp) = (record.payload(), record.timestamp());
            slots.find_cells(cells, &mut spans).ok_or_else(damaged)?;
            for spans in spans.chunk_by(|a, b| a.family == b.family) {
                let family = spans[0].family;
                let entries = spans.iter().map(|span| slots.entry(cells, timestamp, span));
                if has_versions {
                    hold_cells(&mut versions, family, entries)?;
                } else {
                    files.append(family, record.key(), entries)?;
                }
            }
            if has_versions && !row_goes_on {
                files.append_versions(record.key(), &mut versions)?;
                has_versions = false;
            }
        }
        receipt.files = files.finish()?;
        Ok(receipt)
    }
}

impl WriteTask {
    /// Takes the rows of the next key and timestamp, and leaves the one that counts in `held`.
    /// Returns whether more of that key follow.
    #[inline]
    fn take_winner(
        &self,
        merge: &mut Merge,
        held: &mut Vec<u8>,
        receipt: &mut WriteReceipt,
    ) -> Result<bool> {
        held.clear();
        held.extend_from_slice(merge.peek().map_or(&[], |record| record.0));
        loop {
            merge.advance()?;
            let winner = Record(held);
            let Some(next) = merge.peek().filter(|next| next.key() == winner.key()) else {
                return Ok(false);
            };
            match self.duplicates {
                _ if next.timestamp() != winner.timestamp() => return Ok(true),
                _ if next.0 == winner.0 => receipt.identical_rows += 1,
                Duplicates::Combine => return Ok(true),
                Duplicates::First => receipt.discarded_rows += 1,
                Duplicates::Last => {
                    receipt.discarded_rows += 1;
                    next.0.clone_into(held);
                }
                Duplicates::Fail => {
                    return Err(Error::bad_data(format!(
                        "different rows have the key {} and the same timestamp",
                        Printable(next.key())
                    ))
                    .remedy(format!(
                        "Make the key unique, or SET {DUPLICATES}=first, last or combine"
                    )));
                }
            }
        }
    }
}

fn damaged() -> Error {
    Error::failed("a sorted row is damaged")
}

/// The key of a held cell is its family's number, then its qualifier.
fn hold_cells<'a>(
    versions: &mut ExternalSort,
    family: usize,
    mut entries: impl Iterator<Item = Entry<'a>>,
) -> Result<()> {
    entries.try_for_each(|entry| {
        versions.push(entry.timestamp, |out| {
            out.extend_from_slice(&(family as u32).to_be_bytes());
            out.extend_from_slice(entry.qualifier);
            out.extend_from_slice(entry.value);
            Ok(4 + entry.qualifier.len())
        })
    })
}

/// Each family's file, from its first cell on.
struct Files<'a> {
    task: &'a WriteTask,
    staging: Option<Location>,
    files: Vec<Option<NewFile>>,
}

impl Files<'_> {
    #[inline]
    fn append<'a>(
        &mut self,
        family: usize,
        row: &[u8],
        entries: impl Iterator<Item = Entry<'a>>,
    ) -> Result<()> {
        let file = match &mut self.files[family] {
            Some(file) => file,
            none => {
                let name = &self.task.plan.mapping.families()[family];
                none.insert(NewFile::create(
                    self.staging.as_ref(),
                    name,
                    &self.task.settings[family],
                )?)
            }
        };
        file.writer.append(row, entries)
    }

    fn append_versions(&mut self, row: &[u8], versions: &mut ExternalSort) -> Result<()> {
        let mut previous = Vec::new();
        versions.drain(|cell| {
            let (family, qualifier) = cell.key().split_first_chunk().ok_or_else(damaged)?;
            let family = u32::from_be_bytes(*family) as usize;
            if previous == cell.0 {
                return Ok(());
            }
            if !previous.is_empty() && Record(&previous).order(cell).is_eq() {
                return Err(Error::bad_data(format!(
                    "rows with the key {} have different values for {}:{}",
                    Printable(row),
                    self.task.plan.mapping.families()[family],
                    Printable(qualifier)
                ))
                .remedy(format!(
                    "Make them agree, or SET {DUPLICATES}=first or last"
                )));
            }
            cell.0.clone_into(&mut previous);
            let entry = Entry::put(qualifier, cell.timestamp(), cell.payload());
            self.append(family, row, std::iter::once(entry))
        })
    }

    fn finish(self) -> Result<Vec<StagedFile>> {
        let files = self.task.plan.mapping.families().iter().zip(self.files);
        files
            .filter_map(|(family, file)| Some((family.clone(), file?)))
            .map(|(family, file)| {
                let (name, cells, bytes) = file.finish_with(|file| match &self.task.closer {
                    // Refused only after a failure, which the closer reports.
                    Some(closer) => closer.send(file).or_else(|refused| refused.0.finish()),
                    None => file.finish(),
                })?;
                Ok(StagedFile {
                    family,
                    name,
                    cells,
                    bytes,
                })
            })
            .collect()
    }
}
