//! Which configuration each HDFS cluster has.

use std::{collections::BTreeMap, env};

use howdah_core::{Result, ResultExt};
use serde::{Deserialize, Serialize};

use crate::HadoopConf;

/// More folders like `HADOOP_CONF_DIR`, for other clusters, separated as in `PATH`.
pub const EXTRA_FOLDERS: &str = "HOWDAH_EXTRA_CONF_DIRS";

/// What a client needs of a cluster's configuration. None of these holds a secret.
const CLIENT_KEYS: [&str; 14] = [
    "dfs.block.size",
    "dfs.blocksize",
    "dfs.client.",
    "dfs.data.transfer.protection",
    "dfs.ha.namenodes.",
    "dfs.namenode.kerberos.principal",
    "dfs.namenode.rpc-address",
    "dfs.replication",
    "dfs.umaskmode",
    "fs.permissions.umask-mode",
    "hadoop.rpc.protection",
    "hadoop.security.authentication",
    "hadoop.security.token.service.use_ip",
    "ipc.client.",
];

pub(crate) fn extra_confs() -> Result<Vec<HadoopConf>> {
    let list = env::var_os(EXTRA_FOLDERS).unwrap_or_default();
    let folders = env::split_paths(&list).filter(|folder| !folder.as_os_str().is_empty());
    let confs = folders.map(|folder| HadoopConf::load(&folder).context(EXTRA_FOLDERS));
    confs.collect()
}

/// The configuration whose own cluster a URI's authority is, else the first that mentions it.
pub(crate) fn conf_of<'a>(
    authority: &str,
    confs: impl Iterator<Item = &'a HadoopConf>,
) -> Result<Option<&'a HadoopConf>> {
    let is_it = |address: &str| {
        let address = address.split_once("://").map_or(address, |(_, rest)| rest);
        let address = address.trim_end_matches('/');
        let host = address.rsplit_once(':').map(|(host, _)| host);
        [Some(address), host]
            .into_iter()
            .flatten()
            .any(|name| name.eq_ignore_ascii_case(authority))
    };
    let mut mentioning = None;
    for conf in confs {
        let default = conf.default_fs()?.unwrap_or_default();
        let own_service = default.trim_start_matches("hdfs://").trim_end_matches('/');
        let own_namenodes = format!("dfs.namenode.rpc-address.{own_service}.");
        if is_it(&default) {
            return Ok(Some(conf));
        }
        for (key, value) in conf.properties() {
            let is_namenode = key.starts_with("dfs.namenode.rpc-address") && is_it(&value);
            if is_namenode && key.starts_with(&own_namenodes) {
                return Ok(Some(conf));
            }
            let service = ["dfs.ha.namenodes.", "dfs.namenode.rpc-address."]
                .iter()
                .find_map(|prefix| key.strip_prefix(prefix));
            if is_namenode || service == Some(authority) {
                mentioning = mentioning.or(Some(conf));
            }
        }
    }
    Ok(mentioning)
}

/// The client settings of some clusters, for a process that has no configuration folder.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterSettings(BTreeMap<String, BTreeMap<String, String>>);

impl ClusterSettings {
    pub(crate) fn add(&mut self, uri: &str, conf: &HadoopConf) {
        let is_needed = |key: &str| CLIENT_KEYS.iter().any(|start| key.starts_with(start));
        let needed = conf.properties().filter(|(key, _)| is_needed(key));
        let needed = needed.map(|(key, value)| (key.to_owned(), value));
        self.0.insert(uri.to_owned(), needed.collect());
    }

    pub(crate) fn into_confs(self) -> Vec<HadoopConf> {
        let conf = |(uri, settings): (String, BTreeMap<String, String>)| {
            let mut conf = HadoopConf::default();
            conf.set("fs.defaultFS", &uri);
            settings
                .iter()
                .for_each(|(key, value)| conf.set(key, value));
            conf
        };
        self.0.into_iter().map(conf).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn conf(settings: &[(&str, &str)]) -> HadoopConf {
        let mut conf = HadoopConf::default();
        settings
            .iter()
            .for_each(|(key, value)| conf.set(key, value));
        conf
    }

    #[test]
    fn a_clusters_own_folder_beats_one_that_mentions_it() {
        let confs = [
            conf(&[
                ("fs.defaultFS", "hdfs://main:8020"),
                ("dfs.ha.namenodes.backup", "a"),
                ("dfs.namenode.rpc-address.backup.a", "nn1:8020"),
                ("dfs.ha.namenodes.third", "a"),
            ]),
            conf(&[
                ("fs.defaultFS", "hdfs://backup/"),
                ("dfs.namenode.rpc-address.backup.a", "nn1:8020"),
            ]),
        ];
        let chosen = |authority| {
            let chosen = conf_of(authority, confs.iter()).unwrap()?;
            confs.iter().position(|conf| std::ptr::eq(conf, chosen))
        };
        assert_eq!(["main", "MAIN:8020", "third"].map(chosen), [Some(0); 3]);
        assert_eq!(["backup", "nn1", "nn1:8020"].map(chosen), [Some(1); 3]);
        assert_eq!(["main:9000", "other"].map(chosen), [None; 2]);
    }

    #[test]
    fn a_worker_gets_the_client_settings_and_no_secret() {
        let mut settings = ClusterSettings::default();
        let own = conf(&[
            ("dfs.ha.namenodes.lake", "a"),
            ("fs.s3a.secret.key", "hunter2"),
            ("howdah.kerberos.keytab", "/etc/etl.keytab"),
        ]);
        settings.add("hdfs://lake", &own);
        let given = settings.into_confs();
        let found = conf_of("lake", given.iter()).unwrap().unwrap();
        assert_eq!(
            found.to_map().into_keys().collect::<Vec<_>>(),
            ["dfs.ha.namenodes.lake", "fs.defaultFS"]
        );
    }
}
