//! Reads an array of objects, or objects that span lines, as JSON lines.

use std::io::{self, Read};

use howdah_core::Error;

use super::cursor::Cursor;

/// Judges by the first line that is not empty.
pub fn is_one_object_per_line(head: &[u8]) -> bool {
    let head = head.trim_ascii_start();
    let first_line = memchr::memchr(b'\n', head).map(|end| &head[..end]);
    !head.starts_with(b"[") && first_line.is_none_or(|line| Cursor::new(line).skip().is_ok())
}

/// Moves the line ends to between the objects. Every byte keeps its offset.
pub struct Relined<R> {
    input: R,
    depth: usize,
    in_array: bool,
    in_string: bool,
    after_backslash: bool,
}

impl<R> Relined<R> {
    pub fn new(input: R) -> Self {
        Self {
            input,
            depth: 0,
            in_array: false,
            in_string: false,
            after_backslash: false,
        }
    }
}

impl<R: Read> Read for Relined<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        if length == 0 && self.in_array && !buffer.is_empty() {
            return Err(Error::bad_data("the file ends before its JSON array does").into());
        }
        for byte in &mut buffer[..length] {
            match *byte {
                _ if self.after_backslash => self.after_backslash = false,
                b'\\' => self.after_backslash = self.in_string,
                b'"' => self.in_string = !self.in_string,
                _ if self.in_string => {}
                b'[' | b']' if self.depth == 0 && self.in_array == (*byte == b']') => {
                    self.in_array = !self.in_array;
                    *byte = b'\n';
                }
                b',' if self.depth == 0 => *byte = b'\n',
                b'\n' if self.depth > 0 => *byte = b' ',
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
        }
        Ok(length)
    }
}
