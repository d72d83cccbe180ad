use std::{io, sync::Arc};

use arrow_array::{ArrayRef, Int32Array, Int64Array, RecordBatch, StringArray};
use arrow_schema::{DataType, Field, Schema};
use fastrand::Rng;
use howdah_core::Kind;
use howdah_formats::{Codec, Format, WriteOptions, Writer};

use crate::{independent, table::*};

#[test]
fn independent_readers_get_every_type_in_every_codec() {
    for seed in 0..32 {
        let mut rng = Rng::with_seed(seed as u64);
        let options = options(FORMATS[seed % 2], CODECS[seed / 2 % 4]);
        let rows = [0, 1, 130, 2500][seed / 8];
        let expected = table(&mut rng, (0..rows).map(id));
        let (file, ()) = build(schema(), &options, |writer| {
            let mut first = 0;
            while first < rows {
                let count = rng.usize(0..=(rows - first).min(700));
                writer.write(&expected.slice(first, count)).unwrap();
                first += count;
            }
            assert_eq!(writer.rows(), rows as u64);
        });
        let case = format!("seed {seed}");
        assert_same(&independent::read(&file, &schema()), &expected, &case);
        assert_same(&read(&file, &schema()).unwrap(), &expected, &case);
        assert_eq!(open(&file).format(), options.format);
    }
}

#[test]
fn long_columns_outgrow_pages_and_dictionaries() {
    let rows = 70_000;
    let ints = |value: fn(i64) -> Option<i64>| {
        Arc::new((0..rows).map(value).collect::<Int64Array>()) as ArrayRef
    };
    let expected = RecordBatch::try_from_iter([
        ("distinct", ints(Some)),
        ("distinct_later", ints(|row| Some((row - 35_000).max(0)))),
        (
            "filled_later",
            ints(|row| (row > 40_000).then_some(row % 5)),
        ),
        ("empty", ints(|_| None)),
    ])
    .unwrap();
    let file = write(&expected, &WriteOptions::new(Format::Parquet));
    assert_same(&independent::read(&file, &expected.schema()), &expected, "");
    let footer = independent::footer(&file);
    let has_dictionary = footer
        .row_group(0)
        .columns()
        .iter()
        .map(|chunk| chunk.dictionary_page_offset().is_some());
    assert_eq!(
        has_dictionary.collect::<Vec<_>>(),
        [false, true, true, true]
    );
}

#[test]
fn eight_hundred_columns_and_huge_values_are_written_as_they_come() {
    let mut rng = Rng::with_seed(1);
    let huge = |row| {
        if row % 8 == 3 {
            "x".repeat((3 << 20) + row)
        } else {
            id(row)
        }
    };
    let mut columns = vec![(
        "Body".to_owned(),
        Arc::new(StringArray::from_iter_values((0..32).map(huge))) as ArrayRef,
    )];
    for (index, field) in schema().fields().iter().cycle().take(799).enumerate() {
        columns.push((format!("Field{index}"), column(&mut rng, field, 32)));
    }
    let expected = RecordBatch::try_from_iter(columns).unwrap();
    for format in FORMATS {
        let options = WriteOptions {
            memory: 4 << 20,
            ..options(format, Codec::None)
        };
        let (file, estimate) = build(expected.schema(), &options, |writer| {
            writer.write(&expected).unwrap();
            writer.bytes_written()
        });
        assert!(estimate.abs_diff(file.len() as u64) < 1 << 20);
        assert_same(&independent::read(&file, &expected.schema()), &expected, "");
        let batches = open(&file).read(&expected.schema()).unwrap();
        assert!(
            batches
                .map(Result::unwrap)
                .all(|batch| batch.num_rows() < 16)
        );
    }
}

#[test]
fn metadata_comes_back() {
    for format in FORMATS {
        let mut options = WriteOptions::new(format);
        options.metadata.insert("org".into(), "00Dé".into());
        options.metadata.insert("long".into(), "y".repeat(600_000));
        let file = write(&RecordBatch::new_empty(schema()), &options);
        assert!(open(&file).metadata() == &options.metadata);
    }
}

#[test]
fn other_types_are_refused_by_name() {
    let schema = Arc::new(Schema::new(vec![Field::new(
        "Price",
        DataType::Decimal128(9, 2),
        true,
    )]));
    for format in FORMATS {
        let error = Writer::new(Vec::new(), schema.clone(), &WriteOptions::new(format))
            .err()
            .unwrap();
        assert_eq!(
            error.message(),
            "column Price: the type Decimal128(9, 2) is not supported"
        );
    }
}

#[test]
fn a_batch_must_fit_the_schema() {
    let schema = Arc::new(Schema::new(vec![Field::new("a", DataType::Int32, false)]));
    let attempt = |name: &str, array: ArrayRef| {
        let mut writer =
            Writer::new(Vec::new(), schema.clone(), &WriteOptions::new(Format::Avro)).unwrap();
        writer
            .write(&RecordBatch::try_from_iter([(name, array)]).unwrap())
            .unwrap_err()
    };
    assert_eq!(
        attempt("a", Arc::new(Int32Array::from(vec![None]))).kind(),
        Kind::BadData
    );
    assert!(
        attempt("b", Arc::new(Int32Array::from(vec![1])))
            .message()
            .contains("has b of Int32")
    );
    assert!(
        attempt("a", Arc::new(Int64Array::from(vec![1])))
            .message()
            .contains("has a of Int64")
    );
}

#[test]
fn a_file_is_never_finished_after_a_failed_write() {
    struct FailsOnce(bool);
    impl io::Write for FailsOnce {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            if std::mem::take(&mut self.0) {
                Err(io::ErrorKind::TimedOut.into())
            } else {
                Ok(bytes.len())
            }
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let batch = table(&mut Rng::with_seed(1), (0..1000).map(id));
    for format in FORMATS {
        let mut writer =
            Writer::new(FailsOnce(true), schema(), &options(format, Codec::None)).unwrap();
        let error = (0..100).find_map(|_| writer.write(&batch).err()).unwrap();
        assert_eq!(error.kind(), Kind::Retryable);
        assert!(writer.finish().is_err());
    }
}
