"""Pinned programs from conda-forge."""

from pathlib import Path

from interop import cache


def conda(package: str, version: str, *others: str) -> Path:
    """The prefix of an environment that holds one package, and any others with their versions."""
    specs = [f"{package}={version}", *others]
    spec = " ".join(specs)

    def install(folder: Path) -> None:
        micromamba = cache.require("micromamba", f"install it, so that it can fetch {spec}")
        channel = ["--override-channels", "--channel", "conda-forge"]
        cache.run([micromamba, "create", "--yes", "--prefix", folder / "env", *channel, *specs])

    return cache.installed(package, spec, install) / "env"


def java8() -> Path:
    """The `java` that Kite and Hive 3 need."""
    return conda("openjdk", "8.0.472") / "bin/java"


def rclone() -> Path:
    return conda("rclone", "1.73.3") / "bin/rclone"
