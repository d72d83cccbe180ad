use howdah_sim::salesforce::{Effect, Fault, Route};

use crate::{Api, header, ok, refusal};

#[test]
fn a_fault_strikes_only_the_requests_that_it_names() {
    let api = Api::demo();
    let fault = Fault::on(Route::Describe, Effect::Status(503));
    api.sim.fail(fault.matching("Contact").after(1).times(2));
    let objects = ["Contact", "Account", "Contact", "Contact", "Contact"];
    let statuses = objects.map(|name| api.get(&format!("/sobjects/{name}/describe")).status());
    assert_eq!(statuses, [200, 200, 503, 503, 200]);
    assert_eq!(api.sim.pending_faults(), 0);
    assert_eq!(
        (api.sim.count(Route::Describe), api.sim.api_calls()),
        (5, 3)
    );
}

#[test]
fn downloads_can_be_cut_short_or_miscounted() {
    let api = Api::demo();
    api.sim.org().generate("Account", 10).unwrap();
    let job = api.job("SELECT Id FROM Account");
    let results = format!("{job}/results");
    for effect in [Effect::CutBody, Effect::ShortPage] {
        api.sim.fail(Fault::on(Route::BulkResults, effect));
    }
    let cut = api.get(&results);
    assert_eq!(cut.status(), 200);
    assert!(cut.bytes().is_err());
    let short = api.get(&results);
    assert_eq!(header(&short, "sforce-numberofrecords"), "10");
    assert_eq!(short.text().unwrap().lines().skip(1).count(), 9);

    api.sim.fail(Fault::on(Route::Any, Effect::WrongCount(2)));
    assert_eq!(ok(api.get(&job))["numberRecordsProcessed"], 12);
}

#[test]
fn the_daily_quota_runs_out() {
    let api = Api::demo();
    api.sim.org().settings.api_max = 1;
    let last = api.get("/limits");
    assert_eq!(header(&last, "sforce-limit-info"), "api-usage=1/1");
    assert_eq!(refusal(api.get("/limits")), "403 REQUEST_LIMIT_EXCEEDED");
}

#[test]
fn a_hook_changes_the_org_just_before_a_request() {
    let api = Api::demo();
    let insert = |org: &mut howdah_sim::salesforce::Org| drop(org.insert("Account", &[]));
    api.sim.before(Route::Query, insert);
    for _ in 0..2 {
        assert_eq!(api.query("SELECT COUNT() FROM Account")["totalSize"], 1);
    }
}
