//! Showing other hosts that a lock's owner is alive, without trusting any host's clock.

use std::{
    sync::mpsc::{self, RecvTimeoutError},
    thread::JoinHandle,
    time::Duration,
};

use howdah_core::{Result, ResultExt};

use super::{META_FOLDER, journal::Journal};
use crate::Location;

/// Touches the heartbeat file of a place until it is dropped.
#[derive(Debug)]
pub(super) struct Heartbeat {
    stop: Option<mpsc::Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

impl Heartbeat {
    pub fn start(root: &Location, interval: Duration) -> Result<Self> {
        let file = root.join(META_FOLDER).join("heartbeat");
        let (stop, stopped) = mpsc::channel();
        let beat = move || {
            while stopped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                // A missed beat at worst invites a takeover, which the journal makes safe.
                let _ = file.put(b"");
            }
        };
        let thread = std::thread::Builder::new()
            .spawn(beat)
            .context("starting the heartbeat")?;
        Ok(Self {
            stop: Some(stop),
            thread: Some(thread),
        })
    }
}

impl Drop for Heartbeat {
    fn drop(&mut self) {
        drop(self.stop.take());
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// How long ago the owner of entry `head` last showed life, by the store's own clock.
pub(super) fn silence(root: &Location, head: u64) -> Result<Duration> {
    let meta = root.join(META_FOLDER);
    let modified =
        |file: Location| Ok::<_, howdah_core::Error>(file.stat()?.map(|entry| entry.modified));
    meta.join("clock").put(b"")?;
    let now = modified(meta.join("clock"))?;
    let last_sign = modified(meta.join("heartbeat"))?.max(modified(Journal::at(root).file(head))?);
    let silence = now
        .zip(last_sign)
        .map(|(now, last_sign)| now.duration_since(last_sign));
    Ok(silence
        .and_then(|silence| silence.try_into().ok())
        .unwrap_or_default())
}
