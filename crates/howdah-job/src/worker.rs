//! Running tasks in another process: one line of JSON in, one line of JSON back.

use std::{
    collections::HashMap,
    ffi::OsString,
    io::Write,
    path::Path,
    process::{Command, Stdio},
};

use howdah_core::{Error, Kind, Result, ResultExt};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{Context, Task};

/// Some tasks of one kind, for one process.
#[derive(Serialize, Deserialize)]
struct Order<'a, Tasks> {
    /// Tasks are not a stored format, so both ends must be the same release.
    release: &'a str,
    kind: &'a str,
    memory: u64,
    /// How many of them to run at once.
    width: usize,
    tasks: Tasks,
}

pub(crate) fn write_order<T: Task>(
    mut out: impl Write,
    tasks: &[T],
    width: usize,
    context: &Context,
) -> Result<()> {
    let order = Order {
        release: env!("CARGO_PKG_VERSION"),
        kind: T::KIND,
        memory: context.memory.usable(),
        width,
        tasks,
    };
    serde_json::to_writer(&mut out, &order).map_err(Error::failed)?;
    Ok(out.write_all(b"\n")?)
}

#[derive(Serialize, Deserialize)]
struct Answer<Receipt> {
    outcomes: Result<Vec<Result<Receipt>>>,
    notes: Vec<String>,
}

/// Each task's outcome, from a worker's answer to an order of `count` tasks. Its notes are passed on.
pub(crate) fn read_answer<T: Task>(
    answer: &[u8],
    count: usize,
    context: &Context,
) -> Option<Vec<Result<T::Receipt>>> {
    let Answer { outcomes, notes } = serde_json::from_slice(answer).ok()?;
    notes.iter().for_each(|note| context.progress.note(note));
    match outcomes {
        Ok(outcomes) => (outcomes.len() == count).then_some(outcomes),
        Err(error) => Some((0..count).map(|_| Err(error.clone())).collect()),
    }
}

type Outcomes = Vec<Result<Box<RawValue>>>;
type Runner = fn(&Order<'_, &RawValue>, &Context) -> Result<Outcomes>;

/// The receiving end: it knows some kinds of task, and runs those that it is sent.
#[derive(Debug, Default)]
pub struct Worker {
    runners: HashMap<&'static str, Runner>,
}

impl Worker {
    #[must_use]
    pub fn with<T: Task>(mut self) -> Self {
        self.runners.insert(T::KIND, |order, context| {
            let tasks: Vec<T> = serde_json::from_str(order.tasks.get())
                .map_err(Error::usage)
                .context(T::KIND)?;
            let to_json = |receipt: Result<T::Receipt>| {
                serde_json::value::to_raw_value(&receipt?).map_err(Error::failed)
            };
            let receipts = context.run_each(T::KIND, order.width, tasks);
            Ok(receipts.into_iter().map(to_json).collect())
        });
        self
    }

    /// Runs one order and writes the answer, which holds the tasks' own failures too. Returns
    /// whether another attempt, perhaps on another machine, might do better.
    pub fn serve(&self, context: &Context, order: &str, mut output: impl Write) -> Result<bool> {
        let order: Order<'_, &RawValue> = serde_json::from_str(order)
            .map_err(Error::usage)
            .context("the task")?;
        let outcomes = match self.runners.get(order.kind) {
            Some(run) if order.release == env!("CARGO_PKG_VERSION") => {
                run(&order, &context.with_memory(order.memory))
            }
            _ => Err(Error::usage(format!(
                "this howdah cannot run `{}` tasks of release {}",
                order.kind, order.release
            ))),
        };
        let answer = Answer {
            outcomes,
            notes: context.progress.notes(),
        };
        let line = serde_json::to_string(&answer).map_err(Error::failed)?;
        writeln!(output, "{line}")?;
        let mut errors = answer
            .outcomes
            .iter()
            .flatten()
            .filter_map(|outcome| outcome.as_ref().err());
        Ok(errors.any(|error| error.kind() == Kind::Retryable))
    }
}

pub(crate) fn run_in_process<T: Task>(
    program: &Path,
    arguments: &[OsString],
    task: &T,
    context: &Context,
) -> Result<T::Receipt> {
    let mut order = Vec::new();
    write_order(&mut order, std::slice::from_ref(task), 1, context)?;
    let mut child = Command::new(program)
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .context(program.display())?;
    // Held open, since a worker takes the end of its input to mean that nobody waits for it.
    let mut input = child.stdin.take();
    // If the worker dies before it reads, its exit status says more than the broken pipe.
    let _ = input.as_mut().map(|input| input.write_all(&order));
    let output = child.wait_with_output().context(program.display())?;
    let receipt =
        read_answer::<T>(&output.stdout, 1, context).and_then(|mut outcomes| outcomes.pop());
    receipt.ok_or_else(|| {
        Error::retryable(format!(
            "the worker for a `{}` task gave no receipt ({})",
            T::KIND,
            output.status
        ))
    })?
}
