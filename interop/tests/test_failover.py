"""NameNodes and DataNodes that fail in the middle of a job."""

import random
import signal
import subprocess
import time

import pytest

from interop import workspace
from interop.datasets import TEXT, assert_same, read_dataset, true_rows
from interop.hdfs import Hdfs
from interop.relay import Relay
from interop.salesforce import StandIn
from interop.secured import Upload, conf_with, folder_of
from interop.workspace import Program

MEGABYTE = 1 << 20


@pytest.fixture(scope="module")
def cluster(kdc):
    """Secured, with two NameNodes, and no more DataNodes than each block has replicas."""
    protection = ("authentication", "authentication")
    # The DataNodes then recover a block at once, rather than wait ten seconds for a dead one.
    settings = {"dfs.heartbeat.interval": "1", "ipc.client.connect.max.retries": "0"}
    with Hdfs.start(3, settings, nameservice="frail", kdc=kdc, protection=protection) as hdfs:
        yield hdfs


@pytest.fixture
def env(cluster, kdc, tmp_path):
    conf = conf_with(cluster.conf_dir, tmp_path, {"dfs.blocksize": "4m"})
    return {**kdc.by_keytab("ann"), "HADOOP_CONF_DIR": conf}


@pytest.fixture(scope="module")
def org(howdah_sim):
    with StandIn.start(howdah_sim.path) as stand_in:
        yield stand_in


def assert_mirrors(org, hdfs, folder):
    files = hdfs.files(f"{folder}/account")
    assert_same(read_dataset(files), true_rows(org, "Account", TEXT), folder)


def test_a_write_outlasts_a_failover_and_a_crash_of_the_namenode(howdah, cluster, env):
    path, chance = f"{folder_of('ann', cluster)}/file", random.Random(1)
    with Upload.start(howdah, path, env) as upload:
        for crash in (False, True):
            upload.write(chance.randbytes(6 * MEGABYTE))
            cluster.fail_over(crash)
        upload.write(chance.randbytes(5 * MEGABYTE + 1))
        assert upload.finish() == (0, "")
    assert cluster.read(path) == upload.content


def test_a_delegation_token_outlasts_a_failover(howdah, cluster, env):
    path = f"{folder_of('ann', cluster)}/file"
    delegate = Program(workspace.build_example("delegate"), howdah.home)
    with Upload.start(howdah, path, env, [delegate.path, cluster.uri, "--"]) as upload:
        upload.write(bytes(2 * MEGABYTE))
        cluster.fail_over()
        assert upload.finish() == (0, "")
    assert cluster.read(path) == upload.content


def test_an_import_outlasts_a_crash_of_the_namenode(howdah, cluster, env, org):
    folder = folder_of("ann", cluster)
    argv = [howdah.path, "salesforce", "init", "-b", folder, *org.login, "Account"]
    with subprocess.Popen(argv, env=howdah.environment(env), cwd=howdah.home) as job:
        while job.poll() is None and not cluster.exists(f"{folder}/account/_howdah"):
            time.sleep(0.01)
        # Held still, so that it cannot finish before the NameNode has gone.
        job.send_signal(signal.SIGSTOP)
        try:
            cluster.fail_over(crash=True)
        finally:
            job.send_signal(signal.SIGCONT)
        assert job.wait() == 0
    assert_mirrors(org, cluster, folder)


@pytest.mark.parametrize("call", ["create", "addBlock", "fsync", "complete", "rename2", "mkdirs"])
def test_an_import_outlasts_changes_whose_answers_are_lost(howdah, hdfs, org, call):
    folder = hdfs.scratch()
    with Relay.start(hdfs.namenode) as relay:
        relay.lose_answers(bytes([len(call)]) + call.encode(), every=3)
        base = f"hdfs://{relay.address}{folder}"
        howdah("salesforce", "init", "-b", base, *org.login, "Account", env=hdfs.env)
        assert relay.lost > 0
    assert_mirrors(org, hdfs, folder)


@pytest.mark.parametrize("call", ["addBlock", "fsync"])
def test_a_long_write_goes_on_from_what_hdfs_has(howdah, hdfs, tmp_path, call):
    path = f"{hdfs.scratch()}/file"
    env = {"HADOOP_CONF_DIR": conf_with(hdfs.conf_dir, tmp_path, {"dfs.blocksize": "2m"})}
    with (
        Relay.start(hdfs.namenode) as relay,
        Upload.start(howdah, f"hdfs://{relay.address}{path}", env) as upload,
    ):
        upload.write(random.Random(2).randbytes(4 * MEGABYTE))
        relay.lose_answers(bytes([len(call)]) + call.encode(), every=100)
        upload.write(random.Random(3).randbytes(3 * MEGABYTE + 1))
        assert (upload.finish(), relay.lost) == ((0, ""), 1)
    assert hdfs.read(path) == upload.content


def test_writes_and_reads_outlast_a_datanode_that_the_namenode_still_offers(
    howdah, cluster, env, tmp_path
):
    """It comes last, as the DataNode stays down."""
    folder, chance = folder_of("ann", cluster), random.Random(4)
    with Upload.start(howdah, f"{folder}/file", env) as upload:
        upload.write(chance.randbytes(6 * MEGABYTE))
        cluster.stop_datanode(0)
        upload.write(chance.randbytes(3 * MEGABYTE + 1))
        assert upload.finish() == (0, "")
    assert cluster.read(f"{folder}/file") == upload.content
    assert cluster.shell("-stat", "%r", f"{folder}/file") == "3\n"

    howdah("fs", "get", f"{folder}/file", tmp_path / "back", env=env)
    assert (tmp_path / "back").read_bytes() == upload.content
    howdah("fs", "put", "-", f"{folder}/small", stdin="small", env=env)
    assert cluster.read(f"{folder}/small") == b"small"
