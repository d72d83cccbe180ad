//! The columns that must not reach the lake.

use arrow_schema::Schema;
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use howdah_core::{Error, Result};

use crate::rows::ID;

/// Patterns of names, in any letter case.
pub struct Exclusions(GlobSet);

impl Exclusions {
    pub fn new(patterns: &[impl AsRef<str>]) -> Result<Self> {
        let mut set = GlobSetBuilder::new();
        for pattern in patterns {
            let glob = GlobBuilder::new(pattern.as_ref().trim())
                .case_insensitive(true)
                .build();
            set.add(glob.map_err(Error::usage)?);
        }
        set.build().map(Self).map_err(Error::usage)
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.is_match(name)
    }

    /// Like [`matches`](Self::matches), but never the key, and a location goes with its two parts.
    pub fn covers(&self, column: &str) -> bool {
        const PARTS: [&str; 2] = ["__Latitude__s", "__Longitude__s"];
        if self.0.is_empty() || column == ID {
            return false;
        }
        let whole = PARTS.iter().find_map(|part| column.strip_suffix(part));
        let as_part = whole.is_some_and(|stem| self.matches(&format!("{stem}__c")));
        self.matches(column) || as_part
    }

    /// No run takes a column out of a dataset.
    pub fn require_absent_from(&self, stored: &Schema) -> Result<()> {
        let mut names = stored.fields().iter().map(|field| field.name());
        names.find(|name| self.covers(name)).map_or(Ok(()), |name| {
            Err(Error::usage(format!("the dataset already has the column {name}"))
                .remedy("To keep it out of the lake, delete the dataset and run `init` with --exclude-columns"))
        })
    }

    /// Whether a location field would show a part that is left out.
    pub fn covers_part_of(&self, location: &str) -> bool {
        let parts = match location.strip_suffix("__c") {
            Some(stem) => [
                format!("{stem}__Latitude__s"),
                format!("{stem}__Longitude__s"),
            ],
            None => ["Latitude", "Longitude"]
                .map(|part| format!("{}{part}", location.trim_end_matches("Location"))),
        };
        parts.iter().any(|part| self.matches(part))
    }
}

/// Of patterns like `Email` and `Contact.Email`, the column patterns that apply to the object.
pub fn patterns_for(object: &str, patterns: &[String]) -> Result<Vec<String>> {
    let mut own = Vec::new();
    for pattern in patterns {
        let (objects, columns) = pattern.split_once('.').unwrap_or(("*", pattern));
        if Exclusions::new(&[objects])?.matches(object) {
            own.push(columns.trim().to_lowercase());
        }
    }
    Ok(own)
}
