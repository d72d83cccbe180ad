use std::sync::Arc;

use arrow_schema::{DataType, Field as Column, Schema};
use howdah_core::Kind as ErrorKind;
use howdah_salesforce_api::*;
use howdah_sim::salesforce::{Kind, Object, ResultPages, Route, Value};

use crate::support::*;

const BOTH: [Transport; 2] = [Transport::Rest, Transport::Bulk];

fn with_columns(request: ReadRequest, columns: &[(&str, DataType)]) -> ReadRequest {
    let column = |(name, data_type): &(&str, DataType)| Column::new(*name, data_type.clone(), true);
    let schema = Arc::new(Schema::new(columns.iter().map(column).collect::<Vec<_>>()));
    ReadRequest { schema, ..request }
}

#[test]
fn both_apis_deliver_every_kind_of_value_in_both_schemas() {
    let sim = sim_with(300);
    sim.org().settings.rest_page_rows = 70;
    sim.org().generate("Shipment__c", 50).unwrap();
    let client = login(&sim);
    for (object, types) in [THING, "Shipment__c"]
        .map(|o| [(o, Types::Text), (o, Types::Logical)])
        .concat()
    {
        for transport in BOTH {
            let mut request = request(&client, object, transport);
            request.schema = Arc::new(request.object.schema(types));
            assert_matches_org(&sim, object, &read(&client, request).unwrap());
        }
    }
}

#[test]
fn a_small_read_is_one_call_and_a_large_one_goes_to_bulk() {
    let sim = sim_with(100);
    let client = login(&sim);
    let everything = request(&client, THING, Transport::Auto);
    let nothing = ReadRequest {
        filter: since(sim.org().now() + 10),
        ..everything.clone()
    };
    for (request, rows) in [(&everything, 100), (&nothing, 0)] {
        sim.clear_requests();
        assert_eq!(read(&client, request.clone()).unwrap().len(), rows);
        assert_eq!(sim.api_calls(), 1);
    }
    sim.org().generate(THING, 50).unwrap();
    sim.org().settings.bulk_polls = 3;
    let planned = client.read(everything).unwrap();
    assert!(planned.uses_bulk());
    assert_eq!(planned.expected_rows(), Some(150));
}

#[test]
fn every_page_is_fetched_however_the_pages_are_listed() {
    let sim = sim_with(250);
    sim.org().settings.bulk_chunk_rows = 20;
    let client = login(&sim);
    for (spelling, listings) in [
        (ResultPages::Live, 3),
        (ResultPages::Documented, 3),
        (ResultPages::Absent, 1),
    ] {
        sim.org().settings.result_pages = spelling;
        sim.clear_requests();
        assert_reads_exactly(&sim, &client, THING, Transport::Auto);
        assert_eq!(sim.count(Route::BulkResults), 13, "{spelling:?}");
        assert_eq!(sim.count(Route::BulkResultPages), listings, "{spelling:?}");
    }
}

#[test]
fn an_empty_object_gives_no_batch() {
    let sim = sim_with(0);
    let client = login(&sim);
    for transport in BOTH {
        assert_eq!(
            batches(&client, request(&client, THING, transport)),
            Ok(vec![])
        );
    }
}

#[test]
fn one_chunk_feeds_every_split_in_bounded_batches() {
    let sim = sim_with(0);
    for _ in 0..300 {
        let long = Value::from("x".repeat(10_000));
        sim.org()
            .insert("Account", &[("Description", long)])
            .unwrap();
    }
    let client = login(&sim);
    for transport in BOTH {
        let mut request = request(&client, "Account", transport);
        request.filter.is_deleted = Some(false);
        let mut splits = client.read(request).unwrap().splits(3);
        let mut batches: Vec<_> = splits
            .iter_mut()
            .map(|split| split.next().unwrap())
            .collect();
        batches.extend(splits.into_iter().flatten());
        let batches: Vec<_> = batches.into_iter().map(Result::unwrap).collect();
        assert_eq!(
            batches.iter().map(|batch| batch.num_rows()).sum::<usize>(),
            300
        );
        assert!(
            batches
                .iter()
                .all(|batch| batch.get_array_memory_size() < 1 << 20)
        );
    }
    assert_eq!(sim.count(Route::BulkResults), 1);
}

#[test]
fn rows_of_megabytes_arrive_whole_or_are_refused_by_name() {
    let sim = sim_with(0);
    for text in [
        "a\"\n".repeat(1_200_000),
        "small".into(),
        "é".repeat(1_500_000),
    ] {
        sim.org()
            .insert("Account", &[("Description", text.into())])
            .unwrap();
    }
    let client = login(&sim);
    for transport in BOTH {
        assert_reads_exactly(&sim, &client, "Account", transport);
        let mut request = request(&client, "Account", transport);
        request.max_row_bytes = 1_000_000;
        let error = read(&client, request).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::BadData);
        assert_mentions(&error, "larger than 1.0 MB");
    }
}

