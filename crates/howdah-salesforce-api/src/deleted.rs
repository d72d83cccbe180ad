//! The delete log, which also lists records that never pass through the recycle bin.

use jiff::Timestamp;
use serde::Deserialize;

use crate::{
    ApiResult, Client,
    client::Call,
    soql::{api_name, ceiling, floor, instant},
};

/// The log ignores seconds.
const MINUTE: i64 = 60;
/// Salesforce keeps the log for 15 days, and may answer for an older start without saying so.
const REACH: i64 = 15 * 24 * 60 * MINUTE;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Deletion {
    pub id: String,
    #[serde(rename = "deletedDate")]
    pub at: Timestamp,
}

/// How much of a window the log covered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeleteLog {
    /// If false, deletions may be missing, and only comparing Ids will find them.
    pub complete: bool,
    pub earliest_available: Option<Timestamp>,
    /// No transaction that is still open began before this, so it is the safe next start.
    pub latest_covered: Option<Timestamp>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Window {
    deleted_records: Vec<Deletion>,
    earliest_date_available: Option<Timestamp>,
    latest_date_covered: Option<Timestamp>,
}

impl Client {
    /// Reports the deletions from `start` to `end`, both rounded outwards to whole minutes.
    ///
    /// It costs one call, unless the window holds more than Salesforce lists at once.
    pub fn deleted(
        &self,
        object: &str,
        start: Timestamp,
        end: Timestamp,
        mut each: impl FnMut(Deletion),
    ) -> ApiResult<DeleteLog> {
        let resource = self.path(&format!("sobjects/{}/deleted/", api_name(object)?));
        let reach = ceiling(self.server_time(), MINUTE) - REACH;
        let last = ceiling(end, MINUTE).max(reach + MINUTE);
        let first = floor(start, MINUTE).clamp(reach, last - MINUTE);
        let mut log = DeleteLog {
            complete: start.as_second() >= reach,
            earliest_available: None,
            latest_covered: None,
        };
        // A stack, with the earliest window on top.
        let mut windows = vec![(first, last)];
        while let Some((from, until)) = windows.pop() {
            let link = format!("{resource}?start={}&end={}", instant(from), instant(until));
            let middle = from + (until - from) / MINUTE / 2 * MINUTE;
            match self.json::<Window>(&Call::get(link)) {
                Ok(window) => {
                    // Two neighbouring windows may both list a deletion on their border.
                    let is_ours =
                        |deletion: &Deletion| until == last || deletion.at.as_second() < until;
                    let deletions = window.deleted_records.into_iter();
                    deletions.filter(is_ours).for_each(&mut each);
                    log.earliest_available = window.earliest_date_available;
                    log.latest_covered = window.latest_date_covered;
                    log.complete &= log.earliest_available.is_none_or(|since| since <= start);
                }
                Err(error) if error.has_code(&["EXCEEDED_ID_LIMIT"]) || error.is_too_large() => {
                    if middle > from {
                        windows.extend([(middle, until), (from, middle)]);
                    } else {
                        log.complete = false;
                    }
                }
                Err(error) if error.has_code(&["INVALID_REPLICATION_DATE"]) => {
                    log.complete = false;
                    // The last minute alone still tells how far the log is covered.
                    if until == last && middle > from {
                        windows.push((last - MINUTE, last));
                    }
                }
                Err(error) => return Err(error.context(format_args!("{object}'s delete log"))),
            }
        }
        Ok(log)
    }
}
