//! The distinct values of a column chunk.

use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashTable};
use howdah_core::Result;

use super::page::{PlainValues, write_plain};
use crate::{column::Physical, io::corrupt};

pub struct Dictionary {
    physical: Physical,
    /// The body of the dictionary page.
    plain: Vec<u8>,
    /// Where each entry starts in `plain`, and where the last ends.
    offsets: Vec<u32>,
    /// Filled by the first search, which most merges never make.
    index: HashTable<u32>,
    hasher: DefaultHashBuilder,
}

impl Dictionary {
    pub fn new(physical: Physical) -> Self {
        Self {
            physical,
            plain: Vec::new(),
            offsets: vec![0],
            index: HashTable::new(),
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

    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn plain(&self) -> &[u8] {
        &self.plain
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
    #[inline]
    pub fn intern(&mut self, value: &[u8]) -> u32 {
        if self.index.len() < self.len() {
            self.index_new_entries();
        }
        let is_value =
            |&index: &u32| entry(self.physical, &self.plain, &self.offsets, index) == value;
        if let Some(&index) = self.index.find(self.hasher.hash_one(value), is_value) {
            return index;
        }
        write_plain(self.physical, value, &mut self.plain);
        self.offsets.push(self.plain.len() as u32);
        self.len() as u32 - 1
    }

    fn index_new_entries(&mut self) {
        let hash = |&index: &u32| {
            self.hasher
                .hash_one(entry(self.physical, &self.plain, &self.offsets, index))
        };
        let new = self.index.len() as u32..self.offsets.len() as u32 - 1;
        self.index.reserve(new.len() + new.len() / 8, hash);
        for index in new {
            self.index.insert_unique(hash(&index), index, hash);
        }
    }

    /// Keeps the first `entries`, and frees the rest.
    pub fn truncate(&mut self, entries: usize) {
        self.offsets.truncate(entries + 1);
        self.offsets.shrink_to_fit();
        self.plain.truncate(self.offsets[entries] as usize);
        self.plain.shrink_to_fit();
        self.index = HashTable::new();
    }
}

#[inline]
fn entry<'a>(physical: Physical, plain: &'a [u8], offsets: &[u32], index: u32) -> &'a [u8] {
    let prefix = if physical == Physical::Bytes { 4 } else { 0 };
    &plain[offsets[index as usize] as usize + prefix..offsets[index as usize + 1] as usize]
}
