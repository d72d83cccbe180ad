//! Exactly once over gRPC, through restarts, reloads and power losses.

use std::collections::BTreeSet;

use howdah_agent::{Agent, Disk};
use howdah_sim::bigquery::{Effect, Fault, Route};

use super::*;

/// Leaves an agent whose 30 events are in doubt, and of which the first 20 are stored.
fn in_doubt(rig: &Rig) -> Agent {
    rig.sim.fail(
        Fault::on(Route::Append, Effect::DropReply)
            .every(2)
            .times(1),
    );
    rig.sim
        .fail(Fault::on(Route::Finalize, Effect::Unavailable));
    let agent = rig.start("");
    put(&agent, numbered(0..30));
    wait_for_problem(&agent, "settling the last append");
    assert!(rig.numbers("t").into_iter().eq(0..20));
    agent
}

#[test]
fn a_doubt_is_settled_before_anything_else_is_sent() {
    let rig = Rig::new("grpc");
    drop(in_doubt(&rig));
    let agent = rig.start("k1.batchSize = 7");
    put(&agent, numbered(30..40));
    wait_for_problem(&agent, "settling the last append");
    assert_eq!(rig.numbers("t").len(), 20);
    rig.sim.clear_faults();
    wait_until_empty(&agent);
    assert!(rig.numbers("t").into_iter().eq(0..40));
}

#[test]
fn no_other_sink_table_or_transport_repeats_what_is_in_doubt() {
    let rig = Rig::new("grpc");
    let mut agent = in_doubt(&rig);
    rig.sim.create("p.d.u", "n:INTEGER").unwrap();
    agent.reload(plan(&rig.lines("k2.type = null"))).unwrap();
    put(&agent, numbered(30..40));
    wait_until(|| agent.monitor().value("SINK.k2", "EventDrainSuccessCount") == 10);
    agent
        .reload(plan(&rig.lines("k1.tableId = u\nk1.transport = insertAll")))
        .unwrap();
    rig.sim.clear_faults();
    wait_until_empty(&agent);
    assert!(
        [rig.numbers("t"), rig.numbers("u")]
            .concat()
            .into_iter()
            .eq(0..30)
    );
}

#[test]
fn after_the_stream_has_expired_the_events_are_sent_again_and_counted() {
    let rig = Rig::new("grpc");
    let agent = in_doubt(&rig);
    rig.control("expire_streams");
    rig.sim.clear_faults();
    wait_until_empty(&agent);
    // The first request's answer did arrive.
    let repeated = agent
        .monitor()
        .value("SINK.k1", "EventPossibleDuplicateCount");
    assert!(repeated == 20 || repeated == 30);
    assert_eq!(rig.numbers("t").len() as u64, 20 + repeated);
    assert!(BTreeSet::from_iter(rig.numbers("t")).into_iter().eq(0..30));
}

/// The header `n` of the dead letters, each once.
fn dead_numbers(disk: &SimulatedDisk) -> Vec<u64> {
    let letters = disk.open(Path::new("/srv/data/dead-letters/k1.jsonl"), false);
    let letters = letters
        .and_then(|file| file.read_at(0, 1 << 20))
        .unwrap_or_default();
    let letters = letters
        .split(|byte| *byte == b'\n')
        .flat_map(serde_json::from_slice::<Json>);
    let dead: BTreeSet<u64> = letters
        .flat_map(|it| it["headers"]["n"].as_str()?.parse().ok())
        .collect();
    Vec::from_iter(dead)
}

