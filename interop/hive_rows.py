"""A seeded table of every Hive type, as delimited text, with awkward values among random ones."""

import base64
import random
from collections.abc import Callable
from pathlib import Path

NULL = "\\N"

_TEXTS = (
    *("", " ", "  two  words ", "ÉcoleÜ", "名前", "a_b%c", "a,b,,c,", "NULL", "Hello World"),
    *("12", " 12 ", "-7.9", "+3", "007", "1e3", ".5", "3000000000", "128", "1.25x", "NaN"),
    *("true", "FALSE", "0", "no", "abc123def45", "user@example.org", "ff00A"),
    *("2024-02-29", "2024-2-9", "2021-12-31 23:59:59", "2021-06-01 08:05:03.25", "20240229"),
)
_FLOATS = ("0.0", "-0.0", "1.0E10", "1.0E-5", "2.675", "0.5", "-2.5", "1.0E7", "123456.789")


def _integer(bits: int) -> Callable[[random.Random], str]:
    top = 1 << (bits - 1)
    edges = (0, 1, -1, 7, top - 1, -top)
    return lambda rng: str(
        rng.choice(edges) if rng.random() < 0.4 else rng.randrange(-top, top) >> rng.randrange(bits)
    )


def _float(rng: random.Random) -> str:
    return (
        rng.choice(_FLOATS)
        if rng.random() < 0.5
        else f"{rng.uniform(-9, 9):.4f}e{rng.randrange(-3, 12)}"
    )


def _decimal(whole: int, scale: int) -> Callable[[random.Random], str]:
    def value(rng: random.Random) -> str:
        fraction = rng.choice((0, 5 * 10 ** (scale - 1), rng.randrange(10**scale)))
        digits = rng.randrange(10 ** rng.randint(0, whole))
        return f"{rng.choice(('', '-'))}{digits}.{fraction:0{scale}}"

    return value


def _date(rng: random.Random) -> str:
    year = rng.choice((1900, 1969, 1970, 2000, 2038, 9999, rng.randint(1901, 2200)))
    return f"{year}-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}"


def _timestamp(rng: random.Random) -> str:
    fraction = rng.choice(("", ".5", ".012", f".{rng.randrange(10**9):09}"))
    clock = f"{rng.randrange(24):02}:{rng.randrange(60):02}:{rng.randrange(60):02}"
    return f"{_date(rng)} {clock}{fraction}"


def _word(rng: random.Random) -> str:
    return "".join(rng.choices("abcABé 12", k=rng.randint(1, 5)))


COLUMNS: dict[str, tuple[str, Callable[[random.Random], str]]] = {
    "bo": ("boolean", lambda rng: rng.choice(("true", "false"))),
    "ti": ("tinyint", _integer(8)),
    "si": ("smallint", _integer(16)),
    "i": ("int", _integer(32)),
    "bi": ("bigint", _integer(64)),
    "n": ("int", lambda rng: str(rng.randint(-4, 8))),
    "f": ("float", _float),
    "d": ("double", _float),
    "de": ("decimal(9,3)", _decimal(6, 3)),
    "wide": ("decimal(38,10)", _decimal(28, 10)),
    "s": ("string", lambda rng: rng.choice(_TEXTS)),
    "w": ("string", _word),
    "ch": ("char(6)", _word),
    "vc": ("varchar(4)", _word),
    "bin": ("binary", lambda rng: base64.b64encode(_word(rng).encode()).decode()),
    "da": ("date", _date),
    "ts": ("timestamp", _timestamp),
    "arr": ("array<string>", lambda rng: "\2".join(_word(rng) for _ in range(rng.randint(1, 3)))),
    "m": (
        "map<string,int>",
        lambda rng: "\2".join(f"{key}\3{rng.randrange(99)}" for key in "ab"[: rng.randint(1, 2)]),
    ),
    "st": ("struct<x:int,y:string>", lambda rng: f"{rng.randrange(99)}\2{_word(rng)}"),
}


def declaration(without: tuple[str, ...] = ()) -> str:
    """The columns as CREATE TABLE lists them."""
    columns = (f"{name} {kind}" for name, (kind, _) in COLUMNS.items() if name not in without)
    return ", ".join(("id int", *columns))


def names(without: tuple[str, ...] = ()) -> str:
    return ", ".join(("id", *(name for name in COLUMNS if name not in without)))


def write(folder: Path, seed: int, rows: int = 150) -> str:
    """Writes the rows, and returns the statement that makes them the table `t`."""
    rng = random.Random(seed)

    def row(number: int) -> str:
        values = (NULL if rng.random() < 0.08 else make(rng) for _, make in COLUMNS.values())
        return "\1".join((str(number), *values)) + "\n"

    folder.mkdir(parents=True)
    (folder / "rows").write_text("".join(map(row, range(rows))))
    return f"CREATE EXTERNAL TABLE t ({declaration()}) LOCATION 'file://{folder}'"
