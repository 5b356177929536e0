"""The steps that only a join has: its record, the change of leadership, and the two ways to end it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from reconciler.etcd import tls, versions
from reconciler.etcd.actions.claims import create_claims, discard_volume, new_record, write_records
from reconciler.etcd.actions.commands import AddLearner, MoveLeader, Promote, RemoveMember
from reconciler.etcd.actions.objects import Step
from reconciler.etcd.join import checks, progress, snapshot
from reconciler.etcd.names import MAX_SIZE, claim_name
from reconciler.etcd.state.cluster import ClusterState
from reconciler.etcd.state.data_loss import evidence
from reconciler.etcd.state.evidence import HasData
from reconciler.etcd.state.join_record import JoinPhase, JoinRecord
from reconciler.etcd.state.records import Stage
from reconciler.etcd.state.requested import RequestName, plan_of
from reconciler.etcd.steps import auth, joining, leaving, restarts
from reconciler.etcd.steps.leadership import leader_endpoint
from reconciler.etcd.tls.trust import is_changing_ca
from reconciler.manifests.objects import Manifest


def begin(state: ClusterState, desired: Sequence[Manifest]) -> Iterator[Step | None]:
    """Records the join on a first claim, once the checks have passed and the snapshot is stored."""
    for at, volume in state.facts.volumes.items():
        if not volume.is_being_deleted:
            yield discard_volume(state, at, "on which no member has started, as spec.join is set")
    yield tls.next_step(state, desired)
    # The snapshot's Job logs in with the stored password.
    yield auth.note_old_password(state)
    wanted = versions.wanted_version(state.resource)
    if state.facts.volumes or versions.why_flags_refused(wanted, state.spec["etcdOptions"]):
        return
    if (name := snapshot.stored(state)) is None:
        return
    revision = min(answer.revision for answer in state.old.answers.values())
    join = JoinRecord(JoinPhase.JOINING, state.old_urls, name, wanted, revision, len(state.old.voters))
    message = (
        f"checked the cluster {state.old_cluster_id} of {state.old.names}, and stored its snapshot {name}"
    )
    preview = "check the old members' health, version and trust, and store a snapshot of their cluster"
    yield replace(_reserve(state, desired, 0, join), reason="JoinBegun", message=message, preview=preview)


def _reserve(state: ClusterState, desired: Sequence[Manifest], ordinal: int, join: JoinRecord) -> Step:
    token = state.token or state.resource.uid
    record = replace(
        new_record(state, Stage.RESERVED), token=token, cluster_id=state.old_cluster_id, join=join
    )
    record = record if state.token else replace(record, origin=state.old_cluster_id)
    return create_claims(state, desired, {ordinal: record}, "to keep the record of the join")


def keep_record(state: ClusterState, desired: Sequence[Manifest]) -> Iterator[Step]:
    """Copies the record to every claim. Requests act through it, so that a lost status changes no course."""
    assert state.join
    if progress.is_led_by_ours(state) and not state.old.listed:
        message = (
            "no old member is left: stop their pods, and delete their volumes when you no longer want them"
        )
        yield _write(state, None, "JoinDone", message)
        return
    join, reason, message = _next_record(state, state.join)
    if any(record.join != join for record in state.records.values()):
        step = _write(state, join, reason or "RecordsUpdated", message or "noted the join on the claims")
        yield replace(step, is_announced=bool(reason))
    # A claim that is about to be replaced must not be the only one with the record.
    free = set(range(MAX_SIZE + 1)) - state.facts.volumes.keys() - state.voters
    if free and not join.is_undoing and all(map(state.has_left, state.join_holders)):
        yield _reserve(state, desired, min(free), join)


def _next_record(state: ClusterState, join: JoinRecord) -> tuple[JoinRecord, str, str]:
    """With the reason and the message of an Event, if the course changes."""
    join = replace(join, endpoints=state.old_urls)
    if state.leader is not None:
        join = replace(join, votes=len(state.old.voters))
    named = frozenset(plan_of(state, RequestName.RETIRE_OLD_MEMBERS).get("members", ()))
    if named - join.retiring and not join.is_undoing:
        revision = min((answer.revision for answer in state.old.answers.values()), default=join.revision)
        join = replace(join, course=JoinPhase.RETIRING, retiring=join.retiring | named, revision=revision)
        return join, "RetirementBegun", "the old members are to be removed, as requested"
    if plan_of(state, RequestName.UNDO_JOIN) and join.course is JoinPhase.JOINING:
        return replace(join, course=JoinPhase.UNDOING), "UndoBegun", "our members are to leave, as requested"
    if join.course is JoinPhase.UNDOING and state.leader is not None and not state.listed:
        message = f"the cluster's members are {state.old.names}, and none of ours"
        return replace(join, course=JoinPhase.UNDONE), "JoinUndone", message
    return join, "", ""


def _write(state: ClusterState, join: JoinRecord | None, reason: str, message: str) -> Step:
    records = {
        at: replace(record, join=join, was_joined=join is None) for at, record in state.records.items()
    }
    return replace(write_records(state, records, reason, message), needs_objects_applied=False)


def renew_certificates(state: ClusterState, desired: Sequence[Manifest]) -> Step | None:
    """No CA is dropped, and no other CA's certificate is presented, as the old members rely on both."""
    step = tls.next_step(state, desired)
    if step and step.reason in ("CertificatesInUse", "CADropped"):
        return None if step.reason == "CADropped" or is_changing_ca(state.facts) else step
    return step


