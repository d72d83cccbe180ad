//! The stages that only read: scan and resolve.

use std::sync::Arc;

use howdah_core::Result;

use super::{Pipeline, Work};
use crate::{
    Mode,
    modes::Census,
    tasks::{
        resolve::{KeyFile, Pass, ResolveTask},
        scan::{ScanTask, Scanned},
    },
};

/// About 50,000 keys of gzipped JSON, whose table stays in a processor's cache.
const BYTES_PER_BUCKET: u64 = 4 << 20;
/// Where keys pass through a store, each bucket costs two calls for each run of keys.
const BYTES_PER_SHARED_BUCKET: u64 = 128 << 20;
const MAX_BUCKETS: u64 = 1024;
/// Each bucket's receipt has counts for each file, and the coordinator holds them all.
const MAX_BUCKETS_TIMES_FILES: u64 = 1 << 18;
const MIN_BUCKETS_TO_SAMPLE: usize = 4;
const MIN_TABLE_KEYS: u64 = 16;

impl Pipeline<'_> {
    fn buckets(&self, work: &Work<'_>) -> usize {
        let bytes = work.hour.bytes();
        let wanted = match self.context.engine.is_threads() {
            true => bytes / BYTES_PER_BUCKET,
            false => {
                (bytes / BYTES_PER_SHARED_BUCKET).max(self.slots.min(bytes / BYTES_PER_BUCKET))
            }
        };
        let most = MAX_BUCKETS_TIMES_FILES / work.hour.inputs.len().max(1) as u64;
        wanted.min(most).clamp(1, MAX_BUCKETS) as usize
    }

    /// Counts each hour with its best cluster as the preferred one.
    pub(super) fn count<'a>(
        &self,
        batch: &'a [Work<'a>],
    ) -> Vec<Result<(&'a Work<'a>, Census<'a>)>> {
        let threads = self.context.threads;
        let census = |work: &'a Work<'a>, scans, preferred, passes: Vec<Vec<Pass>>| {
            let passes = passes.into_iter().flatten().collect();
            (work, Census::new(&work.hour, scans, preferred, passes))
        };
        let scanned = self.run_stage(
            "Reading",
            threads,
            batch.iter().map(Ok).collect(),
            |work| self.scan_tasks(work),
            |work, scans| Ok((work, scans)),
        );
        // Only the counts tell which cluster is best. So one bucket of a large hour gives a guess,
        // and the keys are resolved again only if all of them together prove it wrong.
        let guessed = self.run_stage(
            "Sampling",
            threads,
            scanned,
            |(work, scans)| {
                let sampled = usize::from(self.buckets(work) >= MIN_BUCKETS_TO_SAMPLE);
                self.resolve_tasks(work, scans, 0).take(sampled).collect()
            },
            |(work, scans), passes| Ok(census(work, scans, 0, passes)),
        );
        let counted = self.run_stage(
            "Comparing",
            threads,
            guessed,
            |(work, sample)| {
                self.resolve_tasks(work, &sample.scans, sample.best_cluster(self.mode))
                    .collect()
            },
            |(work, sample), passes| {
                let guess = sample.best_cluster(self.mode);
                Ok(census(work, sample.scans, guess, passes))
            },
        );
        let better = |census: &Census<'_>| {
            Some(census.best_cluster(self.mode)).filter(|best| *best != census.preferred)
        };
        self.run_stage(
            "Choosing",
            threads,
            counted,
            |(work, first)| match better(first) {
                None => Vec::new(),
                Some(best) => self.resolve_tasks(work, &first.scans, best).collect(),
            },
            |(work, first), passes| match better(&first) {
                None => Ok((work, first)),
                Some(best) => Ok(census(work, first.scans, best, passes)),
            },
        )
    }

    fn scan_tasks(&self, work: &Work<'_>) -> Vec<ScanTask> {
        let (hour, buckets) = (&work.hour, self.buckets(work));
        let task = |input| ScanTask {
            file: hour.location_of(input).to_string(),
            size: input.entry.size,
            dimensions: (self.mode == Mode::Deduplicate).then(|| hour.topic.dimensions.clone()),
            salt: self.salt,
            buckets,
            scratch: work.scratch.to_string(),
            writer_memory: work.scratch.capabilities().writer_memory,
        };
        hour.inputs.iter().map(task).collect()
    }

    fn resolve_tasks(
        &self,
        work: &Work<'_>,
        scans: &[Scanned],
        preferred: usize,
    ) -> impl Iterator<Item = ResolveTask> {
        let (clusters, buckets) = (work.hour.clusters(), self.buckets(work));
        let files = work
            .hour
            .inputs
            .iter()
            .zip(scans)
            .map(|(input, scan)| KeyFile {
                keys: scan.keys.clone(),
                records: scan.records,
                trusted_lines: scan.reading.trusted_lines,
                holder: match scan.reading.damage {
                    None if !input.in_rescue => input.cluster,
                    _ => clusters,
                },
            });
        let files = Arc::new(files.collect::<Vec<_>>());
        let records: u64 = files.iter().map(|file| file.records).sum();
        let wanted = records / buckets as u64 * 9 / 8;
        let room = self.context.memory.usable() / 2 / ResolveTask::bytes_per_key(clusters + 1);
        let task = move |bucket| ResolveTask {
            files: files.clone(),
            holders: clusters + 1,
            preferred,
            bucket,
            buckets,
            capacity: wanted.min(room).clamp(MIN_TABLE_KEYS, u32::MAX.into()) as usize,
            scratch: work.scratch.to_string(),
            writer_memory: work.scratch.capabilities().writer_memory,
        };
        (0..buckets).map(task)
    }
}
