//! Seeded tables of every type, and files made of them.

use std::sync::Arc;

use arrow_array::{cast::AsArray, *};
use arrow_schema::{DataType, Field, Schema, SchemaRef, TimeUnit};
use arrow_select::{concat::concat_batches, take::take_record_batch};
use bytes::Bytes;
use fastrand::Rng;
use howdah_core::Result;
use howdah_formats::{
    Batches, Codec, DataFile, Format, WriteOptions, Writer, avro, timestamp_type,
};

pub const FORMATS: [Format; 2] = [Format::Avro, Format::Parquet];
pub const CODECS: [Codec; 4] = [Codec::None, Codec::Snappy, Codec::Deflate, Codec::Zstd];

/// `Id`, then a nullable and a required column of each type.
pub fn schema() -> SchemaRef {
    let types = [
        DataType::Boolean,
        DataType::Int32,
        DataType::Int64,
        DataType::Float64,
        DataType::Utf8,
        DataType::Binary,
        DataType::Date32,
        DataType::Time32(TimeUnit::Millisecond),
        timestamp_type(),
    ];
    let mut fields = vec![avro::null_last(Field::new("Id", DataType::Utf8, true))];
    for (index, data_type) in types.into_iter().enumerate() {
        fields.push(Field::new(
            format!("Optional{index}"),
            data_type.clone(),
            true,
        ));
        fields.push(Field::new(format!("Required{index}"), data_type, false));
    }
    Arc::new(Schema::new(fields))
}

pub fn id(number: usize) -> String {
    format!("001{number:09}")
}

/// Rows with the given Ids. Each column draws its own share of nulls, repeats and distinct values.
pub fn table(rng: &mut Rng, ids: impl IntoIterator<Item = String>) -> RecordBatch {
    let ids: ArrayRef = Arc::new(StringArray::from_iter_values(
        ids.into_iter().collect::<Vec<_>>(),
    ));
    let (schema, rows) = (schema(), ids.len());
    let columns = schema.fields()[1..]
        .iter()
        .map(|field| column(rng, field, rows));
    RecordBatch::try_new(schema.clone(), [ids].into_iter().chain(columns).collect()).unwrap()
}

pub fn column(rng: &mut Rng, field: &Field, rows: usize) -> ArrayRef {
    let nulls = rng
        .choice([0.0, 0.01, 0.5, 0.99, 1.0])
        .filter(|_| field.is_nullable())
        .unwrap_or(0.0);
    let distinct = rng.choice([1, 2, 9, 300, u64::MAX]).unwrap();
    let run = rng.choice([1, 1, 7, 300]).unwrap();
    let mut seeds = Vec::new();
    while seeds.len() < rows {
        let seed = (rng.f64() >= nulls).then(|| rng.u64(..distinct));
        seeds.extend(std::iter::repeat_n(seed, rng.usize(1..=run)));
    }
    let seeds = seeds[..rows].iter().map(|seed| seed.map(Rng::with_seed));
    macro_rules! array {
        ($array:ty, $value:expr) => {
            seeds.map(|seed| seed.map($value)).collect::<$array>()
        };
    }
    match field.data_type() {
        DataType::Boolean => Arc::new(array!(BooleanArray, |mut rng| rng.bool())),
        DataType::Int32 => Arc::new(array!(Int32Array, |rng| long(rng) as i32)),
        DataType::Int64 => Arc::new(array!(Int64Array, long)),
        DataType::Float64 => Arc::new(array!(Float64Array, double)),
        DataType::Utf8 => Arc::new(array!(StringArray, text)),
        DataType::Binary => Arc::new(array!(BinaryArray, binary)),
        DataType::Date32 => Arc::new(array!(Date32Array, |mut rng| rng.i32(-719_162..=2_932_896))),
        DataType::Time32(_) => {
            Arc::new(array!(Time32MillisecondArray, |mut rng| rng.i32(0..86_400_000)))
        }
        _ => Arc::new(array!(TimestampMillisecondArray, long).with_timezone("UTC")),
    }
}

