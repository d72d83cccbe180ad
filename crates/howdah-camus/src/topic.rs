//! Finding the clusters, and a topic on them.

use howdah_core::{Error, Result, ResultExt, did_you_mean};
use howdah_job::Context;
use howdah_store::Location;

use crate::{Settings, names::folder_of_topic, settings::TopicSettings};

const HOURLY: &str = "hourly";

pub(crate) struct Cluster {
    /// The folder that holds the topics.
    pub root: Location,
    topics: Vec<String>,
}

impl Cluster {
    /// Fails unless every cluster answers.
    pub fn open_all(context: &Context, settings: &Settings) -> Result<Vec<Self>> {
        let mut clusters: Vec<Self> = Vec::new();
        for base in &settings.clusters {
            let path = settings.camus_path.trim_start_matches('/');
            let separator = if base.ends_with('/') { "" } else { "/" };
            let root = context
                .stores
                .resolve(&format!("{base}{separator}{path}"))?;
            if clusters.iter().any(|earlier| earlier.root == root) {
                return Err(Error::usage(format!(
                    "the cluster of {root} is named twice"
                )));
            }
            let listing = root.list().context("cannot reach a cluster")?;
            // A new cluster may lack the Camus path, but a missing mount point is no new cluster.
            if listing.is_none() && root.capabilities().renames && !base.starts_with("viewfs:") {
                let base = context.stores.resolve(base)?;
                if !base.exists()? {
                    return Err(Error::usage(format!("the cluster {base} does not exist"))
                        .remedy("Check its name, or mount or create that folder"));
                }
            }
            let folders = listing
                .into_iter()
                .flatten()
                .filter(|entry| entry.is_folder);
            let topics = folders.map(|entry| entry.name).collect();
            clusters.push(Self { root, topics });
        }
        Ok(clusters)
    }
}

#[derive(Debug)]
pub(crate) struct Topic {
    pub name: String,
    pub dimensions: Vec<String>,
    /// The topic's folder on each cluster, whether or not it exists there.
    pub roots: Vec<Location>,
    /// `None` stands for the topic's own `hourly` folder.
    pub namespaces: Vec<Option<String>>,
}

impl Topic {
    pub fn find(
        clusters: &[Cluster],
        wanted: &TopicSettings,
        namespaces: Option<&[String]>,
    ) -> Result<Self> {
        let known = || clusters.iter().flat_map(|cluster| &cluster.topics);
        let spellings = [wanted.name.clone(), folder_of_topic(&wanted.name)];
        let Some(folder) = spellings
            .iter()
            .find(|name| known().any(|known| known == *name))
        else {
            let remedy = match did_you_mean(&wanted.name, known().map(String::as_str)) {
                Some(name) => format!("Did you mean {name}?"),
                None => "Check --topics and --camusPath".to_owned(),
            };
            let path = clusters
                .first()
                .map(|cluster| cluster.root.join(&wanted.name).to_string());
            let example = path.unwrap_or_default();
            return Err(
                Error::usage(format!("no cluster has this topic, such as at {example}"))
                    .remedy(remedy),
            );
        };
        let roots: Vec<Location> = clusters
            .iter()
            .map(|cluster| cluster.root.join(folder))
            .collect();
        let mut found = Vec::new();
        for root in &roots {
            for entry in root
                .list()?
                .into_iter()
                .flatten()
                .filter(|entry| entry.is_folder)
            {
                let name = entry.name;
                match namespaces {
                    Some(chosen) if chosen.contains(&name) => found.push(Some(name)),
                    None if name == HOURLY => found.push(None),
                    None if is_namespace(&name) => found.push(Some(name)),
                    _ => {}
                }
            }
        }
        found.sort();
        found.dedup();
        if found.is_empty() {
            return Err(match namespaces {
                Some(chosen) => Error::usage(format!(
                    "no cluster has it in the namespaces {}",
                    chosen.join(", ")
                )),
                None => Error::usage("no cluster has an `hourly` folder or a namespace in it")
                    .remedy("Name its namespaces with --namespaces"),
            });
        }
        Ok(Self {
            name: wanted.name.clone(),
            dimensions: wanted.dimensions.clone(),
            roots,
            namespaces: found,
        })
    }
}

fn is_namespace(name: &str) -> bool {
    name == "default" || name.bytes().all(|byte| byte.is_ascii_digit())
}

/// An hour's folder, from the topic's root.
pub(crate) fn hour_path(namespace: Option<&str>, hour: &str) -> String {
    match namespace {
        Some(namespace) => format!("{namespace}/{HOURLY}/{hour}"),
        None => format!("{HOURLY}/{hour}"),
    }
}
