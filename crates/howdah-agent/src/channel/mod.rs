//! Channels: numbered events that stay until a sink acknowledges them.
//!
//! The [`ledger`] says which events are done and who holds the rest; a [`Storage`] keeps their
//! bytes, in memory or in files. Sinks come in through a [`Reader`].

mod file;
mod ledger;
mod memory;
mod ranges;
mod reader;
mod spec;
mod storage;

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

pub(crate) use file::make_folders;
pub use file::{Disk, DiskFile, LocalDisk};
use howdah_core::{Error, Kind, Result, ResultExt};
use ledger::Ledger;
pub use ledger::{Queue, Span};
use parking_lot::{Condvar, Mutex};
pub use reader::{Commit, Reader, Taken};
pub(crate) use spec::{ChannelSpec, Limits, Medium};
use storage::{Safety, Storage};

use crate::{Batch, Counter, Probe};

/// An open channel. Clones share it, and the last one to go gives up its folder.
#[derive(Clone)]
pub struct Channel(Arc<Shared>);

struct Shared {
    id: String,
    storage: Box<dyn Storage>,
    state: Mutex<State>,
    filled: Condvar,
    drained: Condvar,
    /// Held from storing moved events until the ledger has them, so no commit can publish another's.
    moving: Mutex<()>,
    /// After a failed sync nobody knows what the disk holds, so nothing more is promised.
    broken: OnceLock<Error>,
    probe: Probe,
    counters: Counters,
}

struct State {
    ledger: Ledger,
    revision: u64,
    /// The events in the main queue, and those on their way into it.
    load: u64,
    limits: Limits,
    draining: bool,
}

struct Counters {
    size: Counter,
    put_attempts: Counter,
    puts: Counter,
    take_attempts: Counter,
    takes: Counter,
}

impl Channel {
    pub(crate) fn open(spec: &ChannelSpec, disk: &Arc<dyn Disk>, probe: Probe) -> Result<Self> {
        let (storage, mut ledger): (Box<dyn Storage>, _) = match &spec.medium {
            Medium::Memory => (Box::new(memory::MemoryStorage::default()), Ledger::new()),
            Medium::File(folders) => {
                let opened = file::FileStorage::open(disk, folders, &probe);
                let (storage, ledger) = opened.context(probe.label())?;
                (Box::new(storage), ledger)
            }
        };
        ledger.reset_holds();
        let counters = Counters {
            size: probe.counter("ChannelSize"),
            put_attempts: probe.counter("EventPutAttemptCount"),
            puts: probe.counter("EventPutSuccessCount"),
            take_attempts: probe.counter("EventTakeAttemptCount"),
            takes: probe.counter("EventTakeSuccessCount"),
        };
        counters.size.set(ledger.backlog());
        if ledger.backlog() > 0 {
            probe.announce(format_args!(" holds {} events", ledger.backlog()));
        }
        probe.stamp("StartTime");
        Ok(Self(Arc::new(Shared {
            id: ledger.id.clone(),
            storage,
            state: Mutex::new(State {
                load: ledger.tally(Queue::MAIN).backlog(),
                ledger,
                revision: 1,
                limits: spec.limits,
                draining: false,
            }),
            filled: Condvar::new(),
            drained: Condvar::new(),
            moving: Mutex::default(),
            broken: OnceLock::new(),
            probe,
            counters,
        })))
    }

    /// Adds a batch, whole or not at all; a file channel has synced it when this returns.
    ///
    /// A full channel waits for its `keep-alive`, then fails as worth retrying.
    pub fn put(&self, batch: Batch) -> Result<()> {
        if batch.is_empty() {
            return Ok(());
        }
        let (shared, count) = (&*self.0, batch.len() as u64);
        shared.counters.put_attempts.add(count);
        let stored = self.admit(&batch).and_then(|()| {
            let stored = self.guard(shared.storage.append(Queue::MAIN, &batch));
            stored.inspect_err(|_| shared.state.lock().load -= count)
        });
        let end = match stored {
            Ok(end) => end,
            Err(error) if error.kind() == Kind::Retryable => {
                shared.probe.set_problem("room", &error);
                return Err(error.context(shared.probe.label()));
            }
            Err(error) => return Err(error),
        };
        shared.probe.clear_problem("room");
        shared.counters.puts.add(count);
        let mut state = shared.state.lock();
        state.ledger.tally(Queue::MAIN).extend_to(end);
        shared.counters.size.set(state.ledger.backlog());
        state.revision += 1;
        drop(state);
        shared.filled.notify_all();
        Ok(())
    }

