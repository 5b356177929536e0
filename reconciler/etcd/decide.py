"""From facts to a status and at most one step. Pure."""

from collections.abc import Sequence

from reconciler.driver import Decision, Resource, State
from reconciler.etcd import report
from reconciler.etcd.facts import Facts
from reconciler.etcd.stalls import stalls
from reconciler.etcd.steps import next_step
from reconciler.etcd.survey import Phase, Survey, survey
from reconciler.manifests.objects import Manifest

# A leader change or an alarm changes no Kubernetes object, so no watch reports it.
_HEALTHY_POLL_SECONDS = 10
_UNHEALTHY_POLL_SECONDS = 2


def decide(resource: Resource, facts: Facts, desired: Sequence[Manifest]) -> Decision:
    found = survey(resource, facts)
    step = next_step(resource, facts, found, desired)
    state, reason, message = _state(resource, facts, found)
    if step and state is not State.STALLED:
        state, reason, message = State.WORKING, step.reason, step.message
    is_healthy = not report.troubles(resource, facts, found)
    return Decision(
        state=state,
        reason=reason,
        message=message,
        status=report.status_fields(resource, facts, found),
        conditions=report.conditions(resource, facts, found),
        action=step,
        look_again_in=_HEALTHY_POLL_SECONDS if is_healthy else _UNHEALTHY_POLL_SECONDS,
    )


def _state(resource: Resource, facts: Facts, found: Survey) -> tuple[State, str, str]:
    for reason, message in stalls(resource, facts, found):
        return State.STALLED, reason, message
    if found.phase is Phase.CLEARING:
        return State.WORKING, "Clearing", "waiting for the pods and claims of a deleted cluster to go"
    troubles = "; ".join(report.troubles(resource, facts, found))
    # The driver is not done while a permit is out: it has to withdraw it.
    if found.phase is not Phase.FORMED or found.permits:
        return State.WORKING, "Bootstrapping", troubles
    if troubles:
        return State.WAITING, "MembersUnhealthy", troubles
    return State.READY, "Ready", f"{found.size} of {found.size} members are healthy"
