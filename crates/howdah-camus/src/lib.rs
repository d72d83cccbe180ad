//! Reconciles Camus's hourly folders between clusters. docs/camus.md is the manual.
//!
//! Both modes take an hour through the same stages, and differ only in what they make of the counts:
//!
//! 1. *Scan* reads each file once and writes a short record for each line: its key and its rank.
//! 2. *Resolve* picks one line for each key, in buckets of keys, and counts what it finds.
//! 3. The mode turns those counts into a plan: files to keep, to thin out and to retire.
//! 4. *Rewrite* and *copy* stage the new files, and one commit publishes them on every cluster.

mod cache;
mod config;
mod folders;
mod hour;
mod hours;
mod json;
mod lines;
mod modes;
mod names;
mod pipeline;
mod report;
mod run;
mod scratch;
mod session;
mod settings;
mod tasks;
mod topic;

pub use config::Options;
pub use report::{DamagedFile, HourReport, Report, Status, TopicFailure};
pub use run::run;
pub use settings::{Mode, Settings};
pub use tasks::register_tasks;
