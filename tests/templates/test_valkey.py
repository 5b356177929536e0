import json

import pytest
import yaml

from testbed.conda_images import VALKEY
from tests.support.canary import assert_never_shown
from tests.support.packs import cli
from tests.support.valkey import NEW, OLD, PACK, PODS, Connection, Valkey, Writer, resource
from tests.support.waiting import eventually, steadily

# Longer than a busy machine holds up a server, so that the only elections are those that a test causes.
PATIENT = {"downAfterSeconds": 120}
FIRST_STEPS = ["promote db-0", "record the size of 3"]
ROLLING = ["restart db-2", "restart db-1", "switch over from db-0 to db-1", "restart db-0"]


@pytest.fixture
def start(kube, start_loop):
    for image in VALKEY.values():
        image.import_into(kube.cluster)
    kube.enforce_restricted_pods()

    def start(**spec):
        loop = start_loop(PACK)
        valkey = Valkey(kube, **spec)
        valkey.loop = loop
        return valkey

    yield start
    # Its pods would keep the shared cluster busy.
    kube.kubectl("delete", "valkeys", "--all", "--wait=false", check=False)


def preview(repo, before, after):
    repo.commit({"apps/db.json": resource(**before)})
    repo.write({"apps/db.json": resource(**after)})
    return cli("diff", "--base=main", "--packs=bundled:valkey", "--format=json", "apps").stdout


def previewed_steps(report):
    return [step["text"] for item in json.loads(report)["consequences"] for step in item.get("steps", ())]


def request(valkey, *words):
    return cli("request", "valkey/db", "switchover", *words, *valkey.kube.flags)


def assert_rolled_once(valkey, before):
    assert valkey.primary == "db-1"
    assert valkey.elections() == 1
    assert all(valkey.pods()[pod] != before[pod] for pod in PODS)
    assert all("valkey_version:9.1.0" in valkey.call("INFO", "server", at=pod) for pod in PODS)


def assert_nothing_restarts(valkey, before):
    steadily(lambda: valkey.pods() == before, seconds=5)
    assert not [step for step in valkey.steps() if step.startswith("restart")]


def test_the_pack_is_under_500_lines_without_its_schema_and_has_no_python():
    files = [path for path in PACK.rglob("*") if path.is_file() and path.parent.name != "examples"]
    texts = {path.name: path.read_text() for path in files}
    texts["pack.yaml"], _, schemas = texts["pack.yaml"].partition("\nschema:")
    assert yaml.safe_load(f"schema:{schemas}").keys() == {"schema", "statusSchema"}
    assert sum(len(text.splitlines()) for text in texts.values()) < 500
    assert not [name for name in texts if name.endswith(".py")]


@pytest.mark.parametrize("command", ["lint", "test"])
def test_the_examples_pass(command):
    result = cli(command, PACK)
    assert result.exit_code == 0, result.output
    assert "warning:" not in result.output


@pytest.mark.parametrize(
    "nodes", [1, pytest.param(3, marks=[pytest.mark.long, pytest.mark.own_cluster(nodes=3)])]
)
def test_an_upgrade_goes_as_previewed_and_loses_no_write_and_shows_no_password(start, kube, repo, nodes):
    valkey = start(image=OLD, **PATIENT)
    assert len({pod["spec"]["nodeName"] for pod in kube.list("Pod")}) >= nodes
    before, change = valkey.pods(), {"image": NEW, "config": {"databases": 4}}
    report = preview(repo, valkey.spec, valkey.spec | change)
    with Writer(valkey):
        valkey.change(**change)
        valkey.wait()
    assert valkey.steps() == FIRST_STEPS + previewed_steps(report) == FIRST_STEPS + ROLLING
    assert_rolled_once(valkey, before)
    assert valkey.call("CONFIG", "GET", "databases") == ["databases", "4"]

    assert_never_shown(
        valkey.password,
        kube,
        "Valkey",
        valkey.loop.log,
        report,
        cli("diff", "--live", "--run-probes", "--packs=bundled:valkey", "apps", *kube.flags).output,
        json.dumps([kube.list(kind) for kind in ("Pod", "ConfigMap")]),
        *(kube.kubectl("logs", pod, "--all-containers") for pod in PODS),
        valkey.shell("db-0", "cat /proc/[0-9]*/cmdline || true"),
    )


