//! When a run can be undone, and when it cannot.

use howdah_core::Result;
use howdah_faults::{Flavour, World};
use howdah_store::{
    Changes, Origin,
    runs::{self, Status},
};
use jiff::Timestamp;

use crate::{
    commit::{ROOT, commit, commit_in, next_generation},
    ledger::{self, observe, stage},
};

/// Returns the id of the undo's own run.
fn undo(world: &World, run: &str) -> Result<String> {
    let context = world.context();
    runs::undo(
        &context.stores,
        &world.at(ROOT),
        run,
        &context.run,
        &context.lock_options,
    )?;
    Ok(context.run.id)
}

fn refusal(world: &World, run: &str) -> String {
    let before = observe(&world.at(ROOT));
    let error = undo(world, run).unwrap_err().to_string();
    assert_eq!(observe(&world.at(ROOT)), before);
    error
}

#[test]
fn runs_are_undone_newest_first() {
    let world = World::new(&[Flavour::Disk]);
    next_generation(&world, 0);
    let start = observe(&world.at(ROOT));
    let [first, second] = [1, 2].map(|generation| next_generation(&world, generation));
    assert!(refusal(&world, &first).contains(&second));
    undo(&world, &second).unwrap();
    undo(&world, &first).unwrap();
    assert_eq!(observe(&world.at(ROOT)), start);
}

#[test]
fn a_later_run_on_other_files_is_no_obstacle() {
    let world = ledger::world(&[Flavour::Bucket]);
    let first = commit(&world, |_, changes| {
        changes.retire("part/one", Origin::Foreign)
    })
    .unwrap();
    commit(&world, |_, changes| {
        changes.retire("part/two", Origin::Foreign)
    })
    .unwrap();
    undo(&world, &first).unwrap();
    assert!(ledger::visible_lines(&world.at(ROOT)).iter().eq(["1", "2"]));
}

#[test]
fn a_later_cursor_is_an_obstacle() {
    let world = World::new(&[Flavour::Disk]);
    let first = next_generation(&world, 0);
    commit(&world, |_, changes| changes.set_state("cursor", 7.into())).unwrap();
    assert!(refusal(&world, &first).contains("cursor"));
}

#[test]
fn a_file_that_someone_else_wrote_since_is_an_obstacle() {
    let world = ledger::world(&[Flavour::Disk]);
    let run = commit(&world, |_, changes| {
        changes.retire("part/one", Origin::Foreign)
    })
    .unwrap();
    world.at(ROOT).join("part/one").put(b"theirs").unwrap();
    assert!(refusal(&world, &run).contains("something else has changed part/one"));
}

#[test]
fn a_pruned_run_cannot_be_undone_and_recent_ones_can_be_spared() {
    let world = ledger::world(&[Flavour::Disk]);
    let (context, root) = (world.context(), world.at(ROOT));
    let old = commit(&world, |_, changes| {
        changes.retire("part/one", Origin::Foreign)
    })
    .unwrap();
    let cut = Timestamp::now();
    let recent = commit(&world, |_, changes| {
        changes.retire("part/two", Origin::Foreign)
    })
    .unwrap();
    assert_eq!(
        runs::prune(
            &context.stores,
            &root,
            cut,
            &context.run,
            &context.lock_options
        )
        .unwrap(),
        4
    );
    assert!(refusal(&world, &old).contains("no longer held"));
    assert!(refusal(&world, &context.run.id).contains("for good"));
    undo(&world, &recent).unwrap();
}

#[test]
fn an_undo_can_be_undone() {
    let world = World::new(&[Flavour::Disk]);
    next_generation(&world, 0);
    let run = next_generation(&world, 1);
    let after = observe(&world.at(ROOT));
    undo(&world, &undo(&world, &run).unwrap()).unwrap();
    assert_eq!(observe(&world.at(ROOT)), after);
    let statuses: Vec<Status> = runs::history(&world.at(ROOT))
        .unwrap()
        .iter()
        .map(|record| record.status)
        .collect();
    assert_eq!(
        statuses,
        [Status::Done, Status::Done, Status::Undone, Status::Done]
    );
}

#[test]
fn every_commit_of_a_run_is_undone() {
    let world = ledger::world(&[Flavour::Disk]);
    let start = observe(&world.at(ROOT));
    let context = world.context();
    for content in ["first", "the second"] {
        let replace = |place: &_, changes: &mut Changes| {
            changes.replace(&stage(place, content.as_bytes())?, "part/one", Origin::Own);
            Ok(())
        };
        commit_in(&context, replace).unwrap();
    }
    undo(&world, &context.run.id).unwrap();
    assert_eq!(observe(&world.at(ROOT)), start);
}

#[test]
fn an_old_run_that_still_holds_files_is_undone_whole_on_every_cluster() {
    let world = ledger::world(&[Flavour::Disk, Flavour::Bucket]);
    let context = world.context();
    let roots = ledger::roots(&context, 2);
    let observe_all = || roots.iter().map(observe).collect::<Vec<_>>();
    let start = observe_all();
    let mut lock = context.lock(&roots).unwrap();
    let mut changes = vec![Changes::new("test"); 2];
    changes[1].publish(&stage(&lock.places()[1], b"x").unwrap(), "new");
    lock.commit(changes).unwrap();
    let mut changes = vec![Changes::new("test"); 2];
    changes[0].retire("part/one", Origin::Foreign);
    lock.commit(changes).unwrap();
    lock.release().unwrap();

    for _ in 0..100 {
        let mut lock = world.context().lock(&roots).unwrap();
        lock.commit(vec![Changes::new("later"); 2]).unwrap();
        lock.release().unwrap();
    }
    assert!(runs::history(&roots[1]).unwrap().len() < 100);
    undo(&world, &context.run.id).unwrap();
    assert_eq!(observe_all(), start);
}
