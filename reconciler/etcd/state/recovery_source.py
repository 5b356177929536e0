"""What a recovery has learned of each volume, and what it makes the new cluster from."""

from dataclasses import dataclass

from reconciler.etcd.names import claim_name, pod_name
from reconciler.etcd.state.cluster import ClusterState
from reconciler.etcd.state.evidence import (
    DAMAGED,
    NOT_EXAMINED,
    Empty,
    Evidence,
    HasData,
    NotExamined,
    Unknown,
    read_report,
)
from reconciler.etcd.state.jobs import Task, TaskDetails, TaskKind
from reconciler.etcd.state.records import Stage
from reconciler.manifests.objects import Json, Manifest

FROM_A_BACKUP = "the latest backup"


@dataclass(frozen=True)
class RecoverySource:
    # The volume on which the new cluster is made.
    ordinal: int
    # The survivor's data. None if the source is a backup.
    data: HasData | None = None

    @property
    def revision(self) -> int | None:
        return self.data.revision if self.data else None

    def is_in(self, recovery: Manifest) -> bool:
        return (self.ordinal, self.revision) == (recovery.get("ordinal"), recovery.get("revision"))


@dataclass(frozen=True)
class NoSource:
    why: str
    # True if a person must act, and False if a Job has yet to end.
    is_final: bool = True


def token(state: ClusterState) -> str:
    return f"{state.resource.uid}-{state.recovery['startTime']}"


def backup_mark(state: ClusterState) -> str:
    """The record's `snapshot` on the claim that this recovery created to restore a backup to."""
    return f"{FROM_A_BACKUP} at {state.recovery['startTime']}"


def task_on(
    state: ClusterState, kind: TaskKind, ordinal: int, *inputs: Json, details: TaskDetails | None = None
) -> Task:
    """A task of this recovery that works on one member's volume."""
    claim = state.facts.volumes[ordinal].uid
    common: TaskDetails = {
        "ordinal": ordinal,
        "startTime": state.recovery.get("startTime", ""),
        "lastDoneTime": state.recovery.get("lastDoneTime", ""),
    }
    return Task(kind, [token(state), claim, *inputs], common | (details or {}))


def usable(state: ClusterState) -> list[int]:
    """The volumes that a recovery may use. Deleting a claim or its PersistentVolume gives its data up."""
    return [at for at, item in state.facts.volumes.items() if not (item.is_being_deleted or item.is_gone)]


def examination(state: ClusterState, ordinal: int) -> Task | None:
    """The task that examines a volume. None if it can hold no old data.

    A Job on an unbound claim would also have the side effect of binding it in an arbitrary zone.
    """
    volume = state.facts.volumes[ordinal]
    if not volume.has_storage or (volume.record and volume.record.snapshot == backup_mark(state)):
        return None
    kind = TaskKind.COMPARE if ordinal in state.recovery["candidates"] else TaskKind.FENCE
    return task_on(state, kind, ordinal)


def _examined(state: ClusterState, ordinal: int) -> Evidence:
    volume, task = state.facts.volumes[ordinal], examination(state, ordinal)
    if task is None:
        return Empty()
    if task.id not in volume.reports:
        return NOT_EXAMINED
    is_unused = volume.began_empty and volume.stage in (None, Stage.RESERVED)
    if task.kind is TaskKind.FENCE:
        # A volume that is no candidate may be given up for a survivor, but not for a backup.
        # Counting it as damaged has just that effect in `choose`.
        return Empty() if is_unused else DAMAGED
    report = read_report(volume.reports[task.id])
    if isinstance(report, Unknown) and is_unused:
        return Empty()
    return report or Unknown("what its claim says of it is not understood")


def choose(state: ClusterState) -> RecoverySource | NoSource:
    held = {at: _examined(state, at) for at in usable(state)}
    if any(isinstance(evidence, NotExamined) for evidence in held.values()):
        return NoSource("a volume has yet to be examined", is_final=False)
    for at, evidence in held.items():
        if isinstance(evidence, Unknown):
            return _give_up(state, at, f"may hold data, as {evidence.why}")
    survivors = {
        at: data for at, data in held.items() if isinstance(data, HasData) and data.revision is not None
    }
    if survivors:
        return _newest(state, survivors)
    for at, evidence in held.items():
        if isinstance(evidence, HasData):
            which = (
                "an earlier recovery left in before-recovery/"
                if evidence.is_set_aside
                else "cannot be opened"
            )
            return _give_up(state, at, f"holds data that {which}, and no backup replaces it unasked")
    return RecoverySource(0)


def _give_up(state: ClusterState, ordinal: int, why: str) -> NoSource:
    claim = claim_name(state.resource, ordinal)
    return NoSource(f"{claim} {why}. Save what you need of it, and delete that claim to go on without it")


def _newest(state: ClusterState, survivors: dict[int, HasData]) -> RecoverySource | NoSource:
    if len({data.cluster_id for data in survivors.values()} - {None}) > 1:
        each = (
            f"{pod_name(state.resource, at)} that of {data.cluster_id} at revision {data.revision}"
            for at, data in survivors.items()
        )
        return NoSource(
            f"the volumes hold different clusters' data: {', '.join(each)}. "
            "Delete the claims that you do not want"
        )
    # A deposed leader's log can be the longest, and yet lack committed writes that a later term has.
    has_positions = all(data.log_position for data in survivors.values())
    newest = max(
        survivors,
        key=lambda at: (survivors[at].log_position if has_positions else (), survivors[at].revision),
    )
    return RecoverySource(newest, survivors[newest])
