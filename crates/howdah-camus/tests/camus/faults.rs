//! Both modes, interrupted at every storage call.

use std::collections::BTreeSet;

use howdah_faults::{Flavour, Scenario, World, prove_crash_safe, prove_takeover_safe};
use howdah_job::Context;

use crate::support::*;

const CLUSTERS: [&str; 2] = ["a", "b"];
const HELD: [&[u32]; 2] = [&[1, 2, 3, 4, 7], &[1, 5]];

/// Between them the modes keep, thin out, replace, rescue, merge back and retire a file here.
fn world(flavours: [Flavour; 2]) -> World {
    let world = World::new(&flavours);
    write(&world, "a", 0, &records([1, 2]));
    write(&world, "a", 1, &records([3, 3, 4]));
    write(&world, "b", 0, &records([1, 5]));
    let rescued = at(&world, "a", RESCUE).join(name(2, 1));
    rescued.put(&gzip(text(&records([7])))).unwrap();
    world
}

/// Each cluster has every event that it had, outside `_howdah`, at every moment.
fn no_event_is_lost(world: &World) {
    for (cluster, held) in CLUSTERS.into_iter().zip(HELD) {
        let present = BTreeSet::from_iter(lines(world, cluster, ""));
        assert!(
            held.iter().all(|id| present.contains(&record(*id))),
            "{cluster}: {present:?}"
        );
    }
}

fn prove(mode: &str, flavours: [Flavour; 2]) {
    let job = |context: &Context| run_whole(context, mode).map(drop);
    let scenario = Scenario {
        world: &world(flavours),
        job: &job,
        observe: &|world| CLUSTERS.map(|cluster| files(world, cluster, "")),
        always: &no_event_is_lost,
    };
    assert!(prove_crash_safe(&scenario) > 200);
    prove_takeover_safe(&scenario, &job);
}

#[test]
fn synchronize_from_a_disk_to_a_bucket() {
    prove(SYNCHRONIZE, [Flavour::Disk, Flavour::Bucket]);
}

#[test]
fn synchronize_from_a_bucket_to_a_disk() {
    prove(SYNCHRONIZE, [Flavour::Bucket, Flavour::Disk]);
}

#[test]
fn deduplicate_a_disk_and_a_bucket() {
    prove(DEDUPLICATE, [Flavour::Disk, Flavour::Bucket]);
}

#[test]
fn deduplicate_a_bucket_and_a_disk() {
    prove(DEDUPLICATE, [Flavour::Bucket, Flavour::Disk]);
}
