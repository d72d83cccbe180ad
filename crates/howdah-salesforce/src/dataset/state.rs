//! What each commit stores about a dataset. docs/formats.md describes it.

use std::collections::BTreeMap;

use howdah_core::{Error, Result};
use howdah_formats::{Codec, Format};
use howdah_salesforce_api::{FieldKind, Types};
use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{Options, rows::output::FileEntry};

pub const JOURNAL_KEY: &str = "salesforce";
const VERSION: u64 = 1;
/// One HDFS block.
const DEFAULT_FILE_SIZE: u64 = 128 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// One row for each of the org's rows.
    Mirror,
    /// salesforce2hadoop's habit: every version stays.
    Append,
}

/// What cannot be worked out again from the files and the org. `.metadata` holds a copy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub version: u64,
    pub object: String,
    /// Unknown until the first run with a login.
    pub org: Option<String>,
    pub mode: Mode,
    pub format: Format,
    pub types: Types,
    pub codec: Codec,
    pub file_size: u64,
    /// The history gets replaced versions, and not only deleted rows.
    pub keeps_versions: bool,
    /// Patterns of column names.
    pub excluded: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct State {
    #[serde(flatten)]
    pub settings: Settings,
    /// In Avro's notation, for either format.
    pub schema: Value,
    /// The org's fields as last read. A column that is not here is hidden or removed.
    pub kinds: BTreeMap<String, FieldKind>,
    /// The field that the watermark goes by.
    pub cursor: Option<String>,
    /// Missing while only a comparison with the whole org can vouch for the rows.
    pub watermark: Option<Timestamp>,
    pub swept: Option<Timestamp>,
    /// The run that last changed the files or the schema.
    pub revision: String,
    /// Oldest first, where the order matters: in an append-only dataset.
    pub files: Vec<FileEntry>,
    pub history: Vec<FileEntry>,
}

impl Settings {
    pub fn new(object: &str, format: Format, types: Types) -> Self {
        Self {
            version: VERSION,
            object: object.to_owned(),
            org: None,
            mode: Mode::Mirror,
            format,
            types,
            codec: Codec::Snappy,
            file_size: DEFAULT_FILE_SIZE,
            keeps_versions: false,
            excluded: Vec::new(),
        }
    }

    pub fn parse(json: &[u8]) -> Result<Self> {
        versioned(&serde_json::from_slice(json).map_err(damaged)?)
    }

    /// Against another org, such as a sandbox, an update would replace every row.
    pub fn require_org(&self, org: &str) -> Result<()> {
        match &self.org {
            Some(own) if own != org => Err(Error::usage(format!(
                "the dataset belongs to the org {own}, but the login is to {org}"
            ))
            .remedy("Log in to the right org, or give this one its own base path")),
            _ => Ok(()),
        }
    }
}

impl State {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            schema: Value::Null,
            kinds: BTreeMap::new(),
            cursor: None,
            watermark: None,
            swept: None,
            revision: String::new(),
            files: Vec::new(),
            history: Vec::new(),
        }
    }

    /// Takes over the options that may change, and refuses a change to those that may not.
    pub fn adjust(&mut self, options: &Options) -> Result<()> {
        let settings = &mut self.settings;
        let fixed = |flag: &str| {
            Error::usage(format!("the dataset was made with another {flag}")).remedy(format_args!(
                "Leave {flag} out, or run `init` under another base path"
            ))
        };
        if options
            .format
            .is_some_and(|format| format != settings.format)
        {
            return Err(fixed("--format"));
        }
        if options.types.is_some_and(|types| types != settings.types) {
            return Err(fixed("--types"));
        }
        settings.codec = options.codec.unwrap_or(settings.codec);
        if let Some(size) = options.file_size.filter(|size| *size != settings.file_size) {
            settings.file_size = size;
            let files = self.files.iter_mut().chain(&mut self.history);
            files.for_each(|file| file.capacity = None);
        }
        settings.keeps_versions = options.history.unwrap_or(settings.keeps_versions);
        Ok(())
    }

    pub fn from_journal(journal: &howdah_store::State) -> Result<Option<Self>> {
        journal.get(JOURNAL_KEY).map(versioned).transpose()
    }
}

fn versioned<T: DeserializeOwned>(value: &Value) -> Result<T> {
    match value["version"].as_u64() {
        Some(version) if version != VERSION => Err(Error::failed(format!(
            "the dataset's state has format version {version}"
        ))
        .remedy("Upgrade howdah to the release that wrote it")),
        _ => T::deserialize(value).map_err(damaged),
    }
}

fn damaged(cause: serde_json::Error) -> Error {
    Error::bad_data(format!("the dataset's state is damaged: {cause}"))
        .remedy("Restore it from a backup or a snapshot")
}
