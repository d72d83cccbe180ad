//! TLS as Flume's properties describe it.

use std::sync::Arc;

use howdah_core::{Error, Result, ResultExt};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, ServerConfig,
    SignatureScheme, SupportedProtocolVersion,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{self, CryptoProvider},
    pki_types::{CertificateDer, ServerName, UnixTime},
    version::{TLS12, TLS13},
};

use super::keystore::Keystore;
use crate::Settings;

const LISTS: [&str; 4] = [
    "include-protocols",
    "exclude-protocols",
    "include-cipher-suites",
    "exclude-cipher-suites",
];

/// A source's TLS. `None` if it has none, or after recording why it cannot have it.
pub(crate) fn server(settings: &Settings, enabled: bool) -> Option<Arc<ServerConfig>> {
    settings.ignore(&["keystore", "keystore-password", "keystore-type"]);
    settings.ignore(&LISTS);
    let build = || {
        let path = settings.text("keystore");
        let path =
            path.or_else(|| settings.global("javax.net.ssl.keyStore", "FLUME_SSL_KEYSTORE_PATH"));
        let path = path.ok_or_else(|| Error::usage("is required for TLS"))?;
        let password = settings
            .text("keystore-password")
            .or_else(|| settings.text("keystorePassword"));
        let password = password.or_else(|| {
            settings.global(
                "javax.net.ssl.keyStorePassword",
                "FLUME_SSL_KEYSTORE_PASSWORD",
            )
        });
        let identity = Keystore::load(&path, password.as_deref())?.identity;
        let (key, chain) = identity.ok_or_else(|| {
            Error::usage(format!("{path} holds no private key with this password"))
        })?;
        let builder = ServerConfig::builder_with_provider(provider(settings));
        let builder = builder
            .with_protocol_versions(&versions(settings))
            .map_err(nothing_left)?;
        let config = builder.with_no_client_auth().with_single_cert(chain, key);
        config
            .map(Arc::new)
            .map_err(|error| {
                Error::usage(error).remedy("Use an RSA key of 2048 bits or more, or an EC key")
            })
            .context(path)
    };
    enabled.then(|| settings.accept("keystore", build()))?
}

/// A sink's TLS, in the same way.
pub(crate) fn client(settings: &Settings) -> Option<Arc<ClientConfig>> {
    settings.ignore(&[
        "truststore",
        "truststore-password",
        "truststore-type",
        "trust-all-certs",
        "verify-hostname",
    ]);
    settings.ignore(&LISTS);
    let build = || -> Result<_> {
        let provider = provider(settings);
        let verifier = Verifier::configure(settings, provider.clone())?;
        let builder = ClientConfig::builder_with_provider(provider);
        let builder = builder
            .with_protocol_versions(&versions(settings))
            .map_err(nothing_left)?;
        let builder = builder
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        Ok(Arc::new(builder.with_no_client_auth()))
    };
    settings
        .flag("ssl", false)
        .then(|| settings.accept("truststore", build()))?
}

fn nothing_left(_: rustls::Error) -> Error {
    Error::usage("the lists of protocols and cipher suites leave nothing of TLS 1.2 or 1.3")
}

/// Whether the `include-…` and `exclude-…` lists, or their global forms, let `name` through.
fn is_listed(settings: &Settings, (key, property): (&str, &str), name: &str) -> bool {
    let mentions = |side: &str| {
        let variable = format!("FLUME_SSL_{side}_{property}").to_uppercase();
        let global = || settings.global(&format!("flume.ssl.{side}.{property}"), &variable);
        let list = settings.text(&format!("{side}-{key}")).or_else(global)?;
        Some(list.split([' ', ',']).any(|it| it == name))
    };
    mentions("include").unwrap_or(true) && !mentions("exclude").unwrap_or(false)
}

fn versions(settings: &Settings) -> Vec<&'static SupportedProtocolVersion> {
    let all = [("TLSv1.3", &TLS13), ("TLSv1.2", &TLS12)].into_iter();
    let listed = all.filter(|(name, _)| is_listed(settings, ("protocols", "protocols"), name));
    listed.map(|(_, version)| version).collect()
}

fn provider(settings: &Settings) -> Arc<CryptoProvider> {
    #[allow(
        deprecated,
        reason = "the other provider needs more than a C compiler to build"
    )]
    let mut provider = crypto::ring::default_provider();
    provider.cipher_suites.retain(|suite| {
        let name = suite
            .suite()
            .as_str()
            .unwrap_or_default()
            .replace("TLS13_", "TLS_");
        is_listed(settings, ("cipher-suites", "cipherSuites"), &name)
    });
    Arc::new(provider)
}

/// Accepts a certificate that is itself in the truststore, as Flume users' self-signed ones are,
/// or one that a trusted authority issued for the host.
#[derive(Debug)]
struct Verifier {
    provider: Arc<CryptoProvider>,
    trusts_all: bool,
    checks_name: bool,
    pinned: Vec<CertificateDer<'static>>,
    authorities: Option<Arc<WebPkiServerVerifier>>,
}

impl Verifier {
    fn configure(settings: &Settings, provider: Arc<CryptoProvider>) -> Result<Self> {
        let trusts_all = settings.flag("trust-all-certs", false);
        let path = settings.text("truststore");
        let path = path
            .or_else(|| settings.global("javax.net.ssl.trustStore", "FLUME_SSL_TRUSTSTORE_PATH"));
        let password = settings.text("truststore-password");
        let password = password.or_else(|| {
            settings.global(
                "javax.net.ssl.trustStorePassword",
                "FLUME_SSL_TRUSTSTORE_PASSWORD",
            )
        });
        let pinned = match path {
            _ if trusts_all => Vec::new(),
            Some(path) => Keystore::load(&path, password.as_deref())?.certificates,
            None => rustls_native_certs::load_native_certs().certs,
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(pinned.iter().cloned());
        let authorities =
            WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone());
        Ok(Self {
            authorities: authorities.build().ok(),
            checks_name: settings.flag("verify-hostname", true),
            provider,
            trusts_all,
            pinned,
        })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        use CertificateError::{NotValidForName, NotValidForNameContext, UnknownIssuer};
        if self.trusts_all || self.pinned.iter().any(|it| it == certificate) {
            return Ok(ServerCertVerified::assertion());
        }
        let authorities = self.authorities.as_ref().ok_or(UnknownIssuer)?;
        match authorities.verify_server_cert(certificate, chain, name, ocsp, now) {
            // The name is checked last, so the chain is sound.
            Err(rustls::Error::InvalidCertificate(
                NotValidForName | NotValidForNameContext { .. },
            )) => {
                if !self.checks_name {
                    return Ok(ServerCertVerified::assertion());
                }
                let remedy = "To accept any name, as Flume does, set verify-hostname = false";
                Err(rustls::Error::General(format!(
                    "the certificate is not for {}. {remedy}",
                    name.to_str()
                )))
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        crypto::verify_tls12_signature(message, certificate, signature, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        crypto::verify_tls13_signature(message, certificate, signature, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider
            .signature_verification_algorithms
            .supported_schemes()
    }
}
