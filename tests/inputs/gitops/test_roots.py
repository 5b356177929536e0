"""Overlays and links in a whole repository."""

import http.server
import os
import threading

import pytest
import yaml

from reconciler.inputs.gitops import kustomize
from tests.support.gitops import Rendered, changes, flux, kustomization, resource, stream
from tests.support.packs import cli


@pytest.fixture
def overlays(gitops):
    gitops.commit(
        {
            "base/kustomization.yaml": kustomization("one.yaml"),
            "base/one.yaml": resource(),
            "dev/kustomization.yaml": kustomization("../base"),
            "prod/kustomization.yaml": kustomization("../base", patches=[{"path": "patch.yaml"}]),
            "prod/patch.yaml": resource(text="prod"),
        }
    )
    return gitops


def test_each_root_is_rendered_and_its_bases_are_not(overlays, tmp_path):
    result = cli("render", ".", "--packs=pack")
    assert [item["data"]["text"] for item in yaml.safe_load_all(result.stdout)] == ["old", "prod"]
    assert ([line for line in result.stdout.splitlines() if line[0] == "#"], result.stderr) == (
        ["# dev", "# prod"],
        "",
    )
    cli("render", ".", "--packs=pack", "--out-dir", tmp_path / "out")
    written = sorted(str(file.relative_to(tmp_path / "out")) for file in tmp_path.glob("out/**/*.yaml"))
    assert written == ["dev/default/configmap_one.yaml", "prod/default/configmap_one.yaml"]


@pytest.mark.parametrize(
    "broken", [kustomization("../base", "absent.yaml"), "resources: [../base", kustomization("../dev")]
)
def test_an_overlay_that_does_not_build_hides_no_other_and_deletes_nothing(overlays, broken):
    overlays.write({"dev/kustomization.yaml": broken, "prod/patch.yaml": resource(text="new")})
    preview, rendered = overlays.preview("."), Rendered()
    assert (preview.exit_code, changes(preview)) == (2, ["prod: update default/one"])
    assert [item.startswith("error: dev") for item in preview.consequences] == [True]
    assert (rendered.exit_code, rendered.texts) == (2, ["new"])


def test_only_an_overlay_whose_files_differ_is_built_for_both_revisions(overlays, monkeypatch):
    built, run_build = [], kustomize.run_build
    monkeypatch.setattr(kustomize, "run_build", lambda *given: built.append(given[1]) or run_build(*given))
    overlays.write({"prod/patch.yaml": resource(text="new")})
    preview = overlays.preview(".")
    assert (changes(preview), sorted(built)) == (["prod: update default/one"], ["dev", "prod", "prod"])
    assert [len(item["resources"]) for item in preview.report["environments"]] == [1, 1]


def test_links_that_swap_their_targets_change_a_build(overlays):
    def link(**targets):
        for name, target in targets.items():
            (overlays.folder / "prod" / name).unlink(missing_ok=True)
            (overlays.folder / "prod" / name).symlink_to(target)

    patches = [{"path": "first"}, {"path": "last"}]
    link(first="patch.yaml", last="other.yaml")
    overlays.commit(
        {
            "prod/other.yaml": resource(text="other"),
            "prod/kustomization.yaml": kustomization("../base", patches=patches),
        }
    )
    link(first="other.yaml", last="patch.yaml")
    assert changes(overlays.preview(".")) == ["prod: update default/one"]


def test_kustomizes_message_names_the_overlay(overlays):
    overlays.write({"dev/kustomization.yaml": kustomization("absent.yaml")})
    assert any(line.startswith("dev: ") and "absent.yaml" in line for line in Rendered().stderr.splitlines())


def test_a_kustomization_may_use_any_file_of_the_repository_and_none_outside(gitops):
    gitops.write(
        {
            "base/one.yaml": resource(),
            "overlay/kustomization.yaml": kustomization("../base/one.yaml", namespace="a"),
        }
    )
    assert Rendered().names == Rendered("overlay").names == ["a/one"]
    gitops.write(
        {"../secret.yaml": resource(), "overlay/kustomization.yaml": kustomization("../../secret.yaml")}
    )
    assert (Rendered("overlay").exit_code, Rendered("overlay").names) == (2, [])
    assert "overlay: is not built, as it uses a file outside the repository" in Rendered().stderr


@pytest.fixture
def server():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.requests.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(stream(resource("remote")).encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}/a.yaml"
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    "fields",
    [
        "resources: [URL]",
        "Bases: [URL]",
        "resources: [URL/repo.git//base]",
        "patches: [{path: URL}]",
        "configMapGenerator: [{name: a, files: [key=URL]}]",
        "transformers: ['{apiVersion: builtin, kind: PatchTransformer, metadata: {name: a}, path: URL}']",
    ],
)
def test_a_kustomization_that_was_only_found_fetches_nothing(overlays, server, fields):
    overlays.write(
        {
            "dev/kustomization.yaml": kustomization("../base", "inner"),
            "dev/inner/kustomization.yaml": fields.replace("URL", server.url),
        }
    )
    preview = overlays.preview(".")
    assert (server.requests, preview.changes) == ([], [])
    assert "dev: is not built, as dev/inner/kustomization.yaml has a remote base" in preview.consequences[0]


def test_a_kustomization_that_is_named_fetches_and_says_so(gitops, server):
    gitops.write({"app/kustomization.yaml": kustomization(server.url), "cluster/ks.yaml": flux("./app")})
    assert (Rendered("cluster").names, server.requests) == ([], [])
    rendered = Rendered("app")
    assert rendered.names == ["default/remote"]
    assert "which kustomize fetches from the network" in rendered.stderr


def test_links_are_followed_inside_the_repository_only(gitops, tmp_path):
    gitops.commit(
        {"shared/one.yaml": resource(), "apps/two.yaml": resource("two"), "../outside/a.yaml": resource("a")}
    )
    for name, target in {
        "shared": "../shared",
        "again": "../shared",
        "up": "..",
        "out": tmp_path / "outside",
    }.items():
        (gitops.folder / "apps" / name).symlink_to(target)
    (gitops.folder / "shared/back").symlink_to("../apps")
    rendered = Rendered("apps")
    assert rendered.names == ["default/two", "default/one"]
    assert [line.split(": ")[1] for line in rendered.stderr.splitlines()] == ["apps/out", "apps/up"]
    gitops.commit()
    gitops.write({"shared/one.yaml": resource(text="new")})
    assert changes(gitops.preview("apps")) == ["apps: update default/one"]


def test_plain_folders_need_no_kustomize(gitops, monkeypatch):
    gitops.write({"cluster/ks.yaml": flux("./apps", targetNamespace="shop"), "apps/one.yaml": resource()})
    monkeypatch.setenv("PATH", os.devnull)
    assert Rendered().names == ["shop/one"]
    gitops.write({"apps/kustomization.yaml": kustomization("one.yaml")})
    assert "apps: is a kustomization: install kustomize or kubectl" in Rendered().stderr


def test_plain_folders_of_a_repository_may_share_names_but_those_of_a_plain_folder_may_not(gitops):
    gitops.write({"envs/dev/one.yaml": resource(), "envs/prod/one.yaml": resource(text="prod")})
    assert "is also defined at envs/dev/one.yaml" in Rendered().stderr
    gitops.write(
        {
            "sets.yaml": {
                "apiVersion": "argoproj.io/v1alpha1",
                "kind": "ApplicationSet",
                "metadata": {"name": "a"},
            }
        }
    )
    assert Rendered().texts == ["old", "prod"]
