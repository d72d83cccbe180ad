//! What the two operands of a sync stand for.

use std::path::Path;

use howdah_core::{Error, Result};
use howdah_store::{Entry, Location, META_FOLDER, Stores};

pub(super) struct Ends {
    pub source: Location,
    pub source_entry: Entry,
    /// The folder that is locked: the destination, or the one that holds a single file.
    pub root: Location,
    pub root_entry: Option<Entry>,
    /// The copy's name in `root`, when the source is a file.
    pub file_name: Option<String>,
}

impl Ends {
    pub fn resolve(stores: &Stores, source: &str, destination: &str) -> Result<Self> {
        let ends_in_slash = destination.ends_with('/');
        let (source, destination) = (stores.resolve(source)?, stores.resolve(destination)?);
        let source_entry = source.stat()?.ok_or_else(|| {
            Error::usage(format!("{source} does not exist")).remedy("Check the source's path")
        })?;
        let present = destination.stat()?;
        let into_folder = source_entry.is_folder
            || ends_in_slash
            || present.as_ref().is_some_and(|entry| entry.is_folder);
        let (root, root_entry, name) = if into_folder {
            (destination, present, source.name().to_owned())
        } else {
            let root = destination.parent();
            let root_entry = root.stat()?;
            (root, root_entry, destination.name().to_owned())
        };
        if root_entry.as_ref().is_some_and(|entry| !entry.is_folder) {
            return Err(Error::usage(format!("{root} is a file, not a folder")));
        }
        let ends = Self {
            file_name: (!source_entry.is_folder).then_some(name),
            source,
            source_entry,
            root,
            root_entry,
        };
        ends.check_apart()?;
        Ok(ends)
    }

    pub fn destination(&self) -> Location {
        self.root
            .join(self.file_name.as_deref().unwrap_or_default())
    }

    fn check_apart(&self) -> Result<()> {
        let destination = self.destination();
        if destination
            .path()
            .split('/')
            .any(|name| name == META_FOLDER)
        {
            return Err(Error::usage(format!(
                "{destination} is inside {META_FOLDER}, which holds howdah's own records"
            )));
        }
        if overlap(&self.source, &destination) {
            return Err(
                Error::usage(format!("{} and {destination} overlap", self.source))
                    .remedy("Choose a destination outside the source, and not above it"),
            );
        }
        Ok(())
    }
}

/// Whether two places are the same, or one lies inside the other.
pub(crate) fn overlap(a: &Location, b: &Location) -> bool {
    let (a, b) = (without_links(a), without_links(b));
    a == b || a.relative_to(&b).is_some() || b.relative_to(&a).is_some()
}

fn without_links(place: &Location) -> Location {
    if place.store().uri() != "file://" {
        return place.clone();
    }
    let path = Path::new(place.path());
    let real = path.ancestors().find_map(|existing| {
        let rest = path.strip_prefix(existing).ok()?;
        Some(existing.canonicalize().ok()?.join(rest))
    });
    let real = real.as_deref().and_then(Path::to_str);
    Location::new(place.store().clone(), real.unwrap_or(place.path()))
}
