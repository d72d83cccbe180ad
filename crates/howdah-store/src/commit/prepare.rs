//! Everything before the commit point: checking a job's changes and making them safe to apply.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use howdah_core::{Error, Result, ResultExt, try_parallel_map};

use super::{
    Changes, Origin, Place,
    journal::{Commit, Published, Retired},
    place::{make_private_folder, staging_folder},
    retired::{self, Holding},
};
use crate::{Entry, Location, store::split};

/// The entries at some paths, fetched with one listing for each folder.
pub(super) struct Listings(HashMap<String, Entry>);

impl Listings {
    pub fn around<'a>(root: &Location, paths: impl Iterator<Item = &'a str>) -> Result<Self> {
        let listings = try_parallel_map(
            root.capabilities().concurrency,
            folders_of(paths),
            |folder| Ok((folder, root.join(folder).list()?.unwrap_or_default())),
        )?;
        let entries = listings.into_iter().flat_map(|(folder, entries)| {
            entries
                .into_iter()
                .map(move |entry| (beside(folder, &entry.name), entry))
        });
        Ok(Self(entries.collect()))
    }

    pub fn get(&self, path: &str) -> Option<&Entry> {
        self.0.get(path)
    }
}

pub(super) fn folders_of<'a>(paths: impl Iterator<Item = &'a str>) -> BTreeSet<&'a str> {
    paths.map(|path| split(path).0).collect()
}

fn beside(folder: &str, name: &str) -> String {
    if folder.is_empty() {
        name.to_owned()
    } else {
        format!("{folder}/{name}")
    }
}

/// Returns the commit without its id and participants. Nothing that a reader sees changes.
pub(super) fn prepare(place: &Place, changes: Changes) -> Result<Commit> {
    let root = &place.root;
    let run = place.head.run.id.clone();
    let is_a_new_run = run != place.in_force.run && changes.undoes.is_none();
    let mut commit = Commit {
        sequence: place.in_force.sequence + 1,
        generation: place.in_force.generation + u64::from(is_a_new_run),
        run,
        previous: place.head.settled,
        state: place.state().clone(),
        ..Commit::default()
    };
    for (key, value) in &changes.state {
        let before = match value {
            Some(value) => commit.state.insert(key.clone(), value.clone()),
            None => commit.state.remove(key),
        };
        if before != *value {
            commit
                .state_before
                .insert(key.clone(), before.into_iter().collect());
        }
    }
    let holdings = plan_files(place, &changes, &mut commit)?;
    let expired = Holding::list(root)?.into_iter().filter(|holding| {
        holding.journal == place.journal_tag() && holding.expires_at(commit.generation)
    });
    commit.prune = expired
        .map(|holding| holding.name())
        .chain(changes.prune)
        .collect();
    commit.summary = changes.summary;
    commit.make_folders = changes.make_folders;
    commit.remove_folders = changes.remove_folders;
    commit.undoes = changes.undoes;
    commit.check_paths()?;
    check_moves(place, &commit)?;

    if !changes.keep_staged_access {
        inherit_access(root, &commit)?;
    }
    // Made now and never later, so that pruning one of these folders fences any late move into it.
    let retired = retired::folder(root);
    holdings
        .iter()
        .try_for_each(|holding| make_private_folder(&retired.join(holding.name())))?;
    let replaced: Vec<&Retired> = commit
        .publish
        .iter()
        .filter_map(|file| file.replaces.as_ref())
        .collect();
    try_parallel_map(root.capabilities().concurrency, &replaced, |file| {
        duplicate_faithfully(&root.join(&file.path), &retired.join(&file.held_as), file)
    })?;
    for folder in folders_of(replaced.iter().map(|file| file.held_as.as_str())) {
        retired.join(folder).sync_folder()?;
    }
    for folder in folders_of(commit.publish.iter().map(|file| file.staged.as_str())) {
        staging_folder(root).join(folder).sync_folder()?;
    }
    Ok(commit)
}

