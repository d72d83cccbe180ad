//! The distinct values of a column chunk.

use std::hash::{BuildHasher, Hasher};

use hashbrown::{DefaultHashBuilder, HashTable, hash_table::Entry};
use howdah_core::Result;

use super::page::{PlainValues, write_plain};
use crate::{column::Physical, io::corrupt};

/// A number of up to eight bytes is its own key, so finding it touches no entry. The key of a
/// string is its hash.
#[derive(Clone, Copy)]
struct Slot {
    key: [u8; 8],
    index: u32,
}

pub struct Dictionary {
    physical: Physical,
    /// The body of the dictionary page.
    plain: Vec<u8>,
    /// Where each entry starts in `plain`, and where the last ends.
    offsets: Vec<u32>,
    /// Filled by the first search, which most merges never make.
    slots: HashTable<Slot>,
    hasher: DefaultHashBuilder,
}

impl Dictionary {
    pub fn new(physical: Physical) -> Self {
        Self {
            physical,
            plain: Vec::new(),
            offsets: vec![0],
            slots: HashTable::new(),
            hasher: DefaultHashBuilder::default(),
        }
    }

    pub fn parse(physical: Physical, plain: Vec<u8>, entries: usize) -> Result<Self> {
        let mut dictionary = Self::new(physical);
        let mut values = PlainValues::new(physical, &plain);
        for _ in 0..entries {
            values.next()?;
            dictionary.offsets.push(values.offset as u32);
        }
        if values.offset != plain.len() {
            return Err(corrupt("a dictionary holds more than its entries"));
        }
        dictionary.plain = plain;
        Ok(dictionary)
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn plain(&self) -> &[u8] {
        &self.plain
    }

    pub fn memory(&self) -> usize {
        self.plain.len() + 4 * self.len() + self.slots.allocation_size()
    }

    /// The bits that an index takes.
    pub fn width(&self) -> usize {
        (self.len().max(2) - 1).ilog2() as usize + 1
    }

    #[inline]
    pub fn get(&self, index: usize) -> Result<&[u8]> {
        if index >= self.len() {
            return Err(corrupt("a page names an entry that its dictionary lacks"));
        }
        Ok(entry(
            self.physical,
            &self.plain,
            &self.offsets,
            index as u32,
        ))
    }

    /// The index of `value`, which is added if it is new.
    #[inline(always)]
    pub fn intern(&mut self, value: &[u8]) -> u32 {
        if self.slots.len() < self.len() {
            self.fill_slots();
        }
        let key = self.key(value);
        let index = self.len() as u32;
        let is_value = |slot: &Slot| {
            slot.key == key
                && (self.physical != Physical::Bytes
                    || entry(self.physical, &self.plain, &self.offsets, slot.index) == value)
        };
        let hash = |key| self.hasher.hash_one(u64::from_le_bytes(key));
        match self.slots.entry(hash(key), is_value, |slot| hash(slot.key)) {
            Entry::Occupied(found) => found.get().index,
            Entry::Vacant(vacant) => {
                vacant.insert(Slot { key, index });
                write_plain(self.physical, value, &mut self.plain);
                self.offsets.push(self.plain.len() as u32);
                index
            }
        }
    }

    #[inline(always)]
    fn key(&self, value: &[u8]) -> [u8; 8] {
        match (self.physical, value) {
            (Physical::Int, &[a, b, c, d]) => [a, b, c, d, 0, 0, 0, 0],
            (Physical::Long | Physical::Double, &[a, b, c, d, e, f, g, h]) => {
                [a, b, c, d, e, f, g, h]
            }
            _ => {
                let mut hasher = self.hasher.build_hasher();
                hasher.write(value);
                hasher.finish().to_le_bytes()
            }
        }
    }

    fn fill_slots(&mut self) {
        let hash = |slot: &Slot| self.hasher.hash_one(u64::from_le_bytes(slot.key));
        let mut slots = HashTable::with_capacity(self.len() + self.len() / 8);
        for index in 0..self.len() as u32 {
            let key = self.key(entry(self.physical, &self.plain, &self.offsets, index));
            let slot = Slot { key, index };
            slots.insert_unique(hash(&slot), slot, hash);
        }
        self.slots = slots;
    }

    /// Keeps the first `entries`, and frees the rest.
    pub fn truncate(&mut self, entries: usize) {
        self.offsets.truncate(entries + 1);
        self.offsets.shrink_to_fit();
        self.plain.truncate(self.offsets[entries] as usize);
        self.plain.shrink_to_fit();
        self.slots = HashTable::new();
    }
}

#[inline]
fn entry<'a>(physical: Physical, plain: &'a [u8], offsets: &[u32], index: u32) -> &'a [u8] {
    let prefix = if physical == Physical::Bytes { 4 } else { 0 };
    &plain[offsets[index as usize] as usize + prefix..offsets[index as usize + 1] as usize]
}
