//! What a job asks one commit to do at one place.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Location;

/// What a job remembers between runs, such as a cursor and a schema. Each commit stores all of it.
pub type State = BTreeMap<String, Value>;

/// Whose file is being retired, which decides how long it is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// Kept until `runs prune`.
    Foreign,
    /// A superseded copy of one of howdah's own files, kept for two runs.
    Own,
}

/// Files to publish and retire, and the state that goes with them.
///
/// Paths are relative to the place's root; `../NAME/...` reaches a sibling dataset. Files under a
/// name that starts with a dot, such as a schema, are published before the others.
///
/// A new file takes the group, mode and ACL of the file that it replaces, or else of a file that
/// the same commit retires from its folder.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    pub(super) summary: String,
    pub(super) publish: Vec<Publication>,
    pub(super) retire: Vec<(String, Origin)>,
    pub(super) make_folders: Vec<String>,
    pub(super) remove_folders: Vec<String>,
    pub(super) state: BTreeMap<String, Option<Value>>,
    pub(super) keep_staged_access: bool,
    pub(super) prune: Vec<String>,
    pub(super) undoes: Option<String>,
}

#[derive(Clone, Debug)]
pub(super) struct Publication {
    pub staged: Location,
    pub path: String,
    pub may_replace: Option<Origin>,
}

impl Changes {
    /// `summary` is the line that `runs list` shows, such as `120 rows merged`.
    pub fn new(summary: impl Into<String>) -> Self {
        Self {
            summary: summary.into(),
            ..Self::default()
        }
    }

    pub fn set_summary(&mut self, summary: impl Into<String>) {
        self.summary = summary.into();
    }

    /// Moves a finished file from the place's staging folder to a name that must be free.
    pub fn publish(&mut self, staged: &Location, path: impl Into<String>) {
        self.publish.push(Publication {
            staged: staged.clone(),
            path: path.into(),
            may_replace: None,
        });
    }

    /// Like [`publish`](Self::publish), but atomically replaces and retires any file of that name.
    pub fn replace(&mut self, staged: &Location, path: impl Into<String>, replaced: Origin) {
        self.publish.push(Publication {
            staged: staged.clone(),
            path: path.into(),
            may_replace: Some(replaced),
        });
    }

    /// Takes a file away once everything is published, at every place in the commit.
    pub fn retire(&mut self, path: impl Into<String>, origin: Origin) {
        self.retire.push((path.into(), origin));
    }

    /// Creates a folder that no published file would create.
    pub fn make_folder(&mut self, path: impl Into<String>) {
        self.make_folders.push(path.into());
    }

    /// Removes a folder last of all, if it is empty by then.
    pub fn remove_folder(&mut self, path: impl Into<String>) {
        self.remove_folders.push(path.into());
    }

    /// Leaves the staged files' access as the job set it.
    pub fn keep_staged_access(&mut self) {
        self.keep_staged_access = true;
    }

    pub fn set_state(&mut self, key: impl Into<String>, value: Value) {
        self.state.insert(key.into(), Some(value));
    }

    pub fn remove_state(&mut self, key: impl Into<String>) {
        self.state.insert(key.into(), None);
    }
}
