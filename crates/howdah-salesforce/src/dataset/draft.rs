//! A dataset in the middle of a run. Stages edit its manifest, and the commit follows from how that
//! differs from the one on the store.

use std::collections::BTreeMap;

use howdah_core::{Error, Result};
use howdah_formats::avro;
use howdah_job::{Context, attempt_file};
use howdah_store::{Changes, Location, Origin};

use super::{
    Dataset, INDEX_FOLDER, Mode, Part, SETTINGS_FILE, Site, Source, kite, state::JOURNAL_KEY,
};
use crate::{
    ObjectReport, Outcome, Tally,
    rows::{
        Limits,
        input::Input,
        output::{FileEntry, Target, rows_of},
    },
};

/// From this many rows on, losing a tenth of them needs `--allow-deletes`.
const LARGE_DATASET: u64 = 1000;

#[derive(Clone)]
pub struct Draft<'a> {
    pub context: &'a Context,
    pub dataset: Dataset,
    pub scratch: Location,
    pub limits: Limits,
    pub tally: Tally,
    /// Nothing will be committed, so files that no later stage reads need not be written.
    pub rehearsal: bool,
    /// The files on the store, by their path from the dataset's folder.
    published: BTreeMap<String, Held>,
    metadata_origin: Origin,
}

#[derive(Clone, Copy)]
struct Held {
    origin: Origin,
    /// Of a data file, in the dataset or its history.
    bytes: Option<u64>,
}

impl<'a> Draft<'a> {
    /// The dataset must have been reconciled with its folder.
    pub fn new(context: &'a Context, site: &Site, dataset: Dataset) -> Self {
        let is_ours =
            dataset.source == Source::Journal && dataset.state.settings.mode == Mode::Mirror;
        Self {
            context,
            scratch: site.scratch.clone(),
            limits: Limits::of(context),
            tally: Tally::default(),
            rehearsal: !site.is_locked(),
            published: paths(&dataset),
            metadata_origin: if is_ours {
                Origin::Own
            } else {
                Origin::Foreign
            },
            dataset,
        }
    }

    pub fn mode(&self) -> Mode {
        self.dataset.state.settings.mode
    }

    pub fn note(&self, message: impl std::fmt::Display) {
        self.context.progress.note(format_args!(
            "{}: {message}",
            self.dataset.state.settings.object
        ));
    }

    pub fn rows(&self) -> u64 {
        rows_of(&self.dataset.state.files)
    }

    pub fn files(&self, part: Part) -> &[FileEntry] {
        match part {
            Part::Data => &self.dataset.state.files,
            Part::History => &self.dataset.state.history,
        }
    }

    pub fn files_mut(&mut self, part: Part) -> &mut Vec<FileEntry> {
        match part {
            Part::Data => &mut self.dataset.state.files,
            Part::History => &mut self.dataset.state.history,
        }
    }

    pub fn input(&self, part: Part, file: &FileEntry) -> Input {
        let uri = self.locate(&path_of(&self.dataset, part, file)).to_string();
        Input {
            uri,
            bytes: file.bytes,
        }
    }

    pub fn index_of(&self, file: &FileEntry) -> Option<Location> {
        Some(self.locate(&index_path(file.index()?)))
    }

    fn locate(&self, path: &str) -> Location {
        let at_home = self.dataset.root.join(path);
        if self.published.contains_key(path) {
            at_home
        } else {
            self.scratch.join(at_home.name())
        }
    }

    /// For files that a later stage may read.
    pub fn target(&self, part: Part) -> Result<Target> {
        let settings = &self.dataset.state.settings;
        let (schema, row_group, index_from) = match part {
            Part::Data => (
                self.dataset.schema.clone(),
                self.limits.row_group,
                Some(settings.file_size / 64),
            ),
            Part::History => (
                self.dataset.history_schema(),
                self.limits.row_group / 4,
                None,
            ),
        };
        Ok(Target {
            folder: self.scratch.to_string(),
            schema: avro::schema_to_json(&schema)?,
            format: settings.format,
            codec: settings.codec,
            file_size: settings.file_size,
            row_group,
            store_memory: self.scratch.capabilities().writer_memory,
            index_from,
            discard: false,
        })
    }

    /// For files that at most a fold will read.
    pub fn final_target(&self, part: Part) -> Result<Target> {
        Ok(Target {
            discard: self.rehearsal,
            ..self.target(part)?
        })
    }

    /// A user who has lost sharing rights sees what looks like a mass deletion.
    pub fn guard_deletes(&self, rows_before: u64, allowed: bool) -> Result<()> {
        let deleted = self.tally.deleted;
        if allowed || rows_before < LARGE_DATASET || deleted <= rows_before / 10 {
            return Ok(());
        }
        Err(Error::failed(format!("this run would remove {deleted} of {rows_before} rows, so it changed nothing"))
            .remedy("Check that the user may still see every row; if the rows are really gone, add --allow-deletes"))
    }

