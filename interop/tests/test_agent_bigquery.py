"""The agent's BigQuery sink, with an emulator that we did not write and with the stand-in."""

import datetime
import json
import os
import ssl
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import grpc
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import pkcs12
from cryptography.x509 import load_pem_x509_certificate
from google.cloud.bigquery_storage_v1 import types
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

from interop import avro_rpc, bigquery, cache, crash, flume, tls
from interop.bigquery import DATASET, PROJECT, StandIn
from interop.flume import howdah_agent
from interop.server import LOOPBACK

OLD_CLASS = "com.tango.flume.bigquery.sink.GoogleBigQuerySink"
MOMENT = datetime.datetime(2023, 11, 14, 22, 13, 20, 123000)
INSTANT = MOMENT.replace(tzinfo=datetime.UTC)


@pytest.fixture(scope="module")
def emulator():
    with bigquery.emulator() as started:
        yield started


@pytest.fixture
def stand_in(howdah_sim):
    with StandIn.start(howdah_sim.path) as started:
        yield started


def pipeline(sink, folder):
    return {
        "r": {"type": "avro", "bind": LOOPBACK, "port": 0, "channels": "c"},
        "c": {"type": "file", "dataDirs": folder / "channel", "minimumRequiredSpace": 1},
        "k": sink | {"channel": "c"},
    }


def wait_until_drained(agent):
    def is_drained():
        assert agent.counter("SINK.k", "RequestFail") == 0, agent.log()
        return agent.counter("CHANNEL.c", "ChannelSize") == 0

    agent.server.wait_until(is_drained)


def deliver(agent, *events):
    with avro_rpc.connect(agent.port("r")) as append:
        assert append(avro_rpc.batch(events))
    wait_until_drained(agent)


@pytest.mark.parametrize("transport", ["grpc", "insertAll"])
def test_every_type_arrives_in_the_emulator(howdah, emulator, tmp_path, transport):
    values = {
        "INTEGER": ("-9223372036854775808", -(2**63)),
        "FLOAT": (0.1, 0.1),
        "BOOLEAN": ("yes", True),
        "STRING": ('é"\n', 'é"\n'),
        "BYTES": ("/wA=", b"\xff\0"),
        "NUMERIC": ("12345678901234567890.5", Decimal("12345678901234567890.5")),
        "DATE": ("1969-7-20", datetime.date(1969, 7, 20)),
        "TIME": ("22:13:20.123", MOMENT.time()),
        "DATETIME": ("2023-11-14 22:13:20.123", MOMENT),
        "TIMESTAMP": (1700000000.123, INSTANT),
    }
    columns = [f"a_{kind}:{kind}" for kind in values]
    emulator.create(
        transport, ",".join([*columns, "n:INTEGER", "at:TIMESTAMP", "list:INTEGER:REPEATED"])
    )
    body = {f"a_{kind}": sent for kind, (sent, _) in values.items()} | {"list": [1, "2"]}
    stored = {f"a_{kind}": value for kind, (_, value) in values.items()} | {"list": [1, 2]}
    sink = emulator.sink(transport, transport=transport, rowFactory="json", batchSize=40)
    sink["rowFactory.includeHeaders"] = "n,timestamp=at"
    headers = [{"n": str(n), "timestamp": "1700000000123"} for n in range(200)]
    events = [avro_rpc.event(each, json.dumps(body).encode()) for each in headers]
    for half in (events[:100], events[100:]):
        with howdah_agent(howdah.path, pipeline(sink, tmp_path), tmp_path) as agent:
            deliver(agent, *half)
    rows = sorted(emulator.rows(transport), key=lambda row: row["n"])
    assert rows == [stored | {"n": n, "at": INSTANT} for n in range(200)]


@pytest.mark.parametrize("transport", ["grpc", "insertAll"])
def test_flumes_client_reaches_a_table_that_the_agent_makes(howdah, emulator, tmp_path, transport):
    sink = emulator.sink("%{via}", transport=transport, rowFactory="text", createTables="true")
    with howdah_agent(howdah.path, pipeline(sink, tmp_path), tmp_path) as agent:
        host = f"{LOOPBACK}:{agent.port('r')}"
        flume.send(50, [{"hosts": "h", "hosts.h": host, "via": f"made_{transport}"}])
        wait_until_drained(agent)
    bodies = sorted(row["body"] for row in emulator.rows(f"made_{transport}"))
    assert bodies == sorted(f"{n} é" + "x" * n for n in range(50))


