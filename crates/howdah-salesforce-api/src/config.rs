//! What a client is told before it logs in.

use std::{fmt, str::FromStr, time::Duration};

use howdah_core::{Error, Result, Retry};

use crate::Credentials;

pub const DEFAULT_LOGIN_URL: &str = "https://login.salesforce.com";

#[derive(Clone, Debug)]
pub struct Config {
    pub login_url: String,
    pub credentials: Credentials,
    /// A wish: login and data calls each take the nearest version that works for them.
    pub api_version: Option<ApiVersion>,
    pub retry: Retry,
    /// How long a connection may stay silent. Salesforce lets a query run for two minutes.
    pub stall_timeout: Duration,
    /// Reads of more rows than this use the Bulk API, whose smallest job takes many seconds.
    pub bulk_threshold: u64,
    /// The share of the org's daily calls that is left for its other integrations.
    pub quota_reserve: f64,
}

impl Config {
    pub fn new(login_url: impl Into<String>, credentials: Credentials) -> Self {
        Self {
            login_url: login_url.into(),
            credentials,
            api_version: None,
            retry: Retry::default(),
            stall_timeout: Duration::from_secs(150),
            bulk_threshold: 20_000,
            quota_reserve: 0.05,
        }
    }
}

/// A version of Salesforce's APIs, such as 68.0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ApiVersion(pub u32);

impl ApiVersion {
    pub(crate) const FIRST_SOAP_LOGIN: Self = Self(31);
    pub(crate) const FIRST_BULK_QUERY: Self = Self(47);
    pub(crate) const FIRST_RESULT_PAGES: Self = Self(58);
    pub(crate) const LAST_SOAP_LOGIN: Self = Self(64);
    /// Later versions are used only on request, so that a release cannot change a schema overnight.
    const NEWEST_KNOWN: Self = Self(68);

    /// Chooses the version for data calls among those that the org offers.
    ///
    /// A pinned version goes with a WSDL of its time, so it is raised no further than Bulk needs.
    pub(crate) fn settle(pinned: Option<Self>, offered: &[Self]) -> Result<Self> {
        let offered = || offered.iter().copied();
        let oldest_from = |floor: Self| offered().filter(|version| *version >= floor).min();
        let chosen = match pinned {
            Some(pinned) => oldest_from(pinned.max(Self::FIRST_BULK_QUERY)).or(oldest_from(pinned)),
            None => offered()
                .filter(|version| *version <= Self::NEWEST_KNOWN)
                .max()
                .or(offered().min()),
        };
        chosen.ok_or_else(|| match offered().max() {
            Some(newest) => Error::usage(format!("this org's newest API version is {newest}"))
                .remedy("Ask for that one or an older one, or leave the version out"),
            None => Error::failed("the org offers no API version"),
        })
    }
}

impl FromStr for ApiVersion {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let number = text.trim().trim_start_matches(['v', 'V']);
        let major = number.strip_suffix(".0").unwrap_or(number);
        major.parse().map(Self).map_err(|_| {
            Error::usage(format!("{text:?} is not an API version")).remedy("Write it like 64.0")
        })
    }
}

impl fmt::Display for ApiVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.0", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_versions_as_people_write_them() {
        for text in ["37", "37.0", "v37.0", " V37 "] {
            assert_eq!(text.parse(), Ok(ApiVersion(37)));
        }
        assert!("37.5".parse::<ApiVersion>().is_err());
    }

    #[test]
    fn settles_on_the_nearest_version_that_works() {
        let offered: Vec<_> = (41..=70).map(ApiVersion).collect();
        let settle = |pinned: Option<u32>| {
            ApiVersion::settle(pinned.map(ApiVersion), &offered).map(|version| version.0)
        };
        assert_eq!(settle(None), Ok(68));
        assert_eq!(settle(Some(27)), Ok(47));
        assert_eq!(settle(Some(55)), Ok(55));
        assert_eq!(settle(Some(70)), Ok(70));
        assert!(settle(Some(71)).unwrap_err().message().contains("70.0"));
    }
}
