"""What the driver makes of a join, and how it is rendered and previewed, without a cluster."""

import json
import time
from dataclasses import replace

import pytest

from reconciler.driver import RequestState, State
from reconciler.etcd.actions.objects import WriteRecords
from reconciler.etcd.decide import decide
from reconciler.etcd.names import pod_at
from reconciler.etcd.state.cluster import ClusterState
from reconciler.etcd.state.evidence import HasData
from reconciler.etcd.state.facts import Facts, Passwords
from reconciler.etcd.state.join_record import JoinRecord
from reconciler.etcd.state.tls_secrets import CertificatesInUse, TlsSecrets, TlsSettings
from reconciler.etcd.tls.trust import is_changing_ca
from reconciler.etcd.values import values
from reconciler.manifests import names
from reconciler.manifests.certificates import CertificateRequest, issue
from reconciler.manifests.problems import InputError
from reconciler.manifests.secrets import encode
from reconciler.packs.render.objects import Inputs, render
from reconciler.packs.settings import load_settings
from tests.etcd.simulation.history import DESIRED, PACK, RESOURCE
from tests.etcd.simulation.joining import JoinHistory
from tests.support.etcd import etcd_cluster
from tests.support.packs import admitted, cli

JOIN = {"endpoints": [f"http://old-{at}.old:2379" for at in range(3)]}
BACKUP = {"claim": {"name": "backups"}}


def new_join(**spec):
    """Three old members, and three of ours to come."""
    history = JoinHistory(0, old_size=3)
    history.spec |= {"size": 3} | spec
    return history


def joined():
    history = new_join()
    assert history.settle() == "Joined"
    return history


def run_until(history, reason):
    for _ in range(50):
        history.world.run_controllers()
        for task in list(history.world.jobs):
            history.world.run_job(task)
        if history.run_a_pass().reason == reason:
            return history
    raise AssertionError(history.trail)


def state_of(history, old=None, **changes):
    """`old` changes every old member's answer."""
    facts = history.world.facts()
    seen = tuple(
        replace(item, answer=item.answer and replace(item.answer, **old or {})) for item in facts.old
    )
    return ClusterState(history.resource(), replace(facts, old=seen, **changes))


def with_first_member(history, **fields):
    first, *others = history.world.group.members.values()
    return {"members": (replace(first, **fields), *others)}


@pytest.mark.parametrize(
    ("answer", "member", "spec", "reason", "words"),
    [
        ({"version": "3.5.1"}, {}, {}, "JoinVersionMismatch", "runs etcd 3.5.1"),
        ({"alarms": ("NOSPACE",)}, {}, {}, "JoinUnhealthy", "NOSPACE"),
        ({"bytes_on_disk": 2 << 30}, {}, {}, "JoinTooLarge", "--quota-backend-bytes in spec.etcdOptions"),
        (
            {"bytes_on_disk": 8 << 30},
            {},
            {"etcdOptions": [f"--quota-backend-bytes={16 << 30}"]},
            "JoinTooLarge",
            "raise spec.storageSpec.volumeSizeRequest",
        ),
        ({"leader_id": None}, {}, {}, "JoinUnhealthy", "has no leader"),
        ({"is_auth_on": True}, {}, {}, "JoinAuthMismatch", "root's present password"),
        ({}, {}, {"auth": {"rootSecret": "root"}}, "JoinAuthMismatch", "would lock its clients out"),
        ({}, {"is_learner": True}, {}, "JoinUnhealthy", "has not finished joining"),
        ({}, {"peer_url": "https://old:2380"}, {}, "JoinSchemeMismatch", "ours would use http"),
        ({}, {"peer_url": "http://old:2380,x=y"}, {}, "JoinSchemeMismatch", "not understood"),
        ({}, {"has_more_peer_urls": True}, {}, "JoinSchemeMismatch", "several peer URLs"),
        ({}, {"peer_url": "http://demo-0.demo.ns.svc:2380"}, {}, "JoinUnhealthy", ""),
        (
            {},
            {},
            {"networkPolicy": {}},
            "JoinUnreachable",
            "label it statefulset.kubernetes.io/pod-name=old-",
        ),
    ],
)
def test_a_failed_check_stalls_before_any_step_or_job(answer, member, spec, reason, words):
    history = new_join(**spec)
    state = state_of(history, answer | with_first_member(history, **member), passwords=Passwords("secret"))
    decision, rendered = decide(state, DESIRED), values(state)
    assert (decision.state, decision.reason, decision.action) == (State.STALLED, reason, None)
    assert words in decision.message
    assert (rendered["replicas"], rendered["tasks"], rendered["joinTasks"]) == (0, [], [])


