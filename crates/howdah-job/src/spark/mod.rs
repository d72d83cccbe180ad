//! The Spark engine. Each stage is one Spark job, and each of Spark's tasks starts this binary.

mod briefing;
mod driver;

use std::{
    ops::Range,
    path::PathBuf,
    sync::{Arc, OnceLock},
};

pub use briefing::Briefing;
use driver::{Driver, Reply};
use howdah_core::{Error, Progress, Result, ResultExt};

use crate::{Context, Task, worker};

/// Starting a Spark task and a process costs some tens of milliseconds, so small tasks share one.
const PACK_BYTES: u64 = 64 << 20;
const PACK_TASKS: usize = 500;
/// The driver holds a job's orders in its heap, so a stage with more of them is several jobs.
const JOB_BYTES: usize = 64 << 20;

#[derive(Clone, Debug)]
pub struct SparkOptions {
    /// The `spark-submit` to run, and its options.
    pub submit: PathBuf,
    pub arguments: Vec<String>,
    /// The application's name, unless the options give one.
    pub name: String,
    /// The program that is shipped to the nodes. It must serve `task --briefed`.
    pub program: PathBuf,
    /// The most memory that one such process uses.
    pub memory: u64,
    /// Where Spark's own log goes; by default a temporary file, which is kept if Spark fails.
    pub log: Option<PathBuf>,
}

/// A Spark application, which starts when it is first needed and ends with the last clone.
#[derive(Clone, Debug)]
pub struct Spark(Arc<Application>);

#[derive(Debug)]
struct Application {
    options: SparkOptions,
    driver: OnceLock<Result<Driver>>,
    briefer: briefing::Briefer,
}

impl Spark {
    pub fn new(options: SparkOptions) -> Result<Self> {
        let words = options.arguments.join(" ").replace('=', " ").to_lowercase();
        if words.contains("deploy-mode cluster") || words.contains("deploymode cluster") {
            return Err(
                Error::usage("Spark's driver must run beside howdah, not in the cluster")
                    .remedy("Leave out --deploy-mode"),
            );
        }
        Ok(Self(Arc::new(Application {
            options,
            driver: OnceLock::new(),
            briefer: briefing::Briefer::default(),
        })))
    }

    fn driver(&self, progress: &Progress) -> Result<&Driver> {
        let started = self
            .0
            .driver
            .get_or_init(|| Driver::start(&self.0.options, progress));
        started.as_ref().map_err(Error::clone)
    }

    /// If Spark is out of reach this is 1, and the next stage says why.
    pub(crate) fn slots(&self, progress: &Progress) -> usize {
        self.driver(progress).and_then(Driver::slots).unwrap_or(1)
    }

    /// Hands `take` each task's position and outcome as they come, until it fails.
    pub(crate) fn run<T: Task>(
        &self,
        context: &Context,
        name: &str,
        width: usize,
        tasks: &[T],
        mut take: impl FnMut(usize, Result<T::Receipt>) -> Result<()>,
    ) -> Result<()> {
        if tasks.is_empty() {
            return Ok(());
        }
        let driver = self.driver(&context.progress)?;
        let mut packs = pack(tasks.iter().map(T::input_bytes), driver.slots()?)
            .into_iter()
            .peekable();
        while packs.peek().is_some() {
            let mut lines = (self.0.briefer.brief(&context.stores)? + "\n").into_bytes();
            let mut waiting = Vec::new();
            for pack in packs.by_ref() {
                worker::write_order(&mut lines, &tasks[pack.clone()], width, context)?;
                waiting.push(Some(pack));
                if lines.len() >= JOB_BYTES {
                    break;
                }
            }
            let job = driver.submit(name, waiting.len(), &lines)?;
            drop(lines);
            for _ in 0..waiting.len() {
                let garbled = || Error::failed(format!("{name}: a worker's answer is garbled"));
                let Reply::Answer(index, answer) = job.next().context(name)? else {
                    return Err(garbled());
                };
                let pack = waiting
                    .get_mut(index)
                    .and_then(Option::take)
                    .ok_or_else(garbled)?;
                let outcomes = worker::read_answer::<T>(answer.as_bytes(), pack.len(), context);
                pack.zip(outcomes.ok_or_else(garbled)?)
                    .try_for_each(|(index, outcome)| take(index, outcome))?;
            }
        }
        Ok(())
    }
}

/// Groups neighbouring small tasks, but leaves work for every slot.
fn pack(sizes: impl ExactSizeIterator<Item = Option<u64>>, slots: usize) -> Vec<Range<usize>> {
    let most = sizes.len().div_ceil(slots.max(1)).min(PACK_TASKS);
    let (mut packs, mut filled) = (Vec::<Range<usize>>::new(), 0);
    for (index, size) in sizes.enumerate() {
        let size = size.unwrap_or(u64::MAX).min(PACK_BYTES + 1);
        match packs.last_mut() {
            Some(last) if last.len() < most && filled + size <= PACK_BYTES => {
                last.end += 1;
                filled += size;
            }
            _ => {
                packs.push(index..index + 1);
                filled = size;
            }
        }
    }
    packs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_small_tasks_share_a_process_and_every_slot_gets_one() {
        let sizes = [
            Some(1),
            Some(0),
            None,
            Some(0),
            Some(PACK_BYTES),
            Some(1),
            Some(1),
        ];
        assert_eq!(pack(sizes.into_iter(), 1), [0..2, 2..3, 3..5, 5..7]);
        assert_eq!(pack([Some(1); 9].into_iter(), 3), [0..3, 3..6, 6..9]);
        assert_eq!(pack([Some(1); 1200].into_iter(), 1).len(), 3);
    }
}
