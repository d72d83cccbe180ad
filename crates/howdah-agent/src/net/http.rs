//! HTTP/1.1 on one connection's thread.

use std::{convert::Infallible, fmt::Display, net::TcpStream, sync::Arc};

use bytes::Bytes;
use howdah_core::{Error, Kind, Result};
use http_body_util::Full;
use hyper::{
    Request, Response, StatusCode,
    body::Incoming,
    header::{CONTENT_TYPE, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::ServerConfig;
use tokio::io::{AsyncRead, AsyncWrite};

use super::{STALL, runtime};

const MAX_HEAD_BYTES: usize = 64 << 10;

pub(crate) struct Reply {
    pub status: StatusCode,
    pub content_type: &'static str,
    pub body: String,
}

impl Reply {
    pub fn text(status: StatusCode, text: impl Display) -> Self {
        Self {
            status,
            content_type: "text/plain; charset=utf-8",
            body: format!("{text}\n"),
        }
    }
}

/// Answers requests until the connection ends. `answer` may block: the thread is its own.
pub(crate) fn serve(
    socket: &TcpStream,
    tls: Option<&Arc<ServerConfig>>,
    answer: impl AsyncFn(Request<Incoming>) -> Reply,
) -> Result<()> {
    socket.set_nonblocking(true)?;
    runtime()?.block_on(async {
        let socket = tokio::net::TcpStream::from_std(socket.try_clone()?)?;
        let Some(tls) = tls else {
            return converse(socket, answer).await;
        };
        let handshake = tokio_rustls::TlsAcceptor::from(tls.clone()).accept(socket);
        let secured = tokio::time::timeout(STALL, handshake).await;
        converse(secured.map_err(Error::retryable)??, answer).await
    })
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    answer: impl AsyncFn(Request<Incoming>) -> Reply,
) -> Result<()> {
    let service = service_fn(|request| async {
        let reply = answer(request).await;
        let mut response = Response::new(Full::new(Bytes::from(reply.body)));
        *response.status_mut() = reply.status;
        (response.headers_mut()).insert(CONTENT_TYPE, HeaderValue::from_static(reply.content_type));
        Ok::<_, Infallible>(response)
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(STALL);
    builder.half_close(true).max_buf_size(MAX_HEAD_BYTES);
    match builder
        .serve_connection(TokioIo::new(stream), service)
        .await
    {
        Err(error) if error.is_parse() => Err(Error::with_causes(Kind::BadData, &error)),
        // The rest are clients that went idle or away.
        _ => Ok(()),
    }
}
