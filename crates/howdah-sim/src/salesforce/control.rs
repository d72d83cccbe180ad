//! `POST /sim`: the library's controls as JSON, for tests in other languages.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value as Json, json};

use super::api::Service;
use super::{Fault, Field, Kind, Org, Transaction, Value};
use crate::http::{Call, Reply};
use crate::{Error, Result};

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case", deny_unknown_fields)]
enum Command {
    Objects {},
    Fields {
        object: String,
    },
    Rows {
        object: String,
    },
    Generate {
        object: String,
        count: usize,
        #[serde(default)]
        age: i64,
    },
    Insert {
        object: String,
        values: Map<String, Json>,
    },
    Set {
        object: String,
        id: String,
        values: Map<String, Json>,
    },
    Edit(Rows),
    Delete(Rows),
    Undelete(Rows),
    Purge(Rows),
    HardDelete(Rows),
    HardDeleteUnlogged(Rows),
    Archive(Rows),
    Share(Rows),
    Unshare(Rows),
    Recalculate {
        object: String,
    },
    PurgeDeleteLog {
        object: String,
    },
    Reset {
        object: String,
    },
    AddField {
        object: String,
        field: String,
        #[serde(rename = "type")]
        kind: Kind,
        #[serde(default)]
        formula: bool,
        #[serde(default)]
        fill: bool,
    },
    RemoveField {
        object: String,
        field: String,
    },
    HideField {
        object: String,
        field: String,
        hidden: bool,
    },
    RetypeField {
        object: String,
        field: String,
        #[serde(rename = "type")]
        kind: Kind,
    },
    Begin {},
    Within {
        transaction: u64,
        command: Box<Command>,
    },
    Commit {
        transaction: u64,
    },
    Advance {
        seconds: i32,
    },
    SetTime {
        seconds: u32,
    },
    Settings {
        set: Map<String, Json>,
    },
    SetOrgId {
        id: String,
    },
    Session {},
    ExpireSessions {},
    Fail(Fault),
    ClearFaults {},
    Requests {},
    ClearRequests {},
    Stats {},
}

/// The rows with these `ids`, and `count` scattered ones.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rows {
    object: String,
    #[serde(default)]
    ids: Vec<String>,
    #[serde(default)]
    count: usize,
}

impl Rows {
    fn each(
        mut self,
        org: &mut Org,
        change: impl Fn(&mut Org, &str, &str) -> Result<()>,
    ) -> Result<Json> {
        self.ids.extend(org.pick(&self.object, self.count)?);
        let mut ids = self.ids.iter();
        ids.try_for_each(|id| change(org, &self.object, id))?;
        Ok(json!(self.ids))
    }
}

pub fn handle(org: &mut Org, service: &mut Service, call: &Call) -> Reply {
    let command = serde_json::from_slice(&call.body).map_err(Error::context("bad command"));
    match command.and_then(|command| run(org, service, command)) {
        Ok(result) => Reply::json(200, result),
        Err(error) => Reply::text(400, "text/plain;charset=UTF-8", error),
    }
}

