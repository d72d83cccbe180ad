//! What `hbase-site.xml` and the session say about a cluster.

use std::{env, path::PathBuf, time::Duration};

use howdah_core::{Error, Result, ResultExt, Retry};
use howdah_store::HadoopConf;

use crate::{Properties, properties::setting};

const QUORUM: &str = "hbase.zookeeper.quorum";
pub(crate) const ZSTD_CODEC: &str = "hbase.io.compress.zstd.codec";

#[derive(Debug)]
pub(super) enum Discovery {
    ZooKeeper {
        quorum: String,
        parent: String,
    },
    /// Masters or region servers that answer for the connection registry.
    Registry(Vec<String>),
}

#[derive(Debug)]
pub(super) struct Config {
    pub discovery: Discovery,
    pub user: String,
    pub timeout: Duration,
    pub retry: Retry,
    pub framed_zstd: bool,
    pub work_folder: String,
}

/// The error for work that needs a cluster when none is configured.
pub fn not_configured() -> Error {
    Error::usage("no HBase cluster is configured").remedy(format!(
        "Point HBASE_CONF_DIR at the folder with its hbase-site.xml, or set {QUORUM}"
    ))
}

/// Hadoop's own ZSTD codec, the default, writes bare frames; HBase's codecs add lengths.
pub(crate) fn is_framed_zstd_codec(class: &str) -> bool {
    class.trim().starts_with("org.apache.hadoop.hbase.")
}

impl Config {
    pub fn read(overrides: &Properties) -> Result<Option<Self>> {
        let variable = |name| {
            env::var_os(name)
                .filter(|value| !value.is_empty())
                .map(PathBuf::from)
        };
        let named = variable("HBASE_CONF_DIR");
        let home = variable("HBASE_HOME").map(|home| home.join("conf"));
        let mut usual = home.into_iter().chain([PathBuf::from("/etc/hbase/conf")]);
        let mut site = Properties::new();
        if let Some(folder) = named
            .clone()
            .or_else(|| usual.find(|folder| folder.is_dir()))
        {
            let conf =
                HadoopConf::load_files(&folder, &["hbase-site.xml"]).context("HBASE_CONF_DIR")?;
            site.extend(
                conf.properties()
                    .map(|(key, value)| (key.to_owned(), value)),
            );
        }
        site.extend(overrides.clone());
        // A cluster that the user names beats the site file's, whichever way each is found.
        match (
            discovery(overrides, &site)?.or(discovery(&site, &site)?),
            named,
        ) {
            (Some(discovery), _) => Self::new(discovery, &site).map(Some),
            (None, None) => Ok(None),
            (None, Some(folder)) => Err(Error::usage(format!(
                "{} sets no {QUORUM}",
                folder.join("hbase-site.xml").display()
            ))
            .remedy("Set it there, or unset HBASE_CONF_DIR to work without HBase")),
        }
    }

    fn new(discovery: Discovery, site: &Properties) -> Result<Self> {
        let authentication: Option<String> = setting(site, "hbase.security.authentication")?;
        if let Some(method) = authentication.filter(|method| !method.eq_ignore_ascii_case("simple"))
        {
            return Err(Error::usage(format!(
                "hbase.security.authentication is {method}, and only simple is supported"
            ))
            .remedy(
                "Generate the HFiles without HBASE_CONF_DIR, and load them with HBase's own tool",
            ));
        }
        // The same user as on HDFS, because servers read our files in that name.
        let user = env::var("HADOOP_USER_NAME").or_else(|_| whoami::username());
        let user =
            user.map_err(|_| Error::usage("this user has no name").remedy("Set HADOOP_USER_NAME"))?;
        let retries: Option<u32> = setting(site, "hbase.client.retries.number")?;
        let temporary = setting(site, "hbase.fs.tmp.dir")?;
        Ok(Self {
            discovery,
            timeout: Duration::from_millis(
                setting(site, "hbase.rpc.timeout")?
                    .filter(|ms| *ms > 0)
                    .unwrap_or(60_000),
            ),
            retry: Retry {
                attempts: retries.unwrap_or(11).saturating_add(1),
                first_pause: Duration::from_millis(100),
                longest_pause: Duration::from_secs(10),
            },
            framed_zstd: site
                .get(ZSTD_CODEC)
                .is_some_and(|class| is_framed_zstd_codec(class)),
            work_folder: temporary.unwrap_or_else(|| format!("/user/{user}/hbase-staging")),
            user,
        })
    }
}

/// The cluster that `naming` names, with its ports and paths from `site`.
fn discovery(naming: &Properties, site: &Properties) -> Result<Option<Discovery>> {
    let hosts = |key: &str, port_key: &str, default_port: u16| -> Result<Option<Vec<String>>> {
        let port = setting(site, port_key)?.unwrap_or(default_port);
        let with_port = |host: &str| match host.rsplit_once(':') {
            Some((_, port)) if !port.ends_with(']') => host.to_owned(),
            _ => format!("{host}:{port}"),
        };
        let list: Option<String> = setting(naming, key)?;
        Ok(list.map(|list| {
            list.split([',', ' ', '\n', '\t'])
                .filter(|host| !host.is_empty())
                .map(with_port)
                .collect()
        }))
    };
    let registry = hosts(
        "hbase.client.bootstrap.servers",
        "hbase.regionserver.port",
        16020,
    )?
    .or(hosts("hbase.masters", "hbase.master.port", 16000)?)
    .map(Discovery::Registry);
    let parent = setting(site, "zookeeper.znode.parent")?.unwrap_or("/hbase".to_owned());
    let zookeeper = hosts(
        "hbase.client.zookeeper.quorum",
        "hbase.client.zookeeper.property.clientPort",
        2181,
    )?
    .or(hosts(QUORUM, "hbase.zookeeper.property.clientPort", 2181)?)
    .map(|hosts| Discovery::ZooKeeper {
        quorum: hosts.join(","),
        parent,
    });
    Ok(match site.get("hbase.client.registry.impl") {
        Some(class) if !class.contains("ZK") => registry.or(zookeeper),
        _ => zookeeper.or(registry),
    })
}
