"""A small model of etcd, its claims and its StatefulSet. Previews run the real `decide` on it."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import count

from reconciler.driver import Resource
from reconciler.etcd.actions import commands, objects
from reconciler.etcd.actions.users import ChangeUser
from reconciler.etcd.disasters import archive
from reconciler.etcd.names import owner_name, peer_url, pod_at, pod_name
from reconciler.etcd.state.archiver import Archiver
from reconciler.etcd.state.claims import Storage, Volume
from reconciler.etcd.state.cluster import BUSYBOX_TAG, ClusterState
from reconciler.etcd.state.evidence import NOT_EXAMINED, Empty
from reconciler.etcd.state.facts import Answer, Facts, Member, OldEndpoint
from reconciler.etcd.state.jobs import JobRun
from reconciler.etcd.state.pods import Pod
from reconciler.etcd.state.records import ClaimRecord, Defragmentation, Stage
from reconciler.etcd.state.users import declared_users
from reconciler.etcd.state.workload import Workload
from reconciler.etcd.versions import wanted_version
from reconciler.manifests.objects import Json, Manifest


def _pod_manifest(serial: int) -> Manifest:
    """Its time sorts after that of any real pod."""
    return {"metadata": {"uid": f"model-{serial}", "creationTimestamp": "9999"}}


def settled(resource: Resource) -> Facts:
    """A cluster that is as its spec says. One that hibernates is taken to have had three members."""
    size, version, is_tls = resource.spec["size"], wanted_version(resource), "tls" in resource.spec
    storage, trust = Storage.from_spec(resource.spec), "(the CAs in use)" if is_tls else None
    members = tuple(
        Member(f"{at + 1}", pod_name(resource, at), peer_url(resource, at, is_tls)) for at in range(size or 3)
    )
    record = ClaimRecord(Stage.STARTED, len(members), "settled", version, "settled", is_tls=is_tls)
    record = replace(
        record, owner=owner_name(resource), busybox=BUSYBOX_TAG, was_joined="join" in resource.spec
    )
    return Facts(
        volumes={at: Volume(replace(record, member_id=item.id), storage) for at, item in enumerate(members)},
        pods={
            at: Pod(version, is_ready=True, runs_etcd=True, trust=trust, manifest=_pod_manifest(at))
            for at in range(size)
        },
        answers={
            at: Answer("settled", members[at].id, version, "1", members, is_auth_on="auth" in resource.spec)
            for at in range(size)
        },
        workload=Workload(size, storage, version, trust, tuple(resource.spec["etcdOptions"])),
        users=declared_users(resource),
        archiver=Archiver() if archive.is_wanted(resource.spec) else None,
    )


def assumed_old_cluster(resource: Resource) -> tuple[OldEndpoint, ...]:
    """A healthy member at each of spec.join.endpoints, of which the first leads."""
    urls, version = resource.spec["join"]["endpoints"], wanted_version(resource)
    members = tuple(
        Member(f"old{index}", pod_at(resource, url) or url, f"{url.rpartition(':')[0]}:2380")
        for index, url in enumerate(urls)
    )
    answer = Answer("old", "", version, members[0].id, members, is_auth_on="auth" in resource.spec)
    return tuple(
        OldEndpoint(url, answer=replace(answer, member_id=member.id))
        for url, member in zip(urls, members, strict=True)
    )


class ClusterModel:
    """Starts with every member healthy. Certificates, passwords and disk space are not modelled."""

    def __init__(self, state: ClusterState) -> None:
        facts, self.resource, self.is_tls = state.facts, state.resource, state.is_tls
        self.cluster_id = state.old_cluster_id or "model"
        self._serials = count(100)
        self.members = dict(state.listed) or {
            at: self._new_member(at, has_started=True) for at in state.voters
        }
        self.members |= state.old.listed
        self.old_endpoints, self.is_joining = state.old.endpoints, state.join is not None
        self.leader = state.leader
        # By ordinal, the ID of the member whose data the volume holds.
        self.disks = {at: member.id for at, member in self.members.items() if member.has_started}
        self.volumes = {
            at: replace(volume, claim={}, defragmentation=Defragmentation())
            for at, volume in facts.volumes.items()
        }
        self.pods = {at: pod for at, pod in facts.pods.items() if not pod.is_going_away}
        self.workload = facts.workload or Workload(0, Storage.from_spec(state.spec))
        # The names of the pods that the bootstrap ConfigMap lets start empty.
        self.permitted: set[str] = set()
        self.runs: tuple[JobRun, ...] = ()
        self.users = None if facts.users is None else dict(facts.users)
        # The IDs of the members that were defragmented.
        self.defragmented: set[str | None] = set()

    def _new_member(self, ordinal: int, *, has_started: bool = False) -> Member:
        name, url = pod_name(self.resource, ordinal), peer_url(self.resource, ordinal, self.is_tls)
        return Member(
            str(next(self._serials)), name, url, is_learner=not has_started, has_started=has_started
        )

    @property
    def voters(self) -> set[int]:
        return {at for at, member in self.members.items() if not member.is_learner}

    def is_up(self, ordinal: int) -> bool:
        member = self.members.get(ordinal)
        if ordinal < 0:
            return member is not None and ordinal in self.old_endpoints
        return ordinal in self.pods and member is not None and self.disks.get(ordinal) == member.id

    @property
    def tolerance(self) -> int:
        """How many more members may fail. Below zero there is no quorum."""
        return sum(map(self.is_up, self.voters)) - (len(self.voters) // 2 + 1)

    def elect(self) -> None:
        candidates = sorted(filter(self.is_up, self.voters)) if self.tolerance >= 0 else []
        self.leader = self.leader if self.leader in candidates else next(iter(candidates), None)

    def outdate_pods(self) -> None:
        self.pods = {at: replace(pod, is_outdated=True) for at, pod in self.pods.items()}

    def apply(self, values: Mapping[str, Json]) -> None:
        # Once the old members are gone, ours admit only each other as peers.
        has_new_flags = self.is_tls and self.is_joining and not values["join"]
        self.is_joining = bool(values["join"])
        if has_new_flags or values["version"] != self.workload.version:
            self.outdate_pods()
        self.workload = replace(self.workload, replicas=values["replicas"], version=values["version"])
        self.permitted = {member["name"] for member in values["members"] if member["mayStartEmpty"]}
        self.runs = tuple(JobRun(task["id"], result="done") for task in values["tasks"] + values["joinTasks"])

    def run_controllers(self) -> None:
        for at in sorted({*self.pods, *self.volumes, *range(self.workload.replicas)}):
            self.run_controllers_for(at)
        self.elect()

    def run_controllers_for(self, ordinal: int) -> None:
        if ordinal >= self.workload.replicas:
            self.delete_pod(ordinal)
            return
        if ordinal not in self.pods:
            self.delete_pod(ordinal)
            self.pods[ordinal] = Pod(self.workload.version, manifest=_pod_manifest(next(self._serials)))
            if not self.workload.storage.is_ephemeral:
                self.volumes.setdefault(ordinal, Volume(None, self.workload.storage))
        if ordinal not in self.disks and pod_name(self.resource, ordinal) in self.permitted:
            self.start_empty(ordinal)

    def start_empty(self, ordinal: int) -> None:
        if ordinal in self.members and self.tolerance >= 0:
            self.disks[ordinal] = self.members[ordinal].id
            self.members[ordinal] = replace(self.members[ordinal], has_started=True)

    def delete_pod(self, ordinal: int) -> None:
        self.pods.pop(ordinal, None)
        volume = self.volumes.get(ordinal)
        if self.workload.storage.is_ephemeral or (volume and volume.is_being_deleted):
            self.disks.pop(ordinal, None)
        if volume and volume.is_being_deleted:
            del self.volumes[ordinal]

    def _is_start_blocked(self, ordinal: int) -> bool:
        return ordinal not in self.disks and pod_name(self.resource, ordinal) not in self.permitted

    def facts(self) -> Facts:
        members = tuple(self.members.values())
        leader_id = None if self.leader is None else self.members[self.leader].id
        up = set(filter(self.is_up, self.pods))
        return Facts(
            volumes=dict(sorted(self.volumes.items())),
            pods={
                at: Pod(
                    pod.version,
                    is_ready=at in up and leader_id is not None,
                    runs_etcd=at in up,
                    volume=Empty() if self._is_start_blocked(at) else NOT_EXAMINED,
                    is_outdated=pod.is_outdated,
                    manifest=pod.manifest,
                )
                for at, pod in sorted(self.pods.items())
            },
            answers={
                at: Answer(
                    self.cluster_id,
                    self.members[at].id,
                    self.pods[at].version,
                    leader_id,
                    None if self.members[at].is_learner else members,
                    is_auth_on="auth" in self.resource.spec,
                    defragment_seconds=float(self.members[at].id in self.defragmented),
                )
                for at in up
            },
            workload=self.workload,
            users=None if self.users is None else dict(self.users),
            runs=self.runs,
            old=tuple(
                replace(
                    seen,
                    answer=replace(seen.answer, leader_id=leader_id, members=members),
                    reaches=frozenset(member.id for member in members),
                )
                for at, seen in self.old_endpoints.items()
                if seen.answer and self.is_up(at)
            ),
        )

    def take(self, step: objects.Step) -> None:
        if isinstance(step, commands.Command):
            self._command(step)
        elif isinstance(step, objects.CreateClaims):
            for at, claim in step.claims.items():
                self.volumes.setdefault(at, Volume(ClaimRecord.read(claim), Storage.from_claim(claim)))
        elif isinstance(step, objects.WriteRecords):
            for at, (volume, record) in step.records.items():
                self.volumes[at] = replace(volume, record=record)
        elif isinstance(step, objects.GrowClaim):
            storage = replace(step.volume.storage, request=step.request)
            self.volumes[step.ordinal] = replace(step.volume, storage=storage)
        elif isinstance(step, objects.DiscardVolume):
            self.volumes[step.ordinal] = replace(step.volume, is_being_deleted=True)
            if step.pod or step.ordinal not in self.pods:
                self.delete_pod(step.ordinal)
        elif isinstance(step, objects.ReplacePod):
            self.delete_pod(step.ordinal)
        self.elect()

    def _command(self, step: commands.Command) -> None:
        places = {member.id: at for at, member in self.members.items()}
        if isinstance(step, commands.AddLearner) and self.members.keys() == self.voters:
            self.members.setdefault(step.ordinal, self._new_member(step.ordinal))
        if isinstance(step, commands.Defragment):
            self.defragmented.add(step.endpoint.member_id)
        if isinstance(step, ChangeUser) and self.users is not None:
            self.users[step.name] = step.wanted
        if not isinstance(step, commands.Promote | commands.RemoveMember | commands.MoveLeader):
            return
        if (at := places.get(step.member_id)) is None:
            return
        if isinstance(step, commands.RemoveMember):
            del self.members[at]
        elif isinstance(step, commands.MoveLeader):
            self.leader = at
        elif self.is_up(at):
            self.members[at] = replace(self.members[at], is_learner=False)
