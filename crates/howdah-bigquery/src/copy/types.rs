//! Between Arrow's types and BigQuery's.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields, TimeUnit};
use howdah_core::{Error, Result, ResultExt};
use howdah_job::plain_name;

use crate::{Column, ColumnType, Mode, Schema, schema::MAX_NESTING};

/// The columns of a new table for these fields.
pub(super) fn columns_for(fields: &Fields, depth: usize) -> Result<Schema> {
    if fields.is_empty() || depth > MAX_NESTING {
        let message =
            format!("BigQuery needs a column, and nests records {MAX_NESTING} deep at most");
        return Err(Error::usage(message));
    }
    let columns = fields.iter().map(|field| {
        let name = match field.name() {
            name if !name.is_ascii()
                && name.chars().all(|it| it.is_alphanumeric() || it == '_') =>
            {
                name.clone()
            }
            name => plain_name(name),
        };
        column_for(&name, field.data_type(), depth).context(format_args!("column {}", field.name()))
    });
    let schema = Schema::new(columns.collect::<Result<Vec<_>>>()?);
    for (position, column) in schema.columns().iter().enumerate() {
        if schema.position(&column.name.to_lowercase()) != Some(position) {
            let message = format!("two columns would both be called {}", column.name);
            return Err(Error::usage(message).remedy("Rename one, or leave it out with --columns"));
        }
    }
    Ok(schema)
}

fn column_for(name: &str, data_type: &DataType, depth: usize) -> Result<Column> {
    let refusal = |what: &str| {
        Error::usage(format!("BigQuery has no {what}")).remedy("Leave it out with --columns")
    };
    if !Column::is_valid_name(name) {
        return Err(refusal("column of such a name"));
    }
    let repeated = |item: &Field| match column_for(name, item.data_type(), depth)? {
        column if column.mode == Mode::Repeated => Err(refusal("array of arrays or maps")),
        column => Ok(Column {
            mode: Mode::Repeated,
            ..column
        }),
    };
    let kind = match data_type {
        DataType::Boolean => ColumnType::Bool,
        DataType::Int8 | DataType::Int16 | DataType::Int32 | DataType::Int64 => ColumnType::Int64,
        DataType::Float32 | DataType::Float64 => ColumnType::Float64,
        DataType::Utf8 => ColumnType::String,
        DataType::Binary => ColumnType::Bytes,
        DataType::Date32 => ColumnType::Date,
        DataType::Time32(_) | DataType::Time64(_) => ColumnType::Time,
        DataType::Timestamp(_, Some(_)) => ColumnType::Timestamp,
        // The decimal is Hive's TIMESTAMP.
        DataType::Timestamp(_, None) | DataType::Decimal256(21, 9) => ColumnType::DateTime,
        &DataType::Decimal128(precision, scale @ 0..) => {
            let scale = scale.unsigned_abs();
            let is_small = scale <= 9 && precision.saturating_sub(scale) <= 29;
            let kind = if is_small {
                ColumnType::Numeric
            } else {
                ColumnType::BigNumeric
            };
            let digits = Some((precision, scale));
            return Ok(Column {
                digits,
                ..Column::new(name, kind)
            });
        }
        DataType::Struct(fields) => {
            let members = columns_for(fields, depth + 1)?;
            return Ok(Column {
                members,
                ..Column::new(name, ColumnType::Record)
            });
        }
        DataType::List(item) => return repeated(item),
        DataType::Map(entry, _) => {
            let DataType::Struct(pair) = entry.data_type() else {
                return Err(refusal("such map"));
            };
            let named = |(field, name): (&Arc<Field>, _)| Field::clone(field).with_name(name);
            let pair: Fields = pair.iter().zip(["key", "value"]).map(named).collect();
            return repeated(&Field::new("", DataType::Struct(pair), false));
        }
        other => return Err(refusal(&format!("type for {other}"))),
    };
    Ok(Column::new(name, kind))
}

/// The field in which to take a column's values. Text is converted as it is for the agent.
pub(super) fn field_for(column: &Column) -> Field {
    let (whole, fraction) = column.decimal_limits();
    let data_type = match column.kind {
        ColumnType::Bool => DataType::Boolean,
        ColumnType::Int64 => DataType::Int64,
        ColumnType::Float64 => DataType::Float64,
        ColumnType::Bytes => DataType::Binary,
        ColumnType::Date => DataType::Date32,
        ColumnType::Time => DataType::Time64(TimeUnit::Microsecond),
        ColumnType::DateTime => DataType::Timestamp(TimeUnit::Microsecond, None),
        ColumnType::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        ColumnType::Numeric | ColumnType::BigNumeric if whole + fraction <= 38 => {
            DataType::Decimal128((whole + fraction) as u8, fraction as i8)
        }
        ColumnType::Record => {
            DataType::Struct(column.members.columns().iter().map(field_for).collect())
        }
        _ => DataType::Utf8,
    };
    match column.mode {
        Mode::Repeated => Field::new(&column.name, DataType::new_list(data_type, true), true),
        mode => Field::new(&column.name, data_type, mode == Mode::Nullable),
    }
}
