//! Which files an update touches, what the folder looks like over time, and small memory budgets.

use std::collections::BTreeSet;

use howdah_faults::{Injector, visible_files};
use howdah_salesforce::{Options, Outcome, Selection};
use howdah_sim::salesforce::Value;
use howdah_store::Location;

use crate::{lab::*, table::column};

fn small_files(format: howdah_formats::Format) -> Options {
    Options {
        format: Some(format),
        file_size: Some(16_000),
        ..Options::default()
    }
}

#[test]
fn only_the_file_that_holds_a_changed_id_is_opened_and_rewritten() {
    for format in FORMATS {
        let (lab, ids) = Lab::with_things(2500, small_files(format));
        let before = lab.files(THING);
        assert!(before.len() >= 5, "{before:?}");
        lab.change(|org| org.edit(THING, &ids[700]));
        let watcher = Injector::default();
        succeeded(lab.run_in(
            &lab.world.context_with(&watcher),
            Job::Update,
            &Selection::named(&[THING]),
        ))
        .unwrap();

        let after = lab.files(THING);
        let gone: Vec<_> = before.iter().filter(|name| !after.contains(name)).collect();
        let touched = before
            .iter()
            .filter(|name| watcher.calls().iter().any(|call| call.contains(*name)));
        assert_eq!((gone.len(), touched.collect::<Vec<_>>()), (1, gone));
        lab.assert_mirrors(THING);
    }
}

#[test]
fn a_lost_or_damaged_index_costs_only_time() {
    let (lab, ids) = Lab::with_things(600, small_files(FORMATS[0]));
    let folder = lab.folder(THING).join("_howdah/ids");
    for (number, entry) in folder.list().unwrap().unwrap().iter().enumerate() {
        let index = folder.join(&entry.name);
        let mut content = index.read().unwrap();
        content[8..].fill(0);
        if number == 0 {
            index.delete()
        } else {
            index.put(&content)
        }
        .unwrap();
    }
    lab.change(|org| {
        ids.iter()
            .step_by(20)
            .try_for_each(|id| org.edit(THING, id))
    });
    assert_eq!(lab.update_and_check(THING).tally.updated, 30);
}

#[test]
fn changing_every_row_works_in_a_budget_far_smaller_than_the_changes() {
    for format in FORMATS {
        let options = Options {
            history: Some(true),
            file_size: Some(60_000),
            ..small_files(format)
        };
        let (mut lab, ids) = Lab::with_things(1500, options);
        lab.memory = Some(200_000);
        let names = column(&lab.rows(THING), "Name");
        lab.change(|org| {
            org.set_field_hidden(THING, "Name", true)?;
            ids.iter()
                .try_for_each(|id| org.update(THING, id, &[("Size__c", Value::Int(7))]))?;
            ids[1400..]
                .iter()
                .try_for_each(|id| org.delete(THING, id))?;
            org.generate(THING, 300)
        });
        let tally = lab.update_and_check(THING).tally;
        assert_eq!(
            (tally.inserted, tally.updated, tally.deleted),
            (300, 1400, 100)
        );
        assert_eq!(column(&lab.rows(THING), "Name")[..1400], names[..1400]);
        assert_eq!(column(&lab.history(THING), "Id"), ids);
        assert_eq!(lab.update_and_check(THING).outcome, Outcome::Unchanged);
        lab.options.full = true;
        assert_eq!(lab.ok(Job::Verify, THING).outcome, Outcome::Matches);
    }
}

fn bytes_under(folder: &Location) -> u64 {
    let size = |entry: howdah_store::Entry| {
        if entry.is_folder {
            bytes_under(&folder.join(&entry.name))
        } else {
            entry.size
        }
    };
    folder
        .list()
        .unwrap()
        .unwrap_or_default()
        .into_iter()
        .map(size)
        .sum()
}

