import json

import pytest

from testbed.control_plane import kubeconfig
from tests.support.packs import cli


@pytest.mark.parametrize(
    ("flags", "warns"), [(["--timeout=5m"], True), (["--timeout=5m", "--once"], False), ([], False)]
)
def test_a_timeout_without_once_is_a_warning_and_the_start_goes_on(tmp_path, flags, warns):
    # The missing plugin ends the start before any request.
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": str(tmp_path / "missing")}
    (tmp_path / "config").write_text(json.dumps(kubeconfig("https://127.0.0.1:1", None, {"exec": plugin})))
    result = cli("run", *flags, "--kubeconfig", tmp_path / "config")
    assert ("WARNING --timeout has no effect without --once" in result.stderr) == warns
    assert "is not installed" in result.stderr
