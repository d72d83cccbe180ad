//! What the memory and file channels differ in.

use std::{collections::BTreeMap, ops::Range};

use howdah_core::Result;

use super::{Limits, Queue, ledger::Tally};
use crate::{Batch, event::Limit};

/// Keeps the events of a channel's queues, and its ledger.
pub(crate) trait Storage: Send + Sync {
    /// Whether the events outlive the process.
    fn is_durable(&self) -> bool;

    /// Fails, as worth retrying, if `bytes` more would pass a limit.
    fn check_room(&self, bytes: u64, limits: &Limits) -> Result<()>;

    /// The same for events that go from one queue to another. A channel that is full for its
    /// sources must allow this, since the events behind them may be the only ones that can leave.
    fn check_room_to_move(&self, bytes: u64, limits: &Limits) -> Result<()>;

    /// Stores a batch for good, and returns the number after its last event. An error that is
    /// worth retrying has changed nothing.
    fn append(&self, queue: Queue, batch: &Batch) -> Result<u64>;

    /// Reads events from number `from` on, perhaps fewer than `limit` allows.
    fn read(&self, queue: Queue, from: u64, limit: Limit) -> Result<Found>;

    /// Hears that every event in `done` is acknowledged, though the ledger may not be saved yet.
    fn acked(&self, queue: Queue, done: Range<u64>);

    /// Writes the ledger, unless `revision` or a later one is already that safe.
    fn save(&self, _revision: u64, _safety: Safety, _ledger: &Snapshot<'_>) -> Result<()> {
        Ok(())
    }

    /// Frees what `queues`, a state that the ledger has reached, has no more use for.
    fn tidy(&self, _queues: &BTreeMap<Queue, Tally>, _ledger: &Snapshot<'_>) -> Result<()> {
        Ok(())
    }

    /// Drops a side queue that has left the saved ledger.
    fn forget(&self, queue: Queue);
}

/// Gives the ledger's present revision and its JSON.
pub(crate) type Snapshot<'a> = dyn Fn() -> Result<(u64, Vec<u8>)> + 'a;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Safety {
    /// Survives the end of the process.
    Written,
    /// Survives a power loss.
    Synced,
}

pub(crate) enum Found {
    Events(Batch),
    /// The events from the wanted one up to `end` cannot be read.
    Damage {
        end: u64,
        place: String,
    },
}

/// Batches in memory, by the number of their first event.
#[derive(Default)]
pub(crate) struct Window {
    batches: BTreeMap<u64, Batch>,
    bytes: u64,
}

impl Window {
    /// What a batch costs beyond its bytes, which matters for batches of one short line.
    const OVERHEAD: u64 = 128;

    pub fn bytes(&self) -> u64 {
        self.bytes + Self::OVERHEAD * self.batches.len() as u64
    }

    pub fn insert(&mut self, first: u64, batch: Batch) {
        if !batch.is_empty() {
            self.bytes += batch.bytes().len() as u64;
            self.batches.insert(first, batch);
        }
    }

    /// Removes and returns events from number `from` on, if that one is here.
    pub fn cut(&mut self, from: u64, limit: Limit) -> Option<Batch> {
        let (&first, batch) = self.batches.range(..=from).next_back()?;
        if first + batch.len() as u64 <= from {
            return None;
        }
        let mut batch = self.batches.remove(&first)?;
        self.bytes -= batch.bytes().len() as u64;
        self.insert(first, batch.split_front(Limit::events(from - first)));
        let wanted = batch.split_front(limit);
        self.insert(from + wanted.len() as u64, batch);
        Some(wanted)
    }

    /// Drops the batches that lie wholly within `range`.
    pub fn discard(&mut self, range: Range<u64>) {
        let inside = |first: &u64, batch: &mut Batch| first + batch.len() as u64 <= range.end;
        for (_, batch) in self.batches.extract_if(range.clone(), inside) {
            self.bytes -= batch.bytes().len() as u64;
        }
    }
}
