//! Reading data files from a store, under the dataset's present schema.

use std::{ops::Range, sync::Arc};

use arrow_array::{
    Array, ArrayRef, RecordBatch, StringArray,
    cast::AsArray,
    types::{Date32Type, Time32MillisecondType, TimestampMillisecondType},
};
use arrow_schema::{DataType, Field, Schema, SchemaRef, TimeUnit};
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use howdah_core::{Error, Result, ResultExt};
use howdah_formats::{DataFile, RangeRead};
use howdah_store::{Location, Stores};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::MIB;

/// What reading one file holds: a compressed row group, and a batch.
pub const READER_MEMORY: u64 = 32 * MIB;
const DAY_MILLIS: i64 = 86_400_000;

/// A data file as a task names it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Input {
    pub uri: String,
    pub bytes: u64,
}

struct Stored(Location, u64);

impl RangeRead for Stored {
    fn size(&self) -> u64 {
        self.1
    }

    fn read_range(&self, range: Range<u64>) -> Result<Bytes> {
        self.0.read_range(range).map(Bytes::from)
    }
}

impl Input {
    pub fn open(&self, stores: &Stores) -> Result<DataFile> {
        let file = DataFile::open(Stored(stores.resolve(&self.uri)?, self.bytes));
        file.map_err(|error| self.blame(error))
    }

    /// Hands on every row, or those at `positions`, with the columns and types of `schema`.
    pub fn scan(
        &self,
        file: &DataFile,
        schema: &SchemaRef,
        positions: Option<&[u64]>,
        mut each: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        // The file formats widen numbers by themselves, but turn nothing into text.
        let written = file.schema();
        let as_written = |field: &Arc<Field>| match written.field_with_name(field.name()) {
            Ok(old)
                if field.data_type() == &DataType::Utf8 && old.data_type() != &DataType::Utf8 =>
            {
                Arc::new(old.clone())
            }
            _ => field.clone(),
        };
        let readable = Arc::new(Schema::new(
            schema.fields().iter().map(as_written).collect::<Vec<_>>(),
        ));
        let batches = match positions {
            Some(positions) => file.take(positions, &readable),
            None => file.read(&readable),
        };
        for batch in batches.map_err(|error| self.blame(error))? {
            let batch = batch.map_err(|error| self.blame(error))?;
            let pairs = batch.columns().iter().zip(schema.fields());
            let columns = pairs.map(|(column, field)| match field.data_type() {
                DataType::Utf8 => as_text(column).context(field.name()),
                _ => Ok(column.clone()),
            });
            let batch = RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?);
            each(batch.map_err(|error| self.blame(Error::bad_data(error)))?)?;
        }
        Ok(())
    }

    /// Names the file, unless the store has already.
    pub fn blame(&self, error: Error) -> Error {
        if error.message().contains(&self.uri) {
            error
        } else {
            error.context(&self.uri)
        }
    }
}

/// Spells values as Salesforce does.
pub fn as_text(column: &ArrayRef) -> Result<ArrayRef> {
    fn times(millis: impl Iterator<Item = Option<i64>>, pattern: &str) -> Result<StringArray> {
        let spell = |millis| {
            let time = Timestamp::from_millisecond(millis).map_err(Error::bad_data)?;
            Ok(time.strftime(pattern).to_string())
        };
        millis.map(|millis| millis.map(spell).transpose()).collect()
    }
    let text = match column.data_type() {
        DataType::Utf8 => return Ok(column.clone()),
        DataType::Timestamp(TimeUnit::Millisecond, _) => {
            let instants = column.as_primitive::<TimestampMillisecondType>();
            times(instants.iter(), "%Y-%m-%dT%H:%M:%S%.3fZ")?
        }
        DataType::Date32 => {
            let days = column.as_primitive::<Date32Type>().iter();
            times(
                days.map(|days| Some(i64::from(days?) * DAY_MILLIS)),
                "%Y-%m-%d",
            )?
        }
        DataType::Time32(TimeUnit::Millisecond) => {
            let millis = column.as_primitive::<Time32MillisecondType>().iter();
            times(millis.map(|millis| millis.map(i64::from)), "%H:%M:%S%.3fZ")?
        }
        DataType::Binary => {
            let blobs = column.as_binary::<i32>().iter();
            blobs
                .map(|blob| blob.map(|blob| BASE64_STANDARD.encode(blob)))
                .collect()
        }
        _ => return arrow_cast::cast(column, &DataType::Utf8).map_err(Error::bad_data),
    };
    Ok(Arc::new(text))
}

/// A time column in milliseconds, with 0 for what is not a time.
pub fn as_millis(column: &dyn Array) -> Vec<i64> {
    if let Some(instants) = column.as_primitive_opt::<TimestampMillisecondType>() {
        return instants.iter().map(Option::unwrap_or_default).collect();
    }
    let parse = |text: Option<&str>| Some(text?.parse::<Timestamp>().ok()?.as_millisecond());
    match column.as_string_opt::<i32>() {
        Some(texts) => texts.iter().map(|text| parse(text).unwrap_or(0)).collect(),
        None => vec![0; column.len()],
    }
}
