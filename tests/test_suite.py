import os
import subprocess
import sys

import pytest

from tests.support.packs import ROOT


@pytest.mark.slow
@pytest.mark.parametrize(("ci", "outcome"), [("", "1 skipped"), ("true", "1 error")])
def test_without_the_cluster_its_tests_skip_and_say_why_except_in_ci(tmp_path, ci, outcome):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-p",
        "no:cacheprovider",
        "tests/loop/test_at_rest.py::test_a_restart_makes_no_write",
    ]
    result = subprocess.run(
        command, cwd=ROOT, env=os.environ | {"CI": ci, "PATH": str(tmp_path)}, text=True, capture_output=True
    )
    assert outcome in result.stdout
    assert "the test cluster" in result.stdout
