//! Each job, failed in every way at every storage call.

use std::collections::BTreeSet;

use howdah_faults::{Scenario, World, prove_crash_safe};
use howdah_job::Context;
use howdah_salesforce::{Options, Selection};
use howdah_sim::salesforce::{Field, Kind};

use crate::{
    lab::*,
    table::{column, schema_text, select_all},
};

/// Every Id that the lake holds beforehand must be in the dataset or its history at every moment.
fn prove(lab: &Lab, job: Job, object: &str) {
    let folders = |world: &World| {
        let name = object.to_lowercase();
        [
            world.at(BASE).join(&name),
            world.at(BASE).join(name + "_history"),
        ]
    };
    let ids = |world: &World| -> BTreeSet<String> {
        folders(world)
            .iter()
            .flat_map(|folder| column(&select_all(folder), "Id"))
            .collect()
    };
    let before = ids(&lab.world);
    let trials = prove_crash_safe(&Scenario {
        world: &lab.world,
        job: &|context: &Context| succeeded(lab.run_in(context, job, &Selection::named(&[object]))),
        observe: &|world| {
            let [data, history] = folders(world);
            let mut old = select_all(&history);
            // A compaction stamps old versions with the time of day.
            old.iter_mut()
                .for_each(|row| drop(row.remove("howdah_changed_at")));
            (
                select_all(&data),
                old,
                schema_text(&data),
                world.at(STATE).read().unwrap(),
            )
        },
        always: &|world| assert!(ids(world).is_superset(&before)),
    });
    assert!(trials > 100);
}

#[test]
fn init_converges() {
    let lab = Lab::new();
    lab.seed(THING, 3);
    prove(&lab, Job::Init, THING);
}

#[test]
fn update_converges() {
    let options = Options {
        history: Some(true),
        ..Options::default()
    };
    let lab = Lab {
        options,
        ..Lab::new()
    };
    let ids = lab.seed(THING, 3);
    lab.ok(Job::Init, THING);
    lab.change(|org| {
        org.edit(THING, &ids[0])?;
        org.delete(THING, &ids[1])?;
        org.generate(THING, 1)?;
        org.add_field(THING, Field::new("New__c", Kind::Int), false)
    });
    lab.advance(HOUR);
    prove(&lab, Job::Update, THING);
}

#[test]
fn compact_converges() {
    let lab = Lab::new();
    let ids = lab.seed("Contact", 3);
    lab.old_tool_imports("Contact", None);
    lab.change(|org| org.edit("Contact", &ids[0]));
    lab.old_tool_imports("Contact", Some(&ids[..1]));
    prove(&lab, Job::Compact, "Contact");
}
