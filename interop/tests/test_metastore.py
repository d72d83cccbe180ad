"""Real metastores: our DDL on each version, and tables shared with Hive, Spark and HBase."""

import socket
import uuid

import pytest

from interop import hive, hive_rows
from interop.datasets import TEXT, true_rows
from interop.hdfs import write_site_file
from interop.metastore import VERSIONS
from interop.salesforce import StandIn
from interop.server import LOOPBACK, files_under

HANDLER = "STORED BY 'org.apache.hadoop.hive.hbase.HBaseStorageHandler'"


def sql(howdah, metastore, *statements, env=None):
    return hive.in_howdah(howdah, statements, {**metastore.env, **(env or {})})


def refusal(howdah, metastore, statement):
    return howdah("sql", "-S", "-e", statement, env=metastore.env, code=2).stderr


def visible_files(folder):
    return [path for path in files_under(folder) if "_howdah" not in path]


@pytest.mark.parametrize("version", VERSIONS)
def test_ddl_and_partitions(howdah, metastores, version, tmp_path):
    metastore, database = metastores(version), f"db_{uuid.uuid4().hex}"

    def run(*statements):
        return sql(howdah, metastore, f"USE {database}", *statements)[-1]

    script = [
        f"CREATE DATABASE {database}",
        f"CREATE TABLE {database}.parts (id int COMMENT 'the key', tags array<string>)"
        " PARTITIONED BY (s string, n int) STORED AS ORC",
        f"INSERT INTO {database}.parts PARTITION (s, n) SELECT 1, array('x'), 'a/b:c%', 1"
        " UNION ALL SELECT 2, array('y'), 'Né', NULL",
    ]
    howdah("sql", "--dry-run", "-e", ";".join(script), env=metastore.env)
    assert database not in sql(howdah, metastore, "SHOW DATABASES")[0]
    sql(howdah, metastore, *script)
    folder = metastore.warehouse / f"{database}.db/parts"
    assert len(visible_files(folder)) == 2
    assert run("SHOW PARTITIONS parts") == [
        "s=Né/n=__HIVE_DEFAULT_PARTITION__",
        "s=a%2Fb%3Ac%25/n=1",
    ]
    assert run("SELECT * FROM parts") == ['2\t["y"]\tNé\tNULL', '1\t["x"]\ta/b:c%\t1']
    assert run("DESCRIBE parts")[0].split() == ["id", "int", "the", "key"]
    overwrite = "INSERT OVERWRITE TABLE parts PARTITION (s='a/b:c%', n=1) SELECT 3, array('z')"
    assert run(overwrite, "SELECT id FROM parts WHERE n = 1") == ["3"]

    # More partitions than one call carries, and none of them known until the repair.
    for day in range(310):
        (tmp_path / f"day={day}").mkdir()
        (tmp_path / f"day={day}/rows").write_text(f"{day},x\n")
    assert run(
        "CREATE EXTERNAL TABLE logs (n int, w string) PARTITIONED BY (day int)"
        f" ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' LOCATION '{tmp_path}'",
        "SELECT count(*) FROM logs",
    ) == ["0"]
    total = "SELECT count(*), sum(n) FROM logs WHERE day > 0"
    assert run("MSCK REPAIR TABLE logs", total) == ["309\t47895"]
    assert run(
        "CREATE TABLE few STORED AS AVRO AS SELECT * FROM logs WHERE n < 2", "SHOW TABLES"
    ) == [
        "few",
        "logs",
        "parts",
    ]
    (tmp_path / "day=9").rename(tmp_path / "_moved")
    missing = f"SELECT * FROM {database}.logs WHERE day = 9"
    assert "day=9 does not exist" in howdah("sql", "-e", missing, env=metastore.env).stderr
    by_flag = ["sql", "-S", "-e", f"SELECT * FROM {database}.few ORDER BY n", "--metastore"]
    # The first server is down: its port is bound, and nothing listens.
    with socket.socket() as down:
        down.bind((LOOPBACK, 0))
        dead = f"thrift://{LOOPBACK}:{down.getsockname()[1]}"
        assert howdah(*by_flag, f"{dead},{metastore.uri}").stdout == "0\tx\t0\n1\tx\t1\n"
        assert dead in howdah(*by_flag, dead, code=4).stderr
    assert "no database" in howdah(*by_flag, "embedded", env=metastore.env, code=2).stderr
    assert "Did you mean parts?" in refusal(howdah, metastore, f"DESCRIBE {database}.prts")

    assert len(run("TRUNCATE TABLE parts", "SHOW PARTITIONS parts")) == 2
    assert run("SELECT * FROM parts") == []
    run("DROP TABLE parts", "DROP TABLE logs", "DROP TABLE few", f"DROP DATABASE {database}")
    assert database not in sql(howdah, metastore, "SHOW DATABASES")[0]
    assert len(visible_files(tmp_path)) == 310
    assert not visible_files(folder.parent)
    howdah("runs", "undo", folder.parent / "few")
    assert len(visible_files(folder.parent)) == 1


