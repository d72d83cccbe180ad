use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use assert_cmd::Command;
use howdah_camus::{Options, Settings};
use howdah_job::{Context, Engine};
use howdah_store::{HadoopConf, Stores};
use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use serde_json::json;
use tempfile::TempDir;

use crate::{howdah, json, stdout};

const HOUR: &str = "2026/01/15/10";
const RANGE: [&str; 4] = ["--from", HOUR, "--to", "2026-01-15T12:00"];

struct Clusters(TempDir);

impl Clusters {
    /// a has events 1 to 3; b has 1 twice, and 4.
    fn new() -> Self {
        let clusters = Self(TempDir::new().unwrap());
        clusters.write("a", HOUR, &[1, 2, 3]);
        clusters.write("b", HOUR, &[1, 1, 4]);
        clusters
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative)
    }

    fn write(&self, cluster: &str, hour: &str, ids: &[u32]) -> PathBuf {
        let folder = self.path(&format!("{cluster}/camus/t/hourly/{hour}"));
        fs::create_dir_all(&folder).unwrap();
        let lines: String = ids.iter().map(|id| format!("{{\"id\":{id}}}\n")).collect();
        let file = folder.join(format!("t.1.0.{}.9.0", ids.len()));
        fs::write(&file, lines).unwrap();
        file
    }

    fn howdah(&self, arguments: &[&str]) -> Command {
        let mut command = howdah();
        command.current_dir(self.0.path()).args(arguments);
        command
    }

    fn camus(&self, mode: &str) -> Command {
        let mut command = self.howdah(&["camus", "-m", mode, "-n", "./a,./b", "-p", "/camus"]);
        command.args(["-t", "t", "--time-zone", "UTC"]).args(RANGE);
        command
    }

    fn files(&self, relative: &str) -> BTreeMap<PathBuf, Vec<u8>> {
        fn walk(folder: &Path, files: &mut BTreeMap<PathBuf, Vec<u8>>) {
            for path in fs::read_dir(folder)
                .unwrap()
                .map(|entry| entry.unwrap().path())
            {
                if path.is_dir() {
                    walk(&path, files);
                } else {
                    files.insert(path.clone(), fs::read(path).unwrap());
                }
            }
        }
        let mut files = BTreeMap::new();
        walk(&self.path(relative), &mut files);
        files
    }
}

#[test]
fn prints_the_zone_the_folders_and_a_table() {
    let clusters = Clusters::new();
    let text = stdout(&mut clusters.camus("synchronize"));
    assert_eq!(
        text.replace(clusters.0.path().to_str().unwrap(), ""),
        "\
synchronize: folders 2026/01/15/10 to 2026/01/15/11, time zone UTC
cluster 1: file:///a/camus
cluster 2: file:///b/camus
TOPIC  HOUR           RESULT         BEFORE  AFTER  IDENTICAL  DIFFERING  RESCUED  COPIED
t      2026/01/15/10  cluster 1 won  3 / 2   3 / 3          1          0        1    59 B
t 2026/01/15/10: events that the winner lacks go to file:///b/camus/t/.rescue/hourly/2026/01/15/10; \
deduplicate merges them back
Hours that no cluster has: 1.
27 B of retired files held.
"
    );
}

#[test]
fn the_old_command_line_works_in_the_machines_zone() {
    let clusters = Clusters::new();
    // The window has this hour in it even if the clock passes a full hour meanwhile.
    let time = Timestamp::now() - SignedDuration::from_hours(3);
    let time = time.to_zoned(TimeZone::get("Asia/Tokyo").unwrap());
    let hour = time.strftime("%Y/%m/%d/%H").to_string();
    clusters.write("a", &hour, &[7]);
    let uris = format!("file://{0}/a,file://{0}/b", clusters.0.path().display());
    let mut command = clusters.howdah(&["camus", "--mode", "synchronize", "--namenodes", &uris]);
    command.args([
        "--camusPath",
        "camus",
        "--topics",
        "t",
        "--window",
        "3",
        "--offset",
        "1",
    ]);
    let result = json(command.env("TZ", "Asia/Tokyo"), 0)["result"].take();
    assert_eq!(result["time_zone"], "Asia/Tokyo");
    assert_eq!(result["hours"][0]["hour"], hour);
    assert_eq!(result["hours"][0]["after"], json!([1, 1]));
}

