"""Gathers the facts: objects from Kubernetes, and then each member's own answer."""

import asyncio
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from reconciler.driver import ApiError, Cluster, NotYet, Resource, Unreachable
from reconciler.etcd.client.endpoint import member_endpoint
from reconciler.etcd.disasters import archive
from reconciler.etcd.names import claim_name, ordinal_at, password_store_name, pod_name
from reconciler.etcd.state.archiver import Archiver, read_archiver
from reconciler.etcd.state.claims import Storage, read_volume
from reconciler.etcd.state.cluster import ClusterPhase, ClusterState
from reconciler.etcd.state.facts import Answer, Facts, Passwords, WarningEvent
from reconciler.etcd.state.jobs import read_runs
from reconciler.etcd.state.pod_failures import container_statuses, newest_warning, seconds_of
from reconciler.etcd.state.pods import read_pod
from reconciler.etcd.state.records import ClaimRecord
from reconciler.etcd.state.requested import RequestName
from reconciler.etcd.state.secrets import find_secret, own_secret, texts_in
from reconciler.etcd.state.tls_secrets import read_tls_secrets
from reconciler.etcd.state.users import read_user_secrets
from reconciler.etcd.state.workload import read_workload
from reconciler.manifests.kinds import CLAIM, CONFIG_MAP, POD, STATEFUL_SET
from reconciler.manifests.objects import Manifest, ObjectId, controller_of, dig, is_being_deleted
from reconciler.manifests.secrets import text_in

# Listing Events costs a request, so it is done only for an object that has waited this long.
_SECONDS_BEFORE_READING_EVENTS = 5


async def observe(resource: Resource, cluster: Cluster) -> Facts:
    if not (archiver := read_archiver(cluster) if archive.is_wanted(resource.spec) else None):
        return await _observe_members(resource, cluster)
    # At once, so that a frozen archiver and a frozen member do not add up.
    asking = asyncio.create_task(_ask_archiver(cluster, archiver))
    try:
        return replace(await _observe_members(resource, cluster), archiver=await asking)
    finally:
        asking.cancel()


async def _ask_archiver(cluster: Cluster, archiver: Archiver) -> Archiver:
    from reconciler.etcd.client.archiver import read_report

    return replace(archiver, report=await read_report(cluster, archiver.pod)) if archiver.pod else archiver


async def _observe_members(resource: Resource, cluster: Cluster) -> Facts:
    stateful_set = next((item for item in cluster.related(STATEFUL_SET) if _is_current(item, resource)), None)
    pods = _by_ordinal(cluster.related(POD), pod_name(resource, 0))
    workload = read_workload(stateful_set, pods.values()) if stateful_set else None
    current_revisions = workload.current_revisions if workload else frozenset()
    volumes = {at: read_volume(resource, claim) for at, claim in (await _claims(resource, cluster)).items()}
    has_tls = "tls" in resource.spec or any(item.record and item.record.is_tls for item in volumes.values())
    runs = read_runs(cluster)
    facts = Facts(
        volumes=volumes,
        pods={at: read_pod(pod, stateful_set, current_revisions) for at, pod in pods.items()},
        workload=workload,
        now=time.time(),
        tls=await read_tls_secrets(resource, cluster) if has_tls else None,
        passwords=await _passwords(resource, cluster),
        user_secrets=await read_user_secrets(resource, cluster),
        # Having no runs is safe: a task without one counts as not finished.
        runs=runs or (),
        are_runs_known=runs is not None,
    )
    facts = replace(facts, warnings=await _read_warnings(cluster, facts))
    # Terminating pods are not asked: waiting for their answer would delay the repair of the StatefulSet.
    running = [at for at, pod in facts.pods.items() if pod.runs_etcd and not pod.is_going_away]
    facts = await _ask_members(resource, cluster, facts, running) if running else facts
    facts = await _with_old_members(resource, cluster, facts)
    return await _with_caught_up_revisions(resource, cluster, facts) if facts.answers else facts


