import shutil
import subprocess

from interop.datasets import read_dataset
from interop.server import files_under
from interop.workspace import ROOT, RUN_SECONDS


def tour(howdah, folder, *args):
    """Runs it with nothing on PATH but the basic tools, so with no Python and no JVM."""
    (folder / "bin").mkdir()
    tools = "bash cat cp dirname find grep gunzip gzip head ls mkdir mkfifo mktemp rm sed seq sort"
    for tool in [*tools.split(), "awk", "cut", "date", "diff", "sleep", "tail", "tr", "uniq", "wc"]:
        (folder / "bin" / tool).symlink_to(shutil.which(tool))
    (folder / "tmp").mkdir()
    env = {"PATH": folder / "bin", "TMPDIR": folder / "tmp", "HOWDAH_BIN_DIR": howdah.path.parent}
    return subprocess.run(
        [ROOT / "scripts/tour", *args],
        env=howdah.environment(env),
        capture_output=True,
        text=True,
        timeout=RUN_SECONDS,
    )


def test_every_chapter_runs_and_leaves_nothing_behind(howdah, howdah_sim, tmp_path):
    result = tour(howdah, tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("\n== ") == len(list(ROOT.glob("scripts/tour.d/*.sh")))
    assert "$ howdah salesforce update -b lake -s state Account Contact" in result.stdout
    assert list((tmp_path / "tmp").iterdir()) == []


def test_the_kept_dataset_holds_the_changes(howdah, howdah_sim, tmp_path):
    assert tour(howdah, tmp_path, "--keep", "salesforce").returncode == 0
    (folder,) = tmp_path.glob("tmp/*/salesforce/lake/account")
    rows = read_dataset(files_under(folder))
    assert len(rows) == 1998
    assert [row["Id"] for row in rows if row["Name"] == "Mahout & Daughters"] == [rows[0]["Id"]]


def test_an_unknown_chapter_lists_the_known_ones(howdah, tmp_path):
    result = tour(howdah, tmp_path, "salesfarce")
    assert result.returncode == 2
    assert "salesforce" in result.stdout
