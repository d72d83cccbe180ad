//! Who holds a lock, and whether they still exist.

use std::{collections::BTreeSet, fmt, fs};

use jiff::Timestamp;
use parking_lot::Mutex;
use rustix::{io::Errno, process::Pid};
use serde::{Deserialize, Serialize};

/// One invocation of a command. All its commits, at every place, carry its id.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    pub id: String,
    /// The command's name, without its arguments, which may hold secrets.
    pub command: String,
}

impl Run {
    pub fn new(command: impl Into<String>) -> Self {
        let random = uuid::Uuid::new_v4().simple().to_string();
        let id = format!(
            "{}-{}",
            Timestamp::now().strftime("%Y%m%dT%H%M%SZ"),
            &random[..8]
        );
        Self {
            id,
            command: command.into(),
        }
    }
}

/// The locks that this process holds now, since its being alive says nothing about one of them.
static HELD_HERE: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Owner {
    host: String,
    machine: Option<String>,
    boot: Option<String>,
    pid_namespace: Option<String>,
    pid: i32,
    /// Tells the process from a later one that got its number.
    started: Option<String>,
    lock: String,
}

/// An [`Owner`] that counts as alive until this is dropped.
#[derive(Debug)]
pub(super) struct LiveOwner(pub Owner);

impl LiveOwner {
    pub fn new() -> Self {
        let read = |path| {
            fs::read_to_string(path)
                .ok()
                .map(|text| text.trim().to_owned())
        };
        let pid = rustix::process::getpid().as_raw_nonzero().get();
        let owner = Owner {
            host: rustix::system::uname()
                .nodename()
                .to_string_lossy()
                .into_owned(),
            // The machine's id is confidential, so only a digest leaves the machine.
            machine: read("/etc/machine-id")
                .filter(|id| !id.is_empty())
                .map(|id| format!("{:016x}", xxhash_rust::xxh3::xxh3_64(id.as_bytes()))),
            boot: read("/proc/sys/kernel/random/boot_id"),
            pid_namespace: fs::read_link("/proc/self/ns/pid")
                .ok()
                .map(|link| link.display().to_string()),
            pid,
            started: process_status(pid).map(|(_, started)| started),
            lock: uuid::Uuid::new_v4().simple().to_string(),
        };
        HELD_HERE.lock().insert(owner.lock.clone());
        Self(owner)
    }
}

impl Drop for LiveOwner {
    fn drop(&mut self) {
        HELD_HERE.lock().remove(&self.0.lock);
    }
}

impl Owner {
    /// True only when `observer` can tell for certain; otherwise the heartbeat decides.
    pub fn is_dead_to(&self, observer: &Self) -> bool {
        if (&self.host, &self.machine) != (&observer.host, &observer.machine) {
            return false;
        }
        if self.boot != observer.boot {
            return self.machine.is_some();
        }
        if self.pid_namespace != observer.pid_namespace {
            return false;
        }
        if self.pid == observer.pid {
            return !HELD_HERE.lock().contains(&self.lock);
        }
        let gone = Pid::from_raw(self.pid.max(0))
            .is_some_and(|pid| rustix::process::test_kill_process(pid) == Err(Errno::SRCH));
        gone || process_status(self.pid)
            .is_some_and(|(state, started)| state == "Z" || Some(started) != self.started)
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "process {} on {}", self.pid, self.host)
    }
}

/// The state letter and start time from `/proc/PID/stat`.
fn process_status(pid: i32) -> Option<(String, String)> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    Some((fields.next()?.to_owned(), fields.nth(18)?.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_killed_process_is_dead_even_before_it_is_reaped() {
        let me = LiveOwner::new();
        let mut child = std::process::Command::new("sleep")
            .arg("60")
            .spawn()
            .unwrap();
        let pid = child.id() as i32;
        let other = Owner {
            pid,
            started: process_status(pid).map(|(_, started)| started),
            ..me.0.clone()
        };
        assert!(!other.is_dead_to(&me.0));
        assert!(
            Owner {
                started: Some("1".into()),
                ..other.clone()
            }
            .is_dead_to(&me.0),
            "its number was reused"
        );

        child.kill().unwrap();
        while process_status(pid).unwrap().0 != "Z" {
            std::thread::yield_now();
        }
        assert!(other.is_dead_to(&me.0));
        child.wait().unwrap();
        assert!(other.is_dead_to(&me.0));
        assert!(
            !Owner {
                host: "elsewhere".into(),
                ..other
            }
            .is_dead_to(&me.0)
        );
    }

    #[test]
    fn a_reboot_ends_every_owner_on_that_machine() {
        let me = Owner {
            machine: Some("m".into()),
            ..LiveOwner::new().0.clone()
        };
        assert!(
            Owner {
                boot: Some("earlier".into()),
                pid: 1,
                ..me.clone()
            }
            .is_dead_to(&me)
        );
    }
}
