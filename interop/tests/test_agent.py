"""`howdah agent` with Flume's own client and agent, and with Hadoop's readers."""

import bz2
import gzip
import http.client
import io
import json
import signal
import socket
import ssl
import struct
from concurrent.futures import ThreadPoolExecutor

import fastavro
import pyarrow
import pytest

from interop import flume, workspace
from interop.flume import KEYSTORE_PASSWORD, flume_agent, howdah_agent
from interop.server import LOOPBACK, files_under, free_ports

COUNT = 250
BODIES = [f"{n} é" + "x" * (100_000 if n % 100 == 99 else n) for n in range(COUNT)]
MEMORY = {"type": "memory", "capacity": 10_000, "transactionCapacity": 1000, "keep-alive": 1}
NEVER_ROLL = {"hdfs.rollCount": 0, "hdfs.rollSize": 0, "hdfs.rollInterval": 0}
WAYS = ["plain", "deflate", "JKS", "PKCS12", "JKS-deflate"]


@pytest.fixture(scope="module")
def keystores(tmp_path_factory):
    folder, kinds = tmp_path_factory.mktemp("keys"), ["JKS", "PKCS12"]
    with ThreadPoolExecutor() as pool:
        paths = pool.map(lambda kind: flume.keystore(folder / f"{kind}.keys", kind), kinds)
        return dict(zip(kinds, paths, strict=True))


def transport(way, keystores, store):
    """The keys for one of WAYS. `store` is `keystore` at a server, `truststore` at a client."""
    keys = {"compression-type": "deflate"} if "deflate" in way else {}
    if path := keystores.get(kind := way.split("-")[0]):
        path = path if store == "keystore" else path.with_suffix(".trust")
        keys |= {"ssl": "true", store: path}
        keys |= {f"{store}-type": kind, f"{store}-password": KEYSTORE_PASSWORD}
    return keys


def listener(kind, channels, port=0):
    return {"type": kind, "bind": LOOPBACK, "port": port, "channels": channels}


def collector(keystores, folder):
    """An avro source for each of WAYS, and a file for each value of the header `via`."""
    sources = {f"r{w}": listener("avro", "c") | transport(w, keystores, "keystore") for w in WAYS}
    channel = {"type": "file", "dataDirs": folder / "channel", "minimumRequiredSpace": 1}
    sink = {"type": "hdfs", "channel": "c", "hdfs.path": f"{folder}/out/%{{via}}"}
    return sources | {"c": channel, "k": sink | NEVER_ROLL | {"hdfs.fileType": "DataStream"}}


def lines_under(folder):
    return b"".join(files_under(folder).values()).decode().splitlines()


def post(port, bodies, context=None):
    events = [{"headers": {"timestamp": str(n)}, "body": body} for n, body in enumerate(bodies)]
    connection = http.client.HTTPConnection(LOOPBACK, port)
    if context:
        connection = http.client.HTTPSConnection(LOOPBACK, port, context=context)
    connection.request("POST", "/", json.dumps(events))
    assert connection.getresponse().status == 200
    connection.close()


def test_flumes_client_delivers_to_us(howdah, keystores, tmp_path):
    with howdah_agent(howdah.path, collector(keystores, tmp_path), tmp_path) as agent:
        clients = [
            {"hosts": "h", "hosts.h": f"{LOOPBACK}:{agent.port('r' + way)}", "via": way}
            | transport(way, keystores, "truststore")
            for way in WAYS
        ]
        flume.send(COUNT, clients)
        agent.server.wait_until(lambda: agent.counter("CHANNEL.c", "ChannelSize") == 0)
        assert agent.stop() == 0
    for way in WAYS:
        assert lines_under(tmp_path / "out" / way) == BODIES, way


