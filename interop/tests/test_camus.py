"""Both modes between two real HDFS clusters, read back with Hadoop's client and Python's gzip."""

import gzip
import json
import zlib

import pyarrow
import pytest

HOUR = "hourly/2026/01/15/10"


def lines(ids):
    records = ({"id": id, "src": f"10.0.{id % 251}.{id * 7 % 241}", "type": "flow"} for id in ids)
    return [json.dumps(record).encode() + b"\n" for record in records]


def name(partition, count, extension=".gz"):
    return f"flow.1.{partition}.{count}.900.1768471200000{extension}"


def events(files):
    """The lines of gzip files, whose names must tell the truth."""
    found = []
    for file, content in files.items():
        own = gzip.decompress(content).splitlines(keepends=True)
        assert file.split(".")[3] == str(len(own))
        found += own
    return sorted(found)


def hadoop_snappy(text):
    chunk = pyarrow.compress(text, codec="snappy", asbytes=True)
    return len(text).to_bytes(4) + len(chunk).to_bytes(4) + chunk


class Clusters:
    def __init__(self, howdah, first, second, config):
        self.howdah, self.both, self.config = howdah, (first, second), config
        self.root = first.scratch()
        self.hour = f"{self.root}/flow/{HOUR}"
        config.write_text(
            f"namenodes: ['{first.namenode}', '{second.namenode}']\ncamusPath: {self.root}\n"
            "topics: {flow: [id, src]}\nfrom: 2026-01-15T10\nto: 2026-01-15T11\ntimeZone: UTC\n"
        )

    def write(self, cluster, partition, ids):
        content = gzip.compress(b"".join(lines(ids)), 6)
        self.both[cluster].write(f"{self.hour}/{name(partition, len(ids))}", content)

    def run(self, mode, *flags):
        result = self.howdah.json("camus", "-c", self.config, "-m", mode, *flags)
        return result["result"]["hours"][0]

    def files(self):
        return [cluster.files(self.hour) for cluster in self.both]

    def undo(self):
        self.howdah("runs", "undo", self.both[0].uri + self.root)


@pytest.fixture
def clusters(howdah, hdfs, hdfs2, tmp_path):
    return Clusters(howdah, hdfs, hdfs2, tmp_path / "camus.yml")


def test_synchronize_rescues_and_is_undone(clusters, hdfs2):
    clusters.write(0, 0, range(100))
    clusters.write(0, 1, range(100, 150))
    clusters.write(1, 0, [*range(98), 500, 501])
    clusters.write(1, 2, [1, 2] * 100)
    before = clusters.files()

    plan = clusters.run("synchronize", "-d")
    assert clusters.files() == before
    assert clusters.run("synchronize") == plan
    assert plan["before"] == [150, 100]
    assert clusters.files() == [before[0], before[0]]
    rescue = f"{clusters.root}/flow/.rescue/{HOUR}"
    assert events(hdfs2.files(rescue)) == sorted(lines([500, 501]))
    assert clusters.run("synchronize")["status"] == "unchanged"

    clusters.undo()
    assert clusters.files() == before

    clusters.run("synchronize")
    clusters.run("deduplicate")
    assert events(clusters.files()[0]) == sorted(lines([*range(150), 500, 501]))
    assert not hdfs2.exists(rescue)


def test_deduplicate_gives_both_the_union_and_is_undone(clusters, hdfs):
    clusters.write(0, 0, [*range(15_000), 7, 14_000, *range(15_000, 30_000), 20])
    clusters.write(1, 0, [*range(29_000, 31_000), 29_500])
    hdfs.shell("-chmod", "640", f"{clusters.hour}/*")
    before = clusters.files()

    assert clusters.run("deduplicate")["after"] == [31_000, 31_000]
    first, second = clusters.files()
    assert first == second
    assert events(first) == sorted(lines(range(31_000)))
    read_by_hadoop = hdfs.shell("-text", f"{clusters.hour}/*").encode()
    assert sorted(read_by_hadoop.splitlines(keepends=True)) == events(first)
    assert set(hdfs.shell("-stat", "%a", f"{clusters.hour}/*").split()) == {"640"}
    assert clusters.run("deduplicate")["status"] == "unchanged"

    clusters.undo()
    assert clusters.files() == before


def test_reads_deflate_and_snappy_as_hadoop_does(clusters, hdfs):
    for id, (extension, compress) in enumerate(
        [(".deflate", zlib.compress), (".snappy", hadoop_snappy)]
    ):
        text, path = b"".join(lines([id, id])), f"{clusters.hour}/{name(id, 4, extension)}"
        hdfs.write(path, compress(text) * 2)
        assert hdfs.shell("-text", path).encode() == text * 2
    assert clusters.run("deduplicate")["before"] == [8, 0]
    assert events(clusters.files()[1]) == sorted(lines([0, 1]))
