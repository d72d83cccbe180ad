//! One attempt at making a draft of a dataset that equals the org.

use howdah_core::{Error, Result};
use howdah_formats::Format;
use howdah_job::Context;
use howdah_salesforce_api::{ApiResult, Cause, Filter, ObjectInfo};
use howdah_store::Location;
use jiff::Timestamp;

use super::Lake;
use crate::{
    Mode, Options, Outcome,
    apply::{apply, collapse},
    dataset::{Dataset, Draft, Fold, Part, Settings, Site, Source},
    org::{
        Exclusions, Feed, Stream,
        columns::{Columns, Drift, Widened, declared_schema},
        patterns_for,
        sweep::{Depth, Sweep},
    },
    rows::{delta::DeltaWriter, output::Output},
};

pub struct Refresh<'a> {
    pub feed: &'a Feed<'a>,
    pub lake: &'a Lake,
    pub options: &'a Options,
    /// The object in the WSDL.
    pub declared: Option<&'a ObjectInfo>,
    pub widened: &'a Widened,
    pub repair: Option<Depth>,
}

pub struct Refreshed {
    pub outcome: Outcome,
    pub swept: bool,
    pub notes: Vec<String>,
}

impl Refresh<'_> {
    pub fn run<'c>(
        &self,
        context: &'c Context,
        site: &Site,
        root: &Location,
    ) -> ApiResult<(Draft<'c>, Refreshed)> {
        let (dataset, is_doubtful) = self.open(site, root)?;
        let mut draft = Draft::new(context, site, dataset);
        let mut done = Refreshed {
            outcome: Outcome::Updated,
            swept: false,
            notes: Vec::new(),
        };
        match draft.dataset.source {
            Source::Kite => done.notes.push(
                "adopted salesforce2hadoop's dataset, which stays append-only until `compact`"
                    .to_owned(),
            ),
            Source::Settings => done.notes.push(
                "its _howdah folder was lost, so its state is rebuilt from its files".to_owned(),
            ),
            Source::Journal | Source::New => {}
        }
        draft.index_new_files()?;
        if is_doubtful {
            draft.dataset.state.watermark = None;
            if draft.mode() == Mode::Mirror {
                collapse(
                    &mut draft,
                    self.feed.org.client.server_time().as_millisecond(),
                    false,
                )?;
            }
        }
        let columns = self.columns(&draft.dataset, &mut done.notes)?;
        draft.dataset.schema = columns.schema.clone();
        if draft.dataset.source == Source::New {
            done.outcome = Outcome::Created;
            self.load(&mut draft, &columns)?;
        } else {
            self.catch_up(&mut draft, &columns, &mut done)?;
        }
        let state = &mut draft.dataset.state;
        state.kinds = columns.kinds;
        state.cursor = self.feed.object.cursor().map(str::to_owned);
        state.settings.org = Some(self.feed.org.client.org_id().to_owned());
        if self.repair.is_some() {
            done.outcome = Outcome::Repaired;
        }
        Ok((draft, done))
    }

    /// Also tells whether the files may not be what the last run left.
    fn open(&self, site: &Site, root: &Location) -> Result<(Dataset, bool)> {
        let object = self.feed.object;
        let patterns = patterns_for(&object.name, &self.options.exclude_columns)?;
        let (mut dataset, is_doubtful) = match site.dataset()? {
            Some(mut dataset) => {
                dataset
                    .state
                    .settings
                    .require_org(self.feed.org.client.org_id())?;
                let damage = dataset.reconcile()?;
                if self.repair.is_none() {
                    damage.refuse(root)?;
                }
                let is_doubtful = dataset.source == Source::Settings || !damage.is_empty();
                (dataset, is_doubtful)
            }
            None => {
                let types = self.options.types_for_new(self.declared.is_some());
                let settings = Settings::new(
                    &object.name,
                    self.options.format.unwrap_or(Format::Avro),
                    types,
                );
                let schema = declared_schema(
                    self.declared.unwrap_or(object),
                    types,
                    &Exclusions::new(&patterns)?,
                );
                (Dataset::new(root, settings, schema)?, false)
            }
        };
        dataset.state.adjust(self.options)?;
        let settings = &mut dataset.state.settings;
        settings.object.clone_from(&object.name);
        settings.excluded.extend(patterns);
        settings.excluded.sort();
        settings.excluded.dedup();
        Ok((dataset, is_doubtful))
    }

    fn columns(&self, dataset: &Dataset, notes: &mut Vec<String>) -> Result<Columns> {
        let state = &dataset.state;
        // An adopted dataset gains columns as it always did: from a newer WSDL.
        let follows_org = state.settings.mode == Mode::Mirror;
        let drift = Drift {
            stored: &dataset.schema,
            kinds: &state.kinds,
            org: self.feed.object,
            declared: self.declared.or(follows_org.then_some(self.feed.object)),
            types: state.settings.types,
            excluded: &Exclusions::new(&state.settings.excluded)?,
            widened: self.widened,
        };
        let mut columns = drift.columns()?;
        notes.append(&mut columns.notes);
        let lacking = drift.not_imported(&columns).join(", ");
        notes.extend((!lacking.is_empty()).then(|| match self.declared {
            Some(_) => format!("the WSDL is stale: it lacks {lacking}. Download it again, or leave -w out, to import them"),
            None => format!("the dataset lacks {lacking}. Give -w with a new WSDL, or run `compact`, to import them"),
        }));
        Ok(columns)
    }

    /// The first import: every row goes straight to its file.
    fn load(&self, draft: &mut Draft, columns: &Columns) -> ApiResult<()> {
        let horizon = self.feed.horizon()?;
        let rows = if draft.rehearsal {
            self.feed.count()?
        } else {
            let (target, stores) = (draft.target(Part::Data)?, &draft.context.stores);
            let write = |stream: Stream| {
                let mut output = Output::new(&target, stores)?;
                for batch in stream {
                    output.write(&batch?)?;
                }
                Ok(output.finish()?)
            };
            let read = self.feed.read(&columns.fetched, Filter::default())?;
            let (files, rows) = self.feed.drain(read, (target.output_memory(), 0), write)?;
            *draft.files_mut(Part::Data) = files.concat();
            draft.fold(Fold::AsNeeded)?;
            rows
        };
        (draft.tally.fetched, draft.tally.inserted) = (rows, rows);
        let state = &mut draft.dataset.state;
        (state.watermark, state.swept) = (Some(horizon.watermark), Some(horizon.now));
        Ok(())
    }

    fn catch_up(
        &self,
        draft: &mut Draft,
        columns: &Columns,
        done: &mut Refreshed,
    ) -> ApiResult<()> {
        if columns.retyped {
            draft.rewrite_all()?;
        }
        let delta = DeltaWriter::new(&draft.scratch, &draft.limits);
        let start = self.start(&draft.dataset)?;
        let (horizon, fetched) = match start {
            Some(start) => self.feed.changes(&columns.fetched, start, &delta)?,
            None => (self.feed.horizon()?, 0),
        };
        draft.tally.fetched += fetched;

        let is_unproven = draft.dataset.state.watermark.is_none();
        let was_compacted = draft.mode() == Mode::Mirror && draft.dataset.state.swept.is_none();
        let needed = [
            (self.options.full || was_compacted).then_some(Depth::Values),
            (start.is_none() && !self.stamps_suffice(draft, columns)).then_some(Depth::Values),
            (is_unproven || start.is_none() || horizon.has_gap || !columns.unread.is_empty())
                .then_some(Depth::Formulas),
            self.repair.map(|depth| depth.max(Depth::Formulas)),
        ];
        let needed = needed.into_iter().flatten().max();
        if needed.is_some() || self.sweep_is_due(draft.dataset.state.swept, horizon.now) {
            done.swept = self.sweep(draft, columns, needed, &delta, horizon.now)?;
            if done.swept {
                draft.dataset.state.swept = Some(horizon.now);
            } else {
                done.notes.push(
                    "the sweep is put off, because the org's daily API quota is nearly spent"
                        .to_owned(),
                );
            }
        }

        let (rows, before) = (draft.rows(), draft.dataset.state.clone());
        let compared = self.sweep_of(draft, columns, needed).significant();
        apply(
            draft,
            &delta.delta()?,
            &compared,
            horizon.now.as_millisecond(),
        )?;
        // An append-only dataset loses no row until it is compacted.
        draft.guard_deletes(
            rows,
            self.options.allow_deletes || draft.mode() == Mode::Append,
        )?;
        if draft.dataset.state != before {
            draft.fold(Fold::AsNeeded)?;
        }
        draft.dataset.state.watermark = Some(horizon.watermark);
        Ok(())
    }

    /// Where to start reading changes, if anything says so.
    fn start(&self, dataset: &Dataset) -> Result<Option<Timestamp>> {
        let (state, cursor) = (&dataset.state, self.feed.object.cursor());
        let last = match dataset.source {
            _ if cursor.is_none() => None,
            // The old tool's clock was the client's, so a sweep follows.
            Source::Kite => self
                .lake
                .state
                .time_of(&state.settings.object)?
                .map(|time| time.min(self.feed.org.client.server_time())),
            _ => state
                .watermark
                .filter(|_| state.cursor.as_deref() == cursor),
        };
        let start = last.map(|last| {
            last.as_second()
                .saturating_sub(self.options.overlap.as_secs().abs())
        });
        Ok(start.map(|second| Timestamp::from_second(second.max(0)).unwrap_or_default()))
    }

    /// Whether a dataset with no watermark can be judged by its stamps. Comparing every value would
    /// append each row that the old tool merely spelt differently.
    fn stamps_suffice(&self, draft: &Draft, columns: &Columns) -> bool {
        let has_cursor = self
            .feed
            .object
            .cursor()
            .is_some_and(|cursor| columns.kinds.contains_key(cursor));
        draft.mode() == Mode::Append && has_cursor
    }

    fn sweep_is_due(&self, last: Option<Timestamp>, now: Timestamp) -> bool {
        // A little early is in time, or a daily job would sweep only every other day.
        let every = self.options.sweep_every;
        last.is_none_or(|last| now.duration_since(last).abs() >= every - every / 48)
    }

    fn sweep_of<'s>(
        &'s self,
        draft: &'s Draft,
        columns: &'s Columns,
        needed: Option<Depth>,
    ) -> Sweep<'s> {
        Sweep {
            feed: self.feed,
            draft,
            columns,
            depth: needed.unwrap_or(Depth::Formulas),
        }
    }

    /// False if the sweep was only due, not `needed`, and the quota does not allow it.
    fn sweep(
        &self,
        draft: &mut Draft,
        columns: &Columns,
        needed: Option<Depth>,
        delta: &DeltaWriter,
        now: Timestamp,
    ) -> ApiResult<bool> {
        let sweep = self.sweep_of(draft, columns, needed);
        if needed.is_none() && !sweep.is_affordable() {
            return Ok(false);
        }
        let caught_up = match sweep.catch_up(delta, now.as_millisecond()) {
            Err(error) if needed.is_none() && error.cause == Cause::Quota => return Ok(false),
            outcome => outcome?,
        };
        let is_stranger = draft.dataset.state.settings.org.is_none()
            && draft.rows() > 0
            && caught_up.shared_ids == 0;
        if is_stranger && !self.options.allow_deletes {
            return Err(Error::failed(
                "none of the dataset's rows is in this org, so the run changed nothing",
            )
            .remedy("Check the login; if the rows are really gone, add --allow-deletes")
            .into());
        }
        draft.tally.fetched += caught_up.fetched;
        Ok(true)
    }
}
