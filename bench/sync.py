"""`howdah sync` against DistCp and rclone, between two HDFS clusters on this machine."""

import getpass
import hashlib
import random
import shutil
from dataclasses import dataclass
from pathlib import Path

from bench.harness import Bench, Command
from interop import hdfs, java, tools
from interop.hdfs import Hdfs

DISTCP_JOBS = 8


@dataclass(frozen=True)
class Shape:
    files: int
    size: int
    rclone_transfers: int

    @property
    def folders(self) -> list[str]:
        """DistCp runs one job for each."""
        return [str(number) for number in range(min(self.files, DISTCP_JOBS))]


def generate(folder: Path, shape: Shape, seed: int) -> None:
    generator = random.Random(seed)
    for name in shape.folders:
        (folder / name).mkdir(parents=True)
    for number in range(shape.files):
        with (folder / str(number % DISTCP_JOBS) / f"part-{number:05}").open("wb") as file:
            for start in range(0, shape.size, 1 << 20):
                file.write(generator.randbytes(min(1 << 20, shape.size - start)))


def checksums(cluster: Hdfs, root: str, shape: Shape) -> str:
    """A digest of each file's name and of Hadoop's CRC of its whole content."""
    files = f"{root}/{{{','.join(shape.folders)}}}/*"
    lines = cluster.shell("-checksum", files)
    return hashlib.sha256(lines.replace(root, "").encode()).hexdigest()


def compare(bench: Bench, shape: Shape, east: Hdfs, west: Hdfs) -> None:
    local = bench.folder / "input"
    generate(local, shape, bench.seed)
    east.shell("-put", "-d", "-t", "8", local, "/source")
    shutil.rmtree(local)
    expected = checksums(east, "/source", shape)

    def same_as_source(_: Path) -> str:
        found = checksums(west, "/target", shape)
        if found != expected:
            raise SystemExit("the copy differs from its source")
        return found

    def remote(cluster: Hdfs, path: str) -> str:
        return f":hdfs,namenode='{cluster.namenode}',username={getpass.getuser()}:{path}"

    ends = [f"{east.uri}/source", f"{west.uri}/target"]
    howdah = bench.build("howdah")
    distcp = java.command(Path(__file__).with_name("ParallelDistCp.java"), hdfs.classpath())
    rclone = [tools.rclone(), "sync", remote(east, "/source"), remote(west, "/target")]
    rclone += ["--config=", f"--transfers={shape.rclone_transfers}", "--multi-thread-streams=0"]
    bench.compare(
        f"{shape.files:,} files of {shape.size:,} bytes",
        [
            Command("howdah", lambda _: [howdah, "sync", *ends], east.env),
            Command("DistCp", lambda scratch: [*distcp, scratch, *ends, *shape.folders]),
            Command("rclone", lambda _: rclone),
        ],
        digest=same_as_source,
        prepare=lambda _: west.shell("-rm", "-r", "-f", "/target"),
        size=lambda _: int(west.shell("-du", "-s", "/target").split()[0]),
        servers={"Source": east.pid, "Target": west.pid},
        warm_up=True,
    )
    east.shell("-rm", "-r", "/source")


def main() -> None:
    parser = Bench.parser(__doc__)
    parser.add_argument("--shape", choices=["small", "large"], help="only this one of the two")
    # A checksum that does not depend on the block size, for the check of the outputs alone.
    settings = {"dfs.checksum.combine.mode": "COMPOSITE_CRC"}
    with (
        Bench(parser.parse_args()) as bench,
        Hdfs.start(settings=settings, parent=bench.folder) as east,
        Hdfs.start(settings=settings, parent=bench.folder) as west,
    ):
        shapes = {
            "small": Shape(bench.scaled(2000), 64 << 10, rclone_transfers=64),
            "large": Shape(4, bench.scaled(512 << 20), rclone_transfers=4),
        }
        for name, shape in shapes.items():
            if bench.options.shape in (None, name):
                compare(bench, shape, east, west)


if __name__ == "__main__":
    main()
