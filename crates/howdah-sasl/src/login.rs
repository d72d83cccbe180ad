//! Who we are, and staying so for longer than a ticket lasts.

use std::{
    env, fmt,
    fs::File,
    process::{Command, Stdio},
    sync::{Arc, OnceLock},
    time::Duration,
};

use howdah_core::{Error, Result, ResultExt};
use parking_lot::Mutex;

use crate::{diagnosis::diagnose, gss::Credential, peer::with_host};

/// A keytab that is always empty, which keeps the library from its default one and so from the KDC.
const NO_KEYTAB: &str = "MEMORY:howdah-none";
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// Someone else may replace the ticket with a shorter one at any time.
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

/// A principal and where its tickets come from. Logins with the same settings share their tickets.
#[derive(Clone)]
pub struct Login(Arc<Shared>);

struct Shared {
    settings: Settings,
    /// The cache in use, which for a keytab is one in this process's memory.
    cache: Option<String>,
    /// Fixed by the first ticket, so that a `kinit` as someone else cannot change a job's user.
    principal: OnceLock<String>,
    /// The library empties a cache before it refills it.
    acquiring: Mutex<()>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Settings {
    principal: Option<String>,
    keytab: Option<String>,
    cache: Option<String>,
}

/// A ticket-granting ticket that is still valid.
#[derive(Clone, Debug)]
pub struct Ticket {
    pub principal: String,
    pub remaining: Duration,
}

impl Login {
    /// With no principal, it is the keytab's first or the cache's. With neither a keytab nor a
    /// cache, tickets come from the default cache. This reads nothing yet.
    pub fn new(principal: Option<&str>, keytab: Option<&str>, cache: Option<&str>) -> Self {
        static LOGINS: Mutex<Vec<Login>> = Mutex::new(Vec::new());
        let given = |text: Option<&str>| {
            text.map(|text| text.trim().to_owned())
                .filter(|text| !text.is_empty())
        };
        let settings = Settings {
            principal: given(principal).map(|name| with_host(&name, own_host)),
            keytab: given(keytab),
            cache: given(cache),
        };
        let mut logins = LOGINS.lock();
        if let Some(login) = logins.iter().find(|login| login.0.settings == settings) {
            return login.clone();
        }
        let cache = match settings.keytab {
            Some(_) => Some(format!("MEMORY:howdah-{}", logins.len())),
            None => settings.cache.clone(),
        };
        let login = Self(Arc::new(Shared {
            settings,
            cache,
            principal: OnceLock::new(),
            acquiring: Mutex::new(()),
        }));
        logins.push(login.clone());
        login
    }

    /// The login that `howdah.kerberos.principal`, `.keytab` and `.cache` describe, if any is set.
    pub fn from_properties(property: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let values = ["principal", "keytab", "cache"].map(|name| {
            property(&format!("howdah.kerberos.{name}")).filter(|value| !value.trim().is_empty())
        });
        let [principal, keytab, cache] = values.each_ref().map(Option::as_deref);
        (values.iter().any(Option::is_some)).then(|| Self::new(principal, keytab, cache))
    }

    /// The login of `HOWDAH_KERBEROS_PRINCIPAL`, `_KEYTAB` and `_CACHE`, else the default cache.
    pub fn from_env() -> Self {
        Self::from_properties(|key| env::var(key.replace('.', "_").to_uppercase()).ok())
            .unwrap_or_else(|| Self::new(None, None, None))
    }

    pub fn keytab(&self) -> Option<&str> {
        self.0.settings.keytab.as_deref()
    }

    /// The cache that holds this login's tickets, unless that is the default one.
    pub fn cache(&self) -> Option<&str> {
        self.0.cache.as_deref()
    }

    /// Logs in, if need be, on behalf of `service`, which a failure names.
    pub fn ticket(&self, service: &str) -> Result<Ticket> {
        let acquired = self.acquire().map_err(|cause| self.failure(service, cause));
        Ok(acquired?.1)
    }

    /// The ticket that the cache holds now. This never asks the KDC.
    pub fn cached_ticket(&self) -> Result<Ticket> {
        Ok(self.acquire_with(Some(NO_KEYTAB))?.1)
    }

    /// The error for a failure to authenticate to `service`, with the remedy for its likely cause.
    pub fn failure(&self, service: &str, cause: Error) -> Error {
        let who = self.principal().unwrap_or("the default principal");
        let source = self.source();
        diagnose(cause, self.keytab().is_some()).context(format_args!(
            "cannot authenticate as {who}, from {source}, to {service}"
        ))
    }

