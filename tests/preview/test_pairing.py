"""When a repository is rearranged, a removal is shown exactly when something is removed."""

import shutil

import pytest

from tests.support.gitops import application, changes, flux, kustomization, resource, stream

OVERLAY = {
    "base/kustomization.yaml": kustomization("one.yaml"),
    "base/one.yaml": resource(),
    "prod/kustomization.yaml": kustomization("../base", namespace="prod"),
}
FLUX = {
    "apps/kustomization.yaml": kustomization("one/ks.yaml", "two.yaml"),
    "apps/two.yaml": resource("two"),
    "apps/one/ks.yaml": flux("./apps/one/app"),
    "apps/one/app/kustomization.yaml": kustomization("one.yaml"),
    "apps/one/app/one.yaml": resource(),
}
PLAIN = {"cluster/ks.yaml": flux("./apps"), "apps/one.yaml": resource()}
BOOTSTRAPPED = PLAIN | {
    "cluster/flux-system/kustomization.yaml": kustomization("sync.yaml"),
    "cluster/flux-system/sync.yaml": flux("./cluster", "flux-system"),
}
ARGO = {"cluster/app.yaml": application("apps"), "apps/one.yaml": resource()}
LFS_POINTER = "version https://git-lfs.github.com/spec/v1\n"
REMOTE = "https://git.example.test/team/base"
APPLICATION_SET = {
    "apiVersion": "argoproj.io/v1alpha1",
    "kind": "ApplicationSet",
    "metadata": {"name": "all"},
}
HELM_RELEASE = {
    "apiVersion": "helm.toolkit.fluxcd.io/v2",
    "kind": "HelmRelease",
    "metadata": {"name": "shop"},
    "spec": {"values": {"extraObjects": [resource()]}},
}


@pytest.mark.parametrize(
    ("files", "edit", "forwards", "backwards"),
    [
        (OVERLAY, {"prod/kustomization.yaml": None}, ["prod: delete prod/one"], ["prod: create prod/one"]),
        (
            FLUX,
            {"apps/kustomization.yaml": kustomization("two.yaml")},
            ["apps: delete default/one"],
            ["apps: create default/one"],
        ),
        (PLAIN, {"cluster/ks.yaml": None}, ["cluster: delete default/one"], ["cluster: create default/one"]),
        (PLAIN, {"cluster/ks.yaml": None, "cluster/moved.yaml": flux("./apps", "renamed")}, [], []),
        (FLUX, {"apps/kustomization.yaml": None}, [], []),
        (
            BOOTSTRAPPED,
            {"cluster/ks.yaml": None},
            ["cluster: delete default/one"],
            ["cluster: create default/one"],
        ),
        (
            PLAIN,
            {"cluster/ks.yaml": flux("./apps", kubeConfig={"secretRef": {"name": "far"}})},
            ["cluster: delete default/one", "cluster (cluster far): create default/one"],
            ["cluster: create default/one", "cluster (cluster far): delete default/one"],
        ),
        (PLAIN, {"apps/kustomization.yaml": kustomization("one.yaml")}, [], []),
        ({"apps/one.yaml": resource()}, {"apps/kustomization.yaml": kustomization("one.yaml")}, [], []),
        ({"one.yaml": resource()}, {"kustomization.yaml": kustomization("one.yaml")}, [], []),
        (
            {
                "one.yaml": resource(),
                "two.yaml": resource("two"),
                "kustomization.yaml": kustomization("one.yaml", "two.yaml"),
            },
            {"kustomization.yaml": kustomization("one.yaml")},
            [".: delete default/two"],
            [".: create default/two"],
        ),
        (
            {"a/one.yaml": resource(), "a/kustomization.yaml": kustomization("one.yaml")},
            {"all/kustomization.yaml": kustomization("../a", namespace="all")},
            ["all: create all/one"],
            ["all: delete all/one"],
        ),
        (
            {"a/one.yaml": resource(), "a/kustomization.yaml": kustomization("one.yaml")},
            {"kustomization.yaml": kustomization("a")},
            [],
            [],
        ),
        (
            {"cluster/one.yaml": resource(), "apps/two.yaml": resource("two")},
            {"cluster/ks.yaml": flux("./apps", targetNamespace="shop")},
            ["cluster: create shop/two"],
            ["cluster: delete shop/two"],
        ),
    ],
)
def test_an_edit_and_its_reverse(gitops, files, edit, forwards, backwards):
    gitops.commit(files)
    gitops.write(edit)
    assert changes(gitops.preview(".")) == forwards
    gitops.commit()
    gitops.git("restore", "--source=HEAD~", ".")
    assert changes(gitops.preview(".")) == backwards


@pytest.mark.parametrize("inner", [{}, {"prod/extra/kustomization.yaml": kustomization(namespace="extra")}])
def test_a_renamed_overlay_is_compared_with_its_earlier_self(gitops, inner):
    gitops.commit(OVERLAY | inner)
    (gitops.folder / "prod").rename(gitops.folder / "live")
    preview = gitops.preview(".")
    assert (preview.changes, preview.consequences) == (
        [],
        ["note: live: is compared with prod, its earlier name"],
    )


def test_a_broken_overlay_does_not_hide_that_another_is_deleted(gitops):
    gitops.commit(OVERLAY | {"dev/kustomization.yaml": kustomization("absent.yaml")})
    shutil.rmtree(gitops.folder / "prod")
    assert changes(gitops.preview(".")) == ["prod: delete prod/one"]


