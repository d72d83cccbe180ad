//! A set of in-memory clusters, and the contexts that jobs get on them.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use howdah_core::Result;
use howdah_job::Context;
use howdah_store::{HadoopConf, Location, META_FOLDER, Stores};

use crate::{Fault, Flavour, Injector, MemoryStore};

/// Clusters named `mem://a`, `mem://b` and so on. Clones share them.
#[derive(Clone, Debug)]
pub struct World(Vec<MemoryStore>);

impl World {
    pub fn new(flavours: &[Flavour]) -> Self {
        Self(
            ('a'..)
                .zip(flavours)
                .map(|(name, flavour)| MemoryStore::new(&format!("mem://{name}"), *flavour))
                .collect(),
        )
    }

    /// An independent world with the same content.
    #[must_use]
    pub fn fork(&self) -> Self {
        Self(self.0.iter().map(MemoryStore::fork).collect())
    }

    pub fn lose_power(&self) {
        self.0.iter().for_each(MemoryStore::lose_power);
    }

    /// A place such as `mem://a/data`, with no faults.
    pub fn at(&self, uri: &str) -> Location {
        self.context().stores.resolve(uri).unwrap()
    }

    /// A fresh run with no faults.
    pub fn context(&self) -> Context {
        self.context_with(&Injector::default())
    }

    /// A fresh run, on one thread so that its calls come in the same order every time.
    pub fn context_with(&self, injector: &Injector) -> Context {
        let stores = Stores::with_conf(HadoopConf::default());
        self.0
            .iter()
            .for_each(|store| stores.mount(injector.wrap(Arc::new(store.clone()))));
        let mut context = Context {
            threads: 1,
            ..Context::new(stores, "test")
        };
        context.lock_options.heartbeat_every = Duration::from_secs(3600);
        context
    }

    /// Runs `job` with a fault at one storage call, if it makes that many.
    pub fn run_failing<T>(
        &self,
        call: usize,
        fault: Fault,
        job: impl FnOnce(&Context) -> Result<T>,
    ) -> Result<T> {
        let outcome = job(&self.context_with(&Injector::failing(call, fault)));
        if fault == Fault::PowerLoss {
            self.lose_power();
        }
        outcome
    }
}

/// Every file below `folder` by relative path, with its content, except for howdah's own folders.
pub fn visible_files(folder: &Location) -> BTreeMap<String, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in folder.list().unwrap().unwrap_or_default() {
        let child = folder.join(&entry.name);
        if !entry.is_folder {
            files.insert(entry.name, child.read().unwrap());
        } else if entry.name != META_FOLDER {
            files.extend(
                visible_files(&child)
                    .into_iter()
                    .map(|(path, content)| (format!("{}/{path}", entry.name), content)),
            );
        }
    }
    files
}
