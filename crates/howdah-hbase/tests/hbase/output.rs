use howdah_faults::{Scenario, World, prove_crash_safe, visible_files};
use howdah_job::Context;

use crate::{Insert, ROOT, files, world};

fn into(mapping: &str) -> Insert {
    let columns = if mapping.contains(',') {
        "k:string,a:int,b:int"
    } else {
        "k:string,a:int"
    };
    Insert::new(columns, mapping).with("hbase.put.timestamp", "1")
}

#[test]
fn the_path_must_end_in_the_one_family() {
    assert_eq!(
        into("c:a").with("hfile.family.path", ROOT).error(&[]),
        "the last folder of hfile.family.path is `out`, and must match the column family, `c`. \
         SET hfile.family.path=mem://a/out/c"
    );
}

#[test]
fn a_second_run_retires_the_first_ones_files_but_not_another_familys() {
    let world = world();
    let run = |mapping, rows: &[&str]| into(mapping).run(&world.context(), rows).unwrap();
    run("x:a,y:b", &["old,1,2"]);
    run("z:a", &["other,3"]);
    world.at(ROOT).join("x/from-hive").put(b"stale").unwrap();
    assert!(run("x:a", &["new,4"]).held_bytes > 0);
    assert_eq!(files(&world), [["new x:a 1 4"], ["other z:a 1 3"]]);
    assert_eq!(run("x:a", &[]).files, 0);
    assert_eq!(files(&world), [["other z:a 1 3"]]);
}

#[test]
fn a_failed_run_and_a_dry_run_change_nothing() {
    let world = world();
    into("c:a").run(&world.context(), &["k,1"]).unwrap();
    let before = visible_files(&world.at(ROOT));
    into("c:a")
        .run(&world.context(), &["k,1", "k,2"])
        .unwrap_err();
    let dry = Context {
        dry_run: true,
        ..world.context()
    };
    assert_eq!(into("c:a").run(&dry, &["a,1", "b,2"]).unwrap().cells, 2);
    assert_eq!(visible_files(&world.at(ROOT)), before);
}

#[test]
fn a_crash_at_any_call_converges_on_the_new_files() {
    let world = world();
    into("c:a").run(&world.context(), &["a,0"]).unwrap();
    let insert = into("c:a").with("hfile.split.keys", "b");
    let trials = prove_crash_safe(&Scenario {
        world: &world,
        job: &|context| insert.run(context, &["b,2", "a,1"]).map(drop),
        observe: &files,
        always: &|world: &World| assert!(!files(world).is_empty()),
    });
    assert!(trials > 50);
}
