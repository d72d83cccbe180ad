//! Counters, problems and the log, by component.

use std::{
    collections::BTreeMap,
    fmt::{Display, Write},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use serde_json::{Map, Value};

/// Where log lines go.
pub type Log = Arc<dyn Fn(&str) + Send + Sync>;

/// The kinds of component, as Flume's metrics spell them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    Agent,
    Source,
    Channel,
    Sink,
}

impl Role {
    fn noun(self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::Source => "source",
            Self::Channel => "channel",
            Self::Sink => "sink",
        }
    }

    /// Dashboards expect these from the start, even while they are zero.
    fn standard_counters(self) -> &'static str {
        match self {
            Self::Agent => "",
            Self::Source => {
                "EventReceivedCount EventAcceptedCount AppendReceivedCount AppendAcceptedCount \
                 AppendBatchReceivedCount AppendBatchAcceptedCount OpenConnectionCount \
                 ChannelWriteFail EventReadFail GenericProcessingFail StartTime StopTime"
            }
            Self::Channel => {
                "ChannelSize ChannelCapacity EventPutAttemptCount EventPutSuccessCount \
                 EventTakeAttemptCount EventTakeSuccessCount StartTime StopTime"
            }
            Self::Sink => {
                "EventDrainAttemptCount EventDrainSuccessCount BatchCompleteCount \
                 BatchUnderflowCount BatchEmptyCount ConnectionCreatedCount ConnectionClosedCount \
                 ConnectionFailedCount EventWriteFail ChannelReadFail StartTime StopTime"
            }
        }
    }
}

/// One number in the metrics. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Counter(Arc<AtomicU64>);

impl Counter {
    /// Returns the new value.
    pub fn add(&self, amount: u64) -> u64 {
        self.0.fetch_add(amount, Relaxed) + amount
    }

    pub fn subtract(&self, amount: u64) {
        self.0.fetch_sub(amount, Relaxed);
    }

    pub fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// One component's counters, problems and log. Clones share them.
#[derive(Clone)]
pub struct Probe(Arc<Readings>);

struct Readings {
    role: Role,
    name: String,
    log: Log,
    counters: Mutex<BTreeMap<String, Counter>>,
    problems: Mutex<BTreeMap<String, String>>,
}

impl Probe {
    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn log(&self, message: impl Display) {
        self.announce(format_args!(": {message}"));
    }

    /// Logs a sentence whose subject is the component; `predicate` brings its own separator.
    pub(crate) fn announce(&self, predicate: impl Display) {
        // Text from events may hold line breaks, with which it could pass for a line of ours.
        let line = format!("{}{predicate}", self.label()).replace(char::is_control, " ");
        (self.0.log)(&line);
    }

    /// A name that ends in `Count` or `Fail` is for a total, and any other for a level.
    pub fn counter(&self, name: &str) -> Counter {
        let mut counters = self.0.counters.lock();
        match counters.get(name) {
            Some(counter) => counter.clone(),
            None => counters.entry(name.to_owned()).or_default().clone(),
        }
    }

    /// Fails the health check until the topic is cleared.
    pub fn set_problem(&self, topic: &str, message: impl Display) {
        let message = message.to_string();
        let before = (self.0.problems.lock()).insert(topic.to_owned(), message.clone());
        if before.as_ref() != Some(&message) {
            self.log(message);
        }
    }

    pub fn clear_problem(&self, topic: &str) {
        if self.0.problems.lock().remove(topic).is_some() {
            self.log(format_args!("recovered ({topic})"));
        }
    }

    pub(crate) fn label(&self) -> String {
        format!("{} {}", self.0.role.noun(), self.0.name)
    }

    pub(crate) fn stamp(&self, counter: &str) {
        let now = jiff::Timestamp::now().as_millisecond();
        self.counter(counter).set(now.unsigned_abs());
    }

    pub(crate) fn forget_problems(&self) {
        self.0.problems.lock().clear();
    }

    fn values(&self) -> BTreeMap<String, u64> {
        let counters = self.0.counters.lock();
        let values = counters.iter().map(|(name, it)| (name.clone(), it.get()));
        values.collect()
    }

    fn flume_type(&self) -> String {
        self.0.role.noun().to_uppercase()
    }

