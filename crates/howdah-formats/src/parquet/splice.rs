//! Applies edits to a column chunk without decoding the values that stay.
//!
//! A replaced row keeps its place, so a page in which no value changes stays compressed as it is.
//! In any other page, the bytes or bits between the edits are copied as runs. A dictionary only
//! grows, so the indices of the rows that stay remain valid.

use std::{io::Write, ops::Range};

use howdah_core::Result;
use parquet::file::metadata::ColumnChunkMetaData;

use super::{
    bits::Bits,
    chunk::{ChunkBuilder, Pages},
    dictionary::Dictionary,
    encode::{ChunkEncoder, Limits},
    page::{Column, Page, PageKind, Rows, Stored, write_indices, write_levels, write_plain},
    stats::Stats,
};
use crate::{
    Codec, Format,
    changes::Action,
    codec::block::{Compressor, join_snappy},
    column::{Cells, ColumnBuilder},
    io::Output,
    merge::Edit,
};

/// One column's share of a row group's merge.
pub struct ChunkEdits<'a> {
    pub column: Column,
    pub metadata: &'a ColumnChunkMetaData,
    pub pages: Pages<'a>,
    pub edits: &'a [Edit],
    /// Absent when every edit is a delete.
    pub upserts: Option<&'a Cells<'a>>,
}

impl<'a> ChunkEdits<'a> {
    fn cut(&self, action: Action, row: usize, place: Range<usize>) -> Cut<'a> {
        let (keeps_row, value) = match (action, self.upserts) {
            (Action::Replace(upsert), Some(upserts)) => (true, upserts.get(upsert)),
            _ => (false, None),
        };
        Cut {
            row,
            place,
            keeps_row,
            value,
        }
    }
}

/// An edit, placed in its page.
struct Cut<'a> {
    row: usize,
    /// Where the old value is stored, as [`Rows::read`] gives it.
    place: Range<usize>,
    keeps_row: bool,
    value: Option<&'a [u8]>,
}

/// Holds the buffers that every chunk of a merge reuses.
pub struct Splicer {
    codec: Codec,
    limits: Limits,
    compressor: Compressor,
    chunk: ChunkBuilder,
    old_body: Vec<u8>,
    new_body: Vec<u8>,
}

impl Splicer {
    pub fn new(codec: Codec, limits: Limits) -> Result<Self> {
        Ok(Self {
            codec,
            limits,
            compressor: Compressor::new(codec, Format::Parquet)?,
            chunk: ChunkBuilder::default(),
            old_body: Vec::new(),
            new_body: Vec::new(),
        })
    }

    /// Writes the edited chunk to `out`, and the old value of each edited row to `old`.
    pub fn splice(
        &mut self,
        job: &ChunkEdits,
        old: &mut ColumnBuilder,
        out: &mut Output<impl Write>,
    ) -> Result<ColumnChunkMetaData> {
        let mut stats = Stats::of_chunk(job.column.physical, job.metadata);
        let mut dictionary = match job.edits {
            [] => Dictionary::new(job.column.physical),
            _ => job.pages.unpack_dictionary(job.column, self.codec)?,
        };
        let old_width = dictionary.width();

        let (mut edits, mut first) = (job.edits, 0);
        for page in &job.pages.data {
            let (within, rest) =
                edits.split_at(edits.partition_point(|edit| edit.row < first + page.count));
            if within.is_empty() {
                self.chunk.push(page);
            } else {
                page.unpack(self.codec, &mut self.old_body)?;
                let mut rows = Rows::new(job.column, page, &self.old_body)?;
                let mut cuts = Vec::new();
                for edit in within {
                    let row = edit.row - first;
                    let (was, place) = rows.read(row, &dictionary)?;
                    old.push(was);
                    let cut = job.cut(edit.action, row, place);
                    if !cut.keeps_row || cut.value != was {
                        stats.remove(was);
                        if cut.keeps_row {
                            stats.add(cut.value);
                        }
                        cuts.push(cut);
                    }
                }
                let left = page.count - cuts.iter().filter(|cut| !cut.keeps_row).count();
                if cuts.is_empty() {
                    self.chunk.push(page);
                } else if left > 0 {
                    rebuild(
                        job.column,
                        &rows,
                        &cuts,
                        &mut dictionary,
                        &mut self.new_body,
                    );
                    self.chunk.push(&Page::compress(
                        page.kind,
                        left,
                        &self.new_body,
                        &mut self.compressor,
                    )?);
                }
            }
            (edits, first) = (rest, first + page.count);
        }

        // A dictionary keeps the entries of removed rows, so it is made anew whenever it doubles.
        if dictionary.width() > old_width
            || dictionary.plain().len() > 2 * self.limits.dictionary_bytes
        {
            return self.encode_afresh(job, &dictionary, out);
        }
        self.settle_bounds(job.column, &dictionary, &mut stats)?;
        self.write(job, &dictionary, &stats, out)
    }

