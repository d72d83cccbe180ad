"""`howdah doctor` against real servers. test_security.py has its diagnoses of Kerberos."""

from interop import bigquery
from interop.salesforce import CLIENT_ID, CLIENT_SECRET, StandIn
from interop.secured import conf_with
from interop.server import LOOPBACK

STORE_STEPS = {"log in": "ok", "list": "ok", "read a block": "ok", "write": "ok"}


def examine(howdah, place, env, code=0):
    """Each step's status, or the remedy if it failed."""
    [checked] = howdah.json("doctor", place, env=env, code=code)["result"]["places"]
    return {
        line["label"]: line["error"]["remedy"] if "error" in line else line["status"]
        for line in checked["lines"]
    }


def test_hdfs_is_tried_step_by_step_and_left_as_it_was(howdah, hdfs):
    folder = hdfs.scratch()
    hdfs.write(f"{folder}/day=1/rows", b"rows")
    assert examine(howdah, f"hdfs://{folder}", hdfs.env) == STORE_STEPS
    assert hdfs.files(folder) == {"day=1/rows": b"rows"}

    hdfs.shell("-chmod", "600", f"{folder}/day=1/rows")
    steps = examine(howdah, f"hdfs://{folder}", {**hdfs.env, "HADOOP_USER_NAME": "eve"}, code=1)
    assert steps["list"] == "ok"
    assert steps["read a block"] == "Let this user read the files"
    assert steps["write"].startswith("Let this user write there")


def test_a_bucket_is_tried_and_a_wrong_key_has_a_remedy(howdah, s3):
    folder = s3.scratch()
    s3.write(f"{folder}/rows", b"rows")
    assert examine(howdah, folder, s3.env) == STORE_STEPS
    assert s3.files(folder) == {"rows": b"rows"}
    wrong = {**s3.env, "AWS_SECRET_ACCESS_KEY": "wrong"}
    assert "credentials" in examine(howdah, folder, wrong, code=1)["log in"]


def test_an_hbase_table_is_tried_through_any_zookeeper_that_is_up(howdah, hbase, tmp_path):
    hbase.create("examined", {"cf": {}})
    quorum = {"hbase.zookeeper.quorum": f"{LOOPBACK}:1, {hbase.zookeeper}/hbase"}
    conf = conf_with(hbase.conf_dir, tmp_path, quorum | {"zookeeper.znode.parent": "/"})
    env = {**hbase.env, "HBASE_CONF_DIR": conf}
    steps = examine(howdah, "hbase:examined", env)
    assert steps == {"log in": "ok", "list": "ok", "read a row": "ok", "write": "ok"}
    assert "examined" not in hbase.hdfs.shell("-ls", hbase.staging)
    assert "check its name" in examine(howdah, "hbase:missing", env, code=2)["list"]


def test_salesforce_is_tried_with_the_login_of_its_own_command(howdah, howdah_sim):
    with StandIn.start(howdah_sim.path) as org:
        login = {"API_BASE_URL": org.url, "CLIENT_ID": CLIENT_ID, "CLIENT_SECRET": CLIENT_SECRET}
        env = {f"HOWDAH_SALESFORCE_{name}": value for name, value in login.items()}
        steps = examine(howdah, "salesforce:Account", env)
        assert steps == {"log in": "ok", "list": "ok", "read": "ok"}
        assert "Account" in examine(howdah, "salesforce:Acount", env, code=2)["read"]


def test_a_bigquery_table_is_tried_and_gets_no_row(howdah, howdah_sim):
    with bigquery.StandIn.start(howdah_sim.path) as service:
        service.create("events", "id:INTEGER")
        place = f"bigquery:{bigquery.table_id('events')}"
        env = {
            "HOWDAH_DOCTOR_BIGQUERY_ENDPOINT": service.url,
            "GOOGLE_APPLICATION_CREDENTIALS": str(service.key_file),
        }
        assert examine(howdah, place, env) == {"log in": "ok", "write": "ok"}
        assert service.rows("events") == []
        assert examine(howdah, f"{place}2", env) == {"log in": "ok", "write": "skipped"}
