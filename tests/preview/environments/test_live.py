import json
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from reconciler.preview.environments import live
from tests.support.gitops import application
from tests.support.kube import Kube
from tests.support.loop import install_crds
from tests.support.packs import cli, sample

TEMPLATE = """\
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ name }}}
data: {text: {{ spec.text }}, domain: {{ cluster.domain }}}
"""


@pytest.fixture
def preview(repo):
    """Takes the environments, and each context's cluster and user. The first context is the current one."""
    repo.write_pack(TEMPLATE)
    repo.write({"apps/one.json": sample({"text": "old"})})

    def run(entries, contexts, *flags):
        config = {
            "current-context": next(iter(contexts)),
            "clusters": [{"name": name, "cluster": item["cluster"]} for name, item in contexts.items()],
            "users": [{"name": name, "user": item.get("user", {})} for name, item in contexts.items()],
            "contexts": [
                {"name": name, "context": {"cluster": name, "user": name, "namespace": item.get("namespace")}}
                for name, item in contexts.items()
            ],
        }
        repo.write({"kubeconfig": config, "all.yaml": [{"path": "apps"} | entry for entry in entries]})
        return cli(
            "diff", "--environments=all.yaml", "--live", "--packs=pack", "--kubeconfig=kubeconfig", *flags
        )

    return run


@pytest.fixture
def closed_port():
    """It is bound, so that nothing else gets it, but refuses connections."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield {"cluster": {"server": f"https://127.0.0.1:{reserved.getsockname()[1]}"}}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if len(self.server.requests) > self.server.answers:
            self.server.has_ended.wait()
            return
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(b"{}")

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    """Gives `answers` answers, and then hangs."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.answers, server.status, server.has_ended = [], 0, 200, threading.Event()
        server.context = {"cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.has_ended.set()
        server.shutdown()


@pytest.fixture
def shared_kube(kube, shared_testbed):
    """A second cluster that costs no start, beside the test's own."""
    other = Kube(shared_testbed, f"{kube.namespace}-shared")
    other.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": other.namespace}})
    yield other
    other.clean_up()


@pytest.mark.own_cluster(nodes=0)
def test_two_clusters_and_one_that_cannot_be_reached_are_previewed_in_one_run(
    kube, shared_kube, repo, preview, closed_port
):
    repo.write({"prod.yaml": {"domain": "prod.test"}})
    clusters = {"dev": (shared_kube, []), "prod": (kube, ["--values=prod.yaml"])}
    contexts = {"lost": closed_port}
    for name, (cluster, values) in clusters.items():
        install_crds(cluster, repo.folder / "pack")
        cluster.create(sample({"text": "old"}))
        assert cli("run", "--once", "--packs=pack", *values, *cluster.flags).exit_code == 0
        address = {"server": cluster.server, "certificate-authority": cluster.authority}
        contexts[name] = {
            "cluster": address,
            "user": {"token": cluster.token},
            "namespace": cluster.namespace,
        }
    kube.create(sample({"text": "old"}, "two"))
    repo.write({"apps/one.json": sample({"text": "new"}), "more/two.json": sample({"text": "old"}, "two")})
    entries = [{"name": name, "context": name} for name in contexts]
    entries[2] |= {"values": "prod.yaml", "path": ["apps", "more"]}
    audits = [cluster.audit() for cluster, _ in clusters.values()]

    result = preview(entries, contexts, "--json-file=report.json")

    assert [audit.writes() for audit in audits] == [[], []]
    assert result.exit_code == 2
    (error,) = result.stderr.splitlines()
    assert error.startswith(
        'error: lost: the context "lost" cannot be previewed: cannot reach the API server'
    )
    assert (
        "lost (context lost)  Not previewed\n"
        "dev (context dev)    1 to update in 1 of 1 resource\n"
        "prod (context prod)  1 to create, 1 to update in 2 of 2 resources\n"
        "\n== dev, prod\n"
    ) in result.stdout
    assert result.stdout.count("+ new") == 1
    _, dev, prod = json.loads((repo.folder / "report.json").read_text())["environments"]
    for environment, cluster, domain in ((dev, shared_kube, "cluster.local"), (prod, kube, "prod.test")):
        (change,) = environment["resources"][0]["changes"]
        assert (change["namespace"], change["after"]["data"]["domain"]) == (cluster.namespace, domain)
        assert [field["path"] for field in change["fields"]] == ["data.text"]


def test_the_current_context_never_stands_in_for_a_missing_or_unknown_one(preview, server):
    server.answers = 99
    result = preview([{"name": "a"}, {"name": "b", "context": "gone"}], {"current": server.context})
    assert (result.exit_code, server.requests) == (2, [])
    assert result.stderr.splitlines() == [
        "error: a: all.yaml:2: context: is required with --live, "
        "which never takes the current context: add it",
        'error: b: kubeconfig: has no context "gone": see kubectl config get-contexts',
    ]


@pytest.mark.parametrize("answers", [0, 1], ids=["from the start", "during the preview"])
def test_a_cluster_that_hangs_is_given_up(preview, server, closed_port, monkeypatch, answers):
    monkeypatch.setattr(live, "_ANSWER_SECONDS", 1)
    monkeypatch.setattr(live, "_SECONDS_BETWEEN_CHECKS", 0.1)
    server.answers = answers
    contexts = {"hangs": server.context, "closed": closed_port}
    first, second = preview(
        [{"name": name, "context": name} for name in contexts], contexts
    ).stderr.splitlines()
    assert first.endswith('"hangs" cannot be previewed: no answer from the API server within 1 s')
    assert second.startswith("error: closed: ")


def test_refused_credentials_and_a_plugin_that_hangs_are_one_error_each(preview, server, monkeypatch):
    monkeypatch.setattr(live, "_ANSWER_SECONDS", 1)
    server.answers, server.status = 99, 401
    waits = ["-c", "import signal; signal.pause()"]
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable, "args": waits}
    contexts = {"plugin": server.context | {"user": {"exec": plugin}}, "refused": server.context}
    first, second = preview(
        [{"name": name, "context": name} for name in contexts], contexts
    ).stderr.splitlines()
    assert first.endswith("its credential plugin took more than 1 s: log in first")
    assert second.startswith('error: refused: the context "refused" cannot be previewed: ')


def test_several_clusters_are_not_compared_with_one_context(repo, preview, closed_port):
    repo.write({f"hub/{name}.yaml": application("apps", name, {"name": name}) for name in ("eu", "us")})
    result = preview([{"name": "hub", "path": "hub", "context": "hub"}], {"hub": closed_port})
    assert result.exit_code == 2
    assert "deploys to several clusters (cluster eu, cluster us)" in result.stdout


def test_a_token_that_cannot_be_sent_is_an_error_of_its_context_alone(preview, server, closed_port):
    contexts = {"wrapped": server.context | {"user": {"token": "sword\nfish"}}, "lost": closed_port}
    result = preview([{"name": name, "context": name} for name in contexts], contexts)
    assert (result.exit_code, result.stdout.count("Not previewed")) == (2, 2)
    assert "sword" not in result.output
