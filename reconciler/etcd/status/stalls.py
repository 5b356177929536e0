"""The situations in which the driver will not go on without a person, and what it tells them."""

from collections.abc import Iterator

from reconciler.etcd import diagnosis
from reconciler.etcd.diagnosis import START_OVER, Stall
from reconciler.etcd.disasters import requests
from reconciler.etcd.names import claim_name, pod_name
from reconciler.etcd.state.cluster import Phase, Survey
from reconciler.etcd.state.data_loss import deviants, evidence, is_quorum_lost, losses, stranded
from reconciler.etcd.state.evidence import Empty, Unknown
from reconciler.etcd.state.records import FAILED
from reconciler.etcd.status.refusals import refused_changes
from reconciler.etcd.steps import space
from reconciler.etcd.steps.joining import missing
from reconciler.etcd.values import LOG_BYTES, options, quota

_TAKING_OVER = 'see "Copied and retained volumes" in docs/etcd-disasters.md'


def stalls(found: Survey, *, has_step: bool) -> Iterator[Stall]:
    """The gravest first."""
    yield from _whose_data(found)
    if found.phase in (Phase.FORMED, Phase.BOOTSTRAPPING):
        yield from _diverged_members(found)
        yield from _doomed_claims(found)
        yield from _lost_data(found)
        yield from _obstacles_to_joining(found)
    if not has_step:
        yield from _alarms(found)
        yield from _halted_rollout(found)
        yield from _unusable_volumes(found)
    yield from refused_changes(found)


def _take_back_or_start_over(found: Survey) -> str:
    if not requests.candidates(found):
        return START_OVER
    return f"{requests.how_to_ask(found, 'make a cluster of their data')}: {_TAKING_OVER}. {START_OVER}"


def _whose_data(found: Survey) -> Iterator[Stall]:
    if found.phase is Phase.UNSURE:
        remedy = _take_back_or_start_over(found)
        yield "UnknownVolumes", f"no member may start empty, because {found.doubt}. {remedy}"
    owner = found.owner if found.phase is Phase.COPIED else None
    if found.phase is Phase.FORMED and is_quorum_lost(found):
        owner = next((data.owner for data in stranded(found).values() if data.owner), None)
    if owner:
        why = f"the volumes are those of {owner}, whose members they would call"
        yield "CopiedVolumes", f"no member starts, as {why}. {_take_back_or_start_over(found)}"


def _diverged_members(found: Survey) -> Iterator[Stall]:
    for at in sorted(found.diverged):
        if (revisions := found.records[at].diverged) and not found.facts.volumes[at].is_being_deleted:
            name, claim = pod_name(found.resource, at), claim_name(found.resource, at)
            keep_its = requests.how_to_ask(found, f"keep the data of {name} and give up theirs")
            yield (
                "MembersDiverged",
                f"{name} was at revision {revisions[0]} when the others went on from {revisions[1]}, as "
                "happens when volumes are copied at different times. It is kept out. "
                f"To keep the others' data, delete the claim {claim}. {keep_its}",
            )


def _unusable_volumes(found: Survey) -> Iterator[Stall]:
    """Those of voters that are neither lost nor able to start."""
    if found.phase is not Phase.FORMED:
        return
    lost, elsewhere = losses(found), stranded(found)
    for at in sorted(found.voters & found.facts.pods.keys() - lost.keys() - found.permits):
        holds, pod = evidence(found, at), found.facts.pods[at]
        if at in elsewhere:
            data = elsewhere[at]
            why = (
                "its data is in before-recovery/"
                if data.is_set_aside
                else f"its data is that of {data.owner or data.cluster_id}"
            )
        elif pod.released_gate_refuses and not isinstance(holds, Empty):
            why = "its volume is empty or unreadable, which this version of the pack cannot tell apart"
        elif isinstance(holds, Unknown) and pod.is_kept_out and not pod.has_lost_its_log:
            why = holds.why
        else:
            continue
        if not pod.is_going:
            remedy = f"Mend that, or delete the claim {claim_name(found.resource, at)} to give its data up"
            yield "UnknownVolumes", f"{pod_name(found.resource, at)} does not start: {why}. {remedy}"


