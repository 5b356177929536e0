"""Interprets the facts: is there a cluster, who is in it, what does it run, and who may start empty."""

from collections.abc import Collection, Iterable, Mapping
from enum import Enum, StrEnum, auto
from typing import TypeVar

from reconciler.driver import Resource
from reconciler.etcd import versions
from reconciler.etcd.names import ordinal_at, owner_name, pod_name
from reconciler.etcd.state import join_record
from reconciler.etcd.state.facts import Answer, Facts, Member
from reconciler.etcd.state.old_members import OldMembers, credible
from reconciler.etcd.state.records import ClaimRecord, Stage
from reconciler.manifests.objects import Manifest, dig

Value = TypeVar("Value")

BUSYBOX_TAG = "1.37"
# Clusters that the first release made keep this tag, as their registry mirror may have no other.
_LEGACY_BUSYBOX_TAG = "1.35"


class ClusterPhase(Enum):
    # A deleted cluster's pods or claims have yet to go.
    CLEARING = auto()
    # The intent to bootstrap is being recorded. No pod may exist yet.
    RESERVING = auto()
    BOOTSTRAPPING = auto()
    FORMED = auto()
    # In place of RESERVING under spec.join. The old cluster is checked, and no pod may exist yet.
    CHECKING_JOIN = auto()
    # The claims record a join, so the cluster may have old members, which are not this resource's.
    JOINING = auto()
    # The members are stopped while a new cluster is made from what is left.
    RECOVERING = auto()
    # There are signs of a cluster, but no record of it, or records that disagree.
    UNSURE = auto()
    # The claims are copies of another resource's, whose members they would call.
    COPIED = auto()


class RecoveryPhase(StrEnum):
    """The values of status.recovery.phase, in the order that a recovery passes them."""

    # A trial Job shows that the recovery's pods would run. No member has been stopped yet.
    CHECKING = "Checking"
    # The old members are being stopped.
    FENCING = "Fencing"
    # Jobs examine the volumes, to find the newest data.
    COMPARING = "Comparing"
    # A Job makes a cluster of one member from that data, or from a backup.
    REBUILDING = "Rebuilding"
    # The other members join the new cluster.
    GROWING = "Growing"
    # The old data is deleted.
    TIDYING = "Tidying"
    DONE = "Done"
    # During the check, quorum came back or the volumes would no longer have survived.
    CANCELLED = "Cancelled"


_RECOVERY_PHASES = {phase.value: phase for phase in RecoveryPhase}
_MEMBERS_STOPPED = (RecoveryPhase.FENCING, RecoveryPhase.COMPARING, RecoveryPhase.REBUILDING)


def _first(values: Iterable[Value | None]) -> Value | None:
    return next(filter(None, values), None)


def best_list(answers: Mapping[int, Answer]) -> tuple[Member, ...] | None:
    """The most current member list: the leader's, else a follower's, else any."""
    ranked = sorted(
        answers.values(), key=lambda answer: (answer.leader_id != answer.member_id, not answer.leader_id)
    )
    return next((answer.members for answer in ranked if answer.members), None)


def _votes(members: tuple[Member, ...] | None) -> set[tuple[str, bool]]:
    return {(member.id, member.is_learner) for member in members or ()}


class Membership:
    """etcd's own member list by ordinal, and the leader if a quorum confirms both."""

    def __init__(
        self,
        resource: Resource,
        members: tuple[Member, ...] | None,
        answers: Mapping[int, Answer],
        old_voters: Collection[int] = (),
    ) -> None:
        places = [(ordinal_at(resource, member.peer_url), member) for member in members or ()]
        self.listed: Mapping[int, Member] = {at: member for at, member in places if at is not None}
        # Members that someone else has added, at peer URLs that are not this resource's.
        self.foreign_members = [member for at, member in places if at is None]
        self.voters = frozenset(at for at, member in self.listed.items() if not member.is_learner)
        # Set only if a quorum follows it and has the same member list, as a deposed leader may still answer.
        # It is negative for an old member.
        self.leader: int | None = None
        votes = _votes(members)
        # The voters with the same member list. They have applied every write up to its last change.
        self.in_agreement = frozenset(
            at
            for at, answer in answers.items()
            if (at in self.voters or at in old_voters)
            and (answer.members is members or _votes(answer.members) == votes)
        )
        followed = [answers[at].leader_id for at in self.in_agreement]
        quorum = sum(not is_learner for _, is_learner in votes) // 2 + 1
        for at, answer in answers.items():
            if answer.leader_id == answer.member_id and followed.count(answer.member_id) >= quorum:
                self.leader = at


