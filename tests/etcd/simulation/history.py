"""One seeded history: passes of the real driver, edits, faults, and a person who does what status says."""

import random
import re
from dataclasses import replace

from reconciler.driver import State
from reconciler.etcd.actions.objects import ReplacePod
from reconciler.etcd.decide import decide
from reconciler.etcd.disasters import backups
from reconciler.etcd.disasters.recovery_requests import RECOVER, price
from reconciler.etcd.state.cluster import ClusterState
from reconciler.etcd.state.facts import Facts
from reconciler.etcd.state.jobs import TASK_LABEL
from reconciler.etcd.state.records import Stage
from reconciler.etcd.values import values
from reconciler.manifests.objects import without_nulls
from reconciler.packs.loader import load_packs
from reconciler.packs.render.objects import Inputs, render
from reconciler.packs.settings import load_settings
from tests.etcd.simulation.etcd import Disk
from tests.etcd.simulation.requests import Requests
from tests.etcd.simulation.steps import attempt
from tests.etcd.simulation.world import BAD_VERSION, World
from tests.support.etcd import etcd_cluster
from tests.support.packs import ETCD, admitted

(PACK,), _ = load_packs([ETCD])
_BACKUP = {"claim": {"name": "backups"}, "startEmpty": True}
RESOURCE = admitted(PACK, etcd_cluster(version="3.4.37", backup=_BACKUP) | {"metadata": {"name": "demo"}})
DESIRED = [
    item.manifest
    for item in render(PACK, Inputs(RESOURCE, load_settings(), PACK.driver.values(RESOURCE, Facts()))).objects
    if item.id.kind == "StatefulSet"
]
_PASS_FAULTS = ["stale", "delayed", "crash before the step", "crash in the step", "lost reply", "held back"]
_FAULTS = ["crash", "heal", "heal", "hide", "evict", "wipe", "lose claim", "status", "late"]
_FAULTS += ["delete claim", "unreadable", "damage"]
_GARBAGE = ["sidecar: Error", "volume:", "revision", "volume: empty\nsignal: terminated", "exit status 143"]
_SNAPSHOTS = {"first.db": 0b01, "second.db": 0b10}


class StartedOver(Exception):
    """All data is gone through no step of the driver's, and status says so."""


