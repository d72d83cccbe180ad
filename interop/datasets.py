"""Salesforce datasets as others' readers see them, and what the org says that they should hold."""

import base64
import io
import json
from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime, time
from typing import Any

import fastavro
import pyarrow.parquet

from interop.salesforce import StandIn

Row = dict[str, Any]
Readers = Mapping[str, Callable[[str], object]]

#: How to read the org's text for each field type, in the old tool's schema and in the logical one.
TEXT: Readers = {
    "boolean": lambda text: text == "true",
    "int": int,
    "double": float,
    "currency": float,
    "percent": float,
}
LOGICAL: Readers = {
    **TEXT,
    "long": int,
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
    "time": lambda text: time.fromisoformat(text.removesuffix("Z")),
    "base64": base64.b64decode,
}


def _milliseconds(text: str) -> int:
    at = time.fromisoformat(text.removesuffix("Z"))
    return ((at.hour * 60 + at.minute) * 60 + at.second) * 1000 + at.microsecond // 1000


#: Hive has no type for a time of day, and Spark refuses Parquet's.
LOGICAL_WITHOUT_TIME: Readers = {**LOGICAL, "time": _milliseconds}


def true_rows(org: StandIn, name: str, readers: Readers) -> list[Row]:
    kinds = org("fields", name)
    return [
        {
            field: None if text is None else readers.get(kinds[field], str)(text)
            for field, text in row.items()
        }
        for row in org("rows", name)
    ]


def data_files(files: Mapping[str, bytes]) -> dict[str, bytes]:
    """The files of a folder that Hadoop's readers do not take for hidden."""
    return {path: content for path, content in files.items() if not path.startswith((".", "_"))}


def read_dataset(files: Mapping[str, bytes]) -> list[Row]:
    """The rows in Id order, by fastavro or pyarrow, under the dataset's current schema."""
    schema = fastavro.parse_schema(json.loads(files[".metadata/schema.avsc"]))
    assert isinstance(schema, dict)
    nulls = {field["name"]: None for field in schema["fields"]}
    rows: list[Any] = []
    for path, content in data_files(files).items():
        if path.endswith(".avro"):
            rows += fastavro.reader(io.BytesIO(content), schema)
        else:
            table = pyarrow.parquet.read_table(io.BytesIO(content))
            rows += ({**nulls, **row} for row in table.to_pylist())
    return by_id(rows)


def by_id(rows: Iterable[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: row["Id"])


def assert_same(found: list[Row], expected: list[Row], label: str = "") -> None:
    """Compares each expected field, and its type. A dataset may have further columns."""
    assert [row["Id"] for row in found] == [row["Id"] for row in expected], f"{label}: Ids differ"
    for row, wanted in zip(found, expected, strict=True):
        for field, value in wanted.items():
            same = row[field] == value and type(row[field]) is type(value)
            assert same, f"{label} {row['Id']}.{field} is {row[field]!r}, not {value!r}"