def test_a_wiped_primary_is_replaced_and_settings_reload_and_scaling_down_switches_over_first(start, kube):
    valkey = start(downAfterSeconds=20)
    valkey.write("kept")
    valkey.wait_until_all_have(["kept"])
    valkey.replace("db-0", wiped=["db-0"])
    eventually(lambda: valkey.primary != "db-0")
    valkey.write("later")
    valkey.wait_until_all_have(["kept", "later"])

    with Connection(kube.cluster, valkey.address("db-0"), valkey.password) as misled:
        with pytest.raises(AssertionError, match="READONLY"):
            misled.call("SET", "refused", "x")
        eventually(misled.is_closed)

    before, config = valkey.pods(), {"maxmemory": "64Mi", "notify-keyspace-events": "Ex"}
    valkey.change(config=config)
    valkey.wait()
    for pod in PODS:
        assert valkey.call("CONFIG", "GET", "maxmemory", at=pod) == ["maxmemory", str(64 << 20)]
    assert valkey.pods() == before

    primary, taken = valkey.primary, len(valkey.steps())
    with Writer(valkey):
        valkey.change(replicas=1)
        valkey.wait()
    assert valkey.steps()[taken:] == [
        f"switch over from {primary} to db-0",
        "remove the pods after db-0",
        "the Sentinel of db-0 forgets the removed pods",
    ]
    valkey.change(config=None)
    valkey.wait()
    assert valkey.pods() == {"db-0": before["db-0"]}
    assert valkey.call("CONFIG", "GET", "maxmemory") == ["maxmemory", "0"]
    assert valkey.sentinel("db-0").items() >= {"num-slaves": "0", "num-other-sentinels": "0"}.items()


@pytest.mark.long
@pytest.mark.own_cluster(nodes=3)
def test_an_upgrade_goes_the_same_way_when_the_reconciler_dies_after_each_step(start, start_loop):
    valkey = start(image=OLD, **PATIENT)
    before = valkey.pods()
    valkey.loop.stop()
    with Writer(valkey):
        valkey.change(image=NEW)
        for step in ROLLING:
            assert start_loop(PACK, module="tests.support.dying_after_steps").wait() == 9
            assert valkey.steps()[-1] == step
        start_loop(PACK)
        valkey.wait()
    assert valkey.steps() == FIRST_STEPS + ROLLING
    assert_rolled_once(valkey, before)


@pytest.mark.long
def test_a_switchover_that_is_under_way_when_the_reconciler_dies_is_not_sent_again(start, start_loop, kube):
    valkey = start(**PATIENT)
    # Holds the step up, as it keeps asking Sentinel for an election.
    valkey.call("ACL", "SETUSER", "default", "-sentinel|failover", at="db-2", port=26379)
    kube.kubectl("annotate", "valkey/db", "template-reconciler.dev/request=switchover to=db-2 id=1")
    eventually(lambda: "slave_priority:1\r" in valkey.call("INFO", "replication", at="db-2"))
    valkey.loop.kill()
    start_loop(PACK)
    valkey.wait_for_message("asking the probes whether the step")
    audit = kube.audit()
    eventually(lambda: sum(call.endswith("/exec") for call in audit.summary()) >= 18)
    valkey.call("ACL", "SETUSER", "default", "+sentinel|failover", at="db-2", port=26379)
    eventually(lambda: kube.get("Valkey", "db")["status"]["requests"][0]["state"] == "Succeeded")
    assert "StepRepeated" not in [event["reason"] for event in kube.events()]
    assert valkey.steps() == [*FIRST_STEPS, "switch over from db-0 to db-2"]
    assert valkey.elections() == 1


@pytest.mark.long
def test_two_primaries_stop_the_steps_and_the_service_stays(start):
    valkey = start(**PATIENT)
    before = valkey.pods()
    # Otherwise Sentinel would demote it.
    valkey.call("ACL", "SETUSER", "default", "-slaveof", at="db-2")
    valkey.call("REPLICAOF", "NO", "ONE", at="db-2")
    valkey.change(image=NEW)
    assert "db-0 and db-2 each say that they are the primary" in valkey.wait("StepsStalled")
    assert_nothing_restarts(valkey, before)
    assert valkey.primary == "db-0"


@pytest.mark.long
def test_a_switchover_that_fails_stops_the_steps_and_the_primary_goes_on(start):
    valkey = start(**PATIENT)
    before = valkey.pods()
    valkey.call("ACL", "SETUSER", "default", "-failover", at="db-0")
    with Writer(valkey):
        valkey.change(image=NEW)
        assert "Sentinel gave up, and db-0 is the primary" in valkey.wait("StepFailed")
        steadily(lambda: valkey.pods()["db-0"] == before["db-0"], seconds=5)
    assert valkey.steps() == FIRST_STEPS + ROLLING[:3]
    assert valkey.call("CONFIG", "GET", "replica-priority", at="db-1") == ["replica-priority", "100"]


