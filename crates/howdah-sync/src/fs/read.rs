//! Looking at a tree.

use howdah_core::Result;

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
