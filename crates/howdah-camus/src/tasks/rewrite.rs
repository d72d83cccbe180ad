//! Writes the surviving lines of one file as a new gzip file, and reads that back.

use std::{
    io::{self, BufWriter, Read, Write},
    sync::Arc,
};

use howdah_core::{Error, Result, ResultExt};
use howdah_formats::codec::{Decoder, GzipWriter, StreamCodec, splice_gzip_lines};
use howdah_job::{Context, Task, attempt_file};
use howdah_store::{FileWriter, Location};
use howdah_sync::copy::StagedCopy;
use serde::{Deserialize, Serialize};

use crate::{
    hour::changed_during_the_run,
    lines::{Digesting, MAX_LINE, Reading, read_lines},
};

/// How many lines' fates are held at once, at a bit each.
const WINDOW_LINES: u64 = if cfg!(test) { 64 } else { 32 << 20 };
const LINES_PER_READ: u64 = 64 << 10;
/// Splicing costs up to this many percent of size for each percent of lines that it removes.
const SPLICE_PENALTY: f64 = 2.0;
/// How much larger than a new compression a spliced file may be expected to come out.
const SPLICE_TOLERANCE: f64 = 1.07;
const SAMPLE_BYTES: u64 = 1 << 20;

/// Some of a file's surviving line numbers, ascending.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SurvivorList {
    pub file: Arc<str>,
    /// Counted in line numbers, not in bytes.
    pub start: u64,
    pub count: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct RewriteTask {
    pub file: String,
    /// What the scan found; the line numbers hold only for that content.
    pub reading: Reading,
    pub survivors: Vec<SurvivorList>,
    /// `None` on a dry run, which only learns the size.
    pub staging: Option<String>,
    pub writer_memory: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Rewritten {
    pub size: u64,
    pub staged: Option<StagedCopy>,
}

impl Task for RewriteTask {
    const KIND: &'static str = "camus-rewrite";

    type Receipt = Rewritten;

    /// The longest line, the store's read-ahead, and the compressor with the window of fates.
    fn memory(&self) -> u64 {
        3 * MAX_LINE as u64 + self.writer_memory
    }

    fn input_bytes(&self) -> Option<u64> {
        Some(self.reading.stored.bytes)
    }

    fn run(&self, context: &Context) -> Result<Rewritten> {
        let file = context.stores.resolve(&self.file)?;
        let staging = self.staging.as_ref().map(|uri| context.stores.resolve(uri));
        let staged = staging.transpose()?.as_ref().map(attempt_file);
        let mut out = Output::new(staged.as_ref().map(Location::create).transpose()?);
        let mut fates = Fates::new(context, &self.survivors, self.reading.trusted_lines);
        let mut buffered = BufWriter::with_capacity(1 << 20, &mut out);
        let read = if self.is_worth_splicing(&file)? {
            let mut source = Digesting::open(&file)?;
            splice_gzip_lines(&mut source, &mut buffered, || Ok(fates.next_survives()?))
                .context(&file)?;
            source.finish()?
        } else {
            let mut gzip = GzipWriter::new(&mut buffered);
            let reading = read_lines(&file, |line| {
                if fates.next_survives()? {
                    gzip.write_all(line)?;
                }
                Ok(())
            })?;
            gzip.finish()?;
            reading.stored
        };
        buffered.flush()?;
        drop(buffered);
        if read != self.reading.stored {
            return Err(changed_during_the_run(&file));
        }
        out.file.map(FileWriter::finish).transpose()?;
        Ok(Rewritten {
            size: out.size,
            staged: staged
                .map(|staged| self.verify(&staged, out.size))
                .transpose()?,
        })
    }
}

impl RewriteTask {
    fn lines(&self) -> u64 {
        self.survivors.iter().map(|list| list.count).sum()
    }

    /// Whether the file's own matches are about as good as those that a new search would find.
    fn is_worth_splicing(&self, file: &Location) -> Result<bool> {
        let reading = &self.reading;
        let removed = 1.0 - self.lines() as f64 / reading.trusted_lines as f64;
        let is_sound_gzip = reading.is_gzip && reading.damage.is_none();
        if !is_sound_gzip || reading.text_bytes < SAMPLE_BYTES || removed > 0.5 {
            return Ok(false);
        }
        let mut sample = Decoder::new(StreamCodec::Gzip, file.open()?).take(SAMPLE_BYTES);
        let mut gzip = GzipWriter::new(Output::new(None));
        io::copy(&mut sample, &mut gzip).context(file)?;
        let ours = gzip.finish()?.size as f64 / SAMPLE_BYTES as f64;
        let theirs = reading.stored.bytes as f64 / reading.text_bytes as f64;
        Ok(theirs * (1.0 + SPLICE_PENALTY * removed) <= ours * SPLICE_TOLERANCE)
    }

    /// Inflates what the store holds, which proves the store and the compressor alike.
    fn verify(&self, staged: &Location, size: u64) -> Result<StagedCopy> {
        let back = read_lines(staged, |_| Ok(()))?;
        if back.damage.is_some() || (back.stored.bytes, back.trusted_lines) != (size, self.lines())
        {
            return Err(
                Error::retryable(format!("{staged} does not read back as it was written"))
                    .remedy("Check that store's disks and network"),
            );
        }
        Ok(StagedCopy {
            name: staged.name().to_owned(),
            copied: back.stored,
        })
    }
}

/// Counts what is written, to a file or to nowhere.
struct Output {
    file: Option<Box<dyn FileWriter>>,
    size: u64,
}

impl Output {
    fn new(file: Option<Box<dyn FileWriter>>) -> Self {
        Self { file, size: 0 }
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file
            .as_mut()
            .map(|file| file.write_all(bytes))
            .transpose()?;
        self.size += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Says of each line in turn whether it survives.
struct Fates<'a> {
    context: &'a Context,
    /// What is left of them beyond the window.
    lists: Vec<SurvivorList>,
    window: Vec<u64>,
    line: u64,
    lines: u64,
}

impl<'a> Fates<'a> {
    fn new(context: &'a Context, lists: &[SurvivorList], lines: u64) -> Self {
        Self {
            context,
            lists: lists.to_vec(),
            window: vec![0; lines.min(WINDOW_LINES).div_ceil(64) as usize],
            line: 0,
            lines,
        }
    }

    #[inline]
    fn next_survives(&mut self) -> Result<bool> {
        if self.line >= self.lines {
            return Ok(false);
        }
        let bit = self.line % WINDOW_LINES;
        if bit == 0 {
            self.load_window()?;
        }
        self.line += 1;
        Ok(self.window[bit as usize / 64] >> (bit % 64) & 1 == 1)
    }

    fn load_window(&mut self) -> Result<()> {
        self.window.fill(0);
        let window = self.line..self.lines.min(self.line + WINDOW_LINES);
        for list in &mut self.lists {
            let file = self.context.stores.resolve(&list.file)?;
            'list: while list.count > 0 {
                let mut lines = vec![[0; 4]; list.count.min(LINES_PER_READ) as usize];
                file.read_exact_at(4 * list.start, lines.as_flattened_mut())?;
                for line in lines.into_iter().map(u32::from_le_bytes).map(u64::from) {
                    if !window.contains(&line) {
                        break 'list;
                    }
                    let bit = line - window.start;
                    self.window[bit as usize / 64] |= 1 << (bit % 64);
                    (list.start, list.count) = (list.start + 1, list.count - 1);
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use howdah_faults::{Flavour, World};

    use super::*;

    #[test]
    fn fates_carry_on_from_window_to_window() {
        let world = World::new(&[Flavour::Disk]);
        let lists: [&[u32]; 2] = [&[0, 63, 64, 300], &[1, 65, 127, 128]];
        let bytes: Vec<u8> = lists
            .concat()
            .into_iter()
            .flat_map(u32::to_le_bytes)
            .collect();
        world.at("mem://a/lists").put(&bytes).unwrap();
        let lists = [0, 4].map(|start| SurvivorList {
            file: "mem://a/lists".into(),
            start,
            count: 4,
        });
        let context = world.context();
        let mut fates = Fates::new(&context, &lists, 301);
        let survivors: Vec<u32> = (0..400)
            .filter(|_| fates.next_survives().unwrap())
            .collect();
        assert_eq!(survivors, [0, 1, 63, 64, 65, 127, 128, 300]);
    }
}
