use std::{fmt::Write, fs, path::Path};

use assert_cmd::Command;
use howdah_copy::{
    CopyOptions, copy_where,
    files::{FileFormat, FileSink, FileSource, WriteOptions},
};
use howdah_job::{Context, Engine};
use howdah_sql::Condition;
use howdah_store::Stores;

use crate::{howdah, json, stdout};

const ORDERS: &str =
    "id,City Name,day,total\n001,Oslo,2027-01-01,9.5\n002,Lima,2027-01-02,20.0\n003,,2027-01-03,\n";

fn in_folder(folder: &Path, words: &[&str]) -> Command {
    let mut command = howdah();
    command
        .current_dir(folder)
        .env("HOWDAH_HOME", folder.join("home"))
        .args(words);
    command
}

#[test]
fn filters_and_picks_columns_between_pipes() {
    let condition =
        "`city name` IS NOT NULL AND (TOTAL > 10 OR day BETWEEN '2020-01-01' AND '2021-01-01')";
    let mut copy = howdah();
    copy.args([
        "copy",
        "-",
        "-",
        "--format",
        "jsonl",
        "--columns",
        "day,ID",
        "--where",
        condition,
    ]);
    assert_eq!(
        stdout(copy.write_stdin(ORDERS)),
        "{\"day\":\"2027-01-02\",\"id\":\"002\"}\n"
    );

    let mut headless = howdah();
    headless.args([
        "copy",
        "-",
        "-",
        "--no-header",
        "--null",
        "\\N",
        "--schema",
        "a int, b string",
    ]);
    assert_eq!(
        stdout(headless.write_stdin("01\t\\N\n2\tx\n")),
        "a,b\n1,\n2,x\n"
    );
}

