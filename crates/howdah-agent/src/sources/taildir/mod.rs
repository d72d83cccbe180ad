//! The `taildir` source: follows files as they grow, through renames and truncation.

mod tail;

use std::{
    collections::{BTreeMap, HashMap},
    fs::{self, Metadata},
    io::ErrorKind,
    net::SocketAddr,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, Instant, SystemTime},
};

use fancy_regex::Regex;
use howdah_core::{Error, Result, ResultExt};
use howdah_store::Location;
use tail::Tail;

use super::{
    optional_header,
    positions::{self, Position},
};
use crate::{Context, Outlet, Settings, Source, java};

const SCAN_EVERY: Duration = Duration::from_millis(250);
/// How long a file that has left its pattern is followed after its last growth, at most. Its
/// writer may not have reopened yet, but a deleted file holds its space while it is open.
const LINGER: Duration = Duration::from_secs(10);
const MAX_OPEN_FILES: usize = 256;

/// A device and an inode.
type FileId = (u64, u64);

struct Group {
    name: String,
    folder: PathBuf,
    pattern: Regex,
    headers: Vec<(String, String)>,
}

/// How lines become events.
struct Shape {
    batch_size: usize,
    max_batches: u64,
    file_header: Option<String>,
    offset_header: bool,
}

struct Taildir {
    groups: Vec<Group>,
    shape: Shape,
    position_file: String,
    save_every: Duration,
    idle_timeout: Duration,
    skips_to_end: bool,
    tails: HashMap<FileId, Tail>,
    /// Saved positions whose files have not been met yet, by inode.
    unclaimed: HashMap<u64, Vec<Position>>,
    saved: Vec<Position>,
}

/// A file in one of the groups' folders.
struct Seen {
    path: PathBuf,
    metadata: Metadata,
    /// The first group whose pattern it matches.
    group: Option<usize>,
}

impl Seen {
    /// Whether this may be the file that was created then, if that is known.
    fn could_be(&self, created: Option<SystemTime>) -> bool {
        created.is_none() || created == self.metadata.created().ok()
    }
}

pub(super) fn configure(settings: &Settings) -> Box<dyn Source> {
    settings.ignore(&[
        "cachePatternMatching",
        "backoffSleepIncrement",
        "maxBackoffSleep",
    ]);
    settings.required("filegroups");
    let groups = settings.words("filegroups").into_iter().filter_map(|name| {
        let key = format!("filegroups.{name}");
        let path = settings.required(&key);
        let (folder, pattern) = path.rsplit_once('/').unwrap_or((".", &path));
        if folder.contains(".*") {
            settings.warn(&key, "only the file name may be a pattern, not its folder");
        }
        Some(Group {
            headers: settings.under("headers").under(&name).entries(),
            folder: settings.accept(&key, std::path::absolute(format!("{folder}/")))?,
            pattern: settings.accept(&key, java::regex(pattern, true))?,
            name,
        })
    });
    let default_file = settings.flume_home().join("taildir_position.json");
    Box::new(Taildir {
        groups: groups.collect(),
        shape: Shape {
            batch_size: settings.batch_size("batchSize", 100),
            max_batches: settings.number_in("maxBatchCount", u64::MAX, 1..=u64::MAX),
            file_header: optional_header(settings, "fileHeader", "file"),
            offset_header: settings.flag("byteOffsetHeader", false),
        },
        position_file: settings.text_or("positionFile", &default_file.to_string_lossy()),
        save_every: settings.millis("writePosInterval", 3000),
        idle_timeout: settings.millis("idleTimeout", 120_000),
        skips_to_end: settings.flag("skipToEnd", false),
        tails: HashMap::new(),
        unclaimed: HashMap::new(),
        saved: Vec::new(),
    })
}

impl Source for Taildir {
    fn start(&mut self, context: &Context) -> Result<Vec<SocketAddr>> {
        self.saved = positions::load(&self.place(context)?)?;
        for position in self.saved.clone() {
            self.unclaimed
                .entry(position.inode)
                .or_default()
                .push(position);
        }
        self.scan(context);
        self.skips_to_end = false;
        Ok(Vec::new())
    }

    fn run(&mut self, context: &Context, outlet: &Outlet) -> Result<()> {
        let mut saved_at = Instant::now();
        loop {
            let grown = self.scan(context);
            let followed = self.follow(grown, context, outlet);
            let goes_on = context.stop.sleep(if followed == Ok(true) {
                Duration::ZERO
            } else {
                SCAN_EVERY
            });
            if !goes_on || followed.is_err() || saved_at.elapsed() >= self.save_every {
                self.save(context)?;
                saved_at = Instant::now();
            }
            if !goes_on {
                return Ok(());
            }
            followed?;
        }
    }
}

impl Taildir {
    fn place(&self, context: &Context) -> Result<Location> {
        context.stores.resolve(&self.position_file)
    }

