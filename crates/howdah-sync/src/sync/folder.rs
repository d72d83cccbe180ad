//! A source folder and its counterpart, which is created when something first needs it.

use std::sync::{Arc, OnceLock};

use howdah_core::Result;
use howdah_store::Location;
use parking_lot::Mutex;

use crate::attributes::Attributes;

#[derive(Debug)]
pub(super) struct Folder {
    /// Relative to the root, and empty for the root itself.
    pub path: String,
    pub source: Location,
    pub target: Location,
    /// Whether the target existed when it was looked for.
    pub is_present: bool,
    /// Those of the source.
    pub attributes: Attributes,
    /// Those that the target lacks.
    pub lacking: Attributes,
    pub parent: Option<Arc<Folder>>,
    pub opened: OnceLock<Result<()>>,
}

impl Folder {
    /// Creates the target and its parents, and adds those that are new to `made`.
    ///
    /// Access is set before any file arrives, so a closed folder is never open with data in it.
    pub fn open(self: &Arc<Self>, made: &Mutex<Vec<Arc<Self>>>, dry_run: bool) -> Result<()> {
        let open = || {
            if let Some(parent) = &self.parent {
                parent.open(made, dry_run)?;
            }
            if !self.target.capabilities().renames {
                return Ok(());
            }
            if !dry_run {
                if !self.is_present {
                    self.target.make_folder()?;
                }
                self.lacking
                    .apply_access(&self.source, &self.target, None)
                    .map_err(not_preserved)?;
            }
            if !self.is_present {
                made.lock().push(self.clone());
            }
            Ok(())
        };
        self.opened.get_or_init(open).clone()
    }

    /// Sets the time again, which every change to the folder's names has moved.
    pub fn restore_time(&self) -> Result<()> {
        let time = self.attributes.modified;
        time.map_or(Ok(()), |time| self.target.set_modified(time))
            .map_err(not_preserved)
    }
}

fn not_preserved(error: howdah_core::Error) -> howdah_core::Error {
    error.remedy("If the folder belongs to someone else, give --preserve none")
}
