//! Removing lines from a gzip file without compressing it again.
//!
//! Nearly all the cost of deflate is the search for matches, and the file already holds the result
//! of that search. So its tokens are decoded, those of the removed lines are left out, the others'
//! distances are shortened by what was removed in between, and only the Huffman coding is redone.
//! A match that pointed into a removed line is redirected to wherever that line got its text from.

mod bits;
mod deflate;
mod inflate;
mod symbols;
#[cfg(test)]
mod tests;

use std::{
    io::{self, Read, Write},
    ops::Range,
};

use deflate::Deflater;
use inflate::{Inflater, TEXT_CAPACITY};
use symbols::{MIN_MATCH, Token, WINDOW};

/// In `Splicer::shift`, marks a removed byte. No count of removed bytes has this bit.
const REMOVED: u16 = WINDOW as u16;
const SHIFT_MASK: u16 = REMOVED - 1;
/// Below this, a redirected match costs more bits than its literals.
const MIN_REDIRECTED: usize = 4;

/// Copies a gzip file, as one member, with only the lines for which `keep` says so.
///
/// `keep` is asked once for each line, in order. The output is about as well compressed as the
/// input while few lines go, and worse as more do. It takes about 4 MiB of memory.
pub fn splice_gzip_lines(
    source: impl Read,
    out: impl Write,
    mut keep: impl FnMut() -> io::Result<bool>,
) -> io::Result<()> {
    let mut inflater = Inflater::new(source);
    let mut splicer = Splicer {
        deflater: Deflater::new(out)?,
        shift: vec![0; TEXT_CAPACITY],
        twin: vec![0; TEXT_CAPACITY],
        removed: 0,
        written: 0,
    };
    // Whether the line that the last piece ended in is kept.
    let mut open_line = None;
    while let Some(piece) = inflater.next_piece()? {
        splicer.slide(piece.slid, piece.start);
        let mut tokens = Tokens {
            rest: piece.tokens,
            split: None,
        };
        let mut run: Option<(usize, bool)> = None;
        let mut at = piece.start;
        while at < piece.text.len() {
            let kept = open_line.take().map_or_else(&mut keep, Ok)?;
            if let Some((start, was_kept)) = run.take_if(|(_, was_kept)| *was_kept != kept) {
                splicer.splice(piece.text, start..at, was_kept, &mut tokens);
            }
            run.get_or_insert((at, kept));
            let newline = memchr::memchr(b'\n', &piece.text[at..]);
            open_line = newline.is_none().then_some(kept);
            at = newline.map_or(piece.text.len(), |offset| at + offset + 1);
        }
        if let Some((start, kept)) = run {
            splicer.splice(piece.text, start..at, kept, &mut tokens);
        }
        splicer.deflater.write_block_if_full()?;
    }
    splicer.deflater.finish()
}

/// A piece's tokens, cut where lines change from kept to removed.
struct Tokens<'a> {
    rest: &'a [Token],
    /// What is left of a match that was cut.
    split: Option<Token>,
}

impl Tokens<'_> {
    /// Visits the tokens of `range`, each with its position.
    #[inline]
    fn each(&mut self, range: Range<usize>, mut visit: impl FnMut(usize, Token)) {
        let mut rest = self.rest.iter();
        let mut next = self.split.take();
        let mut at = range.start;
        while at < range.end {
            let Some(mut token) = next.take().or_else(|| rest.next().copied()) else {
                break;
            };
            let room = range.end - at;
            if token.length() > room {
                self.split = Some(Token::copy(token.length() - room, token.distance()));
                token = Token::copy(room, token.distance());
            }
            visit(at, token);
            at += token.length();
        }
        self.rest = rest.as_slice();
    }
}

/// Its two tables have an entry for each byte of the inflater's text.
struct Splicer<W> {
    deflater: Deflater<W>,
    /// For a kept byte, how many bytes were removed before it, modulo the window; or [`REMOVED`].
    shift: Vec<u16>,
    /// For a removed byte, one more than the output position of an equal byte, or zero.
    twin: Vec<u64>,
    removed: u16,
    written: u64,
}

impl<W: Write> Splicer<W> {
    /// Follows the inflater, which moved `kept` bytes of history down by `by`.
    fn slide(&mut self, by: usize, kept: usize) {
        self.shift.copy_within(by..by + kept, 0);
        self.twin.copy_within(by..by + kept, 0);
    }

    fn splice(&mut self, text: &[u8], range: Range<usize>, kept: bool, tokens: &mut Tokens<'_>) {
        if kept {
            self.keep(text, range, tokens);
        } else {
            self.remove(range, tokens);
        }
    }

    fn keep(&mut self, text: &[u8], range: Range<usize>, tokens: &mut Tokens<'_>) {
        self.shift[range.clone()].fill(self.removed & SHIFT_MASK);
        self.deflater.account_for(&text[range.clone()]);
        tokens.each(range.clone(), |at, token| {
            if token.is_literal() {
                return self.deflater.push(token);
            }
            let (length, distance) = (token.length(), token.distance());
            let first = self.shift[at - distance];
            let last = self.shift[at - distance + length - 1];
            if first == last && first != REMOVED && length >= MIN_MATCH {
                let distance = distance - self.removed_since(first);
                self.deflater.push(Token::copy(length, distance));
            } else {
                let written = self.written + (at - range.start) as u64;
                self.redirect(&text[at..at + length], at, distance, written);
            }
        });
        self.written += range.len() as u64;
    }

    fn remove(&mut self, range: Range<usize>, tokens: &mut Tokens<'_>) {
        self.shift[range.clone()].fill(REMOVED);
        tokens.each(range, |start, token| {
            for at in start..start + token.length() {
                let back = (!token.is_literal())
                    .then(|| self.output_distance(at, token.distance(), self.written))
                    .flatten();
                self.twin[at] = back.map_or(0, |back| self.written - back as u64 + 1);
                self.removed = self.removed.wrapping_add(1);
            }
        });
    }

    /// Emits a match whose source is not one stretch of the output, as matches and literals.
    #[cold]
    fn redirect(&mut self, text: &[u8], at: usize, distance: usize, written: u64) {
        let mut start = 0;
        while start < text.len() {
            let back = |index| self.output_distance(at + index, distance, written + index as u64);
            let first = back(start);
            let end = (start + 1..text.len())
                .find(|index| back(*index) != first)
                .unwrap_or(text.len());
            match first.filter(|_| end - start >= MIN_REDIRECTED) {
                Some(back) => self.deflater.push(Token::copy(end - start, back)),
                None => text[start..end]
                    .iter()
                    .for_each(|byte| self.deflater.push(Token::literal(*byte))),
            }
            start = end;
        }
    }

    /// How far before output position `written` a byte equals the input's at `at - distance`.
    #[inline]
    fn output_distance(&self, at: usize, distance: usize, written: u64) -> Option<usize> {
        match (self.shift[at - distance], self.twin[at - distance]) {
            (REMOVED, 0) => None,
            (REMOVED, twin) => {
                let back = written + 1 - twin;
                (back <= WINDOW as u64).then_some(back as usize)
            }
            (shift, _) => Some(distance - self.removed_since(shift)),
        }
    }

    /// Exact, because fewer than a window of bytes lie between a match and its source.
    #[inline]
    fn removed_since(&self, shift: u16) -> usize {
        usize::from(self.removed.wrapping_sub(shift) & SHIFT_MASK)
    }
}
