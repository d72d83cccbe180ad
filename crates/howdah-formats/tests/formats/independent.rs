//! Readers that share no decoding with howdah: arrow-avro, and the parquet crate.

use std::{cmp::Ordering, sync::Arc};

use arrow_array::{Array, ArrayRef, RecordBatch, cast::AsArray, types::*};
use arrow_cast::cast;
use arrow_schema::{DataType, SchemaRef};
use arrow_select::concat::concat_batches;
use bytes::Bytes;
use parquet::{
    arrow::arrow_reader::ParquetRecordBatchReaderBuilder,
    file::{metadata::ParquetMetaData, statistics::Statistics},
};

/// Reads a file, and checks every statistic in it against the values.
pub fn read(file: &Bytes, schema: &SchemaRef) -> RecordBatch {
    let batches: Vec<_> = if file.starts_with(b"PAR1") {
        let footer = footer(file);
        (0..footer.num_row_groups())
            .map(|group| read_group(file, &footer, group, schema))
            .collect()
    } else {
        let reader = arrow_avro::reader::ReaderBuilder::new()
            .build(&file[..])
            .unwrap();
        reader
            .map(|batch| relabel(&batch.unwrap(), schema))
            .collect()
    };
    concat_batches(schema, &batches).unwrap()
}

pub fn footer(file: &Bytes) -> Arc<ParquetMetaData> {
    ParquetRecordBatchReaderBuilder::try_new(file.clone())
        .unwrap()
        .metadata()
        .clone()
}

/// arrow-avro spells UTC as an offset.
fn relabel(batch: &RecordBatch, schema: &SchemaRef) -> RecordBatch {
    let column = |name: &str| -> ArrayRef {
        let array = batch.column_by_name(name).unwrap();
        match array.as_primitive_opt::<TimestampMillisecondType>() {
            Some(instants) => Arc::new(instants.clone().with_timezone("UTC")),
            None => array.clone(),
        }
    };
    RecordBatch::try_new(
        schema.clone(),
        schema
            .fields()
            .iter()
            .map(|field| column(field.name()))
            .collect(),
    )
    .unwrap()
}

fn read_group(
    file: &Bytes,
    footer: &ParquetMetaData,
    group: usize,
    schema: &SchemaRef,
) -> RecordBatch {
    let metadata = footer.row_group(group);
    let builder = ParquetRecordBatchReaderBuilder::try_new(file.clone()).unwrap();
    let mut reader = builder
        .with_row_groups(vec![group])
        .with_batch_size(1 << 21)
        .build()
        .unwrap();
    let batch = relabel(&reader.next().unwrap().unwrap(), schema);
    assert_eq!(batch.num_rows() as i64, metadata.num_rows());
    for (array, chunk) in batch.columns().iter().zip(metadata.columns()) {
        let stats = chunk.statistics().unwrap();
        assert_eq!(chunk.num_values(), metadata.num_rows());
        assert_eq!(stats.null_count_opt(), Some(array.null_count() as u64));
        let cast = |to| cast(array, &to).unwrap();
        match stats {
            Statistics::Boolean(stats) => {
                check_exact(array.as_boolean().iter(), stats.min_opt(), stats.max_opt())
            }
            Statistics::Int32(stats) => check_exact(
                cast(DataType::Int32).as_primitive::<Int32Type>().iter(),
                stats.min_opt(),
                stats.max_opt(),
            ),
            Statistics::Int64(stats) => check_exact(
                cast(DataType::Int64).as_primitive::<Int64Type>().iter(),
                stats.min_opt(),
                stats.max_opt(),
            ),
            Statistics::Double(stats) => {
                let numbers = array
                    .as_primitive::<Float64Type>()
                    .iter()
                    .map(|value| value.filter(|value| !value.is_nan()));
                check_exact(numbers, stats.min_opt(), stats.max_opt())
            }
            _ => {
                let strings = cast(DataType::Binary);
                let values: Vec<&[u8]> = strings.as_binary::<i32>().iter().flatten().collect();
                let length = values.iter().map(|value| value.len() as i64).sum();
                assert_eq!(chunk.unencoded_byte_array_data_bytes(), Some(length));
                let loose = |exact, side| if exact { Ordering::Equal } else { side };
                let min = stats.min_bytes_opt().cmp(&values.iter().min().copied());
                let max = stats.max_bytes_opt().cmp(&values.iter().max().copied());
                assert!(
                    [Ordering::Equal, loose(stats.min_is_exact(), Ordering::Less)].contains(&min)
                );
                assert!(
                    [
                        Ordering::Equal,
                        loose(stats.max_is_exact(), Ordering::Greater)
                    ]
                    .contains(&max)
                );
                if array.data_type() == &DataType::Utf8 {
                    let mut bounds = [stats.min_bytes_opt(), stats.max_bytes_opt()]
                        .into_iter()
                        .flatten();
                    assert!(bounds.all(|bound| str::from_utf8(bound).is_ok()));
                }
            }
        }
    }
    batch
}

fn check_exact<T: Copy + PartialOrd + std::fmt::Debug>(
    values: impl Iterator<Item = Option<T>>,
    min: Option<&T>,
    max: Option<&T>,
) {
    let mut values: Vec<T> = values.flatten().collect();
    values.sort_by(|left, right| left.partial_cmp(right).unwrap());
    assert_eq!((min, max), (values.first(), values.last()));
}
