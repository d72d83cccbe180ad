//! From a file's bytes to UTF-8.

use std::io::Read;

use encoding_rs_io::DecodeReaderBytesBuilder;
use howdah_core::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::codec::{Decoder, StreamCodec};

/// How a whole file of text is compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TextCodec {
    Plain,
    Gzip,
    Deflate,
    Snappy,
    Zstd,
    Bzip2,
}

impl TextCodec {
    /// The codec that a name ends in, and the name without that ending.
    pub fn of_name(name: &str) -> (Self, &str) {
        let (stem, ending) = name.rsplit_once('.').unwrap_or_default();
        match ending.to_ascii_lowercase().as_str() {
            "gz" => (Self::Gzip, stem),
            "deflate" => (Self::Deflate, stem),
            "snappy" => (Self::Snappy, stem),
            "zst" | "zstd" => (Self::Zstd, stem),
            "bz2" => (Self::Bzip2, stem),
            _ => (Self::Plain, name),
        }
    }

    /// By a file's first bytes, or by its name for the codecs that leave no mark.
    pub fn of_file(name: &str, head: &[u8]) -> Result<Self> {
        let refuse = |kind| {
            Err(
                Error::bad_data(format!("the file is {kind}, which howdah does not read"))
                    .remedy("Unpack it, or save it as CSV"),
            )
        };
        Ok(match (head, Self::of_name(name).0) {
            ([0x1f, 0x8b, ..], _) => Self::Gzip,
            ([0x28, 0xb5, 0x2f, 0xfd, ..], _) => Self::Zstd,
            ([b'B', b'Z', b'h', b'1'..=b'9', 0x31 | 0x17, 0x41 | 0x72, ..], _) => Self::Bzip2,
            ([b'P', b'K', 3, 4, ..], _) => return refuse("a ZIP archive or an Excel workbook"),
            ([0xd0, 0xcf, 0x11, 0xe0, ..], _) => return refuse("an Excel workbook"),
            ([0xfd, b'7', b'z', b'X', b'Z', ..], _) => return refuse("compressed with xz"),
            (_, codec @ (Self::Deflate | Self::Snappy)) => codec,
            _ => Self::Plain,
        })
    }
}

/// Whether offsets in the file differ from those in its text by more than a byte order mark.
pub fn is_utf16(head: &[u8]) -> bool {
    encoding_rs::Encoding::for_bom(head).is_some_and(|(_, mark)| mark == 2)
}

/// Decompresses a file from its start, and follows its byte order mark.
pub fn open_text(file: Box<dyn Read + Send>, codec: TextCodec) -> Result<Box<dyn Read + Send>> {
    let plain: Box<dyn Read + Send> = match codec {
        TextCodec::Plain => file,
        TextCodec::Gzip => Box::new(Decoder::new(StreamCodec::Gzip, file)),
        TextCodec::Deflate => Box::new(Decoder::new(StreamCodec::Deflate, file)),
        TextCodec::Snappy => Box::new(Decoder::new(StreamCodec::Snappy, file)),
        TextCodec::Zstd => Box::new(zstd::Decoder::new(file)?),
        TextCodec::Bzip2 => Box::new(bzip2::read::MultiBzDecoder::new(file)),
    };
    let mut decoder = DecodeReaderBytesBuilder::new();
    Ok(Box::new(
        decoder.utf8_passthru(true).strip_bom(true).build(plain),
    ))
}
