//! Writes Parquet files, from batches and from the row groups of other files.

use std::{io::Write, mem, ops::Range, sync::Arc};

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use howdah_core::{Error, Result, ResultExt};
use parquet::{
    arrow::{ARROW_SCHEMA_META_KEY, ArrowSchemaConverter, encode_arrow_schema},
    file::metadata::{
        ColumnChunkMetaData, FileMetaData, KeyValue, ParquetMetaData, ParquetMetaDataWriter,
        RowGroupMetaData,
    },
    schema::types::SchemaDescPtr,
};

use super::{
    CREATED_BY, LAYOUT, MAGIC, ParquetFile,
    chunk::{Pages, compression},
    encode::{ChunkEncoder, Limits, weight},
    page::Column,
    splice::{ChunkEdits, Splicer},
    stats::Stats,
};
use crate::{
    Changes, Codec, Format, WriteOptions,
    changes::Action,
    codec::block::Compressor,
    column::{Cells, ColumnBuilder, Physical},
    evolve::Projection,
    io::Output,
    merge::{Edit, Merge},
};

const MAX_GROUP_ROWS: usize = 1 << 20;
const MIN_DICTIONARY_MEMORY: usize = 1 << 20;

/// Deletes shrink a row group, and edits can swell it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Size {
    Small,
    Healthy,
    Large,
}

pub struct ParquetWriter<W: Write> {
    out: Output<W>,
    schema: SchemaRef,
    descriptor: SchemaDescPtr,
    metadata: Vec<KeyValue>,
    columns: Vec<Column>,
    codec: Codec,
    compressor: Compressor,
    /// The weight of a full row group.
    group_weight: u64,
    limits: Limits,
    groups: Vec<RowGroupMetaData>,
    has_small_group: bool,
    /// The row group being filled. Spliced row groups overtake it, so that it need not end early.
    encoders: Vec<ChunkEncoder>,
    pending_rows: usize,
}

impl<W: Write> ParquetWriter<W> {
    pub fn new(mut out: Output<W>, schema: &SchemaRef, options: &WriteOptions) -> Result<Self> {
        let column = |field: &Arc<Field>| {
            Ok(Column {
                physical: Physical::of(field)?,
                optional: field.is_nullable(),
            })
        };
        let columns = schema
            .fields()
            .iter()
            .map(column)
            .collect::<Result<Vec<_>>>()?;
        let (descriptor, hint) = describe(schema)?;
        let entries = options
            .metadata
            .iter()
            .map(|(key, value)| KeyValue::new(key.clone(), value.clone()));
        out.write(MAGIC)?;
        Ok(Self {
            out,
            schema: schema.clone(),
            descriptor,
            metadata: entries.chain(hint).collect(),
            limits: Limits::new(options.memory, columns.len()),
            columns,
            codec: options.codec,
            compressor: Compressor::new(options.codec, Format::Parquet)?,
            group_weight: options.memory as u64,
            groups: Vec::new(),
            has_small_group: false,
            encoders: Vec::new(),
            pending_rows: 0,
        })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let columns = Cells::of_batch(batch)?;
        let mut first = 0;
        while first < batch.num_rows() {
            if self.encoders.is_empty() {
                self.encoders.extend(
                    self.columns
                        .iter()
                        .map(|&column| ChunkEncoder::new(column, self.limits)),
                );
            }
            let rows = self.next_step(&columns, first..batch.num_rows());
            for (encoder, cells) in self.encoders.iter_mut().zip(&columns) {
                encoder.write(cells, rows.clone(), &mut self.compressor)?;
            }
            self.pending_rows += rows.len();
            first = rows.end;
            let weight: u64 = self.encoders.iter().map(ChunkEncoder::weight).sum();
            if self.pending_rows == MAX_GROUP_ROWS || weight >= self.group_weight {
                self.end_group()?;
            }
            self.trim_dictionaries()?;
        }
        Ok(())
    }

    /// A dictionary takes several times its entries' weight in memory, so the largest may have to go.
    fn trim_dictionaries(&mut self) -> Result<()> {
        let mut memory: usize = self
            .encoders
            .iter()
            .map(ChunkEncoder::dictionary_memory)
            .sum();
        while memory > (self.group_weight as usize / 2).max(MIN_DICTIONARY_MEMORY)
            && let Some(largest) = self
                .encoders
                .iter_mut()
                .max_by_key(|encoder| encoder.dictionary_memory())
        {
            memory -= largest.dictionary_memory();
            largest.give_up_dictionary(&mut self.compressor)?;
        }
        Ok(())
    }

