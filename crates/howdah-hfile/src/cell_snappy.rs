//! Snappy for a block of plain cells, which looks for repeats only where cells have them.
//!
//! A cell's row repeats that of the cell before it. The rest mostly repeats its twin: the last cell
//! with the same qualifier and lengths. A general compressor spends most of its time finding this
//! out again for each cell. Every copy is checked against the bytes, so any input comes out right.

use std::ops::Range;

use crate::{cell::KEY_TAIL, encode::shared_length, wire::write_leb128};

const LENGTHS: usize = 8;
const TWIN_BITS: u32 = 11;
/// A shorter copy takes more room than it saves.
const SHORTEST_COPY: usize = 4;
const LONGEST_COPY: usize = 64;

/// Returns the size of the stream. `out` needs a fifth more room than `plain`, and 32 bytes.
pub(crate) fn compress(plain: &[u8], out: &mut [u8]) -> usize {
    let mut header = Vec::new();
    write_leb128(&mut header, plain.len());
    out[..header.len()].copy_from_slice(&header);
    let mut stream = Stream {
        plain,
        covered: 0,
        out,
        written: header.len(),
    };
    let mut twins = [0u32; 1 << TWIN_BITS];
    let (mut at, mut previous) = (0, 0);
    while let Some(cell) = Cell::at(plain, at) {
        let twin = std::mem::replace(&mut twins[cell.twin_slot], at as u32);
        let to_twin = at - twin as usize;
        stream.copy_start(at..at + LENGTHS, to_twin);
        stream.copy_start(at + LENGTHS..cell.qualifier, at - previous);
        stream.copy_start(stream.covered.max(cell.row_end)..cell.end, to_twin);
        stream.copy_end(cell.end, to_twin);
        (previous, at) = (at, cell.end);
    }
    stream.literal_until(plain.len());
    stream.written
}

/// Positions in the block.
struct Cell {
    row_end: usize,
    qualifier: usize,
    end: usize,
    twin_slot: usize,
}

impl Cell {
    #[inline(always)]
    fn at(plain: &[u8], at: usize) -> Option<Self> {
        let word = |at: usize| {
            plain
                .get(at..)?
                .first_chunk()
                .copied()
                .map(u64::from_be_bytes)
        };
        let lengths = word(at)?;
        let key_end = at + LENGTHS + (lengths >> 32) as usize;
        let row_end = at + LENGTHS + 2 + (word(at + LENGTHS)? >> 48) as usize;
        let qualifier = row_end + 1 + usize::from(*plain.get(row_end)?);
        let qualifier_length = key_end.checked_sub(qualifier + KEY_TAIL)?;
        let last_letters = word(qualifier + qualifier_length.saturating_sub(8))?;
        let last_letters = last_letters >> (64 - 8 * qualifier_length.clamp(1, 8));
        let mixed = (lengths.rotate_left(20) ^ last_letters).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let end = key_end + lengths as u32 as usize;
        (end <= plain.len()).then_some(Self {
            row_end,
            qualifier,
            end,
            twin_slot: (mixed >> (64 - TWIN_BITS)) as usize,
        })
    }
}

struct Stream<'a> {
    plain: &'a [u8],
    /// How much of `plain` the stream spells so far.
    covered: usize,
    out: &'a mut [u8],
    written: usize,
}

