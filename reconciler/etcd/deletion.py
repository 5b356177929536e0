"""What goes with a deleted EtcdCluster, for previews."""

from collections.abc import Sequence

from reconciler.driver import Deletion
from reconciler.etcd.steps.volumes import create_claims
from reconciler.etcd.survey import Survey
from reconciler.manifests.objects import Manifest


def deleted_with(found: Survey, desired: Sequence[Manifest]) -> Deletion:
    storage = found.spec["storageSpec"]
    if storage.get("ephemeral"):
        return Deletion(warning="the data is ephemeral, and goes with the pods")
    if storage.get("whenDeleted") != "Delete":
        return Deletion()
    claims = create_claims(found, desired, found.records, "").claims.values()
    # The annotations are the driver's records, which only the cluster knows.
    return Deletion(
        [
            claim | {"metadata": {"name": claim["metadata"]["name"], "namespace": found.resource.namespace}}
            for claim in claims
        ]
    )
