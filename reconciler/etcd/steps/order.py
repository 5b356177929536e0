"""The order of the steps: protect the data, repair, change the members, restart them, and tidy up.

Each module proposes steps, and the first that `safety` allows is taken.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from reconciler.etcd import safety, tls, versions
from reconciler.etcd.actions.commands import Promote, RemoveMember
from reconciler.etcd.actions.objects import ReplacePod, Step
from reconciler.etcd.disasters import recovery, restoring, tasks
from reconciler.etcd.state.cluster import ClusterPhase, ClusterState
from reconciler.etcd.state.pods import Pod
from reconciler.etcd.steps import (
    auth,
    bootstrap,
    divergence,
    joining,
    leaving,
    moving_in,
    restarts,
    space,
    users,
    volumes,
)
from reconciler.manifests.objects import Manifest


@dataclass(frozen=True)
class StepChoice:
    step: Step | None
    # Why the steps that were proposed before this one are not safe.
    refusals: Sequence[str] = ()


def next_step(state: ClusterState, desired: Sequence[Manifest]) -> StepChoice:
    refusals: list[str] = []
    for step in filter(None, _proposals(state, desired)):
        rulings = {(risk, at): safety.judge(state, risk, at) for risk, at in safety.risks_of(state, step)}
        refused = [
            f"it is not safe to {risk.value} {state.name_of(at)}, as {ruling.reason}"
            for (risk, at), ruling in rulings.items()
            if not ruling.is_safe
        ]
        if not refused:
            copies = sorted({at for ruling in rulings.values() for at in ruling.copies})
            return StepChoice(_with_preconditions(state, step, copies), refusals)
        refusals += refused[:1]
    return StepChoice(None, refusals)


def _with_preconditions(state: ClusterState, step: Step, copies: Sequence[int]) -> Step:
    name = state.resource.name
    needed = [f"ConfigMap/{name}-bootstrap", f"StatefulSet/{name}", f"Service/{name}"]
    # The PodDisruptionBudget keeps a drain from evicting a second member meanwhile.
    needed += [f"PodDisruptionBudget/{name}"] * step.stops_a_healthy_member
    # Or the old members could not reach a joiner.
    needed += [f"NetworkPolicy/{name}"] * bool(state.join and "networkPolicy" in state.spec)
    volumes = state.facts.volumes
    # A claim that has just been deleted goes with its pod, and the cache may not show that yet.
    if isinstance(step, ReplacePod) and step.ordinal in volumes and volumes[step.ordinal].claim:
        copies = [*copies, step.ordinal]
    if state.join and isinstance(step, RemoveMember | Promote | ReplacePod):
        old = [Pod("", manifest=state.old.endpoints[at].pod) for at in sorted(state.old.healthy)]
        step = replace(step, pods_relied_on=(*step.pods_relied_on, *old))
    return replace(step, needed_objects=needed, copies={at: volumes[at] for at in copies})


def _proposals(state: ClusterState, desired: Sequence[Manifest]) -> Iterator[Step | None]:
    if state.phase in (ClusterPhase.CLEARING, ClusterPhase.UNSURE, ClusterPhase.COPIED):
        return
    if state.phase is ClusterPhase.CHECKING_JOIN:
        yield from moving_in.begin(state, desired) if state.size else ()
        return
    if state.phase is ClusterPhase.JOINING:
        yield volumes.keep_records(state)
        yield from moving_in.keep_record(state, desired)
        yield from divergence.hold_back(state)
        yield from divergence.note_members_behind(state)
        yield volumes.set_owners(state)
        yield moving_in.renew_certificates(state, desired)
        yield from moving_in.member_steps(state, desired)
    elif state.phase is ClusterPhase.RECOVERING:
        yield tls.next_step(state, desired)
        yield from recovery.steps(state, desired)
    elif state.phase is ClusterPhase.RESERVING:
        yield from _bootstrap_steps(state, desired) if state.size else ()
    else:
        yield volumes.keep_records(state) if state.phase is ClusterPhase.FORMED else bootstrap.withdraw(state)
        yield from divergence.hold_back(state)
        yield from divergence.note_members_behind(state)
        yield volumes.set_owners(state)
        yield tls.next_step(state, desired)
        yield from () if state.is_hibernating else _member_steps(state, desired)
    yield from tasks.delete_jobs(state)
    # Late, so that a quota on Secrets cannot hold up a repair.
    yield from users.steps(state, desired)
    # Last, because a storage class without volume expansion refuses this for ever, blocking any later step.
    yield volumes.grow_claim(state)


def _bootstrap_steps(state: ClusterState, desired: Sequence[Manifest]) -> Iterator[Step | None]:
    yield from bootstrap.discard_unfit(state)
    yield tls.next_step(state, desired)
    is_refused = versions.why_flags_refused(
        versions.wanted_version(state.resource), state.spec["etcdOptions"]
    )
    start = restoring.start_mode(state)
    if is_refused or not tls.has_certificates(state) or auth.awaited_password(state):
        return
    if start is restoring.StartMode.UNDECIDED or not bootstrap.are_claims_settled(state):
        return
    if step := bootstrap.reserve(state, desired):
        yield step
    else:
        yield bootstrap.permit(state) if start is restoring.StartMode.EMPTY else restoring.next_step(state)


def _member_steps(state: ClusterState, desired: Sequence[Manifest]) -> Iterator[Step | None]:
    if state.leader is None or state.membership.foreign_members or not state.size:
        yield from restarts.restart_unhealthy(state)
        return
    yield from leaving.remove_lost(state)
    yield from leaving.discard_volumes(state)
    yield from restarts.restart_unhealthy(state)
    yield auth.authenticate(state)
    yield space.record_outcome(state)
    yield space.disarm(state)
    yield from leaving.remove_unwanted(state)
    yield joining.join(state, desired)
    yield restarts.restart_healthy(state)
    yield space.defragment(state)
