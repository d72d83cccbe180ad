//! The stand-in over plain HTTP. interop/tests/test_stand_in.py tries it with a real client.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod auth;
mod bulk;
mod changes;
mod faults;
mod pages;
mod query;

use howdah_sim::salesforce::{Org, Sim};
use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder, Response};
use serde_json::{Value as Json, json};

/// 2026-01-01T00:00:00Z.
const NEW_YEAR: i64 = 1_767_225_600;

struct Api {
    sim: Sim,
    http: Client,
    token: String,
}

impl Api {
    fn demo() -> Self {
        Self::of(Org::demo(7))
    }

    fn of(mut org: Org) -> Self {
        org.set_time(NEW_YEAR);
        let sim = Sim::start(org).unwrap();
        let http = Client::builder().no_proxy().tls_built_in_root_certs(false);
        Self {
            token: sim.session(),
            http: http.build().unwrap(),
            sim,
        }
    }

    /// A path that does not start with `/services` is under version 60.
    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let is_whole = path.starts_with("/services");
        let version = if is_whole { "" } else { "/services/data/v60.0" };
        let url = format!("{}{version}{path}", self.sim.url());
        self.http.request(method, url).bearer_auth(&self.token)
    }

    fn get(&self, path: &str) -> Response {
        self.request(Method::GET, path).send().unwrap()
    }

    fn post(&self, path: &str, body: Json) -> Response {
        self.request(Method::POST, path).json(&body).send().unwrap()
    }

    fn soql(&self, resource: &str, soql: &str) -> Response {
        let request = self.request(Method::GET, resource).query(&[("q", soql)]);
        request.send().unwrap()
    }

    fn query(&self, soql: &str) -> Json {
        ok(self.soql("/query", soql))
    }

    fn create_job(&self, soql: &str) -> Response {
        self.post("/jobs/query", json!({"operation": "query", "query": soql}))
    }

    /// The job's path.
    fn job(&self, soql: &str) -> String {
        format!("/jobs/query/{}", text(&ok(self.create_job(soql))["id"]))
    }
}

#[track_caller]
fn ok(response: Response) -> Json {
    let (status, body) = (response.status(), response.text().unwrap());
    assert!(status.is_success(), "{status}: {body}");
    body.parse().unwrap()
}

/// The status and error code.
fn refusal(response: Response) -> String {
    let status = response.status().as_u16();
    let errors: Json = response.json().unwrap();
    format!("{status} {}", errors[0]["errorCode"].as_str().unwrap_or(""))
}

fn text(json: &Json) -> &str {
    json.as_str().unwrap()
}

fn header(response: &Response, name: &str) -> String {
    response.headers()[name].to_str().unwrap().to_owned()
}

fn column<'a>(page: &'a Json, field: &str) -> Vec<&'a str> {
    let records = page["records"].as_array().unwrap().iter();
    records.map(|r| r[field].as_str().unwrap_or("-")).collect()
}
