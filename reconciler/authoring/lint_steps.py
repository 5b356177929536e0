"""What `lint` checks of probes, steps and clean-up: the states that no example is likely to stage."""

from collections.abc import Iterator
from dataclasses import replace

from reconciler.engine.clean_up import has_clean_up
from reconciler.engine.evaluate import Evaluation, evaluate
from reconciler.engine.findings import Finding
from reconciler.engine.steps.pods import runs_pods
from reconciler.manifests import marks, names
from reconciler.manifests.objects import dig
from reconciler.manifests.problems import Problem
from reconciler.packs.definition import Capability
from reconciler.packs.pack import PROBES_TEMPLATE
from reconciler.packs.steps.application import Answer, Application


def check_operation(evaluation: Evaluation) -> Iterator[Problem]:
    if evaluation.observed.is_deleted:
        return
    if has_clean_up(evaluation) and all(marks.is_set(item, names.KEEP) for item in evaluation.manifests):
        message = (
            "has clean-up but owns no object, so an orphan deletion may go unnoticed: render a ConfigMap"
        )
        yield Problem(message, file=evaluation.pack.origin, is_warning=True)
    if operation := evaluation.operation:
        for name in dict.fromkeys(
            item.probe.name for item in operation.application.questions if item.assumed is None
        ):
            message = "has no assume, so a preview shows no step that depends on it: add one"
            yield Problem(message, (name,), evaluation.pack.engine.label(PROBES_TEMPLATE), is_warning=True)
        silent = {item.target: Answer(why_not="no answer") for item in operation.application.questions}
        yield from _check_in(
            evaluation, replace(operation.application, answers=silent), "while no probe answers"
        )
    if evaluation.pack.pod_kinds:
        yield from _check_in(evaluation, Application(is_assumed=True), "before it has pods")
        yield from _check_workloads(evaluation)


def _check_in(evaluation: Evaluation, application: Application, when: str) -> Iterator[Problem]:
    other = evaluate(evaluation.pack, replace(evaluation.observed, application=application))
    failure = other if isinstance(other, Finding) else other.operation and other.operation.steps
    for problem in failure.problems if isinstance(failure, Finding) else ():
        yield replace(problem, message=f"{when}: {problem.message}")
    if isinstance(other, Finding):
        return
    applied = {item.id for item in other.objects if not item.awaited}
    with_pods = {pod.workload for pod in application.pods}
    held = {item.template for item in other.rendering.held_templates}
    for item in evaluation.objects:
        is_held = item.template in held or any(each.id == item.id for each in other.objects)
        if item.id in with_pods - applied and is_held and not item.awaited:
            message = f"{item.id.short} is held {when}, and so is the repair of its pods: use default"
            yield item.locate(Problem(message))


def _check_workloads(evaluation: Evaluation) -> Iterator[Problem]:
    pods = evaluation.operation.application.pods if evaluation.operation else ()
    workloads = [
        item
        for item in evaluation.objects
        if runs_pods(item.manifest) and dig(item.manifest, "spec", "replicas") != 0
    ]
    for item in workloads if not pods else ():
        message = "lacks ownerLabels, so its pods are not in pods: add them"
        yield item.locate(Problem(message, ("spec", "template", "metadata"), is_warning=True))
    restarts = Capability.RESTART in evaluation.pack.definition.uses
    if (
        restarts
        and workloads
        and not any(dig(item.manifest, "spec", "updateStrategy", "type") == "OnDelete" for item in workloads)
    ):
        for item in (item for item in workloads if item.id.kind == "StatefulSet"):
            message = (
                "restarts its pods itself, in no order of the steps: add updateStrategy: {type: OnDelete}"
            )
            yield item.locate(Problem(message, ("spec",), is_warning=True))
