use howdah_sim::salesforce::{DEMO_WSDL, Kind, Object, Org, Value};
use serde_json::json;

use crate::{Api, column, ok, refusal, text};

fn with_accounts() -> Api {
    let api = Api::demo();
    let sizes = [3.into(), Value::Null, 1.into(), 2.into()];
    for (name, size) in ["a", "B", "c", "O'Neil"].into_iter().zip(sizes) {
        let values = [("Name", name.into()), ("NumberOfEmployees", size)];
        api.sim.org().insert("Account", &values).unwrap();
        api.sim.org().advance(60);
    }
    api
}

#[test]
fn filters_and_order_follow_soql() {
    let api = with_accounts();
    for (rest, names) in [
        ("ORDER BY Name DESC LIMIT 2 OFFSET 1", "c B"),
        ("ORDER BY NumberOfEmployees", "B c O'Neil a"),
        ("ORDER BY NumberOfEmployees DESC NULLS LAST", "a O'Neil c B"),
        ("WHERE NumberOfEmployees != 1 ORDER BY Id", "a B O'Neil"),
        ("WHERE NumberOfEmployees < 2", "c"),
        ("WHERE numberofemployees = NULL", "B"),
        ("WHERE Name IN ('b', 'O\\'Neil') ORDER BY Id", "B O'Neil"),
        ("WHERE Name NOT IN ('a', 'b') AND Name LIKE '_%l'", "O'Neil"),
        ("WHERE (NOT Name > 'a') OR Name = 'c' ORDER BY Id", "a c"),
        (
            "WHERE SystemModstamp >= 2026-01-01T01:03:00+01:00",
            "O'Neil",
        ),
        ("WHERE Id < '0015g0000000002' AND IsDeleted = false", "a"),
    ] {
        let page = api.query(&format!("SELECT Name FROM account {rest}"));
        assert_eq!(column(&page, "Name").join(" "), names, "{rest}");
    }
    assert_eq!(api.query("SELECT COUNT() FROM Account")["totalSize"], 4);
    let page = api.query("SELECT MAX(CreatedDate), COUNT(NumberOfEmployees) n FROM Account");
    assert_eq!(column(&page, "expr0"), ["2026-01-01T00:03:00.000+0000"]);
    assert_eq!(page["records"][0]["n"], 3);
}

#[test]
fn refuses_what_salesforce_refuses() {
    let api = Api::demo();
    let link = Object::standard("Link").field("ParentId", Kind::Reference);
    let link = link.requires_filter("ParentId");
    api.sim.org().define(link).unwrap();
    let check = |soql: &str, code: &str| {
        let refusal = refusal(api.soql("/query", soql));
        assert_eq!(refusal, format!("400 {code}"), "{soql}");
    };
    check("SELECT Id FROM Accout", "INVALID_TYPE");
    check("SELECT Nme FROM Account", "INVALID_FIELD");
    check("SELECT Id, id FROM Account", "INVALID_FIELD");
    check("SELECT * FROM Account", "MALFORMED_QUERY");
    check("SELECT Id FROM Link", "MALFORMED_QUERY");
    for (condition, code) in [
        ("Description = 'x'", "INVALID_FIELD"),
        ("CreatedDate > '2026-01-01T00:00:00Z'", "INVALID_FIELD"),
        ("CreatedDate > 2026-01-01", "INVALID_FIELD"),
        ("CreatedDate > 2026-01-01T00:00:00 0000", "MALFORMED_QUERY"),
        ("Id = 'nope'", "INVALID_QUERY_FILTER_OPERATOR"),
        ("Id IN ()", "MALFORMED_QUERY"),
        ("Name = 'a' AND Name = 'b' OR Name = 'c'", "MALFORMED_QUERY"),
        (&"(".repeat(500), "QUERY_TOO_COMPLICATED"),
    ] {
        check(&format!("SELECT Id FROM Account WHERE {condition}"), code);
    }
}

#[test]
fn a_cursor_drops_rows_that_are_deleted_meanwhile() {
    let api = with_accounts();
    api.sim.org().settings.rest_page_rows = 2;
    let first = api.query("SELECT Name FROM Account ORDER BY Id");
    let last = api.sim.org().ids("Account").unwrap().pop().unwrap();
    api.sim.org().delete("Account", &last).unwrap();
    let second = ok(api.get(text(&first["nextRecordsUrl"])));
    assert_eq!(column(&second, "Name"), ["c"]);
    assert_eq!(second["totalSize"], 4);
    assert_eq!(second["done"], true);
}

#[test]
fn a_long_query_needs_a_composite_request() {
    let api = with_accounts();
    let url = format!(
        "/services/data/v60.0/query?q=SELECT+Id{}FROM+Account",
        "+".repeat(17_000)
    );
    assert_eq!(api.get(&url).status(), 414);
    api.sim.clear_requests();
    let part = json!({"method": "GET", "url": url, "referenceId": "q"});
    let reply = ok(api.post("/composite", json!({"compositeRequest": [part]})));
    assert_eq!(reply["compositeResponse"][0]["body"]["totalSize"], 4);
    assert_eq!(api.sim.api_calls(), 1);
}

#[test]
fn a_blob_is_a_link_to_its_bytes() {
    let api = Api::demo();
    let body = [("Body", Value::Bytes(vec![0, 255]))];
    api.sim.org().insert("Attachment", &body).unwrap();
    let page = api.query("SELECT Body FROM Attachment");
    let blob = api.get(column(&page, "Body")[0]).bytes().unwrap();
    assert_eq!(blob[..], [0, 255]);
}

#[test]
fn the_seed_decides_the_rows() {
    let rows = |seed| {
        let mut org = Org::demo(seed);
        org.set_time(0);
        org.generate("Shipment__c", 20).unwrap();
        org.rows("Shipment__c").unwrap()
    };
    assert_eq!(rows(1), rows(1));
    assert_ne!(rows(1), rows(2));
}

#[test]
fn a_list_of_ids_can_be_queried_but_is_not_described() {
    let single = r#"name="WhatId" nillable="true""#;
    let list = r#"name="WhoIds" maxOccurs="unbounded""#;
    let mut org = Org::new(1);
    org.load_wsdl(&DEMO_WSDL.replace(single, list)).unwrap();
    org.generate("Task", 1).unwrap();
    let api = Api::of(org);
    let soql = "SELECT WhoIds FROM Task";
    assert!(api.query(soql)["records"][0]["WhoIds"].is_array());
    assert_eq!(refusal(api.create_job(soql)), "400 API_ERROR");
    let described = ok(api.get("/sobjects/Task/describe")).to_string();
    assert!(described.contains("Subject") && !described.contains("WhoIds"));
}
