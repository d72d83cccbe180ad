//! What a commit does and refuses when nothing fails.

use howdah_core::{Kind, Result};
use howdah_faults::{Fault, Flavour, Injector, World, visible_files};
use howdah_job::Context;
use howdah_store::{Changes, Origin, Place, Snapshot, runs};
use serde_json::json;

use crate::ledger::{self, stage};

pub const ROOT: &str = "mem://a/data";

pub fn commit_in(
    context: &Context,
    build: impl FnOnce(&Place, &mut Changes) -> Result<()>,
) -> Result<()> {
    let mut lock = context.lock(&[context.stores.resolve(ROOT)?])?;
    let mut changes = Changes::new("test");
    build(&lock.places()[0], &mut changes)?;
    lock.commit(vec![changes])?;
    lock.release()
}

/// Commits in a run of its own, and returns the run's id.
pub fn commit(world: &World, build: impl FnOnce(&Place, &mut Changes)) -> Result<String> {
    let context = world.context();
    commit_in(&context, |place, changes| {
        build(place, changes);
        Ok(())
    })?;
    Ok(context.run.id)
}

/// Replaces generation `n - 1` of a ten-byte file with generation `n`.
pub fn next_generation(world: &World, n: u64) -> String {
    let build = |place: &Place, changes: &mut Changes| {
        changes.publish(&stage(place, b"0123456789").unwrap(), format!("file{n}"));
        if n > 0 {
            changes.retire(format!("file{}", n - 1), Origin::Own);
        }
        changes.set_state("cursor", json!(n));
    };
    commit(world, build).unwrap()
}

#[test]
fn refuses_before_the_commit_point_what_could_not_be_applied() {
    type Build = fn(&Place, &mut Changes);
    let cases: [(Build, &str); 6] = [
        (
            |place, changes| changes.publish(&stage(place, b"x").unwrap(), "part/one"),
            "already exists",
        ),
        (
            |place, changes| changes.publish(&stage(place, b"x").unwrap(), "../../etc/passwd"),
            "not a path inside",
        ),
        (
            |place, changes| changes.publish(&place.new_staged_file(), "new"),
            "is missing",
        ),
        (
            |place, changes| changes.publish(&place.root().join("part/one"), "new"),
            "staging folder",
        ),
        (
            |_, changes| changes.retire("part/three", Origin::Foreign),
            "disappeared",
        ),
        (
            |place, changes| {
                changes.replace(&stage(place, b"x").unwrap(), "part/one", Origin::Own);
                changes.retire("part/one", Origin::Own);
            },
            "twice",
        ),
    ];
    let world = ledger::world(&[Flavour::Disk]);
    let before = ledger::observe(&world.at(ROOT));
    for (build, cause) in cases {
        let error = commit(&world, build).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
        assert_eq!(ledger::observe(&world.at(ROOT)), before);
    }
}

#[test]
fn reaches_a_sibling_dataset() {
    let world = World::new(&[Flavour::Disk]);
    commit(&world, |place, changes| {
        changes.publish(&stage(place, b"x").unwrap(), "../data__deleted/file")
    })
    .unwrap();
    assert_eq!(world.at("mem://a/data__deleted/file").read().unwrap(), b"x");
}

#[test]
fn retires_a_checksum_file_that_would_be_stale() {
    let world = ledger::world(&[Flavour::Disk]);
    world.at(ROOT).join("part/.one.crc").put(b"crc").unwrap();
    commit(&world, |place, changes| {
        changes.replace(&stage(place, b"x").unwrap(), "part/one", Origin::Foreign)
    })
    .unwrap();
    assert!(
        visible_files(&world.at(ROOT).join("part"))
            .keys()
            .eq(["one", "two"])
    );
}

