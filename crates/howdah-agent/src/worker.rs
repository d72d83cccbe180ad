//! A component's thread.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    thread::JoinHandle,
};

use howdah_core::Result;

use crate::{Context, Stop};

/// Dropping it sets the context's stop signal and waits for the thread.
pub(crate) struct Worker {
    stop: Stop,
    thread: Option<JoinHandle<()>>,
}

impl Worker {
    pub fn spawn(context: &Context, work: impl FnOnce() + Send + 'static) -> Result<Self> {
        let probe = context.probe.clone();
        let builder = std::thread::Builder::new().name(context.name().replace('\0', ""));
        let thread = builder.spawn(move || {
            if catch_unwind(AssertUnwindSafe(work)).is_err() {
                probe.set_problem("panic", "stopped by a bug. Restart the agent");
            }
        })?;
        Ok(Self {
            stop: context.stop.clone(),
            thread: Some(thread),
        })
    }

    /// Signals all before waiting for any.
    pub fn stop_all(workers: Vec<Self>) {
        workers.iter().for_each(|worker| worker.stop.set());
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.stop.set();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}
