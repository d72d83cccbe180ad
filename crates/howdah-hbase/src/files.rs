//! HFiles on a store.

use std::io;

use howdah_core::{Result, ResultExt};
use howdah_hfile::{Reader, Settings, Source, Writer};
use howdah_store::{FileWriter, Location};

/// A file on a store, as an HFile's reader wants it.
#[derive(Debug)]
pub struct StoredFile {
    location: Location,
    size: u64,
}

impl Source for StoredFile {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.location.read_exact_at(offset, buffer)
    }
}

pub fn open_hfile(location: &Location, size: u64) -> Result<Reader<StoredFile>> {
    let file = StoredFile {
        location: location.clone(),
        size,
    };
    Reader::open(file).context(location)
}

/// An HFile being written in a staging folder.
pub(crate) struct NewFile {
    name: String,
    pub writer: Writer<Box<dyn FileWriter>>,
}

impl NewFile {
    /// With no folder, as in a dry run, the bytes are only counted.
    pub fn create(staging: Option<&Location>, family: &str, settings: &Settings) -> Result<Self> {
        // The name is plain hex, which is all that some of HBase's code takes for a store file.
        let (name, mut out) = match staging.map(howdah_job::attempt_file) {
            Some(location) => (location.name().to_owned(), location.create()?),
            None => (String::new(), Box::new(io::sink()) as _),
        };
        out.skip_cache();
        let writer = Writer::new(out, family.as_bytes(), settings)?;
        Ok(Self { name, writer })
    }

    /// The most memory that one such file holds, if its cells are small.
    pub fn memory(staging: &Location, settings: &Settings) -> u64 {
        Writer::<io::Sink>::MEMORY
            + 3 * u64::from(settings.block_size)
            + staging.capabilities().writer_memory
    }

    /// Makes the file durable, and returns its name, its cells and its size.
    pub fn finish(self) -> Result<(String, u64, u64)> {
        self.finish_with(|file| file.finish())
    }

    /// Like [`finish`](Self::finish), but `close` sees to making it durable.
    pub fn finish_with(
        self,
        close: impl FnOnce(Box<dyn FileWriter>) -> Result<()>,
    ) -> Result<(String, u64, u64)> {
        let written = self.writer.finish(now())?;
        close(written.out)?;
        Ok((self.name, written.cells, written.bytes))
    }
}

/// In milliseconds since 1970, as HBase counts.
pub(crate) fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// The files in a family's folder that a bulk load would take, with their sizes.
pub(crate) fn family_files(folder: &Location) -> Result<Vec<howdah_store::Entry>> {
    let mut entries = folder.list()?.unwrap_or_default();
    entries.retain(|entry| !entry.is_folder && !entry.is_hidden());
    Ok(entries)
}
