//! A field's value, and how each API spells it.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::tz::Offset;
use jiff::{Timestamp, civil};

use super::Kind;

pub const DAY: i64 = 86_400;

/// Field name to value.
pub type Row = BTreeMap<String, Value>;

#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    Null,
    Bool(bool),
    Int(i64),
    Double(f64),
    Text(String),
    /// Days since 1970.
    Date(i32),
    /// Milliseconds since 1970.
    DateTime(i64),
    /// Milliseconds since midnight.
    Time(i32),
    Bytes(Vec<u8>),
}

impl Value {
    /// The spelling of Bulk and SOAP; `None` for null.
    pub fn text(&self) -> Option<String> {
        let mut text = String::new();
        self.write(&mut text);
        (*self != Self::Null).then_some(text)
    }

    pub(crate) fn write(&self, out: &mut String) {
        match self {
            Self::Null => {}
            Self::Bool(flag) => out.push_str(if *flag { "true" } else { "false" }),
            Self::Int(number) => drop(write!(out, "{number}")),
            Self::Double(number) => write_double(out, *number),
            Self::Text(text) => out.push_str(text),
            Self::Date(days) => write_date(out, i64::from(*days) * DAY),
            Self::DateTime(millis) => {
                write_date(out, millis.div_euclid(1000));
                out.push('T');
                write_time(out, millis.rem_euclid(DAY * 1000));
            }
            Self::Time(millis) => write_time(out, i64::from(*millis)),
            Self::Bytes(bytes) => out.push_str(&STANDARD.encode(bytes)),
        }
    }

    /// The spelling of REST.
    pub(crate) fn write_json(&self, out: &mut String) {
        match self {
            Self::Null => out.push_str("null"),
            Self::Bool(_) | Self::Int(_) | Self::Double(_) => self.write(out),
            Self::Text(text) => out.push_str(&quote(text)),
            Self::DateTime(_) => {
                out.push('"');
                self.write(out);
                out.pop();
                out.push_str("+0000\"");
            }
            Self::Date(_) | Self::Time(_) | Self::Bytes(_) => {
                out.push('"');
                self.write(out);
                out.push('"');
            }
        }
    }

    /// Reads what `text` wrote.
    pub(crate) fn parse(kind: Kind, text: &str) -> Option<Self> {
        Some(match kind {
            Kind::Boolean => Self::Bool(text.parse().ok()?),
            Kind::Int => Self::Int(text.parse::<i32>().ok()?.into()),
            Kind::Long => Self::Int(text.parse().ok()?),
            Kind::Double | Kind::Currency | Kind::Percent => {
                Self::Double(text.parse().ok().filter(|n: &f64| n.is_finite())?)
            }
            Kind::Date if text.len() == 10 => {
                let midnight = text.parse::<civil::Date>().ok()?.at(0, 0, 0, 0);
                Self::Date((Offset::UTC.to_timestamp(midnight).ok()?.as_second() / DAY) as i32)
            }
            Kind::DateTime => Self::DateTime(parse_instant(text)?.as_millisecond()),
            Kind::Time => {
                let time: civil::Time = text.strip_suffix('Z')?.parse().ok()?;
                Self::Time(time.duration_since(civil::Time::MIN).as_millis() as i32)
            }
            Kind::Base64 => Self::Bytes(STANDARD.decode(text).ok()?),
            Kind::Id | Kind::Reference => Self::Text(super::id::parse(text)?),
            Kind::Date | Kind::Address | Kind::Location => return None,
            _ => text.into(),
        })
    }

