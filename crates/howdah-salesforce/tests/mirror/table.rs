//! What a query would see, through readers that share no code with howdah.

use arrow_array::{Array, RecordBatch, cast::AsArray, types::*};
use arrow_avro::{reader::ReaderBuilder, schema::AvroSchema};
use arrow_schema::DataType;
use bytes::Bytes;
use howdah_sim::salesforce::{Row, Value};
use howdah_store::Location;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

pub fn file_names(folder: &Location) -> Vec<String> {
    let entries = folder.list().unwrap().unwrap_or_default().into_iter();
    entries
        .filter(|entry| !entry.is_hidden())
        .map(|entry| entry.name)
        .collect()
}

pub fn schema_text(folder: &Location) -> String {
    String::from_utf8(folder.join(".metadata/schema.avsc").read().unwrap()).unwrap()
}

/// `SELECT * ORDER BY Id`. As in Hive, Avro files are resolved against `schema.avsc`.
pub fn select_all(folder: &Location) -> Vec<Row> {
    let mut rows = Vec::new();
    for name in file_names(folder) {
        let content = Bytes::from(folder.join(&name).read().unwrap());
        let batches: Vec<RecordBatch> = if name.ends_with(".parquet") {
            let reader = ParquetRecordBatchReaderBuilder::try_new(content).unwrap();
            reader.build().unwrap().map(Result::unwrap).collect()
        } else {
            let mut builder = ReaderBuilder::new();
            // A power loss in the middle of a commit can leave a first file without its schema.
            if folder.join(".metadata/schema.avsc").exists().unwrap() {
                builder = builder.with_reader_schema(AvroSchema::new(schema_text(folder)));
            }
            builder
                .build(&content[..])
                .unwrap()
                .map(Result::unwrap)
                .collect()
        };
        for batch in batches {
            let columns = || batch.schema_ref().fields().iter().zip(batch.columns());
            let row = |row| {
                columns()
                    .map(|(field, column)| (field.name().clone(), value(column, row)))
                    .collect()
            };
            rows.extend((0..batch.num_rows()).map(row));
        }
    }
    rows.sort_by_cached_key(|row| text(row, "Id"));
    rows
}

fn value(column: &dyn Array, row: usize) -> Value {
    match column.data_type() {
        _ if column.is_null(row) => Value::Null,
        DataType::Boolean => Value::Bool(column.as_boolean().value(row)),
        DataType::Int32 => Value::Int(column.as_primitive::<Int32Type>().value(row).into()),
        DataType::Int64 => Value::Int(column.as_primitive::<Int64Type>().value(row)),
        DataType::Float64 => Value::Double(column.as_primitive::<Float64Type>().value(row)),
        DataType::Utf8 => Value::Text(column.as_string::<i32>().value(row).to_owned()),
        DataType::Binary => Value::Bytes(column.as_binary::<i32>().value(row).to_vec()),
        DataType::Date32 => Value::Date(column.as_primitive::<Date32Type>().value(row)),
        DataType::Time32(_) => {
            Value::Time(column.as_primitive::<Time32MillisecondType>().value(row))
        }
        DataType::Timestamp(..) => {
            Value::DateTime(column.as_primitive::<TimestampMillisecondType>().value(row))
        }
        other => panic!("unexpected type {other}"),
    }
}

/// A column's value as Salesforce spells it, or nothing for null.
pub fn text(row: &Row, column: &str) -> String {
    row.get(column).and_then(Value::text).unwrap_or_default()
}

pub fn column(rows: &[Row], name: &str) -> Vec<String> {
    rows.iter().map(|row| text(row, name)).collect()
}

/// Equal, allowing for a column that is wider than the org's field.
pub fn same(stored: &Value, truth: &Value) -> bool {
    match (stored, truth) {
        (Value::Double(stored), Value::Int(truth)) => *stored == *truth as f64,
        (Value::Text(stored), Value::Double(truth)) => stored.parse() == Ok(*truth),
        (Value::Text(stored), truth) => truth.text().as_ref() == Some(stored),
        _ => stored == truth,
    }
}

/// Checks every row and every field that the org shows, except the `ignored` ones.
#[track_caller]
pub fn assert_rows_equal(stored: &[Row], truth: &[Row], ignored: &[&str]) {
    assert_eq!(column(stored, "Id"), column(truth, "Id"));
    for (stored, truth) in stored.iter().zip(truth) {
        for (name, value) in truth
            .iter()
            .filter(|(name, _)| !ignored.contains(&name.as_str()))
        {
            let held = stored.get(name).unwrap_or(&Value::Null);
            assert!(
                same(held, value),
                "{name} of {}: {held:?}, but the org has {value:?}",
                text(truth, "Id")
            );
        }
    }
}
