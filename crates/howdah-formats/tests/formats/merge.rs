use std::{collections::HashMap, sync::Arc};

use arrow_array::{ArrayRef, BooleanArray, Int32Array, Int64Array, RecordBatch, StringArray};
use arrow_avro::compression::CompressionCodec;
use arrow_select::{concat::concat_batches, zip::zip};
use bytes::Bytes;
use fastrand::Rng;
use howdah_formats::{Changes, Codec, Format, Probe, WriteOptions, Writer};

use crate::{
    independent,
    read::{foreign_avro, foreign_parquet},
    table::*,
};

const NO_KEYS: [&str; 0] = [];

/// A table, as plain Arrow, to which the same changes are made as to a file.
struct Model {
    rng: Rng,
    rows: RecordBatch,
    next_id: usize,
}

impl Model {
    fn new(seed: u64, rows: usize) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self {
            rows: table(&mut rng, (0..rows).map(id)),
            rng,
            next_id: rows,
        }
    }

    /// Gives some of the cells of `old` new values.
    fn edit(&mut self, old: &RecordBatch) -> RecordBatch {
        let other = table(&mut self.rng, ids(old));
        let columns = old
            .columns()
            .iter()
            .zip(other.columns())
            .map(|(old, other)| {
                let share = self.rng.choice([0.0, 0.0, 0.1, 0.5]).unwrap();
                let changed: BooleanArray = (0..old.len())
                    .map(|_| Some(self.rng.f64() < share))
                    .collect();
                zip(&changed, other, old).unwrap()
            });
        RecordBatch::try_new(schema(), columns.collect()).unwrap()
    }

    /// Edits and deletes the given shares of the rows, inserts some, and returns the merged file.
    fn step(
        &mut self,
        file: &Bytes,
        options: &WriteOptions,
        [edits, deletes]: [f64; 2],
        inserts: usize,
    ) -> Bytes {
        let case = format!(
            "{} {} seed {}",
            options.format,
            options.codec,
            self.rng.get_seed()
        );
        let draws: Vec<f64> = (0..self.rows.num_rows()).map(|_| self.rng.f64()).collect();
        let drawn = |range: std::ops::Range<f64>| {
            pick(
                &self.rows,
                (0..draws.len()).filter(|&row| range.contains(&draws[row])),
            )
        };
        let (before, deleted, kept) = (
            drawn(0.0..edits),
            drawn(edits..edits + deletes),
            drawn(edits + deletes..1.0),
        );
        let after = self.edit(&before);
        let inserted = table(
            &mut self.rng,
            (self.next_id..self.next_id + inserts).map(id),
        );
        self.next_id += inserts;
        let replaced = pick(
            &before,
            (0..before.num_rows()).filter(|&row| before.slice(row, 1) != after.slice(row, 1)),
        );
        let keys = ids(&deleted).into_iter().chain(["absent".to_owned()]);
        let changes =
            Changes::new(schema(), "Id", &[inserted.clone(), after.clone()], keys).unwrap();

        let source = open(file);
        let (mut got_deleted, mut got_replaced) = (Vec::new(), Vec::new());
        let (merged_file, merged) = build(schema(), options, |writer| {
            let merged = writer.merge(&source, &changes, &mut |removed| {
                got_deleted.push(removed.deleted);
                got_replaced.push(removed.replaced);
                Ok(())
            });
            let merged = merged.unwrap();
            writer
                .write(&changes.inserts([&merged.matched]).unwrap())
                .unwrap();
            assert_eq!(
                writer.rows() as usize,
                draws.len() + inserts - deleted.num_rows()
            );
            merged
        });

        let join = |batches: &[RecordBatch]| sorted(&concat_batches(&schema(), batches).unwrap());
        assert_same(&join(&got_deleted), &deleted, &case);
        assert_same(&join(&got_replaced), &replaced, &case);
        let counts = [
            deleted.num_rows(),
            replaced.num_rows(),
            before.num_rows() - replaced.num_rows(),
        ];
        assert_eq!(
            [merged.deleted, merged.replaced, merged.unchanged].map(|count| count as usize),
            counts
        );
        let probe = if merged.deleted + merged.replaced > 0 {
            Probe::Differs
        } else {
            Probe::Same(merged.matched)
        };
        assert_eq!(source.probe(&changes).unwrap(), probe, "{case}");

        self.rows = join(&[kept, after, inserted]);
        assert_same(
            &sorted(&independent::read(&merged_file, &schema())),
            &self.rows,
            &case,
        );
        merged_file
    }
}

