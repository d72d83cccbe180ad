//! Credentials, and trading them for an access token.

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use howdah_core::{Error, ExposeSecret, Kind, Result, ResultExt, Secret, read_text};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use p12_keystore::{KeyStore, Pkcs12ImportPolicy};
use serde_json::{Value as Json, json};
use url::Url;

use crate::{
    Failure,
    client::{Http, parse_url, require_private},
};

const SCOPE: &str = "https://www.googleapis.com/auth/bigquery";
const GOOGLE_TOKEN_URL: &str = "https://oauth2.googleapis.com/token";
/// Google gives every P12 key this password.
const P12_PASSWORD: &str = "notasecret";
const TOKEN_SECONDS: i64 = 3600;

/// Whom to act as.
#[derive(Clone)]
pub struct Credentials(Arc<Grant>);

enum Grant {
    Anonymous,
    ServiceAccount {
        email: String,
        key: EncodingKey,
        url: Url,
    },
    User {
        form: [(&'static str, Secret); 3],
        url: Url,
    },
    Machine {
        url: Url,
    },
}

impl Credentials {
    /// No token is sent, as emulators expect.
    pub fn anonymous() -> Self {
        Self(Arc::new(Grant::Anonymous))
    }

    /// A service account's JSON key, or the file of `gcloud auth application-default login`.
    pub fn from_file(path: &Path) -> Result<Self> {
        // The parser's own message could quote a secret.
        let file: Json = serde_json::from_str(&read_text(path)?).unwrap_or_default();
        let text = |name: &str| {
            let missing = || {
                Error::usage(format!("this is no Google key in JSON: it has no {name}"))
                    .remedy("Download a key for the service account")
            };
            file[name].as_str().ok_or_else(missing)
        };
        let read = || {
            let url = token_url(file["token_uri"].as_str())?;
            match text("type")? {
                "service_account" => {
                    service_account(text("client_email")?, text("private_key")?, url)
                }
                "authorized_user" => {
                    let pair = |name| text(name).map(|value| (name, value.into()));
                    let form = [
                        pair("client_id")?,
                        pair("client_secret")?,
                        pair("refresh_token")?,
                    ];
                    Ok(Self(Arc::new(Grant::User { form, url })))
                }
                other => Err(
                    Error::usage(format!("howdah has no credentials of type {other}"))
                        .remedy("Use a service account's key, or the machine's own account"),
                ),
            }
        };
        read().context(path.display())
    }

    /// A service account's P12 key, which holds neither its address nor where to log in.
    pub fn from_p12(email: &str, path: &Path, token_endpoint: Option<&str>) -> Result<Self> {
        let read = || {
            let bytes = std::fs::read(path).map_err(Error::usage)?;
            let store =
                KeyStore::from_pkcs12(&bytes, P12_PASSWORD, Pkcs12ImportPolicy::Relaxed).ok();
            let (_, chain) = (store.as_ref().and_then(KeyStore::private_key_chain))
                .ok_or_else(|| Error::usage("this is no P12 key with Google's password"))?;
            let key = STANDARD.encode(chain.key().as_der());
            let pem = format!("-----BEGIN PRIVATE KEY-----\n{key}\n-----END PRIVATE KEY-----\n");
            service_account(email, &pem, token_url(token_endpoint)?)
        };
        read().context(path.display())
    }

    /// Google's default credentials: the file that `GOOGLE_APPLICATION_CREDENTIALS` names, else
    /// gcloud's, else the machine's own account. `variable` reads the environment.
    ///
    /// An `endpoint` without TLS is an emulator, which gets only a key that the variable names.
    pub fn find(endpoint: Option<&str>, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let variable = |name| variable(name).filter(|value| !value.is_empty());
        if let Some(path) = variable("GOOGLE_APPLICATION_CREDENTIALS") {
            return Self::from_file(Path::new(&path)).context("GOOGLE_APPLICATION_CREDENTIALS");
        }
        if endpoint
            .map(parse_url)
            .transpose()?
            .is_some_and(|url| url.scheme() == "http")
        {
            return Ok(Self::anonymous());
        }
        let gcloud = (variable("CLOUDSDK_CONFIG").map(PathBuf::from))
            .or_else(|| Some(Path::new(&variable("HOME")?).join(".config/gcloud")))
            .map(|folder| folder.join("application_default_credentials.json"));
        if let Some(path) = gcloud.filter(|path| path.exists()) {
            return Self::from_file(&path);
        }
        let host = variable("GCE_METADATA_HOST");
        let host = host.as_deref().unwrap_or("metadata.google.internal");
        let url =
            format!("http://{host}/computeMetadata/v1/instance/service-accounts/default/token");
        let url = parse_url(&url).context("GCE_METADATA_HOST")?;
        Ok(Self(Arc::new(Grant::Machine { url })))
    }

    pub(crate) fn is_anonymous(&self) -> bool {
        matches!(*self.0, Grant::Anonymous)
    }

    /// A new token and how long it lasts, unless the credentials are anonymous.
    pub(crate) fn token(&self, http: &Http) -> Result<Option<(Secret, Duration)>> {
        let request = match &*self.0 {
            Grant::Anonymous => return Ok(None),
            Grant::ServiceAccount { email, key, url } => {
                let form = [
                    ("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"),
                    ("assertion", &assertion(email, key, url)?),
                ];
                http.to(url)?.post(url.clone()).form(&form)
            }
            Grant::User { form, url } => {
                let form = form.iter().map(|(name, it)| (*name, it.expose_secret()));
                let form: Vec<_> = form.chain([("grant_type", "refresh_token")]).collect();
                http.to(url)?.post(url.clone()).form(&form)
            }
            Grant::Machine { url } => {
                (http.to(url)?.get(url.clone())).header("Metadata-Flavor", "Google")
            }
        };
        let reply = request
            .send()
            .and_then(|reply| Ok((reply.status(), reply.bytes()?)));
        let (status, body) = reply.map_err(|error| self.blame(Failure::from(error).error))?;
        let reply: Json = serde_json::from_slice(&body).unwrap_or_default();
        if let Some(token) = reply["access_token"].as_str() {
            let seconds = reply["expires_in"].as_u64().unwrap_or_default();
            return Ok(Some((
                token.into(),
                Duration::from_secs(seconds.min(86_400)),
            )));
        }
        let cause = (reply["error_description"]
            .as_str()
            .or(reply["error"].as_str()))
        .map_or_else(|| format!("HTTP {status}"), str::to_owned);
        Err(self.blame(match status.as_u16() {
            408 | 429 | 500.. => Error::retryable(cause),
            _ => {
                Error::failed(cause).remedy("Check that the key is in force, and this clock right")
            }
        }))
    }

    fn blame(&self, error: Error) -> Error {
        let error = error.context(format_args!("cannot log in as {self:?}"));
        match *self.0 {
            Grant::Machine { .. } => error
                .with_kind(Kind::Usage)
                .remedy("Outside Google Cloud, name a key in GOOGLE_APPLICATION_CREDENTIALS"),
            _ => error,
        }
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match &*self.0 {
            Grant::Anonymous => "nobody",
            Grant::ServiceAccount { email, .. } => email,
            Grant::User { .. } => "gcloud's user",
            Grant::Machine { .. } => "this machine's account",
        })
    }
}

fn service_account(email: &str, pem: &str, url: Url) -> Result<Credentials> {
    let key = EncodingKey::from_rsa_pem(pem.as_bytes()).map_err(|_| damaged_key())?;
    // Only signing shows whether the key is whole.
    assertion(email, &key, &url)?;
    let email = email.to_owned();
    Ok(Credentials(Arc::new(Grant::ServiceAccount {
        email,
        key,
        url,
    })))
}

fn assertion(email: &str, key: &EncodingKey, audience: &Url) -> Result<String> {
    let now = jiff::Timestamp::now().as_second();
    let claims = json!({
        "iss": email,
        "scope": SCOPE,
        "aud": audience.as_str(),
        "iat": now,
        "exp": now + TOKEN_SECONDS,
    });
    jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, key).map_err(|_| damaged_key())
}

fn damaged_key() -> Error {
    Error::usage("the private key is damaged, or is not RSA of 2,048 bits or more")
        .remedy("Download a new key for the service account")
}

fn token_url(chosen: Option<&str>) -> Result<Url> {
    let url = parse_url(chosen.unwrap_or(GOOGLE_TOKEN_URL))?;
    require_private(&url).map(|()| url)
}
