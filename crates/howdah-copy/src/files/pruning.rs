//! Leaves out files by their folders' names, and parts of files by their statistics.

use std::sync::Arc;

use arrow_array::{ArrayRef, StringArray};
use arrow_schema::{DataType, Schema};
use howdah_core::Result;
use howdah_formats::{tabular::Bounds, types::per_second};
use howdah_job::{Context, Filter, Literal};

use super::{
    columns::Column,
    stored::{Content, StoredFile},
};
use crate::shaping::assemble;

pub fn files_that_may_hold<'a>(
    files: &'a [(StoredFile, Content)],
    scanned: &[&Column],
    filter: Option<&dyn Filter>,
) -> Result<Vec<&'a (StoredFile, Content)>> {
    let Some(filter) = filter else {
        return Ok(files.iter().collect());
    };
    let known = scanned
        .iter()
        .filter(|column| column.is_partition)
        .map(|column| column.field());
    let schema = Arc::new(Schema::new(known.collect::<Vec<_>>()));
    let values = assemble(&schema, files.len(), |index| {
        let values = files
            .iter()
            .map(|(file, _)| file.constant(schema.field(index).name()).flatten());
        Some(Arc::new(values.collect::<StringArray>()) as ArrayRef)
    })?;
    let kept = files.iter().zip(filter.holds_for(&values)?);
    Ok(kept
        .filter_map(|(file, holds)| holds.then_some(file))
        .collect())
}

/// For each of the file's units, whether to read it.
pub fn units_that_may_hold(
    context: &Context,
    file: &StoredFile,
    units: usize,
    scanned: &[&Column],
    filter: Option<&dyn Filter>,
) -> Result<Vec<bool>> {
    let mut kept = vec![true; units];
    let comparisons = filter.map(Filter::comparisons).unwrap_or_default();
    if comparisons.is_empty() {
        return Ok(kept);
    }
    let typed = file.open_typed(&context.stores)?;
    let schema = typed.schema();
    for comparison in comparisons {
        // Another type may have another order.
        let is_as_stored =
            |column: &&Column| column.name == comparison.column && column.declared.is_none();
        let stored = schema
            .column_with_name(&comparison.column)
            .filter(|_| scanned.iter().any(is_as_stored));
        let Some((column, field)) = stored else {
            continue;
        };
        for (kept, bounds) in kept.iter_mut().zip(typed.bounds(column)?) {
            if let Some([least, greatest]) =
                bounds.and_then(|bounds| literals(bounds, field.data_type()))
            {
                *kept &= comparison.may_hold_within(&least, &greatest);
            }
        }
    }
    Ok(kept)
}

fn literals(bounds: Bounds, data_type: &DataType) -> Option<[Literal; 2]> {
    let literal = |count: i64| match data_type {
        DataType::Date32 => count.try_into().ok().map(Literal::Date),
        DataType::Timestamp(unit, _) => Some(Literal::Timestamp(
            i128::from(count) * i128::from(1_000_000_000 / per_second(*unit)),
        )),
        _ => data_type
            .is_signed_integer()
            .then_some(Literal::Integer(count)),
    };
    match bounds {
        Bounds::Integers(least, greatest) => Some([literal(least)?, literal(greatest)?]),
        Bounds::Strings(least, greatest) => Some([least, greatest].map(Literal::Text)),
    }
}
