//! The work that one commit publishes.

use std::{
    collections::{BTreeMap, HashMap},
    num::NonZero,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use howdah_core::{Error, Kind, Result, human_bytes, parallel_map, try_parallel_map};
use howdah_job::attempt_file;
use howdah_store::{Changes, Entry, Origin};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

use super::{
    Action, Tally, TransferTask, child_path,
    folder::Folder,
    job::Job,
    transfer::{Target, Transferred},
    walk::Pair,
};
use crate::{
    Throttle,
    attributes::Attributes,
    copy::{CopyOptions, copy_memory},
};

const USUAL_FILES: usize = 4096;
const USUAL_BYTES: u64 = 4 << 30;
/// Enough large files to keep several streams busy.
const FEWEST_FILES: usize = 8;
const FILES_PER_SLOT: usize = 8;
const FEWEST_FILES_TO_SAMPLE: usize = 16;
/// A file's share of the batch, its commit and its journal entry, with room to spare.
const MEMORY_PER_FILE: u64 = 8 << 10;
/// After this many failures in a row that retries did not cure, a store is down.
const OUTAGE: usize = 32;

#[derive(Default)]
pub(super) struct Batch {
    files: Vec<(Pair, Target)>,
    bytes: u64,
    /// Those that are missing or lack attributes, whether or not a file goes into them.
    pub folders: Vec<Arc<Folder>>,
}

impl Batch {
    pub fn add(&mut self, pair: Pair, target: Target) {
        if target != Target::Same {
            self.bytes += pair.source.size;
        }
        self.files.push((pair, target));
    }
}

impl Job<'_> {
    pub fn batch_is_full(&self) -> bool {
        let count = self.batch.files.len() + self.batch.folders.len();
        if let Some(limit) = self.options.batch_files.map(NonZero::get) {
            return count >= limit;
        }
        // Each commit lists the folders that it touches, so batches grow with the work done, to
        // keep a huge folder from being listed hundreds of times.
        let most = (self.context.memory.usable() / MEMORY_PER_FILE) as usize;
        let files = (self.report.copied.files + self.report.replaced.files) as usize / 4;
        let rate = self
            .options
            .throttle
            .as_ref()
            .map(Throttle::bytes_per_second);
        let bytes = rate.map_or(USUAL_BYTES, |rate| rate.saturating_mul(60).min(USUAL_BYTES));
        // Asked last, since it may start Spark.
        let feeds_every_slot =
            || self.context.engine.is_threads() || count >= FILES_PER_SLOT * self.context.slots();
        let is_enough =
            count >= files.max(USUAL_FILES) || count >= FEWEST_FILES && self.batch.bytes >= bytes;
        count >= most || is_enough && feeds_every_slot()
    }

    /// Runs and commits the batch. A file that fails is reported, and the others go ahead.
    pub fn flush(&mut self) -> Result<()> {
        let Batch { files, folders, .. } = std::mem::take(&mut self.batch);
        let (started, dry_run) = (Timestamp::now(), self.context.dry_run);
        let made = Mutex::new(Vec::new());
        let opened = parallel_map(self.width, folders, |folder| {
            (folder.open(&made, dry_run), folder)
        });
        let receipts = self.transfer(&files, &made);
        let made = made.into_inner();

        let mut touched: Vec<Arc<Folder>> = Vec::new();
        for (outcome, folder) in opened {
            match outcome {
                Ok(()) => touched.push(folder),
                Err(error) => self.report.fail(&folder.path, error),
            }
        }
        touched.extend(made.iter().cloned());
        touched.extend(made.iter().filter_map(|folder| folder.parent.clone()));

        let (mut done, mut abandoned) = (Vec::new(), false);
        for ((pair, _), receipt) in files.into_iter().zip(receipts) {
            match receipt {
                Some(Ok(receipt)) => done.push((pair, receipt)),
                Some(Err(error)) => self.report.fail(&pair.path, error),
                None => abandoned = true,
            }
        }
        self.publish(&done, &made)?;
        self.report.folders_made += made.len() as u64;
        for (pair, receipt) in &done {
            let action = match receipt {
                Transferred::Unchanged => {
                    self.report.unchanged.add(pair.source.size);
                    continue;
                }
                Transferred::Updated => Action::Update,
                Transferred::Copied(_) if pair.target.is_some() => Action::Replace,
                Transferred::Copied(_) => Action::Copy,
            };
            self.report.record(action, &pair.path, pair.source.size);
            touched.push(pair.folder.clone());
        }
        if !dry_run {
            self.restore_times(touched);
            self.learn(&done, started)?;
        }
        if abandoned {
            return Err(Error::retryable("stopped, since file after file failed")
                .remedy("Run the command again when the stores are well"));
        }
        Ok(())
    }

    /// A receipt for each file, or none for those that were not tried.
    fn transfer(
        &self,
        files: &[(Pair, Target)],
        made: &Mutex<Vec<Arc<Folder>>>,
    ) -> Vec<Option<Result<Transferred>>> {
        let sample = self.sample_new_file(files);
        if !self.context.engine.is_threads() {
            return self.transfer_elsewhere(files, made, sample.as_ref());
        }
        let failures_in_a_row = AtomicUsize::new(0);
        parallel_map(self.transfers, files, |(pair, target)| {
            if failures_in_a_row.load(Relaxed) >= OUTAGE {
                return None;
            }
            let opened = pair.folder.open(made, self.context.dry_run);
            let receipt = opened.and_then(|()| {
                self.tasks
                    .run_task(&self.task(pair, *target, sample.as_ref()))
            });
            match &receipt {
                Ok(_) => failures_in_a_row.store(0, Relaxed),
                Err(error) if error.kind() == Kind::Retryable => {
                    failures_in_a_row.fetch_add(1, Relaxed);
                }
                Err(_) => {}
            }
            Some(receipt)
        })
    }

    fn transfer_elsewhere(
        &self,
        files: &[(Pair, Target)],
        made: &Mutex<Vec<Arc<Folder>>>,
        sample: Option<&Entry>,
    ) -> Vec<Option<Result<Transferred>>> {
        let opened = parallel_map(self.width, files, |(pair, _)| {
            pair.folder.open(made, self.context.dry_run)
        });
        // Under a bandwidth limit, no more run at once than it has shares.
        let at_once = match self.options.throttle.is_some() && !files.is_empty() {
            true => self.context.slots().min(files.len()),
            false => usize::MAX,
        };
        let throttle = self
            .options
            .throttle
            .as_ref()
            .map(|whole| whole.share(at_once));
        let ready = files
            .iter()
            .zip(&opened)
            .filter(|(_, opened)| opened.is_ok());
        let mut tasks = ready.map(|((pair, target), _)| {
            let mut task = self.task(pair, *target, sample);
            task.options.throttle.clone_from(&throttle);
            task
        });
        let stages = std::iter::from_fn(|| {
            let some: Vec<_> = tasks.by_ref().take(at_once).collect();
            (!some.is_empty()).then(|| self.context.run_each("Copying", self.transfers, some))
        });
        let mut receipts = Vec::from_iter(stages.flatten()).into_iter();
        let receipt =
            |opened: Result<()>| opened.map_or_else(|error| Some(Err(error)), |()| receipts.next());
        opened.into_iter().map(receipt).collect()
    }

    /// What the store makes of a new file, which spares a call for each copy that wants that mode.
    fn sample_new_file(&self, files: &[(Pair, Target)]) -> Option<Entry> {
        let new = files
            .iter()
            .filter(|(_, target)| *target == Target::Missing);
        let is_worth_it = self.root.capabilities().renames && new.count() >= FEWEST_FILES_TO_SAMPLE;
        let sample = attempt_file(&self.place().filter(|_| is_worth_it)?.staging());
        let made = sample.create().and_then(|file| file.finish());
        made.and_then(|()| sample.stat()).ok()?
    }

    fn task(&self, pair: &Pair, target: Target, sample: Option<&Entry>) -> TransferTask {
        let attributes = match (self.attributes(pair), sample) {
            (all, Some(sample)) if target == Target::Missing => all.for_new_file_like(sample),
            (all, _) => all,
        };
        TransferTask {
            from: pair.from().to_string(),
            root: self.root.to_string(),
            path: pair.path.clone(),
            target,
            staging: self.place().map(|place| place.staging().to_string()),
            options: CopyOptions {
                size: Some(pair.source.size),
                expect: None,
                throttle: self.options.throttle.clone(),
                meter: Some(self.meter.clone()),
            },
            attributes,
            lacking: (pair.target.as_ref()).map_or(attributes, |file| attributes.lacking_in(file)),
            memory: copy_memory(pair.source.size, self.root),
        }
    }

    pub fn attributes(&self, pair: &Pair) -> Attributes {
        Attributes::of(&pair.source, self.options.preserve, self.root)
    }

    fn publish(&mut self, done: &[(Pair, Transferred)], made: &[Arc<Folder>]) -> Result<()> {
        let Some(staging) = self.place().map(|place| place.staging()) else {
            return Ok(());
        };
        let (mut changes, mut tally) = (Changes::default(), Tally::default());
        changes.keep_staged_access();
        for (pair, receipt) in done {
            if let Transferred::Copied(Some(name)) = receipt {
                changes.replace(&staging.join(name), &pair.path, Origin::Foreign);
                tally.add(pair.source.size);
            }
        }
        // The root holds the journal, so no undo could remove it.
        let made = made.iter().filter(|folder| folder.parent.is_some());
        let folders = made.map(|folder| changes.make_folder(&folder.path)).count();
        if tally.files == 0 && folders == 0 {
            return Ok(());
        }
        let (files, size, source) = (tally.files, human_bytes(tally.bytes), &self.report.source);
        changes.set_summary(format!("{files} files, {size}, from {source}"));
        self.commit(changes)
    }

    /// Tells the ledger of every pair that is now equal, by the copy's entry as it now stands.
    fn learn(&mut self, done: &[(Pair, Transferred)], started: Timestamp) -> Result<()> {
        let changed = done
            .iter()
            .filter(|(_, done)| *done != Transferred::Unchanged);
        let folders: BTreeMap<&str, &Folder> = changed
            .map(|(pair, _)| (pair.folder.path.as_str(), &*pair.folder))
            .collect();
        let listings = try_parallel_map(self.width, folders, |(path, folder)| {
            let entries = folder.target.list()?.unwrap_or_default().into_iter();
            Ok(entries.map(move |entry| (child_path(path, &entry.name), entry)))
        })?;
        let present: HashMap<String, Entry> = listings.into_iter().flatten().collect();
        for (pair, receipt) in done {
            let time = self.attributes(pair).modified;
            // Stores round times. A copy that is further off was written to by someone else.
            let is_ours = |copy: &&Entry| {
                let off_by = time.map(|time| time.duration_since(copy.modified).abs());
                copy.size == pair.source.size && off_by <= Some(SignedDuration::from_secs(2))
            };
            let copy = match receipt {
                Transferred::Updated if time.is_none() => pair.target.as_ref(),
                Transferred::Unchanged => pair.target.as_ref(),
                _ => present.get(&pair.path).filter(is_ours),
            };
            if let Some(copy) = copy {
                self.ledger.learn(&pair.path, &pair.source, copy, started);
            }
        }
        Ok(())
    }
}
