//! `updated` and `deleted`. Both ignore the seconds of their window.

use std::ops::Range;

use serde_json::{Value as Json, json};

use super::Exchange;
use crate::http::Reply;
use crate::salesforce::Value;
use crate::salesforce::refusal::{Answer, Refusal};
use crate::salesforce::value::{DAY, parse_instant, rest_time};

const UPDATED_REACH: i64 = 30 * DAY;
const DELETED_REACH: i64 = 15 * DAY;

fn whole_minute(seconds: i64) -> i64 {
    seconds - seconds.rem_euclid(60)
}

fn invalid_date(message: impl Into<String>) -> Refusal {
    Refusal::bad("INVALID_REPLICATION_DATE", message)
}

impl Exchange<'_> {
    pub(super) fn updated(&self) -> Answer {
        let stamp = self.replication_stamp()?;
        let window = self.window(whole_minute(self.org.now() - UPDATED_REACH))?;
        let rows = self.table()?.rows.values();
        let changed = rows.filter(|record| match record.values[stamp] {
            Value::DateTime(millis) => {
                record.is_visible(false) && window.contains(&(millis / 1000))
            }
            _ => false,
        });
        let body = json!({
            "ids": self.capped(changed.map(|record| record.id().into()))?,
            "latestDateCovered": self.latest_covered(&window),
        });
        Ok(Reply::json(200, body))
    }

    pub(super) fn deleted(&self) -> Answer {
        self.replication_stamp()?;
        let table = self.table()?;
        // Rounded up after a purge, which may have taken entries from within that minute.
        let after_purge = whole_minute(table.log_purged_at.max(0) + 60);
        let earliest = after_purge.max(whole_minute(self.org.now() - DELETED_REACH));
        let window = self.window(earliest)?;
        let entries = table.delete_log.iter();
        let entries = entries
            .filter(|(_, time)| window.contains(time))
            .map(|(id, time)| json!({"id": id, "deletedDate": rest_time(*time)}));
        let body = json!({
            "deletedRecords": self.capped(entries)?,
            "earliestDateAvailable": rest_time(earliest),
            "latestDateCovered": self.latest_covered(&window),
        });
        Ok(Reply::json(200, body))
    }

    fn replication_stamp(&self) -> Answer<usize> {
        let object = &self.table()?.object;
        object.replication_stamp().ok_or_else(|| {
            let message = format!("entity type {} is not replicable", object.name);
            Refusal::bad("INVALID_TYPE_FOR_OPERATION", message)
        })
    }

    fn window(&self, earliest: i64) -> Answer<Range<i64>> {
        let bound = |name: &str| {
            let text = self.call.parameter(name).unwrap_or_default();
            let unreadable = || invalid_date(format!("{name} is not a valid date: '{text}'"));
            let time = parse_instant(&text).ok_or_else(unreadable)?;
            Ok(whole_minute(time.as_second()))
        };
        let window = bound("start")?..bound("end")?;
        if window.is_empty() {
            let message = "startDate must be at least one minute before endDate";
            return Err(invalid_date(message));
        }
        if window.start < earliest {
            let message = format!("startDate cannot be before {}", rest_time(earliest));
            return Err(invalid_date(message));
        }
        Ok(window)
    }

    fn capped(&self, entries: impl Iterator<Item = Json>) -> Answer<Vec<Json>> {
        let limit = self.org.settings.id_limit;
        let entries: Vec<_> = entries.take(limit.saturating_add(1)).collect();
        if entries.len() > limit {
            let message = format!("ID limit exceeded: more than {limit} results");
            return Err(Refusal::bad("EXCEEDED_ID_LIMIT", message));
        }
        Ok(entries)
    }

    fn latest_covered(&self, window: &Range<i64>) -> String {
        rest_time(whole_minute(self.org.covered_until()).min(window.end))
    }
}
