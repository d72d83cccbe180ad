//! Avro schemas to and from Arrow schemas.
//!
//! What Arrow cannot express travels in its metadata, and only where it departs from the default:
//! `["null", T]` with default null for a nullable field, and plain `T` for any other.

use std::collections::HashMap;

use arrow_schema::{DataType, Field, Schema, TimeUnit};
use howdah_core::{Error, Result, ResultExt};
use serde_json::{Map, Value, json};

use crate::column::{Physical, check_schema, timestamp_type};

/// The key, in a schema's metadata, of the record's name.
pub const NAME: &str = "avro.name";
/// The other attributes of a record or field, such as `namespace`, `doc` and `default`.
const ATTRIBUTES: &str = "avro.attributes";
const NULL_LAST: &str = "avro.null_last";
/// A type with attributes of its own, such as `avro.java.string`.
const SPELLING: &str = "avro.type";

/// How one field is laid out in a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub physical: Physical,
    /// The encoded union branch that means null: 0 or 2. The other of the two means a value.
    pub null_tag: Option<u8>,
}

pub fn layouts(schema: &Schema) -> Result<Vec<Layout>> {
    let layout = |field: &Field| {
        Ok(Layout {
            physical: Physical::of(field)?,
            null_tag: field
                .is_nullable()
                .then_some(if is_null_last(field) { 2 } else { 0 }),
        })
    };
    schema.fields().iter().map(|field| layout(field)).collect()
}

/// Makes a field `[T, "null"]` with no default.
pub fn null_last(field: Field) -> Field {
    let mut metadata = field.metadata().clone();
    metadata.insert(NULL_LAST.into(), "true".into());
    field.with_nullable(true).with_metadata(metadata)
}

/// The schema as indented JSON, for a `.avsc` file.
pub fn schema_to_json(schema: &Schema) -> Result<String> {
    Ok(format!("{:#}", record_to_json(schema)?))
}

pub fn record_to_json(schema: &Schema) -> Result<Value> {
    check_schema(schema)?;
    let name = schema.metadata().get(NAME).map_or("Record", String::as_str);
    name.split('.').try_for_each(check_name)?;
    let mut record = Map::from_iter([
        ("type".into(), json!("record")),
        ("name".into(), json!(name)),
    ]);
    record.extend(stored_attributes(schema.metadata())?.unwrap_or_default());
    let fields = schema.fields().iter().map(|field| field_to_json(field));
    record.insert("fields".into(), fields.collect::<Result<_>>()?);
    Ok(record.into())
}

/// Parses the schema of a flat record. A field of any other type is refused by name.
pub fn schema_from_json(json: &str) -> Result<Schema> {
    let mut record = match serde_json::from_str(json) {
        Ok(Value::Object(record)) => record,
        Ok(_) => Map::new(),
        Err(error) => {
            return Err(Error::bad_data(format!(
                "the Avro schema is not JSON: {error}"
            )));
        }
    };
    let parts = ["type", "name", "fields"].map(|key| record.shift_remove(key));
    let [
        Some(kind),
        Some(Value::String(name)),
        Some(Value::Array(fields)),
    ] = parts
    else {
        return Err(not_a_record());
    };
    if kind != "record" {
        return Err(not_a_record());
    }
    let mut metadata = HashMap::from([(NAME.to_owned(), name)]);
    if !record.is_empty() {
        metadata.insert(ATTRIBUTES.into(), Value::from(record).to_string());
    }
    let fields = fields
        .into_iter()
        .map(field_from_json)
        .collect::<Result<Vec<_>>>()?;
    let schema = Schema::new_with_metadata(fields, metadata);
    check_schema(&schema).map_err(|error| error.with_kind(howdah_core::Kind::BadData))?;
    Ok(schema)
}

fn not_a_record() -> Error {
    Error::bad_data("the Avro schema is not a record with named fields")
}

fn check_name(name: &str) -> Result<()> {
    let starts_well = name.starts_with(|first: char| !first.is_ascii_digit());
    if !starts_well
        || !name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    {
        return Err(Error::usage(format!("`{name}` is not a valid Avro name"))
            .remedy("Use letters, digits and underscores, and do not start with a digit"));
    }
    Ok(())
}

