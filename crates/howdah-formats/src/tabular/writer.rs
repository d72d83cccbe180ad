//! Writes one file on one thread.

use std::io::Write;

use arrow_array::RecordBatch;
use arrow_avro::{
    compression::CompressionCodec,
    writer::{AvroWriter, WriterBuilder, format::AvroOcfFormat},
};
use arrow_schema::{DataType, Schema, SchemaRef};
use howdah_core::{Error, Result};
use parquet::{
    arrow::{ArrowWriter, arrow_writer::ArrowWriterOptions},
    file::properties::{EnabledStatistics, WriterProperties},
};
use serde::{Deserialize, Serialize};

use super::{FileFormat, reader::with_columns};
use crate::{
    Codec, Format, WriteOptions, Writer,
    codec::GzipWriter,
    column::check_schema,
    convert::to_hive_strings,
    csv,
    io::library_error,
    json,
    orc::{self, OrcWriter},
};

/// Few enough rows of text to stay in the processor's cache on their way out.
const TEXT_ROWS: usize = 2048;

/// How files are to be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Encoding {
    pub format: FileFormat,
    /// For text, `Deflate` is gzip.
    pub codec: Codec,
    /// Of CSV.
    pub delimiter: u8,
}

impl Encoding {
    pub(super) fn orc_compression(self) -> orc::Compression {
        match self.codec {
            Codec::None => orc::Compression::None,
            Codec::Snappy => orc::Compression::Snappy,
            Codec::Deflate => orc::Compression::Zlib,
            Codec::Zstd => orc::Compression::Zstd,
        }
    }
}

pub struct TableWriter<W: Write + Send>(Inner<W>);

enum Inner<W: Write + Send> {
    /// The quicker writer, for flat schemas of the common types.
    Flat(Writer<W>),
    Avro(Box<AvroWriter<W>>),
    Parquet(Box<ArrowWriter<W>>, usize),
    Orc(Box<OrcWriter<W>>),
    Text {
        out: Packed<W>,
        encoding: Encoding,
        text: Vec<u8>,
    },
}

enum Packed<W: Write> {
    Plain(W),
    Gzip(GzipWriter<W>),
    Zstd(zstd::Encoder<'static, W>),
}

/// A newline that can follow text of that compression.
pub fn line_end(codec: Codec) -> Result<Vec<u8>> {
    let mut packed = Packed::new(Vec::new(), codec)?;
    packed.write(b"\n")?;
    packed.finish()
}

impl<W: Write> Packed<W> {
    fn new(out: W, codec: Codec) -> Result<Self> {
        Ok(match codec {
            Codec::None => Self::Plain(out),
            Codec::Deflate => Self::Gzip(GzipWriter::new(out)),
            Codec::Zstd => {
                let mut encoder = zstd::Encoder::new(out, zstd::DEFAULT_COMPRESSION_LEVEL)?;
                encoder.include_checksum(true)?;
                Self::Zstd(encoder)
            }
            Codec::Snappy => {
                return Err(
                    Error::usage("text cannot be written with Snappy").remedy("Use gzip or zstd")
                );
            }
        })
    }

    fn finish(self) -> Result<W> {
        Ok(match self {
            Self::Plain(out) => out,
            Self::Gzip(out) => out.finish()?,
            Self::Zstd(out) => out.finish()?,
        })
    }

    fn write(&mut self, text: &[u8]) -> Result<()> {
        Ok(match self {
            Self::Plain(out) => out.write_all(text),
            Self::Gzip(out) => out.write_all(text),
            Self::Zstd(out) => out.write_all(text),
        }?)
    }
}

impl<W: Write + Send> TableWriter<W> {
    /// Starts a whole file, of the types that [`FileFormat::stored_type`] gives. It buffers at most
    /// about `memory` bytes.
    pub fn new(out: W, schema: &SchemaRef, encoding: Encoding, memory: usize) -> Result<Self> {
        let mut writer = Self::for_joining(out, schema, encoding, memory)?;
        if let (Inner::Text { out, text, .. }, FileFormat::Csv) = (&mut writer.0, encoding.format) {
            csv::write_header(schema, encoding.delimiter, text);
            out.write(text)?;
        }
        Ok(writer)
    }