#[test]
fn disk_use_stays_flat_while_foreign_files_stay_held() {
    let world = ledger::world(&[Flavour::Disk]);
    let root = world.at(ROOT);
    let first = commit(&world, |_, changes| {
        changes.retire("part/one", Origin::Foreign)
    })
    .unwrap();
    for generation in 0..300 {
        next_generation(&world, generation);
    }
    assert_eq!(runs::held_bytes(&root).unwrap(), 4 + 2 * 10);
    assert!(root.join("_howdah/journal").list().unwrap().unwrap().len() < 200);
    assert_eq!(Snapshot::read(&root).unwrap().state["cursor"], 299);

    let context = world.context();
    runs::undo(
        &context.stores,
        &root,
        &first,
        &context.run,
        &context.lock_options,
    )
    .unwrap();
    assert_eq!(root.join("part/one").read().unwrap(), b"1\n2\n");
}

#[test]
fn the_state_outlives_any_number_of_runs_that_commit_nothing() {
    let world = World::new(&[Flavour::Disk]);
    next_generation(&world, 0);
    for _ in 0..200 {
        world
            .context()
            .lock(&[world.at(ROOT)])
            .unwrap()
            .release()
            .unwrap();
    }
    assert_eq!(Snapshot::read(&world.at(ROOT)).unwrap().state["cursor"], 0);
}

#[test]
fn losing_the_journal_loses_no_retired_file() {
    let world = ledger::world(&[Flavour::Disk]);
    commit(&world, |_, changes| {
        changes.retire("part/one", Origin::Foreign)
    })
    .unwrap();
    world
        .at(ROOT)
        .join("_howdah/journal")
        .delete_tree()
        .unwrap();
    world
        .context()
        .lock(&[world.at(ROOT)])
        .unwrap()
        .release()
        .unwrap();
    next_generation(&world, 0);
    assert_eq!(runs::held_bytes(&world.at(ROOT)).unwrap(), 4);
}

#[test]
fn a_damaged_or_newer_journal_is_an_error_and_never_an_empty_state() {
    for (content, kind, cause) in [
        ("{\"vers", Kind::BadData, "damaged"),
        ("{\"version\":2}", Kind::Failed, "Upgrade"),
    ] {
        let world = World::new(&[Flavour::Disk]);
        next_generation(&world, 0);
        world
            .at(ROOT)
            .join("_howdah/journal/0000000002.json")
            .put(content.as_bytes())
            .unwrap();
        for error in [
            Snapshot::read(&world.at(ROOT)).unwrap_err(),
            commit(&world, |_, _| {}).unwrap_err(),
        ] {
            assert!(
                error.kind() == kind && error.to_string().contains(cause),
                "{error}"
            );
        }
    }
}

/// A world in which the ledger's merge has just passed its commit point.
fn crashed_at_the_commit_point() -> World {
    let world = ledger::world(&[Flavour::Disk]);
    let job = |context: &Context| ledger::merge(context, &ledger::roots(context, 1));
    let counter = Injector::default();
    job(&world.fork().context_with(&counter)).unwrap();
    let entry = counter
        .calls()
        .iter()
        .position(|call| call.ends_with("02.json"))
        .unwrap();
    world
        .run_failing(entry, Fault::CrashAfter, job)
        .unwrap_err();
    assert!(Snapshot::read(&world.at(ROOT)).unwrap().unfinished);
    world
}

#[test]
fn recovery_retires_nothing_when_the_new_files_were_destroyed() {
    let world = crashed_at_the_commit_point();
    world
        .at(ROOT)
        .join("_howdah/staging")
        .delete_tree()
        .unwrap();
    let before = visible_files(&world.at(ROOT));
    let error = world.context().lock(&[world.at(ROOT)]).unwrap_err();
    assert!(error.to_string().contains("nothing is retired"), "{error}");
    assert_eq!(visible_files(&world.at(ROOT)), before);
}

#[test]
fn recovery_leaves_a_file_that_was_rewritten_since_the_plan() {
    let world = crashed_at_the_commit_point();
    world.at(ROOT).join("part/one").put(b"1\n2\n3\n").unwrap();
    world
        .context()
        .lock(&[world.at(ROOT)])
        .unwrap()
        .release()
        .unwrap();
    assert!(ledger::visible_lines(&world.at(ROOT)).contains("3"));
    assert!(!world.at(ROOT).join("part/two").exists().unwrap());
}
