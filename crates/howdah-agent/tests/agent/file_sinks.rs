use std::{collections::BTreeMap, path::Path, sync::Arc};

use howdah_agent::*;
use howdah_faults::{Fault, Flavour, Injector, World, visible_files};
use tempfile::tempdir;

use crate::{simulated_disk::SimulatedDisk, support::*};

fn text_sink(path: &str) -> String {
    format!("k1.type = hdfs\nk1.hdfs.path = {path}\nk1.hdfs.fileType = DataStream\n")
}

/// The text of each file, with the number in its name as `N`, in order.
fn contents(files: BTreeMap<String, Vec<u8>>) -> Vec<(String, String)> {
    let plain = |name: &str| {
        let parts = name.split('.').map(|it| {
            if it.len() == 19 && it.parse::<u64>().is_ok() {
                "N"
            } else {
                it
            }
        });
        parts.collect::<Vec<_>>().join(".")
    };
    files
        .into_iter()
        .map(|(name, it)| (plain(&name), String::from_utf8(it).unwrap()))
        .collect()
}

fn written(path: &str, lines: &str, batches: Vec<Batch>) -> Vec<(String, String)> {
    let folder = tempdir().unwrap();
    let agent = start(&(text_sink(&format!("{}/out/{path}", folder.path().display())) + lines));
    batches.into_iter().for_each(|batch| put(&agent, batch));
    agent.stop().unwrap();
    contents(files(folder.path()))
}

#[test]
fn fills_in_every_escape() {
    let path =
        "%Y-%y-%m-%n-%d-%e-%j/%H-%k-%I-%l-%M-%S-%p/%a %A %b %B %z/%s-%t/%D/%{app}%{none}%%%Q";
    let stamped = event(&[("timestamp", "1709618829007"), ("app", "web")], "x");
    let files = written(
        path,
        "k1.hdfs.timeZone = America/Los_Angeles\nk1.hdfs.filePrefix = %{app}\nk1.hdfs.fileSuffix = .log",
        vec![stamped],
    );
    let expected = "out/2024-24-03-3-04-4-064/22-22-10-10-07-09-PM/Mon Monday Mar March -0800/1709618829-1709618829007/03/04/24/web%/web.N.log";
    assert_eq!(files, [(expected.into(), "x\n".into())]);
}

#[test]
fn rounds_down_in_the_local_zone() {
    for (unit, value, expected) in [
        ("minute", 10, "113000"),
        ("hour", 4, "080000"),
        ("second", 7, "113707"),
    ] {
        let lines = format!(
            "k1.hdfs.round = true\nk1.hdfs.roundUnit = {unit}\nk1.hdfs.roundValue = {value}\nk1.hdfs.timeZone = GMT+05:30"
        );
        let files = written(
            "%H%M%S",
            &lines,
            vec![event(&[("timestamp", "1709618829007")], "")],
        );
        assert_eq!(files[0].0, format!("out/{expected}/FlumeData.N"));
    }
}

#[test]
fn an_event_without_a_time_is_filed_under_the_present() {
    let files = written("%Y", "", vec![batch(["x"])]);
    assert!(files[0].0.starts_with("out/20"), "{files:?}");
}

#[test]
fn a_header_cannot_steer_a_file_out_of_its_folder() {
    let long = "n".repeat(400);
    let values = [
        "..",
        "../..",
        "/../../x",
        ".",
        "a/../../..",
        "file:///x",
        "a\0b\n",
        &long,
        "",
    ];
    for (path, prefix) in [("%{h}", "f"), (".%{h}", "%{h}"), ("%{h}%{h}/..", "%{h}/f")] {
        let events = values.iter().map(|it| event(&[("h", it)], "x")).collect();
        let files = written(path, &format!("k1.hdfs.filePrefix = {prefix}"), events);
        assert_eq!(
            files.iter().map(|it| it.1.lines().count()).sum::<usize>(),
            values.len()
        );
        assert!(
            files.iter().all(|(name, _)| name.starts_with("out/")),
            "{files:?}"
        );
    }
}

#[test]
fn rolls_by_count_by_size_and_by_open_files() {
    let texts = |lines: &str| -> Vec<String> {
        written("", lines, vec![batch(0..5)])
            .into_iter()
            .map(|it| it.1)
            .collect()
    };
    assert_eq!(texts("k1.hdfs.rollCount = 2"), ["0\n1\n", "2\n3\n", "4\n"]);
    assert_eq!(
        texts("k1.hdfs.rollSize = 3\nk1.serializer.appendNewline = false"),
        ["012", "34"]
    );
    let events = ["a", "b", "a"].map(|it| event(&[("h", it)], it)).into();
    assert_eq!(
        written(
            "%{h}",
            "k1.hdfs.maxOpenFiles = 1\nk1.hdfs.batchSize = 1",
            events
        )
        .len(),
        3
    );
}

#[test]
fn a_file_is_marked_while_open_and_closes_by_the_clock() {
    let folder = tempdir().unwrap();
    let sink = text_sink(&folder.path().display().to_string()) + "k1.hdfs.inUsePrefix = _\n";
    let mut agent = start(&sink);
    put(&agent, batch(["x"]));
    wait_until(|| agent.channel("c1").unwrap().is_empty());
    assert_eq!(
        contents(files(folder.path())),
        [("_FlumeData.N.tmp".into(), "x\n".into())]
    );
    for (index, key) in ["rollInterval", "idleTimeout"].iter().enumerate() {
        agent
            .reload(plan(&format!("{sink}k1.hdfs.{key} = 1")))
            .unwrap();
        put(&agent, batch(["x"]));
        wait_until(|| {
            contents(files(folder.path())) == vec![("FlumeData.N".into(), "x\n".into()); index + 2]
        });
    }
}

