//! The tasks that a read's splits share.

use std::collections::VecDeque;

use howdah_core::Error;
use parking_lot::{Condvar, Mutex};

use super::{Block, Step, plan::Task};
use crate::{ApiError, ApiResult};

pub(super) struct Queue {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// Tasks that hold a connection or a page. Taking these first keeps their number, and so the
    /// memory, down to one for each split.
    open: VecDeque<Task>,
    /// A stack, so that a query's next page comes before the next query.
    waiting: Vec<Task>,
    running: usize,
    failure: Option<ApiError>,
}

impl State {
    fn add(&mut self, tasks: Vec<Task>) {
        for task in tasks.into_iter().rev() {
            if task.is_open() {
                self.open.push_back(task);
            } else {
                self.waiting.push(task);
            }
        }
    }
}

impl Queue {
    pub fn new(tasks: Vec<Task>) -> Self {
        let mut state = State::default();
        state.add(tasks);
        Self {
            state: Mutex::new(state),
            changed: Condvar::new(),
        }
    }

    /// Waits for a task. Returns `None` once no task is left or running.
    pub fn take(&self) -> ApiResult<Option<(Task, Turn<'_>)>> {
        let mut state = self.state.lock();
        loop {
            if let Some(failure) = &state.failure {
                return Err(failure.clone());
            }
            if let Some(task) = state.open.pop_front().or_else(|| state.waiting.pop()) {
                state.running += 1;
                return Ok(Some((task, Turn(self))));
            }
            if state.running == 0 {
                return Ok(None);
            }
            self.changed.wait(&mut state);
        }
    }

    /// Ends the read for every split, and returns its first error.
    pub fn fail(&self, error: ApiError) -> ApiError {
        let first = self.state.lock().failure.get_or_insert(error).clone();
        self.changed.notify_all();
        first
    }
}

/// Held while a task runs, since it may yet add more.
pub(super) struct Turn<'a>(&'a Queue);

impl Turn<'_> {
    pub fn finish(self, outcome: ApiResult<Step>) -> ApiResult<Option<Block>> {
        let step = outcome.map_err(|error| self.0.fail(error))?;
        self.0.state.lock().add(step.next);
        Ok(step.block)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        // The other splits must not take a lost task for a finished one.
        if std::thread::panicking() {
            self.0
                .fail(Error::failed("a reading thread crashed").into());
        }
        self.0.state.lock().running -= 1;
        self.0.changed.notify_all();
    }
}
