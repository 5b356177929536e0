"""`patchable` in pack.yaml."""

import json

import pytest

from reconciler.manifests.objects import clone
from reconciler.manifests.problems import InputError
from tests.support.objects import config_map, in_pod, workload
from tests.support.packs import cli, make_pack, render_spec, sample, write_pack

OWNS = ["v1/ConfigMap", "apps/v1/Deployment"]
CONTAINERS = "spec.template.spec.containers"
POINTER = "/spec/template/spec/containers"
PATCHABLE = [
    {
        "kind": "Deployment",
        "paths": [
            f"{CONTAINERS}[name=app].resources",
            f"{CONTAINERS}[name=exporter-*]",
            'spec.template.metadata.annotations["example.com/note"]',
        ],
    }
]
PACK = make_pack(owns=OWNS, patchable=PATCHABLE)
LIMITS = {"limits": {"memory": "1Gi"}}
APP = {"name": "app", "image": "example.test/app:1"}
PROXY = {"name": "proxy", "image": "example.test/proxy:1"}


def patched(patch, pack=PACK):
    deployment = workload()
    deployment["spec"]["template"]["spec"]["containers"] = clone([APP, PROXY])
    listed = [{"target": {"kind": "Deployment"}, "json" if isinstance(patch, list) else "merge": patch}]
    return render_spec(pack, {"objects": [deployment], "patches": listed})[0]["spec"]["template"]


def operation(op, path, value=None, **more):
    return {"op": op, "path": path, **more} | ({} if value is None else {"value": value})


def annotated(**annotations):
    keyed = {f"example.com/{key}": value for key, value in annotations.items()}
    return {"spec": {"template": {"metadata": {"annotations": keyed}}}}


@pytest.mark.parametrize(
    "patch",
    [
        in_pod(containers=[{"name": "app", "resources": LIMITS}]),
        [operation("test", f"{POINTER}/0/name", "app"), operation("add", f"{POINTER}/0/resources", LIMITS)],
        [operation("replace", POINTER, [APP | {"resources": LIMITS}, PROXY])],
    ],
)
def test_a_listed_field_may_change_by_any_form_of_patch(patch):
    assert patched(patch)["spec"]["containers"] == [APP | {"resources": LIMITS}, PROXY]


def test_a_listed_item_may_be_added_and_a_listed_fields_parent_is_created():
    exporter = {"name": "exporter-a", "image": "a"}
    assert patched([operation("add", f"{POINTER}/0", exporter)])["spec"]["containers"] == [
        exporter,
        APP,
        PROXY,
    ]
    assert patched(annotated(note="a"))["metadata"]["annotations"] == {"example.com/note": "a"}


@pytest.mark.parametrize(
    ("patch", "changed"),
    [
        (in_pod(hostNetwork=True), "spec.template.spec.hostNetwork"),
        (in_pod(securityContext={}), "spec.template.spec.securityContext"),
        (in_pod(containers=[{"name": "app", "image": "b", "resources": LIMITS}]), "[name=app].image"),
        (in_pod(containers=[{"name": "proxy", "resources": LIMITS}]), "[name=proxy].resources.limits.memory"),
        (in_pod(containers=[{"name": "other", "resources": LIMITS}]), CONTAINERS),
        (in_pod(containers=[{"name": "proxy", "$patch": "delete"}]), CONTAINERS),
        (in_pod(containers=[{"$patch": "replace"}, APP | {"tty": True}, PROXY]), "[name=app].tty"),
        (annotated(note="a", other="b"), 'annotations["example.com/other"]'),
        ([operation("replace", POINTER, [PROXY, APP])], "[name=app].name"),
        ([operation("replace", POINTER, [APP, PROXY, APP])], CONTAINERS),
        ([operation("replace", f"{POINTER}/1/name", "exporter-a")], CONTAINERS),
        ([operation("replace", f"{POINTER}/1", PROXY | {"name": "app", "resources": LIMITS})], "resources"),
        ([operation("replace", POINTER, {"name": "exporter-a"})], CONTAINERS),
        ([operation("remove", "/spec/template/spec")], "spec.template.spec"),
    ],
)
def test_nothing_else_may_change(patch, changed):
    with pytest.raises(InputError, match="this pack lets a patch change only ") as raised:
        patched(patch)
    assert changed in str(raised.value).rpartition("this one changes")[2]


@pytest.mark.parametrize("op", ["move", "copy"])
def test_no_value_can_be_carried_into_a_listed_field(op):
    with pytest.raises(InputError, match=rf"patches\[0\].json\[0\].op: .* allows no {op}"):
        patched([operation(op, f"{POINTER}/0/resources", **{"from": "/spec/selector"})])


def test_a_rule_for_one_name_allows_nothing_on_others_and_protect_still_holds():
    def patch(name, key):
        rule = {"kind": "ConfigMap", "name": "{name}-extra", "paths": ["data"]}
        pack = make_pack(patchable=[rule], protect=[{"kind": "ConfigMap", "paths": ["data.fixed"]}])
        patches = [{"target": {"kind": "ConfigMap"}, "merge": {"data": {key: "new"}}}]
        value = config_map() | {"metadata": {"name": name}}
        return render_spec(pack, {"objects": [value], "patches": patches})[0]["data"][key]

    assert patch("one-extra", "free") == "new"
    with pytest.raises(InputError, match="change nothing in this object"):
        patch("one", "free")
    with pytest.raises(InputError, match=r"does not let a patch change data\.fixed"):
        patch("one-extra", "fixed")


@pytest.mark.parametrize(
    ("patchable", "words"),
    [([], "spec.patches: this pack allows no patches"), (PATCHABLE, "allows patches only on Deployment")],
)
def test_render_refuses_even_an_optional_patch_that_the_pack_could_never_allow(tmp_path, patchable, words):
    pack = write_pack(tmp_path / "pack", owns=OWNS, patchable=patchable)

    def render(*patches):
        return cli(
            "render", "--packs", pack, "-", stdin=json.dumps(sample({"objects": [], "patches": patches}))
        )

    assert render().exit_code == 0
    result = render({"target": {"kind": "ConfigMap"}, "optional": True, "merge": {}})
    assert result.exit_code == 2
    assert words in result.stderr


@pytest.mark.parametrize(
    ("patchable", "words"),
    [
        (
            [{"kind": "Deployment", "paths": ["spec.replica"]}],
            r'patchable\[0\].paths\[0\]: .*mean "replicas"',
        ),
        ([{"kind": "Deploymnet", "paths": []}], 'is not under owns; did you mean "Deployment"'),
        (None, r"patchable: is empty: write \[\]"),
        (False, "patchable: must be a list"),
    ],
)
def test_a_mistaken_limit_does_not_load(patchable, words):
    with pytest.raises(InputError, match=words):
        make_pack(owns=OWNS, patchable=patchable)