/// Fills in `commit.publish` and `commit.retire`, and returns the folders that will hold old files.
fn plan_files(place: &Place, changes: &Changes, commit: &mut Commit) -> Result<Vec<Holding>> {
    let root = &place.root;
    let published = changes.publish.iter().map(|file| file.path.as_str());
    let paths = published.chain(changes.retire.iter().map(|(path, _)| path.as_str()));
    let mut named = HashSet::new();
    if let Some(twice) = paths.clone().find(|path| !named.insert(*path)) {
        return Err(Error::failed(format!(
            "the commit names {} twice",
            root.join(twice)
        )));
    }
    let present = Listings::around(root, paths)?;
    let staging = staging_folder(root);
    let staged_paths = changes.publish.iter().map(|file| {
        let inside = file
            .staged
            .relative_to(&place.staging())
            .and(file.staged.relative_to(&staging));
        inside.ok_or_else(|| {
            Error::failed(format!(
                "{} is not in this run's staging folder",
                file.staged
            ))
        })
    });
    let staged_paths = staged_paths.collect::<Result<Vec<&str>>>()?;
    let staged = Listings::around(&staging, staged_paths.iter().copied())?;

    let mut old_files = Vec::new();
    for (file, staged_path) in changes.publish.iter().zip(staged_paths) {
        let size = staged
            .get(staged_path)
            .ok_or_else(|| Error::failed(format!("{} is missing", file.staged)))?
            .size;
        match (present.get(&file.path), file.may_replace) {
            (None, _) => {}
            (Some(old), Some(origin)) if !old.is_folder => {
                old_files.push((file.path.clone(), old, origin))
            }
            (Some(_), _) => {
                return Err(
                    Error::failed(format!("{} already exists", root.join(&file.path)))
                        .remedy("Move it away"),
                );
            }
        }
        // Hadoop's local file system would check the new content against the old one's checksums.
        let (folder, name) = split(&file.path);
        let checksums = beside(folder, &format!(".{name}.crc"));
        if let Some(stale) = present
            .get(&checksums)
            .filter(|_| !named.contains(checksums.as_str()))
        {
            old_files.push((checksums, stale, Origin::Foreign));
        }
        commit.publish.push(Published {
            path: file.path.clone(),
            staged: staged_path.to_owned(),
            size,
            replaces: None,
        });
    }
    for (path, origin) in &changes.retire {
        let old = present
            .get(path)
            .filter(|old| !old.is_folder)
            .ok_or_else(|| {
                Error::retryable(format!("{} disappeared during the run", root.join(path)))
                    .remedy("Run the command again")
            })?;
        old_files.push((path.clone(), old, *origin));
    }

    let mut holdings = BTreeMap::new();
    for (_, old, origin) in &old_files {
        let empty = place.holding(commit, *origin);
        holdings.entry(*origin).or_insert(empty).bytes += old.size;
    }
    let mut replacing: HashMap<String, &mut Published> = commit
        .publish
        .iter_mut()
        .map(|file| (file.path.clone(), file))
        .collect();
    for (index, (path, old, origin)) in old_files.into_iter().enumerate() {
        // The old name helps someone who looks for a file by hand; file systems limit its length.
        let name = &old.name[..old.name.floor_char_boundary(200)];
        let held_as = format!("{}/{index}-{name}", holdings[&origin].name());
        let file = Retired {
            path,
            held_as,
            size: old.size,
            modified: old.modified,
        };
        match replacing.get_mut(&file.path) {
            Some(new) => new.replaces = Some(file),
            None => commit.retire.push(file),
        }
    }
    Ok(holdings.into_values().collect())
}

/// A move that is refused after the commit point would block the place for every later run.
fn check_moves(place: &Place, commit: &Commit) -> Result<()> {
    let (root, staging) = (&place.root, place.staging());
    let can = root.capabilities();
    if !can.renames {
        return Ok(());
    }
    try_parallel_map(can.concurrency, folders_of(commit.paths()), |folder| {
        let mut folder = root.join(folder);
        while folder.path() != "/" && !folder.exists()? {
            folder = folder.parent();
        }
        let checked = root.store().check_move(staging.path(), folder.path());
        checked
            .map_err(|error| {
                error.remedy(format!(
                    "It must be writable, and in the same mount and encryption zone as {root}"
                ))
            })
            .context(format_args!("cannot move files into or out of {folder}"))
    })
    .map(drop)
}

fn inherit_access(root: &Location, commit: &Commit) -> Result<()> {
    let visible = commit
        .retire
        .iter()
        .filter(|file| !split(&file.path).1.starts_with(['.', '_']));
    let retired_from: HashMap<&str, &Retired> =
        visible.map(|file| (split(&file.path).0, file)).collect();
    try_parallel_map(root.capabilities().concurrency, &commit.publish, |file| {
        let Some(old) = file
            .replaces
            .as_ref()
            .or(retired_from.get(split(&file.path).0).copied())
        else {
            return Ok(());
        };
        match root.join(&old.path).access()? {
            Some(access) => staging_folder(root).join(&file.staged).set_access(&access),
            None => Ok(()),
        }
    })
    .map(drop)
}

/// Duplicates a retired file with its access and time, and checks the copy's size.
pub(super) fn duplicate_faithfully(from: &Location, to: &Location, file: &Retired) -> Result<()> {
    let access = from.access()?;
    from.duplicate(to)?;
    if to.stat()?.map(|copy| copy.size) != Some(file.size) {
        return Err(Error::retryable(format!(
            "{from} changed while it was being copied"
        )));
    }
    to.set_modified(file.modified)?;
    access.map_or(Ok(()), |access| to.set_access(&access))
}
