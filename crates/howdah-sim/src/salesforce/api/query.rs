//! `query`, `queryAll`, their further pages, and the blobs that they link to.

use std::borrow::Cow;
use std::fmt::Write;
use std::sync::Arc;

use super::Exchange;
use crate::http::{Body, Reply};
use crate::salesforce::refusal::{Answer, Refusal};
use crate::salesforce::soql::{Aggregate, Hits, Query, Selection};
use crate::salesforce::table::Record;
use crate::salesforce::value::{DAY, quote};
use crate::salesforce::{Field, Kind, Object, Value};

const CURSOR_LIFETIME: i64 = 2 * DAY;

/// As in Salesforce, it fixes which rows match; each page reads their values afresh.
#[derive(Clone)]
pub struct Cursor {
    pub soql: String,
    all: bool,
    hits: Arc<Hits>,
    opened_at: i64,
}

/// The value as it is sent, which for a whole number may be `47.0`.
pub fn as_sent(value: &Value, kind: Kind, ints_as_doubles: bool) -> Cow<'_, Value> {
    match value {
        Value::Int(number) if ints_as_doubles && kind == Kind::Int => {
            Cow::Owned(Value::Double(*number as f64))
        }
        _ => Cow::Borrowed(value),
    }
}

fn page(total: u64, next: Option<String>, records: &str) -> Reply {
    let paging = match next {
        Some(url) => format!(r#""done":false,"nextRecordsUrl":"{url}""#),
        None => r#""done":true"#.to_owned(),
    };
    let body = format!(r#"{{"totalSize":{total},{paging},"records":[{records}]}}"#);
    Reply::json(200, body)
}

impl Exchange<'_> {
    pub(super) fn query(&mut self) -> Answer {
        let missing = || Refusal::malformed("A query string has to be specified");
        let soql = self.call.parameter("q").ok_or_else(missing)?;
        let all = self.target.segment(0) == "queryAll";
        let id = self.service.issue_id("0r8");
        let query = Query::parse(self.org, &soql)?;
        let hits = query.run(all)?;
        match &query.selection {
            Selection::Count => Ok(page(self.stated(hits.len()), None, "")),
            Selection::Aggregates(columns) => aggregates(&query, &hits, columns),
            Selection::Fields(fields) => {
                let cursor = Cursor {
                    soql,
                    all,
                    hits: Arc::new(hits),
                    opened_at: self.org.now(),
                };
                let reply = self.page_at(&query.table.object, fields, &cursor, &id, 0);
                if cursor.hits.len() > self.page_rows() {
                    self.service.cursors.insert(id, cursor);
                }
                Ok(reply)
            }
        }
    }

    pub(super) fn query_more(&mut self) -> Answer {
        let invalid = || Refusal::bad("INVALID_QUERY_LOCATOR", "invalid query locator");
        let (id, offset) = self.target.segment(1).split_once('-').ok_or_else(invalid)?;
        let cursor = self.service.cursors.get(id).ok_or_else(invalid)?;
        let offset: u64 = offset.parse().map_err(|_| invalid())?;
        if offset > cursor.hits.len() || self.org.now() - cursor.opened_at > CURSOR_LIFETIME {
            return Err(invalid());
        }
        let query = Query::parse(self.org, &cursor.soql)?;
        let Selection::Fields(fields) = &query.selection else {
            return Err(invalid());
        };
        Ok(self.page_at(&query.table.object, fields, cursor, id, offset))
    }

    fn page_rows(&self) -> u64 {
        let options = self.call.header("sforce-query-options");
        let asked = options.and_then(|text| text.strip_prefix("batchSize=")?.parse().ok());
        let asked = asked.map_or(u64::MAX, |rows: u64| rows.max(200));
        asked.min(self.org.settings.rest_page_rows.max(1) as u64)
    }

    fn page_at(
        &self,
        object: &Object,
        fields: &[usize],
        cursor: &Cursor,
        id: &str,
        offset: u64,
    ) -> Reply {
        let total = cursor.hits.len();
        let end = total.min(offset + self.page_rows());
        let hits = cursor
            .hits
            .slice(offset..offset + self.delivered(end - offset));
        let table = self.org.table(&object.name).ok();
        let current = hits.records(1).filter_map(|hit| table?.committed(hit.id()));
        let mut records = String::new();
        for record in current.filter(|record| record.is_visible(cursor.all)) {
            self.write_record(&mut records, object, fields, &record);
            records.push(',');
        }
        records.pop();
        let next = format!("/services/data/v{}.0/query/{id}-{end}", self.version());
        page(self.stated(total), (end < total).then_some(next), &records)
    }

    fn write_record(&self, out: &mut String, object: &Object, fields: &[usize], record: &Record) {
        let (version, name, id) = (self.version(), &object.name, record.id());
        let url = format!("/services/data/v{version}.0/sobjects/{name}/{id}");
        let _ = write!(out, r#"{{"attributes":{{"type":"{name}","url":"{url}"}}"#);
        for &index in fields {
            let field = &object.all_fields[index];
            out.push_str(",\"");
            out.push_str(&field.name);
            out.push_str("\":");
            match (field.kind, &record.values[index]) {
                (Kind::Address | Kind::Location, _) => write_compound(out, object, field, record),
                (Kind::Base64, Value::Bytes(_)) => drop(write!(out, "\"{url}/{}\"", field.name)),
                (Kind::Json, Value::Text(json)) => out.push_str(json),
                (kind, value) => {
                    as_sent(value, kind, self.org.settings.whole_numbers_as_doubles).write_json(out)
                }
            }
        }
        out.push('}');
    }

    pub(super) fn blob(&self) -> Answer {
        let table = self.table()?;
        let record = table.committed(self.target.segment(2));
        let record = record.filter(|record| record.shared && !record.deleted);
        let field = table.object.readable(self.target.segment(3));
        let value = record.zip(field).map(|(row, at)| row.values[at].clone());
        match value {
            Some(Value::Bytes(bytes)) => {
                let body = Body::Bytes(bytes);
                Ok(Reply::new(200, "application/octetstream", body))
            }
            _ => Err(Refusal::not_found()),
        }
    }
}

fn write_compound(out: &mut String, object: &Object, field: &Field, record: &Record) {
    let parts = field.components().into_iter().map(|(key, name)| {
        let value = object.readable(&name).map(|index| &record.values[index]);
        (key, value.unwrap_or(&Value::Null))
    });
    let parts: Vec<_> = parts.collect();
    if parts.iter().all(|(_, value)| **value == Value::Null) {
        return out.push_str("null");
    }
    for (position, (key, value)) in parts.into_iter().enumerate() {
        let _ = write!(out, "{}\"{key}\":", if position == 0 { '{' } else { ',' });
        value.write_json(out);
    }
    out.push('}');
}

fn aggregates(
    query: &Query,
    hits: &Hits,
    columns: &[(Aggregate, usize, Option<String>)],
) -> Answer {
    let mut record = String::from(r#"{"attributes":{"type":"AggregateResult"}"#);
    let mut unnamed = (0..).map(|number| format!("expr{number}"));
    for (function, field, alias) in columns {
        let name = alias.clone().or_else(|| unnamed.next()).unwrap_or_default();
        let _ = write!(record, ",{}:", quote(&name));
        let value = query.aggregate(hits, *function, *field)?;
        value.write_json(&mut record);
    }
    record.push('}');
    Ok(page(1, None, &record))
}
