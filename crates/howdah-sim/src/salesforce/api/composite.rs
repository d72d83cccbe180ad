//! `POST /composite`: several requests in one body, where the limit on a URI does not apply.

use serde::Deserialize;

use super::route::Target;
use super::{Exchange, Route};
use crate::http::{Body, Call, Reply};
use crate::salesforce::refusal::{Answer, Refusal};
use crate::salesforce::value::quote;

const FIRST_VERSION: u32 = 38;
const MAX_PARTS: usize = 25;
const MAX_QUERIES: usize = 5;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Composite {
    composite_request: Vec<Part>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Part {
    method: String,
    url: String,
    reference_id: String,
}

impl Exchange<'_> {
    pub(super) fn composite(&mut self) -> Answer {
        if self.version() < FIRST_VERSION {
            return Err(Refusal::not_found());
        }
        let parts = self.json_body::<Composite>()?.composite_request;
        let calls = parts.iter().map(|part| Call {
            method: part.method.clone(),
            target: part.url.clone(),
            headers: Default::default(),
            body: Default::default(),
        });
        let calls: Vec<_> = calls.collect();
        check(&calls)?;

        let mut whole = Reply::json(200, "");
        let mut results = Vec::new();
        for (part, call) in parts.iter().zip(&calls) {
            let reply = self.service.exchange(self.org, call, true);
            let is_json = reply.headers.iter().any(|(_, text)| text.contains("json"));
            // What is not JSON came from in front of the API, and so hits the whole request.
            let (Body::Bytes(body), true) = (&reply.body, is_json) else {
                return Ok(reply);
            };
            if reply.status == 401 {
                return Ok(reply);
            }
            results.push(format!(
                r#"{{"body":{},"httpHeaders":{{}},"httpStatusCode":{},"referenceId":{}}}"#,
                String::from_utf8_lossy(body),
                reply.status,
                quote(&part.reference_id),
            ));
            whole.cut |= reply.cut;
            whole.delay += reply.delay;
        }
        let body = format!(r#"{{"compositeResponse":[{}]}}"#, results.join(","));
        whole.body = Body::Bytes(body.into_bytes());
        Ok(whole)
    }
}

fn check(calls: &[Call]) -> Answer<()> {
    let targets: Vec<_> = calls.iter().map(Target::of).collect();
    let is_query = |target: &&Target| matches!(target.route, Route::Query | Route::QueryMore);
    if calls.len() > MAX_PARTS || targets.iter().filter(is_query).count() > MAX_QUERIES {
        let message = format!("At most {MAX_PARTS} operations, {MAX_QUERIES} of them queries");
        return Err(Refusal::bad("LIMIT_EXCEEDED", message));
    }
    let is_unfit = |target: &Target| target.version.is_none() || target.route == Route::Blob;
    if targets.iter().any(is_unfit) {
        let message = "A subrequest's URL is not supported in a composite request";
        return Err(Refusal::bad("INVALID_INPUT", message));
    }
    Ok(())
}
