//! Remembers which files were proved equal to their copies, so that later runs need not read them.
//!
//! Equal sizes and times on the two sides prove nothing. A pair is skipped only if it was once
//! compared or copied, and neither file's size, time or ETag has changed since.
//!
//! Each job has a folder of segments in the destination's cache. A segment is [`HEADER`], then a
//! 16-byte fingerprint for each pair. Losing any of it costs only a comparison.

use howdah_core::Result;
use howdah_job::attempt_file;
use howdah_store::{Entry, Location, cache_folder};
use jiff::{SignedDuration, Timestamp};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

const HEADER: &[u8] = b"howdah verified pairs 1\n";

type Fingerprint = [u8; 16];

pub(super) struct Ledger {
    folder: Location,
    segments: Vec<Location>,
    /// Sorted, each with whether this run has met it.
    known: Vec<(Fingerprint, bool)>,
    learnt: Vec<Fingerprint>,
    /// How much of `learnt` is in a segment.
    saved: usize,
}

impl Ledger {
    /// `job` tells apart the syncs that share a destination.
    pub fn load(root: &Location, job: &str) -> Result<Self> {
        let folder = cache_folder(root).join(format!("sync-{:016x}", xxh3_64(job.as_bytes())));
        let files = folder.list()?.unwrap_or_default();
        let segments: Vec<Location> = files.iter().map(|file| folder.join(&file.name)).collect();
        let mut known = Vec::new();
        for segment in &segments {
            let content = segment.read_if_exists()?.unwrap_or_default();
            let (fingerprints, _) = content.strip_prefix(HEADER).unwrap_or_default().as_chunks();
            known.extend(fingerprints.iter().map(|fingerprint| (*fingerprint, false)));
        }
        known.sort_unstable();
        known.dedup();
        Ok(Self {
            folder,
            segments,
            known,
            learnt: Vec::new(),
            saved: 0,
        })
    }

    pub fn vouches_for(&mut self, path: &str, source: &Entry, target: &Entry) -> bool {
        let wanted = fingerprint(path, source, target);
        let found = self.known.binary_search_by_key(&wanted, |(each, _)| *each);
        found.map(|index| self.known[index].1 = true).is_ok()
    }

    /// Records a pair that was found equal by reading that began at `read_at`.
    pub fn learn(&mut self, path: &str, source: &Entry, target: &Entry, read_at: Timestamp) {
        // Within one tick of its store's clock, a file can change again and keep its time.
        let tick = match source.modified.subsec_nanosecond() {
            0 => SignedDuration::from_secs(2),
            _ => SignedDuration::from_millis(20),
        };
        if source.etag.is_some() || read_at.duration_since(source.modified) > tick {
            self.learnt.push(fingerprint(path, source, target));
        }
    }

    /// Stores what was learnt so far, for the run after a crash.
    pub fn save(&mut self) -> Result<()> {
        if self.saved < self.learnt.len() {
            let segment = self.write(self.learnt[self.saved..].iter())?;
            self.segments.push(segment);
            self.saved = self.learnt.len();
        }
        Ok(())
    }

    /// Leaves one segment. A run that saw every pair also drops those that are gone.
    pub fn finish(self, saw_everything: bool) -> Result<()> {
        let kept = self.known.iter().filter(|(_, met)| *met || !saw_everything);
        if self.saved == self.learnt.len()
            && self.segments.len() <= 1
            && kept.clone().count() == self.known.len()
        {
            return Ok(());
        }
        self.write(kept.map(|(each, _)| each).chain(&self.learnt))?;
        self.segments.iter().try_for_each(Location::delete)
    }

    fn write<'a>(&self, fingerprints: impl Iterator<Item = &'a Fingerprint>) -> Result<Location> {
        let content: Vec<u8> = HEADER
            .iter()
            .chain(fingerprints.flatten())
            .copied()
            .collect();
        let segment = attempt_file(&self.folder);
        segment.put(&content)?;
        Ok(segment)
    }
}

fn fingerprint(path: &str, source: &Entry, target: &Entry) -> Fingerprint {
    let mut hasher = Xxh3::new();
    for file in [source, target] {
        hasher.update(&file.size.to_le_bytes());
        hasher.update(&file.modified.as_nanosecond().to_le_bytes());
        hasher.update(file.etag.as_deref().unwrap_or_default().as_bytes());
        hasher.update(&[0]);
    }
    hasher.update(path.as_bytes());
    hasher.digest128().to_le_bytes()
}
