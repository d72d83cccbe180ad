"""Files that have been merged several times, in every codec, as others' readers see them."""

import duckdb
import fastavro
import polars as pl
import pyarrow.parquet
import pytest

from interop.datasets import LOGICAL, LOGICAL_WITHOUT_TIME, assert_same, by_id, true_rows
from interop.salesforce import StandIn

OBJECT = "Shipment__c"
CODECS = ["none", "snappy", "deflate", "zstd"]
ROWS = 6_000


@pytest.fixture(scope="module")
def org(howdah_sim):
    with StandIn.start(howdah_sim.path) as started:
        yield started


@pytest.fixture(scope="module")
def datasets(howdah, org, tmp_path_factory):
    """The folder of each format and codec, after three merges."""
    bases = {
        (form, codec): tmp_path_factory.mktemp(f"{form}_{codec}")
        for form in ("avro", "parquet")
        for codec in CODECS
    }

    def run(verb, base, *options):
        places = ["-b", base, "-s", base / "state", "--memory", "128MB"]
        howdah("salesforce", verb, *places, *org.login, *options, OBJECT)

    org("generate", OBJECT, count=ROWS, age=86_400)
    org("advance", seconds=900)
    for (form, codec), base in bases.items():
        run("init", base, "--format", form, "--codec", codec)
    for _ in range(3):
        org("edit", OBJECT, count=100)
        org("delete", OBJECT, count=20)
        org("generate", OBJECT, count=20)
        org("advance", seconds=900)
        for base in bases.values():
            run("update", base)
    return {key: base / OBJECT.lower() for key, base in bases.items()}


@pytest.fixture(scope="module")
def expected(org, datasets):
    return {
        "avro": true_rows(org, OBJECT, LOGICAL),
        "parquet": true_rows(org, OBJECT, LOGICAL_WITHOUT_TIME),
    }


@pytest.mark.parametrize("codec", CODECS)
def test_fastavro(datasets, expected, codec):
    rows = []
    for path in datasets["avro", codec].glob("*.avro"):
        with path.open("rb") as file:
            rows += fastavro.reader(file)
    assert_same(by_id(rows), expected["avro"])


@pytest.mark.parametrize("codec", CODECS)
def test_pyarrow_duckdb_and_polars(datasets, expected, codec):
    paths = [str(path) for path in datasets["parquet", codec].glob("*.parquet")]
    table = pyarrow.parquet.read_table(paths, page_checksum_verification=True).sort_by("Id")
    assert_same(table.to_pylist(), expected["parquet"])

    from_duckdb = duckdb.read_parquet(paths).order("Id").to_arrow_table()
    assert from_duckdb.cast(table.schema).equals(table)
    from_polars = pl.read_parquet(paths).sort("Id")
    millis = pl.col(pl.Time).to_physical() // 1_000_000
    assert from_polars.with_columns(millis).to_arrow().cast(table.schema).equals(table)


def test_statistics_are_those_of_the_values(datasets):
    for path in datasets["parquet", "snappy"].glob("*.parquet"):
        file = pyarrow.parquet.ParquetFile(path)
        for group in range(file.num_row_groups):
            for index, column in enumerate(file.read_row_group(group).columns):
                stats = file.metadata.row_group(group).column(index).statistics
                values = column.drop_null().to_pylist()
                assert stats.null_count == column.null_count
                assert stats.has_min_max == bool(values)
                if values and stats.physical_type == "BYTE_ARRAY":
                    assert stats.min <= min(values) <= max(values) <= stats.max
                elif values:
                    assert (stats.min, stats.max) == (min(values), max(values))


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("form", ["avro", "parquet"])
def test_spark_reads_and_filters(spark, datasets, expected, form, codec):
    rows = expected["parquet"]
    reader = spark.read.format(form).option("parquet.page.verify-checksum.enabled", "true")
    frame = reader.load(str(datasets[form, codec]))
    plain = [name for name, kind in frame.dtypes if kind in ("string", "double", "bigint", "int")]
    found = by_id(row.asDict() for row in frame.select(plain).collect())
    assert_same(found, [{name: row[name] for name in plain} for row in rows])

    # A filter is checked against statistics and dictionaries before any row is read.
    newest = max(rows, key=lambda row: row["SystemModstamp"])
    for name in [name for name in plain if newest[name] is not None][:6]:
        matches = sum(row[name] == newest[name] for row in rows)
        assert frame.where(frame[name] == newest[name]).count() == matches, name
