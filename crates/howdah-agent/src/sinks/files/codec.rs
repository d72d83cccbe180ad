//! Hadoop's compression codecs. Each call yields a whole part, and Hadoop reads parts in a row.

use std::io::{self, Write};

use flate2::{
    Compression,
    write::{GzEncoder, ZlibEncoder},
};

use crate::Settings;

/// Hadoop's Snappy and LZ4 readers have a buffer of 256 KiB.
const BLOCK_BYTES: usize = 128 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Codec {
    Gzip,
    Deflate,
    Bzip2,
    Snappy,
    Lz4,
    Zstd,
}

impl Codec {
    /// Flume takes a codec's class name, with or without its package and `Codec`.
    pub fn configure(settings: &Settings, key: &str) -> Option<Self> {
        let mut names = vec![
            ("none".to_owned(), None),
            ("zstd".to_owned(), Some(Self::Zstd)),
        ];
        let all = [
            Self::Gzip,
            Self::Deflate,
            Self::Bzip2,
            Self::Snappy,
            Self::Lz4,
            Self::Zstd,
        ];
        let stems = all
            .map(|it| (it.describe().0, it))
            .into_iter()
            .chain([("Deflate", Self::Deflate)]);
        let typed = settings.text_or(key, "").to_lowercase();
        for (stem, codec) in stems {
            names.push((stem.to_lowercase(), Some(codec)));
            let spellings = [format!("{stem}Codec"), class_of(stem)].into_iter();
            names.extend(
                spellings
                    .filter(|it| it.to_lowercase() == typed)
                    .map(|it| (it, Some(codec))),
            );
        }
        let names: Vec<_> = names
            .iter()
            .map(|(name, codec)| (name.as_str(), *codec))
            .collect();
        settings.choice(key, None, &names)
    }

    fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::Gzip => ("Gzip", ".gz"),
            Self::Deflate => ("Default", ".deflate"),
            Self::Bzip2 => ("BZip2", ".bz2"),
            Self::Snappy => ("Snappy", ".snappy"),
            Self::Lz4 => ("Lz4", ".lz4"),
            Self::Zstd => ("ZStandard", ".zst"),
        }
    }

    pub fn class(self) -> String {
        class_of(self.describe().0)
    }

    pub fn extension(self) -> &'static str {
        self.describe().1
    }

    pub fn compress(self, plain: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        match self {
            Self::Gzip => {
                let mut encoder = GzEncoder::new(out, Compression::default());
                encoder.write_all(plain).and_then(|()| encoder.try_finish())
            }
            Self::Deflate => {
                let mut encoder = ZlibEncoder::new(out, Compression::default());
                encoder.write_all(plain).and_then(|()| encoder.try_finish())
            }
            Self::Bzip2 => {
                let mut encoder = bzip2::write::BzEncoder::new(out, bzip2::Compression::best());
                encoder.write_all(plain).and_then(|()| encoder.try_finish())
            }
            Self::Zstd => zstd::stream::copy_encode(plain, out, zstd::DEFAULT_COMPRESSION_LEVEL),
            Self::Snappy | Self::Lz4 => {
                for block in plain.chunks(BLOCK_BYTES) {
                    let packed = match self {
                        Self::Snappy => snap::raw::Encoder::new().compress_vec(block)?,
                        _ => lz4_flex::block::compress(block),
                    };
                    out.extend(
                        [block.len(), packed.len()]
                            .map(|it| (it as u32).to_be_bytes())
                            .as_flattened(),
                    );
                    out.extend(packed);
                }
                Ok(())
            }
        }
    }
}

fn class_of(stem: &str) -> String {
    format!("org.apache.hadoop.io.compress.{stem}Codec")
}
