//! Writing data files of a chosen size into the staging folder.

use std::{io, sync::Arc};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use howdah_core::Result;
use howdah_formats::{Codec, Format, WriteOptions, Writer, avro};
use howdah_store::{FileWriter, Location, Origin, Stores};
use serde::{Deserialize, Serialize};

use super::{
    MIB, conform,
    id_index::{INDEX_MEMORY, IdCollector, IdSummary, MOST_ROWS},
};

const NAME_PREFIX: &str = "part-";

/// One data file in a dataset's manifest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileEntry {
    pub name: String,
    pub bytes: u64,
    pub origin: Origin,
    /// Missing until a file that was found in the folder has been read once.
    pub ids: Option<IdSummary>,
    /// Its rows when it was closed as full. A writer only estimates its size, and may stop short.
    #[serde(default)]
    pub capacity: Option<u64>,
}

impl FileEntry {
    pub fn rows(&self) -> u64 {
        self.ids.as_ref().map_or(0, |ids| ids.rows)
    }

    pub fn index(&self) -> Option<&str> {
        self.ids.as_ref()?.index.as_deref()
    }

    /// Whether it is worth joining with others.
    pub fn is_small(&self, file_size: u64) -> bool {
        self.bytes < file_size / 2 && self.rows() < self.capacity.unwrap_or(MOST_ROWS) / 2
    }
}

pub fn rows_of(files: &[FileEntry]) -> u64 {
    files.iter().map(FileEntry::rows).sum()
}

pub fn bytes_of(files: &[FileEntry]) -> u64 {
    files.iter().map(|file| file.bytes).sum()
}

/// Whether howdah would have chosen this name. Spark's `part-00000-...` is not one of them.
pub fn is_own_name(name: &str) -> bool {
    let unique = name
        .strip_prefix(NAME_PREFIX)
        .and_then(|rest| rest.split_once('.'));
    unique.is_some_and(|(unique, _)| {
        unique.len() == 32 && unique.bytes().all(|digit| digit.is_ascii_hexdigit())
    })
}

/// Where and how a task writes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Target {
    pub folder: String,
    /// In Avro's notation, for either format.
    pub schema: String,
    pub format: Format,
    pub codec: Codec,
    pub file_size: u64,
    pub row_group: u64,
    /// What the store holds for each open file.
    pub store_memory: u64,
    /// Files of this size or more get an index of their Ids.
    pub index_from: Option<u64>,
    /// Only measure the files, for a dry run.
    pub discard: bool,
}

impl Target {
    pub fn schema(&self) -> Result<SchemaRef> {
        avro::schema_from_json(&self.schema).map(Arc::new)
    }

    fn options(&self) -> WriteOptions {
        WriteOptions {
            codec: self.codec,
            memory: self.row_group.min((self.file_size / 3).max(MIB)) as usize,
            ..WriteOptions::new(self.format)
        }
    }

    /// What one open file holds.
    pub fn memory(&self) -> u64 {
        self.options().peak_memory() as u64 + self.store_memory
    }

    /// What an [`Output`] holds. It reads no row group, which leaves room for its index.
    pub fn output_memory(&self) -> u64 {
        match self.format {
            Format::Avro => self.memory() + INDEX_MEMORY,
            Format::Parquet => self.memory() + INDEX_MEMORY.saturating_sub(self.row_group / 2),
        }
    }

    pub fn create(&self, stores: &Stores, schema: &SchemaRef) -> Result<NewFile> {
        let unique = uuid::Uuid::new_v4().simple();
        let name = format!("{NAME_PREFIX}{unique}.{}", self.format.extension());
        let location = stores.resolve(&self.folder)?.join(name);
        let out = if self.discard {
            Box::new(io::sink())
        } else {
            location.create()?
        };
        let writer = Writer::new(out, schema.clone(), &self.options())?;
        Ok(NewFile { location, writer })
    }
}

pub struct NewFile {
    pub location: Location,
    pub writer: Writer<Box<dyn FileWriter>>,
}

impl NewFile {
    /// `ids` must cover the Ids that were written.
    pub fn finish(self, ids: IdSummary) -> Result<FileEntry> {
        let finished = self.writer.finish()?;
        finished.out.finish()?;
        Ok(FileEntry {
            name: self.location.name().to_owned(),
            bytes: finished.bytes,
            origin: Origin::Own,
            capacity: None,
            ids: Some(IdSummary {
                rows: finished.rows,
                ..ids
            }),
        })
    }
}

/// Writes rows in order, to as many files as they need.
pub struct Output<'a> {
    target: &'a Target,
    stores: &'a Stores,
    schema: SchemaRef,
    open: Option<(NewFile, IdCollector)>,
    done: Vec<FileEntry>,
}

impl<'a> Output<'a> {
    pub fn new(target: &'a Target, stores: &'a Stores) -> Result<Self> {
        Ok(Self {
            target,
            stores,
            schema: target.schema()?,
            open: None,
            done: Vec::new(),
        })
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// Columns that the batch lacks are null.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        // A file ends a sixteenth early, so that the last slice and later edits fit in its HDFS block.
        let margin = self.target.file_size / 16;
        let slices = (batch.get_array_memory_size() as u64).div_ceil(margin.max(1024));
        let step = batch.num_rows().div_ceil(slices.max(1) as usize).max(1);
        let batch = conform(batch, &self.schema)?;
        for start in (0..batch.num_rows()).step_by(step) {
            let slice = batch.slice(start, step.min(batch.num_rows() - start));
            let (file, ids) = match &mut self.open {
                Some(open) => open,
                none => none.insert((
                    self.target.create(self.stores, &self.schema)?,
                    IdCollector::new(),
                )),
            };
            file.writer.write(&slice)?;
            ids.add(&slice)?;
            if file.writer.bytes_written() >= self.target.file_size - margin
                || file.writer.rows() >= MOST_ROWS / 16 * 15
            {
                self.close(true)?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<FileEntry>> {
        self.close(false)?;
        Ok(self.done)
    }

    fn close(&mut self, is_full: bool) -> Result<()> {
        let Some((file, ids)) = self.open.take() else {
            return Ok(());
        };
        let is_large = |from| file.writer.bytes_written() >= from;
        let indexed = !self.target.discard && self.target.index_from.is_some_and(is_large);
        let ids = ids.finish(indexed.then(|| file.location.parent()).as_ref())?;
        let capacity = is_full.then_some(ids.rows);
        self.done.push(FileEntry {
            capacity,
            ..file.finish(ids)?
        });
        Ok(())
    }
}
