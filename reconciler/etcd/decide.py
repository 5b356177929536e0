"""From facts to a status and at most one step. Pure."""

from collections.abc import Sequence

from reconciler.driver import Decision, State
from reconciler.etcd.disasters import backups, requests, restoring
from reconciler.etcd.state.cluster import Survey
from reconciler.etcd.status import report
from reconciler.etcd.status.readiness import overall_verdict
from reconciler.etcd.steps.order import next_step
from reconciler.etcd.tls import upkeep
from reconciler.manifests.objects import Manifest

# A leader change or an alarm changes no Kubernetes object, so no watch reports it.
_POLL_SECONDS = {State.READY: 10, State.STALLED: 2, State.WAITING: 2, State.WORKING: 1}


def decide(found: Survey, desired: Sequence[Manifest]) -> Decision:
    plan, certificates = next_step(found, desired), upkeep.condition(found)
    state, reason, message = overall_verdict(found, plan, certificates)
    backup = backups.report(found)
    status = report.status_fields(found) | requests.status_fields(
        found, desired, is_ready=state is State.READY
    )
    return Decision(
        state=state,
        reason=reason,
        message=message,
        status=status | restoring.status_fields(found) | {"backup": backup.status},
        conditions=[*report.conditions(found), *filter(None, [certificates, backup.condition])],
        action=plan.step,
        look_again_in=_POLL_SECONDS[state],
        gauges=backup.gauges,
    )
