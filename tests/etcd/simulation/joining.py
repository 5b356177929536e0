"""Seeded histories of a join. The old members have negative ordinals, and disks but no claims."""

from collections import Counter
from dataclasses import replace

from reconciler.driver import State
from reconciler.etcd.actions import commands
from reconciler.etcd.state import jobs as job_results
from reconciler.etcd.state.facts import Answer, Member, OldEndpoint
from tests.etcd.simulation.etcd import Data, Disk, Group
from tests.etcd.simulation.history import History
from tests.etcd.simulation.requests import Requests
from tests.etcd.simulation.steps import attempt
from tests.etcd.simulation.world import World

_PASS_FAULTS = ["stale", "delayed", "crash before the step", "crash in the step", "lost reply", "held back"]
_FAULTS = ["crash", "crash", "hide", "heal", "heal", "heal", "heal", "evict", "status", "late", "recreate"]
_FAULTS += ["crash two old members", "heal"]
_LOSSES = ["wipe", "damage", "lose claim", "delete claim"]
_OLD_VERSION = "3.4.37"


def _url(ordinal, port):
    return f"http://old-{-ordinal}.old.ns.svc:{port}"


class JoinWorld(World):
    def __init__(self, size):
        super().__init__(has_released_pack=False)
        self.old = range(-1, -size - 1, -1)
        members = {at: Member(self.new_id(), f"old-{-at}", _url(at, 2380)) for at in self.old}
        self.group, self.old_members = Group(self.new_id(), self.namespace, dict(members)), members
        self.disks |= {at: Disk(Data(self.group, member.id)) for at, member in members.items()}
        self.elect()

    @property
    def has_old_members(self):
        return min(self.group.members) < 0

    def apply(self, values):
        assert not values["bootstrapToken"], "a joining cluster was offered a bootstrap"
        if self.has_old_members and values["replicas"]:
            assert values["version"].startswith("3.4."), "a member got another minor version"
        super().apply(values | {"tasks": values["tasks"] + values["joinTasks"]})

    def run_job(self, task_id, garble=None):
        task, run = self.jobs[task_id]
        if task["kind"] != "join":
            super().run_job(task_id, garble)
        elif run.is_running and (name := self.back_up()):
            self.jobs[task_id] = task, job_results.with_result(run, garble or name)

    def _start_empty(self, ordinal):
        urls = {member.peer_url for member in self.group.members.values()}
        return {item["peerURL"] for item in self.values["members"]} == urls and super()._start_empty(ordinal)

    def running(self):
        up = (at for at in self.old if at in self.group.members and at not in self.crashed)
        return super().running() | {at: self.disks[at].data for at in up}

    def held_writes(self):
        """Neither a snapshot nor the disk of a removed old member counts."""
        lasting = anywhere = 0
        for at, disk in self.disks.items():
            writes = disk.writes if at >= 0 or at in self.group.members else 0
            anywhere |= writes
            lasting |= 0 if at >= 0 and self.volumes[at].is_being_deleted else writes
        return lasting, anywhere

    def old_pod(self, ordinal):
        return {"metadata": {"name": f"old-{-ordinal}"}, "isReady": ordinal in self.running()}

    def facts(self):
        facts, reached = super().facts(), frozenset(data.member_id for data in self.running().values())
        old = tuple(
            OldEndpoint(
                _url(at, 2379), self.old_pod(at), answer, "" if answer else "no answer", reaches=reached
            )
            for at in self.old
            for answer in [facts.answers.get(at)]
        )
        return replace(facts, answers={at: item for at, item in facts.answers.items() if at >= 0}, old=old)

    def _answer(self, ordinal, data, members):
        if ordinal >= 0:
            return super()._answer(ordinal, data, members)
        leader = None if self.group.leader is None else self.group.members[self.group.leader].id
        return Answer(self.group.id, data.member_id, _OLD_VERSION, leader, members, revision=data.revision)


class JoinRequests(Requests):
    def _has_happened(self, request, message, status):
        members = self._world.group.members
        if request.name == "retire-old-members":
            return min(members) >= 0
        assert request.name == "undo-join"
        return members == self._world.old_members


