"""Spark in local mode, with Hive support and the Avro source."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import pyspark
from pyspark.sql import SparkSession

from interop import cache, maven
from interop.server import LOOPBACK


@contextmanager
def session(
    folder: Path,
    cores: int = 2,
    hive: bool = True,
    settings: Mapping[str, str] | None = None,
) -> Iterator[SparkSession]:
    """A session in UTC that keeps its warehouse, metastore and scratch files in `folder`."""
    cache.require("java", "install a JDK, version 17")
    artifact = f"org.apache.spark:spark-avro_2.13:{pyspark.__version__}"
    os.environ["SPARK_LOCAL_IP"] = LOOPBACK
    os.environ["PYSPARK_PYTHON"] = sys.executable
    java_options = [
        "-XX:+UseParallelGC",
        "-Duser.timezone=UTC",
        f"-Dderby.system.home={folder}",
    ]
    defaults = {
        "spark.master": f"local[{cores}]",
        "spark.driver.host": LOOPBACK,
        "spark.driver.bindAddress": LOOPBACK,
        "spark.driver.memory": "4g",
        "spark.driver.extraClassPath": maven.classpath("spark-avro", [artifact], ["*:*"]),
        "spark.driver.extraJavaOptions": " ".join(java_options),
        "spark.local.dir": str(folder / "local"),
        "spark.sql.catalogImplementation": "hive" if hive else "in-memory",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": str(cores),
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
    }
    spark = SparkSession.builder.config(map={**defaults, **(settings or {})}).getOrCreate()
    try:
        yield spark
    finally:
        spark.stop()
