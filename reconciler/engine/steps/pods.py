"""A resource's pods: found among live objects, or assumed from rendered ones."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime

from reconciler.driver import Resource
from reconciler.manifests.kinds import DEPLOYMENT, POD, STATEFUL_SET, WORKLOADS
from reconciler.manifests.objects import (
    Kind,
    Manifest,
    ObjectId,
    annotation,
    condition,
    controller_of,
    dig,
    is_being_deleted,
)
from reconciler.packs.steps.application import Application, Pod

_DEPLOYMENT_REVISION = "deployment.kubernetes.io/revision"
# The kubelet first reports a pod as not ready within this time of starting it.
_FIRST_REPORT_SECONDS = 2
_MOST_ASSUMED_PODS = 1000


def runs_pods(manifest: Manifest) -> bool:
    """Pods that stay, unlike a Job's."""
    kind = Kind.of(manifest)
    return kind == POD or (kind.group_kind in WORKLOADS and kind.name != "Job")


def observed_pods(resource: Resource, labelled: Sequence[Manifest]) -> Application:
    """`labelled` are the objects with the resource's owner labels. Anyone can copy those."""
    by_uid = {live["metadata"]["uid"]: live for live in labelled}
    pods = []
    for live in labelled:
        has_ended = dig(live, "status", "phase") in ("Succeeded", "Failed")
        if Kind.of(live) == POD and not has_ended and (chain := _chain_to(resource, live, by_uid)):
            pods.append(_observed(live, chain))
    workloads = [
        live
        for live in labelled
        if runs_pods(live) and _controller_uid(live) == resource.uid and not is_being_deleted(live)
    ]
    present = {pod.key for pod in pods}
    missing = {
        id_: names
        for live in workloads
        for id_ in [ObjectId.of(live)]
        if (names := [name for name, _ in _stable_names(live) if (id_.namespace, name) not in present])
    }
    counts = {ObjectId.of(live): _wanted_count(live) for live in workloads}
    return Application(_in_order(pods), workloads=counts, missing_pods=missing)


def assumed_pods(manifests: Iterable[Manifest], resource: Resource) -> Application:
    """All are ready and up to date. A DaemonSet is taken to have one pod."""
    workloads = [manifest for manifest in manifests if runs_pods(manifest)]
    pods = [
        pod
        for workload in workloads
        for pod in _assumed(workload)
        if resource.labels.items() <= pod.labels.items()
    ]
    counts = {ObjectId.of(workload): _wanted_count(workload) for workload in workloads}
    return Application(_in_order(pods), workloads=counts, is_assumed=True)


def _in_order(pods: Iterable[Pod]) -> list[Pod]:
    return sorted(pods, key=lambda pod: (pod.workload.name, pod.ordinal or 0, pod.key))


def _controller_uid(live: Manifest) -> str:
    return str(dig(controller_of(live), "uid"))


def _chain_to(resource: Resource, pod: Manifest, by_uid: Mapping[str, Manifest]) -> list[Manifest]:
    """From the pod to the object that the resource controls. Empty if the references lead elsewhere."""
    chain = [pod]
    while (uid := _controller_uid(chain[-1])) != resource.uid:
        owner = by_uid.get(uid)
        if (
            owner is None
            or owner in chain
            or owner["metadata"].get("namespace") != pod["metadata"]["namespace"]
        ):
            return []
        chain.append(owner)
    return chain


def _observed(pod: Manifest, chain: Sequence[Manifest]) -> Pod:
    workload, suffix = chain[-1], pod["metadata"]["name"].rpartition("-")[2]
    is_ready = condition(pod, "Ready").get("status") == "True" and not is_being_deleted(pod)
    return Pod(
        manifest=pod,
        workload=ObjectId.of(workload),
        ordinal=int(suffix) if Kind.of(workload) == STATEFUL_SET and suffix.isdecimal() else None,
        is_ready=is_ready,
        is_outdated=_is_outdated(pod, chain),
        is_down=not (is_ready or is_being_deleted(pod)) and _is_down(pod),
    )


def _is_outdated(pod: Manifest, chain: Sequence[Manifest]) -> bool | None:
    workload, labels = chain[-1], pod["metadata"]["labels"]
    if workload["kind"] == STATEFUL_SET.name:
        has, newest = labels.get("controller-revision-hash"), dig(workload, "status", "updateRevision")
    elif workload["kind"] == DEPLOYMENT.name:
        has, newest = annotation(chain[1], _DEPLOYMENT_REVISION), annotation(workload, _DEPLOYMENT_REVISION)
    elif workload["kind"] == "DaemonSet":
        has = labels.get("pod-template-generation")
        newest = annotation(workload, "deprecated.daemonset.template.generation")
    else:
        return False
    is_seen = dig(workload, "status", "observedGeneration") == workload["metadata"]["generation"]
    return has != newest if is_seen and has and newest else None


def _is_down(pod: Manifest) -> bool:
    containers = dig(pod, "status", "containerStatuses", default=[])
    if not containers or any("running" not in container.get("state", {}) for container in containers):
        return True
    started, since = dig(pod, "status", "startTime"), condition(pod, "Ready").get("lastTransitionTime")
    if not (started and since):
        return False
    return (
        datetime.fromisoformat(since) - datetime.fromisoformat(started)
    ).total_seconds() <= _FIRST_REPORT_SECONDS


def _wanted_count(workload: Manifest) -> int:
    count = dig(workload, "status", "desiredNumberScheduled", default=dig(workload, "spec", "replicas"))
    return count if isinstance(count, int) else 1


def _stable_names(workload: Manifest) -> list[tuple[str, int | None]]:
    """Each pod's name and ordinal. Only a StatefulSet has such names."""
    if Kind.of(workload) != STATEFUL_SET:
        return []
    start = dig(workload, "spec", "ordinals", "start")
    start = start if isinstance(start, int) else 0
    ordinals = range(start, start + min(_wanted_count(workload), _MOST_ASSUMED_PODS))
    return [(f"{workload['metadata']['name']}-{ordinal}", ordinal) for ordinal in ordinals]


def _assumed(workload: Manifest) -> Iterator[Pod]:
    id_ = ObjectId.of(workload)
    if Kind.of(workload) == POD:
        yield Pod(workload, id_, None)
        return
    template = dig(workload, "spec", "template", default={})
    count = min(_wanted_count(workload), _MOST_ASSUMED_PODS)
    for name, ordinal in _stable_names(workload) or [
        (f"{id_.name}-pod{at + 1}", None) for at in range(count)
    ]:
        metadata = dig(template, "metadata", default={}) | {"name": name, "namespace": id_.namespace}
        yield Pod({"metadata": metadata, "spec": dig(template, "spec", default={})}, id_, ordinal)
