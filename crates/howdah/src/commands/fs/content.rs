//! What cat, text, head and tail show.

use std::io::{self, BufRead, BufReader, Read, Write};

use howdah_core::{Error, Result};
use howdah_formats::codec::{Decoder, StreamCodec};
use howdah_sync::fs::Item;

/// How many bytes head and tail show.
pub const GLIMPSE: u64 = 1024;
const READ_SIZE: usize = 256 << 10;

pub fn open(item: &Item, offset: u64) -> Result<impl Read> {
    if item.entry.is_folder {
        return Err(Error::failed(format!("{} is a folder", item.location)));
    }
    item.location.open_range(offset, None)
}

pub fn text(item: &Item) -> Result<impl Read> {
    let decoder = Decoder::new(StreamCodec::of_name(&item.entry.name), open(item, 0)?);
    let mut text = BufReader::with_capacity(READ_SIZE, decoder);
    let start = text.fill_buf()?;
    if [&b"Obj\x01"[..], b"SEQ\x06"]
        .iter()
        .any(|magic| start.starts_with(magic))
    {
        return Err(
            Error::usage(format!("{} holds records, not text", item.location))
                .remedy("For Avro, use `howdah copy FILE - --format jsonl`"),
        );
    }
    Ok(text)
}

pub fn show(out: &mut impl Write, content: impl Read) -> Result<()> {
    io::copy(&mut BufReader::with_capacity(READ_SIZE, content), out)?;
    Ok(())
}
