//! One module for each command.

pub mod camus;
pub mod completions;
pub mod fs;
pub mod runs;
pub mod salesforce;
pub mod sync;
pub mod task;
