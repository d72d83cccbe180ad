//! Compression codecs.

pub(crate) mod block;
mod gzip;
mod snappy;
mod splice;
mod stream;

use std::{fmt, str::FromStr};

use howdah_core::{Error, Result};
use serde::{Deserialize, Serialize};

pub use gzip::GzipWriter;
pub use splice::splice_gzip_lines;
pub use stream::{Damage, Decoder, StreamCodec};

/// How the blocks of an Avro file or the pages of a Parquet file are compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Codec {
    None,
    Snappy,
    /// Avro calls it deflate, and Parquet gzip.
    Deflate,
    Zstd,
}

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::None => "none",
            Self::Snappy => "snappy",
            Self::Deflate => "deflate",
            Self::Zstd => "zstd",
        })
    }
}

impl FromStr for Codec {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "none" | "null" | "uncompressed" => Ok(Self::None),
            "snappy" => Ok(Self::Snappy),
            "deflate" | "gzip" => Ok(Self::Deflate),
            "zstd" | "zstandard" => Ok(Self::Zstd),
            _ => Err(Error::usage(format!("unknown codec `{name}`"))
                .remedy("Use none, snappy, deflate, gzip or zstd")),
        }
    }
}
