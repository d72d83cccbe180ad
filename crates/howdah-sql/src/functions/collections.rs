//! Arrays, maps and structs.

use std::sync::Arc;

use datafusion::arrow::{
    array::{
        Array, ArrayRef, AsArray, Int32Array, ListArray, MapArray, StructArray, UInt32Array,
        make_comparator,
    },
    buffer::OffsetBuffer,
    compute::{SortOptions, interleave, is_null, nullif, take},
    datatypes::DataType,
};
use howdah_core::{Error, Result};
use howdah_hive::HiveType;

use super::{ANY, Function, coerce, function, rows, wrong_type};
use crate::bind::{Typed, types};

pub const FUNCTIONS: &[Function] = &[
    function("array", 1, ANY, |name, arguments| {
        let (items, item) = of_one_type(arguments)?;
        let field = Arc::new(item.field("item"));
        Typed::call(
            name,
            items,
            HiveType::Array(Box::new(item)),
            move |arrays| {
                let picks: Vec<_> = (0..arrays[0].len())
                    .flat_map(|row| (0..arrays.len()).map(move |item| (item, row)))
                    .collect();
                let offsets = OffsetBuffer::from_repeated_length(arrays.len(), arrays[0].len());
                Ok(Arc::new(
                    ListArray::try_new(field.clone(), offsets, pick(arrays, &picks)?, None)
                        .map_err(Error::failed)?,
                ))
            },
        )
    }),
    function("map", 2, ANY, map),
    function("struct", 1, ANY, |_, arguments| {
        structure(
            (1..)
                .map(|position| format!("col{position}"))
                .zip(arguments)
                .collect(),
        )
    }),
    function("named_struct", 2, ANY, |_, arguments| {
        let member =
            |pair: &[Typed]| Some((pair[0].text_value()?.to_lowercase(), pair.get(1)?.clone()));
        structure(
            arguments
                .chunks(2)
                .map(member)
                .collect::<Option<_>>()
                .ok_or_else(|| Error::usage("it takes pairs of a constant name and a value"))?,
        )
    }),
    function("size", 1, 1, |name, arguments| {
        match arguments[0].hive_type {
            HiveType::Array(_) | HiveType::Map(..) => {
                Typed::call(name, arguments, HiveType::Int, |arrays| {
                    let sizes = offsets(&arrays[0])
                        .lengths()
                        .enumerate()
                        .map(|(row, size)| {
                            if arrays[0].is_valid(row) {
                                size as i32
                            } else {
                                -1
                            }
                        });
                    Ok(Arc::new(Int32Array::from_iter_values(sizes)))
                })
            }
            _ => Err(wrong_type(&arguments[0])),
        }
    }),
    function("[]", 2, 2, subscript),
];

fn offsets(array: &ArrayRef) -> &OffsetBuffer<i32> {
    array
        .as_list_opt()
        .map_or_else(|| array.as_map().offsets(), ListArray::offsets)
}

/// Nothing but NULLs makes strings, as in Hive.
fn of_one_type(values: Vec<Typed>) -> Result<(Vec<Typed>, HiveType)> {
    match types::unify(values, types::common)? {
        (values, HiveType::Void) => Ok((coerce(values, &[HiveType::String])?, HiveType::String)),
        unified => Ok(unified),
    }
}

/// The values at some pairs of an array's position and a row.
fn pick(arrays: &[ArrayRef], picks: &[(usize, usize)]) -> Result<ArrayRef> {
    interleave(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>(), picks).map_err(Error::failed)
}

