//! Deflate's alphabet (RFC 1951, section 3.2.5), and the tokens that it spells.

pub const WINDOW: usize = 32 << 10;
pub const MIN_MATCH: usize = 3;
pub const MAX_MATCH: usize = 258;
pub const MAX_CODE_BITS: usize = 15;

pub const END_OF_BLOCK: usize = 256;
pub const FIRST_LENGTH: usize = 257;
pub const LITERALS_AND_LENGTHS: usize = 286;
pub const DISTANCES: usize = 30;
/// The order in which a block's header gives the code of code lengths.
pub const HEADER_ORDER: [usize; 19] = [
    16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15,
];

/// A literal byte or a match. A match that was cut may be shorter than deflate allows.
#[derive(Clone, Copy)]
pub struct Token {
    /// The byte of a literal, or 256 plus the length of a match.
    pub head: u16,
    distance: u16,
}

impl Token {
    #[inline]
    pub fn literal(byte: u8) -> Self {
        Self {
            head: byte.into(),
            distance: 0,
        }
    }

    #[inline]
    pub fn copy(length: usize, distance: usize) -> Self {
        Self {
            head: 256 + length as u16,
            distance: distance as u16,
        }
    }

    #[inline]
    pub fn is_literal(self) -> bool {
        self.distance == 0
    }

    #[inline]
    pub fn length(self) -> usize {
        usize::from(self.head.saturating_sub(256)).max(1)
    }

    #[inline]
    pub fn distance(self) -> usize {
        self.distance.into()
    }
}

/// The shortest length of a length symbol, counted from [`FIRST_LENGTH`], and its extra bits.
pub fn length_range(symbol: usize) -> (usize, usize) {
    match symbol {
        0..8 => (MIN_MATCH + symbol, 0),
        28 => (MAX_MATCH, 0),
        _ => {
            let extra = symbol / 4 - 1;
            (MIN_MATCH + ((4 + symbol % 4) << extra), extra)
        }
    }
}

/// The shortest distance of a distance symbol, and its extra bits.
pub fn distance_range(symbol: usize) -> (usize, usize) {
    match symbol {
        0..4 => (1 + symbol, 0),
        _ => {
            let extra = symbol / 2 - 1;
            (1 + ((2 + symbol % 2) << extra), extra)
        }
    }
}

/// The canonical Huffman code of each symbol, bit-reversed as it goes on the wire.
pub fn codes(lengths: &[u8]) -> impl Iterator<Item = usize> {
    let mut next = [0usize; MAX_CODE_BITS + 2];
    for length in lengths.iter().filter(|length| **length > 0) {
        next[usize::from(*length) + 1] += 1;
    }
    for length in 1..next.len() {
        next[length] = (next[length - 1] + next[length]) << 1;
    }
    lengths.iter().map(move |&length| {
        if length == 0 {
            return 0;
        }
        let code = &mut next[usize::from(length)];
        *code += 1;
        (*code - 1).reverse_bits() >> (usize::BITS - u32::from(length))
    })
}
