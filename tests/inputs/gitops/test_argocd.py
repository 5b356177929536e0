import pytest

from tests.support.gitops import URL, Rendered, application, changes, kustomization, resource, stream
from tests.support.packs import cli
from tests.support.repo import Preview


def test_an_app_of_apps_is_followed_and_the_destination_is_only_a_default(gitops):
    gitops.write(
        {
            "root.yaml": application("argo", "root"),
            "argo/shop.yaml": application("shop"),
            "shop/all.yaml": stream(resource(), resource("two", "own")),
        }
    )
    rendered = Rendered()
    assert (rendered.names, rendered.stderr) == (["shop/one", "own/two"], "")


def test_each_destination_is_an_environment(gitops):
    apps = [application("shop", name, {"name": name, "namespace": "shop"}) for name in ("dev", "prod")]
    gitops.commit({"argo/all.yaml": stream(*apps), "shop/one.yaml": resource()})
    gitops.write({"argo/all.yaml": apps[1], "shop/one.yaml": resource(text="new")})
    assert changes(gitops.preview(".")) == [
        "argo (cluster dev): delete shop/one",
        "argo (cluster prod): update shop/one",
    ]


@pytest.mark.parametrize(
    ("directory", "expected"),
    [
        ({}, ["a", "b"]),
        ({"recurse": True}, ["a", "b", "c"]),
        ({"recurse": True, "exclude": "{a.yaml,deep/*}"}, ["b"]),
        ({"recurse": True, "include": "*.yaml"}, ["a", "c"]),
    ],
)
def test_a_directory_gives_the_files_that_argo_cd_takes(gitops, directory, expected):
    gitops.write(
        {
            "argo/app.yaml": application("shop", directory=directory),
            "shop/a.yaml": resource("a"),
            "shop/b.json": resource("b"),
            "shop/deep/c.yaml": resource("c"),
            "shop/skipped.yaml": "# +argocd:skip-file-rendering\n" + stream(resource("skipped")),
        }
    )
    assert Rendered().names == [f"shop/{name}" for name in expected]


def test_several_sources_and_their_kustomize_options(gitops):
    app = application("")
    options = {"namespace": "forced", "nameSuffix": "-x", "images": ["app=example.test:5000/app:2"]}
    app["spec"]["sources"] = [
        {"repoURL": URL, "path": "built", "kustomize": options},
        {"repoURL": URL, "path": "plain"},
        {"repoURL": URL, "ref": "values"},
    ]
    gitops.write(
        {
            "argo/app.yaml": app,
            "built/kustomization.yaml": kustomization("one.yaml", namespace="own"),
            "built/one.yaml": resource(),
            "plain/two.yaml": resource("two"),
        }
    )
    rendered = Rendered()
    assert (rendered.names, rendered.stderr) == (["forced/one-x", "shop/two"], "")


@pytest.mark.parametrize(
    ("app", "files", "expected"),
    [
        (application("shop"), {"shop/Chart.yaml": "name: a"}, "it needs Helm: preview shop with --build"),
        (application("shop"), {"shop/a.jsonnet": "{}"}, "it needs Jsonnet"),
        (application("shop", plugin={}), {}, "it needs a plugin"),
        (
            application("shop", repoURL="https://git.example.test/team/other"),
            {},
            "is not this git repository",
        ),
        (application("", chart="shop"), {}, "is not this git repository: Application app"),
        (application("shop") | {"kind": "ApplicationSet"}, {}, "its Applications are made in the cluster"),
    ],
)
def test_what_can_no_longer_be_followed_is_said_and_is_no_deletion(gitops, app, files, expected):
    gitops.commit({"argo/app.yaml": application("shop"), "shop/one.yaml": resource()})
    gitops.write({"argo/app.yaml": app} | files)
    for path in (".", "argo"):
        preview = gitops.preview(path)
        assert preview.changes == []
        assert any(expected in item for item in preview.consequences), preview.consequences
        assert (
            "note: whether Sample shop/one is removed is unknown, as not all could be read"
            in preview.consequences
        )


def test_a_chart_of_another_repository_hides_no_deletion(gitops):
    gitops.commit({"argo/app.yaml": application("shop"), "shop/one.yaml": resource()})
    gitops.write({"argo/app.yaml": application("", "successor", chart="shop")})
    assert changes(gitops.preview(".")) == ["argo: delete shop/one"]


def test_without_a_remote_a_path_that_exists_is_followed(gitops):
    gitops.git("remote", "remove", "origin")
    gitops.write(
        {"argo/all.yaml": stream(application("shop"), application(".", "tool")), "shop/one.yaml": resource()}
    )
    rendered = Rendered()
    assert rendered.names == ["shop/one"]
    assert "is not this git repository: Application tool" in rendered.stderr


def test_the_live_preview_follows_too(live_gitops, kube):
    app = application("shop", destination={"name": "far", "namespace": kube.namespace})
    live_gitops.write({"argo/app.yaml": app, "shop/one.yaml": resource(text="old")})
    result = cli("diff", ".", "--live", "--packs=pack", "--format=json", *kube.flags)
    assert changes(Preview(result)) == [f"argo (cluster far): create {kube.namespace}/one"]
    assert "is compared with the cluster of the context" in result.stdout


def test_charts_that_stand_in_the_way_are_named_and_fail_nothing(gitops):
    gitops.write(
        {
            "one.yaml": resource(),
            "apps/Chart.yaml": "name: apps",
            "apps/templates/all.yaml": "{{ range .Values.apps }}\nkind: Application\n{{ end }}",
            "mixed/Chart.yaml": "name: mixed",
            "mixed/kustomization.yaml": kustomization("made-by-a-plugin.yaml"),
        }
    )
    rendered = Rendered()
    assert (rendered.exit_code, rendered.names) == (0, ["default/one"])
    assert "apps: is a Helm chart, so the Applications" in rendered.stderr
    assert "mixed: does not build by itself" in rendered.stderr


def test_the_overrides_that_an_image_updater_writes_are_pointed_out(gitops):
    overrides = {"apps/.argocd-source-app.yaml": {"kustomize": {"images": ["shop:2"]}}}
    gitops.write(overrides | {"cluster/app.yaml": application("apps"), "apps/one.yaml": resource()})
    assert "apps/.argocd-source-app.yaml: is not read" in Rendered("cluster").stderr
