"""The same scripts run in Hive 3.1 and in howdah, and must print the same."""

import os
import re
from pathlib import Path

import pytest

from interop import hive, hive_rows
from interop.salesforce import StandIn

SEED = int(os.environ.get("HOWDAH_SEED", "1"))
LINES = Path(__file__).with_name("hive_expressions.txt").read_text().splitlines()
EXPRESSIONS = [line.split(" ; ") for line in LINES if line and not line.startswith("#")]

QUERIES = [
    "SELECT * FROM t WHERE n > 5 AND s IS NOT NULL LIMIT 7",
    "SELECT id, n, w FROM t ORDER BY n DESC, w, 1 LIMIT 5, 60",
    "SELECT id FROM t ORDER BY de NULLS LAST, ts DESC NULLS FIRST, id",
    "SELECT DISTINCT n, bo FROM t CLUSTER BY n, bo",
    "SELECT count(*), count(i), count(DISTINCT n), sum(bi), sum(de), sum(wide), avg(n),"
    " sum(de) / count(de), min(s), max(ts), min(ch), max(f) FROM t",
    "SELECT n % 3 AS k, sum(i) + 1 AS total, max(w) FROM t GROUP BY n % 3"
    " HAVING count(*) > 10 ORDER BY k",
    "SELECT count(DISTINCT d), count(DISTINCT f) FROM t",
    "SELECT -n AS n, id FROM t ORDER BY t.n + 1, id",
    "SELECT n, sum(i) AS i FROM t GROUP BY n ORDER BY sum(i), n",
    "SELECT count(*), sum(i), max(da) FROM t WHERE id < 0",
    "SELECT a.id, b.id FROM t a LEFT JOIN (SELECT * FROM t WHERE id < 9) b ON a.n = b.n"
    " WHERE a.id < 30 ORDER BY 1, 2",
    "WITH x AS (SELECT id, n FROM t WHERE id < 12) SELECT a.id, b.id FROM x a FULL JOIN x b"
    " ON a.n = b.id ORDER BY 1, 2",
    "SELECT a.id FROM t a LEFT SEMI JOIN t b ON a.id = b.n ORDER BY 1",
    "SELECT n AS v FROM t UNION SELECT de FROM t WHERE id < 5 ORDER BY v",
    "CREATE DATABASE other",
    "CREATE TABLE other.parts (id int COMMENT 'the key', w string) PARTITIONED BY (s string, n int)"
    " ROW FORMAT DELIMITED FIELDS TERMINATED BY '\\t'",
    "INSERT INTO other.parts PARTITION (s, n) SELECT id, w, s, n FROM t WHERE id < 25",
    "INSERT OVERWRITE TABLE other.parts PARTITION (s='a/b:c', n=1) VALUES (1, 'x'), (2.9, NULL)",
    "INSERT INTO other.parts PARTITION (s='a/b:c', n=1) (w) VALUES (5)",
    "SELECT * FROM other.parts ORDER BY id, w, s",
    "SELECT id, w FROM other.parts WHERE s LIKE 'a/%' AND n + 1 = 2 AND id > 0",
    "SHOW PARTITIONS other.parts",
    "DESCRIBE other.parts",
    "DESCRIBE t",
    "SHOW DATABASES",
    "SHOW TABLES IN other LIKE 'p*'",
    "SET hivevar:column=w",
    "SET hive.cli.print.header=true",
    "SELECT ${column}, t.id, n + 1, i AS named FROM t LIMIT 2",
    "SELECT * FROM other.parts p WHERE id = 2 AND w IS NULL",
    "SET hive.cli.print.header=false",
]

# With the columns that howdah does not write in that format.
FORMATS = {
    "text": ("TEXTFILE", ()),
    "orc": ("ORC", ()),
    "snappy": ("ORC TBLPROPERTIES ('orc.compress'='SNAPPY')", ()),
    "parquet": ("PARQUET", ("ts",)),
    "avro": ("AVRO", ("ts", "ti", "si", "ch", "vc")),
}


def table(name, folder, stored, without):
    stored, _, properties = stored.partition(" ")
    return (
        f"CREATE EXTERNAL TABLE {name} ({hive_rows.declaration(without)}) STORED AS {stored}"
        f" LOCATION 'file://{folder}' {properties}"
    )


def in_howdah(howdah, home, statements):
    return hive.in_howdah(howdah, statements, {"HOWDAH_HOME": str(home)})


def select(expressions):
    return f"SELECT {', '.join(expressions)} FROM t"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("oracle")


@pytest.fixture(scope="module")
def create_t(folder):
    return hive_rows.write(folder / "t", SEED)


