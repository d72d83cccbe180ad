//! The work of an hour, as tasks that can run in any process.

mod keys;
pub(crate) mod resolve;
pub(crate) mod rewrite;
pub(crate) mod scan;

use howdah_job::Worker;

/// Teaches a worker this crate's own tasks. A run also sends `howdah_sync`'s copy task.
#[must_use]
pub fn register_tasks(worker: Worker) -> Worker {
    worker
        .with::<scan::ScanTask>()
        .with::<resolve::ResolveTask>()
        .with::<rewrite::RewriteTask>()
}
