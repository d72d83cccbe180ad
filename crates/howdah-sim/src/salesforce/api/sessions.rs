//! Access tokens and the refresh token.

use std::collections::HashMap;

use crate::salesforce::REFRESH_TOKEN;

#[derive(Debug, Default)]
pub struct Sessions {
    /// Each valid token, with the calls that it has made.
    calls: HashMap<String, u64>,
    opened: u64,
    rotations: u64,
    revoked: bool,
}

impl Sessions {
    pub fn open(&mut self, org_id: &str) -> String {
        self.opened += 1;
        let org = org_id.get(..15).unwrap_or(org_id);
        let token = format!("{org}!sim.session_{}", self.opened);
        self.calls.insert(token.clone(), 0);
        token
    }

    pub fn expire_all(&mut self) {
        self.calls.clear();
    }

    /// Counts one call, and tells whether the token was still good for it.
    pub fn spend(&mut self, token: &str, lifetime: Option<u64>) -> bool {
        self.calls.get_mut(token).is_some_and(|calls| {
            *calls += 1;
            lifetime.is_none_or(|lifetime| *calls <= lifetime)
        })
    }

    pub fn refresh_token(&self) -> String {
        nth_refresh_token(self.rotations)
    }

    /// Presenting a token that has been rotated away revokes the whole grant.
    pub fn redeem(&mut self, token: &str, rotate: bool) -> bool {
        if (0..self.rotations).any(|spent| nth_refresh_token(spent) == token) {
            self.revoked = true;
            self.expire_all();
        }
        let valid = !self.revoked && token == self.refresh_token();
        self.rotations += u64::from(valid && rotate);
        valid
    }
}

fn nth_refresh_token(rotations: u64) -> String {
    match rotations {
        0 => REFRESH_TOKEN.to_owned(),
        _ => format!("{REFRESH_TOKEN}.{rotations}"),
    }
}
