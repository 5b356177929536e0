import json

import pytest

from reconciler.manifests.objects import timestamp
from tests.support.packs import cli, sample
from tests.support.waiting import eventually, steadily


@pytest.fixture
def start(kube, fleet, start_loop):
    def start(*flags, limit=2, **options):
        staging = [f"--max-updating={limit}", f"--installation={kube.namespace}/one"]
        return start_loop(fleet.folder, flags=[*staging, *flags], **options)

    fleet.write_pack("good1")
    return start


@pytest.fixture
def loop(fleet, start):
    loop = start()
    fleet.create(6)
    fleet.wait_until_all_run("good1", 6)
    return loop


def halt(fleet, version="fatal"):
    fleet.write_pack(version)
    eventually(lambda: len(fleet.with_reason("RolloutHalted", "Pinned")) + len(fleet.on(version)) == 6)
    assert 1 <= len(fleet.on(version)) <= 2
    return fleet.on(version)


def test_each_resource_is_ready_before_the_next_starts(fleet, loop):
    fleet.write_pack("slow")
    approved = set()
    for expected in (2, 3, 4):
        eventually(lambda: len(fleet.with_reason("WaitingForSlot", "Pinned")) == 6 - expected)  # noqa: B023
        eventually(lambda: len(fleet.on("slow")) == expected)  # noqa: B023
        steadily(lambda: len(fleet.on("slow")) == expected, 0.5)  # noqa: B023
        approved.add(name := min(set(fleet.on("slow")) - approved))
        fleet.label(name, "slow")
    for number in range(6):
        fleet.label(f"r{number}", "slow")
    fleet.wait_until_all_run("slow", 6)
    assert not any("rollout" in item["status"] for item in fleet.kube.list("Sample"))


def test_pinned_resources_are_healed_from_their_revision_also_after_a_kill(kube, fleet, loop, start):
    broken = halt(fleet)
    loop.kill()
    name = fleet.on("good1")[0]
    kube.delete("ConfigMap", name)
    kube.patch("Sample", name, {"spec": {"text": "new"}})
    start()
    eventually(lambda: kube.get("ConfigMap", name)["data"] == {"version": "good1", "text": "new"})
    steadily(lambda: fleet.on("fatal") == broken)

    flags = ["--packs", fleet.folder, *kube.flags]
    output = cli("diff", "-", "--live", *flags, stdin=json.dumps(sample({"text": "new"}, name))).stdout
    assert "it is pinned" in output
    assert "did not become Ready" in output


def test_a_revert_clears_the_halt_and_touches_only_the_broken(kube, fleet, loop):
    broken = halt(fleet)
    audit = kube.audit()
    fleet.write_pack("good1")
    fleet.wait_until_all_run("good1", 6)
    written = {write for write in audit.object_writes() if "configmaps" in write}
    assert written == {f"patch configmaps/{name}" for name in broken}


def test_a_second_bad_revision_is_tried_on_those_already_broken(fleet, loop):
    broken = halt(fleet)
    assert set(broken) <= set(halt(fleet, "fatal2"))


def test_one_that_never_gets_ready_halts_after_the_timeout_until_it_is_paused(kube, fleet, start):
    start("--update-timeout=1s", limit=1)
    fleet.create(6)
    fleet.wait_until_all_run("good1", 6)
    (stuck,) = halt(fleet, "slow")
    kube.kubectl("annotate", "sample", stuck, "template-reconciler.dev/paused=true")
    eventually(lambda: len(fleet.on("slow")) == 2)


def test_an_unready_resource_takes_no_slot_but_falling_ill_does_not_pass_a_halt(kube, fleet, loop):
    fleet.label("r0", "sick")
    since = kube.wait_for("Sample", "r0", "Progressing")["lastTransitionTime"]
    eventually(lambda: timestamp() > since)
    fleet.write_pack("slow")
    eventually(lambda: len(fleet.on("slow")) == 3)
    assert "r0" in fleet.on("slow")
    assert "rollout" not in kube.get("Sample", "r0")["status"]

    latecomer = fleet.on("good1")[0]
    fleet.label(latecomer, "sick")
    kube.wait_for("Sample", latecomer, "Progressing")
    kube.patch("Sample", latecomer, {"spec": {"text": "again"}})
    eventually(lambda: kube.get("ConfigMap", latecomer)["data"] == {"version": "good1", "text": "again"})


def test_a_template_that_fails_to_render_halts_too(fleet, loop):
    fleet.write_pack('"{{ spec.missing.field }}"')
    eventually(
        lambda: len(fleet.with_reason("RolloutHalted", "Pinned") + fleet.with_reason("RenderFailed")) == 6
    )
    assert len(fleet.with_reason("RenderFailed")) <= 2
    fleet.write_pack("good2")
    fleet.wait_until_all_run("good2", 6)


def test_a_restart_with_a_pack_that_does_not_load_serves_the_stored_revision(kube, fleet, loop, start):
    loop.stop()
    (fleet.folder / "main.yaml.j2").write_text("{% if")
    kube.delete("ConfigMap", "r0")
    again = start(install=False)
    fleet.wait_until_all_run("good1", 6)
    assert "keeps running from its last good revision" in again.log


def test_only_revisions_in_use_and_the_newest_are_kept_and_a_restart_writes_nothing(kube, fleet, loop, start):
    kube.kubectl("annotate", "sample", "r0", "template-reconciler.dev/paused=true")
    kube.wait_for("Sample", "r0", "Annotated", "Paused")
    for number in range(2, 7):
        fleet.write_pack(f"good{number}")
        eventually(lambda: len(fleet.on(f"good{number}")) == 5)  # noqa: B023
    assert sorted(item["revision"] for item in kube.list("ControllerRevision")) == [1, 4, 5, 6]
    eventually(lambda: not fleet.with_reason("WaitingForSlot", "Pinned"))
    loop.stop()
    audit = kube.audit()
    assert start("--once").wait() == 0
    assert audit.writes() == []


def test_nothing_moves_while_the_revisions_cannot_be_read(kube, fleet, loop, start, proxy):
    loop.stop()
    proxy.add("controllerrevisions", status=403)
    fleet.write_pack("good2")
    start(kubeconfig=proxy.kubeconfig)
    eventually(lambda: len(fleet.with_reason("Forbidden")) == 6)
    assert len(fleet.on("good1")) == 6
    proxy.rules.clear()
    fleet.wait_until_all_run("good2", 6)
