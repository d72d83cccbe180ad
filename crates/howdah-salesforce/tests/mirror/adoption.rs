//! Datasets that salesforce2hadoop wrote.

use howdah_faults::visible_files;
use howdah_salesforce::{Mode, Outcome, Selection, status};
use howdah_sim::salesforce::{DEMO_WSDL, Field, Kind, Org, Value};

use crate::{
    lab::*,
    table::{column, schema_text},
};

const CONTACT: &str = "Contact";

/// Six contacts, of which the first has two versions.
fn old_dataset() -> (Lab, Vec<String>) {
    let lab = Lab::new();
    let ids = lab.seed(CONTACT, 6);
    lab.old_tool_imports(CONTACT, None);
    rename(&lab, &ids[0], "second");
    lab.advance(HOUR);
    lab.old_tool_imports(CONTACT, Some(&ids[..1]));
    (lab, ids)
}

fn rename(lab: &Lab, id: &str, name: &str) {
    lab.change(|org| org.update(CONTACT, id, &[("LastName", name.into())]));
}

fn changes_in_history(lab: &Lab) -> Vec<String> {
    let mut changes = column(&lab.history(CONTACT), "howdah_change");
    changes.sort();
    changes
}

#[test]
fn update_appends_only_what_changed_and_leaves_the_old_files_alone() {
    for memory in [None, Some(20_000)] {
        let (mut lab, ids) = old_dataset();
        lab.memory = memory;
        let before = visible_files(&lab.folder(CONTACT));
        let first = lab.ok(Job::Update, CONTACT);
        assert_eq!(
            (first.outcome, first.mode, first.rows),
            (Outcome::Unchanged, Some(Mode::Append), 7)
        );

        for name in ["third", "fourth in the same second"] {
            rename(&lab, &ids[0], name);
            assert_eq!(lab.ok(Job::Update, CONTACT).tally.updated, 1);
        }
        lab.change(|org| org.delete(CONTACT, &ids[1]));
        for pause in [0, 0, DAY] {
            lab.advance(pause);
            assert_eq!(lab.ok(Job::Update, CONTACT).rows, 9);
            assert_eq!(column(&lab.history(CONTACT), "Id"), &ids[1..2]);
        }
        let after = visible_files(&lab.folder(CONTACT));
        assert!(
            before
                .iter()
                .all(|(path, content)| after.get(path) == Some(content))
        );
        assert_eq!(lab.ok(Job::Verify, CONTACT).outcome, Outcome::Matches);
    }
}

#[test]
fn the_first_update_fetches_what_the_old_tool_missed_even_without_its_state() {
    for keeps_state in [true, false] {
        let (lab, ids) = old_dataset();
        rename(&lab, &ids[2], "missed");
        lab.change(|org| org.generate(CONTACT, 1));
        lab.change(|org| org.hard_delete(CONTACT, &ids[3], false));
        // The old tool's clock was a year fast.
        lab.world
            .at(STATE)
            .put(if keeps_state {
                b"Contact,2028-01-01T00:00:00.5+02:00"
            } else {
                b""
            })
            .unwrap();
        lab.advance(50 * DAY);
        let tally = lab.ok(Job::Update, CONTACT).tally;
        assert_eq!((tally.inserted, tally.updated, tally.deleted), (1, 1, 1));
    }
}

#[test]
fn compact_makes_a_mirror_and_can_be_undone() {
    let (lab, ids) = old_dataset();
    lab.change(|org| org.delete(CONTACT, &ids[1]));
    lab.ok(Job::Update, CONTACT);
    for round in 0..7 {
        rename(&lab, &ids[0], &format!("version {round} of one second"));
        lab.ok(Job::Update, CONTACT);
    }
    let before = visible_files(&lab.world.at(BASE));
    let report = lab.ok(Job::Compact, CONTACT);
    assert_eq!(
        (report.mode, report.tally.superseded, report.tally.deleted),
        (Some(Mode::Mirror), 8, 1)
    );
    lab.assert_mirrors(CONTACT);
    assert_eq!(lab.history(CONTACT).len(), 9);

    lab.undo_last(CONTACT);
    assert_eq!(visible_files(&lab.world.at(BASE)), before);
    rename(&lab, &ids[2], "appended again");
    let report = lab.ok(Job::Update, CONTACT);
    assert_eq!((report.mode, report.rows), (Some(Mode::Append), 15));

    lab.ok(Job::Compact, CONTACT);
    rename(&lab, &ids[2], "merged");
    assert_eq!(lab.update_and_check(CONTACT).rows, 5);
}

