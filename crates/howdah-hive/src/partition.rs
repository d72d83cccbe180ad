//! Partitions, and the data files in them. A metastore records them; without one they are the
//! `column=value` folders below the table.

use std::{collections::HashSet, sync::Arc};

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions, StringArray};
use howdah_core::{Error, Result, try_parallel_map};
use howdah_store::{Entry, Location, Stores};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use crate::{
    Column, HiveType, Properties, Storage, Table, acid::is_write_folder, cast::cast,
    table::schema_of,
};

/// Stands for NULL and for the empty string.
pub const DEFAULT_VALUE: &str = "__HIVE_DEFAULT_PARTITION__";
const ESCAPED: &str = "\"#%'*/:=?\\\x7f{[]^";

/// A table without partition columns has one, with no values and an empty path.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Partition {
    /// Below the table's folder, such as `year=2024/month=1`.
    pub path: String,
    pub values: Vec<Option<String>>,
    /// Where a metastore says that its files are, which may be anywhere.
    pub location: Option<String>,
    /// How its files are stored, if not as the table's are.
    pub format: Option<Arc<OwnFormat>>,
}

/// A partition keeps the format that its table had when it was added.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OwnFormat {
    pub(crate) storage: Storage,
    /// Of text files, which do not describe themselves.
    pub(crate) column_types: Option<Vec<HiveType>>,
    pub(crate) serde_properties: Properties,
}

impl OwnFormat {
    pub(crate) fn is_same_as(&self, table: &Table) -> bool {
        let count = self.column_types.as_ref().map(Vec::len);
        self.is_start_of(table) && count.is_none_or(|count| count == table.columns.len())
    }

    /// Whether it is the table's format, but for columns that have been added since.
    pub(crate) fn is_start_of(&self, table: &Table) -> bool {
        let layout = |table: &Table| crate::files::text::Layout::of(table).ok();
        let types: Vec<_> = table
            .columns
            .iter()
            .map(|column| column.hive_type.clone())
            .collect();
        self.storage == table.storage
            && self.column_types.as_ref().is_none_or(|own| {
                types.starts_with(own) && layout(&self.applied_to(table)) == layout(table)
            })
    }

    /// The table that the partition's files belong to. Its columns match the real one's by position.
    pub(crate) fn applied_to(&self, table: &Table) -> Table {
        let mut own = Table {
            storage: self.storage,
            serde_properties: self.serde_properties.clone(),
            ..table.clone()
        };
        if let Some(types) = &self.column_types {
            let column = |(index, hive_type): (usize, &HiveType)| {
                let name = table.columns.get(index).map_or("", |column| &column.name);
                Column::new(name, hive_type.clone())
            };
            own.columns = types.iter().enumerate().map(column).collect();
        }
        own
    }
}

/// Gets some partitions' values, a row for each, and says which are worth reading.
pub(crate) type Keep<'a> = &'a dyn Fn(&RecordBatch) -> Result<Vec<bool>>;

impl Partition {
    /// From its name, such as `year=2024/month=1`.
    pub(crate) fn named(table: &Table, path: String) -> Result<Self> {
        let levels = path
            .split('/')
            .map(|level| Some(value_of(level.split_once('=')?.1)));
        match levels.collect::<Option<Vec<_>>>() {
            Some(values) if values.len() == table.partition_columns.len() => Ok(Self {
                path,
                values,
                ..Self::default()
            }),
            _ => Err(Error::bad_data(format!(
                "{path} is not the name of a partition of {}",
                table.name
            ))),
        }
    }

    pub(crate) fn spelt_values(&self) -> impl Iterator<Item = &str> {
        self.values
            .iter()
            .map(|value| value.as_deref().unwrap_or(DEFAULT_VALUE))
    }

