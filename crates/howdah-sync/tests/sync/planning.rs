//! What is copied, what is skipped, and what is read to find out.

use std::num::NonZero;

use howdah_core::Kind;
use howdah_faults::{Injector, visible_files};
use howdah_store::cache_folder;
use howdah_sync::Filter;

use super::*;

/// The calls that a run makes on files other than howdah's own.
fn data_calls(world: &World, options: &SyncOptions, verb: &str) -> Vec<String> {
    let counter = Injector::default();
    run_in(&world.context_with(&counter), options).unwrap();
    let mut calls = counter.calls();
    calls.retain(|call| call.starts_with(verb) && !call.contains("_howdah"));
    calls
}

fn filtered(include: &[&str], exclude: &[&str]) -> SyncOptions {
    let owned = |patterns: &[&str]| patterns.iter().map(|p| p.to_string()).collect::<Vec<_>>();
    SyncOptions {
        filter: Filter::new(&owned(include), &owned(exclude)).unwrap(),
        ..deleting()
    }
}

#[test]
fn a_second_run_reads_nothing_and_commits_nothing() {
    let files: Files<'_> = &[("a", "1"), ("x/.hidden", "22"), ("x/y/_SUCCESS", "")];
    for flavour in FLAVOURS {
        let world = world(flavour, files, &[]);
        assert_eq!(run(&world, &deleting()).copied.files, 3);
        assert_eq!(destination(&world), tree(files));
        assert_eq!(data_calls(&world, &deleting(), "read"), [""; 0]);
        let again = run(&world, &deleting());
        assert_eq!((again.unchanged.files, again.commits), (3, 0));
    }
}

#[test]
fn equal_size_and_time_is_not_equal_content() {
    for flavour in FLAVOURS {
        // Each store's clock gives its first file the same time.
        let world = world(flavour, &[("a", "new")], &[("a", "old")]);
        let entry = |root: &str| world.at(root).join("a").stat().unwrap().unwrap();
        assert_eq!(entry(SOURCE), entry(DESTINATION));
        assert_eq!(run(&world, &deleting()).replaced.files, 1);
        assert_eq!(destination(&world), tree(&[("a", "new")]));

        undo(&world);
        assert_eq!(destination(&world), tree(&[("a", "old")]));
        assert_eq!(run(&world, &deleting()).replaced.files, 1);
    }
}

#[test]
fn a_rewrite_of_the_same_size_on_either_side_is_noticed() {
    for flavour in FLAVOURS {
        let world = world(flavour, &[("a", "one"), ("b", "two")], &[]);
        run(&world, &deleting());
        write(&world, SOURCE, &[("a", "ONE")]);
        write(&world, DESTINATION, &[("b", "TWO")]);
        assert_eq!(run(&world, &deleting()).replaced.files, 2);
        assert_eq!(destination(&world), tree(&[("a", "ONE"), ("b", "two")]));
    }
}

#[test]
fn checksum_notices_a_rewrite_that_kept_its_time() {
    let world = world(Flavour::Disk, &[("a", "one")], &[]);
    run(&world, &deleting());
    let file = world.at(SOURCE).join("a");
    let time = file.stat().unwrap().unwrap().modified;
    file.put(b"ONE").unwrap();
    file.set_modified(time).unwrap();
    let options = SyncOptions {
        checksum: true,
        ..deleting()
    };
    assert_eq!(run(&world, &options).replaced.files, 1);
}

#[test]
fn another_tools_copy_is_compared_once_and_not_copied() {
    let world = world(Flavour::Disk, &[("b", "2"), ("a", "1")], &[("a", "1")]);
    let report = run(&world, &deleting());
    assert_eq!((report.updated.files, report.replaced.files), (1, 0));
    assert_eq!(data_calls(&world, &deleting(), "read"), [""; 0]);
}

