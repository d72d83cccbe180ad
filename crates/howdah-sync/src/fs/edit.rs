//! The verbs that change names and modes: mkdir, touchz, chmod, rm, rmdir and mv.

use howdah_core::{Error, Result};
use howdah_job::Context;
use howdah_store::{Access, Location, Overwrite, Ownership};
use serde::Serialize;

use super::{Copying, Item, ModeChange};
use crate::{Preserve, sync::overlap};

/// One thing that was done, or that a dry run would do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Done {
    pub action: &'static str,
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Removal {
    pub recursive: bool,
    pub skip_trash: bool,
}

/// Makes changes, or in a dry run only checks them, and keeps a list.
#[derive(Debug)]
pub struct Editor<'a> {
    pub(super) context: &'a Context,
    pub done: Vec<Done>,
}

impl<'a> Editor<'a> {
    pub fn new(context: &'a Context) -> Self {
        Self {
            context,
            done: Vec::new(),
        }
    }

    pub fn make_folder(&mut self, folder: &Location, with_parents: bool) -> Result<()> {
        match folder.stat()? {
            Some(entry) if entry.is_folder && with_parents => return Ok(()),
            Some(_) => return Err(already_exists(folder)),
            None if with_parents => {}
            None => require_parent(folder)?,
        }
        self.perform("mkdir", folder, None, || folder.make_folder())
    }

    /// Creates an empty file, unless there is one.
    pub fn touch_empty(&mut self, file: &Location) -> Result<()> {
        match file.stat()? {
            Some(entry) if entry.is_folder || entry.size > 0 => Err(already_exists(file)),
            Some(_) => Ok(()),
            None => {
                require_parent(file)?;
                self.perform("create", file, None, || file.put_if_absent(&[]).map(drop))
            }
        }
    }

    pub fn change_mode(&mut self, item: &Item, change: &ModeChange) -> Result<()> {
        let location = &item.location;
        let Some(present) = &item.entry.permissions else {
            return Err(Error::failed(format!(
                "{location}: this store keeps no modes"
            )));
        };
        let access = Access {
            mode: change.applied_to(present.mode, item.entry.is_folder),
            ownership: Ownership::Unchanged,
        };
        self.perform("chmod", location, None, || location.set_access(&access))
    }

    /// Moves an item to the cluster's trash if that is turned on, and deletes it otherwise.
    pub fn remove(&mut self, item: &Item, how: Removal) -> Result<()> {
        let location = &item.location;
        if item.is_real_folder() && !how.recursive {
            return Err(Error::failed(format!("{location} is a folder")).remedy("Give -r"));
        }
        if location.path() == "/" {
            return Err(Error::failed(format!(
                "{location} is the root, which stays"
            )));
        }
        if !how.skip_trash
            && !self.context.dry_run
            && let Some(trash) = location.move_to_trash()?
        {
            let note = format!("Moved {location} to the trash at {trash}");
            self.context.progress.note(note);
            return self.perform("trash", location, Some(&trash), || Ok(()));
        }
        self.perform("delete", location, None, || delete(item))
    }

    pub fn remove_empty_folder(&mut self, item: &Item) -> Result<()> {
        let folder = &item.location;
        if !item.is_real_folder() || !item.children()?.is_empty() {
            return Err(Error::failed(format!("{folder} is not an empty folder")));
        }
        self.perform("delete", folder, None, || folder.delete_empty_folder())
    }

    /// Renames an item to a name that is free. A bucket has to copy, verify and delete instead.
    pub fn rename(&mut self, item: &Item, to: &Location) -> Result<()> {
        let from = &item.location;
        if from.store().uri() != to.store().uri() {
            return Err(
                Error::failed(format!("{from} and {to} are on different stores"))
                    .remedy("Use `howdah fs cp`, then `howdah fs rm`"),
            );
        }
        if to.exists()? {
            return Err(already_exists(to));
        }
        require_apart(from, to)?;
        require_parent(to)?;
        if from.capabilities().renames {
            return self.perform("move", from, Some(to), || {
                from.rename(to, Overwrite::No)?;
                to.parent().sync_folder()
            });
        }
        let how = Copying {
            overwrite: false,
            preserve: Preserve::NOTHING,
        };
        // File by file, since one that arrives meanwhile has no copy.
        let copied = Editor::new(self.context).copy(item, to, how)?;
        self.perform("move", from, Some(to), || {
            copied.iter().try_for_each(Location::delete)
        })
    }

    pub(super) fn perform(
        &mut self,
        action: &'static str,
        path: &Location,
        to: Option<&Location>,
        change: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        if !self.context.dry_run {
            change()?;
        }
        self.done.push(Done {
            action,
            path: path.to_string(),
            to: to.map(Location::to_string),
        });
        Ok(())
    }
}

fn delete(item: &Item) -> Result<()> {
    match item.is_real_folder() {
        true => item.location.delete_tree(),
        false => item.location.delete(),
    }
}

pub(super) fn already_exists(location: &Location) -> Error {
    Error::failed(format!("{location} already exists"))
}

pub(super) fn require_apart(from: &Location, to: &Location) -> Result<()> {
    if overlap(from, to) {
        return Err(Error::failed(format!("{from} and {to} overlap")));
    }
    Ok(())
}

/// A missing folder is more often a typing error than a wish for a new one. Buckets have none.
pub(super) fn require_parent(location: &Location) -> Result<()> {
    let parent = location.parent();
    if !parent.capabilities().renames || parent.stat()?.is_some_and(|entry| entry.is_folder) {
        return Ok(());
    }
    Err(Error::failed(format!("{parent}: no such folder"))
        .remedy("Create it with `howdah fs mkdir -p`"))
}
