"""Records a bootstrap on the claims before any pod exists, and starts over if the spec is corrected."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from reconciler.etcd.actions.claims import create_claims, discard_volume, new_record, write_records
from reconciler.etcd.actions.objects import Step
from reconciler.etcd.disasters import restoring
from reconciler.etcd.names import pod_names
from reconciler.etcd.state.claims import Storage
from reconciler.etcd.state.cluster import ClusterState
from reconciler.etcd.state.records import Stage
from reconciler.manifests.objects import Manifest


def reserve(state: ClusterState, desired: Sequence[Manifest]) -> Step | None:
    missing = sorted(state.voters - state.facts.volumes.keys())
    if not missing or any(record.stage is not Stage.RESERVED for record in state.records.values()):
        return None
    record = replace(
        new_record(state, Stage.RESERVED), size=len(state.voters), token=state.token or state.resource.uid
    )
    return create_claims(state, desired, dict.fromkeys(missing, record), "for a new cluster")


def permit(state: ClusterState) -> Step | None:
    origin = state.origin or next((volume.uid for volume in state.facts.volumes.values()), None)
    records = {
        at: replace(record, stage=Stage.PERMITTED, origin=origin)
        for at, record in state.records.items()
        if record.stage is Stage.RESERVED
    }
    message = f"{pod_names(state.resource, records)} may start once with an empty volume"
    return write_records(state, records, "BootstrapPermitted", message) if records else None


def _is_unlike_the_spec(state: ClusterState, ordinal: int) -> bool:
    wanted, actual = Storage.from_spec(state.spec), state.facts.volumes[ordinal].storage
    is_tls_changed = state.records[ordinal].is_tls != ("tls" in state.spec)
    return bool(wanted.mismatch(actual)) or actual.is_larger_than(wanted) or is_tls_changed


def can_start_over(state: ClusterState) -> bool:
    """No member can have started, and no claim is bound to a volume that was there before."""
    return all(
        not volume.has_storage or (volume.stage is Stage.RESERVED and volume.began_empty)
        for volume in state.facts.volumes.values()
    )


def _unfit(state: ClusterState) -> dict[int, str]:
    """The claims that must be made anew, and why."""
    unfit = {at: "as the spec has changed" for at in state.records if _is_unlike_the_spec(state, at)}
    return (unfit if can_start_over(state) else {}) | restoring.claims_with_unwanted_snapshot(state)


def withdraw(state: ClusterState) -> Step | None:
    """Takes the permits back, which scales the StatefulSet to zero so that it cannot recreate the claims."""
    if not (can_start_over(state) and any(_is_unlike_the_spec(state, at) for at in state.records)):
        return None
    records = {at: replace(record, stage=Stage.RESERVED, origin=None) for at, record in state.records.items()}
    return write_records(
        state, records, "BootstrapWithdrawn", "starting over, as no member has had a volume yet"
    )


def discard_unfit(state: ClusterState) -> Iterator[Step]:
    if state.facts.pods or (state.facts.workload and state.facts.workload.replicas):
        return
    for at, why in _unfit(state).items():
        if not state.facts.volumes[at].is_being_deleted:
            yield discard_volume(state, at, f"on which no member has started, {why}")


def are_claims_settled(state: ClusterState) -> bool:
    return not _unfit(state) and not any(volume.is_being_deleted for volume in state.facts.volumes.values())
