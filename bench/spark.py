"""`--engine spark` beside the same jobs written in Spark, on one standalone cluster."""

import shutil
from pathlib import Path

from bench import camus, flows, hfiles, orders
from bench.harness import Bench, Command, Function
from interop import java, spark_cluster
from interop.spark_cluster import WORKERS, SparkCluster

# The heap that the native jobs need. howdah's executors get the same, and leave it unused.
EXECUTORS = {"spark.executor.memory": "3g"}
PARTS = ["camus", "hfiles", "coordinator"]


def deduplicate_natively(settings: dict[str, str], source: Path, output: Path) -> None:
    from interop import spark

    with spark.session(output / "spark", WORKERS, hive=False, settings=settings) as session:
        camus.deduplicate_in_spark(session, source, output)


def compare_deduplication(bench: Bench, cluster: SparkCluster) -> None:
    source, events = bench.folder / "events", bench.scaled(camus.EVENTS)
    flows.generate(source, bench.seed, events, {"a": True, "b": True})
    ours = camus.howdah_command(bench, cluster.howdah_flags(EXECUTORS), cluster.environment())
    settings = {**cluster.settings(), **EXECUTORS}
    native = Function("Spark", deduplicate_natively, (settings, source), imports=["pyspark.sql"])
    camus.compare(bench, f"Deduplicating {events:,} events on each cluster", source, [ours, native])


def compare_hfiles(bench: Bench, cluster: SparkCluster) -> None:
    howdah, source, rows = bench.build("howdah"), bench.folder / "orc", bench.scaled(10_000_000)
    hfiles.generate(source, bench.seed, rows)
    flags = ["--memory", "1GB", *cluster.howdah_flags(EXECUTORS)]
    env = {**cluster.environment(), "HOWDAH_HOME": str(bench.folder / "home")}

    # After Spark's own jars, so that its versions of shared libraries win.
    libraries = f"{spark_cluster.home()}/jars/*:{hfiles.writer_classpath()}"
    classes = java.compiled(orders.JAVA_SOURCES / "SparkHFiles.java", libraries)
    jar = shutil.make_archive(str(bench.folder / "job"), "zip", classes)
    jar = shutil.move(jar, str(bench.folder / "job.jar"))
    paths = {f"spark.{side}.extraClassPath": libraries for side in ("driver", "executor")}
    submit = [spark_cluster.home() / "bin/spark-submit", "--class", "SparkHFiles"]
    submit += [*cluster.submit_options({**EXECUTORS, **paths}), jar, source]
    bench.compare(
        f"{rows:,} ORC rows to HFiles",
        [
            Command(
                "howdah", lambda out: [howdah, "sql", *flags, "-e", hfiles.script(source, out)], env
            ),
            Command("Spark", lambda out: [*submit, out, hfiles.REGIONS, hfiles.TIMESTAMP], env),
        ],
        digest=hfiles.digest,
    )


def measure_coordinator(bench: Bench, cluster: SparkCluster) -> None:
    """One task for each empty file, and one commit: what a job costs beyond its data.

    The peak is that of howdah or of Spark's driver, whichever is larger.
    """
    # Under a bandwidth limit, each file has a Spark task and a process of its own.
    alone = ["--bandwidth", "100GB"]
    for count, flags in ((1, []), (200, alone), (bench.scaled(100_000), [])):
        sync_empty_files(bench, cluster, count, flags)


def sync_empty_files(bench: Bench, cluster: SparkCluster, count: int, flags: list[str]) -> None:
    howdah, source = bench.build("howdah"), bench.folder / f"files-{count}"
    for number in range(count):
        (source / str(number % 100)).mkdir(parents=True, exist_ok=True)
        (source / str(number % 100) / str(number)).touch()
    flags = [*flags, f"--batch-files={count + 100}", "--memory=1GB", *cluster.howdah_flags()]

    def copied(output: Path) -> int:
        found = sum(1 for _ in output.glob("[0-9]*/*"))
        if found != count:
            raise SystemExit(f"{found} of {count} files were copied")
        return found

    sync = Command(
        "howdah", lambda out: [howdah, "sync", source, out, *flags], cluster.environment()
    )
    bench.compare(f"A sync of {count:,} tasks", [sync], digest=copied)


def main() -> None:
    parser = Bench.parser(__doc__)
    parser.add_argument("--part", choices=PARTS, help="only this one")
    jobs = [compare_deduplication, compare_hfiles, measure_coordinator]
    with Bench(parser.parse_args()) as bench, SparkCluster.start(bench.folder) as cluster:
        for part, job in zip(PARTS, jobs, strict=True):
            if bench.options.part in (None, part):
                job(bench, cluster)


if __name__ == "__main__":
    main()
