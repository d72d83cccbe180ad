"""Sends numbered events to BigQuery's stand-in through an agent that is killed again and again.

The stand-in drops replies, and one of the two tables is missing for the first third of the run.
A batch without an acknowledgement is sent again under a new attempt number, so no pair of a number
and an attempt enters the channel twice. Each acknowledged pair must arrive, and none twice.
"""

import argparse
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from interop import avro_rpc, workspace
from interop.bigquery import StandIn, table_id
from interop.flume import howdah_agent
from interop.server import LOOPBACK, scratch_folder

BATCH = 100
CLIENTS = 4
TABLES = ["early", "early", "late"]
COLUMNS = "n:INTEGER:REQUIRED,attempt:INTEGER:REQUIRED"
#: An agent lives for up to this many seconds after it has started.
LIFETIME = 0.4


@dataclass(frozen=True)
class Outcome:
    acknowledged: int
    lost: int
    doubled: int
    misrouted: int
    #: How often the agent had to ask what had become of an append.
    settlements: int


class Client:
    """Sends its share of the batches in order, each until it is acknowledged."""

    def __init__(self, batches: range) -> None:
        self.batches = batches
        #: The attempt that was acknowledged, for each batch so far.
        self.acknowledged: list[int] = []
        self.attempts = 0

    def send(self, port: int, share: float, seconds: float) -> None:
        """Goes on to that share of its batches over about that time, or until the agent dies."""
        due = self.batches[len(self.acknowledged) : round(share * len(self.batches))]
        with suppress(ConnectionError), avro_rpc.connect(port) as append:
            for number in due:
                while not append(self._next_attempt(number)):
                    pass
                self.acknowledged.append(self.attempts)
                time.sleep(seconds / len(due))

    def _next_attempt(self, batch: int) -> bytes:
        self.attempts += 1
        headers = (
            {"n": str(n), "attempt": str(self.attempts), "table": TABLES[n % len(TABLES)]}
            for n in range(batch * BATCH, (batch + 1) * BATCH)
        )
        return avro_rpc.batch([avro_rpc.event(each) for each in headers])

    def pairs(self) -> set[tuple[int, int]]:
        done = zip(self.batches, self.acknowledged, strict=False)
        return {(batch * BATCH + n, attempt) for batch, attempt in done for n in range(BATCH)}


def run(howdah: Path, sim: Path, folder: Path, events: int, kills: int, seed: int) -> Outcome:
    chance = random.Random(seed)
    clients = [Client(range(first, events // BATCH, CLIENTS)) for first in range(CLIENTS)]
    with StandIn.start(sim) as stand_in, ThreadPoolExecutor(CLIENTS) as pool:
        stand_in.create("early", COLUMNS)
        stand_in("fail", route="append", effect="drop_reply", every=17)
        stand_in("fail", route="finalize", effect="drop_reply", every=5)
        components = {
            "r": {"type": "avro", "bind": LOOPBACK, "port": 0, "channels": "c"},
            "c": {"type": "file", "dataDirs": folder / "channel", "maxFileSize": 1 << 20},
            "k": stand_in.sink("%{table}", channel="c", batchSize=50, maxBackoffMs=100),
        }
        for life in range(kills + 1):
            if life == kills // 3:
                stand_in.create("late", COLUMNS)
            with howdah_agent(howdah, components, folder) as agent:
                port, share = agent.port("r"), (life + 1) / (kills + 1)
                sending = [pool.submit(each.send, port, share, LIFETIME) for each in clients]
                if life < kills:
                    time.sleep(chance.uniform(0, LIFETIME))
                else:
                    agent.server.wait_until(
                        lambda agent=agent, sending=sending: (  # type: ignore[misc]
                            all(each.done() for each in sending)
                            and agent.counter("CHANNEL.c", "ChannelSize") == 0
                        )
                    )
            for each in sending:
                each.result()
        rows = {name: stand_in("rows", table=table_id(name)) for name in set(TABLES)}
        settlements = stand_in("requests")["finalize"]
    arrived = Counter((row["n"], row["attempt"]) for each in rows.values() for row in each)
    acknowledged = set().union(*(client.pairs() for client in clients))
    return Outcome(
        acknowledged=len(acknowledged),
        lost=len(acknowledged - arrived.keys()),
        doubled=sum(count > 1 for count in arrived.values()),
        misrouted=sum(TABLES[it["n"] % len(TABLES)] != name for name in rows for it in rows[name]),
        settlements=settlements,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=random.randrange(2**31))
    options = parser.parse_args()
    howdah, sim = (workspace.build(name, release=True) for name in ("howdah", "howdah-sim"))
    with scratch_folder("crash") as folder:
        outcome = run(howdah, sim, folder, options.events, options.kills, options.seed)
    print(f"Seed {options.seed}, {options.kills} kills: {outcome}")
    raise SystemExit(outcome.lost + outcome.doubled + outcome.misrouted > 0)


if __name__ == "__main__":
    main()
