//! Reads a container file of any schema, a range at a time, and joins such files.

use std::{
    io::{self, BufRead, Read, Write},
    ops::Range,
    sync::Arc,
};

use arrow_avro::reader::ReaderBuilder;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use bytes::Bytes;
use howdah_core::{Error, Result};
use serde_json::Value;

use super::{
    AvroFile,
    container::{Blocks, Container, SYNC_BYTES, header_of},
    writer::write_block,
};
use crate::{
    Batches, RangeRead,
    evolve::Projection,
    hive_text::TIMESTAMP,
    io::{Output, guarded},
    nested::map_leaves,
    tabular::WRITER_ZONE,
};

const UNIT_BYTES: u64 = 8 << 20;

pub struct AvroScan {
    container: Arc<Container>,
    schema: SchemaRef,
    decoder: Decoder,
}

enum Decoder {
    /// The quicker one, for flat records of the common types.
    Flat(Arc<AvroFile>),
    /// The library is given this header, then blocks that are already checked and decompressed.
    Library(Vec<u8>),
}

impl AvroScan {
    pub fn open(source: Box<dyn RangeRead>) -> Result<Self> {
        let container = Arc::new(Container::open(source, Bytes::new())?);
        let (schema, decoder) = match AvroFile::of(container.clone()) {
            Ok(file) => (file.schema.clone(), Decoder::Flat(Arc::new(file))),
            Err(_) => {
                let mut json = serde_json::from_str(container.schema()?).map_err(|error| {
                    Error::bad_data(format!("the Avro schema is not JSON: {error}"))
                })?;
                keep_uuids_as_strings(&mut json);
                let header = header_of(&[["avro.schema", &json.to_string()]], &[0; SYNC_BYTES]);
                let schema = guarded(|| ReaderBuilder::new().build(&header[..]))?.schema();
                (schema, Decoder::Library(header))
            }
        };
        Ok(Self {
            container,
            schema,
            decoder,
        })
    }

    /// Hive means its timestamps as a wall clock.
    pub fn schema(&self) -> SchemaRef {
        let meant = |leaf: &DataType| match leaf {
            DataType::Timestamp(..) if self.writer_zone().is_some() => TIMESTAMP,
            other => other.clone(),
        };
        let fields = self.schema.fields().iter();
        let fields = fields
            .map(|field| Field::clone(field).with_data_type(map_leaves(field.data_type(), &meant)));
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    }

    pub fn writer_zone(&self) -> Option<&str> {
        self.container.entries.get(WRITER_ZONE).map(String::as_str)
    }

    pub fn units(&self) -> Vec<Range<u64>> {
        let size = self.container.size();
        let starts = (0..size).step_by(UNIT_BYTES as usize);
        starts
            .map(|start| start..size.min(start + UNIT_BYTES))
            .collect()
    }

    pub fn read(&self, unit: usize, columns: &[usize]) -> Result<Batches> {
        let start = unit as u64 * UNIT_BYTES;
        let blocks = self.container.blocks_within(start..start + UNIT_BYTES)?;
        let header = match &self.decoder {
            Decoder::Library(header) => header,
            Decoder::Flat(file) => {
                let wanted = Arc::new(self.schema.project(columns).map_err(Error::failed)?);
                return Ok(file.read_blocks(blocks, Projection::new(&self.schema, &wanted)?, None));
            }
        };
        let input = PlainBlocks {
            container: self.container.clone(),
            blocks,
            at_hand: io::Cursor::new(header.clone()),
        };
        let mut reader = guarded(|| ReaderBuilder::new().with_batch_size(2048).build(input))?;
        let columns = columns.to_vec();
        Ok(Batches::new(std::iter::from_fn(move || {
            guarded(|| {
                reader
                    .next()
                    .map(|batch| batch?.project(&columns))
                    .transpose()
            })
            .transpose()
        })))
    }
}

/// The library would turn them into 16 bytes.
fn keep_uuids_as_strings(schema: &mut Value) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(keep_uuids_as_strings),
        Value::Object(object) => {
            object.retain(|key, value| key != "logicalType" || value != "uuid");
            object.values_mut().for_each(keep_uuids_as_strings);
        }
        _ => {}
    }
}

struct PlainBlocks {
    container: Arc<Container>,
    blocks: Blocks,
    at_hand: io::Cursor<Vec<u8>>,
}

impl BufRead for PlainBlocks {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.at_hand.fill_buf()?.is_empty()
            && let Some(block) = self.blocks.next()?
        {
            let (mut plain, mut framed) = (Vec::new(), Output::new(Vec::new()));
            self.container.unpack(&block, &mut plain)?;
            write_block(&mut framed, block.rows, &plain, &[0; SYNC_BYTES])?;
            self.at_hand = io::Cursor::new(framed.finish()?);
        }
        self.at_hand.fill_buf()
    }

    fn consume(&mut self, amount: usize) {
        self.at_hand.consume(amount);
    }
}

impl Read for PlainBlocks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.at_hand.read(buffer)
    }
}

pub struct AvroJoiner<W: Write> {
    out: Output<W>,
    sync: Bytes,
}

impl<W: Write> AvroJoiner<W> {
    /// `header` is a file with no blocks, so it ends in its sync marker.
    pub fn new(mut out: Output<W>, header: Bytes) -> Result<Self> {
        out.write(&header)?;
        Ok(Self {
            out,
            sync: header.slice(header.len() - SYNC_BYTES..),
        })
    }

    pub fn append(&mut self, part: Box<dyn RangeRead>) -> Result<()> {
        let mut blocks = Arc::new(Container::open(part, Bytes::new())?).blocks();
        while let Some(block) = blocks.next()? {
            write_block(&mut self.out, block.rows, &block.packed, &self.sync)?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<W> {
        self.out.finish()
    }
}
