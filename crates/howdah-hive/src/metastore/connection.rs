//! One connection to a metastore.

use std::{
    io::{BufReader, ErrorKind, Read, Write},
    net::{TcpStream, ToSocketAddrs},
    time::Duration,
};

use howdah_core::{Error, Result, ResultExt};

use super::{
    config::Config,
    thrift::{self, Record, STRING, Value},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Carries Thrift messages; each is followed by a flush.
trait Stream: Read + Write + Send {}

impl<T: Read + Write + Send> Stream for T {}

pub struct Connection(BufReader<Box<dyn Stream>>);

impl Connection {
    /// Connects to the first of the servers that answers.
    pub fn open(config: &Config) -> Result<Self> {
        let mut outcome = Err(Error::usage("no address is given"));
        for address in &config.addresses {
            outcome = outcome.or_else(|_| Self::open_at(config, address));
        }
        outcome
    }

    fn open_at(config: &Config, address: &str) -> Result<Self> {
        let mut connection = Self(BufReader::new(open(config, address)?));
        // Without SASL, this tells the server in whose name to make folders.
        let user = Record::default()
            .with(1, config.user.as_str())
            .with(2, Value::list(STRING, [config.user.as_str()]));
        connection.call("set_ugi", &user).map_err(|error| {
            error.remedy("Check the port, and that HIVE_CONF_DIR has the server's hive-site.xml")
        })?;
        Ok(connection)
    }

    /// After an error the connection is of no more use.
    pub fn call(&mut self, method: &str, arguments: &Record) -> Result<Record> {
        let stream = self.0.get_mut();
        let sent = stream.write_all(&thrift::request(method, arguments));
        sent.and_then(|()| stream.flush())
            .map_err(|error| Error::retryable(format!("the connection is lost: {error}")))?;
        thrift::read_reply(self, method)
    }
}

impl Read for Connection {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.0.read(buffer).map_err(|error| match error.kind() {
            ErrorKind::WouldBlock => {
                Error::retryable("no reply within hive.metastore.client.socket.timeout").into()
            }
            _ => error,
        })
    }
}

fn open(config: &Config, address: &str) -> Result<Box<dyn Stream>> {
    let mut outcome = Err(ErrorKind::HostUnreachable.into());
    for socket in address.to_socket_addrs().context(address)? {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&socket, CONNECT_TIMEOUT));
    }
    let stream = outcome.map_err(|error| {
        Error::from(error).remedy("Check that it runs, or add --metastore embedded to do without")
    })?;
    let timeout = Some(config.timeout).filter(|timeout| !timeout.is_zero());
    stream.set_nodelay(true)?;
    stream.set_read_timeout(timeout)?;
    stream.set_write_timeout(timeout)?;
    Ok(Box::new(stream))
}
