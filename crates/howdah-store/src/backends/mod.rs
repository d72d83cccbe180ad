//! The stores that howdah brings.

mod blocking;
mod cloud;
mod cloud_settings;
mod hdfs;
mod hdfs_writer;
mod local;

pub(crate) use cloud::CloudStore;
pub(crate) use hdfs::{HdfsStore, namenode_authority};
pub(crate) use local::LocalStore;
