"""Runs howdah and its peers in turn, checks that their outputs agree, and prints a table."""

import argparse
import os
import pickle
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from bench import measure
from interop import workspace


@dataclass(frozen=True)
class Command:
    """A program, timed from its start to its exit. `argv` is given the output folder."""

    name: str
    argv: Callable[[Path], Sequence[object]]
    env: Mapping[str, str] = field(default_factory=dict)

    def launcher(self, output: Path, result: Path) -> list[str]:
        words = map(str, self.argv(output))
        return [sys.executable, "-I", "-S", measure.__file__, str(result), "command", *words]


@dataclass(frozen=True)
class Function:
    """A module-level function, called as `function(*args, output)` in a fresh process.

    Python's start-up and `imports` are not timed. If it is a generator, neither is what comes
    before its first `yield`, and a second `yield` ends the timing.
    """

    name: str
    function: Callable[..., object]
    args: tuple[object, ...] = ()
    imports: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)

    def launcher(self, output: Path, result: Path) -> list[str]:
        spec = sys.modules[self.function.__module__].__spec__
        if spec is None:
            sys.exit("run a benchmark as a module: scripts/python -m bench.NAME")
        job = result.with_suffix(".pickle")
        target = (spec.name, self.function.__name__, list(self.imports))
        job.write_bytes(pickle.dumps(target) + pickle.dumps((*self.args, output)))
        return [sys.executable, "-m", "bench.measure", str(result), "function", str(job)]


@dataclass(frozen=True)
class Result:
    """The figures of one run, or the medians of several. Times are seconds, sizes bytes."""

    wall: float
    cpu: float
    peak_memory: float
    output_size: float
    server_cpu: Mapping[str, float]

    @classmethod
    def median(cls, runs: Sequence[Self]) -> Self:
        return cls(
            statistics.median(run.wall for run in runs),
            statistics.median(run.cpu for run in runs),
            statistics.median(run.peak_memory for run in runs),
            statistics.median(run.output_size for run in runs),
            {
                name: statistics.median(run.server_cpu[name] for run in runs)
                for name in runs[0].server_cpu
            },
        )


def data_size(folder: Path) -> int:
    """The bytes of the files below a folder, less howdah's journal and retired files."""
    return sum(
        path.stat().st_size
        for path in folder.rglob("*")
        if path.is_file() and "_howdah" not in path.relative_to(folder).parts
    )


class Bench:
    """One benchmark command: its options and its working folder."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.seed: int = random.randrange(2**31) if options.seed is None else options.seed
        options.work.mkdir(parents=True, exist_ok=True)
        self.folder = Path(tempfile.mkdtemp(dir=options.work)).resolve()

    @staticmethod
    def parser(description: str | None) -> argparse.ArgumentParser:
        parser = argparse.ArgumentParser(description=description)
        add = parser.add_argument
        add("--seed", type=int, help="the seed of the generated input (default: random)")
        add("--runs", type=int, default=3, help="runs of each contender (default: 3)")
        add("--scale", type=float, default=1.0, help="multiplies the size of the input")
        add("--only", action="append", metavar="NAME", help="run contenders with NAME in theirs")
        add(
            "--work",
            type=Path,
            default=workspace.ROOT / "target/bench",
            help="a folder on a real disk (default: target/bench)",
        )
        return parser

    def __enter__(self) -> Self:
        cores = len(os.sched_getaffinity(0))
        print(f"Seed {self.seed}, {cores} cores, median of {self.options.runs} runs", flush=True)
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self.folder)

    def scaled(self, count: int) -> int:
        return max(1, round(count * float(self.options.scale)))

    @staticmethod
    def build(name: str) -> Path:
        return workspace.build(name, release=True)

    def compare(
        self,
        title: str,
        contenders: Sequence[Command | Function],
        digest: Callable[[Path], object],
        prepare: Callable[[Path], object] | None = None,
        size: Callable[[Path], int] = data_size,
        servers: Mapping[str, int] | None = None,
        warm_up: bool = False,
    ) -> dict[str, Result]:
        """Prints and returns each contender's medians. Ratios are to the first contender.

        Every run gets a new, empty output folder, which `prepare` may fill. `digest` reduces the
        data in it to a value that must be the same for all. `servers` names the processes whose
        CPU time is reported too. With `warm_up`, each contender first has a run that does not
        count, so that none pays for compiling a server's Java.
        """
        only = self.options.only or [""]
        chosen = [c for c in contenders if any(part.lower() in c.name.lower() for part in only)]
        runs: dict[str, list[Result]] = {contender.name: [] for contender in chosen}
        digests: list[object] = []
        # Taking turns spreads any drift in the machine's speed over all contenders.
        for contender in chosen * (self.options.runs + warm_up):
            output = Path(tempfile.mkdtemp(prefix="output-", dir=self.folder))
            if prepare:
                prepare(output)
            result = self._run(contender, output, size, servers or {})
            print(f"  {contender.name}: {result.wall:.2f} s", file=sys.stderr, flush=True)
            runs[contender.name].append(result)
            digests.append(digest(output))
            if digests[-1] != digests[0]:
                sys.exit(
                    f"{contender.name} and {chosen[0].name} wrote different data:\n"
                    f"{digests[-1]!r:.2000}\n{digests[0]!r:.2000}"
                )
            shutil.rmtree(output)
        results = {name: Result.median(each[warm_up:]) for name, each in runs.items()}
        if results:
            print(f"\n{title}\n\n{_table(results)}\n", flush=True)
        return results

    def _run(
        self,
        contender: Command | Function,
        output: Path,
        size: Callable[[Path], int],
        servers: Mapping[str, int],
    ) -> Result:
        figures = self.folder / "figures"
        argv = contender.launcher(output, figures)
        env = workspace.clean_environment({"PYTHONPATH": str(workspace.ROOT), **contender.env})
        # Otherwise this run would pay for writing out what the last one left in the page cache.
        os.sync()
        before = {name: measure.cpu_seconds(pid) for name, pid in servers.items()}
        log = self.folder / "log"
        with log.open("wb") as said:
            finished = subprocess.run(
                argv, env=env, stdin=subprocess.DEVNULL, stdout=said, stderr=said, check=False
            )
        if finished.returncode != 0:
            sys.exit(f"{contender.name} failed:\n{log.read_text(errors='replace')[-4000:]}")
        server_cpu = {
            name: measure.cpu_seconds(pid) - before[name] for name, pid in servers.items()
        }
        wall, cpu, peak_memory = map(float, figures.read_text().split())
        return Result(wall, cpu, peak_memory, size(output), server_cpu)


def _table(results: Mapping[str, Result]) -> str:
    first = next(iter(results.values()))
    servers = [f"{name} CPU" for name in first.server_cpu]
    rows = [["", "Wall", "Ratio", "CPU", *servers, "Peak memory", "Output"]]
    rows += [
        [
            name,
            f"{result.wall:.2f} s",
            f"{result.wall / first.wall:.1f}x",
            *(f"{cpu:.2f} s" for cpu in (result.cpu, *result.server_cpu.values())),
            f"{result.peak_memory / 1e6:,.0f} MB",
            f"{result.output_size / 1e6:,.1f} MB",
        ]
        for name, result in results.items()
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)
