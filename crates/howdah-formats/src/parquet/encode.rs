//! Encodes Arrow values as a column chunk.

use std::{io::Write, mem, ops::Range};

use arrow_buffer::{ArrowNativeType, ToByteSlice};
use howdah_core::Result;
use parquet::{file::metadata::ColumnChunkMetaData, schema::types::ColumnDescPtr};

use super::{
    bits::Bits,
    chunk::ChunkBuilder,
    dictionary::Dictionary,
    page::{Column, MAX_PAGE_ROWS, Page, PageKind, write_indices, write_levels, write_plain},
    stats::Stats,
};
use crate::{
    Codec,
    codec::block::Compressor,
    column::{Cells, Physical, Values},
    io::Output,
};

/// A dictionary is given up when it reaches this many entries with hardly a value repeated.
const TRIAL_ENTRIES: usize = 4096;

/// Sizes that shrink as a table gets wider, since every column buffers its own.
#[derive(Clone, Copy)]
pub struct Limits {
    page_bytes: usize,
    pub dictionary_bytes: usize,
}

impl Limits {
    pub fn new(memory: usize, columns: usize) -> Self {
        let share = memory / columns;
        Self {
            // Small enough that an edit recompresses little, and within one Snappy window.
            page_bytes: (share / 4).clamp(1 << 10, 56 << 10),
            dictionary_bytes: share.clamp(1 << 10, 1 << 20),
        }
    }
}

pub struct ChunkEncoder {
    column: Column,
    limits: Limits,
    chunk: ChunkBuilder,
    stats: Stats,
    dictionary: Dictionary,
    uses_dictionary: bool,
    /// The entries that finished pages may name.
    settled_entries: usize,
    /// How often a value was found in the dictionary. A repeat of the value just before it does
    /// not count, because compression does as well with those.
    reuses: usize,
    // The page being filled. Its values are in one of the last three.
    levels: Bits,
    indices: Vec<u32>,
    booleans: Bits,
    plain: Vec<u8>,
}

impl ChunkEncoder {
    pub fn new(column: Column, limits: Limits) -> Self {
        Self {
            column,
            limits,
            chunk: ChunkBuilder::default(),
            stats: Stats::new(column.physical),
            dictionary: Dictionary::new(column.physical),
            uses_dictionary: column.physical != Physical::Boolean,
            settled_entries: 0,
            reuses: 0,
            levels: Bits::default(),
            indices: Vec::new(),
            booleans: Bits::default(),
            plain: Vec::new(),
        }
    }

    fn rows(&self) -> u64 {
        (self.chunk.rows + self.levels.len()) as u64
    }

    pub fn weight(&self) -> u64 {
        weight(self.column, self.rows(), &self.stats)
    }

    /// The memory that [`Self::give_up_dictionary`] could free.
    pub fn dictionary_memory(&self) -> usize {
        if self.uses_dictionary {
            self.dictionary.memory()
        } else {
            0
        }
    }

    pub fn estimated_bytes(&self) -> usize {
        self.chunk.bytes.len()
            + self.dictionary.plain().len()
            + self.indices.len()
            + self.plain.len()
    }

    pub fn write(
        &mut self,
        cells: &Cells,
        rows: Range<usize>,
        compressor: &mut Compressor,
    ) -> Result<()> {
        // A loop for each length, in which values are hashed, compared and copied without calls.
        match cells.values {
            Values::Int(values) => self.write_numbers(values, cells, rows, compressor),
            Values::Long(values) => self.write_numbers(values, cells, rows, compressor),
            Values::Double(values) => self.write_numbers(values, cells, rows, compressor),
            _ => {
                for row in rows {
                    self.push(cells.get(row), compressor)?;
                }
                Ok(())
            }
        }
    }

