"""What every test server shares: a scratch folder, free ports, a log, and a sure stop."""

import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from interop.cache import Argv, SetupError

LOOPBACK = "127.0.0.1"
START_SECONDS = 180


@dataclass(frozen=True)
class Server:
    name: str
    process: subprocess.Popen[bytes]
    log: Path

    def failure(self, what: str) -> SetupError:
        tail = self.log.read_text(errors="replace")[-4000:]
        return SetupError(f"{self.name} {what}. Its log ends:\n{tail}")

    def wait_until(self, ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not ready():
            if self.process.poll() is not None:
                raise self.failure(f"exited with code {self.process.returncode}")
            if time.monotonic() > deadline:
                raise self.failure(f"was not ready after {START_SECONDS} seconds")
            time.sleep(0.1)


@contextmanager
def scratch_folder(name: str, parent: Path | None = None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix=f"howdah-{name}-", dir=parent) as folder:
        yield Path(folder)


@contextmanager
def running(
    name: str,
    argv: Argv,
    folder: Path,
    env: Mapping[str, str] | None = None,
    piped: bool = False,
) -> Iterator[Server]:
    """Runs `argv` in `folder`. With `piped`, the caller talks to its stdin and stdout."""
    log = folder / "server.log"
    with (
        log.open("wb") as output,
        subprocess.Popen(
            argv,
            cwd=folder,
            env=env,
            stdin=subprocess.PIPE if piped else subprocess.DEVNULL,
            stdout=subprocess.PIPE if piped else output,
            stderr=output,
        ) as process,
    ):
        try:
            yield Server(name, process, log)
        finally:
            # Its data is thrown away, so an orderly shutdown would only cost time.
            process.kill()


def free_ports(count: int) -> list[int]:
    """Distinct ports that were free a moment ago, for servers that cannot choose their own."""
    with ExitStack() as sockets:
        bound = [sockets.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in bound]


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def files_under(folder: Path) -> dict[str, bytes]:
    """The content of every file below a local folder, by relative path."""
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}
