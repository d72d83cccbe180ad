//! What sources, sinks and interceptors implement, and what they get to work with.

use std::{
    borrow::Cow, fmt::Display, net::SocketAddr, ops::Deref, path::PathBuf, sync::Arc,
    time::Duration,
};

use howdah_core::Result;
use howdah_store::Stores;
use parking_lot::{Condvar, Mutex};

use crate::{Disk, Event, Outlet, Probe, Reader};

/// Brings events in.
pub trait Source: Send {
    /// Binds, opens or checks what the source needs, and gives the addresses that it listens on.
    /// An error stops the agent.
    fn start(&mut self, context: &Context) -> Result<Vec<SocketAddr>>;

    /// Puts events into `outlet` until the context is stopped. After an error, which fails the
    /// health check, it is called again.
    fn run(&mut self, context: &Context, outlet: &Outlet) -> Result<()>;
}

/// Takes events out.
pub trait Sink: Send {
    /// Local set-up. An error stops the agent, so leave reaching the destination to `process`.
    fn start(&mut self, _context: &Context, _reader: &Reader) -> Result<()> {
        Ok(())
    }

    /// What the sink promises for each event of its channel. The agent logs it at the start.
    fn guarantee(&self, _durable_channel: bool) -> String {
        "at least once".to_owned()
    }

    /// Does the next piece of work. After an error the agent waits, or turns to another sink of
    /// the group; what the sink took stays its own until it releases that or stops.
    fn process(&mut self, context: &Context, reader: &Reader) -> Result<Flow>;

    /// Like `process` while another sink of the group has the turn, but only for the events that
    /// no other sink can take: those that it has pinned or set aside.
    fn process_own(&mut self, _context: &Context, _reader: &Reader) -> Result<Flow> {
        Ok(Flow::Idle)
    }

    /// Does what is due by the clock and takes nothing. It is called a few times a second, also
    /// while another sink of the group has the turn.
    fn tick(&mut self, _context: &Context, _reader: &Reader) -> Result<()> {
        Ok(())
    }

    fn stop(&mut self, _context: &Context, _reader: &Reader) -> Result<()> {
        Ok(())
    }

    /// Gives the sink's dead-letter file, if it has one, which is about to be replayed through it.
    /// From now on it should hold nothing for long.
    fn prepare_replay(&mut self) -> Option<PathBuf> {
        None
    }
}

/// When a sink wants to be called again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// At once.
    Busy,
    /// When the channel has new events, or after a tenth of a second.
    Idle,
}

/// Changes or drops events between a source and its channels.
pub trait Interceptor: Send + Sync {
    /// Returns whether to keep the event. After an error the event is kept as it then stands, and
    /// the error is counted and logged: one odd line must not block its source.
    fn intercept(&self, event: &mut Draft<'_>) -> Result<bool>;
}

/// An event that interceptors may change.
#[derive(Debug, Default)]
pub struct Draft<'a> {
    pub headers: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    pub body: Cow<'a, [u8]>,
}

impl<'a> Draft<'a> {
    pub(crate) fn load(&mut self, event: Event<'a>) {
        self.headers.clear();
        let headers = event.headers().map(|(k, v)| (k.into(), v.into()));
        self.headers.extend(headers);
        self.body = event.body().into();
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let named = self.headers.iter().rfind(|(key, _)| key == name);
        named.map(|(_, value)| value.as_ref())
    }

    pub fn set_header(&mut self, name: &str, value: String) {
        self.headers.retain(|(key, _)| key != name);
        self.headers.push((name.to_owned().into(), value.into()));
    }
}

/// A running component's surroundings. It dereferences to the component's [`Probe`].
#[derive(Clone)]
pub struct Context {
    pub stores: Stores,
    pub stop: Stop,
    pub(crate) disk: Arc<dyn Disk>,
    pub(crate) probe: Probe,
}

impl Context {
    /// Counts, in `counter`, something that went wrong for one event or one client. Only the 1st,
    /// 2nd, 4th, 8th and so on are logged, so that a flood cannot fill the log.
    pub fn complain(&self, counter: &str, message: impl Display) {
        let count = self.counter(counter).add(1);
        if count.is_power_of_two() {
            self.log(format_args!("{message} ({counter} is now {count})"));
        }
    }
}

impl Deref for Context {
    type Target = Probe;

    fn deref(&self) -> &Probe {
        &self.probe
    }
}

/// The signal to finish. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Stop(Arc<(Mutex<bool>, Condvar)>);

impl Stop {
    pub fn set(&self) {
        *self.0.0.lock() = true;
        self.0.1.notify_all();
    }

    pub fn is_set(&self) -> bool {
        *self.0.0.lock()
    }

    /// Sleeps for `time`, or less if the signal comes. Returns whether to go on.
    pub fn sleep(&self, time: Duration) -> bool {
        let mut set = self.0.0.lock();
        self.0.1.wait_while_for(&mut set, |set| !*set, time);
        !*set
    }
}
