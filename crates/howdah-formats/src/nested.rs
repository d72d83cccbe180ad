//! Lists, maps and structs, taken apart and put together again.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, ListArray, MapArray, StructArray, cast::AsArray};
use arrow_schema::{DataType, Field, FieldRef, Fields};
use howdah_core::{Error, Result};

/// Rebuilds a list, map or struct as `to`, with each part made by `part`, which is given the
/// part's position and its field in `to`.
pub fn rebuild(
    array: &ArrayRef,
    to: &DataType,
    part: &dyn Fn(usize, &Field) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let nulls = array.nulls().cloned();
    let members = |fields: &Fields| {
        fields
            .iter()
            .enumerate()
            .map(|(index, field)| part(index, field))
            .collect::<Result<Vec<_>>>()
    };
    let rebuilt: Result<ArrayRef, _> = match (array.data_type(), to) {
        (DataType::List(_), DataType::List(item)) => ListArray::try_new(
            item.clone(),
            array.as_list::<i32>().offsets().clone(),
            part(0, item)?,
            nulls,
        )
        .map(|list| Arc::new(list) as _),
        (DataType::Map(..), DataType::Map(entries, _))
            if let DataType::Struct(pair) = entries.data_type() =>
        {
            StructArray::try_new(pair.clone(), members(pair)?, None)
                .and_then(|pairs| {
                    MapArray::try_new(
                        entries.clone(),
                        array.as_map().offsets().clone(),
                        pairs,
                        nulls,
                        false,
                    )
                })
                .map(|map| Arc::new(map) as _)
        }
        (DataType::Struct(_), DataType::Struct(fields)) => {
            StructArray::try_new_with_length(fields.clone(), members(fields)?, nulls, array.len())
                .map(|members| Arc::new(members) as _)
        }
        (from, to) => {
            return Err(Error::bad_data(format!(
                "values of {from} cannot be read as {to}"
            )));
        }
    };
    rebuilt.map_err(Error::bad_data)
}

/// The items of a list, the keys and values of a map, or the members of a struct.
pub fn parts(array: &ArrayRef) -> &[ArrayRef] {
    match array.data_type() {
        DataType::List(_) => std::slice::from_ref(array.as_list::<i32>().values()),
        DataType::Map(..) => array.as_map().entries().columns(),
        DataType::Struct(_) => array.as_struct().columns(),
        _ => &[],
    }
}

/// The type with each part that is not nested replaced.
pub fn map_leaves(data_type: &DataType, leaf: &dyn Fn(&DataType) -> DataType) -> DataType {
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

/// The array with each part that is not nested replaced by one of the type that `leaf_type` gives.
pub fn map_leaf_arrays(
    array: &ArrayRef,
    leaf_type: &dyn Fn(&DataType) -> DataType,
    leaf: &dyn Fn(&ArrayRef) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    if parts(array).is_empty() {
        return leaf(array);
    }
    rebuild(
        array,
        &map_leaves(array.data_type(), leaf_type),
        &|index, _| map_leaf_arrays(&parts(array)[index], leaf_type, leaf),
    )
}
