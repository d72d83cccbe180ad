//! The second half of deflate: from tokens to Huffman-coded blocks in one gzip member.

use std::{
    cmp::Reverse,
    collections::BinaryHeap,
    io::{self, Write},
    sync::LazyLock,
};

use super::symbols::{
    DISTANCES, END_OF_BLOCK, FIRST_LENGTH, HEADER_ORDER, LITERALS_AND_LENGTHS, MAX_CODE_BITS,
    MAX_MATCH, Token, WINDOW, codes, distance_range, length_range,
};

const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 255];
const BLOCK_TOKENS: usize = 48 << 10;
/// The values of `Token::head`.
const HEADS: usize = 256 + MAX_MATCH + 1;
/// Stands for the distance of a literal, and takes no bits, so that writing needs no branch.
const NO_DISTANCE: usize = DISTANCES;

static DISTANCE_SYMBOLS: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut symbols = vec![NO_DISTANCE as u8; WINDOW + 1];
    for symbol in 0..DISTANCES {
        let (first, extra) = distance_range(symbol);
        symbols[first..first + (1 << extra)].fill(symbol as u8);
    }
    symbols
});

/// Some bits for the wire, and how many they are.
#[derive(Clone, Copy, Default)]
struct Word {
    bits: u64,
    count: usize,
}

pub struct Deflater<W> {
    out: W,
    tokens: Vec<Token>,
    wire: Wire,
    checksum: crc32fast::Hasher,
    length: u32,
}

impl<W: Write> Deflater<W> {
    pub fn new(mut out: W) -> io::Result<Self> {
        out.write_all(&GZIP_HEADER)?;
        Ok(Self {
            out,
            tokens: Vec::new(),
            wire: Wire::default(),
            checksum: crc32fast::Hasher::new(),
            length: 0,
        })
    }

    /// Takes note of text that the tokens should spell. Since the trailer comes from this text,
    /// any reader notices if they do not.
    pub fn account_for(&mut self, text: &[u8]) {
        self.checksum.update(text);
        self.length = self.length.wrapping_add(text.len() as u32);
    }

    #[inline]
    pub fn push(&mut self, token: Token) {
        self.tokens.push(token);
    }

    pub fn write_block_if_full(&mut self) -> io::Result<()> {
        if self.tokens.len() < BLOCK_TOKENS {
            return Ok(());
        }
        self.write_block(false)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.write_block(true)?;
        let mut trailer = Vec::new();
        trailer.extend((self.wire.pending.count > 0).then_some(self.wire.pending.bits as u8));
        trailer.extend(self.checksum.finalize().to_le_bytes());
        trailer.extend(self.length.to_le_bytes());
        self.out.write_all(&trailer)
    }

    fn write_block(&mut self, last: bool) -> io::Result<()> {
        let distance_symbols = &DISTANCE_SYMBOLS[..];
        let (mut head_counts, mut distance_counts) = ([0; HEADS], [0; DISTANCES + 1]);
        for token in &self.tokens {
            head_counts[usize::from(token.head)] += 1;
            distance_counts[usize::from(distance_symbols[token.distance()])] += 1;
        }
        let mut symbol_counts = [0; LITERALS_AND_LENGTHS];
        for (head, symbol, _) in spellings() {
            symbol_counts[symbol] += head_counts[head];
        }
        symbol_counts[END_OF_BLOCK] = 1;
        let head_lengths = code_lengths(&symbol_counts);
        let distance_lengths = code_lengths(&distance_counts[..DISTANCES]);

        let symbol_words = words(&head_lengths);
        let mut heads = [Word::default(); HEADS];
        for (head, symbol, extra) in spellings() {
            heads[head] = symbol_words[symbol].then(extra);
        }
        let mut distances = [(Word::default(), 0, 0); DISTANCES + 1];
        for (symbol, word) in words(&distance_lengths).into_iter().enumerate() {
            let (first, extra) = distance_range(symbol);
            distances[symbol] = (word, first, extra);
        }

        let mut wire = std::mem::take(&mut self.wire);
        wire.start(self.tokens.len());
        wire.header(last, &head_lengths, &distance_lengths);
        for token in &self.tokens {
            let (word, first, extra) = distances[usize::from(distance_symbols[token.distance()])];
            let distance = word.then(Word::new(token.distance() - first, extra));
            wire.put(heads[usize::from(token.head)].then(distance));
        }
        wire.put(symbol_words[END_OF_BLOCK]);
        self.tokens.clear();
        self.wire = wire;
        self.out.write_all(&self.wire.bytes[..self.wire.length])
    }
}