def member_steps(state: ClusterState, desired: Sequence[Manifest]) -> Iterator[Step | None]:
    """Authentication, users, alarms and defragmenting are left as they are while there are old members."""
    assert state.join
    if state.leader is not None and state.join.is_undoing:
        yield from _undo(state)
    if state.leader is None or state.join.is_undoing or not state.size:
        yield from restarts.restart_unhealthy(state)
        return
    yield from leaving.remove_lost(state)
    yield from _remove_stuck_learner(state)
    yield from leaving.discard_volumes(state)
    yield from restarts.restart_unhealthy(state)
    yield auth.note_old_password(state)
    yield from leaving.remove_unwanted(state)
    step = joining.join(state, desired)
    # An alarm may be our learner's doing, and makes every member look healthy.
    has_alarm = bool(state.alarms or state.old.alarms)
    is_held = isinstance(step, AddLearner) and checks.first_failure(state)
    yield (
        None
        if is_held or (isinstance(step, Promote) and (has_alarm or checks.not_connected(state)))
        else step
    )
    yield restarts.restart_healthy(state)
    if has_alarm or state.behind or not progress.have_all_joined(state):
        return
    if progress.is_led_by_ours(state):
        yield from _retire(state, state.join)
    else:
        yield _move_leader(state, min(state.voters))


def _remove_stuck_learner(state: ClusterState) -> Iterator[Step | None]:
    """A learner that restarts before it has copied its own entry has data that names only the old members.

    The gate then takes that for a copy of their volume.
    """
    for at in state.listed.keys() & state.records.keys() - state.voters:
        if isinstance(data := evidence(state, at), HasData) and data.owner:
            yield leaving.remove(
                state, at, f", which stopped before it had filled {claim_name(state.resource, at)}"
            )


def _retire(state: ClusterState, join: JoinRecord) -> Iterator[Step]:
    old = state.old
    for at in sorted(old.listed, key=lambda at: (at in old.healthy, at)):
        if old.listed[at].id not in join.retiring:
            continue
        yield RemoveMember(
            reason="OldMemberRemoved",
            message=f"removed the old member {old.name_of(at)}",
            preview=f"remove the old member {old.name_of(at)}",
            endpoint=leader_endpoint(state),
            ordinal=at,
            member_id=old.listed[at].id,
            pods_relied_on=tuple(state.facts.pods[ours] for ours in sorted(state.voters)),
            stops_a_healthy_member=True,
        )


def can_go_back(state: ClusterState) -> bool:
    """The old members would have quorum on their own."""
    return len(state.old.healthy) > len(state.old.voters) // 2


def _undo(state: ClusterState) -> Iterator[Step | None]:
    serving = state.voters & state.healthy
    for at in sorted(state.listed.keys() - serving - {state.leader}, reverse=True):
        yield leaving.remove(state, at, ", to undo the join")
    if not (serving and can_go_back(state)):
        return
    if progress.is_led_by_ours(state):
        yield _move_leader(state, max(state.old.healthy))
    else:
        yield leaving.remove(state, max(serving), ", to undo the join")


def _move_leader(state: ClusterState, transferee: int) -> Step:
    assert state.leader is not None
    what = f"leadership from {state.name_of(state.leader)} to {state.name_of(transferee)}"
    return MoveLeader(
        reason="LeadershipMoved",
        message=f"moved {what}",
        preview=f"move {what}",
        endpoint=leader_endpoint(state),
        member_id={**state.listed, **state.old.listed}[transferee].id,
    )
