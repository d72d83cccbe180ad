use std::collections::BTreeMap;

use arrow_array::RecordBatch;
use howdah_core::Result;
use howdah_hbase::Split;
use howdah_job::Context;
use serde::{Deserialize, Serialize};

use crate::{Insert, files, world};

const DUPLICATES: &str = "howdah.hbase.duplicates";

fn pairs() -> Insert {
    Insert::new("k:string,a:int,b:int", ":key,c:a,c:b").with("hbase.put.timestamp", "1")
}

#[test]
fn any_order_and_any_memory_give_the_cells_of_a_sorted_map() {
    for (seed, memory) in [(1, 6_000), (2, 300_000), (3, 100_000_000)] {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut rows, mut last) = (Vec::new(), BTreeMap::new());
        for value in 0..4000 {
            // Keys that differ early, and keys that differ only past any prefix that is cached.
            let stem = ["", "k", "a-stem-that-is-longer-than-sixteen-"][random.usize(..3)];
            let (key, time) = (format!("{stem}{}", random.u32(..900)), random.i64(1..4));
            rows.push(format!("{key},{time},{value},{value}"));
            for family in ["x", "y"] {
                last.insert(
                    (family, key.clone(), -time),
                    format!("{key} {family}:v {time} {value}"),
                );
            }
        }
        let mut insert = Insert::new("k:string,t:bigint,y:int,x:int", ":key,:timestamp,y:v,x:v")
            .with(DUPLICATES, "last")
            .with(
                "hfile.split.keys",
                "k5, 3,a-stem-that-is-longer-than-sixteen-4",
            );
        insert.memory = Some(memory);
        let world = world();
        let report = insert.run(&world.context(), &rows).unwrap();
        assert_eq!(
            (report.files, report.discarded_rows as usize),
            (8, 4000 - last.len() / 2)
        );
        assert!(files(&world).concat().iter().eq(last.values()), "{memory}");
    }
}

#[test]
fn files_are_cut_at_the_splits_and_empty_regions_get_none() {
    let world = world();
    let insert = pairs().with("hfile.split.keys", r"b,c,\x64");
    insert
        .run(
            &world.context(),
            &["d,1,\\N", "a,2,\\N", "bz,3,\\N", "b,4,\\N"],
        )
        .unwrap();
    assert_eq!(
        files(&world),
        [
            &["a c:a 1 2"][..],
            &["b c:a 1 4", "bz c:a 1 3"],
            &["d c:a 1 1"]
        ]
    );
}

#[test]
fn identical_rows_collapse_and_rows_without_cells_are_counted() {
    let world = world();
    let context = world.context();
    let report = pairs()
        .run(&context, &["a,1,2", "b,\\N,\\N", "a,1,2", "a,1,2"])
        .unwrap();
    assert_eq!(
        (
            report.rows,
            report.identical_rows,
            report.empty_rows,
            report.cells
        ),
        (4, 2, 1, 2)
    );
    assert!(context.progress.notes()[0].starts_with("1 rows are NULL but for their key"));
}

#[test]
fn different_rows_of_one_key_stop_the_job_unless_a_winner_is_picked() {
    let rows = ["k,1,\\N", "j,0,\\N", "k,\\N,2"];
    assert!(
        pairs()
            .error(&rows)
            .starts_with("different rows have the key k and")
    );
    let of_k = |policy| {
        pairs()
            .with(DUPLICATES, policy)
            .cells(&rows)
            .unwrap()
            .split_off(1)
    };
    assert_eq!(of_k("first"), ["k c:a 1 1"]);
    assert_eq!(of_k("LAST"), ["k c:b 1 2"]);
    assert_eq!(of_k("combine"), ["k c:a 1 1", "k c:b 1 2"]);
    let clash = pairs()
        .with(DUPLICATES, "combine")
        .error(&["k,1,2", "k,1,3"]);
    assert!(clash.starts_with("rows with the key k have different values for c:b"));
}

#[test]
fn a_row_that_is_wider_than_memory_spills() {
    let mut insert = Insert::new("k:string,m:map<int,int>", ":key,c:")
        .with(DUPLICATES, "combine")
        .with("hbase.put.timestamp", "1");
    insert.memory = Some(20_000);
    let rows: Vec<_> = (10_000..20_000)
        .rev()
        .map(|n| format!("wide,{n}:{n}|1:1"))
        .collect();
    let expected = [1]
        .into_iter()
        .chain(10_000..20_000)
        .map(|n| format!("wide c:{n} 1 {n}"));
    assert!(insert.cells(&rows).unwrap().into_iter().eq(expected));
}

#[derive(Serialize, Deserialize)]
struct Rows(Vec<String>);

impl Split for Rows {
    const SORT_KIND: &'static str = "sort-rows";

    fn memory(&self) -> u64 {
        0
    }

    fn read(
        &self,
        _: &Context,
        take: &mut (dyn FnMut(&RecordBatch) -> Result<()> + Send),
    ) -> Result<()> {
        take(&pairs().batch(&self.0))
    }
}

#[test]
fn splits_are_sorted_as_tasks() {
    let world = world();
    let generator = pairs().begin(&world.context()).unwrap();
    let runs = generator.sort(vec![
        Rows(vec!["b,1,\\N".into()]),
        Rows(vec!["a,2,\\N".into()]),
    ]);
    generator.finish(runs.unwrap()).unwrap();
    assert_eq!(files(&world), [["a c:a 1 2", "b c:a 1 1"]]);
}
