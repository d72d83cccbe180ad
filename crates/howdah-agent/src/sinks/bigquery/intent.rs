//! What is about to be appended to a stream, synced with the channel before it is sent.
//!
//! Rows enter a stream in order and without gaps. So its final length tells exactly which of these
//! events it holds, whatever has happened since to the table, the configuration or the agent.

use howdah_core::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::{Queue, Span};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Intent {
    pub stream: String,
    /// That of the first event's row.
    pub offset: u64,
    /// For each queue in turn, how many events to pass over and how many to take, repeated. Events
    /// that alternate between tables would make a list of spans four times as long.
    runs: Vec<(Queue, Vec<u64>)>,
}

impl Intent {
    pub fn new(stream: &str, offset: u64, events: impl IntoIterator<Item = (Queue, u64)>) -> Self {
        let (mut runs, mut end) = (Vec::<(Queue, Vec<u64>)>::new(), 0);
        for span in Span::joining(events) {
            match runs.last_mut() {
                Some((queue, steps)) if *queue == span.queue && span.start >= end => {
                    steps.extend([span.start - end, span.len()])
                }
                _ => runs.push((span.queue, vec![span.start, span.len()])),
            }
            end = span.end;
        }
        Self {
            stream: stream.to_owned(),
            offset,
            runs,
        }
    }

    pub fn parse(saved: &str) -> Result<Self> {
        serde_json::from_str(saved).map_err(Error::bad_data)
    }

    pub fn to_text(&self) -> String {
        serde_json::json!(self).to_string()
    }

    /// In the order of their rows.
    pub fn events(&self) -> Vec<(Queue, u64)> {
        let mut events = Vec::new();
        for (queue, steps) in &self.runs {
            let mut end = 0;
            for [gap, length] in steps.as_chunks().0 {
                end += gap + length;
                events.extend((end - length..end).map(|number| (*queue, number)));
            }
        }
        events
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_any_events_in_their_order() {
        let mut random = fastrand::Rng::with_seed(3);
        for length in 0..200 {
            let events: Vec<_> = (0..length)
                .map(|_| (Queue(random.u64(..2)), random.u64(..6)))
                .collect();
            let saved = Intent::new("s", 7, events.clone()).to_text();
            assert_eq!(Intent::parse(&saved).unwrap().events(), events);
        }
    }
}
