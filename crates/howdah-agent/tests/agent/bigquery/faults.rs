//! What BigQuery refuses, and how it fails.

use howdah_agent::BatchBuilder;
use howdah_sim::bigquery::{Effect, Fault, Route};

use super::*;

#[test]
fn a_bad_row_neither_costs_nor_blocks_the_others() {
    on_both(|rig| {
        let agent = rig.start("");
        let flaw = |number| match number % 20 {
            3 => Some(("short", "too long")),
            4 => Some(("unknown", "x")),
            _ => None,
        };
        deliver(&agent, numbered_with(0..100, flaw));
        assert!(
            rig.numbers("t")
                .into_iter()
                .eq((0..100).filter(|it| flaw(*it).is_none()))
        );
        let letters = rig.letters();
        assert_eq!((letters.len(), &letters[0]["table"]), (10, &json!("p.d.t")));
        assert_eq!(
            letters[0]["headers"],
            json!({"n": "3", "short": "too long"})
        );
        assert!(
            letters[0]["reason"]
                .as_str()
                .unwrap()
                .contains("maximum length")
        );
        wait_for_count(&agent, "EventDrainSuccessCount", 90);
        wait_for_count(&agent, "EventDeadLetterCount", 10);
        wait_for_problem(&agent, "over 5% of recent events are dead letters");
        deliver(&agent, numbered(100..200));
        wait_until_well(&agent);
    });
}

#[test]
fn requests_are_bounded_in_bytes_and_split_when_refused() {
    on_both(|rig| {
        rig.sim.create("p.d.t", "text:STRING").unwrap();
        let sized = |numbers: Range<u64>, bytes: usize| {
            let mut batch = BatchBuilder::default();
            numbers.for_each(|it| {
                batch.push([("n", it.to_string()), ("text", "x".repeat(bytes))], "")
            });
            batch.finish()
        };
        let agent = rig.start("k1.maxRequestBytes = 2500");
        deliver(&agent, sized(0..10, 1000));
        assert_eq!(
            rig.sim.count(Route::InsertAll) + rig.sim.count(Route::Append),
            5
        );
        rig.sim
            .control(json!({"op": "limit", "request_bytes": 1500}))
            .unwrap();
        put(&agent, sized(99..100, 2000));
        deliver(&agent, sized(10..20, 1000));
        assert!(rig.numbers("t").into_iter().eq(0..20));
        assert_eq!(rig.letters().len(), 1);
    });
}

#[test]
fn passing_trouble_loses_and_repeats_nothing() {
    on_both(|rig| {
        let agent = rig.start("k1.readTimeoutMs = 2000");
        rig.sim
            .fail(Fault::on(Route::Write, Effect::DropReply).every(7));
        rig.sim
            .fail(Fault::on(Route::Write, Effect::Stall).every(20).times(1));
        rig.sim
            .fail(Fault::on(Route::InsertAll, Effect::RowTimeouts).every(5));
        rig.sim
            .fail(Fault::on(Route::Any, Effect::RateLimit).every(11));
        rig.sim
            .fail(Fault::on(Route::Any, Effect::Unavailable).every(13));
        rig.sim
            .fail(Fault::on(Route::Finalize, Effect::DropReply).every(3));
        for (round, op) in (0..).zip(["expire_tokens", "close_connections"].repeat(2)) {
            deliver(&agent, numbered(round * 100..round * 100 + 100));
            rig.control(op);
        }
        assert!(rig.numbers("t").into_iter().eq(0..400));
        assert!(rig.letters().is_empty());
        wait_for_count(&agent, "EventDrainSuccessCount", 400);
    });
}

#[test]
fn an_outage_a_quota_or_a_denial_holds_the_events_and_fails_the_health_check() {
    on_both(|rig| {
        let agent = rig.start("");
        let troubles = [
            (Route::Any, Effect::Unavailable, "HTTP 503"),
            (Route::Write, Effect::Quota, "Quota exceeded"),
            (Route::Write, Effect::Denied, "BigQuery Data Editor"),
        ];
        for (round, (route, effect, cause)) in (0..).zip(troubles) {
            rig.sim.fail(Fault::on(route, effect));
            put(&agent, numbered(round * 30..round * 30 + 30));
            wait_for_problem(&agent, cause);
            assert_eq!(agent.channel("c1").unwrap().len(), 30);
            rig.sim.clear_faults();
            wait_until_empty(&agent);
            wait_until_well(&agent);
        }
        assert!(rig.numbers("t").into_iter().eq(0..90));
        assert!(rig.letters().is_empty());
    });
}

#[test]
fn a_missing_table_holds_its_events_while_the_others_go_on() {
    on_both(|rig| {
        // What is held is far past the channel's capacity.
        let lines = format!("{ROUTED}\nc1.capacity = 20\nc1.keep-alive = 30");
        let agent = rig.start(&lines);
        (0..10).for_each(|round| put(&agent, alternating(round * 20..round * 20 + 20)));
        wait_for_count(&agent, "EventHeld", 100);
        wait_for_problem(&agent, "holding events for p.d.odd: there is no such table");
        assert_eq!(rig.numbers("t"), every_second(0..200));
        drop(agent);

        let agent = rig.start(&lines);
        rig.sim.create("p.d.odd", "").unwrap();
        wait_for_problem(&agent, "the table has no columns");
        rig.sim.create("p.d.odd", "n:INTEGER").unwrap();
        wait_until_empty(&agent);
        wait_until_well(&agent);
        assert_eq!(rig.numbers("odd"), every_second(1..200));
        assert!(rig.letters().is_empty());
    });
}

