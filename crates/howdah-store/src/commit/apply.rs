//! Everything after the commit point. Each step may be repeated, by any owner, at any time.

use howdah_core::{Error, Result, try_parallel_map};

use super::{
    Place,
    journal::{Commit, Published, Retired},
    place::staging_folder,
    prepare::{Listings, folders_of},
    retired,
};
use crate::{Location, Overwrite};

type Parts<'a> = [(&'a Place, &'a Commit)];

/// Applies one commit's part at each place. Nothing is retired until all is published everywhere.
pub(super) fn roll_forward(parts: &Parts<'_>) -> Result<()> {
    at_each(parts, publish_all)?;
    at_each(parts, check_published)?;
    at_each(parts, retire_all)
}

/// Like [`roll_forward`], for a commit that may have been applied long ago, and whose files their
/// readers may have moved since.
pub(super) fn resume(parts: &Parts<'_>) -> Result<()> {
    at_each(parts, publish_all)?;
    for (place, commit) in parts {
        if relies_on_new_files(place, commit)? {
            at_each(parts, check_published)?;
            break;
        }
    }
    at_each(parts, retire_all)
}

fn at_each(parts: &Parts<'_>, step: fn(&Place, &Commit) -> Result<()>) -> Result<()> {
    parts
        .iter()
        .try_for_each(|(place, commit)| step(place, commit))
}

/// Whether finishing without them would retire a file, move a cursor or feign an undo.
fn relies_on_new_files(place: &Place, commit: &Commit) -> Result<bool> {
    if !commit.state_before.is_empty() || commit.undoes.is_some() {
        return Ok(true);
    }
    let paths = || commit.retire.iter().map(|file| file.path.as_str());
    let present = Listings::around(&place.root, paths())?;
    Ok(paths().any(|path| present.get(path).is_some()))
}

fn publish_all(place: &Place, commit: &Commit) -> Result<()> {
    let root = &place.root;
    let width = root.capabilities().concurrency;
    let mut folders = folders_of(commit.publish.iter().map(|file| file.path.as_str()));
    folders.extend(commit.make_folders.iter().map(String::as_str));
    try_parallel_map(width, &folders, |folder| root.join(folder).make_folder())?;
    check_nothing_is_overwritten(place, commit)?;

    let is_metadata = |file: &&Published| {
        file.path
            .split('/')
            .any(|name| name.starts_with('.') && name != "..")
    };
    let (metadata, data): (Vec<_>, Vec<_>) = commit.publish.iter().partition(is_metadata);
    // Synced in turn, so that a power loss never leaves data without its schema.
    for files in [metadata, data] {
        try_parallel_map(width, &files, |file| publish(place, file))?;
        let folders = folders_of(files.iter().map(|file| file.path.as_str()));
        try_parallel_map(width, folders, |folder| root.join(folder).sync_folder())?;
    }
    Ok(())
}

/// A replacement, and any copy within a bucket, would destroy what others wrote since the plan.
fn check_nothing_is_overwritten(place: &Place, commit: &Commit) -> Result<()> {
    let root = &place.root;
    let overwrites = |file: &&Published| file.replaces.is_some() || !root.capabilities().renames;
    let files = || commit.publish.iter().filter(overwrites);
    let present = Listings::around(root, files().map(|file| file.path.as_str()))?;
    let unplanned = files().filter(|file| {
        let planned = file.replaces.as_ref().map(|old| (old.size, old.modified));
        present
            .get(&file.path)
            .is_some_and(|entry| Some((entry.size, entry.modified)) != planned)
    });
    try_parallel_map(root.capabilities().concurrency, unplanned, |file| {
        let staged = staging_folder(root).join(&file.staged);
        let target = root.join(&file.path);
        if !staged.exists()? || same_content(&staged, &target)? {
            return Ok(());
        }
        match &file.replaces {
            Some(old) if same_content(&retired::folder(root).join(&old.held_as), &target)? => {
                Ok(())
            }
            _ => Err(in_the_way(&target)),
        }
    })
    .map(drop)
}

