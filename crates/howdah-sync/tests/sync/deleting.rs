//! `--delete` and its guards.

use howdah_core::Kind;
use howdah_faults::{Fault, Injector};

use super::*;

#[test]
fn extras_stay_unless_asked_and_then_are_only_retired() {
    for flavour in FLAVOURS {
        let before: Files<'_> = &[("x/y/extra", "12345")];
        let world = world(flavour, &[("a", "1")], before);
        run(&world, &SyncOptions::default());
        let kept = destination(&world);
        assert_eq!(kept, tree(&[("a", "1"), before[0]]));

        let report = run(&world, &deleting());
        assert_eq!((report.deleted.files, report.held_bytes), (1, 5));
        assert!(!world.at(DESTINATION).join("x").exists().unwrap());
        undo(&world);
        assert_eq!(destination(&world), kept);
    }
}

#[test]
fn over_the_limit_nothing_is_deleted_and_the_copies_stand() {
    let world = world(Flavour::Disk, &[("a", "1")], &[("b", "2"), ("x/c", "3")]);
    let limited = |limit| SyncOptions {
        max_delete: Some(limit),
        ..deleting()
    };
    let error = run_in(&world.context(), &limited(1)).unwrap_err();
    assert_eq!(error.kind(), Kind::Partial);
    assert!(error.to_string().ends_with("--max-delete 2"), "{error}");
    assert_eq!(destination(&world).len(), 3);
    assert_eq!(run(&world, &limited(2)).deleted.files, 2);
}

#[test]
fn an_empty_source_empties_the_destination_only_when_told_to() {
    let world = world(Flavour::Disk, &[], &[("a", "1")]);
    let error = run_in(&world.context(), &deleting()).unwrap_err();
    assert!(error.message().contains("no files at all"), "{error}");
    assert_eq!(destination(&world).len(), 1);
    let options = SyncOptions {
        max_delete: Some(1),
        ..deleting()
    };
    assert_eq!(run(&world, &options).deleted.files, 1);
}

#[test]
fn no_failure_at_the_source_leads_to_a_deletion() {
    let source: Files<'_> = &[("x/a", "1"), ("y/b", "2"), ("z", "3")];
    let start = world(Flavour::Disk, source, &[("x/a", "1"), ("extra", "4")]);
    let counter = Injector::default();
    run_in(&start.fork().context_with(&counter), &deleting()).unwrap();
    let calls = counter.calls().into_iter().enumerate();
    let at_source: Vec<_> = calls.filter(|(_, call)| call.contains("/from")).collect();
    assert!(at_source.len() >= 7, "{at_source:?}");
    for (call, name) in at_source {
        let world = start.fork();
        let job = |context: &Context| run_in(context, &deleting());
        assert!(
            world.run_failing(call, Fault::ErrorBefore, job).is_err(),
            "{name}"
        );
        let files = destination(&world);
        assert!(
            files.contains_key("extra") && files.contains_key("x/a"),
            "{name}"
        );
    }
}

#[test]
fn a_file_and_a_folder_swap_only_with_delete() {
    for flavour in FLAVOURS {
        let source: Files<'_> = &[("a", "1"), ("b/inside", "2"), ("c", "3")];
        let world = world(flavour, source, &[("a/inside", "4"), ("b", "5")]);
        let report = sync(
            &world.context(),
            SOURCE,
            DESTINATION,
            &SyncOptions::default(),
        )
        .unwrap();
        assert_eq!((report.failed, report.copied.files), (2, 1));
        assert_eq!(report.failure().unwrap().kind(), Kind::Partial);
        run(&world, &deleting());
        assert_eq!(destination(&world), tree(source));
    }
}

#[test]
fn the_records_of_other_jobs_are_neither_copied_nor_deleted() {
    let world = world(
        Flavour::Disk,
        &[("a", "1"), ("x/_howdah/mine", "2")],
        &[("y/_howdah/retired/file", "3")],
    );
    run(&world, &deleting());
    let exists = |path: &str| world.at(DESTINATION).join(path).exists().unwrap();
    assert!(exists("y/_howdah/retired/file") && !exists("x/_howdah"));
}
