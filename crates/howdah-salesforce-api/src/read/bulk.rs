//! Bulk API 2.0 query jobs, from their creation to the list of their results.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use howdah_core::Error;
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::{Reader, Step, download::BulkPage};
use crate::{
    ApiError, ApiResult, ApiVersion, Cause, Client, Filter,
    client::Call,
    error::{TOO_LARGE, one_line},
};

const SHORTEST_POLL: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 60 * 60);
/// Salesforce has already retried a job that it reports as failed, so one more is enough.
const JOB_ATTEMPTS: u32 = 2;
/// What a failed job says when REST would have worked, in lower case.
const REFUSALS: [&str; 6] = [
    "invalidentity",
    "featurenotenabled",
    "limit_exceeded",
    "not supported in bulk",
    "not supported by the bulk",
    "not support query",
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JobInfo {
    id: String,
    state: String,
    number_records_processed: Option<u64>,
    error_message: Option<String>,
}

/// Salesforce documents one spelling of these names and sends the other.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listing {
    #[serde(alias = "resultChunks")]
    result_pages: Option<Vec<Listed>>,
    #[serde(alias = "nextRecordsUrl")]
    next_record_url: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    #[serde(alias = "resultLink")]
    result_url: Option<String>,
}

/// Whether REST may deliver what Bulk would not. If the query itself is at fault, REST says so too.
pub(super) fn is_refusal(error: &ApiError) -> bool {
    match error.cause {
        Cause::Refused { .. } => !error.is_too_large(),
        Cause::UnknownField | Cause::UnknownObject | Cause::NotReadable => true,
        Cause::Quota | Cause::DoesNotFit { .. } | Cause::Other => false,
    }
}

/// Runs the query to its end on the server, and returns its result pages as tasks.
pub(super) fn run_job(reader: &Reader, filter: &Filter) -> ApiResult<Step> {
    let client = &reader.client;
    let body = json!({"operation": reader.scope.operation(), "query": reader.soql(filter)?});
    let create = Call::with_body(Method::POST, client.path("jobs/query"), body);
    let mut attempt = 1;
    loop {
        let id = client.json::<JobInfo>(&create)?.id;
        let path = client.path(&format!("jobs/query/{id}"));
        let job = wait(client, &path)?;
        if job.state == "JobComplete" {
            let rows = job.number_records_processed;
            let links = match rows {
                // Only the job's count can show that a listing is whole.
                Some(1..) => listed_links(client, &path)?,
                _ => None,
            };
            return Ok(Step {
                next: BulkPage::all_of(id, &path, rows, links),
                announced: rows,
                block: None,
            });
        }
        let error = failure(&job);
        if !error.is_transient() || attempt == JOB_ATTEMPTS {
            return Err(error);
        }
        attempt += 1;
    }
}

fn wait(client: &Client, path: &str) -> ApiResult<JobInfo> {
    let started = Instant::now();
    let error = loop {
        match client.json::<JobInfo>(&Call::get(path)) {
            Ok(job) if matches!(&*job.state, "JobComplete" | "Failed" | "Aborted") => {
                return Ok(job);
            }
            Ok(job) if started.elapsed() > LONGEST_WAIT => {
                let message = format!("Bulk job {} is still {} after a day", job.id, job.state);
                break Error::retryable(message).into();
            }
            // Each poll costs a call, so they thin out: waiting overshoots by a quarter at most.
            Ok(_) => {
                let pause = (started.elapsed() / 4).max(SHORTEST_POLL);
                std::thread::sleep(pause.min(client.retry().longest_pause));
            }
            Err(error) => break error,
        }
    };
    // Nobody will fetch the results. If this fails too, the job merely runs to its end.
    let abort = Call::with_body(Method::PATCH, path.into(), json!({"state": "Aborted"}));
    let _ = client.send(&abort);
    Err(error)
}

fn failure(job: &JobInfo) -> ApiError {
    let reason = job.error_message.as_deref().unwrap_or("no reason given");
    let lower_case = reason.to_lowercase();
    let code = TOO_LARGE
        .into_iter()
        .chain(["INVALID_FIELD"])
        .find(|code| reason.contains(code))
        .or(lower_case.contains("timed out").then_some(TOO_LARGE[0]))
        .or(REFUSALS
            .into_iter()
            .find(|words| lower_case.contains(words)));
    let error = match code {
        Some(code) => ApiError::refusal(400, code, reason),
        None if job.state == "Aborted" => Error::failed("somebody aborted it").into(),
        None => Error::retryable(one_line(reason)).into(),
    };
    error.context(format_args!("Bulk job {}", job.id))
}

/// The links to all result pages, or `None` if they must be found by following locators.
fn listed_links(client: &Client, job_path: &str) -> ApiResult<Option<Vec<String>>> {
    if client.api_version() < ApiVersion::FIRST_RESULT_PAGES {
        return Ok(None);
    }
    // Links are relative to the version's root, despite their leading slash.
    let resolve = |link: String| match link.strip_prefix('/') {
        Some(resource) if !resource.starts_with("services/") => client.path(resource),
        _ => link,
    };
    let mut links = Vec::new();
    let mut seen = HashSet::new();
    let mut next = Some(format!("{job_path}/resultPages"));
    while let Some(link) = next {
        let listing: Listing = match client.json(&Call::get(link)) {
            Err(error) if is_refusal(&error) => return Ok(None),
            outcome => outcome?,
        };
        let pages = listing.result_pages.unwrap_or_default();
        let is_empty = pages.is_empty();
        for page in pages {
            match page.result_url.map(resolve) {
                Some(link) if seen.insert(link.clone()) => links.push(link),
                _ => return Ok(None),
            }
        }
        next = listing
            .next_record_url
            .filter(|link| !link.is_empty())
            .map(resolve);
        if is_empty && (next.is_some() || links.is_empty()) {
            return Ok(None);
        }
    }
    Ok(Some(links))
}