#[test]
fn an_event_that_is_set_aside_after_a_lost_reply_still_lands_once() {
    on_both(|rig| {
        rig.sim.create("p.d.odd", "n:INTEGER").unwrap();
        rig.sim
            .fail(Fault::on(Route::Write, Effect::DropReply).table("p.d.odd"));
        rig.sim
            .fail(Fault::on(Route::Finalize, Effect::Unavailable));
        let agent = rig.start(ROUTED);
        put(&agent, alternating(0..60));
        wait_for_problem(&agent, "holding events for p.d.odd");
        put(&agent, alternating(60..120));
        wait_until(|| rig.numbers("t").len() == 60);
        rig.sim.clear_faults();
        wait_until_empty(&agent);
        assert_eq!(rig.numbers("odd"), every_second(1..120));
    });
}

#[test]
fn a_batch_that_runs_out_of_tries_becomes_dead_letters() {
    on_both(|rig| {
        for (round, lines) in (0..).zip(["", ROUTED]) {
            let writes = || rig.sim.count(Route::InsertAll) + rig.sim.count(Route::Append);
            let (agent, before) = (rig.start(&format!("k1.maxTryCount = 4\n{lines}")), writes());
            rig.sim.fail(Fault::on(Route::Write, Effect::Quota));
            let batch = |range| numbered_with(range, |_| (round == 1).then_some(("table", "t")));
            deliver(&agent, batch(0..10));
            assert_eq!(
                (writes() - before, rig.letters().len()),
                (4, 10 * round + 10)
            );
            rig.sim.clear_faults();
            deliver(&agent, batch(10..11));
        }
        let reason = rig.letters()[0]["reason"].to_string();
        assert!(
            reason.contains("no success in 4 tries: Quota exceeded"),
            "{reason}"
        );
        assert_eq!(rig.numbers("t"), [10, 10]);
    });
}

#[test]
fn a_group_turns_to_another_sink_during_an_outage() {
    on_both(|rig| {
        rig.sim.fail(Fault::on(Route::Any, Effect::Unavailable));
        let agent = rig.start("k2.type = null\ng1.sinks = k1 k2\ng1.processor.type = failover\ng1.processor.priority.k1 = 1");
        deliver(&agent, numbered(0..50));
        wait_until(|| agent.monitor().value("SINK.k2", "EventDrainSuccessCount") == 50);
    });
}

#[test]
fn a_memory_channel_drains_at_a_stop_also_what_is_set_aside() {
    on_both(|rig| {
        let agent = rig.start_in_memory(ROUTED);
        put(&agent, alternating(0..100));
        wait_for_count(&agent, "EventHeld", 50);
        rig.sim.create("p.d.odd", "n:INTEGER").unwrap();
        agent.stop().unwrap();
        assert_eq!(
            (rig.numbers("t"), rig.numbers("odd")),
            (every_second(0..100), every_second(1..100))
        );
    });
}

/// More than a round of events for the table `odd`, then 80 for `t`.
fn behind_a_missing_table() -> Batch {
    numbered_with(0..100, |it| {
        Some(("table", if it < 20 { "odd" } else { "t" }))
    })
}

#[track_caller]
fn expect_both_tables_in_turn(rig: &Rig, agent: &Agent) {
    wait_until(|| rig.numbers("t").into_iter().eq(20..100));
    rig.sim.create("p.d.odd", "n:INTEGER").unwrap();
    wait_until_empty(agent);
    assert!(rig.numbers("odd").into_iter().eq(0..20));
}

#[test]
fn a_missing_table_does_not_block_a_full_memory_channel() {
    on_both(|rig| {
        let lines = format!("{ROUTED}\nk1.maxInFlight = 1\nc1.byteCapacity = 1000");
        let agent = rig.start_in_memory(&lines);
        put(&agent, behind_a_missing_table());
        expect_both_tables_in_turn(&rig, &agent);
    });
}

#[test]
fn a_missing_table_does_not_block_a_full_disk() {
    on_both(|rig| {
        let disk = SimulatedDisk::default();
        let agent = start_on(&disk, &simulated_channel()).unwrap();
        put(&agent, behind_a_missing_table());
        drop(agent);

        disk.state().used_space = SimulatedDisk::SIZE - (1 << 20);
        let lines = format!("{ROUTED}\nk1.maxInFlight = 1\n{}", simulated_channel());
        let agent = start_on(&disk, &rig.lines(&lines)).unwrap();
        assert!(agent.channel("c1").unwrap().put(numbered(0..1)).is_err());
        expect_both_tables_in_turn(&rig, &agent);
    });
}

#[test]
fn a_doubt_that_cannot_be_settled_costs_other_events_no_tries() {
    let rig = Rig::new("grpc");
    rig.sim
        .fail(Fault::on(Route::Append, Effect::DropReply).times(1));
    rig.sim
        .fail(Fault::on(Route::Finalize, Effect::Unavailable));
    let agent = rig.start("k1.maxTryCount = 2");
    put(&agent, numbered(0..5));
    wait_for_problem(&agent, "settling the last append");
    put(&agent, numbered(5..10));
    let before = rig.sim.count(Route::Finalize);
    wait_until(|| rig.sim.count(Route::Finalize) > before);
    rig.sim.clear_faults();
    wait_until_empty(&agent);
    assert!(rig.numbers("t").into_iter().eq(0..10));
    assert!(rig.letters().is_empty());
}
