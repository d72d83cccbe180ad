//! The stores that howdah brings.

mod blocking;
mod cloud;
mod cloud_settings;
mod hdfs;
mod hdfs_client;
mod hdfs_identity;
mod hdfs_writer;
mod local;

pub(crate) use cloud::CloudStore;
pub(crate) use hdfs::HdfsStore;
pub(crate) use hdfs_client::{HdfsClient, namenode_authority};
pub(crate) use hdfs_identity::Identity;
pub use hdfs_identity::token_file;
pub(crate) use local::LocalStore;
