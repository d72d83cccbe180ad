use std::{net::TcpListener, time::Duration};

use howdah_agent::*;
use tempfile::tempdir;

use crate::{
    network::{client, listening},
    support::*,
};

fn impatient(lines: &str) -> Agent {
    let patience = Duration::from_millis(50);
    Agent::start(
        plan(lines),
        Environment {
            patience,
            ..environment()
        },
    )
    .unwrap()
}

#[test]
fn reloads_lose_nothing_and_keep_an_unchanged_sources_connections() {
    let folder = tempdir().unwrap();
    let lines = |round| {
        let sink = format!(
            "k{round}.type = file_roll\nk{round}.sink.directory = {}",
            folder.path().display()
        );
        format!(
            "{}c1.capacity = {}\nc1.keep-alive = 30\n{sink}",
            listening("avro"),
            50 + round
        )
    };
    let mut agent = start(&lines(0));
    let mut client = client(&agent);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            (0..300).for_each(|it| client.append(&[batch(it * 10..it * 10 + 10)]).unwrap())
        });
        (1..6).for_each(|round| agent.reload(plan(&lines(round))).unwrap());
    });
    assert_eq!(agent.monitor().value("CHANNEL.c1", "ChannelCapacity"), 55);
    agent.stop().unwrap();
    let text = String::from_utf8(files(folder.path()).into_values().flatten().collect()).unwrap();
    assert!(text.lines().eq(numbers(0..3000)));
}

#[test]
fn a_reload_that_fails_leaves_the_old_configuration_running() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let old = listening("avro") + "k1.type = manual\n";
    let mut agent = impatient(&old);
    put(&agent, batch(["before"]));
    let folder = tempdir().unwrap();
    for (change, problem) in [
        ("k1.type = nonsense".to_owned(), "has no sink"),
        (
            format!("r1.port = {}", taken.local_addr().unwrap().port()),
            "listening on 127.0.0.1",
        ),
        (file_channel(folder.path()), "no sink took the last"),
    ] {
        assert!(
            agent
                .reload(Plan::new(
                    &properties(&format!("{old}{change}")),
                    "a1",
                    &registry()
                ))
                .is_err()
        );
        wait_for_problem(&agent, problem);
        client(&agent).append(&[batch(["after"])]).unwrap();
    }
    agent.reload(plan(&old)).unwrap();
    assert!(agent.monitor().problems().is_empty());
    assert_eq!(drain(&agent, "c1"), ["before", "after", "after", "after"]);
}

#[test]
fn a_file_channel_keeps_its_events_under_a_new_name() {
    let folder = tempdir().unwrap();
    let mut agent = start(&file_channel(folder.path()));
    put(&agent, batch(["kept"]));
    agent
        .reload(plan(&file_channel(folder.path()).replace("c1.", "c2.")))
        .unwrap();
    assert_eq!(drain(&agent, "c2"), ["kept"]);
}

#[test]
fn a_stop_says_what_a_memory_channel_lost() {
    let agent = impatient("k1.type = manual");
    put(&agent, batch(0..3));
    assert!(
        agent
            .stop()
            .unwrap_err()
            .to_string()
            .contains("3 events of channel c1. They are lost")
    );
}

#[test]
fn reports_flumes_metrics_and_prometheuss() {
    let agent = start(&(listening("avro") + "c1.capacity = 10"));
    client(&agent).append(&[batch(0..5)]).unwrap();
    let json = agent.monitor().json();
    for (component, key, value) in [
        ("CHANNEL.c1", "Type", "CHANNEL"),
        ("CHANNEL.c1", "ChannelSize", "5"),
        ("CHANNEL.c1", "ChannelFillPercentage", "50.0"),
        ("CHANNEL.c1", "EventTakeSuccessCount", "0"),
        ("SOURCE.r1", "EventAcceptedCount", "5"),
        ("SOURCE.r1", "AppendBatchAcceptedCount", "1"),
    ] {
        assert_eq!(json[component][key], value, "{key}");
    }
    let text = agent.monitor().prometheus();
    assert!(text.contains("howdah_healthy 1\n"));
    assert!(
        text.contains("# TYPE howdah_channel_size gauge\nhowdah_channel_size{channel=\"c1\"} 5\n")
    );
    assert!(text.contains("counter\nhowdah_source_event_accepted_total{source=\"r1\"} 5\n"));
}