@pytest.mark.long
def test_a_replica_that_does_not_return_stops_the_steps_until_the_image_is_reverted(start):
    valkey = start(**PATIENT)
    before = valkey.pods()
    with Writer(valkey):
        valkey.change(image="docker.io/library/busybox:1.37")
        valkey.wait_for_message("Pod/db-2 probes.state (its container valkey does not run")
        steadily(lambda: valkey.steps() == [*FIRST_STEPS, "restart db-2"], seconds=5)
        valkey.change(image=OLD)
        valkey.wait()
    assert [valkey.pods()[pod] == before[pod] for pod in PODS] == [True, True, False]


@pytest.mark.long
def test_a_pod_that_does_not_answer_stops_the_steps(start):
    valkey = start(**PATIENT)
    before = valkey.pods()
    valkey.shell("db-1", "kill -STOP $(pidof valkey-server)")
    valkey.change(image=NEW)
    valkey.wait_for_message("the steps wait for Pod/db-1 probes.state")
    assert_nothing_restarts(valkey, before)
    valkey.change(config={"timeout": 600})
    eventually(lambda: valkey.call("CONFIG", "GET", "timeout") == ["timeout", "600"])


def test_a_primary_that_was_down_and_returns_without_a_failover_holds_up_no_step(start):
    valkey = start(downAfterSeconds=5)

    def set_priorities(priority):
        for pod in PODS[1:]:
            valkey.call("CONFIG", "SET", "replica-priority", priority, at=pod)
        for pod in PODS:
            eventually(lambda pod=pod: str(ask(pod, "REPLICAS")).count(f"priority', '{priority}'") == 2)

    def ask(pod, question):
        return valkey.call("SENTINEL", question, "db", at=pod, port=26379)

    set_priorities(0)
    valkey.shell("db-0", "kill -STOP $(pidof valkey-server)")
    eventually(lambda: all("master_down" in str(ask(pod, "SENTINELS")) for pod in PODS))
    valkey.shell("db-0", "kill -CONT $(pidof valkey-server)")
    eventually(lambda: all(valkey.sentinel(pod)["flags"] == "master" for pod in PODS))
    set_priorities(100)
    for pod in PODS:
        eventually(lambda pod=pod: "sentinel=ready" in valkey.shell(pod, "sh /config/valkey.sh state"))


@pytest.mark.long
@pytest.mark.own_cluster(nodes=3)
def test_the_service_follows_a_failover_and_the_old_primary_returns_as_a_replica(start, kube):
    valkey = start()
    node = kube.get("Pod", "db-0")["spec"]["nodeName"]
    valkey.write("kept")
    valkey.wait_until_all_have(["kept"])
    kube.cluster.stop_node(node)
    eventually(lambda: valkey.primary != "db-0")
    valkey.write("later")
    kube.cluster.start_node(node)
    valkey.wait_until_all_have(["kept", "later"])
    valkey.wait()
    assert valkey.call("ROLE", at="db-0")[0] == "slave"


@pytest.mark.long
def test_after_all_pods_restart_the_last_primary_resumes_unless_it_is_empty(start):
    valkey = start(**PATIENT)
    assert request(valkey, "to=db-2").exit_code == 0
    valkey.write("kept")
    valkey.wait_until_all_have(["kept"])
    valkey.replace(*PODS)
    valkey.wait_until_all_have(["kept"])
    valkey.wait()
    assert valkey.steps()[-1] == "promote db-2"

    valkey.replace(*PODS, wiped=["db-2"])
    assert "the last primary, db-2, is empty, unlike db-0 and db-1" in valkey.wait("StepsStalled")
    assert "add force=true" in request(valkey, "to=db-1").output
    result = request(valkey, "to=db-1", "force=true")
    assert result.exit_code == 0, result.output
    valkey.wait_until_all_have(["kept"])
    valkey.wait()
    assert valkey.primary == "db-1"


@pytest.mark.long
def test_a_single_pod_is_upgraded_and_scaled_up_and_a_removed_pod_can_come_back(start):
    valkey = start(replicas=1, **PATIENT)
    valkey.write("kept")
    valkey.change(image=NEW)
    valkey.wait()
    with Writer(valkey):
        valkey.change(replicas=3)
        valkey.wait()
        assert request(valkey, "to=db-7").exit_code == 1
        assert request(valkey, "to=db-1").exit_code == 0
        for replicas in (2, 4):
            valkey.change(replicas=replicas)
            valkey.wait()
            assert len(valkey.pods()) == replicas
            for pod in valkey.pods():
                assert valkey.sentinel(pod)["num-other-sentinels"] == str(replicas - 1)
    valkey.wait_until_all_have(["kept"])
    assert (valkey.primary, valkey.elections()) == ("db-1", 1)
