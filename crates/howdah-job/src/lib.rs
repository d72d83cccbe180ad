//! A batch job is stages of tasks, then a commit. This crate runs the stages.
//!
//! A [`Task`] is plain data. It writes files under attempt-unique names in a staging folder and
//! returns a receipt; only the job's coordinator commits. An [`Engine`] decides where tasks run.

mod context;
mod task;
mod worker;

pub use context::{Context, Engine};
pub use task::{Task, attempt_file};
pub use worker::Worker;
