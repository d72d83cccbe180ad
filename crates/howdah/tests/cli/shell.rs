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
