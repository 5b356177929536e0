"""The situations in which the driver will not go on without a person, and what it tells them."""

from collections.abc import Iterator

from reconciler.driver import Resource
from reconciler.etcd import report
from reconciler.etcd.facts import Facts, claim_name, peer_url, pod_name, wanted_version
from reconciler.etcd.records import Stage
from reconciler.etcd.storage import Storage
from reconciler.etcd.survey import Phase, Survey

# Reason and message.
Stall = tuple[str, str]
_START_OVER = "To start empty, delete the resource and its claims, then create it again"


def stalls(resource: Resource, facts: Facts, found: Survey) -> Iterator[Stall]:
    """The gravest first."""
    if found.phase is Phase.UNSURE:
        yield "UnknownVolumes", f"no member may start empty, because {found.doubt}. {_START_OVER}"
    if found.phase in (Phase.FORMED, Phase.BOOTSTRAPPING):
        yield from _doomed_claims(resource, facts)
        yield from _lost_data(resource, facts, found)
        yield from _foreign_membership(resource, found)
    if raised := report.alarms(found):
        yield "Alarm", f"etcd refuses writes until {', '.join(raised)} is dealt with: see etcdctl alarm list"
    if found.phase not in (Phase.UNSURE, Phase.CLEARING):
        yield from _refused_changes(resource, facts, found)


def _doomed_claims(resource: Resource, facts: Facts) -> Iterator[Stall]:
    if doomed := [
        claim_name(resource, at) for at, volume in facts.volumes.items() if volume.is_being_deleted
    ]:
        danger = "its data goes when its pod stops. Take a snapshot before any pod restarts"
        yield "ClaimDeleted", f"{', '.join(doomed)}: the claim was deleted, and {danger}"


def _lost_data(resource: Resource, facts: Facts, found: Survey) -> Iterator[Stall]:
    def is_lost(ordinal: int) -> bool:
        volume, pod = facts.volumes.get(ordinal), facts.pods.get(ordinal)
        may_start = volume and volume.record and volume.record.stage is not Stage.STARTED
        return bool(pod and pod.found_no_data and not may_start)

    lost = [pod_name(resource, ordinal) for ordinal in range(found.size) if is_lost(ordinal)]
    if not found.size or not facts.volumes:
        yield "DataLost", f"the cluster has run, but its claims or their records are gone. {_START_OVER}"
    elif lost:
        remedy = "Replace the member" if found.size - len(lost) >= found.quorum else "Quorum is lost"
        message = (
            f"{', '.join(lost)} will not start: the volume is empty, and a voter must not forget its votes"
        )
        yield "DataLost", f'{message}. {remedy}: see "Lost data" in docs/etcd.md'


def _foreign_membership(resource: Resource, found: Survey) -> Iterator[Stall]:
    if found.members is None or not found.size:
        return
    expected = {peer_url(resource, ordinal) for ordinal in range(found.size)}
    actual = {member.peer_url for member in found.members}
    if expected != actual:
        sentences = [f"add {url} again" for url in sorted(expected - actual)]
        sentences += [f"remove {url}" for url in sorted(actual - expected)]
        yield "MembershipChanged", f"etcd's members were changed from outside: {', '.join(sentences)}"


def _refused_changes(resource: Resource, facts: Facts, found: Survey) -> Iterator[Stall]:
    way_out = "" if found.phase is Phase.FORMED else f". It holds no data yet. {_START_OVER}"

    def refusal(field: str, current: object, where: str = "") -> Stall:
        remedy = "remove it" if current is None else f"set it back to {current}"
        return "ChangeRefused", f"spec.{field} of an existing cluster cannot change: {remedy}{where}{way_out}"

    if found.size and found.size != resource.spec["size"]:
        yield refusal("size", found.size)
    if found.version != wanted_version(resource):
        yield refusal("version", found.version)
    wanted = Storage.from_spec(resource.spec)
    mismatches = {
        at: wanted.mismatch(volume.storage) for at, volume in facts.volumes.items() if volume.record
    }
    for ordinal, mismatch in mismatches.items():
        if mismatch:
            is_odd = len(set(mismatches.values())) > 1
            where = f", and make the other claims like {claim_name(resource, ordinal)}" * is_odd
            yield refusal(f"storageSpec.{mismatch[0]}", mismatch[1], where)