#[test]
fn compact_before_any_update_needs_no_login_and_is_checked_by_the_next_update() {
    let (lab, ids) = old_dataset();
    lab.sim.clear_requests();
    assert_eq!(lab.ok(Job::Compact, CONTACT).rows, 6);
    assert_eq!(lab.sim.requests().len(), 0);
    lab.change(|org| org.set_silently(CONTACT, &ids[4], &[("LastName", "quiet".into())]));
    assert!(lab.update_and_check(CONTACT).swept);
}

#[test]
fn a_row_that_comes_back_unchanged_is_restored_and_not_appended() {
    let (lab, ids) = old_dataset();
    for shared in [false, true] {
        lab.change(|org| org.set_shared(CONTACT, &ids[1], shared));
        lab.advance(DAY);
        assert_eq!(lab.ok(Job::Update, CONTACT).rows, 7);
    }
    assert_eq!(changes_in_history(&lab), ["deleted", "restored"]);
    lab.ok(Job::Compact, CONTACT);
    lab.assert_mirrors(CONTACT);
}

#[test]
fn a_formula_or_archiving_appends_no_row_unless_full_is_given() {
    const SHIPMENT: &str = "Shipment__c";
    let mut lab = Lab::new();
    let tasks = lab.seed("Task", 2);
    lab.old_tool_imports("Task", None);
    lab.change(|org| org.archive("Task", &tasks[0]));
    assert_eq!(lab.ok(Job::Update, "Task").rows, 2);

    let ids = lab.seed(SHIPMENT, 20);
    // This one is read again, within the overlap.
    lab.change(|org| org.edit(SHIPMENT, &ids[0]));
    lab.old_tool_imports(SHIPMENT, None);
    for _ in 0..2 {
        lab.change(|org| org.recalculate(SHIPMENT));
        lab.advance(DAY);
        let report = lab.ok(Job::Update, SHIPMENT);
        assert_eq!((report.swept, report.rows), (true, 20));
    }
    lab.options.full = true;
    assert!(lab.ok(Job::Update, SHIPMENT).rows > 20);
}

#[test]
fn the_old_tools_spelling_appends_no_row_and_is_replaced_after_compact() {
    const HISTORY: &str = "AccountHistory";
    let lab = Lab::new();
    let dump = [("NewValue", "java.util.GregorianCalendar[time=?]".into())];
    let id = lab.change(|org| org.insert(HISTORY, &dump));
    lab.old_tool_imports(HISTORY, None);
    lab.change(|org| org.set_silently(HISTORY, &id, &[("NewValue", Value::Date(19_782))]));
    lab.advance(HOUR);
    assert_eq!(lab.ok(Job::Update, HISTORY).rows, 1);
    assert_eq!(lab.ok(Job::Verify, HISTORY).outcome, Outcome::Matches);

    lab.ok(Job::Compact, HISTORY);
    lab.update_and_check(HISTORY);
}

#[test]
fn the_first_update_after_compact_compares_every_value() {
    let (lab, ids) = old_dataset();
    // As in a column that the old tool added, and never filled for this row.
    lab.change(|org| org.set_silently(CONTACT, &ids[4], &[("LastName", "quiet".into())]));
    assert_eq!(lab.ok(Job::Update, CONTACT).rows, 7);
    lab.ok(Job::Compact, CONTACT);
    assert_eq!(lab.update_and_check(CONTACT).tally.updated, 1);
    assert!(!lab.ok(Job::Update, CONTACT).swept);
}

