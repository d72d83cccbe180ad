//! The one commit, with its lock, recovery and undo. docs/guarantees.md explains the protocol.
//!
//! Everything lives beside the data, in `_howdah/`:
//!
//! ```text
//! journal/0000000007.json         numbered entries, created only if absent
//! staging/CLAIM/                  files that the holder of that claim has not published yet
//! retired/HOLDING/                files that a commit replaced or removed
//! cache/                          what jobs can work out again; an undo empties it
//! heartbeat, clock                empty files whose times say whether the holder is alive
//! ```
//!
//! A holder that is paused and then overtaken may still make any one of its calls late. Each call
//! is therefore harmless once someone else has finished the commit: its source is gone, or its
//! destination is taken, or its destination's folder has been pruned.

mod apply;
mod changes;
mod heartbeat;
mod journal;
mod lock;
mod owner;
mod place;
mod prepare;
mod recovery;
mod retired;
pub mod runs;
mod undo;

pub use changes::{Changes, Origin, State};
pub use lock::{Lock, LockOptions};
pub use owner::Run;
pub use place::{Place, Snapshot};

/// The folder, at a dataset's root, that holds its journal, staging and retired files.
pub const META_FOLDER: &str = "_howdah";

/// Where a job keeps what it has learnt about the files at `root` and could work out again.
///
/// An undo empties it, since a restored file may have the size and time of the one that it replaces.
pub fn cache_folder(root: &crate::Location) -> crate::Location {
    root.join(META_FOLDER).join("cache")
}
