//! Values from a seed.

use fastrand::Rng;

use super::value::DAY;
use super::{Field, Kind, Value, id};

const WORDS: [&str; 32] = [
    "amber", "basin", "cedar", "delta", "ember", "fjord", "grove", "harbor", "inlet", "juniper",
    "kestrel", "lantern", "meadow", "north", "orchard", "prairie", "quarry", "ridge", "summit",
    "timber", "upland", "valley", "willow", "yard", "Zürich", "São", "freight", "supply", "works",
    "labs", "trading", "systems",
];
const CHOICES: [&str; 6] = ["New", "Open", "On Hold", "Escalated", "Won", "Lost"];
const AWKWARD_TEXT: [&str; 18] = [
    "NA",
    "NULL",
    "null",
    "#N/A",
    "true",
    "007",
    "1e5",
    "\"",
    "\"\"quoted\"\", with a comma",
    "O'Brien \\N back\\slash",
    "two\nlines",
    "carriage\r\nreturn",
    "tab\tand|pipe;semicolon",
    "nul\0inside",
    "ãñõ ß İ",
    "日本語 🐘",
    "<a href=\"x\">&amp;</a>",
    "\u{feff}starts with a byte order mark",
];
const AWKWARD_DOUBLES: [f64; 8] = [
    0.0,
    -0.5,
    237.631,
    1e-4,
    1e7,
    99_999_999.0,
    0.300_000_000_000_000_04,
    -1.234_567_890_123_456_7e17,
];
/// 1700-01-01, 1899-12-31, 1969-12-31, 1970-01-01, 2024-02-29 and 4000-12-31.
const AWKWARD_DAYS: [i32; 6] = [-98_615, -25_568, -1, 0, 19_782, 741_807];
/// 2015 to 2026.
const USUAL_DAYS: std::ops::Range<i32> = 16_436..20_454;

/// A mix of nulls, usual values and values that trip readers.
pub fn value(rng: &mut Rng, field: &Field) -> Value {
    match rng.u8(..4) {
        count if field.junction => {
            let ids = (0..count).map(|_| id::make("003", rng.u64(1..50_000)));
            ids.collect::<serde_json::Value>().to_string().into()
        }
        0 => awkward(rng, field.kind),
        _ => usual(rng, field.kind),
    }
}

/// What a business would hold, with a null in one of eight.
pub fn usual(rng: &mut Rng, kind: Kind) -> Value {
    if kind != Kind::Boolean && rng.u8(..8) == 0 {
        return Value::Null;
    }
    match kind {
        Kind::Id | Kind::Reference => id::make("005", rng.u64(1..50_000)).into(),
        Kind::Text => words(rng, 1..4).into(),
        Kind::TextArea => {
            let joint = pick(rng, &[" ", " ", ", ", ". ", ".\n", " \"sic\" "]);
            (words(rng, 2..6) + joint + &words(rng, 2..6)).into()
        }
        Kind::Picklist => pick(rng, &CHOICES).into(),
        Kind::MultiPicklist => CHOICES[rng.usize(..3)..rng.usize(3..6)].join(";").into(),
        Kind::Email => format!("{}{}@example.com", pick(rng, &WORDS[..24]), rng.u16(..)).into(),
        Kind::Phone => format!("+1 {} 555 01{}", rng.u16(200..990), rng.u8(10..100)).into(),
        Kind::Url => format!("https://example.com/{}", rng.u32(..)).into(),
        Kind::Boolean => rng.bool().into(),
        Kind::Int => rng.i64(0..10_000).into(),
        Kind::Long => rng.i64(0..1 << 40).into(),
        Kind::Double => (f64::from(rng.i32(-90_000..90_000)) / 1000.0).into(),
        Kind::Currency => (f64::from(rng.i32(0..1_200_000_000)) / 100.0).into(),
        Kind::Percent => f64::from(rng.u8(..=100)).into(),
        Kind::Date => Value::Date(rng.i32(USUAL_DAYS)),
        Kind::DateTime => instant(rng.i32(USUAL_DAYS), rng.i64(0..DAY)),
        Kind::Time => Value::Time(rng.i32(0..86_400_000)),
        Kind::Base64 => Value::Bytes((0..rng.usize(1..200)).map(|_| rng.u8(..)).collect()),
        Kind::AnyType => {
            let kind = pick(rng, &[Kind::Text, Kind::Double, Kind::Boolean, Kind::Date]);
            usual(rng, kind)
        }
        Kind::Json => format!(r#"{{"tag":"{}","n":{}}}"#, pick(rng, &WORDS), rng.u8(..)).into(),
        Kind::Address | Kind::Location => Value::Null,
    }
}

fn awkward(rng: &mut Rng, kind: Kind) -> Value {
    match kind {
        Kind::Text | Kind::TextArea | Kind::AnyType => pick(rng, &AWKWARD_TEXT).into(),
        Kind::Int => i64::from(pick(rng, &[0, -1, i32::MIN, i32::MAX])).into(),
        Kind::Long => pick(rng, &[0, -1, (1 << 53) + 1, i64::MIN, i64::MAX]).into(),
        Kind::Double | Kind::Currency | Kind::Percent => pick(rng, &AWKWARD_DOUBLES).into(),
        Kind::Date => Value::Date(pick(rng, &AWKWARD_DAYS)),
        Kind::DateTime => instant(pick(rng, &AWKWARD_DAYS), pick(rng, &[0, DAY - 1])),
        Kind::Time => Value::Time(pick(rng, &[0, 1, 86_399_999])),
        _ => usual(rng, kind),
    }
}

fn instant(day: i32, second: i64) -> Value {
    Value::DateTime((i64::from(day) * DAY + second) * 1000)
}

fn words(rng: &mut Rng, count: std::ops::Range<usize>) -> String {
    let mut text = String::with_capacity(48);
    for _ in 0..rng.usize(count) {
        text.push_str(pick(rng, &WORDS));
        text.push(' ');
    }
    text.pop();
    text
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}
