//! The statistics of a column chunk.
//!
//! Some readers answer `MIN`, `MAX` and `COUNT` from statistics alone, so they stay exact through
//! a merge. Only the bounds of long strings are loose, and they are marked as such.

use std::cmp::Ordering;

use parquet::{
    data_type::ByteArray,
    file::{
        metadata::ColumnChunkMetaData,
        statistics::{Statistics, ValueStatistics},
    },
};

use crate::column::Physical;

const MAX_BOUND_BYTES: usize = 64;

#[derive(Clone)]
struct Bound {
    value: Vec<u8>,
    exact: bool,
    /// A row with this value was removed, and it may have been the only one.
    doubted: bool,
}

#[derive(Clone)]
pub struct Stats {
    physical: Physical,
    /// The least and the greatest value.
    bounds: Option<[Bound; 2]>,
    pub nulls: u64,
    /// The length of all strings.
    pub string_bytes: u64,
}

/// How a value compares with each of the two bounds when it lies outside it.
const OUTSIDE: [Ordering; 2] = [Ordering::Less, Ordering::Greater];

#[inline]
fn array<const N: usize>(bytes: &[u8]) -> [u8; N] {
    bytes.try_into().unwrap_or([0; N])
}

/// There is no order for NaN, which statistics leave out.
#[inline(always)]
fn compare(physical: Physical, left: &[u8], right: &[u8]) -> Option<Ordering> {
    match physical {
        Physical::Int => {
            i32::from_le_bytes(array(left)).partial_cmp(&i32::from_le_bytes(array(right)))
        }
        Physical::Long => {
            i64::from_le_bytes(array(left)).partial_cmp(&i64::from_le_bytes(array(right)))
        }
        Physical::Double => {
            f64::from_le_bytes(array(left)).partial_cmp(&f64::from_le_bytes(array(right)))
        }
        // The first byte usually decides, without a call to compare the rest.
        Physical::Boolean | Physical::Bytes => Some(
            left.first()
                .cmp(&right.first())
                .then_with(|| left.cmp(right)),
        ),
    }
}

/// The first eight of the `length` bytes of a string, as a number in the same order.
#[inline(always)]
pub fn prefix(padded: &[u8], length: usize) -> u64 {
    let word = padded.first_chunk().copied();
    let word =
        word.unwrap_or_else(|| std::array::from_fn(|at| padded.get(at).copied().unwrap_or(0)));
    u64::from_be_bytes(word) & !u64::MAX.unbounded_shr(8 * length.min(8) as u32)
}

impl Stats {
    pub fn new(physical: Physical) -> Self {
        Self {
            physical,
            bounds: None,
            nulls: 0,
            string_bytes: 0,
        }
    }

    pub fn of_chunk(physical: Physical, chunk: &ColumnChunkMetaData) -> Self {
        let mut stats = Self::new(physical);
        stats.string_bytes = chunk.unencoded_byte_array_data_bytes().unwrap_or(0) as u64;
        if let Some(stored) = chunk.statistics() {
            let bound = |value: &[u8], exact| Bound {
                value: value.to_vec(),
                exact,
                doubted: false,
            };
            stats.nulls = stored.null_count_opt().unwrap_or(0);
            stats.bounds =
                (stored.min_bytes_opt().zip(stored.max_bytes_opt())).map(|(min, max)| {
                    [
                        bound(min, stored.min_is_exact()),
                        bound(max, stored.max_is_exact()),
                    ]
                });
        }
        stats
    }

    /// Counts a row, but leaves the bounds to [`Self::widen`].
    #[inline]
    pub fn count(&mut self, value: Option<&[u8]>) {
        match value {
            None => self.nulls += 1,
            Some(value) if self.physical == Physical::Bytes => {
                self.string_bytes += value.len() as u64
            }
            Some(_) => {}
        }
    }

    /// Makes the bounds cover a value that the chunk holds.
    #[inline(always)]
    pub fn widen(&mut self, value: &[u8]) {
        let Some(bounds) = &mut self.bounds else {
            if compare(self.physical, value, value).is_some() {
                self.bounds = Some([(); 2].map(|()| Bound {
                    value: value.to_vec(),
                    exact: true,
                    doubted: false,
                }));
            }
            return;
        };
        for (bound, outside) in bounds.iter_mut().zip(OUTSIDE) {
            if compare(self.physical, value, &bound.value) == Some(outside) {
                bound.value.clear();
                bound.value.extend_from_slice(value);
                (bound.exact, bound.doubted) = (true, false);
            }
        }
    }

