//! Parquet files of a table.

use std::{io::Read, sync::Arc};

use arrow_array::{
    ArrayRef, RecordBatch,
    cast::AsArray,
    types::{TimestampMicrosecondType, TimestampNanosecondType},
};
use arrow_schema::{DataType, Field, Schema, SchemaRef, TimeUnit};
use bytes::Bytes;
use howdah_core::{Error, Result, ResultExt};
use howdah_formats::hive_text::{TIMESTAMP, timestamp_array};
use howdah_store::FileWriter;
use parquet::{
    arrow::{
        ArrowWriter, ProjectionMask,
        arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder},
        arrow_writer::ArrowWriterOptions,
    },
    basic::{Compression, Type as Physical},
    errors::ParquetError,
    file::{
        properties::WriterProperties,
        reader::{ChunkReader, Length},
    },
    schema::{
        parser::parse_message_type,
        types::{ColumnDescPtr, SchemaDescriptor},
    },
};

use super::{
    Input, LOCAL_ZONE, Matching, RowStream, TableFile, WRITER_ZONE, exported, library_error,
    map_leaves, shift_to_zone,
};
use crate::{
    HiveType, Table,
    conform::{parts, rebuild},
    table::schema_of,
};

impl Length for Input {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for Input {
    type T = Box<dyn Read + Send>;

    /// The library reads a page's header from this, a few bytes at a time.
    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        let reader = self
            .file
            .open_range(start, None)
            .map_err(|error| ParquetError::External(Box::new(error)))?;
        Ok(Box::new(std::io::BufReader::new(reader)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        let end = start
            .checked_add(length as u64)
            .filter(|end| *end <= self.size)
            .ok_or_else(|| ParquetError::EOF("the file ends before its data does".into()))?;
        self.file
            .read_range(start..end)
            .map(Bytes::from)
            .map_err(|error| ParquetError::External(Box::new(error)))
    }
}

pub fn read(input: Input, table: &Table, wanted: &[usize]) -> Result<RowStream> {
    let metadata = ArrowReaderMetadata::load(
        &input,
        ArrowReaderOptions::new().with_skip_arrow_metadata(true),
    )
    .map_err(library_error)?;
    let names: Vec<&str> = metadata
        .schema()
        .fields()
        .iter()
        .map(|field| field.name().as_str())
        .collect();
    let matching = Matching::new(
        &names,
        table,
        wanted,
        table.is_set("parquet.column.index.access"),
    )?;
    // Hive 3.1 reads no other kind of timestamp.
    let is_int96 = |column: &ColumnDescPtr| column.physical_type() == Physical::INT96;
    let is_shifted = metadata.parquet_schema().columns().iter().any(is_int96);
    let local_zone = table
        .property(LOCAL_ZONE)
        .filter(|_| is_shifted)
        .map(str::to_owned);
    let groups = metadata
        .metadata()
        .row_groups()
        .iter()
        .enumerate()
        .filter(|(_, group)| {
            let start = group.columns().first().map_or(0, |first| {
                first
                    .dictionary_page_offset()
                    .filter(|offset| *offset > 0)
                    .unwrap_or(first.data_page_offset())
            });
            input.owns(start as u64, group.compressed_size() as u64)
        });
    let groups: Vec<usize> = groups.map(|(index, _)| index).collect();
    let open = |metadata: ArrowReaderMetadata, roots: &[usize]| {
        let projection = ProjectionMask::roots(metadata.parquet_schema(), roots.iter().copied());
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(input.clone(), metadata);
        builder
            .with_row_groups(groups.clone())
            .with_projection(projection)
            .with_batch_size(4096)
            .build()
            .map_err(library_error)
    };
    let batches = open(metadata.clone(), &matching.to_read)?;

    // Hive's INT96 has more range and precision than any one Arrow timestamp, so such columns are
    // read again in microseconds, which mends the nanoseconds that wrapped around.
    let stored = metadata.parquet_schema();
    let mut wide: Vec<usize> = (0..stored.num_columns())
        .filter(|leaf| stored.column(*leaf).physical_type() == Physical::INT96)
        .map(|leaf| stored.get_column_root_idx(leaf))
        .collect();
    wide.dedup();
    wide.retain(|root| matching.to_read.contains(root));
    if wide.is_empty() {
        return Ok(Box::new(batches.map(move |batch| {
            Ok(matching.rows(&batch.map_err(library_error)?))
        })));
    }
    let in_micros = metadata
        .schema()
        .fields()
        .iter()
        .enumerate()
        .map(|(root, field)| match wide.contains(&root) {
            true => with_timestamps(field, &DataType::Timestamp(TimeUnit::Microsecond, None)),
            false => field.as_ref().clone(),
        });
    let options =
        ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(in_micros.collect::<Vec<_>>())));
    let coarse = open(
        ArrowReaderMetadata::try_new(metadata.metadata().clone(), options)
            .map_err(library_error)?,
        &wide,
    )?;
    let pairs = metadata
        .metadata()
        .file_metadata()
        .key_value_metadata()
        .into_iter()
        .flatten();
    let zone = pairs
        .filter(|pair| pair.key == WRITER_ZONE)
        .find_map(|pair| pair.value.clone())
        .or(local_zone);
    Ok(Box::new(batches.zip(coarse).map(move |(batch, coarse)| {
        let mut rows = matching.rows(&batch.map_err(library_error)?);
        let coarse = coarse.map_err(library_error)?;
        for (column, place) in rows.columns.iter_mut().zip(&matching.places) {
            if let Some((column, place)) = column.as_mut().zip(*place)
                && let Ok(index) = wide.binary_search(&matching.to_read[place])
            {
                *column = mend(column, coarse.column(index))?;
            }
        }
        shift_to_zone(rows, zone.as_deref())
    })))
}

