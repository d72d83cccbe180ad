//! `howdah sql` on the local disk. interop/ compares its values with Hive's.

use std::{fs, path::PathBuf};

use assert_cmd::Command;
use tempfile::TempDir;

use crate::{howdah, json, stdout};

const PEOPLE: &str = "CREATE EXTERNAL TABLE people (name string, age int) ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' LOCATION '${here}/people'";

struct Lake(TempDir);

impl Lake {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    fn put(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
    }

    fn command(&self, script: &str) -> Command {
        self.put("script.sql", script);
        let mut command = howdah();
        command
            .env("HOWDAH_HOME", self.path("home"))
            .args(["sql", "-S", "--hivevar"]);
        command
            .arg(format!("here={}", self.0.path().display()))
            .arg("-f")
            .arg(self.path("script.sql"));
        command
    }

    fn run(&self, script: &str) -> String {
        stdout(&mut self.command(script))
    }

    fn error(&self, script: &str, exit_code: i32) -> String {
        json(&mut self.command(script), exit_code)["error"].to_string()
    }
}

#[test]
fn tables_outlive_the_process_and_rows_keep_their_order() {
    let lake = Lake::new();
    lake.put("people/b", "cy,3\n");
    lake.put("people/a", "\u{feff}ann,31\r\nbob,x\r\n\\N");
    lake.put("people/_SUCCESS", "not,data");
    lake.run(PEOPLE);
    lake.run("CREATE TABLE copy STORED AS ORC AS SELECT * FROM people");
    assert_eq!(
        lake.run("select * from PEOPLE"),
        "ann\t31\nbob\tNULL\nNULL\tNULL\ncy\t3\n"
    );
    assert_eq!(
        lake.run("SELECT * FROM copy"),
        lake.run("SELECT * FROM people")
    );
    assert_eq!(lake.run("SHOW TABLES"), "copy\npeople\n");
    let result = json(&mut lake.command("SELECT sum(age) FROM people"), 0);
    assert_eq!(result["result"]["output"], "34\n");
    assert!(
        result["notes"][0]
            .as_str()
            .unwrap()
            .contains("1 values of age are not int")
    );
}

#[test]
fn a_script_with_something_unsupported_is_refused_before_it_starts() {
    let cases = [
        ("ALTER TABLE people RENAME TO x", "ALTER TABLE"),
        ("dfs -ls /it's", "dfs -ls"),
        ("CREATE VIEW v AS SELECT 1", "CREATE VIEW"),
        ("SELECT soundex(name) FROM people", "the function soundex"),
        (
            "SELECT rank() OVER (ORDER BY age) FROM people",
            "window function rank",
        ),
        (
            "SELECT * FROM people LATERAL VIEW explode(x) y AS z",
            "LATERAL VIEW",
        ),
        (
            "SELECT cast(age AS timestamp) FROM people",
            "a cast from int to timestamp",
        ),
        ("SELECT nmae FROM people", "Did you mean name?"),
        ("SELECT * FROM peple", "Did you mean people?"),
        (
            "SELECT name, count(*) FROM people",
            "name is neither in GROUP BY",
        ),
        ("SELECT ${nobody}", "${nobody} is not set"),
        ("SELECT \u{2018}a\u{2019}", "U+2018"),
        (
            "CREATE TABLE x STORED AS ORC AS SELECT NULL AS nothing",
            "ORC has no VOID",
        ),
        ("CREATE TABLE x (u uniontype<int,string>)", "uniontype"),
        (
            "CREATE TABLE x (a int) STORED AS SEQUENCEFILE",
            "SEQUENCEFILE",
        ),
        (
            "CREATE TABLE x (a int) STORED AS ORC TBLPROPERTIES ('transactional'='true')",
            "transactional",
        ),
        ("INSERT INTO people SELECT 1", "takes 2 columns"),
        (
            &format!("SELECT {}1{}", "(".repeat(5000), ")".repeat(5000)),
            "nested more than",
        ),
    ];
    let lake = Lake::new();
    for (statement, cause) in cases {
        let error = lake.error(&format!("{PEOPLE};\n-- a comment\n{statement};"), 2);
        assert!(
            error.contains("line 3") && error.to_lowercase().contains(&cause.to_lowercase()),
            "{error}"
        );
        assert!(!lake.path("home").exists() && !lake.path("people").exists());
    }
}

