//! Finding every change, and doing nothing about what has not changed.

use howdah_salesforce::{Options, Outcome};
use howdah_sim::salesforce::{Effect, Fault, Kind, Object, Route, Value};
use jiff::SignedDuration;

use crate::{
    lab::*,
    table::{column, text},
};

fn rename(lab: &Lab, id: &str, name: &str) {
    lab.change(|org| org.update(THING, id, &[("Name", name.into())]));
}

#[test]
fn an_update_without_changes_writes_no_file_and_costs_at_most_five_calls() {
    let mut lab = Lab::new();
    lab.options.history = Some(true);
    lab.change(|org| org.define(thing("Unlogged__c").not_replicateable()));
    for object in [
        THING,
        "Unlogged__c",
        "Task",
        "AccountHistory",
        "Region__mdt",
    ] {
        let ids = lab.seed(object, 20);
        lab.ok(Job::Init, object);
        lab.change(|org| org.generate(object, 3));
        lab.change(|org| org.delete(object, &ids[0]));
        lab.update_and_check(object);
        let files = (lab.files(object), lab.history(object));

        // The new rows and the deletion are still inside the overlap.
        lab.org = howdah_salesforce::Org::new(login(&lab.sim), None);
        lab.sim.clear_requests();
        assert_eq!(lab.update_and_check(object).outcome, Outcome::Unchanged);
        assert!(
            lab.sim.api_calls() <= 5,
            "{object}: {:?}",
            lab.sim.requests()
        );
        assert_eq!((lab.files(object), lab.history(object)), files);
    }
}

#[test]
fn a_row_changed_twice_in_one_second_is_not_missed() {
    let (lab, ids) = Lab::with_things(
        5,
        Options {
            overlap: SignedDuration::ZERO,
            ..Options::default()
        },
    );
    for name in ["first", "second"] {
        rename(&lab, &ids[2], name);
        assert_eq!(lab.update_and_check(THING).tally.updated, 1);
    }
}

#[test]
fn the_watermark_waits_for_a_long_transaction_with_or_without_a_delete_log() {
    let lab = Lab::new();
    lab.change(|org| org.define(thing("Unlogged__c").not_replicateable()));
    for object in [THING, "Unlogged__c"] {
        let ids = lab.seed(object, 5);
        let (began, transaction) = lab.change(|org| Ok((org.now(), org.begin())));
        lab.change(|org| {
            org.within(transaction, |org| {
                org.edit(object, &ids[0])?;
                org.delete(object, &ids[1])?;
                org.generate(object, 1)
            })
        });
        for job in [Job::Init, Job::Update] {
            lab.advance(3 * HOUR);
            assert!(lab.ok(job, object).watermark.unwrap().as_second() <= began);
        }
        lab.change(|org| org.commit(transaction));
        let report = lab.update_and_check(object);
        assert!(!report.swept && report.watermark.unwrap().as_second() > began);
    }
}

#[test]
fn a_row_stamped_just_before_the_watermark_is_caught_by_the_overlap() {
    let (lab, ids) = Lab::with_things(5, Options::default());
    let stamp = lab
        .ok(Job::Update, THING)
        .watermark
        .unwrap()
        .as_millisecond()
        - 2000;
    let values = [
        ("Name", "late".into()),
        ("SystemModstamp", Value::DateTime(stamp)),
    ];
    lab.change(|org| org.set_silently(THING, &ids[0], &values));
    assert_eq!(lab.update_and_check(THING).tally.updated, 1);
}

#[test]
fn the_first_import_has_no_lower_bound() {
    let lab = Lab::new();
    lab.change(|org| org.generate_aged(THING, 10, 20 * 365 * DAY));
    lab.ok(Job::Init, THING);
    lab.assert_mirrors(THING);
}

#[test]
fn deleted_rows_move_to_the_history_with_their_time_and_come_back_when_undeleted() {
    for format in FORMATS {
        let (lab, ids) = Lab::with_things(
            5,
            Options {
                format: Some(format),
                ..Options::default()
            },
        );
        let (row, time) = lab.change(|org| Ok((org.row(THING, &ids[1])?, org.now())));
        lab.change(|org| org.delete(THING, &ids[1]));
        rename(&lab, &ids[2], "its old version is not kept");
        lab.advance(HOUR);
        assert_eq!(lab.update_and_check(THING).tally.deleted, 1);
        let mut expected = row;
        expected.insert("howdah_change".into(), "deleted".into());
        expected.insert("howdah_changed_at".into(), Value::DateTime(time * 1000));
        assert_eq!(lab.history(THING), [expected]);

        lab.change(|org| org.undelete(THING, &ids[1]));
        assert_eq!(lab.update_and_check(THING).tally.inserted, 1);
    }
}

#[test]
fn history_keeps_each_version_once_and_is_remembered() {
    let (mut lab, ids) = Lab::with_things(
        1,
        Options {
            history: Some(true),
            ..Options::default()
        },
    );
    lab.options.history = None;
    let first = text(&lab.rows(THING)[0], "Name");
    for name in ["second", "third"] {
        rename(&lab, &ids[0], name);
        lab.update_and_check(THING);
        lab.update_and_check(THING);
    }
    let mut versions = column(&lab.history(THING), "Name");
    versions.sort_by_key(|name| name == "second");
    assert_eq!(versions, [first, "second".to_owned()]);
}

