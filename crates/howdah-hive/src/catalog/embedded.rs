//! The embedded catalogue: a JSON file for each database and table, under `HOWDAH_HOME`.
//!
//! Each change is one atomic file operation, so runs need no lock. Partitions are not recorded:
//! they are the `column=value` folders that exist.

use howdah_core::{Error, Result};
use howdah_store::{Location, Overwrite};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::TableName;

const VERSION: u32 = 1;
pub const DATABASES: &str = "databases";

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

#[derive(Clone, Debug)]
pub struct Embedded {
    pub home: Location,
}

pub fn database_path(name: &str) -> String {
    format!("{DATABASES}/{name}")
}

pub fn tables_folder(database: &str) -> String {
    format!("tables/{database}")
}

pub fn table_path(name: &TableName) -> String {
    format!("{}/{}", tables_folder(&name.database), name.table)
}

impl Embedded {
    pub fn names(&self, folder: &str) -> Result<Vec<String>> {
        let files = self.home.join("catalog").join(folder).list()?;
        let names = files.iter().flatten();
        let names = names.filter_map(|file| Some(file.name.strip_suffix(".json")?.to_owned()));
        Ok(names.collect())
    }

    pub fn read<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        let file = self.file(path);
        let damaged = |error| {
            Error::bad_data(format!("{file} is damaged: {error}"))
                .remedy("Delete it and create the table again; its data is not affected")
        };
        let Some(bytes) = file.read_if_exists()? else {
            return Ok(None);
        };
        let Stored::<Value> { version, content } =
            serde_json::from_slice(&bytes).map_err(damaged)?;
        if version != VERSION {
            return Err(
                Error::failed(format!("{file} has format version {version}"))
                    .remedy("Upgrade howdah to the release that wrote it"),
            );
        }
        serde_json::from_value(content).map_err(damaged)
    }

    /// False if it exists.
    pub fn create(&self, path: &str, content: &impl Serialize) -> Result<bool> {
        self.file(path).put_if_absent(&encode(content)?)
    }

    pub fn replace(&self, path: &str, content: &impl Serialize) -> Result<()> {
        let file = self.file(path);
        let staged = howdah_job::attempt_file(&file.parent());
        staged.put(&encode(content)?)?;
        staged.rename(&file, Overwrite::Yes)?;
        file.parent().sync_folder()
    }

    pub fn delete(&self, path: &str) -> Result<()> {
        self.file(path).delete()?;
        self.file(path).parent().sync_folder()
    }

    fn file(&self, path: &str) -> Location {
        self.home.join(format!("catalog/{path}.json"))
    }
}

fn encode(content: &impl Serialize) -> Result<Vec<u8>> {
    let version = VERSION;
    serde_json::to_vec_pretty(&Stored { version, content }).map_err(Error::failed)
}
