"""Records the intent to found a cluster, before any pod exists, and starts over if the spec is corrected."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from reconciler.etcd.actions.claims import create_claims, new_record, write_records
from reconciler.etcd.actions.objects import DiscardVolume, Step
from reconciler.etcd.disasters import restoring
from reconciler.etcd.names import claim_name, pod_names
from reconciler.etcd.state.claims import Storage
from reconciler.etcd.state.cluster import Survey
from reconciler.etcd.state.records import Stage
from reconciler.manifests.objects import Manifest


def reserve(found: Survey, desired: Sequence[Manifest]) -> Step | None:
    missing = sorted(found.voters - found.facts.volumes.keys())
    if not missing or any(record.stage is not Stage.RESERVED for record in found.records.values()):
        return None
    record = replace(
        new_record(found, Stage.RESERVED), size=len(found.voters), token=found.token or found.resource.uid
    )
    return create_claims(found, desired, dict.fromkeys(missing, record), "for a new cluster")


def permit(found: Survey) -> Step | None:
    records = {
        at: replace(record, stage=Stage.PERMITTED)
        for at, record in found.records.items()
        if record.stage is Stage.RESERVED
    }
    message = f"{pod_names(found.resource, records)} may start once with an empty volume"
    return write_records(found, records, "BootstrapPermitted", message) if records else None


def _is_unlike_the_spec(found: Survey, ordinal: int) -> bool:
    wanted, actual = Storage.from_spec(found.spec), found.facts.volumes[ordinal].storage
    is_tls_changed = found.records[ordinal].is_tls != ("tls" in found.spec)
    return bool(wanted.mismatch(actual)) or actual.is_larger_than(wanted) or is_tls_changed


def can_start_over(found: Survey) -> bool:
    """No member can have started, and no claim is bound to a volume that was there before."""
    return all(
        not volume.has_storage or (volume.stage is Stage.RESERVED and volume.began_empty)
        for volume in found.facts.volumes.values()
    )


def _unfit(found: Survey) -> dict[int, str]:
    """The claims that must be made anew, and why."""
    unfit = {at: "as the spec has changed" for at in found.records if _is_unlike_the_spec(found, at)}
    return (unfit if can_start_over(found) else {}) | restoring.misfilled(found)


def withdraw(found: Survey) -> Step | None:
    """Without permits the StatefulSet has no pods, and so does not make the claims again."""
    if not (can_start_over(found) and any(_is_unlike_the_spec(found, at) for at in found.records)):
        return None
    records = {at: replace(record, stage=Stage.RESERVED) for at, record in found.records.items()}
    return write_records(
        found, records, "BootstrapWithdrawn", "starting over, as no member has had a volume yet"
    )


def discard_unfit(found: Survey) -> Iterator[Step]:
    if found.facts.pods or (found.facts.workload and found.facts.workload.replicas):
        return
    for at, why in _unfit(found).items():
        if not (volume := found.facts.volumes[at]).is_being_deleted:
            message = (
                f"deleted the claim {claim_name(found.resource, at)}, on which no member has started, {why}"
            )
            yield DiscardVolume(
                reason="VolumeDiscarded", message=message, ordinal=at, volume=volume, pod=None
            )


def are_claims_settled(found: Survey) -> bool:
    return not _unfit(found) and not any(volume.is_being_deleted for volume in found.facts.volumes.values())
