//! An agent as a process: signals, watching its files, and serving metrics.

use std::{path::PathBuf, time::Duration};

use howdah_core::Result;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    Agent, Environment, Plan, Properties, Registry, Variables, metrics::MetricsServer, net,
};

/// What `howdah agent` does, for programs that bring components of their own.
#[derive(Clone)]
pub struct Daemon {
    pub name: String,
    pub files: Vec<PathBuf>,
    pub variables: Variables,
    /// How often to look for a changed configuration, if at all. SIGHUP reloads in any case.
    pub poll: Option<Duration>,
    pub registry: Registry,
}

impl Daemon {
    pub fn plan(&self) -> Result<Plan> {
        let properties = Properties::load(&self.files, &self.variables)?;
        Ok(Plan::new(&properties, &self.name, &self.registry))
    }

    /// Runs until SIGTERM or SIGINT.
    pub fn run(&self, environment: Environment) -> Result<()> {
        // Each connection and open file takes a descriptor, and the usual soft limit is 1,024.
        let maximum = getrlimit(Resource::Nofile).maximum;
        let _ = setrlimit(
            Resource::Nofile,
            Rlimit {
                current: maximum,
                maximum,
            },
        );

        let runtime = net::runtime()?;
        let listen = |kind| runtime.block_on(async { signal(kind) });
        let mut terminate = listen(SignalKind::terminate())?;
        let mut interrupt = listen(SignalKind::interrupt())?;
        let mut hangup = listen(SignalKind::hangup())?;

        let plan = self.plan()?;
        plan.require_valid()?;
        let metrics = MetricsServer::bind(&self.variables.system, &environment.log)?;
        let mut seen = Some(plan.properties.clone());
        let mut agent = Agent::start(plan, environment)?;
        let _metrics = metrics.map(|server| server.serve(&agent)).transpose()?;
        loop {
            let wake = runtime.block_on(async {
                tokio::select! {
                    _ = terminate.recv() => Wake::Stop,
                    _ = interrupt.recv() => Wake::Stop,
                    _ = hangup.recv() => Wake::Reload,
                    () = tokio::time::sleep(self.poll.unwrap_or_default()), if self.poll.is_some() => Wake::Look,
                }
            });
            if wake == Wake::Stop {
                return agent.stop();
            }
            match Properties::load(&self.files, &self.variables) {
                Ok(now)
                    if wake == Wake::Look
                        && seen.as_ref().is_some_and(|it| it.says_the_same_as(&now)) => {}
                Ok(now) => {
                    // The agent reports a refusal itself, and goes on as it was.
                    let _ = agent.reload(Plan::new(&now, &self.name, &self.registry));
                    seen = Some(now);
                }
                Err(error) => {
                    agent.refuse_reload(&error);
                    seen = None;
                }
            }
        }
    }
}

#[derive(PartialEq, Eq)]
enum Wake {
    Stop,
    Reload,
    Look,
}