/// The runs are a day and a half apart; `HOWDAH_SOAK` makes them hourly.
#[test]
fn a_year_of_updates_leaves_few_files_and_flat_disk_use() {
    let step = if std::env::var_os("HOWDAH_SOAK").is_some() {
        HOUR
    } else {
        36 * HOUR
    };
    let options = Options {
        sweep_every: jiff::SignedDuration::from_hours(30 * 24),
        ..small_files(FORMATS[0])
    };
    let (lab, _) = Lab::with_things(200, options);
    let (mut most_files, mut sizes) = (0, Vec::new());
    for _ in 0..365 * DAY / step {
        lab.change(|org| {
            let picked = org.pick(THING, 2)?;
            org.edit(THING, &picked[0])?;
            org.delete(THING, &picked[1])?;
            org.generate(THING, 1)
        });
        lab.advance(step);
        let report = lab.ok(Job::Update, THING);
        most_files = most_files.max(report.files);
        sizes.push(bytes_under(&lab.folder(THING)) + bytes_under(&lab.world.at("mem://a/home")));
    }
    lab.assert_mirrors(THING);
    assert!(most_files <= 8, "{most_files}");
    let history = lab.folder("thing__c_history");
    assert!(lab.files("thing__c_history").len() as u64 <= 6 + bytes_under(&history) / 8000);
    assert_eq!(lab.history(THING).len(), sizes.len());
    let peak = |sizes: &[u64]| *sizes.iter().max().unwrap();
    // The journal lists the history's files, which grow with the deletions.
    let allowance = 200 * 150 * lab.files("thing__c_history").len() as u64;
    assert!(
        peak(&sizes[sizes.len() - 80..]) <= peak(&sizes[70..150]) * 11 / 10 + allowance,
        "{sizes:?}"
    );
}

#[test]
fn compact_joins_small_files_once() {
    let (lab, _) = Lab::with_things(5, Options::default());
    for _ in 0..3 {
        lab.change(|org| org.generate(THING, 1));
        lab.ok(Job::Update, THING);
    }
    assert_eq!(lab.files(THING).len(), 4);
    assert_eq!(lab.ok(Job::Compact, THING).files, 1);
    assert_eq!(lab.ok(Job::Compact, THING).outcome, Outcome::Unchanged);
    assert!(!lab.update_and_check(THING).swept);
}

#[test]
fn a_dry_run_reports_what_the_real_run_does_and_touches_no_store() {
    let mut lab = Lab::new();
    let ids = lab.seed(THING, 70);
    for job in [Job::Init, Job::Update, Job::Compact] {
        let before = (
            visible_files(&lab.world.at("mem://a/")),
            bytes_under(&lab.world.at("mem://a/")),
        );
        lab.dry_run = true;
        let planned = lab.ok(job, THING);
        assert_eq!(
            (
                visible_files(&lab.world.at("mem://a/")),
                bytes_under(&lab.world.at("mem://a/"))
            ),
            before
        );
        lab.dry_run = false;
        let done = lab.ok(job, THING);
        assert_eq!(
            (
                planned.outcome,
                planned.rows,
                planned.tally,
                planned.files_retired
            ),
            (done.outcome, done.rows, done.tally, done.files_retired)
        );
        lab.change(|org| {
            org.edit(THING, &ids[0])?;
            let last = org.ids(THING)?.pop().unwrap();
            org.delete(THING, &last)?;
            org.generate(THING, 2)
        });
    }
}

#[test]
fn objects_run_together_and_all_means_the_importable_ones() {
    let mut lab = Lab {
        threads: 3,
        ..Lab::new()
    };
    lab.change(|org| org.define(thing("Closed__c").not_queryable()));
    lab.change(|org| org.define(thing("Picky__c").requires_filter("Name")));
    let objects = [
        "Account",
        "Contact",
        "Opportunity",
        "AccountHistory",
        "TaskStatus",
        THING,
    ];
    objects.iter().for_each(|object| drop(lab.seed(object, 60)));
    let all = Selection {
        all: true,
        exclude: vec!["task".into(), "*__mdt".into()],
        ..Selection::default()
    };
    for job in [Job::Init, Job::Update] {
        succeeded(lab.run_in(&lab.world.context(), job, &all)).unwrap();
        for object in objects {
            lab.assert_mirrors(object);
            lab.change(|org| org.generate(object, 1));
        }
    }
    let listed: BTreeSet<String> = lab
        .state_file()
        .lines()
        .map(|line| line.split(',').next().unwrap().to_owned())
        .collect();
    assert!(objects.iter().all(|object| listed.contains(*object)));
    assert!(
        ["Task", "Region__mdt", "Closed__c", "Picky__c"]
            .iter()
            .all(|object| !listed.contains(*object))
    );

    lab.threads = 1;
    let typo = Selection {
        exclude: vec!["Contcat".into()],
        ..all
    };
    let error = lab
        .run_in(&lab.world.context(), Job::Init, &typo)
        .unwrap_err();
    assert!(error.to_string().contains("Did you mean Contact?"));
}
