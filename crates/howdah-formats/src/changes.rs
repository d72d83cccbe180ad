//! The rows to add, replace and delete, by key.

use std::hash::BuildHasher;

use arrow_array::{BooleanArray, RecordBatch, cast::AsArray};
use arrow_schema::{DataType, SchemaRef};
use arrow_select::{concat::concat_batches, filter::filter_record_batch};
use hashbrown::{DefaultHashBuilder, HashTable};
use howdah_core::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::column::{check_batch, check_schema};

/// What happens to a row whose key is among the changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Delete,
    /// By this row of the upserts.
    Replace(usize),
}

/// Upserts and deletes, held in memory and shared by the threads that merge files.
pub struct Changes {
    upserts: RecordBatch,
    key_column: usize,
    /// Ascending, each key once.
    entries: Vec<(Box<[u8]>, Action)>,
    /// Places in `entries`.
    index: HashTable<usize>,
    hasher: DefaultHashBuilder,
}

/// The upserts whose keys a file held.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Matched(pub(crate) Vec<usize>);

impl Changes {
    /// `key` names a Utf8 column. The last upsert of a key wins, also over a delete of that key.
    pub fn new(
        schema: SchemaRef,
        key: &str,
        upserts: &[RecordBatch],
        deletes: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self> {
        check_schema(&schema)?;
        let (key_column, _) = schema
            .column_with_name(key)
            .filter(|(_, field)| field.data_type() == &DataType::Utf8)
            .ok_or_else(|| {
                Error::usage(format!("the key {key} is not a text column of the schema"))
            })?;
        for batch in upserts {
            check_batch(&schema, batch)?;
        }
        let upserts = concat_batches(&schema, upserts).map_err(Error::failed)?;

        let mut entries: Vec<(Box<[u8]>, Action)> = Vec::new();
        for (row, value) in upserts
            .column(key_column)
            .as_string::<i32>()
            .iter()
            .enumerate()
            .rev()
        {
            let value =
                value.ok_or_else(|| Error::bad_data(format!("a changed row has no {key}")))?;
            entries.push((value.as_bytes().into(), Action::Replace(row)));
        }
        entries.extend(
            deletes
                .into_iter()
                .map(|key| (key.as_ref().as_bytes().into(), Action::Delete)),
        );
        // The sort is stable, so each key's winner stays first.
        entries.sort_by(|left, right| left.0.cmp(&right.0));
        entries.dedup_by(|later, earlier| later.0 == earlier.0);

        let hasher = DefaultHashBuilder::default();
        let hash = |place: &usize| hasher.hash_one(&*entries[*place].0);
        let mut index = HashTable::with_capacity(entries.len());
        for place in 0..entries.len() {
            index.insert_unique(hash(&place), place, hash);
        }
        Ok(Self {
            upserts,
            key_column,
            entries,
            index,
            hasher,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The upserts that no file held, in the order given.
    pub fn inserts<'a>(
        &self,
        matched: impl IntoIterator<Item = &'a Matched>,
    ) -> Result<RecordBatch> {
        let mut is_new = vec![false; self.upserts.num_rows()];
        for (_, action) in &self.entries {
            if let Action::Replace(row) = action {
                is_new[*row] = true;
            }
        }
        for &row in matched.into_iter().flat_map(|matched| &matched.0) {
            *is_new
                .get_mut(row)
                .ok_or_else(|| Error::failed("a file was matched against other changes"))? = false;
        }
        filter_record_batch(&self.upserts, &BooleanArray::from(is_new)).map_err(Error::failed)
    }

    pub(crate) fn upserts(&self) -> &RecordBatch {
        &self.upserts
    }

    pub(crate) fn key_column(&self) -> usize {
        self.key_column
    }

    pub(crate) fn key_name(&self) -> &str {
        self.upserts.schema_ref().field(self.key_column).name()
    }

    #[inline]
    pub(crate) fn action(&self, key: &[u8]) -> Option<Action> {
        let place = self.index.find(self.hasher.hash_one(key), |&place| {
            *self.entries[place].0 == *key
        })?;
        Some(self.entries[*place].1)
    }

    /// Whether any key lies in `min..=max`.
    pub(crate) fn touches(&self, min: &[u8], max: &[u8]) -> bool {
        let first = self.entries.partition_point(|(key, _)| **key < *min);
        self.entries
            .get(first)
            .is_some_and(|(key, _)| **key <= *max)
    }
}