def google_style_p12(key_file, folder):
    """The key under SHA-1, 3DES and 40-bit RC2, with Google's alias and password."""
    pem = json.loads(key_file.read_text())["private_key"].encode()
    key = serialization.load_pem_private_key(pem, None)
    certificate = load_pem_x509_certificate(tls.self_signed(folder, pem)[0].read_bytes())
    protection = serialization.BestAvailableEncryption(b"notasecret")
    modern, old = folder / "modern.p12", folder / "key.p12"
    modern.write_bytes(
        pkcs12.serialize_key_and_certificates(b"privatekey", key, certificate, None, protection)
    )
    stores = ["-srckeystore", modern, "-destkeystore", old, "-deststoretype", "PKCS12"]
    passwords = ["-srcstorepass", "notasecret", "-deststorepass", "notasecret"]
    cache.run(["keytool", "-J-Dkeystore.pkcs12.legacy", "-importkeystore", *stores, *passwords])
    rc2_40 = bytes.fromhex("2a864886f70d010c0106")
    assert rc2_40 in old.read_bytes()
    return old


def test_every_property_of_the_old_manual(howdah, stand_in, tmp_path):
    stand_in.create("clicks", "event_time:TIMESTAMP,event_type:STRING,event_duration:INTEGER")
    sink = {
        "type": OLD_CLASS,
        "serviceAccountId": json.loads(stand_in.key_file.read_text())["client_email"],
        "serviceAccountPrivateKeyFromP12File": google_style_p12(stand_in.key_file, tmp_path),
        "projectId": "%{projectId}",
        "datasetId": "%{datasetId}",
        "tableId": "%{tableIdId}",
        "batchSize": 2,
        "connectTimeoutMs": 10000,
        "readTimeoutMs": 20000,
        "maxTryCount": -1,
        "rowFactory": "com.tango.flume.bigquery.sink.InsertRequestRowsBuilderFactory",
        "rowFactory.idHeader": "id",
        "rowFactory.includeHeaders": "timestamp=event_time,event_type,event_duration",
        "rowFactory.excludeHeaders": "",
        "endpoint": stand_in.url,
        "tokenEndpoint": f"{stand_in.url}/token",
    }
    headers = {"projectId": PROJECT, "datasetId": DATASET, "tableIdId": "clicks"}
    headers |= {"timestamp": "1700000000123", "event_type": "tap", "event_duration": "12"}
    with howdah_agent(howdah.path, pipeline(sink, tmp_path), tmp_path) as agent:
        deliver(agent, *(avro_rpc.event(headers | {"id": each}) for each in "abcca"))
    row = {"event_time": INSTANT, "event_type": "tap", "event_duration": 12}
    assert stand_in.rows("clicks") == [row] * 3
    assert stand_in("requests")["insert_all"] == 3


