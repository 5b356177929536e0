import json

import pytest

from tests.support.gitops import Rendered, changes, flux, git_repository, kustomization, resource, stream
from tests.support.objects import config_map, secret
from tests.support.packs import cli


def test_a_change_behind_a_flux_kustomization_is_previewed(gitops):
    gitops.commit(
        {
            "apps/kustomization.yaml": kustomization("one/ks.yaml"),
            "apps/one/ks.yaml": flux("./apps/one/app", targetNamespace="shop"),
            "apps/one/app/kustomization.yaml": kustomization("one.yaml"),
            "apps/one/app/one.yaml": resource(),
        }
    )
    gitops.write({"apps/one/app/one.yaml": resource(text="new")})
    for path, name in [("apps", "apps"), (".", "apps"), ("apps/one/ks.yaml", "apps/one/ks.yaml")]:
        preview = gitops.preview(path)
        assert (changes(preview), preview.consequences) == ([f"{name}: update shop/one"], [])


def test_bootstrapped_clusters_are_kept_apart_and_read_once(gitops):
    files = {"apps/one.yaml": resource(text="${TEXT}")}
    for name in ("dev", "prod"):
        files |= {
            f"clusters/{name}/flux-system/kustomization.yaml": kustomization("sync.yaml"),
            f"clusters/{name}/flux-system/sync.yaml": stream(
                git_repository(), flux(f"./clusters/{name}", "flux-system")
            ),
            f"clusters/{name}/apps.yaml": flux("./apps", postBuild={"substitute": {"TEXT": name}}),
            f"clusters/{name}/own.yaml": resource("own"),
        }
    gitops.commit(files)
    rendered = Rendered()
    assert (rendered.texts, rendered.stderr) == (["old", "dev", "old", "prod"], "")
    gitops.write({"clusters/prod/apps.yaml": flux("./apps", postBuild={"substitute": {"TEXT": "new"}})})
    assert changes(gitops.preview(".")) == ["clusters/prod: update default/one"]


def test_two_clusters_in_one_folder_are_told_apart_by_their_clash(gitops):
    gitops.commit({"apps/one.yaml": resource(), "clusters/dev.yaml": flux("./apps")})
    gitops.write({"clusters/prod.yaml": flux("./apps", postBuild={"substitute": {"A": "b"}})})
    assert changes(gitops.preview(".")) == [
        "clusters/prod.yaml (Kustomization flux-system/apps): create default/one"
    ]


@pytest.mark.parametrize("has_kustomization", [True, False])
def test_its_fields_edit_the_kustomization_and_leave_the_files_alone(gitops, has_kustomization):
    patch = {
        "target": {"name": "one"},
        "patch": json.dumps([{"op": "add", "path": "/spec/text", "value": "patched"}]),
    }
    gitops.commit(
        {
            "cluster/apps.yaml": flux(
                "apps",
                targetNamespace="shop",
                namePrefix="flux-",
                patches=[patch],
                components=["../extra", "../absent"],
                ignoreMissingComponents=True,
            ),
            "apps/one.yaml": resource(namespace="other", count=2),
            "extra/kustomization.yaml": kustomization(
                "two.yaml", kind="Component", apiVersion="kustomize.config.k8s.io/v1alpha1"
            ),
            "extra/two.yaml": resource("two"),
        }
        | (
            {"apps/kustomization.yaml": kustomization("one.yaml", namePrefix="own-")}
            if has_kustomization
            else {}
        )
    )
    rendered = Rendered()
    assert (rendered.names, rendered.texts) == (["shop/flux-one", "shop/flux-two"], ["patched", "old"])
    assert gitops.git("status", "--porcelain", "--ignored") == ""


def test_a_folder_without_a_kustomization_gives_its_files_and_builds_its_subfolders(gitops):
    gitops.write(
        {
            "cluster/apps.yaml": flux("./apps", targetNamespace="shop"),
            "apps/deep/one.yaml": resource(namespace="other"),
            "apps/built/kustomization.yaml": kustomization("two.yaml", nameSuffix="-built"),
            "apps/built/two.yaml": resource("two"),
            "apps/built/unlisted.yaml": resource("unlisted"),
        }
    )
    rendered = Rendered()
    assert rendered.names == ["shop/one", "shop/two-built"]
    assert "apps/built/unlisted.yaml: is not read" in rendered.stderr


