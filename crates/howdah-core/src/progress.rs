//! Progress bars and notes on standard error.

use std::{fmt, io::Write, sync::Arc, time::Duration};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use parking_lot::Mutex;

/// Where a job tells the user how it is going. The default shows nothing.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    terminal: Option<MultiProgress>,
    notes: Arc<Mutex<Vec<String>>>,
}

/// What a [`Meter`] counts.
#[derive(Clone, Copy, Debug)]
pub enum Unit {
    Bytes,
    /// A plural noun, such as `rows`.
    Items(&'static str),
}

impl Progress {
    /// Notes always go to standard error; bars are drawn only when it is a terminal.
    pub fn on_stderr() -> Self {
        Self {
            terminal: Some(MultiProgress::new()),
            notes: Arc::default(),
        }
    }

    /// Starts a bar, which disappears when the meter is dropped.
    pub fn meter(&self, label: impl fmt::Display, unit: Unit, total: Option<u64>) -> Meter {
        let Some(terminal) = self
            .terminal
            .as_ref()
            .filter(|terminal| !terminal.is_hidden())
        else {
            return Meter(ProgressBar::hidden());
        };
        let amount = match (unit, total) {
            (Unit::Bytes, Some(_)) => "{wide_bar} {decimal_bytes}/{decimal_total_bytes}".to_owned(),
            (Unit::Bytes, None) => "{decimal_bytes}".to_owned(),
            (Unit::Items(noun), Some(_)) => {
                format!("{{wide_bar}} {{human_pos}}/{{human_len}} {noun}")
            }
            (Unit::Items(noun), None) => format!("{{human_pos}} {noun}"),
        };
        let style =
            ProgressStyle::with_template(&format!("{{spinner}} {{prefix}} {amount} {{elapsed}}"))
                .unwrap_or_else(|_| ProgressStyle::default_spinner());
        let bar = total.map_or_else(ProgressBar::no_length, ProgressBar::new);
        let bar = terminal
            .add(bar)
            .with_style(style)
            .with_prefix(label.to_string());
        bar.enable_steady_tick(Duration::from_millis(200));
        Meter(bar)
    }

    /// Tells the user something that they should know but that does not stop the job.
    pub fn note(&self, message: impl fmt::Display) {
        if let Some(terminal) = &self.terminal {
            // A closed standard error is no reason to stop moving data.
            let _ = terminal.suspend(|| writeln!(std::io::stderr(), "{message}"));
        }
        self.notes.lock().push(message.to_string());
    }

    /// Every note so far, for the `--json` result.
    pub fn notes(&self) -> Vec<String> {
        self.notes.lock().clone()
    }
}

/// One running count.
#[derive(Debug)]
pub struct Meter(ProgressBar);

impl Meter {
    pub fn add(&self, amount: u64) {
        self.0.inc(amount);
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

/// A size as people read it, such as `1.5 MB`.
pub fn human_bytes(bytes: u64) -> String {
    bytesize::ByteSize(bytes).display().si().to_string()
}