impl Word {
    #[inline]
    fn new(bits: usize, count: usize) -> Self {
        Self {
            bits: bits as u64,
            count,
        }
    }

    #[inline]
    fn then(self, next: Self) -> Self {
        Self {
            bits: self.bits | next.bits << self.count,
            count: self.count + next.count,
        }
    }
}

/// One block's bytes, and the bits that do not fill a byte yet.
#[derive(Default)]
struct Wire {
    bytes: Vec<u8>,
    length: usize,
    pending: Word,
}

impl Wire {
    /// A token takes at most six bytes, and a header under 200.
    fn start(&mut self, tokens: usize) {
        self.bytes.resize(self.bytes.len().max(tokens * 6 + 256), 0);
        self.length = 0;
    }

    #[inline]
    fn put(&mut self, word: Word) {
        let Word { bits, count } = self.pending.then(word);
        self.bytes[self.length..self.length + 8].copy_from_slice(&bits.to_le_bytes());
        self.length += count / 8;
        self.pending = Word {
            bits: bits >> (count / 8 * 8),
            count: count % 8,
        };
    }

    /// Spells every code length in four bits: run lengths would save a thousandth of a block.
    #[inline]
    fn header(&mut self, last: bool, heads: &[u8], distances: &[u8]) {
        self.put(Word::new(last.into(), 1).then(Word::new(2, 2)));
        self.put(Word::new(heads.len() - FIRST_LENGTH, 5));
        self.put(Word::new(distances.len() - 1, 5));
        self.put(Word::new(HEADER_ORDER.len() - 4, 4));
        for symbol in HEADER_ORDER {
            self.put(Word::new(if symbol <= MAX_CODE_BITS { 4 } else { 0 }, 3));
        }
        for length in heads.iter().chain(distances) {
            self.put(Word::new((length.reverse_bits() >> 4).into(), 4));
        }
    }
}

/// Each `Token::head` with its symbol and its extra bits.
fn spellings() -> impl Iterator<Item = (usize, usize, Word)> {
    let lengths = (FIRST_LENGTH..LITERALS_AND_LENGTHS).flat_map(|symbol| {
        let (first, extra) = length_range(symbol - FIRST_LENGTH);
        // The longest match has a symbol of its own.
        (first..first + (1 << extra))
            .filter(move |length| *length < MAX_MATCH || extra == 0)
            .map(move |length| (256 + length, symbol, Word::new(length - first, extra)))
    });
    (0..256)
        .map(|byte| (byte, byte, Word::default()))
        .chain(lengths)
}

fn words(lengths: &[u8]) -> Vec<Word> {
    codes(lengths)
        .zip(lengths)
        .map(|(code, length)| Word::new(code, usize::from(*length)))
        .collect()
}

/// Huffman's code for these counts, flattened until no word is too long.
pub(super) fn code_lengths(counts: &[u32]) -> Vec<u8> {
    let mut weights = counts.to_vec();
    // Readers want a complete code, which takes two words.
    weights[..2]
        .iter_mut()
        .for_each(|weight| *weight = (*weight).max(1));
    loop {
        let used = weights.iter().zip(0..).filter(|(weight, _)| **weight > 0);
        let mut roots: BinaryHeap<_> = used
            .map(|(weight, node)| Reverse((*weight, node)))
            .collect();
        let mut parents = vec![None; weights.len()];
        while let (Some(Reverse(left)), Some(Reverse(right))) = (roots.pop(), roots.pop()) {
            let parent = parents.len();
            (parents[left.1], parents[right.1]) = (Some(parent), Some(parent));
            parents.push(None);
            roots.push(Reverse((left.0 + right.0, parent)));
        }
        let depth =
            |leaf: usize| std::iter::successors(parents[leaf], |node| parents[*node]).count();
        let lengths: Vec<usize> = (0..weights.len()).map(depth).collect();
        if lengths.iter().all(|length| *length <= MAX_CODE_BITS) {
            return lengths.into_iter().map(|length| length as u8).collect();
        }
        weights
            .iter_mut()
            .for_each(|weight| *weight = weight.div_ceil(2));
    }
}
