//! A loopback HTTP server around a blocking handler, able to delay a reply or cut it short.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use futures::{StreamExt, stream};
use tokio::runtime::Runtime;
use tokio::task::spawn_blocking;

use crate::{Error, Result};

const MAX_REQUEST_BYTES: usize = 64 << 20;
const FILE_READ_BYTES: u64 = 512 << 10;
/// Smaller bodies are framed as gzip but not squeezed, which keeps a debug build quick.
const SQUEEZE_FROM_BYTES: usize = 256 << 10;

pub struct Call {
    pub method: String,
    /// The path and query, as sent.
    pub target: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Call {
    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap_or_default()
    }

    pub fn parameter(&self, name: &str) -> Option<String> {
        form_value(self.target.split_once('?')?.1.as_bytes(), name)
    }

    pub fn form(&self, name: &str) -> Option<String> {
        form_value(&self.body, name)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn has_content_type(&self, wanted: &str) -> bool {
        self.header("content-type")
            .is_some_and(|sent| sent.starts_with(wanted))
    }

    pub fn accepts_gzip(&self) -> bool {
        self.header("accept-encoding")
            .is_some_and(|codings| codings.contains("gzip"))
    }
}

fn form_value(form: &[u8], name: &str) -> Option<String> {
    form_urlencoded::parse(form)
        .find(|(key, _)| key == name)
        .map(|(_, value)| value.into_owned())
}

pub enum Body {
    Bytes(Vec<u8>),
    /// Rendered after the handler has let go of its locks.
    Deferred(Box<dyn FnOnce() -> Vec<u8> + Send>),
    GzipFile(PathBuf),
}

pub struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Body,
    /// Drop the connection halfway through the body.
    pub cut: bool,
    pub delay: Duration,
}

impl Reply {
    pub fn new(status: u16, content_type: &str, body: Body) -> Self {
        Self {
            status,
            headers: vec![("content-type", content_type.to_owned())],
            body,
            cut: false,
            delay: Duration::ZERO,
        }
    }

    pub fn text(status: u16, content_type: &str, text: impl ToString) -> Self {
        let body = Body::Bytes(text.to_string().into_bytes());
        Self::new(status, content_type, body)
    }

    pub fn json(status: u16, json: impl ToString) -> Self {
        Self::text(status, "application/json;charset=UTF-8", json)
    }

    pub fn header(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }
}

/// Stops when dropped.
pub struct Server(Option<Runtime>);

impl Server {
    /// Returns the listener and its URL. Port 0 picks a free one.
    pub fn bind(port: u16) -> Result<(TcpListener, String)> {
        let bind = || {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
            listener.set_nonblocking(true)?;
            let url = format!("http://{}", listener.local_addr()?);
            io::Result::Ok((listener, url))
        };
        bind().map_err(Error::context(format!("cannot listen on port {port}")))
    }

    /// `handler` answers whatever `routes` do not.
    pub fn start(
        listener: TcpListener,
        routes: axum::Router,
        handler: impl Fn(&Call) -> Reply + Send + Sync + 'static,
    ) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .enable_all()
            .build()
            .map_err(Error::context("cannot start the server"))?;
        let listener = {
            let _inside = runtime.enter();
            tokio::net::TcpListener::from_std(listener)
                .map_err(Error::context("cannot start the server"))?
        };
        let handler = Arc::new(handler);
        let router = routes.fallback(move |request: axum::extract::Request| {
            let handler = Arc::clone(&handler);
            async move {
                answer(request, &*handler).await.unwrap_or_else(|cause| {
                    (StatusCode::INTERNAL_SERVER_ERROR, cause.to_string()).into_response()
                })
            }
        });
        let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
        runtime.spawn(async move { axum::serve(listener, router).await });
        Ok(Self(Some(runtime)))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

async fn answer(
    request: axum::extract::Request,
    handler: &impl Fn(&Call) -> Reply,
) -> io::Result<Response> {
    let (head, body) = request.into_parts();
    let call = Call {
        method: head.method.to_string(),
        target: head.uri.path_and_query().map_or("/", |p| p.as_str()).into(),
        headers: head.headers,
        body: axum::body::to_bytes(body, MAX_REQUEST_BYTES)
            .await
            .map_err(io::Error::other)?,
    };
    let reply = handler(&call);
    if !reply.delay.is_zero() {
        tokio::time::sleep(reply.delay).await;
    }

    let zipped = call.accepts_gzip() && reply.status != 204;
    let encode = move |bytes: Vec<u8>| if zipped { gzip(&bytes) } else { Ok(bytes) };
    let (length, body) = match reply.body {
        Body::Bytes(bytes) => from_memory(encode(bytes)?, reply.cut),
        Body::Deferred(render) => {
            from_memory(spawn_blocking(move || encode(render())).await??, reply.cut)
        }
        Body::GzipFile(path) => from_file(File::open(path)?, reply.cut)?,
    };
    let mut response = Response::builder()
        .status(reply.status)
        .header("content-length", length);
    if zipped {
        response = response.header("content-encoding", "gzip");
    }
    for (name, value) in reply.headers {
        response = response.header(name, value);
    }
    response.body(body).map_err(io::Error::other)
}

fn gzip(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let level = u32::from(bytes.len() >= SQUEEZE_FROM_BYTES);
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(level));
    encoder.write_all(bytes)?;
    encoder.finish()
}

fn from_memory(mut bytes: Vec<u8>, cut: bool) -> (u64, axum::body::Body) {
    let length = bytes.len() as u64;
    if !cut {
        return (length, bytes.into());
    }
    bytes.truncate(bytes.len() / 2);
    let failure = stream::once(async {
        // Lets the first half leave before the connection drops.
        tokio::task::yield_now().await;
        Err(io::Error::other("cut on purpose"))
    });
    let halves = stream::iter([Ok(bytes)]).chain(failure);
    (length, axum::body::Body::from_stream(halves))
}

fn from_file(mut file: File, cut: bool) -> io::Result<(u64, axum::body::Body)> {
    if cut {
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        return Ok(from_memory(bytes, true));
    }
    let length = file.metadata()?.len();
    // Read in place: the pages sit in the page cache, and a hop to another thread costs more.
    let pieces = std::iter::from_fn(move || {
        let mut piece = Vec::with_capacity(FILE_READ_BYTES as usize);
        match (&mut file).take(FILE_READ_BYTES).read_to_end(&mut piece) {
            Ok(0) => None,
            outcome => Some(outcome.map(|_| piece)),
        }
    });
    Ok((length, axum::body::Body::from_stream(stream::iter(pieces))))
}
