//! From events to rows and tables.

use howdah_agent::{Agent, BatchBuilder, Event, Plan, Row, RowFactory};
use howdah_core::Result;
use howdah_sim::bigquery::{Effect, Fault, Route};
use serde_json::json;

use super::*;

#[test]
fn headers_become_columns_as_the_old_manual_says() {
    let headers = [
        ("timestamp", "1700000000123"),
        ("kind", "click"),
        ("id", "7"),
    ];
    let at = "2023-11-14T22:13:20.123Z";
    on_both(|rig| {
        rig.sim
            .create(
                "p.d.t",
                "timestamp:TIMESTAMP,at:TIMESTAMP,kind:STRING,id:INTEGER",
            )
            .unwrap();
        for (include, exclude, row) in [
            ("", "", json!({"timestamp": at, "kind": "click", "id": 7})),
            (
                " timestamp = at , kind=,absent",
                "",
                json!({"at": at, "kind": "click"}),
            ),
            ("", "id, kind", json!({"timestamp": at})),
            ("timestamp=at,id", "id", json!({"at": at, "kind": "click"})),
        ] {
            let lists = format!(
                "k1.rowFactory.includeHeaders = {include}\nk1.rowFactory.excludeHeaders = {exclude}"
            );
            deliver(
                &rig.start(&format!("{OLD_CLASS}\n{lists}")),
                event(&headers, "unused"),
            );
            assert_eq!(rig.rows("t").pop(), Some(row));
        }
    });
}

#[test]
fn the_id_header_lets_insert_all_drop_a_repeat() {
    let rig = Rig::new("insertAll");
    let agent = rig.start("k1.rowFactory.idHeader = id\nk1.rowFactory.includeHeaders = n");
    let long = "x".repeat(200);
    for (number, id) in ["a", "a", " ", " ", &long, &long].into_iter().enumerate() {
        deliver(&agent, event(&[("n", &number.to_string()), ("id", id)], ""));
    }
    assert_eq!(rig.numbers("t"), [0, 2, 3, 4]);
}

#[test]
fn a_body_is_json_or_one_column_or_whatever_a_library_user_makes_of_it() {
    struct Length;

    impl RowFactory for Length {
        fn fill<'a>(&'a self, event: Event<'a>, row: &mut Row<'a>) -> Result<()> {
            row.push_text("n", event.body().len().to_string());
            Ok(())
        }
    }

    let body = "\u{feff} {\"N\": 5, \"short\": null}\r";
    on_both(|rig| {
        rig.sim
            .create("p.d.t", "body:STRING,raw:BYTES,host:STRING")
            .unwrap();
        let mut registry = registry();
        registry.row_factory(&["length"], |_| Ok(Box::new(Length)));
        for (lines, body, row) in [
            ("json", body, json!({"n": 5})),
            (
                "json\nk1.rowFactory.includeHeaders = host",
                body,
                json!({"n": 5, "host": "h"}),
            ),
            ("text", body, json!({"body": body})),
            (
                "text\nk1.rowFactory.bodyColumn = raw",
                "hi",
                json!({"raw": "aGk="}),
            ),
            ("length", "four", json!({"n": 4})),
        ] {
            let properties = properties(&rig.lines(&format!("k1.rowFactory = {lines}")));
            let agent =
                Agent::start(Plan::new(&properties, "a1", &registry), environment()).unwrap();
            deliver(&agent, event(&[("host", "h")], body));
            assert_eq!(rig.rows("t").pop(), Some(row));
        }
    });
}

#[test]
fn each_event_is_routed_by_its_own_headers() {
    on_both(|rig| {
        rig.sim.create("q.e.t_a", "n:INTEGER").unwrap();
        rig.sim.create("p.d.t_b", "n:INTEGER,kind:STRING").unwrap();
        let agent = rig.start("k1.projectId = %{p}\nk1.datasetId = %{d}\nk1.tableId = t_%{kind}");
        let places = [
            ["q", "e", "a"],
            ["p", "d", "b"],
            ["q", "e", "a"],
            ["p", "d", "../b"],
            ["p", "d", ""],
            ["p.d", "", "b"],
            ["p", "d", "b\0"],
        ];
        let mut batch = BatchBuilder::default();
        for (number, [project, dataset, kind]) in places.into_iter().enumerate() {
            batch.push(
                [
                    ("n", &*number.to_string()),
                    ("p", project),
                    ("d", dataset),
                    ("kind", kind),
                ],
                "",
            );
        }
        deliver(&agent, batch.finish());
        assert_eq!(
            rig.sim.rows("q.e.t_a").unwrap(),
            [json!({"n": 0}), json!({"n": 2})]
        );
        assert_eq!(rig.rows("t_b"), [json!({"n": 1, "kind": "b"})]);
        let reasons: Vec<_> = rig
            .letters()
            .iter()
            .map(|it| it["reason"].to_string())
            .collect();
        for expected in [
            "is no table id",
            "no `kind` header",
            "no `d` header",
            "holds a NUL",
        ] {
            assert_eq!(
                reasons.iter().filter(|it| it.contains(expected)).count(),
                1,
                "{reasons:?}"
            );
        }
    });
}

#[test]
fn a_time_escape_names_a_table_or_a_partition() {
    on_both(|rig| {
        rig.sim.create("p.d.t_2023", "n:INTEGER").unwrap();
        let agent = rig.start("k1.tableId = t_%Y$%Y%m%d\nk1.rowFactory.includeHeaders = n");
        deliver(
            &agent,
            event(&[("n", "1"), ("timestamp", "1700000000123")], ""),
        );
        assert_eq!(rig.numbers("t_2023"), [1]);
    });
}

