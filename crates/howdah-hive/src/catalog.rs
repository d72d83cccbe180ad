//! The embedded catalogue: a JSON file for each database and table, under `HOWDAH_HOME`.
//!
//! Each change is one atomic file operation, so runs need no lock. Partitions are not recorded:
//! they are the `column=value` folders that exist.

use std::{collections::BTreeMap, path::PathBuf};

use howdah_core::{Error, Result, did_you_mean};
use howdah_store::{Location, Stores};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Table, TableName, table::checked_name};

pub const DEFAULT_DATABASE: &str = "default";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    #[serde(flatten)]
    content: Value,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Database {
    location: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Catalog {
    home: Location,
    /// In a rehearsal, what would have been written or deleted, by path.
    rehearsed: Option<BTreeMap<String, Option<Value>>>,
}

impl Catalog {
    /// At `HOWDAH_HOME`, by default `howdah` in the user's data folder.
    pub fn from_env(stores: &Stores) -> Result<Self> {
        let variable = |name| {
            std::env::var_os(name)
                .filter(|value| !value.is_empty())
                .map(PathBuf::from)
        };
        let data =
            || variable("XDG_DATA_HOME").or_else(|| Some(variable("HOME")?.join(".local/share")));
        let home = variable("HOWDAH_HOME").or_else(|| Some(data()?.join("howdah")));
        let home = home.ok_or_else(|| {
            Error::usage("there is no folder for the catalogue").remedy("Set HOWDAH_HOME")
        })?;
        Ok(Self::at(stores.resolve(&home.to_string_lossy())?))
    }

    pub fn at(home: Location) -> Self {
        Self {
            home,
            rehearsed: None,
        }
    }

    /// A view of this catalogue that keeps its changes to itself.
    #[must_use]
    pub fn rehearsal(&self) -> Self {
        Self {
            home: self.home.clone(),
            rehearsed: Some(self.rehearsed.clone().unwrap_or_default()),
        }
    }

    pub fn databases(&self) -> Result<Vec<String>> {
        let mut names = self.names("databases")?;
        names.push(DEFAULT_DATABASE.to_owned());
        names.sort();
        Ok(names)
    }

    /// False if it exists.
    pub fn create_database(&mut self, name: &str, location: Option<String>) -> Result<bool> {
        let name = checked_name(name)?;
        Ok(name != DEFAULT_DATABASE
            && self.create(format!("databases/{name}"), &Database { location })?)
    }

    pub fn drop_database(&mut self, name: &str) -> Result<()> {
        let name = checked_name(name)?;
        if name == DEFAULT_DATABASE {
            return Err(Error::usage("the default database cannot be dropped"));
        }
        if let Some(table) = self.tables(&name)?.first() {
            return Err(
                Error::usage(format!("the database {name} still has the table {table}"))
                    .remedy("Drop its tables first"),
            );
        }
        self.delete(format!("databases/{name}"))
    }

    /// Where a table goes that names no location. `warehouse` is `hive.metastore.warehouse.dir`.
    pub fn default_location(
        &self,
        stores: &Stores,
        warehouse: Option<&str>,
        name: &TableName,
    ) -> Result<Location> {
        let warehouse = warehouse.map_or_else(
            || Ok(self.home.join("warehouse")),
            |folder| stores.resolve_on_default_fs(folder),
        )?;
        let database = match self.database(&name.database)?.location {
            Some(location) => stores.resolve(&location)?,
            None if name.database == DEFAULT_DATABASE => warehouse,
            None => warehouse.join(format!("{}.db", name.database)),
        };
        Ok(database.join(&name.table))
    }

    pub fn tables(&self, database: &str) -> Result<Vec<String>> {
        self.database(database)?;
        self.names(&format!("tables/{}", checked_name(database)?))
    }

    pub fn find_table(&self, name: &TableName) -> Result<Option<Table>> {
        self.read(&table_path(name))
    }

    pub fn table(&self, name: &TableName) -> Result<Table> {
        if let Some(table) = self.find_table(name)? {
            return Ok(table);
        }
        let error = Error::usage(format!("there is no table {name}"));
        Err(
            match did_you_mean(
                &name.table,
                self.tables(&name.database)?.iter().map(String::as_str),
            ) {
                Some(near) => error.remedy(format!("Did you mean {near}?")),
                None => error,
            },
        )
    }

    /// False if it exists.
    pub fn create_table(&mut self, table: &Table) -> Result<bool> {
        self.database(&table.name.database)?;
        self.create(table_path(&table.name), table)
    }

    pub fn drop_table(&mut self, name: &TableName) -> Result<()> {
        self.delete(table_path(name))
    }

    fn database(&self, name: &str) -> Result<Database> {
        match checked_name(name)? {
            name if name == DEFAULT_DATABASE => Ok(Database::default()),
            name => self
                .read(&format!("databases/{name}"))?
                .ok_or_else(|| Error::usage(format!("there is no database {name}"))),
        }
    }

    fn file(&self, path: &str) -> Location {
        self.home.join(format!("catalog/{path}.json"))
    }

    fn names(&self, folder: &str) -> Result<Vec<String>> {
        let files = self
            .home
            .join("catalog")
            .join(folder)
            .list()?
            .unwrap_or_default();
        let mut names: BTreeMap<&str, bool> = files
            .iter()
            .filter_map(|file| Some((file.name.strip_suffix(".json")?, true)))
            .collect();
        let rehearsed = self.rehearsed.iter().flatten();
        names.extend(rehearsed.filter_map(|(path, content)| {
            Some((
                path.strip_prefix(folder)?.strip_prefix('/')?,
                content.is_some(),
            ))
        }));
        Ok(names
            .into_iter()
            .filter(|(_, exists)| *exists)
            .map(|(name, _)| name.to_owned())
            .collect())
    }

    fn read<T: serde::de::DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        let file = self.file(path);
        let damaged = |error| {
            Error::bad_data(format!("{file} is damaged: {error}"))
                .remedy("Delete it and create the table again; its data is not affected")
        };
        let content = match self
            .rehearsed
            .as_ref()
            .and_then(|rehearsed| rehearsed.get(path))
        {
            Some(content) => content.clone(),
            None => match file
                .read_if_exists()?
                .map(|bytes| serde_json::from_slice(&bytes))
                .transpose()
                .map_err(damaged)?
            {
                Some(Stored {
                    version: VERSION,
                    content,
                }) => Some(content),
                Some(Stored { version, .. }) => {
                    return Err(
                        Error::failed(format!("{file} has format version {version}"))
                            .remedy("Upgrade howdah to the release that wrote it"),
                    );
                }
                None => None,
            },
        };
        content
            .map(serde_json::from_value)
            .transpose()
            .map_err(damaged)
    }

    fn create(&mut self, path: String, content: &impl Serialize) -> Result<bool> {
        let content = serde_json::to_value(content).map_err(Error::failed)?;
        let exists = self.read::<Value>(&path)?.is_some();
        match &mut self.rehearsed {
            _ if exists => Ok(false),
            Some(rehearsed) => {
                rehearsed.insert(path, Some(content));
                Ok(true)
            }
            None => self.file(&path).put_if_absent(
                &serde_json::to_vec_pretty(&Stored {
                    version: VERSION,
                    content,
                })
                .map_err(Error::failed)?,
            ),
        }
    }

    fn delete(&mut self, path: String) -> Result<()> {
        if let Some(rehearsed) = &mut self.rehearsed {
            rehearsed.insert(path, None);
            return Ok(());
        }
        self.file(&path).delete()?;
        self.file(&path).parent().sync_folder()
    }
}

fn table_path(name: &TableName) -> String {
    format!("tables/{}/{}", name.database, name.table)
}
