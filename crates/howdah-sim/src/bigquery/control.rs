//! The control API: `POST /sim` with `{"op": …}`.

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::{
    Fault, Service,
    refusal::Refusal,
    tables::{Table, parse_schema},
    value,
};
use crate::{
    Error, Result,
    http::{Call, Reply},
};

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
enum Command {
    Create { table: String, columns: Json },
    Tables,
    Rows { table: String },
    Count { table: String },
    Requests,
    Fail(Fault),
    ClearFaults,
    ExpireTokens,
    ExpireStreams,
    CloseConnections,
    Limit { request_bytes: usize },
    CountOnly,
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::new(refusal.message)
    }
}

impl Service {
    pub(super) fn answer_control(&mut self, call: &Call) -> Reply {
        let command = serde_json::from_slice(&call.body).map_err(Error::context("not JSON"));
        match command.and_then(|command| self.control(command)) {
            Ok(result) => Reply::json(200, result),
            Err(error) => Reply::text(400, "text/plain", error),
        }
    }

    pub(super) fn control(&mut self, command: Json) -> Result<Json> {
        match serde_json::from_value(command).map_err(Error::context("no such command"))? {
            Command::Create { table, columns } => self.create(table, &columns)?,
            Command::Tables => return Ok(self.tables.keys().cloned().collect()),
            Command::Rows { table } => return Ok(self.rows(&table)?.into()),
            Command::Count { table } => return Ok(self.table(&table)?.count.into()),
            Command::Requests => return Ok(json!(self.requests)),
            Command::Fail(fault) => self.faults.push(fault),
            Command::ClearFaults => self.faults.clear(),
            Command::ExpireTokens => self.tokens.clear(),
            Command::ExpireStreams => self.streams.clear(),
            Command::CloseConnections => self.hang_up.notify_waiters(),
            Command::Limit { request_bytes } => self.max_request_bytes = Some(request_bytes),
            Command::CountOnly => self.counts_only = true,
        }
        Ok(Json::Null)
    }

    pub(super) fn rows(&mut self, table: &str) -> Result<Vec<Json>> {
        let Table { fields, rows, .. } = self.table(table)?;
        Ok(rows
            .iter()
            .map(|row| value::readable(fields, row))
            .collect())
    }

    fn create(&mut self, name: String, columns: &Json) -> Result<()> {
        let column =
            |text: &str| Json::from_iter(["name", "type", "mode"].into_iter().zip(text.split(':')));
        let fields = match columns.as_str() {
            Some(text) => parse_schema(&text.split_terminator(',').map(column).collect())?,
            None => parse_schema(columns)?,
        };
        if let Some(table) = self.tables.get(&name) {
            return Ok(self.change_schema(&name, [table.fields.to_vec(), fields].concat())?);
        }
        let (dataset, _) =
            (name.rsplit_once('.')).ok_or_else(|| Error::new("write PROJECT.DATASET.TABLE"))?;
        self.datasets.insert(dataset.to_owned());
        let table = Table::new(fields, self.next_serial());
        self.tables.insert(name, table);
        Ok(())
    }
}
