//! Every object of the real WSDLs and describes under `HOWDAH_CORPUS` imports and updates.

use std::path::PathBuf;

use howdah_salesforce::{Outcome, Selection};
use howdah_sim::salesforce::Org;

use crate::lab::*;

fn read(name: &str) -> String {
    let folder = PathBuf::from(std::env::var("HOWDAH_CORPUS").unwrap());
    howdah_core::read_text(&folder.join("salesforce").join(name)).unwrap()
}

fn mirror_every_object(mut lab: Lab) {
    let names = lab.sim.org().object_names();
    let mut imported = 0;
    for name in &names {
        // A fresh lake keeps the in-memory store's listings short.
        lab.world = howdah_faults::World::new(&[howdah_faults::Flavour::Disk]);
        let ids = lab.seed(name, 3);
        let report = lab
            .run_in(&lab.world.context(), Job::Init, &Selection::named(&[name]))
            .unwrap();
        if let Some(error) = report.failure() {
            assert!(
                error.to_string().contains("eave it out")
                    || error.to_string().contains("no such object in the WSDL"),
                "{error}"
            );
            continue;
        }
        assert_eq!(report.objects[0].outcome, Outcome::Created);
        lab.assert_mirrors(name);
        if ids.len() == 3 {
            lab.change(|org| {
                org.delete(name, &ids[0])
                    .and_then(|()| org.generate(name, 1))
            });
            lab.advance(DAY);
            lab.update_and_check(name);
        }
        imported += 1;
    }
    assert!(
        imported * 20 >= (names.len() - 1) * 19,
        "{imported} of {}",
        names.len()
    );
}

#[test]
#[ignore = "needs HOWDAH_CORPUS"]
fn every_object_of_the_real_wsdls_is_mirrored() {
    for name in ["enterprise-v27.wsdl", "enterprise-v38-custom.wsdl"] {
        let (text, mut org) = (read(name), Org::new(1));
        org.load_wsdl(&text).unwrap();
        let mut lab = Lab::of(org);
        lab.use_wsdl(&text);
        mirror_every_object(lab);
    }
}

#[test]
#[ignore = "needs HOWDAH_CORPUS"]
fn the_real_describes_are_mirrored() {
    let mut org = Org::new(1);
    for name in ["describe-account-person.json", "describe-event.json"] {
        org.load_describe(&read(name)).unwrap();
    }
    mirror_every_object(Lab::of(org));
}
