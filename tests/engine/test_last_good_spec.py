"""What status remembers of the last render: healing, repairs, and the cause of each change."""

import json

import pytest

from reconciler.packs.install.crd import build_crd
from reconciler.plan import jobs
from tests.support.objects import claim, config_map, job, secret
from tests.support.packs import make_pack, sample, write_pack
from tests.support.waiting import eventually

LATER = {"template-reconciler.dev/wave": "1"}
MISSPELT = [{"target": {"kind": "ConfigMpa"}, "merge": {"data": {"patched": "yes"}}}]


def never_ready():
    return claim(storageClassName="none")


def assert_heals(kube, name, **data):
    kube.delete("ConfigMap", name)
    assert eventually(lambda: kube.get("ConfigMap", name))["data"] == data


@pytest.mark.parametrize(
    ("mistake", "reason"),
    [
        ({"patches": MISSPELT}, "RenderFailed"),
        ({"patches": [{"target": {"kind": "ConfigMap"}, "merge": {"imutable": True}}]}, "Invalid"),
        ({"source": "missing"}, "ReadMissing"),
    ],
)
def test_it_heals_from_the_last_spec_that_rendered_also_after_a_restart(kube, operate, mistake, reason):
    reads = {"source": {"apiVersion": "v1", "kind": "Secret", "nameFrom": "spec.source"}}
    operator = operate(config_map(word="good"), config_map("other"), pack_options={"reads": reads})
    operator.wait_for()
    operator.loop.stop()
    kube.patch("Sample", "one", {"spec": {"objects": [config_map(word="new")], **mistake}})
    operator.loop = operator.start()
    assert operator.wait_for(reason).endswith("(meanwhile the objects are healed from generation 1)")
    assert_heals(kube, "child", word="good")
    operator.restart()
    assert_heals(kube, "other", key="value")
    assert operator.wait_for(reason)

    kube.patch("Sample", "one", {"spec": dict.fromkeys(mistake)})
    operator.wait_for()
    assert (kube.get("ConfigMap", "child")["data"], kube.get("ConfigMap", "other")) == ({"word": "new"}, None)


def test_a_change_that_was_under_way_goes_no_further_while_the_spec_does_not_render(kube, operate):
    operator = operate(config_map(), config_map("old"), owns=["v1/PersistentVolumeClaim"])
    operator.wait_for()
    operator.render(config_map(), never_ready(), config_map("new", LATER))
    operator.wait_for("WaitingForWave")
    kube.patch("Sample", "one", {"spec": {"patches": MISSPELT}})
    assert "changes and steps that were under way wait" in operator.wait_for("RenderFailed")
    kube.patch("PersistentVolumeClaim", "child", {"status": {"phase": "Bound"}}, "tests", "status")
    assert_heals(kube, "child", key="value")
    assert (kube.get("ConfigMap", "new"), bool(kube.get("ConfigMap", "old"))) == (None, True)


@pytest.mark.parametrize("is_staged", [True, False])
def test_a_new_pack_is_not_rolled_out_with_an_old_spec(kube, fleet, start_loop, is_staged):
    flags = ["--max-updating=1", f"--installation={kube.namespace}/tests"] * is_staged
    start_loop(fleet.write_pack("good1"), flags=flags)
    kube.create(sample())
    kube.wait_for("Sample", "one")
    kube.patch("Sample", "one", {"spec": {"patches": MISSPELT}})
    kube.wait_for("Sample", "one", "RenderFailed")
    fleet.write_pack("good2")
    kube.create(sample(name="two"))
    eventually(lambda: fleet.on("good2") == ["two"])
    kube.patch("Sample", "one", {"spec": {"unread": "1"}})
    kube.wait_for("Sample", "one", "RenderFailed")
    assert fleet.on("good1") == ["one"]
    if is_staged:
        assert_heals(kube, "one", version="good1", text="")


def test_a_spec_that_the_server_refuses_is_not_the_one_to_heal_from(kube, operate):
    operator = operate(config_map())
    operator.wait_for()
    operator.render(config_map(**{"not a key": "value"}))
    operator.wait_for("Invalid")
    kube.patch("Sample", "one", {"spec": {"patches": MISSPELT}})
    operator.wait_for("RenderFailed")
    assert_heals(kube, "child", key="value")


def test_a_later_wave_is_repaired_after_a_restart_and_still_not_changed(kube, operate):
    late = [config_map("same", LATER), config_map("changed", LATER, word="old")]
    operator = operate(config_map(), *late, owns=["v1/PersistentVolumeClaim"])
    operator.wait_for()
    operator.render(never_ready(), late[0], config_map("changed", LATER, word="new"))
    operator.wait_for("WaitingForWave")
    operator.restart()
    assert_heals(kube, "same", key="value")
    assert kube.get("ConfigMap", "changed")["data"] == {"word": "old"}


