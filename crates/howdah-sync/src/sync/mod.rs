//! `howdah sync`: makes a destination hold what a source holds.
//!
//! Both trees are walked together, and what differs is copied and committed in batches, so the
//! memory does not hold either tree and a killed run keeps its finished batches. Deletions come
//! last, in a commit of their own.

mod batch;
mod ends;
mod extras;
mod filter;
mod folder;
mod job;
mod ledger;
mod report;
mod transfer;
mod walk;

use std::num::NonZero;

pub(crate) use ends::overlap;
pub use filter::Filter;
pub use job::sync;
pub use report::{Action, Change, Failure, SyncReport, Tally};
pub use transfer::TransferTask;
pub(crate) use walk::list_known_folder;

use crate::{Preserve, Throttle};

#[derive(Clone, Debug, Default)]
pub struct SyncOptions {
    /// Retire the destination's files that the source lacks.
    pub delete: bool,
    /// Retire nothing if more files than this would go. Giving it also allows an empty source.
    pub max_delete: Option<u64>,
    /// Compare the content even of files that have not changed since they were verified.
    pub checksum: bool,
    pub filter: Filter,
    pub preserve: Preserve,
    pub throttle: Option<Throttle>,
    /// Files in flight; by default, what suits the two stores.
    pub transfers: Option<NonZero<usize>>,
    /// Files to a commit; by default some thousands, or fewer large ones.
    pub batch_files: Option<NonZero<usize>>,
}

/// `name` inside a folder's path relative to the root, which is empty for the root itself.
fn child_path(folder: &str, name: &str) -> String {
    if folder.is_empty() {
        name.to_owned()
    } else {
        format!("{folder}/{name}")
    }
}

/// The name of the file whose checksums Hadoop's local file system keeps under this name.
fn checksummed_name(name: &str) -> Option<&str> {
    name.strip_prefix('.')?.strip_suffix(".crc")
}
