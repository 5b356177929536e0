"""Chooses the one state, reason and message that sum the cluster up."""

from reconciler.driver import State
from reconciler.etcd import diagnosis, versions
from reconciler.etcd.diagnosis import Verdict
from reconciler.etcd.disasters import backups, recovery, recovery_requests, restoring
from reconciler.etcd.names import pod_names
from reconciler.etcd.state import requested
from reconciler.etcd.state.cluster import ClusterPhase, ClusterState
from reconciler.etcd.state.data_loss import lost_volumes
from reconciler.etcd.status import moving_in
from reconciler.etcd.status.stalls import stalls
from reconciler.etcd.steps import auth, users
from reconciler.etcd.steps.order import StepChoice


def overall_verdict(state: ClusterState, choice: StepChoice, tls_verdict: Verdict | None) -> Verdict:
    if recovering := recovery.verdict(state) or recovery_requests.verdict(state):
        return recovering
    if state.is_owner_unverified and state.facts.workload is None:
        return State.WORKING, "Bootstrapping", "making the StatefulSet, whose pods check whose data they have"
    for reason, message in stalls(state, has_step=choice.step is not None):
        return State.STALLED, reason, message
    if step := choice.step:
        return State.WORKING, step.reason, step.message
    # While a member is unhealthy and may return, report that instead: it is why the step is not safe.
    is_final = state.leader is not None and state.voters - state.healthy <= lost_volumes(state).keys()
    # During a join it is the old members that a step waits for, which the join's own verdict says.
    is_final &= state.join is None
    if choice.refusals and (is_final or state.phase in (ClusterPhase.RESERVING, ClusterPhase.CHECKING_JOIN)):
        return State.WAITING, "StepNotSafe", f"{choice.refusals[0]}. To give its data up, delete its claim"
    if tls_verdict:
        return tls_verdict
    if awaited := auth.awaited_password(state):
        return State.WAITING, "PasswordMissing", awaited
    if state.facts.passwords is None and (switch := auth.pending_switch(state)):
        return State.WORKING, switch.reason, switch.text
    overdue = diagnosis.overdue(state, state.facts.pods.keys() | state.facts.volumes.keys())
    if state.phase is ClusterPhase.CLEARING or (state.phase is ClusterPhase.RESERVING and overdue):
        return State.WORKING, "Clearing", "; ".join(["waiting for the old pods and claims to go", *overdue])
    if state.is_hibernating:
        readiness = State.WORKING if state.facts.pods else State.READY
        return readiness, "Hibernating", "; ".join(["no member runs, and any data is kept", *overdue])
    return restoring.verdict(state) or backups.verdict(state) or moving_in.verdict(state, _progress(state))


def _progress(state: ClusterState) -> Verdict:
    facts, problems = state.facts, "; ".join(diagnosis.problems(state))
    wanted = set(range(state.size))
    # The bootstrap is not over while a voter may still start empty.
    if not state.has_cluster or state.permits & state.voters:
        return State.WORKING, "Bootstrapping", problems
    if state.leader is not None and (joining := wanted - state.voters):
        preparing = [f"preparing {pod_names(state.resource, joining)}", *diagnosis.overdue(state, joining)]
        return State.WORKING, "Joining", problems or "; ".join(preparing)
    if problems and recovery_requests.candidates(state) is not None:
        problems += f". If quorum does not return: {recovery_requests.offer(state)}"
    is_rolling = state.has_outdated_pods or bool(requested.pods_to_restart(state))
    if problems:
        return (
            (State.WORKING, "Restarting", problems)
            if is_rolling
            else (State.WAITING, "MembersUnhealthy", problems)
        )
    if state.leader is None:
        return State.WORKING, "NoAgreement", "the members do not agree on a leader and a list of members"
    if leaving := (state.listed.keys() | facts.pods.keys() | state.records.keys()) - wanted:
        waiting = [
            f"waiting for {pod_names(state.resource, leaving)} to go",
            *diagnosis.overdue(state, leaving),
        ]
        return State.WORKING, "Leaving", "; ".join(waiting)
    is_upgrading = state.running_versions != {versions.wanted_version(state.resource)}
    if is_rolling or is_upgrading or not (facts.workload and facts.workload.is_observed):
        return State.WORKING, "Restarting", "waiting for the StatefulSet to take the new pod template"
    ready = State.READY, "Ready", f"{state.size} of {state.size} members are healthy"
    return recovery.tidying_verdict(state) or users.verdict(state) or ready
