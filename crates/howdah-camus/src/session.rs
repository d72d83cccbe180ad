//! One topic while its lock is held on every cluster.

use howdah_core::{Error, Result, parallel_map};
use howdah_job::Context;
use howdah_store::{Changes, Location, Lock, Place, Snapshot, runs};

use crate::{
    HourReport, Mode, Status,
    cache::Cache,
    folders::{ModelIs, close_like},
    hour::Hour,
    pipeline::Staged,
    topic::Topic,
};

pub(crate) struct Session<'a> {
    pub topic: &'a Topic,
    /// `None` on a dry run.
    lock: Option<Lock>,
    cache: Cache,
    /// What ended the topic's part in this run.
    failure: Option<Error>,
}

impl<'a> Session<'a> {
    pub fn open(context: &Context, topic: &'a Topic, mode: Mode) -> Result<Self> {
        let lock = (!context.dry_run)
            .then(|| close_new_roots(topic).and_then(|()| context.lock(&topic.roots)))
            .transpose()?;
        for root in topic.roots.iter().filter(|_| context.dry_run) {
            if Snapshot::read(root)?.unfinished {
                context.progress.note(format!(
                    "{root} has an unfinished commit, which a real run would finish first"
                ));
            }
        }
        Ok(Self {
            topic,
            lock,
            cache: Cache::load(topic, mode)?,
            failure: None,
        })
    }

    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    pub fn known_events(&self, hour: &Hour<'_>) -> Option<u64> {
        self.cache.events(hour)
    }

    pub fn staging(&self) -> Vec<Location> {
        self.lock
            .iter()
            .flat_map(Lock::places)
            .map(Place::staging)
            .collect()
    }

    /// Commits all of these hours that are ready, on all clusters or on none.
    pub fn commit(
        &mut self,
        hours: Vec<(&Hour<'_>, Result<Staged>)>,
        width: usize,
    ) -> Vec<HourReport> {
        let is_real = self.lock.is_some();
        let (mut ready, mut reports) = (Vec::new(), Vec::new());
        let share = width.div_ceil(hours.len().max(1));
        let prepared = parallel_map(width, hours, |(hour, staged)| {
            let prepare = |staged: Staged| {
                if is_real && staged.changes_files() {
                    staged.prepare(hour, share)?;
                }
                Ok(staged)
            };
            (hour, staged.and_then(prepare))
        });
        for (hour, staged) in prepared {
            match staged {
                Ok(staged) => ready.push((hour, staged)),
                Err(error) => reports.push(HourReport::failed(hour, error)),
            }
        }
        if let Err(error) = self.publish(&ready) {
            self.failure = Some(error);
            reports.extend(
                ready
                    .iter()
                    .map(|(hour, _)| HourReport::new(hour, Status::Failed)),
            );
            return reports;
        }
        if is_real && let Err(error) = self.remember(&ready, width) {
            self.failure = Some(error);
        }
        reports.extend(ready.into_iter().map(|(_, staged)| staged.report));
        reports
    }

    fn publish(&mut self, ready: &[(&Hour<'_>, Staged)]) -> Result<()> {
        let changed: Vec<_> = ready
            .iter()
            .filter(|(_, staged)| staged.changes_files())
            .collect();
        let summary = match changed[..] {
            [] => return Ok(()),
            [(hour, _)] => format!("{} reconciled", hour.time.folder),
            [(first, _), .., (last, _)] => format!(
                "{} hours from {} to {} reconciled",
                changed.len(),
                first.time.folder,
                last.time.folder
            ),
        };
        // With a damaged file gone, the hour may list just as it did before that file came, and
        // deduplicate would never look for its rescued events.
        let hides_events =
            |report: &HourReport| !report.damaged.is_empty() && !report.rescue_folders.is_empty();
        if self.lock.is_some()
            && changed
                .iter()
                .any(|(_, staged)| hides_events(&staged.report))
        {
            self.cache.forget_all(self.topic)?;
        }
        let mut changes = vec![Changes::new(summary); self.topic.roots.len()];
        changes.iter_mut().for_each(Changes::keep_staged_access);
        for (hour, staged) in changed {
            staged.add_to(hour, &mut changes);
        }
        self.lock
            .as_mut()
            .map_or(Ok(()), |lock| lock.commit(changes))
    }

    /// Lists the hours again, since publishing may have given their files new times.
    fn remember(&mut self, ready: &[(&Hour<'_>, Staged)], width: usize) -> Result<()> {
        let settled = ready
            .iter()
            .filter(|(_, staged)| staged.report.status != Status::Tied);
        let listed = parallel_map(width, settled, |(hour, staged)| {
            let now = if staged.changes_files() {
                hour.list()?
            } else {
                (*hour).clone()
            };
            let events = staged
                .report
                .after
                .first()
                .filter(|_| staged.left(hour, &now));
            Ok::<_, Error>(events.map(|events| (now, *events)))
        });
        for hour in listed {
            if let Some((now, events)) = hour? {
                self.cache.remember(&now, events);
            }
        }
        self.cache.save()
    }

    /// Ends the lock, and returns the size of the topic's retired files.
    pub fn close(self) -> Result<u64> {
        if let Some(error) = self.failure {
            return Err(error);
        }
        self.lock.map(Lock::release).transpose()?;
        self.topic.roots.iter().map(runs::held_bytes).sum()
    }
}

/// Before the lock, which would create a missing root open to all.
fn close_new_roots(topic: &Topic) -> Result<()> {
    for model in &topic.roots {
        if model.exists()? {
            let mut others = topic.roots.iter().filter(|root| *root != model);
            return others.try_for_each(|root| close_like(root, model, ModelIs::Elsewhere));
        }
    }
    Ok(())
}
