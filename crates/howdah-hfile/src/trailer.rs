//! The trailer and the file info, which are protocol buffers.

use std::collections::BTreeMap;

use howdah_core::{Error, Result};
use prost::Message;

use crate::wire::Input;

pub(crate) const TRAILER_SIZE: usize = 4096;
/// The name that HBase 1, 2 and 3 all understand.
pub(crate) const COMPARATOR: &str = "org.apache.hadoop.hbase.KeyValue$KVComparator";
const MAGIC: &[u8] = b"TRABLK\"$";
/// The minor version, then the major.
const VERSION: [u8; 4] = [3, 0, 0, 3];
const PROTOBUF_MAGIC: &[u8] = b"PBUF";

/// The keys of the file info that both the writer and the reader use.
pub(crate) mod info {
    pub const LAST_KEY: &str = "hfile.LASTKEY";
    pub const MAX_TAGS_LENGTH: &str = "hfile.MAX_TAGS_LEN";
    pub const TAGS_COMPRESSED: &str = "hfile.TAGS_COMPRESSED";
    pub const AVERAGE_KEY_LENGTH: &str = "hfile.AVG_KEY_LEN";
    pub const AVERAGE_VALUE_LENGTH: &str = "hfile.AVG_VALUE_LEN";
    pub const ENCODING: &str = "DATA_BLOCK_ENCODING";
    pub const BLOOM: &str = "BLOOM_FILTER_TYPE";
    pub const LAST_BLOOM_KEY: &str = "LAST_BLOOM_KEY";
    pub const TIME_RANGE: &str = "TIMERANGE";
}

/// HBase tells a zero from an absent field, so each one is always written.
#[derive(Clone, Message)]
pub(crate) struct Trailer {
    #[prost(uint64, required, tag = 1)]
    pub file_info_offset: u64,
    #[prost(uint64, required, tag = 2)]
    pub root_index_offset: u64,
    #[prost(uint64, required, tag = 3)]
    pub plain_index_bytes: u64,
    #[prost(uint64, required, tag = 4)]
    pub plain_bytes: u64,
    #[prost(uint32, required, tag = 5)]
    pub root_entries: u32,
    #[prost(uint32, required, tag = 6)]
    pub meta_blocks: u32,
    #[prost(uint64, required, tag = 7)]
    pub cells: u64,
    #[prost(uint32, required, tag = 8)]
    pub index_levels: u32,
    #[prost(int64, required, tag = 9)]
    pub first_data_offset: i64,
    #[prost(int64, required, tag = 10)]
    pub last_data_offset: i64,
    #[prost(string, required, tag = 11)]
    pub comparator: String,
    #[prost(uint32, required, tag = 12)]
    pub compression: u32,
    #[prost(bytes = "vec", optional, tag = 13)]
    pub encryption_key: Option<Vec<u8>>,
}

impl Trailer {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = [MAGIC, &self.encode_length_delimited_to_vec()].concat();
        bytes.resize(TRAILER_SIZE - VERSION.len(), 0);
        bytes.extend_from_slice(&VERSION);
        bytes
    }

    /// From the last [`TRAILER_SIZE`] bytes of a file, or all of a shorter one.
    pub fn parse(tail: &[u8]) -> Result<Self> {
        match (tail.strip_prefix(MAGIC), tail) {
            (Some(message), [.., 0, 0, 3]) if tail.len() == TRAILER_SIZE => {
                Self::decode_length_delimited(message)
                    .map_err(|_| Error::bad_data("its trailer is damaged"))
            }
            (_, [.., 0, 0, 2]) if tail.windows(MAGIC.len()).any(|bytes| bytes == MAGIC) => {
                Err(Error::bad_data("it is an HFile of version 2, not 3")
                    .remedy("Write it with HBase 1.0 or later"))
            }
            _ => Err(Error::bad_data(
                "it does not end as an HFile does: it is another kind of file, or was cut short",
            )),
        }
    }
}

pub(crate) type FileInfo = BTreeMap<String, Vec<u8>>;

#[derive(Message)]
struct Pairs {
    #[prost(message, repeated, tag = 1)]
    pairs: Vec<Pair>,
}

#[derive(Message)]
struct Pair {
    #[prost(bytes = "vec", required, tag = 1)]
    key: Vec<u8>,
    #[prost(bytes = "vec", required, tag = 2)]
    value: Vec<u8>,
}

pub(crate) fn write_file_info(mut entries: Vec<(&str, Vec<u8>)>) -> Vec<u8> {
    entries.sort();
    let pairs = entries.into_iter().map(|(key, value)| Pair {
        key: key.into(),
        value,
    });
    let pairs = pairs.collect();
    [
        PROTOBUF_MAGIC,
        &Pairs { pairs }.encode_length_delimited_to_vec(),
    ]
    .concat()
}

pub(crate) fn read_file_info(plain: &[u8]) -> Result<FileInfo> {
    let message = plain.strip_prefix(PROTOBUF_MAGIC);
    let Some(Ok(Pairs { pairs })) = message.map(Pairs::decode_length_delimited) else {
        return Err(Error::bad_data("its file info is damaged"));
    };
    let named = |pair: Pair| (String::from_utf8_lossy(&pair.key).into_owned(), pair.value);
    Ok(pairs.into_iter().map(named).collect())
}

#[derive(Message)]
struct TimeRange {
    #[prost(int64, tag = 1)]
    from: i64,
    #[prost(int64, tag = 2)]
    to: i64,
}

/// The oldest and newest timestamps, in either of the forms that HBase has used.
pub(crate) fn read_time_range(stored: &[u8]) -> Option<(i64, i64)> {
    match stored.strip_prefix(PROTOBUF_MAGIC).map(TimeRange::decode) {
        Some(Ok(range)) => Some((range.from, range.to)),
        _ => {
            let mut input = Input(stored);
            Some((input.u64().ok()? as i64, input.u64().ok()? as i64))
        }
    }
}
