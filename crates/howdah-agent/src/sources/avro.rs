//! The `avro` source.

use std::{
    net::{SocketAddr, TcpStream},
    sync::Arc,
};

use howdah_core::{Error, Result};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::{
    Context, Outlet, Settings, Source,
    net::{Duplex, Endpoint, IpFilter, RequestLimit, Zlib, is_timeout, tls},
    rpc,
};

/// Replies are a few bytes, so effort would be wasted on them.
const REPLY_LEVEL: u32 = 1;
const TLS_HANDSHAKE: u8 = 0x16;

struct AvroSource {
    endpoint: Endpoint,
    limit: RequestLimit,
    filter: IpFilter,
    deflates: bool,
    tls: Option<Arc<ServerConfig>>,
}

pub(super) fn configure(settings: &Settings) -> Box<dyn Source> {
    settings.ignore(&["threads"]);
    Box::new(AvroSource {
        endpoint: Endpoint::new(
            settings,
            settings.required("bind"),
            vec![Endpoint::port(settings)],
        ),
        limit: RequestLimit::configure(settings),
        filter: IpFilter::configure(settings),
        deflates: settings.choice(
            "compression-type",
            false,
            &[("none", false), ("deflate", true)],
        ),
        tls: tls::server(settings, settings.flag("ssl", false)),
    })
}

impl Source for AvroSource {
    fn start(&mut self, _: &Context) -> Result<Vec<SocketAddr>> {
        self.endpoint.bind()
    }

    fn run(&mut self, context: &Context, outlet: &Outlet) -> Result<()> {
        self.endpoint
            .serve(context, |socket: &TcpStream, peer: SocketAddr| {
                if !self.filter.allows(peer.ip()) {
                    context.complain(
                        "ConnectionRefusedCount",
                        format_args!("ipFilterRules deny {peer}"),
                    );
                    return Ok(());
                }
                rpc::server::serve(self.layers(socket)?, &self.limit, context, outlet)
            })
    }
}

impl AvroSource {
    /// Flume 1.9 compresses inside TLS and later versions outside; the first byte tells which.
    fn layers<'a>(&self, socket: &'a TcpStream) -> Result<Box<dyn Duplex + 'a>> {
        let compress = |stream: Box<dyn Duplex + 'a>, now: bool| match self.deflates && now {
            true => Box::new(Zlib::new(stream, REPLY_LEVEL)),
            false => stream,
        };
        let Some(tls) = &self.tls else {
            return Ok(compress(Box::new(socket), true));
        };
        let mut first = [0];
        while socket
            .peek(&mut first)
            .is_err_and(|error| is_timeout(&error))
        {}
        let inside = first == [TLS_HANDSHAKE];
        let connection = ServerConnection::new(tls.clone()).map_err(Error::failed)?;
        let secured = StreamOwned::new(connection, compress(Box::new(socket), !inside));
        Ok(compress(Box::new(secured), inside))
    }
}
