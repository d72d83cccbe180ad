//! Writing a file, stripe by stripe.

use std::{cell::RefCell, io::Write, sync::Arc};

use arrow_array::{ArrayRef, RecordBatch, StructArray};
use arrow_schema::{DataType, Schema};
use howdah_core::{Error, Result};
use prost::Message;

use super::{
    Compression, OrcFile,
    chunks::{Chunker, WRITTEN_CHUNK},
    column_writer::ColumnWriter,
    facts::is_timestamp,
    proto::{
        self, Bounds, Footer, Metadata, PostScript, Statistics, StreamInformation, StripeFooter,
        StripeInformation, StripeStatistics,
    },
    types::{Column, flatten},
};
use crate::{
    Finished, RangeRead,
    hive_text::{HiveType, TIMESTAMP},
    io::Output,
    nested::map_leaves,
};

/// Tells readers that the columns have real names, and that none of the known bugs before it apply.
const WRITER_VERSION: u32 = 6;

/// Writes format 0.12, with timestamps in UTC and proleptic dates. It writes no row index.
pub struct OrcWriter<W: Write> {
    out: Output<W>,
    row_type: DataType,
    root: ColumnWriter,
    compression: Compression,
    chunker: Chunker,
    stripe_bytes: usize,
    stripe_rows: u64,
    footer: Footer,
    metadata: Metadata,
}

impl<W: Write> OrcWriter<W> {
    /// A stripe ends once it holds `stripe_bytes` in memory; the writer's peak is about twice that.
    /// A type that ORC lacks is refused before anything is written.
    pub fn new(
        out: W,
        schema: &Schema,
        compression: Compression,
        stripe_bytes: usize,
    ) -> Result<Self> {
        let members = schema.fields().iter().map(|field| {
            let member = HiveType::of(field)?;
            flatten(&member, &mut Vec::new()).map_err(|error| error.context(field.name()))?;
            Ok((field.name().clone(), member))
        });
        let row_type = HiveType::Struct(members.collect::<Result<_>>()?);
        let software = concat!("howdah ", env!("CARGO_PKG_VERSION")).to_owned();
        let mut footer = Footer {
            header_length: 3,
            calendar: proto::PROLEPTIC_GREGORIAN,
            software,
            ..Footer::default()
        };
        flatten(&row_type, &mut footer.types)?;
        let timestamps = RefCell::new(
            footer
                .types
                .iter_mut()
                .filter(|stored| is_timestamp(stored)),
        );
        map_leaves(&DataType::Struct(schema.fields().clone()), &|leaf| {
            if as_in_hive(leaf) == TIMESTAMP
                && let Some(stored) = timestamps.borrow_mut().next()
                && let DataType::Timestamp(_, Some(_)) = leaf
            {
                stored.kind = proto::Kind::Instant as i32;
            }
            leaf.clone()
        });
        footer.statistics = vec![Statistics::default(); footer.types.len()];
        let (root, chunker) = (
            ColumnWriter::new(&Column::root(&footer.types)?),
            Chunker::new(compression)?,
        );
        let mut out = Output::new(out);
        out.write(b"ORC")?;
        Ok(Self {
            out,
            row_type: row_type.data_type(),
            root,
            compression,
            chunker,
            stripe_bytes,
            stripe_rows: 0,
            footer,
            metadata: Metadata::default(),
        })
    }

