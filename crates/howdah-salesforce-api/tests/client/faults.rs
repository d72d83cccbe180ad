use howdah_core::Kind;
use howdah_salesforce_api::*;
use howdah_sim::salesforce::{Effect, Fault, ResultPages, Route, Sim};

use crate::support::*;

fn timeout() -> Effect {
    Effect::error(
        400,
        "QUERY_TIMEOUT",
        "Your query request was running for too long.",
    )
}

/// Several pages through either API.
fn paged_sim() -> Sim {
    let sim = sim_with(120);
    sim.org().settings.bulk_chunk_rows = 50;
    sim.org().settings.rest_page_rows = 50;
    sim
}

#[test]
fn a_passing_fault_at_any_call_changes_nothing() {
    let sim = paged_sim();
    let client = login(&sim);
    for (transport, listing) in [
        (Transport::Rest, ResultPages::Live),
        (Transport::Auto, ResultPages::Live),
        (Transport::Auto, ResultPages::Absent),
    ] {
        sim.org().settings.result_pages = listing;
        let request = request(&client, THING, transport);
        let before = client.calls();
        let clean = read(&client, request.clone()).unwrap();
        for call in 0..(client.calls() - before) as usize {
            for effect in [
                Effect::Status(503),
                Effect::Status(420),
                Effect::CutBody,
                Effect::ExpireSession,
                Effect::Concurrency,
            ] {
                sim.fail(Fault::on(Route::Any, effect.clone()).after(call));
                assert!(
                    read(&client, request.clone()).unwrap() == clean,
                    "{effect:?} at {call}"
                );
                assert_eq!(sim.pending_faults(), 0);
            }
        }
    }
}

#[test]
fn an_expired_session_resumes_the_same_job() {
    let sim = paged_sim();
    sim.org().settings.bulk_chunk_rows = 10;
    sim.org().settings.session_calls = Some(4);
    assert_reads_exactly(&sim, &login(&sim), THING, Transport::Bulk);
    assert_eq!(sim.count(Route::BulkCreate), 1);
    assert!(sim.count(Route::Token) > 3);
}

/// One page of several blocks, so that rows are handed out before a cut.
fn sim_with_a_long_page() -> Sim {
    let sim = sim_with(0);
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let text: String = std::iter::repeat_with(|| random.alphanumeric())
            .take(10_000)
            .collect();
        sim.org()
            .insert("Account", &[("Description", text.into())])
            .unwrap();
    }
    sim
}

#[test]
fn a_cut_download_resumes_with_no_row_lost_or_repeated() {
    let sim = sim_with_a_long_page();
    sim.fail(Fault::on(Route::BulkResults, Effect::CutBody).times(2));
    sim.fail(Fault::on(Route::BulkResults, Effect::ShortPage));
    assert_reads_exactly(&sim, &login(&sim), "Account", Transport::Bulk);
    assert_eq!(
        (sim.count(Route::BulkCreate), sim.count(Route::BulkResults)),
        (1, 4)
    );
}

#[test]
fn counts_that_stay_wrong_fail_the_read() {
    let sim = paged_sim();
    let client = login(&sim);
    for (transport, route, effect) in [
        (Transport::Bulk, Route::BulkResults, Effect::ShortPage),
        (Transport::Bulk, Route::BulkResults, Effect::WrongCount(-1)),
        (Transport::Bulk, Route::BulkStatus, Effect::WrongCount(1)),
        (Transport::Bulk, Route::BulkStatus, Effect::WrongCount(-1)),
        (Transport::Rest, Route::QueryMore, Effect::ShortPage),
        (Transport::Rest, Route::Query, Effect::WrongCount(-1)),
    ] {
        sim.fail(Fault::on(route, effect.clone()).times(100));
        let error = read(&client, request(&client, THING, transport)).unwrap_err();
        assert_eq!(error.kind(), Kind::Retryable, "{route:?} {effect:?}");
        assert_mentions(&error, "Salesforce counted");
        sim.clear_faults();
    }
}

#[test]
fn a_short_only_page_is_asked_for_again() {
    let sim = sim_with(10);
    sim.fail(Fault::on(Route::Query, Effect::ShortPage));
    assert_reads_exactly(&sim, &login(&sim), THING, Transport::Auto);
}

#[test]
fn rows_deleted_during_a_rest_read_are_no_miscount() {
    let sim = paged_sim();
    sim.before(Route::QueryMore, |org| {
        org.advance(5);
        for id in org.ids(THING).unwrap().iter().step_by(2) {
            org.delete(THING, id).unwrap();
        }
        org.generate(THING, 100).unwrap();
    });
    let client = login(&sim);
    let rows = read(&client, request(&client, THING, Transport::Rest)).unwrap();
    assert!((60..120).contains(&rows.len()), "{}", rows.len());
}

