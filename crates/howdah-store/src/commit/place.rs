//! One locked root: its claim, its staging folder and its state.

use std::collections::HashSet;

use howdah_core::{Error, Kind, Result};

use super::{
    LockOptions, META_FOLDER, Origin, Run, State,
    heartbeat::{self, Heartbeat},
    journal::{Commit, Entry, Event, Journal},
    owner::Owner,
    retired::{self, Holding},
};
use crate::{Access, Location, Ownership};

/// About fifty runs. Older entries go, unless they still hold retired files.
const ENTRIES_KEPT: u64 = 150;
const TRIMMED_AT_ONCE: u64 = 30;

/// A place as a reader without the lock sees it, for dry runs and status.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// As of the last commit, finished or not.
    pub state: State,
    /// A commit is being applied, or was interrupted, so the files may not match the state yet.
    pub unfinished: bool,
}

impl Snapshot {
    pub fn read(root: &Location) -> Result<Self> {
        let journal = Journal::at(root);
        let Some(head) = journal.head()? else {
            return Ok(Self::default());
        };
        let read =
            |number: Option<u64>| number.map(|number| journal.read_commit(number)).transpose();
        // Only the first participant's entry proves a commit.
        let commit = match read(head.pending)?.filter(|commit| commit.position == 0) {
            Some(commit) => Some(commit),
            None => read(head.settled)?,
        };
        Ok(Self {
            state: commit.unwrap_or_default().state,
            unfinished: head.pending.is_some(),
        })
    }
}

/// A root whose lock this run holds.
#[derive(Debug)]
pub struct Place {
    pub(super) root: Location,
    pub(super) journal: Journal,
    pub(super) claim: u64,
    /// Our newest entry, except that `settled` and `pending` run ahead of what is stored.
    pub(super) head: Entry,
    /// The commit that `head.settled` names.
    pub(super) in_force: Commit,
    _heartbeat: Heartbeat,
}

impl Place {
    pub fn root(&self) -> &Location {
        &self.root
    }

    /// Where to write the files that a commit will publish. It is emptied when the lock ends.
    pub fn staging(&self) -> Location {
        staging_folder(&self.root).join(self.claim.to_string())
    }

    /// A name in [`staging`](Self::staging) that nothing else uses.
    pub fn new_staged_file(&self) -> Location {
        self.staging()
            .join(uuid::Uuid::new_v4().simple().to_string())
    }

    /// The state as of the last commit.
    pub fn state(&self) -> &State {
        &self.in_force.state
    }

    /// The size of the retired files, which `runs prune` would free.
    pub fn held_bytes(&self) -> Result<u64> {
        super::runs::held_bytes(&self.root)
    }

    pub(super) fn claim(
        root: &Location,
        run: &Run,
        owner: &Owner,
        options: &LockOptions,
    ) -> Result<Self> {
        let journal = Journal::at(root);
        let head = match journal.head()? {
            None => Entry::first(run, owner),
            Some(head) => {
                let event = if head.event == Event::Release {
                    Event::Claim
                } else if head.owner.is_dead_to(owner)
                    || heartbeat::silence(root, head.number)? >= options.stalled_after
                {
                    Event::Takeover
                } else {
                    let Entry { run, owner, .. } = head;
                    return Err(locked(
                        root,
                        format!("`{}` (run {}, {owner}) holds the lock", run.command, run.id),
                    ));
                };
                Entry {
                    run: run.clone(),
                    owner: owner.clone(),
                    ..head.next(event)
                }
            }
        };
        // After a long pause the number may be free only because it was trimmed.
        if !journal.append(&head)? || journal.numbers()?.last() != Some(&head.number) {
            return Err(locked(root, "another run took the lock first"));
        }
        let in_force = head
            .settled
            .map(|number| journal.read_commit(number))
            .transpose()?
            .unwrap_or_default();
        let _heartbeat = Heartbeat::start(root, options.heartbeat_every)?;
        Ok(Self {
            root: root.clone(),
            journal,
            claim: head.number,
            head,
            in_force,
            _heartbeat,
        })
    }

    pub(super) fn append(&mut self, entry: Entry) -> Result<()> {
        if !self.journal.append(&entry)? {
            return Err(self.overtaken());
        }
        self.head = entry;
        Ok(())
    }

    /// Narrows the window for a late call on stores where the call itself cannot be fenced.
    pub(super) fn check_still_held(&self) -> Result<()> {
        if self.journal.file(self.head.number + 1).exists()? {
            Err(self.overtaken())
        } else {
            Ok(())
        }
    }

    fn overtaken(&self) -> Error {
        locked(
            &self.root,
            "this run stalled, and another took over its lock",
        )
    }

    /// Notes that the pending commit is applied. The next entry makes that known.
    pub(super) fn settle(&mut self, commit: Commit) {
        self.head.settled = self.head.pending.take();
        self.in_force = commit;
    }

