"""Real HDFS: Hadoop's MiniDFSCluster, one JVM for each cluster."""

import base64
import os
import subprocess
import threading
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self
from xml.sax.saxutils import escape

from interop import java, maven
from interop.kdc import HOST, Kdc
from interop.server import LOOPBACK, Server, files_under, running, scratch_folder

HADOOP_VERSION = "3.4.2"

_SETTINGS = {
    "dfs.namenode.acls.enabled": "true",
    "dfs.namenode.fs-limits.min-block-size": "512",
    "dfs.namenode.metrics.logger.period.seconds": "0",
    "dfs.datanode.metrics.logger.period.seconds": "0",
    # FsShell otherwise sleeps 400 ms on most closes.
    "dfs.client.block.write.locateFollowingBlock.initial.delay.ms": "5",
    "dfs.client.block.write.locateFollowingBlock.retries": "12",
}


def classpath() -> str:
    """Hadoop with its mini cluster and DistCp."""
    artifacts = [
        f"org.apache.hadoop:hadoop-minicluster:{HADOOP_VERSION}",
        f"org.apache.hadoop:hadoop-distcp:{HADOOP_VERSION}",
        "junit:junit:4.13.2",
        "org.mockito:mockito-core:4.11.0",
    ]
    return maven.classpath("hadoop", artifacts, ["ch.qos.logback:*"])


def write_site_file(path: Path, settings: Mapping[str, str]) -> None:
    properties = "".join(
        f"  <property><name>{name}</name><value>{escape(value)}</value></property>\n"
        for name, value in settings.items()
    )
    path.write_text(f"<configuration>\n{properties}</configuration>\n")


def kerberos_settings(kdc: Kdc, rpc_protection: str, block_protection: str) -> dict[str, str]:
    """What the servers of a secured cluster and their clients both have."""
    principal, keytab = kdc.service("hdfs")
    return {
        "hadoop.security.authentication": "kerberos",
        "hadoop.rpc.protection": rpc_protection,
        "dfs.data.transfer.protection": block_protection,
        "dfs.encrypt.data.transfer.cipher.suites": "AES/CTR/NoPadding",
        "dfs.block.access.token.enable": "true",
        "dfs.namenode.kerberos.principal": principal,
        "dfs.namenode.keytab.file": keytab,
        "dfs.datanode.kerberos.principal": principal.replace("_HOST", HOST),
        "dfs.datanode.keytab.file": keytab,
        "dfs.web.authentication.kerberos.principal": principal,
        "ignore.secure.ports.for.testing": "true",
    }


def _failover_settings(nameservice: str, namenodes: Sequence[str]) -> dict[str, str]:
    provider = "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"
    return {
        "dfs.nameservices": nameservice,
        f"dfs.ha.namenodes.{nameservice}": "nn0,nn1",
        f"dfs.client.failover.proxy.provider.{nameservice}": provider,
        **{f"dfs.namenode.rpc-address.{nameservice}.nn{n}": at for n, at in enumerate(namenodes)},
    }


