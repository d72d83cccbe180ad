"""Azure Blob Storage as Microsoft's own emulator, Azurite, serves it."""

import base64
import hmac
import http.client
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from email.utils import formatdate
from pathlib import Path
from typing import Self

from interop import cache
from interop.server import LOOPBACK, free_ports, listening, running, scratch_folder

PACKAGE = "azurite@3.35.0"
ACCOUNT = "howdah"
CONTAINER = "lake"
KEY = base64.b64encode(b"a key that only this emulator knows").decode()


def _program() -> Path:
    def install(folder: Path) -> None:
        npm = cache.require("npm", f"install Node.js, so that it can fetch and run {PACKAGE}")
        flags = ["--ignore-scripts", "--no-audit", "--no-fund"]
        cache.run([npm, "install", "--prefix", folder, *flags, PACKAGE])

    return cache.installed("azurite", PACKAGE, install) / "node_modules/.bin/azurite-blob"


class Azure:
    """A running emulator with one container."""

    def __init__(self, port: int) -> None:
        self._port = port
        self.uri = f"abfs://{CONTAINER}@{ACCOUNT}.dfs.core.windows.net"
        self.env = {
            "AZURE_STORAGE_ENDPOINT": f"http://{LOOPBACK}:{port}/{ACCOUNT}",
            "AZURE_STORAGE_ACCOUNT_NAME": ACCOUNT,
            "AZURE_STORAGE_ACCOUNT_KEY": KEY,
            "AZURE_ALLOW_HTTP": "true",
        }

    @classmethod
    @contextmanager
    def start(cls) -> Iterator[Self]:
        (port,) = free_ports(1)
        argv: list[str | Path] = [
            _program(),
            f"--blobHost={LOOPBACK}",
            f"--blobPort={port}",
            "--inMemoryPersistence",
            "--disableTelemetry",
            "--silent",
        ]
        env = {"PATH": os.environ["PATH"], "AZURITE_ACCOUNTS": f"{ACCOUNT}:{KEY}"}
        with scratch_folder("azure") as folder, running("Azurite", argv, folder, env) as server:
            server.wait_until(lambda: listening(port))
            azure = cls(port)
            if (status := azure._make_container()) != http.HTTPStatus.CREATED:
                raise server.failure(f"answered {status} when asked for a container")
            yield azure

    def _make_container(self) -> int:
        """Sends one request with a Shared Key signature, which saves installing an SDK."""
        path = f"/{ACCOUNT}/{CONTAINER}"
        headers = {"x-ms-date": formatdate(usegmt=True), "x-ms-version": "2023-11-03"}
        unused_standard_headers = [""] * 11
        lines = [
            "PUT",
            *unused_standard_headers,
            *(f"{name}:{value}" for name, value in headers.items()),
            f"/{ACCOUNT}{path}",
            "restype:container",
        ]
        signature = hmac.digest(base64.b64decode(KEY), "\n".join(lines).encode(), "sha256")
        headers["Authorization"] = f"SharedKey {ACCOUNT}:{base64.b64encode(signature).decode()}"
        with closing(http.client.HTTPConnection(LOOPBACK, self._port, timeout=60)) as connection:
            connection.request("PUT", f"{path}?restype=container", headers=headers)
            return connection.getresponse().status
