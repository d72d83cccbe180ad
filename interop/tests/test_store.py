"""The stores' one conformance suite, against real servers."""

import re
import subprocess

import pytest

from interop import workspace


@pytest.mark.parametrize("kind", ["hdfs", "s3", "azure"])
def test_store_conforms(kind, request):
    server = request.getfixturevalue(kind)
    env = {**server.env, "HOWDAH_TEST_PLACE": f"{server.uri}/conformance"}
    suite = ["test", "--workspace", "--test", "store", "--", "--ignored", "real_server"]
    result = subprocess.run(
        [workspace.cargo(), *suite],
        cwd=workspace.ROOT,
        env=workspace.clean_environment(env),
        stdout=subprocess.PIPE,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stdout
    assert re.search(r"\b[1-9]\d* passed", result.stdout), result.stdout
