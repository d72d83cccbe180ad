//! The ways in which salesforce2hadoop lost or corrupted data. None may come back.

use howdah_core::Kind as ErrorKind;
use howdah_faults::{Fault as StoreFault, Injector};
use howdah_salesforce::{Options, Outcome, Selection};
use howdah_sim::salesforce::{DEMO_WSDL, Effect, Fault, Route, Value};

use crate::{
    lab::*,
    table::{column, text},
};

#[test]
fn updating_one_object_leaves_the_other_lines_of_the_state_file() {
    let (lab, _) = Lab::with_things(1, Options::default());
    let others = [
        "Account,2016-08-26T14:03:07.412+02:00",
        "not a line that anyone understands",
    ];
    let saved = format!(
        "\u{feff}{}\r\n\r\nthing__c,2001-01-01T00:00:00Z\r\n{}\r\n",
        others[0], others[1]
    );
    lab.world.at(STATE).put(saved.as_bytes()).unwrap();
    let watermark = lab.ok(Job::Update, THING).watermark.unwrap();
    assert_eq!(
        lab.state_file(),
        format!("{}\nThing__c,{watermark}\n{}", others[0], others[1])
    );
}

#[test]
fn one_objects_failure_spares_the_others_and_the_same_command_then_succeeds() {
    let lab = Lab::new();
    let objects = ["Account", "Contact", THING];
    for job in [Job::Init, Job::Update] {
        objects
            .iter()
            .for_each(|object| drop(lab.change(|org| org.generate(object, 3))));
        lab.sim.fail(
            Fault::on(Route::Query, Effect::Status(500))
                .times(100)
                .matching("Contact"),
        );
        let failure = lab.run(job, &objects).unwrap().failure().unwrap();
        assert_eq!(failure.kind(), ErrorKind::Partial);
        assert!(failure.message().starts_with("Contact"));
        lab.assert_mirrors(THING);

        lab.sim.clear_faults();
        succeeded(lab.run(job, &objects)).unwrap();
        objects.iter().for_each(|object| lab.assert_mirrors(object));
    }
}

#[test]
fn an_unreadable_state_file_is_not_an_empty_one() {
    let (lab, _) = Lab::with_things(1, Options::default());
    let line = "Account,2016-08-26T14:03:07Z";
    lab.world.at(STATE).put(line.as_bytes()).unwrap();
    for object in [THING, "Account"] {
        let update =
            |context: &_| succeeded(lab.run_in(context, Job::Update, &Selection::named(&[object])));
        let counter = Injector::default();
        let _ = update(&lab.world.fork().context_with(&counter));
        let is_the_read =
            |call: &String| call.starts_with("read") && call.ends_with(".sf2hadoop/state");
        let read = counter.calls().iter().position(is_the_read).unwrap();
        let world = lab.world.fork();
        assert!(
            world
                .run_failing(read, StoreFault::ErrorBefore, update)
                .is_err()
        );
        assert_eq!(world.at(STATE).read().unwrap(), line.as_bytes());
    }
    lab.world
        .at(STATE)
        .put(b"\"account\";\"2016-08-26T16:03:07+02:00\";")
        .unwrap();
    lab.fails(Job::Update, "Account", "imported at 2016-08-26T14:03:07Z");
    lab.world.at(STATE).put(b"Account;26/08/2016").unwrap();
    lab.fails(Job::Update, "Account", "has no time with an offset");
}

#[test]
fn the_clients_clock_plays_no_part() {
    let now = jiff::Timestamp::now().as_second();
    for offset in [-400 * DAY, 400 * DAY] {
        let mut lab = Lab::new();
        lab.sim.org().set_time(now + offset);
        lab.org = howdah_salesforce::Org::new(login(&lab.sim), None);
        let ids = lab.seed(THING, 3);
        lab.ok(Job::Init, THING);
        lab.change(|org| org.edit(THING, &ids[0]));
        let report = lab.update_and_check(THING);
        assert!(
            !report.swept
                && (report.watermark.unwrap().as_second() - (now + offset + HOUR)).abs() < 60
        );
    }
}

