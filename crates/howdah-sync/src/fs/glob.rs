//! From an operand, which may be a pattern, to the files and folders that it names.

use globset::{GlobBuilder, GlobMatcher};
use howdah_core::{Error, Result};
use howdah_store::{Entry, Location};

use crate::sync::list_known_folder;

/// An existing file or folder.
#[derive(Clone, Debug)]
pub struct Item {
    pub location: Location,
    pub entry: Entry,
}

impl Item {
    pub fn at(location: &Location) -> Result<Option<Self>> {
        Ok(location.stat()?.map(|entry| Self {
            location: location.clone(),
            entry,
        }))
    }

    /// A folder's children by name.
    pub fn children(&self) -> Result<Vec<Self>> {
        let entries = list_known_folder(&self.location)?;
        let item = |entry: Entry| Self {
            location: self.location.join(&entry.name),
            entry,
        };
        Ok(entries.into_iter().map(item).collect())
    }

    /// A folder, and not a link to one.
    pub fn is_real_folder(&self) -> bool {
        self.entry.is_folder && !self.entry.is_link
    }
}

/// What exists at `pattern`, or else what it matches, where `*`, `?`, `[a-z]` and `{a,b}` match
/// within one name.
pub fn expand(pattern: &Location) -> Result<Vec<Item>> {
    let is_pattern = |text: &str| text.contains(['*', '?', '[', '{']);
    // A name that a shell has expanded, or that a listing showed, must mean only that file.
    let literal = Item::at(pattern)?;
    if literal.is_some() || !is_pattern(pattern.path()) {
        return Ok(Vec::from_iter(literal));
    }
    let names: Vec<&str> = pattern.path().split('/').collect();
    let (fixed, rest) = names.split_at(names.iter().take_while(|name| !is_pattern(name)).count());
    let start = Location::new(pattern.store().clone(), &fixed.join("/"));
    let mut found = Vec::from_iter(Item::at(&start)?);
    for name in rest {
        let matcher = is_pattern(name).then(|| matcher(name)).transpose()?;
        let mut inside = Vec::new();
        for folder in found.iter().filter(|item| item.entry.is_folder) {
            match &matcher {
                Some(matcher) => {
                    let children = folder.children()?.into_iter();
                    inside.extend(children.filter(|child| matcher.is_match(&child.entry.name)));
                }
                None => inside.extend(Item::at(&folder.location.join(name))?),
            }
        }
        found = inside;
    }
    Ok(found)
}

fn matcher(name: &str) -> Result<GlobMatcher> {
    let glob = GlobBuilder::new(name).empty_alternates(true).build();
    Ok(glob.map_err(Error::usage)?.compile_matcher())
}