fn in_the_way(target: &Location) -> Error {
    Error::failed(format!("something else wrote {target} during the commit"))
        .remedy("Move it away and run the command again")
}

fn check_published(place: &Place, commit: &Commit) -> Result<()> {
    let root = &place.root;
    let present = Listings::around(root, commit.publish.iter().map(|file| file.path.as_str()))?;
    match commit
        .publish
        .iter()
        .find(|file| present.get(&file.path).map(|entry| entry.size) != Some(file.size))
    {
        None => Ok(()),
        Some(file) => {
            place.check_still_held()?;
            Err(Error::failed(format!(
                "{} should hold the {} bytes that were committed",
                root.join(&file.path),
                file.size
            ))
            .remedy("Something else changed it; nothing is retired until it is put back"))
        }
    }
}

fn publish(place: &Place, file: &Published) -> Result<()> {
    let staged = staging_folder(&place.root).join(&file.staged);
    let target = place.root.join(&file.path);
    let moved = if target.capabilities().renames {
        staged.rename(
            &target,
            if file.replaces.is_some() {
                Overwrite::Yes
            } else {
                Overwrite::No
            },
        )
    } else {
        staged.duplicate(&target).and_then(|()| staged.delete())
    };
    let Err(error) = moved else { return Ok(()) };
    if !staged.exists()? {
        return Ok(());
    }
    if file.replaces.is_some() || !target.capabilities().renames {
        return Err(error);
    }
    match target.stat()? {
        None => Err(error),
        // Where a rename is a link and then an unlink, a crash leaves both names.
        Some(present) if present.size == file.size && same_content(&staged, &target)? => Ok(()),
        Some(_) => Err(in_the_way(&target)),
    }
}

fn same_content(a: &Location, b: &Location) -> Result<bool> {
    let digest = |file: &Location| -> Result<u128> {
        let mut hasher = xxhash_rust::xxh3::Xxh3::new();
        std::io::copy(&mut file.open()?, &mut hasher)?;
        Ok(hasher.digest128())
    };
    Ok(digest(a)? == digest(b)?)
}

fn retire_all(place: &Place, commit: &Commit) -> Result<()> {
    let root = &place.root;
    let width = root.capabilities().concurrency;
    let held = retired::folder(root);
    try_parallel_map(width, &commit.retire, |file| retire(place, file))?;
    for folder in folders_of(commit.retire.iter().map(|file| file.held_as.as_str())) {
        held.join(folder).sync_folder()?;
    }
    let emptied = folders_of(commit.retire.iter().map(|file| file.path.as_str()));
    try_parallel_map(width, emptied, |folder| root.join(folder).sync_folder())?;

    let mut folders: Vec<&String> = commit.remove_folders.iter().collect();
    folders.sort_by_key(|folder| std::cmp::Reverse(folder.len()));
    folders
        .into_iter()
        .try_for_each(|folder| root.join(folder).delete_empty_folder())?;
    commit
        .prune
        .iter()
        .try_for_each(|name| held.join(name).delete_tree())
}

fn retire(place: &Place, file: &Retired) -> Result<()> {
    let source = place.root.join(&file.path);
    let held = retired::folder(&place.root).join(&file.held_as);
    let is_as_planned = |location: &Location| -> Result<Option<bool>> {
        Ok(location
            .stat()?
            .map(|entry| (entry.size, entry.modified) == (file.size, file.modified)))
    };
    // A file that was rewritten since the plan holds data that the commit does not replace.
    if is_as_planned(&source)? != Some(true) {
        return Ok(());
    }
    if source.capabilities().renames {
        let Err(error) = source.rename(&held, Overwrite::No) else {
            return Ok(());
        };
        if !source.exists()? {
            return Ok(());
        }
        if !held.exists()? {
            return Err(error);
        }
    } else {
        source.duplicate(&held)?;
    }
    if held.stat()?.map(|copy| copy.size) != Some(file.size) {
        return Err(Error::retryable(format!(
            "the copy of {source} at {held} has the wrong size"
        )));
    }
    place.check_still_held()?;
    source.delete()
}
