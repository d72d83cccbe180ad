//! The bulk load: HFiles in `DIR/family/` become part of a table.
//!
//! Servers copy the files, and a file is retired from `DIR` only once all its cells are in. Cells
//! carry their timestamps, so loading one twice changes nothing, and a run that was cut short is
//! finished by loading whatever is still there.

mod inputs;
mod recut;
mod rounds;
mod unfinished;

use std::fmt;

use howdah_core::{Error, Kind, Result, human_bytes, try_parallel_map};
use howdah_job::Context;
use howdah_store::{Location, Lock};
use inputs::HFile;
use rounds::Loader;
use serde::Serialize;
use unfinished::Unfinished;

use crate::{
    Cluster, Table, TableName, cluster::region_of, files::now, generate::Published, open_hfile,
};

#[derive(Clone, Copy, Debug)]
pub struct LoadOptions {
    /// Create a missing table, with the families, settings and key ranges of the files.
    pub create_table: bool,
    /// Read every file through before any is loaded. HBase checks only their ends.
    pub verify: bool,
    /// Leave the files where they are, rather than retire them.
    pub keep_files: bool,
}

impl Default for LoadOptions {
    fn default() -> Self {
        Self {
            create_table: true,
            verify: true,
            keep_files: false,
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Loaded {
    pub table: TableName,
    pub created_table: bool,
    pub files: u64,
    pub cells: u64,
    pub bytes: u64,
    pub regions: u64,
    /// Files that were written again, most often because they spanned regions.
    pub recut_files: u64,
    /// The size of the files that are retired but not yet pruned.
    pub held_bytes: u64,
}

impl Loaded {
    fn of(table: &TableName, files: &[HFile]) -> Self {
        Self {
            table: table.clone(),
            created_table: false,
            files: files.len() as u64,
            cells: files.iter().map(|file| file.cells).sum(),
            bytes: files.iter().map(|file| file.bytes).sum(),
            regions: 0,
            recut_files: 0,
            held_bytes: 0,
        }
    }
}

/// Loads the HFiles below `root`. Nothing reaches the table until every check has passed.
pub fn load(
    context: &Context,
    cluster: &Cluster,
    root: &Location,
    name: &TableName,
    options: &LoadOptions,
) -> Result<Loaded> {
    let user = &cluster.user()?;
    inputs::check_outside_hbase(root)?;
    inputs::family_folders(root)?;
    let exists = cluster.describe(name)?.is_some() || !options.create_table;
    let table = exists.then(|| cluster.enabled_table(name)).transpose()?;
    let lock = (!context.dry_run).then(|| lock_folder(context, root, user, options));
    let lock = lock.transpose()?;
    let files = inputs::open_all(context, root, user, options.verify)?;
    let mut report = Loaded::of(name, &files);
    if let Some(table) = &table {
        for file in &files {
            let family = table
                .family(&file.family)
                .map_err(|error| error.context(&file.location));
            family?.check_plain_files_suit()?;
        }
        note_expired_cells(context, table, &files)?;
    } else if files.is_empty() {
        return Err(Error::usage(format!(
            "{root} holds no HFiles to create {name} from"
        )));
    }
    report.created_table = table.is_none();

    let Some(mut lock) = lock else {
        plan(cluster, &files, &mut report)?;
        return Ok(report);
    };
    let mut unfinished = Unfinished::at(&lock.places()[0])?;
    unfinished.check_resumes(&lock.places()[0], name, &files)?;
    let table = table.map_or_else(|| create_table(cluster, name, &files), Ok)?;
    let published = Published::at(&lock.places()[0])?;
    let retire_as = |path: &str| (!options.keep_files).then(|| published.origin(path));
    Loader::new(
        context, cluster, &table, &mut lock, unfinished, files, retire_as,
    )?
    .run(&mut report)?;
    report.held_bytes = lock.places()[0].held_bytes()?;
    lock.release().map(|()| report)
}

/// Loads files that this run wrote in its staging folder, each given as family, name and size.
pub(crate) fn load_staged(
    context: &Context,
    cluster: &Cluster,
    table: &Table,
    lock: &mut Lock,
    files: impl Iterator<Item = (String, String, u64)>,
) -> Result<Loaded> {
    let staging = lock.places()[0].staging();
    let files = try_parallel_map(context.threads, files, |(family, name, bytes)| {
        HFile::open(staging.join(name), &family, bytes, false)
    })?;
    let mut report = Loaded::of(&table.name, &files);
    note_expired_cells(context, table, &files)?;
    let unfinished = Unfinished::at(&lock.places()[0])?;
    Loader::new(context, cluster, table, lock, unfinished, files, |_| None)?.run(&mut report)?;
    Ok(report)
}

/// HBase takes cells that are older than their family's TTL, and never shows them.
fn note_expired_cells(context: &Context, table: &Table, files: &[HFile]) -> Result<()> {
    for family in &table.families {
        let Some(seconds) = family.time_to_live else {
            continue;
        };
        let horizon = now() - i64::from(seconds) * 1000;
        let mut expired = 0;
        for file in files.iter().filter(|file| file.family == family.name) {
            let times = open_hfile(&file.location, file.bytes)?
                .summary()?
                .time_range;
            expired += u64::from(times.is_some_and(|(oldest, _)| oldest < horizon));
        }
        if expired > 0 {
            context.progress.note(format!(
                "{}:{}: {expired} HFiles have cells older than the family's TTL of {seconds} seconds; HBase will drop those",
                table.name, family.name
            ));
        }
    }
    Ok(())
}

fn lock_folder(
    context: &Context,
    root: &Location,
    user: &str,
    options: &LoadOptions,
) -> Result<Lock> {
    let lock = context
        .lock(std::slice::from_ref(root))
        .map_err(|error| match error.kind() {
            Kind::Failed => error.remedy(format!("Check that {user} may write to {root}")),
            _ => error,
        })?;
    if !options.keep_files {
        inputs::check_retirable(root, user)?;
    }
    Ok(lock)
}

fn create_table(cluster: &Cluster, name: &TableName, files: &[HFile]) -> Result<Table> {
    let mut families: Vec<_> = files
        .iter()
        .map(|file| (&*file.family, file.settings))
        .collect();
    families.dedup_by_key(|(name, _)| *name);
    cluster.create(name, &families, inputs::splits_for(files))?;
    cluster.enabled_table(name)
}

/// Counts the regions that a load would reach, and the files that it would cut.
fn plan(cluster: &Cluster, files: &[HFile], report: &mut Loaded) -> Result<()> {
    if report.created_table {
        report.regions = inputs::splits_for(files).len() as u64 + 1;
        return Ok(());
    }
    let regions = cluster.retry().run(|| cluster.regions(&report.table))?;
    let mut reached = std::collections::BTreeSet::new();
    for file in files.iter().filter(|file| file.cells > 0) {
        let [first, last] = [&file.first_row, &file.last_row].map(|row| region_of(&regions, row));
        reached.extend(first..=last);
        report.recut_files += u64::from(first != last || file.needs_own_copy);
    }
    report.regions = reached.len() as u64;
    Ok(())
}

impl fmt::Display for Loaded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            table,
            files,
            cells,
            regions,
            ..
        } = self;
        if *files == 0 {
            return write!(f, "{table}: no HFiles are left to load");
        }
        let bytes = human_bytes(self.bytes);
        write!(
            f,
            "{table}: {files} HFiles ({cells} cells, {bytes}) loaded into {regions} regions"
        )?;
        if self.created_table {
            f.write_str("; table created")?;
        }
        if self.recut_files > 0 {
            write!(f, "; {} files re-cut", self.recut_files)?;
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
