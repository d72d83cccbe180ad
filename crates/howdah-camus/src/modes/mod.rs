//! What each mode makes of an hour's counts. Nothing here reads or writes a file's content.

mod deduplicate;
mod plan;
mod synchronize;

use std::collections::BTreeMap;

use howdah_core::Result;

pub(crate) use plan::{Content, Output, Plan};

use crate::{
    Mode,
    hour::{Hour, Input},
    lines::Reading,
    tasks::{
        resolve::{FileCounts, Pass},
        rewrite::SurvivorList,
        scan::Scanned,
    },
};

/// All that the scan and resolve stages found out about an hour.
pub(crate) struct Census<'a> {
    pub hour: &'a Hour<'a>,
    /// Both in the order of the hour's inputs.
    pub scans: Vec<Scanned>,
    counts: Vec<FileCounts>,
    pub survivors: Vec<Vec<SurvivorList>>,
    /// The cluster whose copy of a line survives.
    pub preferred: usize,
    held_by: BTreeMap<u16, u64>,
    differing: u64,
    not_json: u64,
}

/// One input with its findings.
#[derive(Clone, Copy)]
struct File<'a> {
    index: usize,
    input: &'a Input,
    reading: &'a Reading,
    counts: FileCounts,
}

impl File<'_> {
    /// Undamaged, and in the hour's own folder.
    fn is_sound(&self) -> bool {
        self.reading.damage.is_none() && !self.input.in_rescue
    }

    fn survives_whole(&self) -> bool {
        self.reading.damage.is_none() && self.counts.survivors == self.counts.events
    }
}

impl<'a> Census<'a> {
    pub fn new(
        hour: &'a Hour<'a>,
        scans: Vec<Scanned>,
        preferred: usize,
        passes: Vec<Pass>,
    ) -> Self {
        let mut census = Self {
            hour,
            counts: vec![FileCounts::default(); scans.len()],
            survivors: vec![Vec::new(); scans.len()],
            scans,
            preferred,
            held_by: BTreeMap::new(),
            differing: 0,
            not_json: 0,
        };
        for pass in passes {
            let (file, mut start) = (std::sync::Arc::<str>::from(pass.survivors), 0);
            for (index, counts) in pass.files.iter().enumerate() {
                let total = &mut census.counts[index];
                total.events += counts.events;
                total.best += counts.best;
                total.survivors += counts.survivors;
                census.survivors[index].extend((counts.survivors > 0).then(|| SurvivorList {
                    file: file.clone(),
                    start,
                    count: counts.survivors,
                }));
                start += counts.survivors;
            }
            for (holders, keys) in pass.held_by {
                *census.held_by.entry(holders).or_default() += keys;
            }
            census.differing += pass.differing;
            census.not_json += pass.not_json;
        }
        census
    }

    /// The cluster that should be the preferred one. The answer is the same whichever is now.
    pub fn best_cluster(&self, mode: Mode) -> usize {
        match mode {
            Mode::Synchronize => synchronize::winner(self),
            Mode::Deduplicate => deduplicate::cleanest(self),
        }
    }

    /// The preferred cluster must be the best one.
    pub fn plan(&self, mode: Mode) -> Result<Plan> {
        match mode {
            Mode::Synchronize => synchronize::plan(self),
            Mode::Deduplicate => deduplicate::plan(self),
        }
    }

    fn files(&self) -> impl Iterator<Item = File<'_>> {
        self.hour
            .inputs
            .iter()
            .enumerate()
            .map(|(index, input)| File {
                index,
                input,
                reading: &self.scans[index].reading,
                counts: self.counts[index],
            })
    }

    /// The files in one cluster's own folder for the hour.
    fn files_of(&self, cluster: usize) -> impl Iterator<Item = File<'_>> {
        self.files()
            .filter(move |file| file.input.cluster == cluster && !file.input.in_rescue)
    }

    /// How many surviving lines are in sound files of every one of these clusters.
    fn held_by_all(&self, clusters: &[usize]) -> u64 {
        let has_all = |holders: u16| clusters.iter().all(|cluster| holders >> cluster & 1 == 1);
        let sets = self
            .held_by
            .iter()
            .filter(|(holders, _)| has_all(**holders));
        sets.map(|(_, keys)| keys).sum()
    }
}
