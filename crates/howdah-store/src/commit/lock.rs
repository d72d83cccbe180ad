//! The lock on one or several places, and the commits made under it.

use std::time::{Duration, Instant};

use howdah_core::{Error, Kind, Result};

use super::{
    Changes, Place, Run, apply,
    journal::{Commit, Entry, Event, Participant},
    owner::LiveOwner,
    prepare::prepare,
    recovery,
};
use crate::{Location, Stores};

#[derive(Clone, Copy, Debug)]
pub struct LockOptions {
    pub heartbeat_every: Duration,
    /// An owner that has been silent for this long is taken over.
    pub stalled_after: Duration,
    /// How long to wait for a live owner before failing with [`Kind::Locked`].
    pub wait: Duration,
}

impl Default for LockOptions {
    fn default() -> Self {
        Self {
            heartbeat_every: Duration::from_secs(15),
            stalled_after: Duration::from_secs(120),
            wait: Duration::ZERO,
        }
    }
}

/// The right to change some places. Dropping it releases it, as far as the stores allow.
#[derive(Debug)]
pub struct Lock {
    /// In the caller's order. The first one's journal decides each commit.
    places: Vec<Place>,
    /// A commit failed, so its outcome is for the next owner to settle.
    in_doubt: bool,
    // Last, so that we count as alive until the places are released.
    owner: LiveOwner,
}

impl Lock {
    /// Locks every root, and finishes or discards whatever an interrupted run left at them.
    pub fn acquire(
        stores: &Stores,
        roots: &[Location],
        run: &Run,
        options: &LockOptions,
    ) -> Result<Self> {
        if let Some((_, twice)) = roots
            .iter()
            .enumerate()
            .find(|(index, root)| roots[..*index].contains(root))
        {
            return Err(Error::usage(format!("{twice} is named twice")));
        }
        let started = Instant::now();
        loop {
            match Self::try_acquire(stores, roots, run, options) {
                Err(error) if error.kind() == Kind::Locked && started.elapsed() < options.wait => {
                    std::thread::sleep(Duration::from_millis(20 + fastrand::u64(..100)));
                }
                outcome => return outcome,
            }
        }
    }

    fn try_acquire(
        stores: &Stores,
        roots: &[Location],
        run: &Run,
        options: &LockOptions,
    ) -> Result<Self> {
        let mut lock = Self {
            places: Vec::new(),
            in_doubt: true,
            owner: LiveOwner::new(),
        };
        // In one fixed order, so that of two runs that want the same places, one gets them all.
        let mut ordered = roots.to_vec();
        ordered.sort_by_key(Location::to_string);
        for root in &ordered {
            lock.places
                .push(Place::claim(root, run, &lock.owner.0, options)?);
        }
        while let Some(uri) = recovery::missing_participant(&lock.places)? {
            let claimed = stores
                .resolve(&uri)
                .and_then(|root| Place::claim(&root, run, &lock.owner.0, options));
            lock.places.push(
                claimed.map_err(|error| error.context("an interrupted commit also involves"))?,
            );
        }
        recovery::recover(&mut lock.places)?;
        lock.in_doubt = false;
        for mut borrowed in lock.places.split_off(roots.len()) {
            release(&mut borrowed)?;
        }
        lock.places
            .sort_by_key(|place| roots.iter().position(|root| root == place.root()));
        lock.places.iter().try_for_each(Place::clear_leftovers)?;
        Ok(lock)
    }

    /// The locked places, in the order of the roots.
    pub fn places(&self) -> &[Place] {
        &self.places
    }

    pub(super) fn places_mut(&mut self) -> &mut [Place] {
        &mut self.places
    }

    /// Commits one [`Changes`] for each place, all or none.
    ///
    /// After an error the commit may still have happened; the next [`acquire`](Self::acquire)
    /// settles it, and this lock takes no further commit.
    pub fn commit(&mut self, changes: Vec<Changes>) -> Result<()> {
        if self.in_doubt {
            return Err(Error::failed("an earlier commit of this run failed")
                .remedy("Run the command again"));
        }
        if changes.len() != self.places.len() {
            return Err(Error::failed(
                "a commit needs one set of changes for each locked place",
            ));
        }
        self.in_doubt = true;
        let id = uuid::Uuid::new_v4().simple().to_string();
        let participants: Vec<Participant> = match &self.places[..] {
            [_] => Vec::new(),
            several => several
                .iter()
                .map(|place| Participant {
                    uri: place.root.to_string(),
                    place: place.head.place.clone(),
                })
                .collect(),
        };
        let mut commits = Vec::new();
        for (position, (place, changes)) in self.places.iter().zip(changes).enumerate() {
            commits.push(Commit {
                id: id.clone(),
                participants: participants.clone(),
                position,
                ..prepare(place, changes)?
            });
        }
        let retires = |commit: &Commit| commit.displaced().next().is_some();
        for (place, commit) in self.places.iter().zip(&commits) {
            if !retires(commit) && commits.iter().any(retires) {
                place.keep_until_pruned(commit)?;
            }
        }
        for (place, commit) in self.places.iter_mut().zip(&commits).rev() {
            let entry = place.head.next(Event::Commit(Box::new(commit.clone())));
            place.append(Entry {
                pending: Some(entry.number),
                ..entry
            })?;
        }
        apply::roll_forward(&self.places.iter().zip(&commits).collect::<Vec<_>>())?;
        for (place, commit) in self.places.iter_mut().zip(commits) {
            place.settle(commit);
        }
        self.in_doubt = false;
        Ok(())
    }

    /// Ends the lock, and reports what dropping it would ignore.
    pub fn release(mut self) -> Result<()> {
        self.release_all()
    }

    /// The first place goes last, and only if all others went: while its commit is pending on
    /// record, the others know that theirs happened.
    fn release_all(&mut self) -> Result<()> {
        let mut outcome = Ok(());
        while let Some(mut place) = self.places.pop() {
            if outcome.is_ok() || !self.places.is_empty() || place.head.commit().is_none() {
                outcome = outcome.and(release(&mut place));
            }
        }
        outcome
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // If this fails, the next run finds us dead and takes over.
        let _ = self.release_all();
    }
}

fn release(place: &mut Place) -> Result<()> {
    let settled = place.head.pending.is_none();
    if settled && place.journal_is_long() {
        place.trim(place.head.trimmed)?;
    }
    place.append(place.head.next(Event::Release))?;
    // Only now is it certain that no commit of ours, with an unknown outcome, needs these files.
    if settled {
        place.staging().delete_tree()
    } else {
        Ok(())
    }
}
