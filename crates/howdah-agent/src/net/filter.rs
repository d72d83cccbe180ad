//! The avro source's `ipFilterRules`.

use std::{cell::LazyCell, net::IpAddr};

use fancy_regex::Regex;
use howdah_core::{Error, Result};

use crate::{Settings, java};

/// The first rule that matches decides. As in Flume, a client that none matches is let in.
pub(crate) struct IpFilter(Vec<Rule>);

struct Rule {
    allows: bool,
    by_name: bool,
    /// `None` for `localhost`.
    pattern: Option<Regex>,
}

impl IpFilter {
    pub fn configure(settings: &Settings) -> Self {
        if !settings.flag("ipFilter", false) {
            if settings.text("ipFilterRules").is_some() {
                settings.note("ipFilterRules", "has no effect unless ipFilter = true");
            }
            return Self(Vec::new());
        }
        let rules = settings.required("ipFilterRules");
        let rules = rules
            .split(',')
            .map(str::trim)
            .filter(|rule| !rule.is_empty());
        Self(
            rules
                .filter_map(|it| settings.accept("ipFilterRules", Rule::parse(it)))
                .collect(),
        )
    }

    pub fn allows(&self, client: IpAddr) -> bool {
        let client = client.to_canonical();
        let (address, name) = (client.to_string(), LazyCell::new(|| confirmed_name(client)));
        let matches = |rule: &&Rule| match &rule.pattern {
            None => client.is_loopback() || client == *java::local_host::ADDRESS,
            Some(pattern) if rule.by_name => pattern
                .is_match(name.as_ref().unwrap_or(&address))
                .unwrap_or(false),
            Some(pattern) => pattern.is_match(&address).unwrap_or(false),
        };
        self.0.iter().find(matches).is_none_or(|rule| rule.allows)
    }
}

/// Whoever owns an address can give it any name, so the name must lead back to the address.
fn confirmed_name(client: IpAddr) -> Option<String> {
    let name = dns_lookup::lookup_addr(&client).ok()?;
    let confirmed = dns_lookup::lookup_host(&name).ok()?.any(|it| it == client);
    confirmed.then_some(name)
}

impl Rule {
    fn parse(text: &str) -> Result<Self> {
        let parts: Vec<&str> = text.splitn(3, ':').collect();
        let [
            verdict @ ("allow" | "deny"),
            subject @ ("ip" | "name"),
            glob,
        ] = parts[..]
        else {
            return Err(Error::usage(format!("`{text}` is no rule"))
                .remedy("Write one such as allow:ip:10.*"));
        };
        let pattern = glob
            .replace('.', "\\.")
            .replace('*', ".*")
            .replace('?', ".");
        Ok(Self {
            allows: verdict == "allow",
            by_name: subject == "name",
            pattern: (glob != "localhost")
                .then(|| java::regex(&pattern, true))
                .transpose()?,
        })
    }
}
