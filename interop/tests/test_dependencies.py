"""The rules of deny.toml."""

import subprocess

from interop import tools
from interop.workspace import ROOT


def test_licences_are_permissive_and_there_is_one_arrow():
    deny = tools.conda("cargo-deny", "0.19.0") / "bin/cargo-deny"
    argv = [deny, "--locked", "check", "licenses", "bans", "sources"]
    result = subprocess.run(argv, cwd=ROOT, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
