"""What the templates see as `driver`."""

from dataclasses import asdict

from reconciler.driver import Resource
from reconciler.etcd.facts import Facts, peer_url, pod_name
from reconciler.etcd.storage import Storage
from reconciler.etcd.survey import Phase, survey
from reconciler.manifests.objects import Json


def values(resource: Resource, facts: Facts) -> dict[str, Json]:
    found = survey(resource, facts)
    is_blank = found.phase is Phase.RESERVING and not facts.volumes
    # The claim template cannot change. Before there are claims or pods, the StatefulSet can be made anew.
    storage = facts.workload.storage if facts.workload and not is_blank else Storage.from_spec(resource.spec)
    return {
        "replicas": found.replicas,
        "isBlank": is_blank,
        "quorum": found.quorum,
        "version": found.version,
        "storage": asdict(storage),
        "bootstrapToken": found.token if found.phase is Phase.BOOTSTRAPPING else None,
        "leftOverPods": [pod_name(resource, at) for at, pod in facts.pods.items() if pod.is_left_over],
        "members": [
            {
                "name": pod_name(resource, at),
                "peerURL": peer_url(resource, at),
                "mayStartEmpty": at in found.permits,
            }
            for at in range(found.size)
        ],
    }
