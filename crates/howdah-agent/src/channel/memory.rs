//! The memory channel's storage.

use std::ops::Range;

use howdah_core::{Error, Result, human_bytes};
use parking_lot::Mutex;

use super::{
    Limits,
    storage::{Found, Storage, Window},
};
use crate::{Batch, event::Limit};

#[derive(Default)]
pub(crate) struct MemoryStorage(Mutex<Events>);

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
        let used = self.0.lock().window.bytes();
        if used == 0 || used + bytes <= limits.byte_capacity {
            return Ok(());
        }
        let capacity = human_bytes(limits.byte_capacity);
        Err(Error::retryable(format!(
            "full, at its byteCapacity of {capacity}"
        )))
    }

    fn append(&self, batch: &Batch) -> Result<u64> {
        let events = &mut *self.0.lock();
        events.window.insert(events.end, batch.clone());
        events.end += batch.len() as u64;
        Ok(events.end)
    }

    fn read(&self, from: u64, limit: Limit) -> Result<Found> {
        let window = &mut self.0.lock().window;
        let batch = window.cut(from, limit);
        let batch = batch.ok_or_else(|| Error::failed(format!("event {from} is not held")))?;
        window.insert(from, batch.clone());
        Ok(Found::Events(batch))
    }

    fn acked(&self, done: Range<u64>) {
        self.0.lock().window.discard(done);
    }
}
