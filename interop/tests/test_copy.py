"""Every source into every sink. Others' libraries fill each source, and read each sink."""

import gzip
import json
import uuid
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

import duckdb
import polars
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet
import pytest

from interop import bigquery, every_type
from interop.datasets import LOGICAL, data_files, true_rows
from interop.every_type import comparable
from interop.salesforce import StandIn
from interop.server import files_under

FORMATS = ["avro", "parquet", "orc", "csv", "jsonl"]
OBJECT = "Shipment__c"
SALESFORCE_TYPES = {
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "double": pa.float64(),
    "currency": pa.float64(),
    "date": pa.date32(),
    "datetime": pa.timestamp("ms", "UTC"),
    "time": pa.time32("ms"),
}


@dataclass
class Source:
    """What the copy is told, and what it must deliver. The first column is a key."""

    args: list
    schema: pa.Schema = every_type.SCHEMA
    rows: list | None = None
    env: dict | None = None
    stdin: str | None = None


def fresh_name():
    return f"t{uuid.uuid4().hex}"


@pytest.fixture(scope="module")
def org(howdah_sim):
    with StandIn.start(howdah_sim.path) as started:
        started("settings", set={"rest_page_rows": 40})
        started("generate", OBJECT, count=150, age=86_400)
        yield started


@pytest.fixture(scope="module", params=[*FORMATS, "stdin", "hive", "hbase", "salesforce"])
def source(request, howdah, tmp_path_factory):
    kind, declared = request.param, ["--schema", every_type.DECLARED]
    if kind == "salesforce":
        org = request.getfixturevalue("org")
        kinds = {name: kind for name, kind in org("fields", OBJECT).items() if kind != "location"}
        schema = pa.schema([(name, SALESFORCE_TYPES.get(kinds[name], "string")) for name in kinds])
        return Source([f"salesforce:{OBJECT}", *org.login], schema, true_rows(org, OBJECT, LOGICAL))
    if kind == "hbase":
        hbase, name = request.getfixturevalue("hbase"), fresh_name()
        hbase.create(name, {"cf": {}})
        hbase.put(name, [cell for row in every_type.ROWS for cell in cells_of(row)])
        cells = ["--key", "id", "--family", "cf"]
        return Source([f"hbase:{name}", *declared, *cells], env=hbase.env)

    path = tmp_path_factory.mktemp(kind) / {"stdin": "t.jsonl", "hive": "t.orc"}.get(
        kind, f"t.{kind}"
    )
    every_type.write(path)
    if kind == "stdin":
        return Source(["-", *declared], stdin=path.read_text())
    if kind == "hive":
        name = fresh_name()
        columns = every_type.DECLARED.replace(" timestamptz", " timestamp")
        columns = columns.replace(" time,", " string,")
        stored = f"STORED AS ORC LOCATION '{path.parent}'"
        howdah("sql", "-e", f"CREATE EXTERNAL TABLE {name} ({columns}) {stored}")
        return Source([f"hive:{name}"])
    return Source([path, *(declared if kind in ("csv", "jsonl") else [])])


def cells_of(row):
    for name, value in row.items():
        if name != "id" and value is not None:
            text = value if isinstance(value, bytes) else every_type.text(value).encode()
            yield row["id"].encode(), b"cf", name.encode(), 1, text


def copy(howdah, source, destination, *options, env=None):
    place, *flags = source.args
    env = {**(source.env or {}), **(env or {})}
    return howdah("copy", place, destination, *flags, *options, env=env, stdin=source.stdin)


def assert_delivered(source, rows):
    expected = comparable(source.rows or every_type.ROWS, source.schema)
    assert comparable(rows, source.schema) == expected


@pytest.mark.parametrize("kind", FORMATS)
def test_into_a_file(howdah, source, kind, tmp_path):
    copy(howdah, source, tmp_path / f"out.{kind}")
    assert_delivered(source, every_type.read((tmp_path / f"out.{kind}").read_bytes(), kind))


def test_into_a_folder_of_compressed_files(howdah, source, tmp_path):
    copy(howdah, source, tmp_path / "out", "--format", "csv", "--compression", "gzip")
    files = data_files(files_under(tmp_path / "out")).values()
    rows = [row for file in files for row in every_type.read(gzip.decompress(file), "csv")]
    assert_delivered(source, rows)


def test_into_standard_output(howdah, source):
    printed = copy(howdah, source, "-", "--format", "jsonl").stdout
    assert_delivered(source, every_type.read(printed.encode(), "jsonl"))