#[test]
fn a_dry_run_gives_the_same_table_and_writes_nothing() {
    for (mode, flag) in [("synchronize", "-d"), ("deduplicate", "--dryRun")] {
        let clusters = Clusters::new();
        let before = clusters.files("");
        let dry = json(clusters.camus(mode).arg(flag), 0);
        assert_eq!(clusters.files(""), before);
        let real = json(&mut clusters.camus(mode), 0);
        assert_eq!(dry["result"]["hours"], real["result"]["hours"]);
        assert_ne!(clusters.files(""), before);
    }
}

#[test]
fn the_file_supplies_what_the_command_line_does_not() {
    let clusters = Clusters::new();
    let yaml = "mode: synchronize\nnamenodes: [./a, ./b]\ncamusPath: /camus\nwindow: 1\n\
                dryRun: true\ntopics:\n  t: [id]\n";
    fs::write(clusters.path("c.yml"), yaml).unwrap();
    let mut command = clusters.howdah(&["camus", "-c", "c.yml", "-m", "deduplicate"]);
    let result = json(command.args(RANGE), 0);
    assert_eq!(result["dry_run"], true);
    assert_eq!(result["result"]["hours"][0]["after"], json!([4, 4]));
    assert!(!clusters.path("a/camus/t/_howdah").exists());
}

#[test]
fn undo_restores_every_cluster_and_prune_spares_the_rescue_folder() {
    let clusters = Clusters::new();
    let hourly = || ["a", "b"].map(|name| clusters.files(&format!("{name}/camus/t/hourly")));
    let before = hourly();
    for mode in ["deduplicate", "synchronize"] {
        clusters.camus(mode).assert().success();
        assert_ne!(hourly(), before);
        clusters
            .howdah(&["runs", "undo", "a/camus"])
            .assert()
            .success();
        assert_eq!(hourly(), before);
    }
    clusters.camus("synchronize").assert().success();
    clusters
        .howdah(&["runs", "prune", "b/camus"])
        .assert()
        .success();
    let merged = json(&mut clusters.camus("deduplicate"), 0);
    assert_eq!(merged["result"]["hours"][0]["after"], json!([4, 4]));
    assert!(!clusters.path("b/camus/t/.rescue").exists());
}

#[test]
fn exit_codes_tell_usage_from_bad_data_from_partly_done() {
    let clusters = Clusters::new();
    let message = |command: &mut Command, code| json(command, code)["error"].to_string();
    assert!(message(&mut clusters.howdah(&["camus"]), 2).contains("--mode is missing"));
    assert!(message(clusters.camus("deduplicate").args(["-c", "no.yml"]), 2).contains("no.yml"));
    assert!(message(clusters.camus("deduplicate").args(["-n", "./c"]), 2).contains("/c does not"));

    fs::write(clusters.write("a", "2026/01/15/11", &[1]), b"Obj\x01").unwrap();
    assert!(message(&mut clusters.camus("deduplicate"), 6).contains("Avro"));
    fs::write(clusters.write("a", HOUR, &[1]), b"SEQ\x06").unwrap();
    assert!(message(&mut clusters.camus("deduplicate"), 3).contains("SequenceFile"));
}

#[test]
fn every_task_runs_in_another_process() {
    let clusters = Clusters::new();
    let yaml = format!(
        "{{mode: deduplicate, namenodes: '{0}/a,{0}/b', camusPath: camus, topics: {{t: [id]}}, \
         from: {HOUR}, to: 2026-01-16, timeZone: UTC}}",
        clusters.0.path().display()
    );
    let settings = Settings::new(&Options::from_yaml(&yaml).unwrap(), Timestamp::now()).unwrap();
    let context = Context {
        engine: Engine::Processes {
            program: env!("CARGO_BIN_EXE_howdah").into(),
            arguments: vec!["task".into()],
        },
        ..Context::new(Stores::with_conf(HadoopConf::default()), "test")
    };
    let report = howdah_camus::run(&context, &settings).unwrap();
    assert_eq!(report.failure(), None);
    assert_eq!(report.hours[0].after, [4, 4]);
    let contents = |name| {
        Vec::from_iter(
            clusters
                .files(&format!("{name}/camus/t/hourly"))
                .into_values(),
        )
    };
    assert_eq!(contents("a"), contents("b"));
}
