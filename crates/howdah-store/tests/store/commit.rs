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
fn crashed_at_the_commit_point(flavour: Flavour) -> World {
    let world = ledger::world(&[flavour]);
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
    let world = crashed_at_the_commit_point(Flavour::Disk);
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
    let world = crashed_at_the_commit_point(Flavour::Disk);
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

#[test]
fn recovery_does_not_replace_a_file_that_was_rewritten_since_the_plan() {
    for flavour in [Flavour::Disk, Flavour::Bucket] {
        let world = crashed_at_the_commit_point(flavour);
        let schema = world.at(ROOT).join(".metadata/schema");
        schema.put(b"theirs").unwrap();
        let error = world.context().lock(&[world.at(ROOT)]).unwrap_err();
        assert!(error.to_string().contains("Move it away"), "{error}");
        assert_eq!(schema.read().unwrap(), b"theirs");

        schema.delete().unwrap();
        world.context().lock(&[world.at(ROOT)]).unwrap();
        assert_eq!(schema.read().unwrap(), b"new");
    }
}

#[test]
fn a_file_that_its_reader_took_after_a_crash_does_not_block_the_place() {
    let job = |context: &Context| {
        commit_in(context, |place, changes| {
            changes.publish(&stage(place, b"x")?, "new");
            changes.retire("part/one", Origin::Foreign);
            Ok(())
        })
    };
    let world = ledger::world(&[Flavour::Disk]);
    let counter = Injector::default();
    job(&world.fork().context_with(&counter)).unwrap();
    let calls = counter.calls();
    let release = calls.iter().rposition(|call| call.ends_with("03.json"));
    world
        .run_failing(release.unwrap() - 1, Fault::CrashAfter, job)
        .unwrap_err();
    assert!(Snapshot::read(&world.at(ROOT)).unwrap().unfinished);

    world.at(ROOT).join("new").delete().unwrap();
    commit(&world, |_, _| {}).unwrap();
    assert!(!Snapshot::read(&world.at(ROOT)).unwrap().unfinished);
}

#[test]
fn metadata_is_durable_before_any_data_is_published() {
    let world = ledger::world(&[Flavour::Disk]);
    let counter = Injector::default();
    let context = world.context_with(&counter);
    ledger::merge(&context, &ledger::roots(&context, 1)).unwrap();
    let calls = counter.calls();
    let first = |verb: &str, object: &str| {
        let is_it = |call: &String| call.starts_with(verb) && call.contains(object);
        calls.iter().position(is_it).unwrap()
    };
    let synced = first("sync", "/.metadata");
    let renames = |calls: &[String]| {
        let is_publication = |call: &&String| call.starts_with("rename");
        calls.iter().filter(is_publication).count()
    };
    assert_eq!(renames(&calls[..synced]), 1, "{calls:#?}");
}

#[test]
fn staged_and_retired_files_are_closed_to_those_who_only_read() {
    use std::os::unix::fs::PermissionsExt;

    let folder = tempfile::tempdir().unwrap();
    let context = Context::new(howdah_store::Stores::with_conf(Default::default()), "test");
    let root = (context.stores.resolve(folder.path().to_str().unwrap())).unwrap();
    root.join("old").put(b"x").unwrap();
    let mut lock = context.lock(std::slice::from_ref(&root)).unwrap();
    let mut changes = Changes::new("test");
    changes.retire("old", Origin::Foreign);
    lock.commit(vec![changes]).unwrap();
    let retired = root.join("_howdah/retired");
    let holding = retired.join(&retired.list().unwrap().unwrap()[0].name);
    for folder in [lock.places()[0].staging(), holding] {
        let mode = std::fs::metadata(folder.path())
            .unwrap()
            .permissions()
            .mode();
        // Which of the two depends on the umask.
        assert!(matches!(mode & 0o777, 0o700 | 0o770), "{folder}: {mode:o}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_folder_on_another_mount_is_refused_and_does_not_block_the_place() {
    let (folder, other_mount) = (tempfile::tempdir(), tempfile::tempdir_in("/dev/shm"));
    let (folder, other_mount) = (folder.unwrap(), other_mount.unwrap());
    std::os::unix::fs::symlink(other_mount.path(), folder.path().join("mounted")).unwrap();
    let context = Context::new(howdah_store::Stores::with_conf(Default::default()), "test");
    let root = (context.stores.resolve(folder.path().to_str().unwrap())).unwrap();
    let publish = |path: &str| {
        let mut lock = context.lock(std::slice::from_ref(&root))?;
        let mut changes = Changes::new("test");
        changes.publish(&stage(&lock.places()[0], b"x")?, path);
        lock.commit(vec![changes])
    };
    let error = publish("mounted/new/file").unwrap_err().to_string();
    assert!(error.contains("cannot move files"), "{error}");
    publish("file").unwrap();
    let names = root
        .list()
        .unwrap()
        .unwrap()
        .into_iter()
        .map(|entry| entry.name);
    assert!(names.eq(["_howdah", "file", "mounted"]));
}
