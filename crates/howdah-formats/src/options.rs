//! What a caller chooses about the files that it writes.

use std::{collections::BTreeMap, fmt, str::FromStr};

use howdah_core::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::Codec;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Avro,
    Parquet,
}

impl Format {
    /// The usual ending of a file name, without the dot.
    pub fn extension(self) -> &'static str {
        match self {
            Self::Avro => "avro",
            Self::Parquet => "parquet",
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.extension())
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "avro" => Ok(Self::Avro),
            "parquet" => Ok(Self::Parquet),
            _ => {
                Err(Error::usage(format!("unknown format `{name}`")).remedy("Use avro or parquet"))
            }
        }
    }
}

#[derive(Clone, Debug)]
pub struct WriteOptions {
    pub format: Format,
    pub codec: Codec,
    /// Goes into the Avro header or the Parquet footer.
    pub metadata: BTreeMap<String, String>,
    /// The bytes of values, before encoding, that fill a Parquet row group.
    pub memory: usize,
}

impl WriteOptions {
    /// Snappy, and row groups of 64 MiB.
    pub fn new(format: Format) -> Self {
        Self {
            format,
            codec: Codec::Snappy,
            metadata: BTreeMap::new(),
            memory: 64 << 20,
        }
    }

    /// What to reserve for one writer, merging included.
    ///
    /// Six times the largest row comes on top, and so does one compressed row group of a
    /// Parquet file that was written with larger ones.
    pub fn peak_memory(&self) -> usize {
        const BUFFERS: usize = 24 << 20;
        match self.format {
            Format::Avro => BUFFERS,
            // One row group being filled, its dictionaries, and one being read.
            Format::Parquet => BUFFERS + 3 * self.memory,
        }
    }
}