def test_a_spec_with_a_secret_value_is_kept_in_memory_only(kube, operate):
    operator = operate(config_map(), secret(password="canary-in-the-spec"))
    operator.wait_for()
    kube.patch("Sample", "one", {"spec": {"patches": MISSPELT}})
    operator.wait_for("RenderFailed")
    assert_heals(kube, "child", key="value")
    assert "canary" not in json.dumps(kube.get("Sample", "one")["status"])


def test_under_a_crd_without_the_field_it_says_so_and_heals_until_a_restart(kube, start_loop, tmp_path):
    crd = build_crd(make_pack(kind="Elder"))
    del crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"]["properties"][
        "lastGoodRender"
    ]
    kube.install(crd)
    loop = start_loop(write_pack(tmp_path, kind="Elder"), install=False)
    kube.create(sample({"objects": [config_map()]}, kind="Elder"))
    kube.wait_for("Elder", "one")
    kube.patch("Elder", "one", {"spec": {"patches": MISSPELT}})
    kube.wait_for("Elder", "one", "RenderFailed")
    assert_heals(kube, "child", key="value")
    assert loop.log.count("lacks status.lastGoodRender") == 1


def test_a_run_once_job_that_is_rendered_is_never_forgotten():
    def succeeded(name):
        done = job("true", name, {"template-reconciler.dev/run-once": "true"})
        return done | {"status": {"conditions": [{"type": "Complete", "status": "True"}]}}

    remembered = jobs.with_succeeded((), [succeeded("setup")], {"setup"})
    for number in range(150):
        remembered = jobs.with_succeeded(remembered, [succeeded(f"v{number}")], {"setup", f"v{number}"})
    assert remembered == ("setup", *(f"v{number}" for number in range(49, 150)))


def test_a_run_once_job_does_not_run_again_after_a_hundred_later_ones(kube, operate):
    def once(name):
        return job("true", name, {"template-reconciler.dev/run-once": "true"})

    operator = operate(config_map(), owns=["batch/v1/Job"])
    operator.wait_for()
    operator.loop.stop()
    finished = [f"{kube.namespace}/{name}" for name in ("setup", *(f"v{number}" for number in range(99)))]
    kube.patch("Sample", "one", {"status": {"finishedJobs": finished}}, subresource="status")
    operator.render(once("setup"), once("v99"))
    operator.loop = operator.start()
    operator.wait_for()
    operator.complete_a_pass()
    assert [item["metadata"]["name"] for item in kube.list("Job")] == ["v99"]


USES_EACH_INPUT = """
apiVersion: apps/v1
kind: Deployment
metadata:
  name: child
  labels: {word: {{ spec.word }}, team: {{ resource.metadata.labels.team }}, pack: PACK}
spec:
  replicas: 1
  paused: true
  selector: {matchLabels: {app: child}}
  template:
    metadata: {labels: {app: child}, annotations: {sum: {{ checksum(reads.db) }}}}
    spec: {containers: [{name: app, image: example.test/app:1}]}
"""


def test_each_event_names_the_input_that_caused_the_change(kube, start_loop, tmp_path):
    def start(version):
        template = USES_EACH_INPUT.replace("PACK", version)
        reads = {name: {"apiVersion": "v1", "kind": "Secret", "name": name} for name in ("db", "other")}
        return start_loop(write_pack(tmp_path / version, template, owns=["apps/v1/Deployment"], reads=reads))

    def last_event(count):
        event = eventually(lambda: kube.events()[count - 1])
        kube.wait_for("Sample", "one")
        return event["reason"], event["message"].partition(": ")[0]

    for name in ("db", "other"):
        kube.create(secret(name, password="canary-one"))
    loop = start("first")
    kube.create(sample({"word": "a"}, labels={"team": "a"}))
    assert last_event(1) == ("Created", "new resource")
    kube.patch("Sample", "one", {"spec": {"word": "b"}})
    assert last_event(2) == ("SpecChanged", "the spec changed")
    kube.patch("Sample", "one", {"metadata": {"labels": {"team": "b"}}})
    assert last_event(3) == ("Applied", "its labels or annotations changed")
    kube.patch("Deployment", "child", {"metadata": {"labels": {"word": "edited"}}}, "kubectl-edit")
    assert last_event(4) == ("DriftRepaired", "repaired drift")
    assert "(was set by kubectl-edit)" in kube.events()[-1]["message"]

    loop.stop()
    kube.patch("Secret", "db", {"stringData": {"password": "canary-two"}})
    loop = start("first")
    assert last_event(5) == ("Applied", "Secret/db changed, so the pods of Deployment/child restart")
    loop.stop()
    start("second")
    assert last_event(6) == ("PackChanged", "the pack changed")
    assert "canary" not in json.dumps([kube.events(), kube.get("Sample", "one")])