class History:
    def __init__(self, seed, has_requests=False):
        self.random, self.trail = random.Random(seed), []
        self.world = World(has_released_pack=self.random.random() < 0.2)
        self.world.backups, self.world.acknowledged = dict(_SNAPSHOTS), 0b11
        self.spec, self.status = RESOURCE.spec | {"size": self.random.choice([1, 3, 3, 5])}, {}
        self.uid, self.annotations = "first", {}
        self.past, self.delayed, self.versions_applied = [], None, set()
        # With dice of their own, so that a history without requests is the same as ever for its seed.
        self.dice, self.has_requests = random.Random(f"requests {seed}"), has_requests
        self.requests, self.delayed_for, self.requested_jobs = Requests(self.world, self.dice), None, {}

    def resource(self):
        metadata = {
            "name": "demo",
            "namespace": self.world.namespace,
            "uid": self.uid,
            "annotations": self.annotations,
        }
        manifest = RESOURCE.manifest | {"metadata": metadata, "spec": self.spec, "status": self.status}
        return replace(RESOURCE, manifest=manifest, request=self.requests.running)

    def run_a_pass(self, fault=None):
        world = self.world
        world.clock += 1
        self._forget_what_left_no_trace()
        fresh = world.facts()
        facts = self._stale(fresh) if fault == "stale" and self.past else fresh
        self.past.append(facts)
        state = ClusterState(self.resource(), facts)
        new = values(state)
        if task := backups.on_request(state):
            self.requested_jobs[task.id] = self.requests.running
        trials = [] if world.has_released_pack else new["trials"]
        jobs = [{"kind": "Job", "metadata": {"labels": {TASK_LABEL: task["id"]}}} for task in trials]
        decision = decide(state, DESIRED + jobs)
        self.trail.append(
            (fault, decision.reason, decision.message, state.resource.request, decision.request)
        )
        # A stale pass must not undo a withdrawal: its write names the version of the object that it saw.
        if facts is fresh or facts.volumes == fresh.volumes:
            world.apply(new)
            self.versions_applied.add(new["version"])
        if fault == "delayed":
            self.delayed, self.delayed_for = decision.action, self.requests.running
        elif decision.action and fault not in ("crash before the step", "held back"):
            self._take(decision.action, is_cut_short=fault == "crash in the step")
        if fault in (None, "stale", "held back"):
            self.status = without_nulls(dict(decision.status))
            self._note_a_requested_recovery(state)
            self.requests.store(decision.request, facts, self.status)
        return decision

    def _note_a_requested_recovery(self, state):
        has_begun = self.status.get("recovery", {}).get("startTime") != state.recovery.get("startTime")
        if has_begun and self.status.get("recoverRequests") == state.status.get("recoverRequests"):
            self.requests.count(self.requests.running, "recover", "the cluster")
            self._give_up_what_is_named(price(state))

    def _give_up_what_is_named(self, message):
        for at in map(int, re.findall(r"demo-(\d)", message.partition("gives up the data of")[2])):
            self.world.disks.get(at, Disk()).give_up()

    def _attempt(self, step, request, **options):
        if not attempt(self.world, step, self.spec["size"], **options):
            return
        if step.reason == "MemberRestarted" and not step.pod.is_outdated:
            self.requests.count(request, "restart", step.ordinal)
        elif step.reason == "MemberRemoved" and "as requested" in step.message:
            self.requests.count(request, "replace-member", "a member")
        elif step.reason == "Defragmented":
            # A new process has forgotten it, if that was not yet noted.
            self.requests.count(request, "defragment", step.attempt.pod_uid)

    def _run_job(self, task_id, garble=None):
        _, run = self.world.jobs[task_id]
        self.world.run_job(task_id, garble)
        if run.is_running and task_id in self.requested_jobs:
            self.requests.count(self.requested_jobs[task_id], "backup", "a snapshot")

    def _forget_what_left_no_trace(self):
        """With its status and every used claim deleted by a person, a resource is a new one."""
        world = self.world
        if self.status.get("bootstrapped") or any(
            disk.data or disk.set_aside for disk in world.disks.values()
        ):
            return
        if world.known_ids and all(volume.stage is not Stage.STARTED for volume in world.volumes.values()):
            world.known_ids, world.founded, self.past = set(), None, []
            self.spec = self.spec | {"version": "3.4.37"}

    def _take(self, step, **options):
        self._attempt(step, self.requests.running, **options)
        if step.reason == "Restored" and (data := self.world.disks[0].data):
            assert data.restored[1] == self.spec["restore"]["snapshot"], "it has another snapshot's data"

    def _stale(self, fresh):
        """Either cache may lag, but the members are asked afresh."""
        old = self.random.choice(self.past[-3:])
        pods = self.random.choice([fresh.pods, old.pods])
        answers, metrics = (
            {at: reply for at, reply in replies.items() if at in pods and pods[at].runs_etcd}
            for replies in (fresh.answers, fresh.metrics)
        )
        volumes = self.random.choice([fresh.volumes, old.volumes])
        return replace(fresh, pods=pods, answers=answers, metrics=metrics, volumes=volumes)

    def edit_the_spec(self):
        change = self.random.choice(["size", "size", "version", "template", "restore"])
        if change == "size":
            self.spec = self.spec | {"size": self.random.choice([0, 1, 2, 3, 3, 4, 5])}
        elif change == "version":
            # 3.6 is refused once there is a cluster. One that was founded on it could not end on 3.5.
            is_known = bool(self.world.known_ids and self.status.get("bootstrapped"))
            choices = ["3.4.37", "3.5.16", BAD_VERSION, *["3.6.0"] * is_known]
            self.spec = self.spec | {"version": self.random.choice(choices)}
        elif change == "restore":
            self.set_restore(self.random.choice([None, *_SNAPSHOTS]))
        else:
            for pod in self.world.pods.values():
                pod.is_outdated = True
        # The engine reads the resource again before it takes a step.
        self.delayed = None if change == "restore" else self.delayed
        self.trail.append((self.spec["size"], self.spec["version"], self.spec.get("restore")))

    def set_restore(self, snapshot):
        self.spec = {key: value for key, value in self.spec.items() if key != "restore"}
        self.spec |= {"restore": {"snapshot": snapshot, "ifExists": False}} if snapshot else {}

    def suffer(self, fault):
        world = self.world
        at = self.random.choice([0, *world.pods])
        self.trail.append((fault, at))
        if fault in ("crash", "hide"):
            (world.crashed if fault == "crash" else world.unreachable).add(at)
        elif fault == "heal":
            self.heal()
        elif fault == "evict":
            world.delete_pod(at)
        elif fault == "status":
            self.status, self.requests.running = {}, None
        elif fault == "late" and self.delayed:
            self._attempt(self.delayed, self.delayed_for)
        elif self._may_lose(at):
            self._harm(at, fault)
        world.elect()

    def _may_lose(self, ordinal):
        """Only once the permit is withdrawn: the rest is the documented limit."""
        data = self.world.disks[ordinal].data if ordinal in self.world.disks else None
        return data and data.member_id in self.world.known_ids and not self.world.has_permit(ordinal)

    def _harm(self, ordinal, fault):
        world, disk = self.world, self.world.disks[ordinal]
        if fault in ("wipe", "damage"):
            self._finish_what_relies_on(ordinal, fault)
        if fault == "wipe":
            disk.data = None
        elif fault == "damage":
            disk.data = replace(disk.data, is_damaged=True)
        elif fault == "unreadable":
            disk.is_unreadable = True
        elif fault in ("delete claim", "lose claim"):
            world.delete_claim(ordinal)
        if fault in ("unreadable", "lose claim"):
            world.delete_pod(ordinal)

    def _finish_what_relies_on(self, ordinal, fault):
        """No precondition can show that a disk fails just after a step was ruled safe.

        The loss is then that of a fault just after the step, so it is played in that order.
        """
        world = self.world
        if self.delayed and ordinal in self.delayed.copies and not isinstance(self.delayed, ReplacePod):
            self._attempt(self.delayed, self.delayed_for)
            self.delayed = None
        # The present script does check that the member's own data is there.
        if fault == "damage" or world.has_released_pack:
            for task_id, (task, _) in list(world.jobs.items()):
                if task["kind"] == "tidy" and task["ordinal"] == ordinal:
                    world.run_job(task_id)

    def heal(self):
        self.world.crashed, self.world.unreachable = set(), set()
        for disk in self.world.disks.values():
            disk.is_unreadable = False

    def lose_a_majority(self):
        ordinals = [at for at in self.world.disks if self._may_lose(at)]
        for at in self.random.sample(
            ordinals, min(len(ordinals), len(ordinals) // 2 + self.random.choice([1, 1, 9]))
        ):
            self.trail.append(("disaster", at))
            self._harm(at, self.random.choice(["wipe", "wipe", "lose claim", "damage"]))
        self.world.elect()

    def become_a_copy(self):
        """The claims go to another namespace, with their records, those of the first release, or none."""
        world, records = self.world, self.random.choice(["whole", "whole", "released", "none"])
        self.trail.append(("copy", records))
        world.namespace, self.uid, self.status = f"ns{world.new_id()}", world.new_id(), {}
        world.pods, world.jobs, world.workload, world.values, self.past, self.delayed = (
            {},
            {},
            None,
            None,
            [],
            None,
        )
        world.known_ids, world.founded, self.requests.running = set(), None, None
        for at, volume in list(world.volumes.items()):
            record = volume.record and {
                "whole": volume.record,
                "released": replace(volume.record, owner=None),
            }.get(records)
            world.volumes[at] = replace(volume, record=record, began_empty=False, is_being_deleted=False)
        world.elect()

    def attend(self, decision):
        """Does what the message says."""
        world, message = self.world, decision.message
        if decision.state is not State.STALLED and not re.search(
            "not safe|does not return|Delete the Job", message
        ):
            return
        self.trail.append(("attend", decision.reason))
        failed = [task_id for task_id in world.jobs if f"the Job {task_id}" in message]
        named = re.findall(r"(?:etcd-data-|safe to [a-z ]+)demo-(\d)", message)
        if "there is no snapshot" in message or ("records are gone" in message and not world.volumes):
            assert not any(disk.writes for disk in world.disks.values() if not disk.is_unreadable)
            raise StartedOver
        if "the annotation" in message.lower():
            self._ask_for_a_recovery(message)
        elif "Raise spec.size" in message:
            self.spec = self.spec | {"size": 3}
        elif "set it to 3.5 again" in message:
            self.spec = self.spec | {"version": "3.5.16"}
        elif "different clusters" in message:
            _, oldest = min(
                (int(revision), int(at))
                for at, revision in re.findall(r"demo-(\d) .*?revision (\d+)", message)
            )
            world.delete_claim(oldest)
        elif named and int(named[0]) in world.volumes and not world.disks[int(named[0])].is_unreadable:
            world.delete_claim(int(named[0]))
            world.delete_pod(int(named[0]))
        for task_id in failed:
            del world.jobs[task_id]
        world.elect()

    def _ask_for_a_recovery(self, message):
        if self.has_requests:
            self.requests.ask("recover")
        else:
            self.annotations = {RECOVER: self.world.new_id()}
            self._give_up_what_is_named(message)

    def happen(self):
        if self.has_requests:
            self.requests.happen()
        world, roll = self.world, self.random.random()
        if roll < 0.46:
            decision = self.run_a_pass(self.random.choice([None] * 8 + _PASS_FAULTS))
            if (
                decision.reason in ("DataLost", "CopiedVolumes", "RecoveryFailed")
                and self.random.random() < 0.7
            ):
                self.attend(decision)
        elif roll < 0.72:
            world.run_controllers(None if roll < 0.69 else [self.random.randrange(5)])
            for task_id in list(world.jobs):
                self._run_job(task_id, self.random.choice([None] * 25 + _GARBAGE))
        elif roll < 0.82:
            world.write()
            if roll < 0.73 and (name := world.back_up()):
                self.status |= {"backup": {"lastSnapshot": name}}
        elif roll < 0.89:
            self.edit_the_spec()
        else:
            self.suffer(self.random.choice(_FAULTS))

    def run_everything_once(self):
        self.world.run_controllers()
        for task_id in list(self.world.jobs):
            self._run_job(task_id)
        return self.run_a_pass()

    def settle(self, passes=250):
        for _ in range(passes):
            decision = self.run_everything_once()
            is_tidying = self.status.get("recovery", {}).get("phase") == "Tidying"
            if decision.state is State.READY and not (is_tidying or self.requests.running):
                return
            self.attend(decision)
        raise AssertionError("it does not settle")

    def begin(self, seed):
        """A quarter begin with the bootstrap or the restore, and a third of the rest with a disaster."""
        self.set_restore(self.random.choice([None, *_SNAPSHOTS]) if seed % 4 == 0 else None)
        if seed % 4:
            self.settle()
            self.world.write()
            self.status |= {"backup": {"lastSnapshot": self.world.back_up()}}
            self.world.write()
        if seed % 4 == 1:
            (self.become_a_copy if seed % 16 == 1 else self.lose_a_majority)()

    def end(self):
        world = self.world
        self.heal()
        world.has_released_pack = False
        self.spec = self.spec | {"version": "3.5.16", "size": self.spec["size"] or 3}
        self.settle()
        group, wanted = world.serving(), set(range(self.spec["size"]))
        assert world.running().keys() == world.pods.keys() == group.voters == group.members.keys() == wanted
        assert "3.6.0" not in self.versions_applied
        pods = {(pod.version, pod.is_outdated) for pod in world.pods.values()}
        assert pods == {(self.spec["version"], False)}


def live_through(seed, has_requests=False, kind=History):
    history = kind(seed, has_requests)
    try:
        history.begin(seed)
        for _ in range(60):
            history.happen()
        history.end()
    except StartedOver:
        pass
    except Exception as error:
        error.add_note(f"seed {seed}:\n" + "\n".join(map(str, history.trail[-900:])))
        raise
    return history
