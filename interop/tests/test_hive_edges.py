"""Awkward values, in a time zone other than UTC: howdah gives what Hive 3.1 gives, or refuses."""

from datetime import UTC, datetime

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from interop import hive, hive_rows

ZONE = "America/Los_Angeles"

DATES = (
    *("2023-02-30", "2023-13-01", "2023-00-10", "2023-99-99", "2023--1-01", "2023--0-01"),
    *("2023-01-01", " 2023-01-01 ", "23-1-1", "31-12-23", "2023/01/01", "2023-001-01", "10:11:12"),
    *("01-02-2023", "+2023-01-01", "20230101", "1672531200", "1-1-2 0:0:0", "1500-03-10 01:02:03"),
    *("1582-10-14 23:59:59", "9999-12-30 23:59:59", "2023-03-12 02:30:00", "2023-02-30 10:00:00"),
    *("2023-01-01 24:00:00", "2023-01-01 25:61:61", "2023-01-01 -1:0:0", " 2023-01-01 1:2:3 "),
    *(
        f"2023-01-01{separator}10:11{rest}"
        for separator, rests in {
            "T": ("", ":12", ":12.", ":12Z", ":12.123Z", ":12.5+01:00", ":12.123456789Z"),
            "t": (":12",),
            " ": (":12Z", ":12 UTC", ":12.5 GMT", ":12-08:00", ":12.123 +01:00", ":12.1234567891"),
        }.items()
        for rest in rests
    ),
    *("2023-02-30T10:11:12", "2023-1-1T10:11:12", "2023-01-01T24:00:00"),
)
OTHERS = (
    *("1e2", "1E+2", ".5e1", "-.5e-1", "5.e1", "5e", "1e-99", "1e-100", "0e100", "1e400", "+.5"),
    *("0x10", "0x1.8p1", "0X1P3f", "1.", "1,000", "1d", "1L", " 1", "1 ", "\t1", "\x0b1", "1\x02"),
    *("--1", "-", ".", "Infinity", "inf", "nan", "99999999999999999999", "-0", "9.995", "TRUE"),
    *("😀x", "a😀", "ß", "İi", "ΑΣ"),
)
COLUMNS = "s string, da date, ts timestamp, i int, d double, f float, de decimal(5,2), bo boolean"
EXPRESSIONS = [
    *("da", "ts", "i", "d", "f", "de", "bo", "year(da)", "day(ts)", "cast(ts AS bigint)"),
    *(f"cast(s AS {kind})" for kind in ("date", "timestamp", "int", "double", "decimal(5,2)")),
    *(f"{name}(s)" for name in ("to_date", "year", "month", "day", "hour", "minute", "second")),
    *("date_add(s, 1)", "date_sub(s, 1)", "datediff(s, '2020-01-01')", "s = DATE '2023-01-01'"),
    *("s > TIMESTAMP '2023-01-01 00:00:00'", "s + 1", "upper(s)", "lower(s)", "length(s)"),
    *("substr(s, 2)", "substr(s, -1)", "substr(s, 1, 2)", "lpad(s, 1, 'x')", "rpad(s, 4, '😀')"),
    *("reverse(s)", "instr(s, 'x')", "cast(s AS varchar(1))"),
]
QUERIES = [
    *(f"SELECT s, {expression} FROM odd" for expression in EXPRESSIONS),
    "SELECT s, date_format(s, 'yyyyMMddHHmmss'), unix_timestamp(s), unix_timestamp(ts),"
    " from_unixtime(cast(ts AS bigint)) FROM odd WHERE s LIKE '2023-0_-__ %'",
    "SELECT DATE '2023-02-30', TIMESTAMP '2023-02-30 24:00:00'",
]
ZONELESS = ("foreign_avro", "foreign_parquet", "our_avro")


