//! What every request goes through: size limit, faults, session, version, quota and log.

mod bulk;
mod catalogue;
mod composite;
mod oauth;
mod query;
mod replication;
mod route;
mod sessions;
mod soap;

use std::collections::HashMap;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimePrinter;
use serde::de::DeserializeOwned;

pub use route::{Request, Route};

use super::faults::{Effect, Script};
use super::refusal::{Answer, Refusal};
use super::table::Table;
use super::{Org, soql};
use crate::http::{Call, Reply};
use route::Target;
use sessions::Sessions;

/// The most bytes in a request's URI and headers together.
const MAX_HEAD_BYTES: usize = 16_384;
const USER_ID: &str = "0055g0000000001AAA";

type Hook = Box<dyn FnOnce(&mut Org) + Send>;

/// The server's state, apart from the org's data.
#[derive(Default)]
pub struct Service {
    url: String,
    pub sessions: Sessions,
    pub faults: Script,
    pub hooks: Vec<(Route, Hook)>,
    pub log: Vec<Request>,
    pub pages_from_disk: u64,
    pub pages_computed: u64,
    cursors: HashMap<String, query::Cursor>,
    jobs: HashMap<String, bulk::Job>,
    /// Numbers cursors and jobs.
    issued: u64,
}

/// One request, on its way through a handler.
struct Exchange<'a> {
    service: &'a mut Service,
    org: &'a mut Org,
    call: &'a Call,
    target: Target<'a>,
    effect: Option<Effect>,
}

impl Service {
    pub fn new(url: &str) -> Self {
        Self {
            url: url.to_owned(),
            ..Self::default()
        }
    }

    pub fn handle(&mut self, org: &mut Org, call: &Call) -> Reply {
        let mut reply = self.exchange(org, call, false);
        reply.delay += org.settings.latency;
        let now = Timestamp::from_second(org.now()).unwrap_or_default();
        let date = DateTimePrinter::new().timestamp_to_rfc9110_string(&now);
        reply.header("date", date.unwrap_or_default())
    }

    /// A `nested` request is part of a composite one, which has been admitted already.
    fn exchange(&mut self, org: &mut Org, call: &Call, nested: bool) -> Reply {
        let target = Target::of(call);
        let mut request = self.entry(call, &target);
        let due = self
            .hooks
            .extract_if(.., |hook| hook.0.covers(target.route));
        due.for_each(|(_, change)| change(org));
        org.refresh_identity();

        let effect = self.faults.strike(&request);
        let used_before = org.settings.api_used;
        let mut exchange = Exchange {
            service: self,
            org,
            call,
            target,
            effect: effect.clone(),
        };
        let mut reply = exchange.answer(nested).unwrap_or_else(Reply::from);
        match effect {
            Some(Effect::CutBody) => reply.cut = true,
            Some(Effect::Delay(delay)) => reply.delay += delay,
            _ => {}
        }
        request.status = reply.status;
        request.metered = org.settings.api_used > used_before;
        if request.metered {
            let (used, max) = (org.settings.api_used, org.settings.api_max);
            reply = reply.header("sforce-limit-info", format!("api-usage={used}/{max}"));
        }
        self.log.push(request);
        reply
    }

    fn entry(&self, call: &Call, target: &Target) -> Request {
        let soql = match target.route {
            Route::Query => call.parameter("q"),
            Route::QueryMore => {
                let cursor = target.segment(1).split('-').next().unwrap_or_default();
                self.cursors.get(cursor).map(|cursor| cursor.soql.clone())
            }
            Route::BulkCreate => serde_json::from_slice::<serde_json::Value>(&call.body)
                .ok()
                .and_then(|job| Some(job["query"].as_str()?.to_owned())),
            _ => self.jobs.get(target.segment(2)).map(|job| job.soql.clone()),
        };
        let object = match (target.segment(0), target.segment(1)) {
            ("sobjects", name) if !name.is_empty() => Some(name.to_owned()),
            _ => soql.as_deref().and_then(soql::object_of),
        };
        Request {
            route: target.route,
            method: call.method.clone(),
            path: call.target.clone(),
            object,
            soql,
            status: 0,
            metered: false,
        }
    }

    fn issue_id(&mut self, prefix: &str) -> String {
        self.issued += 1;
        super::id::make(prefix, self.issued)
    }
}

