//! The BigQuery sink against the stand-in.

mod faults;
mod groups;
mod keys;
mod recovery;
mod replay;
mod rows;

use std::{
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

use howdah_agent::{Agent, Batch, BatchBuilder, Environment};
use howdah_sim::bigquery::Sim;
use serde_json::{Value as Json, json};
use tempfile::TempDir;

use crate::{simulated_disk::SimulatedDisk, support::*};

const OLD_CLASS: &str = "k1.type = com.tango.flume.bigquery.sink.GoogleBigQuerySink";
const ROUTED: &str = "k1.tableId = %{table}";

/// A stand-in, and a folder for an agent that has a file channel and writes to `p.d.t` there.
struct Rig {
    sim: Sim,
    folder: TempDir,
    transport: &'static str,
}

impl Rig {
    fn new(transport: &'static str) -> Self {
        let (sim, folder) = (Sim::start().unwrap(), tempfile::tempdir().unwrap());
        std::fs::write(folder.path().join("key.json"), sim.key()).unwrap();
        sim.create("p.d.t", numbered_columns()).unwrap();
        Self {
            sim,
            folder,
            transport,
        }
    }

    fn lines(&self, more: &str) -> String {
        format!(
            "{}k1.type = bigquery\nk1.transport = {}\nk1.endpoint = {}\nk1.credentialsFile = {}\n\
             k1.projectId = p\nk1.datasetId = d\nk1.tableId = t\nk1.batchSize = 10\nk1.maxBackoffMs = 50\n{more}",
            file_channel(self.folder.path()),
            self.transport,
            self.sim.url(),
            self.folder.path().join("key.json").display(),
        )
    }

    fn start(&self, more: &str) -> Agent {
        start(&self.lines(more))
    }

    fn start_in_memory(&self, more: &str) -> Agent {
        let folder = self.folder.path();
        let lines = self.lines(more).replace(&file_channel(folder), "");
        start(&format!("{lines}\nk1.deadLetterDir = {}", folder.display()))
    }

    fn control(&self, op: &str) {
        self.sim.control(json!({"op": op})).unwrap();
    }

    fn rows(&self, table: &str) -> Vec<Json> {
        self.sim.rows(&format!("p.d.{table}")).unwrap()
    }

    /// The column `n`, sorted.
    fn numbers(&self, table: &str) -> Vec<u64> {
        let mut numbers: Vec<_> = self
            .rows(table)
            .iter()
            .map(|row| row["n"].as_u64().unwrap())
            .collect();
        numbers.sort_unstable();
        numbers
    }

    fn letters_file(&self) -> PathBuf {
        self.folder.path().join("data/dead-letters/k1.jsonl")
    }

    fn letters(&self) -> Vec<Json> {
        let text = std::fs::read_to_string(self.letters_file()).unwrap_or_default();
        text.lines().map(|line| line.parse().unwrap()).collect()
    }
}

/// The channel of an agent on a simulated disk.
fn simulated_channel() -> String {
    file_channel(Path::new("/srv"))
}

fn start_on(disk: &SimulatedDisk, lines: &str) -> howdah_core::Result<Agent> {
    let environment = Environment {
        disk: Arc::new(disk.clone()),
        ..environment()
    };
    Agent::start(plan(lines), environment)
}

/// Only the server checks the length of `short`.
fn numbered_columns() -> Json {
    json!([{"name": "n", "type": "INTEGER"}, {"name": "short", "type": "STRING", "maxLength": "3"}])
}

fn on_both(test: impl Fn(Rig) + Sync) {
    std::thread::scope(|scope| {
        for transport in ["insertAll", "grpc"] {
            let thread = std::thread::Builder::new().name(transport.to_owned());
            thread
                .spawn_scoped(scope, || test(Rig::new(transport)))
                .unwrap();
        }
    });
}

/// Events with the header `n`, and those that `more` gives for that number.
fn numbered_with(
    range: Range<u64>,
    more: impl Fn(u64) -> Option<(&'static str, &'static str)>,
) -> Batch {
    let mut batch = BatchBuilder::default();
    for number in range {
        batch.push(
            [("n", number.to_string().as_str())]
                .into_iter()
                .chain(more(number)),
            "",
        );
    }
    batch.finish()
}

fn numbered(range: Range<u64>) -> Batch {
    numbered_with(range, |_| None)
}

/// Even numbers for the table `t`, and odd ones for `odd`.
fn alternating(range: Range<u64>) -> Batch {
    numbered_with(range, |number| {
        Some(("table", ["t", "odd"][number as usize % 2]))
    })
}

fn every_second(range: Range<u64>) -> Vec<u64> {
    range.step_by(2).collect()
}

/// Puts the events, and waits until the channel is empty.
#[track_caller]
fn deliver(agent: &Agent, batch: Batch) {
    put(agent, batch);
    wait_until_empty(agent);
}

#[track_caller]
fn wait_until_empty(agent: &Agent) {
    wait_until(|| agent.channel("c1").unwrap().is_empty());
}

#[track_caller]
fn wait_for_count(agent: &Agent, counter: &str, count: u64) {
    wait_until(|| agent.monitor().value("SINK.k1", counter) == count);
}

#[track_caller]
fn wait_until_well(agent: &Agent) {
    wait_until(|| agent.monitor().problems().is_empty());
}
