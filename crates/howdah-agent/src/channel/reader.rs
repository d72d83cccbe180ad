//! A sink's way into its channel.

use std::{collections::BTreeMap, sync::Arc};

use howdah_core::{Error, Kind, Result};

use super::{
    Channel, Queue, Span, State,
    ledger::spans,
    storage::{Found, Safety},
};
use crate::{Batch, Event, event::Limit};

const MAX_SIDE_QUEUES: usize = 1000;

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

    pub fn byte_len(&self) -> usize {
        self.batches.iter().map(|batch| batch.bytes().len()).sum()
    }
}

/// Changes that reach the disk together or not at all.
#[derive(Clone, Debug, Default)]
pub struct Commit {
    pub acks: Vec<Span>,
    /// Held spans that stay this sink's through a crash or reload, until acknowledged or released.
    pub pins: Vec<Span>,
    /// Events to add to the sink's side queues.
    pub moves: Vec<(Queue, Batch)>,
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
    ///
    /// This also hands out what a sink that is gone left in its side queues.
    pub fn take(&self, max_events: usize, max_bytes: usize) -> Result<Option<Taken>> {
        self.take_from(Queue::MAIN, max_events, max_bytes)
    }

    /// Like [`take`](Self::take), from any of the sink's queues.
    pub fn take_from(
        &self,
        queue: Queue,
        max_events: usize,
        max_bytes: usize,
    ) -> Result<Option<Taken>> {
        self.channel.require_intact()?;
        loop {
            let claim = self
                .lock()
                .ledger
                .take(&self.sink, queue, max_events.max(1) as u64);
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

    /// Reads events that the sink holds, up to any damage.
    pub(crate) fn read_held(&self, span: Span) -> Result<Taken> {
        self.lock().ledger.require_held(&self.sink, span)?;
        Ok(self.read(span, usize::MAX)?.0)
    }

    /// Reads up to any damage, which comes second.
    fn read(&self, span: Span, mut bytes: usize) -> Result<(Taken, Option<(Span, Error)>)> {
        let mut taken = Taken {
            span: Span::new(span.queue, span.start..span.start),
            batches: Vec::new(),
        };
        while taken.span.end < span.end {
            let from = taken.span.end;
            let limit = Limit {
                events: (span.end - from) as usize,
                bytes,
                at_least_one: taken.is_empty(),
            };
            match self.channel.0.storage.read(span.queue, from, limit)? {
                Found::Events(batch) if batch.is_empty() => break,
                Found::Events(batch) => {
                    bytes = bytes.saturating_sub(batch.bytes().len());
                    taken.span.end += batch.len() as u64;
                    taken.batches.push(batch);
                }
                Found::Damage { end, place } => {
                    let damaged = Span::new(span.queue, from..end.clamp(from + 1, span.end));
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
            ..Commit::default()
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

    /// Applies the changes atomically and syncs them. An error that is worth retrying means no
    /// room for the moves, and has changed nothing.
    pub fn commit(&self, commit: Commit) -> Result<()> {
        self.apply(commit, Safety::Synced)
    }

    fn apply(&self, commit: Commit, safety: Safety) -> Result<()> {
        let shared = &*self.channel.0;
        self.channel.require_intact()?;
        let moving = (!commit.moves.is_empty()).then(|| shared.moving.lock());
        self.check(&commit)?;
        let mut ends = Vec::new();
        for (queue, batch) in commit.moves.iter().filter(|(_, batch)| !batch.is_empty()) {
            // Earlier moves cannot be taken back, so no failure here is worth retrying.
            let end = shared.storage.append(*queue, batch);
            let end = end.map_err(|error| error.with_kind(Kind::Failed));
            ends.push((*queue, self.channel.guard(end)?));
        }

        let mut state = self.lock();
        for (queue, end) in ends {
            state.ledger.tally(queue).extend_to(end);
        }
        for span in commit.pins {
            state.ledger.pin(&self.sink, span);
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
        shared.counters.size.set(state.ledger.backlog());
        state.revision += 1;
        let revision = state.revision;
        drop((state, moving));
        shared.drained.notify_all();
        self.channel.save(revision, safety)
    }

    fn check(&self, commit: &Commit) -> Result<()> {
        let mut state = self.lock();
        for span in commit.acks.iter().chain(&commit.pins) {
            state.ledger.require_held(&self.sink, *span)?;
        }
        let mut bytes = 0;
        for (queue, batch) in &commit.moves {
            let mut own = state.ledger.account(&self.sink).side_queues.values();
            if !own.any(|own| own == queue) {
                return Err(Error::failed(
                    "events can only move to the sink's own side queue",
                ));
            }
            bytes += batch.bytes().len() as u64;
        }
        match bytes {
            0 => Ok(()),
            _ => self
                .channel
                .0
                .storage
                .check_room_to_move(bytes, &state.limits),
        }
    }

    fn finish(&self, state: &mut State, span: Span) {
        let shared = &*self.channel.0;
        if !state.ledger.ack(&self.sink, span) {
            return;
        }
        if span.queue == Queue::MAIN {
            state.load -= span.len();
            shared.counters.takes.add(span.len());
        }
        if let Some(done) = state.ledger.tally(span.queue).acked.around(span.start) {
            shared.storage.acked(span.queue, done);
        }
    }

    /// What earlier commits of this sink saved.
    pub fn state(&self) -> BTreeMap<String, String> {
        self.lock().ledger.account(&self.sink).state.clone()
    }

    /// The sink's pins, with neighbours joined.
    pub fn pinned(&self) -> Vec<Span> {
        spans(&self.lock().ledger.account(&self.sink).pinned).collect()
    }

    /// The sink's side queue of that name, made if need be. Its events count against the
    /// channel's space but not its `capacity`, so that holding some does not block the rest.
    pub fn queue(&self, name: &str) -> Result<Queue> {
        let ledger = &mut self.lock().ledger;
        let next = Queue(ledger.last_queue + 1);
        let own = &mut ledger.account(&self.sink).side_queues;
        if let Some(queue) = own.get(name) {
            return Ok(*queue);
        }
        if own.len() >= MAX_SIDE_QUEUES {
            let message = format!("a sink can set aside events for {MAX_SIDE_QUEUES} destinations");
            return Err(Error::retryable(message));
        }
        own.insert(name.to_owned(), next);
        ledger.last_queue = next.0;
        ledger.tally(next);
        Ok(next)
    }

    pub fn queues(&self) -> Vec<(String, Queue)> {
        let mut state = self.lock();
        let own = &state.ledger.account(&self.sink).side_queues;
        own.clone().into_iter().collect()
    }

    /// Removes one of the sink's side queues, unless it has a backlog.
    pub fn remove_queue(&self, queue: Queue) {
        let _moving = self.channel.0.moving.lock();
        let mut state = self.lock();
        let ledger = &mut state.ledger;
        if queue != Queue::MAIN
            && ledger
                .queues
                .get(&queue)
                .is_some_and(|it| it.backlog() == 0)
        {
            (ledger.account(&self.sink).side_queues).retain(|_, own| *own != queue);
            ledger.tally(queue).orphaned = true;
        }
    }

    /// The queue's events that are not acknowledged, held or not.
    pub fn backlog(&self, queue: Queue) -> u64 {
        let state = self.lock();
        state.ledger.queues.get(&queue).map_or(0, |it| it.backlog())
    }

    /// Whether any event waits for this sink alone.
    pub(crate) fn owns_events(&self) -> bool {
        self.lock().ledger.owns_events(&self.sink)
    }

    /// Whether the channel is half full or about to close, so that a sink should not sit on what it holds.
    pub fn is_pressed(&self) -> bool {
        let state = self.lock();
        state.draining || !self.channel.is_half_empty(&state)
    }

    /// Tells this channel's numbering from any other's.
    pub fn id(&self) -> &str {
        &self.channel.0.id
    }

    pub fn is_durable(&self) -> bool {
        self.channel.is_durable()
    }

    fn lock(&self) -> parking_lot::MutexGuard<'_, State> {
        self.channel.0.state.lock()
    }
}
