"""Members that have applied the whole log, and yet lack writes."""

import json
import os
import re
import signal
from dataclasses import replace

import pytest

from reconciler.driver import Request, State
from reconciler.etcd.actions.objects import WriteRecords
from reconciler.etcd.state.records import ClaimRecord
from tests.etcd.simulation.settled import Settled
from tests.support.etcd import NEVER, VERSIONS
from tests.support.packs import ETCD, cli
from tests.support.waiting import DEADLINE, eventually, steadily

BACKUP = {"claim": {"name": "backups"}}


class Cluster(Settled):
    def at_revisions(self, *revisions, caught_up=True):
        for at, revision in enumerate(revisions):
            self.change("answers", at, revision=revision)
        lower = {at: revision for at, revision in enumerate(revisions) if revision < max(revisions)}
        self.facts = replace(self.facts, caught_up_revisions=lower if caught_up else {})
        return self.with_records_written()

    def with_records_written(self):
        while isinstance(step := self.decide().action, WriteRecords):
            for at, (_, record) in step.records.items():
                self.change(
                    "volumes",
                    at,
                    record=ClaimRecord.read({"metadata": {"annotations": record.annotations()}}),
                )
        return self

    def busy(self):
        """Clients write, so a pass sees no gap."""
        return self.at_revisions(*[99] * len(self.facts.answers))

    def with_learner(self, ordinal):
        members = list(self.facts.answers[0].members)
        members[ordinal] = replace(members[ordinal], is_learner=True)
        for at in self.facts.answers:
            self.change("answers", at, members=tuple(members))
        return self.with_records_written()

    def edit(self, **spec):
        manifest = self.resource.manifest | {"spec": self.resource.spec | spec}
        self.resource = replace(self.resource, manifest=manifest)
        return self

    def ask(self, name, **parameters):
        request = Request("one", name, parameters)
        self.resource = replace(self.resource, request=request)
        self.resource = replace(self.resource, request=replace(request, notes=self.decide().request.notes))
        return self


def test_a_member_that_is_only_late_is_left_alone():
    cluster = Cluster().at_revisions(9, 9, 1, caught_up=False)
    assert cluster.decide().state is State.READY
    cluster.facts = replace(cluster.facts, caught_up_revisions={2: 9})
    assert cluster.decide().state is State.READY


@pytest.mark.parametrize(
    ("cluster", "step"),
    [
        (Cluster().at_revisions(9, 9, 8), "removed demo-2, whose volume lacks writes"),
        (Cluster().at_revisions(8, 9, 9), "moved leadership from demo-0 to demo-1"),
        (Cluster(size=2).with_learner(1).at_revisions(9, 9), "promoted demo-1"),
        (Cluster(size=2).with_learner(1).at_revisions(9, 1), "removed demo-1, whose volume lacks writes"),
    ],
)
def test_it_is_replaced_if_a_quorum_has_more_or_it_is_a_learner(cluster, step):
    assert cluster.step == step


@pytest.mark.parametrize(
    "cluster",
    [
        Cluster().at_revisions(9, 1, 1),
        Cluster().at_revisions(1, 1, 9),
        Cluster(size=2).at_revisions(9, 1),
        Cluster().with_learner(2).at_revisions(1, 9, 1),
        Cluster().at_revisions(1, 1, 9).change("pods", 2, is_ready=False),
        Cluster().at_revisions(9, 8, 7),
        Cluster().at_revisions(9, 1, 1).edit(size=1),
        Cluster().at_revisions(1, 1, 9).busy().edit(size=2),
        Cluster().at_revisions(1, 1, 9).busy().silence(2).edit(size=2),
        Cluster(storageSpec={"ephemeral": True}).at_revisions(1, 1, 9).change("pods", 2, is_outdated=True),
        Cluster().at_revisions(1, 1, 9).ask("replace-member", member="demo-2"),
    ],
)
def test_with_less_than_a_quorum_ahead_nothing_is_given_up(cluster):
    decision = cluster.decide()
    assert (decision.state, decision.reason, decision.action) == (State.STALLED, "MembersDiverged", None)


def test_a_replacement_is_not_filled_by_a_leader_that_is_behind():
    cluster = Cluster().at_revisions(1, 1, 9).ask("replace-member", member="demo-1")
    assert cluster.step == "moved leadership from demo-0 to demo-2"


@pytest.mark.parametrize(
    ("ahead", "step"),
    [(2, "removed demo-2, whose claim was deleted"), (0, "moved leadership from demo-0 to demo-1")],
)
def test_deleting_the_claim_of_the_member_that_is_ahead_gives_its_data_up(ahead, step):
    cluster = Cluster().at_revisions(*(9 if at == ahead else 1 for at in range(3)))
    assert cluster.change("volumes", ahead, is_being_deleted=True).step == step


