//! A running agent: starting, reloading and stopping its components in an order that loses nothing.

use std::{collections::BTreeMap, io::Write, net::SocketAddr, sync::Arc, time::Duration};

use howdah_core::{Error, Result, ResultExt};
use howdah_store::Stores;

use crate::{
    Channel, Context, Disk, LocalDisk, Log, Monitor, Outlet, Plan, Probe, Properties, Registry,
    Severity, Stop,
    channel::ChannelSpec,
    config::{GroupPlan, SinkPlan, SourcePlan},
    groups::{self, Member},
    monitor::Role,
    worker::Worker,
};

const TIDY_EVERY: Duration = Duration::from_millis(500);
const SOURCE_RESTART_PAUSE: Duration = Duration::from_secs(2);

/// What an agent runs in.
#[derive(Clone)]
pub struct Environment {
    pub stores: Stores,
    /// Where file channels live.
    pub disk: Arc<dyn Disk>,
    pub log: Log,
    /// How long to wait for sinks that make no progress on a channel that must be emptied.
    pub patience: Duration,
}

impl Default for Environment {
    fn default() -> Self {
        Self {
            stores: Stores::from_env(),
            disk: Arc::new(LocalDisk),
            log: Arc::new(|line| {
                let line = format!("{:.3} {line}\n", jiff::Timestamp::now());
                let _ = std::io::stderr().write_all(line.as_bytes());
            }),
            patience: Duration::from_secs(30),
        }
    }
}

/// Dropping an agent stops it without draining its memory channels.
pub struct Agent {
    // Fields drop in this order, which is the order of a stop.
    sources: BTreeMap<String, RunningSource>,
    groups: Vec<Worker>,
    channels: BTreeMap<String, OpenChannel>,
    environment: Environment,
    monitor: Monitor,
    probe: Probe,
    /// The configuration in force, to go back to if a reload fails.
    origin: (Properties, Registry),
}

struct RunningSource {
    worker: Worker,
    addresses: Vec<SocketAddr>,
    channels: Vec<String>,
    fingerprint: Option<Vec<(String, String)>>,
}

struct OpenChannel {
    _janitor: Worker,
    channel: Channel,
    spec: ChannelSpec,
}

impl Agent {
    pub fn start(plan: Plan, environment: Environment) -> Result<Self> {
        let monitor = Monitor::new(environment.log.clone());
        let mut agent = Self {
            sources: BTreeMap::new(),
            groups: Vec::new(),
            channels: BTreeMap::new(),
            probe: monitor.probe(Role::Agent, &plan.name),
            origin: (plan.properties.clone(), plan.registry.clone()),
            monitor,
            environment,
        };
        agent.review(&plan)?;
        agent.apply(plan)?;
        agent.probe.announce(" started");
        Ok(agent)
    }

    /// Changes to another configuration. Channels keep their events, and unchanged sources their
    /// connections. On an error the old configuration goes on, and the health check fails.
    pub fn reload(&mut self, plan: Plan) -> Result<()> {
        let origin = (plan.properties.clone(), plan.registry.clone());
        let outcome = self.review(&plan).and_then(|()| {
            self.apply(plan).inspect_err(|_| {
                let old = Plan::new(&self.origin.0, self.probe.name(), &self.origin.1);
                if let Err(error) = old.require_valid().and_then(|()| self.apply(old)) {
                    self.probe
                        .set_problem("rollback", format_args!("only partly running: {error}"));
                }
            })
        });
        match &outcome {
            Ok(()) => {
                self.origin = origin;
                self.probe.forget_problems();
                self.probe.announce(" reloaded");
            }
            Err(error) => self.refuse_reload(error),
        }
        outcome
    }

    pub(crate) fn refuse_reload(&self, error: &Error) {
        self.probe.set_problem(
            "reload",
            format_args!("keeping the old configuration: {error}"),
        );
    }

