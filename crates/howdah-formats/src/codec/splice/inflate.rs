//! Inflating gzip (RFC 1951 and 1952) into text together with the tokens that spelled it, which
//! no library exposes.

use std::io::{self, Read};

use super::{
    bits::{Bits, Code, Entry, corrupt, peek},
    symbols::{
        DISTANCES, END_OF_BLOCK, FIRST_LENGTH, HEADER_ORDER, LITERALS_AND_LENGTHS, MAX_MATCH,
        Token, WINDOW, distance_range, length_range,
    },
};

/// A piece ends once the text, history included, is this long.
const TEXT_LIMIT: usize = WINDOW + (192 << 10);
const COPY_STEP: usize = 32;
pub const TEXT_CAPACITY: usize = TEXT_LIMIT + MAX_MATCH + COPY_STEP;

const INVALID: (usize, usize) = (Entry::INVALID as usize, 0);

pub struct Piece<'a> {
    /// Up to a window of history, then the new text.
    pub text: &'a [u8],
    /// Where the new text starts.
    pub start: usize,
    /// How far the history moved down since the last piece.
    pub slid: usize,
    pub tokens: &'a [Token],
}

enum State {
    BeforeMember,
    BeforeBlock,
    Stored { left: usize },
    Coded { heads: Code, distances: Code },
    AfterMember,
}

pub struct Inflater<R> {
    input: Bits<R>,
    state: State,
    last_block: bool,
    text: Vec<u8>,
    end: usize,
    tokens: Vec<Token>,
    /// Where the member starts in `text`, or zero if it started before.
    member_start: usize,
    checksum: crc32fast::Hasher,
}

impl<R: Read> Inflater<R> {
    pub fn new(source: R) -> Self {
        Self {
            input: Bits::new(source),
            state: State::BeforeMember,
            last_block: false,
            text: vec![0; TEXT_CAPACITY],
            end: 0,
            tokens: Vec::new(),
            member_start: 0,
            checksum: crc32fast::Hasher::new(),
        }
    }

