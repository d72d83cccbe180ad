//! `status`. It needs no login, takes no lock and opens no data file.

use howdah_core::{Error, Result};
use howdah_job::Context;
use howdah_store::runs;
use jiff::{SignedDuration, Timestamp};

use super::{Lake, Selection};
use crate::{
    ObjectReport, Outcome, Report,
    dataset::{Dataset, Source},
};

/// Reports each dataset. One whose watermark is older than `max_age` is stale, and an error.
pub fn status(
    context: &Context,
    lake: &Lake,
    objects: &Selection,
    max_age: Option<SignedDuration>,
) -> Result<Report> {
    let all = Selection {
        all: objects.all || objects.names.is_empty(),
        ..objects.clone()
    };
    Ok(lake.for_each(context, None, &all.in_lake(lake)?, |name| {
        let root = lake.root(name);
        let (mut dataset, is_committing) =
            Dataset::peek(&root)?.ok_or_else(|| lake.no_dataset(name))?;
        if !is_committing {
            dataset.reconcile()?.refuse(&root)?;
        }
        let mut report = ObjectReport {
            held_bytes: runs::held_bytes(&root)?,
            ..dataset.report(Outcome::Fresh)
        };
        if dataset.source == Source::Kite {
            report.watermark = lake.state.time_of(name)?;
        }
        let age = report
            .watermark
            .map(|time| SignedDuration::from_secs(Timestamp::now().duration_since(time).as_secs()));
        let cause = match (age, max_age) {
            (Some(age), Some(most)) if age > most => {
                format!("its watermark is {age:#} old, which is more than {most:#}")
            }
            (None, Some(_)) => "it has no watermark".to_owned(),
            _ => return Ok(report),
        };
        report.outcome = Outcome::Stale;
        report.error = Some(Error::failed(cause).remedy("Run `howdah salesforce update`"));
        Ok(report)
    }))
}
