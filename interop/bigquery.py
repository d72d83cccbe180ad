"""BigQuery's two stand-ins, howdah-sim and the independent bqemulator, and Google's client."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import requests
from google.auth.credentials import AnonymousCredentials, Credentials
from google.auth.transport.requests import AuthorizedSession, Request
from google.cloud import bigquery
from google.oauth2 import service_account

from interop import cache
from interop.server import LOOPBACK, free_ports, listening, running, scratch_folder
from interop.workspace import clean_environment

PROJECT = "test-project"
DATASET = "lake"
SCOPE = "https://www.googleapis.com/auth/bigquery"

# The emulator needs numpy without saying so, and pip finds no matching pair of the last two.
_EMULATOR = [
    "bqemulator==1.4.0",
    "numpy==2.3.5",
    "duckdb==2.0.1",
    "opentelemetry-instrumentation-fastapi==0.67b1",
    "opentelemetry-instrumentation-grpc==0.67b1",
]
# As it comes, it downloads DuckDB's spatial extension at each start.
_WITHOUT_DOWNLOADS = """
from bqemulator.cli import main
from bqemulator.storage.engine import DuckDBEngine

def load_nothing(engine):
    engine._connection.execute("SET autoinstall_known_extensions=false")

DuckDBEngine._load_spatial = load_nothing
main()
"""


def table_id(name: str) -> str:
    return f"{PROJECT}.{DATASET}.{name}"


def _direct(session: requests.Session) -> requests.Session:
    session.trust_env = False
    return session


@dataclass(frozen=True)
class BigQuery:
    """A server that has the dataset `DATASET`. Tables are named without it."""

    url: str
    grpc_url: str
    client: bigquery.Client

    @staticmethod
    def connect(url: str, credentials: Credentials) -> bigquery.Client:
        login = Request(_direct(requests.Session()))
        session = _direct(AuthorizedSession(credentials, auth_request=login))  # type: ignore[no-untyped-call]
        options = {"api_endpoint": url}
        client = bigquery.Client(PROJECT, credentials, session, client_options=options)
        client.create_dataset(DATASET)
        return client

    def create(self, name: str, columns: str) -> None:
        """`columns` is `name:TYPE[:MODE],…`."""
        schema = [bigquery.SchemaField(*column.split(":", 2)) for column in columns.split(",")]  # type: ignore[arg-type]
        self.client.create_table(bigquery.Table(table_id(name), schema))

    def rows(self, name: str) -> list[dict[str, Any]]:
        """As Google's client reads them."""
        return [dict(row) for row in self.client.list_rows(table_id(name))]

    def sink(self, table: str, **keys: object) -> dict[str, object]:
        """The keys of an agent's sink for this server."""
        place = {"projectId": PROJECT, "datasetId": DATASET, "tableId": table}
        server = {"endpoint": self.url, "grpcEndpoint": self.grpc_url}
        return {"type": "bigquery", **place, **server, **keys}


@dataclass(frozen=True)
class StandIn(BigQuery):
    key_file: Path
    pid: int

    @classmethod
    @contextmanager
    def start(cls, program: Path) -> Iterator[Self]:
        """Runs `howdah-sim bigquery serve`, which then requires a login with `key_file`."""
        with scratch_folder("bigquery") as folder:
            key_file = folder / "key.json"
            argv: cache.Argv = [program, "bigquery", "serve", "--key-file", key_file]
            with running("howdah-sim", argv, folder, piped=True) as server:
                assert server.process.stdout is not None
                if not (url := server.process.stdout.readline().decode().strip()):
                    raise server.failure("exited")
                key = json.loads(key_file.read_text())
                login = service_account.Credentials.from_service_account_info(key, scopes=[SCOPE])  # type: ignore[no-untyped-call]
                yield cls(url, url, cls.connect(url, login), key_file, server.process.pid)

    def sink(self, table: str, **keys: object) -> dict[str, object]:
        return super().sink(table, **{"credentialsFile": self.key_file, **keys})

    def __call__(self, op: str, **arguments: Any) -> Any:
        """Sends a control command."""
        with _direct(requests.Session()) as session:
            reply = session.post(f"{self.url}/sim", json={"op": op, **arguments})
        if not reply.ok:
            raise RuntimeError(f"{op}: {reply.text}")
        return reply.json()


@contextmanager
def emulator() -> Iterator[BigQuery]:
    """bqemulator, in a virtualenv of its own. It takes no login."""

    def install(folder: Path) -> None:
        cache.run([sys.executable, "-m", "venv", folder])
        cache.run([folder / "bin/python", "-m", "pip", "install", *_EMULATOR])

    python = (
        cache.installed("bqemulator", sys.version + " ".join(_EMULATOR), install) / "bin/python"
    )
    rest, grpc = free_ports(2)
    argv = [str(python), "-c", _WITHOUT_DOWNLOADS, "start", "--ephemeral"]
    argv += ["--rest-host", LOOPBACK, "--rest-port", str(rest)]
    argv += ["--grpc-host", LOOPBACK, "--grpc-port", str(grpc)]
    environment = clean_environment({"BQEMU_ENABLE_FORMAT_EXTENSIONS": "false"})
    with (
        scratch_folder("bqemulator") as folder,
        running("bqemulator", argv, folder, environment) as server,
    ):
        server.wait_until(lambda: listening(rest) and listening(grpc))
        url = f"http://{LOOPBACK}:{rest}"
        client = BigQuery.connect(url, AnonymousCredentials())  # type: ignore[no-untyped-call]
        yield BigQuery(url, f"http://{LOOPBACK}:{grpc}", client)