def _failed_defragmentation(found: Survey) -> Iterator[Stall]:
    if (at := space.failed_member(found)) is None:
        return
    failure = found.facts.volumes[at].defragmentation.failure
    needed = -(-(2 * space.largest_file(found) + LOG_BYTES) // (1 << 20))
    yield (
        "DefragmentationFailed",
        f"no member is defragmented any more, as that failed on {pod_name(found.resource, at)}: {failure}. "
        f"Raise spec.storageSpec.volumeSizeRequest to {needed}Mi or more. If room was not the cause, "
        f"remove the annotation {FAILED} from {claim_name(found.resource, at)}",
    )


def _doomed_claims(found: Survey) -> Iterator[Stall]:
    """Otherwise their members are replaced, one at a time, while they still run."""
    volumes = found.facts.volumes
    doomed = [at for at in sorted(found.voters & volumes.keys()) if volumes[at].is_being_deleted]
    if doomed and (
        found.leader is None or len(found.voters) == 1 == len(range(found.size)) or not found.size
    ):
        names = ", ".join(claim_name(found.resource, at) for at in doomed)
        remedy = "Raise spec.size, so that it is copied"
        if found.leader is None:
            remedy = "Take a snapshot now, or delete the pod to give the data up"
        yield (
            "ClaimDeleted",
            f"{names}: the claim was deleted, and its data goes when its pod stops. {remedy}",
        )


def _lost_data(found: Survey) -> Iterator[Stall]:
    if found.voters and is_quorum_lost(found):
        yield "DataLost", requests.advice(found)
    elif found.leader is None and not found.is_hibernating and not (found.voters and found.facts.volumes):
        remedy = _take_back_or_start_over(found)
        yield "DataLost", f"the cluster has run, but its claims or their records are gone. {remedy}"


def _obstacles_to_joining(found: Survey) -> Iterator[Stall]:
    if strangers := found.membership.strangers:
        sentences = ", ".join(f"remove {member.peer_url}" for member in strangers)
        yield "MembershipChanged", f"etcd's members were changed from outside: {sentences}"
    for at in missing(found) if found.leader is not None else ():
        volume, pod = found.facts.volumes.get(at), found.facts.pods.get(at)
        holds_data = (
            pod
            and (pod.runs_etcd or pod.has_failed)
            and not (pod.is_going or pod.has_lost_its_log or isinstance(evidence(found, at), Empty))
        )
        if volume and not (volume.record or volume.is_being_deleted) and (volume.is_foreign or holds_data):
            name = claim_name(found.resource, at)
            yield (
                "UnknownVolumes",
                f"the claim {name} has no record, and may hold data: delete it and its pod",
            )


def _alarms(found: Survey) -> Iterator[Stall]:
    if not found.are_voters_healthy or deviants(found):
        return
    yield from _failed_defragmentation(found)
    if "CORRUPT" in found.alarms:
        yield (
            "Alarm",
            "etcd has raised CORRUPT, and no quorum of members agrees on the keys: restore a backup",
        )
    elif "NOSPACE" in found.alarms:
        used = f"{space.largest_file(found):,} of {quota(options(found)):,} bytes"
        remedy = (
            "Delete keys, or raise --quota-backend-bytes in etcdOptions, and volumeSizeRequest to twice that"
        )
        yield "Alarm", f"etcd refuses writes (NOSPACE): {used} are taken, even after compacting. {remedy}"


def _halted_rollout(found: Survey) -> Iterator[Stall]:
    stuck = [at for at in sorted(found.voters - losses(found).keys()) if _has_not_come_back(found, at)]
    if stuck:
        troubles = "; ".join(
            f"{pod_name(found.resource, at)} {diagnosis.member_trouble(found, at)}" for at in stuck
        )
        yield "RolloutHalted", f"{troubles}. No other member is restarted: correct or revert the spec"


def _has_not_come_back(found: Survey, ordinal: int) -> bool:
    """With a pod template that it has not served with."""
    pod, record, workload = found.facts.pods.get(ordinal), found.records.get(ordinal), found.facts.workload
    served_with = record.template if record else None
    is_changed = bool(
        served_with
        and workload
        and workload.current_revisions
        and served_with not in workload.current_revisions
    )
    if not (found.has_outdated_pods or is_changed):
        return False
    if pod is None:
        return (refusal := diagnosis.pod_refusal(found)) is not None and refusal.is_known
    # Then the volume is the cause, and not the template.
    if pod.is_outdated or pod.has_lost_its_log or not isinstance(evidence(found, ordinal), Unknown):
        return False
    return pod.has_failed or pod.is_unschedulable
