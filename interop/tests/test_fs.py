"""`howdah fs`, held against Hadoop's own FsShell on a real cluster."""

import gzip

import pytest

from interop.hdfs import Hdfs, write_site_file
from interop.server import files_under


@pytest.fixture
def fs(howdah, hdfs):
    return lambda *args, **options: howdah("fs", *args, env=hdfs.env, **options)


def fill(hdfs):
    root = hdfs.scratch()
    hdfs.write(f"{root}/a.txt", b"alpha\n")
    hdfs.write(f"{root}/logs/b.txt", b"beta\n" * 300)
    hdfs.write(f"{root}/logs/deep/c.log", b"c" * 2048)
    hdfs.write(f"{root}/zero", b"")
    hdfs.shell("-mkdir", f"{root}/empty")
    hdfs.shell("-chmod", "1770", f"{root}/empty")
    return root


@pytest.fixture(scope="module")
def tree(hdfs):
    return fill(hdfs)


@pytest.mark.parametrize(
    "line",
    [
        "-ls ROOT",
        "-ls URI/logs ROOT/a.txt",
        "-ls -R ROOT",
        "-ls -d ROOT/logs ROOT/empty",
        "-ls -C -S -r ROOT/logs",
        "-ls -t -C ROOT",
        "-ls -h ROOT/logs ROOT/logs/deep",
        "-ls ROOT/empty",
        "-ls ROOT/*/{b,x}.tx?",
        "-ls ROOT/missing ROOT/zero",
        "-cat ROOT/a.txt ROOT/l[a-z]gs/*.txt",
        "-cat ROOT/logs",
        "-text ROOT/a.txt ROOT/logs/b.txt",
        "-head ROOT/logs/b.txt",
        "-tail ROOT/logs/b.txt",
        "-stat ROOT/a.txt",
        "-stat %a,%A,%b,%F,%g,%n,%r,%u,%y,%Y ROOT/a.txt ROOT/empty",
        "-du ROOT",
        "-du -s -h ROOT/logs",
        "-count ROOT ROOT/a.txt",
        *(f"-test -{test} ROOT/{name}" for test in "edfsz" for name in ("a.txt", "zero", "logs")),
        "-test -e ROOT/missing",
    ],
)
def test_reads_as_hadoop_does(line, tree, fs, hdfs):
    args = line.replace("URI", hdfs.uri + tree).replace("ROOT", tree).split()
    theirs = hdfs.run(*args)
    ours = fs(*args, code=theirs.returncode)
    cells = [line.split() for line in theirs.stdout.decode().splitlines()]
    assert [line.split() for line in ours.stdout.splitlines()] == cells


@pytest.mark.parametrize(
    "line",
    [
        "-mkdir ROOT/new",
        "-mkdir ROOT/x/y",
        "-mkdir -p ROOT/x/y ROOT/logs",
        "-mkdir ROOT/logs",
        "-touchz ROOT/new ROOT/a.txt",
        "-chmod 640 ROOT/a.txt ROOT/zero",
        "-chmod -R g+w,o=rX ROOT/logs",
        "-chmod -w ROOT/a.txt",
        "-chmod +t ROOT/logs",
        "-rm ROOT/missing ROOT/a.txt",
        "-rm -f ROOT/missing",
        "-rm ROOT/logs",
        "-rm -r -skipTrash ROOT/logs ROOT/*.txt",
        "-rmdir ROOT/empty ROOT/logs",
        "-mv ROOT/a.txt ROOT/renamed",
        "-mv ROOT/a.txt ROOT/logs ROOT/empty",
        "-mv ROOT/a.txt ROOT/zero",
        "-mv ROOT/a.txt ROOT/missing/a.txt",
        "-mv ROOT/logs ROOT/logs/deep",
        "-cp ROOT/logs ROOT/copy",
        "-cp ROOT/logs ROOT/empty",
        "-cp ROOT/a.txt ROOT/zero",
        "-cp -f ROOT/a.txt ROOT/zero",
        "-cp ROOT/a.txt ROOT/zero ROOT/missing",
        "-put LOCAL ROOT",
        "-put LOCAL/file ROOT/named",
        "-copyFromLocal -f LOCAL/file ROOT/a.txt",
        "-put LOCAL/file ROOT/a.txt",
    ],
)
def test_writes_as_hadoop_does(line, fs, hdfs, tmp_path):
    (tmp_path / "file").write_text("local")
    (tmp_path / "nothing").mkdir()

    def outcome(run):
        root = fill(hdfs)
        code = run(*line.replace("ROOT", root).replace("LOCAL", str(tmp_path)).split()).returncode
        listing = [line.split() for line in hdfs.shell("-ls", "-R", root).splitlines()]
        modes = {cells[-1].removeprefix(root): cells[0][:10] for cells in listing}
        return code, modes if "chmod" in line else list(modes), hdfs.files(root)

    assert outcome(lambda *args: fs(*args, code=None)) == outcome(hdfs.run)


