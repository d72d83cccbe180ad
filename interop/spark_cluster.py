"""A real Spark standalone cluster: a master and two workers of one core each."""

import importlib.util
import os
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from interop import workspace
from interop.cache import SetupError
from interop.server import LOOPBACK, Server, free_ports, running, scratch_folder

WORKERS = 2


def home() -> Path:
    """Spark as pyspark ships it."""
    spec = importlib.util.find_spec("pyspark")
    if spec is None or spec.origin is None:
        raise SetupError("pyspark is not installed")
    return Path(spec.origin).parent


@dataclass(frozen=True)
class SparkCluster:
    """The workers have no Hadoop configuration, no ticket and no keys of their own."""

    url: str
    folder: Path
    master: Server
    workers: list[Server]

    @classmethod
    @contextmanager
    def start(cls, parent: Path | None = None) -> Iterator[Self]:
        port, *web_ports = free_ports(2 + WORKERS)
        url = f"spark://{LOOPBACK}:{port}"
        with scratch_folder("spark", parent) as folder, ExitStack() as started:

            def start(name: str, kind: str, *arguments: str) -> Server:
                own = folder / name
                own.mkdir()
                extra = {
                    "SPARK_LOCAL_DIRS": str(own / "local"),
                    "SPARK_DAEMON_JAVA_OPTS": "-Dspark.master.rest.enabled=false"
                    " -XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
                }
                argv = [str(home() / "bin/spark-class"), f"org.apache.spark.deploy.{kind}"]
                argv += ["--host", LOOPBACK, "--webui-port", str(web_ports.pop()), *arguments]
                env = workspace.clean_environment({**cls.environment(), **extra})
                return started.enter_context(running(f"Spark's {name}", argv, own, env))

            master = start("master", "master.Master", "--port", str(port))
            master.wait_until(lambda: "ALIVE" in master.log.read_text())
            sizes = ("--cores", "1", "--memory", "4g")
            workers = [
                start(name, "worker.Worker", *sizes, "--work-dir", f"{folder}/{name}/work", url)
                for name in (f"worker{number}" for number in range(WORKERS))
            ]
            master.wait_until(lambda: master.log.read_text().count("Registering worker") >= WORKERS)
            yield cls(url, folder, master, workers)

    @staticmethod
    def environment() -> dict[str, str]:
        return {
            "SPARK_HOME": str(home()),
            "SPARK_LOCAL_IP": LOOPBACK,
            "SPARK_SCALA_VERSION": "2.13",
        }

    def settings(self) -> dict[str, str]:
        return {
            "spark.master": self.url,
            "spark.cores.max": str(WORKERS),
            "spark.driver.host": LOOPBACK,
            "spark.driver.bindAddress": LOOPBACK,
            "spark.executor.extraJavaOptions": "-XX:+UseParallelGC",
            "spark.ui.enabled": "false",
        }

    def submit_options(self, settings: dict[str, str] | None = None) -> list[str]:
        pairs = {**self.settings(), **(settings or {})}.items()
        return [word for name, value in pairs for word in ("--conf", f"{name}={value}")]

    def howdah_flags(self, settings: dict[str, str] | None = None) -> list[str]:
        return ["--engine", "spark", "--spark-options", shlex.join(self.submit_options(settings))]

    def logs(self) -> str:
        """All that the master, the workers and their executors have logged."""
        files = [*self.folder.glob("*/server.log"), *self.folder.glob("*/work/*/*/std*")]
        return "".join(file.read_text(errors="replace") for file in files)

    def busy_executors(self) -> list[int]:
        """The process ids of this cluster's executors that are running howdah just now."""
        parents = _parents()
        workers = {worker.process.pid for worker in self.workers}
        return [
            parent
            for pid, parent in parents.items()
            if parents.get(parent) in workers and b"--briefed" in _read(pid, "cmdline")
        ]

    def command_lines(self) -> bytes:
        """Those of every process below this one, which started the cluster and its clients."""
        parents = _parents()

        def is_ours(pid: int) -> bool:
            return pid == os.getpid() or (pid in parents and is_ours(parents[pid]))

        return b"\n".join(_read(pid, "cmdline") for pid in parents if is_ours(pid))


def _parents() -> dict[int, int]:
    stats = {int(name): _read(int(name), "stat") for name in os.listdir("/proc") if name.isdigit()}
    return {pid: int(stat.rpartition(b")")[2].split()[1]) for pid, stat in stats.items() if stat}


def _read(pid: int, name: str) -> bytes:
    """Empty for a process that has ended meanwhile."""
    try:
        return Path(f"/proc/{pid}/{name}").read_bytes()
    except OSError:
        return b""
