//! Describe JSON, read from a real org and served by this one.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::table::Table;
use super::{Field, Kind, Object};
use crate::{Error, Result};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Described {
    name: String,
    key_prefix: Option<String>,
    queryable: Option<bool>,
    replicateable: Option<bool>,
    fields: Vec<Json>,
}

pub fn parse(json: &str) -> Result<Object> {
    let described: Described =
        serde_json::from_str(json).map_err(Error::context("not an object's describe"))?;
    let mut object = Object::bare(&described.name);
    object.key_prefix = described
        .key_prefix
        .filter(|p| p.len() == 3 && p.is_ascii());
    object.queryable = described.queryable.unwrap_or(true);
    object.replicateable = described.replicateable.unwrap_or(true);
    for field in &described.fields {
        let unnamed = || Error::new(format!("a field of {} has no name", described.name));
        let name = field["name"].as_str().ok_or_else(unnamed)?;
        object = object.with(Field {
            calculated: field["calculated"] == true,
            described: Some(field.to_string()),
            ..Field::new(
                name,
                Kind::deserialize(&field["type"]).unwrap_or(Kind::Text),
            )
        });
    }
    Ok(object)
}

/// The object's entry in the global describe.
pub fn summary(table: &Table, version: u32) -> Json {
    let object = &table.object;
    let url = format!("/services/data/v{version}.0/sobjects/{}", object.name);
    json!({
        "name": object.name,
        "label": object.name,
        "custom": object.name.contains("__"),
        "customSetting": false,
        "deprecatedAndHidden": false,
        "keyPrefix": table.key_prefix,
        "queryable": object.queryable,
        "retrieveable": object.queryable,
        "replicateable": object.replication_stamp().is_some(),
        "undeletable": object.recycle_bin && object.position("IsDeleted").is_some(),
        "urls": {"sobject": url, "describe": format!("{url}/describe")},
    })
}

pub fn full(table: &Table, version: u32) -> String {
    let mut compounds = HashMap::new();
    for field in table.object.fields() {
        let components = field.components().into_iter();
        compounds.extend(components.map(|(_, name)| (name, field.name.as_str())));
    }
    let fields = table
        .object
        .fields()
        .filter(|field| !field.junction)
        .map(|field| {
            let made_up = || describe_field(field, compounds.get(&field.name).copied());
            field.described.clone().unwrap_or_else(made_up)
        });
    let fields = fields.collect::<Vec<_>>().join(",");
    let mut text = summary(table, version).to_string();
    text.pop();
    format!(r#"{text},"childRelationships":[],"fields":[{fields}]}}"#)
}

fn describe_field(field: &Field, compound: Option<&str>) -> String {
    let Field { name, kind, .. } = field;
    // Scale is for display only, so generated values exceed it on purpose.
    let (length, digits, precision, scale) = match kind {
        Kind::Id | Kind::Reference => (18, 0, 0, 0),
        Kind::Int => (0, 9, 0, 0),
        Kind::Long => (0, 18, 0, 0),
        Kind::Double | Kind::Currency | Kind::Percent => (0, 0, 18, 1),
        Kind::TextArea => (32_000, 0, 0, 0),
        _ if kind.soap_type() == "xsd:string" => (255, 0, 0, 0),
        _ => (0, 0, 0, 0),
    };
    format!(
        concat!(
            r#"{{"name":"{0}","label":"{0}","type":{1},"soapType":"{2}","length":{3},"#,
            r#""digits":{4},"precision":{5},"scale":{6},"nillable":{7},"calculated":{8},"#,
            r#""custom":{9},"filterable":{10},"sortable":{10},"compoundFieldName":{11}}}"#
        ),
        name,
        json!(kind),
        kind.soap_type(),
        length,
        digits,
        precision,
        scale,
        !field.is_system() && *kind != Kind::Boolean,
        field.calculated,
        name.contains("__"),
        kind.is_filterable(),
        json!(compound),
    )
}
