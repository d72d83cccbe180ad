//! Merging sorted runs.

use std::hint::select_unpredictable;

use howdah_core::Result;
use howdah_job::{Context, Task};
use howdah_store::Stores;
use serde::{Deserialize, Serialize};

use super::{
    KeyRange, Record, Run, Slice, SpillTarget, sort_prefix,
    spill::{SliceReader, Spill},
};

const MIN_READ_SIZE: u64 = 32 << 10;

/// A reader's place in the tournament. One that has ended has the largest prefix.
#[derive(Clone, Copy)]
struct Head {
    prefix: u128,
    reader: usize,
    ended: bool,
}

impl Head {
    #[inline(always)]
    fn pick(first: bool, a: Self, b: Self) -> Self {
        Self {
            prefix: select_unpredictable(first, a.prefix, b.prefix),
            reader: select_unpredictable(first, a.reader, b.reader),
            ended: select_unpredictable(first, a.ended, b.ended),
        }
    }
}

/// The records of a key range from several runs, in order. Earlier runs win ties.
pub(crate) struct Merge {
    readers: Vec<SliceReader>,
    range: KeyRange,
    end_prefix: u128,
    /// A tree of the losers of each match, below the overall winner at 0.
    tree: Vec<Head>,
}

impl Merge {
    pub fn new(stores: &Stores, slices: &[Slice], range: &KeyRange, memory: u64) -> Result<Self> {
        let count = slices.len();
        let readers = slices
            .iter()
            .map(|slice| SliceReader::open(stores, slice, memory / count as u64));
        let mut merge = Self {
            readers: readers.collect::<Result<_>>()?,
            range: range.clone(),
            end_prefix: if range.end.is_empty() {
                u128::MAX
            } else {
                sort_prefix(&range.end)
            },
            tree: Vec::new(),
        };
        let mut winners = Vec::with_capacity(2 * count);
        for reader in 0..count {
            let mut head = merge.next_head(reader)?;
            while !head.ended && merge.readers[reader].record().key() < &range.start[..] {
                head = merge.next_head(reader)?;
            }
            winners.push(head);
        }
        // The leaves go in the second half, and the first is overwritten from the bottom up.
        merge.tree = winners.clone();
        winners.extend_from_within(..);
        for node in (1..count).rev() {
            let (a, b) = (winners[2 * node], winners[2 * node + 1]);
            (winners[node], merge.tree[node]) = if merge.precedes(a, b) { (a, b) } else { (b, a) };
        }
        if count > 0 {
            merge.tree[0] = winners[1];
        }
        Ok(merge)
    }

    #[inline]
    pub fn peek(&self) -> Option<Record<'_>> {
        let head = self.tree.first().filter(|head| !head.ended)?;
        Some(self.readers[head.reader].record())
    }

    /// Moves past the record that [`peek`](Self::peek) gave.
    #[inline]
    pub fn advance(&mut self) -> Result<()> {
        let mut winner = self.next_head(self.tree[0].reader)?;
        let mut node = (self.readers.len() + winner.reader) / 2;
        while node > 0 {
            let other = self.tree[node];
            // Who wins cannot be predicted, so a branch here would cost more than the whole match.
            let other_wins = self.precedes(other, winner);
            self.tree[node] = Head::pick(other_wins, winner, other);
            winner = Head::pick(other_wins, other, winner);
            node /= 2;
        }
        self.tree[0] = winner;
        Ok(())
    }

    #[inline(always)]
    fn next_head(&mut self, reader: usize) -> Result<Head> {
        let source = &mut self.readers[reader];
        if source.advance()? {
            let key = source.record().key();
            let prefix = sort_prefix(key);
            if prefix < self.end_prefix || !self.range.ends_before(key) {
                return Ok(Head {
                    prefix,
                    reader,
                    ended: false,
                });
            }
        }
        Ok(Head {
            prefix: u128::MAX,
            reader,
            ended: true,
        })
    }

    #[inline(always)]
    fn precedes(&self, a: Head, b: Head) -> bool {
        if a.prefix != b.prefix {
            return a.prefix < b.prefix;
        }
        if a.ended || b.ended {
            return b.ended;
        }
        let order = self.readers[a.reader]
            .record()
            .order(self.readers[b.reader].record());
        order.then(a.reader.cmp(&b.reader)).is_lt()
    }
}

/// Merges runs into one, when there are more than a task can read at once.
#[derive(Debug, Serialize, Deserialize)]
pub struct MergeTask {
    slices: Vec<Slice>,
    target: SpillTarget,
    memory: u64,
}

impl MergeTask {
    pub(super) fn merge(&self, stores: &Stores) -> Result<Run> {
        let mut merge = Merge::new(stores, &self.slices, &KeyRange::default(), self.memory)?;
        let mut spill = Spill::create(stores, &self.target)?;
        let mut run = spill.start_run(
            self.slices
                .iter()
                .map(|slice| slice.end - slice.start)
                .sum(),
        );
        while let Some(record) = merge.peek() {
            spill.write(&mut run, record)?;
            merge.advance()?;
        }
        spill.finish().map(|()| run)
    }
}

impl Task for MergeTask {
    const KIND: &'static str = "hbase-merge";
    type Receipt = Run;

    fn memory(&self) -> u64 {
        self.memory
    }

    fn run(&self, context: &Context) -> Result<Run> {
        self.merge(&context.stores)
    }
}

/// Merges neighbouring runs until all that are left can be read together within `memory`.
pub(crate) fn reduce_runs(
    context: &Context,
    runs: Vec<Run>,
    memory: u64,
    target: &SpillTarget,
) -> Result<Vec<Run>> {
    merge_groups(runs, memory, target, |tasks| {
        context.run_stage("merging", tasks)
    })
}

pub(super) fn merge_groups(
    mut runs: Vec<Run>,
    memory: u64,
    target: &SpillTarget,
    run_all: impl Fn(Vec<MergeTask>) -> Result<Vec<Run>>,
) -> Result<Vec<Run>> {
    let largest = runs.iter().map(|run| run.largest_record).max().unwrap_or(0);
    let ways = (memory / largest.max(MIN_READ_SIZE)).max(2) as usize;
    while runs.len() > ways {
        // No more at once than is needed, so that the work spreads over the threads.
        let group = runs.len().div_ceil(ways).min(ways);
        let tasks = runs.chunks(group).map(|runs| MergeTask {
            slices: runs.iter().map(Run::whole).collect(),
            target: target.clone(),
            memory,
        });
        runs = run_all(tasks.collect())?;
    }
    Ok(runs)
}
