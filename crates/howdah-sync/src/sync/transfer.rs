//! The task that deals with one file: compares it if need be, and stages a copy if it differs.

use howdah_core::Result;
use howdah_job::{Context, Task, attempt_file};
use howdah_store::Location;
use serde::{Deserialize, Serialize};

use crate::{
    attributes::Attributes,
    copy::{CopyOptions, attempt_copy, digest_with},
};

/// What is known of the destination's file before anything is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Target {
    Missing,
    Different,
    SameSize,
    Same,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TransferTask {
    pub(super) from: String,
    pub(super) root: String,
    pub(super) path: String,
    pub(super) target: Target,
    /// None in a dry run.
    pub(super) staging: Option<String>,
    pub(super) options: CopyOptions,
    pub(super) attributes: Attributes,
    /// The attributes that the destination's file lacks.
    pub(super) lacking: Attributes,
    pub(super) memory: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Transferred {
    Unchanged,
    /// The content was the same, and the time or access was not.
    Updated,
    /// The copy's path in the staging folder; none in a dry run.
    Copied(Option<String>),
}

impl Task for TransferTask {
    const KIND: &'static str = "sync";

    type Receipt = Transferred;

    fn memory(&self) -> u64 {
        self.memory
    }

    /// Tasks in one process would each have the bandwidth of their slot.
    fn input_bytes(&self) -> Option<u64> {
        self.options
            .size
            .filter(|_| self.options.throttle.is_none())
    }

    fn run(&self, context: &Context) -> Result<Transferred> {
        let from = context.stores.resolve(&self.from)?;
        let target = context.stores.resolve(&self.root)?.join(&self.path);
        if self.is_same(&from, &target)? {
            if !self.lacking.would_change(&from, &target)? {
                return Ok(Transferred::Unchanged);
            }
            if self.staging.is_some() {
                self.lacking.apply(&from, &target, None)?;
            }
            return Ok(Transferred::Updated);
        }
        let Some(staging) = &self.staging else {
            return Ok(Transferred::Copied(None));
        };
        let staging = context.stores.resolve(staging)?;
        let staged = match may_be_refused(&self.path) {
            true => attempt_file(&staging).join(&self.path),
            false => attempt_file(&staging),
        };
        attempt_copy(&from, &staged, &self.options)?;
        let replaced = (self.target != Target::Missing).then_some(&target);
        self.attributes.apply(&from, &staged, replaced)?;
        let name = staged.relative_to(&staging).map(str::to_owned);
        Ok(Transferred::Copied(name))
    }
}

impl TransferTask {
    fn is_same(&self, from: &Location, target: &Location) -> Result<bool> {
        if self.target != Target::SameSize {
            return Ok(self.target == Target::Same);
        }
        let source = digest_with(from, &self.options)?;
        Ok(source == digest_with(target, &self.options.unmetered())?)
    }
}

/// Whether some store might refuse this path, as HDFS does a colon. Such a file is staged under
/// its own path, so that a refusal fails that one file and not a commit that is already decided.
fn may_be_refused(path: &str) -> bool {
    /// The shortest limit on a name among common file systems, eCryptfs's.
    const SAFE_NAME: usize = 143;
    const SAFE_PATH: usize = 512;
    path.len() > SAFE_PATH
        || path.contains(|letter: char| letter.is_control() || r#":\*?"<>|"#.contains(letter))
        || path
            .split('/')
            .any(|name| name.len() > SAFE_NAME || name == ".snapshot")
}
