//! Runs a query. Rendered rows stay ranges of positions, so a result of millions is a few words.

use std::cmp::Ordering;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use super::parser::{Aggregate, Query, SortKey};
use crate::salesforce::pages::ORDERED_FIELDS;
use crate::salesforce::refusal::{Answer, Refusal};
use crate::salesforce::table::Record;
use crate::salesforce::{Pages, Value};

/// Sorting rendered rows means holding them.
const MAX_SORTED_ROWS: u64 = 500_000;

/// The rows that a query found: first the rendered ones, then the held ones.
#[derive(Debug, Default)]
pub struct Hits {
    pages: Option<Arc<Pages>>,
    rendered: Vec<Range<u64>>,
    held: Vec<Arc<Record>>,
}

impl Hits {
    pub fn len(&self) -> u64 {
        self.rendered_len() + self.held.len() as u64
    }

    fn rendered_len(&self) -> u64 {
        self.rendered.iter().map(|rows| rows.end - rows.start).sum()
    }

    /// The size of the rendered pages, if the result starts with some.
    pub fn page_rows(&self) -> Option<u64> {
        let pages = self.pages.as_ref().filter(|_| !self.rendered.is_empty());
        pages.map(|pages| pages.page_rows)
    }

    pub fn slice(&self, wanted: Range<u64>) -> Self {
        let mut start = 0;
        let mut overlap = |length: u64| {
            let clamp = |position: u64| position.saturating_sub(start).min(length);
            let part = clamp(wanted.start)..clamp(wanted.end);
            start += length;
            part
        };
        let rendered = self.rendered.iter().filter_map(|rows| {
            let part = overlap(rows.end - rows.start);
            (!part.is_empty()).then(|| rows.start + part.start..rows.start + part.end)
        });
        let rendered = rendered.collect();
        let held = overlap(self.held.len() as u64);
        Self {
            pages: self.pages.clone(),
            rendered,
            held: self.held[held.start as usize..held.end as usize].to_vec(),
        }
    }

    /// Each record has at least its first `width` fields.
    pub fn records(&self, width: usize) -> impl Iterator<Item = Arc<Record>> {
        let rendered = self.pages.iter().flat_map(move |pages| {
            let rows = self.rendered.iter().cloned().flatten();
            rows.map(move |row| Arc::new(pages.partial_record(row, width)))
        });
        rendered.chain(self.held.iter().cloned())
    }

    /// The rendered file that holds these rows and no others.
    pub fn file(&self) -> Option<PathBuf> {
        match (&self.rendered[..], &self.held[..]) {
            ([rows], []) => self.pages.as_ref()?.file(rows),
            _ => None,
        }
    }

    /// Computes the rendered rows, or only the `ends` first and last of them.
    fn hold(&mut self, ends: Option<u64>) -> Answer<()> {
        let length = self.rendered_len();
        let head = ends.unwrap_or(length).min(length);
        let tail = head.max(length - head);
        if head > MAX_SORTED_ROWS {
            let message = "exceeded the rows that the stand-in sorts";
            return Err(Refusal::bad("OPERATION_TOO_LARGE", message));
        }
        for part in [self.slice(0..head), self.slice(tail..length)] {
            self.held.extend(part.records(usize::MAX));
        }
        self.rendered.clear();
        Ok(())
    }
}

impl Query<'_> {
    /// `all` is `queryAll`: it adds the recycle bin and the archive.
    pub fn run(&self, all: bool) -> Answer<Hits> {
        let rows = self.table.rows.values();
        let found = rows.filter(|record| record.is_visible(all) && self.filter.matches(record));
        let mut hits = Hits {
            pages: self.table.pages.clone(),
            rendered: self.rendered_rows(),
            held: found.cloned().collect(),
        };
        let start = self.offset.unwrap_or(0);
        let end = self.limit.map(|limit| start.saturating_add(limit));
        let ordered = self.order.iter().all(|key| key.field < ORDERED_FIELDS);
        if self.order.is_empty() {
            // Salesforce promises no order, so a client must not come to rely on one.
            hits.held.sort_by_cached_key(|record| scramble(record.id()));
        } else if !ordered || !hits.held.is_empty() || self.order.iter().any(|key| key.descending) {
            // One more than the limit, since two rendered rows share each stamp.
            hits.hold(end.filter(|_| ordered).map(|end| end.saturating_add(1)))?;
            hits.held.sort_by(|a, b| self.compare(a, b));
        }
        Ok(hits.slice(start..end.unwrap_or(u64::MAX)))
    }

    pub fn aggregate(&self, hits: &Hits, function: Aggregate, field: usize) -> Answer<Value> {
        if (function, field) == (Aggregate::Count, 0) {
            return Ok(Value::Int(hits.len() as i64));
        }
        let mut hits = hits.slice(0..u64::MAX);
        hits.hold((function != Aggregate::Count && field < ORDERED_FIELDS).then_some(1))?;
        let kind = self.table.object.all_fields[field].kind;
        let values = hits.held.iter().map(|record| &record.values[field]);
        let values = values.filter(|value| **value != Value::Null);
        let found = match function {
            Aggregate::Count => return Ok(Value::Int(values.count() as i64)),
            Aggregate::Min => values.min_by(|a, b| a.compare(b, kind)),
            Aggregate::Max => values.max_by(|a, b| a.compare(b, kind)),
        };
        Ok(found.cloned().unwrap_or(Value::Null))
    }

    fn compare(&self, a: &Record, b: &Record) -> Ordering {
        let by = |key: &SortKey| {
            let (a, b) = (&a.values[key.field], &b.values[key.field]);
            let order = a.compare(b, self.table.object.all_fields[key.field].kind);
            let reversed = match (a, b) {
                (Value::Null, _) | (_, Value::Null) => key.nulls_last,
                _ => key.descending,
            };
            if reversed { order.reverse() } else { order }
        };
        let mut orders = self.order.iter().map(by);
        let decisive = orders.find(|order| order.is_ne());
        decisive.unwrap_or_else(|| scramble(a.id()).cmp(&scramble(b.id())))
    }

    /// Halves the rendered rows until the filter says the same of a whole part.
    fn rendered_rows(&self) -> Vec<Range<u64>> {
        let Some(pages) = self.table.pages.as_ref().filter(|pages| pages.rows > 0) else {
            return Vec::new();
        };
        let mut found: Vec<Range<u64>> = Vec::new();
        let mut keep = |rows: Range<u64>| match found.last_mut() {
            Some(last) if last.end == rows.start => last.end = rows.end,
            _ => found.extend((!rows.is_empty()).then_some(rows)),
        };
        let mut parts: Vec<_> = std::iter::once(0..pages.rows).collect();
        while let Some(Range { start, end }) = parts.pop() {
            let first = pages.partial_record(start, ORDERED_FIELDS);
            let last = pages.partial_record(end - 1, ORDERED_FIELDS);
            let alone = || (end - start == 1).then(|| self.filter.matches(&pages.record(start)));
            match self.filter.matches_between(&first, &last).or_else(alone) {
                Some(true) => {
                    let mut from = start;
                    for &gap in self.table.superseded.range(start..end) {
                        keep(from..gap);
                        from = gap + 1;
                    }
                    keep(from..end);
                }
                Some(false) => {}
                None => parts.extend([start.midpoint(end)..end, start..start.midpoint(end)]),
            }
        }
        found
    }
}

fn scramble(id: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    id.hash(&mut hasher);
    hasher.finish()
}
