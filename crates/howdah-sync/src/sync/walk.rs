//! Walks the source and the destination together, and says what it finds at each path.

use std::{
    collections::{BTreeMap, HashSet},
    sync::{Arc, OnceLock},
};

use howdah_core::{Error, Result, parallel_map};
use howdah_store::{Entry, Location};

use super::{SyncOptions, checksummed_name, child_path, folder::Folder};
use crate::attributes::Attributes;

/// A source file, and the file of that name in the destination.
#[derive(Debug)]
pub(super) struct Pair {
    pub folder: Arc<Folder>,
    pub path: String,
    pub source: Entry,
    pub target: Option<Entry>,
}

impl Pair {
    pub fn from(&self) -> Location {
        self.folder.source.join(&self.source.name)
    }
}

/// A file or folder that only the destination has.
#[derive(Clone, Debug)]
pub(super) struct Extra {
    /// The nearest folder above it that the source has too.
    pub folder: Arc<Folder>,
    pub path: String,
    pub entry: Entry,
    /// It is, or is inside, something whose name the source needs for another kind of thing.
    pub is_in_the_way: bool,
}

#[derive(Debug)]
pub(super) enum Found {
    File(Pair),
    Folder(Arc<Folder>),
    Extra(Extra),
    /// A source entry that must wait until an [`Extra`] is out of its way.
    Blocked(Arc<Folder>, Entry),
    /// A path that only the destination has and that must stay, and so must the folders above it.
    Kept(String),
    /// A source's link to a folder.
    Link(String),
    Failed(String, Error),
}

pub(super) struct Walk<'a> {
    pub options: &'a SyncOptions,
    pub source_root: &'a Location,
    pub root: &'a Location,
    pub delete: bool,
}

impl Walk<'_> {
    /// Hands `visit` everything in `start` and below it, until it fails.
    pub fn run(
        &self,
        start: Vec<Found>,
        width: usize,
        mut visit: impl FnMut(Found) -> Result<()>,
    ) -> Result<()> {
        let (mut unlisted, mut found) = (Vec::new(), start);
        loop {
            let folders = found.iter().rev().filter_map(|each| match each {
                Found::Folder(folder) => Some(Found::Folder(folder.clone())),
                Found::Extra(extra) if extra.entry.is_folder => Some(Found::Extra(extra.clone())),
                _ => None,
            });
            unlisted.extend(folders);
            found.into_iter().try_for_each(&mut visit)?;
            if unlisted.is_empty() {
                return Ok(());
            }
            // Depth first, so that the folders which wait are few.
            let next = unlisted.drain(unlisted.len().saturating_sub(width)..).rev();
            let children = parallel_map(width, next, |folder| self.children(&folder));
            found = children.into_iter().flatten().collect();
        }
    }

    fn children(&self, folder: &Found) -> Vec<Found> {
        let (path, children) = match folder {
            Found::Folder(folder) => (&folder.path, self.compare_listings(folder)),
            Found::Extra(extra) => (&extra.path, self.extras_inside(extra)),
            _ => return Vec::new(),
        };
        children.unwrap_or_else(|error| vec![Found::Failed(path.clone(), error)])
    }

    fn compare_listings(&self, folder: &Arc<Folder>) -> Result<Vec<Found>> {
        let mut sources = list_known_folder(&folder.source)?;
        let targets = match folder.is_present {
            true => folder.target.list()?.unwrap_or_default(),
            false => Vec::new(),
        };
        let mut targets: BTreeMap<String, Entry> = targets
            .into_iter()
            .map(|entry| (entry.name.clone(), entry))
            .collect();
        let subfolders = sources.iter().filter(|entry| entry.is_folder);
        let subfolders: HashSet<String> = subfolders.map(|entry| entry.name.clone()).collect();
        // A commit retires `.NAME.crc` with the file that it describes, so the two stay together.
        sources.sort_by(|a, b| place_in_folder(a).cmp(&place_in_folder(b)));

        let mut found = Vec::new();
        for source in sources {
            let path = child_path(&folder.path, &source.name);
            if !source.is_folder && subfolders.contains(&source.name) {
                let error = Error::failed("the source has both a file and a folder of this name");
                found.push(Found::Failed(path, error.remedy("Rename one")));
            } else {
                let target = targets.remove(&source.name);
                found.extend(self.pair(folder, path, source, target));
            }
        }
        if self.delete {
            let extras = targets.into_values();
            found.extend(extras.map(|entry| self.extra(folder, &folder.path, entry, false)));
        }
        Ok(found)
    }

    /// What to do about a source entry, given what the destination has at `path`.
    pub fn pair(
        &self,
        folder: &Arc<Folder>,
        path: String,
        source: Entry,
        target: Option<Entry>,
    ) -> Vec<Found> {
        let (filter, from) = (&self.options.filter, folder.source.join(&source.name));
        if !filter.admits(&path, &from, &source) || filter.is_too_young(&source) {
            return Vec::new();
        }
        if source.is_folder && source.is_link {
            return vec![Found::Link(path)];
        }
        let refuse = |cause: &str, remedy: &str| {
            let error = Error::failed(cause).context(self.root.join(&path));
            vec![Found::Failed(path.clone(), error.remedy(remedy))]
        };
        match target {
            Some(target) if target.is_link => refuse("a symbolic link", "Remove it, or exclude it"),
            Some(target) if target.is_folder != source.is_folder => match self.delete {
                true => vec![
                    self.extra(folder, &folder.path, target, true),
                    Found::Blocked(folder.clone(), source),
                ],
                false => refuse(
                    "a file on one side and a folder on the other",
                    "Move it away, or let --delete retire all of it",
                ),
            },
            target if source.is_folder => {
                let attributes = Attributes::of(&source, self.options.preserve, self.root);
                vec![Found::Folder(Arc::new(Folder {
                    target: self.root.join(&path),
                    path,
                    source: from,
                    is_present: target.is_some(),
                    attributes,
                    lacking: target.map_or(attributes, |target| attributes.lacking_in(&target)),
                    parent: Some(folder.clone()),
                    opened: OnceLock::new(),
                }))]
            }
            target => vec![Found::File(Pair {
                folder: folder.clone(),
                path,
                source,
                target,
            })],
        }
    }

    fn extras_inside(&self, above: &Extra) -> Result<Vec<Found>> {
        let entries = self.root.join(&above.path).list()?.unwrap_or_default();
        let extra = |entry| self.extra(&above.folder, &above.path, entry, above.is_in_the_way);
        Ok(entries.into_iter().map(extra).collect())
    }

    fn extra(&self, folder: &Arc<Folder>, above: &str, entry: Entry, is_in_the_way: bool) -> Found {
        let path = child_path(above, &entry.name);
        let source = self.source_root.join(&path);
        if entry.is_link || !self.options.filter.admits(&path, &source, &entry) {
            return Found::Kept(path);
        }
        Found::Extra(Extra {
            folder: folder.clone(),
            path,
            entry,
            is_in_the_way,
        })
    }
}

/// Lists a folder that was there a moment ago.
pub(crate) fn list_known_folder(folder: &Location) -> Result<Vec<Entry>> {
    match folder.list()? {
        Some(entries) => Ok(entries),
        // Some S3 servers go on naming a folder after its last object has gone.
        None if !folder.capabilities().renames => Ok(Vec::new()),
        None => Err(Error::retryable(format!(
            "{folder} disappeared during the run"
        ))),
    }
}

fn place_in_folder(entry: &Entry) -> (&str, bool) {
    checksummed_name(&entry.name).map_or((&entry.name, false), |name| (name, true))
}
