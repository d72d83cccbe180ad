//! Checking values as BigQuery does. Where its rules are not documented, these are the narrower.

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::{
    SignedDuration,
    civil::{Date, DateTime, Time, date},
};
use serde_json::{Map, Value as Json, json};

use super::tables::{Field, Mode, Type, position};

const SECONDS: std::ops::RangeInclusive<i64> = -62_135_596_800..=253_402_300_799;
const EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);

/// A value in the spelling of `tabledata.list`, where a TIMESTAMP is microseconds.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Cell {
    Null,
    Text(String),
    /// An array's items or a record's members.
    Many(Vec<Cell>),
}

/// The column at fault, and why.
pub(super) type Flaw = (String, String);

pub(super) fn flaw(field: &Field, message: impl ToString) -> Flaw {
    (field.name.clone(), message.to_string())
}

/// A row of `insertAll`.
pub(super) fn from_json(
    fields: &[Field],
    object: Map<String, Json>,
    ignores_unknown: bool,
) -> Result<Vec<Cell>, Flaw> {
    let mut cells = vec![None; fields.len()];
    for (name, value) in object {
        let Some(index) = position(fields, &name) else {
            match ignores_unknown {
                true => continue,
                false => return Err((name.clone(), format!("no such field: {name}."))),
            }
        };
        let field = &fields[index];
        let one = |value| match (value, field.kind) {
            (Json::Object(members), Type::Record) => {
                from_json(&field.fields, members, ignores_unknown).map(Cell::Many)
            }
            (Json::Null | Json::Object(_) | Json::Array(_), _) => {
                Err(flaw(field, "This value does not have the field's shape."))
            }
            (Json::String(text), _) => from_text(field, text),
            (other, _) => from_text(field, other.to_string()),
        };
        cells[index] = Some(match (value, field.mode) {
            (Json::Array(items), Mode::Repeated) => {
                Cell::Many(items.into_iter().map(one).collect::<Result<_, _>>()?)
            }
            (_, Mode::Repeated) => {
                return Err(flaw(field, "Repeated value added outside of an array."));
            }
            (Json::Null, _) => Cell::Null,
            (value, _) => one(value)?,
        });
    }
    complete(fields, cells)
}

/// Gives the cells that are `None` their defaults, and checks that the required ones are there.
pub(super) fn complete(fields: &[Field], cells: Vec<Option<Cell>>) -> Result<Vec<Cell>, Flaw> {
    let finish = |(field, cell): (&Field, Option<Cell>)| match (cell, field.default_value()) {
        (None, Some(default)) => from_text(field, default.to_owned()),
        (None | Some(Cell::Null), _) if field.mode == Mode::Required => {
            Err(flaw(field, "Missing required field."))
        }
        (cell, _) => Ok(cell.unwrap_or(Cell::Null)),
    };
    fields.iter().zip(cells).map(finish).collect()
}

pub(super) fn from_text(field: &Field, text: String) -> Result<Cell, Flaw> {
    let canonical = match field.kind {
        Type::String
            if field
                .limit("maxLength")
                .is_some_and(|most| text.chars().count() > most) =>
        {
            return Err(flaw(
                field,
                "The string is longer than its field's maximum length.",
            ));
        }
        Type::String => return Ok(Cell::Text(text)),
        Type::Geography => (text.ends_with(')') || text.starts_with('{')).then(|| text.clone()),
        Type::Bytes => STANDARD.decode(&text).ok().map(|_| text.clone()),
        Type::Integer => text.parse::<i64>().ok().map(|it| it.to_string()),
        Type::Float => text.parse().ok().map(float),
        Type::Boolean => text
            .to_lowercase()
            .parse::<bool>()
            .ok()
            .map(|it| it.to_string()),
        Type::Numeric | Type::BigNumeric => decimal(field, &text),
        Type::Date => civil(&text)
            .filter(|_| text.len() == 10)
            .map(|it| it.date().to_string()),
        Type::Time => (text.parse::<Time>().ok())
            .filter(|it| it.nanosecond() == 0)
            .map(|it| it.to_string()),
        Type::DateTime => civil(&text).map(|it| it.to_string()),
        Type::Timestamp => micros_of(&text).and_then(timestamp),
        Type::Json => text.parse::<Json>().ok().map(|_| text.clone()),
        Type::Record => None,
    };
    let invalid = || {
        flaw(
            field,
            format!("Cannot convert value to {:?}: {text}", field.kind),
        )
    };
    canonical.map(Cell::Text).ok_or_else(invalid)
}

