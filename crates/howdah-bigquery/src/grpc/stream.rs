//! Appending to one stream, with any number of requests in flight.

use std::{
    collections::VecDeque,
    sync::{Arc, mpsc},
};

use howdah_core::{Error, Result};
use tokio::{sync::mpsc::UnboundedSender, task::JoinHandle};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Code, Status, client::Grpc, codegen::http::uri::PathAndQuery};

use super::{
    StreamKind,
    api::{
        AppendRowsResponse, append_rows_request::MissingValueInterpretation,
        append_rows_response::Response,
    },
    messages::{AppendRows, ProtoData},
    runtime, timed_out,
};
use crate::{Client, Failure, RowError, Schema};

const APPEND_ROWS: &str = "/google.cloud.bigquery.storage.v1.BigQueryWrite/AppendRows";

/// What became of one request.
#[derive(Debug)]
pub enum Appended {
    /// Now, or by an earlier request at the same offset.
    Stored,
    /// No row was stored, because of these.
    BadRows(Vec<RowError>),
    /// No row was stored. So it is with every request that was sent behind one that failed.
    Refused(Failure),
}

/// A stream whose every request states its offset.
pub struct WriteStream {
    client: Client,
    name: String,
    kind: StreamKind,
    stored: u64,
    /// The offset after each request that awaits its answer.
    in_flight: VecDeque<u64>,
    connection: Option<Connection>,
}

struct Connection {
    /// BigQuery reads the descriptor of a connection's first request only.
    schema: Arc<Schema>,
    requests: UnboundedSender<AppendRows>,
    answers: mpsc::Receiver<Result<AppendRowsResponse, Status>>,
    task: JoinHandle<()>,
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl WriteStream {
    pub(super) fn new(client: Client, name: String, kind: StreamKind) -> Self {
        Self {
            client,
            name,
            kind,
            stored: 0,
            in_flight: VecDeque::new(),
            connection: None,
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The rows that are known to be stored.
    pub fn stored(&self) -> u64 {
        self.stored
    }

    /// Sends rows in [`Format::Proto`](crate::Format::Proto) behind those in flight, which must be
    /// of the same schema, and does not wait. After an error these rows have not left.
    pub fn send(&mut self, schema: &Arc<Schema>, rows: &[&[u8]]) -> Result<()> {
        if self.in_flight.is_empty() {
            // The server closes a connection that is idle.
            (self.connection)
                .take_if(|it| it.task.is_finished() || !Arc::ptr_eq(&it.schema, schema));
        }
        let (connection, is_new) = match self.connection.take() {
            Some(connection) => (connection, false),
            None => (self.connect(schema)?, true),
        };
        let offset = self.in_flight.back().copied().unwrap_or(self.stored);
        let request = AppendRows {
            write_stream: self.name.clone(),
            offset: Some(offset as i64),
            proto_rows: Some(ProtoData::new(is_new.then_some(schema), rows)),
            default_missing_value_interpretation: match self.kind {
                StreamKind::Committed => MissingValueInterpretation::DefaultValue as i32,
                StreamKind::Pending => MissingValueInterpretation::NullValue as i32,
            },
        };
        // If the call has ended, `receive` tells why.
        let _ = self.connection.insert(connection).requests.send(request);
        self.in_flight.push_back(offset + rows.len() as u64);
        Ok(())
    }

    /// Waits for the answer to the oldest request in flight.
    ///
    /// After a failure nobody knows whether those in flight were stored, and they are forgotten.
    /// Either send the very same rows again, or [finalize](Client::finalize) the stream to learn it.
    pub fn receive(&mut self) -> Result<Appended, Failure> {
        let answer = self
            .next_answer()
            .map_err(|failure| self.client.heed(failure));
        if answer.is_err() {
            self.disconnect();
        }
        answer
    }

    /// Closes the connection, and forgets what is in flight.
    pub fn disconnect(&mut self) {
        self.connection = None;
        self.in_flight.clear();
    }

    fn next_answer(&mut self) -> Result<Appended, Failure> {
        let awaited = self.connection.as_ref().zip(self.in_flight.pop_front());
        let (connection, end) = awaited.ok_or_else(|| Error::failed("no request is in flight"))?;
        let answer = match connection
            .answers
            .recv_timeout(self.client.0.http.read_timeout)
        {
            Ok(answer) => answer?,
            Err(mpsc::RecvTimeoutError::Timeout) => return Err(timed_out().into()),
            Err(_) => return Err(Error::retryable("the server closed the connection").into()),
        };
        if !answer.row_errors.is_empty() {
            let errors = answer.row_errors.into_iter().map(|error| RowError {
                index: error.index as usize,
                reason: error.message,
                is_invalid: true,
            });
            return Ok(Appended::BadRows(errors.collect()));
        }
        let (code, message) = match answer.response {
            Some(Response::AppendResult(_)) => (Code::Ok, String::new()),
            Some(Response::Error(status)) => (Code::from(status.code), status.message),
            None => (Code::Unknown, "the answer is empty".to_owned()),
        };
        match code {
            Code::Ok | Code::AlreadyExists => {
                self.stored = end;
                Ok(Appended::Stored)
            }
            Code::InvalidArgument | Code::OutOfRange | Code::Aborted => {
                Ok(Appended::Refused(Failure::of_grpc(code, &message)))
            }
            _ => Err(Failure::of_grpc(code, &message)),
        }
    }

    fn connect(&self, schema: &Arc<Schema>) -> Result<Connection> {
        let (requests, outgoing) = tokio::sync::mpsc::unbounded_channel();
        let (incoming, answers) = mpsc::channel();
        let outgoing = UnboundedReceiverStream::new(outgoing);
        let request = self.client.routed("write_stream", &self.name, outgoing)?;
        let mut grpc = Grpc::new(self.client.channel()?);
        let task = runtime()?.spawn(async move {
            let call = async {
                grpc.ready()
                    .await
                    .map_err(|error| Status::from_error(error.into()))?;
                let path = PathAndQuery::from_static(APPEND_ROWS);
                let codec = tonic_prost::ProstCodec::default();
                let mut replies = grpc.streaming(request, path, codec).await?.into_inner();
                while let Some(answer) = replies.message().await? {
                    let _ = incoming.send(Ok(answer));
                }
                Ok(())
            };
            if let Err(status) = call.await {
                let _ = incoming.send(Err(status));
            }
        });
        Ok(Connection {
            schema: schema.clone(),
            requests,
            answers,
            task,
        })
    }
}
