//! A batch job is stages of tasks, then a commit. This crate runs the stages.
//!
//! A [`Task`] is plain data. It writes files under attempt-unique names in a staging folder and
//! returns a receipt; only the job's coordinator commits. An [`Engine`] decides where tasks run.
//!
//! Connectors meet here too: any [`Source`] can be copied into any [`Sink`].

mod context;
mod filter;
mod sink;
mod source;
mod spark;
mod task;
mod worker;

pub use context::{Context, Engine};
pub use filter::{Comparison, Filter, Literal, Operator};
pub use howdah_core::plain_name;
pub use sink::{Delivered, Existing, Load, PartWriter, Sink};
pub use source::{Batches, Scan, Source, Split};
pub use spark::{Briefing, Spark, SparkOptions};
pub use task::{Task, attempt_file};
pub use worker::Worker;