def test_events_pass_from_us_to_flume_and_back(howdah, keystores, tmp_path):
    """For each way: our avro sink, Flume's avro source, Flume's avro sink, our avro source."""

    def sink(way, port):
        keys = {"type": "avro", "channel": f"c{way}", "hostname": LOOPBACK, "port": port}
        return keys | transport(way, keystores, "truststore")

    with howdah_agent(howdah.path, collector(keystores, tmp_path), tmp_path) as last:
        relay = {}
        edge = {"r": listener("http", " ".join(f"c{way}" for way in WAYS))}
        for way, port in zip(WAYS, free_ports(len(WAYS)), strict=True):
            stamp = {"interceptors": "i", "interceptors.i.type": "static"}
            stamp |= {"interceptors.i.key": "via", "interceptors.i.value": way}
            source = listener("avro", f"c{way}", port) | transport(way, keystores, "keystore")
            relay |= {f"r{way}": source | stamp, f"c{way}": MEMORY}
            relay[f"k{way}"] = sink(way, last.port(f"r{way}"))
            edge |= {f"c{way}": MEMORY, f"k{way}": sink(way, port)}
        with (
            flume_agent(relay, tmp_path / "flume"),
            howdah_agent(howdah.path, edge, tmp_path / "edge") as first,
        ):
            post(first.port("r"), BODIES)
            assert first.stop() == 0, first.log()
            total = COUNT * len(WAYS)
            last.server.wait_until(
                lambda: last.counter("SINK.k", "EventDrainSuccessCount") >= total
            )
        assert last.stop() == 0
    for way in WAYS:
        assert lines_under(tmp_path / "out" / way) == BODIES, way


def test_tls_checks_the_server_and_takes_flume_1_9s_order(howdah, keystores, tmp_path):
    with howdah_agent(howdah.path, collector(keystores, tmp_path), tmp_path) as server:
        sink = {"type": "avro", "hostname": LOOPBACK, "port": server.port("rJKS-deflate")}
        old = transport("JKS-deflate", keystores, "truststore") | {"compress-before-tls": "true"}
        edge = {"r": listener("http", "c1 c2"), "c1": MEMORY, "c2": MEMORY}
        edge["k1"] = sink | {"channel": "c1"} | old
        edge["k2"] = sink | {"channel": "c2"} | transport("PKCS12-deflate", keystores, "truststore")
        with howdah_agent(howdah.path, edge, tmp_path / "edge") as agent:
            post(agent.port("r"), ["secret"])
            agent.server.wait_until(lambda: agent.counter("SINK.k1", "EventDrainSuccessCount") == 1)
            agent.server.wait_until(lambda: "certificate" in agent.get("/health")[1])
        assert server.counter("CHANNEL.c", "EventPutSuccessCount") == 1


def test_http_and_syslog_take_tls(howdah, keystores, tmp_path):
    tls = transport("PKCS12", keystores, "keystore")
    syslog = {"type": "syslogtcp", "host": LOOPBACK, "port": 0, "channels": "c"}
    components = {"r1": listener("http", "c") | tls, "r2": syslog | tls, "c": MEMORY}
    context = ssl.create_default_context(
        cadata=keystores["PKCS12"].with_suffix(".cer").read_bytes()
    )
    context.check_hostname = False
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    with howdah_agent(howdah.path, components, tmp_path) as agent:
        post(agent.port("r1"), ["one"], context)
        with context.wrap_socket(socket.create_connection((LOOPBACK, agent.port("r2")))) as stream:
            stream.sendall(b"<13>two\n")
            agent.server.wait_until(lambda: agent.counter("CHANNEL.c", "ChannelSize") == 2)


@pytest.mark.parametrize("kind", ["JKS", "PKCS12"])
def test_a_wrong_keystore_password_is_named_and_not_shown(howdah, keystores, tmp_path, kind):
    tls = transport(kind, keystores, "keystore") | {"keystore-password": "hunter2"}
    file = tmp_path / "agent.conf"
    file.write_text(flume.configuration({"r": listener("avro", "c") | tls, "c": MEMORY}))
    result = howdah("agent", "-n", "a1", "-f", file, "--check", code=2)
    assert "the password is wrong" in result.stdout
    assert "hunter2" not in result.stdout + result.stderr


