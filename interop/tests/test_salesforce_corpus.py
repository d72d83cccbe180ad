"""Every object of real orgs' WSDLs and describes, imported and read back by fastavro."""

import json

import fastavro
import pytest

from interop import kite
from interop.datasets import LOGICAL, TEXT, assert_same, read_dataset, true_rows
from interop.salesforce import DEMO_WSDL, StandIn
from interop.server import files_under

WSDLS = ["enterprise-v27.wsdl", "enterprise-v38-custom.wsdl"]
DESCRIBES = {"Account": "describe-account-person.json", "Event": "describe-event.json"}


def import_and_check(howdah, org, base, names, readers, *flags):
    places = ["-b", base, "-s", base / "state"]
    howdah("salesforce", "init", *places, *org.login, *flags, *names)
    schemas = {}
    for name in names:
        files = files_under(base / name.lower())
        expected = true_rows(org, name, readers)
        assert expected
        assert_same(read_dataset(files), expected, name)
        schemas[name] = json.loads(files[".metadata/schema.avsc"])
    return schemas


def check_wsdl(howdah, howdah_sim, wsdl, base):
    old = kite.old_schemas(wsdl)
    # The shape of a query's result, with no rows of its own.
    old.pop("AggregateResult", None)
    with StandIn.start(howdah_sim.path, "--wsdl", wsdl, "--rows", 8) as org:
        assert import_and_check(howdah, org, base / "text", old, TEXT, "-w", wsdl) == old
        # Only a WSDL names lists of Ids such as ToIds, so an import from the describe has none.
        for name in old:
            for field, kind in org("fields", name).items():
                if kind == "json" and field.endswith("Ids"):
                    org("remove_field", name, field=field)
        import_and_check(howdah, org, base / "logical", old, LOGICAL)


def test_every_object_of_the_demo_wsdl(howdah, howdah_sim, tmp_path):
    check_wsdl(howdah, howdah_sim, DEMO_WSDL, tmp_path)


@pytest.mark.parametrize("file", WSDLS)
def test_every_object_of_a_real_wsdl(howdah, howdah_sim, corpus, tmp_path, file):
    check_wsdl(howdah, howdah_sim, corpus / "salesforce" / file, tmp_path)


@pytest.mark.parametrize("name", DESCRIBES)
@pytest.mark.parametrize(("types", "readers"), [("text", TEXT), ("logical", LOGICAL)])
def test_a_real_describe(howdah, howdah_sim, corpus, tmp_path, name, types, readers):
    describe = corpus / "salesforce" / DESCRIBES[name]
    with StandIn.start(howdah_sim.path, "--describe", describe, "--rows", 50) as org:
        schemas = import_and_check(howdah, org, tmp_path, [name], readers, "--types", types)
        printed = howdah("salesforce", "schema", *org.login, "--types", types, name).stdout
    assert json.loads(printed) == schemas[name]
    fastavro.parse_schema(schemas[name])


def test_a_read_large_enough_for_bulk(howdah, howdah_sim, tmp_path):
    with StandIn.start(howdah_sim.path) as org:
        org("settings", set={"bulk_chunk_rows": 3000})
        org("generate", "Shipment__c", count=21_000, age=86_400)
        import_and_check(howdah, org, tmp_path, ["Shipment__c"], LOGICAL)
        assert sum(each["route"] == "bulk_results" for each in org("requests")) == 7