class Hdfs:
    """A running cluster. Its methods use Hadoop's own client, and take paths or full URIs."""

    def __init__(
        self, server: Server, folder: Path, shared: Mapping[str, str], nameservice: str | None
    ) -> None:
        self._server = server
        self._folder = folder
        self._turn = threading.Lock()
        self.pid = server.process.pid
        self.log = server.log
        namenodes = [f"{LOOPBACK}:{port}" for port in self._answer().split()]
        self.namenode = nameservice or namenodes[0]
        self.uri = f"hdfs://{self.namenode}"
        failover = _failover_settings(nameservice, namenodes) if nameservice else {}
        self.settings = {**shared, **failover}
        self.conf_dir = folder / "conf"
        self.env = {"HADOOP_CONF_DIR": str(self.conf_dir)}
        self.conf_dir.mkdir()
        write_site_file(self.conf_dir / "core-site.xml", {"fs.defaultFS": self.uri})
        write_site_file(self.conf_dir / "hdfs-site.xml", self.settings)

    @classmethod
    @contextmanager
    def start(
        cls,
        datanodes: int = 1,
        settings: Mapping[str, str] | None = None,
        parent: Path | None = None,
        nameservice: str | None = None,
        kdc: Kdc | None = None,
        protection: tuple[str, str] = ("privacy", "privacy"),
    ) -> Iterator[Self]:
        """Starts a cluster that keeps its blocks below `parent`, or the temporary folder.

        A `nameservice` has two NameNodes. With a `kdc` the cluster is secured, and gives calls and
        blocks that `protection`; its methods then act as the superuser.
        """
        shared = {"dfs.replication": str(min(datanodes, 3))}
        shared |= kerberos_settings(kdc, *protection) if kdc else {}
        own = {**_SETTINGS, **shared, **(settings or {})}
        own |= {"dfs.nameservices": nameservice} if nameservice else {}
        pairs = [f"{name}={value}" for name, value in own.items()]
        options = ["-Xmx2g", *([kdc.java_option] if kdc else [])]
        command = java.command(java.SOURCES / "MiniHdfs.java", classpath(), *options)
        # Java takes the encoding of local file names from the locale.
        env = {**os.environ, "LC_ALL": "C.UTF-8"}
        with scratch_folder("hdfs", parent) as folder:
            argv = [*command, str(folder / "data"), str(datanodes), *pairs]
            with running("HDFS", argv, folder, env, piped=True) as server:
                yield cls(server, folder, shared, nameservice)

    def run(self, *args: str | Path) -> subprocess.CompletedProcess[bytes]:
        """The outcome of `hdfs dfs ARGS`, whatever its exit code."""
        requests = self._server.process.stdin
        assert requests is not None
        with self._turn:
            requests.write(base64.b64encode("\0".join(map(str, args)).encode()) + b"\n")
            requests.flush()
            code, out, err = self._answer().split(" ")
        return subprocess.CompletedProcess(
            args, int(code), base64.b64decode(out), base64.b64decode(err)
        )

    def shell(self, *args: str | Path) -> str:
        """The output of `hdfs dfs ARGS`, which must succeed."""
        return self._output(*args).decode()

    def scratch(self) -> str:
        """The path of a new, empty folder."""
        path = f"/scratch/{uuid.uuid4().hex[:12]}"
        self.shell("-mkdir", "-p", path)
        return path

    def exists(self, path: str) -> bool:
        return self.run("-test", "-e", path).returncode == 0

    def read(self, path: str) -> bytes:
        return self._output("-cat", path)

    def write(self, path: str, content: bytes) -> None:
        """Creates or replaces a file, with its parents."""
        with scratch_folder("put", self._folder) as folder:
            (folder / "file").write_bytes(content)
            self.shell("-mkdir", "-p", path.rpartition("/")[0] or "/")
            self.shell("-put", "-f", folder / "file", path)

    def files(self, path: str) -> dict[str, bytes]:
        """The content of every file below a folder, hidden ones too, by relative path."""
        with scratch_folder("get", self._folder) as folder:
            self.shell("-get", path, folder / "tree")
            return files_under(folder / "tree")

    def stop_datanode(self, index: int) -> None:
        """Stops a DataNode without telling the NameNode, as a crash would."""
        self._output("stop-datanode", str(index))

    def fail_over(self, crash: bool = False) -> None:
        """Makes the standby NameNode the active one. One that crashes comes back as the standby."""
        self._output("fail-over", "crash" if crash else "gently")

    def _output(self, *args: str | Path) -> bytes:
        result = self.run(*args)
        if result.returncode != 0:
            words = " ".join(map(str, args))
            raise RuntimeError(f"hdfs dfs {words} failed: {result.stderr.decode()}")
        return result.stdout

    def _answer(self) -> str:
        answers = self._server.process.stdout
        assert answers is not None
        line: bytes = answers.readline()
        if not line:
            raise self._server.failure("exited")
        return line.decode().removesuffix("\n")
