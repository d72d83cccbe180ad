//! The settings of one INSERT.

use std::{path::PathBuf, str::FromStr};

use howdah_core::{Error, Result};
use howdah_hfile::Settings;
use serde::{Deserialize, Serialize};

use crate::{
    Properties,
    cluster::is_framed_zstd_codec,
    properties::{setting, switch},
};

pub(super) const FAMILY_PATH: &str = "hfile.family.path";
pub(super) const DUPLICATES: &str = "howdah.hbase.duplicates";

/// What becomes of different rows that have one key and timestamp.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Duplicates {
    #[default]
    Fail,
    /// The earliest row of the input wins.
    First,
    Last,
    /// The rows' cells are put together. Different values for one cell still fail.
    Combine,
}

impl FromStr for Duplicates {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.to_lowercase().as_str() {
            "fail" => Ok(Self::Fail),
            "first" => Ok(Self::First),
            "last" => Ok(Self::Last),
            "combine" => Ok(Self::Combine),
            _ => Err(Error::usage("it must be fail, first, last or combine")),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct GenerateOptions {
    /// For every cell. Otherwise it is the `:timestamp` column, or else the time when the job began.
    pub timestamp: Option<i64>,
    pub duplicates: Duplicates,
    /// For files of a table that cannot be asked for its own settings.
    pub offline: Settings,
    /// The row keys at which to cut such files.
    pub offline_splits: Vec<Vec<u8>>,
    /// A local folder for sorted runs. The default is beside local output, or the temporary folder.
    pub spill_folder: Option<PathBuf>,
    /// The default is three quarters of the context's.
    pub memory: Option<u64>,
}

impl GenerateOptions {
    pub fn from_settings(settings: &Properties) -> Result<Self> {
        let defaults = Settings::default();
        let zstd_codec = settings.get(crate::cluster::ZSTD_CODEC);
        let splits: Option<String> = setting(settings, "hfile.split.keys")?;
        let splits = splits.iter().flat_map(|splits| splits.split(','));
        let timestamp = setting(settings, "hbase.put.timestamp")?;
        Ok(Self {
            // As in Hive, a negative one is none. So is HBase's own marker for "now".
            timestamp: timestamp.filter(|time| (0..i64::MAX).contains(time)),
            duplicates: setting(settings, DUPLICATES)?.unwrap_or_default(),
            offline: Settings {
                compression: setting(settings, "hfile.compression")?
                    .unwrap_or(defaults.compression),
                encoding: setting(settings, "hfile.encoding")?.unwrap_or(defaults.encoding),
                bloom: setting(settings, "hfile.bloom")?.unwrap_or(defaults.bloom),
                block_size: setting(settings, "hfile.block.size")?.unwrap_or(defaults.block_size),
                framed_zstd: zstd_codec.is_some_and(|codec| is_framed_zstd_codec(codec)),
                ..defaults
            },
            offline_splits: splits.map(|key| unescape(key.trim())).collect(),
            spill_folder: setting(settings, "howdah.hbase.spill.dir")?,
            memory: None,
        })
    }
}

/// Reads a key as HBase's shell prints it, with `\xFF` for a byte.
fn unescape(text: &str) -> Vec<u8> {
    let mut parts = text.split("\\x");
    let mut key = parts.next().unwrap_or_default().as_bytes().to_vec();
    for part in parts {
        match part.get(..2).map(|digits| u8::from_str_radix(digits, 16)) {
            Some(Ok(byte)) => key.extend([byte].iter().chain(&part.as_bytes()[2..])),
            _ => key.extend(b"\\x".iter().chain(part.as_bytes())),
        }
    }
    key
}

/// Where an INSERT goes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Output {
    /// HFiles at `hfile.family.path`: the folder of the one family, or the parent of several.
    Files(String),
    /// HFiles that are loaded at once.
    Table,
}

impl Output {
    pub fn from_settings(settings: &Properties) -> Result<Self> {
        if switch(settings, "hive.hbase.generatehfiles")? != Some(true) {
            return Ok(Self::Table);
        }
        setting(settings, FAMILY_PATH)?
            .map(Self::Files)
            .ok_or_else(|| {
                Error::usage(format!(
                    "hive.hbase.generatehfiles is true, but {FAMILY_PATH} is not set"
                ))
                .remedy(format!("SET {FAMILY_PATH}=/some/folder/FAMILY"))
            })
    }
}
