//! salesforce2hadoop's state file: `Name,time` lines with no final newline.
//!
//! Each dataset's journal is the authority. This file follows it, so that the old tool and scripts
//! that read it keep working.

use std::time::Duration;

use howdah_core::{Error, Result, ResultExt, decode_text};
use howdah_job::Context;
use howdah_store::{Changes, Location, Origin};
use jiff::Timestamp;
use parking_lot::Mutex;

/// Runs hold the file's lock for a moment only, so this outlasts even a dead one's heartbeat.
const LOCK_WAIT: Duration = Duration::from_secs(180);

#[derive(Debug)]
pub struct StateFile {
    file: Location,
    /// Spares this run's own threads from polling for the lock.
    turn: Mutex<()>,
}

impl StateFile {
    pub fn new(file: Location) -> Self {
        Self {
            file,
            turn: Mutex::new(()),
        }
    }

    pub fn location(&self) -> &Location {
        &self.file
    }

    /// The time of the object's last import, if it has a line.
    pub fn time_of(&self, object: &str) -> Result<Option<Timestamp>> {
        let lines = self.lines()?;
        let Some(line) = lines.iter().find(|line| is_about(line, object)) else {
            return Ok(None);
        };
        let time = cells(line).nth(1).and_then(|time| time.parse().ok());
        time.map(Some).ok_or_else(|| {
            Error::bad_data(format!(
                "{}: `{line}` has no time with an offset",
                self.file
            ))
            .remedy("Write it like Account,2016-08-26T14:03:07Z, or remove the line")
        })
    }

    /// Sets one object's line, and leaves every other line as it is.
    pub fn record(&self, context: &Context, object: &str, time: Timestamp) -> Result<()> {
        let line = format!("{object},{time}");
        let _turn = self.turn.lock();
        let mut context = context.clone();
        context.lock_options.wait = context.lock_options.wait.max(LOCK_WAIT);
        let name = self.file.name();
        let mut lock = context.lock(&[self.file.parent().join(format!(".{name}.lock"))])?;

        let old = self.lines()?;
        let mut lines = old.clone();
        let place = lines.iter().position(|line| is_about(line, object));
        lines.retain(|line| !is_about(line, object));
        lines.insert(place.unwrap_or(lines.len()), line.clone());
        if lines != old {
            let staged = lock.places()[0].new_staged_file();
            staged.put(lines.join("\n").as_bytes())?;
            let mut changes = Changes::new(line);
            changes.replace(&staged, format!("../{name}"), Origin::Own);
            lock.commit(vec![changes])?;
        }
        lock.release()
    }

    /// The old tool fails on a blank line, so those are left out.
    fn lines(&self) -> Result<Vec<String>> {
        let content = self.file.read_if_exists()?.unwrap_or_default();
        let text = decode_text(&content).context(&self.file)?;
        let lines = text
            .split(['\n', '\r'])
            .filter(|line| !line.trim().is_empty());
        Ok(lines.map(str::to_owned).collect())
    }
}

/// The old tool writes commas, but the file may have been through a spreadsheet.
fn cells(line: &str) -> impl Iterator<Item = &str> {
    let cells = line.split([',', ';', '\t', '"']).map(str::trim);
    cells.filter(|cell| !cell.is_empty())
}

fn is_about(line: &str, object: &str) -> bool {
    cells(line)
        .next()
        .is_some_and(|name| name.eq_ignore_ascii_case(object))
}
