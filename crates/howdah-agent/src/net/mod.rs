//! Sockets: a thread for each connection, with TLS, zlib and HTTP on top.

mod filter;
pub(crate) mod http;
mod keystore;
mod listener;
pub(crate) mod tls;
mod zlib;

use std::{
    io::{self, ErrorKind, Read, Write},
    os::fd::{AsRawFd, BorrowedFd},
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

pub(crate) use filter::IpFilter;
use howdah_core::{Error, Result, human_bytes};
pub(crate) use listener::{Endpoint, Listener};
use tokio::runtime::Runtime;
pub(crate) use zlib::Zlib;

use crate::Settings;

/// How long a client may stall in the middle of a request, or leave a reply unread.
pub(crate) const STALL: Duration = Duration::from_secs(60);
/// How often a waiting thread looks at its stop signal.
pub(crate) const POLL: Duration = Duration::from_millis(100);

pub(crate) trait Duplex: Read + Write + Send {}

impl<T: Read + Write + Send> Duplex for T {}

/// Drives timers, signals and HTTP sockets. The work itself is done on the callers' threads.
pub(crate) fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: LazyLock<Result<Runtime>> = LazyLock::new(|| {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        Ok(builder.worker_threads(1).enable_all().build()?)
    });
    RUNTIME.as_ref().map_err(Error::clone)
}

/// Waits until one of `files` has something to read, or for `time`.
pub(crate) fn wait_readable(files: &[BorrowedFd<'_>], time: Duration) -> bool {
    let entry = |file: &BorrowedFd<'_>| libc::pollfd {
        fd: file.as_raw_fd(),
        events: libc::POLLIN,
        revents: 0,
    };
    let mut entries: Vec<_> = files.iter().map(entry).collect();
    // SAFETY: the pointer and length are those of a live vector, and the descriptors are open.
    unsafe {
        libc::poll(
            entries.as_mut_ptr(),
            entries.len() as _,
            time.as_millis() as _,
        ) > 0
    }
}

pub(crate) fn is_timeout(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut)
}

/// Bounds one request, and all that a source's connections are receiving at one time.
pub(crate) struct RequestLimit {
    each: usize,
    in_flight: AtomicUsize,
}

impl RequestLimit {
    pub const DEFAULT: usize = 64 << 20;

    pub fn new(each: usize) -> Self {
        Self {
            each,
            in_flight: AtomicUsize::new(0),
        }
    }

    pub fn configure(settings: &Settings) -> Self {
        Self::new(settings.number_in("maxRequestBytes", Self::DEFAULT, 1024..=1 << 30))
    }

    pub fn start(&self) -> Allowance<'_> {
        Allowance {
            limit: self,
            bytes: 0,
        }
    }

    pub fn check(&self, bytes: usize) -> Result<()> {
        if bytes <= self.each {
            return Ok(());
        }
        let limit = human_bytes(self.each as u64);
        Err(Error::bad_data(format!("a request is larger than {limit}"))
            .remedy("Send smaller batches, or raise maxRequestBytes"))
    }
}

/// One request's share of a [`RequestLimit`], until it is dropped.
pub(crate) struct Allowance<'a> {
    limit: &'a RequestLimit,
    bytes: usize,
}

impl Allowance<'_> {
    /// Accounts for bytes that have arrived; a length that is only claimed costs nothing.
    pub fn grow(&mut self, bytes: usize) -> Result<()> {
        self.bytes += bytes;
        let in_flight = self.limit.in_flight.fetch_add(bytes, Relaxed) + bytes;
        self.limit.check(self.bytes)?;
        if in_flight > self.limit.each.max(RequestLimit::DEFAULT).saturating_mul(4) {
            return Err(Error::retryable(
                "too many large requests are arriving at once",
            ));
        }
        Ok(())
    }
}

impl Drop for Allowance<'_> {
    fn drop(&mut self) {
        self.limit.in_flight.fetch_sub(self.bytes, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use howdah_core::Kind;

    use super::*;

    #[test]
    fn requests_share_a_bound() {
        let limit = RequestLimit::new(RequestLimit::DEFAULT);
        let mut open: Vec<_> = (0..4).map(|_| limit.start()).collect();
        open.iter_mut()
            .for_each(|it| it.grow(RequestLimit::DEFAULT).unwrap());
        assert_eq!(limit.start().grow(1).unwrap_err().kind(), Kind::Retryable);
        open.pop();
        limit.start().grow(1).unwrap();
    }
}