    pub(crate) fn acquire(&self) -> Result<(Credential, Ticket)> {
        // The library's word for a keytab that it cannot open is that it has no suitable keys.
        if let Some(path) = self.keytab().filter(|keytab| !keytab.contains(':')) {
            File::open(path).context("the keytab cannot be opened")?;
        }
        let (credential, ticket) = self.acquire_with(self.keytab())?;
        if self.0.principal.set(ticket.principal.clone()).is_ok() {
            self.keep_renewed()?;
        }
        Ok((credential, ticket))
    }

    fn acquire_with(&self, keytab: Option<&str>) -> Result<(Credential, Ticket)> {
        let _alone = self.0.acquiring.lock();
        let credential = Credential::acquire(self.principal(), keytab, self.cache())?;
        let (principal, remaining) = credential.inquire()?;
        let ticket = Ticket {
            principal,
            remaining,
        };
        Ok((credential, ticket))
    }

    fn principal(&self) -> Option<&str> {
        let known = self.0.principal.get();
        known
            .or(self.0.settings.principal.as_ref())
            .map(String::as_str)
    }

    fn source(&self) -> String {
        let cache = || self.0.cache.clone().or(env::var("KRB5CCNAME").ok());
        match (self.keytab(), cache()) {
            (Some(keytab), _) => format!("the keytab {keytab}"),
            (None, Some(cache)) => format!("the ticket cache {cache}"),
            (None, None) => "the default ticket cache".to_owned(),
        }
    }

    /// Runs `kinit -R` as each ticket nears its end, as Hadoop's own client does.
    ///
    /// With a keytab, the library itself gets a new ticket whenever the old one is half spent.
    fn keep_renewed(&self) -> Result<()> {
        if self.keytab().is_some() || env::var_os("KRB5_CLIENT_KTNAME").is_some() {
            return Ok(());
        }
        let login = self.clone();
        let renew = move || {
            loop {
                let ticket = login.cached_ticket();
                let half = ticket.map_or(LONGEST_PAUSE, |ticket| ticket.remaining / 2);
                std::thread::sleep(half.clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
                if half <= 2 * LONGEST_PAUSE {
                    login.renew();
                }
            }
        };
        let started = std::thread::Builder::new().spawn(renew);
        started.map(drop).context("starting to renew tickets")
    }

    /// A ticket may not be renewable. If it then runs out, the next connection says so.
    fn renew(&self) {
        let _alone = self.0.acquiring.lock();
        let _ = Command::new("kinit")
            .arg("-R")
            .args(self.cache().into_iter().flat_map(|cache| ["-c", cache]))
            .arg("--")
            .args(self.principal())
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status();
    }
}

impl PartialEq for Login {
    fn eq(&self, other: &Self) -> bool {
        self.0.settings == other.0.settings
    }
}

impl Eq for Login {}

impl fmt::Display for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.principal() {
            Some(principal) => write!(f, "{principal}, from {}", self.source()),
            None => f.write_str(&self.source()),
        }
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.settings.fmt(f)
    }
}

/// The user that Hadoop's default rule makes of a principal: `etl` of `etl/edge@EXAMPLE.COM`.
pub fn short_name(principal: &str) -> &str {
    principal.split(['/', '@']).next().unwrap_or(principal)
}

fn own_host() -> String {
    let host = dns_lookup::get_hostname().unwrap_or_else(|_| "localhost".to_owned());
    crate::peer::canonical_host(&host)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_keytab_and_principal_has_one_cache_of_its_own() {
        let cache = |principal| {
            let login = Login::new(Some(principal), Some("/etc/etl.keytab"), Some("/tmp/cc"));
            login.cache().unwrap().to_owned()
        };
        assert!(cache("ann").starts_with("MEMORY:"));
        assert_eq!(cache("ann"), cache(" ann\n"));
        assert_ne!(cache("ann"), cache("bob"));
    }

    #[test]
    fn blank_properties_describe_no_login() {
        assert!(Login::from_properties(|_| Some(" ".to_owned())).is_none());
        let login = Login::from_properties(|key| {
            (key == "howdah.kerberos.cache").then(|| "/run/cc".to_owned())
        });
        assert_eq!(login.unwrap().to_string(), "the ticket cache /run/cc");
    }

    #[test]
    fn a_missing_keytab_is_named_with_the_principal_and_the_service() {
        let login = Login::new(Some("ann@A.TEST"), Some("/no/such.keytab"), None);
        let error = login.ticket("hdfs://a").unwrap_err();
        assert_eq!(error.kind(), howdah_core::Kind::Usage);
        assert!(error.message().starts_with(
            "cannot authenticate as ann@A.TEST, from the keytab /no/such.keytab, to hdfs://a: \
             the keytab cannot be opened"
        ));
    }
}
