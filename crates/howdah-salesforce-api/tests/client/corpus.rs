//! Real WSDLs and descriptions, from the folder that `HOWDAH_CORPUS` names.

use std::{fs, path::PathBuf, sync::Arc};

use howdah_salesforce_api::*;
use howdah_sim::salesforce::{Org, Sim};

use crate::support::*;

fn files(prefix: &str) -> Vec<PathBuf> {
    let folder = PathBuf::from(std::env::var("HOWDAH_CORPUS").unwrap()).join("salesforce");
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    let matching = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    let paths: Vec<PathBuf> = matching.map(|entry| entry.path()).collect();
    assert!(!paths.is_empty());
    paths
}

fn assert_imports(org: Org, objects: &[ObjectInfo]) {
    let sim = Sim::start(org).unwrap();
    let client = login(&sim);
    let listed = client.objects().unwrap();
    let mut imported = 0;
    for object in objects {
        if !listed
            .iter()
            .any(|entry| entry.name == object.name && entry.importable())
        {
            continue;
        }
        imported += 1;
        sim.org().generate(&object.name, 3).unwrap();
        for (types, transport) in [
            (Types::Text, Transport::Bulk),
            (Types::Logical, Transport::Rest),
        ] {
            let mut request = ReadRequest::new(object, Arc::new(object.schema(types)));
            (request.transport, request.scope) = (transport, Scope::All);
            assert_matches_org(&sim, &object.name, &read(&client, request).unwrap());
        }
    }
    assert!(
        imported * 10 > objects.len() * 8,
        "{imported} of {}",
        objects.len()
    );
}

#[test]
#[ignore = "needs HOWDAH_CORPUS"]
fn the_objects_of_real_wsdls_import() {
    for path in files("enterprise-") {
        let mut org = Org::new(1);
        org.load_wsdl(&fs::read_to_string(&path).unwrap()).unwrap();
        assert_imports(org, Wsdl::read(&path).unwrap().objects());
    }
}

#[test]
#[ignore = "needs HOWDAH_CORPUS"]
fn really_described_objects_import() {
    for path in files("describe-") {
        let json = fs::read_to_string(&path).unwrap();
        let mut org = Org::new(1);
        org.load_describe(&json).unwrap();
        assert_imports(org, &[ObjectInfo::from_describe(json.as_bytes()).unwrap()]);
    }
}
