//! Writes container files, from batches and from the encoded rows of other files.

use std::{io::Write, mem, sync::Arc};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use howdah_core::Result;

use super::{
    AvroFile,
    container::{SYNC_BYTES, header},
    decode::{RowDecoder, check_consumed, read_key, skip_fields},
    encode::RowEncoder,
    schema::{Layout, layouts},
};
use crate::{
    Codec, Format, WriteOptions,
    changes::Action,
    codec::block::Compressor,
    column::Cells,
    evolve::Projection,
    io::Output,
    merge::{Edit, Merge, Selection},
    varint,
};

/// Java's default, which leaves a block within one Snappy window.
const BLOCK_BYTES: usize = 64_000;
/// A merge joins a smaller block to its neighbour.
const MIN_BLOCK_BYTES: usize = BLOCK_BYTES / 4;

pub struct AvroWriter<W: Write> {
    schema: SchemaRef,
    layouts: Vec<Layout>,
    codec: Codec,
    encoder: RowEncoder,
    blocks: BlockWriter<W>,
}

impl<W: Write> AvroWriter<W> {
    pub fn new(mut out: Output<W>, schema: &SchemaRef, options: &WriteOptions) -> Result<Self> {
        let sync = uuid::Uuid::new_v4().into_bytes();
        out.write(&header(schema, options, &sync)?)?;
        Ok(Self {
            schema: schema.clone(),
            layouts: layouts(schema)?,
            codec: options.codec,
            encoder: RowEncoder::default(),
            blocks: BlockWriter {
                out,
                sync,
                compressor: Compressor::new(options.codec, Format::Avro)?,
                pending: Vec::new(),
                pending_rows: 0,
                rows: 0,
            },
        })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let columns = Cells::of_batch(batch)?;
        self.encoder
            .encode(&self.layouts, &columns, 0..batch.num_rows(), |row| {
                self.blocks.push(row, 1);
                self.blocks.flush_from(BLOCK_BYTES)
            })
    }

    pub fn bytes_written(&self) -> u64 {
        self.blocks.out.offset() + self.blocks.pending.len() as u64
    }

    pub fn rows(&self) -> u64 {
        self.blocks.rows
    }

    pub fn finish(mut self) -> Result<Output<W>> {
        self.blocks.flush_from(1)?;
        Ok(self.blocks.out)
    }

    /// Whether the rows of `file` are encoded exactly as this writer would encode them.
    pub fn can_copy(&self, file: &AvroFile) -> bool {
        let mut fields = self.schema.fields().iter().zip(file.schema.fields());
        self.layouts == file.layouts
            && fields
                .all(|(ours, its)| (ours.name(), ours.data_type()) == (its.name(), its.data_type()))
    }

    pub fn merge(&mut self, file: &Arc<AvroFile>, merge: &mut Merge) -> Result<()> {
        let upserts = merge.upserts()?;
        let mut old = OldRows::new(file, &self.schema)?;
        let (mut plain, mut starts) = (Vec::new(), Vec::new());
        let mut blocks = file.container.blocks();
        while let Some(block) = blocks.next()? {
            file.container.unpack(&block, &mut plain)?;
            let keyed = index_rows(
                &plain,
                block.rows,
                &self.layouts,
                merge.selection,
                &mut starts,
            )?;
            let edits = merge.edits(block.rows, |_| Ok(keyed))?;
            merge.advance(block.rows);

            let is_healthy = |length| length >= MIN_BLOCK_BYTES;
            let pending = self.blocks.pending.len();
            if edits.is_empty()
                && file.container.codec == self.codec
                && is_healthy(plain.len())
                && (pending == 0 || is_healthy(pending))
            {
                self.blocks.pass(&block.packed, block.rows)?;
                continue;
            }
            let mut next = 0;
            for edit in edits {
                self.blocks.push_run(&plain, &starts[next..=edit.row])?;
                old.push(edit, &plain[starts[edit.row]..], merge)?;
                if let Action::Replace(upsert) = edit.action {
                    self.encoder
                        .encode(&self.layouts, &upserts, upsert..upsert + 1, |row| {
                            self.blocks.push(row, 1);
                            self.blocks.flush_from(BLOCK_BYTES)
                        })?;
                }
                next = edit.row + 1;
            }
            self.blocks.push_run(&plain, &starts[next..])?;
        }
        old.report(merge)
    }
}

