//! One table, and how sending to it stands.

use std::time::{Duration, Instant};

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
    pub fn wants_events(&self, config: &Config) -> bool {
        self.doubt.is_none() && self.is_due() || self.is_out_of_tries(config)
    }

    pub fn appetite(&self) -> usize {
        self.hold.as_ref().map_or(usize::MAX, |hold| hold.batch)
    }

    /// The latest error, unless it is the first: a single one is tried again at once.
    pub fn lasting_error(&self) -> Option<Error> {
        let hold = self.hold.as_ref().filter(|hold| hold.failures > 1)?;
        Some(hold.error.clone().context(&self.id))
    }

    fn is_out_of_tries(&self, config: &Config) -> bool {
        let tries = self.hold.as_ref().zip(config.max_tries);
        tries.is_some_and(|(hold, most)| hold.failures >= most)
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
        if !self.wants_events(config) || work.context.stop.is_set() {
            return;
        }
        self.used = Instant::now();
        let batch = items.len().min(self.appetite());
        let (items, gives_up) = (&mut items[..batch], self.is_out_of_tries(config));
        if let Some(Hold {
            failures, error, ..
        }) = self.hold.take_if(|_| gives_up)
        {
            let reason = format!("no success in {failures} tries: {error}");
            return items
                .iter_mut()
                .for_each(|item| item.fate = Fate::Dead(reason.clone()));
        }
        let sent = self
            .encode(work, items)
            .and_then(|rows| match config.transport {
                Transport::InsertAll => self.insert_all(work, &rows, items),
                Transport::Grpc => self.append(work, &rows, items),
            });
        match sent {
            Ok(()) => self.hold = None,
            Err(error) => {
                // With a limit, each event gets its tries. Without one, a single request is enough
                // to learn that the trouble is over.
                let unsent = items
                    .iter()
                    .filter(|it| matches!(it.fate, Fate::Open | Fate::Doubtful));
                let batch = config
                    .max_tries
                    .map_or(config.batch_size, |_| unsent.count());
                self.fail(error, batch, config, work.context);
            }
        }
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
