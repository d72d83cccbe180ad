//! The quick way through a record.
//!
//! A topic's records repeat the same text between their values: `{"a":`, `,"b":`, `}`. Once the
//! general parser has seen such a gap, one comparison steps over it, and only the values are left
//! to check. Any chain of an opening gap, middle gaps and a closing one is valid JSON, so this
//! accepts nothing that the general parser would refuse. What it does not know, it hands back.

use std::collections::HashMap;

use serde::de::IgnoredAny;

use super::{Value, canonical::MAX_PLAIN_DIGITS};

const MAX_GAPS: usize = 4096;
const MAX_GAP_LENGTH: usize = 256;
const MAX_FOLLOWERS: usize = 32;
/// The place in `Shapes::gaps` of the empty gap before every record.
const START: usize = 0;

#[derive(Default)]
struct Gap {
    text: Box<[u8]>,
    /// The first sixteen bytes of `text`, and which of their bits are there.
    head: u128,
    mask: u128,
    /// An index into `Shapes::last_record`, or `None` for a closing gap.
    name: Option<usize>,
    dimension: Option<usize>,
    /// The gaps that have come after this one's value.
    followers: Vec<usize>,
}

impl Gap {
    #[inline]
    fn opens(&self, rest: &[u8]) -> bool {
        let Some(head) = rest.first_chunk() else {
            return rest.starts_with(&self.text);
        };
        u128::from_le_bytes(*head) & self.mask == self.head
            && (self.text.len() <= head.len() || self.tail_matches(rest))
    }

    /// For a gap longer than its head.
    #[inline]
    fn tail_matches(&self, rest: &[u8]) -> bool {
        match rest.get(..self.text.len()) {
            Some(found) if found.len() <= 32 => found.last_chunk::<16>() == self.text.last_chunk(),
            found => found == Some(&self.text),
        }
    }
}

pub(super) struct Shapes {
    gaps: Vec<Gap>,
    by_text: HashMap<Box<[u8]>, usize>,
    names: HashMap<u64, usize>,
    /// For each name, the last record that had it, which shows up repeated keys.
    last_record: Vec<u64>,
    record: u64,
}

impl Default for Shapes {
    fn default() -> Self {
        Self {
            gaps: vec![Gap::default()],
            by_text: HashMap::new(),
            names: HashMap::new(),
            last_record: Vec::new(),
            record: 0,
        }
    }
}

impl Shapes {
    /// Notes where the dimensions' values are, and returns the number of keys. The line is UTF-8.
    pub fn read(&mut self, line: &[u8], values: &mut [Value]) -> Option<usize> {
        self.record += 1;
        let (mut gap, mut at, mut keys) = (&self.gaps[START], 0, 0);
        loop {
            let rest = line.get(at..)?;
            let mut followers = gap.followers.iter();
            gap = &self.gaps[*followers.next()?];
            while !gap.opens(rest) {
                gap = &self.gaps[*followers.next()?];
            }
            at += gap.text.len();
            let Some(name) = gap.name else {
                return (at == line.len()).then_some(keys);
            };
            let previous = std::mem::replace(&mut self.last_record[name], self.record);
            keys += usize::from(previous != self.record);
            let plain_end = plain_value_end(line, at);
            let end = plain_end.or_else(|| any_value_end(line, at))?;
            if let Some(dimension) = gap.dimension {
                values[dimension] = Value {
                    range: at..end,
                    is_plain: plain_end.is_some(),
                };
            }
            at = end;
        }
    }

    pub fn lesson(&mut self) -> Lesson<'_> {
        if self.gaps.len() >= MAX_GAPS {
            *self = Self::default();
        }
        Lesson {
            shapes: self,
            previous: Some(START),
        }
    }
}

/// The gaps of one record, as the general parser passes them.
pub(super) struct Lesson<'a> {
    shapes: &'a mut Shapes,
    /// `None` once the record has gone beyond what is worth learning.
    previous: Option<usize>,
}

