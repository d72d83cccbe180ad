//! Where one stage leaves files for the next when all tasks run in this process: in memory up to a
//! limit, and beyond it in unnamed temporary files, which not even a crash leaves behind.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Read, Write},
    os::unix::fs::FileExt,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use howdah_core::{Error, Result};
use howdah_store::{Capabilities, Entry, FileWriter, Store};
use parking_lot::Mutex;

/// A temporary file is freed when all that it holds is deleted, so a new one is begun at times.
const SPILL_FILE_BYTES: u64 = 1 << 30;

#[derive(Clone, Debug)]
pub(crate) struct Scratch(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    uri: String,
    free_memory: Arc<AtomicU64>,
    files: Mutex<HashMap<String, Arc<Vec<Extent>>>>,
    /// The temporary file that is being filled, and its length.
    spill: Mutex<(Weak<File>, u64)>,
}

/// The bytes of one `write`.
#[derive(Debug)]
struct Extent {
    start: u64,
    end: u64,
    content: Content,
}

#[derive(Debug)]
enum Content {
    Memory(Vec<u8>, Arc<AtomicU64>),
    Disk(Arc<File>, u64),
}

impl Drop for Content {
    fn drop(&mut self) {
        if let Self::Memory(bytes, free) = self {
            free.fetch_add(bytes.len() as u64, Relaxed);
        }
    }
}

impl Scratch {
    pub fn new(memory: u64) -> Self {
        Self(Arc::new(Shared {
            uri: format!("scratch://{:032x}", fastrand::u128(..)),
            free_memory: Arc::new(AtomicU64::new(memory)),
            files: Mutex::default(),
            spill: Mutex::default(),
        }))
    }

    fn hold(&self, bytes: &[u8]) -> io::Result<Content> {
        let (free, length) = (&self.0.free_memory, bytes.len() as u64);
        if free
            .fetch_update(Relaxed, Relaxed, |free| free.checked_sub(length))
            .is_ok()
        {
            return Ok(Content::Memory(bytes.to_vec(), free.clone()));
        }
        let mut spill = self.0.spill.lock();
        let (file, offset) = match spill.0.upgrade() {
            Some(file) if spill.1 < SPILL_FILE_BYTES => (file, spill.1),
            _ => (Arc::new(tempfile::tempfile()?), 0),
        };
        *spill = (Arc::downgrade(&file), offset + length);
        drop(spill);
        file.write_all_at(bytes, offset)?;
        Ok(Content::Disk(file, offset))
    }
}

struct Writer {
    scratch: Scratch,
    path: String,
    extents: Vec<Extent>,
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let content = self.scratch.hold(bytes).map_err(|error| {
            let folder = std::env::temp_dir();
            Error::failed(format!("cannot spill to {}: {error}", folder.display()))
                .remedy("Set TMPDIR to a folder with room, or raise --memory")
        })?;
        let start = self.extents.last().map_or(0, |extent| extent.end);
        self.extents.push(Extent {
            start,
            end: start + bytes.len() as u64,
            content,
        });
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl FileWriter for Writer {
    fn finish(self: Box<Self>) -> Result<()> {
        let mut files = self.scratch.0.files.lock();
        files.insert(self.path, Arc::new(self.extents));
        Ok(())
    }
}

struct Reader {
    extents: Arc<Vec<Extent>>,
    at: u64,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let index = self.extents.partition_point(|extent| extent.end <= self.at);
        let Some(extent) = self.extents.get(index) else {
            return Ok(0);
        };
        let length = buffer.len().min((extent.end - self.at) as usize);
        let (buffer, skipped) = (&mut buffer[..length], self.at - extent.start);
        match &extent.content {
            Content::Memory(bytes, _) => {
                buffer.copy_from_slice(&bytes[skipped as usize..][..length])
            }
            Content::Disk(file, offset) => file.read_exact_at(buffer, offset + skipped)?,
        }
        self.at += length as u64;
        Ok(length)
    }
}

fn unsupported<T>() -> Result<T> {
    Err(Error::failed(
        "scratch files are only written, read and cleared",
    ))
}

impl Store for Scratch {
    fn uri(&self) -> &str {
        &self.0.uri
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            renames: false,
            sets_times: false,
            concurrency: 1,
            writer_memory: 0,
        }
    }

    fn read(&self, path: &str, offset: u64, length: Option<u64>) -> Result<Box<dyn Read + Send>> {
        let extents = self.0.files.lock().get(path).cloned();
        let extents = extents.ok_or_else(|| Error::failed("there is no such file"))?;
        let reader = Reader {
            extents,
            at: offset,
        };
        Ok(Box::new(reader.take(length.unwrap_or(u64::MAX))))
    }

    fn create(&self, path: &str) -> Result<Box<dyn FileWriter>> {
        Ok(Box::new(Writer {
            scratch: self.clone(),
            path: path.to_owned(),
            extents: Vec::new(),
        }))
    }

    fn delete_tree(&self, path: &str) -> Result<()> {
        let folder = format!("{}/", path.trim_end_matches('/'));
        self.0
            .files
            .lock()
            .retain(|file, _| !file.starts_with(&folder));
        Ok(())
    }

    fn stat(&self, _: &str) -> Result<Option<Entry>> {
        unsupported()
    }

    fn list(&self, _: &str) -> Result<Option<Vec<Entry>>> {
        unsupported()
    }

    fn delete(&self, _: &str) -> Result<()> {
        unsupported()
    }

    fn delete_empty_folder(&self, _: &str) -> Result<()> {
        unsupported()
    }

    fn make_folder(&self, _: &str) -> Result<()> {
        unsupported()
    }
}

#[cfg(test)]
mod tests {
    use howdah_store::Location;

    use super::*;

    #[test]
    fn reads_across_memory_and_disk_and_frees_both() {
        let scratch = Scratch::new(5);
        let file = Location::new(Arc::new(scratch.clone()), "/a/b");
        let mut writer = file.create().unwrap();
        for piece in ["abc", "defg", "hi", "jkl"] {
            writer.write_all(piece.as_bytes()).unwrap();
        }
        writer.finish().unwrap();
        assert_eq!(scratch.0.spill.lock().1, 7);
        let mut middle = [0; 8];
        file.read_exact_at(2, &mut middle).unwrap();
        assert_eq!(&middle, b"cdefghij");

        file.parent().delete_tree().unwrap();
        assert_eq!(scratch.0.free_memory.load(Relaxed), 5);
        assert!(scratch.0.spill.lock().0.upgrade().is_none());
    }
}
