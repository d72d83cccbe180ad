//! The compact form of a row's cells while they are sorted.
//!
//! Cells are in HBase's order. Each is a slot's number, the qualifier if the slot does not fix it,
//! and the value. Numbers and lengths are LEB128. Rows with equal cells have equal bytes.

use howdah_hfile::{Input, write_leb128};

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

#[derive(Clone, Copy, Debug)]
pub(crate) struct RowCell<'a> {
    pub qualifier: &'a [u8],
    pub value: &'a [u8],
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

    #[inline]
    pub fn cells<'a>(&'a self, payload: &'a [u8]) -> Cells<'a> {
        Cells {
            slots: &self.0,
            input: Input(payload),
        }
    }
}

pub(crate) struct Cells<'a> {
    slots: &'a [Slot],
    input: Input<'a>,
}

impl<'a> Cells<'a> {
    /// The family of the next cell, as a position in [`Mapping::families`].
    #[inline]
    pub fn family(&self) -> Option<usize> {
        Some(self.slots.get({ self.input }.leb128().ok()?)?.family)
    }

    /// The next cell, if it is of that family.
    #[inline(always)]
    pub fn next_of(&mut self, family: usize) -> Option<RowCell<'a>> {
        if self.input.0.is_empty() {
            return None;
        }
        let mut input = self.input;
        let slot = self
            .slots
            .get(input.leb128().ok()?)
            .filter(|slot| slot.family == family)?;
        let qualifier = match &slot.qualifier {
            Some(qualifier) => qualifier,
            None => sized(&mut input)?,
        };
        let value = sized(&mut input)?;
        self.input = input;
        Some(RowCell { qualifier, value })
    }

    /// Whether every byte has been read, as it has unless a spill file was damaged.
    #[inline]
    pub fn is_done(&self) -> bool {
        self.input.0.is_empty()
    }
}

#[inline(always)]
fn sized<'a>(input: &mut Input<'a>) -> Option<&'a [u8]> {
    let length = input.leb128().ok()?;
    input.take(length).ok()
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
