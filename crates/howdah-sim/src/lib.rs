//! Strict stand-ins for services that tests cannot reach.
//!
//! This crate depends on no other howdah crate, so that it cannot share a mistake with a client.

pub mod bigquery;
mod http;
pub mod salesforce;

use std::fmt;

/// A stand-in was asked for something impossible, such as editing a row that does not exist.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error(String);

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }

    /// For `map_err`: puts what was being done in front of the cause.
    pub fn context<E: fmt::Display>(what: impl fmt::Display) -> impl FnOnce(E) -> Self {
        move |cause| Self(format!("{what}: {cause}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}
