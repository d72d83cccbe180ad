//! Reading a file that we or HBase wrote.

use std::{collections::BTreeMap, ops::ControlFlow};

use howdah_core::{Error, Result, ResultExt};
use serde::Serialize;

use crate::{
    Bloom, Cell, Compression, Encoding, Key, Printable, Settings,
    block::{BlockKind, Extent, HEADER_SIZE, Header},
    bloom::BloomIndex,
    codec::is_framed_zstd,
    decode::{Cells, Extras},
    index::{self, IndexEntry},
    trailer::{FileInfo, TRAILER_SIZE, Trailer, info, read_file_info, read_time_range},
    wire::{Input, overrun},
};

const MAX_READ_AHEAD: usize = 4 << 20;

/// The bytes of a file.
pub trait Source {
    fn size(&self) -> u64;

    /// Fills `buffer`, which never reaches past the end.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()>;
}

impl Source for &[u8] {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        buffer.copy_from_slice(&self[offset as usize..][..buffer.len()]);
        Ok(())
    }
}

/// Reads blocks, and reads further ahead the longer it goes on.
pub(crate) struct Blocks<'a, S> {
    source: &'a S,
    compression: Compression,
    window: Vec<u8>,
    window_offset: u64,
    /// The payload of the last block.
    pub plain: Vec<u8>,
}

impl<'a, S: Source> Blocks<'a, S> {
    fn new(source: &'a S, compression: Compression) -> Self {
        Self {
            source,
            compression,
            window: Vec::new(),
            window_offset: 0,
            plain: Vec::new(),
        }
    }

    /// Makes the window hold a range, and returns where it starts there.
    fn fetch(&mut self, offset: u64, length: usize) -> Result<usize> {
        let left = self.source.size().saturating_sub(offset);
        if left < length as u64 {
            return Err(overrun());
        }
        match offset.checked_sub(self.window_offset) {
            Some(start) if start + length as u64 <= self.window.len() as u64 => Ok(start as usize),
            _ => {
                let ahead = (self.window.len() * 2).clamp(128 << 10, MAX_READ_AHEAD);
                self.window
                    .resize(left.min(length.max(ahead) as u64) as usize, 0);
                self.window_offset = offset;
                self.source.read_at(offset, &mut self.window).map(|()| 0)
            }
        }
    }

    pub fn read(&mut self, offset: u64) -> Result<Header> {
        let mut read = || -> Result<Header> {
            let start = self.fetch(offset, HEADER_SIZE)?;
            let header = Header::parse(&self.window[start..])?;
            let start = self.fetch(offset, header.size)?;
            let block = &self.window[start..start + header.size];
            header.open(block, self.compression, &mut self.plain)?;
            Ok(header)
        };
        read().context(format_args!("the block at byte {offset}"))
    }

    /// Reads a block that an index lists.
    pub fn read_listed(&mut self, extent: Extent, kind: BlockKind) -> Result<&[u8]> {
        let header = self.read(extent.offset)?;
        if (header.kind, header.size) != (kind, extent.size) {
            return Err(Error::bad_data(format!(
                "an index is wrong about the block at byte {}",
                extent.offset
            )));
        }
        Ok(&self.plain)
    }
}

/// An open file. Opening reads and checks the trailer, the root index and the file info.
pub struct Reader<S> {
    source: S,
    settings: Settings,
    extras: Extras,
    pub(crate) trailer: Trailer,
    pub(crate) info: FileInfo,
    pub(crate) root: Vec<IndexEntry>,
    /// A leaf, and a position in it.
    pub(crate) mid_key: Option<(Extent, usize)>,
    pub(crate) bloom: Option<BloomIndex>,
}

/// What `hfile inspect` shows. Bytes are spelled as [`Printable`] does.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    pub bytes: u64,
    pub uncompressed_bytes: u64,
    pub cells: u64,
    pub compression: Compression,
    pub encoding: Encoding,
    pub bloom: String,
    pub bloom_keys: u64,
    pub index_levels: u32,
    pub comparator: String,
    pub first_key: Option<String>,
    /// Where HBase would split a region.
    pub middle_row: Option<String>,
    pub last_key: Option<String>,
    pub time_range: Option<(i64, i64)>,
    pub file_info: BTreeMap<String, String>,
}