    /// A string whose [`prefix`] lies strictly between these is within the bounds.
    pub fn prefixes(&self) -> [u64; 2] {
        let of = |bound: &Bound| prefix(&bound.value, bound.value.len());
        self.bounds
            .as_ref()
            .map_or([u64::MAX, 0], |bounds| bounds.each_ref().map(of))
    }

    pub fn add(&mut self, value: Option<&[u8]>) {
        self.count(value);
        if let Some(value) = value {
            self.widen(value);
        }
    }

    pub fn remove(&mut self, value: Option<&[u8]>) {
        let Some(value) = value else {
            self.nulls = self.nulls.saturating_sub(1);
            return;
        };
        self.string_bytes = self.string_bytes.saturating_sub(value.len() as u64);
        for bound in self.bounds.iter_mut().flatten() {
            bound.doubted |= compare(self.physical, value, &bound.value) == Some(Ordering::Equal);
        }
    }

    pub fn is_in_doubt(&self) -> bool {
        self.bounds.iter().flatten().any(|bound| bound.doubted)
    }

    /// Clears the doubt about a bound that `value`, which the chunk holds, is equal to.
    #[inline]
    pub fn confirm(&mut self, value: &[u8]) {
        for bound in self
            .bounds
            .iter_mut()
            .flatten()
            .filter(|bound| bound.doubted)
        {
            bound.doubted = compare(self.physical, value, &bound.value) != Some(Ordering::Equal);
        }
    }

    pub fn take_bounds_of(&mut self, other: Self) {
        self.bounds = other.bounds;
    }

    pub fn to_parquet(&self, rows: u64) -> Statistics {
        // Loose bounds are never doubted, so they can outlive the last value.
        let bounds = self.bounds.as_ref().filter(|_| self.nulls < rows);
        match self.physical {
            Physical::Boolean => {
                Statistics::Boolean(self.typed(bounds, |value, _| (value == [1], true)))
            }
            Physical::Int => Statistics::Int32(
                self.typed(bounds, |value, _| (i32::from_le_bytes(array(value)), true)),
            ),
            Physical::Long => Statistics::Int64(
                self.typed(bounds, |value, _| (i64::from_le_bytes(array(value)), true)),
            ),
            Physical::Double => Statistics::Double(self.typed(bounds, |value, side| {
                // The format asks that bounds cover both zeros.
                match (f64::from_le_bytes(array(value)), side) {
                    (0.0, Ordering::Less) => (-0.0, true),
                    (0.0, _) => (0.0, true),
                    (value, _) => (value, true),
                }
            })),
            Physical::Bytes => {
                Statistics::ByteArray(self.typed(bounds, |value, side| {
                    match shorten(value, side) {
                        Some(short) => (ByteArray::from(short), false),
                        None => (ByteArray::from(value.to_vec()), true),
                    }
                }))
            }
        }
    }

    /// `convert` gives a bound's value, and whether it is still the same value.
    fn typed<T>(
        &self,
        bounds: Option<&[Bound; 2]>,
        convert: impl Fn(&[u8], Ordering) -> (T, bool),
    ) -> ValueStatistics<T> {
        let Some([min, max]) = bounds else {
            return ValueStatistics::new(None, None, None, Some(self.nulls), false);
        };
        let (least, same_min) = convert(&min.value, Ordering::Less);
        let (greatest, same_max) = convert(&max.value, Ordering::Greater);
        ValueStatistics::new(Some(least), Some(greatest), None, Some(self.nulls), false)
            .with_min_is_exact(min.exact && same_min)
            .with_max_is_exact(max.exact && same_max)
            // Old readers compare strings as signed bytes, so they get only the numbers.
            .with_backwards_compatible_min_max(self.physical != Physical::Bytes)
    }
}

/// A short string that lies on the given side of a long one. Text stays valid UTF-8.
fn shorten(value: &[u8], side: Ordering) -> Option<Vec<u8>> {
    if value.len() <= MAX_BOUND_BYTES {
        return None;
    }
    let Ok(text) = str::from_utf8(value) else {
        let mut short = value[..MAX_BOUND_BYTES].to_vec();
        if side == Ordering::Greater {
            let last = short.iter().rposition(|&byte| byte < u8::MAX)?;
            short.truncate(last + 1);
            short[last] += 1;
        }
        return Some(short);
    };
    let mut short = text[..text.floor_char_boundary(MAX_BOUND_BYTES)].to_owned();
    if side == Ordering::Greater {
        let next = std::iter::from_fn(|| short.pop())
            .find_map(|last| char::from_u32(u32::from(last) + 1))?;
        short.push(next);
    }
    Some(short.into_bytes())
}
