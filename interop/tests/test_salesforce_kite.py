"""Kite writes a dataset, howdah adopts, updates and compacts it, and Kite reads each result."""

from collections import Counter
from datetime import UTC, datetime

import pytest

from interop import kite
from interop.datasets import TEXT, assert_same, by_id, true_rows
from interop.salesforce import DEMO_WSDL, StandIn

NAME = "Opportunity"


@pytest.fixture
def org(howdah_sim):
    with StandIn.start(howdah_sim.path) as stand_in:
        stand_in("set_time", seconds=int(datetime(2026, 5, 1, tzinfo=UTC).timestamp()))
        stand_in("generate", NAME, count=60, age=86_400)
        yield stand_in


@pytest.fixture(params=["file", "hdfs"])
def place(request, tmp_path):
    """The base's URI, and a function that writes the state file and gives its URI."""
    if request.param == "file":

        def write_locally(text):
            (tmp_path / "state").write_text(text)
            return f"file://{tmp_path}/state"

        return f"file://{tmp_path}/salesforce", write_locally

    hdfs = request.getfixturevalue("hdfs")
    folder = hdfs.uri + hdfs.scratch()

    def write_to_hdfs(text):
        hdfs.write(f"{folder}/state", text.encode())
        return f"{folder}/state"

    return f"{folder}/salesforce", write_to_hdfs


def versions(rows):
    return Counter(tuple(sorted(row.items())) for row in rows)


def current(org, ids=None):
    return [row for row in true_rows(org, NAME, TEXT) if ids is None or row["Id"] in ids]


def test_adopt_update_compact_and_undo(howdah, org, place):
    base, write_state = place
    dataset, schema = f"{base}/{NAME.lower()}", kite.old_schemas(DEMO_WSDL)[NAME]

    # The old tool's init and one update, which misses a row that commits late.
    written = current(org)
    kite.write(dataset, schema, written)
    org("advance", seconds=3600)
    edited = current(org, org("edit", NAME, count=10))
    missed = org("generate", NAME, count=1)
    kite.write(dataset, schema, edited)
    written += edited
    org("advance", seconds=3600)
    state = write_state(f"Lead,2026-01-01T00:00:00Z\n{NAME},2026-05-01T04:00:00.412+02:00")
    places = ["-b", base, "-s", state]

    def update():
        org("advance", seconds=600)
        howdah("salesforce", "update", *places, *org.password_login, "-w", DEMO_WSDL, NAME)

    # Months later: past the reach of the old tool, and of the delete log.
    org("advance", seconds=600)
    deleted = org("delete", NAME, count=3)
    changed = org("edit", NAME, count=5) + org("generate", NAME, count=2)
    org("advance", seconds=100 * 86_400)
    update()
    written += current(org, missed + changed)
    assert versions(kite.read(dataset)) == versions(written)
    assert sorted({row["Id"] for row in kite.read(f"{dataset}_history")}) == deleted

    # Nothing unchanged is appended again.
    written += current(org, org("edit", NAME, count=1))
    update()
    update()
    assert versions(kite.read(dataset)) == versions(written)

    howdah("salesforce", "compact", *places, NAME)
    mirror = kite.read(dataset)
    assert_same(by_id(mirror), current(org))
    history = [
        {field: row[field] for field in mirror[0]} for row in kite.read(f"{dataset}_history")
    ]
    assert set(versions(written)) <= set(versions(mirror + history))

    howdah("runs", "undo", dataset)
    assert versions(kite.read(dataset)) == versions(written)

    howdah("salesforce", "compact", *places, NAME)
    org("edit", NAME, count=5)
    org("delete", NAME, count=1)
    update()
    assert_same(by_id(kite.read(dataset)), current(org))


def test_kite_reads_and_extends_a_dataset_that_howdah_made(howdah, org, place):
    base, write_state = place
    dataset = f"{base}/{NAME.lower()}"
    places = ["-b", base, "-s", write_state("")]
    arguments = [*places, *org.password_login, NAME]
    howdah("salesforce", "init", "-w", DEMO_WSDL, *arguments)
    assert_same(by_id(kite.read(dataset)), current(org))

    # The old tool runs once more by mistake. On a local disk it leaves checksum files, which
    # would stop Kite if they outlived the schema that they describe.
    org("advance", seconds=600)
    kite.write(dataset, kite.old_schemas(DEMO_WSDL)[NAME], current(org, org("edit", NAME, count=3)))
    assert len(kite.read(dataset)) == 63

    org("add_field", NAME, field="Partner__c", type="string", fill=True)
    org("advance", seconds=600)
    assert "compact" in howdah("salesforce", "update", *arguments, code=3).stderr
    howdah("salesforce", "compact", *places, NAME)
    howdah("salesforce", "update", *arguments)
    assert_same(by_id(kite.read(dataset)), current(org))