def test_text_and_getmerge(fs, hdfs, tmp_path):
    root = hdfs.scratch()
    hdfs.write(f"{root}/a.gz", gzip.compress(b"one\n") + gzip.compress(b"two\n"))
    hdfs.write(f"{root}/b", b"three")
    assert fs("-text", f"{root}/*").stdout == hdfs.shell("-text", f"{root}/*") == "one\ntwo\nthree"
    fs("-getmerge", "-nl", root, tmp_path / "ours")
    hdfs.shell("-getmerge", "-nl", root, tmp_path / "theirs")
    assert (tmp_path / "ours").read_bytes() == (tmp_path / "theirs").read_bytes()


def test_plain_verbs_standard_input_and_the_home_folder(howdah, hdfs, tmp_path):
    def fs(*args, **options):
        return howdah("fs", *args, env={**hdfs.env, "HADOOP_USER_NAME": "etl"}, **options)

    hdfs.shell("-mkdir", "-p", "/user/etl")
    hdfs.shell("-chown", "etl", "/user/etl")
    fs("mkdir", "in")
    fs("put", "-", "in/piped", stdin="through a pipe")
    assert hdfs.read("/user/etl/in/piped") == b"through a pipe"
    assert fs("ls", "-C", "in").stdout == "in/piped\n"
    fs("get", "in", tmp_path)
    assert files_under(tmp_path) == {"in/piped": b"through a pipe"}
    assert fs("rm", "-r", "in", "--dry-run").stdout.startswith(f"delete {hdfs.uri}/user/etl/in\n")
    assert hdfs.exists("/user/etl/in")

    closed = hdfs.scratch()
    hdfs.shell("-chmod", "700", closed)
    assert "denied" in fs("test", "-e", f"{closed}/file", code=2).stderr


def test_rm_uses_the_trash_of_a_cluster_that_has_one(howdah):
    with Hdfs.start(settings={"fs.trash.interval": "60"}) as cluster:
        cluster.write("/data/kept", b"1")
        cluster.write("/data/gone", b"2")
        howdah("fs", "-rm", "/data/kept", env=cluster.env)
        howdah("fs", "-rm", "-skipTrash", "/data/gone", env=cluster.env)
        assert cluster.files("/data") == {}
        assert cluster.read("/user/*/.Trash/Current/data/*") == b"1"


def test_rm_deletes_nothing_that_the_client_expects_in_the_trash(howdah, hdfs, tmp_path):
    write_site_file(tmp_path / "core-site.xml", {"fs.trash.interval": "60"})
    path = f"{hdfs.uri}{hdfs.scratch()}/file"
    hdfs.write(path, b"1")
    refused = howdah("fs", "-rm", path, env={"HADOOP_CONF_DIR": str(tmp_path)}, code=1)
    assert "-skipTrash" in refused.stderr
    assert hdfs.exists(path)


def test_on_s3(howdah, s3, tmp_path):
    (tmp_path / "a").write_text("alpha")
    (tmp_path / "b").write_text("beta")
    root = s3.scratch()
    howdah("fs", "put", tmp_path / "*", f"{root}/in/", env=s3.env)
    howdah("fs", "mv", f"{root}/in", f"{root}/moved", env=s3.env)
    assert s3.files(root) == {"moved/a": b"alpha", "moved/b": b"beta"}
    assert howdah("fs", "cat", f"{root}/*/*", env=s3.env).stdout == "alphabeta"
    howdah("fs", "rm", "-r", f"{root}/moved", env=s3.env)
    assert s3.files(root) == {}