def substituting(gitops, one, *others, **post_build):
    gitops.write(
        {
            "cluster/apps.yaml": stream(flux("./apps", postBuild=post_build), flux("./settings", "settings")),
            "settings/all.yaml": stream(*others),
            "apps/one.yaml": one,
        }
    )
    return Rendered()


def test_variables_come_from_config_maps_and_inline_values_win(gitops):
    rendered = substituting(
        gitops,
        resource("${APP}", text="${A} ${B} ${C:=c} $${D}", count="${COUNT}"),
        config_map("vars", A="a", B="lost", COUNT="7"),
        substitute={"APP": "kv", "B": "b"},
        substituteFrom=[{"kind": "ConfigMap", "name": "vars"}],
    )
    assert (rendered.names, rendered.stderr) == (["default/kv"], "")
    assert rendered.items[0]["data"] == {"text": "a b c ${D}", "count": "7"}


def test_nothing_is_substituted_without_variables_or_where_it_is_disabled(gitops):
    one = resource(text="${A:=a}")
    assert substituting(gitops, one).texts == ["${A:=a}"]
    assert substituting(gitops, one, substituteStrategy="Always").texts == ["a"]
    one["metadata"]["annotations"] = {"kustomize.toolkit.fluxcd.io/substitute": "disabled"}
    assert substituting(gitops, one, substitute={"A": "b"}).texts == ["${A:=a}"]


@pytest.mark.parametrize(
    ("spec", "post_build", "status", "expected"),
    [
        ({"text": "a${B}"}, {"substitute": {"A": "a"}}, 0, "spec.text: ${B} is not set"),
        ({"text": "${B"}, {"substitute": {"A": "a"}}, 2, "spec.text: has a ${ that Flux cannot substitute"),
        ({"text": "${A}"}, {"substitute": {"A": "a: b"}}, 2, "spec.text: is not valid YAML once"),
        (
            {"text": "${B}"},
            {"substituteFrom": [{"kind": "Secret", "name": "a"}]},
            0,
            "uses ${B}, which the files",
        ),
        (
            {"count": "${B}"},
            {"substituteFrom": [{"kind": "Secret", "name": "a"}]},
            2,
            "spec.count: uses ${B}",
        ),
        (
            {"count": "${B:=2}"},
            {"substituteFrom": [{"kind": "Secret", "name": "a"}]},
            0,
            "default of ${B} is shown",
        ),
        (
            {},
            {"substitute": {"A": 1}},
            0,
            "spec.postBuild.substitute.A: Kustomization flux-system/apps is not followed",
        ),
    ],
)
def test_a_variable_that_cannot_be_filled_in_is_named(gitops, spec, post_build, status, expected):
    rendered = substituting(gitops, resource(**spec), **post_build)
    assert (rendered.exit_code, expected in rendered.stderr) == (status, True), rendered.stderr


def test_a_variable_from_a_secret_changes_without_being_shown(gitops):
    source = {"substituteFrom": [{"kind": "Secret", "name": "vars"}]}
    substituting(gitops, resource(text="${TOKEN}"), secret("vars", TOKEN="first-token"), **source)
    gitops.commit()
    substituting(gitops, resource(text="${TOKEN}"), secret("vars", TOKEN="second-token"), **source)
    preview = gitops.preview(".")
    assert preview.fields == ["data.text"]
    assert "-token" not in json.dumps(preview.report)


def test_a_folder_with_variables_is_read_as_flux_deploys_it_or_else_with_stand_ins(gitops):
    gitops.commit(
        {"app/kustomization.yaml": kustomization("one.yaml"), "app/one.yaml": resource("${APP}-kv")}
    )
    rendered = Rendered("app")
    assert (rendered.exit_code, rendered.names) == (0, ["default/app-kv"])
    assert "metadata.name: a stand-in is shown, as it uses ${APP}" in rendered.stderr

    gitops.commit(
        {"cluster/ks.yaml": flux("./app", targetNamespace="shop", postBuild={"substitute": {"APP": "cart"}})}
    )
    assert Rendered("app").names == ["shop/cart-kv"]
    gitops.write({"app/one.yaml": resource("cart-kv", text="new")})
    assert changes(gitops.preview("app")) == ["cluster: update shop/cart-kv"]


