//! Reading deflate's bits, and its Huffman codes.

use std::io::{self, Read};

use super::symbols::{MAX_CODE_BITS, codes};

const READ_SIZE: usize = 256 << 10;
const TABLE_BITS: usize = 11;
/// Zeros after the source's end, so that a load never needs a shorter path.
const PADDING: usize = 16;

pub fn corrupt(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("corrupt gzip: {what}"))
}

/// A buffer of input, and a position in it that counts bits.
pub struct Bits<R> {
    source: R,
    pub bytes: Vec<u8>,
    pub position: usize,
    /// The position up to which [`peek`] is safe; beyond it, call `refill`.
    pub limit: usize,
    ended: bool,
}

/// At least 57 bits from `position` on.
#[inline]
pub fn peek(bytes: &[u8], position: usize) -> u64 {
    let word = bytes[position / 8..].first_chunk().copied();
    u64::from_le_bytes(word.unwrap_or_default()) >> (position % 8)
}

impl<R: Read> Bits<R> {
    pub fn new(source: R) -> Self {
        Self {
            source,
            bytes: Vec::new(),
            position: 0,
            limit: 0,
            ended: false,
        }
    }

    /// Returns whether any input is left.
    pub fn refill(&mut self) -> io::Result<bool> {
        if self.position >= self.limit && !self.ended {
            self.bytes.drain(..self.position / 8);
            self.position %= 8;
            let mut source = self.source.by_ref().take(READ_SIZE as u64);
            self.ended = source.read_to_end(&mut self.bytes)? < READ_SIZE;
            if self.ended {
                self.limit = self.bytes.len() * 8;
                self.bytes.extend([0; PADDING]);
            } else {
                self.limit = (self.bytes.len() - PADDING) * 8;
            }
        }
        Ok(self.position < self.limit)
    }

    pub fn require_input(&mut self) -> io::Result<()> {
        self.refill()?
            .then_some(())
            .ok_or_else(|| corrupt("it ends early"))
    }

    /// Reads up to 32 bits.
    pub fn take(&mut self, count: usize) -> io::Result<usize> {
        self.require_input()?;
        let value = peek(&self.bytes, self.position) & ((1 << count) - 1);
        self.position += count;
        if self.ended && self.position > self.limit {
            return Err(corrupt("it ends early"));
        }
        Ok(value as usize)
    }

    pub fn symbol(&mut self, code: &Code) -> io::Result<usize> {
        self.require_input()?;
        let entry = code.decode(peek(&self.bytes, self.position));
        self.position += usize::from(entry.bits);
        Ok(entry.value.into())
    }

    pub fn skip_to_byte(&mut self) {
        self.position = self.position.next_multiple_of(8);
    }
}

/// What a code word stands for.
#[derive(Clone, Copy)]
pub struct Entry {
    pub value: u16,
    /// The word's length; zero in the table when the word is longer than the table's index.
    pub bits: u8,
    /// The word's length with the extra bits that follow it.
    pub total_bits: u8,
}

impl Entry {
    /// The value of a word that no valid stream has.
    pub const INVALID: u16 = u16::MAX;
    const NONE: Self = Self {
        value: Self::INVALID,
        bits: 0,
        total_bits: 0,
    };

    /// The value plus the extra bits.
    #[inline]
    pub fn with_extra(self, input: u64) -> usize {
        usize::from(self.value) + ((input & ((1 << self.total_bits) - 1)) >> self.bits) as usize
    }
}

/// A Huffman code, for decoding.
pub struct Code {
    table: Box<[Entry; 1 << TABLE_BITS]>,
    /// The rare words that are too long for the table, commonest first.
    long: Vec<(u64, Entry)>,
}

impl Code {
    /// `meaning` gives each symbol's value and its number of extra bits.
    pub fn new(lengths: &[u8], meaning: impl Fn(usize) -> (usize, usize)) -> io::Result<Self> {
        let used = lengths.iter().filter(|length| **length > 0);
        let space: usize = used.map(|length| (1 << MAX_CODE_BITS) >> length).sum();
        if space > 1 << MAX_CODE_BITS {
            return Err(corrupt("a Huffman code has too many words"));
        }
        let mut code = Self {
            table: Box::new([Entry::NONE; 1 << TABLE_BITS]),
            long: Vec::new(),
        };
        for (symbol, (word, &bits)) in codes(lengths).zip(lengths).enumerate() {
            let (value, extra) = meaning(symbol);
            let entry = Entry {
                value: value as u16,
                bits,
                total_bits: bits + extra as u8,
            };
            match usize::from(bits) {
                0 => {}
                1..=TABLE_BITS => code.table[word..]
                    .iter_mut()
                    .step_by(1 << bits)
                    .for_each(|slot| *slot = entry),
                _ => code.long.push((word as u64, entry)),
            }
        }
        code.long.sort_by_key(|(_, entry)| entry.bits);
        Ok(code)
    }

    #[inline]
    pub fn decode(&self, input: u64) -> Entry {
        let entry = self.table[input as usize % (1 << TABLE_BITS)];
        if entry.bits > 0 {
            entry
        } else {
            self.decode_long(input)
        }
    }

    #[cold]
    fn decode_long(&self, input: u64) -> Entry {
        self.long
            .iter()
            .find(|(word, entry)| input & ((1 << entry.bits) - 1) == *word)
            .map_or(Entry::NONE, |(_, entry)| *entry)
    }
}
