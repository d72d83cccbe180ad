//! In-memory clusters with a topic `t`, and readers that share no code with the product.

use std::{
    collections::BTreeMap,
    io::{Read, Write},
};

use flate2::{Compression, read::MultiGzDecoder, write::GzEncoder};
use howdah_camus::{HourReport, Options, Report, Settings};
use howdah_core::Result;
use howdah_faults::{Flavour, World, visible_files};
use howdah_job::Context;
use howdah_store::Location;

pub const HOUR: &str = "hourly/2026/01/15/10";
pub const NEXT_HOUR: &str = "hourly/2026/01/15/11";
pub const RESCUE: &str = ".rescue/hourly/2026/01/15/10";

pub const SYNCHRONIZE: &str = "mode: synchronize";
pub const DEDUPLICATE: &str = "mode: deduplicate";

pub fn two_disks() -> World {
    World::new(&[Flavour::Disk, Flavour::Disk])
}

/// Runs with these YAML settings, which by default cover two hours of `t` on `a` and `b`.
pub fn run(context: &Context, yaml: &str) -> Result<Report> {
    let defaults = "{namenodes: 'mem://a, mem://b', camusPath: /camus, topics: {t: [id]}, \
                    from: 2026-01-15T10, to: 2026-01-15T12, timeZone: UTC}";
    let options = Options::from_yaml(yaml)?.or(Options::from_yaml(defaults)?);
    howdah_camus::run(
        context,
        &Settings::new(&options, jiff::Timestamp::UNIX_EPOCH)?,
    )
}

/// Like the command, fails if any part did.
pub fn run_whole(context: &Context, yaml: &str) -> Result<Report> {
    let report = run(context, yaml)?;
    report.failure().map_or(Ok(report), Err)
}

/// The first hour's report, of a run that succeeds.
pub fn reconcile(world: &World, yaml: &str) -> HourReport {
    run_whole(&world.context(), yaml).unwrap().hours.remove(0)
}

/// The message of a run that fails, and changes no file.
pub fn refusal(world: &World, yaml: &str) -> String {
    let all = || ["a", "b"].map(|cluster| files(world, cluster, ""));
    let before = all();
    let error = run_whole(&world.context(), yaml).unwrap_err();
    assert_eq!(all(), before);
    error.to_string()
}

pub fn at(world: &World, cluster: &str, path: &str) -> Location {
    world.at(&format!("mem://{cluster}/camus/t/{path}"))
}

pub fn gzip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(text.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub fn record(id: u32) -> String {
    format!("{{\"id\":{id}}}")
}

pub fn records(ids: impl IntoIterator<Item = u32>) -> Vec<String> {
    let mut lines: Vec<String> = ids.into_iter().map(record).collect();
    lines.sort();
    lines
}

pub fn text(lines: &[impl AsRef<str>]) -> String {
    lines
        .iter()
        .map(|line| format!("{}\n", line.as_ref()))
        .collect()
}

pub fn name(partition: u32, count: usize) -> String {
    format!("t.1.{partition}.{count}.500.1768471200000.gz")
}

pub fn put(world: &World, cluster: &str, name: &str, content: impl AsRef<[u8]>) {
    at(world, cluster, HOUR)
        .join(name)
        .put(content.as_ref())
        .unwrap();
}

/// Writes a gzip file into the first hour, under a true Camus name.
pub fn write(world: &World, cluster: &str, partition: u32, lines: &[impl AsRef<str>]) {
    put(
        world,
        cluster,
        &name(partition, lines.len()),
        gzip(text(lines)),
    );
}

pub fn files(world: &World, cluster: &str, folder: &str) -> BTreeMap<String, Vec<u8>> {
    visible_files(&at(world, cluster, folder))
}

pub fn lines_of(file: &[u8]) -> Vec<String> {
    let mut text = String::new();
    if file.starts_with(&[0x1f, 0x8b]) {
        MultiGzDecoder::new(file).read_to_string(&mut text).unwrap();
    } else {
        text = String::from_utf8(file.to_vec()).unwrap();
    }
    text.split_terminator('\n').map(str::to_owned).collect()
}

/// The lines of the files below a folder, other than damaged ones, sorted.
pub fn lines(world: &World, cluster: &str, folder: &str) -> Vec<String> {
    let files = files(world, cluster, folder);
    let sound = files.iter().filter(|(path, _)| !path.contains("damaged/"));
    let mut lines: Vec<String> = sound.flat_map(|(_, file)| lines_of(file)).collect();
    lines.sort();
    lines
}

/// Checks that both clusters have the same files, with true counts, and returns their lines.
pub fn agreed_lines(world: &World) -> Vec<String> {
    let on_a = files(world, "a", HOUR);
    assert_eq!(on_a, files(world, "b", HOUR));
    for (name, file) in &on_a {
        let count = lines_of(file)
            .iter()
            .filter(|line| !line.trim().is_empty())
            .count();
        assert_eq!(
            name.split('.').nth(3),
            Some(count.to_string().as_str()),
            "{name}"
        );
    }
    lines(world, "a", HOUR)
}
