//! What every job is given, and how it runs a stage.

use std::{ffi::OsString, num::NonZero, path::PathBuf, time::Duration};

use howdah_core::{
    MemoryBudget, Meter, Progress, Result, Retry, Unit, parallel_map, try_parallel_map,
};
use howdah_store::{Location, Lock, LockOptions, Run, Stores};

use crate::{Spark, Task, worker};

/// Rides out a failover, a lost connection or a lost DataNode. A longer outage is for the next run.
const RETRY: Retry = Retry {
    attempts: 4,
    first_pause: Duration::from_millis(200),
    longest_pause: Duration::from_secs(2),
};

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
    Spark(Spark),
}

impl Engine {
    /// Whether tasks share the coordinator's process. If not, they meet only through the stores.
    pub fn is_threads(&self) -> bool {
        matches!(self, Self::Threads)
    }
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

    /// How many tasks the engine runs at once, and so how many pieces a stage should have at least.
    pub fn slots(&self) -> usize {
        match &self.engine {
            Engine::Spark(spark) => spark.slots(&self.progress),
            _ => self.threads,
        }
    }

    /// How many running tasks share [`memory`](Self::memory). On Spark each has as much to itself.
    pub fn tasks_per_budget(&self) -> usize {
        match &self.engine {
            Engine::Spark(_) => 1,
            _ => self.threads,
        }
    }

    /// Runs a stage and returns its receipts in order. The first failure ends it.
    pub fn run_stage<T: Task>(&self, name: &str, tasks: Vec<T>) -> Result<Vec<T::Receipt>> {
        let meter = self.meter(name, &tasks);
        let Engine::Spark(spark) = &self.engine else {
            return try_parallel_map(self.threads, tasks, |task| {
                self.run_task(&task).inspect(|_| meter.add(1))
            });
        };
        let mut receipts: Vec<_> = tasks.iter().map(|_| None).collect();
        spark.run(self, name, 1, &tasks, |index, receipt| {
            receipts[index] = Some(receipt?);
            meter.add(1);
            Ok(())
        })?;
        Ok(receipts.into_iter().flatten().collect())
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
        let meter = self.meter(name, &tasks);
        let Engine::Spark(spark) = &self.engine else {
            return parallel_map(width, tasks, |task| {
                self.run_task(&task).inspect(|_| meter.add(1))
            });
        };
        let mut receipts: Vec<_> = tasks.iter().map(|_| None).collect();
        let per_core = width.div_ceil(self.threads);
        let ended = spark.run(self, name, per_core, &tasks, |index, receipt| {
            receipts[index] = Some(receipt);
            meter.add(1);
            Ok(())
        });
        // A stage that ends well has given every receipt.
        let filled = |receipt: Option<_>| receipt.or_else(|| ended.clone().err().map(Err));
        receipts.into_iter().filter_map(filled).collect()
    }

    /// Runs one task on this machine, once its memory is free, and again after a passing failure.
    pub fn run_task<T: Task>(&self, task: &T) -> Result<T::Receipt> {
        let reservation = self.memory.reserve(task.memory());
        let within = self.with_memory(reservation.bytes());
        RETRY.run(|| match &self.engine {
            Engine::Processes { program, arguments } => {
                worker::run_in_process(program, arguments, task, &within)
            }
            _ => task.run(&within),
        })
    }

    fn meter<T>(&self, name: &str, tasks: &[T]) -> Meter {
        (self.progress).meter(name, Unit::Items("tasks"), Some(tasks.len() as u64))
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