#[test]
fn a_damaged_ledger_costs_only_a_comparison() {
    let world = world(Flavour::Disk, &[("a", "1")], &[]);
    run(&world, &deleting());
    let cache = cache_folder(&world.at(DESTINATION));
    for segment in visible_files(&cache).keys() {
        cache.join(segment).put(b"nonsense").unwrap();
    }
    assert_eq!(data_calls(&world, &deleting(), "read").len(), 2);
    assert_eq!(data_calls(&world, &deleting(), "read").len(), 0);
}

#[test]
fn a_dry_run_gives_the_real_plan_and_writes_nothing() {
    let world = world(
        Flavour::Disk,
        &[
            ("new/a", "1"),
            ("same", "2"),
            ("differs", "3"),
            ("kind/a", "4"),
        ],
        &[
            ("same", "2"),
            ("differs", "x"),
            ("kind", "5"),
            ("old/a", "6"),
        ],
    );
    let counter = Injector::default();
    let context = Context {
        dry_run: true,
        ..world.context_with(&counter)
    };
    let planned = run_in(&context, &deleting()).unwrap();
    let only_reads = |call: &String| ["stat", "list", "read"].iter().any(|v| call.starts_with(v));
    assert!(
        counter.calls().iter().all(only_reads),
        "{:?}",
        counter.calls()
    );
    let real = run(&world, &deleting());
    assert_eq!(planned.changes, real.changes);
    assert_eq!((planned.folders_made, planned.folders_removed), (2, 1));
    assert_eq!((real.folders_made, real.folders_removed), (2, 1));
}

#[test]
fn what_is_excluded_is_neither_copied_nor_deleted() {
    let world = world(
        Flavour::Disk,
        &[
            ("a.tmp", "1"),
            ("x/b.tmp", "2"),
            ("x/logs/c", "3"),
            ("logs", "4"),
            ("x/top", "5"),
            ("top", "6"),
        ],
        &[("old/keep.tmp", "7"), ("old/gone", "8")],
    );
    let options = filtered(&[], &["*.tmp", "logs/", "/top"]);
    run(&world, &options);
    let expected = tree(&[("logs", "4"), ("x/top", "5"), ("old/keep.tmp", "7")]);
    assert_eq!(destination(&world), expected);
    assert_eq!(run(&world, &options).commits, 0);
}

#[test]
fn including_makes_only_the_folders_that_it_needs() {
    let world = world(
        Flavour::Disk,
        &[
            ("x/y/a.avro", "1"),
            ("z/b.txt", "2"),
            ("dt=1/c", "3"),
            ("dt=1/d.tmp", "4"),
        ],
        &[("e.txt", "5"), ("f.avro", "6")],
    );
    run(&world, &filtered(&["*.avro", "dt=*"], &["*.tmp"]));
    let expected = tree(&[("x/y/a.avro", "1"), ("dt=1/c", "3"), ("e.txt", "5")]);
    assert_eq!(destination(&world), expected);
    assert!(!world.at(DESTINATION).join("z").exists().unwrap());
}

#[test]
fn distcp_filters_match_whole_paths() {
    let world = world(
        Flavour::Disk,
        &[
            ("a.tmp", "1"),
            ("a.tmp2", "2"),
            ("x/.staging/b", "3"),
            ("c", "4"),
        ],
        &[("d.tmp", "5")],
    );
    let lines = ".*\\.tmp\r\n\r\n mem://a/.*/\\.staging \n/from/c\rtmp2";
    let options = SyncOptions {
        filter: Filter::default().exclude_expressions(lines).unwrap(),
        ..deleting()
    };
    run(&world, &options);
    assert_eq!(
        destination(&world),
        tree(&[("a.tmp2", "2"), ("d.tmp", "5")])
    );

    let error = Filter::default().exclude_expressions("\na)(b").unwrap_err();
    assert!(error.message().starts_with("line 2, `a)(b`"), "{error}");
}

#[test]
fn a_young_file_waits_and_its_old_copy_stays() {
    let world = world(
        Flavour::Disk,
        &[("old", "1"), ("young", "22")],
        &[("young", "2")],
    );
    let young = world.at(SOURCE).join("young").stat().unwrap().unwrap();
    let options = SyncOptions {
        filter: Filter::default().modified_before(young.modified),
        ..deleting()
    };
    run(&world, &options);
    assert_eq!(destination(&world), tree(&[("old", "1"), ("young", "2")]));
}

