//! `howdah man`.

use std::{path::PathBuf, process::ExitCode};

use howdah_core::ResultExt;

use crate::report;

/// Write a manual page for each command into a folder.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  howdah man /usr/local/share/man/man1")]
pub struct Args {
    folder: PathBuf,
}

pub fn run(Args { folder }: &Args, command: clap::Command) -> ExitCode {
    let written =
        std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(command, folder));
    report::exit(written.context(folder.display()))
}
