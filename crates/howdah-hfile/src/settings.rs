//! The settings of a column family that shape its files.

use std::{fmt, str::FromStr};

use howdah_core::{Error, Result};
use serde::{Deserialize, Serialize};

/// Declares an enum that is spelled as in HBase's shell, and read in any letter case.
macro_rules! setting {
    ($(#[$doc:meta])* $name:ident, $what:literal: $($variant:ident = $text:literal),+) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum $name {
            $(#[serde(rename = $text)] $variant),+
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self {
                    $(Self::$variant => $text),+
                })
            }
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                match text.trim().to_ascii_uppercase().as_str() {
                    $($text => Ok(Self::$variant),)+
                    _ => Err(Error::usage(format!("the {} `{text}` is not supported", $what))
                        .remedy(format!("Use one of {}", [$($text),+].join(", ")))),
                }
            }
        }
    };
}

setting!(
    Compression, "compression":
    None = "NONE", Gz = "GZ", Snappy = "SNAPPY", Lz4 = "LZ4", Zstd = "ZSTD"
);
setting!(
    /// How the cells of a block are laid out. PREFIX and DIFF are read but not written.
    Encoding, "encoding":
    None = "NONE", FastDiff = "FAST_DIFF", RowIndexV1 = "ROW_INDEX_V1", Prefix = "PREFIX",
    Diff = "DIFF"
);
setting!(Bloom, "Bloom filter": None = "NONE", Row = "ROW", RowCol = "ROWCOL");

impl Compression {
    /// The number in the trailer.
    pub(crate) fn id(self) -> u32 {
        match self {
            Self::Gz => 1,
            Self::None => 2,
            Self::Snappy => 3,
            Self::Lz4 => 4,
            Self::Zstd => 6,
        }
    }
}

impl Encoding {
    /// The number that starts an encoded block.
    pub(crate) fn id(self) -> u16 {
        match self {
            Self::None => 0,
            Self::Prefix => 2,
            Self::Diff => 3,
            Self::FastDiff => 4,
            Self::RowIndexV1 => 7,
        }
    }

    /// This encoding if it can be written, and otherwise the nearest that can.
    #[must_use]
    pub fn writable(self) -> Self {
        match self {
            Self::Prefix | Self::Diff => Self::FastDiff,
            other => other,
        }
    }
}

/// The defaults are HBase's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub compression: Compression,
    pub encoding: Encoding,
    pub bloom: Bloom,
    pub block_size: u32,
    /// An index block is closed at this size.
    pub index_block_size: u32,
    /// ZSTD as the `hbase-compression-*` codecs frame it, rather than as Hadoop's own codec does.
    /// A server reads only the kind that it is configured for.
    pub framed_zstd: bool,
    /// Whether cells may have tags, which costs every cell a byte or two.
    pub tags: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            compression: Compression::None,
            encoding: Encoding::None,
            bloom: Bloom::Row,
            block_size: 64 << 10,
            index_block_size: 128 << 10,
            framed_zstd: false,
            tags: false,
        }
    }
}
