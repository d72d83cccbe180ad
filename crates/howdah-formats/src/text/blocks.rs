//! Cuts a stream into blocks of whole lines.

use std::io::{ErrorKind, Read};

use howdah_core::Error;

/// Small enough that a block, its index and its arrays stay in the processor's cache.
const BLOCK_BYTES: usize = 512 << 10;
/// The longest row of a text file.
pub const MAX_LINE_BYTES: usize = 64 << 20;
/// Spare bytes after the text, so that a short value can be copied in one fixed-size move.
pub const PADDING: usize = 32;

/// An error, and how many bytes into the reader's input it lies if the text is to blame.
#[derive(Debug)]
pub struct Fault {
    pub offset: Option<u64>,
    pub error: Error,
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self {
            offset: None,
            error,
        }
    }
}

pub struct Blocks {
    input: Box<dyn Read + Send>,
    newline: u8,
    buffer: Vec<u8>,
    filled: usize,
    /// Of the buffer's start, in the input.
    offset: u64,
    ended: bool,
    /// Whether the text at hand was found to hold no whole row.
    is_stuck: bool,
}

impl Blocks {
    pub fn new(input: Box<dyn Read + Send>, newline: u8) -> Self {
        Self {
            input,
            newline,
            buffer: vec![0; BLOCK_BYTES + 1 + PADDING],
            filled: 0,
            offset: 0,
            ended: false,
            is_stuck: false,
        }
    }

    /// Reads on, and returns the length of the whole lines at hand, which is 0 only at the end.
    /// They are valid UTF-8. A caller that consumed none of them gets more.
    pub fn advance(&mut self) -> Result<usize, Fault> {
        loop {
            if self.filled > MAX_LINE_BYTES {
                let error =
                    Error::bad_data("the row is longer than 64 MiB, the most that howdah reads");
                return Err(self.fault(0, error.remedy("Look for a quote that is not closed")));
            }
            // Doubling keeps the rescanning of a huge row linear.
            let grown = if self.is_stuck { 2 * self.filled } else { 0 };
            self.fill(BLOCK_BYTES.max(grown).min(MAX_LINE_BYTES + 1))?;
            self.is_stuck = true;
            let last = memchr::memrchr(self.newline, &self.buffer[..self.filled]);
            if last.is_none() && !self.ended {
                continue;
            }
            let length = last.map_or(0, |last| last + 1);
            return match simdutf8::compat::from_utf8(&self.buffer[..length]) {
                Ok(_) => Ok(length),
                Err(invalid) => {
                    let error = Error::bad_data("the text is not UTF-8").remedy("Save it as UTF-8");
                    Err(self.fault(invalid.valid_up_to(), error))
                }
            };
        }
    }

    fn fill(&mut self, wanted: usize) -> Result<(), Error> {
        if self.buffer.len() < wanted + 1 + PADDING {
            self.buffer.resize(wanted + 1 + PADDING, 0);
        }
        while !self.ended && self.filled < wanted {
            match self.input.read(&mut self.buffer[self.filled..wanted]) {
                Ok(0) => self.ended = true,
                Ok(count) => self.filled += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
        if self.ended && self.filled > 0 && self.buffer[self.filled - 1] != self.newline {
            self.buffer[self.filled] = self.newline;
            self.filled += 1;
        }
        Ok(())
    }

    /// The text at hand, and at least [`PADDING`] bytes more.
    pub fn padded(&self) -> &[u8] {
        &self.buffer
    }

    pub fn has_ended(&self) -> bool {
        self.ended
    }

    pub fn consume(&mut self, length: usize) {
        self.buffer.copy_within(length..self.filled, 0);
        self.filled -= length;
        self.is_stuck &= length == 0;
        self.offset += length as u64;
    }

    pub fn fault(&self, at: usize, error: Error) -> Fault {
        Fault {
            offset: Some(self.offset + at as u64),
            error,
        }
    }
}