    /// The first of `rows`, few enough that the row group overshoots its weight only a little.
    fn next_step(&self, columns: &[Cells], rows: Range<usize>) -> Range<usize> {
        let mut count = rows.len().min(MAX_GROUP_ROWS - self.pending_rows).min(8192);
        let bytes = |count| {
            columns
                .iter()
                .map(|cells| cells.bytes(rows.start..rows.start + count) as u64)
                .sum::<u64>()
        };
        while count > 1 && bytes(count) > self.group_weight / 16 {
            count /= 2;
        }
        rows.start..rows.start + count
    }

    fn end_group(&mut self) -> Result<()> {
        let chunks = mem::take(&mut self.encoders)
            .into_iter()
            .zip(self.descriptor.columns())
            .map(|(encoder, column)| {
                encoder.finish(
                    &mut self.out,
                    column.clone(),
                    self.codec,
                    &mut self.compressor,
                )
            })
            .collect::<Result<_>>()?;
        self.pending_rows = 0;
        self.record_group(chunks)
    }

    fn record_group(&mut self, chunks: Vec<ColumnChunkMetaData>) -> Result<()> {
        let Some(first) = chunks.first() else {
            return Ok(());
        };
        let group = RowGroupMetaData::builder(self.descriptor.clone())
            .set_num_rows(first.num_values())
            .set_file_offset(first.byte_range().0 as i64)
            .set_total_byte_size(
                chunks
                    .iter()
                    .map(ColumnChunkMetaData::uncompressed_size)
                    .sum(),
            )
            .set_column_metadata(chunks)
            .build();
        self.groups.push(group.map_err(Error::failed)?);
        Ok(())
    }

    pub fn bytes_written(&self) -> u64 {
        self.out.offset()
            + self
                .encoders
                .iter()
                .map(|encoder| encoder.estimated_bytes() as u64)
                .sum::<u64>()
    }

    pub fn rows(&self) -> u64 {
        self.groups
            .iter()
            .map(|group| group.num_rows() as u64)
            .sum::<u64>()
            + self.pending_rows as u64
    }

    pub fn finish(mut self) -> Result<Output<W>> {
        self.end_group()?;
        let rows = self.rows() as i64;
        let created_by = Some(format!("{CREATED_BY}{LAYOUT}"));
        let entries = Some(self.metadata).filter(|entries| !entries.is_empty());
        let file = FileMetaData::new(1, rows, created_by, entries, self.descriptor, None);
        write_footer(&mut self.out, &ParquetMetaData::new(file, self.groups))?;
        Ok(self.out)
    }

    /// Whether the pages of `file` are laid out as this writer's are.
    pub fn can_copy(&self, file: &ParquetFile) -> bool {
        let shape = |field: &Arc<Field>| {
            (
                field.name().clone(),
                field.data_type().clone(),
                field.is_nullable(),
            )
        };
        let mut chunks = (0..file.groups()).flat_map(|group| file.group(group).columns());
        file.is_ours
            && self
                .schema
                .fields()
                .iter()
                .map(shape)
                .eq(file.schema.fields().iter().map(shape))
            && chunks.all(|chunk| chunk.compression() == compression(self.codec))
    }

    pub fn merge(&mut self, file: &Arc<ParquetFile>, merge: &mut Merge) -> Result<()> {
        let mut splicer = Splicer::new(self.codec, self.limits)?;
        let projection = Projection::new(&file.schema, &self.schema)?;
        for group in 0..file.groups() {
            if !self.splice_group(file, group, merge, &mut splicer)? {
                for batch in file.read_group(group, &projection, None)? {
                    self.write(&merge.apply(batch?)?)?;
                }
            }
        }
        Ok(())
    }

