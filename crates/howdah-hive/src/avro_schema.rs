//! The columns that Hive sees in an Avro schema, and the schema that it gives to columns.

use std::collections::HashMap;

use howdah_core::{Error, Result};
use serde_json::{Value, json};

use crate::{Column, HiveType};

pub const LITERAL: &str = "avro.schema.literal";
pub const URL: &str = "avro.schema.url";

pub fn fields(json: &str) -> Result<Vec<Value>> {
    let mut schema: Value = serde_json::from_str(json)
        .map_err(|error| Error::usage(format!("not valid JSON: {error}")))?;
    match schema.get_mut("fields").map(Value::take) {
        Some(Value::Array(fields)) => Ok(fields),
        _ => Err(Error::usage("it is not a record")),
    }
}

pub fn columns(json: &str) -> Result<Vec<Column>> {
    let members = members(&fields(json)?, &mut HashMap::new())?;
    Ok(members
        .into_iter()
        .map(|(name, hive_type)| Column::new(&name, hive_type))
        .collect())
}

fn members(
    fields: &[Value],
    named: &mut HashMap<String, HiveType>,
) -> Result<Vec<(String, HiveType)>> {
    let member = |field: &Value| {
        let name = field["name"]
            .as_str()
            .ok_or_else(|| Error::usage("a field has no name"))?;
        Ok((
            name.to_lowercase(),
            hive_type(&field["type"], named).map_err(|error| error.context(name))?,
        ))
    };
    fields.iter().map(member).collect()
}

fn hive_type(schema: &Value, named: &mut HashMap<String, HiveType>) -> Result<HiveType> {
    if let Value::Array(branches) = schema {
        return match branches
            .iter()
            .filter(|branch| *branch != "null")
            .collect::<Vec<_>>()[..]
        {
            [] => Ok(HiveType::Void),
            [only] => hive_type(only, named),
            _ => Err(Error::usage("a union of several types is not supported")),
        };
    }
    let Some(name) = schema.as_str().or(schema["type"].as_str()) else {
        return schema.get("type").map_or_else(
            || Err(Error::usage("it has no type")),
            |inner| hive_type(inner, named),
        );
    };
    let number = |key: &str| {
        schema[key]
            .as_u64()
            .or_else(|| schema[key].as_str()?.parse().ok())
            .unwrap_or(0)
    };
    let found = match (name, schema["logicalType"].as_str().unwrap_or_default()) {
        ("bytes" | "fixed", "decimal") => {
            format!("decimal({},{})", number("precision"), number("scale")).parse()?
        }
        ("string", kind @ ("char" | "varchar")) => {
            format!("{kind}({})", number("maxLength")).parse()?
        }
        ("int", "date") => HiveType::Date,
        ("long", "timestamp-millis" | "timestamp-micros") => HiveType::Timestamp,
        ("null", _) => HiveType::Void,
        ("boolean", _) => HiveType::Boolean,
        ("int", _) => HiveType::Int,
        ("long", _) => HiveType::BigInt,
        ("float", _) => HiveType::Float,
        ("double", _) => HiveType::Double,
        ("bytes" | "fixed", _) => HiveType::Binary,
        ("string" | "enum", _) => HiveType::String,
        ("array", _) => HiveType::Array(Box::new(hive_type(&schema["items"], named)?)),
        ("map", _) => HiveType::Map(
            Box::new(HiveType::String),
            Box::new(hive_type(&schema["values"], named)?),
        ),
        ("record", _) => HiveType::Struct(members(
            schema["fields"].as_array().map_or(&[], Vec::as_slice),
            named,
        )?),
        _ => named.get(last_part(name)).cloned().ok_or_else(|| {
            Error::usage(format!("the type `{name}` is unknown, or refers to itself"))
        })?,
    };
    if let Some(own_name) = schema["name"].as_str() {
        named.insert(last_part(own_name).to_owned(), found.clone());
    }
    Ok(found)
}

fn last_part(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

/// The schema of a table that declares its columns.
pub fn of_columns(columns: &[Column]) -> Result<String> {
    let members: Vec<_> = columns
        .iter()
        .map(|column| (column.name.clone(), column.hive_type.clone()))
        .collect();
    Ok(record(&members, &mut 0)?.to_string())
}

fn record(members: &[(String, HiveType)], records: &mut u32) -> Result<Value> {
    let name = format!("record_{records}");
    *records += 1;
    let field = |(name, member): &(String, HiveType)| {
        if name.starts_with(|first: char| first.is_ascii_digit())
            || !name
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        {
            return Err(Error::usage(format!(
                "Avro does not allow the name `{name}`"
            )));
        }
        Ok(
            json!({"name": name, "type": nullable(member, records).map_err(|error| error.context(name))?, "default": null}),
        )
    };
    Ok(
        json!({"type": "record", "name": name, "fields": members.iter().map(field).collect::<Result<Vec<_>>>()?}),
    )
}

fn nullable(hive_type: &HiveType, records: &mut u32) -> Result<Value> {
    let schema = match hive_type {
        HiveType::Void => return Err(Error::usage("a VOID column cannot be written")),
        HiveType::Boolean => json!("boolean"),
        HiveType::TinyInt | HiveType::SmallInt | HiveType::Int => json!("int"),
        HiveType::BigInt => json!("long"),
        HiveType::Float => json!("float"),
        HiveType::Double => json!("double"),
        HiveType::Decimal(precision, scale) => {
            json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
        }
        HiveType::String => json!("string"),
        // The library leaves the length out of the file's schema, and Hive then refuses the file.
        HiveType::Char(_) | HiveType::Varchar(_) => {
            return Err(
                Error::usage(format!("{hive_type} cannot be written to Avro")).remedy("Use STRING"),
            );
        }
        HiveType::Binary => json!("bytes"),
        HiveType::Date => json!({"type": "int", "logicalType": "date"}),
        HiveType::Timestamp => json!({"type": "long", "logicalType": "timestamp-millis"}),
        HiveType::Array(item) => json!({"type": "array", "items": nullable(item, records)?}),
        HiveType::Map(key, value) if **key == HiveType::String => {
            json!({"type": "map", "values": nullable(value, records)?})
        }
        HiveType::Map(..) => return Err(Error::usage("Avro's map keys must be strings")),
        HiveType::Struct(members) => record(members, records)?,
    };
    Ok(json!(["null", schema]))
}
