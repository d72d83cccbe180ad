//! Finding and checking the files to load.

use howdah_core::{Error, Result, ResultExt, Unit, try_parallel_map};
use howdah_hfile::Settings;
use howdah_job::Context;
use howdah_store::{Entry, Location, META_FOLDER};
use jiff::Timestamp;

use crate::{files::family_files, name::check_family, open_hfile};

/// What MapReduce and we leave beside the families.
const NOT_FAMILIES: [&str; 3] = [META_FOLDER, "_temporary", "_logs"];
/// A read-ahead window, blocks and the indexes.
pub(super) const READER_MEMORY: u64 = 12 << 20;

/// An HFile whose ends are known.
#[derive(Clone, Debug)]
pub(super) struct HFile {
    pub location: Location,
    pub family: String,
    pub bytes: u64,
    pub cells: u64,
    pub settings: Settings,
    pub first_row: Vec<u8>,
    pub last_row: Vec<u8>,
    /// The server opens the file for writing as our user, who perhaps may not.
    pub needs_own_copy: bool,
    /// When a given file was last changed before it was checked.
    pub modified: Option<Timestamp>,
}

impl HFile {
    pub fn open(location: Location, family: &str, bytes: u64, verify: bool) -> Result<Self> {
        let reader = open_hfile(&location, bytes)?;
        if verify {
            reader.verify().context(&location)?;
        }
        let first =
            reader.with_first_key(|key| (key.row.to_vec(), key.family == family.as_bytes()));
        let first = first.context(&location)?;
        // A file that seems empty would be retired without being loaded.
        if first.is_some() && reader.cells() == 0 {
            return Err(
                Error::bad_data("it holds cells, but its trailer says 0").context(&location)
            );
        }
        let (first_row, is_of_family) = first.unwrap_or((Vec::new(), true));
        let last = reader.last_key().context(&location)?;
        if let Some(last) = last.filter(|_| !is_of_family) {
            return Err(Error::bad_data(format!(
                "{location} lies in the folder of the family `{family}`, but its cells are of `{}`",
                howdah_hfile::Printable(last.family)
            ))
            .remedy("Move it to the folder of its own family"));
        }
        Ok(Self {
            family: family.to_owned(),
            bytes,
            cells: reader.cells(),
            settings: reader.settings(),
            first_row,
            last_row: last.map_or(Vec::new(), |key| key.row.to_vec()),
            needs_own_copy: false,
            modified: None,
            location,
        })
    }

    /// Relative to the folder that is loaded.
    pub fn path(&self) -> String {
        format!("{}/{}", self.family, self.location.name())
    }
}

/// Retiring a file of a live region, or one that a snapshot needs, would take it from HBase.
pub(super) fn check_outside_hbase(root: &Location) -> Result<()> {
    let mut folder = root.clone();
    while folder.path() != "/" {
        let parent = folder.parent();
        if matches!(folder.name(), "data" | "archive" | "mobdir")
            && parent.join("hbase.version").exists()?
        {
            return Err(
                Error::usage(format!("{root} holds the files of the HBase in {parent}"))
                    .remedy("Copy them elsewhere with `howdah sync`, and load the copy"),
            );
        }
        folder = parent;
    }
    Ok(())
}

/// The folders of the families in `root`.
pub(super) fn family_folders(root: &Location) -> Result<Vec<Entry>> {
    let layout = "Name the folder that holds a folder of HFiles for each column family";
    if !root.stat()?.is_some_and(|entry| entry.is_folder) {
        return Err(Error::usage(format!("{root} is not a folder")).remedy(layout));
    }
    let (mut folders, files): (Vec<_>, _) = root
        .list()?
        .unwrap_or_default()
        .into_iter()
        .partition(|entry| entry.is_folder);
    let was_ours = folders.iter().any(|folder| folder.name == META_FOLDER);
    folders
        .retain(|folder| !folder.name.starts_with('.') && !NOT_FAMILIES.contains(&&*folder.name));
    // Anything else may lie there, but an HFile would be left behind in silence.
    for file in files.iter().filter(|file: &&Entry| !file.is_hidden()) {
        if open_hfile(&root.join(&file.name), file.size).is_ok() {
            return Err(Error::usage(format!(
                "the HFile {} is not in a family's folder",
                root.join(&file.name)
            ))
            .remedy(format!("{layout}, which may be {}", root.parent())));
        }
    }
    if folders.is_empty() && !was_ours {
        return Err(Error::usage(format!("{root} holds no folder of HFiles")).remedy(layout));
    }
    Ok(folders)
}

/// Opens every file of every family. Anything there that is not a sound HFile is an error.
pub(super) fn open_all(
    context: &Context,
    root: &Location,
    user: &str,
    verify: bool,
) -> Result<Vec<HFile>> {
    let mut listed = Vec::new();
    for family in family_folders(root)? {
        let folder = root.join(&family.name);
        let files = family_files(&folder)?;
        if !files.is_empty() {
            check_family(&family.name).context(&folder)?;
        }
        // Whatever lay deeper would be left behind in silence.
        let mut entries = folder.list()?.into_iter().flatten();
        if let Some(inner) = entries.find(|entry| entry.is_folder && !entry.is_hidden()) {
            return Err(Error::usage(format!(
                "{folder} holds the folder `{}`, where only HFiles belong",
                inner.name
            ))
            .remedy("Name the folder just above those of the column families"));
        }
        listed.extend(files.into_iter().map(|file| (family.name.clone(), file)));
    }
    let total = listed.iter().map(|(_, file)| file.size).sum();
    let meter = context.progress.meter("checking", Unit::Bytes, Some(total));
    try_parallel_map(context.threads, listed, |(family, entry)| {
        let _memory = context.memory.reserve(READER_MEMORY);
        let file = HFile::open(
            root.join(&family).join(&entry.name),
            &family,
            entry.size,
            verify,
        )?;
        meter.add(entry.size);
        let needs_own_copy = root.store().uri().starts_with("hdfs:") && !is_writable(&entry, user);
        Ok(HFile {
            needs_own_copy,
            modified: Some(entry.modified),
            ..file
        })
    })
}

/// True if the mode alone shows it; groups, ACLs and superusers may allow more.
fn is_writable(entry: &Entry, user: &str) -> bool {
    entry.permissions.as_ref().is_none_or(|permissions| {
        let bits = if permissions.owner == user {
            0o600
        } else {
            0o006
        };
        permissions.mode & bits == bits
    })
}

/// Finds out beforehand whether the files can be taken away once they are loaded.
pub(super) fn check_retirable(root: &Location, user: &str) -> Result<()> {
    for folder in family_folders(root)?
        .iter()
        .filter(|folder| !is_writable(folder, user))
    {
        let probe = root.join(&folder.name).join(".howdah-probe");
        probe
            .put(b"")
            .and_then(|()| probe.delete())
            .map_err(|error| {
                error.remedy(format!(
                    "Let {user} write to {}, or load with --keep",
                    probe.parent()
                ))
            })?;
    }
    Ok(())
}

/// Split keys that give each file one region, and overlapping files the same one.
pub(super) fn splits_for(files: &[HFile]) -> Vec<Vec<u8>> {
    let spans = files.iter().filter(|file| file.cells > 0);
    let mut spans: Vec<_> = spans
        .map(|file| (&file.first_row, &file.last_row))
        .collect();
    spans.sort();
    let mut splits = Vec::new();
    let mut reach = None;
    for (first, last) in spans {
        if reach.is_some_and(|reach| reach < first) {
            splits.push(first.clone());
        }
        reach = reach.max(Some(last));
    }
    splits
}
