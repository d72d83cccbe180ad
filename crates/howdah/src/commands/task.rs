//! `howdah task`: runs one serialised task for an engine that works in other processes.

use std::{io, process::ExitCode};

use howdah_job::{Context, Worker};
use howdah_store::Stores;

use crate::report;

pub fn run() -> ExitCode {
    let worker = howdah_camus::register_tasks(Worker::default())
        .with::<howdah_sync::copy::CopyTask>()
        .with::<howdah_sync::TransferTask>();
    let worker = howdah_salesforce::register_tasks(worker);
    let worker = howdah_hbase::register_tasks(worker);
    let context = Context::new(Stores::from_env(), "task");
    report::exit(worker.serve(&context, io::stdin().lock(), io::stdout().lock()))
}
