//! `howdah task`: runs one order of tasks for an engine that works in other processes.

use std::{io, process::ExitCode};

use howdah_core::{Error, Kind, Result};
use howdah_job::{Briefing, Context, Worker};
use howdah_store::Stores;

use crate::report;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Before the order comes a line that says how to reach the stores
    #[arg(long)]
    briefed: bool,
}

pub fn run(args: &Args) -> ExitCode {
    match serve(args) {
        Ok(true) => ExitCode::from(Kind::Retryable.exit_code()),
        Ok(false) => ExitCode::SUCCESS,
        Err(error) => report::exit(Err(error.with_kind(Kind::Failed))),
    }
}

fn serve(args: &Args) -> Result<bool> {
    let (stores, _tokens) = match args.briefed {
        // SAFETY: the process has one thread so far.
        true => unsafe { Briefing::parse(&read_line()?)?.adopt()? },
        false => (Stores::from_env(), None),
    };
    let order = read_line()?;
    std::thread::spawn(|| {
        // Whoever gave the order has gone or given up. What was staged is discarded with the run.
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        std::process::exit(1);
    });
    worker().serve(&Context::new(stores, "task"), &order, io::stdout())
}

fn read_line() -> Result<String> {
    let line = io::stdin().lines().next().transpose()?;
    line.ok_or_else(|| Error::usage("there is no order on standard input"))
}

fn worker() -> Worker {
    let worker = howdah_camus::register_tasks(Worker::default())
        .with::<howdah_sync::copy::CopyTask>()
        .with::<howdah_sync::TransferTask>();
    let worker = howdah_salesforce::register_tasks(worker);
    let worker = howdah_sql::register_tasks(worker);
    let worker = howdah_copy::register_tasks::<howdah_sql::Condition>(worker);
    howdah_hbase::register_tasks(worker)
}
