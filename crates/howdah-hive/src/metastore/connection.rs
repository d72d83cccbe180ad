//! One connection to a metastore.

use std::io::{BufReader, ErrorKind, Read, Write};

use howdah_core::{Error, Result};

use super::{
    config::Config,
    sasl,
    thrift::{self, Record, STRING, Value},
};

/// Carries Thrift messages; each is followed by a flush.
trait Stream: Read + Write + Send {}

impl<T: Read + Write + Send> Stream for T {}

pub struct Connection(BufReader<Box<dyn Stream>>);

impl Connection {
    /// Connects to the first of the servers that answers.
    pub fn open(config: &Config) -> Result<Self> {
        howdah_sasl::first_answer(&config.addresses, |address| Self::open_at(config, address))
    }

    fn open_at(config: &Config, address: &str) -> Result<Self> {
        let socket = howdah_sasl::connect(address, config.timeout).map_err(|error| {
            Error::from(error)
                .remedy("Check that it runs, or add --metastore embedded to do without")
        })?;
        if let Some(kerberos) = &config.kerberos {
            let stream = sasl::log_in(socket, address, kerberos)?;
            return Ok(Self(BufReader::new(Box::new(stream))));
        }
        let mut connection = Self(BufReader::new(Box::new(socket)));
        // Without SASL, this tells the server in whose name to make folders.
        let user = Record::default()
            .with(1, config.user.as_str())
            .with(2, Value::list(STRING, [config.user.as_str()]));
        connection.call("set_ugi", &user).map_err(|error| {
            error.remedy("Check the port, and that HIVE_CONF_DIR has the server's hive-site.xml, which says whether it needs Kerberos")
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
