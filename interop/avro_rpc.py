"""A client of Flume's Avro RPC that costs next to nothing, for heavy loads."""

import hashlib
import json
import socket
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from interop.server import LOOPBACK

JAVA_BUFFER_BYTES = 8192

_EVENT = {
    "type": "record",
    "name": "AvroFlumeEvent",
    "fields": [
        {"name": "headers", "type": {"type": "map", "values": "string"}},
        {"name": "body", "type": "bytes"},
    ],
}
_EVENTS = {"name": "events", "type": {"type": "array", "items": "AvroFlumeEvent"}}
_PROTOCOL = {
    "protocol": "AvroSourceProtocol",
    "namespace": "org.apache.flume.source.avro",
    "types": [{"type": "enum", "name": "Status", "symbols": ["OK", "FAILED", "UNKNOWN"]}, _EVENT],
    "messages": {"appendBatch": {"request": [_EVENTS], "response": "Status"}},
}


def _long(value: int) -> bytes:
    value <<= 1
    out = b""
    while value >= 0x80:
        out, value = out + bytes([value & 0x7F | 0x80]), value >> 7
    return out + bytes([value])


def _sized(data: bytes) -> bytes:
    return _long(len(data)) + data


def _frame(payload: bytes) -> bytes:
    parts = [payload[i : i + JAVA_BUFFER_BYTES] for i in range(0, len(payload), JAVA_BUFFER_BYTES)]
    buffers = (struct.pack(">i", len(part)) + part for part in parts)
    return struct.pack(">ii", 0, len(parts)) + b"".join(buffers)


def _call(events: Sequence[bytes]) -> bytes:
    blocks = _long(len(events)) + b"".join(events) if events else b""
    return b"\0" + _sized(b"appendBatch") + blocks + b"\0"


def event(headers: Mapping[str, str], body: bytes = b"") -> bytes:
    pairs = b"".join(_sized(text.encode()) for pair in headers.items() for text in pair)
    return (_long(len(headers)) + pairs if headers else b"") + b"\0" + _sized(body)


def batch(events: Sequence[bytes]) -> bytes:
    """The frame that appends these events."""
    return _frame(_call(events))


@contextmanager
def connect(port: int) -> Iterator[Callable[[bytes], bool]]:
    """Gives a function that sends a batch, and says whether it was acknowledged."""
    text = json.dumps(_PROTOCOL).encode()
    digest = hashlib.md5(text, usedforsecurity=False).digest()
    with socket.create_connection((LOOPBACK, port)) as stream, stream.makefile("rb") as replies:
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

        def read(size: int) -> bytes:
            if len(data := replies.read(size)) < size:
                raise ConnectionError("the agent closed the connection")
            return data

        def append(frame: bytes) -> bool:
            stream.sendall(frame)
            _, count = struct.unpack(">ii", read(8))
            parts = [read(int.from_bytes(read(4))) for _ in range(count)]
            return b"".join(parts).endswith(b"\0\0\0")

        if not append(_frame(digest + b"\2" + _sized(text) + digest + b"\0" + _call([]))):
            raise RuntimeError("the handshake failed")
        yield append
