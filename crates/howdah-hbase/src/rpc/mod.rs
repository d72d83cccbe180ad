//! HBase's RPC: one call at a time over a blocking connection.
//!
//! A connection starts with `HBas`, version 0 and a byte for the authentication, then a u32 length
//! and a header. A call is a u32 length, then its header and its request, each length-delimited; a
//! reply is alike. We name no cell codec, so cells travel inside the messages.

pub(crate) mod proto;

use std::{
    io::{self, Read, Write},
    net::{TcpStream, ToSocketAddrs},
    time::Duration,
};

use howdah_core::{Error, Kind, Result};
use prost::Message;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const SIMPLE_AUTHENTICATION: u8 = 80;

/// Failures that a later call may not meet, although HBase marks them as final.
const PASSING: [&str; 5] = [
    "UnknownScannerException",
    "OutOfOrderScannerNextException",
    "ScannerResetException",
    "LeaseException",
    "RegionOfflineException",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Service {
    Client,
    Master,
    Registry,
}

/// The bytes to and from a server, once the client has proved who it is.
pub(crate) trait Channel: Read + Write + Send {}

impl<T: Read + Write + Send> Channel for T {}

/// Says who the client is. A method that protects the traffic returns a channel that wraps it.
fn authenticate(mut socket: TcpStream) -> io::Result<Box<dyn Channel>> {
    socket.write_all(&[b'H', b'B', b'a', b's', 0, SIMPLE_AUTHENTICATION])?;
    Ok(Box::new(socket))
}

pub(crate) struct Connection {
    /// For setting timeouts, whatever wraps the channel.
    socket: TcpStream,
    channel: Box<dyn Channel>,
    calls: u32,
}

impl Connection {
    pub fn open(address: &str, service: Service, user: &str) -> Result<Self> {
        let mut socket = Err(io::Error::other("the host has no address"));
        for candidate in address.to_socket_addrs().map_err(lost)? {
            socket = socket.or_else(|_| TcpStream::connect_timeout(&candidate, CONNECT_TIMEOUT));
        }
        let socket = socket.map_err(lost)?;
        socket.set_nodelay(true)?;
        let mut channel = authenticate(socket.try_clone()?).map_err(lost)?;
        let header = proto::ConnectionHeader {
            user: proto::User {
                name: user.to_owned(),
            },
            service: match service {
                Service::Client => "ClientService",
                Service::Master => "MasterService",
                Service::Registry => "ClientMetaService",
            }
            .to_owned(),
            // The protocol that we speak, which servers consult.
            version: proto::Version {
                version: "2.6.0".to_owned(),
                user: "howdah".to_owned(),
                major: 2,
                minor: 6,
                ..proto::Version::default()
            },
        };
        send(&mut channel, &header.encode_to_vec())?;
        Ok(Self {
            socket,
            channel,
            calls: 0,
        })
    }

    /// After an error the connection is of no further use.
    pub fn call<R: Message + Default>(
        &mut self,
        method: &str,
        request: &impl Message,
        timeout: Duration,
    ) -> Result<R> {
        self.calls += 1;
        self.socket.set_read_timeout(Some(timeout))?;
        self.socket.set_write_timeout(Some(timeout))?;
        let header = proto::RequestHeader {
            call: self.calls,
            method: method.to_owned(),
            has_request: true,
            timeout_ms: timeout.as_millis().min(i32::MAX as u128) as u32,
        };
        let parts = [
            header.encode_length_delimited_to_vec(),
            request.encode_length_delimited_to_vec(),
        ];
        send(&mut self.channel, &parts.concat())?;

        let reply = self.receive().map_err(lost)?;
        let mut rest = &reply[..];
        let garbled =
            |_| Error::failed("the answer is not HBase's").remedy("Check the host and port");
        let header = proto::ResponseHeader::decode_length_delimited(&mut rest).map_err(garbled)?;
        match header.exception {
            Some(exception) => Err(remote_error(&exception)),
            None if header.call != self.calls => {
                Err(Error::retryable("the answer is to another call"))
            }
            None => R::decode_length_delimited(rest).map_err(garbled),
        }
    }

    fn receive(&mut self) -> io::Result<Vec<u8>> {
        let mut length = [0; 4];
        self.channel.read_exact(&mut length)?;
        let length = u32::from_be_bytes(length);
        // Growing with what arrives, in case the length is some other protocol's first bytes.
        let mut reply = Vec::with_capacity(length.min(8 << 20) as usize);
        (&mut self.channel)
            .take(length.into())
            .read_to_end(&mut reply)?;
        match reply.len() == length as usize {
            true => Ok(reply),
            false => Err(io::ErrorKind::UnexpectedEof.into()),
        }
    }
}

fn send(channel: &mut dyn Channel, body: &[u8]) -> Result<()> {
    let frame = [&(body.len() as u32).to_be_bytes(), body].concat();
    channel
        .write_all(&frame)
        .and_then(|()| channel.flush())
        .map_err(lost)
}

fn lost(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => Error::retryable("the server closed the connection"),
        io::ErrorKind::WouldBlock => Error::retryable("the server did not answer in time"),
        _ => Error::with_causes(Kind::Retryable, &error),
    }
}

pub(crate) fn remote_error(exception: &proto::Exception) -> Error {
    let class = exception
        .class
        .rsplit(['.', '$'])
        .next()
        .unwrap_or_default();
    let first_line = exception.trace.lines().next().unwrap_or_default();
    let detail = first_line
        .strip_prefix(&exception.class)
        .unwrap_or(first_line);
    let message = format!("{class}: {}", detail.trim_start_matches([':', ' ']));
    match class {
        "AccessDeniedException" => {
            Error::failed(message).remedy("Run as a user who has that permission in HBase")
        }
        "NamespaceNotFoundException" => {
            Error::usage(message).remedy("Create the namespace in HBase first")
        }
        _ if exception.do_not_retry && !PASSING.contains(&class) => Error::failed(message),
        _ => Error::retryable(message),
    }
}
