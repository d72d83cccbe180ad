"""The rows that the HFile benchmarks write, and the digest of their cells."""

import subprocess
from collections.abc import Iterable
from pathlib import Path

from interop import workspace

JAVA_SOURCES = Path(__file__).with_name("jvm")

# Each column's Hive type, and DuckDB's expression for it over the random numbers a and b.
COLUMNS = {
    "id": ("STRING", "printf('%016x', a)"),
    "active": ("BOOLEAN", "b % 2 = 0"),
    "city": ("STRING", "'city-' || b // 2 % 500"),
    "customer": ("BIGINT", "(b // 1000 % 10000000000)::BIGINT"),
    "day": ("DATE", "DATE '2015-01-01' + (a // 7 % 3650)::INT"),
    "email": ("STRING", "'user' || b // 13 % 5000000 || '@example.com'"),
    "price": ("DOUBLE", "(a // 11 % 1000000) / 100"),
    "quantity": ("INT", "(b // 17 % 100)::INT"),
    "score": ("INT", "(a // 19 % 1000000)::INT"),
    "status": ("STRING", "['new', 'paid', 'sent', 'returned'][(b // 23 % 4 + 1)::INT]"),
}


def query(seed: int, start: int, end: int) -> str:
    """Rows number `start` to `end`, with keys in no order."""
    columns = ", ".join(f"{value} AS {name}" for name, (_, value) in COLUMNS.items())
    numbers = f"SELECT hash(n + {seed << 32}) AS a, hash(a) AS b FROM range({start}, {end}) t(n)"
    return f"SELECT {columns} FROM ({numbers})"


def digest(hfiles: Iterable[Path]) -> str:
    """The same for any files that hold the same cells between them."""
    program = workspace.build_example("hfile_speed", release=True)
    return subprocess.check_output([program, "digest", *hfiles], text=True)
