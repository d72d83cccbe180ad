//! Avro and Parquet files behind one interface: write, read and merge.
//!
//! The crate is synchronous and knows no storage. A [`Writer`] takes any `Write`, and a
//! [`DataFile`] any [`RangeRead`]. [`Writer::merge`] applies [`Changes`] to a file by copying the
//! encoded bytes of the values that stay.
//!
//! Schemas are flat, of Boolean, Int32, Int64, Float64, Utf8, Binary, Date32, Time32 in
//! milliseconds and [`timestamp_type`]. A row holds at most [`MAX_ROW_BYTES`].

#[cfg(target_endian = "big")]
compile_error!("values are copied between Arrow and the files as little-endian bytes");

pub mod avro;
mod changes;
pub mod codec;
mod column;
mod evolve;
mod file;
pub mod hive_text;
mod io;
mod merge;
mod options;
pub mod orc;
mod parquet;
mod varint;
mod writer;

pub use changes::{Changes, Matched};
pub use codec::Codec;
pub use column::{same_row, timestamp_type};
pub use file::{Batches, DataFile, Probe};
pub use io::RangeRead;
pub use merge::{Merged, Removed};
pub use options::{Format, WriteOptions};
pub use writer::{Finished, Writer};

/// The most that the values of one row may add up to.
pub const MAX_ROW_BYTES: usize = 512 << 20;