@pytest.fixture(scope="module")
def run(howdah, tmp_path_factory):
    """Runs one statement in howdah, and gives what Hive printed for the same."""
    folder = tmp_path_factory.mktemp("edges")
    for name in ("odd", *ZONELESS):
        (folder / name).mkdir()
    lines = ("\1".join([value] * 8) + "\n" for value in (*DATES, *OTHERS))
    (folder / "odd/rows").write_text("".join(lines))
    instants = [{"ts": datetime(2023, month, 1, 12, tzinfo=UTC)} for month in (1, 7)]
    field = {"name": "ts", "type": {"type": "long", "logicalType": "timestamp-millis"}}
    with (folder / "foreign_avro/rows.avro").open("wb") as file:
        fastavro.writer(file, {"type": "record", "name": "row", "fields": [field]}, instants)
    path = folder / "foreign_parquet/rows.parquet"
    pq.write_table(pa.Table.from_pylist(instants), path, use_deprecated_int96_timestamps=True)
    tables = [
        hive_rows.write(folder / "t", 1),
        f"CREATE EXTERNAL TABLE odd ({COLUMNS}) LOCATION 'file://{folder}/odd'",
        *(
            f"CREATE EXTERNAL TABLE {name} (ts timestamp) STORED AS {name.split('_')[1]}"
            f" LOCATION 'file://{folder}/{name}'"
            for name in ZONELESS
        ),
    ]
    env = {"HOWDAH_HOME": str(folder / "home"), "TZ": ZONE}
    hive.in_howdah(howdah, [*tables, "INSERT INTO our_avro VALUES ('2023-07-01 12:00:00')"], env)
    statements = [*tables, *QUERIES, *(f"SELECT * FROM {name} ORDER BY ts" for name in ZONELESS)]
    in_hive = dict(zip(statements, hive.run(statements, folder / "hive", zone=ZONE), strict=True))
    return lambda statement, code=0: (
        howdah("sql", "-S", "-e", statement, env=env, code=code),
        in_hive.get(statement),
    )


@pytest.mark.parametrize("query", QUERIES)
def test_awkward_text_gives_hives_value(run, query):
    ours, theirs = run(query)
    pairs = zip(ours.stdout.split("\n")[:-1], theirs, strict=True)
    assert [(our, their) for our, their in pairs if our != their] == []


@pytest.mark.parametrize("name", ZONELESS)
def test_a_timestamp_is_shifted_as_hive_shifts_it(run, name):
    ours, theirs = run(f"SELECT * FROM {name} ORDER BY ts")
    assert ours.stdout.splitlines() == theirs
    assert ("2023-07-01 05:00:00" in theirs) == (name != "our_avro")


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("cast('0000-00-00' AS date)", "outside the years 1 to 9999"),
        ("cast('12345-01-01 00:00:00' AS timestamp)", "outside the years 1 to 9999"),
        ("date_add(da, 4000000)", "outside the years 1 to 9999"),
        ("cast('2023-01-01 10:11' AS timestamp)", "may drop the time"),
        ("hour('2023-01-01 10:11:12+0100')", "may drop the time"),
        ("hour('2023-01-01 10:11:12.123456+01:00')", "may drop the time"),
        ("i DIV n", "DIV by zero"),
        ("lpad(w, n, '0')", "negative length"),
        ("split('😀', '')", "emoji"),
        ("arr IS NULL", "never sees"),
        ("coalesce(st, st)", "never sees"),
        ("count(m)", "never sees"),
        ("m[w]", "never finds"),
        ("coalesce(i, vc)", "no common type"),
        ("if(bo, ch, da)", "no common type"),
        ("nullif(n, 1.5)", "may not fit"),
        ("nullif(ti, i)", "may not fit"),
        ("greatest(s, da)", "text beside another type"),
        ("n = ''", "is not a number"),
        ("s <=> 1", "comparing text"),
        ("bi IN ('9223372036854775806')", "would round"),
        ("round(de, NULL)", "number of places"),
    ],
)
def test_what_we_would_answer_differently_is_refused(run, expression, cause):
    refused, _ = run(f"SELECT {expression} FROM t", code=None)
    assert refused.returncode in (2, 3)
    assert cause in refused.stderr


def test_an_alias_that_hides_a_column_is_not_guessed_at(run):
    refused, _ = run("SELECT id AS n FROM t ORDER BY n + 0", code=2)
    assert "several columns are called n" in refused.stderr


def test_a_zero_date_in_a_text_table_is_refused(run, tmp_path):
    (tmp_path / "rows").write_text("0000-00-00\n")
    create = f"CREATE EXTERNAL TABLE zero (born date) LOCATION '{tmp_path}'"
    refused, _ = run(f"{create}; SELECT * FROM zero", code=3)
    assert "rows: born: `0000-00-00`" in refused.stderr
