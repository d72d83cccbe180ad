//! Hive's tables: the catalogue, their files in each format, and the rules by which Hive converts
//! values. Rows are Arrow batches in the form that [`HiveType`] describes.

mod avro_schema;
pub mod cast;
mod catalog;
mod conform;
mod files;
mod insert;
mod partition;
mod scan;
mod table;

pub use catalog::{Catalog, DEFAULT_DATABASE};
pub use howdah_formats::hive_text::HiveType;
pub use insert::{Insert, Inserted, RowWriter, WrittenFile, retire_files};
pub use partition::Partition;
pub use scan::{Batches, Split};
pub use table::{Column, Properties, Storage, Table, TableName};
