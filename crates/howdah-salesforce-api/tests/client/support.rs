use std::{collections::BTreeMap, sync::Arc};

use arrow_array::{Array, RecordBatch, cast::AsArray, types::*};
use arrow_schema::DataType;
use howdah_core::{Retry, parallel_map};
use howdah_salesforce_api::*;
use howdah_sim::salesforce::{CLIENT_ID, CLIENT_SECRET, Object, Org, Row, Sim, Value};
use jiff::Timestamp;

pub const THING: &str = "Thing__c";

/// The demo org, plus an object with a field of every kind and that many rows.
pub fn sim_with(rows: usize) -> Sim {
    let mut org = Org::demo(7);
    org.define(Object::standard(THING).all_kinds()).unwrap();
    org.generate_aged(THING, rows, 86_400).unwrap();
    Sim::start(org).unwrap()
}

pub fn client_credentials() -> Credentials {
    Credentials::ClientCredentials {
        client_id: CLIENT_ID.into(),
        client_secret: CLIENT_SECRET.into(),
    }
}

pub fn config(url: &str, credentials: Credentials) -> Config {
    Config {
        retry: Retry::immediate(4),
        bulk_threshold: 100,
        ..Config::new(url, credentials)
    }
}

pub fn login(sim: &Sim) -> Client {
    Client::login(config(sim.url(), client_credentials())).unwrap()
}

pub fn request(client: &Client, object: &str, transport: Transport) -> ReadRequest {
    let object = client.describe(object).unwrap();
    ReadRequest {
        transport,
        ..ReadRequest::new(&object, Arc::new(object.schema(Types::Logical)))
    }
}

pub fn since(second: i64) -> Filter {
    Filter {
        stamps: Some(StampRange {
            field: "SystemModstamp".into(),
            from: Some(Timestamp::from_second(second).unwrap()),
            until: None,
        }),
        ..Filter::default()
    }
}

/// Runs the read on three threads.
pub fn batches(client: &Client, request: ReadRequest) -> ApiResult<Vec<RecordBatch>> {
    let splits = client.read(request)?.splits(3);
    let outcomes = parallel_map(3, splits, Iterator::collect::<Vec<_>>);
    outcomes.into_iter().flatten().collect()
}

/// The rows in the order of their Ids.
pub fn read(client: &Client, request: ReadRequest) -> ApiResult<Vec<Row>> {
    let mut rows = Vec::new();
    for batch in batches(client, request)? {
        let schema = batch.schema();
        rows.extend((0..batch.num_rows()).map(|row| {
            let columns = schema.fields().iter().zip(batch.columns());
            let cells = columns.map(|(field, array)| (field.name().clone(), value(array, row)));
            cells.collect::<Row>()
        }));
    }
    rows.sort_by_key(|row| row.get("Id").and_then(Value::text));
    Ok(rows)
}

fn value(array: &dyn Array, row: usize) -> Value {
    match array.data_type() {
        _ if array.is_null(row) => Value::Null,
        DataType::Boolean => Value::Bool(array.as_boolean().value(row)),
        DataType::Int32 => Value::Int(array.as_primitive::<Int32Type>().value(row).into()),
        DataType::Int64 => Value::Int(array.as_primitive::<Int64Type>().value(row)),
        DataType::Float64 => Value::Double(array.as_primitive::<Float64Type>().value(row)),
        DataType::Date32 => Value::Date(array.as_primitive::<Date32Type>().value(row)),
        DataType::Time32(_) => {
            Value::Time(array.as_primitive::<Time32MillisecondType>().value(row))
        }
        DataType::Timestamp(..) => {
            Value::DateTime(array.as_primitive::<TimestampMillisecondType>().value(row))
        }
        DataType::Binary => Value::Bytes(array.as_binary::<i32>().value(row).into()),
        _ => Value::Text(array.as_string::<i32>().value(row).into()),
    }
}

pub fn ids(rows: &[Row]) -> Vec<String> {
    rows.iter().map(|row| row["Id"].text().unwrap()).collect()
}

/// Compares by SOAP's spelling, which is what a text column holds and tells all values apart.
pub fn assert_matches_org(sim: &Sim, object: &str, rows: &[Row]) {
    let truth = sim.org().rows(object).unwrap();
    assert_eq!(rows.len(), truth.len(), "{object}");
    for (row, truth) in rows.iter().zip(&truth) {
        let spelled = |row: &Row| -> BTreeMap<_, _> {
            truth.keys().map(|name| (name, row[name].text())).collect()
        };
        assert_eq!(spelled(row), spelled(truth), "{object}");
    }
}

pub fn assert_reads_exactly(sim: &Sim, client: &Client, object: &str, transport: Transport) {
    let rows = read(client, request(client, object, transport)).unwrap();
    assert_matches_org(sim, object, &rows);
}

pub fn assert_mentions(error: &impl std::fmt::Display, words: &str) {
    assert!(
        error.to_string().contains(words),
        "{words:?} is not in: {error}"
    );
}
