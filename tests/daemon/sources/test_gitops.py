import json
import shutil

import pytest

from tests.support.fleet import versioned_pack
from tests.support.loop import install_crds
from tests.support.packs import sample, write_files
from tests.support.repo import Repo
from tests.support.waiting import eventually, steadily


def pack(version):
    return {f"fleet/packs/sample/{name}": text for name, text in versioned_pack(version).items()}


def resource(name, **spec):
    return {f"fleet/{name}.yaml": json.dumps(sample(spec, name))}


@pytest.fixture
def remote(kube, fleet, tmp_path):
    install_crds(kube, fleet.write_pack("unused"))
    remote = Repo(tmp_path / "remote")
    remote.commit(pack("good1") | resource("a", text="1") | resource("b") | {"elsewhere.yaml": "{broken"})
    return remote


@pytest.fixture
def follow(remote, start_loop):
    def start(*flags):
        source = [f"--git={remote.folder}", "--ref=main", "--path=fleet", "--interval=200ms"]
        return start_loop(flags=[*source, *flags], install=False)

    return start


def commit_of(kube, name):
    return kube.get("Sample", name)["status"].get("commit")


def test_a_commit_changes_a_running_resource_and_status_shows_it(kube, remote, follow):
    loop = follow()
    kube.wait_for("Sample", "a")
    commit = remote.commit(resource("a", text="2"))
    eventually(lambda: kube.get("ConfigMap", "a")["data"]["text"] == "2")
    eventually(lambda: commit_of(kube, "a") == commit_of(kube, "b") == commit)

    kube.patch("Sample", "a", {"spec": {"text": "by hand"}})
    eventually(lambda: kube.get("Sample", "a")["spec"]["text"] == "2")
    uid = kube.uid("Sample", "b")
    kube.delete("Sample", "b")
    eventually(lambda: kube.uid("Sample", "b") != uid)
    for name in "ab":
        kube.wait_for("Sample", name)

    remote.commit({"fleet/b.yaml": None})
    eventually(lambda: commit_of(kube, "a") != commit)
    loop.stop()
    audit = kube.audit()
    assert follow("--once").wait() == 0
    assert audit.writes() == []
    assert commit_of(kube, "b") == commit


def test_a_bad_commit_breaks_no_more_than_the_limit_and_the_next_repairs_them(kube, fleet, remote, follow):
    remote.commit({path: text for number in range(18) for path, text in resource(f"r{number}").items()})
    follow("--max-updating=3", f"--installation={kube.namespace}/one")
    fleet.wait_until_all_run("good1", 20)
    audit = kube.audit()
    remote.commit(pack("fatal"))
    eventually(lambda: len(fleet.with_reason("RolloutHalted", "Pinned") + fleet.on("fatal")) == 20)
    assert 1 <= len({write for write in audit.writes() if "configmaps" in write}) <= 3
    remote.commit(pack("good2"))
    fleet.wait_until_all_run("good2", 20)


def test_only_a_whole_source_prunes_and_only_what_it_applied(kube, remote, follow):
    kube.create(sample(name="manual"))
    loop = follow("--prune")
    kube.wait_for("Sample", "b")
    typo = json.dumps(sample(name="b") | {"apiVersion": "other.example.org/v1", "kind": "Thing"})
    for files, why in [
        ({"fleet/b.yaml": "{broken"}, "the source has errors"),
        ({"fleet/b.yaml": typo}, "fleet/b.yaml has that name with a kind that no pack defines"),
        ({"fleet/b.yaml": None, "fleet/a.yaml": None}, "the source holds no resource at all"),
    ]:
        remote.commit(files)
        loop.wait_for_line(f"/b is not pruned: {why}")
    remote.commit(resource("a") | {"fleet/b.yaml": ""})
    loop.wait_for_line("fleet/b.yaml: is empty")
    remote.commit({"fleet/b.yaml": None, "fleet/packs/sample/pack.yaml": "{broken"})
    loop.wait_for_line("Sample keeps running from its last good revision")
    steadily(lambda: len(kube.list("Sample")) == 3)

    remote.commit(pack("good1"))
    eventually(lambda: [item["metadata"]["name"] for item in kube.list("Sample")] == ["a", "manual"])


def test_an_unreachable_remote_leaves_the_last_good_commit_running(kube, fleet, remote, follow, tmp_path):
    staging = ["--prune", "--max-updating=1", f"--installation={kube.namespace}/one"]
    loop = follow(*staging)
    fleet.wait_until_all_run("good1", 2)
    commit = commit_of(kube, "a")
    remote.folder.rename(tmp_path / "away")
    loop.wait_for_line(f"the commit {commit} keeps running")
    kube.delete("Sample", "b")
    eventually(lambda: kube.condition("Sample", "b").get("status") == "True")

    loop.stop()
    kube.delete("ConfigMap", "a")
    follow(*staging)
    fleet.wait_until_all_run("good1", 2)
    assert commit_of(kube, "a") == commit
    (tmp_path / "away").rename(remote.folder)
    remote.commit(pack("good2"))
    fleet.wait_until_all_run("good2", 2)


def test_a_link_out_of_the_repository_is_refused(kube, remote, follow, tmp_path):
    write_files(tmp_path, {"private.yaml": json.dumps(sample(name="private"))})
    (remote.folder / "fleet/link.yaml").symlink_to(tmp_path / "private.yaml")
    remote.commit({})
    loop = follow("--once")
    assert loop.wait() == 2
    assert "fleet/link.yaml: is a link that leaves the repository" in loop.log
    assert kube.list("Sample") == []


def test_a_folder_is_kept_applied_within_the_selector(kube, fleet, start_loop, tmp_path):
    files = {
        f"{name}.yaml": json.dumps(sample(name=name, labels={"track": track}))
        for name, track in (("a", "ours"), ("b", "ours"), ("c", "theirs"))
    }
    folder = write_files(tmp_path / "resources", files)
    flags = [f"--resources={folder}", "--prune", "--selector=track in (ours)"]
    loop = start_loop(fleet.write_pack("good"), flags=flags)
    eventually(lambda: fleet.on("good") == ["a", "b"])
    (folder / "b.yaml").unlink()
    eventually(lambda: [item["metadata"]["name"] for item in kube.list("Sample")] == ["a"])
    shutil.rmtree(folder)
    loop.wait_for_line("/a is not pruned")
    assert "commit" not in kube.get("Sample", "a")["status"]
