//! What an administrator, an edition or a release would decide, and the one user's credentials.

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub const USERNAME: &str = "ada@example.com";
pub const PASSWORD: &str = "sim-password";
pub const CLIENT_ID: &str = "sim-client";
pub const CLIENT_SECRET: &str = "sim-secret";
/// The first refresh token. `Sim::refresh_token` gives the current one.
pub const REFRESH_TOKEN: &str = "sim-refresh-token";
/// Made for this stand-in, and trusted by nothing else.
pub const JWT_PRIVATE_KEY: &str = include_str!("../../keys/test-only-private.pem");
const JWT_PUBLIC_KEY: &str = include_str!("../../keys/test-only-public.pem");

/// How a Bulk job's `resultPages` resource is spelled.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ResultPages {
    /// `resultChunks[].resultLink`, as orgs answer.
    Live,
    /// `resultPages[].resultUrl`, as the manual says.
    Documented,
    Absent,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub soap_login: bool,
    pub password_grant: bool,
    pub rotate_refresh_tokens: bool,
    /// The key that JWT assertions are checked against, as PEM. `None` refuses them all.
    pub jwt_public_key: Option<String>,
    /// A session expires after this many calls.
    pub session_calls: Option<u64>,
    pub min_version: u32,
    pub max_version: u32,
    pub rest_page_rows: usize,
    pub bulk_chunk_rows: usize,
    /// How many polls find a Bulk job still in progress.
    pub bulk_polls: u32,
    pub result_pages: ResultPages,
    /// The most Ids in one reply of `updated` or `deleted`.
    pub id_limit: usize,
    pub api_used: u64,
    pub api_max: u64,
    pub bulk_jobs_used: u64,
    pub bulk_jobs_max: u64,
    /// Added to every reply.
    pub latency: Duration,
    /// Send `47.0` in int fields.
    pub whole_numbers_as_doubles: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            soap_login: true,
            password_grant: true,
            rotate_refresh_tokens: false,
            jwt_public_key: Some(JWT_PUBLIC_KEY.to_owned()),
            session_calls: None,
            min_version: 31,
            max_version: 68,
            rest_page_rows: 2000,
            bulk_chunk_rows: 50_000,
            bulk_polls: 0,
            result_pages: ResultPages::Live,
            id_limit: 600_000,
            api_used: 0,
            api_max: 1_000_000,
            bulk_jobs_used: 0,
            bulk_jobs_max: 10_000,
            latency: Duration::ZERO,
            whole_numbers_as_doubles: false,
        }
    }
}