#[test]
fn mistakes_are_named_before_anything_is_written() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("t.csv"), ORDERS).unwrap();
    for (words, message) in [
        (&["t.avro", "--columns", "totl"][..], "Did you mean total?"),
        (&["t.avro", "--where", "totl > 1"], "Did you mean total?"),
        (&["t.avro", "--where", "total > 1 LIMIT 1"], "--where"),
        (
            &["t.avro", "--schema", "total money"],
            "money is not supported",
        ),
        (&["t.xlsx"], "--format"),
        (&["t.csv.bz2"], "compression"),
        (&["t.csv"], "--append or --overwrite"),
        (&["salesforce:Account"], "not a destination"),
        (&["-"], "cannot share standard output"),
    ] {
        let result = json(in_folder(folder.path(), &["copy", "t.csv"]).args(words), 2);
        assert!(result["error"].to_string().contains(message), "{result}");
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn an_overwrite_can_be_undone() {
    let folder = tempfile::tempdir().unwrap();
    let run = |words: &[&str]| stdout(&mut in_folder(folder.path(), words));
    fs::write(folder.path().join("t.csv"), ORDERS).unwrap();
    for (place, root) in [("lake/t.orc", "lake"), ("table", "table")] {
        run(&["copy", "t.csv", place, "--format", "orc"]);
        run(&["copy", place, place, "--overwrite", "--where", "id = '001'"]);
        assert_eq!(run(&["copy", place, "-", "--columns", "id"]), "id\n001\n");
        run(&["runs", "undo", root]);
        assert_eq!(run(&["copy", place, "-"]), ORDERS);
    }
}

#[test]
fn hive_tables_are_created_added_to_and_pruned() {
    let folder = tempfile::tempdir().unwrap();
    let command = |words: &[&str]| in_folder(folder.path(), words);
    fs::write(folder.path().join("t.csv"), ORDERS).unwrap();
    json(&mut command(&["copy", "t.csv", "hive:fresh"]), 0);
    json(&mut command(&["copy", "t.csv", "hive:fresh"]), 2);
    let query = "SELECT city_name, total FROM fresh WHERE id = '002'";
    assert_eq!(
        stdout(&mut command(&["sql", "-S", "-e", query])),
        "Lima\t20.0\n"
    );

    let ddl = "CREATE TABLE days (total DECIMAL(4,2), id VARCHAR(3), city_name STRING) PARTITIONED BY (day DATE);
        CREATE TABLE short (id VARCHAR(2))";
    stdout(&mut command(&["sql", "-e", ddl]));
    json(&mut command(&["copy", "t.csv", "hive:default.days"]), 0);
    json(
        &mut command(&["copy", "hive:fresh", "hive:days", "--append"]),
        0,
    );
    let result = json(
        &mut command(&[
            "copy",
            "hive:days",
            "day.csv",
            "--where",
            "day = '2027-01-01'",
        ]),
        0,
    );
    assert_eq!(result["result"]["rows_read"], 2);
    let expected = format!(
        "total,id,city_name,day\n{}",
        "9.50,001,Oslo,2027-01-01\n".repeat(2)
    );
    assert_eq!(
        fs::read_to_string(folder.path().join("day.csv")).unwrap(),
        expected
    );
    json(
        &mut command(&["copy", "t.csv", "hive:short", "--columns", "id"]),
        3,
    );
}

fn numbers(rows: usize) -> String {
    (0..rows).fold(String::from("n,word\n"), |mut text, n| {
        writeln!(text, "{n},w{n:0100}").unwrap();
        text
    })
}

#[test]
fn statistics_and_folder_names_spare_reading() {
    let folder = tempfile::tempdir().unwrap();
    let command = |words: &[&str]| in_folder(folder.path(), words);
    fs::write(folder.path().join("t.csv"), numbers(70_000)).unwrap();
    let last_words = format!("word > 'w{:0100}'", 69_989);
    for place in ["p/k=1/t.parquet", "o/t.orc"] {
        json(&mut command(&["copy", "t.csv", place, "--threads", "2"]), 0);
        for condition in [
            "n >= 69990",
            "n BETWEEN 5 AND 14",
            &format!("69989 < n AND {last_words}"),
        ] {
            let result = json(
                &mut command(&[
                    "copy",
                    place,
                    "out.csv",
                    "--overwrite",
                    "--where",
                    condition,
                ]),
                0,
            );
            assert_eq!(result["result"]["rows"], 10);
            assert!(
                result["result"]["rows_read"].as_u64().unwrap() < 45_000,
                "{result}"
            );
        }
    }
    let result = json(
        &mut command(&["copy", "p", "out.csv", "--overwrite", "--where", "k = 2"]),
        0,
    );
    assert_eq!(result["result"]["rows_read"], 0);
}

#[test]
fn tasks_in_other_processes_give_the_same_rows() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
    // The last row proves the guess wrong, which a worker has to report.
    fs::write(path("t.csv"), numbers(170_000) + "0.5,x\n").unwrap();
    let context = Context {
        threads: 2,
        engine: Engine::Processes {
            program: env!("CARGO_BIN_EXE_howdah").into(),
            arguments: vec!["task".into()],
        },
        ..Context::new(Stores::from_env(), "test")
    };
    for (from, to, rows) in [("t.csv", "t.parquet", 3), ("t.parquet", "folder", 3)] {
        let mut source = FileSource::open(&context, &path(from), &Default::default()).unwrap();
        let format = (to == "folder").then_some(FileFormat::Orc);
        let sink = FileSink::new(
            &context,
            &path(to),
            &WriteOptions {
                format,
                codec: None,
            },
        )
        .unwrap();
        let options = CopyOptions {
            columns: vec!["n".into()],
            ..Default::default()
        };
        let copied = copy_where::<Condition>(
            &context,
            &mut source,
            &sink,
            &options,
            Some("n < 1 OR n > 169998"),
        );
        assert_eq!(copied.unwrap().rows, rows);
        assert_eq!(
            stdout(howdah().args(["copy", &path(to), "-"])),
            "n\n0.0\n169999.0\n0.5\n"
        );
    }
    assert_eq!(context.progress.notes(), [""; 0]);
}

#[test]
fn a_null_partition_stays_null_and_a_link_is_followed() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let command = |words: &[&str]| in_folder(folder.path(), words);
    stdout(&mut command(&[
        "sql",
        "-e",
        "CREATE TABLE t (id INT) PARTITIONED BY (k STRING)",
    ]));
    json(
        command(&["copy", "-", "hive:t"]).write_stdin("id,k\n1,\"\"\n"),
        3,
    );
    json(
        command(&["copy", "-", "hive:t"]).write_stdin("id,k\n1,a\n2,\n"),
        0,
    );
    fs::write(path("real.csv"), "old\n").unwrap();
    std::os::unix::fs::symlink("real.csv", path("link.csv")).unwrap();
    json(
        &mut command(&[
            "copy",
            "hive:t",
            "link.csv",
            "--overwrite",
            "--where",
            "k IS NULL",
        ]),
        0,
    );
    assert_eq!(fs::read_to_string(path("real.csv")).unwrap(), "id,k\n2,\n");
}
