//! Lending our identity on HDFS to a worker or to HBase, for as long as a job needs it.

use std::{
    sync::{
        Arc,
        mpsc::{self, RecvTimeoutError},
    },
    thread::JoinHandle,
    time::Duration,
};

use hdfs_native::{Credentials, SerializedFormat, Token};
use howdah_core::{Result, ResultExt};
use jiff::Timestamp;

use crate::backends::{HdfsClient, Identity};

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(60);

/// Delegation tokens, which are renewed until this is dropped and then cancelled.
#[derive(Debug, Default)]
pub struct Delegation(Vec<Lent>);

#[derive(Debug)]
struct Lent {
    token: Token,
    /// `None` for a token that was lent to us, which its owner looks after.
    keeper: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl Delegation {
    /// A token from each of the clusters that is secured.
    pub(crate) fn from_clusters(clusters: Vec<Arc<HdfsClient>>) -> Result<Self> {
        let mut lent = Vec::new();
        for cluster in clusters {
            match &cluster.identity {
                Identity::Simple => {}
                Identity::Token(token) => lent.push(Lent {
                    token: token.clone(),
                    keeper: None,
                }),
                Identity::Kerberos { principal, .. } => {
                    let issued =
                        cluster.call(async |hdfs| hdfs.get_delegation_tokens(principal).await);
                    for token in issued.context(format_args!(
                        "getting a delegation token from {}",
                        cluster.uri
                    ))? {
                        lent.push(Lent::kept_alive(token, cluster.clone())?);
                    }
                }
            }
        }
        Ok(Self(lent))
    }

    pub fn tokens(&self) -> impl Iterator<Item = &Token> {
        self.0.iter().map(|lent| &lent.token)
    }

    /// A file for `HADOOP_TOKEN_FILE_LOCATION`, or `None` if no cluster is secured. It is a secret.
    pub fn token_file(&self) -> Option<Vec<u8>> {
        let file = Credentials::from(self.tokens().cloned().collect::<Vec<_>>());
        (!file.is_empty()).then(|| file.to_bytes(SerializedFormat::Writable))
    }
}

impl Lent {
    fn kept_alive(token: Token, cluster: Arc<HdfsClient>) -> Result<Self> {
        let (stop, stopped) = mpsc::channel();
        let kept = token.clone();
        let keep = move || {
            // Only a renewal tells when the token expires.
            let mut pause = SHORTEST_PAUSE;
            while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                let expiry = cluster.call(async |hdfs| hdfs.renew_delegation_token(&kept).await);
                pause = expiry.map_or(PAUSE_AFTER_FAILURE, |expiry| {
                    let now = Timestamp::now().as_millisecond().unsigned_abs();
                    Duration::from_millis(expiry.saturating_sub(now) / 3)
                });
                pause = pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            }
            // A token that cannot be cancelled expires within a day, and is not worth a long wait.
            let cancel = cluster.inner.cancel_delegation_token(&kept);
            let _ = cluster
                .runtime
                .block_on(async { tokio::time::timeout(Duration::from_secs(10), cancel).await });
        };
        let thread = std::thread::Builder::new().spawn(keep);
        Ok(Self {
            token,
            keeper: Some((stop, thread.context("starting to renew a token")?)),
        })
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.keeper.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
