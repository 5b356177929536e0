"""Gathers the facts: objects from Kubernetes, and then each member's own answer."""

import asyncio
import json
import re
import time
from dataclasses import replace
from itertools import dropwhile

from reconciler.driver import Cluster, NotYet, Resource, Unreachable
from reconciler.etcd.disasters.jobs import read_runs
from reconciler.etcd.doors import door_to
from reconciler.etcd.facts import Answer, Facts, Passwords, Volume, Workload
from reconciler.etcd.names import claim_name, ordinal_at, password_store_name, pod_name
from reconciler.etcd.pods import TRUST, VERSION_LABEL, is_observed, read_pod
from reconciler.etcd.records import PREFIX, Record, numbers
from reconciler.etcd.secrets import find_secret, own_secret, text_in
from reconciler.etcd.storage import Storage
from reconciler.etcd.tls.secrets import read_tls_secrets
from reconciler.manifests.kinds import CLAIM, CONFIG_MAP, POD, STATEFUL_SET
from reconciler.manifests.objects import Manifest, annotation, controller_of, dig, is_being_deleted


async def observe(resource: Resource, cluster: Cluster) -> Facts:
    stateful_set = next((item for item in cluster.related(STATEFUL_SET) if _is_current(item, resource)), None)
    pods = _by_ordinal(cluster.related(POD), pod_name(resource, 0))
    volumes = {at: _volume(resource, claim) for at, claim in (await _claims(resource, cluster)).items()}
    has_tls = "tls" in resource.spec or any(item.record and item.record.is_tls for item in volumes.values())
    facts = Facts(
        volumes=volumes,
        pods={at: read_pod(pod, stateful_set) for at, pod in pods.items()},
        workload=_workload(stateful_set) if stateful_set else None,
        now=time.time(),
        tls=await read_tls_secrets(resource, cluster) if has_tls else None,
        passwords=await _passwords(resource, cluster),
        runs=read_runs(cluster),
    )
    # Waiting for a member that is on its way out would only delay the repair of its StatefulSet.
    running = [at for at, pod in facts.pods.items() if pod.runs_etcd and not pod.is_going]
    replies = await asyncio.gather(*(_ask(resource, cluster, facts, at) for at in running))
    by_ordinal = dict(zip(running, replies, strict=True))
    silent = [ordinal for ordinal, reply in by_ordinal.items() if isinstance(reply, str)]
    has_losses = any(pod.found_no_data or pod.found_damage for pod in facts.pods.values())
    return replace(
        facts,
        revisions=await _revisions(cluster, facts, silent) if has_losses and silent else {},
        answers={ordinal: reply for ordinal, reply in by_ordinal.items() if isinstance(reply, Answer)},
        silences={ordinal: reply for ordinal, reply in by_ordinal.items() if isinstance(reply, str)},
    )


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


def _volume(resource: Resource, claim: Manifest) -> Volume:
    phase, metadata = dig(claim, "status", "phase"), claim["metadata"]
    owners = [owner["uid"] for owner in metadata.get("ownerReferences", ()) if owner["kind"] == "EtcdCluster"]
    at, revision = [*numbers(annotation(claim, PREFIX + "defragmented")), 0, 0][:2]
    return Volume(
        record=Record.read(claim),
        storage=Storage.from_claim(claim),
        # One that a deleted resource owned is about to be.
        is_being_deleted=is_being_deleted(claim) or any(uid != resource.uid for uid in owners),
        claim=claim,
        is_foreign=not resource.labels.items() <= metadata.get("labels", {}).items(),
        is_bound=phase == "Bound",
        is_gone=phase == "Lost",
        defragmented_at=at,
        defragmented_revision=revision,
    )


def _workload(stateful_set: Manifest) -> Workload:
    spec = stateful_set["spec"]
    return Workload(
        replicas=spec.get("replicas", 0),
        storage=Storage.from_claim((spec.get("volumeClaimTemplates") or [{}])[0]),
        version=dig(spec, "template", "metadata", "labels", VERSION_LABEL, default=""),
        trust=dig(spec, "template", "metadata", "annotations", TRUST),
        options=_options(spec),
        is_observed=is_observed(stateful_set),
    )


def _options(spec: Manifest) -> tuple[str, ...]:
    """They come last, and begin with this default."""
    containers = dig(spec, "template", "spec", "containers", default=[])
    flags: list[str] = next((item.get("args", []) for item in containers if item["name"] == "etcd"), [])
    options = dropwhile(lambda flag: not flag.startswith("--auto-compaction-mode"), flags)
    return tuple(flag.replace("$$", "$") for flag in options)


async def _passwords(resource: Resource, cluster: Cluster) -> Passwords:
    name = dig(resource.spec, "auth", "rootSecret")
    source = await find_secret(cluster, name) if name else None
    store = own_secret(cluster, password_store_name(resource))
    # `echo` and editors end a file with a line break, which nobody types at a prompt.
    wanted = text_in(source, "password").rstrip("\r\n")
    tried = tuple(json.loads(text_in(store, "tried") or "[]"))
    return Passwords(wanted or None, text_in(store, "password") or None, tried, store)


async def _ask(resource: Resource, cluster: Cluster, facts: Facts, ordinal: int) -> Answer | str:
    from reconciler.etcd import questions  # it imports aiohttp, which offline commands must not load

    door = door_to(resource, facts, ordinal)
    if facts.pods[ordinal].trust is not None and door.client is None:
        return "there is no certificate to ask it with"
    try:
        answer = await questions.ask(cluster, door, for_certificate=bool(facts.tls and facts.tls.has_old_ca))
    except (Unreachable, NotYet) as error:
        return str(error)
    # A pod's address can pass to another pod before the cache knows.
    urls = [member.peer_url for member in answer.members or () if member.id == answer.member_id]
    is_itself = all(ordinal_at(resource, url) == ordinal for url in urls)
    return answer if is_itself else "another member answered at its address"


async def _revisions(cluster: Cluster, facts: Facts, ordinals: list[int]) -> dict[int, int]:
    from reconciler.etcd import questions

    found = await asyncio.gather(*(questions.revision(cluster, facts.pods[at].manifest) for at in ordinals))
    return {at: revision for at, revision in zip(ordinals, found, strict=True) if revision}