    /// Removes what earlier owners left uncommitted, and opens our own staging folder.
    ///
    /// Only earlier claims are touched: we may have been overtaken since, without knowing.
    pub(super) fn clear_leftovers(&self) -> Result<()> {
        let staging = staging_folder(&self.root);
        for folder in staging.list()?.unwrap_or_default() {
            if folder
                .name
                .parse()
                .is_ok_and(|claim: u64| claim < self.claim)
            {
                staging.join(folder.name).delete_tree()?;
            }
        }
        for holding in Holding::list(&self.root)? {
            // A commit that never happened holds only empty folders and duplicates.
            if holding.claim < self.claim
                && holding.sequence == self.in_force.sequence + 1
                && holding.journal == self.journal_tag()
            {
                retired::folder(&self.root)
                    .join(holding.name())
                    .delete_tree()?;
            }
        }
        make_private_folder(&self.staging())
    }

    /// Marks our retired folders, so that those of a journal that was deleted are never misjudged.
    pub(super) fn journal_tag(&self) -> u32 {
        xxhash_rust::xxh3::xxh3_64(self.head.place.as_bytes()) as u32
    }

    /// Whether the journal is due for [`trim`](Self::trim).
    pub(super) fn journal_is_long(&self) -> bool {
        self.head.number >= self.head.trimmed + ENTRIES_KEPT + TRIMMED_AT_ONCE
    }

    /// Deletes the old entries from `start` on that nothing needs any more.
    ///
    /// The commits made under one lock stay or go together, or an undo would reverse only some.
    pub(super) fn trim(&mut self, start: u64) -> Result<()> {
        let mut end = self.head.number.saturating_sub(ENTRIES_KEPT);
        let owner_at = |number| -> Result<Option<Owner>> {
            let entry = self.journal.read_if_exists(number)?;
            Ok(entry.map(|entry| entry.owner))
        };
        let partly_recent = owner_at(end)?;
        if partly_recent.is_some() && owner_at(start)? == partly_recent {
            return Ok(());
        }
        let holding: HashSet<u64> = Holding::list(&self.root)?
            .iter()
            .map(|holding| holding.sequence)
            .collect();
        let mut old = Vec::new();
        for number in self.journal.numbers()? {
            if !(start..end).contains(&number) {
                continue;
            }
            let entry = self.journal.read(number)?;
            if partly_recent.as_ref() == Some(&entry.owner) {
                end = number;
            } else if entry.event != Event::Takeover {
                let is_needed = entry.commit().map(|commit| {
                    holding.contains(&commit.sequence) || Some(number) >= self.head.settled
                });
                old.push((entry.owner, number, is_needed));
            }
        }
        for of_one_lock in old.chunk_by(|(a, ..), (b, ..)| a == b) {
            let keeps_commits = of_one_lock.iter().any(|(.., needed)| *needed == Some(true));
            for (_, number, is_needed) in of_one_lock {
                let is_commit = is_needed.is_some();
                if !(keeps_commits && is_commit) {
                    self.journal.file(*number).delete()?;
                }
            }
        }
        self.head.trimmed = end;
        Ok(())
    }

    /// A folder, still empty, for files that `commit` retires here.
    pub(super) fn holding(&self, commit: &Commit, origin: Origin) -> Holding {
        Holding {
            sequence: commit.sequence,
            generation: commit.generation,
            claim: self.claim,
            journal: self.journal_tag(),
            origin,
            bytes: 0,
        }
    }

    /// Keeps the entry of a commit that retires files only at other places, since undoing it there
    /// needs this part too.
    pub(super) fn keep_until_pruned(&self, commit: &Commit) -> Result<()> {
        let holding = self.holding(commit, Origin::Foreign).name();
        let marker = retired::folder(&self.root).join(holding).join("elsewhere");
        marker.put(b"")
    }
}

pub(super) fn staging_folder(root: &Location) -> Location {
    root.join(META_FOLDER).join("staging")
}

/// Files from a closed folder pass through here, so strangers stay out. A group that may write
/// keeps its rights, so that a colleague can recover.
pub(super) fn make_private_folder(folder: &Location) -> Result<()> {
    folder.make_folder()?;
    let Some(Access { mode, .. }) = folder.access()? else {
        return Ok(());
    };
    let denied = if mode & 0o020 == 0 { 0o077 } else { 0o007 };
    if mode & denied == 0 {
        return Ok(());
    }
    folder.set_access(&Access {
        mode: mode & !denied,
        ownership: Ownership::Unchanged,
    })
}

fn locked(root: &Location, cause: impl std::fmt::Display) -> Error {
    Error::new(Kind::Locked, cause)
        .context(root)
        .remedy("Run the command again when it has ended")
}
