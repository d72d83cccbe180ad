//! A live HBase cluster.

mod admin;
mod bulk;
mod checks;
mod config;
mod discovery;
mod regions;
mod scan;
mod scanner;
mod table;
mod zookeeper;

use std::{collections::HashMap, fmt, sync::Arc, time::Duration};

use config::Config;
pub use config::not_configured;
pub(crate) use config::{ZSTD_CODEC, is_framed_zstd_codec};
use discovery::Role;
use howdah_core::{Result, ResultExt, Retry};
use howdah_store::{Location, Stores};
use parking_lot::Mutex;
use prost::Message;
pub(crate) use regions::{Region, region_of};
pub use scan::Scan;
pub use table::{Family, Table};

use crate::{
    Properties, TableName,
    rpc::{Connection, Service},
};

/// Idle connections that are kept, over all servers.
const MAX_IDLE: usize = 32;

/// Connects when it is first used. Clones share their connections.
#[derive(Clone)]
pub struct Cluster(Arc<Shared>);

struct Shared {
    config: Config,
    located: Mutex<HashMap<Role, String>>,
    idle: Mutex<Vec<(String, Service, Connection)>>,
}

impl Cluster {
    /// The cluster of `hbase-site.xml` and the overrides, or `None` if they name none.
    ///
    /// The file is in `HBASE_CONF_DIR`, else `HBASE_HOME/conf`, else `/etc/hbase/conf`.
    pub fn configured(overrides: &Properties) -> Result<Option<Self>> {
        Ok(Config::read(overrides)?.map(|config| {
            Self(Arc::new(Shared {
                config,
                located: Mutex::default(),
                idle: Mutex::default(),
            }))
        }))
    }

    /// The name that we have on HBase and, as far as we can know, on its HDFS.
    pub(crate) fn user(&self) -> Result<String> {
        self.0.config.identity.user()
    }

    pub(crate) fn retry(&self) -> Retry {
        self.0.config.retry
    }

    /// Where the files of an INSERT wait to be loaded.
    pub(crate) fn work_folder(&self, stores: &Stores, table: &TableName) -> Result<Location> {
        let folder = match &self.0.config.work_folder {
            Some(folder) => folder.clone(),
            None => format!("/user/{}/hbase-staging", self.user()?),
        };
        let folder = stores.resolve_on_default_fs(&folder);
        let folder = folder.context("hbase.fs.tmp.dir")?.join("howdah");
        Ok(folder.join(&table.namespace).join(&table.qualifier))
    }

    fn call<R: Message + Default>(
        &self,
        address: &str,
        service: Service,
        method: &str,
        request: &impl Message,
    ) -> Result<R> {
        self.call_within(self.0.config.timeout, address, service, method, request)
    }

    /// One attempt.
    fn call_within<R: Message + Default>(
        &self,
        timeout: Duration,
        address: &str,
        service: Service,
        method: &str,
        request: &impl Message,
    ) -> Result<R> {
        let mut idle = self.0.idle.lock();
        let kept = idle
            .iter()
            .rposition(|kept| kept.0 == address && kept.1 == service);
        let kept = kept.map(|at| idle.remove(at).2);
        drop(idle);
        let config = &self.0.config;
        let open = || Connection::open(address, service, &config.identity, config.timeout);
        let connection = kept.map_or_else(open, Ok);
        let answer = connection.and_then(|mut connection| {
            let answer = connection.call(method, request, timeout)?;
            let mut idle = self.0.idle.lock();
            if idle.len() == MAX_IDLE {
                idle.remove(0);
            }
            idle.push((address.to_owned(), service, connection));
            Ok(answer)
        });
        if answer.is_err() {
            // Servers may have moved, and they close connections that lie idle.
            self.0.located.lock().clear();
            self.0.idle.lock().clear();
        }
        answer.context(format_args!("{method} at {address}"))
    }

    /// Calls the active master, through a failover.
    fn call_master<R: Message + Default>(&self, method: &str, request: &impl Message) -> Result<R> {
        self.retry().run(|| {
            self.call(
                &self.locate(Role::Master)?,
                Service::Master,
                method,
                request,
            )
        })
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cluster").field(&self.0.config).finish()
    }
}