#[test]
fn an_event_that_has_a_letter_is_not_stored_after_a_kill() {
    let mut outcomes = BTreeSet::new();
    for stop in 0.. {
        let (rig, disk) = (Rig::new("grpc"), SimulatedDisk::default());
        let lines = rig.lines(&simulated_channel());
        let agent = start_on(&disk, &simulated_channel()).unwrap();
        put(
            &agent,
            numbered_with(0..4, |it| (it != 1).then_some(("late", "x"))),
        );
        drop(agent);

        let last = disk.state().changes + stop;
        disk.state().stops_at = Some(last);
        let has_stopped = || disk.state().changes > last;
        if let Ok(agent) = start_on(&disk, &lines) {
            wait_until(|| has_stopped() || agent.channel("c1").unwrap().is_empty());
        }
        if !has_stopped() {
            break;
        }

        rig.sim.create("p.d.t", "late:STRING").unwrap();
        let disk = disk.after_kill();
        let agent = start_on(&disk, &lines).unwrap();
        wait_until_empty(&agent);
        let mut found = [rig.numbers("t"), dead_numbers(&disk)].concat();
        found.sort_unstable();
        assert_eq!(found, [0, 1, 2, 3], "killed at change {stop}");
        outcomes.insert(dead_numbers(&disk));
    }
    assert_eq!(Vec::from_iter(outcomes), [vec![], vec![0, 2, 3]]);
}

/// Cuts the power at the disk's `stop`th change, while the sink stores some events, sets some aside
/// and gives up others. Then it lets a second agent finish. Returns whether each event that was
/// accepted is in exactly one place, or `None` if the work ended before the power did.
fn survives_power_loss(stop: usize, lies_about: Option<&'static str>) -> Option<bool> {
    let rig = Rig::new("grpc");
    let lines = rig.lines(&format!(
        "{ROUTED}\n{}k1.batchSize = 2",
        simulated_channel()
    ));
    let start = |disk: &SimulatedDisk| start_on(disk, &lines);
    let disk = SimulatedDisk::default();
    disk.state().lies_about = lies_about;
    let (agent, mut accepted) = (start(&disk).unwrap(), 0);
    let changes = disk.state().changes;
    disk.state().stops_at = Some(changes + stop);
    let has_stopped = || disk.state().changes > changes + stop;
    rig.sim
        .fail(Fault::on(Route::Append, Effect::DropReply).every(4));
    for round in 1..=2 {
        let table = |number: u64| {
            Some((
                "table",
                ["t", "odd", "t", "t", "no/table", "t"][number as usize % 6],
            ))
        };
        if agent
            .channel("c1")
            .unwrap()
            .put(numbered_with(accepted..accepted + 6, table))
            .is_ok()
        {
            accepted += 6;
        }
        let reader = agent.channel("c1").unwrap().reader("k1");
        wait_until(|| has_stopped() || reader.backlog(howdah_agent::Queue::MAIN) == 0);
        if round == 1 {
            rig.sim.create("p.d.odd", "n:INTEGER").unwrap();
        }
    }
    wait_until(|| has_stopped() || agent.channel("c1").unwrap().is_empty());
    drop(agent);
    if !has_stopped() {
        return None;
    }

    let mut random = fastrand::Rng::with_seed(stop as u64);
    let disk = disk.after_power_loss(|| lies_about.is_none() && random.bool());
    rig.sim.clear_faults();
    let Ok(agent) = start(&disk) else {
        return Some(false);
    };
    wait_until(|| {
        agent.channel("c1").unwrap().is_empty()
            || agent.monitor().value("SINK.k1", "ChannelReadFail") > 0
    });
    let mut found = [rig.numbers("t"), rig.numbers("odd"), dead_numbers(&disk)].concat();
    found.sort_unstable();
    Some(found.len() as u64 >= accepted && found.iter().copied().eq(0..found.len() as u64))
}

#[test]
fn whenever_the_power_goes_each_event_lands_once() {
    let outcomes: Vec<_> = (0..)
        .map_while(|stop| survives_power_loss(stop, None))
        .collect();
    assert!(
        outcomes.len() > 20 && outcomes.iter().all(|it| *it),
        "{outcomes:?}"
    );
}

#[test]
fn that_simulation_notices_a_missing_sync() {
    for skipped in ["ledger", "k1.jsonl", "folder /srv/data/dead-letters."] {
        let mut outcomes = (0..)
            .step_by(6)
            .map_while(|stop| survives_power_loss(stop, Some(skipped)));
        assert!(outcomes.any(|survived| !survived), "{skipped}");
    }
}
