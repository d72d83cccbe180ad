"""`howdah agent` against Flume: 500-byte events over Avro RPC, through a channel, to a null sink.

Each client sends one batch at a time and waits for its acknowledgement, as Flume's does. The
frames are made in advance, so that the cores are left to the agent. The parts `bigquery` and
`backlog` time howdah alone, into the stand-in for BigQuery.
"""

import json
import os
import random
import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

from bench import measure
from bench.harness import Bench
from interop import avro_rpc
from interop.bigquery import StandIn, table_id
from interop.flume import Agent, Flume, flume_agent, howdah_agent
from interop.server import LOOPBACK, free_ports, listening

BODY_BYTES = 500
LOADS = [(batch, clients) for batch in (100, 1000) for clients in (1, 8)]
COLUMNS = "at:TIMESTAMP,user:INTEGER,price:FLOAT,is_new:BOOLEAN,page:STRING,note:STRING"


def make_frames(seed: int, batch: int, as_json: bool = False) -> list[bytes]:
    generator = random.Random(seed)

    def event() -> bytes:
        text = generator.randbytes(BODY_BYTES // 2).hex()
        if as_json:
            row = {
                "at": 1_800_000_000_000 + generator.getrandbits(30),
                "user": generator.getrandbits(40),
                "price": round(generator.random() * 100, 2),
                "is_new": generator.random() < 0.5,
                "page": f"/{text[:30]}",
            }
            padding = BODY_BYTES - len(json.dumps(row | {"note": ""}))
            text = json.dumps(row | {"note": text[-padding:]})
        return avro_rpc.event({"id": f"{generator.getrandbits(64):016x}"}, text.encode())

    return [avro_rpc.batch([event() for _ in range(batch)]) for _ in range(4)]


def send(port: int, frames: Sequence[bytes], seconds: float, most: float = float("inf")) -> int:
    """Sends batches on one connection for that long, and returns how many were acknowledged."""
    with avro_rpc.connect(port) as append:
        sent, deadline, turns = 0, time.perf_counter() + seconds, cycle(frames)
        while time.perf_counter() < deadline and sent < most:
            sent += append(next(turns))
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


@contextmanager
def counting_stand_in(bench: Bench) -> Iterator[StandIn]:
    """It checks every row, and keeps only their count."""
    with StandIn.start(bench.build("howdah-sim")) as stand_in:
        stand_in("count_only")
        stand_in.create("events", COLUMNS)
        yield stand_in


def stream(agent: Agent, stand_in: StandIn, frames: Sequence[bytes], batches: int) -> list[float]:
    """Events per second, per CPU-second of the agent, and per CPU-second of the stand-in."""

    def stored() -> int:
        return int(stand_in("count", table=table_id("events")))

    pids = [agent.server.process.pid, stand_in.pid]
    before, cpu, started = stored(), list(map(measure.cpu_seconds, pids)), time.perf_counter()
    sent = 1000 * send(agent.port("r"), frames, 3600, batches)
    agent.server.wait_until(lambda: agent.counter("CHANNEL.c", "ChannelSize") == 0)
    times = [time.perf_counter() - started]
    times += [measure.cpu_seconds(pid) - start for pid, start in zip(pids, cpu, strict=True)]
    if stored() - before != sent:
        raise RuntimeError(f"{sent} events were acknowledged, and {stored() - before} stored")
    return [sent / seconds for seconds in times]


def report_bigquery(bench: Bench) -> None:
    """One client, batches of 1,000 JSON bodies, a file channel, and the sink's defaults."""
    frames = make_frames(bench.seed, 1000, as_json=True)
    print("\n| Transport | Per second | Per CPU-second | The stand-in's, per CPU-second | Memory |")
    print("|---|---:|---:|---:|---:|")
    for transport in ("grpc", "insertAll"):
        folder = bench.folder / transport
        with counting_stand_in(bench) as stand_in:
            keys = components("file", folder, 0)
            keys["k"] = stand_in.sink("events", channel="c", rowFactory="json", transport=transport)
            with howdah_agent(bench.build("howdah"), keys, folder) as agent:
                runs = [
                    stream(agent, stand_in, frames, bench.scaled(1000))
                    for _ in range(bench.options.runs)
                ]
                cells = [
                    f"{round(statistics.median(it), -3):,.0f}" for it in zip(*runs, strict=True)
                ]
                print(f"| {transport} | {' | '.join(cells)} | {peak_memory(agent) / 1e6:.0f} MB |")


def report_backlog(bench: Bench) -> None:
    """Fills a file channel while BigQuery is down, kills the agent, and drains it over gRPC."""
    folder, batches = bench.folder / "backlog", 8 * bench.scaled(1250)
    frames, howdah = make_frames(bench.seed, 1000, as_json=True), bench.build("howdah")
    with counting_stand_in(bench) as stand_in:
        keys = components("file", folder, 0)
        keys["c"] = {**keys["c"], "capacity": 1000 * batches}
        keys["k"] = stand_in.sink("events", channel="c", rowFactory="json")
        stand_in("fail", route="any", effect="unavailable")
        with howdah_agent(howdah, keys, folder) as agent, ThreadPoolExecutor(8) as pool:
            ports = [agent.port("r")] * 8
            sent = 1000 * sum(pool.map(lambda it: send(it, frames, 3600, batches // 8), ports))
            filling = peak_memory(agent)
        stand_in("clear_faults")
        started = time.perf_counter()
        with howdah_agent(howdah, keys, folder) as agent:
            agent.server.wait_until(lambda: agent.counter("CHANNEL.c", "ChannelSize") == 0)
            draining, seconds = peak_memory(agent), time.perf_counter() - started
        if stand_in("count", table=table_id("events")) != sent:
            raise RuntimeError("the stand-in does not have each event once")
    print(
        f"\nA backlog of {sent * BODY_BYTES / 1e9:.1f} GB: {filling / 1e6:.0f} MB of memory to "
        f"fill it; after a kill, {draining / 1e6:.0f} MB and {seconds:.1f} s to drain it"
    )


def main() -> None:
    parser = Bench.parser(__doc__)
    parts = ["file", "memory", "bigquery", "backlog"]
    parser.add_argument("--part", action="append", choices=parts, help="default: all")
    with Bench(parser.parse_args()) as bench:
        only = [each.lower() for each in bench.options.only or [""]]
        names = [name for name in ("howdah", "Flume") if any(it in name.lower() for it in only)]
        report_sync_time(bench.folder)
        for part in bench.options.part or parts:
            if part == "backlog":
                report_backlog(bench)
            elif part == "bigquery":
                report_bigquery(bench)
            else:
                compare(bench, part, names)


if __name__ == "__main__":
    main()
