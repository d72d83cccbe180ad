//! A store in memory that knows what would survive a power loss.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Cursor, Read, Write},
    sync::Arc,
};

use bytes::Bytes;
use howdah_core::{Error, Result};
use howdah_store::{Access, Capabilities, Entry, FileWriter, Overwrite, Ownership, Store};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

/// Which kind of store to imitate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavour {
    /// Renames, and forgets content that was not finished and names whose folder was not synced.
    Disk,
    /// Has no folders and no renames; a file appears whole and durably when it is finished.
    Bucket,
}

#[derive(Clone, Debug)]
pub struct MemoryStore {
    uri: String,
    flavour: Flavour,
    tree: Arc<Mutex<Tree>>,
}

#[derive(Clone, Debug, Default)]
struct Tree {
    files: Vec<File>,
    /// What callers see, as indexes into `files`.
    names: BTreeMap<String, usize>,
    /// What the disk holds. A file has one name here at most, because renames are atomic.
    durable_names: BTreeMap<String, usize>,
    folders: BTreeSet<String>,
    ticks: i64,
}

#[derive(Clone, Debug)]
struct File {
    /// Empty until the file is finished.
    content: Bytes,
    modified: Timestamp,
    mode: u32,
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

fn prefix(folder: &str) -> String {
    format!("{}/", folder.trim_end_matches('/'))
}

fn missing() -> Error {
    Error::failed("no such file or folder")
}

impl Tree {
    fn add_file(&mut self, path: &str, content: Bytes) -> usize {
        self.ticks += 1;
        let modified =
            Timestamp::UNIX_EPOCH + SignedDuration::from_millis(1_700_000_000_000 + self.ticks);
        self.files.push(File {
            content,
            modified,
            mode: 0o644,
        });
        self.names.insert(path.to_owned(), self.files.len() - 1);
        self.files.len() - 1
    }

    fn add_durable_file(&mut self, path: &str, content: Bytes) {
        let index = self.add_file(path, content);
        self.durable_names.insert(path.to_owned(), index);
    }

    fn file(&mut self, path: &str) -> Result<&mut File> {
        let index = *self.names.get(path).ok_or_else(missing)?;
        Ok(&mut self.files[index])
    }

    fn make_folder(&mut self, mut path: &str) -> Result<()> {
        while !path.is_empty() {
            if self.names.contains_key(path) {
                return Err(Error::failed("not a folder"));
            }
            self.folders.insert(path.to_owned());
            path = parent(path);
        }
        Ok(())
    }

    fn is_folder(&self, path: &str) -> bool {
        matches!(path, "" | "/") || self.folders.contains(path) || self.below(path).next().is_some()
    }

    fn below<'a>(&'a self, folder: &str) -> impl Iterator<Item = (&'a str, usize)> + use<'a> {
        let prefix = prefix(folder);
        let from_prefix = self.names.range(prefix.clone()..);
        from_prefix.map_while(move |(path, index)| Some((path.strip_prefix(&prefix)?, *index)))
    }

    fn entry(&self, name: &str, index: usize) -> Entry {
        Entry::file(
            name,
            self.files[index].content.len() as u64,
            self.files[index].modified,
        )
    }

    fn children(&self, folder: &str) -> Vec<Entry> {
        let mut children = BTreeMap::new();
        for (path, index) in self.below(folder) {
            match path.split_once('/') {
                Some((name, _)) => children.entry(name).or_insert_with(|| Entry::folder(name)),
                None => children
                    .entry(path)
                    .or_insert_with(|| self.entry(path, index)),
            };
        }
        let prefix = prefix(folder);
        let inside = self
            .folders
            .range(prefix.clone()..)
            .map_while(|path| path.strip_prefix(&prefix));
        children.extend(
            inside
                .filter(|name| !name.contains('/'))
                .map(|name| (name, Entry::folder(name))),
        );
        children.into_values().collect()
    }
}

impl MemoryStore {
    /// `uri` is a scheme and an authority, such as `mem://a`.
    pub fn new(uri: &str, flavour: Flavour) -> Self {
        Self {
            uri: uri.to_owned(),
            flavour,
            tree: Arc::default(),
        }
    }

    /// An independent store with the same content.
    #[must_use]
    pub fn fork(&self) -> Self {
        Self {
            tree: Arc::new(Mutex::new(self.tree.lock().clone())),
            ..self.clone()
        }
    }

    /// Forgets every change of name that was not synced.
    pub fn lose_power(&self) {
        let tree = &mut *self.tree.lock();
        tree.names = tree.durable_names.clone();
    }
}

impl Store for MemoryStore {
    fn uri(&self) -> &str {
        &self.uri
    }

    fn capabilities(&self) -> Capabilities {
        let disk = self.flavour == Flavour::Disk;
        Capabilities {
            renames: disk,
            sets_times: disk,
            concurrency: 1,
            writer_memory: 0,
        }
    }

    fn stat(&self, path: &str) -> Result<Option<Entry>> {
        let tree = self.tree.lock();
        let name = path.rsplit('/').next().unwrap_or_default();
        let file = tree.names.get(path).map(|index| tree.entry(name, *index));
        Ok(file.or_else(|| tree.is_folder(path).then(|| Entry::folder(name))))
    }

    fn list(&self, path: &str) -> Result<Option<Vec<Entry>>> {
        let tree = self.tree.lock();
        if tree.names.contains_key(path) {
            return Err(Error::failed("not a folder"));
        }
        Ok(tree.is_folder(path).then(|| tree.children(path)))
    }