def test_the_first_cluster_that_answers_is_the_only_one_that_is_joined():
    history = new_join()
    history.run_a_pass()
    assert decide(state_of(history, {"cluster_id": "other"}), DESIRED).reason == "JoinWrongCluster"
    run_until(history, "JoinBegun").status = {}
    history.world.jobs.clear()
    decision = decide(state_of(history, {"cluster_id": "other"}), DESIRED)
    assert (decision.action, decision.status["join"]["clusterID"]) == (None, history.world.group.id)


def test_old_members_that_start_over_with_the_same_ids_cost_us_no_volume():
    history = joined()
    old = tuple(history.world.old_members.values())
    state = state_of(history, {"members": old, "leader_id": old[0].id, "revision": 1}, answers={})
    assert (decide(state, DESIRED).action, values(state)["replicas"]) == (None, 3)


@pytest.mark.parametrize(
    "text", ["", "[]", "{", '{"course": "Later"}', '{"course": "Retiring", "retiring": 1}']
)
def test_a_garbled_record_neither_bootstraps_nor_adds_nor_retires(text):
    history = run_until(new_join(), "JoinBegun")
    volume, history.status = history.world.volumes[0], {}
    history.world.volumes[0] = replace(volume, record=replace(volume.record, join=JoinRecord.read(text)))
    assert "garbled" in run_until(history, "JoinUnhealthy").trail[-1][2]
    assert history.world.group.members == history.world.old_members


def test_a_learner_whose_data_names_only_the_old_members_is_replaced_and_the_record_stays():
    history = run_until(new_join(size=1), "JoinPermitted")
    world, first = history.world, history.world.group.members[0].id
    world.crashed.add(0)
    history.run_a_pass()
    world.run_controllers()
    world.pods[0].refusal = {"volume": HasData(owner="ns/old"), "is_start_blocked": True}
    assert history.run_a_pass().reason == "MemberRemoved"
    history.heal()
    history.spec = {key: value for key, value in history.spec.items() if key != "join"}
    for _ in range(4):
        history.run_a_pass("lost reply")
        history.status = {}
        assert state_of(history).join_holders
    assert history.settle() == "Joined"
    assert (world.group.members[0].id != first, list(world.volumes)) == (True, [0])


@pytest.mark.parametrize(
    ("change", "is_on", "reason"),
    [
        ({"size": 0}, False, "ChangeRefused"),
        ({"version": "3.5.16"}, False, "ChangeRefused"),
        ({"auth": {"rootSecret": "root"}}, False, "OldMembersRemain"),
        ({}, True, "OldMembersRemain"),
    ],
)
def test_what_would_surprise_the_old_cluster_waits(change, is_on, reason):
    history = joined()
    history.spec |= change
    answers = {at: replace(item, is_auth_on=is_on) for at, item in history.world.facts().answers.items()}
    state = state_of(history, answers=answers, passwords=Passwords("new", "old"))
    decision, rendered = decide(state, DESIRED), values(state)
    assert (decision.reason, decision.action) == (reason, None)
    assert (rendered["replicas"], rendered["version"]) == (3, "3.4.37")


def test_the_first_learner_gets_no_vote_until_every_old_member_has_connected_to_it():
    history = run_until(new_join(), "MembersStarted")
    facts = history.world.facts()
    old = (replace(facts.old[0], reaches=frozenset()), *facts.old[1:])
    decision = decide(ClusterState(history.resource(), replace(facts, old=old)), DESIRED)
    assert (decision.action, "until old-1 can connect" in decision.message) == (None, True)
    assert history.run_a_pass().reason == "LearnerPromoted"


