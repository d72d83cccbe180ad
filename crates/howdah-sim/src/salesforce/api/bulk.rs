//! Bulk API 2.0 query jobs. A job reads its rows when it is created.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::query::as_sent;
use super::{Exchange, USER_ID};
use crate::http::{Body, Reply};
use crate::salesforce::csv::Dialect;
use crate::salesforce::refusal::{Answer, Refusal};
use crate::salesforce::soql::{Hits, Query, Selection};
use crate::salesforce::value::{DAY, rest_time};
use crate::salesforce::{Effect, Kind, ResultPages};

pub const FIRST_VERSION: u32 = 47;
const SELECT_ORDER_VERSION: u32 = 50;
const RESULT_PAGES_VERSION: u32 = 58;
const LINKS_PER_REPLY: u64 = 5;
const RESULT_LIFETIME: i64 = 7 * DAY;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Order {
    operation: String,
    query: String,
    content_type: Option<String>,
    column_delimiter: Option<String>,
    line_ending: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    InProgress,
    JobComplete,
    Failed,
    Aborted,
}

struct Column {
    name: String,
    kind: Kind,
    index: usize,
}

pub struct Job {
    pub soql: String,
    /// The reply to its creation.
    info: Json,
    version: u32,
    created_at: i64,
    polls_left: u32,
    outcome: State,
    dialect: Dialect,
    columns: Arc<[Column]>,
    /// Whether its columns are those of a rendered page.
    is_whole_row: bool,
    hits: Hits,
    chunk_rows: u64,
}

impl Job {
    fn state(&self) -> State {
        match self.polls_left {
            0 => self.outcome,
            _ => State::InProgress,
        }
    }
}

fn api_error(message: impl Into<String>) -> Refusal {
    Refusal::bad("API_ERROR", message)
}

fn locator(row: u64) -> String {
    URL_SAFE_NO_PAD.encode(row.to_string())
}

