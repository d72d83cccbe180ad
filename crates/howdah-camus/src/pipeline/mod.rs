//! Takes a batch of hours through the stages together, so that small hours share the workers.

mod count;
mod stage;

use howdah_core::Result;
use howdah_job::{Context, Task};
use howdah_store::Location;

pub(crate) use stage::Staged;

use crate::{Mode, hour::Hour};

/// An hour, and where its tasks may write.
pub(crate) struct Work<'a> {
    pub hour: Hour<'a>,
    /// One folder on each cluster; none on a dry run.
    pub staging: Vec<Location>,
    /// For what passes between stages.
    pub scratch: Location,
}

pub(crate) struct Pipeline<'a> {
    pub context: &'a Context,
    pub mode: Mode,
    pub salt: u64,
    /// Asked for once, since the number of an hour's buckets must not change between stages.
    pub slots: u64,
}

impl Pipeline<'_> {
    /// Stages each hour's new files. One hour's failure does not touch the others.
    pub fn run(&self, batch: &[Work<'_>]) -> Vec<Result<Staged>> {
        self.stage_files(self.count(batch))
    }

    /// Runs the tasks of all hours that have not failed, and gives each hour its own receipts.
    fn run_stage<S, T: Task, Next>(
        &self,
        name: &str,
        width: usize,
        hours: Vec<Result<S>>,
        tasks_of: impl Fn(&S) -> Vec<T>,
        next: impl Fn(S, Vec<T::Receipt>) -> Result<Next>,
    ) -> Vec<Result<Next>> {
        let tasks: Vec<Vec<T>> = (hours.iter())
            .map(|hour| hour.as_ref().map(&tasks_of).unwrap_or_default())
            .collect();
        let counts: Vec<usize> = tasks.iter().map(Vec::len).collect();
        let tasks = tasks.into_iter().flatten().collect();
        let mut receipts = self.context.run_each(name, width, tasks).into_iter();
        (hours.into_iter().zip(counts))
            .map(|(hour, count)| {
                let own: Vec<_> = receipts.by_ref().take(count).collect();
                next(hour?, own.into_iter().collect::<Result<_>>()?)
            })
            .collect()
    }
}
