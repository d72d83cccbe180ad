//! Scripted failures.

use std::time::Duration;

use serde::Deserialize;

use super::{Request, Route};

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// This status with an HTML body, as from a load balancer.
    Status(u16),
    Error {
        status: u16,
        code: String,
        message: String,
    },
    /// The call takes effect, and the connection drops halfway through the reply.
    CutBody,
    /// The page lacks its last row, though the counts include it.
    ShortPage,
    /// Added to the row count that the reply states.
    WrongCount(i64),
    ExpireSession,
    /// The daily limit, which is not worth retrying.
    Quota,
    /// The limit on long requests at once, which is.
    Concurrency,
    /// The Bulk job that this call creates fails with this message.
    FailJob(String),
    Delay(Duration),
}

impl Effect {
    pub fn error(status: u16, code: &str, message: &str) -> Self {
        Self::Error {
            status,
            code: code.to_owned(),
            message: message.to_owned(),
        }
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fault {
    route: Route,
    effect: Effect,
    #[serde(default)]
    after: usize,
    #[serde(default = "once")]
    times: usize,
    matching: Option<String>,
}

fn once() -> usize {
    1
}

impl Fault {
    /// Strikes the next request on this route, once.
    pub fn on(route: Route, effect: Effect) -> Self {
        Self {
            route,
            effect,
            after: 0,
            times: once(),
            matching: None,
        }
    }

    /// Lets this many requests pass first.
    pub fn after(mut self, requests: usize) -> Self {
        self.after = requests;
        self
    }

    pub fn times(mut self, times: usize) -> Self {
        self.times = times;
        self
    }

    /// Only requests whose path, object or SOQL holds this text.
    pub fn matching(mut self, text: &str) -> Self {
        self.matching = Some(text.to_owned());
        self
    }

    fn applies_to(&self, request: &Request) -> bool {
        let mentions = |wanted: &String| {
            let texts = request.object.iter().chain(&request.soql);
            let mut texts = texts.chain([&request.path]);
            texts.any(|text| text.contains(wanted))
        };
        self.route.covers(request.route) && self.matching.as_ref().is_none_or(mentions)
    }
}

#[derive(Debug, Default)]
pub struct Script(pub Vec<Fault>);

impl Script {
    /// The effect of the first fault that is due. The others that are due wait their turn.
    pub fn strike(&mut self, request: &Request) -> Option<Effect> {
        let mut effect = None;
        for fault in self.0.iter_mut().filter(|fault| fault.applies_to(request)) {
            if fault.after > 0 {
                fault.after -= 1;
            } else if effect.is_none() && fault.times > 0 {
                fault.times -= 1;
                effect = Some(fault.effect.clone());
            }
        }
        self.0.retain(|fault| fault.times > 0);
        effect
    }
}
