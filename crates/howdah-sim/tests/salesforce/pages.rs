use std::io::Read;

use flate2::read::GzDecoder;
use howdah_sim::salesforce::{BENCH_OBJECT, Org, Pages, Value};
use reqwest::Method;
use tempfile::TempDir;

use crate::{Api, column, header};

fn rendered() -> (TempDir, Api) {
    let folder = TempDir::new().unwrap();
    Pages::render(folder.path(), 3, 250, 100).unwrap();
    let mut org = Org::new(1);
    org.load_pages(Pages::open(folder.path()).unwrap());
    (folder, Api::of(org))
}

#[test]
fn files_are_served_as_they_are_and_equal_the_computed_rows() {
    let (folder, api) = rendered();
    let object = api.sim.org().object(BENCH_OBJECT).unwrap().clone();
    let fields: Vec<_> = object.fields().map(|field| field.name.as_str()).collect();
    assert_eq!(fields.len(), 40);
    let job = api.job(&format!(
        "SELECT {} FROM Bench__c WHERE SystemModstamp < 2026-01-01T00:00:00Z",
        fields.join(",")
    ));
    let mut locator = String::new();
    for page in 0..3 {
        let path = format!("{job}/results?locator={locator}&maxRecords=1000");
        let request = api.request(Method::GET, &path);
        let reply = request.header("accept-encoding", "gzip").send().unwrap();
        locator = header(&reply, "sforce-locator");
        let file = std::fs::read(folder.path().join(format!("page-0000{page}.csv.gz"))).unwrap();
        assert_eq!(reply.bytes().unwrap(), file);
        let mut csv = String::new();
        GzDecoder::new(&file[..]).read_to_string(&mut csv).unwrap();
        assert_eq!(api.get(&path).text().unwrap(), csv);
    }
    assert_eq!(locator, "null");
}

#[test]
fn queries_agree_with_the_true_rows_after_changes() {
    let (_folder, api) = rendered();
    let (changed, rows) = {
        let mut org = api.sim.org();
        let mut changed = org.pick(BENCH_OBJECT, 12).unwrap();
        for id in changed.split_off(10) {
            org.delete(BENCH_OBJECT, &id).unwrap();
        }
        for id in &changed {
            org.edit(BENCH_OBJECT, id).unwrap();
        }
        changed.extend(org.generate(BENCH_OBJECT, 1).unwrap());
        (changed, org.rows(BENCH_OBJECT).unwrap())
    };
    let ids = |rest: &str| {
        let page = api.query(&format!("SELECT Id FROM Bench__c {rest}"));
        Vec::from_iter(column(&page, "Id").into_iter().map(str::to_owned))
    };
    let all = api.sim.org().ids(BENCH_OBJECT).unwrap();
    assert_eq!(all.len(), 249);
    assert_eq!(ids("ORDER BY Id"), all);
    assert_eq!(ids("ORDER BY Id LIMIT 3"), all[..3]);
    assert_eq!(ids("ORDER BY Id DESC LIMIT 2"), [&*all[248], &all[247]]);
    let recent = "WHERE SystemModstamp >= 2025-01-01T00:00:00Z ORDER BY Id";
    assert_eq!(ids(recent), changed);
    let (low, high, other) = (&all[40], &all[170], &all[200]);
    let some = format!("WHERE (Id >= '{low}' AND Id < '{high}') OR Id IN ('{other}') ORDER BY Id");
    assert_eq!(ids(&some), [&all[40..170], &all[200..201]].concat());
    let nulls = rows.iter().filter(|row| row["Text1__c"] == Value::Null);
    assert_eq!(ids("WHERE Text1__c = null").len(), nulls.count());

    api.sim.org().reset(BENCH_OBJECT).unwrap();
    assert_eq!(api.query("SELECT COUNT() FROM Bench__c")["totalSize"], 250);
}