#[test]
fn an_object_of_800_fields_is_read_through_both_apis() {
    let sim = sim_with(0);
    let wide = (0..800).fold(Object::standard("Wide__c"), |object, number| {
        object.field(
            &format!("package__A_name_of_the_usual_length_{number}__c"),
            Kind::Text,
        )
    });
    sim.org().define(wide).unwrap();
    sim.org().generate("Wide__c", 12).unwrap();
    sim.org().settings.rest_page_rows = 5;
    let client = login(&sim);
    for transport in [Transport::Auto, Transport::Bulk] {
        assert_reads_exactly(&sim, &client, "Wide__c", transport);
    }
    assert_eq!(sim.count(Route::Composite), 1);

    let request = request(&client, "Wide__c", Transport::Auto);
    let hidden = "package__A_name_of_the_usual_length_7__c";
    sim.org().set_field_hidden("Wide__c", hidden, true).unwrap();
    let error = read(&client, request).unwrap_err();
    assert_eq!(error.cause, Cause::UnknownField);
    assert_mentions(&error, hidden);
}

#[test]
fn what_bulk_refuses_comes_by_rest() {
    let sim = sim_with(120);
    let with_json = Object::standard("Event__c").field("Payload__c", Kind::Json);
    sim.org().define(with_json).unwrap();
    let client = login(&sim);
    for object in ["TaskStatus", "Attachment", "Event__c"] {
        sim.org().generate(object, 110).unwrap();
        assert_reads_exactly(&sim, &client, object, Transport::Auto);
    }
    sim.org().settings.bulk_jobs_max = 0;
    assert_reads_exactly(&sim, &client, THING, Transport::Auto);
    assert_eq!(sim.count(Route::BulkResults), 0);
}

#[test]
fn a_blob_is_base64_in_a_text_column_and_has_a_limit() {
    let sim = sim_with(0);
    let body = [("Body", Value::Bytes(vec![0xfb; 3001]))];
    let id = sim.org().insert("Attachment", &body).unwrap();
    let client = login(&sim);
    let request = request(&client, "Attachment", Transport::Auto);
    let mut request = with_columns(request, &[("Body", DataType::Utf8)]);
    let expected = "+/v7".repeat(1000) + "+w==";
    assert_eq!(
        read(&client, request.clone()).unwrap()[0]["Body"],
        expected.into()
    );
    request.max_row_bytes = 3000;
    assert_mentions(&read(&client, request).unwrap_err(), &id);
}

#[test]
fn text_that_looks_like_null_or_latin_1_stays_as_it_is() {
    let sim = sim_with(0);
    for text in [
        "NA",
        "N/A",
        "#N/A",
        "None",
        "NULL",
        "null",
        "ãñõ",
        " ",
        "2024-02-29T23:59:59.000+0000",
    ] {
        sim.org()
            .insert("Account", &[("Name", text.into())])
            .unwrap();
    }
    let client = login(&sim);
    for transport in BOTH {
        assert_reads_exactly(&sim, &client, "Account", transport);
    }
}

#[test]
fn numbers_are_never_rounded_to_fit() {
    let sim = sim_with(0);
    let object = Object::standard("Sum__c").field("Count__c", Kind::Int);
    let object = object
        .field("Big__c", Kind::Long)
        .field("Price__c", Kind::Currency);
    sim.org().define(object).unwrap();
    sim.org().settings.whole_numbers_as_doubles = true;
    let values = [
        ("Count__c", Value::Int(47)),
        ("Big__c", Value::Int((1 << 53) + 1)),
        ("Price__c", Value::Double(0.123_456_789_012_345_67)),
    ];
    let id = sim.org().insert("Sum__c", &values).unwrap();
    let client = login(&sim);
    for transport in BOTH {
        assert_reads_exactly(&sim, &client, "Sum__c", transport);
        for (column, narrow, wider) in [
            ("Price__c", DataType::Int32, DataType::Float64),
            ("Big__c", DataType::Int32, DataType::Int64),
            ("Big__c", DataType::Float64, DataType::Utf8),
        ] {
            let request = request(&client, "Sum__c", transport);
            let error =
                read(&client, with_columns(request.clone(), &[(column, narrow)])).unwrap_err();
            assert_mentions(&error, &id);
            read(&client, with_columns(request, &[(column, wider.clone())])).unwrap();
            let column = column.into();
            assert_eq!(error.cause, Cause::DoesNotFit { column, wider });
        }
    }
}

