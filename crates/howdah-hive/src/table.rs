//! What the catalogue knows of a table.

use std::{collections::BTreeMap, fmt, sync::Arc};

use arrow_schema::{Schema, SchemaRef};
use howdah_core::{Error, Result, ResultExt, decode_text};
use howdah_store::{Location, Stores};
use serde::{Deserialize, Serialize};

use crate::{HiveType, Metastore, avro_schema};

pub type Properties = BTreeMap<String, String>;

/// Both parts are in lower case, and safe as file names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TableName {
    pub database: String,
    pub table: String,
}

impl TableName {
    pub fn new(database: &str, table: &str) -> Result<Self> {
        Ok(Self {
            database: checked_name(database)?,
            table: checked_name(table)?,
        })
    }
}

pub(crate) fn checked_name(name: &str) -> Result<String> {
    if name.is_empty()
        || name.len() > 200
        || !name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    {
        return Err(
            Error::usage(format!("`{name}` is not a name for a table or database"))
                .remedy("Use up to 200 letters, digits and underscores"),
        );
    }
    Ok(name.to_ascii_lowercase())
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.database, self.table)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    #[serde(rename = "type")]
    pub hive_type: HiveType,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
}

impl Column {
    pub fn new(name: &str, hive_type: HiveType) -> Self {
        Self {
            name: name.to_lowercase(),
            hive_type,
            comment: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Storage {
    Text,
    Orc,
    Parquet,
    Avro,
    /// The rows are in HBase, and the table has no files.
    Hbase,
}

impl Storage {
    /// The storage that a SerDe, input format, output format or handler class stands for.
    pub fn of_class(class: &str) -> Result<Self> {
        match class.rsplit('.').next().unwrap_or_default() {
            "LazySimpleSerDe"
            | "TextInputFormat"
            | "HiveIgnoreKeyTextOutputFormat"
            | "IgnoreKeyTextOutputFormat" => Ok(Self::Text),
            "OrcSerde" | "OrcInputFormat" | "OrcOutputFormat" => Ok(Self::Orc),
            "ParquetHiveSerDe" | "MapredParquetInputFormat" | "MapredParquetOutputFormat" => {
                Ok(Self::Parquet)
            }
            "AvroSerDe" | "AvroContainerInputFormat" | "AvroContainerOutputFormat" => {
                Ok(Self::Avro)
            }
            "HBaseStorageHandler" | "HBaseSerDe" => Ok(Self::Hbase),
            _ => Err(Error::usage(format!("{class} is not supported"))
                .remedy("howdah reads delimited text, ORC, Parquet, Avro and HBase")),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Table {
    pub name: TableName,
    pub columns: Vec<Column>,
    pub partition_columns: Vec<Column>,
    pub storage: Storage,
    /// A full URI; an HBase table has none.
    pub location: Option<String>,
    pub external: bool,
    pub serde_properties: Properties,
    pub properties: Properties,
    /// Its readers expect each row in the file that the row's values choose.
    #[serde(default)]
    pub bucketed: bool,
    /// Where it was read from, which also knows its partitions and its committed writes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metastore: Option<Metastore>,
}

impl Table {
    /// A managed table with no location yet, no partitions and no properties.
    pub fn new(name: TableName, columns: Vec<Column>, storage: Storage) -> Self {
        Self {
            name,
            columns,
            partition_columns: Vec::new(),
            storage,
            location: None,
            external: false,
            serde_properties: Properties::new(),
            properties: Properties::new(),
            bucketed: false,
            metastore: None,
        }
    }

    /// The stored columns, then the partition columns.
    pub fn all_columns(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().chain(&self.partition_columns)
    }

    pub fn schema(&self) -> SchemaRef {
        schema_of(self.all_columns())
    }

    /// What Hive hands the SerDe: its own properties, overlaid by the table's.
    pub fn all_properties(&self) -> Properties {
        self.serde_properties
            .iter()
            .chain(&self.properties)
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect()
    }

    pub fn property(&self, key: &str) -> Option<&str> {
        self.properties
            .get(key)
            .or(self.serde_properties.get(key))
            .map(String::as_str)
    }

    pub fn is_set(&self, key: &str) -> bool {
        self.property(key)
            .is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    pub fn is_transactional(&self) -> bool {
        self.is_set("transactional") || self.is_set("TRANSACTIONAL")
    }

    /// A transactional table whose files are plain ones, in any format.
    pub(crate) fn is_insert_only(&self) -> bool {
        self.property("transactional_properties")
            .is_some_and(|kind| kind.eq_ignore_ascii_case("insert_only"))
    }

    /// Refuses a table whose files only Hive may change.
    pub fn check_not_transactional(&self) -> Result<()> {
        match self.is_transactional() {
            true => Err(
                Error::usage("changing a transactional table is not supported")
                    .remedy("Write to an external table, and let Hive insert from that"),
            ),
            false => Ok(()),
        }
    }

    pub fn folder(&self, stores: &Stores) -> Result<Location> {
        stores.resolve_on_default_fs(
            self.location
                .as_deref()
                .ok_or_else(|| Error::usage(format!("{} has no files", self.name)))?,
        )
    }

    /// The table as a query sees it. An Avro schema decides the columns, and is read anew each
    /// time because it changes as the dataset does.
    pub fn resolved(mut self, stores: &Stores) -> Result<Self> {
        if self.storage == Storage::Avro {
            if let Some(url) = self
                .property(avro_schema::URL)
                .filter(|url| *url != "none" && self.avro_schema().is_none())
            {
                let json = decode_text(&stores.resolve_on_default_fs(url)?.read()?).context(url)?;
                self.properties
                    .insert(avro_schema::LITERAL.to_owned(), json);
            }
            if let Some(json) = self.avro_schema() {
                self.columns = avro_schema::columns(json).context("its Avro schema")?;
            }
        }
        self.check()?;
        Ok(self)
    }

    pub(crate) fn avro_schema(&self) -> Option<&str> {
        self.property(avro_schema::LITERAL)
            .filter(|json| *json != "none")
    }

    /// Refuses a table that would be misread.
    fn check(&self) -> Result<()> {
        if self.columns.is_empty() {
            return Err(Error::usage("a table needs at least one column"));
        }
        let mut names = std::collections::HashSet::new();
        if let Some(twice) = self
            .all_columns()
            .find(|column| !names.insert(&column.name))
        {
            return Err(Error::usage(format!(
                "the column `{}` is named twice",
                twice.name
            )));
        }
        if let Some(column) = self
            .partition_columns
            .iter()
            .find(|column| !column.hive_type.is_primitive() || column.hive_type == HiveType::Binary)
        {
            return Err(Error::usage(format!(
                "the partition column `{}` cannot be {}",
                column.name, column.hive_type
            )));
        }
        if self.is_transactional() && self.storage != Storage::Orc && !self.is_insert_only() {
            return Err(Error::usage(
                "a transactional table must be ORC, or insert-only",
            ));
        }
        match self.storage {
            Storage::Text => crate::files::text::Layout::of(self).map(drop),
            _ => Ok(()),
        }
    }
}

pub(crate) fn schema_of<'a>(columns: impl IntoIterator<Item = &'a Column>) -> SchemaRef {
    Arc::new(Schema::new(
        columns
            .into_iter()
            .map(|column| column.hive_type.field(&column.name))
            .collect::<Vec<_>>(),
    ))
}
