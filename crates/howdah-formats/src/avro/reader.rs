//! Turns blocks into batches.

use std::sync::Arc;

use arrow_array::RecordBatch;
use howdah_core::Result;

use super::{
    AvroFile,
    container::Blocks,
    decode::{RowDecoder, check_consumed, skip_fields},
};
use crate::{Batches, evolve::Projection, merge::check_within};

impl AvroFile {
    pub fn read(self: &Arc<Self>, projection: Projection, positions: Option<Vec<u64>>) -> Batches {
        self.read_blocks(self.container.blocks(), projection, positions)
    }

    pub(super) fn read_blocks(
        self: &Arc<Self>,
        blocks: Blocks,
        projection: Projection,
        positions: Option<Vec<u64>>,
    ) -> Batches {
        let file = self.clone();
        let mut cursor = Cursor {
            blocks,
            wanted: positions.map(Vec::into_iter),
            plain: Vec::new(),
            offset: 0,
            position: 0,
            block_end: 0,
        };
        Batches::new(std::iter::from_fn(move || {
            cursor.next_batch(&file, &projection).transpose()
        }))
    }
}

struct Cursor {
    blocks: Blocks,
    /// The positions still to read, unless every row is.
    wanted: Option<std::vec::IntoIter<u64>>,
    /// The current block, and the offset in it of the row at `position`.
    plain: Vec<u8>,
    offset: usize,
    position: u64,
    /// The position of the next block's first row.
    block_end: u64,
}

impl Cursor {
    fn next_batch(
        &mut self,
        file: &AvroFile,
        projection: &Projection,
    ) -> Result<Option<RecordBatch>> {
        let mut decoder = RowDecoder::new(file, projection.columns())?;
        let batch_rows = projection.batch_rows();
        while !decoder.is_full(batch_rows) {
            let Some(target) = self
                .wanted
                .as_mut()
                .map_or(Some(self.position), Iterator::next)
            else {
                break;
            };
            if !self.load_block_of(file, target)? {
                if self.wanted.is_some() {
                    check_within(&[target], self.block_end)?;
                }
                break;
            }
            let mut input = &self.plain[self.offset..];
            for _ in self.position..target {
                skip_fields(&mut input, &file.layouts)?;
            }
            decoder.decode(&mut input)?;
            self.offset = self.plain.len() - input.len();
            self.position = target + 1;
            if self.position == self.block_end {
                check_consumed(input)?;
            }
        }
        let rows = decoder.rows;
        (rows > 0)
            .then(|| projection.apply(&decoder.finish()?, rows))
            .transpose()
    }

    /// Returns false if the file ends before `target`. Blocks on the way stay compressed.
    fn load_block_of(&mut self, file: &AvroFile, target: u64) -> Result<bool> {
        while target >= self.block_end {
            let Some(block) = self.blocks.next()? else {
                return Ok(false);
            };
            self.position = self.block_end;
            self.block_end += block.rows as u64;
            if target < self.block_end {
                file.container.unpack(&block, &mut self.plain)?;
                self.offset = 0;
            } else if block.rows == 0 {
                file.container.unpack(&block, &mut self.plain)?;
                check_consumed(&self.plain)?;
            }
        }
        Ok(true)
    }
}
