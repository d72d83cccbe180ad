//! The syslog sources: over TCP on one port or several, and over UDP.

use std::{
    borrow::Cow,
    io::ErrorKind,
    net::{SocketAddr, TcpStream, UdpSocket},
    os::fd::AsFd,
    sync::Arc,
    time::Duration,
};

use howdah_core::{Error, Result, ResultExt};
use jiff::Timestamp;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::{
    lines::{Charset, Lines, MAX_LINE_BYTES},
    syslog_format::{Headers, SyslogFormat},
};
use crate::{
    BatchBuilder, Context, Outlet, Settings, Source,
    net::{Duplex, Endpoint, POLL, is_timeout, tls, wait_readable},
};

const MAX_DATAGRAM: usize = 64 << 10;
/// Holds a burst while a batch is being synced. The system may grant less.
const UDP_BUFFER_BYTES: usize = 8 << 20;

/// Turns messages into events.
struct Syslog {
    format: SyslogFormat,
    address_header: Option<String>,
    name_header: Option<String>,
    batch_size: usize,
}

impl Syslog {
    fn configure(settings: &Settings) -> Self {
        Self {
            format: SyslogFormat::configure(settings),
            address_header: settings.text("clientIPHeader"),
            name_header: settings.text("clientHostnameHeader"),
            batch_size: settings.batch_size("batchSize", 1000),
        }
    }

    fn client_headers(&self, peer: SocketAddr) -> Headers {
        let address = peer.ip().to_canonical();
        let name = || dns_lookup::lookup_addr(&address).unwrap_or_else(|_| address.to_string());
        let by_address = self
            .address_header
            .clone()
            .map(|header| (header, address.to_string()));
        by_address
            .into_iter()
            .chain(self.name_header.clone().map(|header| (header, name())))
            .collect()
    }

    fn push(&self, batch: &mut BatchBuilder, message: &[u8], client: &Headers, is_cut: bool) {
        if message.is_empty() {
            return;
        }
        let (mut headers, body) = self.format.parse(message, Timestamp::now());
        if is_cut
            && !headers
                .iter()
                .any(|(name, _)| name == "flume.syslog.status")
        {
            headers.push(("flume.syslog.status".to_owned(), "Incomplete".to_owned()));
        }
        batch.push(
            headers
                .iter()
                .chain(client)
                .map(|(name, value)| (name, value)),
            body,
        );
    }
}

struct Tcp {
    syslog: Syslog,
    endpoint: Endpoint,
    tls: Option<Arc<ServerConfig>>,
    max_bytes: usize,
    port_header: Option<String>,
    /// For each port, or with no port for all the others.
    charsets: Vec<(Option<u16>, Charset)>,
}

pub(super) fn tcp(settings: &Settings) -> Box<dyn Source> {
    Box::new(Tcp::configure(settings, vec![Endpoint::port(settings)]))
}

pub(super) fn multiport(settings: &Settings) -> Box<dyn Source> {
    settings.ignore(&["numProcessors", "readBufferBytes"]);
    let listed = settings.required("ports");
    let port = |word: &str| {
        settings.accept(
            "ports",
            word.parse().map_err(|_| format!("`{word}` is no port")),
        )
    };
    let ports: Vec<u16> = listed.split_whitespace().filter_map(port).collect();
    let keys = ports
        .iter()
        .map(|port| (Some(*port), format!("charset.port.{port}")));
    let keys = keys
        .chain([(None, "charset.default".to_owned())])
        .filter(|(_, key)| settings.text(key).is_some());
    Box::new(Tcp {
        port_header: settings.text("portHeader"),
        charsets: keys
            .map(|(port, key)| (port, Charset::configure(settings, &key)))
            .collect(),
        ..Tcp::configure(settings, ports)
    })
}

impl Tcp {
    fn configure(settings: &Settings, ports: Vec<u16>) -> Self {
        Self {
            syslog: Syslog::configure(settings),
            endpoint: Endpoint::new(settings, settings.text_or("host", "0.0.0.0"), ports),
            tls: tls::server(settings, settings.flag("ssl", false)),
            max_bytes: settings.number_in("eventSize", MAX_DATAGRAM, 10..=8 * MAX_LINE_BYTES),
            port_header: None,
            charsets: Vec::new(),
        }
    }

