//! Who we are on an HDFS cluster, and what to say when it does not agree.

use std::{env, fmt, net::ToSocketAddrs, path::PathBuf};

use hdfs_native::{ClientBuilder, Credentials, HdfsError, Token};
use howdah_core::{Error, Kind, Result};
use howdah_sasl::{Login, short_name};

use crate::{HadoopConf, clusters::EXTRA_FOLDERS};

const TOKEN_FILE: &str = "HADOOP_TOKEN_FILE_LOCATION";
const TOKEN_KIND: &str = "HDFS_DELEGATION_TOKEN";

#[derive(Debug)]
pub(crate) enum Identity {
    /// A name that the NameNode takes on trust.
    Simple,
    /// From the token file, where the client library finds it too.
    Token(Token),
    Kerberos {
        login: Login,
        principal: String,
        server: String,
    },
}

impl Identity {
    /// As in Hadoop, a delegation token for the cluster comes before any ticket.
    pub fn for_cluster(uri: &str, conf: &HadoopConf) -> Result<Self> {
        let tokens = token_file()?.map(|(_, tokens)| tokens).unwrap_or_default();
        let mut tokens = tokens
            .into_iter()
            .filter(|token| token.kind() == TOKEN_KIND);
        if let Some(token) = tokens.find(|token| is_for(token, uri)) {
            return Ok(Self::Token(token));
        }
        if !conf.uses_kerberos()? {
            return Ok(Self::Simple);
        }
        let server = conf.get("dfs.namenode.kerberos.principal")?;
        let server = server.map_or(uri.to_owned(), |name| format!("{name} at {uri}"));
        let login = conf.login();
        let ticket = login.ticket(&server).map_err(|error| match token_file() {
            Ok(Some((path, _))) => {
                error.context(format_args!("{} has no token for it", path.display()))
            }
            _ => error,
        });
        Ok(Self::Kerberos {
            principal: ticket?.principal,
            login,
            server,
        })
    }

    /// The user whose home folder is ours.
    pub fn user(&self) -> Option<String> {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        match self {
            Self::Kerberos { principal, .. } => {
                variable("HADOOP_PROXY_USER").or(Some(short_name(principal).to_owned()))
            }
            Self::Token(token) => owner(token).map(|owner| short_name(owner).to_owned()),
            Self::Simple => ["HADOOP_USER_NAME", "USER", "LOGNAME"]
                .into_iter()
                .find_map(variable),
        }
    }

    pub fn apply(&self, mut builder: ClientBuilder) -> ClientBuilder {
        if let Self::Kerberos {
            login, principal, ..
        } = self
        {
            builder = builder.with_kerberos_principal(principal);
            if let Some(keytab) = login.keytab() {
                builder = builder.with_kerberos_keytab(keytab);
            }
            if let Some(cache) = login.cache() {
                builder = builder.with_kerberos_cache(cache);
            }
        }
        builder
    }

    /// The error for a failure to authenticate, or `None` for any other.
    pub fn explain(&self, uri: &str, error: &HdfsError) -> Option<Error> {
        let cause = match error {
            HdfsError::GSSAPIError(_, _, text) => {
                let vague = "Unspecified GSS failure.  Minor code may provide more information: ";
                text.trim_start_matches(vague)
            }
            HdfsError::SASLError(text) => text,
            HdfsError::NoSASLMechanism => "the server takes no method that we have",
            HdfsError::RPCError(class, text) | HdfsError::FatalRPCError(class, text)
                if [
                    "SaslException",
                    "GSSException",
                    "InvalidToken",
                    "AccessControlException",
                ]
                .iter()
                .any(|name| class.ends_with(name)) =>
            {
                text.lines().next().unwrap_or_default()
            }
            _ => return None,
        };
        let own_folder = format!(
            "Name the folder with this cluster's own configuration in HADOOP_CONF_DIR or {EXTRA_FOLDERS}"
        );
        let cause = if cause.contains("SIMPLE authentication is disabled") {
            Error::usage("the server asks to go on without Kerberos").remedy(&own_folder)
        } else if cause.contains("security layer") || cause.to_lowercase().contains("qop") {
            Error::usage("the server offers no level of protection that this client accepts")
                .remedy("Give the client the server's hadoop.rpc.protection")
        } else {
            Error::usage(cause)
        };
        Some(match self {
            Self::Simple => cause
                .context(format_args!(
                    "cannot authenticate to {uri} without Kerberos"
                ))
                .remedy(own_folder),
            Self::Token(token) => {
                let owner = owner(token).unwrap_or("its owner");
                let error = cause.context(format_args!(
                    "cannot authenticate as {owner}, from the delegation token in {TOKEN_FILE}, to {uri}"
                ));
                match error.message().contains("protection") {
                    true => error,
                    false => {
                        error.remedy("The token may have expired or been cancelled: get a new one")
                    }
                }
            }
            // The client library drops the reason why it has no credential.
            Self::Kerberos { login, server, .. } => match login.ticket(server) {
                Ok(_) => login.failure(server, cause),
                Err(error) => error,
            },
        })
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let user = self.user().unwrap_or("this machine's user".to_owned());
        match self {
            Self::Simple => write!(f, "{user}, with no authentication"),
            Self::Token(_) => write!(f, "{user}, with a delegation token"),
            Self::Kerberos { login, .. } => login.fmt(f),
        }
    }
}

/// The file that `HADOOP_TOKEN_FILE_LOCATION` names, and its tokens.
pub fn token_file() -> Result<Option<(PathBuf, Vec<Token>)>> {
    let Some(path) = env::var_os(TOKEN_FILE).filter(|path| !path.is_empty()) else {
        return Ok(None);
    };
    let path = PathBuf::from(path);
    match Credentials::read_token_file(&path) {
        Ok(file) => Ok(Some((path, file.tokens().to_vec()))),
        Err(error) => Err(Error::with_causes(Kind::Usage, &error)
            .context(format_args!("{TOKEN_FILE}: {}", path.display()))
            .remedy("Name a token file that Hadoop or howdah wrote, or unset the variable")),
    }
}

/// A token names a nameservice, or a NameNode by its host or its address.
fn is_for(token: &Token, uri: &str) -> bool {
    let authority = uri.trim_start_matches("hdfs://");
    if !authority.contains(':') {
        return token.covers_service(&format!("ha-hdfs:{authority}"));
    }
    let mut addresses = authority.to_socket_addrs().into_iter().flatten();
    token.covers_service(authority)
        || addresses.any(|address| token.covers_service(&address.to_string()))
}

/// An identifier starts with version 0 and the owner, whose length takes one byte if it is below 128.
fn owner(token: &Token) -> Option<&str> {
    let [0, length @ 0..128, rest @ ..] = token.identifier() else {
        return None;
    };
    str::from_utf8(rest.get(..usize::from(*length))?).ok()
}
