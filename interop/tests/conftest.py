"""Fixtures for real servers. Each starts when a test first asks for it, once for the session."""

import functools
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from interop import workspace
from interop.azure import Azure
from interop.hbase import HBase
from interop.hdfs import Hdfs
from interop.kdc import Kdc
from interop.metastore import Metastore
from interop.s3 import S3
from interop.spark_cluster import SparkCluster
from interop.workspace import Program

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def pytest_configure() -> None:
    # So that a run which is told to stop still stops its servers.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Function]) -> None:
    if not os.environ.get("HOWDAH_CORPUS"):
        config.hook.pytest_deselected(items=[i for i in items if "corpus" in i.fixturenames])
        items[:] = [item for item in items if "corpus" not in item.fixturenames]


@pytest.fixture(scope="session")
def corpus() -> Path:
    """Public files that others wrote. Tests that ask for them run only when they are given."""
    return Path(os.environ["HOWDAH_CORPUS"]).absolute()


@pytest.fixture(scope="session")
def howdah(tmp_path_factory: pytest.TempPathFactory) -> Program:
    return Program(workspace.build("howdah"), tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="session")
def howdah_sim(tmp_path_factory: pytest.TempPathFactory) -> Program:
    return Program(workspace.build("howdah-sim"), tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="session")
def hdfs() -> Iterator[Hdfs]:
    with Hdfs.start() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def hdfs2() -> Iterator[Hdfs]:
    """A second cluster, in its own JVM."""
    with Hdfs.start() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def hbase(hdfs: Hdfs) -> Iterator[HBase]:
    with HBase.start(hdfs) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def metastores() -> Iterator[Callable[[str], Metastore]]:
    """Gives the Hive metastore of a version, such as 3.1."""
    with ExitStack() as started:
        yield functools.cache(lambda version: started.enter_context(Metastore.start(version)))


@pytest.fixture(scope="session")
def kdc() -> Iterator[Kdc]:
    with Kdc.start("LAKE.TEST") as realm:
        yield realm


@pytest.fixture(scope="session")
def secure_hdfs(kdc: Kdc) -> Iterator[Hdfs]:
    """Two NameNodes that offer every protection, and one DataNode that encrypts."""
    protection = ("privacy,integrity,authentication", "privacy")
    # The metastore makes folders in its clients' names.
    settings = {"hadoop.proxyuser.hive.hosts": "*", "hadoop.proxyuser.hive.users": "*"}
    with Hdfs.start(1, settings, nameservice="lake", kdc=kdc, protection=protection) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def secure_hbase(secure_hdfs: Hdfs, kdc: Kdc) -> Iterator[HBase]:
    with HBase.start(secure_hdfs, kdc) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def s3() -> Iterator[S3]:
    with S3.start() as server:
        yield server


@pytest.fixture(scope="session")
def azure() -> Iterator[Azure]:
    with Azure.start() as server:
        yield server


@pytest.fixture(scope="session")
def spark(tmp_path_factory: pytest.TempPathFactory) -> Iterator["SparkSession"]:
    # Importing pyspark takes a second that most runs need not spend.
    from interop.spark import session

    with session(tmp_path_factory.mktemp("spark")) as started:
        yield started


@pytest.fixture(scope="module")
def spark_cluster() -> Iterator[SparkCluster]:
    with SparkCluster.start() as cluster:
        yield cluster