class ClusterState:
    """What follows from the resource and the facts of one pass. Members are keyed by ordinal."""

    def __init__(self, resource: Resource, facts: Facts) -> None:
        self.resource, self.facts = resource, facts
        self.spec, self.status = resource.spec, resource.status
        self.size: int = self.spec["size"]
        self.recovery: Manifest = self.status.get("recovery", {})
        # None without a recovery, and for a phase that only a later release knows.
        self.recovery_phase = _RECOVERY_PHASES.get(self.recovery.get("phase", ""))
        self.records: Mapping[int, ClaimRecord] = {
            at: item.record for at, item in facts.volumes.items() if item.record
        }
        records = self.records.values()
        self._stages = {record.stage for record in records}
        self.token = _first(record.token for record in records)
        self.origin = _first(record.origin for record in records)
        known_id = _first(record.cluster_id for record in records)
        if Stage.STARTED not in self._stages:
            known_id = known_id or self.status.get("clusterID")
        # Answers from members of another etcd cluster are left out.
        self.answers: Mapping[int, Answer] = {
            at: answer for at, answer in facts.answers.items() if known_id in (None, answer.cluster_id)
        }
        self.cluster_id = known_id or _first(answer.cluster_id for answer in self.answers.values())
        self.alarms = sorted({alarm for answer in self.answers.values() for alarm in answer.alarms})
        self.members: tuple[Member, ...] | None = best_list(self.answers)
        self.join = (
            join_record.merged(record.join for record in records)
            if records
            else join_record.from_status(self.status)
        )
        self.old = self._read_old_members() if facts.old or self.join else OldMembers()
        answers = {**self.answers, **self.old.answers}
        self.membership = Membership(resource, self.members, answers, self.old.voters)
        self.listed, self.leader = self.membership.listed, self.membership.leader
        self._running_size = facts.workload.replicas if facts.workload else 0
        self._serving = {at for at, pod in facts.pods.items() if pod.is_ready or at in self.answers}
        # The ordinals whose volumes are seen to hold a member now.
        self.started = self._started()
        self.owner = _first(record.owner for record in records)
        self.why_unsure = _disagreement(records)
        self.phase = self._phase()
        self.is_tls = self._is_tls()
        self.voters = self._voters()
        old_votes = self.join.votes if self.join and self.members is None else len(self.old.voters)
        # `voters` and `healthy` hold only our own members, but the old ones count for quorum.
        self.votes = len(self.voters) + old_votes
        self.quorum = self.votes // 2 + 1
        self.permits = self._permits()
        # Voters, and those who are joining.
        self.ordinals = sorted(self.listed or self.voters | self.permits)
        self.healthy = frozenset(filter(self._is_healthy, self.answers))
        self.running_versions = self._running_versions()
        # Members that have, or had, writes which the rest of the cluster lacks.
        self.diverged = frozenset(filter(self._has_diverged, self.records))
        # Members that have applied the log and yet lack writes, each with the voters that have more.
        self.behind = self._members_behind(answers)

    def _read_old_members(self) -> OldMembers:
        """Their list counts too, as it is the only one until a member of ours has a vote."""
        answers = credible(self.facts.old, self.old_cluster_id, self.join, self.members)
        self.members = best_list(dict(enumerate([*self.answers.values(), *answers])))
        others = [item for item in self.members or () if ordinal_at(self.resource, item.peer_url) is None]
        return OldMembers(others, answers, self.facts.old)

    @property
    def old_cluster_id(self) -> str | None:
        """The first that was seen. Status holds it until there is a claim."""
        seen = (item.answer.cluster_id for item in self.facts.old if item.answer)
        return self.cluster_id or dig(self.status, "join", "clusterID") or _first(seen)

    @property
    def old_urls(self) -> tuple[str, ...]:
        return tuple(dig(self.spec, "join", "endpoints") or (self.join.endpoints if self.join else ()))

    @property
    def join_holders(self) -> list[int]:
        """The claims that record the join, and are not being deleted."""
        volumes = self.facts.volumes
        return [at for at, item in self.records.items() if item.join and not volumes[at].is_being_deleted]

    @property
    def was_joined(self) -> bool:
        return any(record.was_joined for record in self.records.values())

    def name_of(self, place: int) -> str:
        return self.old.name_of(place) if place < 0 else pod_name(self.resource, place)

    def healthy_votes(self, without: Collection[int] = ()) -> int:
        return len(((self.voters & self.healthy) | self.old.healthy).difference(without))

    @property
    def has_cluster(self) -> bool:
        return self.phase in (ClusterPhase.FORMED, ClusterPhase.JOINING)

    def _started(self) -> frozenset[int]:
        if self.members is None:
            ordinals = self._serving
        else:
            published = {at for at, member in self.listed.items() if member.has_started}
            ordinals = published & (self._serving | self.records.keys())
        return frozenset(at for at in ordinals if self.stage(at) is not Stage.RESERVED)

    def stage(self, ordinal: int) -> Stage | None:
        return self.records[ordinal].stage if ordinal in self.records else None

    def _phase(self) -> ClusterPhase:
        volumes, stages = self.facts.volumes, self._stages
        if self.recovery_phase in _MEMBERS_STOPPED:
            return ClusterPhase.RECOVERING
        if self.why_unsure:
            return ClusterPhase.UNSURE
        has_run = bool(self.status.get("bootstrapped") or self._running_size)
        is_going_away = all(volume.is_being_deleted for volume in volumes.values())
        if not has_run and is_going_away and (volumes or self.facts.pods):
            return ClusterPhase.CLEARING
        if self.owner not in (None, owner_name(self.resource)):
            return ClusterPhase.COPIED
        if self.join:
            return ClusterPhase.JOINING
        if self.is_owner_unverified:
            self.why_unsure = (
                "its claims do not say whose they are, and this version of the pack cannot check"
            )
            return ClusterPhase.UNSURE
        # A joining member's record has the cluster ID, so it is never mistaken for a bootstrap.
        if Stage.STARTED in stages or self.started or self.cluster_id or self.status.get("bootstrapped"):
            return ClusterPhase.FORMED
        if len(self.records) < len(volumes) and Stage.PERMITTED not in stages:
            self.why_unsure = "there are claims with its name that it has no record of"
        elif Stage.RESERVED in stages or not (self.records or has_run):
            is_joining = "join" in self.spec and stages <= {Stage.RESERVED}
            return ClusterPhase.CHECKING_JOIN if is_joining else ClusterPhase.RESERVING
        elif not (self.token and any(record.size for record in self.records.values())):
            self.why_unsure = "its claims or their records are gone"
        return ClusterPhase.UNSURE if self.why_unsure else ClusterPhase.BOOTSTRAPPING

    @property
    def was_bootstrapped_here(self) -> bool:
        """The bootstrap token begins with the resource's UID, and a copy of the resource has another."""
        return bool(self.resource.uid and self.token and self.token.startswith(self.resource.uid))

    @property
    def is_owner_unverified(self) -> bool:
        """The records are the first release's, which name no owner, so the claims may be another's copies.

        No pod may then run, unless its gate checks whose data the volume holds.
        """
        workload = self.facts.workload
        if self.owner or not self._stages - {Stage.RESERVED} or self.was_bootstrapped_here:
            return False
        return not (
            self.status.get("bootstrapped")
            or self._running_size
            or (workload and workload.has_reporting_gate)
        )

    def _is_tls(self) -> bool:
        is_taking_over = self.phase is ClusterPhase.RECOVERING and not self.status.get("bootstrapped")
        is_new = self.phase is ClusterPhase.RESERVING and not self.records
        is_new |= self.phase is ClusterPhase.CHECKING_JOIN
        if self.phase in (ClusterPhase.CLEARING, ClusterPhase.COPIED) or is_new or is_taking_over:
            return "tls" in self.spec
        if self.records:
            return any(record.is_tls for record in self.records.values())
        return self.facts.workload.trust is not None if self.facts.workload else "tls" in self.spec

    def _voters(self) -> frozenset[int]:
        if self.listed:
            return self.membership.voters
        has_no_voter = self.join and (self.members or self.join.course is join_record.JoinPhase.UNDONE)
        if has_no_voter or self.phase is ClusterPhase.CHECKING_JOIN:
            return frozenset()
        # A claim that was reserved for a bootstrap, and left over by a restore, counts for nothing.
        used = [record for record in self.records.values() if record.stage is not Stage.RESERVED]
        recorded = frozenset[int]().union(*(record.voting for record in used or self.records.values()))
        if self.phase is ClusterPhase.CLEARING or (self.phase is ClusterPhase.RESERVING and not recorded):
            return frozenset(range(self.size))
        return (
            recorded
            if recorded and self.phase is not ClusterPhase.UNSURE
            else frozenset(range(self._running_size))
        )

    def _permits(self) -> frozenset[int]:
        """The ordinals that may start with an empty data folder."""
        if not (self.has_cluster or self.phase is ClusterPhase.BOOTSTRAPPING):
            return frozenset()
        permitted = {at for at, record in self.records.items() if record.stage is Stage.PERMITTED}
        # A joiner needs a cluster to join. With no sign of one, it is as good as lost.
        if not (self.answers or self.join or Stage.STARTED in self._stages):
            permitted = {at for at in permitted if not self.records[at].cluster_id}
        return frozenset(at for at in permitted - self.started if not self.has_left(at))

    def has_left(self, ordinal: int) -> bool:
        """The member that this volume belongs to has certainly been removed from the cluster."""
        if self.leader is None or self.stage(ordinal) in (None, Stage.RESERVED):
            return False
        member, recorded = self.listed.get(ordinal), self.records[ordinal].member_id
        return member is None or (recorded not in (None, member.id) and not member.has_started)

    def _is_healthy(self, ordinal: int) -> bool:
        answer, member = self.answers[ordinal], self.listed.get(ordinal)
        if answer.leader_id is None or member is None or member.id != answer.member_id:
            return False
        # An alarm fails the readiness probe, and so does being a learner, on some versions.
        return self.facts.pods[ordinal].is_ready or bool(self.alarms) or member.is_learner

    def _has_diverged(self, ordinal: int) -> bool:
        if self.records[ordinal].diverged:
            return True
        metrics, confirmed = self.facts.metrics.get(ordinal), self.facts.confirmed_revision
        if metrics is None or confirmed is None or self.leader is None or metrics.revision <= confirmed:
            return False
        # A pod's address can pass to another cluster's pod.
        return ordinal in self.listed and self.listed[ordinal].id == metrics.member_id

    def _members_behind(self, answers: Mapping[int, Answer]) -> dict[int, frozenset[int]]:
        """A pass can miss a gap, so one that was recorded counts for as long as both members are listed."""
        recorded = {at: record.behind for at, record in self.records.items() if record.behind}
        revisions = self.facts.caught_up_revisions
        if self.members is None or not (recorded or revisions):
            return dict.fromkeys(recorded, frozenset())
        listed = {**self.listed, **self.old.listed}
        known = {at for at in listed.keys() & answers.keys() if listed[at].id == answers[at].member_id}

        def is_ahead(other: int, at: int) -> bool:
            is_seen = at in revisions and {at, other} <= known and answers[other].revision > revisions[at]
            return listed[other].id in recorded.get(at, ()) or (is_seen and not listed[other].is_learner)

        ahead = {at: frozenset(other for other in listed if is_ahead(other, at)) for at in self.listed}
        return {at: others for at, others in ahead.items() if others}

    def _running_versions(self) -> set[str]:
        recorded = {at: record.version for at, record in self.records.items() if not self.has_left(at)}
        seen = {at: self.facts.pods[at].version for at in self._serving & self.started}
        running = set(filter(None, (recorded | seen).values()))
        return running or set(filter(None, [self.status.get("currentVersion")]))

    @property
    def current_version(self) -> str | None:
        return min(self.running_versions, key=versions.parsed, default=None)

    @property
    def recovery_version(self) -> str:
        """The version for a recovery: the newest that any member ran, as it can open every member's data."""
        return versions.newest(self.running_versions) or versions.wanted_version(self.resource)

    @property
    def busybox_tag(self) -> str:
        in_use = self.facts.workload.gate_image.rpartition(":")[2] if self.facts.workload else None
        if in_use in (BUSYBOX_TAG, _LEGACY_BUSYBOX_TAG):
            return str(in_use)
        recorded = _first(record.busybox for record in self.records.values())
        return recorded or (_LEGACY_BUSYBOX_TAG if self.records else BUSYBOX_TAG)

    @property
    def are_voters_healthy(self) -> bool:
        return self.leader is not None and self.voters <= self.healthy and self.old.are_healthy

    @property
    def has_outdated_pods(self) -> bool:
        return any(pod.is_outdated for pod in self.facts.pods.values())

    @property
    def is_hibernating(self) -> bool:
        is_at_risk = any(volume.is_lost_with_pod for volume in self.facts.volumes.values())
        return (
            self.size == 0
            and not is_at_risk
            and not self.join
            and self.phase not in (ClusterPhase.UNSURE, ClusterPhase.COPIED, ClusterPhase.RECOVERING)
        )


def _disagreement(records: Collection[ClaimRecord]) -> str:
    """What the claims' records disagree on, or "" if they all describe one cluster."""
    recorded = {
        "owner": {record.owner for record in records},
        "token": {record.token for record in records},
        "cluster ID": {record.cluster_id for record in records},
    }
    for what, values in recorded.items():
        if len(values - {None}) > 1:
            return f"its claims disagree on the {what}"
    return ""
