//! A wrapper that counts a store's calls and interferes with one of them.

use std::{
    fmt,
    io::{self, Read, Write},
    sync::Arc,
};

use howdah_core::{Error, Result};
use howdah_store::{Access, Capabilities, Entry, FileWriter, Overwrite, Store};
use jiff::Timestamp;
use parking_lot::Mutex;

/// What goes wrong at the chosen call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The process dies before the call: it and all later calls fail without effect.
    CrashBefore,
    /// The process dies once the call has taken effect.
    CrashAfter,
    /// As `CrashAfter`, and the [`World`](crate::World) then drops what was not synced.
    PowerLoss,
    /// This call alone fails, without effect.
    ErrorBefore,
    /// This call alone fails, although it took effect.
    ErrorAfter,
}

impl Fault {
    pub const ALL: [Self; 5] = [
        Self::CrashBefore,
        Self::CrashAfter,
        Self::PowerLoss,
        Self::ErrorBefore,
        Self::ErrorAfter,
    ];

    pub(crate) fn takes_effect(self) -> bool {
        !matches!(self, Self::CrashBefore | Self::ErrorBefore)
    }

    fn kills(self) -> bool {
        !matches!(self, Self::ErrorBefore | Self::ErrorAfter)
    }
}

enum Action {
    Fail(Fault),
    Pause(Box<dyn FnOnce() + Send>),
}

#[derive(Default)]
struct Script {
    calls: Vec<String>,
    planned: Option<(usize, Action)>,
    dead: bool,
}

/// One process's view of storage: calls are numbered from zero across all the stores that it wraps.
#[derive(Clone, Default)]
pub struct Injector(Arc<Mutex<Script>>);

impl Injector {
    pub fn failing(call: usize, fault: Fault) -> Self {
        Self::planning(call, Action::Fail(fault))
    }

    /// Holds that call back until `meanwhile` returns, as if the process had been suspended.
    pub fn pausing(call: usize, meanwhile: impl FnOnce() + Send + 'static) -> Self {
        Self::planning(call, Action::Pause(Box::new(meanwhile)))
    }

    fn planning(call: usize, action: Action) -> Self {
        Self(Arc::new(Mutex::new(Script {
            planned: Some((call, action)),
            ..Script::default()
        })))
    }

    pub fn wrap(&self, store: Arc<dyn Store>) -> Arc<dyn Store> {
        Arc::new(Faulty {
            store,
            injector: self.clone(),
        })
    }

    /// Every call so far, such as `list mem://a/data`.
    pub fn calls(&self) -> Vec<String> {
        self.0.lock().calls.clone()
    }

    /// Whether the planned call was reached.
    pub fn fired(&self) -> bool {
        self.0.lock().planned.is_none()
    }

    fn call<T>(&self, description: String, call: impl FnOnce() -> Result<T>) -> Result<T> {
        let mut script = self.0.lock();
        if script.dead {
            return Err(Error::failed("injected crash"));
        }
        let number = script.calls.len();
        script.calls.push(description);
        match script.planned.take_if(|(planned, _)| *planned == number) {
            None => call(),
            Some((_, Action::Pause(meanwhile))) => {
                meanwhile();
                call()
            }
            Some((_, Action::Fail(fault))) => {
                if fault.takes_effect() {
                    let _ = call();
                }
                script.dead = fault.kills();
                Err(Error::failed("injected fault"))
            }
        }
    }
}

/// Whether a call, as [`Injector::calls`] describes it, leaves the store as it was.
pub(crate) fn only_reads(call: &str) -> bool {
    ["stat ", "list ", "read ", "access "]
        .iter()
        .any(|verb| call.starts_with(verb))
}

struct Faulty {
    store: Arc<dyn Store>,
    injector: Injector,
}

impl Faulty {
    fn call<T>(&self, verb: &str, path: &str, call: impl FnOnce() -> Result<T>) -> Result<T> {
        self.injector
            .call(format!("{verb} {}{path}", self.store.uri()), call)
    }
}

impl fmt::Debug for Faulty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.store.uri())
    }
}

impl Store for Faulty {
    fn uri(&self) -> &str {
        self.store.uri()
    }

    fn capabilities(&self) -> Capabilities {
        self.store.capabilities()
    }

    fn stat(&self, path: &str) -> Result<Option<Entry>> {
        self.call("stat", path, || self.store.stat(path))
    }

    fn list(&self, path: &str) -> Result<Option<Vec<Entry>>> {
        self.call("list", path, || self.store.list(path))
    }

    fn read(&self, path: &str, offset: u64, length: Option<u64>) -> Result<Box<dyn Read + Send>> {
        self.call("read", path, || self.store.read(path, offset, length))
    }

    fn create(&self, path: &str) -> Result<Box<dyn FileWriter>> {
        let file = self.call("create", path, || self.store.create(path))?;
        let description = format!("finish {}{path}", self.store.uri());
        Ok(Box::new(FaultyWriter {
            file,
            description,
            injector: self.injector.clone(),
        }))
    }

    fn put(&self, path: &str, content: &[u8], overwrite: Overwrite) -> Result<bool> {
        self.call("put", path, || self.store.put(path, content, overwrite))
    }

    fn rename(&self, from: &str, to: &str, overwrite: Overwrite) -> Result<()> {
        self.call("rename", from, || self.store.rename(from, to, overwrite))
    }

    fn duplicate(&self, from: &str, to: &str) -> Result<()> {
        self.call("duplicate", from, || self.store.duplicate(from, to))
    }

    fn delete(&self, path: &str) -> Result<()> {
        self.call("delete", path, || self.store.delete(path))
    }

    fn delete_empty_folder(&self, path: &str) -> Result<()> {
        self.call("delete_empty_folder", path, || {
            self.store.delete_empty_folder(path)
        })
    }

    fn delete_tree(&self, path: &str) -> Result<()> {
        self.call("delete_tree", path, || self.store.delete_tree(path))
    }

    fn make_folder(&self, path: &str) -> Result<()> {
        self.call("make_folder", path, || self.store.make_folder(path))
    }

    fn sync_folder(&self, path: &str) -> Result<()> {
        self.call("sync_folder", path, || self.store.sync_folder(path))
    }

    fn access(&self, path: &str) -> Result<Option<Access>> {
        self.call("access", path, || self.store.access(path))
    }

    fn set_access(&self, path: &str, access: &Access) -> Result<()> {
        self.call("set_access", path, || self.store.set_access(path, access))
    }

    fn close_abandoned(&self, path: &str) -> Result<()> {
        self.call("close_abandoned", path, || self.store.close_abandoned(path))
    }

    fn set_modified(&self, path: &str, time: Timestamp) -> Result<()> {
        self.call("set_modified", path, || self.store.set_modified(path, time))
    }
}

struct FaultyWriter {
    file: Box<dyn FileWriter>,
    description: String,
    injector: Injector,
}

impl Write for FaultyWriter {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        self.file.write(buffer)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl FileWriter for FaultyWriter {
    fn sync(&mut self) -> Result<bool> {
        let description = self.description.replacen("finish", "sync", 1);
        self.injector.call(description, || self.file.sync())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let Self {
            file,
            description,
            injector,
        } = *self;
        injector.call(description, || file.finish())
    }
}
