//! Writing events to rolling files, each event once.
//!
//! A file enters the sink's state before it is created, and its length is committed together with
//! the acknowledgement of its events. So after any failure each open file can be cut back to what
//! was acknowledged, and the rest taken again.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use howdah_core::{Error, Kind, Result, try_parallel_map};
use howdah_store::{Location, Login, Stores};

use super::{
    format::Format,
    naming::{Naming, confine},
    output::{KEY_PREFIX, Output, salvage},
};
use crate::{Commit, Context, Flow, Reader, Sink, Span, Taken, sinks, template::Template};

/// What uploads to an object store may hold in memory together.
const UPLOAD_BYTES: u64 = 256 << 20;

/// When to close a file. Zero means never.
#[derive(Default)]
pub(super) struct Rolling {
    pub interval: Duration,
    pub idle: Duration,
    pub events: u64,
    pub body_bytes: u64,
}

impl Rolling {
    fn is_full(&self, file: &Output) -> bool {
        (1..=file.events).contains(&self.events) || (1..=file.body_bytes).contains(&self.body_bytes)
    }

    fn is_due(&self, file: &Output) -> bool {
        let has_passed =
            |limit: Duration, since: Instant| !limit.is_zero() && since.elapsed() >= limit;
        has_passed(self.interval, file.opened_at) || has_passed(self.idle, file.used_at)
    }
}

pub(super) struct Layout {
    /// The folder that no file can leave.
    pub root: String,
    pub on_default_fs: bool,
    /// Yields `root`, then the folders below it and the start of the file's name.
    pub path: Option<Template>,
    pub naming: Naming,
}

pub(super) struct FileSink {
    layout: Layout,
    format: Format,
    rolling: Rolling,
    batch_size: usize,
    max_open: usize,
    login: Option<Login>,
    /// The agent's, or with a login the sink's own.
    stores: Option<Stores>,
    /// Set once the files of earlier runs and failures have been dealt with.
    root: Option<Location>,
    open: HashMap<String, Output>,
    closing: Vec<Output>,
    /// Events that are written, and wait for their files to be durable.
    unacked: Vec<Span>,
    has_unsynced: bool,
}

impl FileSink {
    pub fn new(
        layout: Layout,
        format: Format,
        rolling: Rolling,
        batch_size: usize,
        max_open: usize,
    ) -> Self {
        Self {
            layout,
            format,
            rolling,
            batch_size,
            max_open,
            login: None,
            stores: None,
            root: None,
            open: HashMap::new(),
            closing: Vec::new(),
            unacked: Vec::new(),
            has_unsynced: false,
        }
    }

    pub fn with_login(self, login: Option<Login>) -> Self {
        Self { login, ..self }
    }

    fn stores(&mut self, context: &Context) -> Stores {
        let own = || match self.login.clone() {
            Some(login) => context.stores.with_login(login),
            None => context.stores.clone(),
        };
        self.stores.get_or_insert_with(own).clone()
    }

    fn resolve_root(&mut self, context: &Context) -> Result<Location> {
        let stores = self.stores(context);
        match self.layout.on_default_fs {
            true => stores.resolve_on_default_fs(&self.layout.root),
            false => stores.resolve(&self.layout.root),
        }
    }

    /// Runs `work` with nothing left over from before, and abandons every open file if it fails.
    fn attempt<T>(
        &mut self,
        context: &Context,
        reader: &Reader,
        work: impl FnOnce(&mut Self, &Location) -> Result<T>,
    ) -> Result<T> {
        let root = match self.root.take() {
            Some(root) => root,
            None => recover(&self.stores(context), context, reader)
                .and_then(|()| self.resolve_root(context))?,
        };
        let outcome = work(self, &root);
        if outcome.is_ok() {
            self.root = Some(root);
        } else {
            self.open.clear();
            self.closing.clear();
            self.unacked.drain(..).for_each(|span| reader.release(span));
        }
        outcome
    }

    fn distribute(&mut self, taken: &Taken, root: &Location, context: &Context) -> Result<()> {
        let (mut path, now) = (String::new(), Instant::now());
        for event in taken.events() {
            path.clear();
            if self
                .layout
                .path
                .as_ref()
                .is_some_and(|it| !it.expand(event, &mut path))
            {
                let message =
                    "an event has no `timestamp` header, so it is filed under the present time";
                context.complain("EventWithoutTimestampCount", message);
            }
            if !self.open.contains_key(&path) {
                let file = self.name_file(&path, root)?;
                context.counter("ConnectionCreatedCount").add(1);
                self.open.insert(path.clone(), file);
            }
            if let Some(file) = self.open.get_mut(&path) {
                file.push(event, now);
                if self.rolling.is_full(file) {
                    self.closing.extend(self.open.remove(&path));
                }
            }
        }
        let capabilities = root.capabilities();
        let uploads = (UPLOAD_BYTES / capabilities.writer_memory.max(1)).max(1) as usize;
        let max_open = if capabilities.renames {
            self.max_open
        } else {
            self.max_open.min(uploads)
        };
        if let Some(excess @ 1..) = self.open.len().checked_sub(max_open) {
            let mut paths: Vec<_> = self
                .open
                .iter()
                .map(|(path, it)| (it.used_at, path.clone()))
                .collect();
            paths.sort_unstable();
            self.closing.extend(
                paths[..excess]
                    .iter()
                    .filter_map(|(_, path)| self.open.remove(path)),
            );
        }
        Ok(())
    }

