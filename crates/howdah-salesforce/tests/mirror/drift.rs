//! Fields that come, go and change, and fields that must stay out.

use howdah_core::Kind as ErrorKind;
use howdah_salesforce::Options;
use howdah_sim::salesforce::{DEMO_WSDL, Field, Kind, Route, Value};

use crate::{
    lab::*,
    table::{assert_rows_equal, column, schema_text},
};

fn each_format(test: impl Fn(Lab, Vec<String>)) {
    for format in FORMATS {
        let (lab, ids) = Lab::with_things(
            8,
            Options {
                format: Some(format),
                history: Some(true),
                ..Options::default()
            },
        );
        test(lab, ids);
    }
}

#[test]
fn a_new_field_is_added_and_backfilled_and_an_empty_one_rewrites_nothing() {
    each_format(|lab, _| {
        let files = lab.files(THING);
        lab.change(|org| org.add_field(THING, Field::new("Empty__c", Kind::Date), false));
        lab.update_and_check(THING);
        assert_eq!(lab.files(THING), files);
        assert!(schema_text(&lab.folder(THING)).contains("Empty__c"));

        lab.change(|org| org.add_field(THING, Field::new("Full__c", Kind::Text), true));
        lab.update_and_check(THING);
        assert!(lab.notes().contains("new columns: Full__c"));
        assert!(
            lab.folder(THING)
                .join(".metadata/schemas/3.avsc")
                .exists()
                .unwrap()
        );
    });
}

#[test]
fn a_hidden_field_keeps_its_values_through_edits_and_catches_up_when_shown_again() {
    each_format(|lab, ids| {
        let names = column(&lab.rows(THING), "Name");
        lab.change(|org| org.update(THING, &ids[0], &[("Name", "changed unseen".into())]));
        lab.change(|org| org.set_field_hidden(THING, "Name", true));
        lab.change(|org| {
            ids.iter()
                .try_for_each(|id| org.update(THING, id, &[("Size__c", Value::Int(1))]))
        });
        lab.update_and_check(THING);
        assert_eq!(column(&lab.rows(THING), "Name"), names);
        assert!(lab.notes().contains("no longer refreshed: Name"));

        lab.advance(HOUR);
        lab.ok(Job::Update, THING);
        lab.change(|org| org.set_field_hidden(THING, "Name", false));
        assert_eq!(lab.update_and_check(THING).tally.updated, 1);
    });
}

#[test]
fn a_changed_type_widens_the_dataset_and_its_history() {
    each_format(|lab, ids| {
        lab.change(|org| org.update(THING, &ids[0], &[("Size__c", Value::Int(41))]));
        lab.update_and_check(THING);
        lab.change(|org| org.delete(THING, &ids[0]));
        lab.update_and_check(THING);
        let deleted_size = || {
            let history = lab.history(THING).into_iter();
            history
                .filter(|row| row["howdah_change"] == "deleted".into())
                .map(|row| row["Size__c"].clone())
                .collect::<Vec<_>>()
        };
        for (kind, expected) in [
            (Kind::Double, Value::Double(41.0)),
            (Kind::Text, "41.0".into()),
            (Kind::Int, "41.0".into()),
        ] {
            lab.change(|org| org.retype_field(THING, "Size__c", kind));
            lab.update_and_check(THING);
            assert_eq!(deleted_size(), [expected]);
        }
    });
}

#[test]
fn a_fraction_in_an_int_field_widens_it_and_a_whole_double_does_not() {
    each_format(|lab, ids| {
        lab.sim.org().settings.whole_numbers_as_doubles = true;
        lab.change(|org| org.update(THING, &ids[0], &[("Size__c", Value::Int(47))]));
        lab.update_and_check(THING);
        assert_eq!(lab.rows(THING)[0]["Size__c"], Value::Int(47));

        lab.change(|org| org.update(THING, &ids[0], &[("Size__c", Value::Double(47.5))]));
        lab.update_and_check(THING);
        assert!(lab.notes().contains("widened: Size__c to double"));
    });
}

#[test]
fn a_field_that_vanishes_during_the_run_keeps_its_values() {
    let (lab, ids) = Lab::with_things(3, Options::default());
    let names = column(&lab.rows(THING), "Name");
    lab.change(|org| org.edit(THING, &ids[0]));
    lab.sim
        .before(Route::Query, |org| org.remove_field(THING, "Name").unwrap());
    lab.update_and_check(THING);
    assert_eq!(column(&lab.rows(THING), "Name"), names);
}

