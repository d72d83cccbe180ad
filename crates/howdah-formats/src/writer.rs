//! Writes a file of either format.

use std::io::Write;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use howdah_core::{Error, Result};

use crate::{
    Changes, DataFile, Format, Merged, Removed, WriteOptions,
    avro::AvroWriter,
    column::{check_batch, check_schema},
    file::Reader,
    io::Output,
    merge::{Merge, Selection, check_ascending},
    parquet::ParquetWriter,
};

enum Inner<W: Write> {
    Avro(Box<AvroWriter<W>>),
    Parquet(Box<ParquetWriter<W>>),
}

/// Writes batches, and the rows of other files, into one new file.
///
/// Rows keep their order, except that a merge may move those of a small Parquet row group.
pub struct Writer<W: Write> {
    inner: Inner<W>,
    schema: SchemaRef,
    /// An error can leave half a block behind, so the file must never be finished.
    failed: bool,
}

pub struct Finished<W> {
    /// Flushed, but not closed or synced.
    pub out: W,
    pub rows: u64,
    pub bytes: u64,
}

impl<W: Write> Writer<W> {
    pub fn new(out: W, schema: SchemaRef, options: &WriteOptions) -> Result<Self> {
        check_schema(&schema)?;
        let out = Output::new(out);
        let inner = match options.format {
            Format::Avro => Inner::Avro(Box::new(AvroWriter::new(out, &schema, options)?)),
            Format::Parquet => Inner::Parquet(Box::new(ParquetWriter::new(out, &schema, options)?)),
        };
        Ok(Self {
            inner,
            schema,
            failed: false,
        })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.attempt(|writer| writer.append(batch))
    }

    /// Copies `file` with `changes` applied to the rows that it holds, and passes the old rows to
    /// `on_removed`. Upserts of other keys are left to [`Changes::inserts`].
    ///
    /// A file of another format or schema is decoded, and its columns that this writer's schema
    /// lacks are left out.
    pub fn merge(
        &mut self,
        file: &DataFile,
        changes: &Changes,
        on_removed: &mut dyn FnMut(Removed) -> Result<()>,
    ) -> Result<Merged> {
        self.attempt(|writer| {
            check_batch(&writer.schema, changes.upserts())?;
            file.key_column(changes)?;
            writer.rewrite(file, Merge::new(Selection::Keys(changes), on_removed))
        })
    }

    /// Copies every row of `file`.
    pub fn copy(&mut self, file: &DataFile) -> Result<()> {
        self.copy_without(file, &[], &mut |_| Ok(())).map(drop)
    }

    /// Copies `file`, except for the rows at the ascending `positions`, which count as deleted.
    pub fn copy_without(
        &mut self,
        file: &DataFile,
        positions: &[u64],
        on_removed: &mut dyn FnMut(Removed) -> Result<()>,
    ) -> Result<Merged> {
        self.attempt(|writer| {
            check_ascending(positions)?;
            writer.rewrite(
                file,
                Merge::new(Selection::Positions(positions), on_removed),
            )
        })
    }

    /// The size of the file so far, with an estimate for what is still buffered.
    pub fn bytes_written(&self) -> u64 {
        match &self.inner {
            Inner::Avro(avro) => avro.bytes_written(),
            Inner::Parquet(parquet) => parquet.bytes_written(),
        }
    }

    pub fn rows(&self) -> u64 {
        match &self.inner {
            Inner::Avro(avro) => avro.rows(),
            Inner::Parquet(parquet) => parquet.rows(),
        }
    }

    pub fn finish(mut self) -> Result<Finished<W>> {
        let rows = self.attempt(|writer| Ok(writer.rows()))?;
        let out = match self.inner {
            Inner::Avro(avro) => avro.finish()?,
            Inner::Parquet(parquet) => parquet.finish()?,
        };
        Ok(Finished {
            rows,
            bytes: out.offset(),
            out: out.finish()?,
        })
    }

    fn attempt<T>(&mut self, step: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.failed {
            return Err(Error::failed(
                "the file is incomplete, because an earlier write failed",
            ));
        }
        step(self).inspect_err(|_| self.failed = true)
    }

    fn append(&mut self, batch: &RecordBatch) -> Result<()> {
        check_batch(&self.schema, batch)?;
        match &mut self.inner {
            Inner::Avro(avro) => avro.write(batch),
            Inner::Parquet(parquet) => parquet.write(batch),
        }
    }

    fn rewrite(&mut self, file: &DataFile, mut merge: Merge) -> Result<Merged> {
        match (&mut self.inner, &file.reader) {
            (Inner::Avro(avro), Reader::Avro(file)) if avro.can_copy(file) => {
                avro.merge(file, &mut merge)?
            }
            (Inner::Parquet(parquet), Reader::Parquet(file)) if parquet.can_copy(file) => {
                parquet.merge(file, &mut merge)?
            }
            _ => {
                for batch in file.read(&self.schema)? {
                    self.append(&merge.apply(batch?)?)?;
                }
            }
        }
        merge.finish()
    }
}
