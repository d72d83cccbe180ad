//! A channel's configuration.

use std::{path::PathBuf, time::Duration};

use crate::Settings;

const MIB: u64 = 1 << 20;
const SEGMENT_BYTES: u64 = 32 * MIB;

#[derive(Clone, Debug)]
pub(crate) struct ChannelSpec {
    pub medium: Medium,
    pub limits: Limits,
    pub transaction_capacity: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Medium {
    Memory,
    File(Folders),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Folders {
    /// The channel lives in the one that already holds it, or else in the first.
    pub data: Vec<PathBuf>,
    /// Only searched for Flume's own files.
    pub checkpoint: PathBuf,
    pub segment_bytes: u64,
}

/// What a reload may change in an open channel.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub capacity: u64,
    pub keep_alive: Duration,
    pub byte_capacity: u64,
    pub minimum_free_space: u64,
    pub skip_damage: bool,
}

impl ChannelSpec {
    pub fn memory(settings: &Settings) -> Self {
        settings.ignore(&["byteCapacityBufferPercentage"]);
        let mut spec = Self::common(settings, Medium::Memory, 100, 100);
        spec.limits.byte_capacity = match settings.number("byteCapacity", 512 * MIB) {
            0 => i32::MAX as u64,
            bytes => bytes,
        };
        spec
    }

    pub fn file(settings: &Settings) -> Self {
        settings.ignore(&[
            "backupCheckpointDir",
            "checkpointInterval",
            "checkpointOnClose",
            "compressBackupCheckpoint",
            "fsyncInterval",
            "use-fast-replay",
            "use-log-replay-v1",
            "useDualCheckpoints",
        ]);
        if !settings.flag("fsyncPerTransaction", true) {
            settings.note(
                "fsyncPerTransaction",
                "howdah always syncs before it acknowledges",
            );
        }
        if !settings.under("encryption").entries().is_empty() {
            let message = "howdah cannot encrypt a channel. Put dataDirs on an encrypted volume";
            settings.reject("encryption", message);
        }
        let home = settings.flume_home().join("file-channel");
        let listed = settings.text("dataDirs").unwrap_or_default();
        let listed = listed.split(',').map(str::trim).filter(|it| !it.is_empty());
        let mut data: Vec<_> = listed.map(PathBuf::from).collect();
        if data.is_empty() {
            data.push(home.join("data"));
        }
        if data.len() > 1 {
            settings.note("dataDirs", "howdah keeps the channel in the first of these");
        }
        let folders = Folders {
            data,
            checkpoint: (settings.text("checkpointDir"))
                .map_or(home.join("checkpoint"), Into::into),
            segment_bytes: settings.number("maxFileSize", u64::MAX).min(SEGMENT_BYTES),
        };
        let mut spec = Self::common(settings, Medium::File(folders), 1_000_000, 10_000);
        spec.limits.minimum_free_space =
            settings.number("minimumRequiredSpace", 500 * MIB).max(MIB);
        spec.limits.skip_damage = settings.flag("skipDamagedRecords", false);
        spec
    }

    fn common(settings: &Settings, medium: Medium, capacity: u64, transaction: usize) -> Self {
        let capacity = settings.number_in("capacity", capacity, 1..=i64::MAX as u64);
        let keep_alive = settings.number_in("keep-alive", 3, 0..=86_400);
        Self {
            medium,
            transaction_capacity: settings.number_in(
                "transactionCapacity",
                transaction,
                1..=1 << 31,
            ),
            limits: Limits {
                capacity,
                keep_alive: Duration::from_secs(keep_alive),
                byte_capacity: 0,
                minimum_free_space: 0,
                skip_damage: false,
            },
        }
    }

    /// A file channel of howdah's own, without a capacity.
    pub fn private(folder: PathBuf) -> Self {
        Self {
            medium: Medium::File(Folders {
                data: vec![folder.clone()],
                checkpoint: folder,
                segment_bytes: SEGMENT_BYTES,
            }),
            transaction_capacity: usize::MAX,
            limits: Limits {
                capacity: i64::MAX as u64,
                keep_alive: Duration::ZERO,
                byte_capacity: 0,
                minimum_free_space: 16 * MIB,
                skip_damage: false,
            },
        }
    }

    /// Where a file channel is configured to be.
    pub fn folder(&self) -> Option<&PathBuf> {
        match &self.medium {
            Medium::File(folders) => folders.data.first(),
            Medium::Memory => None,
        }
    }

    /// Whether an open channel of this kind can go on as one of `other`'s.
    pub fn is_same_place(&self, other: &Self) -> bool {
        match (&self.medium, &other.medium) {
            (Medium::Memory, Medium::Memory) => true,
            (Medium::File(ours), Medium::File(theirs)) => ours.data == theirs.data,
            _ => false,
        }
    }
}
