import contextlib
import os
import re
import signal
import subprocess
import sys

from tests.support.packs import ROOT

BLOCKS = re.findall(r"^```(.*)\n((?s:.*?))^```", (ROOT / "docs/tutorial.md").read_text(), re.MULTILINE)


def test_its_commands_work_and_print_what_it_shows(kube, tmp_path):
    script = "".join(
        text if kind == "sh" else f"status=0; (\n{text}) || status=$?; test $status = 1\n"
        for kind, text in BLOCKS
        if kind
    )
    environment = kube.cluster.environment() | {"KUBECACHEDIR": str(tmp_path / "cache")}
    environment["PATH"] = f"{sys.prefix}/bin:{environment['PATH']}"
    with (tmp_path / "output").open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-e", "-o", "pipefail", "-c", script],
            cwd=tmp_path,
            env=environment,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        assert shell.wait(600) == 0, (tmp_path / "output").read_text()
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    shown = [text for kind, text in BLOCKS if not kind]
    assert len(shown) == 4
    assert [text for text in shown if text not in (tmp_path / "output").read_text()] == []
