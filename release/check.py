"""Installs each file of a release in an empty folder, and runs a job with it there."""

import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from interop import cache, workspace
from interop.server import scratch_folder
from release import binary


def _install(package: Path, folder: Path) -> Path:
    match package.suffix:
        case ".gz":
            cache.run(["tar", "-xf", package, "--strip-components=1", "-C", folder])
        case ".deb":
            cache.run(["dpkg-deb", "--extract", package, folder])
            folder /= "usr"
        case ".rpm":
            own_root = [f"--dbpath={folder}/db", "--badreloc", f"--relocate=/usr={folder}"]
            cache.run(["rpm", "--install", "--nodeps", *own_root, package])
        case _:
            cache.run([sys.executable, "-m", "venv", folder])
            cache.run([folder / "bin/pip", "install", "--no-index", package])
    return folder / "bin/howdah"


def _run_a_job(howdah: Sequence[str | Path], folder: Path) -> None:
    """From a CSV through ORC to HFiles."""
    (folder / "csv").mkdir(parents=True)
    (folder / "csv/passwd").write_text("root,0,/bin/bash\nhive,1001,/bin/sh\n")
    script = shutil.copy(workspace.ROOT / "examples/passwd.sql", folder)
    env = workspace.clean_environment({"HOWDAH_HOME": str(folder / "home")})

    def run(*args: str | Path) -> str:
        return subprocess.check_output([*howdah, *args], cwd=folder, env=env, text=True)

    run("sql", "-S", "-f", script, "--hivevar", f"folder={folder}")
    values = [line.split()[-1] for line in run("hfile", "cat", "hfiles").splitlines()]
    if values != ["/bin/sh", "1001", "/bin/bash", "0"]:
        raise SystemExit(f"{howdah[-1]} wrote the wrong cells: {values}")


def check(package: Path) -> None:
    with scratch_folder("release") as folder:
        (folder / "installed").mkdir()
        howdah = _install(package, folder / "installed")
        _run_a_job([howdah], folder / "here")
        _run_a_job(binary.on_old_glibc(howdah), folder / "old")