def test_hadoop_reads_every_format(howdah, hdfs, tmp_path):
    codecs = ["gzip", "deflate", "bzip2", "snappy"]
    formats = {
        "text": {"hdfs.fileType": "DataStream"},
        "zstd": {"hdfs.fileType": "CompressedStream", "hdfs.codeC": "zstd"},
        "lz4": {"hdfs.fileType": "CompressedStream", "hdfs.codeC": "lz4"},
        "bytes": {},
        "seq": {"hdfs.writeFormat": "Text"},
    }
    for codec in codecs:
        formats[codec] = {"hdfs.fileType": "CompressedStream", "hdfs.codeC": codec}
        formats[f"seq-{codec}"] = {"hdfs.writeFormat": "Text", "hdfs.codeC": codec}
    for codec in ["null", "deflate", "snappy"]:
        avro = {"serializer": "avro_event", "serializer.compressionCodec": codec}
        formats[f"avro-{codec}"] = formats["text"] | avro
    root = hdfs.scratch()
    components = {"r": listener("http", " ".join(f"c{name}" for name in formats))}
    for name, keys in formats.items():
        sink = {"type": "hdfs", "channel": f"c{name}", "hdfs.path": f"{root}/{name}"}
        components |= {f"c{name}": MEMORY, f"k{name}": sink | NEVER_ROLL | keys}
    with howdah_agent(howdah.path, components, tmp_path, env=hdfs.env) as agent:
        post(agent.port("r"), BODIES)
        assert agent.stop() == 0, agent.log()

    def text(name):
        return hdfs.shell("-text", f"{root}/{name}/FlumeData.*").splitlines()

    def raw(name):
        [content] = hdfs.files(f"{root}/{name}").values()
        return content

    for name in ["text", *codecs]:
        assert text(name) == BODIES, name
    for name in ["seq", *(f"seq-{codec}" for codec in codecs)]:
        assert text(name) == [f"{n}\t{body}" for n, body in enumerate(BODIES)], name
    assert [bytes.fromhex(line.split("\t")[1]).decode() for line in text("bytes")] == BODIES
    assert gzip.decompress(raw("gzip")) == bz2.decompress(raw("bzip2")) == raw("text")
    events = [{"headers": {"timestamp": str(n)}, "body": b.encode()} for n, b in enumerate(BODIES)]
    for codec in ["null", "deflate", "snappy"]:
        assert list(fastavro.reader(io.BytesIO(raw(f"avro-{codec}")))) == events
    # Hadoop's own codecs for these two need libraries that it does not ship.
    blocks, plain = io.BytesIO(raw("lz4")), b""
    while head := blocks.read(8):
        size, packed = struct.unpack(">ii", head)
        plain += pyarrow.decompress(blocks.read(packed), size, "lz4_raw", asbytes=True)
    assert plain == raw("text")
    with pyarrow.input_stream(pyarrow.py_buffer(raw("zstd")), compression="zstd") as stream:
        assert stream.read() == raw("text")


def test_a_killed_agent_finishes_its_hdfs_files_with_each_event_once(howdah, hdfs, tmp_path):
    root = hdfs.scratch()
    channel = {"type": "file", "dataDirs": tmp_path / "channel", "minimumRequiredSpace": 1}
    sink = {"type": "hdfs", "channel": "c", "hdfs.path": hdfs.uri + root, "hdfs.batchSize": 20}
    sink |= NEVER_ROLL | {"hdfs.fileType": "CompressedStream", "hdfs.codeC": "gzip"}
    components = {"r": listener("http", "c"), "c": channel, "k": sink}
    bodies = [str(number) for number in range(5000)]
    with howdah_agent(howdah.path, components, tmp_path, env=hdfs.env) as agent:
        post(agent.port("r"), bodies)
        agent.server.wait_until(lambda: agent.counter("SINK.k", "EventDrainSuccessCount") > 0)
    with howdah_agent(howdah.path, components, tmp_path, env=hdfs.env) as agent:
        agent.server.wait_until(lambda: agent.counter("CHANNEL.c", "ChannelSize") == 0)
        agent.server.wait_until(lambda: ".gz\n" in hdfs.shell("-ls", root))
        assert agent.stop() == 0
    assert all(name.endswith(".gz") for name in hdfs.files(root))
    assert hdfs.shell("-text", f"{root}/*").splitlines() == bodies


