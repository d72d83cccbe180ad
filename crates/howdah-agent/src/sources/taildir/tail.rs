//! One followed file. Between reads it holds a position and no buffer.

use std::{
    fs::File,
    io::{self, ErrorKind, Read, Seek, SeekFrom},
    os::unix::fs::MetadataExt,
    path::PathBuf,
    time::{Duration, Instant, SystemTime},
};

use howdah_core::Result;

use super::{FileId, Seen, Shape};
use crate::{
    BatchBuilder, Context, Outlet,
    sources::{
        lines::{Lines, MAX_BATCH_BYTES, MAX_LINE_BYTES},
        positions::{Fingerprint, Position},
    },
};

/// The most that one turn reads from a file, so that positions are saved during a long catch-up.
const MAX_TURN_BYTES: u64 = 64 << 20;

/// A modification time in seconds and nanoseconds, and a size.
type Stamp = (i64, i64, u64);

pub(super) struct Tail {
    id: FileId,
    path: PathBuf,
    pub group: usize,
    position: u64,
    fingerprint: Option<Fingerprint>,
    created: Option<SystemTime>,
    file: Option<File>,
    seen: Stamp,
    /// How the file looked when it was last read to its end.
    finished: Option<Stamp>,
    has_left: bool,
    active_at: Instant,
}

enum Failure {
    File(io::Error),
    Channel(howdah_core::Error),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::File(error)
    }
}

impl Tail {
    pub fn new(
        id: FileId,
        file: Seen,
        group: usize,
        position: u64,
        fingerprint: Option<Fingerprint>,
    ) -> Self {
        let mut tail = Self {
            id,
            path: PathBuf::new(),
            group,
            position,
            fingerprint,
            created: None,
            file: None,
            seen: Stamp::default(),
            finished: None,
            has_left: false,
            active_at: Instant::now(),
        };
        tail.observe(Some(file));
        tail
    }

    /// Takes in what a scan found under this file's inode.
    pub fn observe(&mut self, seen: Option<Seen>) {
        let seen = seen.filter(|it| it.group.is_some() || it.could_be(self.created));
        let has_left = seen.as_ref().is_none_or(|it| it.group.is_none());
        if has_left && !self.has_left {
            self.active_at = Instant::now();
        }
        self.has_left = has_left;
        if let Some(Seen {
            path,
            metadata,
            group,
        }) = seen
        {
            (self.path, self.created) = (path, metadata.created().ok());
            self.group = group.unwrap_or(self.group);
            self.seen = (metadata.mtime(), metadata.mtime_nsec(), metadata.len());
        }
    }

    pub fn needs_a_look(&self) -> bool {
        self.has_left || self.finished != Some(self.seen)
    }

    /// Whether the file was deleted, or renamed out of its pattern.
    pub fn has_left(&self) -> bool {
        self.has_left
    }

    pub fn modified(&self) -> (i64, i64) {
        (self.seen.0, self.seen.1)
    }

    pub fn idle_for(&self) -> Duration {
        self.active_at.elapsed()
    }

    pub fn is_open(&self) -> bool {
        self.file.is_some()
    }

    pub fn close(&mut self) {
        self.file = None;
    }

    pub fn position(&self, group: &str) -> Position {
        Position {
            inode: self.id.1,
            pos: self.position,
            file: self.path.to_string_lossy().into_owned(),
            fingerprint: self.fingerprint,
            group: Some(group.to_owned()),
            created: self.created,
        }
    }

    pub fn clear_problem(&self, context: &Context) {
        context.clear_problem(&self.topic());
    }

    fn topic(&self) -> String {
        format!("inode {}", self.id.1)
    }

    /// Hands over new lines, and with `is_last_look` an unfinished one too. Returns whether more
    /// are waiting. A file that cannot be read fails the health check, and not the other files.
    pub fn read(
        &mut self,
        headers: &[(String, String)],
        shape: &Shape,
        is_last_look: bool,
        context: &Context,
        outlet: &Outlet,
    ) -> Result<bool> {
        let outcome = self.open().map_err(Failure::File).and_then(|file| {
            let Some(file) = file else { return Ok(false) };
            let more = self.pump(&file, headers, shape, is_last_look, context, outlet);
            self.file = Some(file);
            more
        });
        match outcome {
            Ok(more) => {
                self.clear_problem(context);
                Ok(more)
            }
            Err(Failure::File(error)) => {
                context.set_problem(
                    &self.topic(),
                    format_args!("{}: {error}", self.path.display()),
                );
                Ok(false)
            }
            Err(Failure::Channel(error)) => Err(error),
        }
    }

    /// `None` if the path has come to name another file, or none, since the scan.
    fn open(&mut self) -> io::Result<Option<File>> {
        let file = match self.file.take().map_or_else(|| File::open(&self.path), Ok) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        let metadata = file.metadata()?;
        Ok(((metadata.dev(), metadata.ino()) == self.id).then_some(file))
    }

    fn pump(
        &mut self,
        mut file: &File,
        headers: &[(String, String)],
        shape: &Shape,
        is_last_look: bool,
        context: &Context,
        outlet: &Outlet,
    ) -> Result<bool, Failure> {
        let size = file.metadata()?.len();
        if size < self.position || !self.fingerprint.map_or(Ok(true), |it| it.matches(file))? {
            // Outside the pattern, other content means that the inode has gone to a stranger.
            if self.has_left {
                return Ok(false);
            }
            context.log(format_args!(
                "{} was truncated or replaced; reading from its start",
                self.path.display()
            ));
            (self.position, self.fingerprint) = (0, None);
        }
        self.note_fingerprint(file)?;
        file.seek(SeekFrom::Start(self.position))?;
        let (start, path) = (self.position, self.path.to_string_lossy().into_owned());
        let (mut input, mut offset) = (file.take(size - start), start);
        let (mut lines, mut batch, mut batches) =
            (Lines::new(MAX_LINE_BYTES), BatchBuilder::default(), 0);
        let mut ended = false;
        loop {
            let line = lines.next(ended && is_last_look);
            let is_done = line.is_none() && ended;
            if let Some(line) = line {
                line.report_cut(context, &path);
                let offset_text = shape.offset_header.then(|| offset.to_string());
                let own = [
                    shape.file_header.as_deref().zip(Some(&*path)),
                    Some("byteoffset").zip(offset_text.as_deref()),
                ];
                let all = headers
                    .iter()
                    .map(|(name, value)| (&**name, &**value))
                    .chain(own.into_iter().flatten());
                batch.push(all, line.without_mark(offset));
                offset += line.size as u64;
            } else if !ended {
                ended = !lines.fill(&mut input)?;
            }
            if !batch.is_empty()
                && (is_done
                    || batch.len() == shape.batch_size
                    || batch.byte_len() >= MAX_BATCH_BYTES)
            {
                outlet
                    .put_patiently(batch.finish())
                    .map_err(Failure::Channel)?;
                (self.position, self.active_at, batches) = (offset, Instant::now(), batches + 1);
                self.note_fingerprint(file)?;
                if batches == shape.max_batches
                    || offset - start >= MAX_TURN_BYTES
                    || context.stop.is_set()
                {
                    return Ok(true);
                }
            }
            if is_done {
                self.finished = Some(self.seen);
                return Ok(false);
            }
        }
    }

    fn note_fingerprint(&mut self, file: &File) -> io::Result<()> {
        if !self.fingerprint.is_some_and(Fingerprint::is_complete) {
            self.fingerprint = Some(Fingerprint::of(file, self.position)?);
        }
        Ok(())
    }
}
