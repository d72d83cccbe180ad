#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod camus;
mod copy;
mod doctor;
mod hbase;
mod runs;
mod salesforce;
mod shell;
mod sql;

use assert_cmd::Command;
use serde_json::Value;

/// The binary, cut off from this machine's configuration.
fn howdah() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_howdah"));
    command
        .env_clear()
        .env("HADOOP_CONF_DIR", env!("CARGO_TARGET_TMPDIR"));
    command
}

/// Runs a command with `--json`, checks its exit code, and returns the result object.
fn json(command: &mut Command, exit_code: i32) -> Value {
    let output = command.arg("--json").assert().code(exit_code);
    let result: Value = serde_json::from_slice(&output.get_output().stdout).unwrap();
    assert_eq!(result["exit_code"], exit_code);
    result
}

fn stdout(command: &mut Command) -> String {
    String::from_utf8(command.assert().success().get_output().stdout.clone()).unwrap()
}
