"""Gathers the facts: claims, pods and the StatefulSet from Kubernetes, and each member's own answer."""

import asyncio
import re

from reconciler.driver import Cluster, Resource, Unreachable
from reconciler.etcd.facts import Answer, Facts, Pod, Volume, Workload, claim_name, peer_url, pod_name
from reconciler.etcd.records import Record
from reconciler.etcd.storage import Storage
from reconciler.manifests.objects import Kind, Manifest, condition, dig, is_being_deleted

CLAIM = Kind("v1", "PersistentVolumeClaim")
POD = Kind("v1", "Pod")
STATEFUL_SET = Kind("apps/v1", "StatefulSet")
# The exit status of the gate in statefulset.yaml.j2.
_NO_DATA_AND_NO_PERMIT = 3
# What etcd says instead, when its volume was emptied after the gate had run.
_NOT_IN_INITIAL_CLUSTER = "couldn't find local name"


async def observe(resource: Resource, cluster: Cluster) -> Facts:
    stateful_set = next((item for item in cluster.related(STATEFUL_SET) if _is_current(item, resource)), None)
    found = _by_ordinal(cluster.related(POD), pod_name(resource, 0))
    pods = {ordinal: _pod(pod, stateful_set) for ordinal, pod in found.items()}
    volumes = {
        ordinal: Volume(Record.read(claim), Storage.from_claim(claim), is_being_deleted(claim), claim)
        for ordinal, claim in (await _claims(resource, cluster)).items()
    }
    # Waiting for a member that is on its way out would only delay the repair of its StatefulSet.
    running = [
        at for at, pod in pods.items() if pod.runs_etcd and not (pod.is_being_deleted or pod.is_left_over)
    ]
    replies = await asyncio.gather(*(_ask(resource, cluster, ordinal, found[ordinal]) for ordinal in running))
    by_ordinal = dict(zip(running, replies, strict=True))
    return Facts(
        volumes=volumes,
        pods=pods,
        answers={ordinal: reply for ordinal, reply in by_ordinal.items() if isinstance(reply, Answer)},
        silences={ordinal: reply for ordinal, reply in by_ordinal.items() if isinstance(reply, str)},
        workload=_workload(stateful_set) if stateful_set else None,
    )


def _is_current(stateful_set: Manifest, resource: Resource) -> bool:
    """As opposed to one that a deleted resource of this name left to the garbage collector."""
    owners = stateful_set["metadata"].get("ownerReferences", ())
    is_ours = all(owner["uid"] == resource.uid for owner in owners if owner.get("controller"))
    return is_ours and stateful_set["metadata"]["name"] == resource.name


def _by_ordinal(objects: list[Manifest], first_name: str) -> dict[int, Manifest]:
    pattern = re.compile(re.escape(first_name.removesuffix("0")) + r"(0|[1-9]\d*)")
    found = {
        int(match[1]): item for item in objects if (match := pattern.fullmatch(item["metadata"]["name"]))
    }
    return dict(sorted(found.items()))


async def _claims(resource: Resource, cluster: Cluster) -> dict[int, Manifest]:
    """A claim without our labels is not in the cache, but a pod would mount it all the same."""
    claims = _by_ordinal(cluster.related(CLAIM), claim_name(resource, 0))
    recorded = [record.size for record in map(Record.read, claims.values()) if record and record.size]
    for ordinal in range(max(recorded, default=resource.spec["size"])):
        if ordinal not in claims and (claim := await cluster.get(CLAIM, claim_name(resource, ordinal))):
            claims[ordinal] = claim
    return dict(sorted(claims.items()))


async def _ask(resource: Resource, cluster: Cluster, ordinal: int, pod: Manifest) -> Answer | str:
    from reconciler.etcd import gateway  # it imports aiohttp, which offline commands must not load

    try:
        answer = await gateway.ask(cluster, pod)
    except Unreachable as error:
        return str(error)
    # A pod's address can pass to another pod before the cache knows.
    urls = [member.peer_url for member in answer.members or () if member.id == answer.member_id]
    return answer if urls in ([], [peer_url(resource, ordinal)]) else "another member answered at its address"


def _workload(stateful_set: Manifest) -> Workload:
    templates = dig(stateful_set, "spec", "volumeClaimTemplates", default=[{}])
    return Workload(dig(stateful_set, "spec", "replicas", default=0), Storage.from_claim(templates[0]))


def _container(pod: Manifest, statuses: str, name: str) -> Manifest:
    return next((item for item in dig(pod, "status", statuses, default=[]) if item["name"] == name), {})


def _pod(pod: Manifest, stateful_set: Manifest | None) -> Pod:
    gate, etcd = (
        _container(pod, "initContainerStatuses", "gate"),
        _container(pod, "containerStatuses", "etcd"),
    )
    gate_exit = dig(
        gate, "state", "terminated", "exitCode", default=dig(gate, "lastState", "terminated", "exitCode")
    )
    last_words = dig(etcd, "state", "terminated", "message") or dig(
        etcd, "lastState", "terminated", "message", default=""
    )
    labels = pod["metadata"]["labels"]
    is_revision_known = dig(stateful_set, "status", "observedGeneration", default=-1) == dig(
        stateful_set, "metadata", "generation"
    )
    return Pod(
        version=labels.get("app.kubernetes.io/version", ""),
        is_ready=condition(pod, "Ready").get("status") == "True" and not is_being_deleted(pod),
        runs_etcd="running" in etcd.get("state", {}),
        found_no_data=gate_exit == _NO_DATA_AND_NO_PERMIT
        or (not etcd.get("started") and _NOT_IN_INITIAL_CLUSTER in last_words),
        is_outdated=is_revision_known
        and labels.get("controller-revision-hash") != dig(stateful_set, "status", "updateRevision"),
        is_being_deleted=is_being_deleted(pod),
        is_left_over=any(
            owner["uid"] != dig(stateful_set, "metadata", "uid")
            for owner in pod["metadata"].get("ownerReferences", ())
            if owner.get("controller")
        ),
        trouble=_trouble(pod, gate, etcd),
        manifest=pod,
    )


def _trouble(pod: Manifest, gate: Manifest, etcd: Manifest) -> str:
    if is_being_deleted(pod):
        return "is stopping"
    if (scheduled := condition(pod, "PodScheduled")).get("status") == "False":
        return f"cannot be scheduled ({scheduled.get('message', '').partition(' preemption:')[0]})"
    for container in (gate, etcd):
        reason = dig(container, "state", "waiting", "reason", default="")
        if "Image" in reason:
            return f"cannot pull {container['image']}"
        if reason == "CrashLoopBackOff" or dig(container, "state", "terminated", "exitCode"):
            return "keeps failing: see its log"
        if reason.endswith("Error"):
            return f"cannot start ({reason})"
    return "is starting"
