//! The HTTP server for metrics and health.

use std::collections::BTreeMap;

use howdah_core::{Error, Result, ResultExt};
use hyper::StatusCode;

use crate::{
    Agent, Log, Monitor,
    net::{
        Listener,
        http::{self, Reply},
    },
    worker::Worker,
};

const MAX_CONNECTIONS: usize = 64;

pub(crate) struct MetricsServer {
    listener: Listener,
    /// Whether `/metrics` itself is in Prometheus's format.
    prometheus: bool,
}

impl MetricsServer {
    /// Binds where the `flume.monitoring.*` system properties say, if they ask for a server.
    pub fn bind(system: &BTreeMap<String, String>, log: &Log) -> Result<Option<Self>> {
        let property = |name: &str| {
            system
                .get(&format!("flume.monitoring.{name}"))
                .map(|it| it.trim())
        };
        let prometheus = match property("type").map(str::to_lowercase).as_deref() {
            None => return Ok(None),
            Some("http") => false,
            Some("prometheus") => true,
            Some(other) => {
                let error = Error::usage(format!("howdah has no flume.monitoring.type `{other}`"));
                return Err(error.remedy("Use http or prometheus"));
            }
        };
        let port = property("port").unwrap_or("41414").parse();
        let port =
            port.map_err(|_| Error::usage("flume.monitoring.port must be from 0 to 65535"))?;
        let listener = Listener::bind(
            property("bind").unwrap_or("0.0.0.0"),
            &[port],
            MAX_CONNECTIONS,
        );
        let listener = listener.context("metrics")?;
        for address in listener.addresses()? {
            log(&format!("metrics are at http://{address}/metrics"));
        }
        Ok(Some(Self {
            listener,
            prometheus,
        }))
    }

    pub fn serve(self, agent: &Agent) -> Result<Worker> {
        let (context, monitor) = (agent.own_context(), agent.monitor().clone());
        Worker::spawn(&context.clone(), move || {
            self.listener.serve(&context, |socket, _| {
                http::serve(socket, None, async |request| {
                    self.answer(&monitor, request.uri().path())
                })
            });
        })
    }

    fn answer(&self, monitor: &Monitor, path: &str) -> Reply {
        match path.trim_end_matches('/') {
            "/metrics" if !self.prometheus => Reply {
                content_type: "application/json;charset=utf-8",
                ..Reply::text(StatusCode::OK, monitor.json())
            },
            "/metrics" | "/metrics/prometheus" => Reply {
                content_type: "text/plain; version=0.0.4",
                ..Reply::text(StatusCode::OK, monitor.prometheus().trim_end())
            },
            "/health" => match monitor.problems() {
                problems if problems.is_empty() => Reply::text(StatusCode::OK, "ok"),
                problems => Reply::text(StatusCode::SERVICE_UNAVAILABLE, problems.join("\n")),
            },
            _ => Reply::text(
                StatusCode::NOT_FOUND,
                "Try /metrics, /metrics/prometheus or /health",
            ),
        }
    }
}