    /// Stops the sources, lets the sinks empty the memory channels, then stops the rest. It is an
    /// error if a memory channel still holds events, since those are lost.
    pub fn stop(mut self) -> Result<()> {
        self.stop_sources(|_, _| true);
        let volatile = self
            .channels
            .iter()
            .filter(|(_, open)| !open.channel.is_durable());
        let volatile: Vec<String> = volatile.map(|(name, _)| name.clone()).collect();
        self.drain(&volatile);
        let synced: Vec<_> = self
            .channels
            .values()
            .map(|open| open.channel.tidy())
            .collect();
        self.probe.announce(" stopped");
        self.require_empty(&volatile).map_err(|error| {
            error.remedy("They are lost. A file channel keeps its events through a stop")
        })?;
        synced.into_iter().collect()
    }

    pub fn monitor(&self) -> &Monitor {
        &self.monitor
    }

    pub fn channel(&self, name: &str) -> Option<Channel> {
        self.channels.get(name).map(|open| open.channel.clone())
    }

    /// Where a source listens, which tells the port if the configuration says 0.
    pub fn address(&self, source: &str) -> Option<SocketAddr> {
        self.sources.get(source)?.addresses.first().copied()
    }

    pub(crate) fn own_context(&self) -> Context {
        self.context(Role::Agent, self.probe.name(), Stop::default())
    }

    fn review(&self, plan: &Plan) -> Result<()> {
        let advice = plan
            .findings()
            .iter()
            .filter(|it| it.severity != Severity::Error);
        advice.for_each(|finding| (self.environment.log)(&finding.to_string()));
        plan.require_valid()
    }

    /// Goes from whatever runs now to `plan`.
    fn apply(&mut self, plan: Plan) -> Result<()> {
        let stays = |name: &String, open: &OpenChannel| {
            plan.channels
                .get(name)
                .is_some_and(|spec| spec.is_same_place(&open.spec))
        };
        let leaving = self
            .channels
            .iter()
            .filter(|(name, open)| !stays(name, open));
        let leaving: Vec<String> = leaving.map(|(name, _)| name.clone()).collect();
        self.stop_sources(|name, running| {
            let new = plan.sources.iter().find(|source| source.name == name);
            let same = new.is_some_and(|it| {
                it.fingerprint.is_some() && it.fingerprint == running.fingerprint
            });
            !same
                || running
                    .channels
                    .iter()
                    .any(|channel| leaving.contains(channel))
        });
        // A folder that comes back under another name brings its events along.
        let returns = |open: &OpenChannel| {
            open.channel.is_durable()
                && plan
                    .channels
                    .values()
                    .any(|it| it.is_same_place(&open.spec))
        };
        let abandoned = leaving
            .iter()
            .filter(|name| !self.channels.get(*name).is_some_and(returns));
        let abandoned: Vec<String> = abandoned.cloned().collect();
        self.drain(&abandoned);
        self.require_empty(&abandoned)?;
        for open in leaving.iter().filter_map(|name| self.channels.remove(name)) {
            open.channel.tidy()?;
        }

        let sinks = || plan.groups.iter().flat_map(|group| &group.sinks);
        self.monitor.retain(|role, name| match role {
            Role::Agent => true,
            Role::Source => plan.sources.iter().any(|source| source.name == name),
            Role::Channel => self.channels.contains_key(name),
            Role::Sink => sinks().any(|sink| sink.name == name),
        });
        for (name, spec) in &plan.channels {
            if !self.channels.contains_key(name) {
                self.channels
                    .insert(name.clone(), self.open_channel(name, spec)?);
            }
            let own = sinks().filter(|sink| sink.channel == *name);
            let own = own
                .map(|sink| (sink.name.clone(), sink.kind.clone()))
                .collect();
            self.require_channel(name)?.configure(spec.limits, &own);
        }
        for group in plan.groups {
            self.groups.push(self.start_group(group)?);
        }
        for source in plan.sources {
            if !self.sources.contains_key(&source.name) {
                self.sources
                    .insert(source.name.clone(), self.start_source(source)?);
            }
        }
        Ok(())
    }

