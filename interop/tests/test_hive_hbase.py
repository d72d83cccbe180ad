"""From Hive tables to a real HBase: the old walk-through, and the same cells as Hive writes."""

import pytest

from interop import hive, hive_rows

HANDLER = "STORED BY 'org.apache.hadoop.hive.hbase.HBaseStorageHandler'"
FOLDER = "/tmp/hive_hfile_test"

# Each is a script of its own, as the walk-through runs them.
WALK_THROUGH = [
    f"""DROP TABLE IF EXISTS passwd_csv;
    CREATE EXTERNAL TABLE passwd_csv(userid STRING, uid INT, shell STRING)
    ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' LINES TERMINATED BY '\\n'
    STORED AS TEXTFILE LOCATION '{FOLDER}/passwd_csv';""",
    f"""DROP TABLE IF EXISTS passwd_orc;
    CREATE EXTERNAL TABLE passwd_orc(userid STRING, uid INT, shell STRING)
    STORED AS ORC LOCATION '{FOLDER}/passwd_orc';
    INSERT INTO TABLE passwd_orc SELECT * FROM passwd_csv;""",
    f"""DROP TABLE IF EXISTS passwd_hbase;
    CREATE TABLE passwd_hbase(userid STRING, uid INT, shell STRING) {HANDLER}
    WITH SERDEPROPERTIES ('hbase.columns.mapping' = ':key,passwd:uid,passwd:shell');""",
    f"""SET hive.execution.engine=mr;
    SET hive.hbase.generatehfiles=true;
    SET hfile.family.path={FOLDER}/passwd_hfiles/passwd;
    INSERT OVERWRITE TABLE passwd_hbase
    SELECT DISTINCT userid,uid,shell FROM passwd_orc CLUSTER BY userid;""",
]


def test_the_walk_through(howdah, hbase, tmp_path):
    env = {**hbase.env, "HOWDAH_HOME": str(tmp_path / "home")}
    users = [(f"user{number * 37 % 72}", str(number), "/bin/sh") for number in range(72)]
    (tmp_path / "passwd").write_text("".join(",".join(user) + "\n" for user in users))

    def query(text):
        printed = howdah("sql", "-S", "-e", text, env=env).stdout
        return [tuple(line.split("\t")) for line in printed.splitlines()]

    # The second round starts from what the first one left.
    for _ in range(2):
        if howdah("fs", "-test", "-d", FOLDER, env=env, code=None).returncode == 0:
            howdah("fs", "-rm", "-r", FOLDER, env=env)
        howdah("fs", "-mkdir", "-p", f"{FOLDER}/passwd_csv", env=env)
        howdah("fs", "-put", tmp_path / "passwd", f"{FOLDER}/passwd_csv", env=env)
        for script in WALK_THROUGH:
            (tmp_path / "step.sql").write_text(script)
            howdah("sql", "-f", tmp_path / "step.sql", env=env)
        assert query("select * from passwd_orc limit 10") == users[:10]
        assert query("select * from passwd_hbase limit 10") == []

        howdah("hbase", "load", f"{FOLDER}/passwd_hfiles", "passwd_hbase", env=env)
        assert query("select * from passwd_hbase limit 10") == sorted(users)[:10]
        assert [
            (row, qualifier, value) for row, _, qualifier, _, value in hbase.cells("passwd_hbase")
        ] == [
            (name.encode(), qualifier, value.encode())
            for name, uid, shell in sorted(users)
            for qualifier, value in ((b"shell", shell), (b"uid", uid))
        ]


BINARY = ("bo", "ti", "si", "i", "bi", "f", "d", "de", "wide", "s", "bin")