def test_a_site_file_that_we_cannot_follow_is_refused(howdah, tmp_path):
    def error(settings):
        write_site_file(tmp_path / "hive-site.xml", settings)
        env = {"HIVE_CONF_DIR": str(tmp_path)}
        return howdah("sql", "-e", "SHOW TABLES", env=env, code=2).stderr

    assert "--metastore" in error({"javax.jdo.option.ConnectionURL": "jdbc:derby:memory:x"})
    uris = {"hive.metastore.uris": f"thrift://{LOOPBACK}:1"}
    assert "use.SSL" in error({**uris, "hive.metastore.use.SSL": "true"})


MIXED = "SELECT * FROM shared.mixed ORDER BY id"
FORMATS = ("TEXTFILE", "ORC", "PARQUET", "AVRO")
UNWRITTEN = ("ts", "ti", "si", "ch", "vc")


@pytest.fixture(scope="module")
def shared(howdah, metastores, tmp_path_factory):
    """Hive makes tables, howdah adds its own and changes Hive's, and Hive then reads them all."""
    metastore, folder = metastores("3.1"), tmp_path_factory.mktemp("shared")
    by_hive = [
        "CREATE DATABASE shared",
        "USE shared",
        hive_rows.write(folder / "t", 1),
        "CREATE TABLE mixed (id int, w string, n int) PARTITIONED BY (p string)"
        " ROW FORMAT DELIMITED FIELDS TERMINATED BY '|'",
        "INSERT INTO mixed PARTITION (p='pipes') SELECT id, w, n FROM t WHERE id < 20",
        "ALTER TABLE mixed SET SERDEPROPERTIES ('field.delim'=';')",
        "ALTER TABLE mixed CHANGE n n bigint",
        "ALTER TABLE mixed ADD COLUMNS (de decimal(9,3))",
        f"ALTER TABLE mixed ADD PARTITION (p='far') LOCATION 'file://{folder}/far away'",
        "INSERT INTO mixed PARTITION (p='far') SELECT id, w, bi, de FROM t WHERE id DIV 20 = 1",
    ]
    for number, form in enumerate(("PARQUET", "ORC"), start=2):
        by_hive += [
            f"ALTER TABLE mixed SET FILEFORMAT {form}",
            f"INSERT INTO mixed PARTITION (p='{form}') SELECT id, w, bi, de FROM t"
            f" WHERE id DIV 20 = {number}",
        ]
    by_hive += [
        "ALTER TABLE mixed ADD PARTITION (p='empty')",
        MIXED,
        "SET hive.stats.autogather=true",
        "CREATE TABLE counted STORED AS ORC AS SELECT id FROM t",
        "CREATE TABLE grown (id int) PARTITIONED BY (p int)",
        "INSERT INTO grown PARTITION (p=1) VALUES (1)",
        "ALTER TABLE grown ADD COLUMNS (w string)",
        "CREATE TABLE buckets (id int) CLUSTERED BY (id) INTO 2 BUCKETS",
        "CREATE VIEW a_view AS SELECT id FROM t",
        "CREATE TABLE sequences (id int) STORED AS SEQUENCEFILE",
        "CREATE TABLE quoted (w string) ROW FORMAT SERDE"
        " 'org.apache.hadoop.hive.serde2.OpenCSVSerde'",
        "CREATE TABLE unions (u uniontype<int,string>)",
        "CREATE TABLE iceberg (id int) TBLPROPERTIES ('table_type'='ICEBERG')",
        "CREATE TABLE partly (id int) PARTITIONED BY (p int)",
        "ALTER TABLE partly ADD PARTITION (p=1) PARTITION (p=2)",
        "ALTER TABLE partly PARTITION (p=2) SET FILEFORMAT RCFILE",
    ]
    printed = dict(zip(by_hive, metastore.in_hive(by_hive, folder / "hive"), strict=True))
    names = hive_rows.names(UNWRITTEN)
    by_howdah = [
        "INSERT INTO counted VALUES (1000)",
        "INSERT INTO grown PARTITION (p) VALUES (2, 'two', 1), (3, 'three', 2)",
        *(
            f"CREATE TABLE as_{form} STORED AS {form} AS SELECT {names} FROM t WHERE id < 30"
            for form in FORMATS
        ),
    ]
    sql(howdah, metastore, "USE shared", *by_howdah)
    queries = [
        "SELECT count(*) FROM shared.counted",
        "SELECT count(*) FROM shared.grown WHERE p = 1",
        "SELECT * FROM shared.grown",
        *(f"SELECT * FROM shared.as_{form}" for form in FORMATS),
    ]
    trusting = {"hive.compute.query.using.stats": "true"}
    printed |= zip(queries, metastore.in_hive(queries, folder / "hive", trusting), strict=True)
    return metastore, printed


