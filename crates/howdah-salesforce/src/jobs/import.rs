//! `init` and `update`. They differ only over an object that has no dataset yet.

use std::collections::HashMap;

use howdah_core::{Error, Result, did_you_mean, parallel_map};
use howdah_job::Context;
use howdah_salesforce_api::{ApiResult, Cause, ObjectInfo};
use parking_lot::Mutex;

use super::{Lake, Selection, refresh::Refresh};
use crate::{
    ObjectReport, Options, Org, Outcome, Report,
    dataset::{Dataset, Site, require_empty},
    org::{Exclusions, Feed, patterns_for, sweep::Depth},
    rows::ID,
};

/// Imports each object in full. One that has a dataset is updated, so a second run converges.
pub fn init(
    context: &Context,
    org: &Org,
    lake: &Lake,
    objects: &Selection,
    options: &Options,
) -> Result<Report> {
    let names = objects.in_org(org)?;
    let import = Import::new(context, org, lake, options, &names)?;
    Ok(lake.for_each(context, Some(org), &names, |name| {
        let in_wsdl = org
            .wsdl
            .as_ref()
            .is_none_or(|wsdl| wsdl.object(name).is_ok());
        if !in_wsdl && !objects.is_named(name) {
            return Ok(import.skip(name, format_args!("{name} is not in the WSDL. Skipping...")));
        }
        match import.run(name, None) {
            Err(error) if error.cause == Cause::NotReadable && !objects.is_named(name) => {
                Ok(import.skip(name, format_args!("{}. Skipping...", error.error.message())))
            }
            outcome => Ok(outcome?),
        }
    }))
}

/// Brings each object's dataset up to date.
pub fn update(
    context: &Context,
    org: &Org,
    lake: &Lake,
    objects: &Selection,
    options: &Options,
) -> Result<Report> {
    let names = objects.in_lake(lake)?;
    let import = Import::new(context, org, lake, options, &names)?;
    Ok(lake.for_each(context, Some(org), &names, |name| {
        let root = lake.root(name);
        if Dataset::peek(&root)?.is_some() {
            return Ok(import.run(name, None)?);
        }
        require_empty(&root)?;
        if let Some(time) = lake.state.time_of(name)? {
            let state = lake.state.location();
            return Err(Error::failed(format!(
                "{state} says that it was imported at {time}, but there is no dataset at {root}"
            ))
            .remedy("Check the base path, or import it again with `init`"));
        }
        let suggestion = lake
            .suggestion(name)?
            .map(|text| format!(" {text}"))
            .unwrap_or_default();
        Ok(import.skip(
            name,
            format_args!("{name} has never been initialized! Skipping...{suggestion}"),
        ))
    }))
}

pub(super) struct Import<'a> {
    context: &'a Context,
    org: &'a Org,
    lake: &'a Lake,
    options: &'a Options,
    /// Objects that were described ahead of their turn.
    described: Mutex<HashMap<String, ObjectInfo>>,
}

impl<'a> Import<'a> {
    pub fn new(
        context: &'a Context,
        org: &'a Org,
        lake: &'a Lake,
        options: &'a Options,
        names: &[String],
    ) -> Result<Self> {
        let mut import = Self {
            context,
            org,
            lake,
            options,
            described: Mutex::default(),
        };
        if !options.exclude_columns.is_empty() {
            let answers = parallel_map(4, names, |name| org.client.describe(name));
            let failure = answers
                .iter()
                .find_map(|answer| answer.as_ref().err())
                .cloned();
            let described = names
                .iter()
                .zip(answers)
                .filter_map(|(name, answer)| Some((name.clone(), answer.ok()?)));
            *import.described.get_mut() = described.collect();
            for pattern in &options.exclude_columns {
                // The field may be one of the object that could not be described.
                import
                    .check_exclusion(pattern, names)
                    .map_err(|error| failure.clone().map_or(error, Error::from))?;
            }
        }
        Ok(import)
    }

