"""`howdah sync` between real HDFS clusters and S3, checked with Hadoop's client and boto3."""

import random
import subprocess
import time

from interop.hdfs import Hdfs, write_site_file
from interop.server import files_under

TREE = {
    "dt=2024-01-01/part-00000.gz": random.Random(1).randbytes(70_000),
    "dt=2024-01-01/_SUCCESS": b"",
    "dt=2024-01-02/.hidden": b"hidden",
    "naïve 100% #1?/a+b&c.txt": b"awkward name",
    "large": random.Random(2).randbytes(9_000_000),
}


def data(files):
    return {path: content for path, content in files.items() if not path.startswith("_howdah/")}


def on_disk(folder, files):
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
    return folder


def on_hdfs(cluster, folder, files, *options):
    """The URI of a new folder that Hadoop's own client has filled."""
    path = f"{cluster.scratch()}/data"
    cluster.shell(*options, "-put", on_disk(folder, files), path)
    return cluster.uri + path


def counts(howdah, *args, **options):
    result = howdah.json("sync", *args, **options)["result"]
    kinds = ("copied", "replaced", "updated", "deleted", "unchanged")
    return {kind: result[kind]["files"] for kind in kinds if result[kind]["files"]}


def test_a_mode_without_its_acl_opens_nothing(howdah, hdfs, hdfs2, tmp_path):
    names = [f"part-{number}" for number in range(20)]
    source = on_hdfs(hdfs, tmp_path, dict.fromkeys([*names, "audit/pay"], b"1"))
    hdfs.shell("-chmod", "640", f"{source}/part-0")
    acl = "user::rwx,group::---,group:audit:rwx,other::---"
    hdfs.shell("-setfacl", "-R", "--set", acl, f"{source}/audit")
    target = f"{hdfs2.uri}{hdfs2.scratch()}/copy"

    assert counts(howdah, source, target) == {"copied": 21}
    paths = [f"{target}/{path}" for path in ("audit", "audit/pay", "part-0", "part-1")]
    assert hdfs2.shell("-stat", "%a", *paths).split() == ["700", "700", "640", "644"]
    assert counts(howdah, source, target) == {"unchanged": 21}


def test_a_large_file_is_read_back_while_it_is_written(howdah, hdfs, tmp_path):
    content = random.Random(3).randbytes(70 << 20)
    write_site_file(tmp_path / "hdfs-site.xml", {"dfs.blocksize": str(12 << 20)})
    target = f"{hdfs.uri}{hdfs.scratch()}/copy"
    source = on_disk(tmp_path / "source", {"large": content})
    howdah("sync", source, target, env={"HADOOP_CONF_DIR": str(tmp_path)})
    assert data(hdfs.files(target)) == {"large": content}


def test_between_two_clusters_with_delete_and_undo(howdah, hdfs, hdfs2, tmp_path):
    source = on_hdfs(hdfs, tmp_path / "a", TREE, "-D", "dfs.blocksize=1048576")
    hdfs.shell("-mkdir", f"{source}/empty")
    before = {"large": TREE["large"], "dt=2024-01-02/.hidden": b"HIDDEN", "old/extra": b"extra"}
    target = on_hdfs(hdfs2, tmp_path / "b", before)
    expected = {"copied": 3, "replaced": 1, "updated": 1, "deleted": 1}

    assert counts(howdah, source, target, "--delete", "--dry-run") == expected
    assert hdfs2.files(target) == before
    assert counts(howdah, source, target, "--delete") == expected
    assert data(hdfs2.files(target)) == TREE
    assert hdfs2.exists(f"{target}/empty")
    assert not hdfs2.exists(f"{target}/old")
    assert counts(howdah, source, target, "--delete") == {"unchanged": 5}

    howdah("runs", "undo", target)
    assert data(hdfs2.files(target)) == before