def test_each_partition_has_its_own_location_and_format(howdah, shared):
    metastore, in_hive = shared
    assert len(in_hive[MIXED]) == 80
    assert sql(howdah, metastore, MIXED) == [in_hive[MIXED]]
    (some,) = sql(howdah, metastore, "SELECT de, p, id FROM shared.mixed ORDER BY id")
    assert some == ["\t".join(row.split("\t")[i] for i in (3, 4, 0)) for row in in_hive[MIXED]]


def test_hive_reads_our_tables_and_trusts_no_stale_count(howdah, shared):
    metastore, in_hive = shared
    assert in_hive["SELECT count(*) FROM shared.counted"] == ["151"]
    assert in_hive["SELECT count(*) FROM shared.grown WHERE p = 1"] == ["2"]
    assert in_hive["SELECT * FROM shared.grown"] == ["1\tNULL\t1", "2\ttwo\t1", "3\tthree\t2"]
    source = f"SELECT {hive_rows.names(UNWRITTEN)} FROM shared.t WHERE id < 30"
    (rows,) = sql(howdah, metastore, source)
    for form in FORMATS:
        assert in_hive[f"SELECT * FROM shared.as_{form}"] == rows


@pytest.mark.parametrize(
    ("statement", "table", "cause"),
    [
        ("SELECT * FROM {}", "a_view", "view"),
        ("SELECT * FROM {}", "sequences", "SequenceFileInputFormat"),
        ("SELECT * FROM {}", "quoted", "OpenCSVSerde"),
        ("SELECT * FROM {}", "unions", "uniontype"),
        ("SELECT * FROM {}", "iceberg", "iceberg"),
        ("SELECT * FROM {}", "partly", "p=2: org.apache.hadoop.hive.ql.io.RCFileInputFormat"),
        ("INSERT INTO {} VALUES (1)", "buckets", "bucketed"),
        ("INSERT INTO {} PARTITION (p='pipes') (id) VALUES (1)", "mixed", "of its own"),
    ],
)
def test_what_would_be_misread_is_refused_by_name(howdah, shared, statement, table, cause):
    error = refusal(howdah, shared[0], statement.format(f"shared.{table}"))
    assert f"shared.{table}" in error
    assert cause in error


def test_a_pruned_partition_need_not_be_readable(howdah, shared):
    assert sql(howdah, shared[0], "SELECT count(*) FROM shared.partly WHERE p = 1") == [["0"]]


