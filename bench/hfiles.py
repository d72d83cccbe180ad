"""Unsorted ORC rows to HFiles for 16 regions: `howdah sql` beside Spark's HFileOutputFormat2."""

import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

import duckdb
import pyarrow.orc

from bench import orders
from bench.harness import Bench, Command, Function
from interop import hbase, java, maven

REGIONS = 16
TIMESTAMP = 1_700_000_000_000
ROWS_PER_FILE = 1_250_000


def generate(folder: Path, seed: int, rows: int) -> None:
    folder.mkdir()
    for start in range(0, rows, ROWS_PER_FILE):
        query = orders.query(seed, start, min(start + ROWS_PER_FILE, rows))
        table = pyarrow.table(duckdb.sql(query))
        pyarrow.orc.write_table(table, folder / f"{start}.orc", compression="snappy")


def script(source: Path, output: Path) -> str:
    columns = ", ".join(f"`{name}` {kind}" for name, (kind, _) in orders.COLUMNS.items())
    mapping = ",".join(":key" if name == "id" else f"cf:{name}" for name in orders.COLUMNS)
    splits = ",".join(f"{region:x}" for region in range(1, REGIONS))
    return f"""
        DROP TABLE IF EXISTS source;
        DROP TABLE IF EXISTS target;
        CREATE EXTERNAL TABLE source ({columns}) STORED AS ORC LOCATION '{source}';
        CREATE TABLE target ({columns})
          STORED BY 'org.apache.hadoop.hive.hbase.HBaseStorageHandler'
          WITH SERDEPROPERTIES ('hbase.columns.mapping' = '{mapping}');
        SET hive.hbase.generatehfiles=true;
        SET hfile.family.path={output}/hfiles/cf;
        SET hfile.compression=snappy;
        SET hfile.split.keys={splits};
        SET hbase.put.timestamp={TIMESTAMP};
        INSERT OVERWRITE TABLE target SELECT DISTINCT * FROM source CLUSTER BY id;
    """


def writer_classpath() -> str:
    """HFileOutputFormat2, for a Spark that brings its own Hadoop."""
    return maven.classpath(
        "hbase-writer",
        [f"org.apache.hbase:hbase-mapreduce:{hbase.HBASE_VERSION}-hadoop3"],
        ["org.apache.hadoop:*", "org.slf4j:*"],
    )


def digest(output: Path) -> str:
    return orders.digest(output.glob("hfiles/cf/[0-9a-f]*"))


def spark_command() -> list[str]:
    spark = maven.classpath("spark-sql", ["org.apache.spark:spark-sql_2.12:3.5.10"])
    writer = writer_classpath()
    options = (*hbase.JVM_OPTIONS, "--add-opens=java.base/java.lang.invoke=ALL-UNNAMED", "-Xmx3g")
    return java.command(orders.JAVA_SOURCES / "SparkHFiles.java", f"{spark}:{writer}", *options)


def spark_job(command: list[str], source: Path, output: Path) -> Iterator[None]:
    """Spark's start-up and shutdown are not timed."""
    argv = [*command, str(source), str(output), str(REGIONS), str(TIMESTAMP)]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as spark:
        assert spark.stdin is not None
        assert spark.stdout is not None
        assert spark.stdout.readline() == b"ready\n"
        yield
        spark.stdin.write(b"\n")
        assert spark.stdout.readline() == b"done\n"
        yield


def read_into_cache(files: Iterable[Path]) -> None:
    """The system may drop what lay unused while the other tool ran; both should start alike."""
    for file in files:
        file.read_bytes()


def main() -> None:
    with Bench(Bench.parser(__doc__).parse_args()) as bench:
        howdah, source, rows = bench.build("howdah"), bench.folder / "orc", bench.scaled(10_000_000)
        generate(source, bench.seed, rows)
        bench.compare(
            f"{rows:,} rows of ten columns to HFiles with Snappy and a ROW Bloom filter",
            [
                Command(
                    "howdah",
                    lambda output: [howdah, "sql", "--memory", "1GB", "-e", script(source, output)],
                    env={"HOWDAH_HOME": str(bench.folder / "home")},
                ),
                Function("Spark", spark_job, (spark_command(), source)),
            ],
            digest=digest,
            prepare=lambda _: read_into_cache([howdah, *source.iterdir()]),
        )


if __name__ == "__main__":
    main()
