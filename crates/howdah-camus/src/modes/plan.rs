//! The files that an hour gains and loses.

use std::collections::{BTreeSet, HashMap, HashSet};

use howdah_core::Result;
use howdah_sync::copy::Copied;

use super::{Census, File};
use crate::{DamagedFile, HourReport, Status, names::take_free_name};

const DAMAGED_FOLDER: &str = "damaged";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Content {
    /// The input, byte for byte.
    Whole,
    Survivors,
}

#[derive(Debug)]
pub(crate) struct Output {
    pub input: usize,
    pub content: Content,
    /// From the topic's root.
    pub path: String,
    /// Those that lack it. For survivors, the input's own cluster is always one of them.
    pub clusters: Vec<usize>,
}

#[derive(Debug)]
pub(crate) struct Plan {
    pub outputs: Vec<Output>,
    /// The inputs that go, or that an output replaces.
    pub retire: BTreeSet<usize>,
    pub report: HourReport,
}

/// Builds a plan in which whatever is not kept, on the clusters that may change, is retired.
pub(super) struct Planner<'a> {
    census: &'a Census<'a>,
    pub plan: Plan,
    /// The inputs in the hour's own folders, by name.
    present: HashMap<&'a str, Vec<(usize, usize, Copied)>>,
    /// By cluster and folder, the names that rescue folders have or will have.
    rescue_names: HashMap<(usize, String), HashSet<String>>,
}

impl<'a> Planner<'a> {
    pub fn new(census: &'a Census<'a>, changing: &[usize]) -> Self {
        let mut present: HashMap<_, Vec<_>> = HashMap::new();
        for File {
            index,
            input,
            reading,
            ..
        } in census.files().filter(|file| !file.input.in_rescue)
        {
            let copies = present.entry(input.entry.name.as_str()).or_default();
            copies.push((index, input.cluster, reading.stored));
        }
        let files = census
            .files()
            .filter(|file| changing.contains(&file.input.cluster));
        Self {
            census,
            plan: Plan {
                outputs: Vec::new(),
                retire: files.map(|file| file.index).collect(),
                report: HourReport::new(census.hour, Status::Reconciled),
            },
            present,
            rescue_names: HashMap::new(),
        }
    }

    /// Whether some cluster has other content than this file's under that name.
    pub fn clashes(&self, name: &str, file: File<'_>) -> bool {
        let mut copies = self.present.get(name).into_iter().flatten();
        copies.any(|(.., stored)| *stored != file.reading.stored)
    }

    /// Gives the hour's folder on these clusters a file, unless they have it already.
    pub fn place(&mut self, file: File<'_>, content: Content, name: &str, clusters: &[usize]) {
        let mut lacking = clusters.to_vec();
        for (index, cluster, stored) in self.present.get(name).into_iter().flatten() {
            if content == Content::Whole && *stored == file.reading.stored {
                self.plan.retire.remove(index);
                lacking.retain(|other| other != cluster);
            }
        }
        if !lacking.is_empty() {
            self.plan.outputs.push(Output {
                input: file.index,
                content,
                path: format!("{}/{name}", self.census.hour.folder(false)),
                clusters: lacking,
            });
        }
    }

    /// What the file's survivors become, and their Camus name with the true count.
    pub fn survivors_of(&self, file: File<'_>) -> (Content, String) {
        let mut name = self.census.hour.camus_name(file.input);
        name.count = file.counts.survivors;
        if file.survives_whole() {
            return (Content::Whole, name.to_string());
        }
        ".gz".clone_into(&mut name.extension);
        (Content::Survivors, name.to_string())
    }

    /// Puts the file's survivors in its own cluster's rescue folder.
    pub fn rescue(&mut self, file: File<'_>) -> Result<()> {
        let (content, name) = self.survivors_of(file);
        let folder = self.census.hour.folder(true);
        let shown = self.census.hour.topic.roots[file.input.cluster]
            .join(&folder)
            .to_string();
        self.add_to_rescue(file, content, folder, &name)?;
        let report = &mut self.plan.report;
        report.rescued += file.counts.survivors;
        if !report.rescue_folders.contains(&shown) {
            report.rescue_folders.push(shown);
        }
        Ok(())
    }

    fn add_to_rescue(
        &mut self,
        file: File<'_>,
        content: Content,
        folder: String,
        name: &str,
    ) -> Result<String> {
        let cluster = file.input.cluster;
        let root = &self.census.hour.topic.roots[cluster];
        let key = (cluster, folder.clone());
        if !self.rescue_names.contains_key(&key) {
            let listed = root.join(&folder).list()?.into_iter().flatten();
            self.rescue_names
                .insert(key.clone(), listed.map(|entry| entry.name).collect());
        }
        let name = take_free_name(self.rescue_names.entry(key).or_default(), name);
        let path = format!("{folder}/{name}");
        let uri = root.join(&path).to_string();
        self.plan.outputs.push(Output {
            input: file.index,
            content,
            path,
            clusters: vec![cluster],
        });
        Ok(uri)
    }

    /// Reports the damaged files, and keeps those that are retired where `prune` cannot reach them.
    pub fn finish(mut self) -> Result<Plan> {
        let hour = self.census.hour;
        for file in self.census.files() {
            let Some(cause) = &file.reading.damage else {
                continue;
            };
            let folder = format!("{}/{DAMAGED_FOLDER}", hour.folder(true));
            let moved_to = (self.plan.retire.contains(&file.index))
                .then(|| self.add_to_rescue(file, Content::Whole, folder, &file.input.entry.name));
            self.plan.report.damaged.push(DamagedFile {
                file: hour.location_of(file.input).to_string(),
                cause: cause.clone(),
                readable_events: file.counts.events,
                suspect_lines: file.reading.suspect_lines,
                moved_to: moved_to.transpose()?,
            });
        }
        if self.plan.outputs.is_empty() && self.plan.retire.is_empty() {
            self.plan.report.status = Status::Consistent;
        }
        Ok(self.plan)
    }
}
