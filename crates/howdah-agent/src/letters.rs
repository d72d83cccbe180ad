//! Dead letters: events that a sink gave up on, one JSON object a line, each with its reason.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use howdah_core::{Error, Result, ResultExt, Retry};
use serde::{Deserialize, Serialize};

use crate::{BatchBuilder, Disk, DiskFile, Event, channel::make_folders};

const VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Letter {
    version: u32,
    /// The same if a crash has an event written twice.
    pub id: String,
    time: jiff::Timestamp,
    /// Empty if the event names none.
    pub table: String,
    pub reason: String,
    headers: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body: Option<String>,
    /// For a body that is not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    body_base64: Option<String>,
}

impl Letter {
    pub fn new(id: String, table: String, reason: String, event: Event<'_>) -> Self {
        let body = str::from_utf8(event.body()).ok();
        Self {
            version: VERSION,
            id,
            time: jiff::Timestamp::now(),
            table,
            reason,
            headers: event.headers().map(|(k, v)| (k.into(), v.into())).collect(),
            body: body.map(str::to_owned),
            body_base64: body.is_none().then(|| STANDARD.encode(event.body())),
        }
    }

    pub fn parse(line: &str) -> Result<Self> {
        match serde_json::from_str(line).map_err(Error::bad_data)? {
            letter @ Self {
                version: VERSION, ..
            } => Ok(letter),
            Self { version, .. } => Err(Error::bad_data(format!("it has format {version}"))),
        }
    }

    pub fn push_to(&self, batch: &mut BatchBuilder) -> Result<()> {
        match (&self.body, &self.body_base64) {
            (Some(text), None) => batch.push(&self.headers, text),
            (None, Some(encoded)) => batch.push(
                &self.headers,
                STANDARD.decode(encoded).map_err(Error::bad_data)?,
            ),
            _ => return Err(Error::bad_data("it needs either body or bodyBase64")),
        }
        Ok(())
    }
}

/// Adds letters to the file at the absolute `path`, and syncs them.
pub(crate) fn append<'a>(
    disk: &dyn Disk,
    path: &Path,
    letters: impl Iterator<Item = &'a Letter>,
) -> Result<()> {
    let mut lines = Vec::new();
    for letter in letters {
        serde_json::to_writer(&mut lines, letter).map_err(Error::failed)?;
        lines.push(b'\n');
    }
    if lines.is_empty() {
        return Ok(());
    }
    let _lock = lock(disk, path)?;
    let write = || {
        // Opened each time, since a replay takes the file away.
        let file = disk.open(path, true)?;
        let size = file.size()?;
        let is_torn = size > 0 && file.read_at(size - 1, 1)? != b"\n";
        let written = file.write_at(size, [if is_torn { b"\n" } else { b"" }, &lines]);
        written.or_else(|error| file.truncate(size).and(Err(error)))?;
        file.sync()?;
        disk.sync_folder(folder_of(path))
    };
    write().context(path.display())
}

/// Keeps the agent and a replay from using the file at the same time.
pub(crate) fn lock(disk: &dyn Disk, path: &Path) -> Result<Arc<dyn DiskFile>> {
    let folder = folder_of(path);
    if !matches!(disk.list(folder), Ok(Some(names)) if !names.is_empty()) {
        make_folders(disk, folder)?;
    }
    let path = path.with_extension("lock");
    let file = disk.open(&path, true).context(path.display())?;
    let patience = Retry {
        attempts: 20,
        first_pause: Duration::from_millis(5),
        longest_pause: Duration::from_millis(500),
    };
    let locked = patience.run(|| match file.try_lock()? {
        true => Ok(()),
        false => Err(Error::retryable("another process holds it")),
    });
    locked.context(path.display()).map(|()| file)
}

/// A sink's dead-letter file in `folder`.
pub(crate) fn path(folder: &Path, sink: &str) -> Result<PathBuf> {
    std::path::absolute(folder.join(format!("{sink}.jsonl"))).context(folder.display())
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
