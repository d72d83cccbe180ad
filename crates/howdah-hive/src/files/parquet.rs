//! Parquet files of a table.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use howdah_core::{Error, Result, ResultExt};
use howdah_formats::{
    library_error,
    tabular::{FileFormat, TypedFile},
};
use howdah_store::FileWriter;
use parquet::{
    arrow::{ArrowWriter, arrow_writer::ArrowWriterOptions},
    basic::Compression,
    file::properties::WriterProperties,
    schema::{parser::parse_message_type, types::SchemaDescriptor},
};

use super::{Input, Matching, RowStream, TableFile, exported};
use crate::{HiveType, Table, table::schema_of};

pub fn read(input: Input, table: &Table, wanted: &[usize]) -> Result<RowStream> {
    let file = TypedFile::open(input.clone(), FileFormat::Parquet)?;
    let by_position = table.is_set("parquet.column.index.access");
    Ok(Matching::of_schema(&file.schema(), table, wanted, by_position)?.stream(file, input, table))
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