    fn name_file(&mut self, path: &str, root: &Location) -> Result<Output> {
        let below = confine(path.strip_prefix(&self.layout.root).unwrap_or(path));
        let (folder, stem) = below.rsplit_once('/').unwrap_or(("", &below));
        loop {
            let (in_use, name) = self.layout.naming.next(stem);
            // An object appears whole or not at all, so it needs no other name meanwhile.
            let place = root.join(folder).join(if root.capabilities().renames {
                &in_use
            } else {
                &name
            });
            if !self.layout.naming.may_collide() || !place.exists()? {
                return Ok(Output::new(place, name));
            }
        }
    }

    /// Writes what was distributed, acknowledges what is durable, and publishes what is closed.
    fn settle(&mut self, root: &Location, context: &Context, reader: &Reader) -> Result<()> {
        let width = root.capabilities().concurrency;
        let new = self
            .open
            .values_mut()
            .chain(&mut self.closing)
            .filter(|it| it.promised.is_none());
        commit(
            reader,
            Vec::new(),
            new.filter_map(Output::promise).collect(),
        )?;

        let written = self.open.values_mut().filter(|file| file.has_news());
        let synced = try_parallel_map(width, written, |file| file.flush(self.format, false))?;
        self.has_unsynced |= synced.contains(&false);
        if self.has_unsynced {
            // Events are acknowledged by the batch, so files that cannot be synced close together.
            if self.closing.is_empty() && !reader.is_pressed() {
                return Ok(());
            }
            self.closing.extend(self.open.drain().map(|(_, file)| file));
            self.has_unsynced = false;
        }
        try_parallel_map(width, &mut self.closing, |file| {
            file.flush(self.format, true)
        })?;

        let lengths = self
            .open
            .values_mut()
            .chain(&mut self.closing)
            .filter_map(Output::promise);
        commit(reader, self.unacked.clone(), lengths.collect())?;
        let delivered = self.unacked.drain(..).map(Span::len).sum();
        context.counter("EventDrainSuccessCount").add(delivered);

        try_parallel_map(width, &mut self.closing, |file| file.publish())?;
        context
            .counter("ConnectionClosedCount")
            .add(self.closing.len() as u64);
        commit(
            reader,
            Vec::new(),
            self.closing.drain(..).map(|it| (it.key(), None)).collect(),
        )
    }

    fn close(&mut self, context: &Context, reader: &Reader, all: bool) -> Result<()> {
        self.attempt(context, reader, |sink, root| {
            let due = sink
                .open
                .extract_if(|_, file| all || sink.rolling.is_due(file));
            sink.closing.extend(due.map(|(_, file)| file));
            sink.settle(root, context, reader)
        })
    }
}

impl Sink for FileSink {
    fn start(&mut self, context: &Context, _: &Reader) -> Result<()> {
        match self.resolve_root(context) {
            // While the KDC is away, the channel keeps the events.
            Err(error) if error.kind() == Kind::Retryable => Ok(()),
            resolved => resolved.map(drop),
        }
    }

    fn guarantee(&self, durable_channel: bool) -> String {
        match durable_channel {
            true => "each event of its channel exactly once".to_owned(),
            false => "each event once, unless the agent is killed".to_owned(),
        }
    }

    fn process(&mut self, context: &Context, reader: &Reader) -> Result<Flow> {
        self.attempt(context, reader, |sink, root| {
            let Some(taken) = sinks::take(context, reader, sink.batch_size)? else {
                return Ok(Flow::Idle);
            };
            sink.unacked.push(taken.span);
            sink.distribute(&taken, root, context)?;
            sink.settle(root, context, reader).map(|()| Flow::Busy)
        })
    }

    fn tick(&mut self, context: &Context, reader: &Reader) -> Result<()> {
        self.close(context, reader, false)
    }

    fn stop(&mut self, context: &Context, reader: &Reader) -> Result<()> {
        self.close(context, reader, true)
    }
}

fn commit(reader: &Reader, acks: Vec<Span>, state: Vec<(String, Option<String>)>) -> Result<()> {
    if acks.is_empty() && state.is_empty() {
        return Ok(());
    }
    reader.commit(Commit {
        acks,
        state,
        ..Commit::default()
    })
}

fn recover(stores: &Stores, context: &Context, reader: &Reader) -> Result<()> {
    let mut first_failure = Ok(());
    for (key, promise) in reader.state() {
        let Some(uri) = key.strip_prefix(KEY_PREFIX) else {
            continue;
        };
        let promise = serde_json::from_str(&promise).map_err(Error::bad_data)?;
        // HDFS takes seconds to close an abandoned file, so every file is asked for in one round.
        match stores
            .resolve(uri)
            .and_then(|place| salvage(&place, &promise, context))
        {
            Ok(()) => commit(reader, Vec::new(), vec![(key, None)])?,
            Err(error) => first_failure = first_failure.and(Err(error)),
        }
    }
    first_failure
}
