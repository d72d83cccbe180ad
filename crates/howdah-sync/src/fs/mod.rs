//! The everyday verbs of `hdfs dfs`, on any store.
//!
//! They act at once, as those do, and not through a commit: there is no journal and no undo.

mod edit;
mod glob;
mod mode;
mod read;
mod transfer;

pub use edit::{Done, Editor, Removal};
pub use glob::{Item, expand};
pub use mode::ModeChange;
pub use read::{Concatenation, Usage, usage, walk};
pub use transfer::Copying;