fn long(mut rng: Rng) -> i64 {
    match rng.u8(..100) {
        0 => i64::MIN,
        1 => i64::MAX,
        _ => rng.i64(..) >> rng.u8(..64),
    }
}

fn double(mut rng: Rng) -> f64 {
    let edges = [
        0.0,
        -0.0,
        f64::NAN,
        f64::INFINITY,
        f64::MIN,
        f64::MIN_POSITIVE,
    ];
    edges
        .get(rng.usize(..200))
        .copied()
        .unwrap_or(rng.f64() * 2e6 - 1e6)
}

fn text(mut rng: Rng) -> String {
    let alphabet = [
        '\0',
        '\n',
        'a',
        'b',
        '\u{7f}',
        'é',
        '\u{d7ff}',
        '象',
        char::MAX,
    ];
    let length = rng.choice([0, 1, 5, 5, 16, 40]).unwrap();
    (0..length).map(|_| rng.choice(alphabet).unwrap()).collect()
}

fn binary(mut rng: Rng) -> Vec<u8> {
    let length = rng.choice([0, 3, 3, 32, 33, 70]).unwrap();
    let least = rng.choice([0, 0, 254, 255]).unwrap();
    (0..length).map(|_| rng.u8(least..)).collect()
}

/// Row groups of about a thousand rows, so that small tables have several, of several pages.
pub fn options(format: Format, codec: Codec) -> WriteOptions {
    WriteOptions {
        codec,
        memory: 128 << 10,
        ..WriteOptions::new(format)
    }
}

pub fn write(batch: &RecordBatch, options: &WriteOptions) -> Bytes {
    build(batch.schema(), options, |writer| {
        writer.write(batch).unwrap()
    })
    .0
}

pub fn build<T>(
    schema: SchemaRef,
    options: &WriteOptions,
    fill: impl FnOnce(&mut Writer<Vec<u8>>) -> T,
) -> (Bytes, T) {
    let mut writer = Writer::new(Vec::new(), schema, options).unwrap();
    let result = fill(&mut writer);
    let finished = writer.finish().unwrap();
    assert_eq!(finished.bytes, finished.out.len() as u64);
    (finished.out.into(), result)
}

pub fn open(file: &Bytes) -> DataFile {
    DataFile::open(file.clone()).unwrap()
}

pub fn gather(batches: Result<Batches>, schema: &SchemaRef) -> Result<RecordBatch> {
    Ok(concat_batches(schema, &batches?.collect::<Result<Vec<_>>>()?).unwrap())
}

pub fn read(file: &Bytes, schema: &SchemaRef) -> Result<RecordBatch> {
    gather(DataFile::open(file.clone())?.read(schema), schema)
}

pub fn pick(batch: &RecordBatch, rows: impl IntoIterator<Item = usize>) -> RecordBatch {
    take_record_batch(
        batch,
        &rows
            .into_iter()
            .map(|row| row as u64)
            .collect::<UInt64Array>(),
    )
    .unwrap()
}

pub fn ids(batch: &RecordBatch) -> Vec<String> {
    batch
        .column(0)
        .as_string::<i32>()
        .iter()
        .map(|id| id.unwrap().to_owned())
        .collect()
}

pub fn sorted(batch: &RecordBatch) -> RecordBatch {
    let ids = ids(batch);
    let mut rows: Vec<usize> = (0..ids.len()).collect();
    rows.sort_by_key(|&row| &ids[row]);
    pick(batch, rows)
}

#[track_caller]
pub fn assert_same(actual: &RecordBatch, expected: &RecordBatch, case: &str) {
    assert_eq!(actual.num_rows(), expected.num_rows(), "{case}");
    assert_eq!(actual.num_columns(), expected.num_columns(), "{case}");
    for (column, field) in expected.schema().fields().iter().enumerate() {
        assert!(
            actual.column(column) == expected.column(column),
            "{case}: {} differs",
            field.name()
        );
    }
}