/// Fills `starts` with the offset of each row and of the end, and returns the edits by key.
fn index_rows(
    plain: &[u8],
    rows: usize,
    layouts: &[Layout],
    selection: Selection,
    starts: &mut Vec<usize>,
) -> Result<Vec<Edit>> {
    let mut edits = Vec::new();
    let mut input = plain;
    starts.clear();
    for row in 0..rows {
        starts.push(plain.len() - input.len());
        match selection {
            Selection::Positions(_) => skip_fields(&mut input, layouts)?,
            Selection::Keys(changes) => {
                let key = read_key(&mut input, layouts, changes.key_column())?;
                edits.extend(
                    key.and_then(|key| changes.action(key))
                        .map(|action| Edit { row, action }),
                );
            }
        }
    }
    starts.push(plain.len());
    check_consumed(input)?;
    Ok(edits)
}

/// Gathers the rows that a merge takes out into batches.
struct OldRows<'a> {
    file: &'a AvroFile,
    projection: Projection,
    decoder: RowDecoder<'a>,
    edits: Vec<Edit>,
}

impl<'a> OldRows<'a> {
    fn new(file: &'a AvroFile, schema: &SchemaRef) -> Result<Self> {
        let projection = Projection::new(&file.schema, schema)?;
        Ok(Self {
            file,
            decoder: RowDecoder::new(file, projection.columns())?,
            projection,
            edits: Vec::new(),
        })
    }

    fn push(&mut self, edit: Edit, mut row: &[u8], merge: &mut Merge) -> Result<()> {
        self.decoder.decode(&mut row)?;
        self.edits.push(edit);
        if self.decoder.is_full(self.projection.batch_rows()) {
            self.report(merge)?;
        }
        Ok(())
    }

    fn report(&mut self, merge: &mut Merge) -> Result<()> {
        let fresh = RowDecoder::new(self.file, self.projection.columns())?;
        let columns = mem::replace(&mut self.decoder, fresh).finish()?;
        let edits = mem::take(&mut self.edits);
        merge.report(&edits, &self.projection.apply(&columns, edits.len())?)
    }
}

struct BlockWriter<W: Write> {
    out: Output<W>,
    sync: [u8; SYNC_BYTES],
    compressor: Compressor,
    pending: Vec<u8>,
    pending_rows: usize,
    rows: u64,
}

impl<W: Write> BlockWriter<W> {
    #[inline]
    fn push(&mut self, encoded: &[u8], rows: usize) {
        self.pending.extend_from_slice(encoded);
        self.pending_rows += rows;
        self.rows += rows as u64;
    }

    /// Adds the rows of `plain` that lie between the first and last of `starts`.
    fn push_run(&mut self, plain: &[u8], mut starts: &[usize]) -> Result<()> {
        while starts.len() > 1 {
            let full_at = starts[0] + BLOCK_BYTES - self.pending.len();
            let rows = starts
                .partition_point(|&start| start < full_at)
                .min(starts.len() - 1);
            self.push(&plain[starts[0]..starts[rows]], rows);
            self.flush_from(BLOCK_BYTES)?;
            starts = &starts[rows..];
        }
        Ok(())
    }

    /// Adds a block that is already compressed.
    fn pass(&mut self, packed: &[u8], rows: usize) -> Result<()> {
        self.flush_from(1)?;
        self.rows += rows as u64;
        write_block(&mut self.out, rows, packed, &self.sync)
    }

    /// Ends the pending block if it holds at least `bytes`.
    #[inline]
    fn flush_from(&mut self, bytes: usize) -> Result<()> {
        if self.pending.len() >= bytes {
            let packed = self.compressor.compress(&self.pending)?;
            write_block(&mut self.out, self.pending_rows, packed, &self.sync)?;
            self.pending.clear();
            self.pending_rows = 0;
        }
        Ok(())
    }
}

pub(super) fn write_block(
    out: &mut Output<impl Write>,
    rows: usize,
    packed: &[u8],
    sync: &[u8],
) -> Result<()> {
    let mut counts = Vec::with_capacity(2 * varint::MAX_LENGTH);
    varint::push_signed(&mut counts, rows as i64);
    varint::push_signed(&mut counts, packed.len() as i64);
    [&counts, packed, sync]
        .into_iter()
        .try_for_each(|bytes| out.write(bytes))
}
