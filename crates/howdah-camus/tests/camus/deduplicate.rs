use std::io::Write;

use flate2::{Compression, write::ZlibEncoder};
use howdah_camus::Status;
use howdah_core::MemoryBudget;

use crate::support::*;

#[test]
fn the_record_with_the_most_keys_survives_with_its_exact_bytes() {
    let world = two_disks();
    let full = r#" {"x" : 0.10000000000000000000001, "id":1.0, "y":"\u00e9", "y":2 }"#;
    let repetitive = r#"{"id":1,"z":1,"z":2,"z":3,"z":4}"#;
    write(&world, "a", 0, &[r#"{"id":1}"#, repetitive, "{\"id\":2}\r"]);
    write(&world, "b", 0, &[full, full, r#"{"id":2}"#]);
    let report = reconcile(&world, DEDUPLICATE);
    assert_eq!(agreed_lines(&world), [full, "{\"id\":2}\r"]);
    assert_eq!((report.before, report.after), (vec![3, 3], vec![2, 2]));
    assert_eq!(
        (report.identical_duplicates, report.differing_duplicates),
        (2, 2)
    );
}

#[test]
fn a_tie_is_broken_the_same_way_whatever_the_order() {
    let rivals: Vec<String> = (0..8).map(|n| format!("{{\"id\":1,\"v\":{n}}}")).collect();
    let survivors: Vec<_> = (0..8)
        .map(|turn| {
            let (world, mut rivals) = (two_disks(), rivals.clone());
            rivals.rotate_left(turn);
            write(&world, "a", 0, &rivals[..3]);
            write(&world, "b", 0, &rivals[3..]);
            reconcile(&world, DEDUPLICATE);
            agreed_lines(&world)
        })
        .collect();
    assert!(
        survivors
            .iter()
            .all(|lines| lines.len() == 1 && *lines == survivors[0])
    );
}

#[test]
fn one_cluster_and_identical_clusters_are_deduplicated_too() {
    let world = two_disks();
    for cluster in ["a", "b"] {
        write(&world, cluster, 0, &records([1, 1, 2]));
    }
    let alone = world.fork();
    reconcile(&alone, "{mode: deduplicate, namenodes: 'mem://a'}");
    assert_eq!(lines(&alone, "a", HOUR), records([1, 2]));
    assert_eq!(lines(&alone, "b", HOUR), records([1, 1, 2]));
    reconcile(&world, DEDUPLICATE);
    assert_eq!(agreed_lines(&world), records([1, 2]));
}

#[test]
fn files_without_duplicates_are_kept_as_they_are() {
    let world = two_disks();
    write(&world, "a", 0, &records([0, 0, 1, 2, 9]));
    write(&world, "b", 0, &records(0..4));
    let clean = at(&world, "b", HOUR).join(name(0, 4));
    let before = clean.stat().unwrap();
    reconcile(&world, DEDUPLICATE);
    assert_eq!(clean.stat().unwrap(), before);
    assert_eq!(agreed_lines(&world), records([0, 1, 2, 3, 9]));
    assert_eq!(
        Vec::from_iter(files(&world, "a", HOUR).into_keys()),
        [name(0, 1), name(0, 4)]
    );
}

#[test]
fn false_counts_are_corrected_and_clashing_names_both_kept() {
    let world = two_disks();
    put(&world, "a", &name(0, 99), gzip(text(&records([1, 2]))));
    write(&world, "a", 1, &records([3]));
    write(&world, "b", 1, &records([4]));
    put(&world, "b", "part-r-00000.gz", gzip(text(&records([5, 5]))));
    reconcile(&world, DEDUPLICATE);
    assert_eq!(agreed_lines(&world), records(1..6));
    assert!(files(&world, "a", HOUR).contains_key("t.0.0.1.0.1768471200000.gz"));
}

#[test]
fn records_without_dimensions_and_lines_that_are_not_json_do_not_collapse() {
    let world = two_disks();
    let mut kept = [
        r#"{"id":1}"#,
        r#"{"a":1}"#,
        r#"{"a":2}"#,
        r#"{"id":null}"#,
        "[1]",
        r#"{"id":1"#,
        "oops",
    ];
    write(&world, "a", 0, &kept);
    write(&world, "b", 0, &["oops", r#"{"a":1}"#]);
    assert_eq!(reconcile(&world, DEDUPLICATE).not_json, 2);
    kept.sort_unstable();
    assert_eq!(agreed_lines(&world), kept);
}

#[test]
fn a_dimension_that_no_record_has_fails_the_hour() {
    let world = two_disks();
    write(
        &world,
        "a",
        0,
        &[r#"{"id":1,"source":1}"#, r#"{"id":1,"source":2}"#],
    );
    let message = refusal(&world, "{mode: deduplicate, topics: {t: [id, sorce]}}");
    assert!(
        message.ends_with("dimension `sorce`. Did you mean `source`?"),
        "{message}"
    );
}

#[test]
fn a_topic_without_dimensions_compares_whole_lines() {
    let world = two_disks();
    write(
        &world,
        "a",
        0,
        &[r#"{"id":1}"#, r#"{"id": 1}"#, r#"{"id":1}"#],
    );
    reconcile(&world, "{mode: deduplicate, topics: {t: []}}");
    assert_eq!(agreed_lines(&world), [r#"{"id": 1}"#, r#"{"id":1}"#]);
}

#[test]
fn reads_every_codec_that_camus_writes() {
    let world = two_disks();
    let twice = |id| text(&records([id, id]));
    put(
        &world,
        "a",
        "t.1.0.4.9.0.gz",
        [gzip(twice(0)), gzip(twice(1))].concat(),
    );
    let mut deflate = ZlibEncoder::new(Vec::new(), Compression::default());
    deflate.write_all(twice(2).as_bytes()).unwrap();
    put(
        &world,
        "a",
        "t.1.1.2.9.0.deflate",
        deflate.finish().unwrap(),
    );
    let chunk = snap::raw::Encoder::new()
        .compress_vec(twice(3).as_bytes())
        .unwrap();
    let lengths = [twice(3).len(), chunk.len()].map(|length| (length as u32).to_be_bytes());
    put(
        &world,
        "b",
        "t.1.2.2.9.0.snappy",
        [lengths.concat(), chunk].concat(),
    );
    put(
        &world,
        "b",
        "t.1.3.3.9.0",
        format!("\n{}  \n{}", twice(4), record(5)),
    );
    assert_eq!(reconcile(&world, DEDUPLICATE).before, [6, 5]);
    assert_eq!(agreed_lines(&world), records(0..6));
}

/// Large enough for several runs of keys, for spilling, for several passes, and for splicing.
#[test]
fn an_hour_larger_than_memory_loses_nothing() {
    let world = two_disks();
    let replayed = (0..140_000).flat_map(|id| vec![id; if id % 500 == 0 { 2 } else { 1 }]);
    write(&world, "a", 0, &replayed.map(record).collect::<Vec<_>>());
    write(&world, "b", 0, &records((139_000..141_000).chain([5, 5])));
    let mut context = world.context();
    context.memory = MemoryBudget::with_usable(10 << 20);
    run_whole(&context, DEDUPLICATE).unwrap();
    assert!(agreed_lines(&world) == records(0..141_000));
}

#[test]
fn an_hour_of_several_buckets_keeps_its_cleanest_files() {
    let world = two_disks();
    let padding = "x".repeat(20_000);
    let padded = |id: u32| format!("{{\"id\":{id},\"p\":\"{padding}\"}}");
    let file = |ids: Vec<u32>| text(&ids.into_iter().map(padded).collect::<Vec<_>>());
    put(
        &world,
        "a",
        "t.1.0.600.9.0",
        file((0..300).chain(0..300).collect()),
    );
    put(&world, "b", "t.1.0.300.9.0", file((1..301).collect()));
    reconcile(&world, DEDUPLICATE);
    assert_eq!(agreed_lines(&world).len(), 301);
    let names = Vec::from_iter(files(&world, "a", HOUR).into_keys());
    assert_eq!(names, ["t.1.0.1.9.0.gz", "t.1.0.300.9.0"]);
}

#[test]
fn its_own_output_is_consistent() {
    let world = two_disks();
    write(&world, "a", 0, &records([1, 1, 2]));
    write(&world, "b", 0, &records([2, 3, 3]));
    reconcile(&world, DEDUPLICATE);
    assert_eq!(reconcile(&world, SYNCHRONIZE).status, Status::Consistent);
    let whole_lines = "{mode: deduplicate, topics: {t: []}}";
    assert_eq!(reconcile(&world, whole_lines).status, Status::Consistent);
}
