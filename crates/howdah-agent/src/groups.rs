//! Running sinks: alone, in turns, or one standing in for another.

use std::{
    cmp::Reverse,
    time::{Duration, Instant},
};

use howdah_core::{Error, Result};

use crate::{Context, Flow, Reader, Settings, Sink, Stop};

const IDLE_WAIT: Duration = Duration::from_millis(100);
const TICK: Duration = Duration::from_millis(200);
const FIRST_PENALTY: Duration = Duration::from_millis(250);
/// The longest wait when no other sink can take over.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Policy {
    order: Order,
    longest_penalty: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Order {
    ByPriority,
    RoundRobin,
    Random,
}

impl Policy {
    pub fn alone() -> Self {
        Self {
            order: Order::ByPriority,
            longest_penalty: LONGEST_PAUSE,
        }
    }

    /// Reads a group's `processor`, and sorts `sinks` into the order in which to try them.
    pub fn configure(settings: &Settings, sinks: &mut [String]) -> Self {
        let kinds = [
            ("default", None),
            ("failover", Some(true)),
            ("load_balance", Some(false)),
            ("org.apache.flume.sink.DefaultSinkProcessor", None),
            ("org.apache.flume.sink.FailoverSinkProcessor", Some(true)),
            (
                "org.apache.flume.sink.LoadBalancingSinkProcessor",
                Some(false),
            ),
        ];
        match settings.choice("type", None, &kinds) {
            Some(true) => {
                let priorities = settings.under("priority");
                sinks.iter().for_each(|sink| priorities.ignore(&[sink]));
                sinks.sort_by_cached_key(|sink| Reverse(priorities.number(sink, -1i64)));
                Self {
                    order: Order::ByPriority,
                    longest_penalty: settings.millis("maxpenalty", 30_000),
                }
            }
            Some(false) => {
                let orders = [
                    ("round_robin", Order::RoundRobin),
                    ("random", Order::Random),
                ];
                let longest = settings.millis("selector.maxTimeOut", 30_000);
                Self {
                    order: settings.choice("selector", Order::RoundRobin, &orders),
                    // Without any penalty, a dead sink would cost a timeout on each of its turns.
                    longest_penalty: if settings.flag("backoff", false) {
                        longest
                    } else {
                        LONGEST_PAUSE
                    },
                }
            }
            None => {
                if sinks.len() > 1 {
                    settings.reject("type", "must be failover or load_balance for several sinks");
                }
                Self::alone()
            }
        }
    }
}

/// A started sink.
pub(crate) struct Member {
    sink: Box<dyn Sink>,
    pub context: Context,
    reader: Reader,
    failures: u32,
    failed_at: Instant,
}

impl Member {
    pub fn start(mut sink: Box<dyn Sink>, context: Context, reader: Reader) -> Result<Self> {
        sink.start(&context, &reader)
            .map_err(|error| error.context(context.label()))?;
        context.stamp("StartTime");
        context.announce(format_args!(
            " delivers {}",
            sink.guarantee(reader.is_durable())
        ));
        Ok(Self {
            sink,
            context,
            reader,
            failures: 0,
            failed_at: Instant::now(),
        })
    }

    fn is_resting(&self, longest: Duration) -> bool {
        let penalty = |failures: u32| FIRST_PENALTY.saturating_mul(1 << failures.min(20));
        (self.failures.checked_sub(1))
            .is_some_and(|it| self.failed_at.elapsed() < penalty(it).min(longest))
    }

    fn fail(&mut self, error: &Error) {
        self.context.counter("EventWriteFail").add(1);
        self.context.set_problem("delivery", error);
        (self.failures, self.failed_at) = (self.failures.saturating_add(1), Instant::now());
    }

    /// `None` after a failure.
    fn process(&mut self) -> Option<Flow> {
        let flow = self.sink.process(&self.context, &self.reader);
        let flow = flow.inspect_err(|error| self.fail(error)).ok()?;
        if flow == Flow::Busy && std::mem::take(&mut self.failures) > 0 {
            self.context.clear_problem("delivery");
        }
        Some(flow)
    }

    /// Lets the sink go on with its own events, out of turn. Returns whether it was busy.
    fn process_own(&mut self) -> bool {
        let flow = self.sink.process_own(&self.context, &self.reader);
        let is_busy = flow.inspect_err(|error| self.fail(error)) == Ok(Flow::Busy);
        if is_busy {
            self.excuse();
        }
        is_busy
    }

    /// Takes the last failure out of the health check, unless events still wait for this sink.
    fn excuse(&self) {
        if self.failures > 0 && !self.reader.owns_events() {
            self.context.clear_problem("delivery");
        }
    }

    pub fn stop(mut self) {
        if let Err(error) = self.sink.stop(&self.context, &self.reader) {
            self.context.log(format_args!("while stopping: {error}"));
        }
        self.context.stamp("StopTime");
    }
}

pub(crate) fn run(policy: Policy, mut members: Vec<Member>, stop: &Stop) {
    let (mut turn, mut ticked) = (0, Instant::now());
    while !stop.is_set() && !members.is_empty() {
        let count = members.len();
        let first = match policy.order {
            Order::ByPriority => 0,
            Order::RoundRobin => turn,
            Order::Random => fastrand::usize(..count),
        };
        let mut longest = policy.longest_penalty;
        if members.iter().all(|member| member.failures > 0) {
            longest = longest.min(LONGEST_PAUSE);
        }
        let served = (first..first + count)
            .map(|it| it % count)
            .find_map(|index| {
                let member = Some(&mut members[index]).filter(|it| !it.is_resting(longest))?;
                Some((index, member.process()?))
            });
        let serving = served.map(|(index, _)| index);
        let mut others_are_busy = false;
        for (index, member) in members.iter_mut().enumerate() {
            if serving != Some(index) && !member.is_resting(longest) {
                others_are_busy |= member.process_own();
            }
        }
        match served {
            Some((index, Flow::Busy)) => turn = index + 1,
            Some((index, Flow::Idle)) => {
                let member = &members[index];
                // Sinks of different channels must not wait for each other's events.
                if members
                    .iter()
                    .any(|other| other.reader.id() != member.reader.id())
                {
                    turn = index + 1;
                }
                if !others_are_busy {
                    member.reader.channel.wait(IDLE_WAIT);
                }
            }
            None => drop(stop.sleep(IDLE_WAIT / 2)),
        }
        if ticked.elapsed() >= TICK {
            let awake = members.iter_mut().enumerate();
            for (index, member) in awake.filter(|(_, it)| !it.is_resting(longest)) {
                // Such a sink gets no turn in which to show that it has recovered.
                let is_spare =
                    policy.order == Order::ByPriority && serving.is_some_and(|it| it < index);
                match member.sink.tick(&member.context, &member.reader) {
                    Err(error) => member.fail(&error),
                    Ok(()) if is_spare => member.excuse(),
                    Ok(()) => {}
                }
            }
            ticked = Instant::now();
        }
    }
    members.into_iter().for_each(Member::stop);
}
