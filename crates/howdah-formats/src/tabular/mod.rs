//! Files of any of the five formats, with columns of any of the [plain types](crate::types).
//!
//! A [`TypedFile`] is read in units that threads can share. To write one file on many threads, each
//! makes a small one with a [`TableWriter`], and a [`Joiner`] strings them together undecoded.

mod join;
mod reader;
mod writer;

use std::{fmt, str::FromStr};

use arrow_array::ArrayRef;
use arrow_schema::{DataType, FieldRef, TimeUnit};
use howdah_core::{Error, Result, plain_name};
pub use join::Joiner;
pub(crate) use reader::with_columns;
pub use reader::{Bounds, TypedFile};
use serde::{Deserialize, Serialize};
pub use writer::{Encoding, TableWriter, line_end};

use crate::{
    hive_text::{TIMESTAMP, timestamp_array, timestamp_nanos},
    nested::map_leaf_arrays,
    orc::java_zone,
    types::{list_of, map_of, map_parts},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileFormat {
    Avro,
    Parquet,
    Orc,
    Csv,
    Jsonl,
}

impl FileFormat {
    /// The format that a name ends in, once any codec's ending is gone.
    pub fn of_name(name: &str) -> Option<Self> {
        name.rsplit_once('.')?.1.parse().ok()
    }

    /// The format whose mark a file starts with. Text has none.
    pub fn of_head(head: &[u8]) -> Option<Self> {
        let is_text = |byte: &u8| *byte >= b' ' || b"\t\r\n".contains(byte);
        match head {
            // A header row may start with the letters of a mark.
            _ if head.iter().all(is_text) => None,
            [b'O', b'b', b'j', 1, ..] => Some(Self::Avro),
            [b'P', b'A', b'R', b'1', ..] => Some(Self::Parquet),
            [b'O', b'R', b'C', ..] => Some(Self::Orc),
            _ => None,
        }
    }

    pub fn is_text(self) -> bool {
        matches!(self, Self::Csv | Self::Jsonl)
    }

    pub fn is_columnar(self) -> bool {
        matches!(self, Self::Parquet | Self::Orc)
    }

    /// The type in which this format stores a plain one.
    pub fn stored_type(self, data_type: &DataType) -> DataType {
        use DataType::*;
        match (self, data_type) {
            (_, List(item)) => list_of(self.stored_type(item.data_type())),
            (_, Struct(members)) => Struct(
                members
                    .iter()
                    .map(|member| self.stored_field(member))
                    .collect(),
            ),
            (Self::Avro, map) if let Some((_, value)) = map_parts(map) => {
                map_of(Utf8, self.stored_type(value))
            }
            (_, map) if let Some((key, value)) = map_parts(map) => {
                map_of(self.stored_type(key), self.stored_type(value))
            }
            (Self::Avro | Self::Parquet, wide) if *wide == TIMESTAMP => {
                Timestamp(TimeUnit::Microsecond, None)
            }
            (Self::Avro, Int8 | Int16) => Int32,
            (Self::Avro, Time64(TimeUnit::Nanosecond)) | (Self::Orc, Time32(_) | Time64(_)) => Utf8,
            _ => data_type.clone(),
        }
    }

    pub fn stored_field(self, field: &FieldRef) -> arrow_schema::Field {
        let name = if self == Self::Avro {
            plain_name(field.name())
        } else {
            field.name().clone()
        };
        arrow_schema::Field::new(name, self.stored_type(field.data_type()), true)
    }
}

/// Also the usual ending of a file's name.
impl fmt::Display for FileFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Avro => "avro",
            Self::Parquet => "parquet",
            Self::Orc => "orc",
            Self::Csv => "csv",
            Self::Jsonl => "jsonl",
        })
    }
}

impl FromStr for FileFormat {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "avro" => Ok(Self::Avro),
            "parquet" | "parq" => Ok(Self::Parquet),
            "orc" => Ok(Self::Orc),
            "csv" | "tsv" => Ok(Self::Csv),
            "jsonl" | "ndjson" | "json" => Ok(Self::Jsonl),
            _ => Err(Error::usage(format!("unknown format `{name}`"))
                .remedy("Use avro, parquet, orc, csv or jsonl")),
        }
    }
}

/// The metadata key of the zone that Hive was in when it wrote a file.
pub const WRITER_ZONE: &str = "writer.time.zone";

/// Hive moves timestamps from its own zone to UTC as it writes Avro and Parquet, and names that
/// zone in the file. This moves them back, as Hive's [`TIMESTAMP`].
fn shift_to_zone(array: &ArrayRef, zone: &str) -> Result<ArrayRef> {
    use jiff::Timestamp;
    let zone = java_zone(zone)?;
    if zone == jiff::tz::TimeZone::UTC {
        return Ok(array.clone());
    }
    let leaf_type = |leaf: &DataType| match leaf {
        DataType::Timestamp(..) => TIMESTAMP,
        other => other.clone(),
    };
    let shifted = |nanos: i128| {
        let within = nanos.clamp(
            Timestamp::MIN.as_nanosecond(),
            Timestamp::MAX.as_nanosecond(),
        );
        let offset = zone.to_offset(Timestamp::from_nanosecond(within).unwrap_or_default());
        nanos + i128::from(offset.seconds()) * 1_000_000_000
    };
    map_leaf_arrays(
        array,
        &leaf_type,
        &|leaf| match leaf_type(leaf.data_type()) == TIMESTAMP {
            true => Ok(timestamp_array(
                timestamp_nanos(leaf)?
                    .iter()
                    .map(|nanos| nanos.map(shifted)),
            )),
            false => Ok(leaf.clone()),
        },
    )
}
