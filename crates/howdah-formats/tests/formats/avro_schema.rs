use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Schema};
use howdah_formats::{
    Format, WriteOptions,
    avro::{NAME, null_last, schema_from_json, schema_to_json},
};
use serde_json::{Value, json};

use crate::table::{open, write};

fn to_value(schema: &Schema) -> Value {
    schema_to_json(schema).unwrap().parse().unwrap()
}

#[test]
fn spells_the_schema_of_salesforce2hadoop() {
    let fields = vec![
        null_last(Field::new("Id", DataType::Utf8, true)),
        Field::new("Amount", DataType::Float64, true),
        Field::new("Count", DataType::Int32, false),
    ];
    let schema = Schema::new_with_metadata(fields, [(NAME.into(), "Account".into())].into());
    let expected = json!({"type": "record", "name": "Account", "fields": [
        {"name": "Id", "type": ["string", "null"]},
        {"name": "Amount", "type": ["null", "double"], "default": null},
        {"name": "Count", "type": "int"},
    ]});
    assert_eq!(schema_to_json(&schema).unwrap(), format!("{expected:#}"));
    assert_eq!(schema_from_json(&expected.to_string()).unwrap(), schema);
}

#[test]
fn every_attribute_survives_arrow_and_a_file() {
    let original = json!({"type": "record", "name": "Lead", "namespace": "org.example", "doc": "Leads", "fields": [
        {"name": "a", "type": ["null", {"type": "string", "avro.java.string": "String"}]},
        {"name": "b", "type": ["long", "null"], "default": 7, "doc": "Seven", "aliases": ["old"]},
        {"name": "c", "type": {"type": "int", "logicalType": "date"}, "default": 0},
        {"name": "d", "type": {"type": "bytes"}},
    ]});
    let schema = Arc::new(schema_from_json(&original.to_string()).unwrap());
    assert_eq!(to_value(&schema), original);
    let file = write(
        &RecordBatch::new_empty(schema),
        &WriteOptions::new(Format::Avro),
    );
    assert_eq!(to_value(&open(&file).schema()), original);
}

#[test]
fn what_avro_or_howdah_cannot_hold_is_refused_by_name() {
    let parse = |kind: Value| {
        let record =
            json!({"type": "record", "name": "R", "fields": [{"name": "Tags", "type": kind}]});
        schema_from_json(&record.to_string())
            .unwrap_err()
            .to_string()
    };
    assert_eq!(
        parse(json!(["int", "string"])),
        r#"column Tags: the Avro type ["int","string"] is not supported"#
    );
    assert!(
        parse(json!({"type": "long", "logicalType": "timestamp-micros"}))
            .contains("timestamp-micros")
    );
    assert!(
        schema_from_json("\"string\"")
            .unwrap_err()
            .message()
            .contains("not a record")
    );

    let spaced = Schema::new(vec![Field::new("first name", DataType::Utf8, true)]);
    assert_eq!(
        schema_to_json(&spaced).unwrap_err().message(),
        "`first name` is not a valid Avro name"
    );
}
