//! What a job did to each object.

use howdah_core::{Error, Kind};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Mode;

const IDS_SHOWN: usize = 20;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    pub objects: Vec<ObjectReport>,
    pub api_calls: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Created,
    Updated,
    Unchanged,
    Compacted,
    Skipped,
    #[default]
    Failed,
    Matches,
    Differs,
    Repaired,
    Fresh,
    Stale,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct ObjectReport {
    pub object: String,
    pub dataset: String,
    pub outcome: Outcome,
    pub mode: Option<Mode>,
    /// In an append-only dataset, every version counts.
    pub rows: u64,
    pub files: usize,
    /// Files that no update has read yet, whose rows `rows` leaves out.
    pub files_uncounted: usize,
    pub bytes: u64,
    #[serde(flatten)]
    pub tally: Tally,
    /// Whether this run compared the whole dataset with the org.
    pub swept: bool,
    pub last_sweep: Option<Timestamp>,
    /// By the server's clock. Every change that the org logged before it is in the dataset.
    pub watermark: Option<Timestamp>,
    pub files_written: usize,
    pub files_retired: usize,
    pub bytes_written: u64,
    pub held_bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub differences: Option<Differences>,
    /// May accompany any outcome: the data can be committed while a later step fails.
    pub error: Option<Error>,
}

/// Counts of rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub fetched: u64,
    pub inserted: u64,
    pub updated: u64,
    pub deleted: u64,
    /// Old versions that a compaction moved to the history.
    pub superseded: u64,
}

/// How a dataset differs from the org.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Differences {
    pub org_rows: u64,
    /// In the org only.
    pub missing: Ids,
    pub different: Ids,
    /// In the dataset only.
    pub extra: Ids,
    pub duplicated: Ids,
    /// Files that are missing, changed or foreign.
    pub damage: Vec<String>,
}

/// A count of rows, and the Ids of the first few.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Ids {
    pub count: u64,
    pub sample: Vec<String>,
}

impl Ids {
    pub(crate) fn add(&mut self, id: &str) {
        self.count += 1;
        if self.sample.len() < IDS_SHOWN {
            self.sample.push(id.to_owned());
        }
    }
}

impl Differences {
    pub fn by_kind(&self) -> [(&'static str, &Ids); 4] {
        [
            ("missing", &self.missing),
            ("different", &self.different),
            ("extra", &self.extra),
            ("duplicated", &self.duplicated),
        ]
    }

    pub fn is_empty(&self) -> bool {
        self.damage.is_empty() && self.by_kind().iter().all(|(_, ids)| ids.count == 0)
    }
}

impl Report {
    /// The error to end on: [`Kind::Partial`] if some objects were brought up to date and some failed.
    pub fn failure(&self) -> Option<Error> {
        let failed: Vec<(&ObjectReport, &Error)> = self
            .objects
            .iter()
            .filter_map(|object| Some((object, object.error.as_ref()?)))
            .collect();
        let (_, first) = failed.first()?;
        let did_work = |object: &ObjectReport| {
            use Outcome::*;
            matches!(
                object.outcome,
                Created | Updated | Unchanged | Compacted | Repaired
            )
        };
        let kind = if self.objects.iter().any(did_work) {
            Kind::Partial
        } else {
            first.kind()
        };
        if failed.len() == 1 {
            return Some((*first).clone().with_kind(kind));
        }
        let lines: Vec<String> = failed
            .iter()
            .map(|(_, error)| format!("\n  {error}"))
            .collect();
        let (count, total) = (failed.len(), self.objects.len());
        Some(Error::new(
            kind,
            format!(
                "{count} of {total} objects need attention:{}",
                lines.concat()
            ),
        ))
    }
}
