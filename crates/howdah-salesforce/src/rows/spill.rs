//! Records sorted into buckets, in scratch files that last for one run.

use std::{
    io::{BufWriter, Write},
    sync::Arc,
};

use howdah_core::{Error, Result};
use howdah_job::attempt_file;
use howdah_store::{Location, Stores};
use serde::{Deserialize, Serialize};

/// Whole records of one bucket, in the order in which they were pushed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Extent {
    file: Arc<str>,
    offset: u64,
    pub bytes: u64,
    pub rows: u64,
}

impl Extent {
    pub fn read(&self, stores: &Stores) -> Result<Vec<u8>> {
        let mut content = vec![0; self.bytes as usize];
        stores
            .resolve(&self.file)?
            .read_exact_at(self.offset, &mut content)?;
        Ok(content)
    }
}

pub fn rows_in(extents: &[Extent]) -> u64 {
    extents.iter().map(|extent| extent.rows).sum()
}

#[derive(Clone, Default)]
struct Bucket {
    buffer: Vec<u8>,
    rows: u64,
    extents: Vec<Extent>,
}

pub struct Spill {
    folder: Location,
    limit: u64,
    buffered: u64,
    buckets: Vec<Bucket>,
}

impl Spill {
    pub fn new(folder: &Location, buckets: usize, limit: u64) -> Self {
        Self {
            folder: folder.clone(),
            limit,
            buffered: 0,
            buckets: vec![Bucket::default(); buckets],
        }
    }

    /// Adds one record, which is `parts` joined and stands for `rows` rows.
    pub fn push(&mut self, bucket: usize, rows: u64, parts: &[&[u8]]) -> Result<()> {
        let bucket = self.buckets.get_mut(bucket).ok_or_else(|| {
            Error::bad_data("a data file holds more rows than were committed")
                .remedy("Move it away and run `howdah salesforce verify --repair`")
        })?;
        for part in parts {
            bucket.buffer.extend_from_slice(part);
            self.buffered += part.len() as u64;
        }
        bucket.rows += rows;
        if self.buffered >= self.limit {
            self.flush()?;
        }
        Ok(())
    }

    /// Writes what is buffered, and lists each bucket's extents so far.
    pub fn extents(&mut self) -> Result<Vec<Vec<Extent>>> {
        self.flush()?;
        Ok(self
            .buckets
            .iter()
            .map(|bucket| bucket.extents.clone())
            .collect())
    }

    fn flush(&mut self) -> Result<()> {
        if self.buffered == 0 {
            return Ok(());
        }
        let location = attempt_file(&self.folder);
        let file: Arc<str> = location.to_string().into();
        let mut out = BufWriter::with_capacity(256 << 10, location.create()?);
        let mut offset = 0;
        for bucket in self
            .buckets
            .iter_mut()
            .filter(|bucket| !bucket.buffer.is_empty())
        {
            let buffer = std::mem::take(&mut bucket.buffer);
            out.write_all(&buffer)?;
            bucket.extents.push(Extent {
                file: file.clone(),
                offset,
                bytes: buffer.len() as u64,
                rows: std::mem::take(&mut bucket.rows),
            });
            offset += buffer.len() as u64;
        }
        self.buffered = 0;
        out.flush()?;
        out.into_parts().0.finish()
    }
}
