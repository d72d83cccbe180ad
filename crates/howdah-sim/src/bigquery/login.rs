//! Google's token endpoint, for one service account and one user.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jsonwebtoken::{Algorithm, DecodingKey, crypto};
use serde_json::{Value as Json, json};

use super::{
    Service,
    refusal::{Outcome, Refusal},
};
use crate::http::{Call, Reply};

const ACCOUNT: &str = "agent@sim.iam.example.com";
const REFRESH_TOKEN: &str = "sim-refresh-token";
/// Google's own client names this audience wherever it sends its assertion.
const GOOGLE_AUDIENCE: &str = "https://oauth2.googleapis.com/token";
const SCOPES: [&str; 2] = [
    "https://www.googleapis.com/auth/bigquery",
    "https://www.googleapis.com/auth/cloud-platform",
];

pub(super) fn key(url: &str) -> Json {
    json!({
        "type": "service_account",
        "client_email": ACCOUNT,
        "private_key": include_str!("../../keys/test-only-private.pem"),
        "token_uri": format!("{url}/token"),
    })
}

impl Service {
    /// Answers at `/token`, and at the path of Compute Engine's metadata server.
    pub(super) fn log_in(&mut self, call: &Call) -> Reply {
        let form = |name| call.form(name).unwrap_or_default();
        let is_known = match form("grant_type").as_str() {
            _ if call.path() != "/token" => call.header("metadata-flavor") == Some("Google"),
            "urn:ietf:params:oauth:grant-type:jwt-bearer" => {
                self.verify(&form("assertion")) == Some(true)
            }
            "refresh_token" => form("refresh_token") == REFRESH_TOKEN,
            _ => false,
        };
        if !is_known {
            let description = "Invalid JWT Signature, account or scope.";
            return Reply::json(
                400,
                json!({"error": "invalid_grant", "error_description": description}),
            );
        }
        let token = format!("sim-token-{}", self.next_serial());
        self.tokens.insert(token.clone());
        Reply::json(
            200,
            json!({"access_token": token, "expires_in": 3599, "token_type": "Bearer"}),
        )
    }

    fn verify(&self, assertion: &str) -> Option<bool> {
        let key =
            DecodingKey::from_rsa_pem(include_bytes!("../../keys/test-only-public.pem")).ok()?;
        let (signed, signature) = assertion.rsplit_once('.')?;
        let claims = URL_SAFE_NO_PAD.decode(signed.split_once('.')?.1).ok()?;
        let claims: Json = serde_json::from_slice(&claims).ok()?;
        let (issued, expires) = (claims["iat"].as_i64()?, claims["exp"].as_i64()?);
        Some(
            crypto::verify(signature, signed.as_bytes(), &key, Algorithm::RS256).ok()?
                && claims["iss"] == ACCOUNT
                && (claims["aud"] == GOOGLE_AUDIENCE
                    || claims["aud"] == format!("{}/token", self.url))
                && claims["scope"]
                    .as_str()?
                    .split(' ')
                    .any(|it| SCOPES.contains(&it))
                && (issued - 60..expires).contains(&jiff::Timestamp::now().as_second())
                && expires - issued <= 3600,
        )
    }

    pub(super) fn authorize(&self, header: Option<&str>) -> Outcome<()> {
        let token = header.and_then(|header| header.strip_prefix("Bearer "));
        if !self.requires_login || token.is_some_and(|token| self.tokens.contains(token)) {
            return Ok(());
        }
        Err(Refusal::new(
            401,
            "authError",
            "Request had invalid authentication credentials.",
        ))
    }
}