impl Exchange<'_> {
    pub(super) fn create_job(&mut self) -> Answer {
        let order: Order = self.json_body()?;
        let delimiter = order.column_delimiter.as_deref().unwrap_or("COMMA");
        let line_ending = order.line_ending.as_deref().unwrap_or("LF");
        let is_query = matches!(order.operation.as_str(), "query" | "queryAll");
        let is_csv = order.content_type.as_ref().is_none_or(|kind| kind == "CSV");
        let dialect = dialect(delimiter, line_ending).filter(|_| is_query && is_csv);
        let dialect = dialect.ok_or_else(|| {
            let message = "Invalid operation, contentType, columnDelimiter or lineEnding";
            Refusal::bad("INVALIDJOB", message)
        })?;
        let settings = &self.org.settings;
        if settings.bulk_jobs_used >= settings.bulk_jobs_max {
            let message = "Max bulk v2 query jobs per 24 hrs has been reached";
            return Err(Refusal::bad("LIMIT_EXCEEDED", message));
        }
        let query = Query::parse(self.org, &order.query)?;
        let mut columns = columns(&query)?;
        if self.version() < SELECT_ORDER_VERSION {
            columns.sort_by(|a, b| a.name.cmp(&b.name));
        }
        let hits = query.run(order.operation == "queryAll")?;

        let (id, now) = (self.service.issue_id("750"), self.org.now());
        let mut info = json!({
            "id": id,
            "operation": order.operation,
            "object": query.table.object.name,
            "createdById": USER_ID,
            "createdDate": rest_time(now),
            "systemModstamp": rest_time(now),
            "state": "UploadComplete",
            "concurrencyMode": "Parallel",
            "contentType": "CSV",
            "apiVersion": f64::from(self.version()),
            "lineEnding": line_ending,
            "columnDelimiter": delimiter,
        });
        let reply = Reply::json(200, &info);
        let mut outcome = State::JobComplete;
        if let Some(Effect::FailJob(message)) = &self.effect {
            info["errorMessage"] = message.as_str().into();
            outcome = State::Failed;
        }
        let indexes = columns.iter().map(|column| column.index);
        let chunk_rows = settings.bulk_chunk_rows.max(1) as u64;
        let job = Job {
            soql: order.query,
            info,
            version: self.version(),
            created_at: now,
            polls_left: settings.bulk_polls,
            outcome,
            dialect,
            is_whole_row: indexes.eq(0..query.table.object.all_fields.len()),
            columns: columns.into(),
            chunk_rows: hits.page_rows().unwrap_or(chunk_rows),
            hits,
        };
        self.service.jobs.insert(id, job);
        self.org.settings.bulk_jobs_used += 1;
        Ok(reply)
    }

    pub(super) fn job_status(&mut self) -> Answer {
        let job = self.job()?;
        let (state, mut info) = (job.state(), job.info.clone());
        let processed = match state {
            State::JobComplete => self.stated(job.hits.len()),
            _ => 0,
        };
        info["state"] = format!("{state:?}").into();
        info["jobType"] = "V2Query".into();
        info["numberRecordsProcessed"] = processed.into();
        let job = self.job_mut()?;
        job.polls_left = job.polls_left.saturating_sub(1);
        Ok(Reply::json(200, info))
    }

    pub(super) fn abort_job(&mut self) -> Answer {
        let is_abort = self.json_body::<Json>()?["state"] == "Aborted";
        if !is_abort || self.job()?.state() != State::InProgress {
            let message = "Only a job in progress can be changed, and only to Aborted";
            return Err(Refusal::bad("INVALIDJOBSTATE", message));
        }
        let job = self.job_mut()?;
        (job.polls_left, job.outcome) = (0, State::Aborted);
        self.job_status()
    }

    pub(super) fn delete_job(&mut self) -> Answer {
        if self.job()?.state() == State::InProgress {
            return Err(api_error("The job is not terminated"));
        }
        self.service.jobs.remove(self.target.segment(2));
        Ok(Reply::json(204, ""))
    }

    pub(super) fn job_results(&mut self) -> Answer {
        let job = self.finished_job()?;
        let (start, total) = (self.located_row(job)?, job.hits.len());
        let rest_of_chunk = job.chunk_rows - start % job.chunk_rows;
        let wanted = match self.call.parameter("maxRecords").map(|text| text.parse()) {
            None | Some(Ok(0)) => rest_of_chunk,
            // A larger page runs on into the next chunk, except over rendered files.
            Some(Ok(rows)) if job.hits.page_rows().is_some() => rest_of_chunk.min(rows),
            Some(Ok(rows)) => rows,
            Some(Err(_)) => return Err(api_error("maxRecords must be a whole number")),
        };
        let end = total.min(start.saturating_add(wanted));
        let hits = job.hits.slice(start..start + self.delivered(end - start));

        let ints_as_doubles = self.org.settings.whole_numbers_as_doubles;
        let is_as_rendered = job.is_whole_row && job.dialect == Dialect::DEFAULT;
        let (dialect, columns) = (job.dialect, Arc::clone(&job.columns));
        let body = match hits.file() {
            Some(path) if is_as_rendered && !ints_as_doubles && self.call.accepts_gzip() => {
                self.service.pages_from_disk += 1;
                Body::GzipFile(path)
            }
            _ => {
                self.service.pages_computed += 1;
                let render = move || render(&hits, &columns, dialect, ints_as_doubles);
                Body::Deferred(Box::new(render))
            }
        };
        let next = (end < total).then(|| locator(end));
        // No charset, as from Salesforce, though the text is UTF-8.
        Ok(Reply::new(200, "text/csv", body)
            .header("sforce-locator", next.as_deref().unwrap_or("null"))
            .header("sforce-numberofrecords", self.stated(end - start)))
    }

    pub(super) fn job_result_pages(&self) -> Answer {
        let version = self.version();
        let (prefix, list, link, more) = match self.org.settings.result_pages {
            _ if version < RESULT_PAGES_VERSION => return Err(Refusal::not_found()),
            ResultPages::Absent => return Err(Refusal::not_found()),
            ResultPages::Live => (
                String::new(),
                "resultChunks",
                "resultLink",
                "nextRecordsUrl",
            ),
            ResultPages::Documented => {
                let prefix = format!("/services/data/v{version}.0");
                (prefix, "resultPages", "resultUrl", "nextRecordUrl")
            }
        };
        let job = self.finished_job()?;
        let id = self.target.segment(2);
        let url = |name, row| format!("{prefix}/jobs/query/{id}/{name}?locator={}", locator(row));
        // An empty result still has one page, of just the header.
        let (start, total) = (self.located_row(job)?, job.hits.len().max(1));
        let end = total.min(start + LINKS_PER_REPLY * job.chunk_rows);
        let starts = (start..end).step_by(job.chunk_rows as usize);
        let body = json!({
            list: starts.map(|row| json!({link: url("results", row)})).collect::<Json>(),
            more: (end < total).then(|| url("resultPages", end)),
            "done": end == total,
        });
        Ok(Reply::json(200, body))
    }

    fn job(&self) -> Answer<&Job> {
        let job = self.service.jobs.get(self.target.segment(2));
        job.filter(|job| self.org.now() - job.created_at <= RESULT_LIFETIME)
            .ok_or_else(Refusal::not_found)
    }

    fn job_mut(&mut self) -> Answer<&mut Job> {
        let job = self.service.jobs.get_mut(self.target.segment(2));
        job.ok_or_else(Refusal::not_found)
    }

    fn finished_job(&self) -> Answer<&Job> {
        let job = self.job()?;
        if job.version != self.version() {
            let message = format!("The job was created with API version {}.0", job.version);
            return Err(Refusal::new(409, "API_ERROR", message));
        }
        match job.state() {
            State::JobComplete => Ok(job),
            state => Err(api_error(format!("The job is {state:?}, with no results"))),
        }
    }

    fn located_row(&self, job: &Job) -> Answer<u64> {
        let Some(locator) = self.call.parameter("locator").filter(|l| !l.is_empty()) else {
            return Ok(0);
        };
        let digits = URL_SAFE_NO_PAD.decode(&locator).unwrap_or_default();
        let row = String::from_utf8_lossy(&digits).parse().ok();
        row.filter(|&row| row <= job.hits.len())
            .ok_or_else(|| api_error(format!("Invalid locator: {locator}")))
    }
}

