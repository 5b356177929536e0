"""Asks Kubernetes' Events why something waits, where no object's own status says so."""

import asyncio
from collections.abc import Iterator

from reconciler.driver import ApiError, Cluster
from reconciler.etcd.facts import Complaint, Facts
from reconciler.etcd.pod_failures import container_statuses, newest_warning, seconds_of
from reconciler.manifests.objects import Manifest, ObjectId, dig, is_being_deleted

# A shorter wait is no reason for a request.
_PATIENCE_SECONDS = 5


async def read_complaints(cluster: Cluster, facts: Facts) -> dict[str, Complaint]:
    """By the object's "Kind/name"."""
    waiting = list(_waiting(facts))
    found = await asyncio.gather(*(_complaint(cluster, seen) for seen in waiting))
    return {ObjectId.of(seen).short: item for seen, item in zip(waiting, found, strict=True) if item}


def _waiting(facts: Facts) -> Iterator[Manifest]:
    def has_waited(seen: Manifest) -> bool:
        age = facts.now - seconds_of(seen["metadata"].get("creationTimestamp"))
        return age > _PATIENCE_SECONDS and not is_being_deleted(seen)

    if (workload := facts.workload) and not facts.pods.keys() >= set(range(workload.replicas)):
        yield workload.manifest
    claims = [
        item.claim for item in facts.volumes.values() if not (item.is_bound or item.storage.is_ephemeral)
    ]
    jobs = [run.job for run in facts.runs if run.is_running and run.pod is None]
    pods = [*(pod.manifest for pod in facts.pods.values()), *(run.pod for run in facts.runs if run.pod)]
    yield from filter(has_waited, [*claims, *jobs, *filter(_is_being_set_up, pods)])


def _is_being_set_up(pod: Manifest) -> bool:
    """It has a node, but no container has been made, as when a volume does not mount."""
    has_container = any(status.get("containerID") for status in container_statuses(pod))
    return bool(dig(pod, "spec", "nodeName")) and not has_container


async def _complaint(cluster: Cluster, seen: Manifest) -> Complaint | None:
    try:
        warning = newest_warning(await cluster.events(seen))
    except ApiError as error:
        why = "the reconciler may not list events" if error.code == 403 else "its Events cannot be listed"
        return Complaint(f"see `kubectl describe {ObjectId.of(seen).short}`, as {why}", is_known=False)
    return Complaint(warning) if warning else None