#[test]
fn an_appended_version_keeps_the_values_of_a_hidden_field() {
    for memory in [None, Some(20_000)] {
        let (mut lab, ids) = old_dataset();
        lab.memory = memory;
        let names = column(&lab.change(|org| org.rows(CONTACT)), "LastName");
        lab.change(|org| org.set_field_hidden(CONTACT, "LastName", true));
        for email in ["one@example.com", "two@example.com"] {
            for id in &ids {
                lab.change(|org| org.update(CONTACT, id, &[("Email", email.into())]));
            }
            assert_eq!(lab.ok(Job::Update, CONTACT).tally.updated, 6);
        }
        lab.ok(Job::Compact, CONTACT);
        lab.assert_mirrors(CONTACT);
        assert_eq!(column(&lab.rows(CONTACT), "LastName"), names);
    }
}

#[test]
fn status_says_that_it_has_not_counted_the_old_tools_rows() {
    let (lab, _) = old_dataset();
    let counts = || {
        let context = lab.world.context();
        let report = status(&context, &lake(&context), &Selection::default(), None);
        let object = report.unwrap().objects.remove(0);
        (object.rows, object.files_uncounted)
    };
    assert_eq!(counts(), (0, 2));
    lab.ok(Job::Update, CONTACT);
    assert_eq!(counts(), (7, 0));
}

#[test]
fn compact_refuses_to_pretend_that_it_left_a_column_out() {
    let (mut lab, _) = old_dataset();
    let files = lab.files(CONTACT);
    lab.options.exclude_columns = vec!["Contact.Email".into()];
    lab.fails(Job::Compact, CONTACT, "already has the column Email");
    assert_eq!(lab.files(CONTACT), files);
}

#[test]
fn the_old_tool_may_go_on_appending() {
    let (lab, ids) = old_dataset();
    lab.ok(Job::Update, CONTACT);
    rename(&lab, &ids[5], "by the old tool");
    lab.old_tool_imports(CONTACT, Some(&ids[5..]));
    let report = lab.ok(Job::Update, CONTACT);
    assert_eq!((report.rows, report.files_written), (8, 0));
}

#[test]
fn the_schema_gains_a_column_only_from_a_newer_wsdl() {
    let (mut lab, _) = old_dataset();
    let schema = schema_text(&lab.folder(CONTACT));
    lab.change(|org| org.add_field(CONTACT, Field::new("Tier__c", Kind::Text), false));
    lab.ok(Job::Update, CONTACT);
    assert_eq!(schema_text(&lab.folder(CONTACT)), schema);
    assert!(lab.notes().contains("lacks Tier__c"));

    let birthdate = "<element name=\"Birthdate\"";
    let tier = "<element name=\"Tier__c\" nillable=\"true\" minOccurs=\"0\" type=\"xsd:string\"/>";
    lab.use_wsdl(&DEMO_WSDL.replacen(birthdate, &format!("{tier}{birthdate}"), 1));
    assert_eq!(lab.ok(Job::Update, CONTACT).rows, 7);
    assert!(lab.rows(CONTACT)[0].contains_key("Tier__c"));
}

#[test]
fn compact_keeps_a_column_that_only_old_files_have() {
    let (lab, _) = old_dataset();
    let emails = column(&lab.rows(CONTACT), "Email");
    let without = schema_text(&lab.folder(CONTACT)).replace("\"Email\"", "\"Other\"");
    for path in [".metadata/schema.avsc", ".metadata/schemas/2.avsc"] {
        lab.folder(CONTACT)
            .join(path)
            .put(without.as_bytes())
            .unwrap();
    }
    lab.ok(Job::Compact, CONTACT);
    assert_eq!(column(&lab.rows(CONTACT), "Email"), emails[1..]);
}

#[test]
fn another_orgs_dataset_is_not_adopted() {
    let (lab, _) = old_dataset();
    let other = Lab {
        world: lab.world.clone(),
        ..Lab::of(Org::demo(1))
    };
    other.fails(
        Job::Update,
        CONTACT,
        "none of the dataset's rows is in this org",
    );
    assert_eq!(lab.history(CONTACT), []);
}