fn random_histories(format: Format, seeds: u64) {
    let seeds = std::env::var("HOWDAH_SEEDS").map_or(seeds, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let mut model = Model::new(seed, 2500);
        let options = options(format, CODECS[seed as usize % 4]);
        let mut file = write(&model.rows, &options);
        for _ in 0..4 {
            let shares = [
                [0.0, 0.0],
                [0.001, 0.0],
                [0.01, 0.002],
                [0.01, 0.01],
                [0.1, 0.1],
                [0.0, 0.2],
                [0.5, 0.3],
            ];
            let shares = model.rng.choice(shares).unwrap();
            let inserts = model.rng.choice([0, 3, 400]).unwrap();
            file = model.step(&file, &options, shares, inserts);
        }
    }
}

#[test]
fn avro_follows_random_histories() {
    random_histories(Format::Avro, 4);
}

#[test]
fn parquet_follows_random_histories() {
    random_histories(Format::Parquet, 12);
}

#[test]
fn parquet_row_groups_are_edited_in_place() {
    let (model, options) = (Model::new(7, 5000), options(Format::Parquet, Codec::Snappy));
    let file = write(&model.rows, &options);
    let changes = Changes::new(schema(), "Id", &[], [id(0), id(1)]).unwrap();
    let (merged, _) = build(schema(), &options, |writer| {
        writer
            .merge(&open(&file), &changes, &mut |_| Ok(()))
            .unwrap()
    });
    // Encoding afresh would fill the first row group up again.
    let rows = |file| {
        independent::footer(file)
            .row_groups()
            .iter()
            .map(|group| group.num_rows())
            .collect::<Vec<_>>()
    };
    let mut expected = rows(&file);
    expected[0] -= 2;
    assert!(expected.len() > 2);
    assert_eq!(rows(&merged), expected);
}

#[test]
fn any_file_merges_into_any_format_and_codec() {
    let rows = Model::new(1, 900).rows;
    let sources = [
        foreign_parquet(&rows),
        foreign_avro(&rows, Some(CompressionCodec::Snappy)),
        write(&rows, &options(Format::Avro, Codec::Deflate)),
        write(&rows, &options(Format::Parquet, Codec::Zstd)),
    ];
    for source in &sources {
        for format in FORMATS {
            Model::new(1, 900).step(source, &options(format, Codec::Snappy), [0.003, 0.002], 5);
        }
    }
}

#[test]
fn every_row_can_be_deleted_or_replaced() {
    for format in FORMATS {
        for shares in [[1.0, 0.0], [0.0, 1.0]] {
            let (mut model, options) = (Model::new(2, 1200), options(format, Codec::Snappy));
            model.step(&write(&model.rows, &options), &options, shares, 0);
        }
    }
}

#[test]
fn an_older_file_is_merged_under_the_new_schema() {
    let keys = |keys: &[&str]| Arc::new(StringArray::from(keys.to_vec())) as ArrayRef;
    let longs = |values: &[Option<i64>]| Arc::new(Int64Array::from(values.to_vec())) as ArrayRef;
    let old = RecordBatch::try_from_iter([
        (
            "Size",
            Arc::new(Int32Array::from(vec![1, 2, 3])) as ArrayRef,
        ),
        ("Id", keys(&["a", "b", "c"])),
    ]);
    let columns = [
        ("Id", keys(&["a", "b"])),
        ("Size", longs(&[Some(1), Some(1 << 40)])),
        ("Added", longs(&[None, Some(5)])),
    ];
    let (old, expected) = (old.unwrap(), RecordBatch::try_from_iter(columns).unwrap());
    let changes = Changes::new(expected.schema(), "Id", &[expected.slice(1, 1)], ["c"]).unwrap();
    for format in FORMATS {
        let options = WriteOptions::new(format);
        let source = open(&write(&old, &options));
        let (file, _) = build(expected.schema(), &options, |writer| {
            writer.merge(&source, &changes, &mut |_| Ok(())).unwrap()
        });
        assert_same(&independent::read(&file, &expected.schema()), &expected, "");
    }
}

#[test]
fn files_fold_together_and_lose_rows_by_position() {
    let all = Model::new(3, 3000).rows;
    // A long run of positions empties whole pages.
    let dropped: Vec<usize> = [0, 7].into_iter().chain(1100..1290).chain([2799]).collect();
    let positions: Vec<u64> = dropped.iter().map(|&row| row as u64).collect();
    for format in FORMATS {
        let options = options(format, Codec::Snappy);
        let part = |first, rows| open(&write(&all.slice(first, rows), &options));
        let mut deleted = Vec::new();
        let (file, ()) = build(schema(), &options, |writer| {
            writer.copy(&part(2800, 50)).unwrap();
            let mut keep = |removed: howdah_formats::Removed| {
                deleted.push(removed.deleted);
                Ok(())
            };
            writer
                .copy_without(&part(0, 2800), &positions, &mut keep)
                .unwrap();
            writer.copy(&part(2850, 150)).unwrap();
        });
        let expected = pick(&all, (0..3000).filter(|row| !dropped.contains(row)));
        assert_same(&sorted(&independent::read(&file, &schema())), &expected, "");
        assert_same(
            &concat_batches(&schema(), &deleted).unwrap(),
            &pick(&all, dropped.clone()),
            "",
        );

        let mut writer = Writer::new(Vec::new(), schema(), &options).unwrap();
        assert!(
            writer
                .copy_without(&part(0, 5), &[5], &mut |_| Ok(()))
                .is_err()
        );
    }
}