#[test]
fn hadoops_checksum_files_follow_their_data_across_batches() {
    let files: Files<'_> = &[
        (".a.crc", "1"),
        (".b.crc", "2"),
        ("a", "3"),
        ("b", "4"),
        ("c", "5"),
    ];
    let world = world(Flavour::Disk, files, &[(".c.crc", "stale"), ("c", "old")]);
    let options = SyncOptions {
        batch_files: NonZero::new(1),
        ..deleting()
    };
    run(&world, &options);
    assert_eq!(destination(&world), tree(files));
}

#[test]
fn a_single_file_goes_to_a_name_or_into_a_folder_and_deletes_nothing() {
    for flavour in FLAVOURS {
        let world = world(flavour, &[("a", "new")], &[("b", "old"), ("x/other", "1")]);
        for to in ["b", "x", "y/", "z/c", "b"] {
            let (from, to) = (format!("{SOURCE}/a"), format!("{DESTINATION}/{to}"));
            let report = sync(&world.context(), &from, &to, &deleting()).unwrap();
            assert_eq!(report.failure(), None);
        }
        let copies = ["b", "x/a", "y/a", "z/c"].map(|path| (path, "new"));
        assert_eq!(
            destination(&world),
            tree(&[&copies[..], &[("x/other", "1")]].concat())
        );
    }
}

#[test]
fn wrong_operands_are_refused_before_anything_is_written() {
    let world = world(Flavour::Disk, &[("x/a", "1")], &[("file", "2")]);
    for (from, to, cause) in [
        ("mem://a/typo", DESTINATION, "does not exist"),
        (SOURCE, SOURCE, "overlap"),
        (SOURCE, "mem://a/from/x", "overlap"),
        (SOURCE, "mem://a/", "overlap"),
        ("mem://a/from/x/a", "mem://a/from/x", "overlap"),
        (SOURCE, "mem://b/to/file", "not a folder"),
        (SOURCE, "mem://b/to/_howdah/x", "own records"),
    ] {
        let error = sync(&world.context(), from, to, &deleting()).unwrap_err();
        assert!(
            error.kind() == Kind::Usage && error.message().contains(cause),
            "{error}"
        );
    }
    assert_eq!(world.at(DESTINATION).list().unwrap().unwrap().len(), 1);
}

/// Few names, so that files and folders often want the same one.
fn random_tree(random: &mut fastrand::Rng) -> Vec<(String, String)> {
    let mut files: Vec<(String, String)> = Vec::new();
    for _ in 0..random.usize(1..12) {
        let names: Vec<_> = (0..random.usize(1..4))
            .map(|_| random.char('a'..='c').to_string())
            .collect();
        let path = names.join("/");
        if !files
            .iter()
            .any(|(other, _)| other.starts_with(&path) || path.starts_with(other))
        {
            files.push((path, random.u8(7..12).to_string()));
        }
    }
    files
}

#[test]
fn any_tree_becomes_any_other_and_undo_brings_it_back() {
    fn borrowed(files: &[(String, String)]) -> Vec<(&str, &str)> {
        files
            .iter()
            .map(|(path, content)| (path.as_str(), content.as_str()))
            .collect()
    }
    for seed in 0..150 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (from, to) = (random_tree(&mut random), random_tree(&mut random));
        let (from, to) = (borrowed(&from), borrowed(&to));
        let world = world(FLAVOURS[random.usize(..2)], &from, &to);
        let options = SyncOptions {
            batch_files: NonZero::new(random.usize(..4)),
            ..deleting()
        };
        let report = run(&world, &options);
        assert_eq!(destination(&world), tree(&from), "seed {seed}");
        assert_eq!(run(&world, &options).changes, [], "seed {seed}");
        if report.commits > 0 {
            undo(&world);
            assert_eq!(destination(&world), tree(&to), "seed {seed}");
        }
    }
}
