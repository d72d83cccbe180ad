//! Turns batches into CSV.

use arrow_array::{Array, ArrayRef, RecordBatch, cast::AsArray};
use arrow_schema::{DataType, Schema};
use howdah_core::Result;

use super::dialect::DELIMITERS;
use crate::text::Printer;

pub fn write_header(schema: &Schema, delimiter: u8, out: &mut Vec<u8>) {
    for (index, field) in schema.fields().iter().enumerate() {
        out.extend((index > 0).then_some(delimiter));
        // Any of the delimiters could mislead a reader that has to guess.
        let name = field.name().as_bytes();
        match name.iter().any(|byte| DELIMITERS.contains(byte)) || needs_quotes(name, delimiter) {
            true => write_quoted(out, name),
            false => out.extend_from_slice(name),
        }
    }
    out.push(b'\n');
}

pub fn write_rows(batch: &RecordBatch, delimiter: u8, out: &mut Vec<u8>) -> Result<()> {
    let is_alone = batch.num_columns() == 1;
    let columns = batch.columns().iter().map(|array| {
        let is_checked = is_alone || may_need_quotes(array, delimiter);
        Ok((Printer::new(array, false)?, is_checked))
    });
    let columns = columns.collect::<Result<Vec<_>>>()?;
    let mut held = Vec::new();
    for row in 0..batch.num_rows() {
        for (printer, is_checked) in &columns {
            if !printer.is_null(row) {
                let start = out.len();
                printer.text(row, out);
                let text = &out[start..];
                if *is_checked
                    && (needs_quotes(text, delimiter)
                        || is_alone && text.iter().any(|byte| DELIMITERS.contains(byte)))
                {
                    held.clear();
                    held.extend(out.drain(start..));
                    write_quoted(out, &held);
                }
            }
            out.push(delimiter);
        }
        out.pop();
        out.push(b'\n');
    }
    Ok(())
}

/// One quick pass over a column nearly always spares a look at each value.
fn may_need_quotes(array: &ArrayRef, delimiter: u8) -> bool {
    match array.data_type() {
        DataType::Utf8 => {
            let strings = array.as_string::<i32>();
            let offsets = strings.value_offsets();
            let empty = offsets
                .iter()
                .zip(&offsets[1..])
                .filter(|(start, end)| start == end)
                .count();
            let is_empty = |row| offsets[row] == offsets[row + 1] && strings.is_valid(row);
            let used = &strings.value_data()[offsets[0] as usize..offsets[strings.len()] as usize];
            has_special(used, delimiter) || empty > 0 && (0..strings.len()).any(is_empty)
        }
        other => {
            other.is_nested() || *other == DataType::Binary || !DELIMITERS.contains(&delimiter)
        }
    }
}

/// Without quotes, an empty string would be a null.
fn needs_quotes(text: &[u8], delimiter: u8) -> bool {
    text.is_empty() || has_special(text, delimiter)
}

/// Looks at every byte, which lets the compiler use vectors.
fn has_special(text: &[u8], delimiter: u8) -> bool {
    let is_special =
        |byte: u8| (byte == delimiter) | (byte == b'"') | (byte == b'\n') | (byte == b'\r');
    text.iter().fold(false, |any, byte| any | is_special(*byte))
}

pub(super) fn write_quoted(out: &mut Vec<u8>, text: &[u8]) {
    out.push(b'"');
    let mut written = 0;
    for quote in memchr::memchr_iter(b'"', text) {
        out.extend_from_slice(&text[written..=quote]);
        written = quote;
    }
    out.extend_from_slice(&text[written..]);
    out.push(b'"');
}
