"""HDFS, ZooKeeper, HBase and the metastore, secured by MIT's KDC."""

import gzip
import json
import re
import socket
import sys
import time
import uuid
from contextlib import ExitStack

import pytest

from interop import workspace
from interop.datasets import TEXT, assert_same, read_dataset, true_rows
from interop.flume import howdah_agent
from interop.hdfs import Hdfs, write_site_file
from interop.kdc import Kdc
from interop.relay import Relay
from interop.salesforce import StandIn
from interop.secured import Upload, conf_with, folder_of, secured_metastore
from interop.server import LOOPBACK
from interop.workspace import Program

LEVELS = ["authentication", "integrity", "privacy"]
TICKET_SECONDS = 10


@pytest.fixture(scope="module")
def other_kdc():
    with Kdc.start("BACKUP.TEST") as realm:
        yield realm


@pytest.fixture(scope="module")
def other_hdfs(other_kdc):
    """In a realm of its own. It signs but does not encrypt, and its tokens soon need renewing."""
    settings = {"dfs.namenode.delegation.token.renew-interval": "5000"}
    with Hdfs.start(1, settings, kdc=other_kdc, protection=("integrity", "integrity")) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def metastore(secure_hdfs, kdc):
    secure_hdfs.shell("-mkdir", "/warehouse")
    secure_hdfs.shell("-chmod", "777", "/warehouse")
    hadoop = {**secure_hdfs.settings, "fs.defaultFS": secure_hdfs.uri}
    hadoop |= {"hive.metastore.warehouse.dir": f"{secure_hdfs.uri}/warehouse"}
    with secured_metastore("4.0", kdc, hadoop) as server:
        yield server


@pytest.fixture
def namenode(secure_hdfs):
    """A relay in front of the active one."""
    with Relay.start(secure_hdfs.settings["dfs.namenode.rpc-address.lake.nn0"]) as relay:
        yield relay


@pytest.fixture
def ann(secure_hdfs, kdc):
    return {**secure_hdfs.env, **kdc.by_keytab("ann")}


@pytest.fixture
def both_clusters(secure_hdfs, kdc, other_hdfs, other_kdc, tmp_path):
    """Ann on one cluster from her ticket cache, and Bob on the other from a keytab."""
    login = {
        "howdah.kerberos.principal": "bob@BACKUP.TEST",
        "howdah.kerberos.keytab": str(other_kdc.keytab("bob")),
    }
    return {
        **secure_hdfs.env,
        **kdc.by_ticket("ann"),
        "KRB5_CONFIG": f"{kdc.conf}:{other_kdc.conf}",
        "HOWDAH_EXTRA_CONF_DIRS": conf_with(other_hdfs.conf_dir, tmp_path, login),
    }


@pytest.fixture
def table(secure_hbase):
    name = f"t{uuid.uuid4().hex[:10]}"
    secure_hbase.create(name, {"cf": {}}, [b"k2"])
    secure_hbase.do("grant", name, "ann", "RC")
    return name


def failure(howdah, place, env, code=2):
    """The error of the one check that `howdah doctor` fails."""
    [checked] = howdah.json("doctor", place, env=env, code=code)["result"]["places"]
    [error] = [line["error"] for line in checked["lines"] if line["status"] == "failed"]
    return f"{error['message']}. {error['remedy']}"


def attach(table):
    return f"""CREATE EXTERNAL TABLE {table} (k STRING, v STRING)
        STORED BY 'org.apache.hadoop.hive.hbase.HBaseStorageHandler'
        WITH SERDEPROPERTIES ('hbase.columns.mapping' = ':key,cf:v');"""