class JoinHistory(History):
    def __init__(self, seed, old_size=None):
        super().__init__(seed)
        self.world = JoinWorld(old_size or self.random.choice([1, 3, 3, 3, 5]))
        self.requests, self.asked, self.taken = JoinRequests(self.world, self.dice), set(), Counter()
        self.spec = self.spec | {"join": {"endpoints": [_url(at, 2379) for at in self.world.old]}}
        self.world.write()

    def run_a_pass(self, fault=None):
        """As `observe` does, it asks no old member once the claims say that the join is over."""
        world = self.world
        records = [volume.record for volume in world.volumes.values() if volume.record]
        if records and not any(record.join for record in records):
            assert not world.has_old_members, "the record of the join went before the old members"
            world.old = ()
        return super().run_a_pass(fault)

    def _forget_what_left_no_trace(self):
        pass

    def _attempt(self, step, request, **options):
        world = self.world
        old_pods = [pod.manifest for pod in step.pods_relied_on if "isReady" in pod.manifest]
        if any(pod not in map(world.old_pod, world.old) for pod in old_pods):
            return
        own_pods = tuple(pod for pod in step.pods_relied_on if pod.manifest not in old_pods)
        before, leader = dict(world.group.members), world.group.leader
        down = before.keys() - world.running().keys()
        if not attempt(world, replace(step, pods_relied_on=own_pods), self.spec["size"], **options):
            return
        self.taken[step.reason] += 1
        if isinstance(step, commands.AddLearner):
            assert world.backups, "a member was added before there was a snapshot"
        for at in before.keys() - world.group.members.keys() & set(world.old):
            assert "retire-old-members" in self.asked, "an old member was removed unasked"
            assert leader >= 0, "an old member was removed while another led"
            assert down <= {at}, "an old member was removed while another member was down"

    def ask(self, name):
        if self.requests.running is None:
            self.trail.append(("ask", name))
            self.asked.add(name)
            self.requests.ask(name)

    def edit_the_spec(self):
        change = self.random.choice(["size", "size", "version", "template", "join"])
        if change == "size":
            self.spec = self.spec | {"size": self.random.choice([0, 1, 2, 3, 3, 3, 5])}
        elif change == "version":
            self.spec = self.spec | {"version": self.random.choice([_OLD_VERSION, "3.4.38", "3.5.16"])}
        elif change == "template":
            for pod in self.world.pods.values():
                pod.is_outdated = True
        # Until a claim exists, removing it asks for an ordinary new cluster.
        elif len(self.past) > 3 and all(facts.volumes for facts in self.past[-3:]):
            self.spec = {key: value for key, value in self.spec.items() if key != "join"}
        self.trail.append((self.spec["size"], self.spec["version"], "join" in self.spec))

    def suffer(self, fault):
        world = self.world
        at = self.random.choice([*world.group.members, *world.pods])
        self.trail.append((fault, at))
        if fault in ("crash", "hide"):
            (world.crashed if fault == "crash" else world.unreachable).add(at)
        elif fault == "crash two old members":
            world.crashed.update(self.random.sample(world.old, min(2, len(world.old))))
        elif fault == "recreate":
            self.uid, self.status, self.requests.running, self.delayed = world.new_id(), {}, None, None
        elif fault not in _LOSSES:
            super().suffer(fault)
        elif at >= 0 and self._may_lose(at) and self._can_spare(at, fault):
            self._harm(at, fault)
        world.elect()

    def _can_spare(self, ordinal, fault):
        """Losing quorum for good calls for a recovery, which the other histories have."""
        world, self.delayed = self.world, None
        lasting = {
            at for at, volume in world.volumes.items() if volume.record and not volume.is_being_deleted
        }
        is_whole = world.group.members.keys() == world.running().keys() <= lasting | set(world.old)
        has_a_record_left = fault in ("wipe", "damage") or lasting - {ordinal}
        is_spare = ordinal not in world.group.voters or len(world.group.voters) > 2
        return is_whole and has_a_record_left and is_spare

    def happen(self):
        world, roll = self.world, self.random.random()
        if roll < 0.52:
            self.run_a_pass(self.random.choice([None] * 10 + _PASS_FAULTS))
        elif roll < 0.78:
            world.run_controllers()
            for task_id in list(world.jobs):
                self._run_job(task_id, self.random.choice([None] * 9 + ["exit status 143"]))
        elif roll < 0.86:
            world.write()
        elif roll < 0.885:
            self.edit_the_spec()
        elif roll < 0.90:
            self.ask(self.random.choice(["retire-old-members"] * 3 + ["undo-join"]))
        elif roll < 0.905:
            self.requests.running = None  # its time has run out
        else:
            self.suffer(self.random.choice(_FAULTS + _LOSSES))

    def settle(self, passes=250):
        """The phase in which it comes to rest."""
        for _ in range(passes):
            decision = self.run_everything_once()
            is_undone = (decision.state, decision.reason) == (State.STALLED, "JoinUndone")
            is_at_rest = decision.state is State.READY or is_undone
            if is_at_rest and not self.requests.running:
                return self.status.get("join", {}).get("phase", "Done")
            if decision.reason == "JoinVersionMismatch":
                self.spec = self.spec | {"version": _OLD_VERSION}
            elif "set it to 3.5 again" in decision.message:
                self.spec = self.spec | {"version": "3.5.16"}
            elif decision.reason in ("JoinSnapshotFailed", "ClaimDeleted"):
                self.attend(decision)
        raise AssertionError("it does not settle")

    def end(self):
        world = self.world
        self.heal()
        self.delayed = None
        self.spec = self.spec | {"version": "3.4.38", "size": self.spec["size"] or 3}
        if (phase := self.settle()) == "Joined":
            assert world.group.leader >= 0
            assert world.old_members.items() <= world.group.members.items()
            self.ask(self.random.choice(["retire-old-members", "undo-join"]))
            phase = self.settle()
        world.run_controllers()
        if phase == "Undone":
            assert "undo-join" in self.asked
            assert (world.group.members, world.pods) == (world.old_members, {})
        else:
            assert phase == "Done"
            assert world.running().keys() == world.group.members.keys() == set(range(self.spec["size"]))
        assert world.serving() is world.group
        assert {data.writes for data in world.running().values()} == {world.acknowledged}
        return phase


def live_through_a_join(seed):
    """How it ended, and which steps were taken. A third begin with a fault just after a request."""
    history = JoinHistory(seed)
    try:
        if seed % 3 == 0:
            history.settle()
            history.ask(history.random.choice(["retire-old-members", "undo-join"]))
            for _ in range(history.random.randrange(6)):
                history.run_a_pass()
            history.suffer(history.random.choice(["crash", "hide", "crash two old members", *_LOSSES]))
        for _ in range(history.random.choice([30, 80, 160])):
            history.happen()
        return history.end(), history.taken
    except Exception as error:
        error.add_note(f"seed {seed}:\n" + "\n".join(map(str, history.trail[-400:])))
        raise
