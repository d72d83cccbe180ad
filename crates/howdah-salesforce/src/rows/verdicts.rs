//! What is to become of particular rows of data files, by position.
//!
//! Verdicts are spilled by windows of rows, so that a file of any size is rewritten with the
//! verdicts of one window in memory.

use howdah_core::Result;
use howdah_store::{Location, Stores};
use serde::{Deserialize, Serialize};

use super::{
    Limits, damaged_scratch,
    history::Change,
    ledger::Mark,
    next_u64,
    output::FileEntry,
    spill::{Extent, Spill},
};

const WINDOW_ROWS: u64 = 1 << 18;
pub const VERDICT_MEMORY: u64 = 48 * WINDOW_ROWS;
const CHANGES: [Option<Change>; 3] = [None, Some(Change::Deleted), Some(Change::Replaced)];

/// A row that leaves its file.
#[derive(Clone, Copy, Debug)]
pub struct Verdict {
    pub row: u64,
    /// How the history records it, unless it has the row already.
    pub change: Option<Change>,
    pub time: i64,
}

pub struct VerdictWriter {
    spill: Spill,
    /// How many windows each file has, and the bucket of its first.
    files: Vec<(usize, usize)>,
}

impl VerdictWriter {
    pub fn new(files: &[FileEntry], folder: &Location, limits: &Limits) -> Self {
        let mut buckets = 0;
        let place = |file: &FileEntry| {
            let windows = file.rows().div_ceil(WINDOW_ROWS) as usize;
            buckets += windows;
            (windows, buckets - windows)
        };
        let files = files.iter().map(place).collect();
        Self {
            spill: Spill::new(folder, buckets, limits.spill),
            files,
        }
    }

    pub fn remove(&mut self, stored: &Mark, change: Option<Change>, time: i64) -> Result<()> {
        let window = (stored.row / WINDOW_ROWS) as usize;
        let bucket = match self.files.get(stored.source as usize) {
            Some(&(windows, first)) if window < windows => first + window,
            _ => usize::MAX,
        };
        let code = CHANGES
            .iter()
            .position(|known| *known == change)
            .unwrap_or(usize::MAX);
        let numbers = [stored.row, code as u64, time as u64].map(u64::to_le_bytes);
        self.spill.push(bucket, 1, &[numbers.as_flattened()])
    }

    /// The verdicts on each file.
    pub fn finish(mut self) -> Result<Vec<Verdicts>> {
        let mut buckets = self.spill.extents()?.into_iter();
        let of_file =
            |&(windows, _): &(usize, usize)| Verdicts(buckets.by_ref().take(windows).collect());
        Ok(self.files.iter().map(of_file).collect())
    }
}

/// One file's verdicts, window by window.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Verdicts(Vec<Vec<Extent>>);

impl Verdicts {
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(Vec::is_empty)
    }

    pub fn reader<'a>(&'a self, stores: &'a Stores) -> VerdictReader<'a> {
        VerdictReader {
            stores,
            windows: self.0.iter(),
            loaded: Vec::new(),
        }
    }
}

pub struct VerdictReader<'a> {
    stores: &'a Stores,
    windows: std::slice::Iter<'a, Vec<Extent>>,
    /// Descending, so that the next is at the end.
    loaded: Vec<Verdict>,
}

impl VerdictReader<'_> {
    /// The verdicts on rows before `end` that have not been handed out yet, ascending.
    pub fn until(&mut self, end: u64) -> Result<Vec<Verdict>> {
        let mut due = Vec::new();
        loop {
            while let Some(verdict) = self.loaded.pop_if(|verdict| verdict.row < end) {
                due.push(verdict);
            }
            if !self.loaded.is_empty() {
                return Ok(due);
            }
            let Some(window) = self.windows.next() else {
                return Ok(due);
            };
            self.load(window)?;
        }
    }

    fn load(&mut self, window: &[Extent]) -> Result<()> {
        for extent in window {
            let content = extent.read(self.stores)?;
            let mut rest = &content[..];
            while !rest.is_empty() {
                self.loaded.push(Verdict {
                    row: next_u64(&mut rest)?,
                    change: *CHANGES
                        .get(next_u64(&mut rest)? as usize)
                        .ok_or_else(damaged_scratch)?,
                    time: next_u64(&mut rest)? as i64,
                });
            }
        }
        self.loaded
            .sort_unstable_by_key(|verdict| std::cmp::Reverse(verdict.row));
        Ok(())
    }
}
