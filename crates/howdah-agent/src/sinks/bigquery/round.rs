//! The events that the sink has in hand, from sorting them by table to recording their fates.

use std::collections::{BTreeMap, HashMap};

use howdah_bigquery::TableId;
use howdah_core::{Kind, Result, parallel_map};

use super::{
    Config, Scope, TABLES_AT_ONCE, destination::Destination, intent::Intent, route::Route,
    verdict::Verdict,
};
use crate::{BatchBuilder, Commit, Context, Event, Queue, Reader, Span, Taken};

/// Carries an event's id into a side queue, where it has another number. Every move sets it, so
/// that no sender's header of this name is taken for an id.
pub(super) const ID_HEADER: &str = "howdah.insertId";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    /// Not stored, as far as anybody knows.
    Open,
    Stored,
    /// In its destination's doubt.
    Doubtful,
    Dead(String),
}

pub(super) struct Item<'a> {
    queue: Queue,
    number: u64,
    pub event: Event<'a>,
    pub fate: Fate,
}

impl<'a> Item<'a> {
    pub fn all(taken: &'a Taken) -> impl Iterator<Item = Self> {
        let events = taken.span.events().zip(taken.events());
        events.map(|((queue, number), event)| Self {
            queue,
            number,
            event,
            fate: Fate::Open,
        })
    }

    pub fn place(&self) -> (Queue, u64) {
        (self.queue, self.number)
    }

    /// The same each time that this event is tried, and unlike any other event's.
    pub fn id(&self, reader: &Reader) -> String {
        let carried = (self.queue != Queue::MAIN).then(|| self.event.header(ID_HEADER));
        let own = || format!("{}-{}-{}", reader.id(), self.queue.0, self.number);
        carried.flatten().map_or_else(own, str::to_owned)
    }
}

/// What the threads of a round share.
pub(super) struct Work<'a> {
    pub config: &'a Config,
    pub context: &'a Context,
    pub reader: &'a Reader,
    pub spans: Vec<Span>,
}

pub(super) struct Round<'a> {
    work: Work<'a>,
    by_table: BTreeMap<TableId, Vec<Item<'a>>>,
    /// Dead, since they name no table.
    strays: Vec<Item<'a>>,
}

impl<'a> Round<'a> {
    pub fn new(
        config: &'a Config,
        context: &'a Context,
        reader: &'a Reader,
        taken: &'a [Taken],
    ) -> Self {
        let spans = taken.iter().map(|it| it.span).collect();
        let mut round = Self {
            work: Work {
                config,
                context,
                reader,
                spans,
            },
            by_table: BTreeMap::new(),
            strays: Vec::new(),
        };
        let items = taken.iter().flat_map(Item::all);
        match config.route.fixed() {
            Some(table) => round
                .by_table
                .extend((!taken.is_empty()).then(|| (table.clone(), items.collect()))),
            None => round.sort(items),
        }
        round
    }

