"""simple-salesforce, a client that we did not write, against the Salesforce stand-in."""

import csv
import io
import json
from datetime import UTC, datetime, timedelta

import pytest
from simple_salesforce import Salesforce, exceptions, format_soql

from interop.datasets import by_id
from interop.salesforce import CLIENT_ID, CLIENT_SECRET, JWT_KEY, PASSWORD, USERNAME, StandIn

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
OAUTH_APP = {"consumer_key": CLIENT_ID, "consumer_secret": CLIENT_SECRET}
LOGINS = {
    "soap": {"username": USERNAME, "password": PASSWORD[:4], "security_token": PASSWORD[4:]},
    "password grant": {"username": USERNAME, "password": PASSWORD, **OAUTH_APP},
    "client credentials": {"domain": "example.my", **OAUTH_APP},
    "jwt": {"username": USERNAME, "consumer_key": CLIENT_ID, "privatekey_file": str(JWT_KEY)},
}


@pytest.fixture
def org(howdah_sim):
    with StandIn.start(howdah_sim.path) as stand_in:
        stand_in("set_time", seconds=int(NOON.timestamp()))
        stand_in("settings", set={"rest_page_rows": 40, "bulk_chunk_rows": 40})
        stand_in("generate", "Shipment__c", count=100, age=86_400)
        yield stand_in


def connect(org, **login):
    session = org.session()
    # Bulk replies name no charset, and requests would take them for Latin-1.
    session.hooks["response"].append(lambda reply, **_: setattr(reply, "encoding", "utf-8"))
    return Salesforce(session=session, **(login or LOGINS["soap"]))


@pytest.mark.parametrize("method", LOGINS)
def test_login(org, method):
    client = connect(org, **LOGINS[method])
    assert client.query("SELECT COUNT() FROM Shipment__c")["totalSize"] == 100
    assert client.api_usage["api-usage"].used == 1


def test_errors_are_the_ones_that_the_client_knows(org):
    with pytest.raises(exceptions.SalesforceAuthenticationFailed, match="INVALID_LOGIN"):
        connect(org, **{**LOGINS["soap"], "password": "wrong"})
    client = connect(org)
    with pytest.raises(exceptions.SalesforceMalformedRequest, match="INVALID_FIELD"):
        client.query("SELECT Nope FROM Account")
    with pytest.raises(exceptions.SalesforceResourceNotFound):
        client.Nope.describe()
    org("fail", route="limits", effect="quota")
    with pytest.raises(exceptions.SalesforceRefusedRequest, match="REQUEST_LIMIT_EXCEEDED"):
        client.limits()


def test_the_client_renews_an_expired_session(org):
    client = connect(org)
    org("expire_sessions")
    assert "DailyApiRequests" in client.limits()
    assert [each["status"] for each in org("requests")] == [200, 401, 200, 200]


def test_describe(org):
    client = connect(org)
    assert [each["name"] for each in client.describe()["sobjects"]] == org("objects")
    fields = {each["name"]: each for each in client.Shipment__c.describe()["fields"]}
    assert {name: each["type"] for name, each in fields.items()} == org("fields", "Shipment__c")
    assert fields["DaysInTransit__c"]["calculated"]
    assert fields["Depot__Latitude__s"]["compoundFieldName"] == "Depot__c"


def test_query_follows_pages_and_gives_typed_values(org):
    soql = "SELECT Id, Name, Cost__c, Bytes__c, DeliveredAt__c FROM Shipment__c"
    records = by_id(connect(org).query_all(soql)["records"])
    for record, row in zip(records, org("rows", "Shipment__c"), strict=True):
        assert (record["Id"], record["Name"]) == (row["Id"], row["Name"])
        assert record["Cost__c"] == (row["Cost__c"] and float(row["Cost__c"]))
        assert record["Bytes__c"] == (row["Bytes__c"] and int(row["Bytes__c"]))
        delivered = row["DeliveredAt__c"]
        assert record["DeliveredAt__c"] == (delivered and delivered.replace("Z", "+0000"))


def test_literals_that_the_client_formats(org):
    name = 'O\'Brien \\ "quoted"\n+ & ã'
    wanted = org("insert", "Shipment__c", values={"Name": name})
    soql = "SELECT Id FROM Shipment__c WHERE Name IN {} AND CreatedDate >= {}"
    records = connect(org).query(format_soql(soql, [name], NOON))["records"]
    assert [each["Id"] for each in records] == [wanted]


def test_query_all_finds_the_recycle_bin(org):
    deleted = org("delete", "Shipment__c", count=3)
    client = connect(org)
    soql = "SELECT Id FROM Shipment__c WHERE IsDeleted = true ORDER BY Id"
    assert client.query(soql)["records"] == []
    assert [each["Id"] for each in client.query(soql, include_deleted=True)["records"]] == deleted


def test_bulk2_gives_every_value(org):
    rows = org("rows", "Shipment__c")
    soql = f"SELECT {', '.join(rows[0])} FROM Shipment__c"
    pages = list(connect(org).bulk2.Shipment__c.query(soql, max_records=30, wait=0))
    read = [row for page in pages for row in csv.DictReader(io.StringIO(page, newline=""))]
    assert len(pages) == 4
    # The client strips NULs, and CSV has no null.
    assert by_id(read) == [
        {name: (text or "").replace("\0", "") for name, text in row.items()} for row in rows
    ]


def test_updated_and_deleted(org):
    deleted = org("delete", "Shipment__c", count=2)
    edited = org("edit", "Shipment__c", count=5)
    org("advance", seconds=150)
    shipments = connect(org).Shipment__c
    window = (NOON, NOON + timedelta(hours=1))
    covered = "2026-03-01T12:02:00.000+0000"
    assert shipments.updated(*window) == {"ids": edited, "latestDateCovered": covered}
    assert [each["id"] for each in shipments.deleted(*window)["deletedRecords"]] == deleted


def test_a_real_describe_is_served_back(howdah_sim, corpus):
    path = corpus / "salesforce/describe-account-person.json"
    with StandIn.start(howdah_sim.path, "--describe", path) as org:
        served = connect(org).Account.describe()["fields"]
    assert served == json.loads(path.read_text())["fields"]
