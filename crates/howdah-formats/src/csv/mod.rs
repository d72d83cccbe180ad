//! CSV: RFC 4180, and the ways in which files that people save depart from it.
//!
//! An empty cell is null, and `""` is the empty string. A block of regular rows is indexed by
//! [`scan`] and parsed a column at a time; any other block is first rewritten as a regular one.

mod dialect;
mod reader;
mod records;
pub mod scan;
mod writer;

pub use dialect::{CsvOptions, Dialect};
pub use reader::CsvReader;
pub(crate) use writer::{write_header, write_rows};
