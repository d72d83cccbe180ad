//! Rows of named values, converted by a table's schema in the same way for both transports.

mod decimal;
mod scalar;
pub(crate) mod time;
pub(crate) mod wire;

use std::{borrow::Cow, fmt};

use howdah_core::{Error, Result};
pub(crate) use scalar::Scalar;
use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;

use crate::{Column, ColumnType, Mode, Schema};

/// BigQuery's 10 MB, less room for what a request has besides.
pub const MAX_ROW_BYTES: usize = 9_900_000;

/// A value that is yet to be converted to its column's type.
#[derive(Clone, Debug)]
pub enum Value<'a> {
    Text(Cow<'a, str>),
    /// As they are for a BYTES column, and UTF-8 text for any other.
    Bytes(Cow<'a, [u8]>),
    Json(&'a RawValue),
}

impl Value<'_> {
    /// The type of a new column for this value; `None` for a null.
    pub fn natural_type(&self) -> Option<ColumnType> {
        let Self::Json(json) = self else {
            return Some(ColumnType::String);
        };
        Some(match json.get().as_bytes().first()? {
            b'n' => return None,
            b'"' => ColumnType::String,
            b't' | b'f' => ColumnType::Bool,
            b'{' | b'[' => ColumnType::Json,
            _ if !json.get().contains(['.', 'e', 'E']) => ColumnType::Int64,
            _ => ColumnType::Float64,
        })
    }
}

/// Values by the name of their column.
#[derive(Clone, Debug, Default)]
pub struct Row<'a> {
    /// By this, `insertAll` drops a row that comes again within about a minute.
    pub id: Option<Cow<'a, str>>,
    pub values: Vec<(Cow<'a, str>, Value<'a>)>,
}

impl<'a> Row<'a> {
    pub fn push_text(&mut self, column: impl Into<Cow<'a, str>>, text: impl Into<Cow<'a, str>>) {
        self.values.push((column.into(), Value::Text(text.into())));
    }

    /// Adds each member of a JSON object.
    pub fn push_members(&mut self, object: &'a str) -> Result<()> {
        let mut parser = serde_json::Deserializer::from_str(object);
        let parsed = parser
            .deserialize_map(Members(self))
            .and_then(|()| parser.end());
        parsed.map_err(|error| Error::bad_data(format!("this is no JSON object: {error}")))
    }
}

struct Members<'r, 'a>(&'r mut Row<'a>);

impl<'a> de::Visitor<'a> for Members<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: de::MapAccess<'a>>(self, mut members: M) -> Result<(), M::Error> {
        #[derive(Deserialize)]
        struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

        while let Some((Name(name), value)) = members.next_entry()? {
            self.0.values.push((name, Value::Json(value)));
        }
        Ok(())
    }
}

/// How a transport wants its rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// For `insertAll`.
    Json,
    /// For gRPC.
    Proto,
}

impl Format {
    /// Appends a row to `out`, or says what is wrong with it and appends nothing.
    ///
    /// A value that has no column is left out if `may_omit` says so of its name, which within a
    /// record is the whole path.
    pub fn encode(
        self,
        schema: &Schema,
        row: &Row<'_>,
        may_omit: &mut dyn FnMut(&str) -> bool,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let start = out.len();
        self.open_row(row.id.as_deref(), out);
        let mut encoded = self.members(schema, row, may_omit, out);
        self.close_row(out);
        if encoded.is_ok() && out.len() - start > MAX_ROW_BYTES {
            encoded = Err(too_large(out.len() - start));
        }
        encoded.inspect_err(|_| out.truncate(start))
    }

    fn members(
        self,
        schema: &Schema,
        row: &Row<'_>,
        may_omit: &mut dyn FnMut(&str) -> bool,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let columns = schema.columns();
        let (mut few, mut many) = ([false; 64], Vec::new());
        let filled = few.get_mut(..columns.len()).unwrap_or_else(|| {
            many.resize(columns.len(), false);
            &mut many
        });
        for (name, value) in &row.values {
            if matches!(value, Value::Json(json) if json.get() == "null") {
                continue;
            }
            let Some(position) = schema.position(name) else {
                match may_omit(name) {
                    true => continue,
                    false => {
                        return Err(Error::bad_data(format!(
                            "there is no column {}",
                            quoted(name)
                        )));
                    }
                }
            };
            let column = &columns[position];
            let written = match filled[position] {
                true => Err(Error::bad_data("the row has two values for it")),
                false => self.column(column, position, value, may_omit, out),
            };
            filled[position] = written.map_err(|error| error.context(&column.name))?;
        }
        let is_missing = |(column, filled): &(&Column, &mut bool)| {
            column.mode == Mode::Required && !column.has_default && !**filled
        };
        match columns.iter().zip(filled).find(is_missing) {
            Some((column, _)) => Err(Error::bad_data("a value is required").context(&column.name)),
            None => Ok(()),
        }
    }

