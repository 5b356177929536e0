"""From facts to a status and at most one step. Pure."""

from collections.abc import Sequence

from reconciler.driver import Condition, Decision, State
from reconciler.etcd import report, versions
from reconciler.etcd.actions import Step
from reconciler.etcd.disasters import backups, lost_quorum, recovery, restoring
from reconciler.etcd.names import pod_names
from reconciler.etcd.next_step import next_step
from reconciler.etcd.stalls import stalls
from reconciler.etcd.steps import auth
from reconciler.etcd.survey import Phase, Survey
from reconciler.etcd.tls import upkeep
from reconciler.etcd.verdict import Verdict
from reconciler.manifests.objects import Manifest

# A leader change or an alarm changes no Kubernetes object, so no watch reports it.
_POLL_SECONDS = {State.READY: 10, State.STALLED: 2, State.WAITING: 2, State.WORKING: 1}


def decide(found: Survey, desired: Sequence[Manifest]) -> Decision:
    step, certificates = next_step(found, desired), upkeep.condition(found)
    state, reason, message = _verdict(found, step, certificates)
    backup = backups.report(found)
    status = report.status_fields(found) | lost_quorum.status_fields(found, is_ready=state is State.READY)
    return Decision(
        state=state,
        reason=reason,
        message=message,
        status=status | restoring.status_fields(found) | {"backup": backup.status},
        conditions=[*report.conditions(found), *filter(None, [certificates, backup.condition])],
        action=step,
        look_again_in=_POLL_SECONDS[state],
        gauges=backup.gauges,
    )


def _verdict(found: Survey, step: Step | None, certificates: Condition | None) -> Verdict:
    if recovering := recovery.verdict(found):
        return recovering
    for reason, message in stalls(found, has_step=step is not None):
        return State.STALLED, reason, message
    if step:
        return State.WORKING, step.reason, step.message
    if certificates and not certificates.holds:
        is_invalid = certificates.reason == "CertificateInvalid"
        return State.STALLED if is_invalid else State.WAITING, certificates.reason, certificates.message
    if awaited := auth.awaited_password(found):
        return State.WAITING, "PasswordMissing", awaited
    if found.phase is Phase.CLEARING:
        return State.WORKING, "Clearing", "waiting for the pods and claims of a deleted cluster to go"
    if found.is_hibernating:
        state = State.WORKING if found.facts.pods else State.READY
        return state, "Hibernating", "no member runs, and any data is kept"
    return restoring.verdict(found) or backups.verdict(found) or _progress(found)


def _progress(found: Survey) -> Verdict:
    facts, troubles = found.facts, "; ".join(report.troubles(found))
    wanted = set(range(found.size))
    # The driver is not done while a permit is out: it has to withdraw it.
    if found.phase is not Phase.FORMED or found.permits & found.voters:
        return State.WORKING, "Bootstrapping", troubles
    if found.leader is not None and (joining := wanted - found.voters):
        return State.WORKING, "Joining", troubles or f"preparing {pod_names(found.resource, joining)}"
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
        return State.WORKING, "Leaving", f"waiting for {pod_names(found.resource, leaving)} to go"
    is_upgrading = found.running_versions != {versions.wanted_version(found.resource)}
    if is_rolling or is_upgrading or not (facts.workload and facts.workload.is_observed):
        return State.WORKING, "Restarting", "waiting for the StatefulSet to take the new pod template"
    return State.READY, "Ready", f"{found.size} of {found.size} members are healthy"
