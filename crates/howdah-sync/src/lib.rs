//! Verified copies of files and folders between stores: the copier that jobs share, `howdah sync`
//! and the verbs of `howdah fs`.

mod attributes;
pub mod copy;
pub mod fs;
mod sync;
mod throttle;

pub use attributes::Preserve;
pub use sync::{
    Action, Change, Failure, Filter, SyncOptions, SyncReport, Tally, TransferTask, sync,
};
pub use throttle::Throttle;
