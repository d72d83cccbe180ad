"""Hive runs a seeded history on transactional tables, and howdah must read the same rows."""

import os
import random
import shutil

import pytest

from interop import hive, hive_rows
from interop.server import files_under

SEED = int(os.environ.get("HOWDAH_SEED", "1"))
TRANSACTIONAL = "TBLPROPERTIES ('transactional'='true')"
ONLY_INSERTS = "TBLPROPERTIES ('transactional'='true', 'transactional_properties'='insert_only')"
TABLES = ("history", "converted", "compacted", "overwritten", "appended", "renamed")


def aborted(statement):
    """Hive writes the statement's files, and then rolls it back."""
    return ["SET hive.test.rollbacktxn=true", statement, "SET hive.test.rollbacktxn=false"]


def history(rng, folder):
    def some():
        return f"pmod(hash(id, {rng.randrange(999)}), {rng.randint(3, 7)}) = 0"

    def insert(table, columns="id, w, de", verb="INTO"):
        renumbered = columns.replace("id", f"id + {1000 * rng.randrange(1, 9999)}", 1)
        return f"INSERT {verb} TABLE {table} SELECT {renumbered} FROM t WHERE NOT {some()}"

    def update(table):
        return f"UPDATE {table} SET w = concat(w, '{rng.randrange(99)}') WHERE {some()}"

    def delete(table):
        return f"DELETE FROM {table} WHERE {some()}"

    def add():
        return insert("history PARTITION (p)", f"{hive_rows.names()}, pmod(id, 2)")

    middle = [[add()], [update("history")], [delete("history")], aborted(add())]
    middle += [aborted(delete("history")), [update("history")]]
    rng.shuffle(middle)
    columns = "(id int, w string, de decimal(9,3))"
    return [
        "CREATE DATABASE acid",
        "USE acid",
        hive_rows.write(folder / "t", SEED),
        f"CREATE TABLE history ({hive_rows.declaration()}) PARTITIONED BY (p int)"
        f" CLUSTERED BY (id) INTO 2 BUCKETS STORED AS ORC {TRANSACTIONAL}",
        add(),
        *(statement for step in middle for statement in step),
        # Two original files of one bucket, then a third that is loaded.
        f"CREATE TABLE converted {columns} STORED AS ORC",
        insert("converted"),
        insert("converted"),
        f"CREATE EXTERNAL TABLE loaded {columns} STORED AS ORC LOCATION 'file://{folder}/loaded'",
        insert("loaded"),
        f"ALTER TABLE converted SET {TRANSACTIONAL}",
        f"LOAD DATA INPATH 'file://{folder}/loaded' INTO TABLE converted",
        update("converted"),
        delete("converted"),
        f"CREATE TABLE compacted {columns} STORED AS ORC {TRANSACTIONAL}",
        insert("compacted"),
        delete("compacted"),
        *aborted(insert("compacted")),
        "ALTER TABLE compacted COMPACT 'major' AND WAIT",
        update("compacted"),
        *aborted(delete("compacted")),
        insert("compacted"),
        "ALTER TABLE compacted COMPACT 'minor' AND WAIT",
        delete("compacted"),
        f"CREATE TABLE overwritten {columns} STORED AS ORC {TRANSACTIONAL}",
        insert("overwritten"),
        insert("overwritten", verb="OVERWRITE"),
        *aborted(insert("overwritten", verb="OVERWRITE")),
        delete("overwritten"),
        f"CREATE TABLE appended {columns} STORED AS TEXTFILE {ONLY_INSERTS}",
        insert("appended"),
        *aborted(insert("appended")),
        insert("appended"),
        f"CREATE TABLE renamed {columns} STORED AS ORC {TRANSACTIONAL}",
        insert("renamed"),
        "ALTER TABLE renamed CHANGE id id bigint",
        "ALTER TABLE renamed CHANGE w word string",
        "ALTER TABLE renamed ADD COLUMNS (n int)",
        insert("renamed", "id, w, de, n"),
        # The last transaction of all, which the fixture opens again.
        *aborted(update("history")),
    ]


