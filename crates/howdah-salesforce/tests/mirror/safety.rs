//! The lake may be the only copy: wrong orgs, mass deletions, lost state, strangers' files and undo.

use howdah_core::Kind;
use howdah_faults::visible_files;
use howdah_formats::Format;
use howdah_salesforce::{Options, Outcome, Selection};
use howdah_sim::salesforce::{Field, Kind as FieldKind, Org};

use crate::{lab::*, table::schema_text};

#[test]
fn a_dataset_is_pinned_to_its_org_even_without_its_journal() {
    let (lab, _) = Lab::with_things(3, Options::default());
    let mut sandbox = Org::new(99);
    sandbox.id = "00D000000000099EAA".into();
    sandbox.define(thing(THING)).unwrap();
    let other = Lab {
        world: lab.world.clone(),
        ..Lab::of(sandbox)
    };
    for job in [Job::Update, Job::Init, Job::Verify, Job::Repair] {
        assert_eq!(
            other.fails(job, THING, "belongs to the org").kind(),
            Kind::Usage
        );
    }
    lab.folder(THING).join("_howdah").delete_tree().unwrap();
    other.fails(Job::Update, THING, "belongs to the org");
    lab.assert_mirrors(THING);
}

#[test]
fn losing_over_a_tenth_of_a_large_dataset_needs_allow_deletes() {
    let (mut lab, ids) = Lab::with_things(1100, Options::default());
    lab.change(|org| {
        ids[..111]
            .iter()
            .try_for_each(|id| org.set_shared(THING, id, false))
    });
    lab.advance(DAY);
    let before = visible_files(&lab.world.at("mem://a/"));
    lab.fails(Job::Update, THING, "remove 111 of 1100 rows");
    assert_eq!(visible_files(&lab.world.at("mem://a/")), before);

    lab.options.allow_deletes = true;
    lab.update_and_check(THING);
    assert_eq!(lab.history(THING).len(), 111);
}

#[test]
fn a_lost_state_file_is_written_again_and_a_lost_journal_is_rebuilt() {
    let (lab, ids) = Lab::with_things(
        60,
        Options {
            format: Some(Format::Parquet),
            ..Options::default()
        },
    );
    lab.change(|org| org.delete(THING, &ids[0]));
    lab.world.at(STATE).delete().unwrap();
    assert!(!lab.update_and_check(THING).swept);
    assert!(lab.state_file().starts_with("Thing__c,"));

    // As after a crash between publishing a file and retiring the one that it replaces.
    let folder = lab.folder(THING);
    folder
        .join(&lab.files(THING)[0])
        .duplicate(&folder.join(format!("part-{}.parquet", "0".repeat(32))))
        .unwrap();
    folder.join("_howdah").delete_tree().unwrap();
    lab.change(|org| org.set_silently(THING, &ids[1], &[("Name", "quiet".into())]));
    assert!(lab.update_and_check(THING).swept);
    assert!(lab.notes().contains("_howdah folder was lost"));
    assert!(
        lab.history(THING)
            .iter()
            .any(|row| row["howdah_change"] == "deleted".into())
    );
    assert_eq!(lab.update_and_check(THING).outcome, Outcome::Unchanged);
}

#[test]
fn lost_metadata_is_written_again_but_without_the_journal_too_it_is_an_error() {
    let (lab, _) = Lab::with_things(3, Options::default());
    let (folder, schema) = (lab.folder(THING), schema_text(&lab.folder(THING)));
    folder.join(".metadata").delete_tree().unwrap();
    lab.update_and_check(THING);
    assert_eq!(schema_text(&folder), schema);

    [".metadata", "_howdah"]
        .iter()
        .for_each(|name| folder.join(name).delete_tree().unwrap());
    for job in [Job::Update, Job::Init] {
        lab.fails(job, THING, "belongs to no dataset");
    }
    folder.delete_tree().unwrap();
    lab.fails(Job::Update, THING, "but there is no dataset");
}

#[test]
fn a_missing_file_stops_updates_until_verify_repairs_it() {
    let (lab, _) = Lab::with_things(
        600,
        Options {
            file_size: Some(16_000),
            ..Options::default()
        },
    );
    let name = lab.files(THING).remove(0);
    lab.folder(THING).join(&name).delete().unwrap();
    for job in [Job::Update, Job::Compact] {
        assert_eq!(
            lab.fails(job, THING, &format!("{name} is missing")).kind(),
            Kind::BadData
        );
    }
    let differences = lab
        .run(Job::Verify, &[THING])
        .unwrap()
        .objects
        .remove(0)
        .differences
        .unwrap();
    assert_eq!(
        (differences.damage.len(), differences.missing.count),
        (1, 600 - lab.rows(THING).len() as u64)
    );
    assert_eq!(lab.ok(Job::Repair, THING).outcome, Outcome::Repaired);
    lab.update_and_check(THING);
}

