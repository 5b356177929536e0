"""The model of etcd with faults added, and the checks that no step of the driver may fail."""

import random
from dataclasses import replace

from reconciler.driver import State
from reconciler.etcd import actions, commands
from reconciler.etcd.decide import decide
from reconciler.etcd.facts import Facts
from reconciler.etcd.model import Model
from reconciler.etcd.names import pod_name
from reconciler.etcd.records import Stage
from reconciler.etcd.survey import Survey
from reconciler.etcd.values import values
from reconciler.packs.loader import load_packs
from reconciler.packs.render import Inputs, render
from reconciler.packs.settings import load_settings
from tests.support.etcd import etcd_cluster
from tests.support.packs import ETCD, admitted

(PACK,), _ = load_packs([ETCD])
RESOURCE = admitted(PACK, etcd_cluster() | {"metadata": {"name": "demo", "uid": "first"}})
DESIRED = [
    item.manifest
    for item in render(PACK, Inputs(RESOURCE, load_settings(), PACK.driver.values(RESOURCE, Facts())))
]
# Its image does not exist.
BAD_VERSION = "3.5.999"


class World(Model):
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.spec, self.status = (
            RESOURCE.spec | {"size": self.random.choice([1, 3, 3, 5]), "version": "3.4.23"},
            {},
        )
        super().__init__(Survey(self.current_resource(), Facts()))
        self.members, self.disks = {}, {}
        self.crashed, self.unreachable = set(), set()
        self.values, self.founded_with = None, None
        # Members that the driver knows to have started, and so must never let start empty.
        self.known_ids, self.versions_applied = set(), set()
        self.past, self.delayed, self.trail = [], None, []

    def current_resource(self):
        return replace(RESOURCE, manifest=RESOURCE.manifest | {"spec": self.spec, "status": self.status})

    def is_up(self, ordinal):
        is_failing = ordinal in self.crashed or (
            ordinal in self.pods and self.pods[ordinal].version == BAD_VERSION
        )
        return not is_failing and super().is_up(ordinal)

    def start_empty(self, ordinal):
        if ordinal in self.crashed or self.pods[ordinal].version == BAD_VERSION:
            return
        token = self.values["bootstrapToken"]
        if token and not self.members:
            assert self.founded_with is None, "it bootstrapped twice"
            self.founded_with = token
            founders = (self._new_member(at) for at in range(len(self.values["members"])))
            self.members = {at: replace(member, is_learner=False) for at, member in enumerate(founders)}
        if ordinal in self.members:
            assert self.members[ordinal].id not in self.known_ids, "a member forgot its votes"
            assert not (token and self.known_ids), "a formed cluster was offered a bootstrap"
        if token:
            self.disks[ordinal] = self.members[ordinal].id
        else:
            super().start_empty(ordinal)

    def elect(self):
        super().elect()
        for at in filter(self.is_up, self.members) if self.leader is not None else ():
            if not self.members[at].has_started:
                self.members[at] = replace(self.members[at], has_started=True)

    def facts(self):
        facts = super().facts()
        # A member that has never had a leader does not serve.
        answers = {
            at: answer
            for at, answer in facts.answers.items()
            if at not in self.unreachable and self.members[at].has_started
        }
        pods = {
            at: replace(pod, runs_etcd=True) if at in self.crashed and at in self.disks else pod
            for at, pod in facts.pods.items()
        }
        return replace(facts, answers=answers, pods=pods)

    def stale_facts(self):
        """Either cache may lag, but the members are asked afresh."""
        fresh, old = self.facts(), self.random.choice(self.past[-3:])
        pods = self.random.choice([fresh.pods, old.pods])
        answers = {at: answer for at, answer in fresh.answers.items() if at in pods and pods[at].runs_etcd}
        return replace(
            fresh, pods=pods, answers=answers, volumes=self.random.choice([fresh.volumes, old.volumes])
        )

    def run_a_pass(self, fault=None):
        facts = self.stale_facts() if fault == "stale" and self.past else self.facts()
        self.past.append(facts)
        found = Survey(self.current_resource(), facts)
        decision, self.values = decide(found, DESIRED), self._applied(found)
        self.trail.append((fault, decision.reason, decision.message))
        if fault == "delayed":
            self.delayed = decision.action
        elif decision.action and fault != "crash before the step":
            self.attempt(decision.action, is_cut_short=fault == "crash in the step")
        if fault in (None, "stale"):
            self.status = {key: value for key, value in decision.status.items() if value is not None}
        return decision

    def _applied(self, found):
        """A stale pass must not undo a withdrawal: its write names the version of the object that it saw."""
        new = values(found)
        if self.values and found.facts.volumes != self.facts().volumes:
            return self.values
        self.apply(new)
        self.versions_applied.add(new["version"])
        return new

    def attempt(self, step, *, is_cut_short=False):
        if not self._preconditions_hold(step):
            return
        if is_cut_short and isinstance(step, actions.WriteRecords):
            step = replace(step, records=dict(list(step.records.items())[:1]))
        if is_cut_short and isinstance(step, actions.CreateClaims):
            step = replace(step, claims=dict(list(step.claims.items())[:1]))
        if is_cut_short and isinstance(step, actions.DiscardVolume):
            step = replace(step, pod=None)
        had_quorum, voters, copies = self.tolerance >= 0, len(self.voters), self.copies()
        self.take(step)
        if isinstance(step, actions.WriteRecords):
            started = (at for at, (_, record) in step.records.items() if record.stage is Stage.STARTED)
            self.known_ids |= {self.disks[at] for at in started if at in self.disks}
        may_pause = voters < 3 and isinstance(step, actions.ReplacePod)
        assert self.tolerance >= 0 or not had_quorum or may_pause, f"{step.message}: it broke quorum"
        assert self.copies() or not copies, f"{step.message}: it deleted the last copy"
        if isinstance(step, actions.DiscardVolume):
            assert step.ordinal not in copies, f"{step.message}: a voter's data"

    def copies(self):
        return {at for at in self.voters if self.disks.get(at) == self.members[at].id}

    def _preconditions_hold(self, step):
        now = self.facts()
        pods = [*step.witnesses, *filter(None, [getattr(step, "pod", None)])]
        volumes = {step.ordinal: step.volume} if isinstance(step, actions.DiscardVolume) else {}
        if isinstance(step, actions.WriteRecords):
            volumes = {at: volume for at, (volume, _) in step.records.items()}
        if isinstance(step, commands.Command):
            is_leader = self.leader is not None and self.members[self.leader].id == step.door.member_id
            if not is_leader:
                return False
        return all(pod in now.pods.values() for pod in pods) and all(
            self.volumes.get(at) is volume for at, volume in volumes.items()
        )

    def edit_the_spec(self):
        change = self.random.choice(["size", "size", "version", "template"])
        if change == "size":
            self.spec = self.spec | {"size": self.random.choice([0, 1, 2, 3, 3, 4, 5])}
        elif change == "version":
            # 3.6 is refused once there is a cluster. One that was founded on it could not end on 3.5.
            choices = ["3.4.23", "3.5.16", BAD_VERSION, *["3.6.0"] * bool(self.known_ids)]
            self.spec = self.spec | {"version": self.random.choice(choices)}
        else:
            self.outdate_pods()

    def suffer(self):
        at = self.random.choice([0, *self.pods])
        fault = self.random.choice(
            ["crash", "heal", "heal", "hide", "evict", "wipe", "claim", "status", "late"]
        )
        self.trail.append((fault, at))
        if fault in ("crash", "hide"):
            (self.crashed if fault == "crash" else self.unreachable).add(at)
        elif fault == "heal":
            self.crashed, self.unreachable = set(), set()
        elif fault == "evict" and not (at in self.volumes and self.volumes[at].is_being_deleted):
            self.delete_pod(at)
        elif fault in ("wipe", "claim") and self._may_lose(at):
            del self.disks[at]
            if fault == "claim":
                del self.volumes[at]
                self.pods.pop(at, None)
        elif fault == "status":
            self.status = {}
        elif fault == "late" and self.delayed:
            self.attempt(self.delayed)
        self.elect()

    def _may_lose(self, ordinal):
        """Only a minority, and only once the permit is withdrawn: the rest is the documented limit."""
        is_known = (
            self.disks.get(ordinal) in self.known_ids and pod_name(RESOURCE, ordinal) not in self.permitted
        )
        return is_known and len(self.copies() - {ordinal}) > len(self.voters) // 2

    def happen(self):
        roll = self.random.random()
        if roll < 0.55:
            faults = ["stale", "delayed", "crash before the step", "crash in the step", "lost reply"]
            self.run_a_pass(self.random.choice([None] * 7 + faults))
        elif roll < 0.78:
            self.run_controllers()
        elif roll < 0.82:
            self.run_controllers_for(self.random.randrange(5))
            self.elect()
        elif roll < 0.89:
            self.edit_the_spec()
            self.trail.append((self.spec["size"], self.spec["version"]))
        else:
            self.suffer()

    def settle(self, passes=150):
        for _ in range(passes):
            self.run_controllers()
            if (decision := self.run_a_pass()).state is State.READY:
                return decision
        raise AssertionError("it does not settle")


def live_through(seed):
    world = World(seed)
    try:
        if seed % 4:
            world.settle()
        for _ in range(60):
            world.happen()
        world.crashed, world.unreachable = set(), set()
        world.spec = world.spec | {"version": "3.5.16", "size": world.spec["size"] or 3}
        world.settle()
        assert world.copies() == world.pods.keys() == set(range(world.spec["size"])) == world.members.keys()
        assert "3.6.0" not in world.versions_applied
        assert {(pod.version, pod.is_outdated) for pod in world.pods.values()} == {("3.5.16", False)}
    except AssertionError as error:
        error.add_note(f"seed {seed}:\n" + "\n".join(map(str, world.trail[-200:])))
        raise