fn with_timestamps(field: &Field, timestamp: &DataType) -> Field {
    let is_zoneless =
        |leaf: &DataType| matches!(leaf, DataType::Timestamp(TimeUnit::Nanosecond, None));
    field
        .clone()
        .with_data_type(map_leaves(field.data_type(), &|leaf| {
            if is_zoneless(leaf) {
                timestamp.clone()
            } else {
                leaf.clone()
            }
        }))
}

fn mend(wrapped: &ArrayRef, micros: &ArrayRef) -> Result<ArrayRef> {
    if wrapped.data_type().is_nested() {
        let mended = with_timestamps(
            &Field::new("", wrapped.data_type().clone(), true),
            &TIMESTAMP,
        );
        return rebuild(wrapped, mended.data_type(), &|index, _| {
            mend(&parts(wrapped)[index], &parts(micros)[index])
        });
    }
    let Some((wrapped, micros)) = wrapped
        .as_primitive_opt::<TimestampNanosecondType>()
        .filter(|nanos| nanos.timezone().is_none())
        .zip(micros.as_primitive_opt::<TimestampMicrosecondType>())
    else {
        return Ok(wrapped.clone());
    };
    let whole = |(wrapped, micros): (Option<i64>, Option<i64>)| {
        Some(
            i128::from(micros?) * 1000
                + i128::from(wrapped?.wrapping_sub(micros?.wrapping_mul(1000))),
        )
    };
    Ok(timestamp_array(wrapped.iter().zip(micros).map(whole)))
}

struct Writer {
    writer: ArrowWriter<Box<dyn FileWriter>>,
    schema: SchemaRef,
    memory: usize,
}

