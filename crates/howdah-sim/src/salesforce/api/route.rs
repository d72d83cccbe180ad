//! Which resource a request is for.

use serde::{Deserialize, Serialize};

use crate::http::Call;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    /// In a fault or a count, every route.
    Any,
    SoapLogin,
    Token,
    Identity,
    Versions,
    Limits,
    DescribeGlobal,
    Describe,
    /// `query` and `queryAll`.
    Query,
    QueryMore,
    Composite,
    Blob,
    Updated,
    Deleted,
    BulkCreate,
    BulkStatus,
    BulkResults,
    BulkResultPages,
    BulkAbort,
    BulkDelete,
    Unknown,
}

impl Route {
    pub(crate) fn covers(self, other: Self) -> bool {
        self == Self::Any || self == other
    }
}

/// An entry in the request log. The parts of a composite request have entries of their own.
#[derive(Debug, Clone, Serialize)]
pub struct Request {
    pub route: Route,
    pub method: String,
    /// With the query string.
    pub path: String,
    pub object: Option<String>,
    pub soql: Option<String>,
    pub status: u16,
    /// Whether it counted against the daily quota.
    pub metered: bool,
}

/// A request's path, taken apart.
pub struct Target<'a> {
    pub route: Route,
    /// Present under `/services/data/vNN.0`.
    pub version: Option<u32>,
    segments: Vec<&'a str>,
}

impl<'a> Target<'a> {
    pub fn of(call: &'a Call) -> Self {
        let path = call.path().trim_end_matches('/');
        let mut segments: Vec<_> = path.split('/').skip(1).collect();
        let version = match segments[..] {
            ["services", "data", version, ..] => version.strip_prefix('v').and_then(parse_version),
            _ => None,
        };
        let method = call.method.as_str();
        let route = if version.is_some() {
            segments.drain(..3);
            data_route(method, &segments)
        } else {
            match (method, &segments[..]) {
                ("POST", ["services", "Soap", "u" | "c", _, ..]) => Route::SoapLogin,
                ("POST", ["services", "oauth2", "token"]) => Route::Token,
                ("GET", ["services", "oauth2", "userinfo"] | ["id", _, _]) => Route::Identity,
                ("GET", ["services", "data"]) => Route::Versions,
                _ => Route::Unknown,
            }
        };
        Self {
            route,
            version,
            segments,
        }
    }

    /// A segment of the path, counted from after the version if there is one.
    pub fn segment(&self, position: usize) -> &'a str {
        self.segments.get(position).copied().unwrap_or_default()
    }
}

pub fn parse_version(text: &str) -> Option<u32> {
    text.strip_suffix(".0")?.parse().ok()
}

fn data_route(method: &str, segments: &[&str]) -> Route {
    match (method, segments) {
        ("GET", ["limits"]) => Route::Limits,
        ("GET", ["sobjects"]) => Route::DescribeGlobal,
        ("GET", ["sobjects", _, "describe"]) => Route::Describe,
        ("GET", ["sobjects", _, "updated"]) => Route::Updated,
        ("GET", ["sobjects", _, "deleted"]) => Route::Deleted,
        ("GET", ["sobjects", _, _, _]) => Route::Blob,
        ("GET", ["query" | "queryAll"]) => Route::Query,
        ("GET", ["query" | "queryAll", _]) => Route::QueryMore,
        ("POST", ["composite"]) => Route::Composite,
        ("POST", ["jobs", "query"]) => Route::BulkCreate,
        ("GET", ["jobs", "query", _]) => Route::BulkStatus,
        ("PATCH", ["jobs", "query", _]) => Route::BulkAbort,
        ("DELETE", ["jobs", "query", _]) => Route::BulkDelete,
        ("GET", ["jobs", "query", _, "results"]) => Route::BulkResults,
        ("GET", ["jobs", "query", _, "resultPages"]) => Route::BulkResultPages,
        _ => Route::Unknown,
    }
}
