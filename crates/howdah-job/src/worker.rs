//! Running a task in another process: one JSON order on its standard input, one JSON result back.

use std::{
    collections::HashMap,
    ffi::OsString,
    io::{Read, Write},
    path::Path,
    process::{Command, Stdio},
};

use howdah_core::{Error, Result, ResultExt};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Context, Task};

#[derive(Serialize, Deserialize)]
struct Order {
    /// Tasks are not a stored format, so both ends must be the same release.
    release: String,
    kind: String,
    memory: u64,
    task: Value,
}

type Runner = fn(Value, &Context) -> Result<Value>;

/// The receiving end: it knows some kinds of task, and runs the one that it is sent.
#[derive(Debug, Default)]
pub struct Worker {
    runners: HashMap<&'static str, Runner>,
}

impl Worker {
    #[must_use]
    pub fn with<T: Task>(mut self) -> Self {
        self.runners.insert(T::KIND, |task, context| {
            let task: T = serde_json::from_value(task)
                .map_err(Error::usage)
                .context(T::KIND)?;
            serde_json::to_value(task.run(context)?).map_err(Error::failed)
        });
        self
    }

    /// Runs one order. The task's own failure is part of the result that is written.
    pub fn serve(&self, context: &Context, input: impl Read, output: impl Write) -> Result<()> {
        let order: Order = serde_json::from_reader(input)
            .map_err(Error::usage)
            .context("the task")?;
        let result = match self.runners.get(order.kind.as_str()) {
            Some(run) if order.release == env!("CARGO_PKG_VERSION") => {
                run(order.task, &context.with_memory(order.memory))
            }
            _ => Err(Error::usage(format!(
                "this howdah cannot run `{}` tasks of release {}",
                order.kind, order.release
            ))),
        };
        serde_json::to_writer(output, &result).map_err(Error::failed)
    }
}

pub(crate) fn run_in_process<T: Task>(
    program: &Path,
    arguments: &[OsString],
    task: &T,
    memory: u64,
) -> Result<T::Receipt> {
    let task = serde_json::to_value(task).map_err(Error::failed)?;
    let order = Order {
        release: env!("CARGO_PKG_VERSION").to_owned(),
        kind: T::KIND.to_owned(),
        memory,
        task,
    };
    let order = serde_json::to_vec(&order).map_err(Error::failed)?;
    let mut child = Command::new(program)
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .context(program.display())?;
    // If the worker dies before it reads, its exit status says more than the broken pipe.
    let _ = child.stdin.take().map(|mut input| input.write_all(&order));
    let output = child.wait_with_output().context(program.display())?;
    serde_json::from_slice::<Result<T::Receipt>>(&output.stdout).map_err(|_| {
        Error::retryable(format!(
            "the worker for a `{}` task gave no receipt ({})",
            T::KIND,
            output.status
        ))
    })?
}
