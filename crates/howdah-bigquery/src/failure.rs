//! BigQuery's refusals, sorted by what the caller does next.

use howdah_core::{Error, Kind};
use serde_json::Value as Json;
use tonic::Code;

/// A request that failed as a whole.
#[derive(Clone, Debug)]
pub struct Failure {
    pub cause: Cause,
    pub error: Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    NotFound,
    AlreadyExists,
    /// Fewer rows at once may pass.
    TooLarge,
    /// The token was not accepted, and a fresh one may be.
    Unauthenticated,
    Other,
}

/// One row of a request that was not stored.
#[derive(Clone, Debug)]
pub struct RowError {
    pub index: usize,
    pub reason: String,
    /// Whether the row itself is at fault, so that sending it again is no use.
    pub is_invalid: bool,
}

const PERMISSIONS: &str = "The account needs the role BigQuery Data Editor on the dataset";

impl Failure {
    pub(crate) fn of_http(status: u16, body: &[u8]) -> Self {
        let reply: Json = serde_json::from_slice(body).unwrap_or_default();
        let reason = reply["error"]["errors"][0]["reason"].as_str();
        let message = match (reply["error"]["message"].as_str(), reason) {
            (Some(message), Some(reason)) => format!("{message} (HTTP {status}, {reason})"),
            (Some(message), None) => format!("{message} (HTTP {status})"),
            (None, _) => format!("the server answered HTTP {status}"),
        };
        let is_passing = matches!(
            reason,
            Some("rateLimitExceeded" | "quotaExceeded" | "backendError" | "internalError")
        );
        let (cause, error) = match status {
            401 => (Cause::Unauthenticated, Error::retryable(message)),
            404 => (Cause::NotFound, Error::failed(message)),
            409 => (Cause::AlreadyExists, Error::failed(message)),
            413 => (Cause::TooLarge, Error::bad_data(message)),
            400 if says_too_large(&message) => (Cause::TooLarge, Error::bad_data(message)),
            408 | 412 | 429 | 500.. => (Cause::Other, Error::retryable(message)),
            _ if is_passing => (Cause::Other, Error::retryable(message)),
            403 => (Cause::Other, Error::failed(message).remedy(PERMISSIONS)),
            _ => (Cause::Other, Error::failed(message)),
        };
        Self { cause, error }
    }

    pub(crate) fn of_grpc(code: Code, message: &str) -> Self {
        let message = format!("{message} (gRPC {code:?})");
        let (cause, error) = match code {
            _ if says_too_large(&message) => (Cause::TooLarge, Error::bad_data(message)),
            Code::Unauthenticated => (Cause::Unauthenticated, Error::retryable(message)),
            Code::NotFound => (Cause::NotFound, Error::failed(message)),
            Code::AlreadyExists => (Cause::AlreadyExists, Error::failed(message)),
            Code::PermissionDenied => (Cause::Other, Error::failed(message).remedy(PERMISSIONS)),
            Code::InvalidArgument | Code::FailedPrecondition | Code::Unimplemented => {
                (Cause::Other, Error::failed(message))
            }
            _ => (Cause::Other, Error::retryable(message)),
        };
        Self { cause, error }
    }
}

/// Only the text tells a request that is too large from one that is invalid for its table.
fn says_too_large(message: &str) -> bool {
    let message = message.to_lowercase();
    message.contains("too large") || message.contains("payload size exceeds")
}

impl From<tonic::Status> for Failure {
    fn from(status: tonic::Status) -> Self {
        match std::error::Error::source(&status) {
            Some(cause) => Error::with_causes(Kind::Retryable, cause).into(),
            None => Self::of_grpc(status.code(), status.message()),
        }
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let host = error.url().and_then(|url| url.host_str());
        let context = format!("no answer from {}", host.unwrap_or("the server"));
        let error = Error::with_causes(Kind::Retryable, &error.without_url());
        error.context(context).into()
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self {
            cause: Cause::Other,
            error,
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

/// Takes a failure of that cause for `None`.
pub(crate) fn unless<T>(cause: Cause, outcome: Result<T, Failure>) -> Result<Option<T>, Error> {
    match outcome {
        Ok(value) => Ok(Some(value)),
        Err(failure) if failure.cause == cause => Ok(None),
        Err(failure) => Err(failure.error),
    }
}
