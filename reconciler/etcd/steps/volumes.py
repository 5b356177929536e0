"""Keeps the claims up to date: their records, their size and their owner."""

from dataclasses import replace

from reconciler.etcd.actions.claims import new_record, write_records
from reconciler.etcd.actions.objects import GrowClaim, SetOwners, Step
from reconciler.etcd.join import progress
from reconciler.etcd.names import claim_name, owner_name, pod_names
from reconciler.etcd.state.claims import Storage
from reconciler.etcd.state.cluster import ClusterPhase, ClusterState
from reconciler.etcd.state.records import ClaimRecord, Stage


def record_of_started(state: ClusterState, ordinal: int) -> ClaimRecord:
    record = state.records.get(ordinal) or replace(
        new_record(state, Stage.STARTED), token=state.token, join=state.join
    )
    pod, voters = state.facts.pods.get(ordinal), state.voters
    is_serving = pod and (pod.is_ready or ordinal in state.answers)
    version = pod.version if pod and is_serving else record.version or state.current_version
    record = replace(
        record, stage=Stage.STARTED, cluster_id=state.cluster_id, version=version, origin=state.origin
    )
    record = replace(record, template=pod.template) if pod and is_serving else record
    if state.leader is None:
        return record
    has_gaps = voters != frozenset(range(len(voters)))
    return replace(
        record,
        member_id=state.listed[ordinal].id,
        size=len(voters) or None,
        voters=voters if has_gaps else None,
    )


def keep_records(state: ClusterState) -> Step | None:
    wanted = {at: record_of_started(state, at) for at in sorted(state.started & state.facts.volumes.keys())}
    # The first release recorded no owner. A member list with our peer URLs proves that the data is ours.
    if state.listed or state.was_bootstrapped_here:
        owner = owner_name(state.resource)
        wanted = {at: replace(record, owner=owner) for at, record in {**state.records, **wanted}.items()}
    behind = {at: record for at, record in wanted.items() if record != state.records.get(at)}
    if not behind:
        return None
    if new := [at for at in behind if behind[at].stage is not state.stage(at)]:
        names = pod_names(state.resource, new)
        message = f"{names} joined the cluster and may no longer start with an empty volume"
        step = write_records(state, behind, "MembersStarted", message)
    else:
        step = write_records(state, behind, "RecordsUpdated", "noted the members and versions on the claims")
    return replace(step, needs_objects_applied=False, is_announced=bool(new))


def grow_claim(state: ClusterState) -> Step | None:
    wanted = Storage.from_spec(state.spec)
    for at, volume in state.facts.volumes.items():
        can_grow = (
            (volume.record or state.phase is ClusterPhase.RECOVERING)
            and volume.is_bound
            and not volume.is_being_deleted
        )
        if can_grow and wanted.is_larger_than(volume.storage):
            what = f"the claim {claim_name(state.resource, at)} to {wanted.request}"
            return GrowClaim(
                reason="ClaimGrown",
                message=f"grew {what}",
                preview=f"grow {what}",
                ordinal=at,
                volume=volume,
                request=wanted.request,
            )
    return None


def set_owners(state: ClusterState) -> Step | None:
    """Makes the resource own its claims and Secrets if they are to be deleted with it.

    The StatefulSet's retention policy is not used, because deleting the StatefulSet would delete the data.
    """
    resource, facts, storage = state.resource, state.facts, state.spec["storageSpec"]
    kept = [item.claim for item in facts.volumes.values() if item.record and not item.is_being_deleted]
    is_ephemeral = all(volume.storage.is_ephemeral for volume in facts.volumes.values())
    is_deleted_too = storage.get("whenDeleted") == "Delete" or is_ephemeral
    # Our members outlive a resource that is deleted during a join, as the old ones may need their votes.
    is_deleted_too &= progress.for_templates(state) is None
    kept += facts.tls.made_by_the_driver if facts.tls else []
    kept += [facts.passwords.store] if facts.passwords and facts.passwords.store else []
    kept += [item.own for item in (facts.user_secrets or {}).values() if item.own]
    owner = {key: resource.manifest[key] for key in ("apiVersion", "kind")}
    owner |= {"name": resource.name, "uid": resource.uid}
    changes = []
    for item in filter(None, kept):
        owners = item["metadata"].get("ownerReferences", [])
        others = [other for other in owners if other["kind"] != owner["kind"]]
        if (owner in owners) != is_deleted_too:
            changes.append((item, [*others, owner] if is_deleted_too else others))
    if not changes:
        return None
    message = f"the data is {'deleted' if is_deleted_too else 'kept'} when the resource is deleted"
    return SetOwners(
        reason="RetentionSet", message=message, owners=tuple(changes), needs_objects_applied=False
    )
