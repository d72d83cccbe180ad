"""Classpaths resolved by Maven. Each server gets its own, since their dependencies clash."""

from collections.abc import Sequence
from pathlib import Path

from interop import cache

COPY_DEPENDENCIES = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"

# Hadoop-era poms name these, and neither is published.
UNPUBLISHED = ("jdk.tools:*", "org.pentaho:*")


def jars(name: str, artifacts: Sequence[str], exclude: Sequence[str] = ()) -> Path:
    """A folder with `artifacts` and all that they need.

    An artifact is `group:artifact:version[:type[:classifier]]`. An exclusion is
    `group:artifact`, where either part may be `*`.
    """
    pom = _pom(artifacts, [*UNPUBLISHED, *exclude])

    def install(folder: Path) -> None:
        mvn = cache.require("mvn", f"install Maven, so that it can fetch {name}")
        (folder / "pom.xml").write_text(pom)
        cache.run(
            [mvn, "--batch-mode", "--quiet", COPY_DEPENDENCIES, "-DoutputDirectory=lib"], folder
        )

    return cache.installed(name, pom, install) / "lib"


def classpath(name: str, artifacts: Sequence[str], exclude: Sequence[str] = ()) -> str:
    """The same jars as a value for `java -cp`."""
    return str(jars(name, artifacts, exclude) / "*")


def _pom(artifacts: Sequence[str], exclude: Sequence[str]) -> str:
    exclusions = "".join(f"<exclusion>{_coordinates(each)}</exclusion>" for each in exclude)
    dependencies = "".join(
        f"<dependency>{_coordinates(each)}<exclusions>{exclusions}</exclusions></dependency>"
        for each in artifacts
    )
    return (
        f"<project><modelVersion>4.0.0</modelVersion>{_coordinates('howdah:classpath:0')}"
        f"<dependencies>{dependencies}</dependencies></project>"
    )


def _coordinates(text: str) -> str:
    tags = ("groupId", "artifactId", "version", "type", "classifier")
    parts = zip(tags, text.split(":"), strict=False)
    return "".join(f"<{tag}>{part}</{tag}>" for tag, part in parts)