@pytest.mark.parametrize("transport", ["grpc", "insertAll"])
def test_tls_a_proxy_and_default_credentials(howdah, stand_in, tmp_path, transport):
    stand_in.create("t", "n:INTEGER")
    certificate, key = tls.self_signed(tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    context.set_alpn_protocols(["h2", "http/1.1"])
    with tls.terminating(context, stand_in.url) as front, tls.serving(tls.Proxy) as proxy:
        url = f"https://{LOOPBACK}:{front.server_port}"
        sink = stand_in.sink("t", endpoint=url, grpcEndpoint=url, credentialsFile="")
        env = {
            "GOOGLE_APPLICATION_CREDENTIALS": str(stand_in.key_file),
            "HTTPS_PROXY": f"http://{LOOPBACK}:{proxy.server_port}",
            "SSL_CERT_FILE": str(certificate),
        }
        components = pipeline(sink | {"transport": transport}, tmp_path)
        with howdah_agent(howdah.path, components, tmp_path, env=env) as agent:
            deliver(agent, avro_rpc.event({"n": "1"}))
        assert len(proxy.seen) == len(front.seen) > 0
    assert stand_in.rows("t") == [{"n": 1}]


def test_dead_letters_fail_the_health_check_and_a_command_replays_them(howdah, stand_in, tmp_path):
    stand_in.create("t", "n:INTEGER")
    replay = ["agent", "replay", "-n", "a1", "-f", tmp_path / "agent.conf"]
    with howdah_agent(howdah.path, pipeline(stand_in.sink("t"), tmp_path), tmp_path) as agent:
        deliver(agent, avro_rpc.event({"n": "1", "late": "x"}), avro_rpc.event({"n": "two"}))
        agent.server.wait_until(lambda: agent.get("/health")[0] == 503)
        assert "dead-letters/k.jsonl" in agent.get("/health")[1]
        assert 'event_dead_letter_total{sink="k"} 2' in agent.get("/metrics/prometheus")[1]
        assert howdah.json(*replay, "--dry-run")["result"]["sinks"][0]["letters"] == 2
        assert 'no column "late"' in howdah(*replay, code=3).stderr
        stand_in("create", table=bigquery.table_id("t"), columns="late:STRING")
        assert '"two" is not an integer' in howdah(*replay, code=6).stderr
    letters = tmp_path / "channel/dead-letters/k.jsonl"
    letters.write_text(letters.read_text().replace('"n":"two"', '"n":"2"'))
    assert howdah.json(*replay, "--sink", "k")["result"]["sinks"][0]["delivered"] == 1
    assert "no sink other" in howdah(*replay, "--sink", "other", code=2).stderr
    assert stand_in.rows("t") == [{"n": 1, "late": "x"}, {"n": 2, "late": None}]


def test_kills_and_lost_replies_lose_and_repeat_nothing(howdah, howdah_sim, tmp_path):
    """`python -m interop.crash` is the same with a million events."""
    seed = int(os.environ.get("HOWDAH_SEED", 1))
    outcome = crash.run(howdah.path, howdah_sim.path, tmp_path, 100_000, 50, seed)
    assert (outcome.lost, outcome.doubled, outcome.misrouted) == (0, 0, 0)
    assert outcome.acknowledged == 100_000
    assert outcome.settlements > 50


def test_googles_protobuf_reads_our_records(howdah, stand_in, tmp_path):
    """The emulator drops the members of records, so this takes its place for gRPC."""
    requests = []

    def create(request, _):
        return types.WriteStream(name=f"{request.parent}/streams/s")

    def append(incoming, _):
        for request in incoming:
            requests.append(request.proto_rows)
            yield types.AppendRowsResponse(append_result={"offset": request.offset})

    methods = {
        "CreateWriteStream": grpc.unary_unary_rpc_method_handler(
            create, types.CreateWriteStreamRequest.deserialize, types.WriteStream.serialize
        ),
        "AppendRows": grpc.stream_stream_rpc_method_handler(
            append, types.AppendRowsRequest.deserialize, types.AppendRowsResponse.serialize
        ),
    }
    service = "google.cloud.bigquery.storage.v1.BigQueryWrite"
    handlers = [grpc.method_handlers_generic_handler(service, methods)]
    server = grpc.server(ThreadPoolExecutor(2), handlers)
    endpoint = f"http://{LOOPBACK}:{server.add_insecure_port(f'{LOOPBACK}:0')}"
    inner = {"name": "inner", "type": "RECORD", "fields": [{"name": "text", "type": "STRING"}]}
    members = [inner, {"name": "days", "type": "DATE", "mode": "REPEATED"}]
    columns = [{"name": "r", "type": "RECORD", "mode": "REPEATED", "fields": members}]
    columns.append({"name": "größe", "type": "FLOAT"})
    stand_in("create", table=bigquery.table_id("t"), columns=columns)
    text = {"inner": {"text": "x" * 200}}
    body = {"r": [text | {"days": ["1969-12-31", "1970-01-03"]}, {}], "größe": 0.5}
    sink = stand_in.sink("t", rowFactory="json", grpcEndpoint=endpoint)
    server.start()
    try:
        with howdah_agent(howdah.path, pipeline(sink, tmp_path), tmp_path) as agent:
            deliver(agent, avro_rpc.event({}, json.dumps(body).encode()))
    finally:
        server.stop(0)
    [sent] = requests
    pool, descriptor = descriptor_pool.DescriptorPool(), sent.writer_schema.proto_descriptor
    pool.Add(descriptor_pb2.FileDescriptorProto(name="row.proto", message_type=[descriptor]))
    message = message_factory.GetMessageClass(pool.FindMessageTypeByName(descriptor.name))
    row = json_format.MessageToDict(message.FromString(sent.rows.serialized_rows[0]))
    assert row == {"r": [text | {"days": [-1, 2]}, {}], "howdahColumn2": 0.5}
    assert descriptor.field[1].options.SerializeToString().endswith("größe".encode())
