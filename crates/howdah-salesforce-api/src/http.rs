//! Connections, and the rules on where secrets may be sent.

use std::{
    io::{self, BufReader, Read},
    sync::OnceLock,
    time::Duration,
};

use flate2::bufread::MultiGzDecoder;
use howdah_core::{Error, Kind, Result};
use reqwest::{
    Method,
    blocking::{Client, RequestBuilder, Response},
    header::{ACCEPT_ENCODING, CONTENT_ENCODING, HeaderMap},
    redirect,
};
use url::{Host, Url};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const GZIP_BUFFER_BYTES: usize = 128 << 10;
/// Login replies and errors are a few kilobytes.
const SHORT_REPLY_BYTES: u64 = 1 << 20;

/// Connection pools, each built when it is first needed, since loading certificates is slow.
#[derive(Debug)]
pub(crate) struct Http {
    stall_timeout: Duration,
    secure: OnceLock<Result<Client>>,
    loopback: OnceLock<Result<Client>>,
}

impl Http {
    pub fn new(stall_timeout: Duration) -> Self {
        Self {
            stall_timeout,
            secure: OnceLock::new(),
            loopback: OnceLock::new(),
        }
    }

    pub fn request(&self, method: Method, url: Url) -> Result<RequestBuilder> {
        let secure = url.scheme() == "https";
        let pool = if secure { &self.secure } else { &self.loopback };
        let client = pool.get_or_init(|| {
            let builder = Client::builder()
                .user_agent(concat!("howdah/", env!("CARGO_PKG_VERSION")))
                // A redirect would carry a login form to a host that the user never named.
                .redirect(redirect::Policy::none())
                .connect_timeout(CONNECT_TIMEOUT)
                // The blocking client applies this to each read, not to the whole download.
                .timeout(self.stall_timeout)
                .tls_built_in_root_certs(secure);
            // A proxy could read a plain request, secrets and all.
            let builder = if secure { builder } else { builder.no_proxy() };
            builder
                .build()
                .map_err(|error| Error::with_causes(Kind::Failed, &error))
        });
        let request = client.as_ref().map_err(Error::clone)?.request(method, url);
        Ok(request.header(ACCEPT_ENCODING, "gzip"))
    }
}

/// A reply whose body has not been read yet.
pub(crate) struct Reply {
    pub status: u16,
    headers: HeaderMap,
    /// Already decompressed.
    pub body: Box<dyn Read + Send>,
}

impl Reply {
    pub fn to(request: RequestBuilder) -> Result<Self> {
        request.send().map(Self::new).map_err(|error| {
            let host = error.url().and_then(Url::host_str).unwrap_or_default();
            let context = format!("cannot reach {host}");
            let hopeless = error.is_builder();
            let error = Error::with_causes(Kind::Retryable, &error.without_url()).context(context);
            if error.message().contains("certificate") {
                let remedy = "If a proxy signs the connection, name its CA in SSL_CERT_FILE";
                error.with_kind(Kind::Failed).remedy(remedy)
            } else if hopeless {
                error.with_kind(Kind::Failed)
            } else {
                error
            }
        })
    }

    fn new(mut response: Response) -> Self {
        let status = response.status().as_u16();
        let headers = std::mem::take(response.headers_mut());
        let gzipped = headers
            .get(CONTENT_ENCODING)
            .is_some_and(|encoding| encoding.as_bytes().eq_ignore_ascii_case(b"gzip"));
        let body: Box<dyn Read + Send> = if gzipped {
            let buffered = BufReader::with_capacity(GZIP_BUFFER_BYTES, response);
            Box::new(MultiGzDecoder::new(buffered))
        } else {
            Box::new(response)
        };
        Self {
            status,
            headers,
            body,
        }
    }

    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn short_text(self) -> Result<String> {
        let mut bytes = Vec::new();
        let mut body = self.body.take(SHORT_REPLY_BYTES);
        body.read_to_end(&mut bytes).map_err(cut)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

/// Any failure to read a body, a bad checksum included, is worth another try.
pub(crate) fn cut(error: io::Error) -> Error {
    Error::with_causes(Kind::Retryable, &error).context("the download broke off")
}

/// Reads the address of a server that is to receive secrets. The scheme may be left out.
pub(crate) fn trusted_url(text: &str) -> Result<Url> {
    let text = text.trim();
    let parsed = if text.contains("://") {
        Url::parse(text)
    } else {
        Url::parse(&format!("https://{text}"))
    };
    // The text stays out of these messages, in case it holds a password.
    let url = parsed.map_err(|error| Error::usage(format!("not a URL: {error}")))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(Error::usage("it holds a user name or password").remedy("Give the host alone"));
    }
    let loopback = match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    };
    match url.scheme() {
        "https" => Ok(url),
        "http" if loopback => Ok(url),
        scheme => Err(Error::usage(format!(
            "{scheme}://{} would carry secrets unencrypted",
            url.host_str().unwrap_or_default()
        ))
        .remedy("Use https")),
    }
}

/// Resolves a link that the instance gave, and refuses one that would take the session elsewhere.
pub(crate) fn link_within(instance: &Url, link: &str) -> Result<Url> {
    match instance.join(link) {
        Ok(url) if url.origin() == instance.origin() && url.username().is_empty() => Ok(url),
        _ => Err(Error::failed(format!(
            "the server gave a link that leads away from {}, so it was not followed",
            instance.origin().ascii_serialization()
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn allows_plain_http_only_to_loopback() {
        for good in [
            "example.com",
            "http://127.0.0.1:1",
            "http://[::1]/",
            "http://localhost",
        ] {
            assert!(trusted_url(good).is_ok(), "{good}");
        }
        for bad in [
            "http://example.com",
            "http://localhost.example.com",
            "ftp://localhost",
            "",
        ] {
            assert_eq!(trusted_url(bad).unwrap_err().kind(), Kind::Usage, "{bad}");
        }
    }

    #[test]
    fn keeps_a_password_in_the_url_out_of_the_error() {
        let error = trusted_url("https://ada:hunter2@example.com").unwrap_err();
        assert!(!error.to_string().contains("hunter2"));
    }

    #[test]
    fn follows_links_only_within_the_instance() {
        let instance = Url::parse("https://a.example.com").unwrap();
        for good in ["/services/data", "https://a.example.com/x?y=1"] {
            assert!(link_within(&instance, good).is_ok(), "{good}");
        }
        for bad in [
            "https://b.example.com/x",
            "//b.example.com/x",
            "/\\b.example.com",
            "http://a.example.com/x",
            "https://a.example.com:444/x",
        ] {
            assert!(link_within(&instance, bad).is_err(), "{bad}");
        }
    }
}
