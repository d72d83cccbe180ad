//! `howdah completions`.

use std::process::ExitCode;

use crate::report;

/// Print a shell's completion script.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  howdah completions bash > /etc/bash_completion.d/howdah")]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn run(args: &Args, mut command: clap::Command) -> ExitCode {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "howdah", &mut script);
    report::exit(report::print(&script))
}
