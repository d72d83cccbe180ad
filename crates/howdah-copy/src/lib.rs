//! Copies rows from any [`Source`] to any [`Sink`], with no code for each pair.
//!
//! The sink says in which types it wants the rows, and every value is converted exactly or the copy
//! fails with nothing delivered. This crate has the ends for [`files`], [`hive`], [`hbase`] and
//! [`salesforce`]; `examples/squares.rs` adds a source of its own.
//!
//! ```no_run
//! use howdah_copy::{CopyOptions, copy, files::{FileSink, FileSource}};
//! use howdah_job::Context;
//! use howdah_store::Stores;
//!
//! let context = Context::new(Stores::from_env(), "my program");
//! let mut source = FileSource::open(&context, "orders.csv", &Default::default())?;
//! let sink = FileSink::new(&context, "hdfs://namenode/orders.parquet", &Default::default())?;
//! println!("{} rows", copy(&context, &mut source, &sink, &CopyOptions::default())?.rows);
//! # Ok::<(), howdah_core::Error>(())
//! ```
#![warn(missing_docs)]

mod copy;
pub mod files;
pub mod hbase;
pub mod hive;
mod parts;
mod plan;
pub mod salesforce;
mod shaping;
mod task;

pub use copy::{Copied, CopiedColumn, CopyOptions, copy, copy_where};
pub use howdah_job::{Existing, Sink, Source};
pub use task::register_tasks;
