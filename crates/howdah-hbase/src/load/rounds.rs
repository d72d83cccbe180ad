//! Handing files to regions, round after round, until each has been taken.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::{Duration, Instant},
};

use howdah_core::{Error, Kind, Result, Unit, parallel_map, try_parallel_map};
use howdah_hfile::Compression;
use howdah_job::Context;
use howdah_store::{Changes, Delegation, Lock, Origin};

use super::{
    Loaded,
    inputs::{HFile, READER_MEMORY},
    recut::recut,
    unfinished::{Rest, Unfinished},
};
use crate::{
    Cluster, Table,
    cluster::{Region, ZSTD_CODEC, region_of},
    files::NewFile,
    rpc::proto::FamilyPath,
};

const CALLS_AT_ONCE: usize = 8;
const CALLS_BETWEEN_CHECKPOINTS: usize = 64;
const CHECKPOINT_EVERY: Duration = Duration::from_secs(10);
/// A region that has just begun to close refuses files too, but soon has another name or server.
const MAX_REFUSALS: u32 = 4;

/// A file, or a piece of one, that no region has taken yet.
struct Pending {
    file: HFile,
    /// Which of the given files it is from.
    source: usize,
}

pub(super) struct Loader<'a> {
    context: &'a Context,
    cluster: &'a Cluster,
    table: &'a Table,
    lock: &'a mut Lock,
    pending: Vec<Pending>,
    /// The files to retire once all of each is loaded, which is how a later run resumes.
    to_retire: BTreeMap<usize, (HFile, Origin)>,
    unfinished: Unfinished,
    user: String,
    delegation: Delegation,
    refusals: HashMap<(Vec<u8>, Option<String>), u32>,
    loaded_regions: BTreeSet<Vec<u8>>,
    calls_taken: u64,
    recut: BTreeSet<usize>,
    last_checkpoint: Instant,
}

impl<'a> Loader<'a> {
    /// `retire_as` says whether, and as whose, a file is retired once it is loaded.
    pub fn new(
        context: &'a Context,
        cluster: &'a Cluster,
        table: &'a Table,
        lock: &'a mut Lock,
        unfinished: Unfinished,
        files: Vec<HFile>,
        retire_as: impl Fn(&str) -> Option<Origin>,
    ) -> Result<Self> {
        let to_retire = files.iter().enumerate().filter_map(|(source, file)| {
            retire_as(&file.path()).map(|origin| (source, (file.clone(), origin)))
        });
        let to_retire = to_retire.collect();
        let files = files
            .into_iter()
            .enumerate()
            .filter(|(_, file)| file.cells > 0);
        Ok(Self {
            context,
            cluster,
            table,
            pending: files
                .map(|(source, file)| Pending { file, source })
                .collect(),
            to_retire,
            unfinished,
            user: cluster.user()?,
            delegation: cluster.delegation(&context.stores, lock.places()[0].root())?,
            lock,
            refusals: HashMap::new(),
            loaded_regions: BTreeSet::new(),
            calls_taken: 0,
            recut: BTreeSet::new(),
            last_checkpoint: Instant::now(),
        })
    }

    pub fn run(mut self, report: &mut Loaded) -> Result<()> {
        let outcome = self.load_all();
        self.clean_up();
        let saved = self.checkpoint();
        report.regions = self.loaded_regions.len() as u64;
        report.recut_files = self.recut.len() as u64;
        outcome
            .and(saved)
            .map_err(|error| match self.loaded_regions.len() {
                0 => error,
                regions => error
                    .context(format_args!(
                        "{regions} regions are loaded, and running this again is safe"
                    ))
                    .with_kind(Kind::Partial),
            })
    }

    fn load_all(&mut self) -> Result<()> {
        let (retry, mut failures) = (self.cluster.retry(), 0);
        while !self.pending.is_empty() {
            let taken_before = self.calls_taken;
            let Err(error) = self.round() else { continue };
            failures = if self.calls_taken > taken_before {
                1
            } else {
                failures + 1
            };
            if error.kind() != Kind::Retryable || failures >= retry.attempts {
                return Err(error);
            }
            retry.pause(failures);
        }
        Ok(())
    }

    fn round(&mut self) -> Result<()> {
        let regions = self.cluster.regions(&self.table.name)?;
        let region = |pending: &Pending| region_of(&regions, &pending.file.first_row);
        // A call that timed out may still be at work in the last round's folder. This also checks
        // the user's permission, so it comes before the work of cutting files.
        let first = &regions[region(&self.pending[0])];
        let token = self.cluster.prepare_load(&self.table.name, first)?;
        self.unfinished.tokens.push(token.clone());
        self.checkpoint()?;

        self.fit(&regions)?;
        let mut wanted: Vec<_> = self.pending.iter().map(region).collect();
        wanted.sort_unstable();
        wanted.dedup();

        let total = Some(wanted.len() as u64);
        let meter = self
            .context
            .progress
            .meter("loading", Unit::Items("regions"), total);
        let mut outcome = Ok(());
        for batch in wanted.chunks(CALLS_BETWEEN_CHECKPOINTS) {
            let mut calls: BTreeMap<_, _> = batch.iter().map(|&at| (at, Vec::new())).collect();
            for pending in &self.pending {
                calls
                    .entry(region(pending))
                    .and_modify(|files| files.push(&pending.file));
            }
            let answers = parallel_map(CALLS_AT_ONCE, calls, |(at, files)| {
                let paths = files.iter().map(|file| FamilyPath {
                    family: file.family.clone(),
                    path: file.location.to_string(),
                });
                let bytes = files.iter().map(|file| file.bytes).sum();
                let taken = self.cluster.load_files(
                    &regions[at],
                    &token,
                    &self.delegation,
                    paths.collect(),
                    bytes,
                );
                meter.add(1);
                (at, taken, files[0].clone())
            });
            let mut taken = BTreeSet::new();
            for (at, answer, example) in answers {
                let error = match answer {
                    Ok(true) => {
                        taken.insert(at);
                        self.loaded_regions.insert(regions[at].name.clone());
                        self.calls_taken += 1;
                        continue;
                    }
                    Ok(false) => self.refusal(&regions[at], &example),
                    Err(error) => error,
                };
                if outcome.is_ok() || error.kind() != Kind::Retryable {
                    outcome = Err(error);
                }
            }
            self.pending
                .retain(|pending| !taken.contains(&region(pending)));
            if outcome
                .as_ref()
                .is_err_and(|error| error.kind() != Kind::Retryable)
            {
                break;
            }
            if self.last_checkpoint.elapsed() >= CHECKPOINT_EVERY {
                self.checkpoint()?;
            }
        }
        outcome
    }