async def _with_caught_up_revisions(resource: Resource, cluster: Cluster, facts: Facts) -> Facts:
    from reconciler.etcd.client.queries import revision_after

    state = ClusterState(resource, facts)
    if state.leader is None:
        return facts
    answers = [*state.answers.values(), *state.old.answers.values()]
    revision, index = max(item.revision for item in answers), max(item.committed_index for item in answers)
    lower = [at for at, answer in state.answers.items() if answer.revision < revision]
    read = await asyncio.gather(
        *(
            revision_after(cluster, member_endpoint(resource, facts, at), state.answers[at], index)
            for at in lower
        )
    )
    return replace(
        facts, caught_up_revisions={at: item for at, item in zip(lower, read, strict=True) if item}
    )


async def _with_old_members(resource: Resource, cluster: Cluster, facts: Facts) -> Facts:
    state = ClusterState(resource, facts)
    if state.phase not in (ClusterPhase.CHECKING_JOIN, ClusterPhase.JOINING):
        return facts
    from reconciler.etcd.client.old_members import ask_all, with_peers_reached

    old = await ask_all(resource, cluster, facts, state.old_urls, is_checking=state.join is None)
    state = ClusterState(resource, replace(facts, old=old))
    if state.listed and not state.voters:
        old = tuple(await asyncio.gather(*(with_peers_reached(cluster, facts, seen) for seen in old)))
    return replace(facts, old=old)


def _is_current(stateful_set: Manifest, resource: Resource) -> bool:
    """False for a StatefulSet that a deleted resource of this name left to the garbage collector."""
    is_ours = dig(controller_of(stateful_set), "uid") in (None, resource.uid)
    return is_ours and stateful_set["metadata"]["name"] == resource.name


def _by_ordinal(objects: list[Manifest], first_name: str) -> dict[int, Manifest]:
    pattern = re.compile(re.escape(first_name.removesuffix("0")) + r"(0|[1-9]\d*)")
    by_ordinal = {
        int(match[1]): item for item in objects if (match := pattern.fullmatch(item["metadata"]["name"]))
    }
    return dict(sorted(by_ordinal.items()))


async def _claims(resource: Resource, cluster: Cluster) -> dict[int, Manifest]:
    """The members' claims, including unlabelled ones: the cache lacks those, but a pod would mount them."""
    claims = _by_ordinal(cluster.related(CONFIG_MAP) + cluster.related(CLAIM), claim_name(resource, 0))
    if Storage.from_spec(resource.spec).is_ephemeral:
        return claims
    recorded = (record.voting for record in map(ClaimRecord.read, claims.values()) if record)
    for ordinal in set(range(resource.spec["size"])).union(*recorded) - claims.keys():
        if claim := await cluster.get(CLAIM, claim_name(resource, ordinal)):
            claims[ordinal] = claim
    return dict(sorted(claims.items()))


async def _passwords(resource: Resource, cluster: Cluster) -> Passwords:
    name = dig(resource.spec, "auth", "rootSecret")
    source = await find_secret(cluster, name) if name else None
    store = own_secret(cluster, password_store_name(resource))
    # `echo` and editors add a final line break, which is not meant as part of the password.
    wanted = text_in(source, "password").rstrip("\r\n")
    return Passwords(wanted or None, text_in(store, "password") or None, texts_in(store, "tried"), store)


async def _ask_members(resource: Resource, cluster: Cluster, facts: Facts, running: list[int]) -> Facts:
    from reconciler.etcd.client import queries  # it imports aiohttp, which offline commands must not load
    from reconciler.etcd.client.gateway import NeedsVotersToken

    asked = await asyncio.gather(*(_ask(resource, cluster, facts, at) for at in running))
    replies = dict(zip(running, asked, strict=True))
    voter = next(
        (
            at
            for at, reply in replies.items()
            if isinstance(reply, Answer) and reply.members and reply.leader_id
        ),
        None,
    )
    for at, reply in replies.items():
        if isinstance(reply, NeedsVotersToken) and voter is not None:
            with suppress(Unreachable, NotYet):
                await queries.share_token(
                    cluster, member_endpoint(resource, facts, voter), member_endpoint(resource, facts, at)
                )
                replies[at] = await _ask(resource, cluster, facts, at)

    query_errors = {at: str(reply) for at, reply in replies.items() if not isinstance(reply, Answer)}
    # A frozen member should not slow a healthy cluster's pass. If none answers, metrics are all there is.
    seconds = 1 if len(query_errors) < len(replies) else 4
    measured = await asyncio.gather(
        *(queries.read_metrics(cluster, facts.pods[at].manifest, seconds) for at in query_errors)
    )
    metrics = {at: item for at, item in zip(query_errors, measured, strict=True) if item}
    answers = {at: reply for at, reply in replies.items() if isinstance(reply, Answer)}
    confirmed = None
    if voter is not None and any(item.revision > answers[voter].revision for item in metrics.values()):
        confirmed = await queries.confirmed_revision(cluster, member_endpoint(resource, facts, voter))
    facts = replace(
        facts, answers=answers, query_errors=query_errors, metrics=metrics, confirmed_revision=confirmed
    )
    has_users = facts.user_secrets or resource.status.get("users")
    return await _with_users(resource, cluster, facts) if has_users else facts


