//! Comparing a whole dataset with the org, which finds what no cursor and no log can.

use std::collections::HashSet;

use howdah_core::{Error, Result};
use howdah_salesforce_api::{ApiResult, Filter};

use super::{Feed, columns::Columns};
use crate::{
    Differences, Mode,
    dataset::Draft,
    rows::{
        ID,
        delta::{Delta, DeltaWriter},
        ledger::{Ledger, Side},
        select,
    },
};

/// By Id, 2,000 rows cost a call. Past this, or a twentieth of the object, reading it all is cheaper.
const MOST_FETCHED_BY_ID: u64 = 100_000;
const ALWAYS_FETCHED_BY_ID: u64 = 10_000;

/// What is compared, beside the Ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    Stamps,
    /// Stamps, and the columns that change without one.
    Formulas,
    Values,
}

pub enum Finding<'a> {
    /// The org has the row, and the dataset lacks it or has other values.
    Outdated(&'a str),
    /// Only the dataset has the row.
    Extra(&'a str),
}

pub struct Sweep<'a> {
    pub feed: &'a Feed<'a>,
    pub draft: &'a Draft<'a>,
    pub columns: &'a Columns,
    pub depth: Depth,
}

impl Sweep<'_> {
    /// The columns in which a difference is worth writing a row for.
    pub fn significant(&self) -> Vec<String> {
        let mut names = self.columns.fetched_names();
        if self.draft.mode() == Mode::Append && self.depth != Depth::Values {
            names.retain(|name| self.columns.tells_versions_apart(self.feed.object, name));
        }
        names
    }

    fn compared(&self) -> Vec<String> {
        let object = self.feed.object;
        // Where an edit need not move the cursor, only the values can show it.
        let all = self.depth == Depth::Values || !self.feed.has_exact_cursor();
        let changes_silently = |name: &String| {
            self.columns.unread.contains(name)
                || self.draft.mode() == Mode::Mirror && name == "IsArchived"
                || object.field(name).is_some_and(|field| field.calculated)
        };
        let mut names = self.significant();
        names.retain(|name| {
            let is_cursor = object
                .cursor()
                .is_some_and(|cursor| cursor.eq_ignore_ascii_case(name));
            name != ID
                && (all || is_cursor || self.depth == Depth::Formulas && changes_silently(name))
        });
        names
    }

    /// Compares the dataset, as `delta` will leave it, with the org. Also counts the Ids on both sides.
    pub fn compare(
        &self,
        delta: &Delta,
        mut found: impl FnMut(Finding) -> Result<()>,
    ) -> ApiResult<(Differences, u64)> {
        let (draft, stores) = (self.draft, &self.draft.context.stores);
        let compared = self.compared();
        let needed: HashSet<&str> = compared.iter().map(String::as_str).chain([ID]).collect();
        let read = self.feed.read(
            &select(&self.columns.fetched, |name| needed.contains(name)),
            Filter::default(),
        )?;
        let marks = read.expected_rows().unwrap_or(draft.rows()) + draft.rows() + delta.rows();
        let ledger = Ledger::new(&draft.scratch, marks, &draft.limits);
        let org_rows = self.feed.drain_into(read, |batch| {
            ledger.add_batch((Side::Listed, 0), batch, &compared, |_| (0, 0))
        })?;

        let _memory = draft
            .context
            .memory
            .reserve(draft.limits.join() + draft.scan_width().1);
        draft.mark(&ledger, &compared, None)?;
        ledger.add_delta(stores, delta, &compared)?;
        let (mut differences, mut shared) = (
            Differences {
                org_rows,
                ..Differences::default()
            },
            0,
        );
        ledger.join(stores, |group| {
            if group.on(Side::Listed).len() > 1 {
                return Err(Error::bad_data(format!(
                    "several of its rows have the Id {}, so it cannot be mirrored",
                    group.id
                ))
                .remedy("Leave it out"));
            }
            if draft.mode() == Mode::Mirror && group.on(Side::Stored).len() > 1 {
                differences.duplicated.add(group.id);
            }
            let listed = group.newest(Side::Listed);
            shared += u64::from(listed.is_some() && group.current().is_some());
            let stored = group.current().filter(|_| group.on(Side::Gone).is_empty());
            let (ids, finding) = match (listed, group.newest(Side::Fetched).or(stored)) {
                (Some(_), None) => (&mut differences.missing, Finding::Outdated(group.id)),
                (Some(theirs), Some(ours)) if theirs.fingerprint != ours.fingerprint => {
                    (&mut differences.different, Finding::Outdated(group.id))
                }
                (None, Some(_)) => (&mut differences.extra, Finding::Extra(group.id)),
                _ => return Ok(()),
            };
            ids.add(group.id);
            found(finding)
        })?;
        Ok((differences, shared))
    }

    /// Adds to the delta whatever makes the dataset equal to the org.
    pub fn catch_up(&self, delta: &DeltaWriter, now_millis: i64) -> ApiResult<CaughtUp> {
        let mut outdated = Vec::new();
        let (differences, shared_ids) = self.compare(&delta.delta()?, |finding| match finding {
            Finding::Extra(id) => delta.delete(id, now_millis),
            Finding::Outdated(id) => {
                outdated
                    .extend((outdated.len() < MOST_FETCHED_BY_ID as usize).then(|| id.to_owned()));
                Ok(())
            }
        })?;
        let count = differences.missing.count + differences.different.count;
        let by_id =
            count <= (differences.org_rows / 20).clamp(ALWAYS_FETCHED_BY_ID, MOST_FETCHED_BY_ID);
        let filter = Filter {
            ids: by_id.then_some(outdated),
            ..Filter::default()
        };
        Ok(CaughtUp {
            fetched: self.feed.fetch(&self.columns.fetched, filter, delta)?,
            shared_ids,
        })
    }

    /// Whether the org's quota has room for a sweep that could as well wait.
    pub fn is_affordable(&self) -> bool {
        // A Bulk job, and a call for each page of its results.
        let calls = 20 + self.draft.rows() / 20_000;
        self.feed
            .org
            .client
            .quota()
            .is_none_or(|quota| quota.remaining >= calls)
    }
}

pub struct CaughtUp {
    pub fetched: u64,
    /// How many Ids both the dataset and the org had.
    pub shared_ids: u64,
}
