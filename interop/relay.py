"""A TCP relay in front of a test server, to see what crosses the wire or to lose an answer."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self

from interop.server import LOOPBACK


class Relay:
    def __init__(self, listener: socket.socket, target_port: int) -> None:
        self.address = f"{LOOPBACK}:{listener.getsockname()[1]}"
        self.sent = bytearray()
        self.lost = 0
        self._listener = listener
        self._target_port = target_port
        self._clients: list[socket.socket] = []
        self._marker: bytes | None = None
        self._every = 1
        self._seen = 0

    @classmethod
    @contextmanager
    def start(cls, target: str) -> Iterator[Self]:
        """`target` ends in the port of a server on loopback."""
        with socket.create_server((LOOPBACK, 0)) as listener:
            relay = cls(listener, int(target.rpartition(":")[2]))
            threading.Thread(target=relay._accept, daemon=True).start()
            try:
                yield relay
            finally:
                listener.shutdown(socket.SHUT_RDWR)

    def lose_answers(self, marker: bytes, every: int) -> None:
        """Hangs up instead of answering the first request with `marker`, and one in `every` on."""
        self._marker, self._every, self._seen = marker, every, 0

    def hang_up(self) -> None:
        """Ends every connection so far."""
        while self._clients:
            with suppress(OSError):
                self._clients.pop().shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self._clients.append(client)
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        doomed = threading.Event()

        def pass_answers() -> None:
            with suppress(OSError):
                while (data := server.recv(1 << 16)) and not doomed.is_set():
                    client.sendall(data)
                client.shutdown(socket.SHUT_RDWR)

        with (
            suppress(OSError),
            client,
            socket.create_connection((LOOPBACK, self._target_port)) as server,
        ):
            threading.Thread(target=pass_answers, daemon=True).start()
            while data := client.recv(1 << 16):
                self.sent += data
                if self._marker and self._marker in data:
                    self._seen += 1
                    if (self._seen - 1) % self._every == 0:
                        self.lost += 1
                        doomed.set()
                server.sendall(data)
            server.shutdown(socket.SHUT_RDWR)