    fn sort(&mut self, items: impl Iterator<Item = Item<'a>>) {
        let (mut by_key, mut key) = (HashMap::<String, Vec<Item<'a>>>::new(), String::new());
        let mut stray = |item, reason: String| {
            self.strays.push(Item {
                fate: Fate::Dead(reason),
                ..item
            })
        };
        for item in items {
            match self
                .work
                .config
                .route
                .key(item.event, &mut key, self.work.context)
                .map(|()| by_key.get_mut(&key))
            {
                Ok(Some(items)) => items.push(item),
                Ok(None) => drop(by_key.insert(key.clone(), vec![item])),
                Err(error) => stray(item, error.to_string()),
            }
        }
        for (key, items) in by_key {
            match Route::table(&key) {
                Ok(table) => drop(self.by_table.insert(table, items)),
                Err(error) => items
                    .into_iter()
                    .for_each(|item| stray(item, error.to_string())),
            }
        }
    }

    pub fn tables(&self) -> impl Iterator<Item = &TableId> {
        self.by_table.keys()
    }

    /// Returns whether a table's failures were forgotten, because nothing waits for it any more.
    pub fn deliver(
        &mut self,
        destinations: &mut BTreeMap<TableId, Destination>,
        scope: Scope,
    ) -> bool {
        // Out of turn the sink does not see the main queue, where failed events may still wait.
        // Only those of a failing table among several are known to have left it.
        let is_routed = self.work.config.route.fixed().is_none();
        let sees_all = |it: &Destination| scope == Scope::All || is_routed && it.is_failing();
        let (mut by_table, mut jobs, mut relieved) =
            (self.by_table.iter_mut().peekable(), Vec::new(), false);
        for (id, destination) in destinations {
            match by_table.next_if(|(table, _)| *table == id) {
                Some((_, items)) => jobs.push((destination, items)),
                None if destination.hold.is_some()
                    && sees_all(destination)
                    && destination.is_due()
                    && destination.queue.is_none()
                    && destination.doubt.is_none() =>
                {
                    (destination.hold, relieved) = (None, true);
                }
                None => {}
            }
        }
        parallel_map(TABLES_AT_ONCE, jobs, |(destination, items)| {
            destination.deliver(&self.work, items)
        });
        relieved
    }

    /// Commits the fates, and returns how many events were stored. Dead ones stay pinned, and go
    /// into `pending`.
    pub fn finish(
        mut self,
        destinations: &mut BTreeMap<TableId, Destination>,
        pending: &mut Option<Verdict>,
    ) -> Result<u64> {
        let Work {
            config,
            context,
            reader,
            ..
        } = self.work;
        if self.work.spans.is_empty() {
            return Ok(0);
        }
        let (mut commit, mut moved) = (Commit::default(), Vec::new());
        for (id, items) in &mut self.by_table {
            let Some(destination) = destinations.get_mut(id) else {
                continue;
            };
            if std::mem::take(&mut destination.has_saved_intent) {
                commit.state.push((
                    id.to_string(),
                    destination.doubt.as_ref().map(Intent::to_text),
                ));
            }
            if config.route.fixed().is_none() && destination.is_failing() {
                set_aside(&self.work, destination, items, &mut commit, &mut moved);
            }
        }
        let tables = self
            .by_table
            .iter()
            .map(|(id, items)| (id.to_string(), items));
        let (mut stored, mut open, mut verdict) = (Vec::new(), Vec::new(), Verdict::default());
        for (table, items) in tables.chain([(String::new(), &self.strays)]) {
            for item in items {
                match &item.fate {
                    Fate::Stored => stored.push(item.place()),
                    Fate::Dead(reason) => verdict.add(item, &table, reason, reader),
                    Fate::Doubtful => {}
                    Fate::Open => open.push(item.place()),
                }
            }
        }
        if !verdict.is_empty() {
            verdict.record(&mut commit);
        }
        let acks =
            |places: &[&Vec<_>]| sorted_spans(places.iter().copied().flatten().copied().collect());
        let (pins, state) = (commit.pins.clone(), commit.state.clone());
        let committed = reader.commit(Commit {
            acks: acks(&[&stored, &moved]),
            ..commit
        });
        match &committed {
            Ok(()) => {
                moved.sort_unstable();
                open.retain(|place| moved.binary_search(place).is_err());
            }
            // There is no room to set events aside, so they stay where they are.
            Err(error) if error.kind() == Kind::Retryable => reader.commit(Commit {
                acks: acks(&[&stored]),
                pins,
                state,
                ..Commit::default()
            })?,
            // The channel is broken, and a letter must not be written without its verdict.
            Err(error) => return Err(error.clone()),
        }
        *pending = (!verdict.is_empty()).then_some(verdict);
        let stored = stored.len() as u64;
        context.counter("EventDrainSuccessCount").add(stored);
        sorted_spans(open)
            .into_iter()
            .for_each(|span| reader.release(span));
        committed.map(|()| stored)
    }
}

/// Plans the move of a failing table's open events to its side queue.
fn set_aside(
    work: &Work<'_>,
    destination: &mut Destination,
    items: &mut [Item<'_>],
    commit: &mut Commit,
    moved: &mut Vec<(Queue, u64)>,
) {
    let open = items.iter_mut().filter(|item| item.fate == Fate::Open);
    let queue = match work.reader.queue(&destination.id.to_string()) {
        Ok(queue) => *destination.queue.insert(queue),
        Err(limit) => {
            let cause = destination
                .lasting_error()
                .map(|error| error.to_string())
                .unwrap_or_default();
            return open.for_each(|item| item.fate = Fate::Dead(format!("{limit}, and {cause}")));
        }
    };
    let mut batch = BatchBuilder::default();
    for item in open.filter(|item| item.queue != queue) {
        let id = item.id(work.reader);
        let headers = item.event.headers().filter(|(name, _)| *name != ID_HEADER);
        batch.push(headers.chain([(ID_HEADER, id.as_str())]), item.event.body());
        moved.push(item.place());
    }
    commit.moves.push((queue, batch.finish()));
}

fn sorted_spans(mut events: Vec<(Queue, u64)>) -> Vec<Span> {
    events.sort();
    Span::joining(events)
}
