//! Rows in any order to HFiles that fit a table's regions.
//!
//! [`Sorter`]s turn parts of the input into sorted runs. [`WriteTask`]s then each merge one key
//! range of all the runs, and the generator publishes or loads their files.

mod options;
mod publish;
mod ranges;
mod sorter;
mod write;

use std::fmt;

use howdah_core::{Error, Result, ResultExt, human_bytes};
use howdah_hfile::Settings;
use howdah_job::{Context, Engine};
use howdah_store::{FileWriter, Location, Lock};
use options::FAMILY_PATH;
pub use options::{Duplicates, GenerateOptions, Output};
pub(crate) use publish::Published;
use serde::Serialize;
pub use sorter::{Runs, SortPlan, SortTask, Sorter, Split};
pub use write::WriteTask;
use write::{StagedFile, WriteReceipt};

use crate::{
    Cluster, Loaded, Mapping, Table, TableName,
    files::{NewFile, now},
    load::load_staged,
    not_configured,
    sort::{SpillTarget, reduce_runs},
};

/// One INSERT, from its checks to its commit.
pub struct Generator {
    context: Context,
    plan: SortPlan,
    options: GenerateOptions,
    /// The table that the files are cut for, unless it is out of reach or still to be created.
    live: Option<(Cluster, Table)>,
    then_load: bool,
    root: Location,
    /// `None` in a dry run.
    lock: Option<Lock>,
    memory: u64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Generated {
    /// All that came in, of which the next three counts gave no cells.
    pub rows: u64,
    pub identical_rows: u64,
    /// Those that lost to another row of their key.
    pub discarded_rows: u64,
    /// Those that are NULL but for their key, which HBase has no way to store.
    pub empty_rows: u64,
    pub cells: u64,
    pub files: u64,
    pub bytes: u64,
    /// The size of the earlier files that are retired but not yet pruned.
    pub held_bytes: u64,
    pub loaded: Option<Loaded>,
}

impl Generator {
    /// Checks all that can be checked without the rows, then locks the output.
    pub fn begin(
        context: &Context,
        mapping: Mapping,
        name: &TableName,
        cluster: Option<&Cluster>,
        output: &Output,
        options: GenerateOptions,
    ) -> Result<Self> {
        let (root, live) = match (output, cluster) {
            (Output::Files(path), _) => {
                let root = output_root(context, path, mapping.families())?;
                let table = cluster.map(|cluster| cluster.describe(name)).transpose()?;
                (root, cluster.cloned().zip(table.flatten()))
            }
            (Output::Table, Some(cluster)) => {
                let table = cluster.enabled_table(name)?;
                (
                    cluster.work_folder(&context.stores, name)?,
                    Some((cluster.clone(), table)),
                )
            }
            (Output::Table, None) => return Err(not_configured()),
        };
        if let Some((_, table)) = &live {
            for name in mapping.families() {
                let family = table.family(name)?;
                family.check_plain_files_suit()?;
                for substitute in &family.substitutes {
                    context
                        .progress
                        .note(format!("{}:{name}: {substitute}", table.name));
                }
            }
        }
        let lock = (!context.dry_run).then(|| context.lock(std::slice::from_ref(&root)));
        let lock = lock.transpose()?;
        let spill = match (staging(&lock), &context.engine, &options.spill_folder) {
            (Some(staging), engine, _) if !engine.is_threads() => {
                SpillTarget::Shared(staging.to_string())
            }
            // The temporary folder may be small, or in memory.
            (Some(staging), _, None) if staging.store().uri() == "file://" => {
                SpillTarget::local(Some(staging.path().into()))
            }
            (_, _, folder) => SpillTarget::local(folder.clone()),
        };
        let memory = options.memory.unwrap_or(context.memory.usable() / 4 * 3);
        let mut context = context.with_memory(memory);
        if context.dry_run {
            // Other processes could be reached only through files on the store.
            context.engine = Engine::Threads;
        }
        Ok(Self {
            context,
            plan: SortPlan {
                timestamp: options
                    .timestamp
                    .or_else(|| (!mapping.has_timestamp()).then(now)),
                mapping,
                spill,
            },
            options,
            live,
            then_load: *output == Output::Table,
            root,
            lock,
            memory,
        })
    }

    /// The sorter for part `index` of the input, when `of` are in use at once.
    pub fn sorter(&self, index: usize, of: usize) -> Sorter {
        self.plan
            .sorter(&self.context.stores, index, self.memory / of.max(1) as u64)
    }

    /// Sorts splits as tasks, wherever the context runs those.
    pub fn sort<S: Split>(&self, splits: Vec<S>) -> Result<Vec<Runs>> {
        let share = self.memory / self.context.tasks_per_budget() as u64;
        let tasks = splits
            .into_iter()
            .enumerate()
            .map(|(index, split)| SortTask {
                plan: self.plan.clone(),
                sort_memory: share.saturating_sub(split.memory()).max(share / 4),
                split,
                index,
            });
        self.context.run_stage("sorting", tasks.collect())
    }

