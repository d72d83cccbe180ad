"""The Salesforce stand-in, run as a program and driven through its control API."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter

from interop.server import running, scratch_folder
from interop.workspace import ROOT

DEMO_WSDL = ROOT / "examples/salesforce/enterprise.wsdl"
JWT_KEY = ROOT / "crates/howdah-sim/keys/test-only-private.pem"
USERNAME = "ada@example.com"
PASSWORD = "sim-password"
CLIENT_ID = "sim-client"
CLIENT_SECRET = "sim-secret"


class StandIn:
    def __init__(self, url: str, pid: int) -> None:
        self.url = url
        self.pid = pid
        #: howdah's flags for the old tool's login, and for client credentials.
        self.password_login = ["-a", url, "-u", USERNAME, "-p", PASSWORD]
        self.login = ["-a", url, "--client-id", CLIENT_ID, "--client-secret", CLIENT_SECRET]

    @classmethod
    @contextmanager
    def start(cls, program: Path, *options: object) -> Iterator[Self]:
        """Runs `howdah-sim salesforce serve OPTIONS`."""
        argv = [str(each) for each in (program, "salesforce", "serve", *options)]
        with (
            scratch_folder("sim") as folder,
            running("howdah-sim", argv, folder, piped=True) as server,
        ):
            assert server.process.stdout is not None
            url = server.process.stdout.readline().decode().strip()
            if not url:
                raise server.failure("exited")
            yield cls(url, server.process.pid)

    def __call__(self, op: str, name: str | None = None, **arguments: Any) -> Any:
        """Sends a control command, about the object `name` if it takes one."""
        command = {"op": op, **({"object": name} if name else {}), **arguments}
        with self.session() as session:
            reply = session.post(f"{self.url}/sim", json=command)
        if not reply.ok:
            raise RuntimeError(f"{command}: {reply.text}")
        return reply.json()

    def session(self) -> requests.Session:
        """A session whose every request comes here, for clients that insist on https."""
        session = requests.Session()
        session.trust_env = False
        for scheme in ("http://", "https://"):
            session.mount(scheme, _Redirect(self.url))
        return session


class _Redirect(HTTPAdapter):
    def __init__(self, url: str) -> None:
        super().__init__()
        self._target = urlsplit(url)

    def send(self, request: Any, *args: Any, **kwargs: Any) -> requests.Response:
        parts = urlsplit(request.url)
        request.url = parts._replace(scheme="http", netloc=self._target.netloc).geturl()
        return super().send(request, *args, **kwargs)
