//! The connection to one HDFS cluster, and calls that outlast a failover.
//!
//! The client library finds the active NameNode, and repeats a call that cannot have arrived. When
//! a NameNode goes down with a change in hand, it leaves the decision to us.

use std::{collections::BTreeMap, io::ErrorKind, time::Duration};

use hdfs_native::{Client, ClientBuilder, HdfsError};
use howdah_core::{Error, Kind, Result, Retry};
use howdah_sasl::Protection;
use tokio::runtime::Handle;

use super::{blocking::runtime, hdfs_identity::Identity};
use crate::HadoopConf;

const DEFAULT_PORT: u16 = 8020;
pub(super) const NO_DATANODE: &str = "no DataNode would";
const PROTECTION: &str = "hadoop.rpc.protection";
/// Each attempt itself waits out a failover.
const RETRY: Retry = Retry {
    attempts: 8,
    first_pause: Duration::from_millis(100),
    longest_pause: Duration::from_secs(10),
};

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
pub(crate) struct HdfsClient {
    pub uri: String,
    pub inner: Client,
    pub runtime: &'static Handle,
    pub identity: Identity,
    pub conf: HadoopConf,
}

impl HdfsClient {
    pub fn connect(uri: &str, conf: HadoopConf) -> Result<Self> {
        let runtime = runtime()?;
        let identity = Identity::for_cluster(uri, &conf)?;
        let _inside = runtime.enter();
        let builder = ClientBuilder::new()
            .with_url(uri)
            // Keeps the client from reading the files again, without includes or variables.
            .with_config_dir("/dev/null")
            .with_config(library_settings(&conf, &identity)?)
            .with_io_runtime(runtime.clone());
        let inner = identity.apply(builder).build();
        Ok(Self {
            uri: uri.to_owned(),
            inner: inner.map_err(|error| describe(error).with_kind(Kind::Usage))?,
            runtime,
            identity,
            conf,
        })
    }

    /// Makes a call that does no harm if it arrives twice.
    pub fn call<T>(&self, call: impl AsyncFn(&Client) -> hdfs_native::Result<T>) -> Result<T> {
        self.try_call(call).map_err(|error| self.describe(error))
    }

    /// The same, for a caller that expects some errors.
    pub fn try_call<T>(
        &self,
        call: impl AsyncFn(&Client) -> hdfs_native::Result<T>,
    ) -> hdfs_native::Result<T> {
        for failures in 1..RETRY.attempts {
            match self.runtime.block_on(call(&self.inner)) {
                Err(error) if was_interrupted(&error) => RETRY.pause(failures),
                outcome => return outcome,
            }
        }
        self.runtime.block_on(call(&self.inner))
    }

    pub fn describe(&self, error: HdfsError) -> Error {
        let refused = self.identity.explain(&self.uri, &error);
        refused.unwrap_or_else(|| describe(error))
    }
}

/// The configuration, with changes where the library would read it otherwise than we mean.
fn library_settings(conf: &HadoopConf, identity: &Identity) -> Result<BTreeMap<String, String>> {
    let mut settings = BTreeMap::new();
    // A write goes on with the DataNodes that are left, if no other can take a lost one's place.
    let best_effort = "dfs.client.block.write.replace-datanode-on-failure.best-effort";
    settings.insert(best_effort.to_owned(), "true".to_owned());
    settings.extend(conf.properties().map(|(key, value)| {
        // Hadoop accepts a scheme in front of these addresses, and the client does not.
        let is_address = key.starts_with("dfs.namenode.rpc-address");
        let address = value.strip_prefix("hdfs://").filter(|_| is_address);
        (key.to_owned(), address.unwrap_or(&value).to_owned())
    }));
    Protection::accepted(PROTECTION, settings.get(PROTECTION).map(String::as_str))?;
    let method = match identity {
        Identity::Simple => {
            // Hadoop ignores this without SASL.
            settings.remove(PROTECTION);
            "simple"
        }
        _ => "kerberos",
    };
    let fixed = [
        ("hadoop.security.authentication", method),
        ("ipc.client.fallback-to-simple-auth-allowed", "false"),
    ];
    settings.extend(fixed.map(|(key, value)| (key.to_owned(), value.to_owned())));
    Ok(settings)
}

/// The NameNode went away in the middle of the call, or has only just become active.
pub(super) fn was_interrupted(error: &HdfsError) -> bool {
    match error {
        HdfsError::IOError(error) => {
            matches!(
                error.kind(),
                ErrorKind::ConnectionAborted
                    | ErrorKind::ConnectionReset
                    | ErrorKind::BrokenPipe
                    | ErrorKind::UnexpectedEof
            ) || error.to_string().contains("waiting for RPC response")
        }
        HdfsError::RPCError(class, _) => class.ends_with("RetriableException"),
        _ => false,
    }
}

fn describe(error: HdfsError) -> Error {
    // The NameNode appends its Java stack trace, which helps nobody at this end.
    let first_line = |text: &str| text.lines().next().unwrap_or_default().to_owned();
    let message = first_line(&error.to_string());
    match error {
        HdfsError::IOError(_) => {
            Error::retryable(message).remedy("Check the address, and that the cluster is up")
        }
        // The library appends all that it knows of each DataNode.
        HdfsError::DataTransferError(text) if text.starts_with("All DataNodes failed") => {
            describe(HdfsError::DataTransferError(format!("{NO_DATANODE} serve a block")))
        }
        HdfsError::DataTransferError(text) if text.starts_with(NO_DATANODE) => {
            Error::retryable(text).remedy(
                "Check that they are up and reachable, and that dfs.data.transfer.protection is the cluster's",
            )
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
