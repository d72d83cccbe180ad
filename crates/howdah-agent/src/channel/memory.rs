//! The memory channel's storage.

use std::{collections::BTreeMap, ops::Range};

use howdah_core::{Error, Result, human_bytes};
use parking_lot::Mutex;

use super::{
    Limits, Queue,
    storage::{Found, Storage, Window},
};
use crate::{Batch, event::Limit};

#[derive(Default)]
pub(crate) struct MemoryStorage(Mutex<BTreeMap<Queue, Events>>);

#[derive(Default)]
struct Events {
    window: Window,
    end: u64,
}

impl Storage for MemoryStorage {
    fn is_durable(&self) -> bool {
        false
    }

    fn check_room(&self, bytes: u64, limits: &Limits) -> Result<()> {
        let used: u64 = self.0.lock().values().map(|it| it.window.bytes()).sum();
        if used == 0 || used + bytes <= limits.byte_capacity {
            return Ok(());
        }
        let capacity = human_bytes(limits.byte_capacity);
        Err(Error::retryable(format!(
            "full, at its byteCapacity of {capacity}"
        )))
    }

    /// The commit that stores the copies frees the originals.
    fn check_room_to_move(&self, _bytes: u64, _limits: &Limits) -> Result<()> {
        Ok(())
    }

    fn append(&self, queue: Queue, batch: &Batch) -> Result<u64> {
        let mut queues = self.0.lock();
        let events = queues.entry(queue).or_default();
        events.window.insert(events.end, batch.clone());
        events.end += batch.len() as u64;
        Ok(events.end)
    }

    fn read(&self, queue: Queue, from: u64, limit: Limit) -> Result<Found> {
        let mut queues = self.0.lock();
        let window = &mut queues.entry(queue).or_default().window;
        let batch = window.cut(from, limit);
        let batch = batch.ok_or_else(|| Error::failed(format!("event {from} is not held")))?;
        window.insert(from, batch.clone());
        Ok(Found::Events(batch))
    }

    fn acked(&self, queue: Queue, done: Range<u64>) {
        if let Some(events) = self.0.lock().get_mut(&queue) {
            events.window.discard(done);
        }
    }

    fn forget(&self, queue: Queue) {
        self.0.lock().remove(&queue);
    }
}
