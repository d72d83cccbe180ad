//! Keeps Avro or Parquet datasets equal to Salesforce objects.
//!
//! Each job works on one object at a time under that dataset's lock. It opens a draft of the
//! dataset, runs stages that stage new files, and commits files, schema and cursor together.
//!
//! ```text
//! jobs      init and update, verify, compact, status, ddl; registering tables
//! org       what to read from Salesforce: columns, changes, the sweep
//! apply     turning changes into tasks, for a mirror and for an append-only dataset
//! dataset   the stored state, Kite's metadata, the draft and its commit
//! tasks     the serialisable work on data files
//! rows      bounded-memory plumbing: spills, the join on Id, reading and writing files
//! ```

mod apply;
mod dataset;
mod jobs;
mod options;
mod org;
mod report;
mod rows;
mod tasks;

pub use dataset::{Mode, StateFile};
pub use jobs::{
    Check, HiveDatabase, Lake, Selection, compact, ddl, init, schema, status, update, verify,
};
pub use options::Options;
pub use org::Org;
pub use report::{Differences, Ids, ObjectReport, Outcome, Report, Tally};
pub use tasks::register_tasks;