def test_the_record_outlasts_an_outage_but_not_the_member_that_is_ahead():
    cluster = Cluster().at_revisions(1, 1, 9).busy()
    facts = cluster.facts
    assert not cluster.silence(0, 1, 2).with_records_written().values["takesBackups"]
    assert [volume.record.behind for volume in cluster.facts.volumes.values()] == [{"3"}, {"3"}, set()]

    cluster.facts = facts
    for at in range(2):
        cluster.change("answers", at, members=facts.answers[0].members[:2])
    assert cluster.silence(2).with_records_written().values["takesBackups"]
    assert not any(volume.record.behind for volume in cluster.facts.volumes.values())


@pytest.mark.parametrize(("revisions", "goes_on"), [((9, 9, 9), True), ((9, 1, 1), False)])
def test_backups_and_upgrades_wait(revisions, goes_on):
    def cluster(**spec):
        return Cluster(version="v3.6.14", **spec).at_revisions(*revisions).busy()

    assert cluster(backup=BACKUP).values["takesBackups"] is goes_on
    assert bool(cluster(backup=BACKUP).ask("backup").values["tasks"]) is goes_on
    assert bool(cluster(backup=BACKUP).edit(version="v3.7.1").values["tasks"]) is goes_on
    assert (cluster().edit(version="v3.7.1").values["version"] == "3.7.1") is goes_on


def miss_a_write(etcd, ordinal):
    """Its database is made to say that it has applied the write, as etcd 3.5.0 did after some crashes."""
    other, database = f"demo-{(ordinal + 1) % 3}.demo", etcd.volume(ordinal) / "data/member/snap/db"
    marker = f"before-{ordinal}"
    eventually(lambda: etcd.etcdctl("put", marker, "1"))
    eventually(lambda: marker.encode() in database.read_bytes())
    with etcd.frozen(ordinal) as (process,), database.open("r+b") as file:
        eventually(lambda: etcd.etcdctl("put", f"missed-by-{ordinal}", "1", host=other))
        (reply,) = json.loads(etcd.etcdctl("endpoint", "status", "-w", "json", host=other))
        entry = b"consistent_index" + reply["Status"]["raftIndex"].to_bytes(8)
        changed = re.sub(rb"(?s)consistent_index.{8}", lambda _: entry, file.read())
        file.seek(0)
        file.write(changed)
        file.flush()
        os.kill(process, signal.SIGKILL)
    keys = etcd.dump(f"demo-{ordinal}.demo")[1]
    assert marker in keys
    assert f"missed-by-{ordinal}" not in keys


@pytest.mark.parametrize("version", VERSIONS)
def test_of_two_real_members_one_is_replaced_on_request_and_then_the_other_unasked(
    kube, etcd, store, start_loop, version
):
    loop = start_loop(ETCD)
    etcd.create(version=version, backup=store.spec | NEVER, **etcd.secure())
    loop.stop()
    miss_a_write(etcd, 1)
    miss_a_write(etcd, 2)
    members = etcd.member_ids()

    start_loop(ETCD)
    eventually(
        lambda: "demo-1, demo-2 reached a lower revision than demo-0" in etcd.wait_for("MembersDiverged")
    )
    eventually(lambda: kube.get("CronJob", "demo-backup")["spec"]["suspend"])
    # With the member that is ahead silent, only the claims' records tell of the gap.
    with etcd.frozen(0):
        eventually(
            lambda: (
                not next(item for item in etcd.status()["members"] if item["name"] == "demo-0")["isHealthy"]
            )
        )
        steadily(lambda: kube.get("CronJob", "demo-backup")["spec"]["suspend"], 3)
    assert etcd.member_ids() == members

    flags = ["--kubeconfig", kube.cluster.kubeconfig, "-n", kube.namespace, f"--timeout={int(4 * DEADLINE)}s"]
    result = cli("request", "etcd/demo", "replace-member", "member=demo-1", *flags)
    assert result.exit_code == 0, result.output
    etcd.wait_for_new_member(2, members)
    assert "removed demo-2, whose volume lacks writes" in etcd.steps("MemberRemoved")
    etcd.assert_hashes_agree()
    assert {"missed-by-1", "missed-by-2"} <= etcd.dump("demo-2.demo")[1].keys()
    eventually(lambda: not kube.get("CronJob", "demo-backup")["spec"]["suspend"])
