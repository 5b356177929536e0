"""Which step is next, or why there is none. The loop and the previews both ask here."""

from collections.abc import Collection, Sequence

from reconciler.engine.findings import Finding, Reason
from reconciler.engine.steps.operation import Operation
from reconciler.packs.definition import Capability
from reconciler.packs.pack import Pack
from reconciler.packs.steps.application import Application, Pod
from reconciler.packs.steps.calls import why_not_allowed
from reconciler.packs.steps.step import DueSteps, Hold, Step

MAX_REPEATS = 3
_RESTART_SECONDS = 300
# A Deployment replaces its own broken pods.
_KEEP_BROKEN_PODS = ("StatefulSet", "DaemonSet")


def choose(pack: Pack, due: DueSteps, application: Application) -> Step | Finding | None:
    """None if the steps are at rest."""
    first = due.first
    if due.awaited:
        waiting = Reason.WAITING_FOR_VALUE.finding(f"the steps wait for {due.awaited[0]}")
    elif isinstance(first, Hold):
        if first.is_stall:
            return Reason.STEPS_STALLED.finding(first.why)
        waiting = Reason.WAITING.finding(first.why)
    elif first and (why := why_no_restart(first, application)):
        waiting = Reason.WAITING.finding(f'the step "{first.name}" waits, as {why}')
    else:
        return first
    # Such a pod answers no probe, so without this a revert of its bad image would never reach it.
    if Capability.RESTART in pack.definition.uses and (broken := broken_and_outdated(application)):
        return Step(
            f"restart {broken[0].name}, which is down and outdated", None, broken[0], _RESTART_SECONDS
        )
    return waiting


def why_no_probes(operation: Operation, allowed_hosts: Collection[str]) -> list[Finding]:
    """What keeps probes from being asked until a person acts."""
    refused = (
        Reason.HOST_NOT_ALLOWED.finding(f"the probe {name} is refused: {why}")
        for name, probe in operation.application.probes.items()
        if (why := why_not_allowed(probe.call, allowed_hosts))
    )
    return [*filter(None, [operation.probes_error]), *refused]


def broken_and_outdated(application: Application) -> list[Pod]:
    return [
        pod
        for pod in application.pods
        if pod.is_down and pod.is_outdated and pod.workload.kind in _KEEP_BROKEN_PODS
    ]


def relied_on(step: Step, application: Application) -> Sequence[Pod]:
    """The pods that must be ready for this step to be safe."""
    pod = step.pod
    if not (step.is_restart and pod and pod.is_ready) or step.even_if_unready:
        return []
    return [other for other in application.pods if other.workload == pod.workload]


def why_no_restart(step: Step, application: Application) -> str | None:
    if not (pods := relied_on(step, application)):
        return None
    workload = pods[0].workload
    if unready := [
        *application.missing_pods.get(workload, ()),
        *(pod.name for pod in pods if not pod.is_ready),
    ]:
        return f"{unready[0]} is not ready"
    wanted = application.workloads.get(workload, 0)
    return f"{workload.short} has {len(pods)} of its {wanted} pods" if len(pods) < wanted else None


def why_endless(step: Step, done: Sequence[str]) -> str | None:
    if done.count(step.name) < MAX_REPEATS:
        return None
    remedy = "give it an expect that ends the need for it, or render it only while its name is not in done"
    return f"it is due again after {MAX_REPEATS} times: {remedy}"
