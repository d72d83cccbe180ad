//! One module for each command.

pub mod agent;
pub mod camus;
pub mod completions;
pub mod copy;
pub mod doctor;
pub mod fs;
pub mod hbase;
pub mod hfile;
pub mod man;
pub mod runs;
pub mod salesforce;
pub mod sql;
pub mod sync;
pub mod task;
