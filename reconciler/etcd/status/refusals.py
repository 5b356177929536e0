"""Changes of the spec that etcd or its volumes would not survive. The cluster keeps what it has."""

from collections.abc import Iterator

from reconciler.etcd import versions
from reconciler.etcd.diagnosis import START_OVER, Stall
from reconciler.etcd.names import claim_name
from reconciler.etcd.state.claims import Storage
from reconciler.etcd.state.cluster import Phase, Survey
from reconciler.etcd.state.records import Stage
from reconciler.etcd.steps import bootstrap


def refused_changes(found: Survey) -> Iterator[Stall]:
    if found.phase in (Phase.UNSURE, Phase.CLEARING, Phase.COPIED):
        return
    yield from _refused_versions(found)
    if found.phase is Phase.FORMED or not bootstrap.can_start_over(found):
        yield from _refused_tls_or_restart(found)
        yield from _refused_storage(found)


def _refusal(found: Survey, text: str) -> Stall:
    way_out = "" if found.phase is Phase.FORMED else f". It holds no data yet. {START_OVER}"
    return "ChangeRefused", text + way_out


def _refused_versions(found: Survey) -> Iterator[Stall]:
    wanted = versions.wanted_version(found.resource)
    if why := versions.why_refused(wanted, found.running_versions, found.spec["etcdOptions"]):
        yield _refusal(found, f"spec.version: {why}")
    elif why := versions.why_flags_refused(wanted, found.spec["etcdOptions"]):
        yield "ChangeRefused", f"spec.etcdOptions: {why}"


def _refused_tls_or_restart(found: Survey) -> Iterator[Stall]:
    if found.is_tls != ("tls" in found.spec):
        remedy = f"{'set it back' if found.is_tls else 'remove it'}, or restore a backup into a new cluster"
        yield _refusal(found, f"spec.tls of an existing cluster cannot be turned on or off: {remedy}")
    volumes = found.facts.volumes
    if not any(volume.storage.is_ephemeral and volume.stage is Stage.STARTED for volume in volumes.values()):
        return
    if found.size == 0:
        yield _refusal(found, "spec.size of 0 would lose the data, which is ephemeral: set it back")
    elif found.size == len(found.voters) == 1 and found.has_outdated_pods:
        yield _refusal(found, "a restart would lose the data, which is ephemeral: revert, or raise spec.size")


def _refused_storage(found: Survey) -> Iterator[Stall]:
    wanted = Storage.from_spec(found.spec)
    actual = {at: found.facts.volumes[at].storage for at in found.records}
    mismatches = {at: wanted.mismatch(storage) for at, storage in actual.items()}
    for at, mismatch in mismatches.items():
        if mismatch:
            field, current = mismatch
            remedy = "remove it" if current is None else f"set it back to {current}"
            if len(set(mismatches.values())) > 1:
                remedy += f", and make the other claims like {claim_name(found.resource, at)}"
            yield _refusal(found, f"spec.storageSpec.{field} of an existing cluster cannot change: {remedy}")
        elif actual[at].is_larger_than(wanted):
            text = f"spec.storageSpec.volumeSizeRequest cannot shrink: set it back to {actual[at].request}"
            yield _refusal(found, text)