async def _with_users(resource: Resource, cluster: Cluster, facts: Facts) -> Facts:
    from reconciler.etcd.client.users import read_users

    if (leader := ClusterState(resource, facts).leader) is None:
        return facts
    is_auth_on = facts.answers[leader].is_auth_on
    # Without authentication, etcd checks no password.
    passwords = {name: item.password * is_auth_on for name, item in (facts.user_secrets or {}).items()}
    try:
        return replace(
            facts, users=await read_users(cluster, member_endpoint(resource, facts, leader), passwords)
        )
    except (Unreachable, NotYet) as error:
        return replace(facts, users_error=str(error))


async def _ask(
    resource: Resource, cluster: Cluster, facts: Facts, ordinal: int
) -> Answer | Unreachable | NotYet:
    from reconciler.etcd.client import queries

    endpoint = member_endpoint(resource, facts, ordinal)
    if facts.pods[ordinal].trust is not None and endpoint.client is None:
        return Unreachable("there is no certificate to ask it with")
    try:
        answer = await queries.ask(
            cluster, endpoint, for_certificate=bool(facts.tls and facts.tls.has_old_ca)
        )
    except (Unreachable, NotYet) as error:
        return error
    if resource.request and resource.request.name == RequestName.DEFRAGMENT:
        answer = await queries.with_defragment_seconds(cluster, endpoint, answer)
    # A pod's address can pass to another pod before the cache knows.
    urls = [member.peer_url for member in answer.members or () if member.id == answer.member_id]
    is_itself = all(ordinal_at(resource, url) == ordinal for url in urls)
    return answer if is_itself else Unreachable("another member answered at its address")


async def _read_warnings(cluster: Cluster, facts: Facts) -> dict[str, WarningEvent]:
    """The latest Warning Event of each object that is stuck, by its "Kind/name"."""
    waiting = list(_waiting(facts))
    warnings = await asyncio.gather(*(_latest_warning(cluster, seen) for seen in waiting))
    return {ObjectId.of(seen).short: item for seen, item in zip(waiting, warnings, strict=True) if item}


def _waiting(facts: Facts) -> Iterator[Manifest]:
    def has_waited(seen: Manifest) -> bool:
        age = facts.now - seconds_of(seen["metadata"].get("creationTimestamp"))
        return age > _SECONDS_BEFORE_READING_EVENTS and not is_being_deleted(seen)

    workload = facts.workload
    if workload and workload.is_observed and not facts.pods.keys() >= set(range(workload.replicas)):
        yield workload.manifest
    claims = [
        item.claim for item in facts.volumes.values() if not (item.is_bound or item.storage.is_ephemeral)
    ]
    jobs = [run.job for run in facts.runs if run.is_running and run.pod is None]
    pods = [*(pod.manifest for pod in facts.pods.values()), *(run.pod for run in facts.runs if run.pod)]
    yield from filter(has_waited, [*claims, *jobs, *filter(_is_being_set_up, pods)])


def _is_being_set_up(pod: Manifest) -> bool:
    """The pod has a node but no container yet, as when a volume does not mount."""
    has_container = any(status.get("containerID") for status in container_statuses(pod))
    return bool(dig(pod, "spec", "nodeName")) and not has_container


async def _latest_warning(cluster: Cluster, seen: Manifest) -> WarningEvent | None:
    try:
        warning = newest_warning(await cluster.events(seen))
    except ApiError as error:
        why = "the reconciler may not list events" if error.code == 403 else "its Events cannot be listed"
        return WarningEvent(f"see `kubectl describe {ObjectId.of(seen).short}`, as {why}", is_known=False)
    return WarningEvent(warning) if warning else None
