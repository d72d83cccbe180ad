"""The release binary, which starts on glibc 2.17."""

import json
import platform
import subprocess
from pathlib import Path

from interop import tools, workspace

GLIBC = "2.17"
MACHINE = platform.machine()
_CONDA_PLATFORM = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}[MACHINE]
_TRIPLE = f"{MACHINE}-conda-linux-gnu"


def _toolchain() -> Path:
    return tools.conda(
        f"gcc_impl_{_CONDA_PLATFORM}", "10.4.0", f"sysroot_{_CONDA_PLATFORM}={GLIBC}"
    )


def build() -> Path:
    """Links against the old glibc itself, so a use of anything newer fails here."""
    linker = _toolchain() / f"bin/{_TRIPLE}-gcc"
    argv = [workspace.cargo(), "rustc", "--locked", "--release", "-p", "howdah", "--bin", "howdah"]
    argv += ["--message-format=json-render-diagnostics", "--", f"-Clinker={linker}"]
    # Its installed specs, unlike its built-in ones, put its own folder on the binary's search path.
    specs = _toolchain() / "built-in.specs"
    specs.write_bytes(subprocess.check_output([linker, "-dumpspecs"]))
    argv += [f"-Clink-arg=-specs={specs}", "-Cstrip=symbols"]
    output = subprocess.check_output(argv, cwd=workspace.ROOT, text=True)
    [program] = filter(None, (json.loads(line).get("executable") for line in output.splitlines()))
    if bytes(_toolchain()) in Path(program).read_bytes():
        raise SystemExit(f"{program} would look for libraries in {_toolchain()}")
    return Path(program)


def on_old_glibc(program: Path) -> list[str | Path]:
    """The start of a command line that runs a program with that glibc's own loader."""
    libraries = _toolchain() / _TRIPLE / "sysroot/lib64"
    search = f"{libraries}:{_toolchain() / 'lib'}"
    return [libraries / f"ld-{GLIBC}.so", "--library-path", search, program]