fn map(name: &str, arguments: Vec<Typed>) -> Result<Typed> {
    if !arguments.len().is_multiple_of(2) {
        return Err(Error::usage("it takes pairs of a key and a value"));
    }
    let [keys, values] =
        [0, 1].map(|first| of_one_type(arguments.iter().skip(first).step_by(2).cloned().collect()));
    let ((keys, key), (values, value)) = (keys?, values?);
    let returns = HiveType::Map(Box::new(key), Box::new(value));
    let data_type = returns.data_type();
    Typed::call(name, [keys, values].concat(), returns, move |arrays| {
        let (keys, values) = arrays.split_at(arrays.len() / 2);
        let rows = keys[0].len();
        let all_keys = pick(
            keys,
            &(0..rows)
                .flat_map(|row| (0..keys.len()).map(move |pair| (pair, row)))
                .collect::<Vec<_>>(),
        )?;
        let compare =
            make_comparator(&all_keys, &all_keys, SortOptions::default()).map_err(Error::failed)?;
        let (mut key_picks, mut value_picks, mut lengths) = (Vec::new(), Vec::new(), Vec::new());
        for row in 0..rows {
            let same =
                |a: usize, b: usize| compare(row * keys.len() + a, row * keys.len() + b).is_eq();
            // A repeated key keeps its first place and its last value.
            let firsts =
                (0..keys.len()).filter(|pair| !(0..*pair).any(|earlier| same(earlier, *pair)));
            let before = key_picks.len();
            for pair in firsts {
                key_picks.push((pair, row));
                value_picks.push((
                    (pair..keys.len())
                        .rfind(|later| same(pair, *later))
                        .unwrap_or(pair),
                    row,
                ));
            }
            lengths.push(key_picks.len() - before);
        }
        let (DataType::Map(entries, _), parts) = (
            &data_type,
            vec![pick(keys, &key_picks)?, pick(values, &value_picks)?],
        ) else {
            return Err(Error::failed("not a map"));
        };
        let DataType::Struct(pair) = entries.data_type() else {
            return Err(Error::failed("not a map"));
        };
        let pairs = StructArray::try_new(pair.clone(), parts, None)
            .map_err(|_| Error::bad_data("a map's key is NULL"))?;
        Ok(Arc::new(
            MapArray::try_new(
                entries.clone(),
                OffsetBuffer::from_lengths(lengths),
                pairs,
                None,
                false,
            )
            .map_err(Error::failed)?,
        ))
    })
}

fn structure(members: Vec<(String, Typed)>) -> Result<Typed> {
    let fields: Vec<_> = members
        .iter()
        .map(|(name, value)| value.hive_type.field(name))
        .collect();
    let (types, values) = members
        .into_iter()
        .map(|(name, value)| ((name, value.hive_type.clone()), value))
        .unzip();
    Typed::call("struct", values, HiveType::Struct(types), move |arrays| {
        Ok(Arc::new(
            StructArray::try_new(fields.clone().into(), arrays.to_vec(), None)
                .map_err(Error::failed)?,
        ))
    })
}

pub fn member(owner: Typed, name: &str) -> Result<Typed> {
    let HiveType::Struct(members) = &owner.hive_type else {
        return Err(Error::usage(format!(
            "a value of type {} has no member {name}",
            owner.hive_type
        )));
    };
    let index = members
        .iter()
        .position(|(known, _)| known.eq_ignore_ascii_case(name))
        .ok_or_else(|| Error::usage(format!("{} has no member {name}", owner.hive_type)))?;
    let (returns, is_from_text) = (members[index].1.clone(), owner.is_from_text);
    Typed::call(&format!(".{name}"), vec![owner], returns, move |arrays| {
        is_null(&arrays[0])
            .and_then(|absent| nullif(arrays[0].as_struct().column(index), &absent))
            .map_err(Error::failed)
    })
    .map(|member| member.taken_from_text(is_from_text))
}

fn subscript(name: &str, arguments: Vec<Typed>) -> Result<Typed> {
    let (own, is_from_text) = (arguments[0].hive_type.clone(), arguments[0].is_from_text);
    let fetch = |values: &ArrayRef, positions: UInt32Array| {
        take(values, &positions, None).map_err(Error::failed)
    };
    let span =
        |array: &ArrayRef, row: usize| offsets(array)[row] as u32..offsets(array)[row + 1] as u32;
    match own.clone() {
        HiveType::Array(item) => Typed::call(
            name,
            coerce(arguments, &[own, HiveType::Int])?,
            *item,
            move |arrays| {
                let positions = rows::primitive(arrays, |row| {
                    span(&arrays[0], row).nth(rows::ints(&arrays[1])[row].try_into().ok()?)
                });
                fetch(arrays[0].as_list::<i32>().values(), positions)
            },
        ),
        HiveType::Map(..) if is_from_text && arguments[1].is_from_text => Err(Error::usage(
            "in a text table's map, Hive never finds a key that is a bare column",
        )
        .remedy("Write concat(key) for a string, or key + 0 for a number")),
        HiveType::Map(key, value) => Typed::call(
            name,
            coerce(arguments, &[own, *key])?,
            *value,
            move |arrays| {
                let compare = make_comparator(
                    arrays[0].as_map().keys(),
                    &arrays[1],
                    SortOptions::default(),
                )
                .map_err(Error::failed)?;
                fetch(
                    arrays[0].as_map().values(),
                    rows::primitive(arrays, |row| {
                        span(&arrays[0], row).find(|entry| compare(*entry as usize, row).is_eq())
                    }),
                )
            },
        ),
        _ => Err(wrong_type(&arguments[0])),
    }
    .map(|item| item.taken_from_text(is_from_text))
}