#[test]
fn a_column_that_is_added_is_picked_up() {
    on_both(|rig| {
        let agent = rig.start("");
        deliver(&agent, event(&[("n", "0")], ""));
        deliver(&agent, event(&[("n", "1"), ("late", "x")], ""));
        rig.sim.create("p.d.t", "late:STRING").unwrap();
        // As with BigQuery, the writers hear of it later than `tables.get`.
        rig.sim
            .fail(Fault::on(Route::Write, Effect::StaleSchema).times(3));
        deliver(&agent, event(&[("n", "2"), ("late", "y")], ""));
        assert_eq!(
            rig.rows("t"),
            [json!({"n": 0}), json!({"n": 2, "late": "y"})]
        );
        assert_eq!(rig.letters().len(), 1);
        assert_eq!(rig.letters()[0]["reason"], "there is no column \"late\"");
    });
}

#[test]
fn tables_and_columns_are_made_and_values_ignored_only_on_request() {
    on_both(|rig| {
        let more = "k1.rowFactory = json\nk1.rowFactory.excludeHeaders = none\nk1.createTables = true\nk1.addColumns = true";
        let agent = rig.start(&format!("{ROUTED}\n{more}"));
        let headers = [("table", "new"), ("timestamp", "1700000000000")];
        let mut both = BatchBuilder::default();
        both.push(headers, r#"{"n": 1, "x": 1, "ok": true}"#);
        both.push(headers, r#"{"n": 2, "x": 1.5, "none": null}"#);
        deliver(&agent, both.finish());
        deliver(&agent, event(&headers[..1], r#"{"n": 3, "tags": ["a"]}"#));
        deliver(
            &agent,
            event(&headers[..1], r#"{"n": 4, "no.such.name": 1}"#),
        );
        let at = "2023-11-14T22:13:20Z";
        let expected = [
            json!({"timestamp": at, "n": 1, "x": 1.0, "ok": true}),
            json!({"timestamp": at, "n": 2, "x": 1.5}),
            json!({"n": 3, "tags": ["a"]}),
        ];
        assert_eq!(
            (rig.rows("new"), rig.letters().len()),
            (expected.to_vec(), 1)
        );
        drop(agent);

        let schema = rig.folder.path().join("schema.json");
        std::fs::write(
            &schema,
            "\u{feff}[{\"name\": \"n\", \"type\": \"INT64\"}]\r\n",
        )
        .unwrap();
        let more = format!(
            "k1.createTables = true\nk1.schemaFile = {}\nk1.ignoreUnknownValues = true",
            schema.display()
        );
        let agent = rig.start(&format!("k1.tableId = typed\n{more}"));
        deliver(&agent, event(&[("n", "5"), ("other", "x")], ""));
        assert_eq!(rig.rows("typed"), [json!({"n": 5})]);
        wait_for_count(&agent, "ValueIgnoredCount", 1);
    });
}

#[test]
fn a_member_of_the_body_is_not_taken_for_the_header_that_routes() {
    on_both(|rig| {
        let send = |more: &str| {
            let agent = rig.start(&format!(
                "k1.tableId = %{{kind}}\nk1.rowFactory = json\n{more}"
            ));
            deliver(
                &agent,
                event(&[("kind", "t")], r#"{"n": 1, "kind": "premium"}"#),
            );
            agent
        };
        drop(send(""));
        assert_eq!(rig.letters()[0]["reason"], "there is no column \"kind\"");
        wait_for_count(
            &send("k1.ignoreUnknownValues = true"),
            "ValueIgnoredCount",
            1,
        );
        drop(send("k1.addColumns = true"));
        assert_eq!(
            rig.rows("t"),
            [json!({"n": 1}), json!({"n": 1, "kind": "premium"})]
        );
    });
}

#[test]
fn the_time_that_routes_needs_no_column_but_gets_one_where_they_are_made() {
    on_both(|rig| {
        rig.sim.create("p.d.t_2023", "n:STRING").unwrap();
        let timed = json!({"n": "1", "timestamp": "2023-11-14T22:13:20.123Z"});
        for (lines, table, row) in [
            ("t_%Y", "t_2023", &json!({"n": "1"})),
            ("t_%Y\nk1.addColumns = true", "t_2023", &timed),
            ("u_%Y\nk1.createTables = true", "u_2023", &timed),
        ] {
            let agent = rig.start(&format!("k1.tableId = {lines}"));
            deliver(
                &agent,
                event(&[("n", "1"), ("timestamp", "1700000000123")], ""),
            );
            assert_eq!(rig.rows(table).last(), Some(row));
        }
        assert!(rig.letters().is_empty());
    });
}

#[test]
fn rows_without_values_do_not_block_a_table_that_has_no_columns_yet() {
    on_both(|rig| {
        rig.sim.create("p.d.bare", "").unwrap();
        for (table, key) in [("new", "createTables"), ("bare", "addColumns")] {
            let agent = rig.start(&format!(
                "k1.tableId = {table}\nk1.{key} = true\nk1.rowFactory = json\n\
                 k1.batchSize = 2\nk1.maxInFlight = 1"
            ));
            deliver(&agent, batch(["{}", r#"{"a": null}"#, r#"{"n": 1}"#]));
            assert_eq!(rig.rows(table), [json!({"n": 1})]);
        }
        let reasons = Vec::from_iter(rig.letters().iter().map(|it| it["reason"].clone()));
        assert_eq!(reasons, ["the event has no value to make a table of"; 4]);
    });
}
