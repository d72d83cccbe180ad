//! A WHERE clause, bound to the positions of an object's fields.

use std::cmp::Ordering;

use crate::salesforce::pages::ORDERED_FIELDS;
use crate::salesforce::table::Record;
use crate::salesforce::{Kind, Value};

#[derive(Debug)]
pub enum Test {
    /// True when the field stands to the value in one of these ways.
    Compare(&'static [Ordering], Value),
    /// The values are sorted.
    In(Vec<Value>),
    Like(Vec<char>),
}

#[derive(Debug)]
pub enum Filter {
    All(Vec<Filter>),
    Any(Vec<Filter>),
    Not(Box<Filter>),
    Field {
        index: usize,
        kind: Kind,
        test: Test,
    },
}

impl Filter {
    pub fn matches(&self, record: &Record) -> bool {
        match self {
            Self::All(parts) => parts.iter().all(|part| part.matches(record)),
            Self::Any(parts) => parts.iter().any(|part| part.matches(record)),
            Self::Not(part) => !part.matches(record),
            Self::Field { index, kind, test } => test.passes(&record.values[*index], *kind),
        }
    }

    /// The answer for every rendered row from `first` to `last`, if it is sure to be the same.
    pub fn matches_between(&self, first: &Record, last: &Record) -> Option<bool> {
        let settle = |parts: &[Filter], decisive: bool| {
            let answers = parts.iter().map(|part| part.matches_between(first, last));
            let answers: Vec<_> = answers.collect();
            if answers.contains(&Some(decisive)) {
                return Some(decisive);
            }
            (!answers.contains(&None)).then_some(!decisive)
        };
        match self {
            Self::All(parts) => settle(parts, false),
            Self::Any(parts) => settle(parts, true),
            Self::Not(part) => part.matches_between(first, last).map(|answer| !answer),
            Self::Field { index, .. } if *index >= ORDERED_FIELDS => None,
            Self::Field { index, kind, test } => {
                let (low, high) = (&first.values[*index], &last.values[*index]);
                let same = match test {
                    Test::Compare(_, value) => {
                        low.compare(value, *kind) == high.compare(value, *kind)
                    }
                    Test::In(values) => search(values, low, *kind) == search(values, high, *kind),
                    Test::Like(_) => false,
                };
                same.then(|| test.passes(low, *kind))
            }
        }
    }

    /// Whether only rows with given values in this field can match.
    pub fn pins(&self, field: usize) -> bool {
        match self {
            Self::All(parts) => parts.iter().any(|part| part.pins(field)),
            Self::Field { index, test, .. } => {
                *index == field && matches!(test, Test::In(_) | Test::Compare([Ordering::Equal], _))
            }
            _ => false,
        }
    }
}

impl Test {
    /// Unlike SQL, null equals null and differs from every value; it is only never less or more.
    fn passes(&self, value: &Value, kind: Kind) -> bool {
        match self {
            Self::Compare(accepted, other) => {
                let is_equality =
                    accepted.contains(&Ordering::Less) == accepted.contains(&Ordering::Greater);
                let comparable = is_equality || (*value != Value::Null && *other != Value::Null);
                comparable && accepted.contains(&value.compare(other, kind))
            }
            Self::In(values) => search(values, value, kind).is_ok(),
            Self::Like(pattern) => value
                .text()
                .is_some_and(|text| is_like(&text.to_lowercase(), pattern)),
        }
    }
}

fn search(sorted: &[Value], value: &Value, kind: Kind) -> Result<usize, usize> {
    sorted.binary_search_by(|candidate| candidate.compare(value, kind))
}

fn is_like(text: &str, pattern: &[char]) -> bool {
    let text: Vec<char> = text.chars().collect();
    // Whether the pattern so far matches the text's first n characters.
    let mut reached = vec![false; text.len() + 1];
    reached[0] = true;
    for &wanted in pattern {
        if wanted == '%' {
            (1..=text.len()).for_each(|n| reached[n] |= reached[n - 1]);
            continue;
        }
        for n in (1..=text.len()).rev() {
            reached[n] = reached[n - 1] && (wanted == '_' || wanted == text[n - 1]);
        }
        reached[0] = false;
    }
    reached[text.len()]
}
