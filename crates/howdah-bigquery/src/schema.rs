//! A table's columns.

use hashbrown::HashMap;
use howdah_core::{Error, Result};
use serde_json::{Value as Json, json};

/// BigQuery's limit.
pub(crate) const MAX_NESTING: usize = 15;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnType {
    String,
    Bytes,
    Int64,
    Float64,
    Bool,
    Numeric,
    BigNumeric,
    Date,
    Time,
    DateTime,
    Timestamp,
    Json,
    /// Also a RANGE, which is written as a record of `start` and `end`.
    Record,
    /// GEOGRAPHY, INTERVAL or a type of the future: text that only BigQuery checks.
    Other,
}

/// The first name of a type is the one that the API answers with.
const TYPE_NAMES: [(&str, ColumnType); 19] = [
    ("STRING", ColumnType::String),
    ("BYTES", ColumnType::Bytes),
    ("INTEGER", ColumnType::Int64),
    ("INT64", ColumnType::Int64),
    ("FLOAT", ColumnType::Float64),
    ("FLOAT64", ColumnType::Float64),
    ("BOOLEAN", ColumnType::Bool),
    ("BOOL", ColumnType::Bool),
    ("NUMERIC", ColumnType::Numeric),
    ("DECIMAL", ColumnType::Numeric),
    ("BIGNUMERIC", ColumnType::BigNumeric),
    ("BIGDECIMAL", ColumnType::BigNumeric),
    ("DATE", ColumnType::Date),
    ("TIME", ColumnType::Time),
    ("DATETIME", ColumnType::DateTime),
    ("TIMESTAMP", ColumnType::Timestamp),
    ("JSON", ColumnType::Json),
    ("RECORD", ColumnType::Record),
    ("STRUCT", ColumnType::Record),
];

impl ColumnType {
    /// The type that takes the values of both.
    #[must_use]
    pub fn common(self, other: Self) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::Int64, Self::Float64) | (Self::Float64, Self::Int64) => Self::Float64,
            _ => Self::String,
        }
    }

    pub fn name(self) -> &'static str {
        let named = TYPE_NAMES.iter().find(|(_, kind)| *kind == self);
        named.map_or("STRING", |(name, _)| name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Nullable,
    Required,
    Repeated,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub kind: ColumnType,
    pub mode: Mode,
    /// A record's members.
    pub members: Schema,
    /// The precision and scale of a decimal that states them.
    pub digits: Option<(u8, u8)>,
    pub has_default: bool,
}

impl Column {
    /// A nullable column.
    pub fn new(name: &str, kind: ColumnType) -> Self {
        Self {
            name: name.to_owned(),
            kind,
            mode: Mode::Nullable,
            members: Schema::default(),
            digits: None,
            has_default: false,
        }
    }

    /// Whether BigQuery would let a new column have this name.
    pub fn is_valid_name(name: &str) -> bool {
        let reserved = [
            "_table_",
            "_file_",
            "_partition",
            "_row_timestamp",
            "__root__",
            "_colidentifier",
            "_change_",
        ];
        let lowered = name.to_lowercase();
        (1..=300).contains(&name.chars().count())
            && name
                .chars()
                .all(|it| it.is_alphanumeric() || "_- &%=+:'<>#|".contains(it))
            && !reserved.iter().any(|prefix| lowered.starts_with(prefix))
    }

    /// The most digits that a decimal may have before and after its point.
    pub(crate) fn decimal_limits(&self) -> (usize, usize) {
        match (self.digits, self.kind) {
            (Some((precision, scale)), _) => (precision.saturating_sub(scale).into(), scale.into()),
            (None, ColumnType::Numeric) => (29, 9),
            (None, _) => (39, 38),
        }
    }

    fn from_json(field: &Json) -> Result<Self> {
        let text = |key: &str| {
            let missing = || Error::bad_data(format!("a column has no {key}"));
            field[key].as_str().ok_or_else(missing)
        };
        let kind_of = |name: &str| {
            let named = TYPE_NAMES
                .iter()
                .find(|(it, _)| it.eq_ignore_ascii_case(name));
            named.map_or(ColumnType::Other, |(_, kind)| *kind)
        };
        // The API writes its 64-bit numbers as strings.
        let number = |key: &str| field[key].to_string().trim_matches('"').parse().ok();
        let mut column = Self::new(text("name")?, kind_of(text("type")?));
        column.mode = match text("mode").unwrap_or_default().to_uppercase().as_str() {
            "REQUIRED" => Mode::Required,
            "REPEATED" => Mode::Repeated,
            _ => Mode::Nullable,
        };
        column.digits = number("precision").map(|it| (it, number("scale").unwrap_or(0)));
        column.has_default = text("defaultValueExpression").is_ok();
        if let Some(bound) = field["rangeElementType"]["type"].as_str() {
            column.kind = ColumnType::Record;
            column.members = Schema::new(["start", "end"].map(|it| Self::new(it, kind_of(bound))));
        } else if column.kind == ColumnType::Record {
            column.members = Schema::from_json(&field["fields"])?;
        }
        Ok(column)
    }

    pub(crate) fn to_json(&self) -> Json {
        let mode = match self.mode {
            Mode::Nullable => "NULLABLE",
            Mode::Required => "REQUIRED",
            Mode::Repeated => "REPEATED",
        };
        let mut field = json!({"name": self.name, "type": self.kind.name(), "mode": mode});
        if let Some((precision, scale)) = self.digits {
            field["precision"] = precision.to_string().into();
            field["scale"] = scale.to_string().into();
        }
        if self.kind == ColumnType::Record {
            field["fields"] = self.members.to_json();
        }
        field
    }
}

/// Columns, found by name in any letter case.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Schema {
    columns: Vec<Column>,
    positions: HashMap<String, usize>,
}

impl Schema {
    pub fn new(columns: impl IntoIterator<Item = Column>) -> Self {
        let columns: Vec<Column> = columns.into_iter().collect();
        let spellings = columns.iter().enumerate().flat_map(|(position, column)| {
            [column.name.to_lowercase(), column.name.clone()].map(|name| (name, position))
        });
        Self {
            positions: spellings.collect(),
            columns,
        }
    }

    /// Reads a list of columns as the API and `bq show --schema` write it.
    pub fn from_json(fields: &Json) -> Result<Self> {
        let fields =
            (fields.as_array()).ok_or_else(|| Error::bad_data("this is no list of columns"))?;
        let columns = fields.iter().map(Column::from_json);
        Ok(Self::new(columns.collect::<Result<Vec<_>>>()?))
    }

    pub fn to_json(&self) -> Json {
        self.columns.iter().map(Column::to_json).collect()
    }

    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        let exact = self.positions.get(name);
        exact
            .or_else(|| self.positions.get(&name.to_lowercase()))
            .copied()
    }
}
