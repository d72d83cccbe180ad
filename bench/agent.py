"""`howdah agent` against Flume: 500-byte events over Avro RPC, through a channel, to a null sink.

Each client sends one batch at a time and waits for its acknowledgement, as Flume's does. The
frames are made in advance, so that the cores are left to the agent.
"""

import hashlib
import json
import os
import random
import socket
import statistics
import struct
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

from bench import measure
from bench.harness import Bench
from interop.flume import Agent, Flume, flume_agent, howdah_agent
from interop.server import LOOPBACK, free_ports, listening

BODY_BYTES = 500
JAVA_BUFFER_BYTES = 8192
LOADS = [(batch, clients) for batch in (100, 1000) for clients in (1, 8)]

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


def make_frames(seed: int, batch: int) -> list[bytes]:
    generator = random.Random(seed)

    def event() -> bytes:
        headers = _long(1) + _sized(b"id") + _sized(b"%016x" % generator.getrandbits(64)) + b"\0"
        return headers + _sized(generator.randbytes(BODY_BYTES // 2).hex().encode())

    return [_frame(_call([event() for _ in range(batch)])) for _ in range(4)]


def send(port: int, frames: Sequence[bytes], seconds: float, most: float = float("inf")) -> int:
    """Sends batches on one connection for that long, and returns how many were acknowledged."""
    text = json.dumps(_PROTOCOL).encode()
    digest = hashlib.md5(text, usedforsecurity=False).digest()
    with socket.create_connection((LOOPBACK, port)) as stream, stream.makefile("rb") as replies:
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

        def is_acknowledged(frame: bytes) -> bool:
            stream.sendall(frame)
            _, count = struct.unpack(">ii", replies.read(8))
            parts = [replies.read(int.from_bytes(replies.read(4))) for _ in range(count)]
            return b"".join(parts).endswith(b"\0\0\0")

        if not is_acknowledged(_frame(digest + b"\2" + _sized(text) + digest + b"\0" + _call([]))):
            raise RuntimeError("the handshake failed")
        sent, deadline, turns = 0, time.perf_counter() + seconds, cycle(frames)
        while time.perf_counter() < deadline and sent < most:
            sent += is_acknowledged(next(turns))
        return sent


@dataclass(frozen=True)
class Contender:
    agent: Agent | Flume
    port: int

    def delivered(self) -> int:
        return self.agent.counter("CHANNEL.c", "EventTakeSuccessCount")

    def run(self, seed: int, batch: int, clients: int, seconds: float) -> tuple[float, float]:
        """Events acknowledged per second, and events delivered per CPU-second of the agent."""
        frames, pid = make_frames(seed, batch), self.agent.server.process.pid
        before, cpu, started = self.delivered(), measure.cpu_seconds(pid), time.perf_counter()
        with ThreadPoolExecutor(clients) as pool:
            sent = batch * sum(pool.map(lambda _: send(self.port, frames, seconds), range(clients)))
        wall = time.perf_counter() - started
        self.agent.server.wait_until(lambda: self.delivered() - before >= sent)
        if self.delivered() - before != sent:
            raise RuntimeError("the sink got more events than were acknowledged")
        return sent / wall, sent / (measure.cpu_seconds(pid) - cpu)


def components(kind: str, folder: Path, port: int) -> dict[str, Mapping[str, object]]:
    channel: dict[str, object] = {"type": kind, "transactionCapacity": 10_000}
    if kind == "file":
        channel |= {"dataDirs": folder / "data", "checkpointDir": folder / "checkpoint"}
    else:
        channel |= {"capacity": 200_000}
    source = {"type": "avro", "bind": LOOPBACK, "port": port, "channels": "c"}
    sink = {"type": "null", "channel": "c", "batchSize": 1000, "logEveryNEvents": 1 << 30}
    return {"r": source, "c": channel, "k": sink}


@contextmanager
def contender(name: str, kind: str, bench: Bench) -> Iterator[Contender]:
    folder, [port] = bench.folder / f"{name}-{kind}", free_ports(1)
    keys = components(kind, folder, port)
    with (
        flume_agent(keys, folder, "-Xms1g", "-Xmx1g")
        if name == "Flume"
        else howdah_agent(bench.build("howdah"), keys, folder)
    ) as agent:
        agent.server.wait_until(lambda: listening(port))
        started = Contender(agent, port)
        started.run(bench.seed, 100, 8, 10 if name == "Flume" else 0.5)
        yield started


def compare(bench: Bench, kind: str, names: Sequence[str]) -> None:
    results: dict[tuple[str, int, int], list[float]] = {}
    for name in names:
        with contender(name, kind, bench) as running:
            for load in LOADS:
                seconds = 3 * bench.options.scale
                runs = [running.run(bench.seed, *load, seconds) for _ in range(bench.options.runs)]
                results[name, *load] = [statistics.median(it) for it in zip(*runs, strict=True)]
    print(f"\n{kind.title()} channel\n")
    columns = [*names, "Ratio"] if len(names) == 2 else names
    titles = [f"{name}, {unit}" for unit in ("per second", "per CPU-second") for name in columns]
    print("| Batch | Clients |", " | ".join(titles), "|\n" + "|---:" * (2 + len(titles)) + "|")
    for load in LOADS:
        cells = [str(number) for number in load]
        for figures in zip(*(results[name, *load] for name in names), strict=True):
            cells += [f"{round(figure, -3):,.0f}" for figure in figures]
            cells += [f"{figures[0] / figures[1]:.1f}x"] if len(names) == 2 else []
        print("|", " | ".join(cells), "|", flush=True)


def report_sync_time(folder: Path) -> None:
    for size in (4096, 100 * BODY_BYTES, 1000 * BODY_BYTES):
        times, data = [], os.urandom(size)
        with (folder / "sync").open("wb", buffering=0) as file:
            for _ in range(200):
                started = time.perf_counter()
                file.write(data)
                os.fdatasync(file.fileno())
                times.append(time.perf_counter() - started)
        print(f"Appending {size:,} bytes and syncing: {statistics.median(times) * 1000:.2f} ms")


def peak_memory(agent: Agent) -> int:
    status = Path(f"/proc/{agent.server.process.pid}/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def report_backlog(bench: Bench) -> None:
    """Fills a file channel that has no sink, then restarts the agent with one."""
    folder, [port] = bench.folder / "backlog", free_ports(1)
    keys, batches = components("file", folder, port), bench.scaled(10_000)
    keys["c"] = {**keys["c"], "capacity": 1000 * batches}
    frames, howdah = make_frames(bench.seed, 1000), bench.build("howdah")
    with howdah_agent(howdah, {"r": keys["r"], "c": keys["c"]}, folder) as agent:
        with ThreadPoolExecutor(8) as pool:
            sent = sum(pool.map(lambda _: send(port, frames, 3600, batches // 8), range(8)))
        filling = peak_memory(agent)
    started = time.perf_counter()
    with howdah_agent(howdah, keys, folder) as agent:
        agent.server.wait_until(lambda: Contender(agent, port).delivered() == 1000 * sent)
        draining = peak_memory(agent)
    print(
        f"\nA backlog of {sent * 1000 * BODY_BYTES / 1e9:.1f} GB: {filling / 1e6:.0f} MB of memory "
        f"to fill it; after a kill, {draining / 1e6:.0f} MB and "
        f"{time.perf_counter() - started:.1f} s to restart and drain it"
    )


def main() -> None:
    parser = Bench.parser(__doc__)
    parts = ["file", "memory", "backlog"]
    parser.add_argument("--part", action="append", choices=parts, help="default: all")
    with Bench(parser.parse_args()) as bench:
        only = [each.lower() for each in bench.options.only or [""]]
        names = [name for name in ("howdah", "Flume") if any(it in name.lower() for it in only)]
        report_sync_time(bench.folder)
        for part in bench.options.part or parts:
            if part == "backlog":
                report_backlog(bench)
            else:
                compare(bench, part, names)


if __name__ == "__main__":
    main()
