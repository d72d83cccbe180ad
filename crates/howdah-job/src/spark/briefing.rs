//! What a process on another machine must know to reach the stores as the coordinator does.

use std::{collections::BTreeMap, env, fs::File, io::Write, os::fd::AsRawFd};

use howdah_core::{Error, Result, ResultExt};
use howdah_store::{ClusterSettings, Delegation, HadoopConf, Stores};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

const TOKEN_FILE: &str = "HADOOP_TOKEN_FILE_LOCATION";
const USER: &str = "HADOOP_USER_NAME";

/// How a cloud store's URIs, its variables and its keys in Hadoop's configuration start.
const CLOUDS: [(&str, &str, &[&str]); 3] = [
    ("s3", "AWS_", &["fs.s3a."]),
    ("gs", "GOOGLE_", &["fs.gs.", "google.cloud."]),
    ("abfs", "AZURE_", &["fs.azure."]),
];

/// It holds secrets, so it travels by pipes and inside Spark's tasks, and has no `Debug`.
#[derive(Serialize, Deserialize)]
pub struct Briefing {
    clusters: ClusterSettings,
    token_file: Option<Vec<u8>>,
    variables: BTreeMap<String, String>,
    cloud_settings: BTreeMap<String, String>,
}

impl Briefing {
    fn new(stores: &Stores, delegation: &Delegation) -> Result<Self> {
        let open = stores.open_uris();
        // With no Kerberos, the NameNode would otherwise take a worker for Spark's own user.
        let user = env::var(USER).ok().or_else(|| whoami::username().ok());
        let mut briefing = Self {
            clusters: stores.cluster_settings(),
            token_file: delegation.token_file(),
            variables: user
                .map(|user| (USER.to_owned(), user))
                .into_iter()
                .collect(),
            cloud_settings: BTreeMap::new(),
        };
        for (scheme, variable, keys) in CLOUDS {
            if !open.iter().any(|uri| uri.starts_with(scheme)) {
                continue;
            }
            let variables = env::vars_os().filter_map(|(name, value)| {
                Some((name.into_string().ok()?, value.into_string().ok()?))
            });
            briefing
                .variables
                .extend(variables.filter(|(name, _)| name.starts_with(variable)));
            let settings = stores
                .conf()?
                .properties()
                .filter(|(key, _)| keys.iter().any(|start| key.starts_with(start)));
            briefing
                .cloud_settings
                .extend(settings.map(|(key, value)| (key.to_owned(), value)));
        }
        Ok(briefing)
    }

    pub fn parse(line: &str) -> Result<Self> {
        // The parser's own message might quote a secret.
        serde_json::from_str(line).map_err(|_| Error::usage("the briefing is garbled"))
    }

    /// Makes this process's stores. The file, if any, holds the tokens: it has no name, so that not
    /// even a kill leaves it behind, and must stay open.
    ///
    /// # Safety
    ///
    /// It sets variables, where the stores' libraries look, so no other thread may be running.
    pub unsafe fn adopt(mut self) -> Result<(Stores, Option<File>)> {
        let mut file = None;
        // A YARN container's own tokens are not the job's.
        self.variables.insert(TOKEN_FILE.to_owned(), String::new());
        if let Some(tokens) = &self.token_file {
            let file = file.insert(tempfile::tempfile().context("the temporary folder")?);
            file.write_all(tokens).context("the token file")?;
            self.variables.insert(
                TOKEN_FILE.to_owned(),
                format!("/proc/self/fd/{}", file.as_raw_fd()),
            );
        }
        for (name, value) in &self.variables {
            // SAFETY: the caller has started no other thread.
            unsafe {
                if value.is_empty() {
                    env::remove_var(name)
                } else {
                    env::set_var(name, value)
                }
            };
        }
        let mut conf = HadoopConf::default();
        self.cloud_settings
            .iter()
            .for_each(|(key, value)| conf.set(key, value));
        Ok((Stores::for_worker(self.clusters, conf), file))
    }
}

/// Writes briefings, and keeps their tokens alive until it is dropped.
#[derive(Debug, Default)]
pub(super) struct Briefer(Mutex<Vec<(ClusterSettings, Delegation)>>);

impl Briefer {
    /// One line of JSON, for the stores that are open by now.
    pub fn brief(&self, stores: &Stores) -> Result<String> {
        let (mut lent, clusters) = (self.0.lock(), stores.cluster_settings());
        let index = match lent.iter().position(|(known, _)| *known == clusters) {
            Some(index) => index,
            None => {
                lent.push((clusters, stores.delegate()?));
                lent.len() - 1
            }
        };
        serde_json::to_string(&Briefing::new(stores, &lent[index].1)?).map_err(Error::failed)
    }
}