    /// An empty channel admits any batch, so that one above its capacity cannot block for ever.
    fn admit(&self, batch: &Batch) -> Result<()> {
        let (count, bytes) = (batch.len() as u64, batch.bytes().len() as u64);
        let mut state = self.0.state.lock();
        let deadline = Instant::now() + state.limits.keep_alive;
        loop {
            self.require_intact()?;
            let capacity = state.limits.capacity;
            let room = if state.load == 0 || state.load + count <= capacity {
                self.0.storage.check_room(bytes, &state.limits)
            } else {
                let message = format!("full, at its capacity of {capacity} events");
                Err(Error::retryable(message))
            };
            match room {
                Ok(()) => break,
                Err(error) if Instant::now() >= deadline => return Err(error),
                Err(_) => drop(self.0.drained.wait_until(&mut state, deadline)),
            }
        }
        state.load += count;
        Ok(())
    }

    /// The events that no sink has acknowledged, in side queues too.
    pub fn len(&self) -> u64 {
        self.0.state.lock().ledger.backlog()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn is_durable(&self) -> bool {
        self.0.storage.is_durable()
    }

    /// The way in for the sink of that name. The agent makes one for each configured sink.
    pub fn reader(&self, sink: &str) -> Reader {
        Reader::new(self.clone(), sink)
    }

    /// Syncs recent acknowledgements and frees the space of delivered events. The agent calls
    /// this twice a second.
    pub fn tidy(&self) -> Result<()> {
        self.require_intact()?;
        let mut state = self.0.state.lock();
        let spent = |_: &Queue, tally: &mut ledger::Tally| tally.orphaned && tally.backlog() == 0;
        let spent: Vec<_> = state.ledger.queues.extract_if(.., spent).collect();
        state.revision += spent.len() as u64;
        let (revision, queues) = (state.revision, state.ledger.queues.clone());
        drop(state);
        self.save(revision, Safety::Synced)?;
        for (queue, _) in spent {
            self.0.storage.forget(queue);
        }
        self.guard(self.0.storage.tidy(&queues, &|| self.snapshot()))?;
        if self.is_half_empty(&self.0.state.lock()) {
            self.0.probe.clear_problem("room");
        }
        self.0.drained.notify_all();
        Ok(())
    }

    fn is_half_empty(&self, State { load, limits, .. }: &State) -> bool {
        let room = self.0.storage.check_room(limits.byte_capacity / 2, limits);
        *load <= limits.capacity / 2 && room.is_ok()
    }

    /// Takes new limits and a new set of sinks, by name and type. No sink may be running.
    pub(crate) fn configure(&self, limits: Limits, sinks: &BTreeMap<String, String>) {
        self.0.probe.counter("ChannelCapacity").set(limits.capacity);
        let mut state = self.0.state.lock();
        (state.limits, state.draining) = (limits, false);
        state.revision += 1;
        for (sink, account) in state.ledger.assign(sinks) {
            let pinned: u64 = ledger::spans(&account.pinned).map(Span::len).sum();
            if pinned > 0 || !account.state.is_empty() {
                self.0.probe.log(format_args!(
                    "sink {sink} is gone. Its {pinned} events in flight go to other sinks and may \
                     arrive twice, and its state is dropped: {:?}",
                    account.state
                ));
            }
        }
    }

    /// Waits for the sinks to empty the channel, until they make no progress for `patience`.
    pub(crate) fn drain(&self, patience: Duration) {
        let mut state = self.0.state.lock();
        state.draining = true;
        while !state.ledger.sinks.is_empty() && state.ledger.backlog() > 0 {
            let before = state.ledger.backlog();
            let stuck = |state: &mut State| state.ledger.backlog() >= before;
            if self
                .0
                .drained
                .wait_while_for(&mut state, stuck, patience)
                .timed_out()
            {
                return;
            }
        }
    }

    /// How many events have ever been put in.
    pub(crate) fn total(&self) -> u64 {
        self.0.state.lock().ledger.tally(Queue::MAIN).end
    }

    /// Waits until the main queue has something to take, or for `time`.
    pub(crate) fn wait(&self, time: Duration) {
        let idle = |state: &mut State| state.ledger.next_shared().is_none();
        (self.0.filled).wait_while_for(&mut self.0.state.lock(), idle, time);
    }

    fn snapshot(&self) -> Result<(u64, Vec<u8>)> {
        let state = self.0.state.lock();
        let json = serde_json::to_vec(&state.ledger).map_err(Error::failed)?;
        Ok((state.revision, json))
    }

    fn save(&self, revision: u64, safety: Safety) -> Result<()> {
        let saved = self.0.storage.save(revision, safety, &|| self.snapshot());
        self.guard(saved.map_err(|error| error.with_kind(Kind::Failed)))
    }

    fn require_intact(&self) -> Result<()> {
        self.0.broken.get().cloned().map_or(Ok(()), Err)
    }

    /// Breaks the channel on any failure that is not worth retrying.
    fn guard<T>(&self, outcome: Result<T>) -> Result<T> {
        match outcome {
            Err(error) if error.kind() != Kind::Retryable => {
                let error = error.remedy("Mend the disk, then restart the agent");
                self.0.probe.set_problem("disk", &error);
                let error = error.context(self.0.probe.label());
                Err(self.0.broken.get_or_init(|| error).clone())
            }
            outcome => outcome,
        }
    }
}