    fn encode_afresh(
        &mut self,
        job: &ChunkEdits,
        dictionary: &Dictionary,
        out: &mut Output<impl Write>,
    ) -> Result<ColumnChunkMetaData> {
        let spliced = std::mem::take(&mut self.chunk);
        let mut encoder = ChunkEncoder::new(job.column, self.limits);
        spliced
            .pages()?
            .scan(job.column, self.codec, dictionary, |_, value| {
                encoder.push(value, &mut self.compressor).map(|()| true)
            })?;
        encoder.finish(
            out,
            job.metadata.column_descr_ptr(),
            self.codec,
            &mut self.compressor,
        )
    }

    /// Looks for another row with the value of each bound that lost one, and else finds new bounds.
    ///
    /// This costs little: a value that is often removed is also soon found.
    fn settle_bounds(
        &self,
        column: Column,
        dictionary: &Dictionary,
        stats: &mut Stats,
    ) -> Result<()> {
        if !stats.is_in_doubt() {
            return Ok(());
        }
        let mut seen = Stats::new(column.physical);
        self.chunk
            .pages()?
            .scan(column, self.codec, dictionary, |_, value| {
                if let Some(value) = value {
                    seen.widen(value);
                    stats.confirm(value);
                }
                Ok(stats.is_in_doubt())
            })?;
        if stats.is_in_doubt() {
            stats.take_bounds_of(seen);
        }
        Ok(())
    }

    fn write(
        &mut self,
        job: &ChunkEdits,
        dictionary: &Dictionary,
        stats: &Stats,
        out: &mut Output<impl Write>,
    ) -> Result<ColumnChunkMetaData> {
        let (entries, plain) = (dictionary.len(), dictionary.plain());
        let (joined, grown);
        let dictionary = match &job.pages.dictionary {
            Some(page) if entries > page.count => {
                let packed = if self.codec == Codec::Snappy {
                    let added = self.compressor.compress(&plain[page.plain_length..])?;
                    joined = join_snappy(page.packed, added)?;
                    &joined
                } else {
                    self.compressor.compress(plain)?
                };
                grown = Page::new(PageKind::Dictionary, entries, plain.len(), packed);
                Some(&grown)
            }
            unchanged => unchanged.as_ref(),
        };
        self.chunk.write(
            out,
            dictionary,
            stats,
            job.metadata.column_descr_ptr(),
            self.codec,
        )
    }
}

/// Replaces `body` with that of the page after the cuts.
fn rebuild(
    column: Column,
    rows: &Rows,
    cuts: &[Cut],
    dictionary: &mut Dictionary,
    body: &mut Vec<u8>,
) {
    body.clear();
    if let Some(levels) = &rows.levels {
        let level = |cut: &Cut| cut.keeps_row.then_some(cut.value.is_some().into());
        let changes = cuts.iter().map(|cut| (cut.row..cut.row + 1, level(cut)));
        write_levels(&splice_bits(levels, 1, changes), body);
    }
    let places = cuts.iter().map(|cut| cut.place.clone());
    match &rows.stored {
        Stored::Plain(values) => {
            let mut next = 0;
            for cut in cuts {
                body.extend_from_slice(&values.bytes[next..cut.place.start]);
                if let Some(value) = cut.value {
                    write_plain(column.physical, value, body);
                }
                next = cut.place.end;
            }
            body.extend_from_slice(&values.bytes[next..]);
        }
        Stored::Booleans(bits) => {
            let values = cuts
                .iter()
                .map(|cut| cut.value.map(|value| value[0].into()));
            let bits = splice_bits(bits, 1, places.zip(values));
            bits.write_packed(0..bits.len().div_ceil(8), body);
        }
        Stored::Indices { bits, width } => {
            let indices: Vec<Option<u64>> = cuts
                .iter()
                .map(|cut| cut.value.map(|value| dictionary.intern(value).into()))
                .collect();
            let fits = indices.iter().flatten().all(|index| index >> width == 0);
            let widened =
                (!fits).then(|| (bits.widened(*width, dictionary.width()), dictionary.width()));
            let (bits, width) = widened
                .as_ref()
                .map_or((bits, *width), |(bits, width)| (bits, *width));
            write_indices(&splice_bits(bits, width, places.zip(indices)), width, body);
        }
    }
}

/// Replaces each range of values by one value or by none.
fn splice_bits(
    old: &Bits,
    width: usize,
    changes: impl Iterator<Item = (Range<usize>, Option<u64>)>,
) -> Bits {
    let mut new = Bits::default();
    let mut next = 0;
    for (place, value) in changes {
        new.extend(old, next..place.start * width);
        if let Some(value) = value {
            new.push(value, width);
        }
        next = place.end * width;
    }
    new.extend(old, next..old.len());
    new
}