fn is_null_last(field: &Field) -> bool {
    field.metadata().contains_key(NULL_LAST)
}

fn usual_attributes(field: &Field) -> Map<String, Value> {
    let has_default = field.is_nullable() && !is_null_last(field);
    Map::from_iter(has_default.then(|| ("default".into(), Value::Null)))
}

fn stored_attributes(metadata: &HashMap<String, String>) -> Result<Option<Map<String, Value>>> {
    let parse = |json: &String| {
        serde_json::from_str(json)
            .map_err(Error::usage)
            .context(ATTRIBUTES)
    };
    metadata.get(ATTRIBUTES).map(parse).transpose()
}

fn field_to_json(field: &Field) -> Result<Value> {
    check_name(field.name())?;
    let value = field
        .metadata()
        .get(SPELLING)
        .and_then(|json| serde_json::from_str(json).ok())
        // The field may have been widened since it was parsed.
        .filter(|spelling| type_from_json(spelling).as_ref() == Some(field.data_type()))
        .unwrap_or_else(|| type_to_json(field.data_type()));
    let kind = match (field.is_nullable(), is_null_last(field)) {
        (false, _) => value,
        (true, false) => json!(["null", value]),
        (true, true) => json!([value, "null"]),
    };
    let mut object = Map::from_iter([("name".into(), json!(field.name())), ("type".into(), kind)]);
    object.extend(stored_attributes(field.metadata())?.unwrap_or_else(|| usual_attributes(field)));
    Ok(object.into())
}

fn field_from_json(json: Value) -> Result<Field> {
    let Value::Object(mut object) = json else {
        return Err(not_a_record());
    };
    let [Some(Value::String(name)), Some(kind)] =
        ["name", "type"].map(|key| object.shift_remove(key))
    else {
        return Err(not_a_record());
    };
    let (value, null_branch) = match kind.as_array().map(Vec::as_slice) {
        Some([null, value]) if null == "null" => (value, Some(0)),
        Some([value, null]) if null == "null" => (value, Some(1)),
        _ => (&kind, None),
    };
    let data_type = type_from_json(value).ok_or_else(|| {
        Error::bad_data(format!(
            "column {name}: the Avro type {kind} is not supported"
        ))
    })?;
    let mut field = Field::new(name, data_type, null_branch.is_some());
    if null_branch == Some(1) {
        field = null_last(field);
    }
    if *value != type_to_json(field.data_type()) {
        field
            .metadata_mut()
            .insert(SPELLING.into(), value.to_string());
    }
    if object != usual_attributes(&field) {
        field
            .metadata_mut()
            .insert(ATTRIBUTES.into(), Value::from(object).to_string());
    }
    Ok(field)
}

fn type_to_json(data_type: &DataType) -> Value {
    match data_type {
        DataType::Boolean => json!("boolean"),
        DataType::Int32 => json!("int"),
        DataType::Int64 => json!("long"),
        DataType::Float64 => json!("double"),
        DataType::Utf8 => json!("string"),
        DataType::Date32 => json!({"type": "int", "logicalType": "date"}),
        DataType::Time32(_) => json!({"type": "int", "logicalType": "time-millis"}),
        DataType::Timestamp(..) => json!({"type": "long", "logicalType": "timestamp-millis"}),
        // `check_schema` leaves only Binary.
        _ => json!("bytes"),
    }
}

fn type_from_json(json: &Value) -> Option<DataType> {
    let name = json.as_str().or_else(|| json.get("type")?.as_str())?;
    Some(
        match (name, json.get("logicalType").and_then(Value::as_str)) {
            ("boolean", None) => DataType::Boolean,
            ("int", None) => DataType::Int32,
            ("long", None) => DataType::Int64,
            ("double", None) => DataType::Float64,
            ("string", _) => DataType::Utf8,
            ("bytes", None) => DataType::Binary,
            ("int", Some("date")) => DataType::Date32,
            ("int", Some("time-millis")) => DataType::Time32(TimeUnit::Millisecond),
            ("long", Some("timestamp-millis")) => timestamp_type(),
            _ => return None,
        },
    )
}
