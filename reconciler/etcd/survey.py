"""Reads the facts: is there a cluster, what does it run, and who may start with an empty volume."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import TypeVar

from reconciler.driver import Resource
from reconciler.etcd.facts import Answer, Facts, Member, peer_url, wanted_version
from reconciler.etcd.records import Record, Stage

Value = TypeVar("Value")


class Phase(Enum):
    # A deleted cluster's pods or claims have yet to go.
    CLEARING = auto()
    # The intent to bootstrap is being recorded. No pod may exist yet.
    RESERVING = auto()
    BOOTSTRAPPING = auto()
    FORMED = auto()
    # There are signs of a cluster, but no record of it, or records that disagree.
    UNSURE = auto()


@dataclass(frozen=True)
class Survey:
    phase: Phase
    size: int
    version: str
    token: str | None
    cluster_id: str | None
    # Only those from this cluster.
    answers: Mapping[int, Answer]
    members: tuple[Member, ...] | None
    # The ordinals whose volumes are seen to hold a member now.
    started: frozenset[int]
    # The ordinals that may start with an empty data folder.
    permits: frozenset[int] = frozenset()
    doubt: str = ""

    @property
    def quorum(self) -> int:
        return self.size // 2 + 1

    @property
    def replicas(self) -> int:
        return 0 if self.phase in (Phase.CLEARING, Phase.RESERVING) else self.size


def survey(resource: Resource, facts: Facts) -> Survey:
    records = [volume.record for volume in facts.volumes.values() if volume.record]
    cluster_id = _first(record.cluster_id for record in records) or resource.status.get("clusterID")
    answers = {at: answer for at, answer in facts.answers.items() if cluster_id in (None, answer.cluster_id)}
    members = _best_list(answers)
    serving = {at for at, pod in facts.pods.items() if pod.is_ready or at in answers}
    running_size = facts.workload.replicas if facts.workload else 0
    found = Survey(
        phase=Phase.FORMED,
        size=_first(record.size for record in records) or running_size,
        version=_first(record.version for record in records)
        or _first(facts.pods[at].version for at in sorted(serving))
        or resource.status.get("currentVersion")
        or wanted_version(resource),
        token=_first(record.token for record in records),
        cluster_id=cluster_id or _first(answer.cluster_id for answer in answers.values()),
        answers=answers,
        members=members,
        started=frozenset(serving | _published(resource, facts, members)),
    )
    if doubt := _disagreement(records):
        return replace(found, phase=Phase.UNSURE, size=running_size, doubt=doubt)
    permitted = {
        at for at, volume in facts.volumes.items() if volume.record and volume.record.stage is Stage.PERMITTED
    }
    found = replace(found, permits=frozenset(permitted - found.started))
    return _with_phase(found, resource, facts, records)


def _with_phase(found: Survey, resource: Resource, facts: Facts, records: list[Record]) -> Survey:
    stages = {record.stage for record in records}
    has_run = bool(resource.status.get("bootstrapped") or (facts.workload and facts.workload.replicas))
    is_going = all(volume.is_being_deleted for volume in facts.volumes.values())
    if not has_run and is_going and (facts.volumes or facts.pods):
        return replace(found, phase=Phase.CLEARING, size=resource.spec["size"], permits=frozenset())
    if Stage.STARTED in stages or found.started or resource.status.get("bootstrapped"):
        return found
    if len(records) < len(facts.volumes) and Stage.PERMITTED not in stages:
        return replace(
            found, phase=Phase.UNSURE, doubt="there are claims with its name that it has no record of"
        )
    if Stage.RESERVED in stages or not (records or has_run):
        return replace(
            found, phase=Phase.RESERVING, size=found.size or resource.spec["size"], permits=frozenset()
        )
    if not (found.size and found.token):
        return replace(
            found, phase=Phase.UNSURE, permits=frozenset(), doubt="its claims or their records are gone"
        )
    return replace(found, phase=Phase.BOOTSTRAPPING)


def _first(values: Iterable[Value | None]) -> Value | None:
    return next(filter(None, values), None)


def _best_list(answers: Mapping[int, Answer]) -> tuple[Member, ...] | None:
    """The leader's list is current, and that of a member that has a leader nearly so."""
    ranked = sorted(
        answers.values(), key=lambda answer: (answer.leader_id != answer.member_id, not answer.leader_id)
    )
    return _first(answer.members for answer in ranked)


def _published(resource: Resource, facts: Facts, members: tuple[Member, ...] | None) -> set[int]:
    """Those that the others have seen start, though they may be down now."""
    urls = {member.peer_url for member in members or () if member.has_started}
    return {at for at, volume in facts.volumes.items() if volume.record and peer_url(resource, at) in urls}


def _disagreement(records: list[Record]) -> str:
    for field in ("token", "cluster_id", "size"):
        if len({getattr(record, field) for record in records} - {None}) > 1:
            return f"its claims disagree on the {field.replace('_id', ' ID')}"
    return ""
