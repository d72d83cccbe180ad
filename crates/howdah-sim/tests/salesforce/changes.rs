use howdah_sim::salesforce::{Field, Kind, Value};
use serde_json::json;

use crate::{Api, column, header, ok, refusal};

const WINDOW: &str = "?start=2026-01-01T00:00:00Z&end=2026-01-01T01:00:00Z";

#[test]
fn each_kind_of_disappearance_shows_where_it_should() {
    let api = Api::demo();
    let ids = api.sim.org().generate("Task", 7).unwrap();
    {
        let mut org = api.sim.org();
        org.delete("Task", &ids[1]).unwrap();
        org.archive("Task", &ids[2]).unwrap();
        org.delete("Task", &ids[3]).unwrap();
        org.purge("Task", &ids[3]).unwrap();
        org.hard_delete("Task", &ids[4], true).unwrap();
        org.hard_delete("Task", &ids[5], false).unwrap();
        org.set_shared("Task", &ids[6], false).unwrap();
    }
    let soql = "SELECT Id FROM Task ORDER BY Id";
    assert_eq!(column(&api.query(soql), "Id"), ids[..1]);
    assert_eq!(column(&ok(api.soql("/queryAll", soql)), "Id"), ids[..3]);
    assert_eq!(api.sim.org().ids("Task").unwrap(), [&*ids[0], &ids[2]]);
    let log = ok(api.get(&format!("/sobjects/Task/deleted/{WINDOW}")));
    let logged = json!({"records": log["deletedRecords"]});
    assert_eq!(column(&logged, "id"), [&*ids[1], &ids[3], &ids[4]]);

    api.sim.org().undelete("Task", &ids[1]).unwrap();
    assert_eq!(column(&api.query(soql), "Id"), ids[..2]);
}

#[test]
fn an_open_transaction_hides_its_rows_and_holds_the_covered_date() {
    let api = Api::demo();
    let updated = || ok(api.get(&format!("/sobjects/Account/updated/{WINDOW}")));
    let (transaction, id) = {
        let mut org = api.sim.org();
        org.advance(90);
        let transaction = org.begin();
        let id = org.within(transaction, |org| org.insert("Account", &[]));
        org.advance(600);
        (transaction, id.unwrap())
    };
    let held = json!({"ids": [], "latestDateCovered": "2026-01-01T00:01:00.000+0000"});
    assert_eq!(updated(), held);
    assert!(api.sim.org().edit("Account", &id).is_err());

    api.sim.org().commit(transaction).unwrap();
    let released = json!({"ids": [id], "latestDateCovered": "2026-01-01T00:11:00.000+0000"});
    assert_eq!(updated(), released);
    let page = api.query("SELECT SystemModstamp FROM Account");
    let stamps = column(&page, "SystemModstamp");
    assert_eq!(stamps, ["2026-01-01T00:01:30.000+0000"]);
}

#[test]
fn the_logs_have_a_reach_and_a_size() {
    let api = Api::demo();
    let get = |log: &str| api.get(&format!("/sobjects/Account/{log}{WINDOW}"));
    api.sim.org().generate("Account", 3).unwrap();
    api.sim.org().advance(16 * 86_400);
    assert_eq!(refusal(get("deleted")), "400 INVALID_REPLICATION_DATE");
    let reply = get("updated");
    assert_eq!(header(&reply, "date"), "Sat, 17 Jan 2026 00:00:00 GMT");
    assert_eq!(reply.status(), 200);
    api.sim.org().settings.id_limit = 2;
    assert_eq!(refusal(get("updated")), "400 EXCEEDED_ID_LIMIT");
    api.sim.org().advance(15 * 86_400);
    assert_eq!(refusal(get("updated")), "400 INVALID_REPLICATION_DATE");
}

#[test]
fn drift_and_formulas_move_no_stamp() {
    let api = Api::demo();
    let name = "Shipment__c";
    let (before, after) = {
        let mut org = api.sim.org();
        org.insert(name, &[("Parcels__c", 4.into())]).unwrap();
        org.generate(name, 9).unwrap();
        let before = org.rows(name).unwrap();
        org.advance(60);
        org.recalculate(name).unwrap();
        let field = Field::new("New__c", Kind::Boolean);
        org.add_field(name, field, false).unwrap();
        org.remove_field(name, "Cost__c").unwrap();
        org.set_field_hidden(name, "Notes__c", true).unwrap();
        org.retype_field(name, "Parcels__c", Kind::Text).unwrap();
        (before, org.rows(name).unwrap())
    };
    let same = |field: &str| before.iter().zip(&after).all(|(a, b)| a[field] == b[field]);
    assert!(same("SystemModstamp") && same("Name") && !same("DaysInTransit__c"));
    assert_eq!(after[0]["Parcels__c"], "4".into());
    assert_eq!(after[0]["New__c"], Value::Bool(false));
    let described = ok(api.get("/sobjects/shipment__c/describe")).to_string();
    for gone in ["Cost__c", "Notes__c"] {
        assert!(!described.contains(gone) && !after[0].contains_key(gone));
        let reply = api.soql("/query", &format!("SELECT {gone} FROM {name}"));
        assert_eq!(refusal(reply), "400 INVALID_FIELD");
    }
}

#[test]
fn organization_follows_the_org_id() {
    let api = Api::demo();
    api.sim.org().id = "00D000000000001EAA".into();
    let page = api.query("SELECT Id FROM Organization");
    assert_eq!(column(&page, "Id"), ["00D000000000001EAA"]);
}
