//! HDFS, over its native protocol.

use std::io::{self, Read};

use futures::{StreamExt, TryStreamExt};
use hdfs_native::{Client, ClientBuilder, HdfsError, acl::AclEntry, client::FileStatus};
use howdah_core::{Error, Kind, Result};
use jiff::Timestamp;
use tokio::runtime::Handle;

use super::{
    blocking::{StreamReader, runtime},
    hdfs_writer::HdfsWriter,
};
use crate::{
    Access, HadoopConf, Ownership, Permissions,
    store::{Capabilities, Entry, FileWriter, Overwrite, Store, probe_move, split},
};

const DEFAULT_PORT: u16 = 8020;
/// A flag above the mode in a file's status.
const HAS_ACL: u16 = 1 << 12;

/// What to connect to for a URI's authority: a nameservice as it is, a bare host with its port.
pub(crate) fn namenode_authority(authority: &str, conf: &HadoopConf) -> Result<String> {
    if authority.contains(':')
        || conf
            .get(&format!("dfs.ha.namenodes.{authority}"))?
            .is_some()
    {
        return Ok(authority.to_owned());
    }
    let address = |uri: String| {
        uri.trim_start_matches("hdfs://")
            .trim_end_matches('/')
            .to_owned()
    };
    let federated = conf
        .get(&format!("dfs.namenode.rpc-address.{authority}"))?
        .map(address);
    let default = conf
        .default_fs()?
        .map(address)
        .filter(|default| default.starts_with(&format!("{authority}:")));
    Ok(federated
        .or(default)
        .unwrap_or_else(|| format!("{authority}:{DEFAULT_PORT}")))
}

#[derive(Debug)]
pub(crate) struct HdfsStore {
    uri: String,
    client: Client,
    runtime: &'static Handle,
    /// `fs.trash.interval` is on in this machine's configuration.
    expects_trash: bool,
}

impl HdfsStore {
    pub(crate) fn connect(uri: &str, conf: &HadoopConf) -> Result<Self> {
        let runtime = runtime()?;
        // Hadoop accepts a scheme in front of these addresses, and the client does not.
        let properties =
            conf.properties()
                .map(|(key, value)| match value.strip_prefix("hdfs://") {
                    Some(address) if key.starts_with("dfs.namenode.rpc-address") => {
                        (key, address.to_owned())
                    }
                    _ => (key, value),
                });
        let _inside = runtime.enter();
        let client = ClientBuilder::new()
            .with_url(uri)
            // Keeps the client from reading the files again, without includes or variables.
            .with_config_dir("/dev/null")
            .with_config(properties)
            .with_io_runtime(runtime.clone())
            .build()
            .map_err(|error| describe(error).with_kind(Kind::Usage))?;
        Ok(Self {
            uri: uri.to_owned(),
            client,
            runtime,
            expects_trash: conf
                .get("fs.trash.interval")?
                .is_some_and(|minutes| minutes.trim().parse() != Ok(0.0)),
        })
    }

    fn call<T>(&self, call: impl Future<Output = hdfs_native::Result<T>>) -> Result<T> {
        self.runtime.block_on(call).map_err(describe)
    }

    fn unless_missing<T>(
        &self,
        call: impl Future<Output = hdfs_native::Result<T>>,
    ) -> Result<Option<T>> {
        match self.runtime.block_on(call) {
            Err(HdfsError::FileNotFound(_)) => Ok(None),
            result => result.map(Some).map_err(describe),
        }
    }

    fn set_acl(&self, path: &str, acl: &[AclEntry]) -> Result<()> {
        if acl.is_empty() {
            // The file may have inherited one from its folder.
            return match self.runtime.block_on(self.client.remove_acl(path)) {
                Err(error) if acls_are_off(&error) => Ok(()),
                removed => removed.map_err(describe),
            };
        }
        // A full ACL must name these two; the mode that is set next gives their real rights.
        let base = ["user", "other"].map(|class| AclEntry::new(class, "access", "---", None));
        self.call(self.client.set_acl(path, [acl, &base].concat()))
    }
}