@pytest.mark.parametrize(
    ("files", "edit"),
    [
        (OVERLAY, {"prod/kustomization.yaml": "resources: [../base"}),
        (OVERLAY, {"base/one.yaml": "{"}),
        (FLUX, {"apps/kustomization.yaml": kustomization("absent.yaml")}),
        (FLUX, {"apps/one/ks.yaml": flux("./typo")}),
        (FLUX, {"apps/one/app/one.yaml": None}),
        (PLAIN, {"cluster/ks.yaml": "{"}),
        (BOOTSTRAPPED, {"cluster/ks.yaml": "{"}),
        (BOOTSTRAPPED, {"cluster/flux-system/sync.yaml": "{"}),
        (PLAIN, {"cluster/ks.yaml": None, "cluster/renamed.yaml": "{"}),
        (PLAIN, {"cluster/ks.yaml": LFS_POINTER}),
        (PLAIN, {"apps/one.yaml": LFS_POINTER}),
        (PLAIN, {"apps/one.yaml": {"apiVersion": "ENC[A,data:a]", "kind": "ENC[A,data:b]", "sops": {}}}),
        (PLAIN, {"cluster/ks.yaml": flux("./apps") | {"kind": "Kustomisation"}}),
        (PLAIN, {"cluster/ks.yaml": flux("./apps") | {"apiVersion": "kustomize.toolkit.flux.io/v1"}}),
        (ARGO, {"cluster/app.yaml": application("apps") | {"kind": "Aplication"}}),
        (ARGO, {"cluster/app.yaml": None, "sets/all.yaml": APPLICATION_SET}),
        (PLAIN, {"apps/one.yaml": HELM_RELEASE}),
        (PLAIN, {"apps/one.yaml": application("", chart="raw", helm={"values": stream(resource())})}),
        ({"one.yaml": resource()}, {"one.yaml": LFS_POINTER}),
        ({"a/one.yaml": resource()}, {"a/kustomization.yaml": "resources: [one.yaml"}),
        (
            PLAIN | {"cluster/ks.yaml": flux("./apps", kubeConfig={"secretRef": {"name": "far"}})},
            {"apps/one.yaml": "{"},
        ),
    ],
)
def test_what_can_no_longer_be_read_is_not_removed(gitops, files, edit):
    gitops.commit(files)
    gitops.write(edit)
    preview = gitops.preview(".")
    assert (preview.changes, bool(preview.consequences)) == ([], True)


@pytest.mark.parametrize("file", ["apps/unlisted/one.yaml", "apps/.hidden/one.yaml"])
def test_a_changed_resource_that_nothing_reads_is_pointed_out(gitops, file):
    gitops.commit(
        {
            "apps/kustomization.yaml": kustomization("two.yaml"),
            "apps/two.yaml": resource("two"),
            file: resource(),
        }
    )
    assert gitops.preview("apps").consequences == []
    for content in (resource(text="new"), None):
        gitops.write({file: content})
        (note,) = gitops.preview("apps").consequences
        assert note.startswith(f"note: {file}: has changed and names a resource, but is not read")


@pytest.mark.parametrize(
    "files",
    [
        {"cluster/kustomization.yaml": kustomization("../apps/one.yaml", REMOTE)},
        {
            "cluster/kustomization.yaml": kustomization("ks.yaml", "absent.yaml"),
            "cluster/ks.yaml": flux("./apps"),
        },
        {"cluster/all.yaml": APPLICATION_SET},
    ],
)
def test_a_changed_resource_behind_what_is_never_followed_is_pointed_out(gitops, files):
    gitops.commit({"all/ks.yaml": flux("./cluster"), "apps/one.yaml": resource()} | files)
    note = "note: apps/one.yaml: has changed and names a resource, but is not read"
    assert note not in str(gitops.preview("all").consequences)
    gitops.write({"apps/one.yaml": resource(text="new")})
    assert note in str(gitops.preview("all").consequences)


def test_what_the_base_could_not_read_is_not_simply_new(gitops):
    gitops.commit(OVERLAY | {"prod/kustomization.yaml": kustomization("../base", REMOTE)})
    gitops.write(OVERLAY)
    (note,) = gitops.preview(".").consequences
    assert note.startswith("note: prod/kustomization.yaml: could not all be read in the base")


@pytest.mark.parametrize("arguments", ["cluster", "--environments=all.yaml"])
@pytest.mark.parametrize("other", [{}, {"other/kustomization.yaml": kustomization("absent.yaml")}])
def test_another_application_that_was_broken_before_fails_nothing(gitops, other, arguments):
    gitops.commit(ARGO | {"apps/two.yaml": resource("two"), "all.yaml": [{"name": "a", "path": "cluster"}]})
    gitops.write(other | {"cluster/other.yaml": application("other", "other")})
    assert gitops.preview(arguments).exit_code == 2
    gitops.commit()
    gitops.write({"apps/one.yaml": None})
    preview = gitops.preview(arguments)
    assert (preview.exit_code, changes(preview)) == (1, ["cluster: delete shop/one"])
    assert preview.consequences[-1].endswith("(as in the base)")


def test_a_broken_overlay_with_a_resource_stays_an_error(gitops):
    gitops.commit(OVERLAY | {"prod/kustomization.yaml": kustomization("../base", "absent.yaml")})
    assert gitops.preview(".").exit_code == 2


def test_a_resource_that_moves_to_another_environment_is_pointed_out(gitops):
    gitops.commit({"a/kustomization.yaml": kustomization("one.yaml"), "a/one.yaml": resource()})
    gitops.commit({"b/kustomization.yaml": kustomization(namespace="default")})
    gitops.write({"a/kustomization.yaml": kustomization(namespace="default"), "a/one.yaml": None})
    assert "is new in" not in str(gitops.preview(".").consequences)
    gitops.write({"b/kustomization.yaml": kustomization("one.yaml"), "b/one.yaml": resource()})
    note = "note: Sample default/one is new in b: if that is the same cluster, it may only move"
    assert note in gitops.preview(".").consequences
