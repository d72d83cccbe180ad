//! What all commands share.

use crate::{howdah, json, stdout};

#[test]
fn wrong_usage_exits_with_two() {
    howdah().arg("frobnicate").assert().code(2);
    howdah()
        .args(["runs", "list", "/", "--threads", "0"])
        .assert()
        .code(2);
    let result = json(howdah().args(["runs", "list", "/", "--memory", "1MB"]), 2);
    assert_eq!(result["error"]["remedy"], "Give at least 128MB");
}

#[test]
fn a_flag_comes_from_its_variable_unless_it_is_given() {
    let folder = tempfile::tempdir().unwrap();
    let error = |flags: &[&str]| {
        let mut command = howdah();
        command
            .env("HOWDAH_RUNS_MEMORY", "1MB")
            .args(["runs", "list"])
            .arg(folder.path())
            .args(flags);
        json(&mut command, 2)["error"]["message"].to_string()
    };
    assert!(error(&[]).contains("--memory"));
    assert!(error(&["--memory", "1GB"]).contains("has not run"));
}

#[test]
fn completions_name_the_commands() {
    assert!(stdout(howdah().args(["completions", "bash"])).contains("prune"));
}

#[test]
fn every_command_has_a_manual_page_and_an_example() {
    let folder = tempfile::tempdir().unwrap();
    howdah().arg("man").arg(folder.path()).assert().success();
    let pages = std::fs::read_dir(folder.path()).unwrap();
    let names: Vec<_> = pages
        .map(|page| page.unwrap().file_name().into_string().unwrap())
        .collect();
    assert!(
        names.iter().any(|name| name == "howdah-hbase-load.1"),
        "{names:?}"
    );
    let lacks_one = |name: &&String| {
        let words: Vec<_> = name.trim_end_matches(".1").split('-').skip(1).collect();
        let help = stdout(howdah().args(&words).arg("--help"));
        !help
            .split_once("Example")
            .is_some_and(|(_, examples)| examples.contains("howdah "))
    };
    assert_eq!(names.iter().filter(lacks_one).collect::<Vec<_>>(), [""; 0]);
}
