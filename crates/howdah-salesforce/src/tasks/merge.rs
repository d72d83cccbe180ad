//! Applying changes to one file of a mirror.

use std::sync::Arc;

use arrow_array::{Array, RecordBatch, new_null_array};
use arrow_schema::SchemaRef;
use arrow_select::interleave::interleave;
use hashbrown::HashMap;
use howdah_core::{Error, Result};
use howdah_formats::{Changes, DataFile, Matched, Probe, Removed};
use howdah_job::{Context, Task};
use howdah_store::Stores;
use serde::{Deserialize, Serialize};

use crate::rows::{
    ID, conform,
    delta::{Delta, batches, deletion_times},
    each_id,
    history::{self, Change},
    id_index::IdSummary,
    id_schema,
    input::Input,
    output::{FileEntry, Output, Target},
    select,
};

#[derive(Serialize, Deserialize)]
pub struct Merge {
    pub file: Input,
    pub ids: IdSummary,
    /// Each fits in memory, and takes one pass over the file.
    pub pieces: Vec<Delta>,
    pub target: Target,
    pub history: Target,
    /// The time to record for replaced versions, if the history keeps them.
    pub replaced_at: Option<i64>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Merged {
    /// The file's replacement, unless nothing in it changed.
    pub file: Option<FileEntry>,
    pub history: Vec<FileEntry>,
    pub updated: u64,
    pub deleted: u64,
    /// Of the last piece.
    pub matched: Matched,
}

impl Task for Merge {
    const KIND: &'static str = "salesforce.merge";
    type Receipt = Merged;

    fn memory(&self) -> u64 {
        let piece = self.pieces.iter().map(Delta::weight).max().unwrap_or(0);
        2 * piece + self.target.memory() + self.history.memory()
    }

    fn run(&self, context: &Context) -> Result<Merged> {
        let stores = &context.stores;
        let schema = self.target.schema()?;
        let mut history = Output::new(&self.history, stores)?;
        let mut receipt = Merged::default();
        let mut input = self.file.clone();
        for (number, piece) in self.pieces.iter().enumerate() {
            let file = input.open(stores)?;
            let mut loaded = Loaded::read(stores, piece)?;
            loaded.carry_over(&input, &file, &schema)?;
            let (changes, deleted_at) = loaded.into_changes(&schema)?;
            if let Probe::Same(matched) =
                file.probe(&changes).map_err(|error| input.blame(error))?
            {
                receipt.matched = matched;
                continue;
            }
            // The next pass reads this one's file, even in a dry run.
            let discard = self.target.discard && number + 1 == self.pieces.len();
            let mut new = Target {
                discard,
                ..self.target.clone()
            }
            .create(stores, &schema)?;
            let mut keep = |removed: Removed| self.keep(&mut history, &removed, &deleted_at);
            let merged = new
                .writer
                .merge(&file, &changes, &mut keep)
                .map_err(|error| input.blame(error))?;
            receipt.updated += merged.replaced;
            receipt.deleted += merged.deleted;
            receipt.matched = merged.matched;

            let uri = new.location.to_string();
            let entry = new.finish(self.ids.clone())?;
            let previous = std::mem::replace(
                &mut input,
                Input {
                    uri,
                    bytes: entry.bytes,
                },
            );
            if receipt.file.replace(entry).is_some() {
                stores.resolve(&previous.uri)?.delete()?;
            }
        }
        receipt.history = history.finish()?;
        Ok(receipt)
    }
}

impl Merge {
    fn keep(&self, history: &mut Output, removed: &Removed, deleted_at: &DeletedAt) -> Result<()> {
        let times = each_id(&removed.deleted)?.filter_map(|id| deleted_at.get(id).copied());
        history::record(history, &removed.deleted, Change::Deleted, times)?;
        self.replaced_at.map_or(Ok(()), |time| {
            history::record(
                history,
                &removed.replaced,
                Change::Replaced,
                std::iter::repeat(time),
            )
        })
    }
}

type DeletedAt = HashMap<String, i64>;

/// A delta in memory.
pub(super) struct Loaded {
    pub upserts: Vec<RecordBatch>,
    deleted_at: DeletedAt,
}

impl Loaded {
    pub fn read(stores: &Stores, delta: &Delta) -> Result<Self> {
        let mut loaded = Self {
            upserts: Vec::new(),
            deleted_at: DeletedAt::new(),
        };
        for extent in &delta.upserts {
            loaded.upserts.extend(batches(stores, extent)?);
        }
        for extent in &delta.deletes {
            for batch in batches(stores, extent)? {
                for (id, &time) in each_id(&batch)?.zip(deletion_times(&batch)?) {
                    let earliest = loaded.deleted_at.entry_ref(id).or_insert(time);
                    *earliest = time.min(*earliest);
                }
            }
        }
        Ok(loaded)
    }

    pub fn into_changes(self, schema: &SchemaRef) -> Result<(Changes, DeletedAt)> {
        let upserts = self
            .upserts
            .into_iter()
            .map(|batch| conform(&batch, schema));
        let upserts = upserts.collect::<Result<Vec<_>>>()?;
        let changes = Changes::new(schema.clone(), ID, &upserts, self.deleted_at.keys())?;
        Ok((changes, self.deleted_at))
    }

    /// Gives the upserts the file's values in the columns that the org no longer shows.
    pub fn carry_over(&mut self, input: &Input, file: &DataFile, schema: &SchemaRef) -> Result<()> {
        let Some(fetched) = self.upserts.first().map(RecordBatch::schema) else {
            return Ok(());
        };
        if fetched.fields().len() == schema.fields().len() {
            return Ok(());
        }
        let kept = select(schema, |name| {
            name == ID || fetched.column_with_name(name).is_none()
        });
        let keys = self
            .upserts
            .iter()
            .map(each_id)
            .collect::<Result<Vec<_>>>()?;
        let keys = Changes::new(id_schema(), ID, &[], keys.into_iter().flatten())?;
        let found = file.find(&keys).map_err(|error| input.blame(error))?;
        let positions: Vec<u64> = found.into_iter().map(|(position, _)| position).collect();
        let mut old = Vec::new();
        input.scan(file, &kept, Some(&positions), |batch| {
            old.push(batch);
            Ok(())
        })?;

        let mut places = HashMap::new();
        for (number, batch) in old.iter().enumerate() {
            places.extend(
                each_id(batch)?
                    .enumerate()
                    .map(|(row, id)| (id, (number, row))),
            );
        }
        let null_row = (old.len(), 0);
        for batch in &mut self.upserts {
            let picks = each_id(batch)?.map(|id| places.get(id).copied().unwrap_or(null_row));
            let picks: Vec<_> = picks.collect();
            let mut columns = conform(batch, schema)?.columns().to_vec();
            for (index, field) in kept
                .fields()
                .iter()
                .enumerate()
                .filter(|(_, field)| field.name() != ID)
            {
                let null = new_null_array(field.data_type(), 1);
                let sources = old.iter().map(|batch| batch.column(index).as_ref());
                let sources: Vec<&dyn Array> = sources.chain([null.as_ref()]).collect();
                let place = schema.index_of(field.name()).map_err(Error::failed)?;
                columns[place] = interleave(&sources, &picks).map_err(Error::failed)?;
            }
            *batch = RecordBatch::try_new(Arc::clone(schema), columns).map_err(Error::failed)?;
        }
        Ok(())
    }
}