#[test]
fn file_roll_names_its_files_as_flume_does() {
    let folder = tempdir().unwrap();
    let agent = start(&format!(
        "k1.type = file_roll\nk1.sink.directory = {}\nk1.sink.serializer = header_and_text\n\
         k1.sink.pathManager.prefix = app-\nk1.sink.pathManager.extension = log",
        folder.path().display()
    ));
    put(&agent, event(&[("a", "1"), ("b", "2")], "x"));
    agent.stop().unwrap();
    let [(name, text)] = &contents(files(folder.path()))[..] else {
        panic!()
    };
    assert!(
        name.starts_with("app-1") && name.ends_with("-1.log") && name.len() == 23,
        "{name}"
    );
    assert_eq!(text, "{a=1, b=2} x\n");
}

#[test]
fn an_object_store_gets_its_files_before_the_channel_fills() {
    let world = World::new(&[Flavour::Bucket]);
    let lines = text_sink("mem://a/out")
        + "k1.hdfs.rollCount = 0\nk1.hdfs.rollSize = 0\nk1.hdfs.rollInterval = 0\nc1.capacity = 10\nc1.keep-alive = 30";
    let agent = Agent::start(
        plan(&lines),
        Environment {
            stores: world.context().stores,
            ..environment()
        },
    )
    .unwrap();
    (0..10).for_each(|round| put(&agent, batch(round * 3..round * 3 + 3)));
    agent.stop().unwrap();
    let text: String = contents(visible_files(&world.at("mem://a/out")))
        .into_iter()
        .map(|it| it.1)
        .collect();
    assert_eq!(text.lines().collect::<Vec<_>>(), numbers(0..30));
}

/// Fails the store at every call in every way, and restarts where that kills the agent.
fn lands_exactly_once(flavour: Flavour, fault: Fault) {
    let channel = file_channel(Path::new("/srv"));
    let lines = format!(
        "{channel}{}k1.hdfs.rollCount = 3\nk1.hdfs.batchSize = 4",
        text_sink("mem://a/out/%{h}")
    );
    let on = |disk: &SimulatedDisk, lines: &str, stores| {
        let environment = Environment {
            disk: Arc::new(disk.clone()),
            stores,
            ..environment()
        };
        Agent::start(plan(lines), environment).unwrap()
    };
    let filled = SimulatedDisk::default();
    let agent = on(&filled, &channel, environment().stores);
    (0..8).for_each(|number| {
        put(
            &agent,
            event(&[("h", ["a", "b"][number % 2])], &number.to_string()),
        )
    });
    agent.stop().unwrap();

    for call in 0.. {
        let (world, injector, disk) = (
            World::new(&[flavour]),
            Injector::failing(call, fault),
            filled.after_kill(),
        );
        // Stopping the sink closes its files, so it only has to have taken everything.
        let run = |agent: Agent| {
            let count = |name| agent.monitor().value("CHANNEL.c1", name);
            let channel = agent.channel("c1").unwrap();
            let has_taken_all =
                || count("EventTakeAttemptCount") >= channel.len() + count("EventTakeSuccessCount");
            wait_until(|| has_taken_all() || !agent.monitor().problems().is_empty());
            channel
        };
        run(on(&disk, &lines, world.context_with(&injector).stores));
        if fault == Fault::PowerLoss {
            world.lose_power();
        }
        let channel = run(on(
            &disk.after_power_loss(|| false),
            &lines,
            world.context().stores,
        ));
        let reader = channel.reader("k1");
        assert!(channel.is_empty() && reader.state().is_empty());
        let files = contents(visible_files(&world.at("mem://a/out")));
        let mut landed: Vec<_> = files.iter().flat_map(|it| it.1.lines()).collect();
        landed.sort();
        assert_eq!(
            landed,
            numbers(0..8),
            "{fault:?} at {:?}",
            injector.calls().get(call)
        );
        assert!(
            files.iter().all(|(name, _)| name.ends_with("/FlumeData.N")),
            "{files:?}"
        );
        if !injector.fired() {
            return assert!(call > 5);
        }
    }
}

#[test]
fn each_event_lands_exactly_once_whenever_the_store_fails() {
    let cases = [Flavour::Disk, Flavour::Bucket]
        .into_iter()
        .flat_map(|flavour| Fault::ALL.map(|fault| (flavour, fault)));
    howdah_core::parallel_map(10, cases, |(flavour, fault)| {
        lands_exactly_once(flavour, fault)
    });
}

#[test]
fn the_logger_keeps_an_event_on_one_line() {
    let (environment, log) = logged();
    let agent = Agent::start(plan("k1.type = logger\nk1.maxBytesToLog = 3"), environment).unwrap();
    put(&agent, event(&[("a", "1\n2")], "x\nyz"));
    agent.stop().unwrap();
    assert!(log.lock().contains(&format!(
        "sink k1: Event: {{ headers:{{a=1 2}} body:{:48} x.y }}\n",
        " 78 0A 79"
    )));
}
