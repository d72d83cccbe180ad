//! What `howdah doctor` asks of a cluster.

use howdah_core::{Result, ResultExt};

use super::{Cluster, config::Discovery, discovery::Role, scanner::Scanner};
use crate::{
    TableName,
    rpc::{Identity, proto},
};

impl Cluster {
    /// The settings in force, each with a label. This contacts nothing.
    pub fn settings(&self) -> Vec<(&'static str, String)> {
        let config = &self.0.config;
        let mut lines = Vec::new();
        lines.extend(
            config
                .folder
                .iter()
                .map(|it| ("folder", it.display().to_string())),
        );
        lines.push(match &config.discovery {
            Discovery::ZooKeeper { servers, parent } => (
                "ZooKeeper",
                format!("{}, under {parent}", servers.join(",")),
            ),
            Discovery::Registry(servers) => ("registry", servers.join(",")),
        });
        match &config.identity {
            Identity::Simple(user) => lines.push(("authentication", format!("simple, as {user}"))),
            Identity::Kerberos(kerberos) => lines.extend([
                ("authentication", format!("Kerberos, {}", kerberos.login)),
                ("server principal", kerberos.region_server.clone()),
                (
                    "protection",
                    howdah_sasl::Protection::list(&kerberos.protections),
                ),
            ]),
        }
        lines
    }

    /// Finds the active master and makes a call to it. Returns our user and its address.
    pub fn check_login(&self) -> Result<(String, String)> {
        self.call_master::<proto::Empty>("IsMasterRunning", &proto::Empty {})?;
        Ok((self.user()?, self.locate(Role::Master)?))
    }

    /// How many regions the table has.
    pub fn check_table(&self, name: &TableName) -> Result<usize> {
        self.check_enabled(name)?;
        Ok(self.region_starts(name)?.len())
    }

    /// Reads the first row, and returns whether there is one.
    pub fn check_read(&self, name: &TableName) -> Result<bool> {
        let scan = proto::Scan {
            include_start: true,
            ..proto::Scan::default()
        };
        let mut scanner = Scanner::new(self, Some(name), scan, self.retry());
        while let Some(rows) = scanner.next_rows(1).context(name)? {
            if !rows.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Begins and ends a bulk load of nothing, which takes the same permission as a real one.
    pub fn check_load(&self, name: &TableName) -> Result<()> {
        self.retry().run(|| {
            let regions = self.regions(name)?;
            let token = self.prepare_load(name, &regions[0])?;
            self.clean_up_load(&regions[0], &token)
        })
    }
}
