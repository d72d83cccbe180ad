//! `howdah fs`: the everyday verbs of `hdfs dfs`, in either spelling.

mod change;
mod content;
mod look;
mod status;

use std::process::ExitCode;

use howdah_core::{Error, Result};
use howdah_store::Location;
use howdah_sync::fs::{Item, expand};

use crate::flags::JobFlags;

/// List, read, copy, move and delete files on any store, as `hdfs dfs` does.
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Each verb may be spelled as for `hdfs dfs`, with a dash. A path with no scheme is on fs.defaultFS, \
except for the local side of put and get. Paths may hold *, ?, [a-z] and {a,b}.

Examples:
  howdah fs -ls -R /warehouse/orders
  howdah fs put report.csv s3://backup/reports/
  howdah fs -test -d /camus/clicks && howdah fs -rm -r '/tmp/clicks-*'")]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
    #[command(flatten)]
    flags: JobFlags,
}

#[derive(Debug, clap::Subcommand)]
enum Verb {
    #[command(flatten)]
    Look(look::Verb),
    #[command(flatten)]
    Change(change::Verb),
}

pub fn run(args: &Args) -> ExitCode {
    match &args.verb {
        Verb::Look(verb) => look::run(verb, &args.flags),
        Verb::Change(verb) => change::run(verb, &args.flags),
    }
}

/// What a path or pattern names, which must be something.
fn existing(pattern: &Location) -> Result<Vec<Item>> {
    let items = expand(pattern)?;
    if items.is_empty() {
        return Err(Error::failed(format!("{pattern}: no such file or folder")));
    }
    Ok(items)
}

/// The errors of a verb that goes on to its next operand after one, as `hdfs dfs` does.
#[derive(Debug, Default)]
struct Failures(Vec<Error>);

impl Failures {
    fn unless_failed<T>(&mut self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.0.push(error)).ok()
    }

    fn to_error(&self) -> Option<Error> {
        let lines: Vec<String> = self.0.iter().map(Error::to_string).collect();
        match &self.0[..] {
            [] => None,
            [only] => Some(only.clone()),
            [first, ..] => Some(Error::new(first.kind(), lines.join("\nhowdah: "))),
        }
    }
}
