//! `compact`. It needs no login.

use howdah_core::Result;
use howdah_job::Context;
use jiff::Timestamp;

use super::{Lake, Selection};
use crate::{
    ObjectReport, Options, Outcome, Report,
    apply::collapse,
    dataset::{Damage, Dataset, Draft, Fold, Site},
    org::{Exclusions, patterns_for},
};

/// Turns each dataset into a mirror, takes in any foreign files, and joins the small ones.
pub fn compact(
    context: &Context,
    lake: &Lake,
    objects: &Selection,
    options: &Options,
) -> Result<Report> {
    let names = objects.in_lake(lake)?;
    Ok(lake.for_each(context, None, &names, |name| {
        compact_one(context, lake, name, options)
    }))
}

fn compact_one(
    context: &Context,
    lake: &Lake,
    name: &str,
    options: &Options,
) -> Result<ObjectReport> {
    let root = lake.root(name);
    // Locking would create the folder.
    Dataset::peek(&root)?.ok_or_else(|| lake.no_dataset(name))?;
    let site = Site::claim(context, &root)?;
    let mut dataset = site.dataset()?.ok_or_else(|| lake.no_dataset(name))?;
    dataset.state.adjust(options)?;
    Exclusions::new(&patterns_for(name, &options.exclude_columns)?)?
        .require_absent_from(&dataset.schema)?;
    let Damage { missing, foreign } = dataset.reconcile()?;
    Damage {
        missing,
        foreign: Vec::new(),
    }
    .refuse(&root)?;
    if !foreign.is_empty() {
        // Nothing vouches for those rows until an update has compared them with the org.
        dataset.state.watermark = None;
    }

    let mut draft = Draft::new(context, &site, dataset);
    draft.index_new_files()?;
    let ids = collapse(&mut draft, Timestamp::now().as_millisecond(), true)?;
    draft.guard_deletes(ids, options.allow_deletes)?;
    draft.fold(Fold::All)?;
    let (mut report, revision) = draft.commit(site, Outcome::Compacted)?;
    if !context.dry_run {
        report.error = lake
            .announce(context, options, &root, &revision, &report)
            .err();
    }
    Ok(report)
}
