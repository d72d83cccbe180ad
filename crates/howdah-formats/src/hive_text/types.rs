//! Hive's types, their names and their Arrow form.

use std::{collections::HashMap, fmt, str::FromStr, sync::Arc};

use arrow_schema::{DataType, Field, Fields};
use howdah_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::TIMESTAMP;

/// The field metadata that tells CHAR and VARCHAR from STRING.
const TYPE_KEY: &str = "hive.type";
/// Each level takes up to two of the 154 separators that Hive has.
const MAX_DEPTH: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum HiveType {
    Void,
    Boolean,
    TinyInt,
    SmallInt,
    Int,
    BigInt,
    Float,
    Double,
    /// Precision and scale.
    Decimal(u8, u8),
    /// See [`strings_from_bytes`](super::strings_from_bytes) for bytes that are not UTF-8.
    String,
    /// Held without its trailing spaces.
    Char(u32),
    Varchar(u32),
    Binary,
    Date,
    /// Held as [`TIMESTAMP`].
    Timestamp,
    Array(Box<HiveType>),
    Map(Box<HiveType>, Box<HiveType>),
    Struct(Vec<(String, HiveType)>),
}

impl HiveType {
    pub fn is_primitive(&self) -> bool {
        !matches!(self, Self::Array(_) | Self::Map(..) | Self::Struct(_))
    }

    pub fn data_type(&self) -> DataType {
        match self {
            Self::Void => DataType::Null,
            Self::Boolean => DataType::Boolean,
            Self::TinyInt => DataType::Int8,
            Self::SmallInt => DataType::Int16,
            Self::Int => DataType::Int32,
            Self::BigInt => DataType::Int64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal(precision, scale) => DataType::Decimal128(*precision, *scale as i8),
            Self::String | Self::Char(_) | Self::Varchar(_) => DataType::Utf8,
            Self::Binary => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Timestamp => TIMESTAMP,
            Self::Array(item) => DataType::List(Arc::new(item.field("item"))),
            Self::Map(key, value) => {
                let entries = DataType::Struct(entry_fields(key, value));
                DataType::Map(Arc::new(Field::new("entries", entries, false)), false)
            }
            Self::Struct(members) => DataType::Struct(member_fields(members)),
        }
    }

    /// A nullable field from which [`of`](Self::of) gives this type back.
    pub fn field(&self, name: impl Into<String>) -> Field {
        let field = Field::new(name, self.data_type(), true);
        match self {
            Self::Char(_) | Self::Varchar(_) => {
                field.with_metadata(HashMap::from([(TYPE_KEY.to_owned(), self.to_string())]))
            }
            _ => field,
        }
    }

    /// The Hive type that holds a field's values.
    pub fn of(field: &Field) -> Result<Self> {
        let refuse = || {
            Error::usage(format!("Hive has no type for {}", field.data_type()))
                .context(field.name())
        };
        Ok(match field.data_type() {
            DataType::Null => Self::Void,
            DataType::Boolean => Self::Boolean,
            DataType::Int8 => Self::TinyInt,
            DataType::Int16 | DataType::UInt8 => Self::SmallInt,
            DataType::Int32 | DataType::UInt16 => Self::Int,
            DataType::Int64 | DataType::UInt32 => Self::BigInt,
            DataType::UInt64 => Self::Decimal(20, 0),
            DataType::Float32 => Self::Float,
            DataType::Float64 => Self::Double,
            DataType::Decimal32(precision, scale)
            | DataType::Decimal64(precision, scale)
            | DataType::Decimal128(precision, scale) => {
                Self::Decimal(*precision, u8::try_from(*scale).map_err(|_| refuse())?)
            }
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => {
                match field.metadata().get(TYPE_KEY) {
                    Some(name) => name.parse()?,
                    None => Self::String,
                }
            }
            DataType::Binary
            | DataType::LargeBinary
            | DataType::BinaryView
            | DataType::FixedSizeBinary(_) => Self::Binary,
            DataType::Date32 => Self::Date,
            DataType::Timestamp(..) => Self::Timestamp,
            other if *other == TIMESTAMP => Self::Timestamp,
            DataType::Dictionary(_, values) => {
                Self::of(&field.clone().with_data_type(values.as_ref().clone()))?
            }
            DataType::List(item) | DataType::LargeList(item) => {
                Self::Array(Box::new(Self::of(item)?))
            }
            DataType::Map(entries, _) => match entries.data_type() {
                DataType::Struct(pair) if pair.len() == 2 => {
                    Self::Map(Box::new(Self::of(&pair[0])?), Box::new(Self::of(&pair[1])?))
                }
                _ => return Err(refuse()),
            },
            DataType::Struct(members) => Self::Struct(
                members
                    .iter()
                    .map(|member| Ok((member.name().clone(), Self::of(member)?)))
                    .collect::<Result<_>>()?,
            ),
            _ => return Err(refuse()),
        })
    }
}

pub(super) fn entry_fields(key: &HiveType, value: &HiveType) -> Fields {
    Fields::from(vec![
        key.field("key").with_nullable(false),
        value.field("value"),
    ])
}

pub(super) fn member_fields(members: &[(String, HiveType)]) -> Fields {
    members
        .iter()
        .map(|(name, member)| member.field(name))
        .collect()
}

