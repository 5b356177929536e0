"""What the templates see as `driver`."""

from dataclasses import asdict

from reconciler.driver import Resource
from reconciler.etcd.facts import Facts, peer_url, pod_name
from reconciler.etcd.storage import Storage
from reconciler.etcd.survey import Phase, survey
from reconciler.manifests.objects import Json


def values(resource: Resource, facts: Facts) -> dict[str, Json]:
    found = survey(resource, facts)
    # The claim template cannot change, so it stays as it is while the StatefulSet exists.
    storage = facts.workload.storage if facts.workload else Storage.from_spec(resource.spec)
    return {
        "replicas": found.replicas,
        "quorum": found.quorum,
        "version": found.version,
        "storage": asdict(storage),
        "bootstrapToken": found.token if found.phase is Phase.BOOTSTRAPPING else None,
        "members": [
            {
                "name": pod_name(resource, at),
                "peerURL": peer_url(resource, at),
                "mayStartEmpty": at in found.permits,
            }
            for at in range(found.size)
        ],
    }