impl Stream<'_> {
    /// Copies as much of the stretch's start as equals what lies `distance` before it.
    #[inline(always)]
    fn copy_start(&mut self, stretch: Range<usize>, distance: usize) {
        let (start, most) = (stretch.start, stretch.len());
        // Whole words are quicker to compare, even if they reach past the stretch.
        let rest = &self.plain[start..];
        let words = &rest[..most.next_multiple_of(8).min(rest.len())];
        let length = shared_length(words, &self.plain[start - distance..]);
        self.copy(start, length.min(most), distance);
    }

    /// Copies as much of what is not covered before `end` as equals what lies `distance` before it.
    #[inline(always)]
    fn copy_end(&mut self, end: usize, distance: usize) {
        let open = &self.plain[self.covered..end];
        let earlier = &self.plain[..end - distance];
        if open
            .last_chunk::<SHORTEST_COPY>()
            .is_some_and(|last| earlier.ends_with(last))
        {
            let pairs = open.iter().rev().zip(earlier.iter().rev());
            let length = pairs.take_while(|(a, b)| a == b).count();
            self.copy(end - length, length, distance);
        }
    }

    #[inline(always)]
    fn copy(&mut self, start: usize, mut length: usize, distance: usize) {
        if length < SHORTEST_COPY || !(1..=usize::from(u16::MAX)).contains(&distance) {
            return;
        }
        self.literal_until(start);
        self.covered += length;
        let far = |length: usize| distance << 8 | (length - 1) << 2 | 2;
        while length > LONGEST_COPY {
            self.tag(far(LONGEST_COPY), 3);
            length -= LONGEST_COPY;
        }
        match (length, distance) {
            (4..12, ..2048) => self.tag(
                (distance & 255) << 8 | distance >> 8 << 5 | (length - 4) << 2 | 1,
                2,
            ),
            _ => self.tag(far(length), 3),
        }
    }

    #[inline(always)]
    fn literal_until(&mut self, end: usize) {
        let Some(less_one) = (end - self.covered).checked_sub(1) else {
            return;
        };
        match less_one {
            ..60 => self.tag(less_one << 2, 1),
            60..256 => self.tag(less_one << 8 | 60 << 2, 2),
            _ => self.tag(less_one << 8 | 62 << 2, 4),
        }
        let (from, to) = (&self.plain[self.covered..], &mut self.out[self.written..]);
        match from.first_chunk::<16>() {
            // What this writes too much is overwritten next.
            Some(chunk) if less_one < 16 => to[..16].copy_from_slice(chunk),
            _ => to[..=less_one].copy_from_slice(&from[..=less_one]),
        }
        self.written += less_one + 1;
        self.covered = end;
    }

    #[inline(always)]
    fn tag(&mut self, bits: usize, bytes: usize) {
        self.out[self.written..][..4].copy_from_slice(&(bits as u32).to_le_bytes());
        self.written += bytes;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        Compression, Encoding, Entry, Settings,
        codec::Compressor,
        encode::{DataBlock, RowPrefix},
    };

    fn size_after_a_round_trip(plain: &[u8]) -> usize {
        let mut out = vec![0; plain.len() + plain.len() / 5 + 32];
        let size = compress(plain, &mut out);
        assert_eq!(
            snap::raw::Decoder::new()
                .decompress_vec(&out[..size])
                .unwrap(),
            plain
        );
        size
    }

    fn block(random: &mut fastrand::Rng, rows: usize, longest_value: usize) -> Vec<u8> {
        let (mut block, mut prefix) = (DataBlock::new(Encoding::None, false), RowPrefix::default());
        for row in 0..rows {
            prefix.set(format!("row-{:012}", row * 37).as_bytes(), 0, b"cf");
            for qualifier in ["", "a", "city", "measurement_1", "measurement_2"] {
                let padding = "x".repeat(random.usize(..=longest_value));
                let domain = if qualifier == "a" { "@example.com" } else { "" };
                let value = format!("{padding}{}{domain}", random.u16(10_000..));
                block.push(
                    &prefix,
                    &Entry::put(qualifier.as_bytes(), 7, value.as_bytes()),
                    None,
                );
            }
        }
        block.finish().to_vec()
    }

    #[test]
    fn small_cells_shrink_nearly_as_much_as_in_the_library() {
        let plain = block(&mut fastrand::Rng::with_seed(1), 250, 0);
        let general = snap::raw::Encoder::new()
            .compress_vec(&plain)
            .unwrap()
            .len();
        let size = size_after_a_round_trip(&plain);
        assert!(size < general * 6 / 5, "{size} against {general}");
    }

    #[test]
    fn long_text_is_left_to_the_library() {
        let plain = block(&mut fastrand::Rng::with_seed(1), 40, 300);
        let settings = Settings {
            compression: Compression::Snappy,
            ..Settings::default()
        };
        let mut stored = Vec::new();
        Compressor::new(&settings)
            .unwrap()
            .append(&plain, true, &mut stored)
            .unwrap();
        assert!(stored.ends_with(&snap::raw::Encoder::new().compress_vec(&plain).unwrap()));
    }

    #[test]
    fn any_bytes_come_back() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let longest_value = [0, 70, 300, 70_000][seed as usize % 4];
            let rows = random.usize(..=(20_000 / (longest_value + 100)).max(1));
            let mut plain = block(&mut random, rows, longest_value);
            size_after_a_round_trip(&plain);
            for _ in 0..plain.len().min(3) {
                let at = random.usize(..plain.len());
                plain[at] = random.u8(..);
            }
            size_after_a_round_trip(&plain[..random.usize(..=plain.len())]);
        }
    }
}