#[test]
fn logged_hard_deletes_go_at_once_and_unlogged_ones_and_formulas_with_the_daily_sweep() {
    let (lab, ids) = Lab::with_things(60, Options::default());
    lab.change(|org| org.hard_delete(THING, &ids[0], true));
    assert!(!lab.update_and_check(THING).swept);

    lab.change(|org| org.hard_delete(THING, &ids[1], false));
    lab.change(|org| org.recalculate(THING));
    lab.advance(20 * HOUR);
    assert_eq!(lab.ok(Job::Update, THING).outcome, Outcome::Unchanged);
    lab.advance(4 * HOUR);
    lab.sim.clear_requests();
    assert!(lab.update_and_check(THING).swept);
    let listing = "SELECT Id,SystemModstamp,Age__c FROM";
    assert!(lab.sim.requests().iter().any(|request| {
        request
            .soql
            .as_ref()
            .is_some_and(|soql| soql.replace(", ", ",").starts_with(listing))
    }));
}

#[test]
fn full_finds_a_value_that_changed_without_a_stamp() {
    let (mut lab, ids) = Lab::with_things(5, Options::default());
    lab.change(|org| org.set_silently(THING, &ids[0], &[("Name", "quiet".into())]));
    lab.options.full = true;
    assert_eq!(lab.update_and_check(THING).tally.updated, 1);
}

#[test]
fn a_sweep_waits_while_the_quota_is_low_and_changes_still_arrive() {
    let (lab, ids) = Lab::with_things(5, Options::default());
    lab.advance(2 * DAY);
    rename(&lab, &ids[0], "new");
    lab.change(|org| {
        (org.settings.api_max, org.settings.api_used) = (1000, 935);
        Ok(())
    });
    assert!(!lab.update_and_check(THING).swept);
    assert!(lab.notes().contains("sweep is put off"));
    lab.sim.org().settings.api_used = 0;
    assert!(lab.update_and_check(THING).swept);
}

#[test]
fn archived_tasks_are_not_deleted_ones() {
    let lab = Lab::new();
    let ids = lab.seed("Task", 6);
    lab.change(|org| org.archive("Task", &ids[0]));
    lab.change(|org| org.delete("Task", &ids[1]));
    assert_eq!(lab.ok(Job::Init, "Task").rows, 5);
    lab.change(|org| org.archive("Task", &ids[2]));
    lab.advance(DAY);
    assert_eq!(lab.update_and_check("Task").rows, 5);
}

#[test]
fn an_undelete_that_moves_no_cursor_is_not_taken_for_a_delete() {
    let lab = Lab::new();
    lab.change(|org| org.define(Object::history("Trail").field("Name", Kind::Text)));
    let ids = lab.seed("Trail", 3);
    lab.ok(Job::Init, "Trail");
    lab.change(|org| {
        org.delete("Trail", &ids[0])
            .and_then(|()| org.undelete("Trail", &ids[0]))
    });
    assert_eq!(lab.update_and_check("Trail").rows, 3);
}

#[test]
fn rows_that_change_during_an_import_or_a_sweep_are_neither_doubled_nor_lost() {
    for (rows, route) in [(40, Route::QueryMore), (90, Route::BulkResults)] {
        let lab = Lab::new();
        lab.sim.org().settings.rest_page_rows = 10;
        let mut ids = lab.seed(THING, rows);
        for job in [Job::Init, Job::Update] {
            let (edited, deleted) = (ids.clone(), ids.split_off(ids.len() - 2));
            lab.sim.before(route, move |org| {
                org.advance(2);
                edited.iter().for_each(|id| org.edit(THING, id).unwrap());
                deleted.iter().for_each(|id| org.delete(THING, id).unwrap());
                org.generate(THING, 2).unwrap();
                org.advance(HOUR);
            });
            lab.ok(job, THING);
            let stored = column(&lab.rows(THING), "Id");
            assert!(stored.is_sorted_by(|a, b| a < b));
            assert!(!lab.update_and_check(THING).swept);
            lab.advance(DAY);
        }
    }
}

#[test]
fn a_download_that_comes_up_short_commits_nothing() {
    let (lab, _) = Lab::with_things(90, Options::default());
    let before = lab.rows(THING);
    lab.advance(DAY);
    lab.sim
        .fail(Fault::on(Route::BulkResults, Effect::ShortPage).times(100));
    lab.fails(Job::Update, THING, THING);
    assert_eq!(lab.rows(THING), before);
}

#[test]
fn an_object_of_800_fields_and_one_with_blobs_are_mirrored() {
    let lab = Lab::new();
    let wide = (0..800).fold(Object::standard("Wide__c"), |object, number| {
        object.field(&format!("A_rather_long_name_{number}__c"), Kind::Text)
    });
    lab.change(|org| org.define(wide));
    for object in ["Wide__c", "Attachment"] {
        let ids = lab.seed(object, 4);
        lab.ok(Job::Init, object);
        lab.change(|org| org.edit(object, &ids[0]));
        lab.update_and_check(object);
    }
}
