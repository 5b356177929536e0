"""`version` in pack.yaml, in status and in previews."""

import pytest

from reconciler.manifests.problems import InputError
from reconciler.packs.install.crd import build_crd
from tests.support.packs import make_pack, sample, write_pack
from tests.support.waiting import eventually

TEMPLATE = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: {{ name }}}\n"
OWN_FIELD = {"type": "object", "properties": {"packVersion": {"type": "integer"}}}


def status_fields(crd):
    return crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"]["properties"]


@pytest.mark.parametrize("version", [1.4, "1.4", "latest", "1.4.0 beta", "1.4.0\n"])
def test_a_version_must_be_semantic(version):
    with pytest.raises(InputError, match=r"pack.yaml:\d+: version: "):
        make_pack(version=version)


def test_a_pack_without_a_version_keeps_its_crd_and_may_use_the_fields_name():
    assert "packVersion" not in status_fields(build_crd(make_pack()))
    assert status_fields(build_crd(make_pack(statusSchema=OWN_FIELD)))["packVersion"]["type"] == "integer"
    with pytest.raises(InputError, match=r"packVersion: .*rename yours"):
        make_pack(statusSchema=OWN_FIELD, version="1.0.0")


@pytest.mark.parametrize(
    ("old", "new", "notes"),
    [
        ("1.0.0", "1.1.0", ["the pack's version changes from 1.0.0 to 1.1.0"]),
        ("1.0.0", "1.0.0", ["the pack changes, but its version stays 1.0.0"]),
        (
            None,
            "1.0.0",
            [
                "the pack's version changes from none to 1.0.0",
                "the schema changes, so apply the output of reconciler crd",
            ],
        ),
    ],
)
def test_a_preview_names_a_change_of_version(repo, old, new, notes):
    repo.write_pack(TEMPLATE, **{"version": old} if old else {})
    repo.commit({"apps/one.json": sample()})
    repo.write_pack(TEMPLATE + "data: {a: b}\n", version=new)
    assert sorted(repo.preview().consequences) == [f"note: Sample: {note}" for note in notes]


def test_status_has_the_version_that_last_rendered_the_resource(kube, start_loop, tmp_path):
    def write(template, **version):
        return write_pack(tmp_path / "pack", template, kind="Edition", **version)

    def version():
        return kube.get("Edition", "one")["status"].get("packVersion")

    start_loop(write(TEMPLATE, version="1.0.0"))
    kube.create(sample(kind="Edition"))
    kube.wait_for("Edition", "one")
    assert version() == "1.0.0"
    write('{{ fail("no") }}', version="1.1.0")
    kube.wait_for("Edition", "one", "RenderFailed")
    assert version() == "1.0.0"
    write(TEMPLATE, version="1.2.0")
    eventually(lambda: version() == "1.2.0")
    write(TEMPLATE)
    eventually(lambda: version() is None)


def test_a_crd_without_the_field_gets_one_warning_and_no_further_try(kube, start_loop, tmp_path):
    crd = build_crd(make_pack(kind="Unnumbered"))
    del status_fields(crd)["lastGoodRender"]  # the released CRDs lack that too
    kube.install(crd)
    loop = start_loop(write_pack(tmp_path, TEMPLATE, kind="Unnumbered", version="1.0.0"), install=False)
    kube.create(sample(kind="Unnumbered"))
    kube.wait_for("Unnumbered", "one")
    audit = kube.audit()
    for _ in range(3):
        kube.delete("ConfigMap", "one")
        eventually(lambda: kube.get("ConfigMap", "one"))
    loop.stop()
    assert [request for request in audit.summary() if request.endswith("/status")] == []
    assert len(audit.object_writes()) == 3
    assert loop.log.count("lacks status.packVersion") == 1