@pytest.mark.parametrize(
    ("before", "held"), [("MembersStarted", "LearnerPromoted"), ("LearnerPromoted", "LeadershipMoved")]
)
def test_under_an_alarm_ours_get_no_vote_and_no_leadership(before, held):
    history = run_until(new_join(size=1), before)
    history.world.run_controllers()
    while decide(state_of(history), DESIRED).reason != held:
        assert history.run_a_pass().action, history.trail
    answers = {at: replace(item, alarms=("NOSPACE",)) for at, item in history.world.facts().answers.items()}
    decision = decide(state_of(history, {"alarms": ("NOSPACE",)}, answers=answers), DESIRED)
    assert (decision.action, decision.reason) == (None, "Alarm")
    assert "the old members' --quota-backend-bytes" in decision.message


def test_a_retirement_that_is_asked_too_early_does_not_wait_to_strike():
    history = run_until(new_join(), "LearnerAdded")
    history.ask("retire-old-members")
    assert history.run_a_pass().request.state is RequestState.REFUSED
    assert history.settle() == "Joined"


def test_only_claims_that_joined_are_ready_under_spec_join():
    history = joined()
    history.ask("retire-old-members")
    assert history.settle() == "Done"
    for ordinal in range(3):
        history._harm(ordinal, "wipe")
        assert history.settle() == "Done"
    history.status = {}
    assert history.run_a_pass().reason == "Ready"

    resource = admitted(PACK, etcd_cluster(join=JOIN, backup=BACKUP))
    own = PACK.driver.settled(admitted(PACK, etcd_cluster()))
    decision = decide(ClusterState(resource, own), DESIRED)
    assert (decision.reason, decision.message[:17]) == ("ChangeRefused", "nothing is joined")


def test_a_join_takes_over_nothing_of_the_old_cluster():
    result = cli("render", "-", stdin=json.dumps(etcd_cluster("old", join=JOIN, backup=BACKUP)))
    assert (result.exit_code, "create it with another metadata.name" in result.stderr) == (2, True)
    manifest = etcd_cluster(join=JOIN, backup=BACKUP)
    manifest["metadata"]["annotations"] = {names.ADOPT: "true"}
    resource = admitted(PACK, manifest)
    with pytest.raises(InputError, match="a join adopts nothing"):
        rendered(resource, values(ClusterState(resource, Facts())))


def test_a_renewal_is_told_from_a_change_of_ca():
    first, second = (issue(CertificateRequest(60, [name]), None, time.time()) for name in "ab")
    used, renewed, other = (
        issue(CertificateRequest(60, ["etcd"], usages=[]), ca, time.time()) for ca in (first, first, second)
    )
    in_use = CertificatesInUse(used, used, first.certificate + second.certificate, 0)

    def changes_ca(pair):
        secret = {"data": {key: encode(text) for key, text in pair.entries().items()}}
        tls = TlsSecrets(TlsSettings.of(RESOURCE), secret, secret, in_use=in_use)
        return is_changing_ca(replace(new_join().world.facts(), tls=tls))

    assert (changes_ca(renewed), changes_ca(other)) == (False, True)


def test_quorum_and_the_disruption_budget_count_the_old_members():
    history = joined()
    assert [values(state_of(history))[key] for key in ("quorum", "minAvailable")] == [4, 2]
    history.world.crashed.add(-1)
    history.world.pods[1].is_outdated = True
    assert values(state_of(history))["minAvailable"] == 3
    decision = history.run_a_pass()
    assert (decision.reason, decision.action) == ("MembersUnhealthy", None)
    assert "the old member old-1 does not answer" in decision.message


def test_an_old_member_that_is_down_is_retired_first_and_then_there_is_no_way_back():
    history = joined()
    history.world.crashed.add(-2)
    history.ask("retire-old-members")
    assert run_until(history, "OldMemberRemoved").trail[-1][2] == "removed the old member old-2"
    history.requests.running = None
    history.ask("undo-join")
    assert "cannot be undone" in history.run_a_pass().request.message
    assert history.settle() == "Done"


