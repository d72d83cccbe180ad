"""A table of every type and its edge values, written and read by libraries other than howdah."""

import base64
import csv
import importlib.util
import io
import json
import math
import struct
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any

import fastavro
import pyarrow as pa
import pyarrow.csv
import pyarrow.orc
import pyarrow.parquet

from interop import java

Row = dict[str, Any]

_MOMENTS = [
    datetime(1, 1, 1),
    datetime(9999, 12, 31, 23, 59, 59, 999_999),
    datetime(1582, 10, 10, 12),
    datetime(1969, 12, 31, 23, 59, 58, 1),
    datetime(2024, 2, 29, 1, 2, 3, 450_000),
]
_POINT = pa.struct([("x", pa.int32()), ("day", pa.date32()), ("tags", pa.list_(pa.string()))])

#: Each column's type for `--schema`, its Arrow type, and its values. Nulls fill the other rows.
#: No row is null but for its id, since HBase would have no cell for it.
COLUMNS: dict[str, tuple[str, pa.DataType, list[Any]]] = {
    "id": ("string", pa.string(), [f"{row:03}" for row in range(12)]),
    "flag": ("boolean", pa.bool_(), [True, False, *[None] * 7, True, False, True]),
    "tiny": ("tinyint", pa.int8(), [-128, 127, 0]),
    "small": ("smallint", pa.int16(), [-32768, 32767, 0]),
    "medium": ("int", pa.int32(), [-(2**31), 2**31 - 1, 0]),
    "big": ("bigint", pa.int64(), [-(2**63), 2**63 - 1, 2**53 + 1]),
    "single": ("float", pa.float32(), [3.4028234663852886e38, 1e-45, 0.1, -0.0, math.inf]),
    "wide": (
        "double",
        pa.float64(),
        [1.7976931348623157e308, 5e-324, 0.1, -0.0, math.inf, -math.inf, math.nan, 1e15, 12.5],
    ),
    "price": ("decimal(9,2)", pa.decimal128(9, 2), [Decimal("9999999.99"), Decimal("-0.01")]),
    "huge": (
        "decimal(38,10)",
        pa.decimal128(38, 10),
        [Decimal(f"{sign}{'9' * 28}.{'9' * 10}") for sign in "+-"] + [Decimal("1e-10"), Decimal(0)],
    ),
    "words": (
        "string",
        pa.string(),
        ["", " ", 'a,"b"\r\nc', "\\N", "null", "é😀\U0010ffff", "\0\1\2\t\\", "=1+1", "x" * 70_000],
    ),
    "raw": ("binary", pa.binary(), [b"", bytes(range(256)), b"\xff"]),
    "day": ("date", pa.date32(), [moment.date() for moment in _MOMENTS]),
    "clock": ("time", pa.time64("us"), [time(0), time(23, 59, 59, 999_999)]),
    "moment": ("timestamp", pa.timestamp("us"), _MOMENTS),
    "instant": (
        "timestamptz",
        pa.timestamp("us", "UTC"),
        [moment.replace(tzinfo=UTC) for moment in _MOMENTS],
    ),
    "numbers": ("array<bigint>", pa.list_(pa.int64()), [[], [1, -(2**63)], [7] * 300]),
    "grid": ("array<array<string>>", pa.list_(pa.list_(pa.string())), [[[], None, ["", None]], []]),
    "labels": (
        "map<string,decimal(9,2)>",
        pa.map_(pa.string(), pa.decimal128(9, 2)),
        [{}, {"": Decimal("1.50"), 'a"\2': None}],
    ),
    "point": (
        "struct<x:int,day:date,tags:array<string>>",
        _POINT,
        [{"x": 1, "day": date(1, 1, 1), "tags": ["a,b"]}, {"x": None, "day": None, "tags": None}],
    ),
}
SCHEMA = pa.schema([(name, kind) for name, (_, kind, _) in COLUMNS.items()])
DECLARED = ", ".join(f"`{name}` {declared}" for name, (declared, _, _) in COLUMNS.items())
ROWS: list[Row] = [
    {name: values[row] if row < len(values) else None for name, (_, _, values) in COLUMNS.items()}
    for row in range(12)
]


def comparable(rows: Iterable[Mapping[str, Any]], schema: pa.Schema = SCHEMA) -> list[Row]:
    """Rows by their first column, in one form whether a reader gave values or their text."""
    found = [{field.name: _value(row[field.name], field.type) for field in schema} for row in rows]
    return sorted(found, key=lambda row: row[schema.names[0]])


def _value(value: Any, kind: pa.DataType) -> Any:
    is_text = isinstance(value, str)
    if value is None or pa.types.is_string(kind):
        return value
    if pa.types.is_nested(kind):
        return _nested(json.loads(value, parse_float=Decimal) if is_text else value, kind)
    if pa.types.is_floating(kind):
        packed = struct.pack("f" if kind == pa.float32() else "d", float(value))
        return "NaN" if math.isnan(float(value)) else packed
    if pa.types.is_timestamp(kind):
        moment = datetime.fromisoformat(value) if is_text else value
        # Hive has no zones, so it holds an instant as its time in UTC.
        return moment.replace(tzinfo=UTC) if kind.tz and not moment.tzinfo else moment
    if not is_text:
        return value
    parsers = {
        pa.types.is_boolean: {"true": True, "false": False}.__getitem__,
        pa.types.is_integer: int,
        pa.types.is_decimal: Decimal,
        pa.types.is_binary: base64.b64decode,
        pa.types.is_date: date.fromisoformat,
        pa.types.is_time: time.fromisoformat,
    }
    parse: Any = next(parse for applies, parse in parsers.items() if applies(kind))
    return parse(value)


