//! Makes one file of several, without decoding their rows.

use std::io::Write;

use arrow_schema::SchemaRef;
use bytes::Bytes;
use howdah_core::Result;

use super::{Encoding, FileFormat, TableWriter};
use crate::{RangeRead, avro::AvroJoiner, io::Output, orc::OrcWriter, parquet::ParquetJoiner};

/// Writes a file from parts that [`TableWriter::for_joining`] made with its schema and encoding.
pub struct Joiner<W: Write>(Inner<W>);

enum Inner<W: Write> {
    Avro(AvroJoiner<W>),
    Parquet(ParquetJoiner<W>),
    Orc(Box<OrcWriter<W>>),
    /// Gzip members and zstd frames may follow each other as lines may.
    Text(Output<W>),
}

impl<W: Write> Joiner<W> {
    pub fn new(out: W, schema: &SchemaRef, encoding: Encoding) -> Result<Self> {
        let empty = || {
            Ok::<_, howdah_core::Error>(Bytes::from(
                TableWriter::new(Vec::new(), schema, encoding, 1 << 20)?.finish()?,
            ))
        };
        Ok(Self(match encoding.format {
            FileFormat::Avro => Inner::Avro(AvroJoiner::new(Output::new(out), empty()?)?),
            FileFormat::Parquet => Inner::Parquet(ParquetJoiner::new(Output::new(out), &empty()?)?),
            FileFormat::Orc => Inner::Orc(Box::new(OrcWriter::new(
                out,
                schema,
                encoding.orc_compression(),
                0,
            )?)),
            FileFormat::Csv | FileFormat::Jsonl => {
                let mut out = Output::new(out);
                out.write(&empty()?)?;
                Inner::Text(out)
            }
        }))
    }

    /// Goes on with text whose header and earlier rows `out` has had already.
    pub fn continuing_text(out: W) -> Self {
        Self(Inner::Text(Output::new(out)))
    }

    pub fn append(&mut self, part: impl RangeRead + 'static) -> Result<()> {
        match &mut self.0 {
            Inner::Avro(avro) => avro.append(Box::new(part)),
            Inner::Parquet(parquet) => parquet.append(&part),
            Inner::Orc(orc) => orc.append(part),
            Inner::Text(out) => out.copy(&part, 0..part.size()),
        }
    }

    /// Returns the output flushed, but not closed.
    pub fn finish(self) -> Result<W> {
        match self.0 {
            Inner::Avro(avro) => avro.finish(),
            Inner::Parquet(parquet) => parquet.finish(),
            Inner::Orc(orc) => Ok(orc.finish()?.out),
            Inner::Text(out) => out.finish(),
        }
    }
}