def test_writes_to_s3(howdah, s3, tmp_path):
    root = s3.scratch()
    sink = {"type": "hdfs", "channel": "c", "hdfs.path": root, "hdfs.fileType": "DataStream"}
    components = {"r": listener("http", "c"), "c": MEMORY, "k": sink | NEVER_ROLL}
    with howdah_agent(howdah.path, components, tmp_path, env=s3.env) as agent:
        post(agent.port("r"), BODIES)
        assert agent.stop() == 0, agent.log()
    [content] = s3.files(root).values()
    assert content.decode().splitlines() == BODIES


def test_refuses_a_channel_that_flume_wrote(howdah, tmp_path):
    folders = {"dataDirs": tmp_path / "old/data", "checkpointDir": tmp_path / "old/checkpoint"}
    [port] = free_ports(1)
    components = {"r": listener("http", "c", port), "c": {"type": "file"} | folders}
    with flume_agent(components, tmp_path):
        post(port, ["only copy"])
    before = files_under(tmp_path / "old")
    result = howdah("agent", "-n", "a1", "-f", tmp_path / "agent.conf", code=2)
    assert "holds Flume's own channel" in result.stderr
    assert files_under(tmp_path / "old") == before


def test_reloads_on_a_change_or_a_signal_and_drains_at_a_stop(howdah, tmp_path):
    components = {"r": listener("http", "c"), "c": MEMORY}
    flume_flags = ["-c", "conf", "-Xmx20m", "-Dflume.root.logger=INFO,console", "-i", "1"]
    with howdah_agent(howdah.path, components, tmp_path, *flume_flags) as agent:
        post(agent.port("r"), BODIES)
        assert agent.get("/health") == (200, "ok\n")
        assert (
            f'howdah_channel_size{{channel="c"}} {COUNT}\n' in agent.get("/metrics/prometheus")[1]
        )

        sink = {"type": "fileroll", "channel": "c", "sink.directory": tmp_path / "out"}
        (tmp_path / "agent.conf").write_text(flume.configuration(components | {"k": sink}))
        agent.server.wait_until(lambda: "Did you mean `file_roll`?" in agent.get("/health")[1])
        assert agent.get("/health")[0] == 503

        sink["type"] = "file_roll"
        (tmp_path / "agent.conf").write_text(flume.configuration(components | {"k": sink}))
        agent.server.process.send_signal(signal.SIGHUP)
        agent.server.wait_until(lambda: agent.get("/health")[0] == 200)
        post(agent.port("r"), BODIES)
        assert agent.stop() == 0
    assert lines_under(tmp_path / "out") == BODIES * 2


def test_check_accepts_the_example_and_names_a_slip(howdah, tmp_path):
    example = workspace.ROOT / "examples/agent/collector.conf"
    assert "ready to start" in howdah("agent", "-n", "a1", "-f", example, "--check").stdout
    slip = tmp_path / "slip.conf"
    slip.write_text("\na1.sinls.lake.hdfs.rollCount = 5\n")
    result = howdah.json("agent", "-n", "a1", "-f", example, "-f", slip, "--check", code=2)
    [finding] = result["findings"]
    assert (result["starts"], finding["file"], finding["line"]) == (True, str(slip), 2)
    assert "a1.sinks.lake.hdfs.rollCount" in finding["message"]
