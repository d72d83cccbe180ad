use howdah_camus::Status;
use howdah_faults::{Flavour, World};

use crate::support::*;

#[test]
fn every_cluster_ends_with_the_winners_files_byte_for_byte() {
    let world = two_disks();
    write(&world, "a", 0, &records(0..3));
    write(&world, "a", 1, &records(3..5));
    write(&world, "b", 0, &records(0..3));
    write(&world, "b", 1, &records(3..9));
    let winners = files(&world, "b", HOUR);
    let report = reconcile(&world, SYNCHRONIZE);
    assert_eq!((report.before, report.after), (vec![5, 9], vec![9, 9]));
    assert_eq!((report.winner, report.rescued), (Some(1), 0));
    assert_eq!(report.bytes_copied, winners[&name(1, 6)].len() as u64);
    assert_eq!(files(&world, "a", HOUR), winners);
    assert_eq!(files(&world, "b", HOUR), winners);
}

#[test]
fn a_cluster_without_the_topic_gets_it() {
    let world = World::new(&[Flavour::Bucket, Flavour::Disk]);
    write(&world, "b", 0, &records(0..3));
    reconcile(&world, SYNCHRONIZE);
    assert_eq!(agreed_lines(&world), records(0..3));
}

#[test]
fn events_that_only_the_loser_had_are_rescued_and_merged_back() {
    let world = two_disks();
    write(&world, "a", 0, &records(0..5));
    write(&world, "b", 0, &records([0, 7, 7]));
    write(&world, "b", 1, &records([8]));
    assert_eq!(reconcile(&world, SYNCHRONIZE).rescued, 2);
    assert_eq!(agreed_lines(&world), records(0..5));
    assert_eq!(lines(&world, "b", RESCUE), records([7, 8]));

    // A second rescue under the same name keeps the first.
    write(&world, "a", 2, &records([5, 6]));
    write(&world, "b", 1, &records([9]));
    reconcile(&world, SYNCHRONIZE);
    assert_eq!(lines(&world, "b", RESCUE), records([7, 8, 9]));

    assert_eq!(reconcile(&world, DEDUPLICATE).rescued, 3);
    assert_eq!(agreed_lines(&world), records(0..10));
    assert!(files(&world, "b", RESCUE).is_empty());
}

#[test]
fn neither_replays_nor_a_false_count_win() {
    let world = two_disks();
    write(&world, "a", 0, &records([1, 2, 1, 2, 1, 2]));
    put(&world, "a", &name(1, 1000), gzip(text(&records([1]))));
    write(&world, "b", 0, &records(1..4));
    let report = reconcile(&world, SYNCHRONIZE);
    assert_eq!(
        (report.before, report.identical_duplicates),
        (vec![2, 3], 5)
    );
    assert_eq!(agreed_lines(&world), records(1..4));
}

#[test]
fn among_the_same_events_the_cluster_without_replays_wins() {
    let world = two_disks();
    write(&world, "a", 0, &records([1, 2, 2]));
    write(&world, "b", 0, &records([1, 2]));
    assert_eq!(reconcile(&world, SYNCHRONIZE).winner, Some(1));
    assert_eq!(agreed_lines(&world), records([1, 2]));
}

#[test]
fn clusters_that_tie_but_differ_are_left_alone_and_reported_each_time() {
    let world = World::new(&[Flavour::Disk; 3]);
    write(&world, "a", 0, &records([1, 2]));
    write(&world, "b", 0, &records([1, 3]));
    write(&world, "c", 0, &records([4]));
    for _ in 0..2 {
        let yaml = "{mode: synchronize, namenodes: 'mem://a,mem://b,mem://c'}";
        assert_eq!(reconcile(&world, yaml).status, Status::Tied);
        assert_eq!(lines(&world, "a", ""), records([1, 2]));
        assert_eq!(lines(&world, "b", ""), records([1, 3]));
        assert_eq!(files(&world, "c", HOUR), files(&world, "a", HOUR));
        assert_eq!(lines(&world, "c", RESCUE), records([4]));
    }
}

#[test]
fn the_same_name_and_size_are_not_the_same_content() {
    let world = two_disks();
    put(&world, "a", "t.1.0.2.9.0", text(&records([1, 2])));
    put(&world, "b", "t.1.0.2.9.0", text(&records([1, 1])));
    reconcile(&world, SYNCHRONIZE);
    assert_eq!(agreed_lines(&world), records([1, 2]));
}