impl fmt::Display for HiveType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Void => f.write_str("void"),
            Self::Boolean => f.write_str("boolean"),
            Self::TinyInt => f.write_str("tinyint"),
            Self::SmallInt => f.write_str("smallint"),
            Self::Int => f.write_str("int"),
            Self::BigInt => f.write_str("bigint"),
            Self::Float => f.write_str("float"),
            Self::Double => f.write_str("double"),
            Self::Decimal(precision, scale) => write!(f, "decimal({precision},{scale})"),
            Self::String => f.write_str("string"),
            Self::Char(length) => write!(f, "char({length})"),
            Self::Varchar(length) => write!(f, "varchar({length})"),
            Self::Binary => f.write_str("binary"),
            Self::Date => f.write_str("date"),
            Self::Timestamp => f.write_str("timestamp"),
            Self::Array(item) => write!(f, "array<{item}>"),
            Self::Map(key, value) => write!(f, "map<{key},{value}>"),
            Self::Struct(members) => {
                f.write_str("struct<")?;
                for (index, (name, member)) in members.iter().enumerate() {
                    let comma = if index == 0 { "" } else { "," };
                    if !name.is_empty() && name.chars().all(is_word_letter) {
                        write!(f, "{comma}{name}:{member}")?;
                    } else {
                        write!(f, "{comma}`{name}`:{member}")?;
                    }
                }
                f.write_str(">")
            }
        }
    }
}

impl FromStr for HiveType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut name = TypeName(text);
        name.parse(0)
            .and_then(|parsed| match name.0.trim() {
                "" => Ok(parsed),
                rest => Err(format!("`{rest}` follows its end")),
            })
            .map_err(|cause| Error::usage(format!("the type `{text}` cannot be used: {cause}")))
    }
}

impl From<HiveType> for String {
    fn from(hive_type: HiveType) -> Self {
        hive_type.to_string()
    }
}

impl TryFrom<String> for HiveType {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

fn is_word_letter(letter: char) -> bool {
    letter.is_alphanumeric() || matches!(letter, '_' | '.' | '$')
}

/// What is left to read of a type's name.
struct TypeName<'a>(&'a str);

impl<'a> TypeName<'a> {
    fn parse(&mut self, depth: usize) -> Result<HiveType, String> {
        if depth > MAX_DEPTH {
            return Err(format!("it is nested more than {MAX_DEPTH} deep"));
        }
        Ok(match self.word().to_ascii_lowercase().as_str() {
            "void" => HiveType::Void,
            "boolean" => HiveType::Boolean,
            "tinyint" => HiveType::TinyInt,
            "smallint" => HiveType::SmallInt,
            "int" | "integer" => HiveType::Int,
            "bigint" => HiveType::BigInt,
            "float" => HiveType::Float,
            "double" => {
                let before = self.0;
                if !self.word().eq_ignore_ascii_case("precision") {
                    self.0 = before;
                }
                HiveType::Double
            }
            "decimal" | "numeric" if self.skip('(') => {
                let precision = self.number("precision", 1, 38)?;
                let scale = match self.skip(',') {
                    true => self.number("scale", 0, precision)?,
                    false => 0,
                };
                self.expect(')')?;
                HiveType::Decimal(precision as u8, scale as u8)
            }
            "decimal" | "numeric" => HiveType::Decimal(10, 0),
            "string" => HiveType::String,
            "char" => HiveType::Char(self.length(255)?),
            "varchar" => HiveType::Varchar(self.length(65_535)?),
            "binary" => HiveType::Binary,
            "date" => HiveType::Date,
            "timestamp" => HiveType::Timestamp,
            "array" => {
                self.expect('<')?;
                let item = self.parse(depth + 1)?;
                self.expect('>')?;
                HiveType::Array(Box::new(item))
            }
            "map" => {
                self.expect('<')?;
                let key = self.parse(depth + 1)?;
                if !key.is_primitive() {
                    return Err("a map's key must be primitive".to_owned());
                }
                self.expect(',')?;
                let value = self.parse(depth + 1)?;
                self.expect('>')?;
                HiveType::Map(Box::new(key), Box::new(value))
            }
            "struct" => self.members(depth)?,
            "" => return Err("a type's name is missing".to_owned()),
            other => return Err(format!("{other} is not supported")),
        })
    }

    fn members(&mut self, depth: usize) -> Result<HiveType, String> {
        self.expect('<')?;
        let mut members = Vec::new();
        loop {
            let name = match self.skip('`') {
                true => {
                    let (name, rest) = self.0.split_once('`').ok_or("a ` is not closed")?;
                    self.0 = rest;
                    name
                }
                false => self.word(),
            };
            self.expect(':')?;
            members.push((name.to_owned(), self.parse(depth + 1)?));
            if !self.skip(',') {
                self.expect('>')?;
                return Ok(HiveType::Struct(members));
            }
        }
    }

    fn word(&mut self) -> &'a str {
        let text = self.0.trim_start();
        self.0 = text.trim_start_matches(is_word_letter);
        &text[..text.len() - self.0.len()]
    }

    fn skip(&mut self, mark: char) -> bool {
        let rest = self.0.trim_start().strip_prefix(mark);
        self.0 = rest.unwrap_or(self.0);
        rest.is_some()
    }

    fn expect(&mut self, mark: char) -> Result<(), String> {
        match self.skip(mark) {
            true => Ok(()),
            false => Err(format!("a `{mark}` is missing")),
        }
    }

    fn number(&mut self, what: &str, least: u32, most: u32) -> Result<u32, String> {
        let number = self.word().parse().ok();
        number
            .filter(|number| (least..=most).contains(number))
            .ok_or_else(|| format!("its {what} must be from {least} to {most}"))
    }

    fn length(&mut self, most: u32) -> Result<u32, String> {
        self.expect('(')?;
        let length = self.number("length", 1, most)?;
        self.expect(')')?;
        Ok(length)
    }
}
