"""Sorted cells to an HFile on one thread: howdah's writer beside HBase's own in a warm JVM."""

import subprocess
import sys

import duckdb

from bench import orders
from bench.harness import Bench
from interop import hbase, java, workspace

SETTINGS = ["NONE/NONE", "SNAPPY/NONE", "NONE/FAST_DIFF"]


def main() -> None:
    with Bench(Bench.parser(__doc__).parse_args()) as bench:
        rows = bench.folder / "rows.tsv"
        query = orders.query(bench.seed, 0, bench.scaled(500_000))
        duckdb.execute(f"COPY ({query} ORDER BY id) TO '{rows}' (DELIMITER '\t')")
        source = orders.JAVA_SOURCES / "WriteSpeed.java"
        writers = {
            "howdah": [str(workspace.build_example("hfile_speed", release=True)), "write"],
            "HBase": java.command(
                source, hbase.classpath(), *hbase.JVM_OPTIONS, "-Xms4g", "-Xmx4g"
            ),
        }
        speeds = []
        for name, command in writers.items():
            (bench.folder / name).mkdir()
            printed = subprocess.check_output([*command, rows, bench.folder / name, *SETTINGS])
            speeds.append([float(line) / 1e6 for line in printed.split()])

        print("\nMillions of cells a second in the best round, and the file's size\n")
        print("| Compression/encoding | howdah | HBase | Ratio |\n|---|---|---|---|")
        for setting, ours, theirs in zip(SETTINGS, *speeds, strict=True):
            files = [bench.folder / name / setting.replace("/", "-") for name in writers]
            if len({orders.digest([file]) for file in files}) > 1:
                sys.exit(f"the writers wrote different cells with {setting}")
            a, b = (f"{file.stat().st_size / 1e6:.0f} MB" for file in files)
            print(f"| {setting} | {ours:.1f} ({a}) | {theirs:.1f} ({b}) | {ours / theirs:.1f}x |")


if __name__ == "__main__":
    main()
