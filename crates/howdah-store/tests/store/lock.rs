//! Who gets the lock.

use std::{
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
    time::Duration,
};

use howdah_core::{Kind, parallel_map};
use howdah_faults::{Flavour, World};
use howdah_job::Context;
use howdah_store::{Changes, Snapshot, Stores};
use serde_json::json;

use crate::commit::{ROOT, next_generation};

#[test]
fn a_live_owner_is_named_and_left_alone() {
    let world = World::new(&[Flavour::Disk, Flavour::Disk]);
    let [a, b] = ["mem://a/data", "mem://b/data"].map(|uri| world.at(uri));
    let first = world.context();
    let held = first.lock(std::slice::from_ref(&b)).unwrap();
    let error = world.context().lock(&[a.clone(), b]).unwrap_err();
    assert!(
        error.kind() == Kind::Locked && error.to_string().contains(&first.run.id),
        "{error}"
    );
    world
        .context()
        .lock(&[a])
        .expect("the refused run keeps none of its locks");
    held.release().unwrap();
}

#[test]
fn an_overtaken_owner_cannot_commit_however_long_it_slept() {
    let world = World::new(&[Flavour::Disk]);
    let mut sleeper = world.context().lock(&[world.at(ROOT)]).unwrap();
    let mut overtaker = world.context();
    overtaker.lock_options.stalled_after = Duration::ZERO;
    overtaker
        .lock(&[world.at(ROOT)])
        .unwrap()
        .release()
        .unwrap();
    // Long enough for the journal to be trimmed around the takeover.
    (0..100).for_each(|generation| drop(next_generation(&world, generation)));

    let mut changes = Changes::new("late");
    changes.set_state("cursor", json!("stale"));
    assert_eq!(
        sleeper.commit(vec![changes]).unwrap_err().kind(),
        Kind::Locked
    );
    drop(sleeper);
    assert_eq!(Snapshot::read(&world.at(ROOT)).unwrap().state["cursor"], 99);
}

#[test]
fn the_heartbeat_keeps_beating_while_the_lock_is_held() {
    let world = World::new(&[Flavour::Disk]);
    let mut context = world.context();
    context.lock_options.heartbeat_every = Duration::from_millis(1);
    let beat = || {
        world
            .at(ROOT)
            .join("_howdah/heartbeat")
            .stat()
            .unwrap()
            .map(|file| file.modified)
    };
    let lock = context.lock(&[world.at(ROOT)]).unwrap();
    for _ in 0..3 {
        let last = beat();
        assert!((0..10_000).any(|_| {
            std::thread::sleep(Duration::from_millis(1));
            beat() > last
        }));
    }
    lock.release().unwrap();
}

#[test]
fn runs_that_wait_take_turns_on_a_real_disk() {
    let folder = tempfile::tempdir().unwrap();
    let stores = Stores::from_env();
    let root = stores.resolve(folder.path().to_str().unwrap()).unwrap();
    let inside = AtomicUsize::new(0);
    parallel_map(6, 0..18, |_| {
        let mut context = Context::new(stores.clone(), "count");
        context.lock_options.wait = Duration::from_secs(120);
        let mut lock = context.lock(std::slice::from_ref(&root)).unwrap();
        assert_eq!(inside.fetch_add(1, SeqCst), 0);
        let count = lock.places()[0]
            .state()
            .get("count")
            .map_or(0, |count| count.as_u64().unwrap());
        let mut changes = Changes::new("counted");
        changes.set_state("count", json!(count + 1));
        lock.commit(vec![changes]).unwrap();
        inside.fetch_sub(1, SeqCst);
        lock.release().unwrap();
    });
    assert_eq!(Snapshot::read(&root).unwrap().state["count"], 18);
}