#[test]
fn an_edited_row_appears_once_and_a_deleted_one_not_at_all() {
    let (lab, ids) = Lab::with_things(3, Options::default());
    lab.change(|org| {
        org.edit(THING, &ids[0])
            .and_then(|()| org.delete(THING, &ids[1]))
    });
    lab.update_and_check(THING);
    assert_eq!(
        column(&lab.rows(THING), "Id"),
        [ids[0].clone(), ids[2].clone()]
    );
}

#[test]
fn neither_a_long_gap_nor_more_deletions_than_the_log_lists_loses_anything() {
    let never = jiff::SignedDuration::from_hours(1_000_000);
    let (lab, ids) = Lab::with_things(
        30,
        Options {
            sweep_every: never,
            ..Options::default()
        },
    );
    lab.change(|org| {
        org.edit(THING, &ids[0])
            .and_then(|()| org.hard_delete(THING, &ids[1], true))
    });
    lab.advance(400 * DAY);
    assert!(lab.update_and_check(THING).swept);

    lab.sim.org().settings.id_limit = 3;
    for (batch, pause) in [(&ids[2..12], 600), (&ids[12..22], 0)] {
        for id in batch {
            lab.change(|org| org.hard_delete(THING, id, true));
            lab.advance(pause);
        }
        assert_eq!(lab.update_and_check(THING).tally.deleted, 10);
    }
}

#[test]
fn locations_and_typed_history_values_are_data_and_not_debug_text() {
    let mut lab = Lab::new();
    lab.use_wsdl(DEMO_WSDL);
    lab.seed("Shipment__c", 20);
    lab.change(|org| org.insert("AccountHistory", &[("NewValue", Value::Date(19_782))]));
    succeeded(lab.run(Job::Init, &["Shipment__c", "AccountHistory"])).unwrap();
    lab.assert_mirrors("Shipment__c");
    let mut values = lab
        .rows("Shipment__c")
        .into_iter()
        .flat_map(|row| row.into_values());
    assert!(values.any(|value| {
        value
            .text()
            .is_some_and(|text| text.starts_with("{\"latitude\":"))
    }));
    assert_eq!(
        text(&lab.rows("AccountHistory")[0], "NewValue"),
        "2024-02-29"
    );
}

#[test]
fn objects_without_a_created_date_or_any_cursor_are_mirrored() {
    let lab = Lab::new();
    let ids = lab.seed("Region__mdt", 5);
    lab.ok(Job::Init, "Region__mdt");
    lab.change(|org| {
        org.edit("Region__mdt", &ids[0])?;
        org.hard_delete("Region__mdt", &ids[1], false)?;
        org.generate("Region__mdt", 1)
    });
    lab.update_and_check("Region__mdt");
}

#[test]
fn an_empty_object_gets_a_schema_and_no_file_and_text_like_na_stays_text() {
    let (lab, _) = Lab::with_things(0, Options::default());
    assert_eq!(lab.files(THING).len(), 0);
    let names = ["NA", "N/A", "None", "NULL", "ãñõ"];
    // Enough rows for Bulk, whose CSV cannot quote a null.
    lab.change(|org| {
        names
            .repeat(12)
            .into_iter()
            .try_for_each(|name| org.insert(THING, &[("Name", name.into())]).map(drop))
    });
    lab.update_and_check(THING);
    assert_eq!(column(&lab.rows(THING), "Name")[..5], names);
}

#[test]
fn a_second_run_on_the_same_dataset_is_locked_out() {
    let (lab, _) = Lab::with_things(1, Options::default());
    let _first = lab.world.context().lock(&[lab.folder(THING)]).unwrap();
    assert_eq!(
        lab.fails(Job::Update, THING, "holds the lock").kind(),
        ErrorKind::Locked
    );
}

#[test]
fn an_object_that_was_never_initialised_is_skipped_and_leaves_nothing_behind() {
    let (lab, _) = Lab::with_things(1, Options::default());
    assert_eq!(lab.ok(Job::Update, "Thnig__c").outcome, Outcome::Skipped);
    assert_eq!(
        lab.notes(),
        "Thnig__c has never been initialized! Skipping... Did you mean thing__c?"
    );
    lab.fails(Job::Init, "Acount", "Did you mean Account?");
    assert!(!lab.folder("Thnig__c").exists().unwrap() && !lab.folder("Acount").exists().unwrap());
    assert_eq!(lab.ok(Job::Update, "THING__C").object, THING);
}