def _nested(value: Any, kind: pa.DataType) -> Any:
    if pa.types.is_struct(kind):
        return {field.name: _value(value[field.name], field.type) for field in kind}
    if pa.types.is_map(kind):
        entries = value.items() if isinstance(value, dict) else value
        pairs = (entry.values() if isinstance(entry, dict) else entry for entry in entries)
        return {key: _value(item, kind.item_type) for key, item in pairs}
    return [_value(item, kind.value_type) for item in value]


def text(value: Any) -> str:
    """A value that is not null, as CSV spells it."""
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, str | Decimal):
        return str(value)
    return json.dumps(value, default=text)


def _avro_type(kind: pa.DataType) -> Any:
    if pa.types.is_struct(kind):
        stored = _avro_record("point", kind)
    elif pa.types.is_map(kind):
        stored = {"type": "map", "values": _avro_type(kind.item_type)}
    elif pa.types.is_list(kind):
        stored = {"type": "array", "items": _avro_type(kind.value_type)}
    elif pa.types.is_decimal(kind):
        digits = {"precision": kind.precision, "scale": kind.scale}
        stored = {"type": "bytes", "logicalType": "decimal", **digits}
    else:
        stored = {
            "bool": "boolean",
            "int8": "int",
            "int16": "int",
            "int32": "int",
            "int64": "long",
            "binary": "bytes",
            "date32[day]": {"type": "int", "logicalType": "date"},
            "time64[us]": {"type": "long", "logicalType": "time-micros"},
            "timestamp[us]": {"type": "long", "logicalType": "local-timestamp-micros"},
            "timestamp[us, tz=UTC]": {"type": "long", "logicalType": "timestamp-micros"},
        }.get(str(kind), str(kind))
    return ["null", stored]


def _avro_record(name: str, fields: Any) -> Any:
    typed = [{"name": field.name, "type": _avro_type(field.type)} for field in fields]
    return {"type": "record", "name": name, "fields": typed}


def write(path: Path) -> None:
    """Writes the table in the format that the name ends in."""
    table = pa.Table.from_pylist(ROWS, SCHEMA)
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(table, path, row_group_size=5)
    elif path.suffix == ".orc":
        clock = SCHEMA.get_field_index("clock")
        pyarrow.orc.write_table(
            table.set_column(clock, "clock", table["clock"].cast(pa.string())), path
        )
    elif path.suffix == ".avro":
        with path.open("wb") as out:
            fastavro.writer(out, _avro_record("every", SCHEMA), ROWS, "deflate", sync_interval=500)
    elif path.suffix == ".jsonl":
        path.write_text("".join(text(row) + "\n" for row in ROWS))
    else:
        quoted = [
            ["" if value is None else '"' + text(value).replace('"', '""') + '"' for value in row]
            for row in (list(COLUMNS), *(row.values() for row in ROWS))
        ]
        path.write_bytes("".join(",".join(row) + "\r\n" for row in quoted).encode())


def read(content: bytes, kind: str) -> list[Row]:
    """A file's rows, with the values that its reader gives."""
    if kind == "avro":
        rows: Any = list(fastavro.reader(io.BytesIO(content)))
    elif kind == "jsonl":
        rows = [json.loads(line, parse_float=Decimal) for line in content.split(b"\n")[:-1]]
    elif kind == "csv":
        rows = _read_csv(content)
    elif kind == "orc":
        rows = _read_orc(content)
    else:
        rows = pyarrow.parquet.read_table(pa.BufferReader(content)).to_pylist()
    return list(rows)


def _read_csv(content: bytes) -> Any:
    names = next(csv.reader(io.StringIO(content.decode(), newline="")))
    convert = pyarrow.csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()),
        null_values=[""],
        strings_can_be_null=True,
        quoted_strings_can_be_null=False,
    )
    parse = pyarrow.csv.ParseOptions(newlines_in_values=True)
    return pyarrow.csv.read_csv(pa.BufferReader(content), None, parse, convert).to_pylist()


def _read_orc(content: bytes) -> Any:
    """pyarrow reads only the years 1677 to 2262, so timestamps come from Java's reader."""
    file = pyarrow.orc.ORCFile(pa.BufferReader(content))
    others = [field.name for field in file.schema if not pa.types.is_timestamp(field.type)]
    spark = importlib.util.find_spec("pyspark")
    assert spark is not None
    assert spark.origin is not None
    jars = f"{Path(spark.origin).parent}/jars/*"
    command = java.command(java.SOURCES / "OrcTimes.java", jars, "-XX:TieredStopAtLevel=1")
    with tempfile.NamedTemporaryFile() as copy:
        Path(copy.name).write_bytes(content)
        times = subprocess.run([*command, copy.name], capture_output=True, check=True).stdout
    rows = zip(file.read(others).to_pylist(), times.splitlines(), strict=True)
    return [row | json.loads(line) for row, line in rows]