    pub fn next_piece(&mut self) -> io::Result<Option<Piece<'_>>> {
        let slid = self.end.saturating_sub(WINDOW);
        self.text.copy_within(slid..self.end, 0);
        self.end -= slid;
        self.member_start = self.member_start.saturating_sub(slid);
        self.tokens.clear();
        let start = self.end;
        while self.end < TEXT_LIMIT {
            let before = self.end;
            self.state = match std::mem::replace(&mut self.state, State::BeforeMember) {
                State::BeforeMember if !self.input.refill()? => break,
                State::BeforeMember => self.member_header()?,
                State::BeforeBlock => self.block_header()?,
                State::Stored { left } => self.stored(left)?,
                State::Coded { heads, distances } => self.coded(heads, distances)?,
                State::AfterMember => self.member_trailer()?,
            };
            self.checksum.update(&self.text[before..self.end]);
        }
        Ok((self.end > start).then(|| Piece {
            text: &self.text[..self.end],
            start,
            slid,
            tokens: &self.tokens,
        }))
    }

    fn member_header(&mut self) -> io::Result<State> {
        let input = &mut self.input;
        let skip =
            |input: &mut Bits<R>, bytes| (0..bytes).try_for_each(|_| input.take(8).map(drop));
        if input.take(24)? != 0x08_8b_1f {
            return Err(corrupt("a member has no header"));
        }
        let flags = input.take(8)?;
        let [has_checksum, has_extra, has_name, has_comment] =
            [2, 4, 8, 16].map(|flag| flags & flag != 0);
        skip(input, 6)?;
        if has_extra {
            let length = input.take(16)?;
            skip(input, length)?;
        }
        for present in [has_name, has_comment] {
            while present && input.take(8)? != 0 {}
        }
        skip(input, if has_checksum { 2 } else { 0 })?;
        self.member_start = self.end;
        Ok(State::BeforeBlock)
    }

    fn member_trailer(&mut self) -> io::Result<State> {
        self.input.skip_to_byte();
        let stated = self.input.take(32)?;
        self.input.take(32)?;
        if stated != std::mem::take(&mut self.checksum).finalize() as usize {
            return Err(corrupt("a checksum does not match"));
        }
        Ok(State::BeforeMember)
    }

    fn block_header(&mut self) -> io::Result<State> {
        self.last_block = self.input.take(1)? == 1;
        let (heads, distances) = match self.input.take(2)? {
            0 => {
                self.input.skip_to_byte();
                let left = self.input.take(16)?;
                self.input.take(16)?;
                return Ok(State::Stored { left });
            }
            1 => {
                let fixed = [&[8; 144][..], &[9; 112], &[7; 24], &[8; 8]];
                (fixed.concat(), vec![5; 32])
            }
            2 => self.code_lengths()?,
            _ => return Err(corrupt("a block is of no known type")),
        };
        Ok(State::Coded {
            // The values are those of `Token::head`.
            heads: Code::new(&heads, |symbol| match symbol {
                ..=END_OF_BLOCK => (symbol, 0),
                FIRST_LENGTH..LITERALS_AND_LENGTHS => {
                    let (length, extra) = length_range(symbol - FIRST_LENGTH);
                    (256 + length, extra)
                }
                _ => INVALID,
            })?,
            distances: Code::new(&distances, |symbol| match symbol {
                ..DISTANCES => distance_range(symbol),
                _ => INVALID,
            })?,
        })
    }

    fn code_lengths(&mut self) -> io::Result<(Vec<u8>, Vec<u8>)> {
        let input = &mut self.input;
        let heads = FIRST_LENGTH + input.take(5)?;
        let total = heads + 1 + input.take(5)?;
        let mut header = [0; HEADER_ORDER.len()];
        for symbol in &HEADER_ORDER[..4 + input.take(4)?] {
            header[*symbol] = input.take(3)? as u8;
        }
        let header = Code::new(&header, |symbol| (symbol, 0))?;
        let mut lengths = Vec::with_capacity(total);
        while lengths.len() < total {
            let (length, times) = match (input.symbol(&header)?, lengths.last()) {
                (length @ ..16, _) => (length as u8, 1),
                (16, Some(previous)) => (*previous, 3 + input.take(2)?),
                (17, _) => (0, 3 + input.take(3)?),
                (18, _) => (0, 11 + input.take(7)?),
                _ => return Err(corrupt("a block's header is invalid")),
            };
            lengths.extend(std::iter::repeat_n(length, times));
        }
        Ok((lengths[..heads].to_vec(), lengths[heads..total].to_vec()))
    }

    fn after_block(&self) -> State {
        if self.last_block {
            State::AfterMember
        } else {
            State::BeforeBlock
        }
    }

    fn stored(&mut self, left: usize) -> io::Result<State> {
        let count = left.min(TEXT_LIMIT - self.end);
        for _ in 0..count {
            let byte = self.input.take(8)? as u8;
            self.text[self.end] = byte;
            self.tokens.push(Token::literal(byte));
            self.end += 1;
        }
        Ok(match left - count {
            0 => self.after_block(),
            left => State::Stored { left },
        })
    }

    /// Decodes until the block, the piece or the buffered input ends.
    fn coded(&mut self, heads: Code, distances: Code) -> io::Result<State> {
        self.input.require_input()?;
        let (bytes, limit) = (&self.input.bytes[..], self.input.limit);
        let (text, member_start) = (&mut self.text[..], self.member_start);
        let (mut position, mut end) = (self.input.position, self.end);
        let mut block_ended = false;
        while position < limit && end < TEXT_LIMIT {
            // A match takes at most 48 bits, so one load serves it.
            let input = peek(bytes, position);
            let head = heads.decode(input);
            position += usize::from(head.total_bits);
            if let Ok(byte) = u8::try_from(head.value) {
                text[end] = byte;
                self.tokens.push(Token::literal(byte));
                end += 1;
                continue;
            }
            if usize::from(head.value) == END_OF_BLOCK {
                block_ended = true;
                break;
            }
            let length = head.with_extra(input) - 256;
            let input = input >> head.total_bits;
            let tail = distances.decode(input);
            position += usize::from(tail.total_bits);
            let distance = tail.with_extra(input);
            if length > MAX_MATCH || distance > WINDOW.min(end - member_start) {
                return Err(corrupt("a match is invalid"));
            }
            repeat(text, end, length, distance);
            self.tokens.push(Token::copy(length, distance));
            end += length;
        }
        (self.input.position, self.end) = (position, end);
        Ok(if block_ended {
            self.after_block()
        } else {
            State::Coded { heads, distances }
        })
    }
}

/// Writes a match, and perhaps some garbage after it: copies of one fixed size are quicker.
#[inline]
fn repeat(text: &mut [u8], start: usize, length: usize, distance: usize) {
    if distance < COPY_STEP {
        (start..start + length).for_each(|at| text[at] = text[at - distance]);
        return;
    }
    let mut at = start;
    while at < start + length {
        text.copy_within(at - distance..at - distance + COPY_STEP, at);
        at += COPY_STEP;
    }
}
