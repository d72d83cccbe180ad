//! Accepting TCP connections, within a limit, until the agent stops.

use std::{
    collections::HashMap,
    io::ErrorKind,
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    os::fd::AsFd,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use howdah_core::{Error, Result, ResultExt};
use parking_lot::{Condvar, Mutex};
use socket2::{SockRef, TcpKeepalive};

use super::{POLL, STALL, wait_readable};
use crate::{Context, Settings};

/// How long requests that have begun may take to finish at a stop.
const GRACE: Duration = Duration::from_secs(5);

/// Where a source is to listen, and once it has started, its sockets.
pub(crate) struct Endpoint {
    host: String,
    ports: Vec<u16>,
    max_connections: usize,
    listener: Option<Listener>,
}

impl Endpoint {
    pub fn new(settings: &Settings, host: String, ports: Vec<u16>) -> Self {
        Self {
            host,
            ports,
            max_connections: settings.number_in("maxConnections", 1024, 1..=100_000),
            listener: None,
        }
    }

    /// The one port at the key `port`.
    pub fn port(settings: &Settings) -> u16 {
        settings.required("port");
        settings.number("port", 0)
    }

    pub fn bind(&mut self) -> Result<Vec<SocketAddr>> {
        let listener = Listener::bind(&self.host, &self.ports, self.max_connections)?;
        self.listener.insert(listener).addresses()
    }

    pub fn serve(&self, context: &Context, handler: impl Handler) -> Result<()> {
        let listener = self.listener.as_ref();
        listener
            .ok_or_else(|| Error::failed("not started"))?
            .serve(context, handler);
        Ok(())
    }
}

pub(crate) trait Handler: Fn(&TcpStream, SocketAddr) -> Result<()> + Sync {}

impl<T: Fn(&TcpStream, SocketAddr) -> Result<()> + Sync> Handler for T {}

pub(crate) struct Listener {
    sockets: Vec<TcpListener>,
    max_connections: usize,
}

impl Listener {
    pub fn bind(host: &str, ports: &[u16], max_connections: usize) -> Result<Self> {
        let bind = |port: &u16| {
            let socket = TcpListener::bind((host, *port));
            let socket = socket.context(format_args!("listening on {host}:{port}"))?;
            socket.set_nonblocking(true)?;
            Ok(socket)
        };
        Ok(Self {
            sockets: ports.iter().map(bind).collect::<Result<_>>()?,
            max_connections,
        })
    }

    pub fn addresses(&self) -> Result<Vec<SocketAddr>> {
        self.sockets.iter().map(|it| Ok(it.local_addr()?)).collect()
    }

    /// Calls `handler` on a thread of its own for each connection. At a stop, handlers read to the
    /// end of what has arrived and may still reply.
    pub fn serve(&self, context: &Context, handler: impl Handler) {
        let (open, closed) = (Mutex::new(HashMap::new()), Condvar::new());
        let count = context.counter("OpenConnectionCount");
        let files: Vec<_> = self.sockets.iter().map(AsFd::as_fd).collect();
        let forget = |id: u64| {
            open.lock().remove(&id);
            count.subtract(1);
            closed.notify_all();
        };
        let (handler, forget, mut id) = (&handler, &forget, 0);
        std::thread::scope(|scope| {
            let mut stopping = false;
            while !stopping {
                // One more round after the signal takes in those who have connected and sent.
                stopping = context.stop.is_set();
                wait_readable(&files, if stopping { Duration::ZERO } else { POLL });
                for (socket, peer) in self.accept(context) {
                    if open.lock().len() >= self.max_connections {
                        let limit = self.max_connections;
                        let message = format!("refused {peer}: at maxConnections of {limit}");
                        context.complain("ConnectionRefusedCount", message);
                        continue;
                    }
                    let socket = Arc::new(socket);
                    id += 1;
                    open.lock().insert(id, socket.clone());
                    count.add(1);
                    let work = move || {
                        let converse = || prepare(&socket).and_then(|()| handler(&socket, peer));
                        // After a bug the connection must still close, or its client waits for ever.
                        let outcome = catch_unwind(AssertUnwindSafe(converse));
                        if let Err(error) = outcome.unwrap_or(Err(Error::failed("closed by a bug")))
                        {
                            context.complain("EventReadFail", error.context(peer));
                        }
                        forget(id);
                    };
                    if let Err(error) = std::thread::Builder::new().spawn_scoped(scope, work) {
                        context.complain("ConnectionRefusedCount", error);
                        forget(id);
                    }
                }
            }
            let mut open = open.lock();
            for side in [Shutdown::Read, Shutdown::Both] {
                open.values().for_each(|socket| drop(socket.shutdown(side)));
                closed.wait_while_for(&mut open, |open| !open.is_empty(), GRACE);
            }
        });
    }

    fn accept(&self, context: &Context) -> Vec<(TcpStream, SocketAddr)> {
        let next = |socket: &TcpListener| match socket.accept() {
            Ok(connection) => Some(connection),
            Err(error) if error.kind() == ErrorKind::WouldBlock => None,
            Err(error) => {
                // With no descriptor to spare the connection stays ready, and polling would spin.
                context.complain("ConnectionRefusedCount", error);
                context.stop.sleep(POLL);
                None
            }
        };
        let waiting = |socket| std::iter::from_fn(move || next(socket)).take(128);
        self.sockets.iter().flat_map(waiting).collect()
    }
}

fn prepare(socket: &TcpStream) -> Result<()> {
    socket.set_nonblocking(false)?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(STALL))?;
    socket.set_write_timeout(Some(STALL))?;
    // An idle client may stay for ever, but one that has vanished must give up its place.
    Ok(SockRef::from(socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(STALL))?)
}
