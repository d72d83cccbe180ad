//! An error, as REST and gRPC each spell it.

use serde_json::json;
use tonic::{Code, Status};

use crate::http::Reply;

pub(super) type Outcome<T> = Result<T, Refusal>;

#[derive(Debug)]
pub(super) struct Refusal {
    pub status: u16,
    pub reason: &'static str,
    pub message: String,
}

impl Refusal {
    pub fn new(status: u16, reason: &'static str, message: impl ToString) -> Self {
        let message = message.to_string();
        Self {
            status,
            reason,
            message,
        }
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self::new(400, "invalid", message)
    }

    pub fn not_found(kind: &str, name: &str) -> Self {
        Self::new(404, "notFound", format!("Not found: {kind} {name}"))
    }

    pub fn reply(&self) -> Reply {
        let Self {
            status,
            reason,
            message,
        } = self;
        let errors = [json!({"message": message, "domain": "global", "reason": reason})];
        Reply::json(
            *status,
            json!({"error": {"code": status, "message": message, "errors": errors}}),
        )
    }
}

impl From<Refusal> for Status {
    fn from(refusal: Refusal) -> Self {
        let code = match (refusal.status, refusal.reason) {
            (400, _) => Code::InvalidArgument,
            (401, _) => Code::Unauthenticated,
            (403, "accessDenied") => Code::PermissionDenied,
            (403, _) => Code::ResourceExhausted,
            (404, _) => Code::NotFound,
            (503, _) => Code::Unavailable,
            _ => Code::Internal,
        };
        Self::new(code, refusal.message)
    }
}