    /// Returns false if the value stands for none.
    fn column(
        self,
        column: &Column,
        position: usize,
        value: &Value<'_>,
        may_omit: &mut dyn FnMut(&str) -> bool,
        out: &mut Vec<u8>,
    ) -> Result<bool> {
        let start = out.len();
        self.open_column(column, out);
        if column.mode != Mode::Repeated {
            let written = self.one(column, position, value, may_omit, out)?;
            out.truncate(if written { out.len() } else { start });
            return Ok(written);
        }
        let text = text_of(value)?;
        let items: Vec<&RawValue> = match text.trim() {
            "" => Vec::new(),
            text => serde_json::from_str(text).map_err(|_| not_a(text, "a JSON array"))?,
        };
        self.open_list(out);
        for item in items {
            if item.get() == "null"
                || !self.one(column, position, &Value::Json(item), may_omit, out)?
            {
                return Err(null_in_array());
            }
        }
        self.close_list(out);
        Ok(true)
    }

    fn one(
        self,
        column: &Column,
        position: usize,
        value: &Value<'_>,
        may_omit: &mut dyn FnMut(&str) -> bool,
        out: &mut Vec<u8>,
    ) -> Result<bool> {
        let text = match (value, column.kind) {
            (Value::Bytes(bytes), ColumnType::Bytes) => {
                self.scalar(position, &Scalar::Bytes(Cow::Borrowed(bytes)), out);
                return Ok(true);
            }
            (Value::Json(json), ColumnType::Json) => {
                self.scalar(position, &Scalar::Text(json.get().into()), out);
                return Ok(true);
            }
            _ => text_of(value)?,
        };
        // A header cannot be null, so senders leave it empty.
        if !matches!(column.kind, ColumnType::String | ColumnType::Bytes) && text.trim().is_empty()
        {
            return Ok(false);
        }
        if column.kind != ColumnType::Record {
            self.scalar(position, &Scalar::parse(column, &text)?, out);
            return Ok(true);
        }
        let mut record = Row::default();
        record.push_members(&text)?;
        let mut may_omit = |member: &str| may_omit(&format!("{}.{member}", column.name));
        let start = self.open_record(position, out);
        self.members(&column.members, &record, &mut may_omit, out)?;
        self.close_record(start, out);
        Ok(true)
    }
}

/// A JSON string gives its content, and any other JSON its source.
fn text_of<'a>(value: &'a Value<'_>) -> Result<Cow<'a, str>> {
    let json = match value {
        Value::Text(text) => return Ok(Cow::Borrowed(text)),
        Value::Bytes(bytes) => {
            let text = str::from_utf8(bytes).map(Cow::Borrowed);
            return text.map_err(|_| Error::bad_data("the value is not UTF-8"));
        }
        Value::Json(json) => json.get(),
    };
    match json
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'))
    {
        None => Ok(json.into()),
        Some(content) if !content.contains('\\') => Ok(content.into()),
        Some(_) => (serde_json::from_str(json).map(Cow::Owned)).map_err(|_| not_a(json, "Unicode")),
    }
}

fn quoted(text: &str) -> String {
    let shown: String = text.chars().take(60).collect();
    format!(
        "{shown:?}{}",
        if shown.len() < text.len() { "…" } else { "" }
    )
}

fn not_a(text: &str, wanted: impl fmt::Display) -> Error {
    Error::bad_data(format!("{} is not {wanted}", quoted(text)))
}

pub(crate) fn null_in_array() -> Error {
    Error::bad_data("BigQuery's arrays cannot hold a null")
}

pub(crate) fn too_large(bytes: usize) -> Error {
    Error::bad_data(format!(
        "a row of {bytes} bytes is past BigQuery's limit of 10 MB"
    ))
}
