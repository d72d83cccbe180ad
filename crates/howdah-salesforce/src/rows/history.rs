//! The rows of the sibling dataset: a dataset's own columns, what happened to the row, and when.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StringArray, TimestampMillisecondArray};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use howdah_core::{Error, Result};
use howdah_formats::{avro, timestamp_type};
use howdah_salesforce_api::Types;

use super::{conform, input::as_text, output::Output};

/// Ends the name of the sibling's folder and table.
pub const SUFFIX: &str = "_history";
pub const CHANGE: &str = "howdah_change";
pub const CHANGED_AT: &str = "howdah_changed_at";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Deleted,
    Replaced,
    /// Only beside an append-only dataset, whose own files cannot show that a row is back.
    Restored,
}

impl Change {
    pub fn name(self) -> &'static str {
        match self {
            Self::Deleted => "deleted",
            Self::Replaced => "replaced",
            Self::Restored => "restored",
        }
    }
}

pub fn schema(dataset: &Schema, types: Types) -> SchemaRef {
    let time = match types {
        Types::Text => DataType::Utf8,
        Types::Logical => timestamp_type(),
    };
    let mut fields = dataset.fields().to_vec();
    fields.push(Arc::new(Field::new(CHANGE, DataType::Utf8, true)));
    fields.push(Arc::new(Field::new(CHANGED_AT, time, true)));
    let mut metadata = dataset.metadata().clone();
    metadata
        .entry(avro::NAME.to_owned())
        .or_default()
        .push_str(SUFFIX);
    Arc::new(Schema::new_with_metadata(fields, metadata))
}

/// Writes `rows` to the history, each with its time in milliseconds.
pub fn record(
    history: &mut Output,
    rows: &RecordBatch,
    change: Change,
    times: impl IntoIterator<Item = i64>,
) -> Result<()> {
    if rows.num_rows() == 0 {
        return Ok(());
    }
    let schema = history.schema().clone();
    let times = TimestampMillisecondArray::from_iter_values(
        times.into_iter().take(rows.num_rows()).collect::<Vec<_>>(),
    );
    let mut times: ArrayRef = Arc::new(times.with_data_type(timestamp_type()));
    if schema
        .fields()
        .last()
        .is_some_and(|field| field.data_type() == &DataType::Utf8)
    {
        times = as_text(&times)?;
    }
    let changes =
        StringArray::from_iter_values(std::iter::repeat_n(change.name(), rows.num_rows()));
    let mut columns = conform(rows, &schema)?.columns().to_vec();
    columns.truncate(columns.len() - 2);
    columns.extend([Arc::new(changes), times]);
    history.write(&RecordBatch::try_new(schema, columns).map_err(Error::failed)?)
}
