//! What a sync did, or would do.

use howdah_core::{Error, Kind};
use serde::Serialize;

/// Keeps a report of millions of files small. The counts are always complete.
const MOST_CHANGES: usize = 10_000;
const MOST_FAILURES: usize = 100;

#[derive(Clone, Debug, Default, Serialize)]
pub struct SyncReport {
    pub source: String,
    pub destination: String,
    /// Files that the destination lacked.
    pub copied: Tally,
    pub replaced: Tally,
    /// Files of which only the time or access changed.
    pub updated: Tally,
    pub unchanged: Tally,
    pub deleted: Tally,
    pub folders_made: u64,
    pub folders_removed: u64,
    pub links_skipped: u64,
    pub failed: u64,
    pub commits: u64,
    /// The size of the retired files at the destination, from this run and earlier ones.
    pub held_bytes: u64,
    pub changes: Vec<Change>,
    pub changes_not_listed: u64,
    pub failures: Vec<Failure>,
    /// What ended the run before its end.
    pub stopped: Option<Error>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Tally {
    pub files: u64,
    pub bytes: u64,
}

impl Tally {
    pub(super) fn add(&mut self, bytes: u64) {
        self.files += 1;
        self.bytes += bytes;
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Change {
    pub action: Action,
    pub path: String,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Copy,
    Replace,
    Update,
    Delete,
}

#[derive(Clone, Debug, Serialize)]
pub struct Failure {
    pub path: String,
    pub error: Error,
}

impl SyncReport {
    /// The error to end on, unless the destination now matches the source.
    pub fn failure(&self) -> Option<Error> {
        let error = self.stopped.clone().or_else(|| {
            let first = self.failures.first()?.error.clone();
            Some(match self.failed {
                1 => first,
                count => first.context(format_args!("{count} paths failed; the first")),
            })
        })?;
        let is_partial = self.commits > 0 && error.kind() != Kind::Locked;
        let kind = if is_partial {
            Kind::Partial
        } else {
            error.kind()
        };
        Some(error.with_kind(kind))
    }

    pub(super) fn record(&mut self, action: Action, path: &str, bytes: u64) {
        let tally = match action {
            Action::Copy => &mut self.copied,
            Action::Replace => &mut self.replaced,
            Action::Update => &mut self.updated,
            Action::Delete => &mut self.deleted,
        };
        tally.add(bytes);
        if self.changes.len() < MOST_CHANGES {
            let path = path.to_owned();
            self.changes.push(Change {
                action,
                path,
                bytes,
            });
        } else {
            self.changes_not_listed += 1;
        }
    }

    pub(super) fn fail(&mut self, path: &str, error: Error) {
        self.failed += 1;
        if self.failures.len() < MOST_FAILURES {
            let path = path.to_owned();
            self.failures.push(Failure { path, error });
        }
    }
}
