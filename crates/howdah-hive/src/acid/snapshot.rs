//! What was committed at one moment.

use serde::{Deserialize, Serialize};

/// Transaction ids, or one table's write ids. Both lists are sorted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ids {
    pub highest: i64,
    pub open: Vec<i64>,
    pub aborted: Vec<i64>,
}

impl Ids {
    pub fn up_to(highest: i64) -> Self {
        Self {
            highest,
            open: Vec::new(),
            aborted: Vec::new(),
        }
    }

    pub fn is_committed(&self, id: i64) -> bool {
        self.is_any_committed(id, id)
    }

    pub fn is_any_committed(&self, first: i64, last: i64) -> bool {
        let last = last.min(self.highest);
        let within = |ids: &[i64]| {
            ids.partition_point(|id| *id <= last) - ids.partition_point(|id| *id < first)
        };
        first <= last && (within(&self.open) + within(&self.aborted)) as u64 <= last.abs_diff(first)
    }

    /// Whether every id up to this one has been committed or aborted.
    pub fn is_settled_up_to(&self, id: i64) -> bool {
        id <= self.highest && self.open.first().is_none_or(|open| id < *open)
    }

    /// The same answers for the ids in a range, in less space.
    pub fn within(&self, first: i64, last: i64) -> Self {
        let part = |ids: &[i64]| {
            let ids = ids.iter().copied();
            ids.filter(|id| (first..=last).contains(id)).collect()
        };
        Self {
            highest: self.highest,
            open: part(&self.open),
            aborted: part(&self.aborted),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Snapshot {
    pub transactions: Ids,
    pub writes: Ids,
}

impl Snapshot {
    /// For a folder that no metastore knows.
    pub fn of_everything() -> Self {
        Self {
            transactions: Ids::up_to(i64::MAX),
            writes: Ids::up_to(i64::MAX),
        }
    }
}
