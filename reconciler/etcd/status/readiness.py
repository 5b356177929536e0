"""Chooses the one state, reason and message that sum the cluster up."""

from reconciler.driver import Condition, State
from reconciler.etcd import diagnosis, versions
from reconciler.etcd.diagnosis import Verdict
from reconciler.etcd.disasters import backups, recovery, requests, restoring
from reconciler.etcd.names import pod_names
from reconciler.etcd.state.cluster import Phase, Survey
from reconciler.etcd.status.stalls import stalls
from reconciler.etcd.steps import auth
from reconciler.etcd.steps.order import Plan


def overall_verdict(found: Survey, plan: Plan, certificates: Condition | None) -> Verdict:
    if recovering := recovery.verdict(found) or requests.verdict(found):
        return recovering
    if found.is_unproven and found.facts.workload is None:
        return State.WORKING, "Bootstrapping", "making the StatefulSet, whose pods check whose data they have"
    for reason, message in stalls(found, has_step=plan.step is not None):
        return State.STALLED, reason, message
    if step := plan.step:
        return State.WORKING, step.reason, step.message
    # While a member is sick, that is the cause, and the remedy is to mend it.
    if plan.refusals and (found.are_voters_healthy or found.phase is Phase.RESERVING):
        return State.WAITING, "StepNotSafe", f"{plan.refusals[0]}. To give its data up, delete its claim"
    if certificates and not certificates.holds:
        is_invalid = certificates.reason == "CertificateInvalid"
        return State.STALLED if is_invalid else State.WAITING, certificates.reason, certificates.message
    if awaited := auth.awaited_password(found):
        return State.WAITING, "PasswordMissing", awaited
    overdue = diagnosis.overdue(found, found.facts.pods.keys() | found.facts.volumes.keys())
    if found.phase is Phase.CLEARING or (found.phase is Phase.RESERVING and overdue):
        return State.WORKING, "Clearing", "; ".join(["waiting for the old pods and claims to go", *overdue])
    if found.is_hibernating:
        state = State.WORKING if found.facts.pods else State.READY
        return state, "Hibernating", "; ".join(["no member runs, and any data is kept", *overdue])
    return restoring.verdict(found) or backups.verdict(found) or _progress(found)


def _progress(found: Survey) -> Verdict:
    facts, troubles = found.facts, "; ".join(diagnosis.troubles(found))
    wanted = set(range(found.size))
    # The driver is not done while a permit is out: it has to withdraw it.
    if found.phase is not Phase.FORMED or found.permits & found.voters:
        return State.WORKING, "Bootstrapping", troubles
    if found.leader is not None and (joining := wanted - found.voters):
        preparing = [f"preparing {pod_names(found.resource, joining)}", *diagnosis.overdue(found, joining)]
        return State.WORKING, "Joining", troubles or "; ".join(preparing)
    if troubles and requests.candidates(found) is not None:
        troubles += f". If quorum does not return: {requests.offer(found)}"
    is_rolling = found.has_outdated_pods
    if troubles:
        return (
            (State.WORKING, "Restarting", troubles)
            if is_rolling
            else (State.WAITING, "MembersUnhealthy", troubles)
        )
    if found.leader is None:
        return State.WORKING, "NoAgreement", "the members do not agree on a leader and a list of members"
    if leaving := (found.listed.keys() | facts.pods.keys() | found.records.keys()) - wanted:
        waiting = [
            f"waiting for {pod_names(found.resource, leaving)} to go",
            *diagnosis.overdue(found, leaving),
        ]
        return State.WORKING, "Leaving", "; ".join(waiting)
    is_upgrading = found.running_versions != {versions.wanted_version(found.resource)}
    if is_rolling or is_upgrading or not (facts.workload and facts.workload.is_observed):
        return State.WORKING, "Restarting", "waiting for the StatefulSet to take the new pod template"
    ready = State.READY, "Ready", f"{found.size} of {found.size} members are healthy"
    return recovery.tidying_verdict(found) or ready