def everything(table):
    return f"SELECT * FROM acid.{table}"


@pytest.fixture(scope="module")
def written(metastores, tmp_path_factory):
    """The metastore, each table's rows in Hive, and the transaction that is still open."""
    metastore, folder = metastores("3.1"), tmp_path_factory.mktemp("transactional")
    statements = history(random.Random(SEED), folder)
    metastore.in_hive(statements, folder / "hive", {"hive.in.test": "true"})
    # Hive's command line cannot stop between writing files and committing them.
    last = "TXN_ID = (SELECT max(T2W_TXNID) FROM TXN_TO_WRITE_ID)"
    assert metastore.update(f"UPDATE TXNS SET TXN_STATE = 'o' WHERE {last}") == 1
    printed = metastore.in_hive([everything(table) for table in TABLES], folder / "hive")
    return metastore, dict(zip(TABLES, map(sorted, printed), strict=True)), last


def rows(howdah, metastore, query):
    return sorted(hive.in_howdah(howdah, [query], metastore.env)[0])


@pytest.mark.parametrize("table", TABLES)
def test_we_read_the_rows_that_hive_reads(howdah, written, table):
    metastore, in_hive, _ = written
    assert len(in_hive[table]) > 20
    assert rows(howdah, metastore, everything(table)) == in_hive[table]
    count = f"SELECT count(*) FROM acid.{table}"
    assert rows(howdah, metastore, count) == [str(len(in_hive[table]))]
    some = ["\t".join(row.split("\t")[1::-1]) for row in in_hive[table]]
    second = {"history": "bo", "renamed": "word"}.get(table, "w")
    assert rows(howdah, metastore, f"SELECT {second}, id FROM acid.{table}") == sorted(some)


def test_the_history_has_every_kind_of_folder(written):
    paths = " ".join(files_under(written[0].warehouse / "acid.db"))
    for kind in (
        "converted/000000_0_copy_1",
        "_0000/000000_0",
        "compacted/delta_0000001_0000001_0000/",
        "compacted/base_0000003/",
        "compacted/delete_delta_0000004_0000006/",
        "overwritten/base_0000003/",
        "appended/delta_0000002_0000002_0000/",
    ):
        assert kind in paths


def test_an_open_write_appears_once_it_commits(howdah, written):
    metastore, in_hive, last = written
    # A committed transaction is one that the server no longer lists.
    metastore.update("CREATE TABLE SAVED AS SELECT * FROM TXNS WITH NO DATA")
    assert metastore.update(f"INSERT INTO SAVED SELECT * FROM TXNS WHERE {last}") == 1
    metastore.update("DELETE FROM TXN_COMPONENTS WHERE TC_TXNID IN (SELECT TXN_ID FROM SAVED)")
    metastore.update(f"DELETE FROM TXNS WHERE {last}")
    committed = rows(howdah, metastore, everything("history"))
    metastore.update("INSERT INTO TXNS SELECT * FROM SAVED")
    assert len(committed) == len(in_hive["history"])
    assert committed != in_hive["history"]


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO {} VALUES (1, 'a', 1)",
        "INSERT OVERWRITE TABLE {} VALUES (1, 'a', 1)",
        "TRUNCATE TABLE {}",
        "DROP TABLE {}",
    ],
)
@pytest.mark.parametrize("table", ["acid.compacted", "acid.appended"])
def test_writing_is_refused(howdah, written, statement, table):
    metastore = written[0]
    before = files_under(metastore.warehouse / "acid.db")
    error = howdah("sql", "-e", statement.format(table), env=metastore.env, code=2).stderr
    assert f"{table}: changing a transactional table is not supported" in error
    assert files_under(metastore.warehouse / "acid.db") == before


