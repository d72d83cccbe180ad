//! The `avro` sink: on to the next agent.

use std::time::{Duration, Instant};

use howdah_core::{Result, ResultExt};

use super::deliver;
use crate::{
    Context, Flow, Reader, Settings, Sink, Taken,
    net::{Endpoint, tls},
    rpc::{Client, ClientOptions},
};

struct AvroSink {
    host: String,
    port: u16,
    options: ClientOptions,
    batch_size: usize,
    /// Reconnecting now and then lets a load balancer spread agents over new servers.
    reset_after: Duration,
    connection: Option<(Client, Instant)>,
}

pub(super) fn configure(settings: &Settings) -> Result<Box<dyn Sink>> {
    settings.ignore(&["maxIoWorkers"]);
    let level = settings.number_in("compression-level", 6, 0..=9);
    let timeout = |key| settings.millis(key, 20_000).max(Duration::from_secs(1));
    Ok(Box::new(AvroSink {
        host: settings.required("hostname"),
        port: Endpoint::port(settings),
        options: ClientOptions {
            connect_timeout: timeout("connect-timeout"),
            request_timeout: timeout("request-timeout"),
            deflate: settings.choice(
                "compression-type",
                None,
                &[("none", None), ("deflate", Some(level))],
            ),
            tls: tls::client(settings),
            compress_before_tls: settings.flag("compress-before-tls", false),
        },
        batch_size: settings.batch_size("batch-size", 100),
        reset_after: Duration::from_secs(settings.number("reset-connection-interval", 0)),
        connection: None,
    }))
}

impl Sink for AvroSink {
    fn process(&mut self, context: &Context, reader: &Reader) -> Result<Flow> {
        deliver(context, reader, self.batch_size, |taken| {
            let sent = self.send(taken, context);
            sent.context(format_args!("{}:{}", self.host, self.port))
        })
    }
}

impl AvroSink {
    fn send(&mut self, taken: &Taken, context: &Context) -> Result<()> {
        let count = |counter| _ = context.counter(counter).add(1);
        let is_due = |(_, since): &mut (Client, Instant)| {
            !self.reset_after.is_zero() && since.elapsed() >= self.reset_after
        };
        if self.connection.take_if(is_due).is_some() {
            count("ConnectionClosedCount");
        }
        let (mut client, since) = match self.connection.take() {
            Some(connection) => connection,
            None => {
                let client = Client::connect(&self.host, self.port, &self.options);
                let client = client.inspect_err(|_| count("ConnectionFailedCount"))?;
                count("ConnectionCreatedCount");
                (client, Instant::now())
            }
        };
        client
            .append(&taken.batches)
            .inspect_err(|_| count("ConnectionClosedCount"))?;
        self.connection = Some((client, since));
        Ok(())
    }
}