    /// A misspelt pattern would let through what was meant to stay out, so each must match a field.
    fn check_exclusion(&self, pattern: &String, names: &[String]) -> Result<()> {
        let refuse = |cause: &str| Error::usage(format!("--exclude-columns {pattern}: {cause}"));
        let (owner, column) = pattern
            .split_once('.')
            .map_or((None, pattern.as_str()), |(owner, column)| {
                (Some(owner), column)
            });
        if column.trim().eq_ignore_ascii_case(ID) {
            return Err(refuse("every dataset needs its Id"));
        }
        let described = self.described.lock();
        let (mut fields, mut applies) = (Vec::new(), false);
        for name in names {
            let Some(own) = patterns_for(name, std::slice::from_ref(pattern))?.pop() else {
                continue;
            };
            applies = true;
            let matcher = Exclusions::new(&[&own])?;
            let start = fields.len();
            fields.extend(
                described
                    .get(name)
                    .iter()
                    .flat_map(|object| &object.fields)
                    .map(|field| field.name.as_str()),
            );
            if fields[start..].iter().any(|field| matcher.matches(field)) {
                return Ok(());
            }
            // The field has been removed or hidden since the pattern was checked.
            let dataset = Dataset::peek(&self.lake.root(name))?;
            if dataset.is_some_and(|(dataset, _)| dataset.state.settings.excluded.contains(&own)) {
                return Ok(());
            }
        }
        // One list may serve several commands, each for some of the objects.
        if let Some(owner) = owner.filter(|_| !applies) {
            let owner = Exclusions::new(&[owner])?;
            if self
                .org
                .objects()?
                .iter()
                .any(|object| owner.matches(&object.name))
            {
                return Ok(());
            }
            return Err(refuse("the org has no such object").remedy("Write it like Contact.Email"));
        }
        let error = refuse("no such field");
        Err(match did_you_mean(column, fields) {
            Some(near) => error.remedy(format_args!("Did you mean {near}?")),
            None => {
                error.remedy("Give a field's API name; for an address, its parts, as in Billing*")
            }
        })
    }

    fn skip(&self, name: &str, message: impl std::fmt::Display) -> ObjectReport {
        self.context.progress.note(message);
        ObjectReport {
            outcome: Outcome::Skipped,
            ..self.lake.blank(name)
        }
    }

    /// Creates or updates one dataset. `repair` accepts damage, and compares at least that deeply.
    pub fn run(&self, name: &str, repair: Option<Depth>) -> ApiResult<ObjectReport> {
        let Self {
            context,
            org,
            lake,
            options,
            ..
        } = *self;
        // Before the lock, so that a misspelt name leaves no folder behind.
        let described = self.described.lock().remove(name);
        let object = described.map_or_else(|| org.client.describe(name), Ok)?;
        let declared = org
            .wsdl
            .as_ref()
            .map(|wsdl| wsdl.object(name))
            .transpose()?;
        let root = lake.root(name);
        let site = Site::claim(context, &root)?;

        let (draft, done) = org.until_settled(object, |object, widened| {
            let feed = Feed {
                context,
                org,
                object,
            };
            Refresh {
                feed: &feed,
                lake,
                options,
                declared,
                widened,
                repair,
            }
            .run(context, &site, &root)
        })?;
        done.notes.iter().for_each(|note| draft.note(note));
        let (mut report, revision) = draft.commit(site, done.outcome)?;
        report.swept = done.swept;
        if context.dry_run {
            report.rows = report.rows.max(report.tally.inserted);
            return Ok(report);
        }
        let recorded = report.watermark.map_or(Ok(()), |time| {
            lake.state.record(context, &report.object, time)
        });
        let recorded = recorded
            .map_err(|error| error.context("the data is committed, but the state file is not"));
        let announced = lake.announce(context, options, &root, &revision, &report);
        report.error = recorded.and(announced).err();
        Ok(report)
    }
}
