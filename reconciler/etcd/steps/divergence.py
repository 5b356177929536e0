"""Records the members whose keys differ from the cluster's, and keeps out one with a log of its own.

Such a log comes from volumes that were copied at different times, and raft assumes that there is none. Once
the others' log is as long as the member's, it would rejoin with different keys, and nothing would notice.
"""

from collections.abc import Iterator
from dataclasses import replace

from reconciler.etcd.actions.claims import write_records
from reconciler.etcd.actions.objects import ReplacePod, Step
from reconciler.etcd.names import pod_name
from reconciler.etcd.state.cluster import ClusterState


def hold_back(state: ClusterState) -> Iterator[Step]:
    facts = state.facts
    for at in sorted(state.diverged):
        name, record, pod = pod_name(state.resource, at), state.records[at], facts.pods.get(at)
        if record.diverged is None:
            revisions = facts.metrics[at].revision, facts.confirmed_revision or 0
            message = f"{name} is at revision {revisions[0]}, ahead of the cluster at {revisions[1]}"
            step = write_records(state, {at: replace(record, diverged=revisions)}, "MemberDiverged", message)
            yield replace(step, needs_objects_applied=False)
        # Stopping the pod is pointless with the legacy gate, which would let it start again.
        elif (
            pod
            and pod.runs_etcd
            and not pod.is_going_away
            and facts.workload
            and facts.workload.has_reporting_gate
        ):
            yield ReplacePod(
                reason="MemberHeld", message=f"stopped {name}, and keeps its data", ordinal=at, pod=pod
            )


def note_members_behind(state: ClusterState) -> Iterator[Step]:
    if state.leader is None:
        return
    listed = {**state.listed, **state.old.listed}
    for at in sorted(state.records.keys() & state.listed.keys()):
        ahead, record = sorted(state.behind.get(at, ())), state.records[at]
        if (ids := frozenset(listed[other].id for other in ahead)) != record.behind:
            reason, others = "MemberBehind", ", ".join(map(state.name_of, ahead))
            message = f"{state.name_of(at)} has applied the log, and yet has a lower revision than {others}"
            if not ahead:
                reason, message = "RecordsUpdated", f"no member is ahead of {state.name_of(at)} any more"
            step = write_records(state, {at: replace(record, behind=ids)}, reason, message)
            yield replace(step, needs_objects_applied=False)
