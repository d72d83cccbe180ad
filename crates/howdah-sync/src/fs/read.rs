//! Looking at a tree.

use std::io::{self, Read};

use howdah_core::Result;
use howdah_store::Location;

use super::Item;

/// Visits an item and all below it, each folder before its children. Links are not followed.
pub fn walk(top: &Item, mut visit: impl FnMut(&Item) -> Result<()>) -> Result<()> {
    visit(top)?;
    let mut waiting = match top.entry.is_folder {
        true => top.children()?,
        false => Vec::new(),
    };
    waiting.reverse();
    while let Some(item) = waiting.pop() {
        visit(&item)?;
        if item.is_real_folder() {
            waiting.extend(item.children()?.into_iter().rev());
        }
    }
    Ok(())
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub folders: u64,
    pub files: u64,
    pub bytes: u64,
    /// With every replica counted.
    pub stored_bytes: u64,
}

pub fn usage(top: &Item) -> Result<Usage> {
    let mut usage = Usage::default();
    walk(top, |Item { entry, .. }| {
        let replicas = entry.permissions.as_ref().and_then(|each| each.replication);
        usage.folders += u64::from(entry.is_folder);
        usage.files += u64::from(!entry.is_folder);
        usage.bytes += entry.size;
        usage.stored_bytes += entry.size * u64::from(replicas.unwrap_or(1));
        Ok(())
    })?;
    Ok(usage)
}

/// Files read one after the other, each followed by `separator`.
pub struct Concatenation {
    files: std::vec::IntoIter<Location>,
    separator: &'static [u8],
    current: Box<dyn Read>,
}

impl Concatenation {
    pub fn new(files: Vec<Location>, separator: &'static [u8]) -> Self {
        Self {
            files: files.into_iter(),
            separator,
            current: Box::new(io::empty()),
        }
    }
}

impl Read for Concatenation {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let length = self.current.read(buffer)?;
            if length > 0 || buffer.is_empty() {
                return Ok(length);
            }
            let Some(file) = self.files.next() else {
                return Ok(0);
            };
            self.current = Box::new(file.open()?.chain(self.separator));
        }
    }
}