impl<S: Source> Reader<S> {
    pub fn open(source: S) -> Result<Self> {
        let end = source.size().saturating_sub(TRAILER_SIZE as u64);
        let mut tail = vec![0; (source.size() - end) as usize];
        source.read_at(end, &mut tail)?;
        let trailer = Trailer::parse(&tail)?;
        if trailer.encryption_key.is_some() {
            return Err(Error::bad_data("encrypted HFiles are not supported"));
        }
        let mut known = Compression::ALL.iter().copied();
        let Some(compression) = known.find(|known| known.id() == trailer.compression) else {
            return Err(Error::bad_data(
                "its compression is none of NONE, GZ, SNAPPY, LZ4 and ZSTD",
            ));
        };

        let mut blocks = Blocks::new(&source, compression);
        let mut offset = trailer.root_index_offset;
        let size = blocks.read(offset)?.size;
        let payload = blocks.fetch(offset, size)? + HEADER_SIZE;
        let framed_zstd = is_framed_zstd(compression, &blocks.window[payload..]);
        let mut input = Input(&blocks.plain);
        let root = index::read_root(&mut input, trailer.root_entries as usize)?;
        let mid_key = match input.0.is_empty() {
            true => None,
            false => Some((index::read_extent(&mut input)?, input.u32()?)),
        };
        let (mut file_info, mut bloom) = (None, None);
        offset += size as u64;
        while offset < end {
            let header = blocks.read(offset)?;
            match header.kind {
                BlockKind::FileInfo => file_info = Some(read_file_info(&blocks.plain)?),
                BlockKind::BloomIndex => bloom = Some(BloomIndex::parse(&blocks.plain)?),
                _ => {}
            }
            offset += header.size as u64;
        }

        let info = file_info.ok_or_else(|| Error::bad_data("it has no file info"))?;
        let text = |key| {
            info.get(key)
                .map_or("NONE".into(), |name| String::from_utf8_lossy(name))
        };
        let is_set = |key| {
            info.get(key)
                .is_some_and(|value| value.iter().any(|&byte| byte != 0))
        };
        let encoding = text(info::ENCODING).parse::<Encoding>();
        Ok(Self {
            settings: Settings {
                compression,
                encoding: encoding.map_err(|error| Error::bad_data(error.message()))?,
                bloom: text(info::BLOOM).parse().unwrap_or(Bloom::None),
                framed_zstd,
                tags: is_set(info::MAX_TAGS_LENGTH),
                ..Settings::default()
            },
            extras: Extras {
                tags: info.contains_key(info::MAX_TAGS_LENGTH),
                compressed_tags: is_set(info::TAGS_COMPRESSED),
                sequence: is_set("KEY_VALUE_VERSION"),
            },
            source,
            trailer,
            info,
            root,
            mid_key,
            bloom,
        })
    }

    /// The settings that would write such a file again. A file does not record its block sizes.
    pub fn settings(&self) -> Settings {
        self.settings
    }

    pub fn cells(&self) -> u64 {
        self.trailer.cells
    }

    pub fn last_key(&self) -> Result<Option<Key<'_>>> {
        let stored = self.info.get(info::LAST_KEY);
        stored.map(|key| Key::parse(key)).transpose()
    }

    /// Applies `take` to the first key, if there is one.
    pub fn with_first_key<T>(&self, take: impl Fn(Key<'_>) -> T) -> Result<Option<T>> {
        self.scan(|cell| Ok(ControlFlow::Break(take(cell.key))))
    }

    /// Visits the cells in order, checking each block's checksums, until `visit` breaks off.
    pub fn scan<T>(
        &self,
        mut visit: impl FnMut(&Cell<'_>) -> Result<ControlFlow<T>>,
    ) -> Result<Option<T>> {
        self.scan_blocks(|_, cell| visit(cell))
    }

    /// Like [`scan`](Self::scan), with the block of each cell.
    pub(crate) fn scan_blocks<T>(
        &self,
        mut visit: impl FnMut(Extent, &Cell<'_>) -> Result<ControlFlow<T>>,
    ) -> Result<Option<T>> {
        let (mut blocks, mut offset, mut count) = (self.blocks(), 0, 0);
        while offset < self.trailer.root_index_offset {
            let Header { kind, size, .. } = blocks.read(offset)?;
            if kind.holds_cells() {
                let name = |error: Error| error.context(format_args!("the block at byte {offset}"));
                let mut cells =
                    Cells::new(&blocks.plain, self.settings.encoding, self.extras).map_err(name)?;
                while let Some(cell) = cells.next().map_err(name)? {
                    count += 1;
                    if let ControlFlow::Break(result) = visit(Extent { offset, size }, &cell)? {
                        return Ok(Some(result));
                    }
                }
            }
            offset += size as u64;
        }
        if count != self.trailer.cells {
            return Err(Error::bad_data(format!(
                "it holds {count} cells, but its trailer says {}",
                self.trailer.cells
            )));
        }
        Ok(None)
    }

    pub fn summary(&self) -> Result<Summary> {
        let printable = |bytes: &Vec<u8>| Printable(bytes).to_string();
        let middle_row = match self.middle_entry()? {
            Some(entry) => Some(Printable(Key::parse(&entry.key)?.row).to_string()),
            None => None,
        };
        let file_info = self.info.iter();
        Ok(Summary {
            bytes: self.source.size(),
            uncompressed_bytes: self.trailer.plain_bytes,
            cells: self.trailer.cells,
            compression: self.settings.compression,
            encoding: self.settings.encoding,
            bloom: self.info.get(info::BLOOM).map_or("NONE".into(), printable),
            bloom_keys: self.bloom.as_ref().map_or(0, |bloom| bloom.keys),
            index_levels: self.trailer.index_levels,
            comparator: self.trailer.comparator.clone(),
            first_key: self.with_first_key(|key| key.to_string())?,
            middle_row,
            last_key: self.last_key()?.map(|key| key.to_string()),
            time_range: self.time_range(),
            file_info: file_info
                .map(|(key, value)| (key.clone(), printable(value)))
                .collect(),
        })
    }

    pub(crate) fn blocks(&self) -> Blocks<'_, S> {
        Blocks::new(&self.source, self.settings.compression)
    }

    pub(crate) fn time_range(&self) -> Option<(i64, i64)> {
        read_time_range(self.info.get(info::TIME_RANGE)?)
    }

    pub(crate) fn middle_entry(&self) -> Result<Option<IndexEntry>> {
        let Some((leaf, position)) = self.mid_key else {
            return Ok(self.root.get(self.root.len() / 2).cloned());
        };
        let entries = index::read_branch(self.blocks().read_listed(leaf, BlockKind::LeafIndex)?)?;
        entries
            .into_iter()
            .nth(position)
            .map(Some)
            .ok_or_else(overrun)
    }
}
