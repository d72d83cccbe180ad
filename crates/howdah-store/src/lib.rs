//! Storage for every job: one blocking interface over local disk, HDFS and the cloud stores, and
//! the commit, lock and undo that are built on it.

mod access;
mod backends;
mod clusters;
mod commit;
mod delegation;
mod hadoop_conf;
mod location;
mod store;
mod stores;

pub use access::{Access, Ownership, Permissions};
pub use backends::token_file;
pub use clusters::ClusterSettings;
pub use commit::{
    Changes, Lock, LockOptions, META_FOLDER, Origin, Place, Run, Snapshot, State, cache_folder,
    runs,
};
pub use delegation::Delegation;
pub use hadoop_conf::HadoopConf;
pub use howdah_sasl::Login;
pub use location::Location;
pub use store::{Capabilities, Entry, FileWriter, Overwrite, Store};
pub use stores::Stores;