@pytest.mark.parametrize("level", LEVELS)
def test_hfiles_are_written_loaded_and_read_at_each_level(
    howdah, secure_hbase, secure_hdfs, kdc, table, tmp_path, level
):
    env = {
        **kdc.by_ticket("ann"),
        "HADOOP_CONF_DIR": conf_with(
            secure_hdfs.conf_dir, tmp_path, {"hadoop.rpc.protection": level}
        ),
        "HBASE_CONF_DIR": conf_with(
            secure_hbase.conf_dir, tmp_path, {"hbase.rpc.protection": level}
        ),
    }
    # Only Ann may enter it, so HBase can read the files only with her delegation token.
    folder = folder_of("ann", secure_hdfs)
    rows = [(f"k{n}", str(n) * 100_000) for n in range(4)]
    lines = "".join(f"{key}\t{value}\n" for key, value in rows)
    howdah("fs", "mkdir", f"{folder}/text", env=env)
    howdah("fs", "put", "-", f"{folder}/text/rows", stdin=lines, env=env)
    script = f"""{attach(table)}
        CREATE EXTERNAL TABLE {table}_text (k STRING, v STRING)
        ROW FORMAT DELIMITED FIELDS TERMINATED BY '\\t' LOCATION '{folder}/text';
        SET hive.hbase.generatehfiles=true; SET hfile.family.path={folder}/out/cf;
        INSERT OVERWRITE TABLE {table} SELECT * FROM {table}_text;"""
    howdah("sql", "-e", script, env=env)
    howdah("hbase", "load", f"{folder}/out", table, env=env)
    assert [(c[0].decode(), c[4].decode()) for c in secure_hbase.cells(table)] == rows
    assert howdah("sql", "-S", "-e", f"SELECT * FROM {table}", env=env).stdout == lines


@pytest.mark.parametrize("level", LEVELS)
def test_an_import_is_written_registered_and_queried_at_each_level(
    howdah, howdah_sim, secure_hdfs, metastore, ann, tmp_path, level
):
    conf = conf_with(secure_hdfs.conf_dir, tmp_path, {"hadoop.rpc.protection": level})
    env = {**ann, **metastore.env, "HADOOP_CONF_DIR": conf}
    base = folder_of("ann", secure_hdfs)
    # A request of many frames, and an answer as long.
    note = "x" * 200_000
    create = f"CREATE DATABASE {level}; CREATE TABLE {level}.t (a INT) TBLPROPERTIES ('n'='{note}')"
    (tmp_path / "create.sql").write_text(create)
    howdah("sql", "-f", tmp_path / "create.sql", env=env)
    assert metastore.update(
        f"UPDATE TABLE_PARAMS SET PARAM_KEY = '{level}' WHERE PARAM_KEY = 'n'"
        f" AND LENGTH(PARAM_VALUE) = {len(note)}"
    )
    assert secure_hdfs.shell("-stat", "%u", f"/warehouse/{level}.db") == "ann\n"
    assert howdah("sql", "-S", "-e", f"SELECT * FROM {level}.t", env=env).stdout == ""

    with StandIn.start(howdah_sim.path) as org:
        flags = ["-b", base, *org.login, "--hive-database", level]
        howdah("salesforce", "init", *flags, "Account", env=env)
        expected = true_rows(org, "Account", TEXT)
    assert_same(read_dataset(secure_hdfs.files(f"{base}/account")), expected, base)
    ids = howdah("sql", "-S", "-e", f"SELECT id FROM {level}.account", env=env).stdout
    assert sorted(ids.split()) == sorted(row["Id"] for row in expected)
    howdah("doctor", f"hive:{level}.account", env=env)