    fn read(&self, path: &str, offset: u64, length: Option<u64>) -> Result<Box<dyn Read + Send>> {
        let mut content = Cursor::new(self.tree.lock().file(path)?.content.clone());
        content.set_position(offset);
        Ok(Box::new(content.take(length.unwrap_or(u64::MAX))))
    }

    fn create(&self, path: &str) -> Result<Box<dyn FileWriter>> {
        let mut tree = self.tree.lock();
        let index = match self.flavour {
            Flavour::Disk => {
                tree.make_folder(parent(path))?;
                Some(tree.add_file(path, Bytes::new()))
            }
            Flavour::Bucket => None,
        };
        Ok(Box::new(Writer {
            tree: self.tree.clone(),
            path: path.to_owned(),
            index,
            content: Vec::new(),
        }))
    }

    fn put(&self, path: &str, content: &[u8], overwrite: Overwrite) -> Result<bool> {
        let mut tree = self.tree.lock();
        if overwrite == Overwrite::No && tree.names.contains_key(path) {
            return Ok(false);
        }
        if self.flavour == Flavour::Disk {
            tree.make_folder(parent(path))?;
        }
        tree.add_durable_file(path, Bytes::copy_from_slice(content));
        Ok(true)
    }

    fn rename(&self, from: &str, to: &str, overwrite: Overwrite) -> Result<()> {
        assert_eq!(self.flavour, Flavour::Disk, "a bucket cannot rename");
        let mut tree = self.tree.lock();
        let index = *tree
            .names
            .get(from)
            .filter(|_| tree.is_folder(parent(to)))
            .ok_or_else(missing)?;
        if tree.is_folder(to) || overwrite == Overwrite::No && tree.names.contains_key(to) {
            return Err(Error::failed("the name is taken"));
        }
        tree.names.remove(from);
        tree.names.insert(to.to_owned(), index);
        Ok(())
    }

    fn duplicate(&self, from: &str, to: &str) -> Result<()> {
        let content = self.tree.lock().file(from)?.content.clone();
        let mut copy = self.create(to)?;
        copy.write_all(&content)?;
        copy.finish()
    }

    fn delete(&self, path: &str) -> Result<()> {
        let mut tree = self.tree.lock();
        tree.names.remove(path);
        if self.flavour == Flavour::Bucket {
            tree.durable_names.remove(path);
        }
        Ok(())
    }

    fn delete_empty_folder(&self, path: &str) -> Result<()> {
        let mut tree = self.tree.lock();
        if tree.children(path).is_empty() {
            tree.folders.remove(path);
        }
        Ok(())
    }

    /// Durable at once, which is the worst case for whatever was moved out and not synced.
    fn delete_tree(&self, path: &str) -> Result<()> {
        let tree = &mut *self.tree.lock();
        let prefix = prefix(path);
        tree.names.retain(|name, _| !name.starts_with(&prefix));
        tree.durable_names
            .retain(|name, _| !name.starts_with(&prefix));
        tree.folders
            .retain(|name| name != path && !name.starts_with(&prefix));
        Ok(())
    }

    fn make_folder(&self, path: &str) -> Result<()> {
        match self.flavour {
            Flavour::Disk => self.tree.lock().make_folder(path),
            Flavour::Bucket => Ok(()),
        }
    }

    fn sync_folder(&self, path: &str) -> Result<()> {
        let tree = &mut *self.tree.lock();
        let folder = path.trim_end_matches('/');
        let here: BTreeSet<usize> = tree
            .below(folder)
            .filter(|(name, _)| !name.contains('/'))
            .map(|(_, index)| index)
            .collect();
        tree.durable_names
            .retain(|name, index| parent(name) != folder && !here.contains(index));
        let names = tree.names.iter().filter(|(_, index)| here.contains(index));
        tree.durable_names
            .extend(names.map(|(name, index)| (name.clone(), *index)));
        Ok(())
    }

    fn access(&self, path: &str) -> Result<Option<Access>> {
        let mode = self
            .tree
            .lock()
            .file(path)
            .map(|file| file.mode)
            .ok()
            .filter(|_| self.flavour == Flavour::Disk);
        Ok(mode.map(|mode| Access {
            mode,
            ownership: Ownership::Unchanged,
        }))
    }

    fn set_access(&self, path: &str, access: &Access) -> Result<()> {
        let mut tree = self.tree.lock();
        if !tree.is_folder(path) {
            tree.file(path)?.mode = access.mode;
        }
        Ok(())
    }

    fn set_modified(&self, path: &str, time: Timestamp) -> Result<()> {
        let mut tree = self.tree.lock();
        if self.flavour == Flavour::Disk && !tree.is_folder(path) {
            tree.file(path)?.modified = time;
        }
        Ok(())
    }
}

struct Writer {
    tree: Arc<Mutex<Tree>>,
    path: String,
    index: Option<usize>,
    content: Vec<u8>,
}

impl Write for Writer {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        self.content.write(buffer)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl FileWriter for Writer {
    fn sync(&mut self) -> Result<bool> {
        if let Some(index) = self.index {
            self.tree.lock().files[index].content = self.content.clone().into();
        }
        Ok(self.index.is_some())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let mut tree = self.tree.lock();
        match self.index {
            Some(index) => tree.files[index].content = self.content.into(),
            None => tree.add_durable_file(&self.path, self.content.into()),
        }
        Ok(())
    }
}
