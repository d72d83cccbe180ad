//! Where BigQuery is, and what both transports share.

use std::{
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use howdah_core::{Error, ExposeSecret, Kind, Result, ResultExt, Secret};
use parking_lot::Mutex;
use reqwest::header::HeaderValue;
use url::{Host, Url};

use crate::{Cause, Credentials, Failure};

pub(crate) const USER_AGENT: &str = concat!("howdah/", env!("CARGO_PKG_VERSION"));

/// How to reach BigQuery.
#[derive(Clone, Debug)]
pub struct Options {
    /// Another server than Google's, such as `http://127.0.0.1:9050`.
    pub endpoint: Option<String>,
    /// The same for gRPC. It defaults to `endpoint`.
    pub grpc_endpoint: Option<String>,
    /// `None` is [`Credentials::find`] in this process's environment.
    pub credentials: Option<Credentials>,
    pub connect_timeout: Duration,
    /// The longest wait for one reply.
    pub read_timeout: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            endpoint: None,
            grpc_endpoint: None,
            credentials: None,
            connect_timeout: Duration::from_secs(10),
            read_timeout: Duration::from_secs(60),
        }
    }
}

/// A way to BigQuery. Clones share its token and connections. No call retries.
#[derive(Clone)]
pub struct Client(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub rest: Url,
    pub grpc: Url,
    pub http: Http,
    /// Built when it is first needed, since loading certificates is slow.
    pub grpc_endpoint: OnceLock<Result<tonic::transport::Endpoint>>,
    credentials: Credentials,
    login: Mutex<Login>,
}

#[derive(Default)]
struct Login {
    /// With the time at which to renew it.
    token: Option<(Secret, Instant)>,
    /// The latest, and when it came.
    failure: Option<(Error, Instant)>,
}

impl Client {
    /// Checks the options, and opens no connection.
    pub fn new(options: &Options) -> Result<Self> {
        let endpoint = options.endpoint.as_deref();
        let credentials = match &options.credentials {
            Some(credentials) => credentials.clone(),
            None => Credentials::find(endpoint, |name| std::env::var(name).ok())?,
        };
        let server = |chosen: Option<&str>, google| {
            let url = parse_url(chosen.unwrap_or(google))?;
            match credentials.is_anonymous() {
                true => Ok(url),
                false => require_private(&url).map(|()| url),
            }
        };
        let grpc_endpoint = options.grpc_endpoint.as_deref().or(endpoint);
        Ok(Self(Arc::new(Shared {
            rest: server(endpoint, "https://bigquery.googleapis.com").context("the endpoint")?,
            grpc: server(grpc_endpoint, "https://bigquerystorage.googleapis.com")
                .context("the gRPC endpoint")?,
            http: Http {
                connect_timeout: options.connect_timeout,
                read_timeout: options.read_timeout,
                pools: Default::default(),
            },
            grpc_endpoint: OnceLock::new(),
            credentials,
            login: Mutex::default(),
        })))
    }

    /// The value of the `Authorization` header, if there is one to send.
    pub(crate) fn authorization(&self) -> Result<Option<HeaderValue>> {
        let asked = Instant::now();
        let Login { token, failure } = &mut *self.0.login.lock();
        // Those who waited behind a login that failed would otherwise each time out in turn.
        if let Some((error, _)) = failure.as_ref().filter(|(_, at)| *at > asked) {
            return Err(error.clone());
        }
        if token.as_ref().is_none_or(|(_, due)| *due <= Instant::now()) {
            let fresh = self.0.credentials.token(&self.0.http);
            let fresh =
                fresh.inspect_err(|error| *failure = Some((error.clone(), Instant::now())))?;
            *token = fresh.map(|(token, lifetime)| (token, Instant::now() + lifetime / 2));
        }
        let header = |(token, _): &(Secret, _)| {
            let mut header = HeaderValue::try_from(format!("Bearer {}", token.expose_secret()))
                .map_err(|_| Error::failed("the access token is not fit for a header"))?;
            header.set_sensitive(true);
            Ok(header)
        };
        token.as_ref().map(header).transpose()
    }

    /// Passes a failure on, having forgotten the token if that was at fault.
    pub(crate) fn heed(&self, mut failure: Failure) -> Failure {
        if failure.cause == Cause::Unauthenticated {
            self.0.login.lock().token = None;
            if self.0.credentials.is_anonymous() {
                failure.error = failure
                    .error
                    .with_kind(Kind::Usage)
                    .remedy("Name a key file");
            }
        }
        failure
    }
}

/// Connection pools without and with TLS, each built when it is first needed.
pub(crate) struct Http {
    pub connect_timeout: Duration,
    pub read_timeout: Duration,
    pools: [OnceLock<Result<reqwest::blocking::Client>>; 2],
}

impl Http {
    pub fn to(&self, url: &Url) -> Result<&reqwest::blocking::Client> {
        let has_tls = url.scheme() == "https";
        let pool = self.pools[usize::from(has_tls)].get_or_init(|| {
            let mut builder = reqwest::blocking::Client::builder()
                .user_agent(USER_AGENT)
                .redirect(reqwest::redirect::Policy::none())
                // One stalled request must not hold up the others.
                .http1_only()
                .tls_built_in_root_certs(has_tls)
                .connect_timeout(self.connect_timeout)
                .timeout(self.read_timeout);
            if !has_tls {
                builder = builder.no_proxy();
            }
            (builder.build()).map_err(|error| Error::with_causes(Kind::Failed, &error))
        });
        pool.as_ref().map_err(Error::clone)
    }
}

pub(crate) fn parse_url(text: &str) -> Result<Url> {
    let is_server = |url: &Url| {
        ["http", "https"].contains(&url.scheme())
            && url.username().is_empty()
            && url.password().is_none()
    };
    // The text stays out of the message, in case it holds a password.
    Url::parse(text).ok().filter(is_server).ok_or_else(|| {
        Error::usage("this is not a server's URL").remedy("Write https://HOST or http://HOST:PORT")
    })
}

/// Requires that no one between here and the server can read a secret.
pub(crate) fn require_private(url: &Url) -> Result<()> {
    match url.host() {
        _ if url.scheme() == "https" => Ok(()),
        Some(Host::Domain("localhost")) => Ok(()),
        Some(Host::Ipv4(address)) if address.is_loopback() => Ok(()),
        Some(Host::Ipv6(address)) if address.is_loopback() => Ok(()),
        _ => Err(
            Error::usage(format!("{url} would get credentials unencrypted"))
                .remedy("Use https, or give no credentials"),
        ),
    }
}
