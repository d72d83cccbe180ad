//! One file on its way out, and finishing one that was left open.

use std::{
    io::{self, Write},
    time::Instant,
};

use howdah_core::{Error, Result};
use howdah_store::{FileWriter, Location, Overwrite};
use serde::{Deserialize, Serialize};

use super::format::{Format, Marker};
use crate::{BatchBuilder, Context, Event};

/// Starts each key of the sink's state; the file's URI while it is open follows.
pub(super) const KEY_PREFIX: &str = "file ";

/// What the sink's state says of an open file.
#[derive(Serialize, Deserialize)]
pub(super) struct Promise {
    /// What it is to be called.
    pub name: String,
    /// The bytes that hold acknowledged events. Whatever follows will be taken again.
    pub length: u64,
}

pub(super) struct Output {
    place: Location,
    name: String,
    writer: Option<Box<dyn FileWriter>>,
    marker: Marker,
    unwritten: BatchBuilder,
    length: u64,
    /// The length that the sink's state has, once it has this file.
    pub promised: Option<u64>,
    pub events: u64,
    pub body_bytes: u64,
    pub opened_at: Instant,
    pub used_at: Instant,
}

impl Output {
    /// Touches no store yet.
    pub fn new(place: Location, name: String) -> Self {
        Self {
            place,
            name,
            writer: None,
            marker: uuid::Uuid::new_v4().into_bytes(),
            unwritten: BatchBuilder::default(),
            length: 0,
            promised: None,
            events: 0,
            body_bytes: 0,
            opened_at: Instant::now(),
            used_at: Instant::now(),
        }
    }

    pub fn push(&mut self, event: Event<'_>, now: Instant) {
        self.unwritten.push_event(event);
        self.events += 1;
        self.body_bytes += event.body().len() as u64;
        self.used_at = now;
    }

    pub fn has_news(&self) -> bool {
        !self.unwritten.is_empty()
    }

    /// The change to the sink's state that covers all that is written, if it lacks any.
    pub fn promise(&mut self) -> Option<(String, Option<String>)> {
        let is_news = self.promised.replace(self.length) != Some(self.length);
        let promise = || Promise {
            name: self.name.clone(),
            length: self.length,
        };
        is_news.then(|| (self.key(), serde_json::to_string(&promise()).ok()))
    }

    pub fn key(&self) -> String {
        format!("{KEY_PREFIX}{}", self.place)
    }

    /// Writes what was pushed. Returns whether it is now durable, which an open file on an object
    /// store is not.
    pub fn flush(&mut self, format: Format, close: bool) -> Result<bool> {
        if self.has_news() {
            let bytes = format.encode(&self.unwritten.finish(), &self.marker, self.length == 0)?;
            let writer = match &mut self.writer {
                Some(writer) => writer,
                empty => {
                    let writer = empty.insert(self.place.create()?);
                    self.place.parent().sync_folder()?;
                    writer
                }
            };
            writer.write_all(&bytes)?;
            self.length += bytes.len() as u64;
        }
        match self.writer.take_if(|_| close) {
            Some(writer) => writer.finish().map(|()| true),
            None => self
                .writer
                .as_mut()
                .map_or(Ok(true), |writer| writer.sync()),
        }
    }

    pub fn publish(&self) -> Result<()> {
        publish(&self.place, &self.name)
    }
}

fn publish(place: &Location, name: &str) -> Result<()> {
    if place.name() != name {
        place.rename(&place.parent().join(name), Overwrite::No)?;
    }
    place.parent().sync_folder()
}

/// Cuts a file that a crash or an error left open back to its acknowledged events, and publishes
/// it. It can be repeated from any point.
pub(super) fn salvage(place: &Location, promise: &Promise, context: &Context) -> Result<()> {
    if !place.exists()? {
        return place.parent().sync_folder();
    }
    if promise.length == 0 {
        return place.delete().and_then(|()| place.parent().sync_folder());
    }
    place.close_abandoned()?;
    let size = place
        .stat()?
        .ok_or_else(|| Error::retryable(format!("{place} has vanished")))?
        .size;
    if size < promise.length {
        let message = format!(
            "{place} has {size} bytes of the {} that were written",
            promise.length
        );
        context.complain("FileShortenedCount", message);
    } else if size > promise.length {
        let shorter = place.parent().join(format!(".{}.cut", promise.name));
        let (mut source, mut copy) = (
            place.open_range(0, Some(promise.length))?,
            shorter.create()?,
        );
        io::copy(
            &mut io::BufReader::with_capacity(1 << 20, &mut source),
            &mut copy,
        )?;
        copy.finish()?;
        shorter.rename(place, Overwrite::Yes)?;
    }
    publish(place, &promise.name)
}
