"""`--engine spark` on a real standalone cluster, beside the local engine."""

import gzip
import json
import os
import random
import re
import signal
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet
import pytest

from interop import s3 as s3_server
from interop.server import files_under
from interop.spark_cluster import SparkCluster
from interop.workspace import ROOT

HANDLER = "STORED BY 'org.apache.hadoop.hive.hbase.HBaseStorageHandler'"
# Spark starts a second attempt at any task that is slower than the quickest.
SPECULATION = {
    "spark.speculation": "true",
    "spark.speculation.quantile": "0.1",
    "spark.speculation.multiplier": "0.1",
    "spark.speculation.efficiency.enabled": "false",
}


class OnSpark:
    def __init__(self, howdah, cluster, log):
        self.howdah, self.cluster, self.log = howdah, cluster, log
        self.command_lines = b""

    def run(self, *args, env=None, settings=None, code=0):
        flags = [*self.cluster.howdah_flags(settings), "--spark-log", self.log]
        env = {**self.cluster.environment(), **(env or {})}
        return self.howdah.json(*args, *flags, env=env, code=code)

    def losing_an_executor(self, *args, **options):
        """Kills the first executor that is seen to run a task."""
        with ThreadPoolExecutor() as threads:
            job = threads.submit(self.run, *args, **options)
            while not job.done() and not (busy := self.cluster.busy_executors()):
                time.sleep(0.02)
            if not job.done():
                self.command_lines = self.cluster.command_lines()
                os.kill(busy[0], signal.SIGKILL)
            result = job.result()
        assert "Lost executor" in self.log.read_text()
        return result

    def shown(self):
        return self.log.read_text() + self.cluster.logs() + self.command_lines.decode()


@pytest.fixture
def on_spark(howdah, spark_cluster, tmp_path):
    return OnSpark(howdah, spark_cluster, tmp_path / "spark.log")


def data(files):
    return {path: content for path, content in files.items() if "_howdah/" not in path}


def test_the_jar_was_built_from_the_launcher_as_it_stands():
    folder = ROOT / "crates/howdah-job/launcher"
    built_from = zipfile.ZipFile(folder / "launcher.jar").read("howdah/Launcher.java")
    assert built_from == (folder / "Launcher.java").read_bytes(), "run scripts/build-launcher"


def test_camus_on_two_clusters(howdah, on_spark, hdfs, hdfs2):
    every_id = set()

    def deduplicate(run):
        root = hdfs.scratch()
        hour = f"{root}/flow/hourly/2026/01/15/10"
        for cluster, step in ((hdfs, 2), (hdfs2, 3)):
            for part in range(3):
                ids = range(part * 50_000, part * 50_000 + 60_000, step)
                every_id.update(ids)
                text = "".join(json.dumps({"id": id, "from": step}) + "\n" for id in ids)
                name = f"flow.1.{part}.{len(ids)}.900.1768471200000.gz"
                cluster.write(f"{hour}/{name}", gzip.compress(text.encode(), 6, mtime=0))
        config = howdah.home / "camus.yml"
        config.write_text(
            f"namenodes: ['{hdfs.namenode}', '{hdfs2.namenode}']\ncamusPath: {root}\n"
            "topics: {flow: [id]}\nfrom: 2026-01-15T10\nto: 2026-01-15T11\ntimeZone: UTC\n"
        )
        report = run("camus", "-c", config, "-m", "deduplicate")["result"]["hours"]
        return report, hdfs.files(hour), hdfs2.files(hour)

    report, *files = deduplicate(on_spark.losing_an_executor)
    assert (report, *files) == deduplicate(howdah.json)
    assert report[0]["after"] == [len(every_id)] * 2


def test_sync_to_s3_shows_no_secret(on_spark, hdfs, s3, tmp_path):
    sizes = [*range(100), 9_000_000, 20_000_000]
    files = {f"{size % 7}/{size}": random.Random(size).randbytes(size) for size in sizes}
    for path, content in files.items():
        (tmp_path / "in" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / path).write_bytes(content)
    source, target = f"{hdfs.uri}{hdfs.scratch()}/in", s3.scratch()
    hdfs.shell("-put", tmp_path / "in", source)

    result = on_spark.losing_an_executor("sync", source, target, env=s3.env, settings=SPECULATION)
    assert result["result"]["copied"]["files"] == len(files)
    assert data(s3.files(target)) == files
    assert "--briefed" in on_spark.shown()
    assert s3_server.SECRET_KEY not in on_spark.shown()


def test_workers_reach_a_secured_cluster_with_a_token(on_spark, secure_hdfs, kdc, tmp_path):
    root = secure_hdfs.scratch()
    secure_hdfs.write(f"{root}/in/file", b"for ann alone")
    secure_hdfs.shell("-chown", "-R", "ann", root)
    secure_hdfs.shell("-chmod", "700", root)
    # Only this shows the test what the token was.
    submit = tmp_path / "submit"
    submit.write_text(f'#!/bin/sh\ntee {tmp_path}/sent | "$SPARK_HOME/bin/spark-submit" "$@"\n')
    submit.chmod(0o755)
    env = {**secure_hdfs.env, **kdc.by_ticket("ann"), "SPARK_SUBMIT_OPTS": kdc.java_option}
    ends = [f"{secure_hdfs.uri}{root}/{name}" for name in ("in", "out")]

    on_spark.run("sync", *ends, "--spark-submit", submit, env=env)
    assert secure_hdfs.read(f"{root}/out/file") == b"for ann alone"
    assert secure_hdfs.shell("-stat", "%u", f"{root}/out/file") == "ann\n"
    [token] = re.findall(r'"token_file":\[([\d,]{100,})\]', (tmp_path / "sent").read_text())
    assert token not in on_spark.shown()