@pytest.mark.parametrize("level", LEVELS)
def test_only_privacy_hides_the_calls(
    howdah, namenode, secure_hbase, metastore, ann, tmp_path, level
):
    hdfs = secure_hbase.hdfs
    with Relay.start(secure_hbase.master) as to_hbase, Relay.start(metastore.uri) as to_hive:
        registry = {
            "hbase.client.bootstrap.servers": to_hbase.address,
            "hbase.client.registry.impl": "org.apache.hadoop.hbase.client.RpcConnectionRegistry",
            "hbase.rpc.protection": level,
        }
        hadoop = conf_with(hdfs.conf_dir, tmp_path, {"hadoop.rpc.protection": level})
        hbase = conf_with(secure_hbase.conf_dir, tmp_path, registry)
        env = {**ann, **metastore.env, "HADOOP_CONF_DIR": hadoop, "HBASE_CONF_DIR": hbase}
        places = [f"hdfs://{namenode.address}/none", "hbase:", "hive:"]
        howdah("doctor", "--dry-run", "--metastore", to_hive.address, *places, env=env)
    calls = {b"getFileInfo": namenode, b"GetActiveMaster": to_hbase, b"databases": to_hive}
    assert [call in relay.sent for call, relay in calls.items()] == [level != "privacy"] * 3


@pytest.mark.parametrize("version", ["2.3", "3.1"])
def test_older_metastores_take_the_same_login(howdah, kdc, version):
    hadoop = {"hadoop.security.authentication": "kerberos", "hadoop.rpc.protection": "privacy"}
    with secured_metastore(version, kdc, hadoop) as server:
        env = {**server.env, **kdc.by_keytab("ann")}
        assert howdah("sql", "-S", "-e", "SHOW DATABASES", env=env).stdout == "default\n"


def test_blocks_are_encrypted_with_the_namenodes_key_where_it_says_so(howdah, kdc):
    with Hdfs.start(1, {"dfs.encrypt.data.transfer": "true"}, kdc=kdc) as hdfs:
        path, env = f"{folder_of('ann', hdfs)}/file", {**hdfs.env, **kdc.by_keytab("ann")}
        text = "".join(map(str, range(100_000)))
        howdah("fs", "put", "-", path, stdin=text, env=env)
        assert hdfs.read(path).decode() == howdah("fs", "cat", path, env=env).stdout == text


def test_a_user_who_may_only_read_can_select_but_not_load(
    howdah, secure_hbase, secure_hdfs, kdc, ann, table
):
    secure_hbase.do("grant", table, "bob", "R")
    bob = {**secure_hbase.env, **kdc.by_keytab("bob")}
    secure_hdfs.shell("-mkdir", "-p", "/user/ann")
    secure_hdfs.shell("-chown", "ann", "/user/ann")
    insert = f"{attach(table)} INSERT INTO {table} VALUES ('k', 'v')"
    howdah("sql", "-e", insert, env={**secure_hbase.env, **ann})
    assert howdah("sql", "-S", "-e", f"SELECT * FROM {table}", env=bob).stdout == "k\tv\n"
    refusal = failure(howdah, f"hbase:{table}", bob, code=1)
    assert "user=bob@LAKE.TEST" in refusal
    assert "CREATE to" in refusal


def test_camus_joins_clusters_of_two_realms(
    howdah, secure_hdfs, other_hdfs, both_clusters, tmp_path
):
    root = f"/camus-{uuid.uuid4().hex}"
    hour = f"{root}/flow/hourly/2026/01/15/10"
    lines = [json.dumps({"id": id}).encode() + b"\n" for id in range(30)]
    sides = [(secure_hdfs, "ann", lines[:20]), (other_hdfs, "bob", lines[10:])]
    for hdfs, user, own in sides:
        hdfs.write(f"{hour}/flow.1.0.20.900.1768471200000.gz", gzip.compress(b"".join(own)))
        hdfs.shell("-chown", "-R", user, root)
        hdfs.shell("-chmod", "700", root)
    (tmp_path / "camus.yml").write_text(
        f"namenodes: [lake, '{other_hdfs.namenode}']\ncamusPath: {root}\ntopics: {{flow: [id]}}\n"
        "from: 2026-01-15T10\nto: 2026-01-15T11\ntimeZone: UTC\n"
    )
    howdah("camus", "-c", tmp_path / "camus.yml", "-m", "deduplicate", env=both_clusters)
    for hdfs, user, _ in sides:
        text = b"".join(map(gzip.decompress, hdfs.files(hour).values()))
        assert sorted(text.splitlines(keepends=True)) == sorted(lines)
        assert set(hdfs.shell("-stat", "%u", f"{hour}/*").split()) == {user}


