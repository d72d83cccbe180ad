//! The checked settings of a run.

use std::{fmt, str::FromStr};

use howdah_core::{Error, Result};
use jiff::Timestamp;
use serde::Serialize;

use crate::{
    Options,
    config::DEFAULT_TOPIC,
    hours::{self, CamusHour},
    names::folder_of_topic,
};

pub(crate) const MAX_CLUSTERS: usize = 15;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Every cluster gets the files of the one with the most events.
    Synchronize,
    /// Every cluster gets the union of all events, one for each key.
    Deduplicate,
}

impl FromStr for Mode {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        [Self::Synchronize, Self::Deduplicate]
            .into_iter()
            .find(|mode| text.trim().eq_ignore_ascii_case(&mode.to_string()))
            .ok_or_else(|| {
                Error::usage(format!("`{text}` is not a mode"))
                    .remedy("Write synchronize or deduplicate")
            })
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Synchronize => "synchronize",
            Self::Deduplicate => "deduplicate",
        })
    }
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub(crate) mode: Mode,
    /// Each cluster's own root, as a URI or a path.
    pub(crate) clusters: Vec<String>,
    pub(crate) camus_path: String,
    pub(crate) topics: Vec<TopicSettings>,
    pub(crate) namespaces: Option<Vec<String>>,
    pub(crate) time_zone: String,
    /// Oldest first, and never empty.
    pub(crate) hours: Vec<CamusHour>,
}

#[derive(Clone, Debug)]
pub(crate) struct TopicSettings {
    pub name: String,
    /// Sorted. With none, lines are compared whole.
    pub dimensions: Vec<String>,
}

impl Settings {
    /// The window counts back from `now`.
    pub fn new(options: &Options, now: Timestamp) -> Result<Self> {
        let missing = |flag: &str, key: &str| {
            Error::usage(format!("--{key} is missing"))
                .remedy(format!("Give {flag}, or `{key}` in the file that -c names"))
        };
        let mode = options.mode.ok_or_else(|| missing("-m", "mode"))?;
        let clusters = tidy(&options.namenodes).ok_or_else(|| missing("-n", "namenodes"))?;
        if clusters.len() > MAX_CLUSTERS {
            return Err(Error::usage(format!(
                "{} clusters are named, and the most is {MAX_CLUSTERS}",
                clusters.len()
            )));
        }
        let camus_path = options.camus_path.clone();
        let camus_path = camus_path.ok_or_else(|| missing("-p", "camusPath"))?;
        if camus_path.contains("://") {
            return Err(Error::usage("--camusPath is a URI")
                .remedy("Give a path, such as /camus, and the clusters in --namenodes"));
        }
        let topics = folder_names("topic", &options.topics)?;
        let topics = topics.ok_or_else(|| missing("-t", "topics"))?;
        let zone = hours::time_zone(options.time_zone.as_deref())?;
        Ok(Self {
            mode,
            clusters: clusters.into_iter().map(cluster_root).collect(),
            camus_path,
            topics: topics
                .into_iter()
                .map(|name| TopicSettings {
                    dimensions: match mode {
                        Mode::Synchronize => Vec::new(),
                        Mode::Deduplicate => dimensions_of(&name, options),
                    },
                    name,
                })
                .collect(),
            namespaces: folder_names("namespace", &options.namespaces)?,
            time_zone: hours::describe_zone(&zone, now),
            hours: hours::select(options, &now.to_zoned(zone))?,
        })
    }
}

/// Without spaces and empty items; `None` if nothing is left.
fn tidy(list: &Option<Vec<String>>) -> Option<Vec<&str>> {
    let items = list.iter().flatten().map(|item| item.trim());
    Some(items.filter(|item| !item.is_empty()).collect::<Vec<_>>()).filter(|all| !all.is_empty())
}

fn folder_names(what: &str, list: &Option<Vec<String>>) -> Result<Option<Vec<String>>> {
    let mut names: Vec<String> = Vec::new();
    for name in tidy(list).unwrap_or_default() {
        if name.contains('/') || matches!(name, "." | "..") {
            return Err(Error::usage(format!(
                "`{name}` is not the name of a {what}"
            )));
        }
        if !names.iter().any(|earlier| earlier == name) {
            names.push(name.to_owned());
        }
    }
    Ok((!names.is_empty()).then_some(names))
}

/// A name with no slash is a namenode or a nameservice, as for camus-sync.
fn cluster_root(cluster: &str) -> String {
    match cluster.strip_suffix('/').unwrap_or(cluster) {
        host if !host.contains('/') && !matches!(host, "" | "." | ".." | "file:") => {
            format!("hdfs://{host}")
        }
        _ => cluster.to_owned(),
    }
}

fn dimensions_of(topic: &str, options: &Options) -> Vec<String> {
    let all = &options.dimensions;
    let same_folder = all
        .iter()
        .find(|(name, _)| folder_of_topic(name) == folder_of_topic(topic));
    let found = all
        .get(topic)
        .or(same_folder.map(|(_, dimensions)| dimensions))
        .or(all.get(DEFAULT_TOPIC));
    let mut dimensions = found.cloned().unwrap_or_default();
    dimensions.sort();
    dimensions.dedup();
    dimensions
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(yaml: &str) -> Result<Settings> {
        let base = "{mode: deduplicate, namenodes: a, camusPath: /c, topics: t, window: 1}";
        let options = Options::from_yaml(yaml)?.or(Options::from_yaml(base)?);
        Settings::new(&options, Timestamp::UNIX_EPOCH)
    }

    #[test]
    fn a_cluster_is_a_namenode_a_uri_or_a_path() {
        let clusters = "namenodes: nn1, nn2:8020/, s3://b/p, file:///x, /y, ./z";
        assert_eq!(
            settings(clusters).unwrap().clusters,
            [
                "hdfs://nn1",
                "hdfs://nn2:8020",
                "s3://b/p",
                "file:///x",
                "/y",
                "./z"
            ]
        );
    }

    #[test]
    fn default_supplies_dimensions_and_is_no_topic() {
        let topics = settings("topics: {own: [b, a], bare: , none: [], default: [id]}").unwrap();
        let found: Vec<String> = (topics.topics.iter())
            .map(|topic| format!("{}={}", topic.name, topic.dimensions.join("+")))
            .collect();
        assert_eq!(found, ["own=a+b", "bare=id", "none="]);
    }

    #[test]
    fn names_stay_inside_the_root() {
        for yaml in ["topics: ../x", "topics: '..'", "namespaces: a/b"] {
            assert!(
                settings(yaml)
                    .unwrap_err()
                    .message()
                    .contains("is not the name")
            );
        }
    }
}