def test_hives_partitioned_table_is_loaded_into_hbase(howdah, shared, hbase):
    metastore, in_hive = shared
    sql(
        howdah,
        metastore,
        f"CREATE TABLE shared.cells (id string, w string, n bigint, de decimal(9,3), p string)"
        f" {HANDLER} WITH SERDEPROPERTIES ('hbase.columns.mapping'=':key,f:w,f:n,f:de,f:p')"
        " TBLPROPERTIES ('hbase.table.name'='from_metastore')",
        env=hbase.env,
    )
    sql(howdah, metastore, "INSERT INTO shared.cells SELECT * FROM shared.mixed", env=hbase.env)
    rows = (row.encode().split(b"\t") for row in in_hive[MIXED])
    assert {(row, name, value) for row, _, name, _, value in hbase.cells("from_metastore")} == {
        (key, name, value)
        for key, *values in rows
        for name, value in zip((b"w", b"n", b"de", b"p"), values, strict=True)
        if value != b"NULL"
    }


def import_with_drift(howdah, org, metastore, base, database, form):
    """Registers a dataset, changes its fields, and updates it."""
    name = "Shipment__c"
    flags = ["-b", base, "-s", base / "state", *org.login, "--hive-database", database, name]
    howdah("salesforce", "init", "--format", form, *flags, env=metastore.env)
    org("add_field", name, field="Insured__c", type="date", fill=True)
    org("retype_field", name, field="Parcels__c", type="double")
    org("retype_field", name, field="Fragile__c", type="string")
    org("advance", seconds=600)
    org("delete", name, count=2)
    org("advance", seconds=600)
    howdah("salesforce", "update", *flags, "--metastore", metastore.uri)
    return sorted((row["Id"], row["Insured__c"]) for row in true_rows(org, name, TEXT))


@pytest.mark.parametrize("version", ["3.1", "4.0"])
def test_salesforce_keeps_its_tables_current(howdah, howdah_sim, metastores, version, tmp_path):
    metastore = metastores(version)
    with StandIn.start(howdah_sim.path, "--rows", 30) as org:
        rows = import_with_drift(howdah, org, metastore, tmp_path / "a", "crm", "parquet")
        query = "SELECT id, insured__c FROM crm.shipment__c ORDER BY id"
        assert sql(howdah, metastore, query) == [[f"{key}\t{day or 'NULL'}" for key, day in rows]]

        # Another dataset of that name must not take the table over.
        flags = ["-b", tmp_path / "b", "-s", tmp_path / "state", *org.login, "Shipment__c"]
        flags += ["--hive-database", "crm"]
        failed = howdah("salesforce", "init", *flags, env=metastore.env, code=None)
        assert failed.returncode != 0
        assert "crm.shipment__c exists" in failed.stdout + failed.stderr


def test_spark_queries_the_datasets_that_we_registered(howdah, howdah_sim, metastores, tmp_path):
    metastore, queries, expected = metastores("2.3"), [], []
    for form in ("avro", "parquet"):
        with StandIn.start(howdah_sim.path, "--rows", 30) as org:
            rows = import_with_drift(howdah, org, metastore, tmp_path / form, f"in_{form}", form)
        table = f"in_{form}.shipment__c"
        queries += [
            f"SELECT id, string(insured__c) FROM {table} ORDER BY id",
            f"SELECT DISTINCT typeof(parcels__c), typeof(fragile__c) FROM {table}",
            f"SELECT count(*) FROM {table}_history",
        ]
        expected += [rows, [("double", "string")], [(2,)]]
    by_spark = [
        "CREATE TABLE plain USING parquet PARTITIONED BY (p) AS SELECT 1 AS id, 'a b' AS p",
        "CREATE TABLE separated USING csv AS SELECT 1 AS id",
    ]
    answers = metastore.in_spark([*queries, *by_spark], tmp_path)[: len(queries)]
    assert [[tuple(row.values()) for row in answer] for answer in answers] == expected

    assert sql(howdah, metastore, "SELECT * FROM plain") == [["1\ta b"]]
    assert "default.separated: its format is csv" in refusal(
        howdah, metastore, "SELECT * FROM separated"
    )
