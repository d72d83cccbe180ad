//! One topic's hour, as the listings of all clusters show it.

use howdah_core::{Error, Result};
use howdah_store::{Entry, Location};

use crate::{
    hours::CamusHour,
    names::{CamusName, is_in_progress},
    topic::{Topic, hour_path},
};

/// Beside `hourly`, and hidden from Hadoop's readers. With a dot, a commit publishes it first.
const RESCUE_FOLDER: &str = ".rescue";

#[derive(Clone, Debug)]
pub(crate) struct Input {
    pub cluster: usize,
    pub entry: Entry,
    pub in_rescue: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Hour<'a> {
    pub topic: &'a Topic,
    pub namespace: Option<&'a str>,
    pub time: &'a CamusHour,
    /// By cluster, then by name; rescued files come last.
    pub inputs: Vec<Input>,
    /// Visible entries that are left alone: folders, and files in progress.
    pub ignored: Vec<Location>,
}

impl<'a> Hour<'a> {
    pub fn unlisted(topic: &'a Topic, namespace: Option<&'a str>, time: &'a CamusHour) -> Self {
        Self {
            topic,
            namespace,
            time,
            inputs: Vec::new(),
            ignored: Vec::new(),
        }
    }

    /// The hour as it is now, without its rescued files: one listing on each cluster.
    pub fn list(&self) -> Result<Self> {
        let mut hour = Self::unlisted(self.topic, self.namespace, self.time);
        hour.add_files(false)?;
        Ok(hour)
    }

    pub fn add_files(&mut self, in_rescue: bool) -> Result<()> {
        for (cluster, root) in self.topic.roots.iter().enumerate() {
            let folder = root.join(self.folder(in_rescue));
            for entry in folder.list()?.into_iter().flatten() {
                let is_data = !entry.is_folder && !is_in_progress(&entry.name);
                if entry.is_hidden() {
                    continue;
                } else if is_data {
                    self.inputs.push(Input {
                        cluster,
                        entry,
                        in_rescue,
                    });
                } else if !in_rescue {
                    self.ignored.push(folder.join(entry.name));
                }
            }
        }
        Ok(())
    }

    pub fn clusters(&self) -> usize {
        self.topic.roots.len()
    }

    /// The hour's own folder or its rescue folder, from the topic's root.
    pub fn folder(&self, in_rescue: bool) -> String {
        let path = hour_path(self.namespace, &self.time.folder);
        if in_rescue {
            format!("{RESCUE_FOLDER}/{path}")
        } else {
            path
        }
    }

    pub fn path_of(&self, input: &Input) -> String {
        format!("{}/{}", self.folder(input.in_rescue), input.entry.name)
    }

    pub fn location_of(&self, input: &Input) -> Location {
        self.topic.roots[input.cluster].join(self.path_of(input))
    }

    pub fn bytes(&self) -> u64 {
        self.inputs.iter().map(|input| input.entry.size).sum()
    }

    /// The input's own name if it is one of Camus's, and otherwise one that is.
    pub fn camus_name(&self, input: &Input) -> CamusName {
        let name = &input.entry.name;
        CamusName::parse(name)
            .unwrap_or_else(|| CamusName::invented(&self.topic.name, self.time.start, name))
    }

    /// Fails if a file that was read has changed or gone, or a new one has taken one of `paths`.
    pub fn check_unchanged<'p>(&self, paths: impl Iterator<Item = (usize, &'p str)>) -> Result<()> {
        let mut now = self.list()?;
        if self.inputs.iter().any(|input| input.in_rescue) {
            now.add_files(true)?;
        }
        let (before, now) = (self.versions(), now.versions());
        let changed = before
            .iter()
            .find(|(file, version)| now.get(*file) != Some(*version));
        let taken = || {
            paths
                .map(|(cluster, path)| (cluster, path.to_owned()))
                .find(|file| now.contains_key(file) && !before.contains_key(file))
        };
        match changed.map(|(file, _)| file.clone()).or_else(taken) {
            Some((cluster, path)) => Err(changed_during_the_run(
                &self.topic.roots[cluster].join(path),
            )),
            None => Ok(()),
        }
    }

    /// The size and time of each input, by cluster and path.
    pub fn versions(&self) -> Versions {
        let version = |input: &Input| (input.entry.size, input.entry.modified);
        (self.inputs.iter())
            .map(|input| ((input.cluster, self.path_of(input)), version(input)))
            .collect()
    }
}

pub(crate) type Versions = std::collections::BTreeMap<(usize, String), (u64, jiff::Timestamp)>;

pub(crate) fn changed_during_the_run(file: &Location) -> Error {
    Error::retryable(format!("{file} changed during the run")).remedy("Run the command again")
}
