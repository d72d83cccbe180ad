//! The work on data files, as tasks that any engine can run.

mod append;
mod index;
mod merge;
mod rewrite;

pub(crate) use append::Append;
use howdah_job::Worker;
pub(crate) use index::Index;
pub(crate) use merge::Merge;
pub(crate) use rewrite::Rewrite;

/// Teaches a worker this crate's tasks.
pub fn register_tasks(worker: Worker) -> Worker {
    worker
        .with::<Append>()
        .with::<Index>()
        .with::<Merge>()
        .with::<Rewrite>()
}
