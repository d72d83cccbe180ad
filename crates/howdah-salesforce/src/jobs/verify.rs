//! `verify`.

use howdah_core::{Error, Result};
use howdah_job::Context;
use howdah_salesforce_api::ApiResult;
use howdah_store::runs;

use super::{Lake, Selection, import::Import};
use crate::{
    Differences, ObjectReport, Options, Org, Outcome, Report,
    dataset::{Draft, Site},
    org::{
        Exclusions, Feed,
        columns::Drift,
        sweep::{Depth, Sweep},
    },
    rows::delta::Delta,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    /// Takes no lock and writes nothing.
    Only,
    AndRepair,
}

/// Compares each dataset with the org: Ids and stamps, or with `options.full` every value.
pub fn verify(
    context: &Context,
    org: &Org,
    lake: &Lake,
    objects: &Selection,
    options: &Options,
    check: Check,
) -> Result<Report> {
    let names = objects.in_lake(lake)?;
    let import = Import::new(context, org, lake, options, &names)?;
    let depth = if options.full {
        Depth::Values
    } else {
        Depth::Stamps
    };
    Ok(lake.for_each(context, Some(org), &names, |name| {
        let (mut report, differences) = compare(context, org, lake, name, depth)?;
        if !differences.is_empty() {
            match check {
                Check::AndRepair => report = import.run(name, Some(depth))?,
                Check::Only => {
                    report.outcome = Outcome::Differs;
                    report.error = Some(Error::bad_data("the dataset differs from the org").remedy(
                        "Changes since its watermark come with the next `update`; `verify --repair` mends the rest too",
                    ));
                }
            }
        }
        Ok(ObjectReport { differences: Some(differences), ..report })
    }))
}

fn compare(
    context: &Context,
    org: &Org,
    lake: &Lake,
    name: &str,
    depth: Depth,
) -> ApiResult<(ObjectReport, Differences)> {
    let root = lake.root(name);
    let site = Site::observe(context, &root)?;
    let mut dataset = site.dataset()?.ok_or_else(|| lake.no_dataset(name))?;
    dataset.state.settings.require_org(org.client.org_id())?;
    let damage = dataset.reconcile()?;
    let mut draft = Draft::new(context, &site, dataset);
    draft.index_new_files()?;

    let (differences, _) = org.until_settled(org.client.describe(name)?, |object, widened| {
        let state = &draft.dataset.state;
        let drift = Drift {
            stored: &draft.dataset.schema,
            kinds: &state.kinds,
            org: object,
            declared: None,
            types: state.settings.types,
            excluded: &Exclusions::new(&state.settings.excluded)?,
            widened,
        };
        let columns = drift.columns()?;
        draft.dataset.schema = columns.schema.clone();
        let feed = Feed {
            context,
            org,
            object,
        };
        Sweep {
            feed: &feed,
            draft: &draft,
            columns: &columns,
            depth,
        }
        .compare(&Delta::default(), |_| Ok(()))
    })?;
    let report = ObjectReport {
        held_bytes: runs::held_bytes(&root)?,
        ..draft.dataset.report(Outcome::Matches)
    };
    Ok((
        report,
        Differences {
            damage: damage.lines(),
            ..differences
        },
    ))
}