def test_no_healthy_member_leaves_old_members_that_would_have_no_quorum():
    history = joined()
    history.world.crashed |= {-1, -2}
    history.ask("undo-join")
    assert history.run_a_pass().request.state is RequestState.REFUSED
    history.heal()
    history.ask("undo-join")
    run_until(history, "UndoBegun").world.crashed |= {-1, -2}
    assert "no quorum without ours" in run_until(history, "JoinUnhealthy").trail[-1][2]
    assert len(history.world.group.members) == 6


def rendered(resource, driver_values):
    objects = render(PACK, Inputs(resource, load_settings(), driver_values)).objects
    return {item.id.short: item.manifest for item in objects}


def test_members_outlive_the_resource_and_admit_the_old_peers_only_during_a_join():
    resource = admitted(PACK, etcd_cluster(networkPolicy={}, join=JOIN, backup=BACKUP))
    settled = PACK.driver.values(resource, PACK.driver.settled(resource))
    after, during = rendered(resource, settled), rendered(resource, settled | {"join": {"pods": ["old-0"]}})
    kept = [name for name, item in during.items() if names.KEEP in item["metadata"].get("annotations", {})]
    assert set(during) - set(kept) == {"CronJob/demo-backup"}
    assert during["NetworkPolicy/demo"]["spec"]["ingress"][0]["from"][1]["podSelector"] == {
        "matchExpressions": [
            {"key": "statefulset.kubernetes.io/pod-name", "operator": "In", "values": ["old-0"]}
        ]
    }
    assert after == rendered(admitted(PACK, etcd_cluster(networkPolicy={}, backup=BACKUP)), settled)


@pytest.mark.parametrize(
    ("host", "pod"),
    [("a-0", "a-0"), ("a-0.a", "a-0"), ("a-0.a.ns.svc.cluster.local", "a-0"), ("a-0.a.other.svc", None)],
)
def test_an_endpoint_names_a_pod_of_this_namespace(host, pod):
    assert pod_at(new_join().resource(), f"https://{host}:2379") == pod


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"backup": None}, "Set spec.backup"),
        ({"restore": {}}, "Remove join or restore"),
        ({"tls": {}}, "the same URL scheme"),
        ({"storageSpec": {"ephemeral": True}}, "Remove storageSpec.ephemeral"),
        ({"join": {"endpoints": ["http://10.0.0.1:2379"]}}, "spec.join.endpoints[0]"),
    ],
)
def test_a_join_that_cannot_work_is_refused(spec, words):
    result = cli("render", "-", stdin=json.dumps(etcd_cluster(**{"join": JOIN, "backup": BACKUP} | spec)))
    assert result.exit_code == 2
    assert words in result.stderr


def test_diff_lists_the_steps_of_a_new_join_and_none_for_a_cluster_that_exists(repo):
    repo.commit({"other.json": etcd_cluster("other", backup=BACKUP)})
    joining = {"join": JOIN, "backup": BACKUP, "size": 2}
    repo.write(
        {"etcd.json": etcd_cluster(**joining), "other.json": etcd_cluster("other", join=JOIN, backup=BACKUP)}
    )
    report = json.loads(cli("diff", ".", "--base=main", "--format=json").stdout)
    (consequence,) = (item for item in report["consequences"] if item.get("steps"))
    assert [step["text"] for step in consequence["steps"]] == [
        "check the old members' health, version and trust, and store a snapshot of their cluster",
        "add demo-0 as a learner",
        "promote demo-0",
        "add demo-1 as a learner",
        "promote demo-1",
        "move leadership from old-0 to demo-0",
    ]
    assert "The old members stay until the request retire-old-members" in consequence["message"]


def test_no_old_member_is_retired_while_ours_lack_their_writes():
    history = joined()
    history.ask("retire-old-members")
    run_until(history, "RetirementBegun")
    assert decide(state_of(history), DESIRED).reason == "OldMemberRemoved"
    facts = history.world.facts()
    revisions, volumes = {at: answer.revision for at, answer in facts.answers.items()}, dict(facts.volumes)
    for _ in range(4):
        state = state_of(history, {"revision": 10**6}, caught_up_revisions=revisions, volumes=volumes)
        if isinstance(step := (decision := decide(state, DESIRED)).action, WriteRecords):
            volumes |= {at: replace(volume, record=record) for at, (volume, record) in step.records.items()}
    assert (decision.reason, step) == ("MembersDiverged", None)
