//! Avro files of a table.

use std::{
    collections::HashMap,
    io::{self, BufWriter, Write},
    sync::Arc,
};

use arrow_array::RecordBatch;
use arrow_avro::{
    compression::CompressionCodec,
    reader::ReaderBuilder,
    schema::{AvroSchema, SCHEMA_METADATA_KEY, SchemaStore},
    writer::{AvroWriter, WriterBuilder, format::AvroOcfFormat},
};
use arrow_schema::{Schema, SchemaRef};
use howdah_core::{Error, Result};
use howdah_formats::{
    library_error,
    tabular::{FileFormat, TypedFile, WRITER_ZONE},
};
use howdah_store::FileWriter;

use super::{Input, Matching, RowStream, TableFile, exported};
use crate::{Table, avro_schema};

pub fn read(input: Input, table: &Table, wanted: &[usize]) -> Result<RowStream> {
    let file = TypedFile::open(input.clone(), FileFormat::Avro)?;
    Ok(match_columns(&file.schema(), table, wanted)?.stream(file, input, table))
}

fn match_columns(stored: &Schema, table: &Table, wanted: &[usize]) -> Result<Matching> {
    let matching = Matching::of_schema(stored, table, wanted, false)?;
    let declared = table
        .avro_schema()
        .map(avro_schema::fields)
        .transpose()?
        .unwrap_or_default();
    let absent = wanted
        .iter()
        .zip(&matching.places)
        .filter(|(_, place)| place.is_none());
    match absent
        .filter_map(|(index, _)| declared.get(*index))
        .find(|field| !field["default"].is_null() || !field["aliases"].is_null())
    {
        Some(field) => Err(Error::bad_data(format!(
            "the file lacks {}, and defaults other than null and aliases are not supported",
            field["name"]
        ))),
        None => Ok(matching),
    }
}

struct Writer {
    writer: AvroWriter<BufWriter<InUtc>>,
    schema: SchemaRef,
}

/// Names UTC as the writer's zone, without which Hive moves each timestamp to its own. The library
/// takes no metadata, but that is a map of any number of blocks, so this adds one after the magic.
struct InUtc {
    out: Box<dyn FileWriter>,
    written: usize,
}

impl Write for InUtc {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        const MAGIC_BYTES: usize = 4;
        if self.written == MAGIC_BYTES {
            return self.out.write(bytes);
        }
        let taken = self
            .out
            .write(&bytes[..bytes.len().min(MAGIC_BYTES - self.written)])?;
        self.written += taken;
        if self.written == MAGIC_BYTES {
            // One entry, and each string after its length; Avro doubles all three numbers.
            let key = [&[2, 2 * WRITER_ZONE.len() as u8], WRITER_ZONE.as_bytes()].concat();
            self.out.write_all(&[&key[..], b"\x06UTC"].concat())?;
        }
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

pub fn create(table: &Table, out: Box<dyn FileWriter>) -> Result<Box<dyn TableFile>> {
    let declared = avro_schema::of_columns(&table.columns)?;
    let json = table.avro_schema().map_or(declared, str::to_owned);
    // A decoder is the library's one way from an Avro schema to the Arrow types that it writes from.
    let mut store = SchemaStore::new();
    let fingerprint = store
        .register(AvroSchema::new(json.clone()))
        .map_err(Error::usage)?;
    let decoder = ReaderBuilder::new()
        .with_writer_schema_store(store)
        .with_active_fingerprint(fingerprint)
        .build_decoder()
        .map_err(Error::usage)?;
    let schema = Schema::new_with_metadata(
        decoder.schema().fields().clone(),
        HashMap::from([(SCHEMA_METADATA_KEY.to_owned(), json)]),
    );
    let builder =
        WriterBuilder::new(schema.clone()).with_compression(Some(CompressionCodec::Snappy));
    let writer = builder
        .build::<_, AvroOcfFormat>(BufWriter::with_capacity(1 << 20, InUtc { out, written: 0 }))
        .map_err(library_error)?;
    Ok(Box::new(Writer {
        writer,
        schema: Arc::new(schema),
    }))
}

impl TableFile for Writer {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.writer
            .write(&exported(batch, &self.schema)?)
            .map_err(library_error)
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.writer.finish().map_err(library_error)?;
        self.writer
            .into_inner()
            .into_inner()
            .map_err(|error| error.into_error())?
            .out
            .finish()
    }
}
