//! A table's files, in each format.

pub mod avro;
pub mod orc;
pub mod parquet;
pub mod text;

use std::{ops::Range, sync::Arc};

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, FieldRef, SchemaRef};
use bytes::Bytes;
use howdah_core::{Error, Result, ResultExt};
use howdah_formats::{
    RangeRead,
    hive_text::{TIMESTAMP, timestamp_array, timestamp_nanos},
    orc::java_zone,
};
use howdah_store::{FileWriter, Location};
use jiff::{Timestamp, tz::TimeZone};

use crate::{
    Storage, Table,
    cast::NANOS_PER_SECOND,
    conform::{export, parts, position_in, rebuild},
};

const WRITER_ZONE: &str = "writer.time.zone";
/// The table property with the zone in which to show an Avro or Parquet timestamp whose file names
/// none, as Hive shows it in its own. Without it, that is UTC.
pub const LOCAL_ZONE: &str = "howdah.local.time.zone";

/// A file, and the range of it whose rows are wanted.
#[derive(Clone)]
pub struct Input {
    pub file: Location,
    pub size: u64,
    pub range: Range<u64>,
}

impl Input {
    pub fn whole(file: Location, size: u64) -> Self {
        Self {
            file,
            size,
            range: 0..size,
        }
    }

    /// Whether a stripe or row group is this split's to read. Its middle decides, and one that
    /// claims to lie past the end falls to the last split, which then reports the damage.
    fn owns(&self, offset: u64, length: u64) -> bool {
        self.range.contains(
            &offset
                .saturating_add(length / 2)
                .min(self.size.saturating_sub(1)),
        )
    }
}

impl RangeRead for Input {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_range(&self, range: Range<u64>) -> Result<Bytes> {
        self.file.read_range(range).map(Bytes::from)
    }
}

/// Some rows, as the file types them: one entry for each wanted column, `None` if the file lacks it.
pub struct Rows {
    pub count: usize,
    pub columns: Vec<Option<ArrayRef>>,
}

pub type RowStream = Box<dyn Iterator<Item = Result<Rows>> + Send>;

/// Which of a file's columns to read for some of a table's.
pub struct Matching {
    /// In the file's order.
    pub to_read: Vec<usize>,
    /// For each wanted column, its place in `to_read`.
    places: Vec<Option<usize>>,
}

impl Matching {
    fn new(names: &[&str], table: &Table, wanted: &[usize], by_position: bool) -> Result<Self> {
        let find = |index: usize| match by_position {
            true => Some(index).filter(|index| *index < names.len()),
            false => position_in(names.iter().copied(), &table.columns[index].name, index),
        };
        if (0..table.columns.len()).all(|index| find(index).is_none()) {
            return Err(Error::bad_data(format!(
                "the file has none of the table's columns, but {}",
                names.join(", ")
            ))
            .remedy("Give the table the file's column names"));
        }
        let found: Vec<Option<usize>> = wanted.iter().map(|index| find(*index)).collect();
        let mut to_read: Vec<usize> = found.iter().flatten().copied().collect();
        to_read.sort_unstable();
        to_read.dedup();
        Ok(Self {
            places: found
                .iter()
                .map(|found| to_read.binary_search(found.as_ref()?).ok())
                .collect(),
            to_read,
        })
    }

    pub fn rows(&self, batch: &RecordBatch) -> Rows {
        Rows {
            count: batch.num_rows(),
            columns: self
                .places
                .iter()
                .map(|place| Some(batch.column((*place)?).clone()))
                .collect(),
        }
    }
}

/// One file being written. Batches hold the table's stored columns.
pub trait TableFile: Send {
    fn write(&mut self, batch: &RecordBatch) -> Result<()>;

    fn finish(self: Box<Self>) -> Result<()>;
}

/// Starts a file that holds at most about `memory` bytes at a time.
pub fn create(
    table: &Table,
    out: Box<dyn FileWriter>,
    memory: usize,
) -> Result<Box<dyn TableFile>> {
    match table.storage {
        Storage::Text => text::create(table, out),
        Storage::Orc => orc::create(table, out, memory),
        Storage::Parquet => parquet::create(table, out, memory),
        Storage::Avro => avro::create(table, out),
        Storage::Hbase => Err(Error::usage("an HBase table has no files")),
    }
}

/// A library's error, unless it only wraps one of ours from the store.
fn library_error(error: impl std::error::Error + 'static) -> Error {
    let causes = std::iter::successors(
        Some(&error as &(dyn std::error::Error + 'static)),
        |cause| {
            cause
                .downcast_ref::<std::io::Error>()
                .and_then(|io| Some(io.get_ref()? as _))
                .or(cause.source())
        },
    );
    let ours = causes
        .filter_map(|cause| cause.downcast_ref::<Error>())
        .next()
        .cloned();
    ours.unwrap_or_else(|| Error::bad_data(error))
}

fn exported(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = batch
        .columns()
        .iter()
        .zip(schema.fields())
        .map(|(array, field)| export(array, field.data_type()).context(field.name()));
    RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?).map_err(Error::bad_data)
}

fn map_leaves(data_type: &DataType, leaf: &dyn Fn(&DataType) -> DataType) -> DataType {
    let inside = |field: &FieldRef| {
        Arc::new(
            field
                .as_ref()
                .clone()
                .with_data_type(map_leaves(field.data_type(), leaf)),
        )
    };
    match data_type {
        DataType::List(item) => DataType::List(inside(item)),
        DataType::Map(entries, sorted) => DataType::Map(inside(entries), *sorted),
        DataType::Struct(members) => DataType::Struct(members.iter().map(inside).collect()),
        other => leaf(other),
    }
}

/// Hive moves timestamps from its own zone to UTC as it writes Avro and Parquet, and names that
/// zone in the file. This moves them back.
fn shift_to_zone(mut rows: Rows, zone: Option<&str>) -> Result<Rows> {
    fn shift(array: &ArrayRef, zone: &TimeZone) -> Result<ArrayRef> {
        let to = map_leaves(array.data_type(), &|leaf| {
            if matches!(leaf, DataType::Timestamp(..)) {
                TIMESTAMP
            } else {
                leaf.clone()
            }
        });
        if to.is_nested() {
            return rebuild(array, &to, &|index, _| shift(&parts(array)[index], zone));
        }
        if to != TIMESTAMP {
            return Ok(array.clone());
        }
        let offset = |nanos: i128| {
            zone.to_offset(
                Timestamp::from_nanosecond(nanos.clamp(
                    Timestamp::MIN.as_nanosecond(),
                    Timestamp::MAX.as_nanosecond(),
                ))
                .unwrap_or_default(),
            )
        };
        Ok(timestamp_array(timestamp_nanos(array)?.iter().map(
            |nanos| Some(nanos? + i128::from(offset(nanos?).seconds()) * NANOS_PER_SECOND),
        )))
    }
    let zone = zone.map_or(Ok(TimeZone::UTC), java_zone)?;
    if zone != TimeZone::UTC {
        for column in rows.columns.iter_mut().flatten() {
            *column = shift(column, &zone)?;
        }
    }
    Ok(rows)
}
