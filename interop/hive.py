"""Hive 3.1 itself, as the oracle for `howdah sql`: its command line, with local MapReduce."""

import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from interop import java, maven, tools
from interop.workspace import Program

_ARTIFACTS = (
    "com.google.guava:guava:19.0",
    "com.lmax:disruptor:3.3.6",
    *(f"org.apache.hive:hive-{part}:3.1.3" for part in ("cli", "exec", "hbase-handler")),
    *(
        f"org.apache.hadoop:hadoop-{part}:3.1.0"
        for part in ("client", "common", "hdfs", "mapreduce-client-core")
    ),
)
LOCAL_JOBS = {
    "mapreduce.framework.name": "local",
    "mapreduce.client.completion.pollinterval": "20",
    "mapreduce.task.io.sort.mb": "8",
}
_SETTINGS = {
    **LOCAL_JOBS,
    "hive.exec.counters.pull.interval": "20",
    "hive.exec.submit.local.task.via.child": "false",
    "hive.auto.convert.join": "false",
    "hive.exec.dynamic.partition.mode": "nonstrict",
    "hive.stats.autogather": "false",
    "hive.stats.column.autogather": "false",
    "hive.compute.query.using.stats": "false",
    "hive.merge.mapfiles": "false",
    "hive.vectorized.execution.enabled": "false",
    "hive.metastore.schema.verification": "false",
    "datanucleus.schema.autoCreateAll": "true",
    "javax.jdo.option.ConnectionURL": "jdbc:derby:memory:metastore;create=true",
}
_MARK = "howdah.statement"


def classpath() -> str:
    return maven.classpath("hive", _ARTIFACTS)


def marked(statements: Sequence[str]) -> str:
    """A script that prints a mark after each statement, in Hive and in howdah alike."""
    return f"SET {_MARK}=ends;\n" + "".join(f"{each};\nSET {_MARK};\n" for each in statements)


def outputs(printed: str) -> list[list[str]]:
    """The lines that each statement of a marked script printed."""
    return [part.split("\n")[:-1] for part in printed.split(f"{_MARK}=ends\n")[:-1]]


def in_howdah(
    howdah: Program, statements: Sequence[str], env: Mapping[str, str]
) -> list[list[str]]:
    """What each of the same statements prints in `howdah sql`."""
    return outputs(howdah("sql", "-S", "-e", marked(statements), env=env).stdout)


def run(
    statements: Sequence[str],
    folder: Path,
    settings: Mapping[str, str] | None = None,
    zone: str = "UTC",
) -> list[list[str]]:
    """Runs statements against a fresh metastore, unless `settings` name one.

    Returns what each printed. Hive takes ten seconds to start, so give it many at once.
    """
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "script.sql").write_text(marked(statements))
    places = {
        "hive.metastore.warehouse.dir": f"file://{folder}/warehouse",
        "hive.exec.scratchdir": f"{folder}/scratch",
        "hive.exec.local.scratchdir": f"{folder}/local",
        "hadoop.tmp.dir": f"{folder}/hadoop",
    }
    argv = [
        str(tools.java8()),
        "-Xmx1g",
        "-XX:TieredStopAtLevel=1",
        "-XX:+UseSerialGC",
        "-Dfile.encoding=UTF-8",
        f"-Duser.timezone={zone}",
        f"-Djava.io.tmpdir={folder}",
        "-cp",
        f"{java.SOURCES}:{classpath()}",
        "org.apache.hadoop.hive.cli.CliDriver",
        "-S",
        "-f",
        "script.sql",
    ]
    for key, value in {**_SETTINGS, **places, **(settings or {})}.items():
        argv += ["--hiveconf", f"{key}={value}"]
    result = subprocess.run(
        argv, cwd=folder, capture_output=True, stdin=subprocess.DEVNULL, timeout=900, check=False
    )
    (folder / "errors.log").write_bytes(result.stderr)
    # Line ends as `Program` gives howdah's.
    printed = outputs(
        result.stdout.decode(errors="replace").replace("\r\n", "\n").replace("\r", "\n")
    )
    if len(printed) < len(statements):
        errors = "\n".join(result.stderr.decode(errors="replace").splitlines()[-3:])
        raise RuntimeError(f"Hive stopped at {statements[len(printed)]}\n{errors}")
    return printed