def test_into_hive(howdah, source):
    name = fresh_name()
    copy(howdah, source, f"hive:{name}")
    files = data_files(files_under(howdah.home / ".local/share/howdah/warehouse" / name)).values()
    rows = [row for file in files for row in every_type.read(file, "orc")]
    spelt = [{column: row[column.lower()] for column in source.schema.names} for row in rows]
    assert_delivered(source, spelt)


def test_into_hbase(howdah, source, hbase):
    name, key = fresh_name(), source.schema.names[0]
    cells = [] if "--key" in source.args else ["--key", key, "--family", "cf"]
    copy(howdah, source, f"hbase:{name}", *cells, env=hbase.env)
    rows = {}
    for row, family, qualifier, _, value in hbase.cells(name):
        assert family == b"cf"
        found = rows.setdefault(row, dict.fromkeys(source.schema.names) | {key: row.decode()})
        is_bytes = source.schema.field(qualifier.decode()).type == pa.binary()
        found[qualifier.decode()] = value if is_bytes else value.decode()
    assert_delivered(source, rows.values())


@pytest.fixture(scope="module")
def warehouse(howdah_sim):
    with bigquery.StandIn.start(howdah_sim.path) as started:
        yield started


def test_into_bigquery(howdah, source, warehouse):
    name = fresh_name()
    into = [f"bigquery:{bigquery.table_id(name)}", "--bigquery-endpoint", warehouse.url]
    env = {"GOOGLE_APPLICATION_CREDENTIALS": str(warehouse.key_file)}
    if "grid" in source.schema.names:
        with pytest.raises(AssertionError, match=r"exited with 2(?s:.*)grid"):
            copy(howdah, source, *into, env=env)
    schema = pa.schema([field for field in source.schema if field.name != "grid"])
    copy(howdah, source, *into, "--columns", ",".join(schema.names), env=env)
    expected = comparable(source.rows or every_type.ROWS, schema)
    # BigQuery has no NULL list.
    for row in expected if source.rows is None else []:
        row["numbers"], row["labels"] = row["numbers"] or [], row["labels"] or {}
        if row["point"]:
            row["point"]["tags"] = row["point"]["tags"] or []
    assert comparable(warehouse.rows(name), schema) == expected


@pytest.mark.parametrize("kind", ["parquet", "avro", "orc"])
def test_types_are_kept(howdah, kind, tmp_path):
    every_type.write(tmp_path / "in.parquet")
    howdah("copy", tmp_path / "in.parquet", tmp_path / f"between.{kind}")
    howdah("copy", tmp_path / f"between.{kind}", tmp_path / "out.parquet")
    found = pyarrow.parquet.read_schema(tmp_path / "out.parquet")
    changed = {
        new.name: str(new.type)
        for new, old in zip(found, every_type.SCHEMA, strict=True)
        if new.type != old.type
    }
    documented = {"avro": {"tiny": "int32", "small": "int32"}, "orc": {"clock": "string"}}
    assert changed == documented.get(kind, {})


@pytest.mark.parametrize("columns", ["n,word", "n,word,price"], ids=["common types", "any types"])
@pytest.mark.parametrize("kind", FORMATS)
def test_a_file_that_many_threads_wrote_keeps_its_order(howdah, kind, columns, tmp_path):
    values = "n, md5(n::TEXT) || n AS word, (n / 100)::DECIMAL(9,2) AS price"
    rows = f"SELECT {values} FROM range(250000) t(n)"
    duckdb.sql(
        f"COPY ({rows}) TO '{tmp_path}/in.parquet' (ROW_GROUP_SIZE 20000, COMPRESSION uncompressed)"
    )
    out = tmp_path / f"out.{kind}"
    howdah("copy", tmp_path / "in.parquet", out, "--columns", columns, "--threads", 3)
    readers = {
        "avro": polars.read_avro,
        "parquet": polars.read_parquet,
        "orc": lambda path: polars.DataFrame(pyarrow.orc.read_table(path)),
        "csv": polars.read_csv,
        "jsonl": polars.read_ndjson,
    }
    expected = polars.read_parquet(tmp_path / "in.parquet", columns=columns.split(","))
    assert readers[kind](out).cast(expected.schema).equals(expected)
    if kind == "parquet":
        assert pyarrow.parquet.ParquetFile(out).num_row_groups > 1
        assert duckdb.sql(f"SELECT count(*) FROM '{out}' WHERE n >= 249000").fetchall() == [(1000,)]