#[test]
fn many_small_parquet_files_fold_into_few_row_groups() {
    let (all, options) = (
        Model::new(8, 200).rows,
        options(Format::Parquet, Codec::Snappy),
    );
    let (file, ()) = build(schema(), &options, |writer| {
        for first in (0..200).step_by(10) {
            writer
                .copy(&open(&write(&all.slice(first, 10), &options)))
                .unwrap();
        }
    });
    assert_same(&independent::read(&file, &schema()), &all, "");
    assert_eq!(independent::footer(&file).num_row_groups(), 2);
}

#[test]
fn the_last_upsert_of_a_key_wins() {
    let versions = table(&mut Rng::with_seed(4), [id(1), id(2), id(1)]);
    let changes = Changes::new(schema(), "Id", std::slice::from_ref(&versions), [id(2)]).unwrap();
    assert_same(&changes.inserts([]).unwrap(), &versions.slice(1, 2), "");
}

#[test]
fn a_file_without_the_key_is_refused() {
    let keyless = Model::new(5, 3).rows.project(&[1]).unwrap();
    let changes = Changes::new(schema(), "Id", &[], NO_KEYS).unwrap();
    for format in FORMATS {
        let file = open(&write(&keyless, &WriteOptions::new(format)));
        assert_eq!(
            file.probe(&changes).unwrap_err().message(),
            "the file has no Id column to merge by"
        );
    }
}

#[test]
fn a_file_stays_healthy_through_many_small_merges() {
    let version = |keys: &[usize], round: usize| {
        let notes = keys
            .iter()
            .map(|key| format!("state {} of round {round}", key % 3));
        let ids = Arc::new(StringArray::from_iter_values(keys.iter().copied().map(id))) as ArrayRef;
        RecordBatch::try_from_iter([
            ("Id", ids),
            ("Note", Arc::new(StringArray::from_iter_values(notes))),
        ])
        .unwrap()
    };
    for format in FORMATS {
        let mut rng = Rng::with_seed(6);
        let options = WriteOptions {
            memory: 16 << 10,
            ..options(format, Codec::None)
        };
        let mut rounds: HashMap<usize, usize> = (0..1500).map(|key| (key, 0)).collect();
        let mut keys: Vec<usize> = (0..1500).collect();
        let schema = version(&[], 0).schema();
        let mut file = write(&version(&keys, 0), &options);
        for round in 1..=300 {
            let deleted: Vec<usize> = (0..10)
                .map(|_| keys.swap_remove(rng.usize(..keys.len())))
                .collect();
            let mut upserts = rng.choose_multiple(keys.iter().copied(), 20);
            upserts.extend(1500 + round * 10..1510 + round * 10);
            keys.extend(&upserts[20..]);
            rounds.extend(upserts.iter().map(|&key| (key, round)));
            let changes = Changes::new(
                schema.clone(),
                "Id",
                &[version(&upserts, round)],
                deleted.into_iter().map(id),
            )
            .unwrap();
            (file, ()) = build(schema.clone(), &options, |writer| {
                let merged = writer
                    .merge(&open(&file), &changes, &mut |_| Ok(()))
                    .unwrap();
                writer
                    .write(&changes.inserts([&merged.matched]).unwrap())
                    .unwrap();
            });
        }
        keys.sort();
        let rows: Vec<_> = keys
            .iter()
            .map(|key| version(&[*key], rounds[key]))
            .collect();
        let expected = concat_batches(&schema, &rows).unwrap();
        assert_same(&sorted(&independent::read(&file, &schema)), &expected, "");

        let fresh = write(&expected, &options);
        assert!(
            file.len() < fresh.len() * 3 / 2,
            "{} against {}",
            file.len(),
            fresh.len()
        );
        if format == Format::Parquet {
            let groups = |file| independent::footer(file).num_row_groups();
            // All but two are at least a quarter full.
            assert!(groups(&file) <= 4 * groups(&fresh) + 2);
        }
    }
}
