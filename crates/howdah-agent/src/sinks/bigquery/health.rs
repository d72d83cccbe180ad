//! What the sink tells the health check, and letting go of tables that are no longer used.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use howdah_bigquery::TableId;

use super::{Config, destination::Destination};
use crate::{Context, Reader};

/// Shorter than BigQuery's own patience with a connection.
const IDLE_CONNECTION: Duration = Duration::from_secs(60);
/// Far shorter than the life of an idle stream, so that none expires between two appends.
const IDLE_TABLE: Duration = Duration::from_secs(1800);
const WINDOW: Duration = Duration::from_secs(150);

pub(super) fn review(
    destinations: &mut BTreeMap<TableId, Destination>,
    config: &Config,
    context: &Context,
    reader: &Reader,
) {
    let mut held = 0;
    destinations.retain(|id, destination| {
        let backlog = destination.queue.map_or(0, |queue| reader.backlog(queue));
        if let Some(emptied) = destination.queue.take_if(|_| backlog == 0) {
            reader.remove_queue(emptied);
        }
        held += backlog;
        // The sink fails as a whole when its only table does.
        match destination
            .lasting_error()
            .filter(|_| config.route.fixed() != Some(id))
        {
            Some(error) => {
                context.set_problem(&id.to_string(), format_args!("holding events for {error}"))
            }
            None if backlog > 0 => context.set_problem(
                &id.to_string(),
                format_args!("sending the events that were held for {id}"),
            ),
            None => context.clear_problem(&id.to_string()),
        }
        let idle = destination.used.elapsed();
        if let Some(stream) = destination
            .stream
            .as_mut()
            .filter(|_| idle > IDLE_CONNECTION)
        {
            stream.disconnect();
        }
        let is_at_rest = destination.queue.is_none()
            && destination.doubt.is_none()
            && destination.hold.is_none();
        let is_known = destination.table.is_some() || destination.stream.is_some();
        !is_at_rest || is_known && idle < IDLE_TABLE
    });
    context.counter("EventHeld").set(held);
}

/// The share of dead letters in the last few minutes.
#[derive(Default)]
pub(super) struct DeadShare {
    /// All events and the dead ones, in this window and the one before.
    windows: [(u64, u64); 2],
    began: Option<Instant>,
}

impl DeadShare {
    pub fn add(&mut self, stored: u64, dead: u64) {
        self.windows[0].0 += stored + dead;
        self.windows[0].1 += dead;
    }

    pub fn review(&mut self, config: &Config, context: &Context) {
        if self.began.get_or_insert_with(Instant::now).elapsed() > WINDOW {
            *self = Self {
                windows: [(0, 0), self.windows[0]],
                began: None,
            };
        }
        let [(all, dead), (all_before, dead_before)] = self.windows;
        let (percent, file) = (config.max_dead_percent, config.dead_letters.display());
        match 100 * (dead + dead_before) > percent * (all + all_before) {
            true => context.set_problem(
                "dead letters",
                format_args!(
                    "over {percent}% of recent events are dead letters. Their reasons are in {file}"
                ),
            ),
            false => context.clear_problem("dead letters"),
        }
    }
}
