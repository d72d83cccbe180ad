//! One run, from the lock to the report.

use std::{
    num::NonZero,
    sync::{Arc, OnceLock},
};

use howdah_core::{Error, Meter, Result, Unit, parallel_map};
use howdah_job::Context;
use howdah_store::{Changes, Entry, Location, Lock, Origin, Place, Snapshot, runs};
use parking_lot::Mutex;

use super::{
    Action, SyncOptions, SyncReport,
    batch::Batch,
    checksummed_name, child_path,
    ends::Ends,
    extras::Extras,
    folder::Folder,
    ledger::Ledger,
    transfer::Target,
    walk::{Extra, Found, Pair, Walk},
};
use crate::attributes::Attributes;

/// Copies what differs from a source folder or file to a destination.
///
/// Once the run has begun, its errors are in the report: see [`SyncReport::failure`].
pub fn sync(
    context: &Context,
    source: &str,
    destination: &str,
    options: &SyncOptions,
) -> Result<SyncReport> {
    let ends = Ends::resolve(&context.stores, source, destination)?;
    if options.preserve.owner && scheme(&ends.source) != scheme(&ends.root) {
        return Err(Error::usage(
            "owners can be preserved only between stores of one kind",
        ));
    }
    let top = top_folder(&ends, options);
    // Before the lock, which would create the root open to all.
    top.open(&Mutex::default(), context.dry_run)?;
    let mut job = Job::begin(context, &ends, options)?;
    job.report.stopped = job.run(&ends, top).err();
    Ok(job.end())
}

fn scheme(place: &Location) -> Option<&str> {
    place.store().uri().split(':').next()
}

/// The root's counterpart. A root that exists keeps its access, since it may be anybody's.
fn top_folder(ends: &Ends, options: &SyncOptions) -> Arc<Folder> {
    let is_tree = ends.file_name.is_none();
    Arc::new(Folder {
        path: String::new(),
        source: match is_tree {
            true => ends.source.clone(),
            false => ends.source.parent(),
        },
        target: ends.root.clone(),
        is_present: ends.root_entry.is_some(),
        attributes: Attributes::default(),
        lacking: match is_tree && ends.root_entry.is_none() {
            true => Attributes::of(&ends.source_entry, options.preserve, &ends.root),
            false => Attributes::default(),
        },
        parent: None,
        opened: OnceLock::new(),
    })
}

pub(super) struct Job<'a> {
    pub context: &'a Context,
    /// The context with half of the memory. The rest is for listings, the batch and the ledger.
    pub tasks: Context,
    pub options: &'a SyncOptions,
    pub root: &'a Location,
    /// How many listings or other small calls are in flight, and how many files.
    pub width: usize,
    pub transfers: usize,
    pub meter: Arc<Meter>,
    pub batch: Batch,
    pub ledger: Ledger,
    pub report: SyncReport,
    /// None in a dry run.
    lock: Option<Lock>,
    extras: Extras,
    blocked: Vec<(Arc<Folder>, Entry)>,
    source_has_files: bool,
}

impl<'a> Job<'a> {
    fn begin(context: &'a Context, ends: &'a Ends, options: &'a SyncOptions) -> Result<Self> {
        let root = &ends.root;
        let lock = match context.dry_run {
            true => None,
            false => Some(context.lock(std::slice::from_ref(root))?),
        };
        if context.dry_run && Snapshot::read(root)?.unfinished {
            let note = "has an unfinished commit, which a real run would finish first";
            context.progress.note(format_args!("{root} {note}"));
        }
        let report = SyncReport {
            source: ends.source.to_string(),
            destination: ends.destination().to_string(),
            ..SyncReport::default()
        };
        let name = ends.file_name.as_deref().unwrap_or_default();
        let job = [&report.source, name, options.filter.description()].join("\0");
        let concurrency = |place: &Location| place.capabilities().concurrency;
        let width = concurrency(root).max(concurrency(&ends.source));
        // A file on a network spends most of its time waiting for answers. Memory holds back large ones.
        let is_local = [root, &ends.source].map(scheme) == [Some("file"); 2];
        let usual = if is_local || width == 1 {
            width
        } else {
            8 * width
        };
        let transfers = options.transfers.map_or(usual, NonZero::get);
        Ok(Self {
            context,
            tasks: context.with_memory(context.memory.usable() / 2),
            options,
            root,
            width: width.min(transfers),
            transfers,
            meter: Arc::new(context.progress.meter("sync", Unit::Bytes, None)),
            batch: Batch::default(),
            ledger: Ledger::load(root, &job)?,
            report,
            lock,
            extras: Extras::new(options),
            blocked: Vec::new(),
            source_has_files: false,
        })
    }

