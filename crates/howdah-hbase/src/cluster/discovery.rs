//! Finding the active master and the server of `hbase:meta`.

use howdah_core::{Error, Result, ResultExt};
use howdah_hfile::Input;
use prost::Message;

use super::{Cluster, config::Discovery};
use crate::rpc::{Service, proto};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Role {
    Master,
    Meta,
}

impl Cluster {
    /// The address of the server in a role, as of the last failure of any call.
    pub(super) fn locate(&self, role: Role) -> Result<String> {
        if let Some(address) = self.0.located.lock().get(&role) {
            return Ok(address.clone());
        }
        let server = match &self.0.config.discovery {
            Discovery::ZooKeeper { quorum, parent } => self
                .ask_zookeeper(quorum, parent, role)
                .context(format_args!("ZooKeeper at {quorum}"))?,
            Discovery::Registry(servers) => {
                let mut answer = Err(Error::usage("no registry server is listed"));
                for server in servers {
                    answer = answer.or_else(|_| self.ask_registry(server, role));
                }
                answer?
            }
        };
        let address = match (server, role) {
            (Some(server), _) => format!("{}:{}", server.host, server.port),
            (None, Role::Master) => return Err(Error::retryable("HBase has no active master")),
            (None, Role::Meta) => return Err(Error::retryable("hbase:meta is not online")),
        };
        self.0.located.lock().insert(role, address.clone());
        Ok(address)
    }

    fn ask_registry(&self, address: &str, role: Role) -> Result<Option<proto::Server>> {
        let request = proto::Empty {};
        Ok(match role {
            Role::Master => {
                self.call::<proto::ServerAnswer>(
                    address,
                    Service::Registry,
                    "GetActiveMaster",
                    &request,
                )?
                .server
            }
            Role::Meta => {
                let answer: proto::MetaLocations = self.call(
                    address,
                    Service::Registry,
                    "GetMetaRegionLocations",
                    &request,
                )?;
                let mut locations = answer.locations.into_iter();
                locations
                    .find(|at| at.region.replica == 0)
                    .and_then(|at| at.server)
            }
        })
    }

    fn ask_zookeeper(
        &self,
        quorum: &str,
        parent: &str,
        role: Role,
    ) -> Result<Option<proto::Server>> {
        use zookeeper_client::{Client, Error as ZooKeeperError};

        let parent = parent.trim_end_matches('/');
        let path = match role {
            Role::Master => format!("{parent}/master"),
            Role::Meta => format!("{parent}/meta-region-server"),
        };
        let failed = |error| match error {
            ZooKeeperError::BadArguments(_) | ZooKeeperError::NoAuth => Error::usage(error),
            _ => Error::retryable(error).remedy("Check hbase.zookeeper.quorum, and that it is up"),
        };
        let read = async {
            let connector = Client::connector().with_fail_eagerly();
            let client = connector.connect(quorum).await.map_err(failed)?;
            match client.get_data(&path).await {
                Ok((data, _)) => Ok(Some(data)),
                Err(ZooKeeperError::NoNode) if parent.is_empty() => Ok(None),
                Err(ZooKeeperError::NoNode) => match client
                    .check_stat(parent)
                    .await
                    .map_err(failed)?
                {
                    Some(_) => Ok(None),
                    None => Err(
                        Error::usage(format!("there is no HBase under {parent}")).remedy(
                            "Set zookeeper.znode.parent, which is often /hbase or /hbase-unsecure",
                        ),
                    ),
                },
                Err(error) => Err(failed(error)),
            }
        };
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let data =
            runtime.block_on(async { tokio::time::timeout(self.0.config.timeout, read).await });
        match data.map_err(|_| Error::retryable("it did not answer in time"))?? {
            Some(data) => server_in_znode(&data).context(path),
            None => Ok(None),
        }
    }
}

/// A znode holds 0xFF, a u32 length and that many bytes about its writer, then `PBUF` and a message.
fn server_in_znode(data: &[u8]) -> Result<Option<proto::Server>> {
    let mut input = Input(data);
    if data.first() == Some(&0xFF) {
        input.u8()?;
        let length = input.u32()?;
        input.take(length)?;
    }
    match input
        .0
        .strip_prefix(b"PBUF")
        .map(proto::ServerAnswer::decode)
    {
        Some(Ok(answer)) => Ok(answer.server),
        _ => Err(Error::usage("it does not name a server of HBase")),
    }
}