    fn converse(
        &self,
        socket: &TcpStream,
        peer: SocketAddr,
        context: &Context,
        outlet: &Outlet,
    ) -> Result<()> {
        let port = socket.local_addr()?.port();
        let mut client = self.syslog.client_headers(peer);
        client.extend(
            self.port_header
                .clone()
                .map(|header| (header, port.to_string())),
        );
        let charset = self
            .charsets
            .iter()
            .find(|(only, _)| only.is_none_or(|it| it == port));
        let mut stream: Box<dyn Duplex> = match self.tls.clone().map(ServerConnection::new) {
            Some(connection) => {
                Box::new(StreamOwned::new(connection.map_err(Error::failed)?, socket))
            }
            None => Box::new(socket),
        };
        let (mut lines, mut batch) = (Lines::new(self.max_bytes), BatchBuilder::default());
        loop {
            let filled = match lines.fill(&mut stream) {
                Err(error) if is_timeout(&error) => continue,
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(false),
                filled => filled,
            };
            let ended = !matches!(filled, Ok(true));
            while let Some(line) = lines.next(ended) {
                line.report_cut(context, peer);
                let text = charset.map_or(Cow::from(line.text), |(_, it)| it.to_utf8(line.text));
                self.syslog.push(&mut batch, &text, &client, line.is_cut);
                if batch.len() == self.syslog.batch_size {
                    outlet.put_patiently(batch.finish())?;
                }
            }
            outlet.put_patiently(batch.finish())?;
            if ended {
                return Ok(filled.map(drop)?);
            }
        }
    }
}

impl Source for Tcp {
    fn start(&mut self, _: &Context) -> Result<Vec<SocketAddr>> {
        self.endpoint.bind()
    }

    fn run(&mut self, context: &Context, outlet: &Outlet) -> Result<()> {
        self.endpoint.serve(context, |socket: &TcpStream, peer| {
            self.converse(socket, peer, context, outlet)
        })
    }
}

struct Udp {
    syslog: Syslog,
    host: String,
    port: u16,
    socket: Option<UdpSocket>,
}

pub(super) fn udp(settings: &Settings) -> Box<dyn Source> {
    Box::new(Udp {
        syslog: Syslog::configure(settings),
        host: settings.text_or("host", "0.0.0.0"),
        port: Endpoint::port(settings),
        socket: None,
    })
}

impl Source for Udp {
    fn start(&mut self, _: &Context) -> Result<Vec<SocketAddr>> {
        let Self { host, port, .. } = self;
        let socket = UdpSocket::bind((host.as_str(), *port))
            .context(format_args!("listening on {host}:{port}"))?;
        socket.set_nonblocking(true)?;
        let _ = socket2::SockRef::from(&socket).set_recv_buffer_size(UDP_BUFFER_BYTES);
        Ok(vec![self.socket.insert(socket).local_addr()?])
    }

    fn run(&mut self, context: &Context, outlet: &Outlet) -> Result<()> {
        let socket = self
            .socket
            .as_ref()
            .ok_or_else(|| Error::failed("not started"))?;
        let (mut datagram, mut batch) = (vec![0; MAX_DATAGRAM], BatchBuilder::default());
        // What has arrived by the stop is still read, though not for ever under a flood.
        let mut rounds_left = 100;
        loop {
            let stopping = context.stop.is_set();
            let readable = wait_readable(
                &[socket.as_fd()],
                if stopping { Duration::ZERO } else { POLL },
            );
            rounds_left -= u32::from(stopping);
            if stopping && (!readable || rounds_left == 0) {
                return Ok(());
            }
            while batch.len() < self.syslog.batch_size
                && batch.byte_len() < super::lines::MAX_BATCH_BYTES
                && let Ok((length, peer)) = socket.recv_from(&mut datagram)
            {
                let message = &datagram[..length];
                let message = message.strip_suffix(b"\0").unwrap_or(message);
                let message = message.strip_suffix(b"\n").unwrap_or(message);
                self.syslog.push(
                    &mut batch,
                    message,
                    &self.syslog.client_headers(peer),
                    false,
                );
            }
            outlet.put_patiently(batch.finish())?;
        }
    }
}
