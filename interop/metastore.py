"""Real Hive metastores: the Thrift servers of 2.3, 3.1 and 4.0, with local warehouses."""

import importlib.util
import multiprocessing
import os
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from interop import cache, hdfs, hive, java, maven, tools
from interop.hdfs import write_site_file
from interop.server import LOOPBACK, Server, free_ports, listening, running, scratch_folder

VERSIONS = ("2.3", "3.1", "4.0")

# What Hive's command line needs for transactional tables.
TRANSACTIONS = {
    "hive.support.concurrency": "true",
    "hive.txn.manager": "org.apache.hadoop.hive.ql.lockmgr.DbTxnManager",
}

_DATABASE = "jdbc:derby:memory:metastore;create=true"
_PACKAGE = "org.apache.hadoop.hive.metastore"
_SETTINGS = {
    "2.3": {
        "datanucleus.schema.autoCreateAll": "true",
        # Dropping a database needs the transactions' tables, and a pool that Spark's jars have.
        "hive.in.test": "true",
        "datanucleus.connectionPoolingType": "DBCP",
    },
    # It compacts when it is told to, and never cleans, so what a compaction replaced stays.
    "3.1": {"hive.compactor.worker.threads": "1", **hive.LOCAL_JOBS, **TRANSACTIONS},
    "4.0": {
        "metastore.thrift.bind.host": LOOPBACK,
        "metastore.expression.proxy": f"{_PACKAGE}.DefaultPartitionExpressionProxy",
        "metastore.task.threads.always": f"{_PACKAGE}.events.EventCleanerTask",
    },
}


def _release() -> Path:
    """The 4.0.1 server, which also has the schemas of the earlier ones."""
    artifact = "org.apache.hive:hive-standalone-metastore-server:4.0.1:tar.gz:bin"

    def unpack(folder: Path) -> None:
        (archive,) = maven.jars("metastore-4", [artifact], ["*:*"]).iterdir()
        with tarfile.open(archive) as members:
            members.extractall(folder, filter="data")

    return next(cache.installed("metastore-server", artifact, unpack).glob("apache-*"))


def _classpath(version: str) -> str:
    lacking = ["commons-collections:commons-collections:3.2.2", "com.lmax:disruptor:3.4.4"]
    extras = maven.classpath("metastore-extras", lacking)
    if version == "4.0":
        return f"{_release()}/lib/*:{hdfs.classpath()}:{extras}"
    pyspark = importlib.util.find_spec("pyspark")
    assert pyspark
    assert pyspark.origin
    return f"{Path(pyspark.origin).parent}/jars/*:{extras}"


def _command(version: str, java_options: Sequence[str]) -> list[str]:
    source = java.SOURCES / "MiniMetastore.java"
    options = ["-Xmx1g", "-XX:TieredStopAtLevel=1", "-Duser.timezone=UTC", *java_options]
    if version != "3.1":
        return java.command(source, _classpath(version), *options)

    # This one decodes Hive's expressions with a library that needs Java 8.
    def compile_into(folder: Path) -> None:
        cache.run([tools.java8().with_name("javac"), "-d", folder, source])

    classes = cache.installed(source.stem, source.read_text(), compile_into)
    classpath = f"{classes}:{java.SOURCES}:{hive.classpath()}"
    options += ["-Djava.net.preferIPv4Stack=true", "-cp", classpath]
    return [str(tools.java8()), *options, source.stem]


class Metastore:
    def __init__(self, server: Server, folder: Path, port: int, settings: Mapping[str, str]):
        self._server = server
        self.uri = f"thrift://{LOOPBACK}:{port}"
        self.warehouse = folder / "warehouse"
        self.conf_dir = folder / "client"
        self.env = {"HIVE_CONF_DIR": str(self.conf_dir)}
        self.conf_dir.mkdir()
        site = {"hive.metastore.uris": self.uri, **settings}
        write_site_file(self.conf_dir / "hive-site.xml", site)

    @classmethod
    @contextmanager
    def start(
        cls,
        version: str,
        settings: Mapping[str, str] | None = None,
        java_options: Sequence[str] = (),
    ) -> Iterator[Self]:
        """`settings` go into the hive-site.xml of both the server and its clients."""
        (port,) = free_ports(1)
        argv = [*_command(version, java_options), _DATABASE, str(port)]
        if version != "2.3":
            script = f"scripts/metastore/upgrade/derby/hive-schema-{version}.0.derby.sql"
            argv.append(str(_release() / script))
        with scratch_folder("metastore") as folder:
            site = {
                "javax.jdo.option.ConnectionURL": _DATABASE,
                "hive.metastore.schema.verification": "false",
                "hive.metastore.warehouse.dir": f"file://{folder}/warehouse",
                "hadoop.tmp.dir": f"{folder}/hadoop",
                **_SETTINGS[version],
                **(settings or {}),
            }
            write_site_file(folder / "hive-site.xml", site)
            env = {**os.environ, "LC_ALL": "C.UTF-8"}
            env |= dict.fromkeys(("HIVE_CONF_DIR", "METASTORE_CONF_DIR"), str(folder))
            with running(f"Metastore {version}", argv, folder, env, piped=True) as server:
                server.wait_until(lambda: listening(port))
                yield cls(server, folder, port, settings or {})

    def update(self, sql: str) -> int:
        """Changes the server's own database, and returns the number of rows."""
        requests, answers = self._server.process.stdin, self._server.process.stdout
        assert requests
        assert answers
        requests.write(f"{sql}\n".encode())
        requests.flush()
        if not (answer := answers.readline()):
            raise self._server.failure(f"did not run {sql}")
        return int(answer)

    def in_hive(
        self, statements: Sequence[str], folder: Path, settings: Mapping[str, str] | None = None
    ) -> list[list[str]]:
        """What each statement prints in Hive 3.1, as a client of this server."""
        places = {
            "hive.metastore.uris": self.uri,
            "hive.metastore.warehouse.dir": f"file://{self.warehouse}",
        }
        return hive.run(statements, folder, {**places, **TRANSACTIONS, **(settings or {})})

    def in_spark(self, statements: Sequence[str], folder: Path) -> list[list[dict[str, Any]]]:
        """Each statement's rows in Spark. A process has one metastore, so this starts another."""
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(_in_spark, self.uri, statements, folder).result()


def _in_spark(uri: str, statements: Sequence[str], folder: Path) -> list[list[dict[str, Any]]]:
    from interop.spark import session

    with session(folder, settings={"spark.hadoop.hive.metastore.uris": uri}) as spark:
        return [[row.asDict() for row in spark.sql(each).collect()] for each in statements]
