"""Every pair of file formats: `howdah copy` beside DuckDB, Polars and pyarrow."""

import contextlib
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import duckdb
import polars
import pyarrow.csv
import pyarrow.json
import pyarrow.orc
import pyarrow.parquet

from bench import orders
from bench.harness import Bench, Command, Function

FORMATS = ("csv", "jsonl", "parquet", "avro", "orc")
AVRO_BLOCK_ROWS = 1000

Readers = dict[str, Callable[[Path], Any]]
Writers = dict[str, Callable[[Any, Path], object]]

POLARS_READ: Readers = {
    "csv": polars.scan_csv,
    "jsonl": polars.scan_ndjson,
    "parquet": polars.scan_parquet,
    "avro": lambda path: polars.read_avro(path).lazy(),
    "orc": lambda path: polars.DataFrame(pyarrow.orc.read_table(path)).lazy(),
}
ARROW_READ: Readers = {
    "csv": pyarrow.csv.read_csv,
    "jsonl": pyarrow.json.read_json,
    "parquet": pyarrow.parquet.read_table,
    "orc": pyarrow.orc.read_table,
}
ARROW_WRITE: Writers = {
    "csv": pyarrow.csv.write_csv,
    "parquet": lambda rows, path: pyarrow.parquet.write_table(rows, path, compression="snappy"),
    "orc": lambda rows, path: pyarrow.orc.write_table(rows, path, compression="snappy"),
}
POLARS_WRITE: Writers = {
    "csv": lambda rows, path: rows.sink_csv(path),
    "jsonl": lambda rows, path: rows.sink_ndjson(path),
    "parquet": lambda rows, path: rows.sink_parquet(path, compression="snappy"),
    "avro": lambda rows, path: rows.collect().write_avro(path, "snappy", "orders"),
    "orc": lambda rows, path: ARROW_WRITE["orc"](
        rows.collect().to_arrow(compat_level=polars.CompatLevel.oldest()), path
    ),
}
DUCKDB_WRITE = {"csv": "csv", "jsonl": "json", "parquet": "parquet, COMPRESSION snappy"}


def generate(path: Path, seed: int, rows: int) -> None:
    """Each input comes from a writer other than howdah."""
    kind, query = path.suffix[1:], orders.query(seed, 0, rows)
    if kind in ("csv", "jsonl"):
        duckdb.sql(f"COPY ({query}) TO '{path}' (FORMAT {DUCKDB_WRITE[kind]})")
        return
    table = pyarrow.table(duckdb.sql(query))
    if kind == "avro":
        # Polars makes a block of each chunk, and Avro's usual blocks are small.
        blocks = [polars.DataFrame(batch) for batch in table.to_batches(AVRO_BLOCK_ROWS)]
        polars.concat(blocks, rechunk=False).write_avro(path, "snappy", "orders")
    else:
        ARROW_WRITE[kind](table, path)


def peers(source: str, sink: str) -> list[str]:
    """Those that can do it alone, or else Polars with pyarrow's ORC."""
    able = {
        "DuckDB": source in DUCKDB_WRITE and sink in DUCKDB_WRITE,
        "Polars": "orc" not in (source, sink),
        "pyarrow": source in ARROW_READ and sink in ARROW_WRITE,
    }
    return [name for name, can in able.items() if can] or ["Polars with pyarrow"]


def convert(peer: str, source: Path, sink: str, log: Path, output: Path) -> Iterator[None]:
    """The harness's time includes syncing the file, as howdah's does; `log` gets it without."""
    kind, target = source.suffix[1:], output / f"out.{sink}"
    database = duckdb.connect() if peer == "DuckDB" else None
    yield
    started = time.perf_counter()
    if database:
        database.sql(f"COPY (FROM '{source}') TO '{target}' (FORMAT {DUCKDB_WRITE[sink]})")
    elif peer == "pyarrow":
        ARROW_WRITE[sink](ARROW_READ[kind](source), target)
    else:
        POLARS_WRITE[sink](POLARS_READ[kind](source), target)
    unsynced = time.perf_counter() - started
    with target.open("rb") as written:
        os.fsync(written.fileno())
    with log.open("a") as times:
        print(unsynced, file=times)


def digest(output: Path) -> object:
    """The same for the same rows, whichever types were guessed for them."""
    (path,) = output.glob("out.*")
    rows = POLARS_READ[path.suffix[1:]](path)
    day = polars.col("day")
    if rows.collect_schema()["day"] == polars.String:
        day = day.str.head(10).str.to_date("%Y-%m-%d")
    rows = rows.with_columns(polars.col(polars.Int32).cast(polars.Int64), day.cast(polars.Date))
    hashed = polars.struct(list(orders.COLUMNS)).hash() % 2**32
    return rows.select(polars.len(), hashed.sum()).collect(engine="streaming").row(0)


def measure(bench: Bench, source: Path, sink: str, rows: int) -> str:
    """A row of the summary."""
    howdah, names = bench.build("howdah"), peers(source.suffix[1:], sink)
    logs = {name: bench.folder / f"{rows}-{source.name}-{sink}-{name}.times" for name in names}
    with contextlib.redirect_stdout(sys.stderr):
        results = bench.compare(
            f"{rows:,} rows, {source.suffix[1:]} to {sink}",
            [
                Command("howdah", lambda output: [howdah, "copy", source, output / f"out.{sink}"]),
                *(Function(name, convert, (name, source, sink, logs[name])) for name in names),
            ],
            digest,
        )
    unsynced = {
        name: statistics.median(map(float, log.read_text().split()))
        for name, log in logs.items()
        if name in results
    }
    ours = results["howdah"].wall if "howdah" in results else float("nan")

    def shown(seconds: float) -> str:
        return f"{seconds:.2f} s" if rows > 100_000 else f"{seconds * 1000:.1f} ms"

    cells = [
        f"{source.suffix[1:]} to {sink}",
        shown(ours),
        ", ".join(f"{name} {shown(seconds)}" for name, seconds in unsynced.items()),
        f"{min(unsynced.values(), default=0) / ours:.1f}x",
        f"{min((results[name].wall for name in unsynced), default=0) / ours:.1f}x",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = Bench.parser(__doc__)
    parser.add_argument("--rows", type=int, action="append", help="(default: 1000 and 10000000)")
    parser.add_argument("--source", choices=FORMATS, action="append", help="(default: all)")
    parser.add_argument("--sink", choices=FORMATS, action="append", help="(default: all)")
    with Bench(parser.parse_args()) as bench:
        for rows in bench.options.rows or [1000, bench.scaled(10_000_000)]:
            print(f"\n{rows:,} rows\n\n| Pair | howdah | Peers | Ratio | If they sync too |")
            print("|---|---|---|---|---|")
            for kind in bench.options.source or FORMATS:
                source = bench.folder / f"orders.{kind}"
                generate(source, bench.seed, rows)
                for sink in bench.options.sink or FORMATS:
                    print(measure(bench, source, sink, rows), flush=True)
                source.unlink()


if __name__ == "__main__":
    main()
