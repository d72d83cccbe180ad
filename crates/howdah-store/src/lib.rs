//! Storage for every job: one blocking interface over local disk, HDFS and the cloud stores, and
//! the commit, lock and undo that are built on it.

mod access;
mod backends;
mod commit;
mod hadoop_conf;
mod location;
mod store;
mod stores;

pub use access::{Access, Ownership, Permissions};
pub use commit::{
    Changes, Lock, LockOptions, META_FOLDER, Origin, Place, Run, Snapshot, State, cache_folder,
    runs,
};
pub use hadoop_conf::HadoopConf;
pub use location::Location;
pub use store::{Capabilities, Entry, FileWriter, Overwrite, Store};
pub use stores::Stores;