def without_kerberos(folder):
    """Variables under which the Kerberos library cannot be loaded."""
    (folder / "libgssapi_krb5.so.2").write_bytes(b"")
    return {"LD_LIBRARY_PATH": str(folder)}


def test_a_worker_needs_only_the_tokens_and_only_while_the_job_lasts(
    howdah, secure_hdfs, other_hdfs, both_clusters, tmp_path
):
    source = f"{secure_hdfs.uri}{folder_of('ann', secure_hdfs)}"
    target = f"{other_hdfs.uri}{folder_of('bob', other_hdfs)}"
    secure_hdfs.write(f"{source}/file", b"content")
    kept = tmp_path / "tokens"
    # It waits until the token has had to be renewed.
    worker = (
        f"import os, shutil, time; shutil.copy(os.environ['HADOOP_TOKEN_FILE_LOCATION'], '{kept}');"
        f"time.sleep(8); os.environ.update({without_kerberos(tmp_path)});"
        f"os.execv('{howdah.path}', ['howdah', 'sync', '{source}', '{target}'])"
    )
    delegate = Program(workspace.build_example("delegate"), howdah.home)
    delegate(source, target, "--", sys.executable, "-c", worker, env=both_clusters)
    assert other_hdfs.read(f"{target}/file") == b"content"
    assert other_hdfs.shell("-stat", "%u", f"{target}/file") == "bob\n"

    env = {**both_clusters, "HADOOP_TOKEN_FILE_LOCATION": str(kept)}
    cancelled = failure(howdah, source, env)
    assert "as ann@LAKE.TEST, from the delegation token" in cancelled
    assert cancelled.endswith("get a new one")
    kept.write_bytes(kept.read_bytes()[:40])
    assert f"{kept}: truncated" in failure(howdah, source, env)


def test_only_kerberos_needs_its_library(howdah, hdfs, ann, tmp_path):
    howdah("doctor", f"{hdfs.uri}{hdfs.scratch()}", env=without_kerberos(tmp_path))
    assert "libgssapi-krb5-2" in failure(howdah, "hdfs:///", ann | without_kerberos(tmp_path))


def test_jobs_and_agents_outlive_their_tickets(howdah, secure_hdfs, namenode, kdc, tmp_path):
    lifetime = f"{TICKET_SECONDS}s"
    folder = secure_hdfs.scratch()
    secure_hdfs.shell("-chmod", "777", folder)
    uri = f"hdfs://{namenode.address}{folder}"
    sink = {"type": "hdfs", "channel": "c", "hdfs.path": f"{uri}/events"}
    sink |= {"hdfs.fileType": "DataStream", "hdfs.rollCount": 1}
    sink |= {"hdfs.kerberosPrincipal": "flume/localhost"}
    sink |= {"hdfs.kerberosKeytab": kdc.keytab("flume/localhost", lifetime)}
    source = {"type": "netcat", "bind": LOOPBACK, "port": 0, "channels": "c"}
    components = {"r": source, "c": {"type": "memory"}, "k": sink}
    logins = {
        "keytab": lambda: kdc.by_keytab("brief", lifetime),
        "renewable": lambda: kdc.by_ticket("ann", "-l", lifetime, "-r", "1h"),
        "final": lambda: kdc.by_ticket("ann", "-l", lifetime),
    }

    def deliver(line):
        with socket.create_connection((LOOPBACK, agent.port("r"))) as connection:
            connection.sendall(line)
            assert connection.recv(3) == b"OK\n"
        agent.server.wait_until(lambda: agent.counter("CHANNEL.c", "ChannelSize") == 0)

    with ExitStack() as stack:
        env = {**secure_hdfs.env, **kdc.env}
        agent = stack.enter_context(howdah_agent(howdah.path, components, tmp_path, env=env))
        deliver(b"early\n")
        uploads = {}
        for name, login in logins.items():
            upload = Upload.start(howdah, f"{uri}/{name}", {**secure_hdfs.env, **login()})
            uploads[name] = stack.enter_context(upload)
            uploads[name].write(bytes(3 << 20))
        # Past the realm's allowance for clocks, too. A connection outlasts its ticket anyway.
        time.sleep(TICKET_SECONDS + 6)
        namenode.hang_up()
        outcomes = {name: upload.finish() for name, upload in uploads.items()}
        deliver(b"late\n")
        assert agent.stop() == 0

    assert outcomes["keytab"] == outcomes["renewable"] == (0, "")
    assert secure_hdfs.read(f"{folder}/keytab") == secure_hdfs.read(f"{folder}/renewable")
    code, error = outcomes["final"]
    assert code == 2
    assert "as ann@LAKE.TEST" in error
    assert "Run kinit again" in error
    assert sorted(secure_hdfs.files(f"{folder}/events").values()) == [b"early\n", b"late\n"]
    assert set(secure_hdfs.shell("-stat", "%u", f"{folder}/events/*").split()) == {"flume"}


