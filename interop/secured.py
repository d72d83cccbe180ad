"""What the tests of secured and failing clusters share."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from interop.cache import Argv
from interop.hdfs import Hdfs, write_site_file
from interop.kdc import HOST, Kdc
from interop.metastore import Metastore
from interop.server import scratch_folder
from interop.workspace import RUN_SECONDS, Program


def conf_with(folder: Path, parent: Path, settings: Mapping[str, str]) -> str:
    """A copy of a configuration folder below `parent`, with a howdah-site.xml of these settings."""
    copy = Path(tempfile.mkdtemp(dir=parent))
    shutil.copytree(folder, copy, dirs_exist_ok=True)
    write_site_file(copy / "howdah-site.xml", settings)
    return str(copy)


def folder_of(user: str, hdfs: Hdfs) -> str:
    """The path of a new folder that nobody else may enter."""
    folder = hdfs.scratch()
    hdfs.shell("-chown", user, folder)
    hdfs.shell("-chmod", "700", folder)
    return folder


@contextmanager
def secured_metastore(version: str, kdc: Kdc, hadoop: Mapping[str, str]) -> Iterator[Metastore]:
    """`hadoop` is the server's core-site.xml, and may name its warehouse."""
    principal, keytab = kdc.service("hive")
    settings = {
        "hive.metastore.sasl.enabled": "true",
        "hive.metastore.kerberos.principal": principal,
        "hive.metastore.kerberos.keytab.file": keytab,
        **{key: value for key, value in hadoop.items() if key.startswith("hive.")},
    }
    with scratch_folder("hadoop") as folder:
        write_site_file(folder / "core-site.xml", hadoop)
        options = [
            kdc.java_option,
            # This puts it before the empty one.
            f"-Xbootclasspath/a:{folder}",
            # The server would put this machine's name for `_HOST`.
            f"-Dhive.metastore.kerberos.principal={principal.replace('_HOST', HOST)}",
        ]
        with Metastore.start(version, settings, options) as server:
            yield server


class Upload:
    """`howdah fs put` of a pipe, which cannot be read twice and so cannot simply start again."""

    def __init__(self, process: subprocess.Popen[bytes], pipe: IO[bytes]) -> None:
        self.content = b""
        self._process = process
        self._pipe = pipe

    @classmethod
    @contextmanager
    def start(
        cls, howdah: Program, uri: str, env: Mapping[str, str], launcher: Argv = ()
    ) -> Iterator["Upload"]:
        with subprocess.Popen(
            [*launcher, howdah.path, "fs", "put", "-", uri],
            env=howdah.environment(env),
            stdin=subprocess.PIPE,
            stderr=subprocess.PIPE,
        ) as process:
            assert process.stdin is not None
            try:
                yield cls(process, process.stdin)
            finally:
                process.kill()

    def write(self, data: bytes) -> None:
        """Returns once howdah has taken all but a pipe's worth."""
        self.content += data
        try:
            self._pipe.write(data)
            self._pipe.flush()
        except BrokenPipeError:
            raise AssertionError(f"howdah gave up: {self.finish()}") from None

    def finish(self) -> tuple[int, str]:
        """The exit code and the error."""
        error = self._process.communicate(timeout=RUN_SECONDS)[1]
        return self._process.returncode, error.decode()
