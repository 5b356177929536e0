"""The situations in which the driver will not go on without a person, and what it tells them."""

from collections.abc import Iterator

from reconciler.etcd import versions
from reconciler.etcd.disasters import lost_quorum
from reconciler.etcd.losses import deviants, is_quorum_lost, losses
from reconciler.etcd.names import claim_name, pod_name
from reconciler.etcd.records import Stage
from reconciler.etcd.steps import space
from reconciler.etcd.steps.joining import missing
from reconciler.etcd.storage import Storage
from reconciler.etcd.survey import Phase, Survey

# Reason and message.
Stall = tuple[str, str]
_START_OVER = "To start empty, delete the resource and its claims, then create it again"


def stalls(found: Survey, *, has_step: bool) -> Iterator[Stall]:
    """The gravest first."""
    if found.phase is Phase.UNSURE:
        yield "UnknownVolumes", f"no member may start empty, because {found.doubt}. {_START_OVER}"
    if found.phase in (Phase.FORMED, Phase.BOOTSTRAPPING):
        yield from _doomed_claims(found)
        yield from _lost_data(found)
        yield from _obstacles_to_joining(found)
    if not has_step:
        yield from _alarms(found)
        yield from _halted_rollout(found)
    if found.phase not in (Phase.UNSURE, Phase.CLEARING):
        yield from _refused_changes(found)
        yield from _refused_storage(found)


def _doomed_claims(found: Survey) -> Iterator[Stall]:
    """Otherwise their members are replaced, one at a time, while they still run."""
    volumes = found.facts.volumes
    doomed = [at for at in sorted(found.voters & volumes.keys()) if volumes[at].is_being_deleted]
    if doomed and (
        found.leader is None or len(found.voters) == 1 == len(range(found.size)) or not found.size
    ):
        names = ", ".join(claim_name(found.resource, at) for at in doomed)
        remedy = (
            "Raise spec.size, so that it is copied" if found.leader is not None else "Take a snapshot now"
        )
        yield (
            "ClaimDeleted",
            f"{names}: the claim was deleted, and its data goes when its pod stops. {remedy}",
        )


def _lost_data(found: Survey) -> Iterator[Stall]:
    if found.voters and is_quorum_lost(found):
        yield "DataLost", lost_quorum.advice(found)
    elif found.leader is None and not found.is_hibernating and not (found.voters and found.facts.volumes):
        yield "DataLost", f"the cluster has run, but its claims or their records are gone. {_START_OVER}"


def _obstacles_to_joining(found: Survey) -> Iterator[Stall]:
    if strangers := found.membership.strangers:
        sentences = ", ".join(f"remove {member.peer_url}" for member in strangers)
        yield "MembershipChanged", f"etcd's members were changed from outside: {sentences}"
    for at in missing(found) if found.leader is not None else ():
        volume, pod = found.facts.volumes.get(at), found.facts.pods.get(at)
        holds_data = pod and (pod.runs_etcd or pod.has_failed) and not (pod.found_no_data or pod.is_going)
        if volume and not (volume.record or volume.is_being_deleted) and (volume.is_foreign or holds_data):
            name = claim_name(found.resource, at)
            yield (
                "UnknownVolumes",
                f"the claim {name} has no record, and may hold data: delete it and its pod",
            )


def _alarms(found: Survey) -> Iterator[Stall]:
    if not found.are_voters_healthy or deviants(found):
        return
    if "CORRUPT" in found.alarms:
        yield (
            "Alarm",
            "etcd has raised CORRUPT, and no quorum of members agrees on the keys: restore a backup",
        )
    elif "NOSPACE" in found.alarms:
        used = f"{space.largest_file(found):,} of {space.quota(found):,} bytes"
        remedy = (
            "Delete keys, or raise --quota-backend-bytes in etcdOptions, and volumeSizeRequest to twice that"
        )
        yield "Alarm", f"etcd refuses writes (NOSPACE): {used} are taken, even after compacting. {remedy}"


def _halted_rollout(found: Survey) -> Iterator[Stall]:
    pods, lost = found.facts.pods, losses(found)
    if not found.has_outdated_pods:
        return
    for at in sorted(found.voters & pods.keys() - lost.keys()):
        is_stuck = pods[at].has_failed or pods[at].trouble.startswith("cannot be scheduled")
        if is_stuck and not (pods[at].is_outdated or pods[at].found_no_data):
            trouble = f"{pod_name(found.resource, at)} {pods[at].trouble}"
            yield "RolloutHalted", f"{trouble}. No other member is restarted: correct or revert the spec"


def _refusal(found: Survey, text: str) -> Stall:
    way_out = "" if found.phase is Phase.FORMED else f". It holds no data yet. {_START_OVER}"
    return "ChangeRefused", text + way_out


def _refused_changes(found: Survey) -> Iterator[Stall]:
    wanted = versions.wanted_version(found.resource)
    if why := versions.why_refused(wanted, found.running_versions, found.spec["etcdOptions"]):
        yield _refusal(found, f"spec.version: {why}")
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
