//! What users choose about an import.

use howdah_formats::{Codec, Format};
use howdah_salesforce_api::Types;
use jiff::SignedDuration;

/// `None` keeps what the dataset has, or takes the default for a new one.
#[derive(Clone, Debug)]
pub struct Options {
    pub format: Option<Format>,
    pub types: Option<Types>,
    pub codec: Option<Codec>,
    pub file_size: Option<u64>,
    /// Keep replaced versions, and not only deleted rows, in the sibling dataset.
    pub history: Option<bool>,
    /// Patterns such as `Contact.Email` or `*_secret__c`.
    pub exclude_columns: Vec<String>,
    /// Sweep now, and compare every value.
    pub full: bool,
    pub sweep_every: SignedDuration,
    /// How far before the watermark an update starts reading.
    pub overlap: SignedDuration,
    pub allow_deletes: bool,
    /// A shell command to run after a dataset's files or schema have changed.
    pub on_commit: Option<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            format: None,
            types: None,
            codec: None,
            file_size: None,
            history: None,
            exclude_columns: Vec::new(),
            full: false,
            sweep_every: SignedDuration::from_hours(24),
            overlap: SignedDuration::from_mins(5),
            allow_deletes: false,
            on_commit: None,
        }
    }
}

impl Options {
    /// A command line that salesforce2hadoop would take gets salesforce2hadoop's schema.
    pub(crate) fn types_for_new(&self, has_wsdl: bool) -> Types {
        let as_before = has_wsdl && self.format.is_none_or(|format| format == Format::Avro);
        let default = if as_before {
            Types::Text
        } else {
            Types::Logical
        };
        self.types.unwrap_or(default)
    }
}
