import json
import secrets
import shutil

import pytest

from tests.support.fleet import versioned_pack
from tests.support.loop import install_crds
from tests.support.network import fetch, free_port
from tests.support.packs import sample, write_files, write_pack
from tests.support.waiting import eventually

# Below the minute after which files are read again anyway, so that only a watch can pass.
WATCHED = 45


def swap(link, target):
    new = link.with_name("..new")
    new.symlink_to(target)
    new.replace(link)


def as_config_map(root, version):
    write_files(root / f"..{version}", versioned_pack(version))
    swap(root / "..data", f"..{version}")
    for name in versioned_pack(version):
        if not (root / name).is_symlink():
            (root / name).symlink_to(f"..data/{name}")
    return root


def as_git_sync(root, version):
    write_files(root / ".worktrees" / version / "packs/sample", versioned_pack(version))
    swap(root / "repo", f".worktrees/{version}")
    return root / "repo/packs"


def as_replaced_folder(root, version):
    write_files(root / "new", versioned_pack(version))
    if (root / "pack").exists():
        (root / "pack").rename(root / f"before-{version}")
    return (root / "new").rename(root / "pack")


@pytest.mark.parametrize("publish", [as_config_map, as_git_sync, as_replaced_folder])
def test_swaps_are_seen_again_and_again(fleet, start_loop, tmp_path, publish):
    start_loop(publish(tmp_path / "mount", "good1"))
    fleet.create(1)
    fleet.wait_until_all_run("good1", 1)
    for version in ("good2", "good3"):
        publish(tmp_path / "mount", version)
        eventually(lambda: fleet.on(version), WATCHED)  # noqa: B023


def test_a_pack_that_does_not_load_leaves_the_last_good_one_running(kube, fleet, start_loop):
    port = free_port()
    loop = start_loop(fleet.write_pack("good1"), flags=[f"--listen=127.0.0.1:{port}"])
    fleet.create(1)
    fleet.wait_until_all_run("good1", 1)
    (fleet.folder / "main.yaml.j2").write_text("a: 1\n{% if")
    loop.wait_for_line("Sample keeps running from its last good revision")
    assert "main.yaml.j2:2" in loop.log
    assert "template_reconciler_source_errors 1.0" in fetch(port, "/metrics").text
    shutil.rmtree(fleet.folder)
    loop.wait_for_line("has no pack.yaml")
    kube.delete("ConfigMap", "r0")
    fleet.wait_until_all_run("good1", 1)
    fleet.write_pack("good2")
    fleet.wait_until_all_run("good2", 1)
    assert "template_reconciler_source_errors 0.0" in fetch(port, "/metrics").text


def test_a_reload_watches_new_kinds_and_libraries(kube, start_loop, tmp_path):
    def account(label):
        macro = "{% set label = '" + label + "' %}"
        write_files(tmp_path / "library", {"label.j2": macro})

    start_loop(write_pack(tmp_path / "pack"))
    kube.create(sample({"objects": []}))
    kube.wait_for("Sample", "one")
    account("a")
    template = (
        '{% from "@lib/label.j2" import label %}\napiVersion: v1\nkind: ServiceAccount\n'
        "metadata: {name: one, labels: {label: {{ label }}}}\n"
    )
    write_pack(tmp_path / "pack", template, owns=["v1/ServiceAccount"], libraries={"lib": "../library"})
    eventually(lambda: kube.get("ServiceAccount", "one"), WATCHED)
    kube.delete("ServiceAccount", "one")
    eventually(lambda: kube.get("ServiceAccount", "one"))
    account("b")
    eventually(lambda: kube.get("ServiceAccount", "one")["metadata"]["labels"]["label"] == "b", WATCHED)


def test_install_crds_follows_the_packs_and_never_drops_a_field_or_a_crd(kube, start_loop, tmp_path):
    kind = f"Thing{secrets.token_hex(4)}"
    name = f"{kind.lower()}s.tests.example.com"

    def publish(**fields):
        schema = {"type": "object", "properties": {"text": {"type": "string"}, **fields}}
        write_files(tmp_path / "packs/thing", versioned_pack("good", kind=kind, schema=schema))

    def installed_fields():
        (version,) = kube.get("CustomResourceDefinition", name)["spec"]["versions"]
        return version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"].keys()

    install_crds(kube, write_pack(tmp_path / "packs/other"))
    publish(old={"type": "string", "default": "kept"})
    loop = start_loop(tmp_path / "packs", flags=["--install-crds"], install=False)
    kube.wait_until_served(kind)
    kube.create(sample(kind=kind))
    kube.wait_for(kind, "one")

    publish(new={"type": "integer"})
    eventually(lambda: installed_fields() == {"text", "old", "new", "patches"})
    assert "spec.old" in kube.wait_for(kind, "one", "UnknownToThePack", "IgnoredFields")["message"]
    kube.wait_for(kind, "one")
    assert kube.get(kind, "one")["spec"]["old"] == "kept"

    shutil.rmtree(tmp_path / "packs/thing")
    loop.wait_for_line(f"no longer serving {kind}")
    crd = kube.get("CustomResourceDefinition", name)
    assert "deletionTimestamp" not in crd["metadata"]
    assert "Delete=false" in json.dumps(crd["metadata"]["annotations"])
    assert kube.get("ConfigMap", "one")
    kube.delete("CustomResourceDefinition", name)