#[test]
fn a_blob_that_is_missing_is_an_error_unless_its_record_is_gone() {
    let sim = sim_with(0);
    let body = [("Body", howdah_sim::salesforce::Value::Bytes(vec![1; 5000]))];
    let id = sim.org().insert("Attachment", &body).unwrap();
    let client = login(&sim);
    let request = request(&client, "Attachment", Transport::Auto);
    sim.fail(Fault::on(Route::Blob, Effect::CutBody));
    assert_matches_org(&sim, "Attachment", &read(&client, request.clone()).unwrap());

    sim.fail(Fault::on(
        Route::Blob,
        Effect::error(404, "NOT_FOUND", "no such resource"),
    ));
    assert_mentions(&read(&client, request.clone()).unwrap_err(), &id);

    sim.before(Route::Blob, move |org| {
        org.hard_delete("Attachment", &id, true).unwrap()
    });
    assert_eq!(read(&client, request), Ok(vec![]));
}

#[test]
fn a_query_that_times_out_is_cut_into_narrower_ones() {
    let sim = paged_sim();
    let client = login(&sim);
    let listed = Filter {
        ids: sim.org().ids(THING).ok(),
        ..Filter::default()
    };
    let recent = since(sim.org().now() - 2 * 86_400);
    for (filter, cut) in [
        (Filter::default(), "Id <"),
        (recent, "SystemModstamp <"),
        (listed, "Id IN"),
    ] {
        for transport in [Transport::Rest, Transport::Auto] {
            let mut request = request(&client, THING, transport);
            request.filter = filter.clone();
            sim.clear_requests();
            sim.fail(
                Fault::on(Route::Query, timeout())
                    .matching("IsDeleted")
                    .times(3),
            );
            sim.fail(
                Fault::on(
                    Route::BulkCreate,
                    Effect::FailJob("QUERY_TIMEOUT: too long".into()),
                )
                .times(2),
            );
            assert_matches_org(&sim, THING, &read(&client, request).unwrap());
            let queries = sim
                .requests()
                .into_iter()
                .filter_map(|request| request.soql);
            assert!(
                queries.filter(|soql| soql.contains(cut)).count() > 2,
                "{cut}"
            );
            sim.clear_faults();
        }
    }
}

#[test]
fn a_query_that_always_times_out_is_given_up() {
    let sim = paged_sim();
    let client = login(&sim);
    sim.fail(
        Fault::on(Route::Query, timeout())
            .matching("IsDeleted")
            .times(10_000),
    );
    let error = read(&client, request(&client, THING, Transport::Rest)).unwrap_err();
    assert_eq!(error.kind(), Kind::Retryable);
    assert_mentions(&error, "QUERY_TIMEOUT");
    assert!(client.calls() < 100);
}

#[test]
fn a_failed_job_is_run_again_or_left_to_rest() {
    let sim = paged_sim();
    let client = login(&sim);
    let fail = |reason: &str, times| {
        sim.fail(Fault::on(Route::BulkCreate, Effect::FailJob(reason.into())).times(times));
    };
    for reason in [
        "InternalServerError : try later",
        "FeatureNotEnabled : Binary field not supported",
    ] {
        fail(reason, 1);
        assert_reads_exactly(&sim, &client, THING, Transport::Bulk);
    }
    fail("InternalServerError : try later", 2);
    let error = read(&client, request(&client, THING, Transport::Bulk)).unwrap_err();
    assert_eq!(error.kind(), Kind::Retryable);
    assert_mentions(&error, "try later");
}

#[test]
fn stops_short_of_the_daily_quota() {
    let sim = sim_with(0);
    sim.org().settings.api_max = 1000;
    sim.org().settings.api_used = 940;
    let client = login(&sim);
    let error = std::iter::repeat_with(|| client.objects())
        .find_map(Result::err)
        .unwrap();
    assert_eq!((error.kind(), error.cause), (Kind::Retryable, Cause::Quota));
    assert_eq!(sim.org().settings.api_used, 950);
    assert_eq!(client.quota().map(|quota| quota.remaining), Some(0));
}

#[test]
fn a_read_that_the_quota_cannot_cover_is_not_begun() {
    let sim = sim_with(0);
    sim.org()
        .define(howdah_sim::salesforce::Object::bare("Tag__c"))
        .unwrap();
    sim.org().generate("Tag__c", 7000).unwrap();
    sim.org().settings.api_max = 100;
    sim.org().settings.api_used = 91;
    let client = login(&sim);
    let error = read(&client, request(&client, "Tag__c", Transport::Rest)).unwrap_err();
    assert_eq!(error.cause, Cause::Quota);
    assert_eq!(sim.count(Route::QueryMore), 0);
}

#[test]
fn a_spent_quota_is_not_asked_again() {
    let sim = sim_with(0);
    let client = login(&sim);
    sim.fail(Fault::on(Route::DescribeGlobal, Effect::Quota));
    for _ in 0..2 {
        let error = client.objects().unwrap_err();
        assert_eq!((error.kind(), error.cause), (Kind::Retryable, Cause::Quota));
    }
    assert_eq!(sim.count(Route::DescribeGlobal), 1);
}

#[test]
fn every_split_reports_an_error_that_one_met() {
    let sim = paged_sim();
    let client = login(&sim);
    let splits = client
        .read(request(&client, THING, Transport::Bulk))
        .unwrap()
        .splits(3);
    sim.fail(Fault::on(Route::BulkResults, Effect::Status(404)).after(1));
    for split in splits {
        assert_mentions(&split.last().unwrap().unwrap_err(), "Thing__c: Bulk job");
    }
}
