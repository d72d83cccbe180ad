//! What `hbase-site.xml` and the session say about a cluster.

use std::{
    env,
    path::{Path, PathBuf},
    time::Duration,
};

use howdah_core::{Error, Result, Retry};
use howdah_sasl::{Login, Protection, asks_for_kerberos};
use howdah_store::HadoopConf;

use crate::{
    Properties,
    properties::{setting, switch},
    rpc::{Identity, Kerberos},
};

const QUORUM: &str = "hbase.zookeeper.quorum";
pub(crate) const ZSTD_CODEC: &str = "hbase.io.compress.zstd.codec";

#[derive(Debug)]
pub(super) enum Discovery {
    ZooKeeper {
        servers: Vec<String>,
        parent: String,
    },
    /// Masters or region servers that answer for the connection registry.
    Registry(Vec<String>),
}

#[derive(Debug)]
pub(super) struct Config {
    pub folder: Option<PathBuf>,
    pub discovery: Discovery,
    pub identity: Identity,
    /// `None` to read ZooKeeper as anyone may.
    pub zookeeper_login: Option<Login>,
    pub zookeeper_principal: String,
    pub timeout: Duration,
    pub retry: Retry,
    pub framed_zstd: bool,
    pub work_folder: Option<String>,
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
        let conf = HadoopConf::find("HBASE", "conf", &["hbase-site.xml"])?;
        let mut site = conf.to_map();
        let folder = conf.folder().map(Path::to_owned);
        let named = folder
            .clone()
            .filter(|_| env::var_os("HBASE_CONF_DIR").is_some_and(|name| !name.is_empty()));
        site.extend(overrides.clone());
        // A cluster that the user names beats the site file's, whichever way each is found.
        match (
            discovery(overrides, &site)?.or(discovery(&site, &site)?),
            named,
        ) {
            (Some(discovery), _) => Self::new(folder, discovery, &site).map(Some),
            (None, None) => Ok(None),
            (None, Some(folder)) => Err(Error::usage(format!(
                "{} sets no {QUORUM}",
                folder.join("hbase-site.xml").display()
            ))
            .remedy("Set it there, or unset HBASE_CONF_DIR to work without HBase")),
        }
    }

    fn new(folder: Option<PathBuf>, discovery: Discovery, site: &Properties) -> Result<Self> {
        let identity = identity(site)?;
        let wants_sasl = switch(site, "zookeeper.sasl.client")?;
        let zookeeper_login = match (&identity, wants_sasl) {
            (Identity::Kerberos(kerberos), None | Some(true)) => Some(kerberos.login.clone()),
            (Identity::Simple(_), Some(true)) => Some(login(site)?),
            _ => None,
        };
        let service: Option<String> = setting(site, "zookeeper.sasl.client.username")?;
        let zookeeper_principal = setting(site, "zookeeper.server.principal")?
            .unwrap_or_else(|| format!("{}/_HOST", service.as_deref().unwrap_or("zookeeper")));
        let retries: Option<u32> = setting(site, "hbase.client.retries.number")?;
        Ok(Self {
            folder,
            discovery,
            identity,
            zookeeper_login,
            zookeeper_principal,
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
            work_folder: setting(site, "hbase.fs.tmp.dir")?,
        })
    }
}

fn identity(site: &Properties) -> Result<Identity> {
    const METHOD: &str = "hbase.security.authentication";
    const PROTECTION: &str = "hbase.rpc.protection";
    let text = |key: &str| site.get(key).map(String::as_str);
    if switch(site, "hbase.client.netty.tls.enabled")? == Some(true) {
        return Err(Error::usage(
            "hbase.client.netty.tls.enabled is true, and HBase over TLS is not supported",
        )
        .remedy(
            "If the servers also take SASL, set it to false and hbase.rpc.protection to privacy",
        ));
    }
    if !asks_for_kerberos(METHOD, text(METHOD))? {
        // The same user as on HDFS, because servers read our files in that name.
        let user = env::var("HADOOP_USER_NAME").or_else(|_| whoami::username());
        let nameless = |_| Error::usage("this user has no name").remedy("Set HADOOP_USER_NAME");
        return user.map(Identity::Simple).map_err(nameless);
    }
    let master: Option<String> = setting(site, "hbase.master.kerberos.principal")?;
    let region_server: Option<String> = setting(site, "hbase.regionserver.kerberos.principal")?;
    let either = master.clone().or(region_server.clone());
    let either = either.unwrap_or("hbase/_HOST".to_owned());
    Ok(Identity::Kerberos(Kerberos {
        login: login(site)?,
        master: master.unwrap_or(either.clone()),
        region_server: region_server.unwrap_or(either),
        protections: Protection::accepted(PROTECTION, text(PROTECTION))?,
    }))
}

/// HBase's own login if it has one, else that of Hadoop's configuration.
fn login(site: &Properties) -> Result<Login> {
    let text = |key: &str| setting::<String>(site, key).ok().flatten();
    let from_keytab = |keytab: String| {
        let principal = text("hbase.client.keytab.principal");
        Login::new(principal.as_deref(), Some(&keytab), None)
    };
    match Login::from_properties(text).or(text("hbase.client.keytab.file").map(from_keytab)) {
        Some(login) => Ok(login),
        None => Ok(HadoopConf::from_env()?.login()),
    }
}

/// The cluster that `naming` names, with its ports and paths from `site`.
fn discovery(naming: &Properties, site: &Properties) -> Result<Option<Discovery>> {
    let hosts = |key: &str, port_key: &str, default_port: u16| -> Result<Option<Vec<String>>> {
        let port = setting(site, port_key)?.unwrap_or(default_port);
        let with_port = |host: &str| match host.rsplit_once(':') {
            Some((_, port)) if !port.ends_with(']') => host.to_owned(),
            _ => {
                let (host, root) = host.split_at(host.find('/').unwrap_or(host.len()));
                format!("{host}:{port}{root}")
            }
        };
        let list: Option<String> = setting(naming, key)?;
        Ok(list.map(|list| {
            list.split(|letter: char| letter == ',' || letter.is_whitespace())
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
    .map(|hosts| zookeeper(hosts, &parent));
    Ok(match site.get("hbase.client.registry.impl") {
        Some(class) if !class.contains("ZK") => registry.or(zookeeper),
        _ => zookeeper.or(registry),
    })
}

/// The last server may be followed by a path, below which all others lie: `a:2181,b:2181/prod`.
fn zookeeper(mut servers: Vec<String>, parent: &str) -> Discovery {
    let root = servers
        .last_mut()
        .and_then(|last| Some(last.split_off(last.find('/')?)));
    let names = [root.as_deref().unwrap_or_default(), parent].map(|path| path.trim_matches('/'));
    let parent = names
        .iter()
        .filter(|name| !name.is_empty())
        .map(|name| format!("/{name}"));
    Discovery::ZooKeeper {
        servers,
        parent: parent.collect(),
    }
}