@pytest.fixture(scope="module")
def salesforce(howdah, howdah_sim, folder):
    """For each kind of dataset, the statement that `ddl` prints and a query of its table."""
    kinds = [
        ("Account", "avro", "text"),
        ("Contact", "avro", "logical"),
        ("Shipment__c", "parquet", "text"),
    ]
    places = ["-b", folder / "salesforce", "-s", folder / "state"]
    statements = []
    with StandIn.start(howdah_sim.path, "--rows", 40) as org:
        for name, form, types in kinds:
            howdah(
                "salesforce", "init", *places, *org.login, "--format", form, "--types", types, name
            )
            create = howdah("salesforce", "ddl", *places, name).stdout.strip().removesuffix(";")
            statements += [create, f"SELECT * FROM {name}"]
    return statements


@pytest.fixture(scope="module")
def in_hive(howdah, folder, create_t, salesforce):
    """What Hive prints for each statement, once howdah has written the files that it reads."""
    ours, theirs = [], []
    for name, (stored, without) in FORMATS.items():
        by_howdah = table(f"howdah_{name}", folder / f"howdah_{name}", stored, without)
        ours += [by_howdah, f"INSERT INTO howdah_{name} SELECT {hive_rows.names(without)} FROM t"]
        lacking = ("ti", "si") if name == "avro" else ()
        theirs += [
            by_howdah,
            f"SELECT * FROM howdah_{name}",
            table(f"hive_{name}", folder / f"hive_{name}", stored, lacking),
            f"INSERT INTO hive_{name} SELECT {hive_rows.names(lacking)} FROM t",
            f"SELECT * FROM hive_{name}",
        ]
    in_howdah(howdah, folder / "writer", [create_t, *ours])
    filtered = "SELECT id FROM howdah_orc WHERE i > 1000 AND w < 'b' AND da > '1970-01-01'"
    statements = [create_t, *map(select, EXPRESSIONS), *QUERIES, *theirs, *salesforce, filtered]
    return dict(zip(statements, hive.run(statements, folder / "hive"), strict=True))


@pytest.mark.parametrize("expressions", EXPRESSIONS, ids=lambda each: each[0])
def test_expressions_give_hives_values(howdah, tmp_path, create_t, in_hive, expressions):
    inputs = in_hive[select(EXPRESSIONS[0])]
    ours = in_howdah(howdah, tmp_path, [create_t, select(expressions)])[1]
    differences = {}
    for source, our_row, their_row in zip(inputs, ours, in_hive[select(expressions)], strict=True):
        values = zip(expressions, our_row.split("\t"), their_row.split("\t"), strict=True)
        for expression, our, their in values:
            if our != their:
                differences.setdefault(expression, f"ours {our!r}, Hive's {their!r} for {source!r}")
    assert not differences


def test_queries_give_hives_rows(howdah, tmp_path, create_t, in_hive):
    ours = in_howdah(howdah, tmp_path, [create_t, *QUERIES])[1:]
    assert dict(zip(QUERIES, ours, strict=True)) == {query: in_hive[query] for query in QUERIES}


@pytest.mark.parametrize("name", FORMATS)
def test_hive_reads_what_we_write(howdah, tmp_path, create_t, in_hive, name):
    source = f"SELECT {hive_rows.names(FORMATS[name][1])} FROM t"
    assert (
        in_hive[f"SELECT * FROM howdah_{name}"]
        == in_howdah(howdah, tmp_path, [create_t, source])[1]
    )


def test_hive_filters_our_orc_by_its_statistics(howdah, tmp_path, create_t, in_hive):
    query, rows = list(in_hive.items())[-1]
    assert rows
    assert rows == in_howdah(howdah, tmp_path, [create_t, query.replace("howdah_orc", "t")])[1]


@pytest.mark.parametrize("name", FORMATS)
def test_we_read_what_hive_writes(howdah, tmp_path, in_hive, name):
    create = next(each for each in in_hive if f"TABLE hive_{name} " in each)
    query = f"SELECT * FROM hive_{name}"
    assert in_howdah(howdah, tmp_path, [create, query])[1] == in_hive[query]


def test_salesforce_datasets_read_the_same(howdah, tmp_path, salesforce, in_hive):
    ours = in_howdah(howdah, tmp_path, salesforce)
    assert all(len(rows) >= 40 for rows in ours[1::2])
    assert ours == [in_hive[statement] for statement in salesforce]


def test_every_function_is_compared_and_documented(howdah, tmp_path):
    compared = " ".join([*LINES, *QUERIES]).lower()
    manual = (Path(__file__).parents[2] / "docs/sql.md").read_text().lower().replace("\\|", "|")
    for name in in_howdah(howdah, tmp_path, ["SHOW FUNCTIONS"])[0]:
        word = rf"\b{name}\b" if name[0].isalpha() else re.escape(name)
        assert re.search(word, compared), name
        assert f"`{name}`" in manual, name