    /// Matches what is in the folders with what is being followed. Returns the files that may have
    /// news, oldest first, so that a rotated file comes before its successor.
    fn scan(&mut self, context: &Context) -> Vec<FileId> {
        let (mut seen, mut is_complete) = (HashMap::new(), true);
        for (index, group) in self.groups.iter().enumerate() {
            let topic = format!("folder of {}", group.name);
            match list(group, index, &mut seen) {
                Ok(()) => context.clear_problem(&topic),
                Err(error) => {
                    is_complete = false;
                    context.set_problem(&topic, error);
                }
            }
        }
        for (id, tail) in &mut self.tails {
            // A folder that cannot be read has not lost its files.
            if is_complete || seen.contains_key(id) {
                tail.observe(seen.remove(id));
            }
        }
        for (id, file) in seen {
            if let Some(tail) = self.adopt(id, file) {
                self.tails.insert(id, tail);
            }
        }
        if is_complete {
            self.unclaimed.clear();
        }
        let due = self.tails.iter().filter(|(_, tail)| tail.needs_a_look());
        let due: BTreeMap<_, _> = due
            .map(|(id, tail)| ((tail.modified(), *id), *id))
            .collect();
        due.into_values().collect()
    }

    /// Flume's positions say nothing of content, so they count only under the same path.
    fn adopt(&mut self, id: FileId, file: Seen) -> Option<Tail> {
        let same_path = |it: &Position| Path::new(&it.file) == file.path;
        let same_folder = |it: &Position| {
            it.fingerprint.is_some()
                && file.could_be(it.created)
                && Path::new(&it.file).parent() == file.path.parent()
        };
        let saved = self
            .unclaimed
            .get(&id.1)
            .into_iter()
            .flatten()
            .find(|it| same_path(it) || same_folder(it));
        let saved_group = || {
            self.groups
                .iter()
                .position(|it| Some(&it.name) == saved.and_then(|it| it.group.as_ref()))
        };
        let group = file
            .group
            .or_else(|| saved_group().filter(|_| !saved.is_some_and(same_path)))?;
        let fresh = if self.skips_to_end {
            file.metadata.len()
        } else {
            0
        };
        let (position, fingerprint) = saved.map_or((fresh, None), |it| (it.pos, it.fingerprint));
        Some(Tail::new(id, file, group, position, fingerprint))
    }

    /// Returns whether any file has more to read at once.
    fn follow(&mut self, due: Vec<FileId>, context: &Context, outlet: &Outlet) -> Result<bool> {
        let (linger, mut more) = (self.idle_timeout.min(LINGER), false);
        let mut open = self.tails.values().filter(|tail| tail.is_open()).count();
        for id in due {
            let Some(tail) = self.tails.get_mut(&id) else {
                continue;
            };
            let is_last_look = tail.has_left() && tail.idle_for() >= linger;
            open -= usize::from(tail.is_open());
            more |= tail.read(
                &self.groups[tail.group].headers,
                &self.shape,
                is_last_look,
                context,
                outlet,
            )?;
            if open >= MAX_OPEN_FILES {
                tail.close();
            }
            open += usize::from(tail.is_open());
            if is_last_look && tail.idle_for() >= linger && !context.stop.is_set() {
                tail.clear_problem(context);
                self.tails.remove(&id);
            }
        }
        let idle = |tail: &&mut Tail| !tail.has_left() && tail.idle_for() >= self.idle_timeout;
        self.tails.values_mut().filter(idle).for_each(Tail::close);
        Ok(more)
    }

    fn save(&mut self, context: &Context) -> Result<()> {
        let followed = self
            .tails
            .values()
            .map(|it| it.position(&self.groups[it.group].name));
        let mut now: Vec<_> = followed
            .chain(
                self.unclaimed
                    .values()
                    .flatten()
                    .filter(|it| !self.tails.keys().any(|id| id.1 == it.inode))
                    .cloned(),
            )
            .collect();
        now.sort_by(|a, b| a.file.cmp(&b.file));
        if now != self.saved {
            positions::save(&self.place(context)?, &now)?;
            self.saved = now;
        }
        Ok(())
    }
}

/// Files outside the pattern are listed too, since a followed file may have been renamed to one.
fn list(group: &Group, index: usize, seen: &mut HashMap<FileId, Seen>) -> Result<()> {
    for entry in fs::read_dir(&group.folder).context(group.folder.display())? {
        let entry = entry.context(group.folder.display())?;
        let matches = group
            .pattern
            .is_match(&*entry.file_name().to_string_lossy());
        let (path, group) = (
            entry.path(),
            matches.map_err(Error::bad_data)?.then_some(index),
        );
        let metadata = match fs::metadata(&path) {
            Ok(metadata) if metadata.is_file() => metadata,
            Err(error) if group.is_some() && error.kind() != ErrorKind::NotFound => {
                return Err(Error::from(error).context(path.display()));
            }
            _ => continue,
        };
        let id = (metadata.dev(), metadata.ino());
        if seen.get(&id).is_none_or(|known| known.group.is_none()) {
            seen.insert(
                id,
                Seen {
                    path,
                    metadata,
                    group,
                },
            );
        }
    }
    Ok(())
}