    fn flume_name(&self) -> String {
        format!("{}.{}", self.flume_type(), self.0.name)
    }
}

/// The state of a whole agent. Clones share it, and it lasts through reloads.
#[derive(Clone)]
pub struct Monitor {
    log: Log,
    probes: Arc<Mutex<BTreeMap<(Role, String), Probe>>>,
}

impl Monitor {
    pub(crate) fn new(log: Log) -> Self {
        Self {
            log,
            probes: Arc::default(),
        }
    }

    pub(crate) fn probe(&self, role: Role, name: &str) -> Probe {
        let create = || {
            let standard = role.standard_counters().split_whitespace();
            let counters = standard.map(|name| (name.to_owned(), Counter::default()));
            Probe(Arc::new(Readings {
                role,
                name: name.to_owned(),
                log: self.log.clone(),
                counters: Mutex::new(counters.collect()),
                problems: Mutex::default(),
            }))
        };
        let mut probes = self.probes.lock();
        let probe = probes.entry((role, name.to_owned()));
        probe.or_insert_with(create).clone()
    }

    pub(crate) fn retain(&self, keep: impl Fn(Role, &str) -> bool) {
        self.probes
            .lock()
            .retain(|(role, name), _| keep(*role, name));
    }

    fn probes(&self) -> Vec<Probe> {
        self.probes.lock().values().cloned().collect()
    }

    /// Why the agent is unhealthy; nothing if it is well.
    pub fn problems(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for probe in self.probes() {
            let problems = probe.0.problems.lock();
            lines.extend((problems.values()).map(|text| format!("{}: {text}", probe.label())));
        }
        lines
    }

    /// A counter of a component such as `SINK.k1`; 0 if there is none.
    pub fn value(&self, component: &str, counter: &str) -> u64 {
        let probe = (self.probes().into_iter()).find(|probe| probe.flume_name() == component);
        probe
            .and_then(|probe| probe.values().remove(counter))
            .unwrap_or(0)
    }

    /// The metrics as Flume serves them, where every value is a string.
    pub fn json(&self) -> Value {
        let mut components = Map::new();
        for probe in self.probes() {
            let values = probe.values();
            let mut fields = Map::from_iter([("Type".to_owned(), probe.flume_type().into())]);
            if let Some((size, capacity)) =
                values.get("ChannelSize").zip(values.get("ChannelCapacity"))
            {
                let share = 100.0 * *size as f64 / (*capacity).max(1) as f64;
                fields.insert(
                    "ChannelFillPercentage".to_owned(),
                    format!("{share:?}").into(),
                );
            }
            fields
                .extend((values.into_iter()).map(|(name, value)| (name, value.to_string().into())));
            if probe.0.role != Role::Agent {
                components.insert(probe.flume_name(), fields.into());
            }
        }
        components.into()
    }

    /// The metrics in Prometheus's text format.
    pub fn prometheus(&self) -> String {
        let mut families = BTreeMap::<String, String>::new();
        for probe in self.probes() {
            let noun = probe.0.role.noun();
            let label = (probe.name().replace('\\', "\\\\")).replace('"', "\\\"");
            for (counter, value) in probe.values() {
                let (name, kind) = prometheus_name(noun, &counter);
                let family = families.entry(format!("# TYPE {name} {kind}\n"));
                let _ = writeln!(family.or_default(), "{name}{{{noun}=\"{label}\"}} {value}");
            }
        }
        let healthy = u8::from(self.problems().is_empty());
        let head = format!("# TYPE howdah_healthy gauge\nhowdah_healthy {healthy}\n");
        (families.iter()).fold(head, |text, (kind, samples)| text + kind + samples)
    }
}

/// A sink's `EventDrainSuccessCount` is the counter `howdah_sink_event_drain_success_total`.
fn prometheus_name(noun: &str, counter: &str) -> (String, &'static str) {
    let is_total =
        counter.ends_with("Fail") || counter.ends_with("Count") && counter != "OpenConnectionCount";
    let mut name = format!("howdah_{noun}");
    for letter in counter
        .trim_start_matches("Channel")
        .trim_end_matches("Count")
        .chars()
    {
        if letter.is_ascii_uppercase() {
            name.push('_');
        }
        if letter.is_ascii_alphanumeric() {
            name.push(letter.to_ascii_lowercase());
        }
    }
    if is_total {
        (name + "_total", "counter")
    } else {
        (name, "gauge")
    }
}
