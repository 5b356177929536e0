"""Runs the action's own steps, against a local stand-in for GitHub's comments API."""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml

from tests.support.objects import config_map, job
from tests.support.packs import ROOT, sample

pytestmark = pytest.mark.slow
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
BOT = {"login": "github-actions[bot]", "type": "Bot"}


class Handler(BaseHTTPRequestHandler):
    def answer(self, status, body=None, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_GET(self):
        url = urlsplit(self.path)
        if url.path != "/repos/org/repo/issues/7/comments":
            return self.answer(403)
        page = int(parse_qs(url.query).get("page", [1])[0])
        following = {"Link": f'<{self.server.url}{url.path}?page={page + 1}>; rel="next"'}
        return self.answer(
            200,
            self.server.comments[(page - 1) * 100 : page * 100],
            **following if len(self.server.comments) > page * 100 else {},
        )

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["body"]
        if status := {"Bearer write": None, "Bearer read": 403}.get(self.headers["Authorization"], 500):
            return self.answer(status)
        self.server.writes.append(self.command)
        if self.command == "POST":
            self.server.comments.append({"id": len(self.server.comments), "user": BOT, "body": body})
        else:
            self.server.comments[int(self.path.removeprefix("/repos/org/repo/issues/comments/"))]["body"] = (
                body
            )
        return self.answer(200, {})

    do_PATCH = do_POST  # noqa: N815


@pytest.fixture
def github():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.writes = f"http://127.0.0.1:{server.server_port}", []
        server.comments = [
            {"id": number, "user": {"login": "person", "type": "User"}, "body": "Nice"}
            for number in range(230)
        ]
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.fixture
def run_action(repo, github, tmp_path):
    repo.write_pack(owns=["v1/ConfigMap", "batch/v1/Job"])
    repo.commit(
        {f"{path}/one.json": sample({"objects": [config_map(), job("a")]}) for path in ("dev", "prod")}
    )
    (tmp_path / "event").write_text(json.dumps({"pull_request": {"number": 7}}))

    def run(token="write", install=False, **chosen):
        inputs = {name: given.get("default") for name, given in ACTION["inputs"].items()}
        inputs |= {
            "paths": "dev\nprod\n",
            "arguments": "--packs pack",
            "base": "main",
            "token": token,
            "python": sys.executable,
        } | chosen
        runner = {
            "RUNNER_TEMP": tmp_path,
            "GITHUB_ACTION_PATH": ROOT,
            "GITHUB_API_URL": github.url,
            "GITHUB_REPOSITORY": "org/repo",
        }
        runner |= {
            "GITHUB_EVENT_PATH": tmp_path / "event",
            "GITHUB_STEP_SUMMARY": tmp_path / "summary",
            "GITHUB_OUTPUT": tmp_path / "output",
        }
        if not install and not (tmp_path / "reconciler").exists():
            (tmp_path / "reconciler").symlink_to(sys.prefix)
        for step in ACTION["runs"]["steps"][0 if install else 1 :]:
            given = {
                name: inputs[re.fullmatch(r"\$\{\{ inputs\.(\S+) \}\}", value)[1]]
                for name, value in step["env"].items()
            }
            result = subprocess.run(
                ["bash", "-ec", step["run"]], env=os.environ | runner | given, text=True, capture_output=True
            )
            assert "Traceback" not in result.stderr
        return result

    return run


def change(repo, path, value="new", script="a"):
    repo.write({f"{path}/one.json": sample({"objects": [config_map(key=value), job(script)]})})


def wheel_of_a_driver(folder):
    """The driver `idle`, which leaves everything to the templates."""
    code = """
from reconciler.driver import Decision, State

class Idle:
    def settled(self, resource): return None
    def values(self, resource, facts): return {}
    def decide(self, resource, facts, desired): return Decision(State.READY, "Ready", "")
"""
    metadata = {
        "METADATA": "Metadata-Version: 2.1\nName: idle\nVersion: 1.0\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": "[reconciler.drivers]\nidle = idle:Idle\n",
        "RECORD": "",
    }
    with zipfile.ZipFile(folder / "idle-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("idle.py", code)
        for name, text in metadata.items():
            wheel.writestr(f"idle-1.0.dist-info/{name}", text)
    return wheel.filename


def test_one_comment_for_each_environment_is_kept_up_to_date(repo, github, run_action, tmp_path):
    repo.write_pack(owns=["v1/ConfigMap", "batch/v1/Job"], driver="idle")
    repo.commit()
    change(repo, "dev")
    assert run_action(install=True, drivers=str(wheel_of_a_driver(tmp_path))).returncode == 0
    assert github.writes == ["POST"]
    assert "+ new" in github.comments[230]["body"]
    assert (tmp_path / "output").read_text() == "changed=true\n"

    github.comments[0]["body"] = github.comments[230]["body"]
    change(repo, "prod")
    run_action()
    assert github.writes == ["POST", "POST"]

    repo.git("restore", "dev")
    run_action()
    assert github.writes == ["POST", "POST", "PATCH"]
    assert ["No object changes" in github.comments[index]["body"] for index in (0, 230, 231)] == [
        False,
        True,
        False,
    ]


def test_an_environments_file_gets_one_comment_though_one_environment_fails(
    repo, github, run_action, tmp_path
):
    repo.commit({"all.yaml": [{"name": name, "path": name} for name in ("dev", "prod", "lost")]})
    change(repo, "dev")
    change(repo, "prod")
    assert run_action(paths="", environments="all.yaml").returncode == 1
    assert github.writes == ["POST"]
    body = github.comments[-1]["body"]
    assert "#### `dev`, `prod`\n" in body
    assert "| `lost` | Not previewed |" in body
    assert (tmp_path / "output").read_text() == "changed=true\n"

    result = run_action(paths="")
    assert (result.returncode, github.writes) == (1, ["POST"])
    assert "give the input paths or environments" in result.stdout


def test_a_read_only_token_still_gets_the_job_summary(repo, github, run_action, tmp_path):
    change(repo, "prod")
    repo.write({"json.py": "raise SystemExit('the pull request was imported')"})
    result = run_action("read")
    assert (result.returncode, github.writes) == (0, [])
    assert "::notice::The token may not comment" in result.stdout
    assert "#### `prod`" in (tmp_path / "summary").read_text()


def test_a_refused_change_or_a_comment_that_cannot_be_written_fails_the_step(repo, github, run_action):
    change(repo, "dev", script="b")
    assert run_action().returncode == 1
    assert "**Refused:**" in github.comments[-1]["body"]
    change(repo, "dev")
    assert run_action("server trouble").returncode == 1


def test_actionlint_accepts_the_action_and_the_example_workflow(repo, clients):
    workflow = (
        (ROOT / "examples/gitops/.github/workflows/preview.yaml")
        .read_text()
        .replace("OWNER/template-reconciler@COMMIT", "./")
    )
    repo.write({"action.yml": (ROOT / "action.yml").read_text(), ".github/workflows/preview.yaml": workflow})
    assert subprocess.run(["actionlint"]).returncode == 0
    repo.write({".github/workflows/preview.yaml": workflow.replace("paths:", "pahts:")})
    assert subprocess.run(["actionlint"]).returncode == 1


@pytest.mark.parametrize(
    ("addition", "exit_status"), [("  etcdOptions: [--log-level=warn]\n", 0), ("  sise: 1\n", 1)]
)
def test_the_gitlab_recipe_passes_on_differences_and_fails_on_errors(repo, clients, addition, exit_status):
    shutil.copytree(ROOT / "examples/gitops", repo.folder, dirs_exist_ok=True)
    repo.commit()
    repo.write({"base/etcd.yaml": (repo.folder / "base/etcd.yaml").read_text() + addition})
    (script,) = yaml.safe_load((repo.folder / ".gitlab-ci.yml").read_text())["preview"]["script"]
    variables = {
        "CI_MERGE_REQUEST_DIFF_BASE_SHA": repo.git("rev-parse", "HEAD"),
        "PATH": f"{sys.prefix}/bin:{os.environ['PATH']}",
    }
    assert subprocess.run(["bash", "-ec", script], env=os.environ | variables).returncode == exit_status
    assert (repo.folder / "preview.md").read_text().startswith("### ")
