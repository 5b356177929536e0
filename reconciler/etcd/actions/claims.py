"""Builds the steps that create claims and write their records."""

from collections.abc import Mapping, Sequence

from reconciler.etcd.actions.objects import CreateClaims, DiscardVolume, WriteRecords
from reconciler.etcd.names import claim_name, owner_name, pod_names
from reconciler.etcd.state.claims import Storage
from reconciler.etcd.state.cluster import ClusterState
from reconciler.etcd.state.pods import Pod
from reconciler.etcd.state.records import ClaimRecord, Stage
from reconciler.manifests.objects import Manifest, dig, without_nulls


def new_record(state: ClusterState, stage: Stage) -> ClaimRecord:
    return ClaimRecord(
        stage,
        origin=state.origin,
        is_tls=state.is_tls,
        owner=owner_name(state.resource),
        busybox=state.busybox_tag,
        was_joined=state.was_joined,
    )


def create_claims(
    state: ClusterState, desired: Sequence[Manifest], records: Mapping[int, ClaimRecord], purpose: str
) -> CreateClaims:
    """The driver creates claims itself, so that one made by the StatefulSet is known by having no record."""
    spec = next(item["spec"] for item in desired if item["kind"] == "StatefulSet")
    template = (spec.get("volumeClaimTemplates") or [{}])[0]
    body: Manifest = {"apiVersion": "v1", "kind": "ConfigMap"}
    if template:
        body |= {"kind": "PersistentVolumeClaim", "spec": template["spec"]}
        if (wanted := Storage.from_spec(state.spec)).is_larger_than(Storage.from_claim(template)):
            resources = template["spec"]["resources"] | {"requests": {"storage": wanted.request}}
            body["spec"] = template["spec"] | {"resources": resources}

    def metadata(ordinal: int) -> Manifest:
        annotations = without_nulls(records[ordinal].annotations())
        return {
            "name": claim_name(state.resource, ordinal),
            "labels": dig(template, "metadata", "labels", default={}) | spec["selector"]["matchLabels"],
            "annotations": dig(template, "metadata", "annotations", default={}) | annotations,
        }

    names = pod_names(state.resource, records)
    return CreateClaims(
        reason="VolumesReserved",
        message=f"created the claim{'s' * (len(records) > 1)} of {names} {purpose}",
        claims={at: body | {"metadata": metadata(at)} for at in records},
    )


def write_records(
    state: ClusterState, records: Mapping[int, ClaimRecord], reason: str, message: str
) -> WriteRecords:
    return WriteRecords(
        reason=reason,
        message=message,
        records={at: (state.facts.volumes[at], record) for at, record in records.items()},
        labels=state.resource.labels,
    )


def discard_volume(state: ClusterState, ordinal: int, why: str, pod: Pod | None = None) -> DiscardVolume:
    what = f"the claim {claim_name(state.resource, ordinal)}, {why}"
    return DiscardVolume(
        reason="VolumeDiscarded",
        message=f"deleted {what}",
        preview=f"delete {what}",
        ordinal=ordinal,
        volume=state.facts.volumes[ordinal],
        pod=pod,
    )
