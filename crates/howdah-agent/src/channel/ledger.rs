//! Which events of a channel are done, and which sink holds the others. No I/O.

use std::{collections::BTreeMap, ops::Range};

use howdah_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::ranges::Ranges;

/// Events that follow each other in a channel. An event keeps its number through restarts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start: u64,
    pub end: u64,
}

impl Span {
    pub(crate) fn new(Range { start, end }: Range<u64>) -> Self {
        Self { start, end }
    }

    pub fn range(self) -> Range<u64> {
        self.start..self.end
    }

    pub fn len(self) -> u64 {
        self.end.saturating_sub(self.start)
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }
}

/// A file channel saves this as JSON; the skipped fields are rebuilt from the rest.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Ledger {
    pub id: String,
    /// Every event below this number is stored for good.
    pub end: u64,
    pub acked: Ranges,
    pub sinks: BTreeMap<String, Account>,
    #[serde(skip)]
    pub available: Ranges,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Account {
    pub kind: String,
    pub state: BTreeMap<String, String>,
    /// Taken, and not yet acknowledged or released.
    #[serde(skip)]
    held: Ranges,
}

impl Ledger {
    pub fn new() -> Self {
        Self {
            id: uuid::Uuid::new_v4().simple().to_string(),
            end: 0,
            acked: Ranges::default(),
            sinks: BTreeMap::new(),
            available: Ranges::default(),
        }
    }

    /// Starts afresh with these sinks, by name and type: whatever is not done can be taken again.
    /// Returns the accounts of sinks that are gone or of another type.
    pub fn assign(&mut self, sinks: &BTreeMap<String, String>) -> Vec<(String, Account)> {
        let gone = |name: &String, account: &mut Account| sinks.get(name) != Some(&account.kind);
        let closed = self.sinks.extract_if(.., gone).collect();
        for (name, kind) in sinks {
            let account = self.account(name);
            (account.kind, account.held) = (kind.clone(), Ranges::default());
        }
        self.available.insert(0..self.end);
        self.acked.iter().for_each(|it| self.available.remove(it));
        closed
    }

    pub fn account(&mut self, sink: &str) -> &mut Account {
        self.sinks.entry(sink.to_owned()).or_default()
    }

    pub fn extend_to(&mut self, end: u64) {
        self.available.insert(self.end..end);
        self.end = self.end.max(end);
    }

    pub fn backlog(&self) -> u64 {
        self.end.saturating_sub(self.acked.count())
    }

    pub fn take(&mut self, sink: &str, most: u64) -> Option<Span> {
        let range = self.available.pop(most)?;
        self.account(sink).held.insert(range.clone());
        Some(Span::new(range))
    }

    pub fn require_held(&mut self, sink: &str, span: Span) -> Result<()> {
        if self.account(sink).held.covers(span.range()) {
            return Ok(());
        }
        let Span { start, end } = span;
        Err(Error::failed(format!(
            "sink {sink} does not hold events {start} to {end}"
        )))
    }

    /// Returns false, having done nothing, if the sink does not hold the span.
    pub fn ack(&mut self, sink: &str, span: Span) -> bool {
        let held = self.let_go(sink, span);
        if held {
            self.acked.insert(span.range());
        }
        held
    }

    pub fn release(&mut self, sink: &str, span: Span) {
        if self.let_go(sink, span) {
            self.available.insert(span.range());
        }
    }

    fn let_go(&mut self, sink: &str, span: Span) -> bool {
        let held = &mut self.account(sink).held;
        let holds = held.covers(span.range());
        if holds {
            held.remove(span.range());
        }
        holds
    }
}
