//! The one error type, sorted by what the caller does next.

use std::{fmt, io};

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What the caller should do about an error. Exit codes follow from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Failed,
    /// Fix the command line or the configuration.
    Usage,
    /// Fix the data.
    BadData,
    /// The same request may succeed later.
    Retryable,
    /// Another run holds the lock.
    Locked,
    /// Some of the work is committed and some failed.
    Partial,
}

impl Kind {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Failed => 1,
            Self::Usage => 2,
            Self::BadData => 3,
            Self::Retryable => 4,
            Self::Locked => 5,
            Self::Partial => 6,
        }
    }
}

/// A failure that names the object, the cause and, where there is one, the remedy.
///
/// It is plain data so that it can travel back from a task in another process.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    kind: Kind,
    message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    remedy: Option<String>,
}

impl Error {
    pub fn new(kind: Kind, message: impl fmt::Display) -> Self {
        Self {
            kind,
            message: message.to_string(),
            remedy: None,
        }
    }

    pub fn failed(message: impl fmt::Display) -> Self {
        Self::new(Kind::Failed, message)
    }

    pub fn usage(message: impl fmt::Display) -> Self {
        Self::new(Kind::Usage, message)
    }

    pub fn bad_data(message: impl fmt::Display) -> Self {
        Self::new(Kind::BadData, message)
    }

    pub fn retryable(message: impl fmt::Display) -> Self {
        Self::new(Kind::Retryable, message)
    }

    /// Describes a library's error with its causes, which most libraries leave out of `Display`.
    pub fn with_causes(kind: Kind, error: &(dyn std::error::Error + 'static)) -> Self {
        let mut message = error.to_string();
        for cause in std::iter::successors(error.source(), |cause| cause.source()) {
            let cause = cause.to_string();
            if !message.contains(&cause) {
                message = format!("{message}: {cause}");
            }
        }
        Self::new(kind, message)
    }

    /// Puts the object that was being worked on in front of the message.
    #[must_use]
    pub fn context(mut self, object: impl fmt::Display) -> Self {
        self.message = format!("{object}: {}", self.message);
        self
    }

    #[must_use]
    pub fn remedy(mut self, remedy: impl fmt::Display) -> Self {
        self.remedy = Some(remedy.to_string());
        self
    }

    #[must_use]
    pub fn with_kind(mut self, kind: Kind) -> Self {
        self.kind = kind;
        self
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.remedy {
            Some(remedy) => write!(f, "{}. {remedy}", self.message.trim_end_matches('.')),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::*;
        // An error of ours keeps its kind on the way through `Read` and `Write` adapters.
        let error = match error.downcast::<Self>() {
            Ok(ours) => return ours,
            Err(error) => error,
        };
        let kind = match error.kind() {
            InvalidData | UnexpectedEof => Kind::BadData,
            ConnectionRefused | ConnectionReset | ConnectionAborted | NotConnected | TimedOut
            | HostUnreachable | NetworkUnreachable | NetworkDown => Kind::Retryable,
            _ => Kind::Failed,
        };
        Self::with_causes(kind, &error)
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

/// Adds the object's name to the error of a `Result`.
pub trait ResultExt<T> {
    fn context(self, object: impl fmt::Display) -> Result<T>;
}

impl<T, E: Into<Error>> ResultExt<T> for Result<T, E> {
    fn context(self, object: impl fmt::Display) -> Result<T> {
        self.map_err(|error| error.into().context(object))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_as_object_cause_remedy() {
        let error = Error::usage("no such field")
            .context("Account")
            .remedy("Refresh the WSDL");
        assert_eq!(
            error.to_string(),
            "Account: no such field. Refresh the WSDL"
        );
    }

    #[test]
    fn keeps_its_kind_through_an_io_error() {
        let error = Error::retryable("cut").remedy("Try again");
        assert_eq!(Error::from(io::Error::from(error.clone())), error);
    }
}