    /// The columns must be in the Arrow form that [`HiveType::field`] gives, or Arrow's timestamps.
    /// Those with a zone are stored as instants.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let rows: ArrayRef = Arc::new(StructArray::from(batch.clone()));
        if !map_leaves(rows.data_type(), &as_in_hive).equals_datatype(&self.row_type) {
            return Err(Error::failed(format!(
                "rows of {} do not fit an ORC file of {}",
                rows.data_type(),
                self.row_type
            )));
        }
        self.root.write(&rows)?;
        self.root.pack(&mut self.chunker)?;
        self.stripe_rows += batch.num_rows() as u64;
        if self.root.buffered() >= self.stripe_bytes {
            self.end_stripe()
        } else {
            Ok(())
        }
    }

    /// Adds the stripes of a file that was written with the same schema and compression.
    pub(crate) fn append(&mut self, part: impl RangeRead + 'static) -> Result<()> {
        self.end_stripe()?;
        let part: Arc<dyn RangeRead> = Arc::new(part);
        let file = OrcFile::open(part.clone())?;
        for (stripe, statistics) in file.footer.stripes.iter().zip(file.statistics()?.stripes) {
            let offset = self.out.offset();
            let end = stripe.offset + stripe.data_length + stripe.footer_length;
            self.out.copy(&part, stripe.offset..end)?;
            self.record(
                StripeInformation {
                    offset,
                    ..stripe.clone()
                },
                statistics,
            );
        }
        Ok(())
    }

    /// The size of the finished stripes.
    pub fn bytes_written(&self) -> u64 {
        self.out.offset()
    }

    pub fn finish(mut self) -> Result<Finished<W>> {
        self.end_stripe()?;
        self.footer.content_length = self.out.offset();
        let postscript = PostScript {
            metadata_length: write_compressed(
                &self.metadata.encode_to_vec(),
                &mut self.chunker,
                &mut self.out,
            )?,
            footer_length: write_compressed(
                &self.footer.encode_to_vec(),
                &mut self.chunker,
                &mut self.out,
            )?,
            compression: self.compression as i32,
            chunk_size: Some(WRITTEN_CHUNK as u64),
            version: vec![0, 12],
            writer_version: WRITER_VERSION,
            magic: "ORC".to_owned(),
        };
        self.out.write(&postscript.encode_to_vec())?;
        self.out.write(&[postscript.encoded_len() as u8])?;
        Ok(Finished {
            rows: self.footer.rows,
            bytes: self.out.offset(),
            out: self.out.finish()?,
        })
    }

    fn end_stripe(&mut self) -> Result<()> {
        let rows = std::mem::take(&mut self.stripe_rows);
        if rows == 0 {
            return Ok(());
        }
        let offset = self.out.offset();
        let mut footer = StripeFooter {
            time_zone: "UTC".to_owned(),
            ..StripeFooter::default()
        };
        let mut statistics = StripeStatistics::default();
        self.root.finish(&mut |column, finished| {
            for (kind, plain) in finished.streams {
                let packed = if kind == proto::DATA {
                    &finished.packed[..]
                } else {
                    &[]
                };
                self.out.write(packed)?;
                let length = packed.len() as u64
                    + write_compressed(&plain, &mut self.chunker, &mut self.out)?;
                footer.streams.push(StreamInformation {
                    kind,
                    column,
                    length,
                });
            }
            footer.encodings.push(finished.encoding);
            statistics.columns.push(finished.statistics);
            Ok(())
        })?;
        let data_length = self.out.offset() - offset;
        let footer_length =
            write_compressed(&footer.encode_to_vec(), &mut self.chunker, &mut self.out)?;
        let stripe = StripeInformation {
            offset,
            index_length: 0,
            data_length,
            footer_length,
            rows,
        };
        self.record(stripe, statistics);
        Ok(())
    }

    fn record(&mut self, stripe: StripeInformation, statistics: StripeStatistics) {
        self.footer.rows += stripe.rows;
        self.footer.stripes.push(stripe);
        for (total, stripe) in self.footer.statistics.iter_mut().zip(&statistics.columns) {
            total.values += stripe.values;
            total.has_null |= stripe.has_null;
            Bounds::widen(&mut total.integers, stripe.integers);
            Bounds::widen(&mut total.dates, stripe.dates);
        }
        self.metadata.stripes.push(statistics);
    }
}

fn as_in_hive(leaf: &DataType) -> DataType {
    match leaf {
        DataType::Timestamp(..) => TIMESTAMP,
        other => other.clone(),
    }
}

/// Returns the compressed length.
fn write_compressed<W: Write>(
    plain: &[u8],
    chunker: &mut Chunker,
    out: &mut Output<W>,
) -> Result<u64> {
    let start = out.offset();
    let mut packed = Vec::new();
    for chunk in plain.chunks(WRITTEN_CHUNK) {
        packed.clear();
        chunker.append(chunk, &mut packed)?;
        out.write(&packed)?;
    }
    Ok(out.offset() - start)
}