pub(super) fn float(value: f64) -> String {
    format!("{value:?}").replace("inf", "Infinity")
}

pub(super) fn timestamp(micros: i64) -> Option<String> {
    SECONDS
        .contains(&micros.div_euclid(1_000_000))
        .then(|| micros.to_string())
}

pub(super) fn day(days: i64) -> Option<String> {
    let day: Date = EPOCH
        .date()
        .checked_add(jiff::Span::new().try_days(days).ok()?)
        .ok()?;
    (day.year() >= 1).then(|| day.to_string())
}

fn civil(text: &str) -> Option<DateTime> {
    let has_zone = text.get(10..)?.contains(['+', '-', '[']);
    let time = text.parse::<DateTime>().ok();
    time.filter(|it| it.year() >= 1 && it.nanosecond() == 0 && !has_zone)
}

/// A number is seconds, whatever its size.
fn micros_of(text: &str) -> Option<i64> {
    if let Ok(seconds) = text.parse::<f64>() {
        return Some((seconds * 1e6).round() as i64);
    }
    let in_utc = ["Z", " UTC", "+00:00", ""]
        .iter()
        .find_map(|zone| civil(text.strip_suffix(zone)?));
    match in_utc {
        Some(time) => time.duration_since(EPOCH).as_micros().try_into().ok(),
        None => text.parse().ok().map(jiff::Timestamp::as_microsecond),
    }
}

fn decimal(field: &Field, text: &str) -> Option<String> {
    let (sign, digits) = text.split_at(usize::from(text.starts_with('-')));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let is_number = !whole.is_empty()
        && whole
            .chars()
            .chain(fraction.chars())
            .all(|it| it.is_ascii_digit());
    let (whole, fraction) = (
        whole.trim_start_matches('0'),
        fraction.trim_end_matches('0'),
    );
    let (precision, scale) = match (field.limit("precision"), field.kind) {
        (Some(precision), _) => (precision, field.limit("scale").unwrap_or(0)),
        (None, Type::Numeric) => (38, 9),
        (None, _) => (76, 38),
    };
    let fits = is_number && whole.len() <= precision - scale && fraction.len() <= scale;
    fits.then(|| {
        format!("{sign}{whole:0>1}.{fraction}")
            .trim_end_matches('.')
            .to_owned()
    })
}

/// A row as `tabledata.list` gives it.
pub(super) fn listed(fields: &[Field], cells: &[Cell]) -> Json {
    let one = |field: &Field, cell: &Cell| match cell {
        Cell::Null => Json::Null,
        // Google's client takes a fraction only if it has six digits.
        Cell::Text(text) if field.kind == Type::Time && text.contains('.') => {
            format!("{text:0<15}").into()
        }
        Cell::Text(text) => text.as_str().into(),
        Cell::Many(members) => listed(&field.fields, members),
    };
    let cells = fields
        .iter()
        .zip(cells.iter().chain(std::iter::repeat(&Cell::Null)));
    let values = cells.map(|(field, cell)| match (field.mode, cell) {
        (Mode::Repeated, Cell::Many(items)) => items
            .iter()
            .map(|it| json!({"v": one(field, it)}))
            .collect(),
        (Mode::Repeated, _) => json!([]),
        _ => one(field, cell),
    });
    json!({"f": values.map(|value| json!({"v": value})).collect::<Json>()})
}

/// A row for people and tests: an object without its nulls.
pub(super) fn readable(fields: &[Field], cells: &[Cell]) -> Json {
    let one = |field: &Field, cell: &Cell| match (cell, field.kind) {
        (Cell::Null, _) => Json::Null,
        (Cell::Many(members), _) => readable(&field.fields, members),
        (Cell::Text(text), Type::Integer | Type::Float | Type::Boolean | Type::Json) => {
            text.parse().unwrap_or_else(|_| text.as_str().into())
        }
        (Cell::Text(micros), Type::Timestamp) => {
            let since = SignedDuration::from_micros(micros.parse().unwrap_or_default());
            format!("{}Z", EPOCH.saturating_add(since)).into()
        }
        (Cell::Text(text), _) => text.as_str().into(),
    };
    let members = fields.iter().zip(cells).filter_map(|(field, cell)| {
        let value = match (field.mode, cell) {
            (_, Cell::Null) => return None,
            (Mode::Repeated, Cell::Many(items)) if items.is_empty() => return None,
            (Mode::Repeated, Cell::Many(items)) => items.iter().map(|it| one(field, it)).collect(),
            _ => one(field, cell),
        };
        Some((field.name.clone(), value))
    });
    Json::Object(members.collect())
}
