//! Our side of `bench/hfile_writer.py`, and the digest with which the benchmarks compare outputs.
//!
//! ```text
//! hfile_speed write ROWS.tsv OUTPUT CODEC/ENCODING...    prints cells a second for each setting
//! hfile_speed digest HFILE...                            prints the count and a sum of the cells
//! ```

use std::{
    convert::Infallible,
    fs::{self, File},
    ops::ControlFlow,
    time::Instant,
};

use howdah_core::{Error, Result};
use howdah_hfile::{Entry, Reader, Settings, Writer};

const TIMESTAMP: i64 = 1_700_000_000_000;
const ROUNDS: usize = 3;

fn main() -> Result<()> {
    let words: Vec<String> = std::env::args().skip(1).collect();
    match &words[..] {
        [verb, rows, output, settings @ ..] if verb == "write" => write(rows, output, settings),
        [verb, files @ ..] if verb == "digest" => digest(files),
        _ => Err(Error::usage("the verbs are write and digest")),
    }
}

/// The first line has the qualifiers, and the first column the row keys; both are in order.
fn write(rows: &str, output: &str, settings: &[String]) -> Result<()> {
    let text = fs::read_to_string(rows)?;
    let width = text.lines().next().unwrap_or_default().split('\t').count();
    let fields: Vec<_> = text
        .split_terminator(['\t', '\n'])
        .map(str::as_bytes)
        .collect();
    let (qualifiers, fields) = fields.split_at(width);
    for setting in settings {
        let (compression, encoding) = setting.split_once('/').unwrap_or_default();
        let settings = Settings {
            compression: compression.parse()?,
            encoding: encoding.parse()?,
            ..Settings::default()
        };
        let path = format!("{output}/{compression}-{encoding}");
        let mut best = 0f64;
        for _ in 0..ROUNDS {
            let _ = fs::remove_file(&path);
            let started = Instant::now();
            let mut writer = Writer::new(File::create(&path)?, b"cf", &settings)?;
            for row in fields.chunks(width) {
                let cells = qualifiers.iter().zip(row).skip(1);
                writer.append(
                    row[0],
                    cells.map(|(name, value)| Entry::put(name, TIMESTAMP, value)),
                )?;
            }
            best = best.max(writer.finish(0)?.cells as f64 / started.elapsed().as_secs_f64());
        }
        println!("{best}");
    }
    Ok(())
}

fn digest(files: &[String]) -> Result<()> {
    let (mut count, mut sum, mut bytes) = (0u64, 0u64, Vec::new());
    for file in files {
        Reader::open(&fs::read(file)?[..])?.scan::<Infallible>(|cell| {
            let key = cell.key;
            bytes.clear();
            for part in [
                key.row,
                key.family,
                key.qualifier,
                &key.timestamp.to_be_bytes(),
                cell.value,
            ] {
                bytes.extend_from_slice(part);
                bytes.push(0);
            }
            (count, sum) = (count + 1, sum.wrapping_add(crc32c::crc32c(&bytes).into()));
            Ok(ControlFlow::Continue(()))
        })?;
    }
    println!("{count} {sum}");
    Ok(())
}
