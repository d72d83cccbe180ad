//! What a folder of HFiles remembers, and how new files replace the old.

use std::collections::BTreeSet;

use howdah_core::{Error, Result};
use howdah_store::{Changes, Origin, Place};
use serde::{Deserialize, Serialize};

use super::write::StagedFile;
use crate::files::family_files;

const STATE_KEY: &str = "hfiles.v1";

/// One INSERT whose files were published in the folder.
#[derive(Debug, Serialize, Deserialize)]
struct Insert {
    families: BTreeSet<String>,
    files: BTreeSet<String>,
}

/// The INSERTs that a folder holds. People build several families with one INSERT for each.
#[derive(Debug)]
pub(crate) struct Published(Vec<Insert>);

impl Published {
    pub fn at(place: &Place) -> Result<Self> {
        let stored = place
            .state()
            .get(STATE_KEY)
            .map(Vec::deserialize)
            .transpose();
        let inserts = stored.map_err(|error| Error::failed(error).context(place.root()))?;
        Ok(Self(inserts.unwrap_or_default()))
    }

    /// Whose file it is. `path` is `family/name`.
    pub fn origin(&self, path: &str) -> Origin {
        match self.0.iter().any(|insert| insert.files.contains(path)) {
            true => Origin::Own,
            false => Origin::Foreign,
        }
    }
}

/// Publishes the files, and retires all else in their families and the rest of any INSERT that
/// wrote to one of those.
pub(super) fn replace(place: &Place, families: &[String], files: &[StagedFile]) -> Result<Changes> {
    let mut changes = Changes::new(format!("{} HFiles written", files.len()));
    let mut new = Insert {
        families: families.iter().cloned().collect(),
        files: BTreeSet::new(),
    };
    let published = Published::at(place)?;
    let replaced = published
        .0
        .iter()
        .filter(|old| !old.families.is_disjoint(&new.families));
    let cleared: BTreeSet<_> = replaced
        .flat_map(|old| &old.families)
        .chain(families)
        .collect();
    for family in cleared {
        for file in family_files(&place.root().join(family))? {
            let path = format!("{family}/{}", file.name);
            match published.origin(&path) {
                Origin::Foreign if !families.contains(family) => {}
                origin => changes.retire(path, origin),
            }
        }
        match families.contains(family) {
            true => changes.make_folder(family),
            false => changes.remove_folder(family),
        }
    }
    for file in files {
        let path = format!("{}/{}", file.family, file.name);
        changes.publish(&place.staging().join(&file.name), &path);
        new.files.insert(path);
    }
    let mut inserts = published.0;
    inserts.retain(|old| old.families.is_disjoint(&new.families));
    inserts.push(new);
    changes.set_state(
        STATE_KEY,
        serde_json::to_value(inserts).map_err(Error::failed)?,
    );
    Ok(changes)
}
