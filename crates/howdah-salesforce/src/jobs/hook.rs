//! `--on-commit`.

use std::{
    io,
    process::{Command, Stdio},
};

use howdah_core::{Error, Result, ResultExt};
use howdah_job::Context;
use howdah_store::Location;

use crate::ObjectReport;

/// Holds the revision that the command last succeeded for, so a crash or a failure makes it run again.
const DONE: &str = "_howdah/on-commit";
const SECRETS: [&str; 3] = [
    "HOWDAH_SALESFORCE_PASSWORD",
    "HOWDAH_SALESFORCE_CLIENT_SECRET",
    "HOWDAH_SALESFORCE_REFRESH_TOKEN",
];

/// Runs the command, unless it has run for this revision of the dataset.
pub fn run(
    context: &Context,
    command: &str,
    root: &Location,
    revision: &str,
    report: &ObjectReport,
) -> Result<()> {
    let done = root.join(DONE);
    if done
        .read_if_exists()?
        .is_some_and(|last| last == revision.as_bytes())
    {
        return Ok(());
    }
    let mut shell = Command::new("/bin/sh");
    for secret in SECRETS {
        shell.env_remove(secret);
    }
    let status = shell
        .args(["-c", command])
        .env("HOWDAH_OBJECT", &report.object)
        .env("HOWDAH_TABLE", root.name())
        .env("HOWDAH_DATASET", &report.dataset)
        .env(
            "HOWDAH_WATERMARK",
            report
                .watermark
                .map(|time| time.to_string())
                .unwrap_or_default(),
        )
        .env("HOWDAH_RUN", &context.run.id)
        .stdin(Stdio::null())
        // Standard output is the report's alone.
        .stdout(io::stderr())
        .status()
        .context("--on-commit")?;
    if !status.success() {
        return Err(Error::failed(format!(
            "the data is committed, but the --on-commit command failed ({status})"
        ))
        .remedy("The next run tries it again"));
    }
    done.put(revision.as_bytes())
}
