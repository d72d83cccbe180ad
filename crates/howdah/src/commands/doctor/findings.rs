//! What the doctor found, for people and as JSON.

use std::fmt::Write;

use howdah_core::{Error, Result};
use serde::Serialize;

use crate::report::Report;

#[derive(Debug, Serialize)]
pub struct Findings {
    pub configuration: Vec<Section>,
    pub places: Vec<Section>,
}

/// One product's configuration, or the checks of one place.
#[derive(Debug, Serialize)]
pub struct Section {
    name: String,
    lines: Vec<Line>,
}

#[derive(Debug, Serialize)]
struct Line {
    label: &'static str,
    #[serde(flatten)]
    outcome: Outcome,
}

#[derive(Debug, Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
enum Outcome {
    Found { detail: String },
    Ok { detail: String },
    Skipped { detail: String },
    Failed { error: Error },
}

impl Section {
    pub fn new(name: impl ToString) -> Self {
        Self {
            name: name.to_string(),
            lines: Vec::new(),
        }
    }

    pub fn show(&mut self, label: &'static str, detail: impl ToString) {
        let detail = detail.to_string();
        self.push(label, Outcome::Found { detail });
    }

    pub fn skip(&mut self, label: &'static str, reason: impl ToString) {
        let detail = reason.to_string();
        self.push(label, Outcome::Skipped { detail });
    }

    /// Records a step, which gives a value and a few words on it. `remedy` is for a failure that
    /// has none of its own.
    pub fn check<T>(
        &mut self,
        label: &'static str,
        remedy: &str,
        step: impl FnOnce() -> Result<(T, String)>,
    ) -> Option<T> {
        let (value, detail) = self.expect(label, remedy, step())?;
        self.push(label, Outcome::Ok { detail });
        Some(value)
    }

    /// Like [`check`](Self::check), but a success gets no line.
    pub fn expect<T>(
        &mut self,
        label: &'static str,
        remedy: &str,
        outcome: Result<T>,
    ) -> Option<T> {
        let failed = |error: Error| {
            let error = match error.to_string() == error.message() {
                true => error.remedy(remedy),
                false => error,
            };
            self.push(label, Outcome::Failed { error });
        };
        outcome.map_err(failed).ok()
    }

    fn push(&mut self, label: &'static str, outcome: Outcome) {
        self.lines.push(Line { label, outcome });
    }
}

impl Findings {
    fn sections(&self) -> impl Iterator<Item = &Section> {
        self.configuration.iter().chain(&self.places)
    }
}

impl Report for Findings {
    fn text(&self) -> String {
        let mut text = String::new();
        for section in self.sections() {
            let _ = writeln!(text, "{}", section.name);
            for Line { label, outcome } in &section.lines {
                let said = match outcome {
                    Outcome::Found { detail } => detail.clone(),
                    Outcome::Ok { detail } => format!("ok: {detail}"),
                    Outcome::Skipped { detail } => format!("skipped: {detail}"),
                    Outcome::Failed { error } => format!("FAILED: {error}"),
                };
                let _ = writeln!(text, "  {label:<18}{said}");
            }
        }
        text
    }

    /// Its exit code is that of the first failure.
    fn failure(&self) -> Option<Error> {
        let lines = self.sections().flat_map(|section| &section.lines);
        let mut errors = lines.filter_map(|line| match &line.outcome {
            Outcome::Failed { error } => Some(error),
            _ => None,
        });
        let kind = errors.next()?.kind();
        Some(match errors.count() {
            0 => Error::new(kind, "1 check failed"),
            more => Error::new(kind, format!("{} checks failed", more + 1)),
        })
    }
}
