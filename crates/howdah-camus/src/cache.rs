//! Which hours are known to be reconciled, so that they cost one listing.
//!
//! An entry is a fingerprint of an hour's listings and of the settings. It states a fact that no
//! crash, undo or other run can make false, so it needs no place in a commit; there it would also
//! miss the times that a bucket gives to published files, and would tie runs together for undo.

use std::collections::HashMap;

use howdah_core::{Error, Result};
use howdah_store::{Location, META_FOLDER};
use howdah_sync::copy::Digest;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use crate::{Mode, hour::Hour, topic::Topic};

const VERSION: u32 = 1;
/// Over a year of one topic's hours, in under 500 kB.
const MAX_ENTRIES: usize = 10_000;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    /// Fingerprints with their counts of events, oldest first.
    hours: Vec<(Digest, u64)>,
}

pub(crate) struct Cache {
    file: Location,
    mode: Mode,
    known: HashMap<Digest, u64>,
    stored: Stored,
    unsaved: bool,
}

impl Cache {
    pub fn load(topic: &Topic, mode: Mode) -> Result<Self> {
        let root = topic.roots.iter().min_by_key(|root| root.to_string());
        let root = root.ok_or_else(|| Error::usage("no cluster is named"))?;
        let file = file_at(root);
        // One that cannot be understood only costs reading the hours again.
        let hours = file
            .read_if_exists()?
            .and_then(|json| serde_json::from_slice::<Stored>(&json).ok())
            .filter(|stored| stored.version == VERSION)
            .map_or_else(Vec::new, |stored| stored.hours);
        Ok(Self {
            file,
            mode,
            known: hours.iter().copied().collect(),
            stored: Stored {
                version: VERSION,
                hours,
            },
            unsaved: false,
        })
    }

    /// The hour's events, if it was reconciled with just these files.
    pub fn events(&self, hour: &Hour<'_>) -> Option<u64> {
        self.known.get(&self.fingerprint(hour)).copied()
    }

    pub fn remember(&mut self, hour: &Hour<'_>, events: u64) {
        self.stored.hours.push((self.fingerprint(hour), events));
        self.unsaved = true;
    }

    /// On every cluster, since a run on fewer of them may keep its cache on any.
    pub fn forget_all(&mut self, topic: &Topic) -> Result<()> {
        self.known.clear();
        self.stored.hours.clear();
        topic.roots.iter().map(file_at).try_for_each(|file| {
            file.delete()?;
            file.parent().sync_folder()
        })
    }

    pub fn save(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.unsaved) {
            return Ok(());
        }
        let hours = &mut self.stored.hours;
        hours.drain(..hours.len().saturating_sub(MAX_ENTRIES));
        self.file
            .put(&serde_json::to_vec(&self.stored).map_err(Error::failed)?)
    }

    fn fingerprint(&self, hour: &Hour<'_>) -> Digest {
        let roots = hour.topic.roots.iter();
        let mut clusters: Vec<_> = roots.map(|root| (root.to_string(), Vec::new())).collect();
        for ((cluster, path), (size, modified)) in hour.versions() {
            clusters[cluster].1.push((path, size, modified.to_string()));
        }
        clusters.sort();
        let facts = serde_json::json!([self.mode, hour.topic.dimensions, clusters]);
        Digest(xxh3_128(facts.to_string().as_bytes()))
    }
}

fn file_at(root: &Location) -> Location {
    root.join(META_FOLDER).join("camus-hours.json")
}
