"""Records the intent to found a cluster, before any pod exists."""

from collections.abc import Sequence
from dataclasses import replace

from reconciler.etcd.actions import Step
from reconciler.etcd.names import pod_names
from reconciler.etcd.records import Record, Stage
from reconciler.etcd.steps.volumes import create_claims, write_records
from reconciler.etcd.survey import Survey
from reconciler.manifests.objects import Manifest


def reserve(found: Survey, desired: Sequence[Manifest]) -> Step | None:
    missing = sorted(found.voters - found.facts.volumes.keys())
    if not missing or any(record.stage is not Stage.RESERVED for record in found.records.values()):
        return None
    record = Record(Stage.RESERVED, len(found.voters), found.token or found.resource.uid, is_tls=found.is_tls)
    return create_claims(found, desired, dict.fromkeys(missing, record), "for a new cluster")


def permit(found: Survey) -> Step | None:
    records = {
        at: replace(record, stage=Stage.PERMITTED)
        for at, record in found.records.items()
        if record.stage is Stage.RESERVED
    }
    message = f"{pod_names(found.resource, records)} may start once with an empty volume"
    return write_records(found, records, "BootstrapPermitted", message) if records else None