    /// Writes the files, then publishes or loads them.
    pub fn finish(mut self, mut parts: Vec<Runs>) -> Result<Generated> {
        parts.sort_by_key(|part| part.index);
        let mut report = Generated {
            rows: parts.iter().map(|part| part.rows).sum(),
            ..Generated::default()
        };
        let mut files: Vec<StagedFile> = Vec::new();
        for receipt in self.write(parts)? {
            report.identical_rows += receipt.identical_rows;
            report.discarded_rows += receipt.discarded_rows;
            report.empty_rows += receipt.empty_rows;
            files.extend(receipt.files);
        }
        report.files = files.len() as u64;
        report.cells = files.iter().map(|file| file.cells).sum();
        report.bytes = files.iter().map(|file| file.bytes).sum();
        if report.empty_rows > 0 {
            self.context.progress.note(format!(
                "{} rows are NULL but for their key; HBase has no cell to hold such a row",
                report.empty_rows
            ));
        }
        let Some(mut lock) = self.lock.take() else {
            return Ok(report);
        };
        match self.live.as_ref().filter(|_| self.then_load) {
            Some((cluster, table)) => {
                let files = files
                    .into_iter()
                    .map(|file| (file.family, file.name, file.bytes));
                report.loaded = Some(load_staged(
                    &self.context,
                    cluster,
                    table,
                    &mut lock,
                    files,
                )?);
            }
            None => {
                let changes =
                    publish::replace(&lock.places()[0], self.plan.mapping.families(), &files)?;
                lock.commit(vec![changes])?;
                report.held_bytes = lock.places()[0].held_bytes()?;
            }
        }
        lock.release().map(|()| report)
    }

    fn write(&self, parts: Vec<Runs>) -> Result<Vec<WriteReceipt>> {
        let (settings, splits) = self.layout()?;
        let file_memory = settings
            .iter()
            .map(|settings| NewFile::memory(&self.root, settings))
            .sum();
        let share = self.memory / self.context.tasks_per_budget() as u64;
        let sort_memory = share.saturating_sub(file_memory).max(share / 2) / 2;
        let runs = parts.into_iter().flat_map(|part| part.runs).collect();
        let runs = reduce_runs(&self.context, runs, sort_memory, &self.plan.spill)?;
        let ranges = ranges::plan_ranges(&runs, &splits, self.context.slots());
        let (closer, to_close) = std::sync::mpsc::sync_channel(1);
        // Elsewhere a close may fail for a passing reason, and then its task must run again.
        let closer = Some(closer).filter(|_| self.root.store().uri() == "file://");
        let tasks = ranges.into_iter().map(|range| {
            let slices = runs.iter().map(|run| run.slice(&range));
            WriteTask {
                plan: self.plan.clone(),
                settings: settings.clone(),
                duplicates: self.options.duplicates,
                slices: slices.filter(|slice| slice.start < slice.end).collect(),
                range,
                staging: staging(&self.lock).as_ref().map(Location::to_string),
                sort_memory,
                file_memory,
                closer: closer.clone(),
            }
        });
        let tasks = tasks.filter(|task| !task.slices.is_empty()).collect();
        drop(closer);
        std::thread::scope(|scope| {
            let closed = scope.spawn(move || to_close.into_iter().try_for_each(FileWriter::finish));
            let receipts = self.context.run_stage("writing HFiles", tasks);
            // Freeing the runs' files takes a while too, and need not wait for the last close.
            drop(runs);
            self.plan.spill.free(self.context.threads);
            let closed = closed
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            receipts.and_then(|receipts| closed.map(|()| receipts))
        })
    }

    /// Each family's settings and the keys where regions start. Regions are read as late as this
    /// because they may have split while the rows were sorted.
    fn layout(&self) -> Result<(Vec<Settings>, Vec<Vec<u8>>)> {
        let families = self.plan.mapping.families();
        let (settings, mut splits) = match &self.live {
            Some((cluster, table)) => {
                let settings = families.iter().map(|name| Ok(table.family(name)?.settings));
                (
                    settings.collect::<Result<_>>()?,
                    cluster.region_starts(&table.name)?,
                )
            }
            None => (
                vec![self.options.offline; families.len()],
                self.options.offline_splits.clone(),
            ),
        };
        splits.retain(|key| !key.is_empty());
        splits.sort();
        splits.dedup();
        Ok((settings, splits))
    }
}

fn staging(lock: &Option<Lock>) -> Option<Location> {
    Some(lock.as_ref()?.places().first()?.staging())
}

/// The folder that holds a folder for each family.
fn output_root(context: &Context, path: &str, families: &[String]) -> Result<Location> {
    let path = context
        .stores
        .resolve_on_default_fs(path)
        .context(FAMILY_PATH)?;
    match families {
        [family] if path.name() == family => Ok(path.parent()),
        [family] => Err(Error::usage(format!(
            "the last folder of {FAMILY_PATH} is `{}`, and must match the column family, `{family}`",
            path.name()
        ))
        .remedy(format!("SET {FAMILY_PATH}={}", path.join(family)))),
        _ => Ok(path),
    }
}

impl fmt::Display for Generated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            rows, cells, files, ..
        } = self;
        write!(
            f,
            "{rows} rows, {cells} cells, {files} HFiles, {}",
            human_bytes(self.bytes)
        )?;
        for (count, what) in [
            (self.identical_rows, "identical rows collapsed"),
            (self.discarded_rows, "rows lost to another of their key"),
            (self.empty_rows, "rows had no cells"),
        ] {
            if count > 0 {
                write!(f, "; {count} {what}")?;
            }
        }
        if let Some(loaded) = &self.loaded {
            write!(f, "; loaded into {}", loaded.table)?;
        }
        if self.held_bytes > 0 {
            write!(
                f,
                "; {} of retired files held",
                human_bytes(self.held_bytes)
            )?;
        }
        Ok(())
    }
}
