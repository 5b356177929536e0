"""Changes of the spec that etcd or its volumes would not survive. The cluster keeps what it has."""

from collections.abc import Iterator

from reconciler.etcd import versions
from reconciler.etcd.diagnosis import START_OVER, Stall
from reconciler.etcd.join import progress
from reconciler.etcd.names import claim_name
from reconciler.etcd.state.claims import Storage
from reconciler.etcd.state.cluster import ClusterPhase, ClusterState
from reconciler.etcd.state.records import Stage
from reconciler.etcd.steps import bootstrap


def refused_changes(state: ClusterState) -> Iterator[Stall]:
    if state.phase in (ClusterPhase.UNSURE, ClusterPhase.CLEARING, ClusterPhase.COPIED):
        return
    yield from _refused_join(state)
    yield from _refused_versions(state)
    if state.has_cluster or not bootstrap.can_start_over(state):
        yield from _refused_tls_or_restart(state)
        yield from _refused_storage(state)


def _refusal(state: ClusterState, text: str) -> Stall:
    way_out = "" if state.has_cluster else f". It holds no data yet. {START_OVER}"
    return "ChangeRefused", text + way_out


def _refused_join(state: ClusterState) -> Iterator[Stall]:
    """Ready would invite the clients to a cluster that lacks their keys."""
    is_its_own = state.phase in (ClusterPhase.FORMED, ClusterPhase.BOOTSTRAPPING)
    if "join" in state.spec and is_its_own and not (state.was_joined or progress.in_status(state)):
        remedy = "remove spec.join to go on with that one, or create the resource with another metadata.name"
        yield "ChangeRefused", f"nothing is joined, as the claims hold a cluster of their own: {remedy}"


def _refused_versions(state: ClusterState) -> Iterator[Stall]:
    wanted = versions.wanted_version(state.resource)
    if why := versions.why_refused(wanted, state.running_versions, state.spec["etcdOptions"]):
        yield _refusal(state, f"spec.version: {why}")
    elif why := versions.why_flags_refused(wanted, state.spec["etcdOptions"]):
        yield "ChangeRefused", f"spec.etcdOptions: {why}"


def _refused_tls_or_restart(state: ClusterState) -> Iterator[Stall]:
    if state.is_tls != ("tls" in state.spec):
        remedy = f"{'set it back' if state.is_tls else 'remove it'}, or restore a backup into a new cluster"
        yield _refusal(state, f"spec.tls of an existing cluster cannot be turned on or off: {remedy}")
    volumes = state.facts.volumes
    if not any(volume.storage.is_ephemeral and volume.stage is Stage.STARTED for volume in volumes.values()):
        return
    if state.size == 0:
        yield _refusal(state, "spec.size of 0 would lose the data, which is ephemeral: set it back")
    elif state.size == len(state.voters) == 1 and state.has_outdated_pods:
        yield _refusal(state, "a restart would lose the data, which is ephemeral: revert, or raise spec.size")


def _refused_storage(state: ClusterState) -> Iterator[Stall]:
    wanted = Storage.from_spec(state.spec)
    actual = {at: state.facts.volumes[at].storage for at in state.records}
    mismatches = {at: wanted.mismatch(storage) for at, storage in actual.items()}
    for at, mismatch in mismatches.items():
        if mismatch:
            field, current = mismatch
            remedy = "remove it" if current is None else f"set it back to {current}"
            if len(set(mismatches.values())) > 1:
                remedy += f", and make the other claims like {claim_name(state.resource, at)}"
            yield _refusal(state, f"spec.storageSpec.{field} of an existing cluster cannot change: {remedy}")
        elif actual[at].is_larger_than(wanted):
            text = f"spec.storageSpec.volumeSizeRequest cannot shrink: set it back to {actual[at].request}"
            yield _refusal(state, text)
