"""`howdah camus -m deduplicate` against Polars, DuckDB and Spark, on two local clusters."""

import gzip
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from bench import flows
from bench.harness import Bench, Command, Function

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

EVENTS = 2_000_000
LEVEL = 6


def _inputs(source: Path) -> list[str]:
    return sorted(str(file) for file in source.rglob("*.gz"))


def _folder(output: Path, cluster: str = "a") -> Path:
    return flows.hour_folder(output / cluster)


def _copy_to_second_cluster(output: Path) -> None:
    shutil.copytree(_folder(output), _folder(output, "b"))


def polars_peer(source: Path, output: Path) -> None:
    from concurrent.futures import ThreadPoolExecutor

    import polars as pl

    def write(index: int, part: pl.DataFrame) -> None:
        part.write_ndjson(
            _folder(output) / f"{index}.json.gz", compression="gzip", compression_level=LEVEL
        )

    records = pl.scan_ndjson(_inputs(source)).unique(flows.DIMENSIONS, maintain_order=True)
    unique = records.collect()
    parts = list(unique.iter_slices(-(-len(unique) // flows.PARTITIONS)))
    _folder(output).mkdir(parents=True)
    # One writer compresses on one thread.
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        list(pool.map(write, range(len(parts)), parts))
    _copy_to_second_cluster(output)


def duckdb_peer(source: Path, output: Path) -> None:
    import duckdb

    _folder(output).parent.mkdir(parents=True)
    database = duckdb.connect(config={"preserve_insertion_order": False})
    database.execute("SET enable_progress_bar = false")
    database.execute(
        f"COPY (SELECT DISTINCT ON ({', '.join(flows.DIMENSIONS)}) * FROM read_ndjson($inputs))"
        " TO $folder (FORMAT json, COMPRESSION gzip, PER_THREAD_OUTPUT, FILE_EXTENSION 'json.gz')",
        {"inputs": _inputs(source), "folder": str(_folder(output))},
    )
    _copy_to_second_cluster(output)


def spark_peer(source: Path, output: Path) -> Iterator[None]:
    from interop import spark

    with spark.session(output / "spark", len(os.sched_getaffinity(0)), hive=False) as session:
        yield
        deduplicate_in_spark(session, source, output)
        yield


def deduplicate_in_spark(session: "SparkSession", source: Path, output: Path) -> None:
    from pyspark.sql.functions import json_tuple

    lines = session.read.text(_inputs(source))
    keyed = lines.select("value", json_tuple("value", *flows.DIMENSIONS).alias(*flows.DIMENSIONS))
    unique = keyed.dropDuplicates(flows.DIMENSIONS).select("value")
    unique.write.text(str(_folder(output)), compression="gzip")
    _copy_to_second_cluster(output)


def _files(output: Path, cluster: str) -> list[Path]:
    return sorted(_folder(output, cluster).glob("[!.]*.gz"))


def _digest(output: Path) -> tuple[int, int]:
    """The number of lines and the sum of their hashes, which both clusters must share."""
    count = total = 0
    for first, second in zip(_files(output, "a"), _files(output, "b"), strict=True):
        if first.read_bytes() != second.read_bytes():
            raise SystemExit(f"{first} and {second} differ")
        with gzip.open(first) as file:
            while lines := file.readlines(1 << 24):
                count += len(lines)
                total += sum(map(hash, lines))
    return count, total


def _size(output: Path) -> int:
    return sum(file.stat().st_size for file in _files(output, "a"))


def _bytes_per_event(source: Path) -> float:
    """What gzip's level 6, which wrote the input, gives for events in their order of arrival."""
    files = _files(source, "a")
    return _size(source) / sum(int(file.name.split(".")[3]) for file in files)


def howdah_command(
    bench: Bench, flags: Sequence[str] = (), env: Mapping[str, str] | None = None
) -> Command:
    program, config = bench.build("howdah"), bench.folder / "camus.yml"
    config.write_text(
        f"mode: deduplicate\ncamusPath: camus\ntopics: {{{flows.TOPIC}: {flows.DIMENSIONS}}}\n"
        f"from: {flows.HOUR}\nto: 2026-01-16\ntimeZone: UTC\n"
    )
    return Command(
        "howdah",
        lambda out: [program, "camus", "-c", config, "-n", f"{out}/work/a,{out}/work/b", *flags],
        env or {},
    )


def _link(source: Path, output: Path) -> None:
    """howdah works in place, but never edits a file, so links serve as its own copy."""
    shutil.copytree(source, output / "work", copy_function=os.link)


def _result(output: Path) -> Path:
    return output if _folder(output).exists() else output / "work"


def compare(bench: Bench, title: str, source: Path, contenders: list[Command | Function]) -> None:
    bench.compare(
        title,
        contenders,
        digest=lambda out: _digest(_result(out)),
        prepare=partial(_link, source),
        size=lambda out: _size(_result(out)),
    )


def main() -> None:
    parser = Bench.parser(__doc__)
    cases = ["duplicates", "clean", "tenfold"]
    parser.add_argument("cases", nargs="*", choices=cases, help="default: duplicates and clean")
    parser.add_argument("--inputs", type=Path, help="a folder that keeps the inputs for next time")
    with Bench(parser.parse_args()) as bench:
        for case in bench.options.cases or cases[:2]:
            events = bench.scaled(EVENTS * (10 if case == "tenfold" else 1))
            source = (bench.options.inputs or bench.folder) / f"{case}-{bench.seed}-{events}"
            if not source.exists():
                unfinished = source.with_suffix(".tmp")
                flows.generate(unfinished, bench.seed, events, {"a": True, "b": case != "clean"})
                unfinished.rename(source)
            peers = [
                Function("Polars", polars_peer, (source,), imports=["polars"]),
                Function("DuckDB", duckdb_peer, (source,), imports=["duckdb"]),
                Function("Spark", spark_peer, (source,), imports=["pyspark.sql"]),
            ]
            compare(
                bench,
                f"{case}: {events:,} events; gzip level 6 makes"
                f" {_bytes_per_event(source) * events / 1e6:,.1f} MB of them",
                source,
                [howdah_command(bench), *([] if case == "tenfold" else peers)],
            )


if __name__ == "__main__":
    main()