    /// Starts a part for a [`Joiner`](super::Joiner), which is a whole file but for CSV's header.
    pub fn for_joining(
        out: W,
        schema: &SchemaRef,
        encoding: Encoding,
        memory: usize,
    ) -> Result<Self> {
        // That writer leaves a time of day unmarked in Parquet.
        let has_time = schema
            .fields()
            .iter()
            .any(|field| matches!(field.data_type(), DataType::Time32(_)));
        let is_flat = check_schema(schema).is_ok() && !has_time;
        let group_bytes = (memory / 2).min(128 << 20);
        let flat = |format| WriteOptions {
            codec: encoding.codec,
            memory: group_bytes,
            ..WriteOptions::new(format)
        };
        Ok(Self(match encoding.format {
            FileFormat::Avro if is_flat => {
                Inner::Flat(Writer::new(out, schema.clone(), &flat(Format::Avro))?)
            }
            FileFormat::Parquet if is_flat => {
                Inner::Flat(Writer::new(out, schema.clone(), &flat(Format::Parquet))?)
            }
            FileFormat::Avro => Inner::Avro(Box::new(avro(out, schema, encoding.codec)?)),
            FileFormat::Parquet => {
                Inner::Parquet(Box::new(parquet(out, schema, encoding.codec)?), group_bytes)
            }
            FileFormat::Orc => Inner::Orc(Box::new(OrcWriter::new(
                out,
                schema,
                encoding.orc_compression(),
                group_bytes,
            )?)),
            FileFormat::Csv | FileFormat::Jsonl => {
                let out = Packed::new(out, encoding.codec)?;
                Inner::Text {
                    out,
                    encoding,
                    text: Vec::new(),
                }
            }
        }))
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        match &mut self.0 {
            _ if batch.num_rows() == 0 => Ok(()),
            Inner::Flat(writer) => writer.write(batch),
            Inner::Avro(writer) => writer.write(batch).map_err(library_error),
            Inner::Parquet(writer, group_bytes) => {
                writer.write(batch).map_err(library_error)?;
                if writer.memory_size() >= *group_bytes {
                    writer.flush().map_err(library_error)?;
                }
                Ok(())
            }
            Inner::Orc(writer) => {
                writer.write(&with_columns(batch, |_, column| to_hive_strings(column))?)
            }
            Inner::Text {
                out,
                encoding,
                text,
            } => {
                for first in (0..batch.num_rows()).step_by(TEXT_ROWS) {
                    let rows = batch.slice(first, TEXT_ROWS.min(batch.num_rows() - first));
                    text.clear();
                    match encoding.format {
                        FileFormat::Csv => csv::write_rows(&rows, encoding.delimiter, text)?,
                        _ => json::write_rows(&rows, text)?,
                    }
                    out.write(text)?;
                }
                Ok(())
            }
        }
    }

    /// Returns the output flushed, but not closed.
    pub fn finish(self) -> Result<W> {
        match self.0 {
            Inner::Flat(writer) => Ok(writer.finish()?.out),
            Inner::Avro(mut writer) => {
                writer.finish().map_err(library_error)?;
                Ok(writer.into_inner())
            }
            Inner::Parquet(writer, _) => writer.into_inner().map_err(library_error),
            Inner::Orc(writer) => Ok(writer.finish()?.out),
            Inner::Text { out, .. } => out.finish(),
        }
    }
}

fn avro<W: Write>(out: W, schema: &Schema, codec: Codec) -> Result<AvroWriter<W>> {
    let codec = match codec {
        Codec::None => None,
        Codec::Snappy => Some(CompressionCodec::Snappy),
        Codec::Deflate => Some(CompressionCodec::Deflate),
        Codec::Zstd => Some(CompressionCodec::ZStandard),
    };
    let builder = WriterBuilder::new(schema.clone()).with_compression(codec);
    builder
        .build::<_, AvroOcfFormat>(out)
        .map_err(library_error)
}

/// With no page index, so that a row group is all in one range and can be moved.
fn parquet<W: Write + Send>(out: W, schema: &SchemaRef, codec: Codec) -> Result<ArrowWriter<W>> {
    let properties = WriterProperties::builder()
        .set_compression(crate::parquet::compression(codec))
        .set_coerce_types(true)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true);
    let options = ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_skip_arrow_metadata(true);
    ArrowWriter::try_new_with_options(out, schema.clone(), options).map_err(library_error)
}