# A table's columns, its mapping, and the query that fills it.
TABLES = {
    "strings": (
        hive_rows.declaration(),
        ",".join([":key", *(f"{'ab'[len(name) % 2]}:{name}" for name in hive_rows.COLUMNS)]),
        "SELECT * FROM t",
    ),
    "binaries": (
        ", ".join(["id bigint", *(f"{name} {hive_rows.COLUMNS[name][0]}" for name in BINARY)]),
        ",".join([":key#b", *(f"a:{name}#b" for name in BINARY)]),
        f"SELECT id - 75, {', '.join(BINARY)} FROM t",
    ),
    "families": (
        "k struct<salt:string,id:int>, whole map<string,int>, numbers map<int,bigint>, at bigint",
        ":key,a:,b:#b:b,:timestamp",
        "SELECT named_struct('salt', substr(md5(cast(id AS string)), 1, 2), 'id', id),"
        " map(concat('q', id), id, 'r', 1), map(id, nvl(bi, 0L)), 1000 + id FROM t",
    ),
}


def statements(writer):
    for name, (columns, mapping, query) in TABLES.items():
        time = "" if ":timestamp" in mapping else ", 'hbase.put.timestamp' = '77'"
        yield (
            f"CREATE TABLE {writer}_{name} ({columns}) {HANDLER}"
            f" WITH SERDEPROPERTIES ('hbase.columns.mapping' = '{mapping}'{time})"
        )
        yield f"INSERT INTO {writer}_{name} {query}"
        # Hive prints noise for the binary decimals that it wrote itself.
        readable = ", ".join(each for each in ("id", *BINARY) if each not in ("de", "wide"))
        yield f"SELECT {readable if name == 'binaries' else '*'} FROM {writer}_{name}"


@pytest.fixture(scope="module")
def printed(howdah, hbase, tmp_path_factory):
    """Fills each table through Hive and through howdah, and gives what each then selects."""
    folder = tmp_path_factory.mktemp("cells")
    create_t = hive_rows.write(folder / "t", seed=2)
    host, port = hbase.zookeeper.split(":")
    settings = {"hbase.zookeeper.quorum": host, "hbase.zookeeper.property.clientPort": port}
    theirs = hive.run([create_t, *statements("hive")], folder / "hive", settings)
    env = {**hbase.env, "HOWDAH_HOME": str(folder / "home")}
    ours = hive.in_howdah(howdah, [create_t, *statements("howdah")], env)
    return dict(zip(TABLES, zip(ours[3::3], theirs[3::3], strict=True), strict=True))


@pytest.mark.parametrize("name", TABLES)
def test_the_same_cells_and_rows_as_hive(hbase, printed, name):
    assert hbase.cells(f"howdah_{name}") == hbase.cells(f"hive_{name}")
    ours, theirs = printed[name]
    assert len(ours) == 150
    assert ours == theirs


def test_cells_of_another_type_are_null_and_counted(howdah, hbase, tmp_path):
    hbase.create("mixed", {"a": {}})
    hbase.put("mixed", [(b"1", b"a", b"v", 1, b"7"), (b"2", b"a", b"v", 1, b"seven")])
    script = (
        f"CREATE EXTERNAL TABLE mixed (k string, v int) {HANDLER}"
        " WITH SERDEPROPERTIES ('hbase.columns.mapping' = ':key,a:v'); SELECT v FROM mixed"
    )
    result = howdah("sql", "-S", "-e", script, env={**hbase.env, "HOWDAH_HOME": str(tmp_path)})
    assert result.stdout == "7\nNULL\n"
    assert "1 cells are not of their column's type" in result.stderr


def test_drop_spares_an_hbase_table_that_howdah_did_not_create(howdah, hbase, tmp_path):
    home = {"HOWDAH_HOME": str(tmp_path)}
    mapping = "WITH SERDEPROPERTIES ('hbase.columns.mapping' = ':key,a:v')"
    howdah("sql", "-e", f"CREATE TABLE precious (k string, v string) {HANDLER} {mapping}", env=home)
    hbase.create("precious", {"a": {}})
    hbase.put("precious", [(b"k", b"a", b"v", 1, b"kept")])
    result = howdah("sql", "-e", "DROP TABLE precious", env={**hbase.env, **home}, code=None)
    assert result.returncode != 0
    assert "howdah" in result.stderr.removeprefix("howdah")
    assert hbase.cells("precious") == [(b"k", b"a", b"v", 1, b"kept")]
