//! What `--check` says of the sink's keys, and what the agent says of its promise.

use howdah_agent::{Agent, Plan, Properties, Registry, Variables};

use super::{OLD_CLASS, Rig};
use crate::support::*;

#[test]
fn the_old_manuals_misspellings_are_named_with_their_lines() {
    let text = "agent.channels = c\nagent.channels.c.type = memory\nagent.sinks = k\nagent.sinks.k.channel = c
agent.sinks.k.type = com.tango.flume.bigquery.sink.GoogleBigQuerySink
agent.sinks.k.serviceAccountId = agent@example.com
agent.sinls.k.serviceAccountPrivateKeyFromP12File = /keys/agent.p12
agent.sinks.k.projectId = %{projectId}
agent.sinks.k.datasetId = %{datasetId}
agent.sinks.k.tableId = %{tableIdId}
agent.sinls.k.maxTryCount = -1
agent.sinks.k.rowFactory = com.tango.flume.bigquery.sink.InsertRequestRowsBuilderFactory
agent.sinks.k.rowFactory.excludeHeaders =
agent.sinks.k.batchsize = 100";
    let properties = Properties::parse("a.conf", text, &Variables::default()).unwrap();
    let plan = Plan::new(&properties, "agent", &Registry::default());
    let found: Vec<_> = plan
        .findings()
        .iter()
        .map(|it| (it.line, it.message.as_str()))
        .collect();
    let expected = [
        (5, "is required with serviceAccountId"),
        (
            7,
            "is misspelt. Did you mean agent.sinks.k.serviceAccountPrivateKeyFromP12File?",
        ),
        (11, "is misspelt. Did you mean agent.sinks.k.maxTryCount?"),
        (14, "is misspelt. Did you mean agent.sinks.k.batchSize?"),
    ];
    assert_eq!(found, expected);
}

#[test]
fn what_cannot_work_is_refused_at_the_start() {
    let rig = Rig::new("grpc");
    for (lines, expected) in [
        (
            "k1.rowFactory = com.example.Rows\nk1.rowFactory.own = 1",
            "rowFactory: howdah has no row factory `com.example.Rows`. It has headers, json, text",
        ),
        ("k1.transport = gprc", "Did you mean `grpc`?"),
        ("k1.tableId =", "tableId: is required"),
        (
            "k1.datasetId = a.b_%{x}",
            "datasetId: \"a.b_1\" is no dataset id",
        ),
        ("k1.endpoint = bigquery.invalid", "is not a server's URL"),
        (
            "k1.credentialsFile = /missing.json",
            "credentialsFile: /missing.json: No such file",
        ),
        (
            "k1.createTables = true\nk1.schemaFile = /dev/null",
            "schemaFile: /dev/null: EOF",
        ),
    ] {
        let plan = Plan::new(
            &properties(&rig.lines(&format!("k1.rowFactory = json\n{lines}"))),
            "a1",
            &registry(),
        );
        let found: Vec<_> = plan.findings().iter().map(ToString::to_string).collect();
        assert!(
            !plan.is_valid() && found.len() == 1 && found[0].contains(expected),
            "{found:?}"
        );
    }
}

#[test]
fn each_name_has_its_transport_and_states_its_promise() {
    let rig = Rig::new("");
    for (lines, promise) in [
        (
            "",
            "sink k1 delivers exactly once, over gRPC. Dead letters go to /",
        ),
        (OLD_CLASS, "sink k1 delivers at least once, by insertAll"),
    ] {
        let (environment, log) = logged();
        Agent::start(plan(&rig.lines(lines)), environment).unwrap();
        assert!(log.lock().contains(promise), "{}", log.lock());
    }
}
