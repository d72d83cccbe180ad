"""The folder that pinned tools are installed into, shared by every checkout.

Only the standard library is used here, since this also installs the virtualenv.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

Argv = Sequence[str | Path]


class SetupError(Exception):
    """A tool could not be installed or started."""


def root() -> Path:
    if chosen := os.environ.get("HOWDAH_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "howdah"


def installed(name: str, recipe: str, install: Callable[[Path], None]) -> Path:
    """The folder that `install` fills, once for each distinct `recipe`.

    Environments record their own path, so they are built in place under a lock, and a marker
    written last tells a whole one from an interrupted one.
    """
    folder = root() / f"{name}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    marker = folder / ".installed"
    if marker.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not marker.exists():
            print(f"Installing {name} into {folder}", file=sys.stderr, flush=True)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            install(folder)
            marker.touch()
    return folder


def require(program: str, remedy: str) -> str:
    """The path of a program that the user has to provide."""
    path = shutil.which(program)
    if path is None:
        raise SetupError(f"`{program}` is not on PATH: {remedy}")
    return path


def run(argv: Argv, cwd: Path | None = None) -> None:
    """Runs an installer, showing its output only if it fails."""
    result = subprocess.run(
        argv,
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    if result.returncode != 0:
        raise SetupError(f"`{' '.join(map(str, argv))}` failed:\n{result.stdout[-4000:]}")