#[test]
fn the_longest_chain_that_is_accepted_runs() {
    let lake = Lake::new();
    lake.put("people/a", "ann,900\n");
    let filter = (0..980)
        .map(|age| format!("age + 1 = {age}"))
        .collect::<Vec<_>>()
        .join(" OR ");
    assert_eq!(
        lake.run(&format!("{PEOPLE}; SELECT name FROM people WHERE {filter}")),
        "ann\n"
    );
}

#[test]
fn a_dry_run_plans_everything_and_writes_nothing() {
    let lake = Lake::new();
    let result = json(
        lake.command(&format!("{PEOPLE}; INSERT INTO people VALUES ('a', 1)"))
            .arg("--dry-run"),
        0,
    );
    assert!(
        result["result"]["statements"][1]["summary"]
            .as_str()
            .unwrap()
            .starts_with("adds to")
    );
    assert!(!lake.path("home").exists() && !lake.path("people").exists());
}

#[test]
fn pruned_partitions_and_unused_columns_are_not_read() {
    let lake = Lake::new();
    lake.put("logs/year=2026/day=1/rows", "a\x01wrong\n");
    lake.put("logs/year=2026/day=2/rows.gz", "not gzip");
    lake.put("logs/year=2025/stray", "");
    lake.run("CREATE EXTERNAL TABLE logs (line string, size int) PARTITIONED BY (year int, day int) LOCATION '${here}/logs'");
    let result = json(
        &mut lake.command("SELECT line, day FROM logs l WHERE l.year > 2025 AND day % 2 = 1"),
        0,
    );
    assert_eq!(
        (
            &result["result"]["output"],
            result["notes"].as_array().unwrap().len()
        ),
        (&"a\t1\n".into(), 0)
    );
    assert!(
        lake.error("SELECT * FROM logs WHERE year = 2026", 3)
            .contains("rows.gz")
    );
    assert!(lake.error("SELECT * FROM logs", 3).contains("stray"));
}

#[test]
fn overwriting_and_dropping_retire_files_that_undo_brings_back() {
    let lake = Lake::new();
    lake.put("people/theirs", "ann,31\n");
    let undo = || stdout(howdah().args(["runs", "undo"]).arg(lake.path("people")));
    lake.run(&PEOPLE.replace("EXTERNAL", ""));
    assert_eq!(lake.run("INSERT OVERWRITE TABLE people SELECT upper(name), age + 1 FROM people; SELECT * FROM people"), "ANN\t32\n");
    undo();
    lake.run("DROP TABLE people");
    assert!(!lake.path("people/theirs").exists());
    undo();
    assert_eq!(
        fs::read_to_string(lake.path("people/theirs")).unwrap(),
        "ann,31\n"
    );
}

#[test]
fn partitions_outlive_truncate_but_not_drop() {
    let lake = Lake::new();
    let create = "CREATE TABLE t (a int) PARTITIONED BY (b int, c int)";
    lake.run(&format!(
        "{create}; INSERT INTO t VALUES (1, 2, 3); TRUNCATE TABLE t"
    ));
    assert_eq!(lake.run("SHOW PARTITIONS t; SELECT * FROM t"), "b=2/c=3\n");
    assert_eq!(
        lake.run(&format!("DROP TABLE t; {create}; SHOW PARTITIONS t")),
        ""
    );
}

#[test]
fn settings_that_change_how_files_are_read_are_followed_or_refused() {
    let lake = Lake::new();
    lake.run("SET hive.default.fileformat.managed=orc; CREATE TABLE a LOCATION '${here}/a' AS SELECT 1 AS x, 2 AS y");
    lake.run("CREATE EXTERNAL TABLE b (y int, x int) STORED AS ORC LOCATION '${here}/a'");
    assert_eq!(
        lake.run("SELECT * FROM b; SET orc.force.positional.evolution=true; SELECT * FROM b"),
        "2\t1\n1\t2\n"
    );
    let script = format!("{PEOPLE}; SET textinputformat.record.delimiter=|; SELECT * FROM people");
    assert!(lake.error(&script, 2).contains("record.delimiter"));
}