impl Lesson<'_> {
    pub fn member(&mut self, text: &[u8], name_hash: u64, dimension: Option<usize>) {
        self.learn(text, Some(name_hash), dimension);
    }

    pub fn end(mut self, text: &[u8]) {
        self.learn(text, None, None);
    }

    fn learn(&mut self, text: &[u8], name_hash: Option<u64>, dimension: Option<usize>) {
        let shapes = &mut *self.shapes;
        let has_room = text.len() <= MAX_GAP_LENGTH && shapes.gaps.len() < MAX_GAPS;
        let Some(previous) = self.previous.take().filter(|_| has_room) else {
            return;
        };
        let index = shapes.by_text.get(text).copied().unwrap_or_else(|| {
            let count = shapes.names.len();
            let name = name_hash.map(|hash| *shapes.names.entry(hash).or_insert(count));
            shapes.last_record.resize(shapes.names.len(), 0);
            let (mut head, mut mask) = ([0; 16], [0; 16]);
            let length = text.len().min(head.len());
            head[..length].copy_from_slice(&text[..length]);
            mask[..length].fill(u8::MAX);
            shapes.by_text.insert(text.into(), shapes.gaps.len());
            shapes.gaps.push(Gap {
                text: text.into(),
                head: u128::from_le_bytes(head),
                mask: u128::from_le_bytes(mask),
                name,
                dimension,
                followers: Vec::new(),
            });
            shapes.gaps.len() - 1
        });
        let followers = &mut shapes.gaps[previous].followers;
        if followers.len() < MAX_FOLLOWERS && !followers.contains(&index) {
            followers.push(index);
        }
        self.previous = Some(index);
    }
}

/// Where the value that starts at `at` ends, if it is its own canonical form.
#[inline]
fn plain_value_end(line: &[u8], at: usize) -> Option<usize> {
    match line.get(at)? {
        b'"' => {
            let end = find(line, at + 1, ends_plain_text);
            (line.get(end) == Some(&b'"')).then_some(end + 1)
        }
        b'1'..=b'9' => {
            let end = find(line, at, is_no_digit);
            let goes_on = matches!(line.get(end), Some(b'.' | b'e' | b'E'));
            (!goes_on && end - at <= MAX_PLAIN_DIGITS).then_some(end)
        }
        _ => None,
    }
}

#[inline(never)]
fn any_value_end(line: &[u8], at: usize) -> Option<usize> {
    let rest = &line[at..];
    let mut values = serde_json::Deserializer::from_slice(rest).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    // Space before a value belongs to a gap that is not known yet.
    (!rest.first()?.is_ascii_whitespace()).then_some(at + values.byte_offset())
}

const ONES: u64 = u64::MAX / 255;
const HIGH_BITS: u64 = ONES * 0x80;

/// The first byte from `at` on that `marks` marks, eight bytes at a time, or the line's end.
///
/// `marks` sets the high bit of such a byte, zero among them, and may be wrong after the first.
#[inline]
fn find(line: &[u8], mut at: usize, marks: fn(u64) -> u64) -> usize {
    loop {
        let rest = &line[at..];
        let word = match rest.first_chunk() {
            Some(word) => u64::from_le_bytes(*word),
            None => (rest.iter().rev()).fold(0, |word, byte| word << 8 | u64::from(*byte)),
        };
        match marks(word) & HIGH_BITS {
            0 => at += 8,
            marked => return at + marked.trailing_zeros() as usize / 8,
        }
    }
}

#[inline]
fn below(word: u64, limit: u8) -> u64 {
    word.wrapping_sub(ONES * u64::from(limit)) & !word
}

#[inline]
fn ends_plain_text(word: u64) -> u64 {
    let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    equal(b'"') | equal(b'\\') | below(word, b' ')
}

#[inline]
fn is_no_digit(word: u64) -> u64 {
    let offsets = word ^ (ONES * u64::from(b'0'));
    offsets | offsets.wrapping_add(ONES * (0x80 - 10))
}