#[test]
fn a_stale_wsdl_is_reported_with_the_fields_that_it_lacks() {
    let mut lab = Lab::new();
    lab.use_wsdl(DEMO_WSDL);
    lab.seed("Account", 3);
    lab.change(|org| org.add_field("Account", Field::new("Tier__c", Kind::Text), true));
    lab.change(|org| org.remove_field("Account", "Phone"));
    for job in [Job::Init, Job::Update] {
        lab.ok(job, "Account");
        assert!(
            lab.notes()
                .contains("Account: the WSDL is stale: it lacks Tier__c"),
            "{}",
            lab.notes()
        );
    }
    assert_eq!(lab.rows("Account")[0]["Phone"], Value::Null);
}

#[test]
fn excluded_columns_are_never_selected_even_by_later_runs_or_after_the_journal_is_lost() {
    let exclude_columns = vec![
        "thing__c.NAME".into(),
        "SystemMod*".into(),
        "IsDeleted".into(),
        "Secret*".into(),
    ];
    let mut lab = Lab {
        options: Options {
            exclude_columns,
            ..Options::default()
        },
        ..Lab::new()
    };
    lab.change(|org| org.add_field(THING, Field::new("Secret1__c", Kind::Text), true));
    let ids = lab.seed(THING, 60);
    lab.ok(Job::Init, THING);
    lab.options.exclude_columns.clear();
    lab.change(|org| org.add_field(THING, Field::new("Secret2__c", Kind::Text), true));
    let left_out = [
        "Name",
        "SystemModstamp",
        "IsDeleted",
        "Secret1__c",
        "Secret2__c",
    ];
    for round in 0..3 {
        lab.change(|org| org.update(THING, &ids[round], &[("Size__c", Value::Int(5))]));
        lab.change(|org| org.delete(THING, &ids[10 + round]));
        assert_eq!(lab.ok(Job::Update, THING).swept, round > 0);
        assert_rows_equal(
            &lab.rows(THING),
            &lab.change(|org| org.rows(THING)),
            &left_out,
        );
        lab.advance(DAY);
        if round == 1 {
            lab.folder(THING).join("_howdah").delete_tree().unwrap();
        }
    }
    let queries = lab
        .sim
        .requests()
        .into_iter()
        .filter_map(|request| request.soql);
    let selected: String = queries
        .map(|soql| soql.split(" FROM ").next().unwrap().to_owned())
        .collect();
    for name in left_out {
        assert!(
            !selected.contains(name) && !schema_text(&lab.folder(THING)).contains(name),
            "{name}"
        );
    }
}

#[test]
fn a_location_and_its_parts_are_left_out_together() {
    let location = |lab: &Lab| {
        let org = lab.sim.org();
        let mut names = org
            .object("Shipment__c")
            .unwrap()
            .fields()
            .map(|field| field.name.clone());
        names
            .find_map(|name| Some(name.strip_suffix("__Latitude__s")?.to_owned()))
            .unwrap()
    };
    for (ending, columns_left) in [("__c", 0), ("__Latitude__s", 1)] {
        let mut lab = Lab::new();
        lab.use_wsdl(DEMO_WSDL);
        let stem = location(&lab);
        lab.options.exclude_columns = vec![format!("{stem}{ending}")];
        lab.ok(Job::Init, "Shipment__c");
        assert_eq!(
            schema_text(&lab.folder("Shipment__c"))
                .matches(&format!("\"{stem}__"))
                .count(),
            columns_left
        );
    }
}

#[test]
fn an_exclusion_that_would_not_work_is_refused_before_any_row_is_read() {
    let (mut lab, _) = Lab::with_things(1, Options::default());
    lab.sim.clear_requests();
    for (pattern, object, saying) in [
        ("Emial", "Contact", "Did you mean Email?"),
        ("Contcat.Email", "Contact", "no such object"),
        ("Id", "Contact", "needs its Id"),
        ("Name", THING, "already has the column Name"),
    ] {
        lab.options.exclude_columns = vec![pattern.into()];
        assert_eq!(
            lab.fails(Job::Init, object, saying).kind(),
            ErrorKind::Usage
        );
    }
    assert_eq!(lab.sim.count(Route::Query), 0);
}