fn run(org: &mut Org, service: &mut Service, command: Command) -> Result<Json> {
    use Command::*;
    Ok(match command {
        Objects {} => json!(org.object_names()),
        Fields { object } => {
            let fields = org.object(&object)?.fields();
            let fields = fields.map(|field| (field.name.clone(), json!(field.kind)));
            Json::Object(fields.collect())
        }
        Rows { object } => {
            let rows = org.rows(&object)?.into_iter().map(|row| {
                let texts = row.into_iter().map(|(name, value)| (name, value.text()));
                texts.collect::<BTreeMap<_, _>>()
            });
            json!(rows.collect::<Vec<_>>())
        }
        Generate { object, count, age } => json!(org.generate_aged(&object, count, age)?),
        Insert { object, values } => json!(org.insert(&object, &typed(org, &object, &values)?)?),
        Set { object, id, values } => {
            json!(org.update(&object, &id, &typed(org, &object, &values)?)?)
        }
        Edit(rows) => rows.each(org, Org::edit)?,
        Delete(rows) => rows.each(org, Org::delete)?,
        Undelete(rows) => rows.each(org, Org::undelete)?,
        Purge(rows) => rows.each(org, Org::purge)?,
        HardDelete(rows) => rows.each(org, |org, name, id| org.hard_delete(name, id, true))?,
        HardDeleteUnlogged(rows) => {
            rows.each(org, |org, name, id| org.hard_delete(name, id, false))?
        }
        Archive(rows) => rows.each(org, Org::archive)?,
        Share(rows) => rows.each(org, |org, name, id| org.set_shared(name, id, true))?,
        Unshare(rows) => rows.each(org, |org, name, id| org.set_shared(name, id, false))?,
        Recalculate { object } => json!(org.recalculate(&object)?),
        PurgeDeleteLog { object } => json!(org.purge_delete_log(&object)?),
        Reset { object } => json!(org.reset(&object)?),
        AddField {
            object,
            field,
            kind,
            formula,
            fill,
        } => {
            let mut field = Field::new(&field, kind);
            field.calculated = formula;
            json!(org.add_field(&object, field, fill)?)
        }
        RemoveField { object, field } => json!(org.remove_field(&object, &field)?),
        HideField {
            object,
            field,
            hidden,
        } => json!(org.set_field_hidden(&object, &field, hidden)?),
        RetypeField {
            object,
            field,
            kind,
        } => json!(org.retype_field(&object, &field, kind)?),
        Begin {} => json!(org.begin().0),
        Within {
            transaction,
            command,
        } => org.within(Transaction(transaction), |org| run(org, service, *command))?,
        Commit { transaction } => json!(org.commit(Transaction(transaction))?),
        Advance { seconds } => json!(org.advance(seconds.into())),
        SetTime { seconds } => json!(org.set_time(seconds.into())),
        Settings { set } => {
            let mut settings = json!(org.settings);
            set.into_iter().for_each(|(key, new)| settings[key] = new);
            org.settings =
                Deserialize::deserialize(&settings).map_err(Error::context("settings"))?;
            settings
        }
        SetOrgId { id } => json!(std::mem::replace(&mut org.id, id)),
        Session {} => json!(service.sessions.open(&org.id)),
        ExpireSessions {} => json!(service.sessions.expire_all()),
        Fail(fault) => json!(service.faults.0.push(fault)),
        ClearFaults {} => json!(service.faults.0.clear()),
        Requests {} => json!(service.log),
        ClearRequests {} => json!(service.log.clear()),
        Stats {} => json!({
            "now": org.now(),
            "cpu_seconds": cpu_seconds(),
            "pages_from_disk": service.pages_from_disk,
            "pages_computed": service.pages_computed,
        }),
    })
}

/// Reads values that are JSON's own, or text as Bulk spells it.
fn typed<'a>(
    org: &Org,
    object: &str,
    values: &'a Map<String, Json>,
) -> Result<Vec<(&'a str, Value)>> {
    let table = org.table(object)?;
    let read = |(name, json): (&'a String, &Json)| {
        let kind = table.object.all_fields[table.field_position(name)?].kind;
        let value = match json {
            Json::Null => Some(Value::Null),
            Json::String(text) if text.is_empty() => Some(Value::Null),
            Json::String(text) => Value::parse(kind, text),
            other => Value::parse(kind, &other.to_string()),
        };
        let unfit = || Error::new(format!("{object}.{name} is {kind:?}, which {json} is not"));
        Ok((name.as_str(), value.ok_or_else(unfit)?))
    };
    values.iter().map(read).collect()
}

/// This process's user and system time, where Linux tells it.
fn cpu_seconds() -> Option<f64> {
    const TICKS_PER_SECOND: f64 = 100.0;
    let stat = std::fs::read_to_string("/proc/self/stat").ok()?;
    let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    let ticks: Option<f64> = times.map(|ticks| ticks.parse::<f64>().ok()).sum();
    Some(ticks? / TICKS_PER_SECOND)
}
