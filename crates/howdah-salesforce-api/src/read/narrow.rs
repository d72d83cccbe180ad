//! Halving a query that Salesforce finds too large.

use serde::Deserialize;

use super::{Reader, rest};
use crate::{
    ApiResult, Filter, IdRange, StampRange, id,
    soql::{ceiling, floor, instant},
};

/// Two filters that together match what `filter` does, or `None` if it cannot be cut.
pub(super) fn halve(reader: &Reader, filter: &Filter) -> ApiResult<Option<[Filter; 2]>> {
    if let Some(ids) = &filter.ids {
        let (first, second) = ids.split_at(ids.len() / 2);
        return Ok((!first.is_empty()).then(|| [first, second].map(|ids| filter.with_ids(ids))));
    }
    match by_stamp(reader, filter) {
        None if reader.layout.id.is_some() => by_id(reader, filter),
        halves => Ok(halves),
    }
}

/// Only for a window with a start. Without one, Ids are the better cut: no edit moves a row
/// from one half to the other.
fn by_stamp(reader: &Reader, filter: &Filter) -> Option<[Filter; 2]> {
    let range = filter.stamps.as_ref()?;
    let now = reader.client.server_time();
    let from = floor(range.from?, 1);
    let until = ceiling(range.until.map_or(now, |until| until.min(now)), 1);
    let middle = Some((until - from >= 2).then(|| instant(from.midpoint(until)))?);
    let halves = [(range.from, middle), (middle, range.until)];
    Some(halves.map(|(from, until)| Filter {
        stamps: Some(StampRange {
            field: range.field.clone(),
            from,
            until,
        }),
        ..filter.clone()
    }))
}

fn by_id(reader: &Reader, filter: &Filter) -> ApiResult<Option<[Filter; 2]>> {
    let range = filter.id_range.clone().unwrap_or_default();
    let ends = (
        end_id(reader, &range, "ASC")?,
        end_id(reader, &range, "DESC")?,
    );
    let (Some(low), Some(high)) = ends else {
        return Ok(None);
    };
    Ok(id::midpoint(&low, &high).map(|middle| {
        let halves = [
            (range.from, Some(middle.clone())),
            (Some(middle), range.until),
        ];
        halves.map(|(from, until)| Filter {
            id_range: Some(IdRange { from, until }),
            ..filter.clone()
        })
    }))
}

/// Asks by Id alone, which the primary index answers at once.
fn end_id(reader: &Reader, range: &IdRange, direction: &str) -> ApiResult<Option<String>> {
    #[derive(Deserialize)]
    struct Page {
        records: Vec<Record>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Record {
        id: String,
    }
    let filter = Filter {
        id_range: Some(range.clone()),
        ..Filter::default()
    };
    let soql = filter.query("Id", &reader.object.name)?;
    let soql = format!("{soql} ORDER BY Id {direction} LIMIT 1");
    let call = rest::query_call(&reader.client, reader.scope, &soql);
    let mut page: Page = reader.client.json(&call)?;
    Ok(page.records.pop().map(|record| record.id))
}
