//! What `--delete` would take away, and the guards on it.

use std::collections::HashSet;

use howdah_core::{Error, Result};

use super::{SyncOptions, walk::Extra};

/// A mistyped source or a lost mount looks like a mass deletion, so one needs asking for.
const DEFAULT_LIMIT: u64 = 1000;

pub(super) struct Extras {
    found: Vec<Extra>,
    files: u64,
    asked_limit: Option<u64>,
    /// Folders that hold something which stays.
    kept: HashSet<String>,
}

impl Extras {
    pub fn new(options: &SyncOptions) -> Self {
        Self {
            found: Vec::new(),
            files: 0,
            asked_limit: options.max_delete,
            kept: HashSet::new(),
        }
    }

    fn limit(&self) -> u64 {
        self.asked_limit.unwrap_or(DEFAULT_LIMIT)
    }

    pub fn add(&mut self, extra: Extra) {
        self.files += u64::from(!extra.entry.is_folder);
        if self.files <= self.limit() {
            self.found.push(extra);
        }
    }

    pub fn keep(&mut self, path: &str) {
        let above = path.match_indices('/').map(|(end, _)| &path[..end]);
        self.kept.extend(above.map(str::to_owned));
    }

    pub fn is_empty(&self) -> bool {
        self.files == 0 && self.found.is_empty()
    }

    /// Everything that may go, or why none of it may.
    pub fn approve(&mut self, source_has_files: bool) -> Result<Vec<Extra>> {
        let files = self.files;
        let objection = if files > self.limit() {
            format!("which is more than the limit of {}", self.limit())
        } else if files > 0 && !source_has_files && self.asked_limit.is_none() {
            "and the source has no files at all".to_owned()
        } else {
            let mut approved = std::mem::take(&mut self.found);
            approved.retain(|extra| !self.kept.contains(&extra.path));
            return Ok(approved);
        };
        Err(Error::usage(format!(
            "nothing was deleted: {files} files would go, {objection}"
        ))
        .remedy(format!("If that is right, give --max-delete {files}")))
    }
}
