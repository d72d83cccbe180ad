//! The storage descriptor, which tables and partitions both have, and their statistics.

use howdah_core::{Error, Result, ResultExt};

use super::thrift::{Record, STRING, STRUCT, Value};
use crate::{Column, Properties, Storage, Table};

pub const COLUMNS: i16 = 1;
pub const LOCATION: i16 = 2;
const INPUT_FORMAT: i16 = 3;
const OUTPUT_FORMAT: i16 = 4;
const BUCKETS: i16 = 6;
const SERDE: i16 = 7;
const BUCKET_COLUMNS: i16 = 8;
const SKEW_FOLDERS: i16 = 12;

/// Hive answers `count(*)` and `max(x)` from these, so they go when the files change.
const STATISTICS: [&str; 5] = [
    "COLUMN_STATS_ACCURATE",
    "numFiles",
    "numRows",
    "rawDataSize",
    "totalSize",
];

pub fn columns_of(record: &Record, id: i16) -> Result<Vec<Column>> {
    let column = |field: &Record| {
        let name = field.text(1).unwrap_or_default();
        let hive_type = field.text(2).unwrap_or_default().parse().context(&name)?;
        Ok(Column {
            comment: field.text(3),
            ..Column::new(&name, hive_type)
        })
    };
    record.records(id).map(column).collect()
}

pub fn field_schemas(columns: &[Column]) -> Value {
    let field = |column: &Column| {
        Record::default()
            .with(1, column.name.as_str())
            .with(2, column.hive_type.to_string().as_str())
            .with_any(3, column.comment.as_deref())
    };
    Value::list(STRUCT, columns.iter().map(field))
}

pub fn storage_of(descriptor: &Record) -> Result<Storage> {
    let (serde, input) = (
        descriptor.record(SERDE).text(2),
        descriptor.text(INPUT_FORMAT),
    );
    let (serde, input) = serde
        .zip(input)
        .ok_or_else(|| Error::usage("it has no file format"))?;
    match Storage::of_class(&input)? {
        storage if storage == Storage::of_class(&serde)? => Ok(storage),
        _ => Err(Error::usage(format!(
            "{serde} over {input} is not supported"
        ))),
    }
}

pub fn serde_properties_of(descriptor: &Record) -> Properties {
    descriptor.record(SERDE).properties(3)
}

/// Whether a row's values decide which file it belongs in.
pub fn is_bucketed(descriptor: &Record) -> bool {
    !descriptor.list(BUCKET_COLUMNS).is_empty() || descriptor.number(SKEW_FOLDERS) == Some(1)
}

pub fn describe(table: &Table, location: Option<&str>) -> Record {
    let class = |name: &str| format!("org.apache.hadoop.{name}");
    let (serde, formats) = match table.storage {
        Storage::Text => (
            "hive.serde2.lazy.LazySimpleSerDe",
            Some((
                "mapred.TextInputFormat",
                "hive.ql.io.HiveIgnoreKeyTextOutputFormat",
            )),
        ),
        Storage::Orc => (
            "hive.ql.io.orc.OrcSerde",
            Some((
                "hive.ql.io.orc.OrcInputFormat",
                "hive.ql.io.orc.OrcOutputFormat",
            )),
        ),
        Storage::Parquet => (
            "hive.ql.io.parquet.serde.ParquetHiveSerDe",
            Some((
                "hive.ql.io.parquet.MapredParquetInputFormat",
                "hive.ql.io.parquet.MapredParquetOutputFormat",
            )),
        ),
        Storage::Avro => (
            "hive.serde2.avro.AvroSerDe",
            Some((
                "hive.ql.io.avro.AvroContainerInputFormat",
                "hive.ql.io.avro.AvroContainerOutputFormat",
            )),
        ),
        Storage::Hbase => ("hive.hbase.HBaseSerDe", None),
    };
    let mut properties = table.serde_properties.clone();
    let separator = properties
        .get("field.delim")
        .map_or("1", String::as_str)
        .to_owned();
    properties
        .entry("serialization.format".to_owned())
        .or_insert(separator);
    let serde = Record::default()
        .with(2, class(serde).as_str())
        .with(3, &properties);
    let (input, output) = formats
        .map(|(input, output)| (class(input), class(output)))
        .unzip();
    Record::default()
        .with(COLUMNS, field_schemas(&table.columns))
        .with_any(LOCATION, location)
        .with_any(INPUT_FORMAT, input.as_deref())
        .with_any(OUTPUT_FORMAT, output.as_deref())
        .with(BUCKETS, -1i32)
        .with(SERDE, serde)
        .with(BUCKET_COLUMNS, Value::list(STRING, [""; 0]))
        // Clients expect the sort columns and the parameters to be present.
        .with(9, Value::list(STRUCT, [""; 0]))
        .with(10, &Properties::new())
}

pub fn without_statistics(mut parameters: Properties) -> Properties {
    parameters.retain(|key, _| {
        !STATISTICS.contains(&key.as_str()) && !key.starts_with("spark.sql.statistics.")
    });
    parameters
}

/// The `EnvironmentContext` that keeps the server from counting files that are about to change.
pub fn no_new_statistics() -> Record {
    let flag = ("DO_NOT_UPDATE_STATS".to_owned(), "true".to_owned());
    Record::default().with(1, &Properties::from([flag]))
}
