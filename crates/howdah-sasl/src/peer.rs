//! The server: reaching it, the name that it must prove, and the protection that it must give.

use std::{
    fmt, io,
    net::{IpAddr, TcpStream, ToSocketAddrs},
    time::Duration,
};

use howdah_core::{Error, Kind, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// What SASL does for the traffic. The numbers are its bits in RFC 4752.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    /// Nothing, once both ends have proved who they are.
    Authentication = 1,
    Integrity = 2,
    Privacy = 4,
}

impl Protection {
    /// The strongest first.
    pub const ANY: [Self; 3] = [Self::Privacy, Self::Integrity, Self::Authentication];

    /// The levels that a setting such as `hadoop.rpc.protection` accepts, the preferred one first.
    pub fn accepted(key: &str, value: Option<&str>) -> Result<Vec<Self>> {
        let words = value.unwrap_or_default().split(',').map(str::trim);
        let levels = words.filter(|word| !word.is_empty()).map(|word| {
            let named = |level: &Self| level.to_string().eq_ignore_ascii_case(word);
            Self::ANY.into_iter().find(named).ok_or_else(|| {
                Error::usage(format!("{key} has the unknown level `{word}`"))
                    .remedy("Write authentication, integrity or privacy")
            })
        });
        let levels = levels.collect::<Result<Vec<_>>>()?;
        Ok(match levels.is_empty() {
            true => Self::ANY.to_vec(),
            false => levels,
        })
    }

    /// `privacy or integrity`.
    pub fn list(levels: &[Self]) -> String {
        let names: Vec<_> = levels.iter().map(Self::to_string).collect();
        names.join(" or ")
    }
}

/// Whether a setting such as `hbase.security.authentication` asks for Kerberos.
pub fn asks_for_kerberos(key: &str, value: Option<&str>) -> Result<bool> {
    match value.unwrap_or_default().trim().to_lowercase().as_str() {
        "" | "simple" => Ok(false),
        "kerberos" => Ok(true),
        other => {
            Err(Error::usage(format!("{key} is `{other}`")).remedy("Write simple or kerberos"))
        }
    }
}

impl fmt::Display for Protection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Authentication => "authentication",
            Self::Integrity => "integrity",
            Self::Privacy => "privacy",
        })
    }
}

/// A server as the configuration describes it.
#[derive(Clone, Copy, Debug)]
pub struct Peer<'a> {
    /// `host:port`.
    pub address: &'a str,
    /// `_HOST` stands for the server's host name, and a missing realm for the client's.
    pub principal: &'a str,
    pub protections: &'a [Protection],
}

impl Peer<'_> {
    /// The principal with its host filled in.
    pub fn principal_on_host(&self) -> String {
        let host = self.address.rsplit_once(':');
        let host = host.map_or(self.address, |(host, _)| host);
        with_host(self.principal, || {
            canonical_host(host.trim_matches(['[', ']']))
        })
    }
}

/// Connects to the first of a host's addresses that answers.
///
/// Reads and writes have the timeout, unless it is zero.
pub fn connect(address: &str, timeout: Duration) -> io::Result<TcpStream> {
    let mut socket = Err(io::Error::other("the host has no address"));
    for candidate in address.to_socket_addrs()? {
        socket = socket.or_else(|_| TcpStream::connect_timeout(&candidate, CONNECT_TIMEOUT));
    }
    let socket = socket?;
    socket.set_nodelay(true)?;
    let timeout = Some(timeout).filter(|timeout| !timeout.is_zero());
    socket.set_read_timeout(timeout)?;
    socket.set_write_timeout(timeout)?;
    Ok(socket)
}

/// What the first of some equal servers answers. Otherwise a failure that retrying will not cure,
/// so that a server which is down does not hide why another refused.
pub fn first_answer<T>(servers: &[String], ask: impl Fn(&str) -> Result<T>) -> Result<T> {
    let mut failure: Option<Error> = None;
    for server in servers {
        match ask(server) {
            Ok(answer) => return Ok(answer),
            Err(error) => {
                failure = failure
                    .filter(|first| first.kind() != Kind::Retryable)
                    .or(Some(error));
            }
        }
    }
    Err(failure.unwrap_or_else(|| Error::usage("the list of servers is empty")))
}

pub(crate) fn with_host(principal: &str, host: impl FnOnce() -> String) -> String {
    match principal.split_once("/_HOST") {
        Some((service, realm)) if realm.is_empty() || realm.starts_with('@') => {
            format!("{service}/{}{realm}", host().to_lowercase())
        }
        _ => principal.to_owned(),
    }
}

/// The name that Java gives a host: that of its address, if that name leads back to the address.
pub(crate) fn canonical_host(host: &str) -> String {
    let addresses = |host: &str| -> Vec<IpAddr> {
        let found = (host, 0).to_socket_addrs().into_iter().flatten();
        found.map(|address| address.ip()).collect()
    };
    // Java prefers IPv4.
    let address = addresses(host).into_iter().min_by_key(IpAddr::is_ipv6);
    let confirmed = address.and_then(|address| {
        let name = dns_lookup::lookup_addr(&address).ok()?;
        (name.parse::<IpAddr>().is_err() && addresses(&name).contains(&address)).then_some(name)
    });
    let name = confirmed.as_deref().unwrap_or(host);
    name.trim_end_matches('.').to_owned()
}

#[cfg(test)]
mod tests {
    use super::{Protection::*, *};

    #[test]
    fn reads_levels_as_people_write_them() {
        let accepted = |value| Protection::accepted("key", value);
        assert_eq!(
            accepted(Some(" INTEGRITY,\n privacy,")).unwrap(),
            [Integrity, Privacy]
        );
        assert_eq!(accepted(None).unwrap(), Protection::ANY);
        let error = accepted(Some("privacy,auth-conf")).unwrap_err();
        assert_eq!(error.message(), "key has the unknown level `auth-conf`");
    }

    #[test]
    fn a_server_that_is_down_does_not_hide_a_refusal() {
        let ask = |server: &str| match server {
            "up" => Ok(1),
            "down" => Err(Error::retryable("down")),
            _ => Err(Error::usage("refused")),
        };
        let of = |servers: [&str; 3]| first_answer(&servers.map(str::to_owned), ask);
        assert_eq!(of(["down", "strict", "up"]), Ok(1));
        assert_eq!(of(["down", "strict", "down"]), Err(Error::usage("refused")));
    }

    #[test]
    fn fills_in_only_a_whole_host() {
        let filled = |principal| with_host(principal, || "Edge.Example".to_owned());
        assert_eq!(filled("nn/_HOST@A.TEST"), "nn/edge.example@A.TEST");
        assert_eq!(filled("nn/_HOST"), "nn/edge.example");
        assert_eq!(filled("nn/_HOSTS@A.TEST"), "nn/_HOSTS@A.TEST");
    }
}