def test_spark_timestamps_keep_their_range(howdah, tmp_path):
    moments = [datetime(1, 1, 1), datetime(9999, 12, 31, 23, 59, 59, 999_999)]
    table = pa.table({"at": moments, "each": [moments, None]})
    pyarrow.parquet.write_table(
        table, tmp_path / "in.parquet", use_deprecated_int96_timestamps=True
    )
    howdah("copy", tmp_path / "in.parquet", tmp_path / "out.parquet")
    assert pyarrow.parquet.read_table(tmp_path / "out.parquet").to_pylist() == table.to_pylist()


def test_conditions_reach_salesforce(howdah, org):
    rows = true_rows(org, OBJECT, LOGICAL)
    stamp = sorted(row["CreatedDate"] for row in rows)[50].replace(tzinfo=None)
    condition = f"CreatedDate > '{stamp}' AND Fragile__c = true AND length(Id) = 18"
    org("clear_requests")
    printed = howdah(
        "copy", f"salesforce:{OBJECT}", "-", *org.login, "--columns", "id", "--where", condition
    )
    expected = [
        row["Id"]
        for row in rows
        if row["Fragile__c"] and row["CreatedDate"].replace(tzinfo=None) > stamp
    ]
    assert sorted(printed.stdout.split()[1:]) == sorted(expected) != []
    asked = json.dumps(org("requests"))
    assert f"{stamp:%Y-%m-%dT%H}" in asked
    assert "Notes__c" not in asked


def test_hbase_with_a_mapping_and_a_key_range(howdah, hbase, tmp_path):
    name = fresh_name()
    (tmp_path / "in.csv").write_text("k,n,price\na,1,1.50\nb,2,\nc,3,3.00\n")
    cells = ["--mapping", ":key,x:n#b,y:p", "--schema", "k string, n int, price decimal(3,2)"]
    into = ["copy", tmp_path / "in.csv", f"hbase:{name}", *cells]
    howdah(*into, env=hbase.env)
    assert [(row, value) for row, family, _, _, value in hbase.cells(name) if family == b"x"] == [
        (key, bytes([0, 0, 0, n])) for n, key in enumerate([b"a", b"b", b"c"], 1)
    ]
    assert "holds data" in howdah(*into, env=hbase.env, code=2).stderr
    assert "Truncate" in howdah(*into, "--overwrite", env=hbase.env, code=2).stderr
    howdah(*into, "--append", env=hbase.env)

    out = tmp_path / "out.parquet"
    result = howdah.json("copy", f"hbase:{name}", out, *cells, "--where", "k >= 'b'", env=hbase.env)
    assert result["result"]["rows_read"] == 2
    assert pyarrow.parquet.read_table(out).to_pylist() == [
        {"k": "b", "n": 2, "price": None},
        {"k": "c", "n": 3, "price": Decimal(3)},
    ]
    printed = howdah("copy", f"hbase:{name}", "-", "--format", "jsonl", env=hbase.env).stdout
    assert json.loads(printed.splitlines()[1]) == {"key": "b", "x": {"n": "\0\0\0\2"}, "y": {}}


def test_through_a_metastore(howdah, metastores, tmp_path):
    env, name = metastores("3.1").env, fresh_name()
    every_type.write(tmp_path / "in.parquet")
    howdah("copy", tmp_path / "in.parquet", f"hive:{name}", env=env)
    assert "no table" in howdah("copy", f"hive:{name}", "-", code=2).stderr
    printed = howdah("copy", f"hive:{name}", "-", "--format", "jsonl", env=env).stdout
    assert_delivered(Source([]), every_type.read(printed.encode(), "jsonl"))


def test_between_stores(howdah, hdfs, s3, tmp_path):
    every_type.write(tmp_path / "in.avro")
    env, name = {**hdfs.env, **s3.env}, fresh_name()
    on_hdfs, on_s3 = f"{hdfs.uri}/{name}/t.orc", f"{s3.uri}/{name}"
    howdah("copy", tmp_path / "in.avro", on_hdfs, env=env)
    howdah("copy", on_hdfs, on_s3, "--format", "parquet", env=env)
    howdah("copy", on_s3, tmp_path / "out.jsonl", env=env)
    assert_delivered(Source([]), every_type.read((tmp_path / "out.jsonl").read_bytes(), "jsonl"))
