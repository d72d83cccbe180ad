"""Kite 1.0.0, the library that salesforce2hadoop writes with, and that tool's schema rules."""

import xml.etree.ElementTree as ElementTree
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import fastavro

from interop import cache, java, maven, tools
from interop.server import scratch_folder

_XSD = "{http://www.w3.org/2001/XMLSchema}"
_ARTIFACTS = ["org.kitesdk:kite-data-core:1.0.0", "org.apache.hadoop:hadoop-client:2.7.3"]


def write(dataset: str, schema: dict[str, Any], rows: Iterable[dict[str, Any]]) -> None:
    """Creates the dataset at a `file:` or `hdfs:` URI, or adds a file to it."""
    with scratch_folder("kite") as folder:
        with (folder / "rows.avro").open("wb") as file:
            fastavro.writer(file, schema, rows)
        _run("write", dataset, folder / "rows.avro")


def read(dataset: str) -> list[Any]:
    with scratch_folder("kite") as folder:
        _run("read", dataset, folder / "rows.avro")
        with (folder / "rows.avro").open("rb") as file:
            return list(fastavro.reader(file))


def old_schemas(wsdl: Path) -> dict[str, dict[str, Any]]:
    """The Avro schema that salesforce2hadoop gives each object of an Enterprise WSDL."""
    schemas = {}
    for node in ElementTree.parse(wsdl).iter(f"{_XSD}complexType"):
        if node.find(f"*/{_XSD}extension[@base='ens:sObject']") is None:
            continue
        fields: list[dict[str, Any]] = [{"name": "Id", "type": ["string", "null"]}]
        for element in node.iter(f"{_XSD}element"):
            name, kind = element.attrib["name"], element.attrib["type"]
            if kind.endswith("QueryResult") or kind.startswith(("ens:", "tns:address")):
                continue
            kind = kind[4:] if kind[4:] in ("int", "double", "boolean") else "string"
            fields.append({"name": name, "type": ["null", kind], "default": None})
        name = node.attrib["name"]
        schemas[name] = {"type": "record", "name": name, "fields": fields}
    return schemas


def _run(*args: str | Path) -> None:
    java8, source = tools.java8(), java.SOURCES / "KiteDataset.java"
    classpath = maven.classpath("kite", _ARTIFACTS)

    def compile_into(folder: Path) -> None:
        cache.run([java8.with_name("javac"), "-proc:none", "-cp", classpath, "-d", folder, source])

    classes = cache.installed(source.stem, classpath + source.read_text(), compile_into)
    quick_start = "-XX:TieredStopAtLevel=1"
    cache.run([java8, quick_start, "-cp", f"{classes}:{classpath}", source.stem, *args])
