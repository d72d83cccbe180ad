//! Finds the cells of RFC 4180 text, 64 bytes at a time and without a branch per byte.
//!
//! Each group of bytes becomes bit masks of its quotes, commas and line feeds. A running XOR over
//! the quotes marks what lies inside a quoted cell, and the separators outside are the index.

use super::table::{ESCAPED, Table};

const GROUP: usize = 64;

/// A quote stands where the format allows none.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct StrayQuote;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Masks {
    quotes: u64,
    commas: u64,
    line_feeds: u64,
}

/// Indexes the whole rows among the table's first `filled` bytes, which start at a row's start.
pub(super) fn index(table: &mut Table, filled: usize) -> Result<(), StrayQuote> {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("popcnt")
    {
        // SAFETY: the processor has every feature that the function is compiled for.
        return unsafe { avx2::index(table, filled) };
    }
    index_with(table, filled, portable_masks)
}

#[inline(always)]
fn index_with(
    table: &mut Table,
    filled: usize,
    masks_of: impl Fn(&[u8; GROUP]) -> Masks,
) -> Result<(), StrayQuote> {
    let Table { bytes, starts, .. } = table;
    let (groups, rest) = bytes[..filled].as_chunks::<GROUP>();
    // Commas may follow anything, and add no row.
    let mut last = [b','; GROUP];
    last[..rest.len()].copy_from_slice(rest);

    let mut escaped_cells = Vec::new();
    let (mut entries, mut rows, mut len, mut stray) = (1, 0, 0, 0);
    // What the last byte of the previous group was.
    let (mut was_inside, mut was_closing, mut was_separator) = (0u64, 0, 1);
    for number in 0..=groups.len() {
        let masks = masks_of(groups.get(number).unwrap_or(&last));
        let base = (number * GROUP) as u32;
        let inside = running_xor(masks.quotes) ^ was_inside;
        let (opening, closing) = (masks.quotes & inside, masks.quotes & !inside);
        let mut separators = (masks.commas | masks.line_feeds) & !inside;
        let after_closing = closing << 1 | was_closing;
        let after_separator = separators << 1 | was_separator;
        stray |= opening & !(after_separator | after_closing);
        stray |= after_closing & !(separators | opening);
        (was_closing, was_separator) = (closing >> 63, separators >> 63);
        was_inside = (inside >> 63).wrapping_neg();

        let mut doubled = opening & after_closing;
        while doubled != 0 {
            let before = separators & (doubled ^ (doubled - 1));
            let entry = entries + before.count_ones() as usize;
            if escaped_cells.last() != Some(&entry) {
                escaped_cells.push(entry);
            }
            doubled &= doubled - 1;
        }

        let row_ends = masks.line_feeds & !inside;
        rows += row_ends.count_ones() as usize;
        let past_last_row = base + 64 - row_ends.leading_zeros();
        len = if row_ends == 0 { len } else { past_last_row };

        if starts.len() < entries + GROUP {
            starts.resize(entries + 64 * GROUP, 0);
        }
        let slots = starts[entries..entries + GROUP].as_chunks_mut::<8>().0;
        entries += separators.count_ones() as usize;
        // Eight at a time, needed or not: a wrong guess at the count costs more than the writes.
        for eight in slots {
            for slot in eight {
                *slot = base + separators.trailing_zeros() + 1;
                separators &= separators.wrapping_sub(1);
            }
            if separators == 0 {
                break;
            }
        }
    }
    let cells = starts[1..entries].partition_point(|start| *start <= len);
    for entry in escaped_cells.into_iter().filter(|entry| *entry <= cells) {
        starts[entry] |= ESCAPED;
    }
    (table.len, table.cells, table.rows) = (len as usize, cells, rows);
    if stray == 0 { Ok(()) } else { Err(StrayQuote) }
}

/// Each bit becomes the XOR of itself and all lower bits.
#[inline(always)]
fn running_xor(bits: u64) -> u64 {
    [1, 2, 4, 8, 16, 32]
        .iter()
        .fold(bits, |bits, shift| bits ^ bits << shift)
}

/// Compares eight bytes at a time in ordinary registers.
fn portable_masks(group: &[u8; GROUP]) -> Masks {
    const LOW_BITS: u64 = 0x7f7f_7f7f_7f7f_7f7f;
    let positions_of = |byte: u8| {
        let words = group.as_chunks::<8>().0.iter().rev();
        words.fold(0, |mask, word| {
            let difference = u64::from_le_bytes(*word) ^ u64::from_le_bytes([byte; 8]);
            let equal = !(((difference & LOW_BITS) + LOW_BITS) | difference | LOW_BITS);
            // The product gathers each byte's top bit in the top byte.
            mask << 8 | (equal >> 7).wrapping_mul(0x0102_0408_1020_4080) >> 56
        })
    };
    Masks {
        quotes: positions_of(b'"'),
        commas: positions_of(b','),
        line_feeds: positions_of(b'\n'),
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::{__m256i, _mm256_cmpeq_epi8, _mm256_movemask_epi8, _mm256_set1_epi8};

    use super::{GROUP, Masks, StrayQuote, Table, index_with};

    #[target_feature(enable = "avx2,bmi1,popcnt")]
    pub fn index(table: &mut Table, filled: usize) -> Result<(), StrayQuote> {
        index_with(table, filled, |group| {
            // SAFETY: the sizes are equal, and any bits are a valid vector.
            let [low, high] = unsafe { std::mem::transmute::<[u8; GROUP], [__m256i; 2]>(*group) };
            let positions_of = |byte: u8| {
                let wanted = _mm256_set1_epi8(byte as i8);
                let mask = |half| _mm256_movemask_epi8(_mm256_cmpeq_epi8(half, wanted)) as u32;
                u64::from(mask(low)) | u64::from(mask(high)) << 32
            };
            Masks {
                quotes: positions_of(b'"'),
                commas: positions_of(b','),
                line_feeds: positions_of(b'\n'),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_processor_finds_the_same_cells() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces = [
            "\"a\"\"b\",",
            "\"\n,\"\n",
            "x,",
            ",",
            "\n",
            "¢¬\u{8a},",
            "\"\",",
            "-#\u{b}\n",
        ];
        for _ in 0..500 {
            let text: String = (0..random.usize(..120))
                .map(|_| pieces[random.usize(..pieces.len())])
                .collect();
            let [mut best, mut portable] = [(); 2].map(|()| Table {
                bytes: text.clone().into_bytes(),
                ..Table::default()
            });
            let filled = random.usize(..=text.len());
            index(&mut best, filled).unwrap();
            index_with(&mut portable, filled, portable_masks).unwrap();
            assert_eq!((best.len, best.rows), (portable.len, portable.rows));
            assert_eq!(
                best.starts[..=best.cells],
                portable.starts[..=portable.cells]
            );
        }
    }
}
