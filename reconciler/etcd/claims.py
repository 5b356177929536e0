"""Reads a member's claim."""

from reconciler.driver import Resource
from reconciler.etcd.defragmentation import Defragmentation
from reconciler.etcd.facts import Volume
from reconciler.etcd.records import EXAMINED, Record
from reconciler.etcd.storage import Storage
from reconciler.manifests.objects import Manifest, annotation, dig, is_being_deleted
from reconciler.manifests.quantity import parse_quantity


def read_volume(resource: Resource, claim: Manifest) -> Volume:
    phase, metadata, spec = dig(claim, "status", "phase"), claim["metadata"], claim.get("spec", {})
    owners = [owner["uid"] for owner in metadata.get("ownerReferences", ()) if owner["kind"] == "EtcdCluster"]
    has_source = bool(spec.get("dataSource") or spec.get("dataSourceRef") or spec.get("selector"))
    task, _, report = (annotation(claim, EXAMINED) or "").partition(" ")
    return Volume(
        record=Record.read(claim),
        storage=Storage.from_claim(claim),
        # One that a deleted resource owned is about to be.
        is_being_deleted=is_being_deleted(claim) or any(uid != resource.uid for uid in owners),
        claim=claim,
        is_foreign=not resource.labels.items() <= metadata.get("labels", {}).items(),
        is_bound=phase == "Bound",
        is_gone=phase == "Lost",
        # Provisioners name a new volume after its claim.
        began_empty=not has_source and spec.get("volumeName") in (None, f"pvc-{metadata.get('uid')}"),
        has_storage=has_source or "volumeName" in spec or not spec,
        capacity=int(parse_quantity(dig(claim, "status", "capacity", "storage")) or 0),
        reports={task: report} if task else {},
        defragmentation=Defragmentation.read(claim),
    )
