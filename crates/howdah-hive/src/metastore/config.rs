//! What `hive-site.xml` and the command line say about a metastore.

use std::{env, time::Duration};

use howdah_core::{Error, Result};
use howdah_sasl::Login;
use howdah_store::HadoopConf;
use serde::{Deserialize, Serialize};

use crate::{Properties, home::folder_in};

/// The setting that names the metastore. An empty value asks for the embedded catalogue.
pub const URIS: &str = "hive.metastore.uris";
/// The metastore has no setting of its own for this.
pub const PROTECTION: &str = "hadoop.rpc.protection";
const DEFAULT_PORT: u16 = 9083;

/// Ways of talking that the server would not answer in the plain one.
const UNSUPPORTED: [&str; 3] = [
    "use.SSL",
    "thrift.framed.transport.enabled",
    "thrift.compact.protocol.enabled",
];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Config {
    /// `host:port` of each server, in the order in which they are tried.
    pub addresses: Vec<String>,
    pub user: String,
    pub timeout: Duration,
    pub attempts: u32,
    pub kerberos: Option<Kerberos>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kerberos {
    /// It does not travel to a worker, which asks the metastore nothing.
    #[serde(skip, default = "Login::from_env")]
    pub login: Login,
    pub server: String,
    pub protection: Option<String>,
}

impl Config {
    /// `None` when no metastore is configured.
    pub fn read(overrides: &Properties) -> Result<Option<Self>> {
        let given = overrides.get(URIS);
        if given.is_some_and(|uris| uris.trim().is_empty()) {
            return Ok(None);
        }
        let conf = HadoopConf::find("HIVE", "conf", &["hive-site.xml", "metastore-site.xml"])?;
        let named = folder_in("HIVE_CONF_DIR");
        let mut site = conf.to_map();
        site.extend(overrides.clone());
        let uris = [URIS, "metastore.thrift.uris"].map(|key| site.get(key));
        match (
            uris.into_iter().flatten().find(|uris| !uris.is_empty()),
            named,
        ) {
            (Some(uris), _) => Self::new(uris, &site).map(Some),
            (None, Some(folder)) if site.contains_key("javax.jdo.option.ConnectionURL") => {
                Err(Error::usage(format!(
                    "{} names the metastore's database, and no {URIS}",
                    folder.display()
                ))
                .remedy("Add --metastore thrift://HOST:9083, or --metastore embedded"))
            }
            (None, _) => Ok(None),
        }
    }

    fn new(uris: &str, site: &Properties) -> Result<Self> {
        // Hive 3 added a second spelling of each setting.
        let setting = |name: &str| {
            let keys = [
                format!("hive.metastore.{name}"),
                format!("metastore.{name}"),
            ];
            keys.iter()
                .find_map(|key| site.get(key))
                .map(|value| value.trim())
        };
        let is_on = |name: &&str| setting(name).is_some_and(|on| on.eq_ignore_ascii_case("true"));
        if let Some(name) = UNSUPPORTED.into_iter().find(is_on) {
            return Err(Error::usage(format!(
                "hive.metastore.{name} is true, which is not supported"
            ))
            .remedy("Add --metastore embedded, and declare the tables over their folders"));
        }
        let kerberos = is_on(&"sasl.enabled").then(|| -> Result<_> {
            let hadoop = HadoopConf::from_env()?;
            let server = setting("kerberos.principal").unwrap_or("hive/_HOST");
            Ok(Kerberos {
                login: Login::from_properties(|key| site.get(key).cloned())
                    .unwrap_or_else(|| hadoop.login()),
                server: server.to_owned(),
                protection: site.get(PROTECTION).cloned().or(hadoop.get(PROTECTION)?),
            })
        });
        let invalid = |name| Error::usage(format!("hive.metastore.{name} is not valid"));
        let (timeout, attempts) = ("client.socket.timeout", "connect.retries");
        let user = env::var("HADOOP_USER_NAME").or_else(|_| whoami::username());
        let uris = uris.split(',').map(str::trim).filter(|uri| !uri.is_empty());
        Ok(Self {
            addresses: uris.map(address).collect::<Result<_>>()?,
            user: user.map_err(|_| Error::usage("no user name").remedy("Set HADOOP_USER_NAME"))?,
            timeout: duration(setting(timeout).unwrap_or("600")).ok_or_else(|| invalid(timeout))?,
            attempts: (setting(attempts).unwrap_or("3").parse()).map_err(|_| invalid(attempts))?,
            kerberos: kerberos.transpose()?,
        })
    }
}

fn address(uri: &str) -> Result<String> {
    let authority = match uri.split_once("://") {
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("thrift") => rest.trim_end_matches('/'),
        _ => uri,
    };
    // The text is not shown, as a database's URL may hold a password.
    let refuse =
        || Error::usage("the metastore's address is not valid").remedy("Write thrift://HOST:9083");
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !port.ends_with(']') => (host, port.parse().map_err(|_| refuse())?),
        _ => (authority, DEFAULT_PORT),
    };
    match host.is_empty() || host.contains(['/', '@', ' ']) {
        true => Err(refuse()),
        false => Ok(format!("{host}:{port}")),
    }
}

/// A bare number counts seconds.
fn duration(text: &str) -> Option<Duration> {
    let seconds = text.parse().ok().map(Duration::from_secs);
    seconds.or_else(|| text.parse::<jiff::SignedDuration>().ok()?.try_into().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_and_timeouts_are_read_as_people_write_them() {
        let site = Properties::from([("metastore.client.socket.timeout".into(), "5m".into())]);
        let config = Config::new(" THRIFT://a:1/ ,\n b, thrift://[::1],", &site).unwrap();
        assert_eq!(config.addresses, ["a:1", "b:9083", "[::1]:9083"]);
        assert_eq!(config.timeout, Duration::from_secs(300));
        for wrong in [
            "http://a:1",
            "jdbc:hive2://a:10000",
            "thrift://u:secret@a:1",
        ] {
            let error = Config::new(wrong, &site).unwrap_err().to_string();
            assert!(error.contains("thrift://HOST:9083") && !error.contains("secret"));
        }
    }
}
