"""From facts to a status and at most one step. Pure."""

from collections.abc import Sequence

from reconciler.driver import Decision, State
from reconciler.etcd import tls
from reconciler.etcd.disasters import archive, backups, drills, recovery_requests, restoring
from reconciler.etcd.join import progress
from reconciler.etcd.requests.answer import answer
from reconciler.etcd.state.cluster import ClusterState
from reconciler.etcd.status import report
from reconciler.etcd.status.readiness import overall_verdict
from reconciler.etcd.steps import users
from reconciler.etcd.steps.order import next_step
from reconciler.manifests.objects import Manifest

# A leader change or an alarm changes no Kubernetes object, so no watch reports it.
_POLL_SECONDS = {State.READY: 10, State.STALLED: 2, State.WAITING: 2, State.WORKING: 1}


def decide(state: ClusterState, desired: Sequence[Manifest]) -> Decision:
    choice, certificates = next_step(state, desired), tls.report(state)
    readiness, reason, message = overall_verdict(state, choice, certificates.verdict)
    backup, drill, archived = backups.report(state), drills.report(state), archive.report(state)
    status = report.status_fields(state)
    status |= recovery_requests.status_fields(state, desired, is_ready=readiness is State.READY)
    status |= restoring.status_fields(state) | {
        "archive": archived.status,
        "backup": backup.status,
        "drill": drill.status,
        "join": progress.in_status(state),
        "users": users.in_status(state),
    }
    return Decision(
        state=readiness,
        reason=reason,
        message=message,
        status=status,
        conditions=[
            *report.conditions(state),
            *filter(None, [certificates.condition, backup.condition, drill.condition, archived.condition]),
        ],
        action=choice.step,
        look_again_in=_POLL_SECONDS[readiness],
        gauges={**backup.gauges, **drill.gauges, **archived.gauges},
        request=answer(state, (readiness, reason, message)),
    )