def test_a_failed_login_names_the_principal_the_service_and_the_cause(
    howdah, secure_hbase, metastore, kdc, tmp_path
):
    stale, locked, gone = (kdc.by_keytab(name) for name in ("stale", "locked", "gone"))
    kdc.admin("change_password", "-randkey", "stale")
    kdc.admin("modify_principal", "-allow_tix", "locked")
    kdc.admin("delete_principal", "-force", "gone")
    no_kdc = tmp_path / "krb5.conf"
    no_kdc.write_text(re.sub(r"kdc = \S+:\d+", f"kdc = {LOOPBACK}:1", kdc.conf.read_text()))
    as_ann = {**kdc.by_keytab("ann"), "HOWDAH_KERBEROS_PRINCIPAL": "ann"}
    cases = [
        (kdc.env, "the default principal", "Run kinit", 2),
        (as_ann | {"HOWDAH_KERBEROS_PRINCIPAL": "Ann"}, "Ann", "klist -k", 2),
        (as_ann | {"HOWDAH_KERBEROS_KEYTAB": "/none"}, "ann", "keytab's path", 2),
        (as_ann | {"KRB5_CONFIG": str(no_kdc)}, "ann", "up and reachable", 4),
        (stale | {"HOWDAH_KERBEROS_PRINCIPAL": "stale"}, "stale", "export a new one", 2),
        (locked | {"HOWDAH_KERBEROS_PRINCIPAL": "locked"}, "locked", "account is locked", 2),
        (gone | {"HOWDAH_KERBEROS_PRINCIPAL": "gone"}, "gone", "check its name and realm", 2),
    ]
    services = {"hdfs:///": "hdfs/_HOST@LAKE", "hbase:": "zookeeper/", "hive:": "hive/localhost@"}
    for login, principal, cause, code in cases:
        for place, service in services.items():
            error = failure(howdah, place, {**secure_hbase.env, **metastore.env, **login}, code)
            assert f"as {principal}," in error
            assert f"to {service}" in error
            assert cause in error


