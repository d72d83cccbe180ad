use howdah_sim::salesforce::ResultPages;
use reqwest::Method;
use serde_json::json;

use crate::{Api, header, ok, refusal, text};

#[test]
fn csv_quotes_every_value() {
    let api = Api::demo();
    let values = [
        ("Name", "a \"b\",\nc".into()),
        ("AnnualRevenue", 1e7.into()),
    ];
    api.sim.org().insert("Account", &values).unwrap();
    let job = api.job("SELECT Name, Phone, AnnualRevenue, CreatedDate FROM Account");
    let reply = api.get(&format!("{job}/results"));
    assert_eq!(header(&reply, "sforce-locator"), "null");
    assert_eq!(
        reply.text().unwrap(),
        "\"Name\",\"Phone\",\"AnnualRevenue\",\"CreatedDate\"\n\
         \"a \"\"b\"\",\nc\",\"\",\"1.0E7\",\"2026-01-01T00:00:00.000Z\"\n"
    );
}

#[test]
fn result_pages_cover_every_row_once_in_both_spellings() {
    let api = Api::demo();
    let ids = api.sim.org().generate("Account", 23).unwrap();
    api.sim.org().settings.bulk_chunk_rows = 2;
    let job = api.job("SELECT Id FROM Account");
    for (spelling, keys) in [
        (
            ResultPages::Live,
            ["resultChunks", "resultLink", "nextRecordsUrl"],
        ),
        (
            ResultPages::Documented,
            ["resultPages", "resultUrl", "nextRecordUrl"],
        ),
    ] {
        api.sim.org().settings.result_pages = spelling;
        let mut seen = Vec::new();
        let mut next = Some(format!("{job}/resultPages"));
        while let Some(path) = next {
            let listing = ok(api.get(&path));
            for link in listing[keys[0]].as_array().unwrap() {
                let page = api.get(text(&link[keys[1]])).text().unwrap();
                seen.extend(page.lines().skip(1).map(|id| id.replace('"', "")));
            }
            next = listing[keys[2]].as_str().map(str::to_owned);
        }
        assert_ne!(seen, ids, "an unordered result must not come in Id order");
        seen.sort();
        assert_eq!(seen, ids);
    }
    let overrun = api.get(&format!("{job}/results?maxRecords=5"));
    assert_eq!(header(&overrun, "sforce-numberofrecords"), "5");
}

#[test]
fn refuses_what_bulk_refuses() {
    let api = Api::demo();
    for (soql, expected) in [
        ("SELECT Id FROM TaskStatus", "400 INVALIDENTITY"),
        ("SELECT BillingAddress FROM Account", "400 API_ERROR"),
        ("SELECT Body FROM Attachment", "400 API_ERROR"),
        ("SELECT COUNT() FROM Account", "400 API_ERROR"),
        ("SELECT Id FROM Account OFFSET 1", "400 API_ERROR"),
    ] {
        assert_eq!(refusal(api.create_job(soql)), expected, "{soql}");
    }
    let job = api.job("SELECT Id FROM Account");
    let at = |version| api.get(&format!("/services/data/v{version}.0{job}/results"));
    assert_eq!([46, 59, 60].map(|v| at(v).status()), [404, 409, 200]);
    api.sim.org().settings.bulk_jobs_max = 1;
    let second = api.create_job("SELECT Id FROM Account");
    assert_eq!(refusal(second), "400 LIMIT_EXCEEDED");
}

#[test]
fn a_job_has_results_only_once_it_completes() {
    let api = Api::demo();
    api.sim.org().settings.bulk_polls = 1;
    let job = api.job("SELECT Id FROM Account");
    assert_eq!(api.get(&format!("{job}/results")).status(), 400);
    assert_eq!(ok(api.get(&job))["state"], "InProgress");
    assert_eq!(ok(api.get(&job))["state"], "JobComplete");
    assert_eq!(
        api.get(&format!("{job}/results")).text().unwrap(),
        "\"Id\"\n"
    );

    let job = api.job("SELECT Id FROM Account");
    let abort = api.request(Method::PATCH, &job);
    let abort = abort.json(&json!({"state": "Aborted"}));
    assert_eq!(ok(abort.send().unwrap())["state"], "Aborted");
    let delete = api.request(Method::DELETE, &job).send().unwrap();
    assert_eq!(delete.status(), 204);
    assert_eq!(api.get(&job).status(), 404);
}