    /// Returns false, with nothing written, for a row group that is better encoded afresh.
    fn splice_group(
        &mut self,
        file: &ParquetFile,
        index: usize,
        merge: &mut Merge,
        splicer: &mut Splicer,
    ) -> Result<bool> {
        let group = file.group(index);
        let rows = group.num_rows() as usize;
        // Most files end in a small row group. One may stay, unless there are rows to join it to.
        let may_be_small =
            index + 1 == file.groups() && self.pending_rows == 0 && !self.has_small_group;
        let size = self.size_of(group);
        if size == Size::Large || (size == Size::Small && !may_be_small) {
            return Ok(false);
        }
        let bytes = file.fetch(index, 0..self.columns.len())?;
        let mut pages = Vec::new();
        for (bytes, field) in bytes.iter().zip(self.schema.fields()) {
            pages.push(Pages::read(bytes, rows).context(format_args!("column {}", field.name()))?);
        }
        let edits = merge.edits(rows, |changes| {
            let key = changes.key_column();
            if !file.may_hold(index, key, changes) {
                return Ok(Vec::new());
            }
            self.find_keys(&pages[key], changes)
        })?;
        if !self.is_worth_splicing(&edits, rows) {
            return Ok(false);
        }

        let upserts = merge.upserts()?;
        let (mut chunks, mut old_columns) = (Vec::new(), Vec::new());
        for (column, (pages, field)) in pages.into_iter().zip(self.schema.fields()).enumerate() {
            let job = ChunkEdits {
                column: self.columns[column],
                metadata: group.column(column),
                pages,
                edits: &edits,
                upserts: upserts.get(column),
            };
            let mut old = ColumnBuilder::new(field)?;
            chunks.push(
                splicer
                    .splice(&job, &mut old, &mut self.out)
                    .context(format_args!("column {}", field.name()))?,
            );
            old_columns.push(old.finish()?);
        }
        self.record_group(chunks)?;
        self.has_small_group |= size == Size::Small;
        merge.advance(rows);
        merge.report(
            &edits,
            &RecordBatch::try_new(self.schema.clone(), old_columns).map_err(Error::bad_data)?,
        )?;
        Ok(true)
    }

    fn size_of(&self, group: &RowGroupMetaData) -> Size {
        let rows = group.num_rows() as u64;
        let weight = (self.columns.iter().zip(group.columns()))
            .map(|(&column, chunk)| weight(column, rows, &Stats::of_chunk(column.physical, chunk)))
            .fold(0, u64::saturating_add);
        if rows > MAX_GROUP_ROWS as u64 || weight > self.group_weight + self.group_weight / 2 {
            Size::Large
        } else if rows < MAX_GROUP_ROWS as u64 / 4 && weight < self.group_weight / 4 {
            Size::Small
        } else {
            Size::Healthy
        }
    }

    /// The old rows are held in one batch, and a row group must not end up empty.
    fn is_worth_splicing(&self, edits: &[Edit], rows: usize) -> bool {
        let deletes = edits
            .iter()
            .filter(|edit| edit.action == Action::Delete)
            .count();
        let old_bytes = edits.len() * self.columns.len() * 8;
        deletes <= rows / 2
            && edits.len() <= rows.div_ceil(4)
            && old_bytes as u64 <= self.group_weight / 4
    }

    fn find_keys(&self, keys: &Pages, changes: &Changes) -> Result<Vec<Edit>> {
        let column = self.columns[changes.key_column()];
        let mut edits = Vec::new();
        keys.scan(
            column,
            self.codec,
            &keys.unpack_dictionary(column, self.codec)?,
            |row, key| {
                if let Some(action) = key.and_then(|key| changes.action(key)) {
                    edits.push(Edit { row, action });
                }
                Ok(true)
            },
        )?;
        Ok(edits)
    }
}

pub(super) fn write_footer(out: &mut Output<impl Write>, metadata: &ParquetMetaData) -> Result<()> {
    let mut footer = Vec::new();
    ParquetMetaDataWriter::new(&mut footer, metadata)
        .finish()
        .map_err(Error::failed)?;
    out.write(&footer)
}

/// The Parquet schema, and an Arrow schema for the footer if that says more.
///
/// Spark refuses a whole file for one column marked as a time of day, so those are plain integers.
fn describe(schema: &Schema) -> Result<(SchemaDescPtr, Option<KeyValue>)> {
    let bare = |field: &Arc<Field>| {
        Field::new(field.name(), field.data_type().clone(), field.is_nullable())
    };
    let stored = |field: &Arc<Field>| match field.data_type() {
        DataType::Time32(_) => bare(field).with_data_type(DataType::Int32),
        _ => bare(field),
    };
    let exact = Schema::new(schema.fields().iter().map(bare).collect::<Vec<_>>());
    let stored = Schema::new(schema.fields().iter().map(stored).collect::<Vec<_>>());
    let hint = (exact != stored)
        .then(|| KeyValue::new(ARROW_SCHEMA_META_KEY.into(), encode_arrow_schema(&exact)));
    let descriptor = ArrowSchemaConverter::new()
        .schema_root("schema")
        .convert(&stored)
        .map_err(Error::failed)?;
    Ok((Arc::new(descriptor), hint))
}
