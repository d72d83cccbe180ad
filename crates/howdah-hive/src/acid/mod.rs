//! Reading the transactional tables of Hive 3 and 4.
//!
//! Each write adds a folder to a partition, and only the metastore knows which writes are
//! committed. The rows are those of the newest base and of the deltas after it, less those that the
//! delete deltas name. An update is a delete and an insert.
//!
//! ```text
//! snapshot   which transactions and writes are committed
//! folders    which of a partition's folders hold that snapshot
//! plan       their files, and the deletes that may apply to them
//! events     reading a file's rows, without those that are deleted or not committed
//! ```

mod events;
mod folders;
mod plan;
mod snapshot;

pub(crate) use events::read;
pub(crate) use folders::is_write_folder;
pub use plan::Visibility;
pub(crate) use plan::files;
pub(crate) use snapshot::{Ids, Snapshot};
