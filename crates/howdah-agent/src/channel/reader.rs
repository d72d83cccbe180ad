//! A sink's way into its channel.

use std::{collections::BTreeMap, sync::Arc};

use howdah_core::{Error, Result};

use super::{
    Channel, Span, State,
    storage::{Found, Safety},
};
use crate::{Batch, Event, event::Limit};

/// Events that a sink has taken and now holds.
#[derive(Clone, Debug)]
pub struct Taken {
    pub span: Span,
    pub batches: Vec<Batch>,
}

impl Taken {
    /// The events in order, from number `span.start` on.
    pub fn events(&self) -> impl Iterator<Item = Event<'_>> {
        self.batches.iter().flat_map(Batch::iter)
    }

    pub fn len(&self) -> usize {
        self.span.len() as usize
    }

    pub fn is_empty(&self) -> bool {
        self.span.is_empty()
    }
}

/// Changes that reach the disk together or not at all.
#[derive(Clone, Debug, Default)]
pub struct Commit {
    pub acks: Vec<Span>,
    /// Changes to the sink's own small state; `None` removes a key.
    pub state: Vec<(String, Option<String>)>,
}

/// One sink's view of a channel. Clones share what the sink holds, so its threads may each have one.
#[derive(Clone)]
pub struct Reader {
    pub(crate) channel: Channel,
    sink: Arc<str>,
}

impl Reader {
    pub(super) fn new(channel: Channel, sink: &str) -> Self {
        Self {
            channel,
            sink: sink.into(),
        }
    }

    /// Takes the lowest events that nobody holds: at least one if there is any, and without waiting.
    /// A sink may hold any number of spans, and acknowledge them in any order.
    pub fn take(&self, max_events: usize, max_bytes: usize) -> Result<Option<Taken>> {
        self.channel.require_intact()?;
        loop {
            let claim = self
                .lock()
                .ledger
                .take(&self.sink, max_events.max(1) as u64);
            let Some(claim) = claim else { return Ok(None) };
            let read = self.read(claim, max_bytes);
            let (taken, damage) = read.inspect_err(|_| self.release(claim))?;
            let mut start = taken.span.end;
            if let Some((damaged, error)) = damage.filter(|_| taken.is_empty()) {
                self.skip(damaged, error)
                    .inspect_err(|_| self.release(claim))?;
                start = damaged.end;
            }
            self.release(Span { start, ..claim });
            if !taken.is_empty() {
                self.channel.0.counters.take_attempts.add(taken.span.len());
                return Ok(Some(taken));
            }
        }
    }

    /// Reads up to any damage, which comes second.
    fn read(&self, span: Span, mut bytes: usize) -> Result<(Taken, Option<(Span, Error)>)> {
        let mut taken = Taken {
            span: Span::new(span.start..span.start),
            batches: Vec::new(),
        };
        while taken.span.end < span.end {
            let from = taken.span.end;
            let limit = Limit {
                events: (span.end - from) as usize,
                bytes,
                at_least_one: taken.is_empty(),
            };
            match self.channel.0.storage.read(from, limit)? {
                Found::Events(batch) if batch.is_empty() => break,
                Found::Events(batch) => {
                    bytes = bytes.saturating_sub(batch.bytes().len());
                    taken.span.end += batch.len() as u64;
                    taken.batches.push(batch);
                }
                Found::Damage { end, place } => {
                    let damaged = Span::new(from..end.clamp(from + 1, span.end));
                    let message = format!("{place}: event {from} is damaged or missing");
                    return Ok((taken, Some((damaged, Error::bad_data(message)))));
                }
            }
        }
        Ok((taken, None))
    }

    fn skip(&self, damaged: Span, error: Error) -> Result<()> {
        let probe = &self.channel.0.probe;
        if !self.lock().limits.skip_damage {
            return Err(error.context(probe.label()).remedy(
                "Restore the file, or keep a copy of it and set skipDamagedRecords = true on the \
                 channel to give up the damaged events",
            ));
        }
        probe.log(format_args!("{error}; giving up {} events", damaged.len()));
        probe.counter("EventDamagedCount").add(damaged.len());
        self.ack(damaged)
    }

    /// Marks held events as done. This survives the end of the process at once, and a power loss
    /// within a second.
    pub fn ack(&self, span: Span) -> Result<()> {
        let commit = Commit {
            acks: vec![span],
            state: Vec::new(),
        };
        self.apply(commit, Safety::Written)
    }

    /// Gives held events back, to be taken again.
    pub fn release(&self, span: Span) {
        if !span.is_empty() {
            self.lock().ledger.release(&self.sink, span);
            self.channel.0.filled.notify_all();
        }
    }

    /// Applies the changes atomically, and syncs them.
    pub fn commit(&self, commit: Commit) -> Result<()> {
        self.apply(commit, Safety::Synced)
    }

    fn apply(&self, commit: Commit, safety: Safety) -> Result<()> {
        self.channel.require_intact()?;
        let mut state = self.lock();
        for span in &commit.acks {
            state.ledger.require_held(&self.sink, *span)?;
        }
        for span in commit.acks {
            self.finish(&mut state, span);
        }
        let saved = &mut state.ledger.account(&self.sink).state;
        for (key, value) in commit.state {
            match value {
                Some(value) => saved.insert(key, value),
                None => saved.remove(&key),
            };
        }
        state.revision += 1;
        let revision = state.revision;
        drop(state);
        self.channel.0.drained.notify_all();
        self.channel.save(revision, safety)
    }

    fn finish(&self, state: &mut State, span: Span) {
        let shared = &*self.channel.0;
        if !state.ledger.ack(&self.sink, span) {
            return;
        }
        state.load -= span.len();
        shared.counters.takes.add(span.len());
        shared.counters.size.set(state.ledger.backlog());
        if let Some(done) = state.ledger.acked.around(span.start) {
            shared.storage.acked(done);
        }
    }

    /// What earlier commits of this sink saved.
    pub fn state(&self) -> BTreeMap<String, String> {
        self.lock().ledger.account(&self.sink).state.clone()
    }

    /// Whether the channel is half full or about to close, so that a sink should not sit on what
    /// it holds.
    pub fn is_pressed(&self) -> bool {
        let state = self.lock();
        state.draining || !self.channel.is_half_empty(&state)
    }

    pub fn is_durable(&self) -> bool {
        self.channel.is_durable()
    }

    fn lock(&self) -> parking_lot::MutexGuard<'_, State> {
        self.channel.0.state.lock()
    }
}
