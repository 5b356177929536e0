"""The order of the steps: protect the data, repair, change the members, restart them, and tidy up.

Each module proposes steps, and the first that `safety` allows is taken.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from reconciler.etcd import safety, versions
from reconciler.etcd.actions.objects import Step
from reconciler.etcd.disasters import recovery, restoring, tasks
from reconciler.etcd.names import pod_name
from reconciler.etcd.state.cluster import Phase, Survey
from reconciler.etcd.steps import auth, bootstrap, divergence, joining, leaving, restarts, space, volumes
from reconciler.etcd.tls import upkeep
from reconciler.manifests.objects import Manifest


@dataclass(frozen=True)
class Plan:
    step: Step | None
    # Why the steps before it are not safe.
    refusals: Sequence[str] = ()


def next_step(found: Survey, desired: Sequence[Manifest]) -> Plan:
    refusals: list[str] = []
    for step in filter(None, _proposals(found, desired)):
        rulings = {(risk, at): safety.judge(found, risk, at) for risk, at in safety.risks_of(found, step)}
        refused = [
            f"it is not safe to {risk.value} {pod_name(found.resource, at)}, as {ruling.reason}"
            for (risk, at), ruling in rulings.items()
            if not ruling.is_safe
        ]
        if not refused:
            copies = sorted({at for ruling in rulings.values() for at in ruling.copies})
            return Plan(_with_preconditions(found, step, copies), refusals)
        refusals += refused[:1]
    return Plan(None, refusals)


def _with_preconditions(found: Survey, step: Step, copies: Sequence[int]) -> Step:
    name = found.resource.name
    needed = [f"ConfigMap/{name}-bootstrap", f"StatefulSet/{name}", f"Service/{name}"]
    # The budget keeps a drain from taking a second member meanwhile.
    needed += [f"PodDisruptionBudget/{name}"] * step.stops_a_healthy_member
    return replace(step, needed_objects=needed, copies={at: found.facts.volumes[at] for at in copies})


def _proposals(found: Survey, desired: Sequence[Manifest]) -> Iterator[Step | None]:
    if found.phase in (Phase.CLEARING, Phase.UNSURE, Phase.COPIED):
        return
    if found.phase is Phase.RECOVERING:
        yield upkeep.next_step(found, desired)
        yield from recovery.steps(found, desired)
    elif found.phase is Phase.RESERVING:
        yield from _to_found_a_cluster(found, desired) if found.size else ()
    else:
        yield volumes.keep_records(found) if found.phase is Phase.FORMED else bootstrap.withdraw(found)
        yield from divergence.hold_back(found)
        yield volumes.set_owners(found)
        yield upkeep.next_step(found, desired)
        yield from () if found.is_hibernating else _while_awake(found, desired)
    yield from tasks.delete_jobs(found)
    # Last, because a storage class that cannot grow refuses it for ever.
    yield volumes.grow_claim(found)


def _to_found_a_cluster(found: Survey, desired: Sequence[Manifest]) -> Iterator[Step | None]:
    yield from bootstrap.discard_unfit(found)
    yield upkeep.next_step(found, desired)
    is_refused = versions.why_flags_refused(
        versions.wanted_version(found.resource), found.spec["etcdOptions"]
    )
    start = restoring.start_of(found)
    if is_refused or not upkeep.is_equipped(found) or auth.awaited_password(found):
        return
    if start is restoring.Start.UNDECIDED or not bootstrap.are_claims_settled(found):
        return
    if step := bootstrap.reserve(found, desired):
        yield step
    else:
        yield bootstrap.permit(found) if start is restoring.Start.EMPTY else restoring.next_step(found)


def _while_awake(found: Survey, desired: Sequence[Manifest]) -> Iterator[Step | None]:
    if found.leader is None or found.membership.strangers or not found.size:
        yield from restarts.restart_sick(found)
        return
    yield from leaving.remove_lost(found)
    yield from leaving.discard_volumes(found)
    yield from restarts.restart_sick(found)
    yield auth.authenticate(found)
    yield space.conclude(found)
    yield space.disarm(found)
    yield from leaving.remove_unwanted(found)
    yield joining.join(found, desired)
    yield restarts.restart_healthy(found)
    yield space.defragment(found)
