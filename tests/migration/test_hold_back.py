import json

from tests.support.network import fetch, free_port
from tests.support.repo import Repo
from tests.support.sites import NEW_SPEC, NUMBER, OLD_SPEC, site, site_pack
from tests.support.waiting import eventually


def size(**limits):
    return {"fields": {"size": NUMBER | limits}}


def test_a_pack_that_would_invalidate_resources_waits_for_them_also_after_a_restart(kube, sites, start_loop):
    def start():
        staging = ["--max-updating=5", f"--installation={kube.namespace}/one", f"--listen=127.0.0.1:{port}"]
        return start_loop(sites.pack, install=False, flags=staging)

    def blockers():
        return [line for line in fetch(port, "/metrics").text.splitlines() if "blocks_pack{" in line]

    port = free_port()
    sites.apply_crd("old", **size())
    for name, value in (("small", 1), ("large", 7), ("invalid", 99)):
        eventually(lambda: sites.apply({"size": value}, name).returncode == 0)  # noqa: B023
    sites.publish("old", **size(maximum=10))
    loop = start()
    eventually(lambda: "Ready" in sites.conditions("large") and "Stalled" in sites.conditions("invalid"))
    digest = sites.get("large")["status"]["packDigest"]

    sites.publish("old", **size(maximum=5))
    for is_restart in (False, True):
        if is_restart:
            loop.stop()
            loop = start()
        loop.wait_for_line("keeps running from its last good revision")
        assert "it would break 1 stored resource:" in loop.log
        assert f"{kube.namespace}/large: spec.size: must be at most 5" in loop.log
        (line,) = eventually(blockers)
        assert 'name="large"' in line
        kube.delete("ConfigMap", "large")
        eventually(lambda: kube.get("ConfigMap", "large"))
        assert sites.get("small")["status"]["packDigest"] == digest

    sites.apply({"size": 5}, "large")
    eventually(lambda: sites.get("small")["status"]["packDigest"] != digest)
    assert blockers() == []


def test_one_commit_may_change_the_pack_and_its_resources(kube, sites, start_loop, tmp_path):
    def commit(stage, resources, **options):
        files = {f"pack/{name}": text for name, text in site_pack(stage, sites.kind, **options).items()}
        return remote.commit(files | {"sites.yaml": "\n---\n".join(map(json.dumps, resources))})

    def resources(version, spec, *names):
        return [site(spec, name, version, sites.kind) for name in names]

    remote = Repo(tmp_path / "remote")
    commit("old", resources("v1alpha1", OLD_SPEC | {"size": 7}, "one", "two"), **size())
    flags = [f"--git={remote.folder}", "--ref=main", "--interval=200ms", "--install-crds", "--prune"]
    loop = start_loop(flags=flags, install=False)
    eventually(lambda: "Ready" in sites.conditions() and "Ready" in sites.conditions("two"))
    before = kube.get("ConfigMap", "one")["data"]

    head = commit("both", resources("v1alpha1", OLD_SPEC | {"size": 5}, "one", "two"), **size(maximum=5))
    eventually(lambda: sites.get()["status"]["commit"] == head and "Ready" in sites.conditions())
    loop.wait_for_line("spec.page: is now called content")

    commit("both", resources("v1", NEW_SPEC, "one"), **size(maximum=5))
    eventually(lambda: sites.get()["spec"] == NEW_SPEC and sites.get("two") is None)
    eventually(lambda: sites.conditions().keys() == {"Ready"})
    assert kube.get("ConfigMap", "one")["data"] == before
    assert "held back" not in loop.log


def test_nothing_is_pruned_while_a_pack_is_held_back(kube, sites, start_loop, tmp_path):
    def commit(maximum, *names):
        pack = site_pack("old", sites.kind, **size(maximum=maximum))
        resources = "\n---\n".join(json.dumps(site({"size": 1}, name, kind=sites.kind)) for name in names)
        remote.commit({f"pack/{name}": text for name, text in pack.items()} | {"sites.yaml": resources})

    remote = Repo(tmp_path / "remote")
    commit(10, "one", "two")
    flags = [f"--git={remote.folder}", "--ref=main", "--interval=200ms", "--install-crds", "--prune"]
    loop = start_loop(flags=flags, install=False)
    eventually(lambda: "Ready" in sites.conditions("two"))
    eventually(lambda: sites.apply({"size": 7}, "large").returncode == 0)
    eventually(lambda: "Ready" in sites.conditions("large"))

    commit(5, "one")
    loop.wait_for_line("two is not pruned: the source has errors")
    assert "is held back" in loop.log
    assert "deletionTimestamp" not in sites.get("two")["metadata"]

    assert sites.apply({"size": 5}, "large").returncode == 0
    eventually(lambda: sites.get("two") is None)
    assert sites.get("one")
    assert sites.get("large")
