"""TLS and an HTTP proxy, on loopback, in front of servers that speak neither."""

import select
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socketserver import BaseRequestHandler

from interop import cache
from interop.server import LOOPBACK


class Witness(ThreadingHTTPServer):
    #: What each request or connection was for.
    seen: list[str]


def self_signed(folder: Path, private_key: bytes | None = None) -> tuple[Path, Path]:
    """The files of a self-signed certificate for the loopback address, and of its key."""
    path, key = folder / "certificate.pem", folder / "key.pem"
    request = f"openssl req -x509 -subj /CN=test -addext subjectAltName=IP:{LOOPBACK}"
    request += " -addext basicConstraints=critical,CA:FALSE"
    request += " -key" if private_key else " -newkey rsa:2048 -nodes -keyout"
    key.write_bytes(private_key or b"")
    cache.run([*request.split(), key, "-out", path])
    return path, key


def _relay(near: socket.socket, port: int) -> None:
    with suppress(OSError), socket.create_connection((LOOPBACK, port)) as far:
        other = {far: near, near: far}
        while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
            other[ready].sendall(data)


class Proxy(BaseHTTPRequestHandler):
    """Tunnels to a port on loopback."""

    server: Witness

    def do_CONNECT(self) -> None:
        self.server.seen.append(self.path)
        self.send_response(200)
        self.end_headers()
        _relay(self.connection, int(self.path.split(":")[1]))


@contextmanager
def serving(
    handler: type[BaseRequestHandler], tls: ssl.SSLContext | None = None
) -> Iterator[Witness]:
    with Witness((LOOPBACK, 0), handler) as server:
        server.seen = []
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def terminating(tls: ssl.SSLContext, url: str) -> AbstractContextManager[Witness]:
    """Serves the plain server at `url` over TLS."""

    class Terminator(BaseRequestHandler):
        server: Witness

        def handle(self) -> None:
            self.server.seen.append(url)
            _relay(self.request, int(url.rpartition(":")[2]))

    return serving(Terminator, tls)
