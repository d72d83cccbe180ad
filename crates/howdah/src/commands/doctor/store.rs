//! Trying a file or folder on any store.

use std::io;

use howdah_core::{Error, Result, human_bytes};
use howdah_job::{Context, attempt_file};
use howdah_store::{Entry, Location};

use super::{DRY_RUN, findings::Section};

const SAMPLE_BYTES: u64 = 64 << 10;
/// How many folders are listed in search of a file to read.
const MOST_FOLDERS: usize = 32;
const PROBE: &[u8] = b"howdah doctor wrote this file to try the folder. It is safe to delete.\n";

pub fn examine(
    section: &mut Section,
    context: &Context,
    place: &str,
    first_step: &'static str,
) -> Option<()> {
    let stores = &context.stores;
    let remedy =
        "Check the URI and the credentials, and that this user may enter each folder above it";
    let (location, entry) = section.check(first_step, remedy, || {
        let location = stores.resolve(place)?;
        let entry = location.stat()?;
        let store = location.store().uri();
        let detail = match stores.identity_at(&location) {
            Some(identity) => format!("{store} as {identity}"),
            None if store == "file://" => "the local disk".to_owned(),
            None => store.to_owned(),
        };
        Ok(((location, entry), detail))
    })?;

    let is_file = entry.as_ref().is_some_and(|entry| !entry.is_folder);
    let folder = if is_file {
        location.parent()
    } else {
        location.clone()
    };
    let mut sample = is_file.then(|| location.clone());
    if entry.is_none() {
        section.skip("list", format_args!("{location} does not exist"));
    } else {
        let entries = section.check("list", "Let this user list the folder", || {
            let entries = folder.list()?.unwrap_or_default();
            let detail = format!("{} entries in {}", entries.len(), folder.path());
            Ok((entries, detail))
        });
        sample = sample.or_else(|| find_file(&folder, entries?));
    }

    match sample {
        None => section.skip("read a block", "no file with content was found"),
        Some(file) => drop(
            section.check("read a block", "Let this user read the files", || {
                let bytes = io::copy(
                    &mut file.open_range(0, Some(SAMPLE_BYTES))?,
                    &mut io::sink(),
                )?;
                Ok(((), format!("{} of {}", human_bytes(bytes), file.path())))
            }),
        ),
    }

    if context.dry_run {
        section.skip("write", DRY_RUN);
        return Some(());
    }
    let remedy = "Let this user write there, or add --dry-run for a place that is only read";
    section.check("write", remedy, || {
        let folder = nearest_folder(folder)?;
        try_writing(&folder.join(format!(".howdah-doctor-{}", attempt_file(&folder).name())))?;
        Ok((
            (),
            format!("wrote, read and deleted a file in {}", folder.path()),
        ))
    })
}

/// Depth first, since data lies at the bottom of partitions. Unreadable folders are passed over.
fn find_file(folder: &Location, entries: Vec<Entry>) -> Option<Location> {
    let mut waiting = Vec::new();
    let (mut folder, mut entries) = (folder.clone(), entries);
    for _ in 0..MOST_FOLDERS {
        entries.retain(|entry| !entry.is_hidden());
        if let Some(file) = entries.iter().find(|it| !it.is_folder && it.size > 0) {
            return Some(folder.join(&file.name));
        }
        let folders = entries.iter().filter(|it| it.is_folder).take(MOST_FOLDERS);
        waiting.extend(folders.map(|it| folder.join(&it.name)));
        folder = waiting.pop()?;
        entries = folder.list().ok().flatten().unwrap_or_default();
    }
    None
}

/// Where a job would create a folder that is missing. A bucket has no folders to leave behind.
fn nearest_folder(mut folder: Location) -> Result<Location> {
    while folder.capabilities().renames && folder.path() != "/" && !folder.exists()? {
        folder = folder.parent();
    }
    Ok(folder)
}

/// Makes the one step that every commit rests on: creating a file only if it is absent.
fn try_writing(probe: &Location) -> Result<()> {
    if !probe.put_if_absent(PROBE)? {
        return Err(Error::failed(format!("{probe} exists already")));
    }
    let kept = probe.put_if_absent(b"").and_then(|_| probe.read());
    probe.delete()?;
    match kept? == PROBE {
        true => Ok(()),
        false => Err(
            Error::failed("the store overwrote a file that it was told to keep")
                .remedy("Commits are not safe here: use a server that honours If-None-Match"),
        ),
    }
}
