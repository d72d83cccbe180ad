//! Avro files of a table.

use std::{
    collections::HashMap,
    io::{BufReader, BufWriter},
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
use howdah_formats::DataFile;
use howdah_store::FileWriter;

use super::{Input, Matching, RowStream, TableFile, exported, library_error, shift_to_zone};
use crate::{Table, avro_schema};

pub fn read(input: Input, table: &Table, wanted: &[usize]) -> Result<RowStream> {
    // The quick reader takes flat records of the common types, such as Salesforce's.
    if let Ok(file) = DataFile::open(input.clone()) {
        let matching = match_columns(&file.schema(), table, wanted)?;
        let zone = file.metadata().get("writer.time.zone").cloned();
        let batches = file.read(&Arc::new(
            file.schema()
                .project(&matching.to_read)
                .map_err(Error::failed)?,
        ))?;
        return Ok(Box::new(batches.map(move |batch| {
            shift_to_zone(matching.rows(&batch?), zone.as_deref())
        })));
    }
    let source = BufReader::with_capacity(1 << 20, input.file.open()?);
    let reader = ReaderBuilder::new()
        .with_batch_size(1024)
        .build(source)
        .map_err(library_error)?;
    // The library takes a file that was cut short for one that ends there.
    if input
        .file
        .read_range(input.size.saturating_sub(16)..input.size)?
        != reader.avro_header().sync()
    {
        return Err(Error::bad_data("the file ends in the middle of a block"));
    }
    let matching = match_columns(&reader.schema(), table, wanted)?;
    let zone = reader
        .avro_header()
        .get("writer.time.zone")
        .map(|zone| String::from_utf8_lossy(zone).into_owned());
    Ok(Box::new(reader.map(move |batch| {
        let batch = batch
            .and_then(|batch| batch.project(&matching.to_read))
            .map_err(library_error)?;
        shift_to_zone(matching.rows(&batch), zone.as_deref())
    })))
}

fn match_columns(stored: &Schema, table: &Table, wanted: &[usize]) -> Result<Matching> {
    let names: Vec<&str> = stored
        .fields()
        .iter()
        .map(|field| field.name().as_str())
        .collect();
    let matching = Matching::new(&names, table, wanted, false)?;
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
    writer: AvroWriter<BufWriter<Box<dyn FileWriter>>>,
    schema: SchemaRef,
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
        .build::<_, AvroOcfFormat>(BufWriter::with_capacity(1 << 20, out))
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
            .finish()
    }
}
