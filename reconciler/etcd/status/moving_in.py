"""Sums a join up, in a pass that has no step to take."""

from reconciler.driver import State
from reconciler.etcd import diagnosis, versions
from reconciler.etcd.diagnosis import Verdict
from reconciler.etcd.join import checks, snapshot
from reconciler.etcd.state.cluster import ClusterPhase, ClusterState
from reconciler.etcd.state.data_loss import is_quorum_lost
from reconciler.etcd.state.join_record import JoinPhase, JoinRecord
from reconciler.etcd.state.pod_failures import container_status, seconds_of
from reconciler.etcd.state.requested import RequestName
from reconciler.etcd.steps.joining import missing
from reconciler.etcd.steps.moving_in import can_go_back
from reconciler.manifests.objects import dig

# etcd reports on its probes every five seconds, and a failed look-up of a name can be cached for 30.
_CONNECT_SECONDS = 60
_RUNBOOK = "see docs/etcd-moving-in.md"


def verdict(state: ClusterState, usual: Verdict) -> Verdict:
    """`usual` is what would be said of our members alone."""
    if state.phase is ClusterPhase.CHECKING_JOIN:
        return _before_any_change(state)
    if (join := state.join) is None:
        return usual
    if join.course is JoinPhase.UNDONE:
        remedy = "Delete this resource and its claims. To try again, then create it anew"
        return State.STALLED, "JoinUndone", f"the join was undone, and no member runs. {remedy}"
    old_problems = checks.old_problems(state)
    problems = "; ".join([*old_problems, *diagnosis.problems(state)])
    if state.leader is None:
        if is_quorum_lost(state):
            return State.STALLED, "DataLost", f"too few members have data, old ones included: {_RUNBOOK}"
        need = f"{state.quorum} of {state.votes} members, old ones included, must confirm a leader"
        return State.WAITING, "MembersUnhealthy", ": ".join(filter(None, [need, problems]))
    if join.is_undoing:
        if can_go_back(state):
            return State.WORKING, "Undoing", problems or "waiting for our members to leave"
        return (
            State.STALLED,
            "JoinUnhealthy",
            f"the old members would have no quorum without ours: {problems}. Mend them, or {_RUNBOOK}",
        )
    if refusal := _refused_change(state, join):
        return State.STALLED, "ChangeRefused", refusal
    if missing(state) and not join.snapshot:
        return State.STALLED, "JoinUnhealthy", "the claims' record of the join is garbled: request undo-join"
    if missing(state) and (failure := checks.first_failure(state)):
        return State.STALLED, failure[0], f"no further member joins, as {failure[1]}"
    if old_problems:
        return State.WAITING, "MembersUnhealthy", problems
    return _unreached_learner(state) or (_joined(state, usual[2]) if usual[0] is State.READY else usual)


def _unreached_learner(state: ClusterState) -> Verdict | None:
    running = [at for at in state.started & state.facts.pods.keys() if state.facts.pods[at].runs_etcd]
    if not (running and (behind := checks.not_connected(state))):
        return None
    names, ordinal = ", ".join(map(state.name_of, sorted(behind, reverse=True))), min(running)
    message = (
        f"{state.name_of(ordinal)} gets no vote until {names} can connect to {state.listed[ordinal].peer_url}"
    )
    etcd = container_status(state.facts.pods[ordinal].manifest, "etcd")
    if state.facts.now - seconds_of(dig(etcd, "state", "running", "startedAt")) < _CONNECT_SECONDS:
        return State.WORKING, "Joining", message
    return State.STALLED, "JoinUnreachable", f"{message}: let them resolve and reach it, or request undo-join"


def _before_any_change(state: ClusterState) -> Verdict:
    if failure := checks.first_failure(state):
        return State.STALLED, *failure
    wanted = snapshot.task(state)
    return (
        snapshot.verdict(state, wanted) if wanted else (State.WORKING, "Joining", "checking the old cluster")
    )


def _refused_change(state: ClusterState, join: JoinRecord) -> str | None:
    if not state.size:
        return "spec.size of 0 could cost the old members their quorum: set it back, or request undo-join"
    if join.version and versions.minor(versions.wanted_version(state.resource)) != versions.minor(
        join.version
    ):
        return (
            f"spec.version keeps its minor version while there are old members: set it back to {join.version}"
        )
    return None


def _joined(state: ClusterState, healthy: str) -> Verdict:
    remedy = f"Once the clients use status.endpoint, request {RequestName.RETIRE_OLD_MEMBERS}"
    if deferred := _deferred(state):
        message = f"{' and '.join(deferred)} must wait until the old members are gone. {remedy}"
        return State.WAITING, "OldMembersRemain", message
    return State.READY, "Ready", f"{healthy}, and the old members ({state.old.names}) remain. {remedy}"


def _deferred(state: ClusterState) -> list[str]:
    passwords, secrets = state.facts.passwords, state.facts.tls
    is_auth_on = any(answer.is_auth_on for answer in state.answers.values())
    pending = {
        "the change of spec.auth": is_auth_on != ("auth" in state.spec),
        "root's new password": passwords and is_auth_on and passwords.wanted not in (None, passwords.in_use),
        "spec.auth.users": state.spec.get("auth", {}).get("users"),
        "the change of CA": secrets and (secrets.has_old_ca or secrets.in_use is None),
    }
    return [what for what, is_pending in pending.items() if is_pending]
