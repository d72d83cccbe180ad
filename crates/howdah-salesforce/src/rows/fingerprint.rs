//! One 64-bit hash of a row's values, so that rows can be compared without being kept.

use arrow_array::{Array, RecordBatch, cast::AsArray};
use arrow_schema::DataType;
use howdah_core::{Error, Result};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Hashes the named columns of each row.
pub fn fingerprints(batch: &RecordBatch, columns: &[String]) -> Result<Vec<u64>> {
    let mut hashes = vec![0; batch.num_rows()];
    for name in columns {
        let unusable = || Error::failed(format!("the column {name} cannot be compared"));
        let column = batch.column_by_name(name).ok_or_else(unusable)?;
        match column.data_type() {
            DataType::Utf8 => {
                let values = column.as_string::<i32>();
                mix(&mut hashes, column, |row| values.value(row).as_bytes());
            }
            DataType::Binary => {
                let values = column.as_binary::<i32>();
                mix(&mut hashes, column, |row| values.value(row));
            }
            DataType::Boolean => {
                let values = column.as_boolean();
                mix(&mut hashes, column, |row| {
                    if values.value(row) { b"1" } else { b"0" }
                });
            }
            other => {
                let width = other.primitive_width().ok_or_else(unusable)?;
                let data = column.to_data();
                let values = data.buffers().first().ok_or_else(unusable)?;
                let values = &values[data.offset() * width..];
                mix(&mut hashes, column, |row| &values[row * width..][..width]);
            }
        }
    }
    Ok(hashes)
}

fn mix<'a>(hashes: &mut [u64], column: &dyn Array, value: impl Fn(usize) -> &'a [u8]) {
    let nulls = column.nulls();
    for (row, hash) in hashes.iter_mut().enumerate() {
        *hash = if nulls.is_some_and(|nulls| nulls.is_null(row)) {
            xxh3_64_with_seed(&[], !*hash)
        } else {
            xxh3_64_with_seed(value(row), *hash)
        };
    }
}

#[cfg(test)]
mod tests {
    use std::{collections::HashSet, sync::Arc};

    use arrow_array::{ArrayRef, Int32Array, StringArray};

    use super::*;

    #[test]
    fn tells_apart_nulls_empty_text_and_moved_values() {
        let a = StringArray::from(vec![None, Some(""), Some("x"), None, Some("xy"), Some("x")]);
        let b = StringArray::from(vec![None, None, None, Some("x"), Some(""), Some("y")]);
        let n = Int32Array::from(vec![1, 2, 2, 2, 2, 2]);
        let columns: [(&str, ArrayRef); 3] =
            [("a", Arc::new(a)), ("b", Arc::new(b)), ("n", Arc::new(n))];
        let batch = RecordBatch::try_from_iter(columns).unwrap();
        let names = ["a", "b", "n"].map(String::from);
        let texts = fingerprints(&batch, &names[..2]).unwrap();
        assert_eq!(texts.iter().collect::<HashSet<_>>().len(), 6);
        let all = fingerprints(&batch, &names).unwrap();
        assert_eq!(fingerprints(&batch.slice(1, 5), &names).unwrap(), all[1..]);
    }
}
