//! Random hours, against a model that holds everything in memory and parses with serde_json.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use howdah_camus::Status;
use howdah_core::MemoryBudget;
use howdah_faults::{Flavour, World};
use serde_json::Value;

use crate::support::*;

const CLUSTERS: [&str; 3] = ["a", "b", "c"];
const SETTINGS: &str = "namenodes: 'mem://a,mem://b,mem://c'\ntopics: {t: [k, l]}";

fn random_line(random: &mut Rng) -> String {
    let values = [
        "null",
        "1",
        "1.0",
        "2",
        "\"1\"",
        "\"a\"",
        "\"\\u0061\"",
        "true",
        "[1,2]",
        "[1, 2]",
        r#"{"p":1,"q":2}"#,
        r#"{"q":2,"p":1}"#,
        "9007199254740992",
        "9007199254740993",
    ];
    let mut members = Vec::new();
    for _ in 0..random.usize(..5) {
        let key = random.choice(["k", "k", "l", "\\u006c", "m", "n"]).unwrap();
        let space = random.choice(["", "", " "]).unwrap();
        members.push(format!(
            "\"{key}\":{space}{}",
            random.choice(values).unwrap()
        ));
    }
    let mut line = format!("{{{}}}", members.join(","));
    if random.u32(..15) == 0 {
        line.truncate(random.usize(1..line.len()));
    }
    line
}

/// A world, and each cluster's lines in it.
fn random_world(random: &mut Rng) -> (World, Vec<Vec<String>>) {
    let world = World::new(&[Flavour::Disk, Flavour::Bucket, Flavour::Disk]);
    let pool: Vec<String> = (0..random.usize(1..120))
        .map(|_| random_line(random))
        .collect();
    let mut held = vec![Vec::new(); CLUSTERS.len()];
    for partition in 0..3 {
        let mut file = vec![r#"{"k":0,"l":0}"#.to_owned()];
        for (cluster, held) in CLUSTERS.into_iter().zip(&mut held) {
            // Otherwise the cluster has the same file as the one before.
            if (partition, cluster) != (0, "a") && random.bool() {
                let length = random.choice([0, 1, 2, 40]).unwrap();
                file = (0..length)
                    .map(|_| random.choice(&pool).unwrap().clone())
                    .collect();
            }
            write(&world, cluster, partition, &file);
            held.extend(file.clone());
        }
    }
    (world, held)
}

fn normal(value: &Value) -> String {
    match value {
        Value::Number(number) if number.is_f64() => number.as_f64().unwrap().to_string(),
        Value::Object(members) => {
            let sorted: BTreeMap<_, _> = members
                .iter()
                .map(|(key, value)| (key, normal(value)))
                .collect();
            format!("{sorted:?}")
        }
        other => other.to_string(),
    }
}

/// What identifies the line's event, and how many keys it has.
fn key_and_width(line: &str) -> (String, usize) {
    match serde_json::from_str::<Value>(line) {
        Ok(Value::Object(members)) => {
            let values = ["k", "l"].map(|name| normal(members.get(name).unwrap_or(&Value::Null)));
            let key = if values == ["null"; 2] {
                line.to_owned()
            } else {
                format!("{values:?}")
            };
            (key, members.len())
        }
        _ => (line.to_owned(), 0),
    }
}

fn reconcile_in_little_memory(
    world: &World,
    mode: &str,
    random: &mut Rng,
) -> howdah_camus::HourReport {
    let mut context = world.context();
    context.memory = MemoryBudget::with_usable(random.choice([1000, 1 << 30]).unwrap());
    run_whole(&context, &format!("{mode}\n{SETTINGS}"))
        .unwrap()
        .hours
        .remove(0)
}

#[test]
fn deduplicate_agrees_with_the_model() {
    for seed in 0..150 {
        let mut random = Rng::with_seed(seed);
        let (world, held) = random_world(&mut random);
        let all = held.concat();
        let mut widest = BTreeMap::new();
        for (key, width) in all.iter().map(|line| key_and_width(line)) {
            let most = widest.entry(key).or_insert(0);
            *most = width.max(*most);
        }
        let report = reconcile_in_little_memory(&world, DEDUPLICATE, &mut random);
        let survivors = agreed_lines(&world);
        assert_eq!(
            files(&world, "c", HOUR),
            files(&world, "a", HOUR),
            "seed {seed}"
        );
        let mut found: Vec<_> = survivors.iter().map(|line| key_and_width(line)).collect();
        found.sort();
        assert_eq!(found, Vec::from_iter(widest), "seed {seed}");
        assert!(
            survivors.iter().all(|line| all.contains(line)),
            "seed {seed}"
        );

        let differing = all.iter().filter(|line| !survivors.contains(line)).count();
        let not_json = survivors
            .iter()
            .filter(|line| serde_json::from_str::<Value>(line).is_err());
        let counts = [
            differing,
            all.len() - differing - survivors.len(),
            not_json.count(),
        ];
        let reported = [
            report.differing_duplicates,
            report.identical_duplicates,
            report.not_json,
        ];
        assert_eq!(reported, counts.map(|count| count as u64), "seed {seed}");
    }
}

#[test]
fn synchronize_agrees_with_the_model() {
    for seed in 0..150 {
        let mut random = Rng::with_seed(seed);
        let (world, held) = random_world(&mut random);
        let sets: Vec<BTreeSet<&String>> = held.iter().map(BTreeSet::from_iter).collect();
        let most = sets.iter().map(BTreeSet::len).max().unwrap();
        let top: Vec<usize> = (0..3).filter(|index| sets[*index].len() == most).collect();
        let winner = *top.iter().min_by_key(|index| held[**index].len()).unwrap();
        let tied = top.iter().any(|index| sets[*index] != sets[winner]);
        let before = CLUSTERS.map(|cluster| files(&world, cluster, HOUR));

        let report = reconcile_in_little_memory(&world, SYNCHRONIZE, &mut random);
        assert_eq!(report.status == Status::Tied, tied, "seed {seed}");
        assert!(
            report
                .before
                .iter()
                .zip(&sets)
                .all(|(count, set)| *count == set.len() as u64)
        );
        for (index, cluster) in CLUSTERS.into_iter().enumerate() {
            let source = if tied && top.contains(&index) {
                index
            } else {
                winner
            };
            assert_eq!(files(&world, cluster, HOUR), before[source], "seed {seed}");
        }
        let everywhere = CLUSTERS.map(|cluster| lines(&world, cluster, "")).concat();
        assert_eq!(
            BTreeSet::from_iter(&everywhere),
            held.iter().flatten().collect(),
            "seed {seed}"
        );
        let rescued = CLUSTERS
            .map(|cluster| lines(&world, cluster, RESCUE))
            .concat();
        assert_eq!(rescued.len() as u64, report.rescued, "seed {seed}");
        assert!(
            rescued.iter().all(|line| !sets[winner].contains(line)),
            "seed {seed}"
        );
    }
}