    pub fn folder(&self, stores: &Stores, table: &Table) -> Result<Location> {
        match &self.location {
            Some(location) => stores.resolve_on_default_fs(location),
            None => Ok(table.folder(stores)?.join(&self.path)),
        }
    }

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
            ..Self::default()
        }
    }

    /// The names of all of a table's partitions, in order.
    pub fn names(stores: &Stores, table: &Table) -> Result<Vec<String>> {
        let found = match &table.metastore {
            Some(metastore) => metastore.partition_names(table)?,
            None => Self::in_folders(table, &table.folder(stores)?, &|_| Ok(Vec::new()))?,
        };
        Ok(found.into_iter().map(|partition| partition.path).collect())
    }

    /// A table's partitions, in order. `keep` gets the values known so far, which may be those of
    /// the first partition columns only, and says for each row whether it is wanted.
    pub fn find(stores: &Stores, table: &Table, keep: Keep<'_>) -> Result<Vec<Self>> {
        match &table.metastore {
            Some(metastore) if !table.partition_columns.is_empty() => {
                metastore.partitions(table, keep)
            }
            _ => Self::in_folders(table, &table.folder(stores)?, keep),
        }
    }

    /// Tells the table's metastore of the folders that it lacks, and counts them.
    pub fn repair(stores: &Stores, table: &Table) -> Result<usize> {
        let metastore = table.metastore.as_ref();
        let Some(metastore) = metastore.filter(|_| !table.partition_columns.is_empty()) else {
            return Ok(0);
        };
        let known = metastore.partition_names(table)?.into_iter();
        let known: HashSet<_> = known.map(|partition| partition.values).collect();
        let mut found = Self::in_folders(table, &table.folder(stores)?, &|_| Ok(Vec::new()))?;
        found.retain(|partition| !known.contains(&partition.values));
        metastore.add_partitions(stores, table, &found)?;
        Ok(found.len())
    }

    pub(crate) fn prune(
        partitions: &mut Vec<Self>,
        columns: &[Column],
        keep: Keep<'_>,
    ) -> Result<()> {
        let mut kept = keep(&Self::typed_values(columns, partitions)?)?.into_iter();
        partitions.retain(|_| kept.next().unwrap_or(true));
        Ok(())
    }

    /// Goes level by level, and enters only the folders that are kept.
    fn in_folders(table: &Table, folder: &Location, keep: Keep<'_>) -> Result<Vec<Self>> {
        let mut found = vec![Self::default()];
        for (level, column) in table.partition_columns.iter().enumerate() {
            let below = try_parallel_map(folder.capabilities().concurrency, &found, |parent| {
                parent.children(folder, column)
            })?;
            found = below.into_iter().flatten().collect();
            Self::prune(&mut found, &table.partition_columns[..=level], keep)?;
        }
        found.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(found)
    }

    /// The column and value that a folder's name gives, if it has the form `column=value`.
    pub fn parse_folder(name: &str) -> Option<(String, Option<String>)> {
        let (column, value) = name.split_once('=')?;
        Some((unescaped(column), value_of(value)))
    }

    fn children(&self, table_folder: &Location, column: &Column) -> Result<Vec<Self>> {
        let folder = table_folder.join(&self.path);
        let entries = folder.list()?.unwrap_or_default();
        let child =
            |entry: &Entry| match entry.name.split_once('=').filter(|(name, _)| {
                entry.is_folder && unescaped(name).to_lowercase() == column.name
            }) {
                Some((_, value)) => Ok(Self {
                    path: below(&self.path, &entry.name),
                    values: self
                        .values
                        .iter()
                        .cloned()
                        .chain([value_of(value)])
                        .collect(),
                    ..Self::default()
                }),
                None => Err(Error::bad_data(format!(
                    "{} is not a `{}=value` folder",
                    folder.join(&entry.name),
                    column.name
                ))
                .remedy("Move it into a partition, or start its name with _ to hide it")),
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
            let texts: ArrayRef = Arc::new(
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

fn unescaped(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

fn value_of(text: &str) -> Option<String> {
    (text != DEFAULT_VALUE).then(|| unescaped(text))
}

/// The data files in a folder and its subfolders, by their paths from `root`.
pub(crate) fn data_files(root: &Location, folder: &str) -> Result<Vec<(String, Entry)>> {
    files_among(root, folder, root.join(folder).list()?.unwrap_or_default())
}

/// The same, for some entries of that folder.
pub fn files_among(
    root: &Location,
    folder: &str,
    entries: Vec<Entry>,
) -> Result<Vec<(String, Entry)>> {
    let mut files = Vec::new();
    for entry in entries.into_iter().filter(is_data) {
        let path = below(folder, &entry.name);
        match entry.is_folder {
            true if is_write_folder(&entry.name) => {
                return Err(Error::usage(format!(
                    "{} belongs to a transactional table",
                    root.join(path)
                ))
                .remedy("Read that table through its metastore"));
            }
            true => files.extend(data_files(root, &path)?),
            false => files.push((path, entry)),
        }
    }
    Ok(files)
}

/// Leaves out what Hadoop hides, an upload in progress, and EMR's folder markers.
pub(crate) fn is_data(entry: &Entry) -> bool {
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