#[test]
fn a_location_in_the_old_schema_is_json_and_still_suits_bulk() {
    let sim = sim_with(0);
    let depot = Object::standard("Depot__c")
        .field("Site__c", Kind::Location)
        .field("Site__Latitude__s", Kind::Double)
        .field("Site__Longitude__s", Kind::Double);
    sim.org().define(depot).unwrap();
    let site = [
        ("Site__Latitude__s", 52.37.into()),
        ("Site__Longitude__s", (-4.9).into()),
    ];
    sim.org().insert("Depot__c", &site).unwrap();
    sim.org().insert("Depot__c", &[]).unwrap();
    let client = login(&sim);
    for transport in BOTH {
        let columns = [("Id", DataType::Utf8), ("site__C", DataType::Utf8)];
        let rows = read(
            &client,
            with_columns(request(&client, "Depot__c", transport), &columns),
        )
        .unwrap();
        assert_eq!(
            rows[0]["site__C"],
            r#"{"latitude":52.37,"longitude":-4.9}"#.into()
        );
        assert_eq!(rows[1]["site__C"], Value::Null);
    }
    assert_eq!(sim.count(Route::BulkResults), 1);
}

#[test]
fn any_type_values_are_spelled_alike_by_both_apis() {
    let sim = sim_with(0);
    sim.org()
        .define(Object::history("Old__History").field("NewValue", Kind::AnyType))
        .unwrap();
    for value in [
        Value::DateTime(1_709_251_199_000),
        Value::Date(19_782),
        4.5.into(),
        true.into(),
        "a+0000".into(),
    ] {
        sim.org()
            .insert("Old__History", &[("NewValue", value)])
            .unwrap();
    }
    let client = login(&sim);
    for transport in BOTH {
        assert_reads_exactly(&sim, &client, "Old__History", transport);
    }
}

#[test]
fn filters_and_scopes_select_the_right_rows() {
    let sim = sim_with(30);
    let all = sim.org().ids(THING).unwrap();
    sim.org().advance(100);
    let now = sim.org().now();
    sim.org().edit(THING, &all[3]).unwrap();
    sim.org().delete(THING, &all[5]).unwrap();
    let id_range = Filter {
        id_range: Some(IdRange {
            from: Some(all[4].clone()),
            until: Some(all[7].clone()),
        }),
        ..Filter::default()
    };
    let deleted = Filter {
        is_deleted: Some(true),
        ..Filter::default()
    };
    let client = login(&sim);
    for (filter, scope, expected) in [
        (since(now), Scope::Live, &[3][..]),
        (since(now), Scope::All, &[3, 5]),
        (id_range, Scope::Live, &[4, 6]),
        (deleted, Scope::All, &[5]),
    ] {
        let expected: Vec<String> = expected.iter().map(|row| all[*row].clone()).collect();
        for transport in BOTH {
            let mut request = request(&client, THING, transport);
            assert_eq!(
                client.count(&request.object, &filter, scope),
                Ok(expected.len() as u64)
            );
            (request.filter, request.scope) = (filter.clone(), scope);
            assert_eq!(ids(&read(&client, request).unwrap()), expected);
        }
    }
}

#[test]
fn a_list_of_ids_may_be_of_any_length_and_repeat_itself() {
    let sim = sim_with(0);
    sim.org().define(Object::bare("Tag__c")).unwrap();
    sim.org().generate("Tag__c", 4500).unwrap();
    let wanted = sim.org().ids("Tag__c").unwrap()[..4100].to_vec();
    let short_forms = wanted.iter().map(|id| id[..15].to_owned());
    let client = login(&sim);
    let mut request = request(&client, "Tag__c", Transport::Auto);
    request.filter.ids = Some(short_forms.chain(wanted.clone()).collect());
    let before = client.calls();
    assert_eq!(ids(&read(&client, request.clone()).unwrap()), wanted);
    request.filter.ids = Some(Vec::new());
    assert_eq!(read(&client, request), Ok(vec![]));
    assert_eq!(client.calls() - before, 3);
}

#[test]
fn objects_that_cannot_be_read_whole_are_recognisable() {
    let sim = sim_with(0);
    sim.org()
        .define(Object::standard("Hidden__c").not_queryable())
        .unwrap();
    let vote = Object::standard("Vote").field("ParentId", Kind::Reference);
    sim.org().define(vote.requires_filter("ParentId")).unwrap();
    let client = login(&sim);
    for object in client.objects().unwrap() {
        let outcome = read(&client, request(&client, &object.name, Transport::Auto));
        let expected = (!object.importable()).then_some(Cause::NotReadable);
        assert_eq!(
            outcome.err().map(|error| error.cause),
            expected,
            "{}",
            object.name
        );
    }
}
