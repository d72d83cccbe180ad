"""Salesforce datasets on real HDFS, read by Spark's Hive support, fastavro and pyarrow."""

import uuid
from datetime import UTC, datetime, timedelta

import pytest

from interop.datasets import (
    LOGICAL,
    LOGICAL_WITHOUT_TIME,
    TEXT,
    assert_same,
    by_id,
    read_dataset,
    true_rows,
)
from interop.salesforce import DEMO_WSDL, StandIn

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

# The statement that users of salesforce2hadoop have in their metastores.
OLD_RECIPE = """
    CREATE EXTERNAL TABLE {table}
    ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.avro.AvroSerDe'
    STORED AS INPUTFORMAT 'org.apache.hadoop.hive.ql.io.avro.AvroContainerInputFormat'
    OUTPUTFORMAT 'org.apache.hadoop.hive.ql.io.avro.AvroContainerOutputFormat'
    LOCATION '{folder}'
    TBLPROPERTIES ('avro.schema.url'='{folder}/.metadata/schema.avsc')
"""


class Lake:
    """A base folder on HDFS, and a Hive database for its tables."""

    def __init__(self, howdah, hdfs, spark):
        self.howdah, self.hdfs, self.spark = howdah, hdfs, spark
        self.base = f"{hdfs.uri}{hdfs.scratch()}/salesforce"
        database = f"lake_{uuid.uuid4().hex}"
        spark.sql(f"CREATE DATABASE {database}")
        spark.sql(f"USE {database}")

    def run(self, verb, *args):
        places = ["-b", self.base, "-s", f"{self.base}_state/state"]
        return self.howdah("salesforce", verb, *places, *args).stdout

    def declare(self, name, *flags):
        """Runs the output of `ddl`, in place of any table of that name."""
        self.spark.sql(f"DROP TABLE IF EXISTS {name}{'_history' if flags else ''}")
        for statement in self.run("ddl", *flags, name).split(";")[:-1]:
            self.spark.sql(statement)

    def select(self, table, fields):
        self.spark.sql(f"REFRESH TABLE {table}")
        types = {name.lower(): kind for name, kind in self.spark.table(table).dtypes}
        # PySpark would hand a timestamp over in the machine's time zone.
        instants = {field for field in fields if types[field.lower()] == "timestamp"}
        columns = [f"unix_millis({f}) AS {f}" if f in instants else f"{f} AS {f}" for f in fields]
        rows = [row.asDict() for row in self.spark.table(table).selectExpr(*columns).collect()]
        for row in rows:
            for field, value in row.items():
                if isinstance(value, bytearray):
                    row[field] = bytes(value)
                elif field in instants and value is not None:
                    row[field] = EPOCH + timedelta(milliseconds=value)
        return by_id(rows)

    def check(self, org, name, types="text", form="avro"):
        in_hive = TEXT if types == "text" else LOGICAL_WITHOUT_TIME
        expected = true_rows(org, name, in_hive)
        assert_same(self.select(name, expected[0]), expected, f"Spark: {name}")
        in_files = LOGICAL if (types, form) == ("logical", "avro") else in_hive
        files = self.hdfs.files(f"{self.base}/{name.lower()}")
        assert_same(read_dataset(files), true_rows(org, name, in_files), f"files: {name}")


@pytest.fixture
def lake(howdah, hdfs, spark):
    yield Lake(howdah, hdfs, spark)
    spark.sql("USE default")


def change_rows(org, name):
    org("advance", seconds=600)
    deleted = org("delete", name, count=4)
    org("edit", name, count=20)
    org("generate", name, count=5)
    org("advance", seconds=600)
    return deleted


def follow_the_old_manual(lake, org, wsdl, names):
    arguments = [*org.password_login, "-w", wsdl, *names]
    lake.run("init", *arguments)
    for name in names:
        lake.spark.sql(OLD_RECIPE.format(table=name, folder=f"{lake.base}/{name.lower()}"))
        lake.check(org, name)
        change_rows(org, name)
    lake.run("update", *arguments)
    for name in names:
        lake.check(org, name)


def test_the_old_manual_with_the_demo_wsdl(lake, howdah_sim):
    with StandIn.start(howdah_sim.path, "--rows", 100) as org:
        follow_the_old_manual(lake, org, DEMO_WSDL, ["Account", "Shipment__c"])


def test_the_old_manual_with_a_real_wsdl(lake, howdah_sim, corpus):
    wsdl = corpus / "salesforce/enterprise-v38-custom.wsdl"
    names = ["Account", "Opportunity", "Attachment", "BusinessHours", "AccountHistory"]
    with StandIn.start(howdah_sim.path, "--wsdl", wsdl) as org:
        for name in names:
            org("generate", name, count=100, age=86_400)
        # History rows are never edited, so `change_rows` is not for them.
        follow_the_old_manual(lake, org, wsdl, names[:-1])
        lake.run("init", *org.login, "--format", "parquet", names[-1])
        lake.declare(names[-1])
        lake.check(org, names[-1], "logical", "parquet")


@pytest.mark.parametrize("types", ["text", "logical"])
@pytest.mark.parametrize("form", ["avro", "parquet"])
def test_ddl_through_a_merge_and_schema_drift(lake, howdah_sim, form, types):
    name = "Shipment__c"
    with StandIn.start(howdah_sim.path, "--rows", 200) as org:
        lake.run("init", *org.login, "--format", form, "--types", types, name, "Attachment")
        for each in (name, "Attachment"):
            lake.declare(each)
            lake.check(org, each, types, form)

        deleted = change_rows(org, name)
        lake.run("update", *org.login, name)
        lake.check(org, name, types, form)

        costs = {row["Id"]: row["Cost__c"] for row in true_rows(org, name, TEXT)}
        org("remove_field", name, field="Cost__c")
        org("add_field", name, field="Insured__c", type="date", fill=True)
        org("retype_field", name, field="Parcels__c", type="double")
        org("retype_field", name, field="Fragile__c", type="string")
        deleted += change_rows(org, name)
        lake.run("update", *org.login, name)
        lake.declare(name)
        lake.check(org, name, types, form)
        kept = lake.select(name, ["Id", "Cost__c"])
        assert kept == [{"Id": row["Id"], "Cost__c": costs.get(row["Id"])} for row in kept]

        lake.declare(name, "--history")
        columns = ["Id", "howdah_change", "Parcels__c", "Fragile__c", "Insured__c"]
        history = lake.select(f"{name}_history", columns)
        assert [row["Id"] for row in history if row["howdah_change"] == "deleted"] == sorted(
            deleted
        )


@pytest.mark.parametrize("codec", ["none", "deflate", "zstd"])
@pytest.mark.parametrize("form", ["avro", "parquet"])
def test_other_codecs(lake, howdah_sim, form, codec):
    with StandIn.start(howdah_sim.path, "--rows", 50) as org:
        lake.run("init", *org.login, "--format", form, "--codec", codec, "Contact")
        lake.declare("Contact")
        lake.check(org, "Contact", "logical", form)
