"""Chooses the next step, if there is one."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from reconciler.driver import Resource
from reconciler.etcd.actions import CreateClaims, ReplacePod, Step, WriteRecords
from reconciler.etcd.facts import Facts, claim_name, pod_name
from reconciler.etcd.records import Record, Stage
from reconciler.etcd.survey import Phase, Survey
from reconciler.manifests.objects import Manifest, dig


def next_step(resource: Resource, facts: Facts, found: Survey, desired: Sequence[Manifest]) -> Step | None:
    if found.phase is Phase.RESERVING:
        return _reserve(resource, facts, found, desired) or _permit(resource, facts)
    if found.phase is Phase.FORMED:
        return _record_starts(resource, facts, found) or _replace_stuck_pod(resource, facts)
    return _replace_stuck_pod(resource, facts) if found.phase is Phase.BOOTSTRAPPING else None


def _names(resource: Resource, ordinals: Iterable[int]) -> str:
    return ", ".join(pod_name(resource, ordinal) for ordinal in ordinals)


def _reserve(resource: Resource, facts: Facts, found: Survey, desired: Sequence[Manifest]) -> Step | None:
    """The driver makes the first claims itself, so any claim that the StatefulSet makes has no permit."""
    missing = [ordinal for ordinal in range(found.size) if ordinal not in facts.volumes]
    records = [volume.record for volume in facts.volumes.values() if volume.record]
    if not missing or any(record.stage is not Stage.RESERVED for record in records):
        return None
    spec = next(item["spec"] for item in desired if item["kind"] == "StatefulSet")
    template = spec["volumeClaimTemplates"][0]
    record = Record(Stage.RESERVED, found.size, found.token or resource.uid)
    metadata = {
        "labels": dig(template, "metadata", "labels", default={}) | spec["selector"]["matchLabels"],
        "annotations": dig(template, "metadata", "annotations", default={}) | record.annotations(),
    }
    kind = {"apiVersion": "v1", "kind": "PersistentVolumeClaim"}
    return CreateClaims(
        reason="VolumesReserved",
        message=f"created the claims of {_names(resource, missing)} for a new cluster",
        claims=tuple(
            kind | {"metadata": metadata | {"name": claim_name(resource, ordinal)}, "spec": template["spec"]}
            for ordinal in missing
        ),
    )


def _permit(resource: Resource, facts: Facts) -> Step:
    records = {
        ordinal: replace(volume.record, stage=Stage.PERMITTED)
        for ordinal, volume in facts.volumes.items()
        if volume.record and volume.record.stage is Stage.RESERVED
    }
    return WriteRecords(
        reason="BootstrapPermitted",
        message=f"{_names(resource, records)} may start once with an empty volume",
        records=tuple((facts.volumes[ordinal].claim, record) for ordinal, record in records.items()),
        labels=resource.labels,
    )


def _record_starts(resource: Resource, facts: Facts, found: Survey) -> Step | None:
    record = Record(Stage.STARTED, found.size or None, found.token, found.version, found.cluster_id)
    behind = [at for at, volume in facts.volumes.items() if at in found.started and volume.record != record]
    if not behind:
        return None
    return WriteRecords(
        reason="MembersStarted",
        message=f"{_names(resource, behind)} joined the cluster and may no longer start with an empty volume",
        needs_objects_applied=False,
        records=tuple((facts.volumes[ordinal].claim, record) for ordinal in behind),
        labels=resource.labels,
    )


def _replace_stuck_pod(resource: Resource, facts: Facts) -> Step | None:
    """It does not run etcd, so the cluster loses nothing, and a corrected spec reaches it."""
    for ordinal, pod in facts.pods.items():
        if pod.is_outdated and not (pod.runs_etcd or pod.is_ready or pod.is_being_deleted):
            message = (
                f"replaced {pod_name(resource, ordinal)}, which did not run and had an older pod template"
            )
            return ReplacePod(reason="PodReplaced", message=message, pod=pod.manifest)
    return None
