//! The OAuth token endpoint and the identity URLs.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use jiff::Timestamp;
use jsonwebtoken::{Algorithm, DecodingKey, crypto};
use serde_json::{Value as Json, json};

use super::{Exchange, USER_ID};
use crate::http::Reply;
use crate::salesforce::{CLIENT_ID, CLIENT_SECRET, PASSWORD, USERNAME};

const JWT_BEARER: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
const CLOCK_SKEW_SECONDS: i64 = 180;
const LOGIN_HOSTS: [&str; 2] = [
    "https://login.salesforce.com",
    "https://test.salesforce.com",
];

/// `error` and `error_description`.
type Denial = (&'static str, &'static str);

const UNSUPPORTED: Denial = ("unsupported_grant_type", "grant type not supported");
const UNKNOWN_CLIENT: Denial = ("invalid_client_id", "client identifier invalid");

pub fn error(status: u16, code: &str, description: &str) -> Reply {
    let body = json!({"error": code, "error_description": description});
    Reply::json(status, body)
}

fn require(holds: bool, denial: Denial) -> Result<(), Denial> {
    if holds { Ok(()) } else { Err(denial) }
}

impl Exchange<'_> {
    pub(super) fn token(&mut self) -> Reply {
        let grant = self.call.form("grant_type").unwrap_or_default();
        if let Err((code, description)) = self.check_grant(&grant) {
            return error(400, code, description);
        }
        let (url, sessions) = (&self.service.url, &mut self.service.sessions);
        let mut reply = json!({
            "access_token": sessions.open(&self.org.id),
            "instance_url": url,
            "id": format!("{url}/id/{}/{USER_ID}", self.org.id),
            "token_type": "Bearer",
            "scope": "api",
            "issued_at": (self.org.now() * 1000).to_string(),
        });
        if grant == "refresh_token" && self.org.settings.rotate_refresh_tokens {
            reply["refresh_token"] = sessions.refresh_token().into();
        }
        Reply::json(200, reply)
    }

    fn check_grant(&mut self, grant: &str) -> Result<(), Denial> {
        let call = self.call;
        let form = |name| call.form(name).unwrap_or_default();
        let is_form = call.has_content_type("application/x-www-form-urlencoded");
        require(is_form, UNSUPPORTED)?;
        match grant {
            "client_credentials" => self.check_client(true),
            "password" if self.org.settings.password_grant => {
                self.check_client(true)?;
                let known = form("username") == USERNAME && form("password") == PASSWORD;
                require(known, ("invalid_grant", "authentication failure"))
            }
            "refresh_token" => {
                self.check_client(false)?;
                let rotate = self.org.settings.rotate_refresh_tokens;
                let valid = self.service.sessions.redeem(&form("refresh_token"), rotate);
                require(valid, ("invalid_grant", "expired access/refresh token"))
            }
            JWT_BEARER => self.check_assertion(&form("assertion")),
            _ => Err(UNSUPPORTED),
        }
    }

    fn check_client(&self, needs_secret: bool) -> Result<(), Denial> {
        let basic = || {
            let encoded = self.call.header("authorization")?.strip_prefix("Basic ")?;
            let pair = String::from_utf8(STANDARD.decode(encoded).ok()?).ok()?;
            let (id, secret) = pair.split_once(':')?;
            Some((Some(id.to_owned()), Some(secret.to_owned())))
        };
        let in_form = || (self.call.form("client_id"), self.call.form("client_secret"));
        let (id, secret) = basic().unwrap_or_else(in_form);
        require(id.as_deref() == Some(CLIENT_ID), UNKNOWN_CLIENT)?;
        let known = secret.map_or(!needs_secret, |secret| secret == CLIENT_SECRET);
        require(known, ("invalid_client", "invalid client credentials"))
    }

    /// Expiry goes by the machine's clock, so that a test which moves the org's can still log in.
    fn check_assertion(&self, assertion: &str) -> Result<(), Denial> {
        const INVALID: Denial = ("invalid_grant", "invalid assertion");
        let pem = self.org.settings.jwt_public_key.as_ref().ok_or(INVALID)?;
        let key = DecodingKey::from_rsa_pem(pem.as_bytes()).map_err(|_| INVALID)?;
        let (signed, signature) = assertion.rsplit_once('.').ok_or(INVALID)?;
        let verified = crypto::verify(signature, signed.as_bytes(), &key, Algorithm::RS256);
        require(verified.unwrap_or(false), INVALID)?;
        let (header, claims) = signed.split_once('.').ok_or(INVALID)?;
        let decode = |part| {
            let json = URL_SAFE_NO_PAD.decode(part).map_err(|_| INVALID)?;
            serde_json::from_slice::<Json>(&json).map_err(|_| INVALID)
        };
        require(decode(header)?["alg"] == "RS256", INVALID)?;

        let claims = decode(claims)?;
        let audiences = [self.service.url.as_str(), LOGIN_HOSTS[0], LOGIN_HOSTS[1]];
        let is_for_us = audiences.iter().any(|audience| claims["aud"] == *audience);
        require(is_for_us, ("invalid_grant", "audience is invalid"))?;
        // Salesforce also takes the time as a string, and simple-salesforce sends it so.
        let expiry = &claims["exp"];
        let expiry = expiry.as_i64().or_else(|| expiry.as_str()?.parse().ok());
        let is_fresh = expiry > Some(Timestamp::now().as_second() - CLOCK_SKEW_SECONDS);
        require(is_fresh, ("invalid_grant", "expired authorization code"))?;
        require(claims["iss"] == CLIENT_ID, UNKNOWN_CLIENT)?;
        let unapproved = ("invalid_grant", "user hasn't approved this consumer");
        require(claims["sub"] == USERNAME, unapproved)
    }

    pub(super) fn identity(&mut self) -> Reply {
        if !self.has_session() {
            return Reply::text(403, "text/plain", "Bad_OAuth_Token");
        }
        let identity = json!({
            "organization_id": self.org.id,
            "user_id": USER_ID,
            "username": USERNAME,
            "preferred_username": USERNAME,
        });
        Reply::json(200, identity)
    }
}