def test_an_artifact_that_is_copied_from_this_repository_is_followed(gitops):
    generator = {
        "apiVersion": "source.extensions.fluxcd.io/v1beta1",
        "kind": "ArtifactGenerator",
        "metadata": {"name": "split", "namespace": "flux-system"},
        "spec": {
            "sources": [{"alias": "repo", "kind": "GitRepository", "name": "flux-system"}],
            "artifacts": [{"name": "apps", "copy": [{"from": "@repo/apps/**", "to": "@artifact/"}]}],
        },
    }
    deployer = flux("./prod", targetNamespace="shop", sourceRef={"kind": "ExternalArtifact", "name": "apps"})
    gitops.write({"cluster/all.yaml": stream(deployer, generator), "apps/prod/one.yaml": resource()})
    assert Rendered("cluster").names == ["shop/one"]

    generator["spec"]["artifacts"][0]["copy"][0]["from"] = "@repo/apps/*/*.yaml"
    gitops.write({"cluster/all.yaml": stream(deployer, generator)})
    assert "its ArtifactGenerator does not copy whole" in Rendered("cluster").stderr


@pytest.mark.parametrize(
    ("objects", "status", "expected"),
    [
        (
            [
                flux("./apps", source="theirs"),
                git_repository("theirs", "https://git.example.test/other/tool"),
            ],
            0,
            "not followed, as the source is not this git repository: Kustomization flux-system/apps",
        ),
        ([flux("./apps", sourceRef={"kind": "OCIRepository", "name": "a"})], 0, "is not this git repository"),
        ([flux("./aps")], 2, "this repository has no folder aps"),
        ([flux("./aps", source="unseen")], 0, "this repository has no folder aps"),
        ([flux("../outside")], 2, "this repository has no folder outside"),
        (
            [flux(["apps"])],
            0,
            "spec.path: Kustomization flux-system/apps is not followed, as this must be a string",
        ),
    ],
)
def test_what_is_not_followed_is_said(gitops, objects, status, expected):
    gitops.write(
        {"cluster/all.yaml": stream(*objects), "apps/one.yaml": resource(), "../outside/a.yaml": resource()}
    )
    rendered = Rendered("cluster")
    assert (rendered.exit_code, rendered.names) == (status, [])
    assert expected in rendered.stderr


def test_a_pinned_or_suspended_kustomization_is_pointed_out(gitops):
    objects = stream(flux("./apps", suspend=True), git_repository(ref={"tag": "v1"}))
    gitops.write({"cluster/all.yaml": objects, "apps/one.yaml": resource()})
    stderr = Rendered().stderr
    assert "deploys v1, but the files are shown as they are here" in stderr
    assert "spec.suspend: changes wait" in stderr


def test_kustomizations_that_deploy_each_other_are_read_once(gitops):
    gitops.write(
        {
            "a/all.yaml": stream(flux("./b", "b"), resource("a")),
            "b/all.yaml": stream(flux("./a", "a"), resource("b")),
        }
    )
    assert sorted(Rendered().names) == ["default/a", "default/b"]


def test_an_unknown_variable_that_is_passed_on_is_not_compared_with_the_cluster(gitops, kube):
    gitops.write(
        {
            "cluster/ks.yaml": flux(
                "./middle", postBuild={"substituteFrom": [{"kind": "Secret", "name": "a"}]}
            ),
            "middle/ks.yaml": flux("./apps", "inner", postBuild={"substitute": {"INNER": "${OUTER}"}}),
            "apps/one.yaml": resource(text="${INNER}"),
        }
    )
    result = cli("diff", ".", "--live", "--packs=pack", *kube.flags)
    assert result.exit_code == 2
    assert "cannot be compared with the cluster, as it uses ${OUTER}" in result.stderr