impl Exchange<'_> {
    fn answer(&mut self, nested: bool) -> Answer {
        if let Some(status) = oversized(self.call).filter(|_| !nested) {
            return Ok(html_error(status));
        }
        match &self.effect {
            Some(Effect::Status(status)) => return Ok(html_error(*status)),
            Some(Effect::Error {
                status,
                code,
                message,
            }) => {
                return match self.target.route {
                    Route::Token => Ok(oauth::error(*status, code, message)),
                    Route::SoapLogin => Ok(soap::fault(code, message)),
                    _ => Err(Refusal::new(*status, code, message)),
                };
            }
            Some(Effect::Quota) => return Err(Refusal::over_limit("TotalRequests")),
            Some(Effect::Concurrency) => {
                return Err(Refusal::over_limit("ConcurrentPerOrgLongTxn"));
            }
            Some(Effect::ExpireSession) => self.service.sessions.expire_all(),
            _ => {}
        }
        if let Some(version) = self.target.version {
            self.check_version(version)?;
            if !nested {
                self.admit()?;
            }
        }
        match self.target.route {
            Route::SoapLogin => Ok(self.soap_login()),
            Route::Token => Ok(self.token()),
            Route::Identity => Ok(self.identity()),
            Route::Versions => Ok(self.versions()),
            Route::Limits => Ok(self.limits()),
            Route::DescribeGlobal => Ok(self.describe_global()),
            Route::Describe => self.describe(),
            Route::Query => self.query(),
            Route::QueryMore => self.query_more(),
            Route::Composite if !nested => self.composite(),
            Route::Blob => self.blob(),
            Route::Updated => self.updated(),
            Route::Deleted => self.deleted(),
            _ if nested || self.version() < bulk::FIRST_VERSION => Err(Refusal::not_found()),
            Route::BulkCreate => self.create_job(),
            Route::BulkStatus => self.job_status(),
            Route::BulkResults => self.job_results(),
            Route::BulkResultPages => self.job_result_pages(),
            Route::BulkAbort => self.abort_job(),
            Route::BulkDelete => self.delete_job(),
            Route::Composite | Route::Any | Route::Unknown => Err(Refusal::not_found()),
        }
    }

    fn check_version(&self, version: u32) -> Answer<()> {
        if version < self.org.settings.min_version {
            let message = "The requested resource has been retired or removed.";
            return Err(Refusal::new(410, "GONE", message));
        }
        if version > self.org.settings.max_version {
            return Err(Refusal::not_found());
        }
        Ok(())
    }

    fn admit(&mut self) -> Answer<()> {
        if !self.has_session() {
            return Err(Refusal::invalid_session());
        }
        let settings = &mut self.org.settings;
        if settings.api_used >= settings.api_max {
            return Err(Refusal::over_limit("TotalRequests"));
        }
        settings.api_used += 1;
        Ok(())
    }

    fn has_session(&mut self) -> bool {
        let lifetime = self.org.settings.session_calls;
        let header = self.call.header("authorization");
        match header.and_then(|header| header.split_once(' ')) {
            Some(("Bearer" | "OAuth", token)) => self.service.sessions.spend(token, lifetime),
            _ => false,
        }
    }

    fn version(&self) -> u32 {
        self.target.version.unwrap_or_default()
    }

    /// The table that `/sobjects/NAME/...` names.
    fn table(&self) -> Answer<&Table> {
        let table = self.org.table(self.target.segment(1));
        table.map_err(|_| Refusal::not_found())
    }

    fn json_body<T: DeserializeOwned>(&self) -> Answer<T> {
        if !self.call.has_content_type("application/json") {
            let message = "The MediaType is not supported by this resource";
            return Err(Refusal::new(415, "UNSUPPORTED_MEDIA_TYPE", message));
        }
        serde_json::from_slice(&self.call.body)
            .map_err(|cause| Refusal::bad("JSON_PARSER_ERROR", cause.to_string()))
    }

    /// A row count as the reply states it.
    fn stated(&self, count: u64) -> u64 {
        match self.effect {
            Some(Effect::WrongCount(error)) => count.saturating_add_signed(error),
            _ => count,
        }
    }

    /// How many of a page's rows the reply holds.
    fn delivered(&self, count: u64) -> u64 {
        count.saturating_sub((self.effect == Some(Effect::ShortPage)).into())
    }
}

fn oversized(call: &Call) -> Option<u16> {
    let headers = call.headers.iter();
    let header_bytes: usize = headers
        .map(|(name, value)| name.as_str().len() + value.len() + ": \r\n".len())
        .sum();
    match call.target.len() {
        uri if uri > MAX_HEAD_BYTES => Some(414),
        uri if uri + header_bytes > MAX_HEAD_BYTES => Some(431),
        _ => None,
    }
}

fn html_error(status: u16) -> Reply {
    let page = format!("<html><body><h1>Bad Message {status}</h1></body></html>");
    Reply::text(status, "text/html;charset=iso-8859-1", page)
}