@pytest.mark.parametrize(
    ("place", "key", "principal", "remedy"),
    [
        ("hdfs:///", "dfs.namenode.kerberos.principal", "nn", "does not know the server's"),
        ("hdfs:///", "dfs.namenode.kerberos.principal", "hbase", "did not accept its ticket"),
        ("hbase:", "hbase.master.kerberos.principal", "master", "does not know the server's"),
        ("hbase:", "hbase.master.kerberos.principal", "hdfs", "did not accept its ticket"),
        ("hive:", "hive.metastore.kerberos.principal", "hdfs", "did not accept its ticket"),
        ("hbase:", "zookeeper.server.principal", "hdfs", "Check zookeeper.server.principal"),
    ],
)
def test_a_server_must_prove_that_it_is_the_configured_one(
    howdah, secure_hbase, metastore, ann, tmp_path, place, key, principal, remedy
):
    wrong = {key: f"{principal}/localhost@LAKE.TEST"}
    env = {
        **ann,
        "HADOOP_CONF_DIR": conf_with(secure_hbase.hdfs.conf_dir, tmp_path, wrong),
        "HBASE_CONF_DIR": conf_with(secure_hbase.conf_dir, tmp_path, wrong),
        "HIVE_CONF_DIR": conf_with(metastore.conf_dir, tmp_path, wrong),
    }
    error = failure(howdah, place, env)
    assert "as ann@LAKE.TEST" in error
    assert f"to {wrong[key]}" in error
    assert remedy in error


def test_nothing_falls_back(howdah, hbase, secure_hbase, other_hdfs, other_kdc, ann, tmp_path):
    def refusal(place, folder, settings, login=ann):
        conf = conf_with(folder, tmp_path, settings)
        variable = "HBASE_CONF_DIR" if place == "hbase:" else "HADOOP_CONF_DIR"
        return failure(howdah, place, {**login, variable: conf})

    secure_conf = secure_hbase.hdfs.conf_dir
    lenient = {"ipc.client.fallback-to-simple-auth-allowed": "true"}
    assert "go on without Kerberos" in refusal(hbase.hdfs.uri, secure_conf, lenient)
    kerberos = {"hbase.security.authentication": "kerberos"}
    assert "zookeeper.sasl.client to false" in refusal("hbase:", hbase.conf_dir, kerberos)
    kerberos |= {"zookeeper.sasl.client": "false"}
    assert "go on without Kerberos" in refusal("hbase:", hbase.conf_dir, kerberos)

    privacy, bob = {"hadoop.rpc.protection": "privacy"}, other_kdc.by_keytab("bob")
    assert "no level of protection" in refusal("hdfs:///", other_hdfs.conf_dir, privacy, bob)

    simple = {"hadoop.security.authentication": "SIMPLE"}
    assert "to hdfs://lake without Kerberos" in refusal("hdfs:///", secure_conf, simple)
    simple = {"hbase.security.authentication": "simple"}
    assert "zookeeper.sasl.client to true" in refusal("hbase:", secure_hbase.conf_dir, simple)
    simple |= {"zookeeper.sasl.client": "true"}
    assert "requires Kerberos" in refusal("hbase:", secure_hbase.conf_dir, simple)


def test_a_metastore_and_its_client_must_agree_on_sasl(
    howdah, metastores, metastore, ann, tmp_path
):
    def refusal(server, enabled):
        settings = {"hive.metastore.sasl.enabled": enabled}
        settings |= {
            "hive.metastore.client.socket.timeout": "1",
            "hive.metastore.connect.retries": "1",
        }
        conf = conf_with(server.conf_dir, tmp_path, settings)
        return failure(howdah, "hive:", {**ann, "HIVE_CONF_DIR": conf}, code=4)

    assert "sasl.enabled is true on the server too" in refusal(metastores("4.0"), "true")
    assert "whether it needs Kerberos" in refusal(metastore, "false")


def test_datanodes_that_want_sasl_are_told_from_ones_that_are_down(
    howdah, secure_hdfs, ann, tmp_path
):
    folder = folder_of("ann", secure_hdfs)
    secure_hdfs.write(f"{folder}/file", b"content")
    conf = tmp_path / "conf"
    conf.mkdir()
    lacking = {k: v for k, v in secure_hdfs.settings.items() if k != "dfs.data.transfer.protection"}
    write_site_file(conf / "hdfs-site.xml", lacking)
    env = {**ann, "HADOOP_CONF_DIR": str(conf)}
    shown = howdah("doctor", f"{secure_hdfs.uri}{folder}", env=env, code=4).stdout
    assert shown.count("dfs.data.transfer.protection is the cluster's") == 2, shown