    fn stop_sources(&mut self, which: impl Fn(&str, &RunningSource) -> bool) {
        let stopping = self
            .sources
            .extract_if(.., |name, source| which(name, source));
        Worker::stop_all(stopping.map(|(_, source)| source.worker).collect());
    }

    /// Lets the sinks empty these channels if they can, then stops all sinks.
    fn drain(&mut self, channels: &[String]) {
        for open in channels.iter().filter_map(|name| self.channels.get(name)) {
            open.channel.drain(self.environment.patience);
        }
        Worker::stop_all(std::mem::take(&mut self.groups));
    }

    fn require_empty(&self, channels: &[String]) -> Result<()> {
        let sizes = channels
            .iter()
            .filter_map(|name| Some((name, self.channel(name)?.len())));
        let left = sizes.filter(|(_, size)| *size > 0);
        let left: Vec<_> = left
            .map(|(name, size)| format!("{size} events of channel {name}"))
            .collect();
        match left.is_empty() {
            true => Ok(()),
            false => Err(Error::failed(format!(
                "no sink took the last {}",
                left.join(" and ")
            ))),
        }
    }

    fn open_channel(&self, name: &str, spec: &ChannelSpec) -> Result<OpenChannel> {
        let context = self.context(Role::Channel, name, Stop::default());
        let channel = Channel::open(spec, &self.environment.disk, context.probe.clone())?;
        let (tidied, stop) = (channel.clone(), context.stop.clone());
        let janitor = Worker::spawn(&context, move || {
            while stop.sleep(TIDY_EVERY) {
                // The channel reports its own failure.
                let _ = tidied.tidy();
            }
        })?;
        Ok(OpenChannel {
            _janitor: janitor,
            channel,
            spec: spec.clone(),
        })
    }

    fn start_group(&self, group: GroupPlan) -> Result<Worker> {
        let (stop, mut members) = (Stop::default(), Vec::new());
        for SinkPlan {
            name,
            channel,
            sink,
            ..
        } in group.sinks
        {
            let context = self.context(Role::Sink, &name, stop.clone());
            context.forget_problems();
            let reader = self.require_channel(&channel)?.reader(&name);
            match Member::start(sink, context, reader) {
                Ok(member) => members.push(member),
                Err(error) => {
                    stop.set();
                    members.into_iter().for_each(Member::stop);
                    return Err(error);
                }
            }
        }
        let context = members
            .first()
            .map_or_else(|| self.own_context(), |it| it.context.clone());
        Worker::spawn(&context, move || groups::run(group.policy, members, &stop))
    }

    fn start_source(&self, plan: SourcePlan) -> Result<RunningSource> {
        let (mut source, context) = (
            plan.source,
            self.context(Role::Source, &plan.name, Stop::default()),
        );
        context.forget_problems();
        let addresses = source.start(&context).context(context.label())?;
        for address in &addresses {
            context.announce(format_args!(" listens on {address}"));
        }
        context.stamp("StartTime");
        let channels = plan.channels.iter().map(|name| self.require_channel(name));
        let channels = channels.collect::<Result<_>>()?;
        let outlet = Outlet::new(context.clone(), plan.interceptors, plan.selector, channels);
        let worker = Worker::spawn(&context.clone(), move || {
            while let Err(error) = source.run(&context, &outlet) {
                context.set_problem("source", error);
                if !context.stop.sleep(SOURCE_RESTART_PAUSE) {
                    break;
                }
                context.clear_problem("source");
            }
            context.stamp("StopTime");
        })?;
        Ok(RunningSource {
            worker,
            addresses,
            channels: plan.channels,
            fingerprint: plan.fingerprint,
        })
    }

    fn require_channel(&self, name: &str) -> Result<Channel> {
        self.channel(name)
            .ok_or_else(|| Error::usage(format!("there is no channel {name}")))
    }

    fn context(&self, role: Role, name: &str, stop: Stop) -> Context {
        Context {
            stores: self.environment.stores.clone(),
            disk: self.environment.disk.clone(),
            stop,
            probe: self.monitor.probe(role, name),
        }
    }
}
