//! JSON lines: one object for each row.
//!
//! Values go straight from the text into their columns. Rows nearly always list their keys in one
//! order, so each key is first compared with the one that is due.

mod cursor;
mod reader;
mod relined;
mod values;

use arrow_array::RecordBatch;
use howdah_core::Result;
pub use reader::JsonReader;
pub use relined::{Relined, is_one_object_per_line};
pub(crate) use values::{Members, parse_whole};

use crate::text::{PADDING, Printer, push_short, write_json_string};

pub(crate) fn write_rows(batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
    let mut columns = Vec::new();
    for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let mut key = vec![if columns.is_empty() { b'{' } else { b',' }];
        write_json_string(&mut key, field.name().as_bytes());
        key.push(b':');
        let length = key.len();
        key.resize(length.max(PADDING), 0);
        columns.push((key, length, Printer::new(array, true)?));
    }
    for row in 0..batch.num_rows() {
        for (key, length, printer) in &columns {
            push_short(out, key, *length);
            printer.json(row, out);
        }
        out.extend_from_slice(b"}\n");
    }
    Ok(())
}