    /// SOQL's order: nulls first, and only Ids tell letter case apart.
    pub(crate) fn compare(&self, other: &Self, kind: Kind) -> Ordering {
        match (self, other) {
            (Self::Null, Self::Null) => Ordering::Equal,
            (Self::Null, _) => Ordering::Less,
            (_, Self::Null) => Ordering::Greater,
            (Self::Text(a), Self::Text(b)) if kind.is_id() => a.cmp(b),
            (Self::Text(a), Self::Text(b)) => a.to_lowercase().cmp(&b.to_lowercase()),
            (Self::Bool(a), Self::Bool(b)) => a.cmp(b),
            (Self::Int(a), Self::Int(b)) | (Self::DateTime(a), Self::DateTime(b)) => a.cmp(b),
            (Self::Date(a), Self::Date(b)) | (Self::Time(a), Self::Time(b)) => a.cmp(b),
            (Self::Double(a), Self::Double(b)) => a.total_cmp(b),
            (Self::Int(a), Self::Double(b)) => (*a as f64).total_cmp(b),
            (Self::Double(a), Self::Int(b)) => a.total_cmp(&(*b as f64)),
            _ => self.text().cmp(&other.text()),
        }
    }
}

/// `text` as a JSON string.
pub fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// A time in seconds as REST spells it, without the quotes.
pub fn rest_time(seconds: i64) -> String {
    let text = Value::DateTime(seconds * 1000).text().unwrap_or_default();
    text.replace('Z', "+0000")
}

/// Salesforce wants the `T`, the seconds and an offset, all of which jiff would forgive in part.
pub fn parse_instant(text: &str) -> Option<Timestamp> {
    let bytes = text.as_bytes();
    let complete = bytes.get(10) == Some(&b'T') && bytes.get(16) == Some(&b':');
    text.parse().ok().filter(|_| complete)
}

/// As Java does: an exponent from ten million up, and below a thousandth.
fn write_double(out: &mut String, number: f64) {
    if number == 0.0 || (1e-3..1e7).contains(&number.abs()) {
        let _ = write!(out, "{number:?}");
    } else if let Some((digits, exponent)) = format!("{number:e}").split_once('e') {
        let point = if digits.contains('.') { "" } else { ".0" };
        let _ = write!(out, "{digits}{point}E{exponent}");
    }
}

fn write_date(out: &mut String, seconds: i64) {
    let date = Offset::UTC.to_datetime(Timestamp::from_second(seconds).unwrap_or_default());
    write_padded(out, date.year().into(), 4, "-");
    write_padded(out, date.month().into(), 2, "-");
    write_padded(out, date.day().into(), 2, "");
}

fn write_time(out: &mut String, millis: i64) {
    write_padded(out, millis / 3_600_000, 2, ":");
    write_padded(out, millis / 60_000 % 60, 2, ":");
    write_padded(out, millis / 1000 % 60, 2, ".");
    write_padded(out, millis % 1000, 3, "Z");
}

/// Several times quicker than `write!`, which matters when rendering millions of rows.
fn write_padded(out: &mut String, number: i64, width: usize, then: &str) {
    for unit in &[1000, 100, 10, 1][4 - width..] {
        out.push(char::from(b'0' + (number / unit).rem_euclid(10) as u8));
    }
    out.push_str(then);
}

/// Salesforce stores no empty text.
impl From<String> for Value {
    fn from(text: String) -> Self {
        if text.is_empty() {
            Self::Null
        } else {
            Self::Text(text)
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<bool> for Value {
    fn from(flag: bool) -> Self {
        Self::Bool(flag)
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Int(number)
    }
}

impl From<f64> for Value {
    fn from(number: f64) -> Self {
        Self::Double(number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_survive_a_round_trip() {
        for (kind, text) in [
            (Kind::Double, "9.9999999E7"),
            (Kind::Double, "9999999.0"),
            (Kind::Double, "1.0E-4"),
            (Kind::Double, "-0.001"),
            (Kind::Date, "1700-01-01"),
            (Kind::DateTime, "1969-12-31T23:59:59.000Z"),
            (Kind::DateTime, "4000-12-31T00:00:00.000Z"),
            (Kind::Time, "23:59:59.999Z"),
        ] {
            assert_eq!(Value::parse(kind, text).unwrap().text().unwrap(), text);
        }
    }
}