#[test]
fn a_foreign_file_is_noticed_and_when_merged_in_is_held_for_good() {
    for job in [Job::Compact, Job::Repair] {
        let mut lab = Lab::new();
        lab.use_wsdl(howdah_sim::salesforce::DEMO_WSDL);
        let ids = lab.seed("Contact", 5);
        lab.ok(Job::Init, "Contact");
        let name = lab.old_tool_imports("Contact", Some(&ids[..2]));
        let size = lab
            .folder("Contact")
            .join(&name)
            .stat()
            .unwrap()
            .unwrap()
            .size;
        lab.fails(
            Job::Update,
            "Contact",
            &format!("{name} was not written by howdah"),
        );
        lab.ok(job, "Contact");
        for _ in 0..4 {
            lab.advance(HOUR);
            lab.update_and_check("Contact");
        }
        assert_eq!(lab.ok(Job::Update, "Contact").held_bytes, size);
    }
}

#[test]
fn verify_names_what_differs_and_only_full_sees_values() {
    let (mut lab, ids) = Lab::with_things(10, Options::default());
    assert_eq!(lab.ok(Job::Verify, THING).outcome, Outcome::Matches);
    let new = lab.change(|org| {
        org.edit(THING, &ids[0])?;
        org.hard_delete(THING, &ids[1], false)?;
        org.set_silently(THING, &ids[2], &[("Name", "quiet".into())])?;
        org.generate(THING, 1)
    });
    for (full, different) in [(false, vec![&ids[0]]), (true, vec![&ids[0], &ids[2]])] {
        lab.options.full = full;
        let mut report = lab.run(Job::Verify, &[THING]).unwrap();
        assert_eq!(report.failure().unwrap().kind(), Kind::BadData);
        let found = report.objects.remove(0).differences.unwrap();
        assert_eq!(
            (&found.missing.sample[..], &found.extra.sample[..]),
            (&new[..], &ids[1..2])
        );
        assert_eq!(found.different.sample.iter().collect::<Vec<_>>(), different);
    }
    lab.ok(Job::Repair, THING);
    lab.assert_mirrors(THING);
    assert_eq!(lab.ok(Job::Verify, THING).outcome, Outcome::Matches);
}

#[test]
fn after_an_undone_update_the_next_one_brings_the_same_changes() {
    let (lab, ids) = Lab::with_things(
        600,
        Options {
            file_size: Some(16_000),
            history: Some(true),
            ..Options::default()
        },
    );
    let before = (lab.rows(THING), schema_text(&lab.folder(THING)));
    lab.change(|org| {
        org.edit(THING, &ids[0])?;
        org.delete(THING, &ids[1])?;
        org.add_field(THING, Field::new("New__c", FieldKind::Text), true)
    });
    lab.advance(HOUR);
    let first = lab.update_and_check(THING).tally;
    let history = lab.history(THING);
    lab.undo_last(THING);
    assert_eq!((lab.rows(THING), schema_text(&lab.folder(THING))), before);
    assert_eq!(lab.history(THING), []);
    assert_eq!(lab.update_and_check(THING).tally, first);
    assert_eq!(lab.history(THING), history);
}

#[test]
fn after_an_undone_init_it_can_be_run_again() {
    let (lab, _) = Lab::with_things(3, Options::default());
    lab.undo_last(THING);
    assert_eq!(lab.rows(THING), []);
    assert_eq!(lab.ok(Job::Init, THING).outcome, Outcome::Created);
    lab.assert_mirrors(THING);
}

#[test]
fn what_was_fixed_at_init_cannot_change() {
    let (mut lab, _) = Lab::with_things(3, Options::default());
    lab.options.format = Some(Format::Parquet);
    assert_eq!(
        lab.fails(Job::Update, THING, "another --format").kind(),
        Kind::Usage
    );
}

#[test]
fn state_of_a_later_version_is_refused() {
    let (lab, _) = Lab::with_things(1, Options::default());
    let mut lock = lab.world.context().lock(&[lab.folder(THING)]).unwrap();
    let mut changes = howdah_store::Changes::new("a later release");
    changes.set_state("salesforce", serde_json::json!({"version": 2}));
    lock.commit(vec![changes]).unwrap();
    assert_eq!(
        lab.fails(Job::Update, THING, "format version 2").kind(),
        Kind::Failed
    );
}

#[test]
fn the_hook_runs_once_for_each_change_even_if_a_crash_comes_first() {
    let folder = tempfile::tempdir().unwrap();
    let log = folder.path().join("log");
    let on_commit = Some(format!("echo \"$HOWDAH_TABLE\" >> '{}'", log.display()));
    let (lab, ids) = Lab::with_things(
        2,
        Options {
            on_commit,
            ..Options::default()
        },
    );
    let runs = || std::fs::read_to_string(&log).unwrap().lines().count();
    lab.ok(Job::Update, THING);
    assert_eq!(runs(), 1);

    lab.change(|org| org.edit(THING, &ids[0]));
    let update =
        |context: &_| succeeded(lab.run_in(context, Job::Update, &Selection::named(&[THING])));
    let counter = howdah_faults::Injector::default();
    update(&lab.world.fork().context_with(&counter)).unwrap();
    let calls = counter.calls();
    let before_hook = calls
        .iter()
        .position(|call| call.contains("on-commit"))
        .unwrap();
    for call in (0..=before_hook).rev().step_by(9) {
        let (world, so_far) = (lab.world.fork(), runs());
        assert!(
            world
                .run_failing(call, howdah_faults::Fault::CrashBefore, update)
                .is_err()
        );
        update(&world.context()).unwrap();
        update(&world.context()).unwrap();
        assert_eq!(runs(), so_far + 1, "a crash before {}", calls[call]);
    }
}