    /// Commits files, metadata and state as one, and ends the run's hold on the site.
    pub fn commit(mut self, site: Site, outcome: Outcome) -> Result<(ObjectReport, String)> {
        let mut changes = Changes::default();
        let mut report = ObjectReport {
            tally: self.tally,
            ..self.dataset.report(outcome)
        };
        self.move_files(&mut changes, &mut report)?;
        let new_schema = self.write_metadata(&mut changes)?;
        let state = &mut self.dataset.state;
        if new_schema || report.files_written + report.files_retired > 0 {
            state.revision.clone_from(&self.context.run.id);
        } else if outcome != Outcome::Repaired {
            report.outcome = Outcome::Unchanged;
        }
        state.schema = serde_json::from_str(&avro::schema_to_json(&self.dataset.schema)?)
            .map_err(Error::failed)?;
        let stored = serde_json::to_value(&*state).map_err(Error::failed)?;
        let is_news = report.outcome != Outcome::Unchanged
            || site.journal().get(JOURNAL_KEY) != Some(&stored);
        let is_news = self.write_settings(&mut changes)? || is_news;
        changes.set_state(JOURNAL_KEY, stored);
        changes.set_summary(summary(&self.tally));
        report.held_bytes = site.finish(is_news.then_some(changes))?;
        Ok((report, self.dataset.state.revision))
    }

    fn move_files(&self, changes: &mut Changes, report: &mut ObjectReport) -> Result<()> {
        let now = paths(&self.dataset);
        for (path, held) in now
            .iter()
            .filter(|(path, _)| !self.published.contains_key(*path))
        {
            changes.publish(&self.locate(path), path);
            report.files_written += usize::from(held.bytes.is_some());
            report.bytes_written += held.bytes.unwrap_or(0);
        }
        let mut checksums = Vec::new();
        for (path, held) in self
            .published
            .iter()
            .filter(|(path, _)| !now.contains_key(*path))
        {
            changes.retire(path, held.origin);
            report.files_retired += usize::from(held.bytes.is_some());
            checksums.extend((held.origin == Origin::Foreign).then(|| format!(".{path}.crc")));
        }
        // Hadoop's local file system keeps one beside each file.
        if !checksums.is_empty() {
            checksums.sort_unstable();
            for entry in self.dataset.root.list()?.unwrap_or_default() {
                if checksums.binary_search(&entry.name).is_ok() {
                    changes.retire(entry.name, Origin::Foreign);
                }
            }
        }
        Ok(())
    }

    /// Tells whether any of Kite's files had to be written.
    fn write_metadata(&self, changes: &mut Changes) -> Result<bool> {
        let dataset = &self.dataset;
        let (format, codec) = (dataset.state.settings.format, dataset.state.settings.codec);
        let own = kite::outdated(&dataset.root, &dataset.schema, format, codec)?;
        let sibling = kite::outdated(
            &dataset.history_root(),
            &dataset.history_schema(),
            format,
            codec,
        )?;
        for (path, content) in &own {
            self.stage(changes, path, content, self.metadata_origin)?;
        }
        for (path, content) in &sibling {
            self.stage(
                changes,
                &format!("../{}/{path}", dataset.history_name()),
                content,
                Origin::Own,
            )?;
        }
        Ok(!own.is_empty() || !sibling.is_empty() && dataset.source != Source::Kite)
    }

    fn write_settings(&self, changes: &mut Changes) -> Result<bool> {
        let json =
            serde_json::to_vec_pretty(&self.dataset.state.settings).map_err(Error::failed)?;
        if self
            .dataset
            .root
            .join(SETTINGS_FILE)
            .read_if_exists()?
            .as_ref()
            == Some(&json)
        {
            return Ok(false);
        }
        self.stage(changes, SETTINGS_FILE, &json, Origin::Own)
            .map(|()| true)
    }

    fn stage(
        &self,
        changes: &mut Changes,
        path: &str,
        content: &[u8],
        replaced: Origin,
    ) -> Result<()> {
        let staged = attempt_file(&self.scratch);
        let mut out = staged.create()?;
        out.write_all(content)?;
        out.finish()?;
        changes.replace(&staged, path, replaced);
        Ok(())
    }
}

fn summary(tally: &Tally) -> String {
    let Tally {
        inserted,
        updated,
        deleted,
        superseded,
        ..
    } = tally;
    match superseded {
        0 => format!("{inserted} inserted, {updated} updated, {deleted} deleted"),
        _ => format!("{superseded} old versions moved to the history, {deleted} deleted"),
    }
}

fn path_of(dataset: &Dataset, part: Part, file: &FileEntry) -> String {
    match part {
        Part::Data => file.name.clone(),
        Part::History => format!("../{}/{}", dataset.history_name(), file.name),
    }
}

fn index_path(name: &str) -> String {
    format!("{INDEX_FOLDER}/{name}")
}

/// Every file that the manifest names.
fn paths(dataset: &Dataset) -> BTreeMap<String, Held> {
    let mut paths = BTreeMap::new();
    for (part, files) in [
        (Part::Data, &dataset.state.files),
        (Part::History, &dataset.state.history),
    ] {
        for file in files {
            paths.insert(
                path_of(dataset, part, file),
                Held {
                    origin: file.origin,
                    bytes: Some(file.bytes),
                },
            );
            paths.extend(file.index().map(|name| {
                (
                    index_path(name),
                    Held {
                        origin: Origin::Own,
                        bytes: None,
                    },
                )
            }));
        }
    }
    paths
}
