//! Reads one file, and writes the key and the rank of each of its events.

use howdah_core::{Error, Result};
use howdah_job::{Context, Task, attempt_file};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed, xxh3_128_with_secret};

use super::keys::{KeyWriter, RUN_BYTES, Record};
use crate::{
    hour::changed_during_the_run,
    json::{Identifier, Identity},
    lines::{MAX_LINE, Reading, event_of, read_lines},
};

/// A rank is one more than the number of keys, then this many bits of the line's hash. The line
/// limit keeps the number of keys within the other 22.
const TIE_BITS: u32 = 42;

pub(super) fn is_json(rank: u64) -> bool {
    rank >> TIE_BITS > 0
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ScanTask {
    pub file: String,
    pub size: u64,
    /// `None` compares lines without parsing them.
    pub dimensions: Option<Vec<String>>,
    /// Drawn for each run, so that nobody can craft two events whose 128-bit keys collide.
    pub salt: u64,
    pub buckets: usize,
    pub scratch: String,
    pub writer_memory: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Scanned {
    pub reading: Reading,
    pub keys: String,
    pub records: u64,
    /// For each dimension, whether some record has it.
    pub seen: Vec<bool>,
    /// Some keys of the first record, if there is a record.
    pub sample: Option<Vec<String>>,
}

impl Task for ScanTask {
    const KIND: &'static str = "camus-scan";

    type Receipt = Scanned;

    /// A run unsorted and sorted, the longest line and its key, and the store's own buffers.
    fn memory(&self) -> u64 {
        (3 * RUN_BYTES + 3 * MAX_LINE) as u64 + self.writer_memory
    }

    fn input_bytes(&self) -> Option<u64> {
        Some(self.size)
    }

    fn run(&self, context: &Context) -> Result<Scanned> {
        let file = context.stores.resolve(&self.file)?;
        let keys = attempt_file(&context.stores.resolve(&self.scratch)?);
        let mut writer = KeyWriter::create(&keys, self.buckets)?;
        let mut identifier = self.dimensions.as_deref().map(Identifier::new);
        // With a secret each, a whole line cannot pass for some record's values.
        let [line_secret, values_secret] = [0, 1].map(|purpose| secret(self.salt, purpose));
        let mut next_line = 0u32;
        let reading = read_lines(&file, |line| {
            let number = next_line;
            next_line = number.checked_add(1).ok_or_else(|| {
                Error::bad_data(format!("{file} has more than {} lines", u32::MAX))
                    .remedy("Split the file")
            })?;
            let Some(event) = event_of(line) else {
                return Ok(());
            };
            let identity = identifier
                .as_mut()
                .map(|identifier| identifier.identify(event));
            let identity = identity
                .transpose()
                .map_err(|error| error.context(format_args!("{file}: line {next_line}")))?;
            let rank = |keys: usize| (keys as u64 + 1) << TIE_BITS;
            let whole_line = || xxh3_128_with_secret(event, &line_secret);
            let (key, rank) = match identity {
                None | Some(Identity::NotJson) => (whole_line(), 0),
                Some(Identity::WholeLine { keys }) => (whole_line(), rank(keys)),
                Some(Identity::Values { keys, canonical }) => (
                    xxh3_128_with_secret(canonical, &values_secret),
                    // Unsalted, so that every run breaks a tie the same way.
                    rank(keys) | xxh3_64(event) >> (u64::BITS - TIE_BITS),
                ),
            };
            writer.push(Record {
                key,
                rank,
                line: number,
            })
        })?;
        if reading.stored.bytes != self.size {
            return Err(changed_during_the_run(&file));
        }
        let (seen, sample) = identifier.map(|found| (found.seen, found.sample)).unzip();
        Ok(Scanned {
            reading,
            keys: keys.to_string(),
            records: writer.finish()?,
            seen: seen.unwrap_or_default(),
            sample: sample.flatten(),
        })
    }
}

/// XXH3's known collisions hold under any seed, but not under a secret that is not known.
fn secret(salt: u64, purpose: u8) -> Vec<u8> {
    (0..24)
        .flat_map(|word| xxh3_64_with_seed(&[purpose, word], salt).to_le_bytes())
        .collect()
}
