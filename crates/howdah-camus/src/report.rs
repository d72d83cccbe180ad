//! What a run found and did.

use howdah_core::{Error, Kind};
use serde::Serialize;

use crate::{Mode, hour::Hour};

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub mode: Mode,
    /// The folder of topics on each cluster, in the order of every list of counts.
    pub clusters: Vec<String>,
    pub time_zone: String,
    pub first_hour: String,
    pub last_hour: String,
    /// By topic, namespace and hour. Hours that no cluster has are only counted.
    pub hours: Vec<HourReport>,
    pub empty_hours: u64,
    pub failed_topics: Vec<TopicFailure>,
    /// The size of the retired files of these topics, on all clusters.
    pub held_bytes: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct TopicFailure {
    pub topic: String,
    pub error: Error,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// As an earlier run left it, so it was not read.
    Unchanged,
    /// Read, and found in order.
    Consistent,
    Reconciled,
    /// The clusters with the most events hold different ones, and were left alone.
    Tied,
    #[default]
    Failed,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct HourReport {
    pub topic: String,
    pub namespace: Option<String>,
    pub hour: String,
    pub status: Status,
    /// Events on each cluster: lines for deduplicate, and distinct lines for synchronize.
    pub before: Vec<u64>,
    pub after: Vec<u64>,
    /// The cluster whose files the others got, in synchronize.
    pub winner: Option<usize>,
    pub identical_duplicates: u64,
    pub differing_duplicates: u64,
    pub not_json: u64,
    /// Events that synchronize put into rescue folders, or that deduplicate read from them.
    pub rescued: u64,
    pub rescue_folders: Vec<String>,
    pub damaged: Vec<DamagedFile>,
    /// Written to all clusters together.
    pub bytes_copied: u64,
    pub error: Option<Error>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct DamagedFile {
    pub file: String,
    pub cause: String,
    pub readable_events: u64,
    /// Lines from a part that failed its check. They are only in the file itself.
    pub suspect_lines: u64,
    /// Where the file is kept, unless it was left where it is.
    pub moved_to: Option<String>,
}

impl HourReport {
    pub(crate) fn new(hour: &Hour<'_>, status: Status) -> Self {
        Self {
            topic: hour.topic.name.clone(),
            namespace: hour.namespace.map(str::to_owned),
            hour: hour.time.folder.clone(),
            status,
            ..Self::default()
        }
    }

    pub(crate) fn failed(hour: &Hour<'_>, error: Error) -> Self {
        Self {
            error: Some(error),
            ..Self::new(hour, Status::Failed)
        }
    }

    /// The topic, with the namespace if there is one.
    pub fn series(&self) -> String {
        match &self.namespace {
            Some(namespace) => format!("{}/{namespace}", self.topic),
            None => self.topic.clone(),
        }
    }
}

impl Report {
    /// Every failure, each naming its topic or hour.
    pub fn errors(&self) -> Vec<Error> {
        let topics = self.failed_topics.iter();
        let topics = topics.map(|failure| failure.error.clone().context(&failure.topic));
        let hours = self.hours.iter().filter_map(|hour| {
            let object = format!("{} {}", hour.series(), hour.hour);
            Some(hour.error.clone()?.context(object))
        });
        topics.chain(hours).collect()
    }

    /// The error to end on: partial if any hour went well, and otherwise of the first one's kind.
    pub fn failure(&self) -> Option<Error> {
        let errors = self.errors();
        let first = errors.first()?.clone();
        let first = match errors.len() {
            1 => first,
            count => first.context(format_args!("{count} failures; the first")),
        };
        let any_done = self.hours.iter().any(|hour| hour.status != Status::Failed);
        Some(if any_done {
            first.with_kind(Kind::Partial)
        } else {
            first
        })
    }
}
