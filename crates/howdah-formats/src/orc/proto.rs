//! The parts of ORC's protobuf messages that howdah uses.

use std::str::FromStr;

use howdah_core::{Error, Result};
use prost::{Enumeration, Message};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
#[repr(i32)]
pub enum Compression {
    None = 0,
    Zlib = 1,
    Snappy = 2,
    /// Read, but not written.
    Lzo = 3,
    Lz4 = 4,
    Zstd = 5,
}

/// Reads the table property `orc.compress`.
impl FromStr for Compression {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.trim().to_ascii_lowercase().as_str() {
            "none" => Ok(Self::None),
            "zlib" => Ok(Self::Zlib),
            "snappy" => Ok(Self::Snappy),
            "lz4" => Ok(Self::Lz4),
            "zstd" => Ok(Self::Zstd),
            _ => Err(Error::usage(format!("ORC cannot be written with `{name}`"))
                .remedy("Use NONE, ZLIB, SNAPPY, LZ4 or ZSTD")),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
#[repr(i32)]
pub enum Kind {
    Boolean = 0,
    Byte = 1,
    Short = 2,
    Int = 3,
    Long = 4,
    Float = 5,
    Double = 6,
    String = 7,
    Binary = 8,
    Timestamp = 9,
    List = 10,
    Map = 11,
    Struct = 12,
    Union = 13,
    Decimal = 14,
    Date = 15,
    Varchar = 16,
    Char = 17,
    Instant = 18,
}

/// Kinds of stream.
pub const PRESENT: i32 = 0;
pub const DATA: i32 = 1;
pub const LENGTH: i32 = 2;
pub const DICTIONARY_DATA: i32 = 3;
pub const SECONDARY: i32 = 5;

/// Kinds of column encoding.
pub const DIRECT: i32 = 0;
pub const DICTIONARY: i32 = 1;
pub const DIRECT_V2: i32 = 2;
pub const DICTIONARY_V2: i32 = 3;

/// Calendars.
pub const JULIAN_GREGORIAN: i32 = 1;
pub const PROLEPTIC_GREGORIAN: i32 = 2;

#[derive(Clone, PartialEq, Message)]
pub struct PostScript {
    #[prost(uint64, required, tag = "1")]
    pub footer_length: u64,
    #[prost(int32, required, tag = "2")]
    pub compression: i32,
    #[prost(uint64, optional, tag = "3")]
    pub chunk_size: Option<u64>,
    #[prost(uint32, repeated, tag = "4")]
    pub version: Vec<u32>,
    #[prost(uint64, required, tag = "5")]
    pub metadata_length: u64,
    #[prost(uint32, tag = "6")]
    pub writer_version: u32,
    #[prost(string, tag = "8000")]
    pub magic: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Footer {
    #[prost(uint64, tag = "1")]
    pub header_length: u64,
    #[prost(uint64, tag = "2")]
    pub content_length: u64,
    #[prost(message, repeated, tag = "3")]
    pub stripes: Vec<StripeInformation>,
    #[prost(message, repeated, tag = "4")]
    pub types: Vec<Type>,
    #[prost(uint64, required, tag = "6")]
    pub rows: u64,
    #[prost(message, repeated, tag = "7")]
    pub statistics: Vec<Statistics>,
    #[prost(uint32, required, tag = "8")]
    pub row_index_stride: u32,
    #[prost(bytes = "vec", optional, tag = "10")]
    pub encryption: Option<Vec<u8>>,
    #[prost(int32, tag = "11")]
    pub calendar: i32,
    #[prost(string, tag = "12")]
    pub software: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct StripeInformation {
    #[prost(uint64, required, tag = "1")]
    pub offset: u64,
    #[prost(uint64, required, tag = "2")]
    pub index_length: u64,
    #[prost(uint64, required, tag = "3")]
    pub data_length: u64,
    #[prost(uint64, required, tag = "4")]
    pub footer_length: u64,
    #[prost(uint64, required, tag = "5")]
    pub rows: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Type {
    #[prost(int32, required, tag = "1")]
    pub kind: i32,
    #[prost(uint32, repeated, tag = "2")]
    pub children: Vec<u32>,
    #[prost(string, repeated, tag = "3")]
    pub names: Vec<String>,
    #[prost(uint32, optional, tag = "4")]
    pub length: Option<u32>,
    #[prost(uint32, optional, tag = "5")]
    pub precision: Option<u32>,
    #[prost(uint32, optional, tag = "6")]
    pub scale: Option<u32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct StripeFooter {
    #[prost(message, repeated, tag = "1")]
    pub streams: Vec<StreamInformation>,
    #[prost(message, repeated, tag = "2")]
    pub encodings: Vec<Encoding>,
    #[prost(string, tag = "3")]
    pub time_zone: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct StreamInformation {
    #[prost(int32, required, tag = "1")]
    pub kind: i32,
    #[prost(uint32, required, tag = "2")]
    pub column: u32,
    #[prost(uint64, required, tag = "3")]
    pub length: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Encoding {
    #[prost(int32, required, tag = "1")]
    pub kind: i32,
    #[prost(uint32, optional, tag = "2")]
    pub dictionary_size: Option<u32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Metadata {
    #[prost(message, repeated, tag = "1")]
    pub stripes: Vec<StripeStatistics>,
}

#[derive(Clone, PartialEq, Message)]
pub struct StripeStatistics {
    #[prost(message, repeated, tag = "1")]
    pub columns: Vec<Statistics>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Statistics {
    #[prost(uint64, required, tag = "1")]
    pub values: u64,
    #[prost(message, optional, tag = "2")]
    pub integers: Option<Bounds>,
    /// Days fit 32 bits, where the two signed encodings are the same.
    #[prost(message, optional, tag = "7")]
    pub dates: Option<Bounds>,
    #[prost(bool, required, tag = "10")]
    pub has_null: bool,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Bounds {
    #[prost(sint64, required, tag = "1")]
    pub least: i64,
    #[prost(sint64, required, tag = "2")]
    pub greatest: i64,
}

impl Bounds {
    pub fn widen(bounds: &mut Option<Self>, other: Option<Self>) {
        *bounds = bounds.iter().copied().chain(other).reduce(|a, b| Self {
            least: a.least.min(b.least),
            greatest: a.greatest.max(b.greatest),
        });
    }
}
