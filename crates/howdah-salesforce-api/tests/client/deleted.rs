use howdah_salesforce_api::*;
use howdah_sim::salesforce::{Effect, Fault, Route, Sim};
use jiff::Timestamp;

use crate::support::*;

/// Twenty seconds past a minute.
const START: i64 = 1_800_000_020;
const DAY: i64 = 86_400;

fn frozen_sim() -> (Sim, Vec<String>) {
    let sim = sim_with(0);
    sim.org().set_time(START);
    let mut ids = sim.org().generate(THING, 12).unwrap();
    ids.sort();
    (sim, ids)
}

fn deleted_since(sim: &Sim, start: i64) -> (Vec<String>, DeleteLog) {
    let client = login(sim);
    let start = Timestamp::from_second(start).unwrap();
    let mut ids = Vec::new();
    let log = client.deleted(THING, start, client.server_time(), |deletion| {
        ids.push(deletion.id)
    });
    ids.sort();
    (ids, log.unwrap())
}

#[test]
fn lists_hard_deletes_up_to_the_current_second_in_one_call() {
    let (sim, ids) = frozen_sim();
    sim.org().delete(THING, &ids[0]).unwrap();
    sim.org().hard_delete(THING, &ids[1], true).unwrap();
    let (found, log) = deleted_since(&sim, START);
    assert_eq!((&found[..], log.complete), (&ids[..2], true));
    assert_eq!(sim.api_calls(), 1);
}

#[test]
fn is_covered_only_up_to_an_open_transaction() {
    let (sim, _) = frozen_sim();
    let _open = sim.org().begin();
    sim.org().advance(3600);
    let (_, log) = deleted_since(&sim, START);
    assert_eq!(log.latest_covered.unwrap().as_second(), START - 20);
}

#[test]
fn splits_a_window_that_holds_too_many() {
    let (sim, ids) = frozen_sim();
    sim.org().settings.id_limit = 3;
    for id in &ids {
        sim.org().delete(THING, id).unwrap();
        sim.org().advance(40);
    }
    let (found, log) = deleted_since(&sim, START);
    assert_eq!((found, log.complete), (ids, true));
}

#[test]
fn admits_a_minute_that_holds_too_many() {
    let (sim, ids) = frozen_sim();
    sim.org().settings.id_limit = 3;
    for id in &ids {
        sim.org().delete(THING, id).unwrap();
    }
    assert!(!deleted_since(&sim, START).1.complete);
}

#[test]
fn admits_a_start_beyond_its_reach_and_still_says_how_far_it_covers() {
    let (sim, ids) = frozen_sim();
    sim.org().advance(40 * DAY);
    sim.org().delete(THING, &ids[0]).unwrap();
    let (found, log) = deleted_since(&sim, START);
    assert_eq!((&found[..], log.complete), (&ids[..1], false));

    let yesterday = START + 39 * DAY;
    assert!(deleted_since(&sim, yesterday).1.complete);
    let too_early = Effect::error(
        400,
        "INVALID_REPLICATION_DATE",
        "startDate before org replication enabled date",
    );
    sim.fail(Fault::on(Route::Deleted, too_early));
    let refused = deleted_since(&sim, yesterday).1;
    sim.org().purge_delete_log(THING).unwrap();
    sim.org().advance(120);
    for log in [log, refused, deleted_since(&sim, yesterday).1] {
        assert!(!log.complete && log.latest_covered.is_some(), "{log:?}");
    }
}
