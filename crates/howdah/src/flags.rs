//! The flags that commands share, and their variables.

use std::{ffi::OsString, num::NonZero};

use bytesize::ByteSize;
use howdah_core::{MemoryBudget, Progress, Result};
use howdah_job::Context;
use howdah_store::Stores;

/// The flags of every command that changes data. They may stand before or after a subcommand.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Run options", about = None, long_about = None)]
pub struct JobFlags {
    /// Report the real plan, and write nothing
    #[arg(long, global = true, value_parser = clap::builder::BoolishValueParser::new())]
    pub dry_run: bool,

    /// Print one JSON result on standard output
    #[arg(long, global = true, value_parser = clap::builder::BoolishValueParser::new())]
    pub json: bool,

    /// How many cores to keep busy [default: all]
    #[arg(long, global = true, value_name = "N")]
    pub threads: Option<NonZero<u16>>,

    /// The most memory to use, at least 128MB
    #[arg(long, global = true, value_name = "SIZE", default_value = "512MB", value_parser = parse_size)]
    pub memory: u64,
}

impl JobFlags {
    pub fn context(&self, command: &str) -> Result<Context> {
        let defaults = Context::new(Stores::from_env(), command);
        Ok(Context {
            threads: self
                .threads
                .map_or(defaults.threads, |threads| threads.get().into()),
            memory: MemoryBudget::new(self.memory)?,
            progress: Progress::on_stderr(),
            dry_run: self.dry_run,
            ..defaults
        })
    }
}

/// Reads a size such as `512MB`, `2 GiB` or `1g`.
pub fn parse_size(text: &str) -> Result<u64, String> {
    text.parse()
        .map(|ByteSize(bytes)| bytes)
        .map_err(|_| "write a size such as 512MB or 2GiB".to_owned())
}

/// The command line, with salesforce2hadoop's `--flag:value` and `-f:value` spelt as clap wants them.
pub fn arguments() -> Vec<OsString> {
    let mut arguments: Vec<OsString> = std::env::args_os().collect();
    if arguments
        .get(1)
        .is_some_and(|command| command == "salesforce")
    {
        let is_flag = |text: &str| {
            text.starts_with('-')
                && text
                    .bytes()
                    .all(|byte| byte.is_ascii_lowercase() || byte == b'-')
        };
        let mut follows_password_flag = false;
        for argument in &mut arguments {
            let spelt = argument.to_str().and_then(|text| text.split_once(':'));
            if let Some((flag, value)) =
                spelt.filter(|(flag, _)| is_flag(flag) && !follows_password_flag)
            {
                *argument = format!("{flag}={value}").into();
            }
            follows_password_flag = *argument == "-p" || *argument == "--password";
        }
    }
    arguments
}

/// Lets every long flag come from `HOWDAH_<COMMAND>_<FLAG>`.
pub fn with_variables(howdah: clap::Command) -> clap::Command {
    fn attach(command: clap::Command, prefix: &str) -> clap::Command {
        let command = command.mut_args(|arg| match arg.get_long().map(variable_name) {
            // Values may be secrets, so help never shows them.
            Some(flag) => {
                // A login is Salesforce's, whichever command takes it.
                let prefix = match arg.get_help_heading() {
                    Some("Login options") => "HOWDAH_SALESFORCE",
                    _ => prefix,
                };
                arg.env(format!("{prefix}_{flag}")).hide_env(true)
            }
            None => arg,
        });
        command.mut_subcommands(|subcommand| attach(subcommand, prefix))
    }
    howdah.mut_subcommands(|command| {
        let prefix = format!("HOWDAH_{}", variable_name(command.get_name()));
        attach(command, &prefix)
    })
}

/// `client-secret` and `camusPath` become `CLIENT_SECRET` and `CAMUS_PATH`.
fn variable_name(flag: &str) -> String {
    let mut name = String::new();
    for letter in flag.chars() {
        if letter.is_ascii_uppercase() || letter == '-' {
            name.push('_');
        }
        if letter != '-' {
            name.push(letter.to_ascii_uppercase());
        }
    }
    name
}
