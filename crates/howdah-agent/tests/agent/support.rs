//! Starting agents from a few lines, and looking at what is in their channels.

use std::{
    collections::BTreeMap,
    fs,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use howdah_agent::*;
use howdah_core::Result;
use howdah_store::{HadoopConf, Stores};
use parking_lot::Mutex;

/// A sink that does nothing, so that the test can use its reader.
struct Manual;

impl Sink for Manual {
    fn process(&mut self, context: &Context, _: &Reader) -> Result<Flow> {
        context.stop.sleep(Duration::from_millis(100));
        Ok(Flow::Busy)
    }
}

pub fn registry() -> Registry {
    let mut registry = Registry::default();
    registry.sink(&["manual"], |_| Ok(Box::new(Manual)));
    registry
}

/// Keys that start with `r1.`, `c1.`, `k1.` or `g1.` (or another digit) go to that source, channel,
/// sink or group of the agent `a1`. Unless the lines say otherwise, `c1` is a roomy memory channel
/// and everything is connected to it.
pub fn properties(lines: &str) -> Properties {
    let mut text = "a1.channels.c1.type = memory\na1.channels.c1.capacity = 100000\n\
                    a1.channels.c1.transactionCapacity = 10000\na1.channels.c1.keep-alive = 0\n"
        .to_owned();
    let mut lists = BTreeMap::from([("channels", vec!["c1"])]);
    for line in lines.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let name = &line[..2];
        let (section, link) = match &name[..1] {
            "r" => ("sources", Some("channels")),
            "k" => ("sinks", Some("channel")),
            "g" => ("sinkgroups", None),
            _ => ("channels", None),
        };
        let list = lists.entry(section).or_default();
        if !list.contains(&name) {
            list.push(name);
            text.extend(link.map(|key| format!("a1.{section}.{name}.{key} = c1\n")));
        }
        text += &format!("a1.{section}.{line}\n");
    }
    text.extend(
        lists
            .iter()
            .map(|(section, names)| format!("a1.{section} = {}\n", names.join(" "))),
    );
    let variables = Variables {
        system: [("user.timezone".to_owned(), "UTC".to_owned())].into(),
        ..Variables::default()
    };
    Properties::parse("test.conf", &text, &variables).unwrap()
}

pub fn plan(lines: &str) -> Plan {
    let plan = Plan::new(&properties(lines), "a1", &registry());
    assert!(
        plan.findings()
            .iter()
            .all(|it| it.severity == Severity::Note),
        "{:#?}",
        plan.findings()
    );
    plan
}

pub fn environment() -> Environment {
    Environment {
        stores: Stores::with_conf(HadoopConf::default()),
        log: Arc::new(|_| {}),
        ..Environment::default()
    }
}

/// An environment, and what has been logged in it.
pub fn logged() -> (Environment, Arc<Mutex<String>>) {
    let log = Arc::new(Mutex::new(String::new()));
    let lines = log.clone();
    let environment = Environment {
        log: Arc::new(move |line| *lines.lock() += &format!("{line}\n")),
        ..environment()
    };
    (environment, log)
}

pub fn start(lines: &str) -> Agent {
    Agent::start(plan(lines), environment()).unwrap()
}

pub fn file_channel(folder: &Path) -> String {
    let folder = folder.display();
    format!(
        "c1.type = file\nc1.dataDirs = {folder}/data\nc1.checkpointDir = {folder}/checkpoint\nc1.minimumRequiredSpace = 1\n"
    )
}

pub fn batch<T: ToString>(bodies: impl IntoIterator<Item = T>) -> Batch {
    let mut batch = BatchBuilder::default();
    bodies
        .into_iter()
        .for_each(|body| batch.push_body(body.to_string()));
    batch.finish()
}

pub fn event(headers: &[(&str, &str)], body: &str) -> Batch {
    let mut batch = BatchBuilder::default();
    batch.push(headers.iter().copied(), body);
    batch.finish()
}

pub fn put(agent: &Agent, batch: Batch) {
    agent.channel("c1").unwrap().put(batch).unwrap();
}

/// Each event as `name=value name=value|body`, or as its body alone if it has no headers.
pub fn describe(taken: &Taken) -> Vec<String> {
    let text = |event: Event<'_>| {
        let mut headers: Vec<_> = event
            .headers()
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        headers.sort();
        let bar = if headers.is_empty() { "" } else { "|" };
        format!(
            "{}{bar}{}",
            headers.join(" "),
            String::from_utf8_lossy(event.body())
        )
    };
    taken.events().map(text).collect()
}

/// Takes and acknowledges what a channel has now.
pub fn drain(agent: &Agent, channel: &str) -> Vec<String> {
    let (reader, mut events) = (agent.channel(channel).unwrap().reader("test"), Vec::new());
    while let Some(taken) = reader.take(1000, 1 << 20).unwrap() {
        events.extend(describe(&taken));
        reader.ack(taken.span).unwrap();
    }
    events
}

/// Waits for `count` events in `c1`, and takes what is there.
#[track_caller]
pub fn receive(agent: &Agent, count: u64) -> Vec<String> {
    wait_until(|| agent.channel("c1").unwrap().len() >= count);
    drain(agent, "c1")
}

#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(
            started.elapsed() < Duration::from_secs(40),
            "waited in vain"
        );
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[track_caller]
pub fn wait_for_problem(agent: &Agent, text: &str) {
    wait_until(|| {
        agent
            .monitor()
            .problems()
            .iter()
            .any(|it| it.contains(text))
    });
}

pub fn numbers(range: std::ops::Range<usize>) -> Vec<String> {
    range.map(|number| number.to_string()).collect()
}

/// Every file below `folder`, by relative path.
pub fn files(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name().into_string().unwrap();
        if entry.path().is_dir() {
            found.extend(
                files(&entry.path())
                    .into_iter()
                    .map(|(path, it)| (format!("{name}/{path}"), it)),
            );
        } else if let Ok(content) = fs::read(entry.path()) {
            found.insert(name, content);
        }
    }
    found
}
