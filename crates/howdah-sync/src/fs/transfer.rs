//! The verbs that copy: put, get and cp. Each file is verified before it gets its name.

use std::{io::Read, sync::Arc};

use howdah_core::{Error, Result, Unit, parallel_map};
use howdah_job::attempt_file;
use howdah_store::{Location, Overwrite};

use super::{
    Editor, Item,
    edit::{already_exists, require_apart, require_parent},
    walk,
};
use crate::{
    Preserve,
    attributes::Attributes,
    copy::{CopyOptions, copy_memory, copy_verified, write_verified},
};

#[derive(Clone, Copy, Debug)]
pub struct Copying {
    pub overwrite: bool,
    pub preserve: Preserve,
}

impl Editor<'_> {
    /// Copies a file or a tree to `to`, and returns the files that it copied. One that fails does
    /// not stop the others.
    pub fn copy(&mut self, item: &Item, to: &Location, how: Copying) -> Result<Vec<Location>> {
        require_apart(&item.location, to)?;
        require_parent(to)?;
        let (context, mut files, mut folders) = (self.context, Vec::new(), Vec::new());
        walk(item, |each| {
            let inside = each.location.relative_to(&item.location);
            let target = to.join(inside.unwrap_or_default());
            let attributes = Attributes::of(&each.entry, how.preserve, to);
            if !each.entry.is_folder {
                files.push((each.clone(), target, attributes));
            } else if each.entry.is_link && inside.is_some() {
                let note = format!("Skipped {}: a symbolic link to a folder.", each.location);
                context.progress.note(note);
            } else if !context.dry_run {
                target.make_folder()?;
                attributes.apply_access(&each.location, &target, None)?;
                folders.extend(attributes.modified.map(|time| (target, time)));
            }
            Ok(())
        })?;

        // Before any copy, since the source's own checksum files may be among them.
        if how.overwrite && !context.dry_run {
            (files.iter()).try_for_each(|(_, target, _)| drop_checksums(target))?;
        }
        let total = files.iter().map(|(file, ..)| file.entry.size).sum();
        let meter = Arc::new(context.progress.meter("copy", Unit::Bytes, Some(total)));
        let width = (to.capabilities().concurrency).max(item.location.capabilities().concurrency);
        let outcomes = parallel_map(width, &files, |(file, target, attributes)| {
            // A pipe or a device is listed as empty, and is read to its end when it is named.
            let size = Some(file.entry.size).filter(|size| *size > 0 || item.entry.is_folder);
            let _memory = context
                .memory
                .reserve(copy_memory(size.unwrap_or(u64::MAX), to));
            let options = CopyOptions {
                size,
                meter: Some(meter.clone()),
                ..CopyOptions::default()
            };
            write_whole(target, how, context.dry_run, |copy, replaced| {
                copy_verified(&file.location, copy, &options)?;
                attributes.apply(&file.location, copy, replaced)
            })
        });
        for ((file, target, _), outcome) in files.iter().zip(&outcomes) {
            if outcome.is_ok() {
                self.perform("copy", &file.location, Some(target), || Ok(()))?;
            }
        }
        outcomes.into_iter().collect::<Result<()>>()?;
        for (folder, time) in folders {
            folder.set_modified(time)?;
        }
        Ok(files.into_iter().map(|(file, ..)| file.location).collect())
    }

    /// Writes a stream, such as standard input, to a file.
    pub fn write(&mut self, source: &mut dyn Read, to: &Location, how: Copying) -> Result<()> {
        require_parent(to)?;
        write_whole(to, how, self.context.dry_run, |copy, replaced| {
            write_verified(source, copy, &CopyOptions::default())?;
            replaced.map(drop_checksums).transpose()?;
            Attributes::default().apply_access(copy, copy, replaced)
        })?;
        self.perform("create", to, None, || Ok(()))
    }
}

/// Hadoop's local file system would check a file's new content against the old one's checksums.
fn drop_checksums(file: &Location) -> Result<()> {
    if file.store().uri() != "file://" {
        return Ok(());
    }
    file.parent().join(format!(".{}.crc", file.name())).delete()
}

/// Has `write` fill a hidden neighbour of `target`, which then takes its name. `write` is also
/// given the file that is being replaced.
fn write_whole(
    target: &Location,
    how: Copying,
    dry_run: bool,
    write: impl FnOnce(&Location, Option<&Location>) -> Result<()>,
) -> Result<()> {
    let replaced = match target.stat()? {
        None => None,
        Some(entry) if entry.is_folder => {
            return Err(Error::failed(format!("{target} is a folder")));
        }
        Some(_) if how.overwrite => Some(target),
        Some(_) => return Err(already_exists(target).remedy("Give -f to replace it")),
    };
    if dry_run {
        return Ok(());
    }
    let folder = target.parent();
    let hidden = folder.join(format!(".{}._COPYING_", attempt_file(&folder).name()));
    let outcome = write(&hidden, replaced).and_then(|()| {
        if !target.capabilities().renames {
            hidden.duplicate(target)?;
            return hidden.delete();
        }
        let overwrite = if how.overwrite {
            Overwrite::Yes
        } else {
            Overwrite::No
        };
        hidden.rename(target, overwrite)?;
        folder.sync_folder()
    });
    if outcome.is_err() {
        // The first failure is the one to report.
        let _ = hidden.delete();
    }
    outcome
}