impl Store for HdfsStore {
    fn uri(&self) -> &str {
        &self.uri
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            renames: true,
            sets_times: true,
            concurrency: 32,
            writer_memory: 16 << 20,
        }
    }

    fn stat(&self, path: &str) -> Result<Option<Entry>> {
        match self.runtime.block_on(self.client.get_file_info(path)) {
            // HDFS answers so for a path below a file.
            Err(HdfsError::PermissionDenied(message)) if message.contains("is not a directory") => {
                Ok(None)
            }
            found => self.unless_missing(async { found })?.map(entry).transpose(),
        }
    }

    fn list(&self, path: &str) -> Result<Option<Vec<Entry>>> {
        let Some(children) = self.unless_missing(self.client.list_status(path, false))? else {
            return Ok(None);
        };
        if children.iter().any(|child| child.path == path) {
            return Err(Error::failed("not a folder"));
        }
        children
            .into_iter()
            .map(entry)
            .collect::<Result<_>>()
            .map(Some)
    }

    fn read(&self, path: &str, offset: u64, length: Option<u64>) -> Result<Box<dyn Read + Send>> {
        let file = self.call(self.client.read(path))?;
        let size = file.file_length() as u64;
        let offset = offset.min(size);
        let length = length.unwrap_or(u64::MAX).min(size - offset);
        if length == 0 {
            return Ok(Box::new(io::empty()));
        }
        let _inside = self.runtime.enter();
        let chunks = file
            .read_range_stream(offset as usize, length as usize)
            .map_err(describe)
            .boxed();
        Ok(Box::new(StreamReader::new(self.runtime, chunks, length)))
    }

    fn create(&self, path: &str) -> Result<Box<dyn FileWriter>> {
        Ok(Box::new(HdfsWriter::create(
            self.runtime,
            &self.client,
            path,
        )?))
    }

    fn rename(&self, from: &str, to: &str, overwrite: Overwrite) -> Result<()> {
        self.call(self.client.rename(from, to, overwrite == Overwrite::Yes))
    }

    fn close_abandoned(&self, path: &str) -> Result<()> {
        match self.call(self.client.recover_lease(path))? {
            true => Ok(()),
            false => Err(Error::retryable("HDFS is still closing this file")),
        }
    }

    fn check_move(&self, from: &str, into: &str) -> Result<()> {
        probe_move(self, from, into)
    }

    fn delete(&self, path: &str) -> Result<()> {
        self.call(self.client.delete(path, false)).map(drop)
    }

    fn delete_empty_folder(&self, path: &str) -> Result<()> {
        if !self.stat(path)?.is_some_and(|entry| entry.is_folder) {
            return Ok(());
        }
        match self.runtime.block_on(self.client.delete(path, false)) {
            Err(HdfsError::RPCError(class, _))
                if class.ends_with("PathIsNotEmptyDirectoryException") =>
            {
                Ok(())
            }
            deleted => deleted.map(drop).map_err(describe),
        }
    }

    fn delete_tree(&self, path: &str) -> Result<()> {
        self.call(self.client.delete(path, true)).map(drop)
    }

    fn move_to_trash(&self, path: &str) -> Result<Option<String>> {
        match self.runtime.block_on(self.client.trash(path)) {
            // Hadoop's client would use the trash on its own say, and the library cannot.
            Err(HdfsError::TrashNotEnabled) if self.expects_trash => Err(Error::failed(
                "fs.trash.interval is set here, but the NameNode has no trash",
            )
            .remedy("Set it there too, or give -skipTrash")),
            Err(HdfsError::TrashNotEnabled) => Ok(None),
            moved => moved.map_err(describe),
        }
    }

    fn make_folder(&self, path: &str) -> Result<()> {
        self.call(self.client.mkdirs(path, 0o777, true))
    }

    fn access(&self, path: &str) -> Result<Option<Access>> {
        let (mode, user, group, acl) = match self.runtime.block_on(self.client.get_acl_status(path))
        {
            Err(error) if acls_are_off(&error) => {
                let status = self.call(self.client.get_file_info(path))?;
                (status.permission, status.owner, status.group, Vec::new())
            }
            status => {
                let status = status.map_err(describe)?;
                (
                    status.permission,
                    status.owner,
                    status.group,
                    status.entries,
                )
            }
        };
        Ok(Some(Access {
            mode: mode_bits(mode),
            ownership: Ownership::Hdfs { user, group, acl },
        }))
    }

    fn set_access(&self, path: &str, access: &Access) -> Result<()> {
        let present = self.access(path)?;
        if present.as_ref() == Some(access) {
            return Ok(());
        }
        if let Ownership::Hdfs { user, group, acl } = &access.ownership
            && present.is_none_or(|present| present.ownership != access.ownership)
        {
            self.call(self.client.set_owner(path, Some(user), Some(group)))
                .or_else(|_| self.call(self.client.set_owner(path, None, Some(group))))?;
            self.set_acl(path, acl)?;
        }
        self.call(self.client.set_permission(path, access.mode & 0o1777))
    }

    fn set_modified(&self, path: &str, time: Timestamp) -> Result<()> {
        // The access time is a signed number, in which -1 means "leave it".
        self.call(
            self.client
                .set_times(path, time.as_millisecond().max(0) as u64, u64::MAX),
        )
    }
}

fn entry(status: FileStatus) -> Result<Entry> {
    Ok(Entry {
        name: split(&status.path).1.to_owned(),
        is_folder: status.isdir,
        is_link: false,
        size: status.length as u64,
        modified: Timestamp::from_millisecond(status.modification_time as i64)
            .map_err(Error::bad_data)?,
        permissions: Some(Permissions {
            mode: mode_bits(status.permission),
            has_acl: status.permission & HAS_ACL != 0,
            owner: status.owner,
            group: status.group,
            replication: status.replication.filter(|_| !status.isdir),
        }),
        etag: None,
    })
}

/// Higher bits flag ACLs, encryption and erasure coding.
fn mode_bits(permission: u16) -> u32 {
    u32::from(permission) & 0o1777
}

fn acls_are_off(error: &HdfsError) -> bool {
    matches!(error, HdfsError::RPCError(class, message) if class.ends_with("AclException") && message.contains("disabled"))
}

pub(super) fn describe(error: HdfsError) -> Error {
    // The NameNode appends its Java stack trace, which helps nobody at this end.
    let first_line = |text: &str| text.lines().next().unwrap_or_default().to_owned();
    let message = first_line(&error.to_string());
    match error {
        HdfsError::IOError(_) => {
            Error::retryable(message).remedy("Check the address, and that the cluster is up")
        }
        HdfsError::DataTransferError(_)
        | HdfsError::BlocksNotFound(_)
        | HdfsError::OperationFailed(_) => Error::retryable(message),
        HdfsError::RPCError(class, text) => {
            let passing = [
                "SafeModeException",
                "StandbyException",
                "RetriableException",
            ];
            let kind = if passing.iter().any(|name| class.ends_with(name)) {
                Kind::Retryable
            } else {
                Kind::Failed
            };
            Error::new(
                kind,
                format!(
                    "{} ({})",
                    first_line(&text),
                    class.rsplit('.').next().unwrap_or_default()
                ),
            )
        }
        HdfsError::PermissionDenied(text) => Error::failed(first_line(&text)),
        HdfsError::ChecksumError => Error::bad_data(message),
        _ => Error::failed(message),
    }
}
