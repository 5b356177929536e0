"""Kubernetes and etcd around one resource, with the checks that hold whatever the driver does."""

from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count

from reconciler.etcd.state import jobs as job_results
from reconciler.etcd.state.claims import Storage, Volume
from reconciler.etcd.state.evidence import DAMAGED, NOT_EXAMINED, Empty, HasData, Unknown
from reconciler.etcd.state.facts import Answer, Facts, Member, MemberMetrics
from reconciler.etcd.state.pods import Pod
from reconciler.etcd.state.workload import Workload
from tests.etcd.simulation import jobs
from tests.etcd.simulation.etcd import Data, Disk, Group

# Its image does not exist.
BAD_VERSION = "3.5.999"
STORAGE = Storage("8Gi", access_mode="ReadWriteOnce")


@dataclass
class LivePod:
    version: str
    serial: int
    has_released_gate: bool
    is_outdated: bool = False
    # What its gate or etcd last said, as fields of the driver's Pod. None once etcd runs.
    refusal: dict | None = None
    has_passed_the_gate: bool = False
    defragment_seconds: float = 0.0


class World:
    def __init__(self, has_released_pack):
        self.namespace, self.has_released_pack = "ns", has_released_pack
        self.clock, self._serials = 100, count(100)
        self.volumes, self.disks, self.pods, self.jobs = {}, {}, {}, {}
        self.workload = self.values = self.founded = None
        self.crashed, self.unreachable = set(), set()
        self.acknowledged, self.backups = 0, {}
        # By lineage, the data that the archiver last saw.
        self.archives, self.archiver = {}, None
        # Members that the driver knows to have started, and so must never let start empty.
        self.known_ids = set()
        # The serial of each ordinal's last pod, and the ordinals defragmented since the last request.
        self.newest_pods, self.defragmented = {}, set()

    def new_id(self):
        return str(next(self._serials))

    # The reconciler's objects

    def apply(self, values):
        is_new_version = self.workload and values["version"] != self.workload.version
        for pod in self.pods.values() if is_new_version else ():
            pod.is_outdated = True
        self.values = values
        self.workload = Workload(
            values["replicas"], STORAGE, values["version"], has_reporting_gate=not self.has_released_pack
        )
        wanted = values["tasks"] + ([] if self.has_released_pack else values["trials"])
        self.jobs = {
            task["id"]: self.jobs.get(task["id"]) or (task, job_results.JobRun(task["id"], task["id"]))
            for task in wanted
        }

    def has_permit(self, ordinal):
        members = self.values["members"] if self.values else ()
        return any(item["mayStartEmpty"] and item["name"] == f"demo-{ordinal}" for item in members)

    # Kubernetes

    def create_claim(self, ordinal, record=None):
        if ordinal not in self.volumes:
            claim = {"metadata": {"uid": self.new_id()}}
            self.volumes[ordinal], self.disks[ordinal] = Volume(record, STORAGE, claim=claim), Disk()

    def delete_claim(self, ordinal):
        self.volumes[ordinal] = replace(self.volumes[ordinal], is_being_deleted=True)
        if ordinal not in self.pods:
            self.delete_pod(ordinal)

    def delete_pod(self, ordinal):
        self.pods.pop(ordinal, None)
        if ordinal in self.volumes and self.volumes[ordinal].is_being_deleted:
            del self.volumes[ordinal], self.disks[ordinal]

    def run_controllers(self, ordinals=None):
        replicas = self.workload.replicas if self.workload else 0
        for at in sorted({*self.pods, *range(replicas)}) if ordinals is None else ordinals:
            if at >= replicas:
                self.delete_pod(at)
                continue
            if at not in self.pods:
                self.create_claim(at)
                self.pods[at] = LivePod(
                    self.workload.version, next(self._serials), self.has_released_pack, refusal={}
                )
                self.newest_pods[at] = self.pods[at].serial
            self._run_pod(at)
        self.elect()

    def run_job(self, task_id, garble=None):
        task, run = self.jobs[task_id]
        if not run.is_running or ("ordinal" in task and task["ordinal"] not in self.disks):
            return
        if self.values["version"] == BAD_VERSION and task["kind"] in ("restore", "rebuild", "compare"):
            return
        try:
            with self.losing_nothing(f"the Job {task_id}"):
                words = jobs.run(self, task)
            self.jobs[task_id] = task, job_results.with_result(run, words if garble is None else garble)
        except jobs.Failed as error:
            self.jobs[task_id] = task, replace(run, failure=str(error))

    def _run_pod(self, ordinal):
        pod, disk = self.pods[ordinal], self.disks[ordinal]
        if not pod.has_passed_the_gate:
            pod.refusal = self._gate(ordinal, pod, disk)
            pod.has_passed_the_gate = pod.refusal is None
        if not pod.has_passed_the_gate:
            return
        if pod.version == BAD_VERSION or disk.is_unreadable:
            pod.refusal = {"has_failed": True}
        elif disk.data:
            assert disk.data.group.namespace == self.namespace, "a copy called the members of its original"
            pod.refusal = {"volume": DAMAGED, "has_failed": True} if disk.data.is_damaged else None
        elif self.has_permit(ordinal):
            pod.refusal = None if ordinal not in self.crashed and self._start_empty(ordinal) else {}
        else:
            pod.refusal = {"has_lost_its_log": True, "is_start_blocked": True, "has_failed": True}

    def _gate(self, ordinal, pod, disk):
        data, refused = (
            None if disk.is_unreadable else disk.data,
            {"is_start_blocked": True, "has_failed": True},
        )
        if pod.has_released_gate:
            is_let_in = data or self.has_permit(ordinal)
            return None if is_let_in else refused | {"legacy_gate_refuses": True, "volume": Unknown("exit 3")}
        if f"demo-{ordinal}" in self.values["heldMembers"]:
            return refused | {"volume": HasData()}
        if disk.is_unreadable or (data and data.restored and self.values["bootstrapToken"]):
            return refused | {"volume": Unknown("an error")}
        if data:
            is_ours = data.group.namespace == self.namespace
            return None if is_ours else refused | {"volume": HasData(owner=f"{data.group.namespace}/demo")}
        if disk.set_aside:
            return refused | {"volume": HasData(is_set_aside=True)}
        return None if self.has_permit(ordinal) else refused | {"volume": Empty()}

    # etcd

    def _start_empty(self, ordinal):
        if token := self.values["bootstrapToken"]:
            assert not self.known_ids, "a formed cluster was offered a bootstrap"
            if self.founded is None:
                assert not any(disk.set_aside for disk in self.disks.values()), "it bootstrapped over data"
                members = {
                    at: Member(self.new_id(), item["name"], item["peerURL"], has_started=False)
                    for at, item in enumerate(self.values["members"])
                }
                self.founded = token, Group(self.new_id(), self.namespace, members)
            assert self.founded[0] == token, "it bootstrapped twice"
            group = self.founded[1]
        elif running := self.running():
            group = next(iter(running.values())).group
        else:
            return False
        if ordinal not in group.members:
            return False
        assert group.members[ordinal].id not in self.known_ids, "a member forgot its votes"
        self.disks[ordinal].data = Data(group, group.members[ordinal].id)
        return True

    def running(self):
        """The data of each member that is up."""
        return {
            at: data
            for at, pod in self.pods.items()
            if pod.refusal is None
            and at not in self.crashed
            and (data := self.disks[at].data)
            and not data.is_damaged
            and at in data.group.members
            and data.group.members[at].id == data.member_id
        }

    def serving(self):
        return next((data.group for data in self.running().values() if data.group.leader is not None), None)

    def elect(self):
        running = self.running()
        groups = {disk.data.group for disk in self.disks.values() if disk.data}
        for group in groups:
            up = {at: data for at, data in running.items() if data.group is group}
            voters = group.voters
            candidates = sorted(voters & up.keys())
            if len(candidates) <= len(voters) // 2:
                group.leader = None
                continue
            if group.leader not in candidates:
                group.leader = max(candidates, key=lambda at: (up[at].writes, -at))
            for at, data in up.items():
                self.disks[at].data = data.with_writes(up[group.leader].writes)
                if not group.members[at].has_started:
                    group.members[at] = replace(group.members[at], has_started=True)
        assert sum(group.leader is not None for group in groups) <= 1, "there are two clusters"

    def write(self):
        if group := self.serving():
            write = 1 << self.acknowledged.bit_length()
            self.acknowledged |= write
            data = self.disks[group.leader].data
            self.disks[group.leader].data = data.with_writes(data.writes | write)
            self.elect()

    def back_up(self, lineage=None):
        if (group := self.serving()) is None:
            return None
        name = f"20260101T{self.clock:06}Z-{lineage or self.values['lineage']}-job.db"
        self.backups[name] = self.disks[group.leader].data.writes
        return name

    # Where the writes are

    def held_writes(self):
        """Those that have a lasting copy, and those that have any."""
        lasting = anywhere = 0
        for writes in self.backups.values():
            lasting |= writes
        for at, disk in self.disks.items():
            anywhere |= disk.writes
            lasting |= 0 if self.volumes[at].is_being_deleted else disk.writes
        return lasting, anywhere | lasting

    @contextmanager
    def losing_nothing(self, what):
        lasting, anywhere = self.held_writes()
        yield
        still_lasting, still_anywhere = self.held_writes()
        assert not anywhere & ~still_anywhere, f"{what}: it deleted the last copy"
        assert not lasting & ~still_lasting, f"{what}: it deleted the last lasting copy"

    # What the driver sees

    def facts(self):
        running = self.running()
        reachable = {at: data for at, data in running.items() if at not in self.unreachable}
        # A member that has never had a leader serves only its metrics.
        answering = {at: data for at, data in reachable.items() if data.group.members[at].has_started}
        lists = {data.group: tuple(data.group.members.values()) for data in answering.values()}
        return Facts(
            volumes=dict(sorted(self.volumes.items())),
            pods={at: self._pod_facts(at, running.get(at)) for at in sorted(self.pods)},
            answers={at: self._answer(at, data, lists[data.group]) for at, data in answering.items()},
            metrics={
                at: MemberMetrics(data.member_id, data.revision, has_leader=data.group.leader is not None)
                for at, data in reachable.items()
                if at not in answering
            },
            workload=self.workload,
            archiver=self.archiver,
            runs=tuple(run for _, run in self.jobs.values()),
            now=self.clock,
        )

    def _pod_facts(self, ordinal, data):
        pod = self.pods[ordinal]
        return Pod(
            pod.version,
            is_ready=data is not None and data.group.leader is not None,
            runs_etcd=pod.refusal is None and (data is not None or ordinal in self.crashed),
            is_outdated=pod.is_outdated,
            manifest={"metadata": {"uid": str(pod.serial), "creationTimestamp": f"{pod.serial:09}"}},
            **pod.refusal or {"volume": NOT_EXAMINED},
        )

    def _answer(self, ordinal, data, members):
        group = data.group
        return Answer(
            group.id,
            data.member_id,
            self.pods[ordinal].version,
            None if group.leader is None else group.members[group.leader].id,
            None if group.members[ordinal].is_learner else members,
            revision=data.revision,
            defragment_seconds=self.pods[ordinal].defragment_seconds,
        )
