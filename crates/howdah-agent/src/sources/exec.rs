//! The `exec` source: the lines that a command prints.

use std::{
    net::SocketAddr,
    os::{fd::AsFd, unix::process::CommandExt},
    process::{Child, ChildStdout, Command, ExitStatus, Stdio},
    time::{Duration, Instant},
};

use howdah_core::{Error, Result, ResultExt};
use rustix::process::{Pid, Signal, kill_process_group};

use super::lines::{Lines, MAX_LINE_BYTES};
use crate::{
    BatchBuilder, Context, Outlet, Settings, Source,
    net::{POLL, wait_readable},
};

/// How long a command has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);

struct Exec {
    program: String,
    arguments: Vec<String>,
    restart_after: Option<Duration>,
    shows_errors: bool,
    batch_size: usize,
}

pub(super) fn configure(settings: &Settings) -> Box<dyn Source> {
    // Lines are handed over as they come and as they are, so these two have nothing to tune.
    settings.ignore(&["batchTimeout", "charset"]);
    let command = settings.required("command");
    let mut words: Vec<String> = match settings.text("shell") {
        Some(shell) => shell
            .split_whitespace()
            .chain([&*command])
            .map(Into::into)
            .collect(),
        None => command.split_whitespace().map(Into::into).collect(),
    };
    let throttle = settings.millis("restartThrottle", 10_000);
    Box::new(Exec {
        arguments: words.split_off(words.len().min(1)),
        program: words.pop().unwrap_or_default(),
        restart_after: settings.flag("restart", false).then_some(throttle),
        shows_errors: settings.flag("logStdErr", false),
        batch_size: settings.batch_size("batchSize", 1000),
    })
}

impl Source for Exec {
    fn start(&mut self, _: &Context) -> Result<Vec<SocketAddr>> {
        Ok(Vec::new())
    }

    fn run(&mut self, context: &Context, outlet: &Outlet) -> Result<()> {
        loop {
            // Only the program is named, since arguments may hold secrets.
            match self.execute(context, outlet) {
                Ok(_) if context.stop.is_set() => {}
                Ok(status) if status.success() => {
                    context.log(format_args!("{} ended", self.program))
                }
                Ok(status) => context.set_problem(
                    "command",
                    format_args!("{} failed with {status}", self.program),
                ),
                Err(error) => context.set_problem("command", error),
            }
            if !self
                .restart_after
                .is_some_and(|pause| context.stop.sleep(pause))
            {
                return Ok(());
            }
            context.clear_problem("command");
        }
    }
}

impl Exec {
    fn execute(&self, context: &Context, outlet: &Outlet) -> Result<ExitStatus> {
        let mut command = Command::new(&self.program);
        command
            .args(&self.arguments)
            .stdin(Stdio::null())
            .stdout(Stdio::piped());
        command.stderr(if self.shows_errors {
            Stdio::inherit()
        } else {
            Stdio::null()
        });
        // In a group of its own, so that a stop reaches all of a shell's pipeline.
        let mut child = command.process_group(0).spawn().context(&self.program)?;
        let output = child
            .stdout
            .take()
            .ok_or_else(|| Error::failed("the command has no output"))?;
        let mut pumped = self.pump(output, &child, context, outlet);
        while pumped.is_ok() && !context.stop.is_set() {
            match child.try_wait() {
                Ok(Some(status)) => return Ok(status),
                Ok(None) => drop(context.stop.sleep(POLL / 10)),
                Err(error) => pumped = Err(error.into()),
            }
        }
        signal(&child, Signal::KILL);
        let status = child.wait()?;
        pumped.map(|()| status)
    }

    fn pump(
        &self,
        mut output: ChildStdout,
        child: &Child,
        context: &Context,
        outlet: &Outlet,
    ) -> Result<()> {
        let (mut lines, mut batch) = (Lines::new(MAX_LINE_BYTES), BatchBuilder::default());
        let (mut ended, mut terminated) = (false, None);
        while !ended {
            if context.stop.is_set() && terminated.is_none() {
                signal(child, Signal::TERM);
                terminated = Some(Instant::now());
            }
            ended = terminated.is_some_and(|it| it.elapsed() > GRACE)
                || wait_readable(&[output.as_fd()], POLL) && !lines.fill(&mut output)?;
            while let Some(line) = lines.next(ended) {
                line.report_cut(context, &self.program);
                batch.push_body(line.text);
                if batch.len() == self.batch_size {
                    outlet.put_patiently(batch.finish())?;
                }
            }
            outlet.put_patiently(batch.finish())?;
        }
        Ok(())
    }
}

/// The child is not yet reaped, so its id cannot be another's. It may have ended, which is fine.
fn signal(child: &Child, signal: Signal) {
    let _ = kill_process_group(Pid::from_child(child), signal);
}