def test_copy_from_files_to_files(howdah, on_spark, hdfs, tmp_path):
    source = hdfs.scratch()
    for part in range(4):
        rows = (f'{n},"line\n{n % 97}",{n / 8}\n' for n in range(part, 200_000, 4))
        hdfs.write(f"{source}/{part}.csv", ("id,text,share\n" + "".join(rows)).encode())

    def copy(run, name):
        target = f"{hdfs.uri}{hdfs.scratch()}/rows.parquet"
        run("copy", hdfs.uri + source, target, "--where", "id % 3 > 0")
        (tmp_path / name).write_bytes(hdfs.read(target))
        return pyarrow.parquet.read_table(tmp_path / name)

    rows = copy(on_spark.losing_an_executor, "spark")
    assert rows.num_rows == 133_333
    assert rows.equals(copy(howdah.json, "local"))


def hfile_script(rows, query):
    return f"""
        CREATE EXTERNAL TABLE t (k STRING, n INT, pad STRING) PARTITIONED BY (day STRING)
          ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' LOCATION '{rows}';
        CREATE TABLE h (k STRING, n INT, pad STRING) {HANDLER}
          WITH SERDEPROPERTIES ('hbase.columns.mapping' = ':key,f:n,f:pad');
        SET hive.hbase.generatehfiles=true;
        SET hfile.family.path=${{out}}/f;
        SET hbase.put.timestamp=7;
        INSERT OVERWRITE TABLE h {query};
    """


def test_skewed_keys_of_one_region_spread_over_the_workers(howdah, on_spark, hdfs, tmp_path):
    rows, generator = hdfs.scratch(), random.Random(1)
    for day in range(5):
        numbers = [generator.randrange(10**6) for _ in range(12_000)]
        keys = (f"hot{n}" if n % 10 else n for n in numbers)
        lines = (f"{key},{n},{'x' * 500}\n" for key, n in zip(keys, numbers, strict=True))
        hdfs.write(f"{rows}/day={day}/rows", "".join(lines).encode() + b"odd,no number,x\n")
    script = hfile_script(
        hdfs.uri + rows,
        "SELECT DISTINCT upper(k) k, n + 1, pad FROM t WHERE day > '0' AND n % 7 > 0 CLUSTER BY k",
    )

    def generate(run, name):
        out = f"{hdfs.uri}{hdfs.scratch()}"
        env = {"HOWDAH_HOME": str(tmp_path / name)}
        result = run("sql", "-e", script, "-d", f"out={out}", env=env)
        assert sum("were read as NULL" in note for note in result["notes"]) == 4
        files = hdfs.shell("-ls", "-C", f"{out}/f").split()
        return sorted(howdah("hfile", "cat", file).stdout for file in files)

    spread = generate(on_spark.losing_an_executor, "spark")
    assert len(spread) == 2
    assert max(map(len, spread)) < 1.2 * min(map(len, spread))
    assert "".join(spread) == "".join(generate(howdah.json, "local"))


def test_a_tasks_own_error_comes_back(on_spark, tmp_path):
    (tmp_path / "rows/day=1").mkdir(parents=True)
    (tmp_path / "rows/day=1/rows").write_text("a,1,x\n\\N,2,y\n")
    script = hfile_script(tmp_path / "rows", "SELECT k, n, pad FROM t")
    env = {"HOWDAH_HOME": str(tmp_path / "home")}
    result = on_spark.run("sql", "-e", script, "-d", f"out={tmp_path}/out", env=env, code=3)
    assert "the row key k is NULL" in result["error"]["message"]
    assert data(files_under(tmp_path / "out")) == {}


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("SELECT a.k, a.n, b.pad FROM t a JOIN t b ON a.k = b.k", "JOIN"),
        ("SELECT k, count(*), '' FROM t GROUP BY k", "GROUP BY"),
        ("SELECT k, n, pad FROM t LIMIT 5", "LIMIT"),
        ("SELECT k, n, pad FROM t UNION ALL SELECT k, n, pad FROM t", "UNION"),
        ("SELECT * FROM (SELECT DISTINCT k, n, pad FROM t) d", "DISTINCT in a subquery"),
    ],
)
def test_anything_more_is_refused_by_name_before_anything_runs(query, name, howdah, tmp_path):
    script = hfile_script(tmp_path / "rows", query)
    flags = ["-d", f"out={tmp_path}/out", "--engine", "spark", "--spark-submit", "/bin/false"]
    refused = howdah("sql", "-e", script, *flags, env={"HOWDAH_HOME": f"{tmp_path}/home"}, code=2)
    assert name in refused.stderr
    assert "cannot run on Spark" in refused.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_spark_that_does_not_start_is_named(howdah, tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/file").write_text("1")
    sync = ["sync", tmp_path / "a", tmp_path / "b", "--engine", "spark"]
    assert "SPARK_HOME" in howdah(*sync, "--spark-submit", tmp_path / "none", code=2).stderr
    assert "deploy-mode" in howdah(*sync, "--spark-options=--deploy-mode cluster", code=2).stderr
    log = ["--spark-log", tmp_path / "log"]
    env = SparkCluster.environment()
    failed = howdah(*sync, *log, "--spark-options=--master nonsense", env=env, code=4)
    assert "Master must" in failed.stderr
    assert data(files_under(tmp_path / "b")) == {}
