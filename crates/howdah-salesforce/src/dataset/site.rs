//! A run's hold on one dataset's folder: its lock, or just a look at it.

use howdah_core::{Error, Result, ResultExt};
use howdah_job::Context;
use howdah_store::{Changes, Location, Lock, Snapshot, State, runs};
use tempfile::TempDir;

use super::Dataset;

pub struct Site {
    root: Location,
    journal: State,
    /// The staging folder, or a local one for a run that writes nothing to the lake.
    pub scratch: Location,
    lock: Option<Lock>,
    _temporary: Option<TempDir>,
}

impl Site {
    /// Takes the lock, unless this is a dry run.
    pub fn claim(context: &Context, root: &Location) -> Result<Self> {
        if context.dry_run {
            return Self::observe(context, root);
        }
        let lock = context.lock(std::slice::from_ref(root))?;
        let place = &lock.places()[0];
        Ok(Self {
            root: root.clone(),
            journal: place.state().clone(),
            scratch: place.staging(),
            lock: Some(lock),
            _temporary: None,
        })
    }

    pub fn observe(context: &Context, root: &Location) -> Result<Self> {
        let snapshot = Snapshot::read(root)?;
        if snapshot.unfinished {
            return Err(Error::retryable(format!(
                "a commit at {root} is under way or was interrupted"
            ))
            .remedy("Wait for it, or run `update`, which finishes it"));
        }
        let temporary = TempDir::with_prefix("howdah-").context("the temporary folder")?;
        let scratch = context
            .stores
            .resolve(&temporary.path().to_string_lossy())?;
        // The rows that pass through it are no business of this machine's other users.
        let private = howdah_store::Access {
            mode: 0o700,
            ownership: howdah_store::Ownership::Unchanged,
        };
        scratch.set_access(&private)?;
        Ok(Self {
            root: root.clone(),
            journal: snapshot.state,
            scratch,
            lock: None,
            _temporary: Some(temporary),
        })
    }

    pub fn dataset(&self) -> Result<Option<Dataset>> {
        Dataset::find(&self.root, &self.journal)
    }

    pub fn journal(&self) -> &State {
        &self.journal
    }

    pub fn is_locked(&self) -> bool {
        self.lock.is_some()
    }

    /// Commits and releases the lock, if there is one, and returns the bytes held for undo.
    pub fn finish(self, changes: Option<Changes>) -> Result<u64> {
        if let Some(mut lock) = self.lock {
            changes.map_or(Ok(()), |changes| lock.commit(vec![changes]))?;
            lock.release()?;
        }
        runs::held_bytes(&self.root)
    }
}