pub fn create(
    table: &Table,
    out: Box<dyn FileWriter>,
    memory: usize,
) -> Result<Box<dyn TableFile>> {
    let compression = match table
        .property("parquet.compression")
        .unwrap_or("snappy")
        .to_ascii_lowercase()
        .as_str()
    {
        "uncompressed" | "none" => Compression::UNCOMPRESSED,
        "snappy" => Compression::SNAPPY,
        "gzip" => Compression::GZIP(Default::default()),
        "zstd" => Compression::ZSTD(Default::default()),
        other => {
            return Err(
                Error::usage(format!("Parquet cannot be written with `{other}`"))
                    .remedy("Use UNCOMPRESSED, SNAPPY, GZIP or ZSTD"),
            );
        }
    };
    let columns = table
        .columns
        .iter()
        .map(|column| declare("optional", &column.name, &column.hive_type).context(&column.name));
    let message = parse_message_type(&format!(
        "message hive_schema {{ {} }}",
        columns.collect::<Result<String>>()?
    ))
    .map_err(Error::usage)?;
    let options = ArrowWriterOptions::new()
        .with_properties(
            WriterProperties::builder()
                .set_compression(compression)
                .build(),
        )
        .with_skip_arrow_metadata(true)
        .with_parquet_schema(SchemaDescriptor::new(Arc::new(message)));
    let schema = schema_of(&table.columns);
    let writer =
        ArrowWriter::try_new_with_options(out, schema.clone(), options).map_err(library_error)?;
    Ok(Box::new(Writer {
        writer,
        schema,
        memory: memory.min(128 << 20),
    }))
}

/// A column as Hive declares it. Hive 3 reads no other form of a decimal.
fn declare(repetition: &str, name: &str, hive_type: &HiveType) -> Result<String> {
    if !name
        .chars()
        .all(|letter| letter.is_alphanumeric() || letter == '_')
    {
        return Err(Error::usage(
            "Parquet's names hold only letters, digits and underscores",
        ));
    }
    let leaf =
        |physical: &str, logical: &str| format!("{repetition} {physical} {name} {logical}; ");
    let group = |logical: &str, inside: String| {
        format!("{repetition} group {name} {logical} {{ {inside} }} ")
    };
    Ok(match hive_type {
        HiveType::Void => return Err(Error::usage("a VOID column cannot be written")),
        HiveType::Timestamp => {
            return Err(Error::usage(
                "TIMESTAMP cannot be written to Parquet as the INT96 that Hive needs",
            )
            .remedy("Use ORC"));
        }
        HiveType::Boolean => leaf("boolean", ""),
        HiveType::TinyInt => leaf("int32", "(INT_8)"),
        HiveType::SmallInt => leaf("int32", "(INT_16)"),
        HiveType::Int => leaf("int32", ""),
        HiveType::BigInt => leaf("int64", ""),
        HiveType::Float => leaf("float", ""),
        HiveType::Double => leaf("double", ""),
        HiveType::Date => leaf("int32", "(DATE)"),
        HiveType::Binary => leaf("binary", ""),
        HiveType::String | HiveType::Char(_) | HiveType::Varchar(_) => leaf("binary", "(UTF8)"),
        HiveType::Decimal(precision, scale) => {
            let bytes = (10u128.pow(u32::from(*precision)).ilog2() + 2).div_ceil(8);
            leaf(
                &format!("fixed_len_byte_array({bytes})"),
                &format!("(DECIMAL({precision},{scale}))"),
            )
        }
        HiveType::Array(item) => group(
            "(LIST)",
            format!(
                "repeated group list {{ {} }}",
                declare("optional", "element", item)?
            ),
        ),
        HiveType::Map(key, value) => group(
            "(MAP)",
            format!(
                "repeated group key_value {{ {}{} }}",
                declare("required", "key", key)?,
                declare("optional", "value", value)?
            ),
        ),
        HiveType::Struct(members) => group(
            "",
            members
                .iter()
                .map(|(name, member)| declare("optional", name, member))
                .collect::<Result<_>>()?,
        ),
    })
}

impl TableFile for Writer {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.writer
            .write(&exported(batch, &self.schema)?)
            .map_err(library_error)?;
        if self.writer.memory_size() >= self.memory {
            self.writer.flush().map_err(library_error)?;
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.writer.into_inner().map_err(library_error)?.finish()
    }
}
