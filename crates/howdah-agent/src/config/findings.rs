//! What checking a configuration turns up.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// The agent will not start.
    Error,
    /// Probably a mistake, such as a misspelt key. The agent starts, as Flume would.
    Warning,
    /// Worth knowing.
    Note,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    pub file: String,
    /// For a missing key, the line of its component's type.
    pub line: usize,
    pub severity: Severity,
    pub key: String,
    pub message: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let severity = match self.severity {
            Severity::Error => "error",
            Severity::Warning => "warning",
            Severity::Note => "note",
        };
        let Self {
            file,
            line,
            key,
            message,
            ..
        } = self;
        write!(f, "{file}:{line}: {severity}: {key}: {message}")
    }
}
