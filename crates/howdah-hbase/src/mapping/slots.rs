//! The compact form of a row's cells while they are sorted.
//!
//! Cells are in HBase's order. Each is a slot's number, the qualifier if the slot does not fix it,
//! and the value. Numbers and lengths are LEB128. Rows with equal cells have equal bytes.

use std::ops::Range;

use howdah_hfile::{Entry, Input, write_leb128};

use super::Mapping;

/// The families and qualifiers that are known beforehand, so that no row repeats them.
#[derive(Debug)]
pub(crate) struct Slots(Vec<Slot>);

#[derive(Debug)]
struct Slot {
    family: usize,
    /// `None` for the one slot of a family whose qualifiers vary or collide.
    qualifier: Option<Vec<u8>>,
}

/// Where one cell lies in a row's bytes.
#[derive(Clone, Debug)]
pub(crate) struct CellSpan {
    /// A position in [`Mapping::families`].
    pub family: usize,
    slot: usize,
    qualifier: Range<usize>,
    value: Range<usize>,
}

impl Slots {
    pub fn new(mapping: &Mapping) -> Self {
        let mut slots = Vec::new();
        for (family, name) in mapping.families.iter().enumerate() {
            let mut qualifiers = mapping.qualifiers(name).unwrap_or_default();
            qualifiers.sort_unstable();
            if qualifiers.is_empty() || qualifiers.windows(2).any(|pair| pair[0] == pair[1]) {
                slots.push(Slot {
                    family,
                    qualifier: None,
                });
            } else {
                slots.extend(qualifiers.into_iter().map(|qualifier| Slot {
                    family,
                    qualifier: Some(qualifier.into()),
                }));
            }
        }
        Self(slots)
    }

    /// Each slot's family and qualifier, by its number.
    pub(super) fn iter(&self) -> impl Iterator<Item = (usize, Option<&[u8]>)> {
        self.0
            .iter()
            .map(|slot| (slot.family, slot.qualifier.as_deref()))
    }

    /// Finds a row's cells. `None` means that a spill file was damaged.
    #[inline]
    pub fn find_cells(&self, row: &[u8], spans: &mut Vec<CellSpan>) -> Option<()> {
        spans.clear();
        let mut at = 0;
        while at < row.len() {
            let slot = number(row, &mut at)?;
            let Slot { family, qualifier } = self.0.get(slot)?;
            spans.push(CellSpan {
                family: *family,
                slot,
                qualifier: if qualifier.is_some() {
                    0..0
                } else {
                    sized(row, &mut at)?
                },
                value: sized(row, &mut at)?,
            });
        }
        (at == row.len()).then_some(())
    }

    #[inline(always)]
    pub fn entry<'a>(&'a self, row: &'a [u8], timestamp: i64, span: &CellSpan) -> Entry<'a> {
        let qualifier = match &self.0[span.slot].qualifier {
            Some(fixed) => fixed,
            None => &row[span.qualifier.clone()],
        };
        Entry::put(qualifier, timestamp, &row[span.value.clone()])
    }
}

#[inline(always)]
fn number(row: &[u8], at: &mut usize) -> Option<usize> {
    let first = *row.get(*at)?;
    if first < 0x80 {
        *at += 1;
        return Some(first.into());
    }
    let mut input = Input(&row[*at..]);
    let number = input.leb128().ok()?;
    *at = row.len() - input.0.len();
    Some(number)
}

#[inline(always)]
fn sized(row: &[u8], at: &mut usize) -> Option<Range<usize>> {
    let length = number(row, at)?;
    *at += length;
    Some(*at - length..*at)
}

/// Appends what `write` writes, after its length.
#[inline(always)]
pub(super) fn write_sized(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let at = out.len();
    out.push(0);
    write(out);
    match out.len() - at - 1 {
        short @ ..0x80 => out[at] = short as u8,
        long => widen_length(out, at, long),
    }
}

fn widen_length(out: &mut Vec<u8>, at: usize, length: usize) {
    let end = out.len();
    write_leb128(out, length);
    let mut encoded = [0; 10];
    let width = out.len() - end;
    encoded[..width].copy_from_slice(&out[end..]);
    out.copy_within(at + 1..end, at + width);
    out[at..at + width].copy_from_slice(&encoded[..width]);
    out.pop();
}
