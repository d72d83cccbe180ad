//! One table, and how sending to it stands.

use std::{
    collections::{HashMap, hash_map::Entry},
    time::{Duration, Instant},
};

use howdah_bigquery::{TableId, WriteStream};
use howdah_core::{Error, Result};

use super::{
    Config, Transport,
    encode::KnownTable,
    intent::Intent,
    round::{Fate, Item, Work},
};
use crate::{Commit, Context, Queue, Reader, Span};

const FIRST_PAUSE: Duration = Duration::from_millis(250);

pub(super) struct Destination {
    pub id: TableId,
    pub table: Option<KnownTable>,
    pub stream: Option<WriteStream>,
    /// Appends whose outcome is unknown. Their events stay pinned, and nothing else is sent.
    pub doubt: Option<Intent>,
    /// Whether the channel has an intent for this table from the present round.
    pub has_saved_intent: bool,
    /// Where its events wait while other tables go on.
    pub queue: Option<Queue>,
    pub hold: Option<Hold>,
    /// With `maxTryCount`, how often events have failed and why, by their ids, which outlast a move.
    tries: HashMap<String, (u32, Error)>,
    /// Lowered when BigQuery finds a request too large.
    pub request_bytes: usize,
    pub used: Instant,
}

/// Failures in a row.
pub(super) struct Hold {
    failures: u32,
    due: Instant,
    error: Error,
    /// How many of the oldest events each further try sends.
    batch: usize,
}

impl Destination {
    pub fn new(id: &TableId) -> Self {
        Self {
            id: id.clone(),
            table: None,
            stream: None,
            doubt: None,
            has_saved_intent: false,
            queue: None,
            hold: None,
            tries: HashMap::new(),
            request_bytes: usize::MAX,
            used: Instant::now(),
        }
    }

    pub fn is_due(&self) -> bool {
        self.hold
            .as_ref()
            .is_none_or(|hold| hold.due <= Instant::now())
    }

    /// Whether events would now be sent or given up.
    pub fn wants_events(&self) -> bool {
        self.doubt.is_none() && self.is_due()
    }

    pub fn appetite(&self) -> usize {
        self.hold.as_ref().map_or(usize::MAX, |hold| hold.batch)
    }

    /// Whether it has failed more than once: a single failure is tried again at once.
    pub fn is_failing(&self) -> bool {
        self.hold.as_ref().is_some_and(|hold| hold.failures > 1)
    }

    /// The latest error, if it is failing.
    pub fn lasting_error(&self) -> Option<Error> {
        let hold = self.hold.as_ref().filter(|_| self.is_failing())?;
        Some(hold.error.clone().context(&self.id))
    }

    /// Ends the stream that is in doubt, acknowledges the events that it turns out to hold, and
    /// gives back the others. Returns whether it could. An error is the channel's.
    pub fn settle(&mut self, config: &Config, context: &Context, reader: &Reader) -> Result<bool> {
        let Some(intent) = self.doubt.as_ref().filter(|_| !context.stop.is_set()) else {
            return Ok(false);
        };
        let events = intent.events();
        let stored = match config.client.finalize(&intent.stream) {
            Ok(Some(rows)) => rows.saturating_sub(intent.offset) as usize,
            Ok(None) => {
                let (id, count) = (&self.id, events.len());
                context.log(format_args!(
                    "{id}: the stream has expired, so {count} events may arrive twice"
                ));
                context
                    .counter("EventPossibleDuplicateCount")
                    .add(count as u64);
                0
            }
            Err(error) => {
                self.fail(
                    error.context("settling the last append"),
                    config.batch_size,
                    config,
                    context,
                );
                return Ok(false);
            }
        };
        let (stored, unsent) = events.split_at(stored.min(events.len()));
        reader.commit(Commit {
            acks: Span::joining(stored.iter().copied()),
            state: vec![(self.id.to_string(), None)],
            ..Commit::default()
        })?;
        Span::joining(unsent.iter().copied())
            .into_iter()
            .for_each(|span| reader.release(span));
        context
            .counter("EventDrainSuccessCount")
            .add(stored.len() as u64);
        self.doubt = None;
        self.hold.take_if(|_| !stored.is_empty());
        Ok(true)
    }

    /// Decides the fate of as many of the items as it can now. The others stay open.
    pub fn deliver(&mut self, work: &Work<'_>, items: &mut [Item<'_>]) {
        let config = work.config;
        if !self.wants_events() || work.context.stop.is_set() {
            return;
        }
        self.used = Instant::now();
        if self.give_up(work, items) {
            return;
        }
        let batch = items.len().min(self.appetite());
        let items = &mut items[..batch];
        let sent = self
            .encode(work, items)
            .and_then(|rows| match config.transport {
                Transport::InsertAll => self.insert_all(work, &rows, items),
                Transport::Grpc => self.append(work, &rows, items),
            });
        match sent {
            Ok(()) => (self.hold, self.tries) = (None, HashMap::new()),
            Err(error) => {
                // With a limit, each event gets its tries. Without one, a single request is enough
                // to learn that the trouble is over.
                let unsent: Vec<_> = items
                    .iter()
                    .filter(|it| matches!(it.fate, Fate::Open | Fate::Doubtful))
                    .collect();
                let batch = config.max_tries.map_or(config.batch_size, |_| unsent.len());
                let was_last = self.count_try(work, &unsent, &error);
                self.fail(error, batch, config, work.context);
                if let Some(hold) = self.hold.as_mut().filter(|_| was_last) {
                    hold.due = Instant::now();
                }
            }
        }
    }

    /// Returns whether it was the last try for any of the items.
    fn count_try(&mut self, work: &Work<'_>, failed: &[&Item<'_>], error: &Error) -> bool {
        let Some(most) = work.config.max_tries else {
            return false;
        };
        let (mut earlier, mut was_last) = (std::mem::take(&mut self.tries), false);
        for item in failed {
            let id = item.id(work.reader);
            let count = earlier.remove(&id).map_or(1, |(count, _)| count + 1);
            was_last |= count >= most;
            self.tries.insert(id, (count, error.clone()));
        }
        // Other sinks may have taken the rest, which would then pile up here.
        self.tries
            .extend(earlier.into_iter().take(work.config.round_size()));
        was_last
    }

    /// Marks as dead the items that are out of tries. Returns whether there were any.
    fn give_up(&mut self, work: &Work<'_>, items: &mut [Item<'_>]) -> bool {
        let Some(most) = work.config.max_tries.filter(|_| !self.tries.is_empty()) else {
            return false;
        };
        let mut any = false;
        for item in items {
            if let Entry::Occupied(tried) = self.tries.entry(item.id(work.reader))
                && tried.get().0 >= most
            {
                let (count, error) = tried.remove();
                item.fate = Fate::Dead(format!("no success in {count} tries: {error}"));
                any = true;
            }
        }
        self.hold.take_if(|_| any);
        any
    }

    fn fail(&mut self, error: Error, batch: usize, config: &Config, context: &Context) {
        context.complain("RequestFail", format_args!("{}: {error}", self.id));
        let (failures, batch) = self
            .hold
            .as_ref()
            .map_or((0, batch), |it| (it.failures, it.batch));
        let pause = match failures {
            0 => Duration::ZERO,
            _ => (FIRST_PAUSE * (1 << (failures - 1).min(20))).min(config.longest_pause),
        };
        self.table = None;
        self.hold = Some(Hold {
            failures: failures.saturating_add(1),
            due: Instant::now() + pause.mul_f64(1.0 - fastrand::f64() / 4.0),
            error,
            batch: batch.max(1),
        });
    }
}
