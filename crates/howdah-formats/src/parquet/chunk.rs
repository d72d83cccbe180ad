//! Column chunks: reading their pages in turn, and putting new ones together.

use std::io::Write;

use howdah_core::{Error, Result};
use parquet::{
    basic::{Compression, Encoding, PageType},
    file::metadata::{ColumnChunkMetaData, PageEncodingStats},
    schema::types::ColumnDescPtr,
};

use super::{
    dictionary::Dictionary,
    page::{Column, Page, PageKind, Rows},
    stats::Stats,
};
use crate::{
    Codec,
    io::{Output, corrupt},
};

pub fn compression(codec: Codec) -> Compression {
    match codec {
        Codec::None => Compression::UNCOMPRESSED,
        Codec::Snappy => Compression::SNAPPY,
        Codec::Deflate => Compression::GZIP(Default::default()),
        Codec::Zstd => Compression::ZSTD(Default::default()),
    }
}

/// The verified pages of a chunk that howdah wrote.
pub struct Pages<'a> {
    pub dictionary: Option<Page<'a>>,
    pub data: Vec<Page<'a>>,
}

impl<'a> Pages<'a> {
    pub fn read(mut bytes: &'a [u8], rows: usize) -> Result<Self> {
        let mut data = Vec::new();
        while !bytes.is_empty() {
            data.push(Page::read(&mut bytes)?);
        }
        let has_dictionary = data
            .first()
            .is_some_and(|page| page.kind == PageKind::Dictionary);
        let dictionary = has_dictionary.then(|| data.remove(0));
        if data.iter().any(|page| page.kind == PageKind::Dictionary)
            || data.iter().map(|page| page.count).sum::<usize>() != rows
        {
            return Err(corrupt("a column does not hold the rows of its row group"));
        }

        Ok(Self { dictionary, data })
    }

    /// It is empty if the chunk has none.
    pub fn unpack_dictionary(&self, column: Column, codec: Codec) -> Result<Dictionary> {
        let Some(page) = &self.dictionary else {
            return Ok(Dictionary::new(column.physical));
        };
        let mut body = Vec::new();
        page.unpack(codec, &mut body)?;
        Dictionary::parse(column.physical, body, page.count)
    }

    /// Passes each row and its value to `visit`, for as long as that returns true.
    pub fn scan(
        &self,
        column: Column,
        codec: Codec,
        dictionary: &Dictionary,
        mut visit: impl FnMut(usize, Option<&[u8]>) -> Result<bool>,
    ) -> Result<()> {
        let mut body = Vec::new();
        let mut first = 0;
        for page in &self.data {
            page.unpack(codec, &mut body)?;
            let mut rows = Rows::new(column, page, &body)?;
            for row in 0..page.count {
                if !visit(first + row, rows.read(row, dictionary)?.0)? {
                    return Ok(());
                }
            }
            first += page.count;
        }
        Ok(())
    }
}

/// The data pages of a chunk that is being made. They wait for its dictionary, which goes first.
#[derive(Default)]
pub struct ChunkBuilder {
    pub bytes: Vec<u8>,
    pub rows: usize,
    /// The size with no page compressed.
    plain_length: usize,
    pub index_pages: i32,
    plain_pages: i32,
}

impl ChunkBuilder {
    pub fn push(&mut self, page: &Page) {
        let start = self.bytes.len();
        page.write_header(&mut self.bytes);
        self.plain_length += self.bytes.len() - start + page.plain_length;
        self.bytes.extend_from_slice(page.packed);
        self.rows += page.count;
        match page.kind {
            PageKind::Indices => self.index_pages += 1,
            _ => self.plain_pages += 1,
        }
    }

    pub fn pages(&self) -> Result<Pages<'_>> {
        Pages::read(&self.bytes, self.rows)
    }

    /// Writes the chunk and leaves the builder empty.
    pub fn write(
        &mut self,
        out: &mut Output<impl Write>,
        dictionary: Option<&Page>,
        stats: &Stats,
        descriptor: ColumnDescPtr,
        codec: Codec,
    ) -> Result<ColumnChunkMetaData> {
        let start = out.offset();
        let dictionary = dictionary.filter(|_| self.index_pages > 0);
        if let Some(page) = dictionary {
            let mut header = Vec::new();
            page.write_header(&mut header);
            self.plain_length += header.len() + page.plain_length;
            out.write(&header)?;
            out.write(page.packed)?;
        }
        let data_start = out.offset();
        out.write(&self.bytes)?;

        // Readers filter by the dictionary when these say that every page uses it.
        let pages: Vec<_> = [
            (
                PageType::DICTIONARY_PAGE,
                Encoding::PLAIN_DICTIONARY,
                dictionary.is_some().into(),
            ),
            (
                PageType::DATA_PAGE,
                Encoding::PLAIN_DICTIONARY,
                self.index_pages,
            ),
            (PageType::DATA_PAGE, Encoding::PLAIN, self.plain_pages),
        ]
        .into_iter()
        .filter(|&(_, _, count)| count > 0)
        .map(|(page_type, encoding, count)| PageEncodingStats {
            page_type,
            encoding,
            count,
        })
        .collect();
        let is_string = descriptor.physical_type() == parquet::basic::Type::BYTE_ARRAY;
        let metadata = ColumnChunkMetaData::builder(descriptor)
            .set_compression(compression(codec))
            .set_encodings(
                pages
                    .iter()
                    .map(|pages| pages.encoding)
                    .chain([Encoding::RLE])
                    .collect(),
            )
            .set_page_encoding_stats(pages)
            .set_num_values(self.rows as i64)
            .set_dictionary_page_offset(dictionary.map(|_| start as i64))
            .set_data_page_offset(data_start as i64)
            .set_total_compressed_size((out.offset() - start) as i64)
            .set_total_uncompressed_size(self.plain_length as i64)
            .set_statistics(stats.to_parquet(self.rows as u64))
            .set_unencoded_byte_array_data_bytes(is_string.then_some(stats.string_bytes as i64))
            .build()
            .map_err(Error::failed);
        self.bytes.clear();
        (
            self.rows,
            self.plain_length,
            self.index_pages,
            self.plain_pages,
        ) = (0, 0, 0, 0);
        metadata
    }
}