    /// Replaces each file that a region cannot take as it is by pieces that it can.
    fn fit(&mut self, regions: &[Region]) -> Result<()> {
        let fits = |pending: &Pending| {
            let HFile {
                first_row,
                last_row,
                needs_own_copy,
                ..
            } = &pending.file;
            !needs_own_copy && region_of(regions, first_row) == region_of(regions, last_row)
        };
        let (staging, context, table) = (self.lock.places()[0].staging(), self.context, self.table);
        let misfits = self.pending.iter().filter(|pending| !fits(pending));
        let cut = try_parallel_map(context.threads, misfits, |Pending { file, source }| {
            let settings = table.family(&file.family)?.settings;
            let _memory = context
                .memory
                .reserve(2 * READER_MEMORY + NewFile::memory(&staging, &settings));
            Ok((*source, recut(file, regions, settings, &staging)?))
        })?;
        self.pending.retain(fits);
        for (source, pieces) in cut {
            self.recut.insert(source);
            self.pending
                .extend(pieces.into_iter().map(|file| Pending { file, source }));
        }
        Ok(())
    }

    /// The server gives no reason, so this names the likely ones.
    fn refusal(&mut self, region: &Region, file: &HFile) -> Error {
        let count = self
            .refusals
            .entry((region.name.clone(), region.server.clone()))
            .or_default();
        *count += 1;
        let kind = if *count < MAX_REFUSALS {
            Kind::Retryable
        } else {
            Kind::Failed
        };
        let needs = match file.location.store().uri() {
            "file://" => {
                "find this local path on its own disk, and may read and write it".to_owned()
            }
            _ => format!(
                "reach that path, and may read and write it as {}",
                self.user
            ),
        };
        let codec = match file.settings.compression {
            Compression::None | Compression::Gz => String::new(),
            Compression::Zstd => {
                format!(", and that it has the {ZSTD_CODEC} that the file was written for")
            }
            other => format!(", and that it has a codec for {other}"),
        };
        let server = region.server.as_deref().unwrap_or_default();
        Error::new(
            kind,
            format!("the region {region} refused {}", file.location),
        )
        .remedy(format!(
            "The log of {server} says why. Check that the server can {needs}{codec}"
        ))
    }

    /// A folder that cannot be deleted now stays on record for the next run.
    fn clean_up(&mut self) {
        if self.unfinished.tokens.is_empty() {
            return;
        }
        let regions = self.cluster.regions(&self.table.name).unwrap_or_default();
        let cluster = self.cluster;
        let cleans = |token: &str| {
            regions
                .iter()
                .take(3)
                .any(|region| cluster.clean_up_load(region, token).is_ok())
        };
        self.unfinished.tokens.retain(|token| !cleans(token));
        for token in &self.unfinished.tokens {
            self.context
                .progress
                .note(format!("{token} may hold leftover copies of HFiles"));
        }
    }

    fn checkpoint(&mut self) -> Result<()> {
        let waiting: BTreeSet<_> = self.pending.iter().map(|pending| pending.source).collect();
        let done = self
            .to_retire
            .extract_if(.., |source, _| !waiting.contains(source));
        let done: Vec<_> = done.map(|(_, done)| done).collect();
        let width = self.lock.places()[0].root().capabilities().concurrency;
        let unchanged = try_parallel_map(width, &done, |(file, _)| is_unchanged(file))?;

        let mut changes = Changes::new(match done.len() {
            0 => format!("loading into {}", self.table.name),
            files => format!("{files} HFiles loaded into {}", self.table.name),
        });
        let mut outcome = Ok(());
        for ((file, origin), unchanged) in done.iter().zip(unchanged) {
            if unchanged {
                changes.retire(file.path(), *origin);
            } else {
                outcome = Err(Error::failed(format!(
                    "{} was replaced or removed during the load",
                    file.location
                ))
                .remedy("Load again once nothing else writes there"));
            }
        }
        if !done.is_empty() {
            self.unfinished.rest = self.to_retire.values().next().map(|(file, _)| Rest {
                table: self.table.name.clone(),
                file: file.path(),
            });
        } else if self.unfinished == Unfinished::at(&self.lock.places()[0])? {
            return Ok(());
        }
        self.unfinished.save(&mut changes)?;
        self.last_checkpoint = Instant::now();
        self.lock.commit(vec![changes]).and(outcome)
    }
}

/// A file that was written again under the same name may hold cells that no region has seen.
fn is_unchanged(file: &HFile) -> Result<bool> {
    let entry = file.location.stat()?;
    Ok(
        entry
            .is_some_and(|entry| entry.size == file.bytes && Some(entry.modified) == file.modified),
    )
}