def test_times_modes_owners_and_acls_follow(howdah, hdfs, hdfs2, tmp_path):
    source = on_hdfs(hdfs, tmp_path, {"closed/file": b"secret"})
    hdfs.shell("-chmod", "-R", "750", f"{source}/closed")
    hdfs.shell("-chown", "-R", "etl:finance", f"{source}/closed")
    hdfs.shell("-setfacl", "-R", "-m", "user:audit:r-x", f"{source}/closed")
    target = hdfs2.uri + hdfs2.scratch()

    def status(cluster, root, fields):
        return cluster.shell("-stat", fields, f"{root}/closed", f"{root}/closed/file")

    def acls(cluster, root):
        return cluster.shell("-getfacl", "-R", f"{root}/closed").replace(root, "")

    howdah("sync", source, target)
    assert status(hdfs2, target, "%a %Y") == status(hdfs, source, "%a %Y")
    assert "audit" not in acls(hdfs2, target)
    owned = (source, target, "--preserve", "times,owner")
    assert counts(howdah, *owned) == {"updated": 1}
    assert acls(hdfs2, target) == acls(hdfs, source)
    assert counts(howdah, *owned) == {"unchanged": 1}


def test_to_s3_and_back(howdah, hdfs, hdfs2, s3, tmp_path):
    source, bucket = on_hdfs(hdfs, tmp_path, TREE), s3.scratch()
    assert counts(howdah, source, bucket, env=s3.env) == {"copied": 5}
    assert data(s3.files(bucket)) == TREE
    assert counts(howdah, source, bucket, env=s3.env) == {"unchanged": 5}

    s3.write(f"{bucket}/dt=2024-01-02/.hidden", b"HIDDEN")
    s3.write(f"{bucket}/extra", b"extra")
    before = data(s3.files(bucket))
    changes = counts(howdah, source, bucket, "--delete", env=s3.env)
    assert changes == {"replaced": 1, "deleted": 1, "unchanged": 4}

    target = hdfs2.uri + hdfs2.scratch()
    howdah("sync", bucket, target, env=s3.env)
    assert data(hdfs2.files(target)) == TREE
    howdah("runs", "undo", bucket, env=s3.env)
    assert data(s3.files(bucket)) == before


def test_one_file_over_another_with_delete(howdah, hdfs, hdfs2):
    """The case in which DistCp deleted its own target."""
    source, target = hdfs.uri + hdfs.scratch(), hdfs2.uri + hdfs2.scratch()
    hdfs.write(f"{source}/a", b"new")
    hdfs2.write(f"{target}/b", b"old")
    hdfs2.write(f"{target}/c", b"other")
    howdah("sync", f"{source}/a", f"{target}/b", "--delete")
    assert data(hdfs2.files(target)) == {"b": b"new", "c": b"other"}


def test_a_name_that_hdfs_refuses_fails_alone_and_blocks_deletion(howdah, hdfs, tmp_path):
    source, target = on_disk(tmp_path, {"10:30.log": b"1", "fine": b"2"}), hdfs.uri + hdfs.scratch()
    hdfs.write(f"{target}/extra", b"3")
    assert "10:30.log" in howdah("sync", source, target, "--delete", code=6).stderr
    assert data(hdfs.files(target)) == {"fine": b"2", "extra": b"3"}
    howdah("sync", source, target, "--delete", "--exclude", "*:*")
    assert data(hdfs.files(target)) == {"fine": b"2"}


def test_a_killed_run_resumes(howdah, hdfs, tmp_path):
    files = {f"{number:02}": random.Random(number).randbytes(50_000) for number in range(40)}
    source, target = on_disk(tmp_path, files), hdfs.uri + hdfs.scratch()
    slowly = [howdah.path, "sync", source, target, "--batch-files=2", "--bandwidth=100kB"]
    with subprocess.Popen(slowly, env=howdah.environment()) as run:
        while run.poll() is None and not hdfs.exists(f"{target}/02"):
            time.sleep(0.05)
        run.kill()
    assert data(hdfs.files(target)).items() < files.items()

    resumed = counts(howdah, source, target)
    assert resumed["unchanged"] >= 3
    assert resumed["unchanged"] + resumed["copied"] == len(files)
    assert data(hdfs.files(target)) == files
    assert not hdfs.files(f"{target}/_howdah/staging")


def test_survives_a_datanode_that_stops(howdah, tmp_path):
    files = {str(number): random.Random(number).randbytes(200_000) for number in range(12)}
    source = on_disk(tmp_path / "source", files)
    with Hdfs.start(datanodes=6) as cluster:
        howdah("sync", source, f"{cluster.uri}/before", env=cluster.env)
        cluster.stop_datanode(0)
        howdah("sync", f"{cluster.uri}/before", tmp_path / "back", env=cluster.env)
        assert data(files_under(tmp_path / "back")) == files
        howdah("sync", source, f"{cluster.uri}/after", env=cluster.env)
        assert data(cluster.files("/after")) == files