    fn run(&mut self, ends: &Ends, top: Arc<Folder>) -> Result<()> {
        let mut walk = Walk {
            options: self.options,
            source_root: &ends.source,
            root: self.root,
            delete: self.options.delete && ends.file_name.is_none(),
        };
        let start = match &ends.file_name {
            Some(name) => {
                let target = self.root.join(name).stat()?;
                walk.pair(&top, name.clone(), ends.source_entry.clone(), target)
            }
            None => vec![Found::Folder(top)],
        };
        self.copy(&walk, start)?;
        if self.extras.is_empty() && self.blocked.is_empty() || !self.may_delete() {
            return Ok(());
        }

        let extras = self.extras.approve(self.source_has_files)?.into_iter();
        let (in_the_way, others): (Vec<_>, Vec<_>) = extras.partition(|each| each.is_in_the_way);
        let mut start = Vec::new();
        walk.delete = false;
        self.retire(&in_the_way)?;
        for (folder, source) in std::mem::take(&mut self.blocked) {
            let path = child_path(&folder.path, &source.name);
            let target = match self.context.dry_run {
                true if in_the_way.iter().any(|extra| extra.path == path) => None,
                _ => self.root.join(&path).stat()?,
            };
            start.extend(walk.pair(&folder, path, source, target));
        }
        self.copy(&walk, start)?;
        if others.is_empty() || !self.may_delete() {
            return Ok(());
        }
        self.retire(&others)
    }

    fn may_delete(&self) -> bool {
        if self.report.failed > 0 {
            let note = "Extra files stay in the destination until a run has no errors.";
            self.context.progress.note(note);
        }
        self.report.failed == 0
    }

    fn copy(&mut self, walk: &Walk<'_>, start: Vec<Found>) -> Result<()> {
        walk.run(start, self.width, |found| self.visit(found))?;
        self.flush()
    }

    fn visit(&mut self, found: Found) -> Result<()> {
        let follows_its_file =
            matches!(&found, Found::File(pair) if checksummed_name(&pair.source.name).is_some());
        if self.batch_is_full() && !follows_its_file {
            self.flush()?;
            self.ledger.save()?;
        }
        match found {
            Found::File(pair) => self.visit_file(pair),
            Found::Folder(folder) => {
                let needs_work = !folder.is_present || !folder.lacking.is_empty();
                let is_root = folder.parent.is_none();
                if needs_work && !is_root && self.options.filter.covers_folders() {
                    self.batch.folders.push(folder);
                }
            }
            Found::Extra(extra) => {
                let is_covered = !extra.entry.is_folder || self.options.filter.covers_folders();
                if is_covered || extra.is_in_the_way {
                    self.extras.add(extra);
                }
            }
            Found::Blocked(folder, source) => {
                self.source_has_files = true;
                self.blocked.push((folder, source));
            }
            Found::Kept(path) => self.extras.keep(&path),
            Found::Link(path) => {
                self.report.links_skipped += 1;
                let note = format!("Skipped {path}: a symbolic link to a folder.");
                self.context.progress.note(note);
            }
            Found::Failed(path, error) => self.report.fail(&path, error),
        }
        Ok(())
    }

    fn visit_file(&mut self, pair: Pair) {
        self.source_has_files = true;
        let Some(copy) = &pair.target else {
            return self.batch.add(pair, Target::Missing);
        };
        if copy.size != pair.source.size {
            self.batch.add(pair, Target::Different);
        } else if self.options.checksum || !self.ledger.vouches_for(&pair.path, &pair.source, copy)
        {
            self.batch.add(pair, Target::SameSize);
        } else if self.attributes(&pair).lacking_in(copy).is_empty() {
            self.report.unchanged.add(pair.source.size);
        } else {
            self.batch.add(pair, Target::Same);
        }
    }

    fn retire(&mut self, extras: &[Extra]) -> Result<()> {
        let (mut changes, mut files, mut folders) = (Changes::default(), Vec::new(), 0);
        for extra in extras {
            if extra.entry.is_folder {
                changes.remove_folder(&extra.path);
                folders += 1;
            // The commit of a new file has already retired its predecessor's checksums.
            } else if checksummed_name(&extra.entry.name).is_none()
                || self.root.join(&extra.path).exists()?
            {
                changes.retire(&extra.path, Origin::Foreign);
                files.push(extra);
            }
        }
        if files.is_empty() && folders == 0 {
            return Ok(());
        }
        let (count, source) = (files.len(), &self.report.source);
        changes.set_summary(format!("{count} files deleted that {source} lacks"));
        self.commit(changes)?;
        self.report.folders_removed += folders;
        for file in files {
            self.report
                .record(Action::Delete, &file.path, file.entry.size);
        }
        if !self.context.dry_run {
            self.restore_times(extras.iter().map(|extra| extra.folder.clone()).collect());
        }
        Ok(())
    }

    pub fn place(&self) -> Option<&Place> {
        self.lock.as_ref()?.places().first()
    }

    pub fn commit(&mut self, changes: Changes) -> Result<()> {
        if let Some(lock) = &mut self.lock {
            lock.commit(vec![changes])?;
            self.report.commits += 1;
        }
        Ok(())
    }

    pub fn restore_times(&mut self, mut folders: Vec<Arc<Folder>>) {
        folders.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        folders.dedup_by(|a, b| a.path == b.path);
        let outcomes = parallel_map(self.width, &folders, |folder| folder.restore_time());
        for (folder, outcome) in folders.iter().zip(outcomes) {
            if let Err(error) = outcome {
                self.report.fail(&folder.path, error);
            }
        }
    }

    fn end(self) -> SyncReport {
        let mut report = self.report;
        let saw_everything = report.failure().is_none();
        let ended = self.lock.map_or(Ok(()), |lock| {
            self.ledger.finish(saw_everything)?;
            lock.release()
        });
        match ended.and_then(|()| runs::held_bytes(self.root)) {
            Ok(bytes) => report.held_bytes = bytes,
            Err(error) => report.stopped = report.stopped.or(Some(error)),
        }
        report
    }
}
