//! The verified copier.

use std::{
    io::Read,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use howdah_core::Kind;
use howdah_faults::MemoryStore;
use howdah_store::{Capabilities, Entry, FileWriter, Store};
use howdah_sync::copy::{CopyOptions, CopyTask, Digest, copy_verified, digest};

use super::*;

/// A bucket whose first few reads have their first byte wrong.
#[derive(Debug)]
struct Rotten {
    inner: MemoryStore,
    bad_reads: AtomicUsize,
}

impl Store for Rotten {
    fn uri(&self) -> &str {
        self.inner.uri()
    }
    fn capabilities(&self) -> Capabilities {
        self.inner.capabilities()
    }
    fn stat(&self, path: &str) -> Result<Option<Entry>> {
        self.inner.stat(path)
    }
    fn list(&self, path: &str) -> Result<Option<Vec<Entry>>> {
        self.inner.list(path)
    }
    fn read(&self, path: &str, offset: u64, length: Option<u64>) -> Result<Box<dyn Read + Send>> {
        match self
            .bad_reads
            .fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1))
        {
            Ok(_) => Ok(Box::new(b"?".chain(self.inner.read(path, 1, None)?))),
            Err(_) => self.inner.read(path, offset, length),
        }
    }
    fn create(&self, path: &str) -> Result<Box<dyn FileWriter>> {
        self.inner.create(path)
    }
    fn delete(&self, path: &str) -> Result<()> {
        self.inner.delete(path)
    }
    fn delete_empty_folder(&self, path: &str) -> Result<()> {
        self.inner.delete_empty_folder(path)
    }
    fn delete_tree(&self, path: &str) -> Result<()> {
        self.inner.delete_tree(path)
    }
    fn make_folder(&self, path: &str) -> Result<()> {
        self.inner.make_folder(path)
    }
}

#[test]
fn a_copy_that_reads_back_wrong_fails_and_the_task_makes_another() {
    let world = world(Flavour::Bucket, &[("a", "content")], &[]);
    let context = world.context();
    context.stores.mount(Arc::new(Rotten {
        inner: MemoryStore::new("mem://b", Flavour::Bucket),
        bad_reads: 2.into(),
    }));
    let from = world.at(SOURCE).join("a");
    let at = |path| context.stores.resolve(DESTINATION).unwrap().join(path);
    let error = copy_verified(&from, &at("copy"), &CopyOptions::default()).unwrap_err();
    assert_eq!(error.kind(), Kind::Retryable);

    let task = CopyTask::new(&from, &at("staging"), CopyOptions::default());
    let sent: CopyTask = serde_json::from_str(&serde_json::to_string(&task).unwrap()).unwrap();
    let receipt = context.run_task(&sent).unwrap();
    assert_eq!(
        visible_files(&at("staging")),
        tree(&[(&receipt.name, "content")])
    );
    assert_eq!(receipt.copied, digest(&from).unwrap());
}

#[test]
fn a_source_that_changed_since_the_plan_is_refused() {
    let world = world(Flavour::Disk, &[("a", "content")], &[]);
    let (from, to) = (world.at(SOURCE).join("a"), world.at(DESTINATION));
    for (size, expect) in [(Some(6), None), (Some(8), None), (None, Some(Digest(1)))] {
        let options = CopyOptions {
            size,
            expect,
            ..CopyOptions::default()
        };
        let error = copy_verified(&from, &to, &options).unwrap_err();
        assert!(
            error.message().contains("changed during the run"),
            "{error}"
        );
    }
}
