//! Partitions: the `column=value` folders below a table, and the data files in them.

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions, StringArray};
use howdah_core::{Error, Result, try_parallel_map};
use howdah_store::{Entry, Location};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use crate::{Column, HiveType, Table, cast::cast, table::schema_of};

/// Stands for NULL and for the empty string.
const DEFAULT_VALUE: &str = "__HIVE_DEFAULT_PARTITION__";
const ESCAPED: &str = "\"#%'*/:=?\\\x7f{[]^";

/// A table without partition columns has one, with no values and an empty path.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Partition {
    /// Below the table's folder, such as `year=2024/month=1`.
    pub path: String,
    pub values: Vec<Option<String>>,
}

impl Partition {
    pub(crate) fn with_values(columns: &[Column], values: Vec<Option<String>>) -> Self {
        let values: Vec<_> = values
            .into_iter()
            .map(|value| value.filter(|value| !value.is_empty()))
            .collect();
        let folder = |(column, value): (&Column, &Option<String>)| {
            format!(
                "{}={}",
                escape(&column.name),
                value.as_deref().map_or(DEFAULT_VALUE.to_owned(), escape)
            )
        };
        Self {
            path: columns
                .iter()
                .zip(&values)
                .map(folder)
                .collect::<Vec<_>>()
                .join("/"),
            values,
        }
    }

    /// Finds a table's partitions level by level. `keep` gets the values known so far, one row for
    /// each folder, and says which folders are worth entering.
    pub fn find(
        table: &Table,
        folder: &Location,
        keep: &dyn Fn(&RecordBatch) -> Result<Vec<bool>>,
    ) -> Result<Vec<Self>> {
        let mut found = vec![Self::default()];
        for (level, column) in table.partition_columns.iter().enumerate() {
            let below = try_parallel_map(folder.capabilities().concurrency, &found, |parent| {
                parent.children(folder, column)
            })?;
            found = below.into_iter().flatten().collect();
            let mut kept = keep(&Self::typed_values(
                &table.partition_columns[..=level],
                &found,
            )?)?
            .into_iter();
            found.retain(|_| kept.next().unwrap_or(true));
        }
        found.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(found)
    }

    fn children(&self, table_folder: &Location, column: &Column) -> Result<Vec<Self>> {
        let folder = table_folder.join(&self.path);
        let entries = folder.list()?.unwrap_or_default();
        let child = |entry: &Entry| {
            let unescaped = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
            match entry.name.split_once('=').filter(|(name, _)| {
                entry.is_folder && unescaped(name).to_lowercase() == column.name
            }) {
                Some((_, value)) => {
                    let value = (value != DEFAULT_VALUE).then(|| unescaped(value));
                    Ok(Self {
                        path: below(&self.path, &entry.name),
                        values: self.values.iter().cloned().chain([value]).collect(),
                    })
                }
                None => Err(Error::bad_data(format!(
                    "{} is not a `{}=value` folder",
                    folder.join(&entry.name),
                    column.name
                ))
                .remedy("Move it into a partition, or start its name with _ to hide it")),
            }
        };
        entries
            .iter()
            .filter(|entry| {
                is_data(entry)
                    || entry
                        .name
                        .to_lowercase()
                        .starts_with(&format!("{}=", column.name))
            })
            .map(child)
            .collect()
    }

    /// One row for each partition. A value that is not of its column's type is NULL, as in Hive.
    pub(crate) fn typed_values(columns: &[Column], partitions: &[Self]) -> Result<RecordBatch> {
        let typed = columns.iter().enumerate().map(|(index, column)| {
            // Hive shows the default partition's name wherever the column can hold it.
            let default = (column.hive_type == HiveType::String).then_some(DEFAULT_VALUE);
            let texts: ArrayRef = std::sync::Arc::new(
                partitions
                    .iter()
                    .map(|partition| partition.values[index].as_deref().or(default))
                    .collect::<StringArray>(),
            );
            cast(&texts, &HiveType::String, &column.hive_type)
        });
        let options = RecordBatchOptions::new().with_row_count(Some(partitions.len()));
        RecordBatch::try_new_with_options(
            schema_of(columns),
            typed.collect::<Result<_>>()?,
            &options,
        )
        .map_err(Error::failed)
    }
}

/// The data files in a folder and its subfolders, by their paths from `root`.
pub(crate) fn data_files(root: &Location, folder: &str) -> Result<Vec<(String, Entry)>> {
    let mut files = Vec::new();
    for entry in root
        .join(folder)
        .list()?
        .unwrap_or_default()
        .into_iter()
        .filter(is_data)
    {
        let path = below(folder, &entry.name);
        let is_transactional = ["base_", "delta_", "delete_delta_"].iter().any(|kind| {
            entry
                .name
                .strip_prefix(kind)
                .is_some_and(|rest| rest.starts_with(|first: char| first.is_ascii_digit()))
        });
        match entry.is_folder {
            true if is_transactional => {
                return Err(Error::usage(format!(
                    "{} belongs to a transactional table, which is not supported",
                    root.join(path)
                )));
            }
            true => files.extend(data_files(root, &path)?),
            false => files.push((path, entry)),
        }
    }
    Ok(files)
}

/// Leaves out what Hadoop hides, an upload in progress, and EMR's folder markers.
fn is_data(entry: &Entry) -> bool {
    !entry.is_hidden() && !entry.name.ends_with("._COPYING_") && !entry.name.ends_with("_$folder$")
}

pub(crate) fn below(folder: &str, name: &str) -> String {
    if folder.is_empty() {
        name.to_owned()
    } else {
        format!("{folder}/{name}")
    }
}

fn escape(text: &str) -> String {
    text.chars()
        .map(|letter| {
            if letter < ' ' || ESCAPED.contains(letter) {
                format!("%{:02X}", letter as u32)
            } else {
                letter.to_string()
            }
        })
        .collect()
}