fn dialect(delimiter: &str, line_ending: &str) -> Option<Dialect> {
    Some(Dialect {
        delimiter: match delimiter {
            "BACKQUOTE" => '`',
            "CARET" => '^',
            "COMMA" => ',',
            "PIPE" => '|',
            "SEMICOLON" => ';',
            "TAB" => '\t',
            _ => return None,
        },
        line_ending: match line_ending {
            "LF" => "\n",
            "CRLF" => "\r\n",
            _ => return None,
        },
    })
}

fn columns(query: &Query) -> Answer<Vec<Column>> {
    let object = &query.table.object;
    if !object.bulk {
        let message = format!("Entity '{}' is not supported by the Bulk API.", object.name);
        return Err(Refusal::bad("INVALIDENTITY", message));
    }
    let (Selection::Fields(fields), None) = (&query.selection, query.offset) else {
        let message = "Aggregate Relationships and OFFSET not supported in Bulk Query";
        return Err(api_error(message));
    };
    let column = |&index: &usize| {
        let field = &object.all_fields[index];
        match field.kind {
            Kind::Address | Kind::Location | Kind::Json => Err(api_error(
                "Selecting compound data not supported in Bulk Query",
            )),
            Kind::Base64 => Err(api_error(
                "Blob field not supported in Bulk V2 Query with CSV content type",
            )),
            kind => Ok(Column {
                name: field.name.clone(),
                kind,
                index,
            }),
        }
    };
    fields.iter().map(column).collect()
}

fn render(hits: &Hits, columns: &[Column], dialect: Dialect, ints_as_doubles: bool) -> Vec<u8> {
    let mut text = dialect.header(columns.iter().map(|column| column.name.as_str()));
    let width = columns.iter().map(|column| column.index + 1).max();
    for record in hits.records(width.unwrap_or_default()) {
        let value =
            |column: &Column| as_sent(&record.values[column.index], column.kind, ints_as_doubles);
        dialect.write_line(&mut text, columns.iter().map(value));
    }
    text.into_bytes()
}
