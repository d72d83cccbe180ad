//! The file channel's storage: a folder with a lock, the ledger, and each queue's segments.

mod disk;
mod log;
mod record;
mod recovery;
mod slots;

use std::{
    collections::BTreeMap,
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

pub use disk::{Disk, DiskFile, LocalDisk};
use howdah_core::{Error, Kind, Result, ResultExt, human_bytes};
use log::Log;
use parking_lot::Mutex;
use slots::Slots;

use super::{
    Limits, Queue,
    ledger::{Ledger, Tally},
    spec::Folders,
    storage::{Found, Safety, Snapshot, Storage},
};
use crate::{Batch, Probe, event::Limit};

pub(crate) struct FileStorage {
    folder: Folder,
    seed: u64,
    slots: Mutex<Slots>,
    logs: Mutex<BTreeMap<Queue, Arc<Log>>>,
    _lock: Arc<dyn DiskFile>,
}

impl FileStorage {
    pub fn open(disk: &Arc<dyn Disk>, folders: &Folders, probe: &Probe) -> Result<(Self, Ledger)> {
        let folder = Folder {
            disk: disk.clone(),
            path: choose_folder(&**disk, folders)?,
            segment_bytes: folders.segment_bytes,
        };
        make_folders(&**disk, &folder.path)?;
        let lock = folder.open("lock", true)?;
        if !lock.try_lock().context(folder.path.display())? {
            let message = format!("another channel is using {}", folder.path.display());
            let remedy = "Stop the other agent, or give each channel its own dataDirs";
            return Err(Error::new(Kind::Locked, message).remedy(remedy));
        }
        let (mut slots, ledger, torn) = Slots::open(&folder)?;
        folder.sync()?;
        let mut segments = folder.segments()?;
        let mut ledger = match ledger {
            Some(ledger) => ledger,
            None if segments.is_empty() => Ledger::new(),
            None => {
                let message = "both copies of the ledger are damaged or missing";
                let remedy =
                    "Restore ledger-0 or ledger-1, or move the folder aside to start empty";
                return Err(Error::bad_data(message)
                    .context(folder.path.display())
                    .remedy(remedy));
            }
        };
        if torn {
            probe.log("one copy of the ledger is torn; using the other, so some events may repeat");
        }
        let storage_seed = xxhash_rust::xxh3::xxh3_64(ledger.id.as_bytes());
        let mut logs = BTreeMap::new();
        for (queue, tally) in &mut ledger.queues {
            let log = Log::new(folder.clone(), *queue, storage_seed);
            tally.end = log.recover(segments.remove(queue).unwrap_or_default(), tally, probe)?;
            logs.insert(*queue, Arc::new(log));
        }
        // These belong to moves that were never committed, or to queues that were emptied.
        for (queue, firsts) in segments {
            for first in firsts {
                folder.remove(&segment_name(queue, first))?;
            }
        }
        folder.sync()?;
        slots.save_both(&|| Ok((0, serde_json::to_vec(&ledger).map_err(Error::failed)?)))?;
        let storage = Self {
            folder,
            seed: storage_seed,
            slots: Mutex::new(slots),
            logs: Mutex::new(logs),
            _lock: lock,
        };
        Ok((storage, ledger))
    }

    fn log(&self, queue: Queue) -> Arc<Log> {
        let create = || Arc::new(Log::new(self.folder.clone(), queue, self.seed));
        self.logs.lock().entry(queue).or_insert_with(create).clone()
    }
}

impl Storage for FileStorage {
    fn is_durable(&self) -> bool {
        true
    }

    fn check_room(&self, bytes: u64, limits: &Limits) -> Result<()> {
        let path = &self.folder.path;
        let message = match self.folder.disk.free_space(path) {
            Ok(free) if free.saturating_sub(bytes) >= limits.minimum_free_space => return Ok(()),
            Ok(_) => {
                let minimum = human_bytes(limits.minimum_free_space);
                format!("full, with less free space than its minimumRequiredSpace of {minimum}")
            }
            Err(error) => error.to_string(),
        };
        Err(Error::retryable(message).context(path.display()))
    }

    /// The originals are freed only with their whole segment, so the copies borrow from the reserve.
    fn check_room_to_move(&self, bytes: u64, limits: &Limits) -> Result<()> {
        let lenient = Limits {
            minimum_free_space: limits.minimum_free_space / 2,
            ..*limits
        };
        // The error names the limit as it is configured.
        self.check_room(bytes, &lenient)
            .or_else(|_| self.check_room(bytes, limits))
    }

    fn append(&self, queue: Queue, batch: &Batch) -> Result<u64> {
        self.log(queue).append(batch)
    }

    fn read(&self, queue: Queue, from: u64, limit: Limit) -> Result<Found> {
        self.log(queue).read(from, limit)
    }

    fn acked(&self, queue: Queue, done: Range<u64>) {
        self.log(queue).uncache(done);
    }

    fn save(&self, revision: u64, safety: Safety, ledger: &Snapshot<'_>) -> Result<()> {
        self.slots.lock().save(revision, safety, ledger)
    }

    fn tidy(&self, queues: &BTreeMap<Queue, Tally>, ledger: &Snapshot<'_>) -> Result<()> {
        let mut spent = Vec::new();
        let logs = self.logs.lock().clone();
        for (queue, log) in logs {
            match queues.get(&queue) {
                Some(tally) => spent.extend(log.retire(&tally.acked)),
                None if log.is_forgotten() => {
                    spent.extend(log.retire_all());
                    self.logs.lock().remove(&queue);
                }
                None => {}
            }
        }
        if !spent.is_empty() {
            self.slots.lock().save_both(ledger)?;
        }
        spent.iter().try_for_each(|name| self.folder.remove(name))
    }

    fn forget(&self, queue: Queue) {
        self.log(queue).forget();
    }
}

/// Picks the folder to use, having written nothing if any holds Flume's own channel.
fn choose_folder(disk: &dyn Disk, folders: &Folders) -> Result<PathBuf> {
    let mut chosen = None;
    for folder in folders.data.iter().chain([&folders.checkpoint]) {
        let names = disk
            .list(folder)
            .context(folder.display())?
            .unwrap_or_default();
        if let Some(name) = names.iter().find(|name| is_flumes(name)) {
            let message = format!("{} holds Flume's own channel ({name})", folder.display());
            return Err(Error::usage(message).remedy(
                "To drain it, run Flume without its sources until ChannelSize is 0, then stop it \
                 and empty dataDirs and checkpointDir. Or name new folders here, and let Flume \
                 drain the old ones meanwhile",
            ));
        }
        if folders.data.contains(folder) && names.iter().any(|it| slots::NAMES.contains(&&**it)) {
            chosen.get_or_insert(folder);
        }
    }
    let folder = chosen
        .or(folders.data.first())
        .unwrap_or(&folders.checkpoint);
    std::path::absolute(folder).context(folder.display())
}

fn is_flumes(name: &str) -> bool {
    let stem = name.trim_end_matches(".meta");
    let log = stem.strip_prefix("log-");
    log.is_some_and(|number| number.parse::<u32>().is_ok())
        || ["checkpoint", "inflightputs", "inflighttakes"].contains(&stem)
}

fn segment_name(queue: Queue, first: u64) -> String {
    format!("events-{}-{first:020}", queue.0)
}

/// The channel's folder. Its errors name the file.
#[derive(Clone)]
struct Folder {
    disk: Arc<dyn Disk>,
    path: PathBuf,
    segment_bytes: u64,
}

impl Folder {
    fn open(&self, name: &str, create: bool) -> Result<Arc<dyn DiskFile>> {
        let path = self.path.join(name);
        self.disk.open(&path, create).context(path.display())
    }

    fn remove(&self, name: &str) -> Result<()> {
        let path = self.path.join(name);
        self.disk.remove(&path).context(path.display())
    }

    fn sync(&self) -> Result<()> {
        self.disk
            .sync_folder(&self.path)
            .context(self.path.display())
    }

    /// The first event of each segment, in order, by queue.
    fn segments(&self) -> Result<BTreeMap<Queue, Vec<u64>>> {
        let parse = |name: &String| {
            let (queue, first) = name.strip_prefix("events-")?.split_once('-')?;
            Some((Queue(queue.parse().ok()?), first.parse().ok()?))
        };
        let names = self.disk.list(&self.path).context(self.path.display())?;
        let mut found: Vec<(Queue, u64)> = names.iter().flatten().filter_map(parse).collect();
        found.sort_unstable();
        let mut segments = BTreeMap::<Queue, Vec<u64>>::new();
        for (queue, first) in found {
            segments.entry(queue).or_default().push(first);
        }
        Ok(segments)
    }
}

/// Makes an absolute path's folders, so that they survive a power loss.
pub(crate) fn make_folders(disk: &dyn Disk, path: &Path) -> Result<()> {
    let folders: Vec<&Path> = path.ancestors().collect();
    for pair in folders.windows(2).rev() {
        let (folder, parent) = (pair[0], pair[1]);
        // A folder that we may pass through but not list is there, and not ours to sync.
        if matches!(disk.list(folder), Ok(None)) {
            disk.make_folder(folder).context(folder.display())?;
        }
        match disk.sync_folder(parent) {
            Err(error) if is_not_ours(&error) => {}
            synced => synced.context(parent.display())?,
        }
    }
    Ok(())
}

/// An unreadable or read-only ancestor cannot hold a name that we made.
fn is_not_ours(error: &std::io::Error) -> bool {
    use std::io::ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem};
    matches!(
        error.kind(),
        InvalidInput | PermissionDenied | ReadOnlyFilesystem
    )
}
