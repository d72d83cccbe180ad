//! What every job is given, and how it runs a stage.

use std::{ffi::OsString, num::NonZero, path::PathBuf};

use howdah_core::{MemoryBudget, Progress, Result, Unit, parallel_map, try_parallel_map};
use howdah_store::{Location, Lock, LockOptions, Run, Stores};

use crate::{Task, worker};

/// Where tasks run.
#[derive(Clone, Debug, Default)]
pub enum Engine {
    #[default]
    Threads,
    /// One process for each task: a command that calls [`Worker::serve`](crate::Worker::serve).
    Processes {
        program: PathBuf,
        arguments: Vec<OsString>,
    },
}

/// The stores, limits and settings of one run. Clones share the stores and the memory budget.
#[derive(Clone, Debug)]
pub struct Context {
    pub stores: Stores,
    pub run: Run,
    /// How many tasks may keep a core busy at once.
    pub threads: usize,
    pub memory: MemoryBudget,
    pub progress: Progress,
    /// Make the real plan and report it, but take no lock and write nothing.
    pub dry_run: bool,
    pub engine: Engine,
    pub lock_options: LockOptions,
}

impl Context {
    /// A silent context with one thread for each core and the default memory.
    pub fn new(stores: Stores, command: &str) -> Self {
        Self {
            stores,
            run: Run::new(command),
            threads: std::thread::available_parallelism().map_or(1, NonZero::get),
            memory: MemoryBudget::default(),
            progress: Progress::default(),
            dry_run: false,
            engine: Engine::default(),
            lock_options: LockOptions::default(),
        }
    }

    /// Locks the roots for this run, and recovers whatever an earlier one left there.
    pub fn lock(&self, roots: &[Location]) -> Result<Lock> {
        Lock::acquire(&self.stores, roots, &self.run, &self.lock_options)
    }

    /// Runs a stage and returns its receipts in order. The first failure ends it.
    pub fn run_stage<T: Task>(&self, name: &str, tasks: Vec<T>) -> Result<Vec<T::Receipt>> {
        let meter = self
            .progress
            .meter(name, Unit::Items("tasks"), Some(tasks.len() as u64));
        try_parallel_map(self.threads, tasks, |task| {
            self.run_task(&task).inspect(|_| meter.add(1))
        })
    }

    /// Runs every task of a stage, `width` at a time, whichever of them fail.
    ///
    /// Tasks that mostly wait on a network deserve a width above [`threads`](Self::threads).
    pub fn run_each<T: Task>(
        &self,
        name: &str,
        width: usize,
        tasks: Vec<T>,
    ) -> Vec<Result<T::Receipt>> {
        let meter = self
            .progress
            .meter(name, Unit::Items("tasks"), Some(tasks.len() as u64));
        parallel_map(width, tasks, |task| {
            self.run_task(&task).inspect(|_| meter.add(1))
        })
    }

    /// Runs one task, once its memory is free.
    pub fn run_task<T: Task>(&self, task: &T) -> Result<T::Receipt> {
        let reservation = self.memory.reserve(task.memory());
        match &self.engine {
            Engine::Threads => task.run(&self.with_memory(reservation.bytes())),
            Engine::Processes { program, arguments } => {
                worker::run_in_process(program, arguments, task, reservation.bytes())
            }
        }
    }

    /// This context with a budget of its own, for work that has reserved `bytes` already.
    #[must_use]
    pub fn with_memory(&self, bytes: u64) -> Self {
        Self {
            memory: MemoryBudget::with_usable(bytes),
            ..self.clone()
        }
    }
}
