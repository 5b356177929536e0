"""Gathers the facts: objects from Kubernetes, and then each member's own answer."""

import asyncio
import json
import re
import time
from contextlib import suppress
from dataclasses import replace

from reconciler.driver import Cluster, NotYet, Resource, Unreachable
from reconciler.etcd.claims import read_volume
from reconciler.etcd.complaints import read_complaints
from reconciler.etcd.disasters.jobs import read_runs
from reconciler.etcd.doors import door_to
from reconciler.etcd.facts import Answer, Facts, Passwords
from reconciler.etcd.names import claim_name, ordinal_at, password_store_name, pod_name
from reconciler.etcd.pods import read_pod
from reconciler.etcd.records import Record
from reconciler.etcd.secrets import find_secret, own_secret, text_in
from reconciler.etcd.storage import Storage
from reconciler.etcd.tls.secrets import read_tls_secrets
from reconciler.etcd.workload import read_workload
from reconciler.manifests.kinds import CLAIM, CONFIG_MAP, POD, STATEFUL_SET
from reconciler.manifests.objects import Manifest, controller_of, dig


async def observe(resource: Resource, cluster: Cluster) -> Facts:
    stateful_set = next((item for item in cluster.related(STATEFUL_SET) if _is_current(item, resource)), None)
    pods = _by_ordinal(cluster.related(POD), pod_name(resource, 0))
    workload = read_workload(stateful_set, pods.values()) if stateful_set else None
    current_revisions = workload.current_revisions if workload else frozenset()
    volumes = {at: read_volume(resource, claim) for at, claim in (await _claims(resource, cluster)).items()}
    has_tls = "tls" in resource.spec or any(item.record and item.record.is_tls for item in volumes.values())
    facts = Facts(
        volumes=volumes,
        pods={at: read_pod(pod, stateful_set, current_revisions) for at, pod in pods.items()},
        workload=workload,
        now=time.time(),
        tls=await read_tls_secrets(resource, cluster) if has_tls else None,
        passwords=await _passwords(resource, cluster),
        runs=read_runs(cluster),
    )
    facts = replace(facts, complaints=await read_complaints(cluster, facts))
    # Waiting for a member that is on its way out would only delay the repair of its StatefulSet.
    running = [at for at, pod in facts.pods.items() if pod.runs_etcd and not pod.is_going]
    return await _ask_members(resource, cluster, facts, running) if running else facts


def _is_current(stateful_set: Manifest, resource: Resource) -> bool:
    """As opposed to one that a deleted resource of this name left to the garbage collector."""
    is_ours = dig(controller_of(stateful_set), "uid") in (None, resource.uid)
    return is_ours and stateful_set["metadata"]["name"] == resource.name


def _by_ordinal(objects: list[Manifest], first_name: str) -> dict[int, Manifest]:
    pattern = re.compile(re.escape(first_name.removesuffix("0")) + r"(0|[1-9]\d*)")
    found = {
        int(match[1]): item for item in objects if (match := pattern.fullmatch(item["metadata"]["name"]))
    }
    return dict(sorted(found.items()))


async def _claims(resource: Resource, cluster: Cluster) -> dict[int, Manifest]:
    """A claim without our labels is not in the cache, but a pod would mount it all the same."""
    claims = _by_ordinal(cluster.related(CONFIG_MAP) + cluster.related(CLAIM), claim_name(resource, 0))
    if Storage.from_spec(resource.spec).is_ephemeral:
        return claims
    recorded = (record.voting for record in map(Record.read, claims.values()) if record)
    for ordinal in set(range(resource.spec["size"])).union(*recorded) - claims.keys():
        if claim := await cluster.get(CLAIM, claim_name(resource, ordinal)):
            claims[ordinal] = claim
    return dict(sorted(claims.items()))


async def _passwords(resource: Resource, cluster: Cluster) -> Passwords:
    name = dig(resource.spec, "auth", "rootSecret")
    source = await find_secret(cluster, name) if name else None
    store = own_secret(cluster, password_store_name(resource))
    # `echo` and editors end a file with a line break, which nobody types at a prompt.
    wanted = text_in(source, "password").rstrip("\r\n")
    tried = tuple(json.loads(text_in(store, "tried") or "[]"))
    return Passwords(wanted or None, text_in(store, "password") or None, tried, store)


async def _ask_members(resource: Resource, cluster: Cluster, facts: Facts, running: list[int]) -> Facts:
    from reconciler.etcd import questions  # it imports aiohttp, which offline commands must not load
    from reconciler.etcd.gateway import NeedsVotersToken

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
                await questions.lend_token(
                    cluster, door_to(resource, facts, voter), door_to(resource, facts, at)
                )
                replies[at] = await _ask(resource, cluster, facts, at)

    silences = {at: str(reply) for at, reply in replies.items() if not isinstance(reply, Answer)}
    measured = await asyncio.gather(*(questions.vitals(cluster, facts.pods[at].manifest) for at in silences))
    vitals = {at: item for at, item in zip(silences, measured, strict=True) if item}
    answers = {at: reply for at, reply in replies.items() if isinstance(reply, Answer)}
    confirmed = None
    if voter is not None and any(item.revision > answers[voter].revision for item in vitals.values()):
        confirmed = await questions.confirmed_revision(cluster, door_to(resource, facts, voter))
    return replace(facts, answers=answers, silences=silences, vitals=vitals, confirmed_revision=confirmed)


async def _ask(
    resource: Resource, cluster: Cluster, facts: Facts, ordinal: int
) -> Answer | Unreachable | NotYet:
    from reconciler.etcd import questions

    door = door_to(resource, facts, ordinal)
    if facts.pods[ordinal].trust is not None and door.client is None:
        return Unreachable("there is no certificate to ask it with")
    try:
        answer = await questions.ask(cluster, door, for_certificate=bool(facts.tls and facts.tls.has_old_ca))
    except (Unreachable, NotYet) as error:
        return error
    # A pod's address can pass to another pod before the cache knows.
    urls = [member.peer_url for member in answer.members or () if member.id == answer.member_id]
    is_itself = all(ordinal_at(resource, url) == ordinal for url in urls)
    return answer if is_itself else Unreachable("another member answered at its address")
