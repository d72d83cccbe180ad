//! Encodes Arrow columns as Avro rows.
//!
//! Going row by row would branch on the type and the null of every value. Instead each row of a
//! small window gets a slot that is sure to hold it, and the slots are filled a column at a time.
//! A value is written even if it is null, and with a fixed length even if it is shorter; the
//! slot's cursor then moves only past the bytes that count.

use std::ops::Range;

use howdah_core::Result;

use super::schema::Layout;
use crate::{
    column::{Cells, Values},
    varint::{self, put_unsigned, zigzag},
};

/// Strings up to this length are copied with one fixed-size move.
const SHORT: usize = 32;
/// How far past its cursor the writing of a value may reach.
const REACH: usize = 2 + SHORT;
/// Windows are small enough to stay in the processor's cache.
const WINDOW_ROWS: usize = 128;
const WINDOW_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct RowEncoder {
    slots: Vec<u8>,
    sizes: Vec<usize>,
    cursors: Vec<usize>,
}

impl RowEncoder {
    /// Passes each of `rows` to `emit`, in order.
    pub fn encode(
        &mut self,
        layouts: &[Layout],
        columns: &[Cells],
        rows: Range<usize>,
        mut emit: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut first = rows.start;
        self.sizes.clear();
        while first < rows.end {
            if self.sizes.is_empty() {
                self.measure(columns, first..rows.end.min(first + WINDOW_ROWS));
            }
            let count = self.open_slots();
            for (layout, cells) in layouts.iter().zip(columns) {
                fill_column(
                    &mut self.slots,
                    &mut self.cursors,
                    first,
                    layout.null_tag,
                    cells,
                );
            }
            let mut start = 0;
            for (size, &end) in self.sizes.drain(..count).zip(&self.cursors) {
                emit(&self.slots[start..end])?;
                start += size;
            }
            first += count;
        }
        Ok(())
    }

    fn measure(&mut self, columns: &[Cells], rows: Range<usize>) {
        self.sizes
            .resize(rows.len(), columns.len() * (1 + varint::MAX_LENGTH) + REACH);
        for cells in columns {
            if let Values::Bytes { offsets, .. } = cells.values {
                let bounds = offsets[rows.clone()].iter().zip(&offsets[rows.start + 1..]);
                for (size, (start, end)) in self.sizes.iter_mut().zip(bounds) {
                    *size += (end - start) as usize;
                }
            }
        }
    }

    /// Gives slots to as many of the measured rows as make a window, and returns their number.
    fn open_slots(&mut self) -> usize {
        self.cursors.clear();
        let mut end = 0;
        for size in &self.sizes {
            self.cursors.push(end);
            end += size;
            if end >= WINDOW_BYTES {
                break;
            }
        }
        if self.slots.len() < end {
            self.slots.resize(end, 0);
        }
        self.cursors.len()
    }
}

fn fill_column(
    slots: &mut [u8],
    cursors: &mut [usize],
    first: usize,
    null_tag: Option<u8>,
    cells: &Cells,
) {
    let window = Window {
        slots,
        cursors,
        first,
        null_tag,
        cells,
    };
    match cells.values {
        Values::Boolean(bits) => window.fill(|out, row| {
            out[0] = bits.value(row).into();
            1
        }),
        Values::Int(values) => {
            window.fill(|out, row| put_unsigned(out, zigzag(values[row].into())))
        }
        Values::Long(values) => window.fill(|out, row| put_unsigned(out, zigzag(values[row]))),
        Values::Double(values) => window.fill(|out, row| {
            out[..8].copy_from_slice(&values[row].to_le_bytes());
            8
        }),
        Values::Bytes { offsets, data } => window.fill(|out, row| {
            let (start, end) = (offsets[row] as usize, offsets[row + 1] as usize);
            let length = end - start;
            if length <= SHORT
                && let Some(padded) = data.get(start..start + SHORT)
            {
                out[0] = 2 * length as u8;
                out[1..=SHORT].copy_from_slice(padded);
                return 1 + length;
            }
            let prefix = put_unsigned(out, 2 * length as u64);
            out[prefix..prefix + length].copy_from_slice(&data[start..end]);
            prefix + length
        }),
    }
}

struct Window<'a> {
    slots: &'a mut [u8],
    cursors: &'a mut [usize],
    first: usize,
    null_tag: Option<u8>,
    cells: &'a Cells<'a>,
}

impl Window<'_> {
    /// `put` writes a row's value and returns its length.
    #[inline(always)]
    fn fill(self, put: impl Fn(&mut [u8], usize) -> usize) {
        let rows = self.cursors.iter_mut().zip(self.first..);
        match (self.null_tag, self.cells.nulls) {
            (None, _) => {
                for (cursor, row) in rows {
                    *cursor += put(&mut self.slots[*cursor..], row);
                }
            }
            (Some(null_tag), None) => {
                for (cursor, row) in rows {
                    self.slots[*cursor] = null_tag ^ 2;
                    *cursor += 1 + put(&mut self.slots[*cursor + 1..], row);
                }
            }
            (Some(null_tag), Some(nulls)) => {
                for (cursor, row) in rows {
                    let valid = nulls.is_valid(row);
                    self.slots[*cursor] = null_tag ^ (2 * u8::from(valid));
                    let length = put(&mut self.slots[*cursor + 1..], row);
                    *cursor += 1 + std::hint::select_unpredictable(valid, length, 0);
                }
            }
        }
    }
}