@pytest.mark.parametrize("version", ["2.3", "4.0"])
def test_the_other_servers(howdah, written, metastores, version, tmp_path):
    """Hive 3.1 cannot write through these, so its files get a table by hand. Write 3 is aborted."""
    metastore = metastores(version)
    source = written[0].warehouse / "acid.db/overwritten"
    create = "CREATE TABLE moved (id int, w string, de decimal(9,3)) STORED AS ORC"
    howdah("sql", "-e", create, env=metastore.env)
    shutil.copytree(source, metastore.warehouse / "moved", dirs_exist_ok=True)
    metastore.update(
        "INSERT INTO TABLE_PARAMS (TBL_ID, PARAM_KEY, PARAM_VALUE)"
        " SELECT TBL_ID, 'transactional', 'true' FROM TBLS WHERE TBL_NAME = 'moved'"
    )
    if version == "2.3":
        error = howdah("sql", "-e", "SELECT * FROM moved", env=metastore.env, code=2).stderr
        assert "default.moved: the transactional tables of Hive 2 are not supported" in error
        return
    for transaction, state in enumerate("ccac", start=1):
        metastore.update(
            "INSERT INTO TXNS (TXN_STATE, TXN_STARTED, TXN_LAST_HEARTBEAT, TXN_USER, TXN_HOST,"
            f" TXN_TYPE) VALUES ('{state}', 0, 0, 'user', 'host', 0)"
        )
        metastore.update(
            "INSERT INTO TXN_TO_WRITE_ID (T2W_TXNID, T2W_DATABASE, T2W_TABLE, T2W_WRITEID)"
            f" SELECT max(TXN_ID), 'default', 'moved', {transaction} FROM TXNS"
        )
    assert rows(howdah, metastore, "SELECT * FROM moved") == written[1]["overwritten"]


NATION = "(n_nationkey bigint, n_name string, n_regionkey bigint, n_comment string)"


def from_folder(howdah, home, folder, columns, query, code=0):
    create = f"CREATE EXTERNAL TABLE t {columns} STORED AS ORC LOCATION '{folder}' {TRANSACTIONAL}"
    script = f"DROP TABLE IF EXISTS t; {create}; {query}"
    return howdah("sql", "-S", "-e", script, env={"HOWDAH_HOME": str(home)}, code=code)


def test_the_folders_that_others_wrote(howdah, corpus, tmp_path):
    def keys(name):
        query = "SELECT n_nationkey, count(*) FROM t GROUP BY n_nationkey ORDER BY 1"
        return from_folder(howdah, tmp_path, corpus / "hive/acid" / name, NATION, query).stdout

    assert keys("nation") == "".join(f"{key}\t1000\n" for key in range(25) if key not in (5, 19))
    assert keys("nation_original_files") == "".join(f"{key}\t1\n" for key in range(24))

    (tmp_path / "t/delta_0000012_0000012_0000").mkdir(parents=True)
    shutil.copy(corpus / "hive/acid/acid5k.orc", tmp_path / "t/delta_0000012_0000012_0000/bucket_0")
    columns, query = "(i int, j int, k int)", "SELECT count(i) FROM t"
    assert from_folder(howdah, tmp_path, tmp_path / "t", columns, query).stdout == "5000\n"


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("delta_0000009_0000020/bucket_00000_flush_length", "streaming ingest"),
        ("delta_7_x/bucket_00000", "not named as Hive names a write"),
        ("delete_delta_0000009_0000009_0000/bucket_00000", "not an ORC file"),
        ("part-0.orc", "deletes cannot be matched"),
    ],
)
def test_a_folder_that_would_be_misread_is_refused(howdah, written, tmp_path, path, cause):
    folder = shutil.copytree(written[0].warehouse / "acid.db/converted", tmp_path / "t")
    (folder / path).parent.mkdir(exist_ok=True)
    (folder / path).write_bytes(b"12345678")
    failed = from_folder(howdah, tmp_path, folder, "(id int)", "SELECT * FROM t", code=None)
    assert failed.returncode != 0
    assert not failed.stdout
    assert "default.t" in failed.stderr
    assert cause in failed.stderr
