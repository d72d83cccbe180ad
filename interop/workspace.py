"""Builds the Rust workspace and runs its programs."""

import functools
import json
import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from interop import cache

ROOT = Path(__file__).resolve().parent.parent
RUN_SECONDS = 600

_FOREIGN_SETTINGS = ("AWS_", "AZURE_", "GOOGLE_", "HADOOP_", "HBASE_", "HIVE_", "HOWDAH_", "KRB5")


def cargo() -> str:
    return cache.require(os.environ.get("CARGO", "cargo"), "install Rust with rustup")


def clean_environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """This process's environment, less whatever could lead to the user's own clusters."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(_FOREIGN_SETTINGS) and not name.lower().endswith("_proxy")
    }
    return {**kept, **(extra or {})}


def build(name: str, release: bool = False) -> Path:
    """The path of an up-to-date program, or of the one in HOWDAH_BIN_DIR when that is set."""
    if prebuilt := os.environ.get("HOWDAH_BIN_DIR"):
        return Path(prebuilt, name).absolute()
    # `--tests` turns on the features of dev-dependencies, as `cargo test` does, so that the two
    # share one build.
    targets = ("--release", "--bin", name) if release else ("--bins", "--tests")
    return _programs(targets)[name]


def build_example(name: str, release: bool = False) -> Path:
    """The same for one of the crates' examples."""
    if prebuilt := os.environ.get("HOWDAH_BIN_DIR"):
        return Path(prebuilt, "examples", name).absolute()
    return _programs((*(["--release"] if release else []), "--example", name))[name]


@functools.cache
def _programs(targets: tuple[str, ...]) -> dict[str, Path]:
    argv = [cargo(), "build", "--workspace", *targets, "--message-format=json-render-diagnostics"]
    result = subprocess.run(argv, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=False)
    if result.returncode != 0:
        raise cache.SetupError(f"`{' '.join(argv)}` failed")
    messages = [json.loads(line) for line in result.stdout.splitlines()]
    return {
        each["target"]["name"]: Path(each["executable"])
        for each in messages
        if each.get("executable") and not each["profile"]["test"]
    }


@dataclass(frozen=True)
class Program:
    """One of the workspace's programs, run as a user would run it."""

    path: Path
    home: Path

    def environment(self, extra: Mapping[str, str] | None = None) -> dict[str, str]:
        return clean_environment({"HOME": str(self.home), **(extra or {})})

    def __call__(
        self,
        *args: object,
        env: Mapping[str, str] | None = None,
        code: int | None = 0,
        stdin: str | None = None,
    ) -> subprocess.CompletedProcess[str]:
        """Runs it to the end, and checks its exit code unless `code` is None."""
        result = subprocess.run(
            [self.path, *map(str, args)],
            cwd=self.home,
            env=self.environment(env),
            input=stdin or "",
            capture_output=True,
            text=True,
            timeout=RUN_SECONDS,
            check=False,
        )
        if code is not None and result.returncode != code:
            raise AssertionError(
                f"{result.args} exited with {result.returncode}, not {code}:\n"
                f"{result.stdout}{result.stderr}"
            )
        return result

    def json(self, *args: object, env: Mapping[str, str] | None = None, code: int = 0) -> Any:
        """The result object that it prints with `--json`."""
        return json.loads(self(*args, "--json", env=env, code=code).stdout)