#[test]
fn a_value_that_the_format_would_change_stops_the_insert() {
    let lake = Lake::new();
    lake.put("people/theirs", "ann,31\n");
    lake.run(&format!(
        "{PEOPLE}; CREATE TABLE times (t timestamp) STORED AS AVRO"
    ));
    assert!(
        lake.error("INSERT OVERWRITE TABLE people VALUES ('a,b', 1)", 3)
            .contains("field separator")
    );
    assert!(
        lake.error("INSERT INTO times VALUES ('2020-01-01 00:00:00.0001')", 3)
            .contains("whole milliseconds")
    );
    assert!(
        lake.error("SELECT cast(123456789012345678901BD AS string)", 3)
            .contains("20 whole digits")
    );
    assert_eq!(
        lake.run("SELECT * FROM people; SELECT * FROM times"),
        "ann\t31\n"
    );
}

#[test]
fn a_file_that_is_not_the_table_s_is_an_error_rather_than_nulls() {
    for format in ["ORC", "PARQUET", "AVRO"] {
        let lake = Lake::new();
        lake.run(&format!("CREATE EXTERNAL TABLE t (a array<int>, b int) STORED AS {format} LOCATION '${{here}}/people'; INSERT INTO t SELECT array(1), 2"));
        lake.run(&format!(
            "CREATE EXTERNAL TABLE other (x int) STORED AS {format} LOCATION '${{here}}/people'"
        ));
        lake.run(&format!("CREATE EXTERNAL TABLE later (new string, B bigint) STORED AS {format} LOCATION '${{here}}/people'"));
        assert_eq!(lake.run("SELECT * FROM later"), "NULL\t2\n");
        assert!(
            lake.error("SELECT * FROM other", 3)
                .contains("none of the table's columns")
        );
        assert!(
            lake.error(&format!("{PEOPLE}; SELECT * FROM people"), 3)
                .contains("plain text"),
            "{format}"
        );

        let file = fs::read_dir(lake.path("people"))
            .unwrap()
            .map(|file| file.unwrap().path())
            .find(|path| path.is_file())
            .unwrap();
        let content = fs::read(&file).unwrap();
        fs::write(&file, &content[..content.len() - 5]).unwrap();
        lake.error("SELECT * FROM t", 3);
    }
}

#[test]
fn a_text_file_of_several_splits_gives_each_line_once() {
    let lake = Lake::new();
    let line = |age| format!("{},{age}\r\n", "x".repeat(10_000));
    lake.put("people/large", (0..7000).map(line).collect::<String>());
    assert_eq!(
        lake.run(&format!(
            "{PEOPLE}; SELECT count(*), count(DISTINCT age), sum(age) FROM people"
        )),
        "7000\t7000\t24496500\n"
    );
}

#[test]
fn a_catalogue_of_a_later_version_is_refused() {
    let lake = Lake::new();
    lake.put("home/catalog/tables/default/t.json", r#"{"version": 2}"#);
    assert!(lake.error("DROP TABLE t", 1).contains("Upgrade"));
}

#[test]
fn the_order_picks_the_winner_when_the_table_sets_the_policy() {
    let lake = Lake::new();
    lake.put("people/a", "ann,40\nann,30\n");
    lake.run(&format!(
        "{PEOPLE};
        CREATE TABLE h (name string, age int) STORED BY 'org.apache.hadoop.hive.hbase.HBaseStorageHandler'
        WITH SERDEPROPERTIES ('hbase.columns.mapping' = ':key,f:age')
        TBLPROPERTIES ('howdah.hbase.duplicates' = 'last');
        SET hive.hbase.generatehfiles=true;
        SET hfile.family.path=${{here}}/out/f;
        INSERT INTO h SELECT * FROM people ORDER BY age"
    ));
    let cells = stdout(howdah().args(["hfile", "cat"]).arg(lake.path("out")));
    assert!(cells.ends_with("\t40\n"), "{cells}");
}