    fn write_numbers<T: ArrowNativeType>(
        &mut self,
        values: &[T],
        cells: &Cells,
        rows: Range<usize>,
        compressor: &mut Compressor,
    ) -> Result<()> {
        for row in rows {
            if cells.is_null(row) {
                self.push(None, compressor)?;
            } else {
                self.push(Some(values[row].to_byte_slice()), compressor)?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub fn push(&mut self, value: Option<&[u8]>, compressor: &mut Compressor) -> Result<()> {
        self.levels.push(value.is_some().into(), 1);
        self.stats.count(value);
        match value {
            None => {}
            Some(value) if self.uses_dictionary => self.push_index(value, compressor)?,
            Some(value) => {
                self.stats.widen(value);
                match self.column.physical {
                    Physical::Boolean => self.booleans.push(value[0].into(), 1),
                    physical => write_plain(physical, value, &mut self.plain),
                }
            }
        }
        let bytes = self.plain.len() + 2 * self.indices.len();
        if self.levels.len() == MAX_PAGE_ROWS || bytes >= self.limits.page_bytes {
            self.end_page(compressor)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn push_index(&mut self, value: &[u8], compressor: &mut Compressor) -> Result<()> {
        let entries = self.dictionary.len();
        let index = self.dictionary.intern(value);
        let is_repeat = self.indices.last() == Some(&index);
        self.indices.push(index);
        if self.dictionary.len() == entries {
            self.reuses += usize::from(!is_repeat);
            return Ok(());
        }
        self.stats.widen(value);
        let is_useless = entries == TRIAL_ENTRIES && self.reuses < entries / 8;
        if is_useless || self.dictionary.plain().len() > self.limits.dictionary_bytes {
            self.give_up_dictionary(compressor)?;
        }
        Ok(())
    }

    /// Turns the page being filled into plain values, and all later ones with it.
    pub fn give_up_dictionary(&mut self, compressor: &mut Compressor) -> Result<()> {
        self.uses_dictionary = false;
        let mut indices = mem::take(&mut self.indices).into_iter();
        let levels = mem::take(&mut self.levels);
        for row in 0..levels.len() {
            let present = levels.get(row, 1);
            self.levels.push(present, 1);
            if let Some(index) = (present == 1).then(|| indices.next()).flatten() {
                write_plain(
                    self.column.physical,
                    self.dictionary.get(index as usize)?,
                    &mut self.plain,
                );
            }
            if self.plain.len() >= self.limits.page_bytes {
                self.end_page(compressor)?;
            }
        }
        self.dictionary.truncate(self.settled_entries);
        Ok(())
    }

    fn end_page(&mut self, compressor: &mut Compressor) -> Result<()> {
        let levels = mem::take(&mut self.levels);
        if levels.len() == 0 {
            return Ok(());
        }
        let mut body = Vec::new();
        if self.column.optional {
            write_levels(&levels, &mut body);
        }
        let kind = if self.uses_dictionary {
            let (mut bits, width) = (Bits::default(), self.dictionary.width());
            for index in self.indices.drain(..) {
                bits.push(index.into(), width);
            }
            write_indices(&bits, width, &mut body);
            self.settled_entries = self.dictionary.len();
            PageKind::Indices
        } else {
            let booleans = mem::take(&mut self.booleans);
            booleans.write_packed(0..booleans.len().div_ceil(8), &mut body);
            body.append(&mut self.plain);
            self.plain.shrink_to(2 * self.limits.page_bytes);
            PageKind::Plain
        };
        self.chunk
            .push(&Page::compress(kind, levels.len(), &body, compressor)?);
        Ok(())
    }

    pub fn finish(
        mut self,
        out: &mut Output<impl Write>,
        descriptor: ColumnDescPtr,
        codec: Codec,
        compressor: &mut Compressor,
    ) -> Result<ColumnChunkMetaData> {
        self.end_page(compressor)?;
        let dictionary = Page::compress(
            PageKind::Dictionary,
            self.dictionary.len(),
            self.dictionary.plain(),
            compressor,
        )?;
        self.chunk
            .write(out, Some(&dictionary), &self.stats, descriptor, codec)
    }
}

/// The size of a chunk's values before encoding, by which row groups are measured.
pub fn weight(column: Column, rows: u64, stats: &Stats) -> u64 {
    let values = rows.saturating_sub(stats.nulls);
    (values * column.physical.width().unwrap_or(4) as u64 + rows / 8)
        .saturating_add(stats.string_bytes)
}
