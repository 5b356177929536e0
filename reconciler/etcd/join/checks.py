"""Why no member may join the old cluster now, with the remedy."""

import re
from collections.abc import Iterator

from reconciler.etcd import versions
from reconciler.etcd.diagnosis import Stall
from reconciler.etcd.names import address_in, pod_at, pod_names
from reconciler.etcd.quota import FULL, quota
from reconciler.etcd.state.claims import Storage
from reconciler.etcd.state.cluster import ClusterPhase, ClusterState
from reconciler.etcd.state.facts import Handshake, OldEndpoint, TlsFault
from reconciler.etcd.state.old_members import printable
from reconciler.etcd.state.tls_secrets import published_name
from reconciler.manifests import marks, names
from reconciler.manifests.objects import dig

_POD_NAME_LABEL = "statefulset.kubernetes.io/pod-name"
_WRONG_PASSWORD = (
    "the old cluster has authentication on: give root's present password in spec.auth.rootSecret"
)


def first_failure(state: ClusterState) -> Stall | None:
    """Some checks are made only before the first change. The others are repeated before each learner."""
    is_first = state.phase is ClusterPhase.CHECKING_JOIN
    checks = [_endpoints] * is_first + [_health, _versions, _peer_urls, _room]
    checks += [_strays, _authentication, _peer_trust, _network_policy] * is_first
    return next((failure for check in checks for failure in check(state)), None)


def name_clash(state: ClusterState) -> str | None:
    """Why nothing may be applied: our objects would take the place of the old cluster's."""
    resource, remedy = state.resource, "delete this resource, and create it with another metadata.name"
    pods = [pod_at(resource, url) or "" for url in dig(state.spec, "join", "endpoints", default=())]
    if any(re.fullmatch(rf"{re.escape(resource.name)}-\d+", pod) for pod in pods):
        return f"our pods would have the names of the old members in spec.join: {remedy}"
    if state.phase is ClusterPhase.CHECKING_JOIN and marks.is_set(resource.manifest, names.ADOPT):
        return f"a join adopts nothing, as the old cluster may rely on it. If a name is taken, {remedy}"
    return None


def not_connected(state: ClusterState) -> list[int]:
    """The old members that have yet to reach our first learner.

    A learner catches up over its own connections alone, but snapshots and renewals of leases need theirs.
    """
    learners = {member.id for member in state.listed.values() if not state.voters}
    return [at for at, seen in state.old.endpoints.items() if not learners <= seen.reaches]


def _endpoints(state: ClusterState) -> Iterator[Stall]:
    for seen in state.facts.old:
        if seen.answer is None:
            yield _no_answer(state, seen)
        elif seen.answer.cluster_id != state.old_cluster_id:
            yield (
                "JoinWrongCluster",
                f"{seen.url} belongs to the cluster {seen.answer.cluster_id}, and not to "
                f"{state.old_cluster_id}: correct spec.join.endpoints. To join another cluster, delete this "
                "resource and create it again",
            )


def _no_answer(state: ClusterState, seen: OldEndpoint) -> Stall:
    if "authentication is on" in seen.error:
        return "JoinAuthMismatch", _WRONG_PASSWORD
    if seen.as_client and seen.as_client.fault not in (None, TlsFault.NO_CONNECTION):
        return _tls_failure(state, seen.url, seen.as_client, "")
    remedy = "Correct spec.join.endpoints"
    if seen.pod:
        remedy = (
            "Check its scheme and port, that etcd's JSON gateway is on, and that the reconciler may reach it"
        )
    return "JoinUnreachable", f"{seen.url} cannot be asked: {seen.error}. {remedy}"


def _tls_failure(state: ClusterState, url: str, handshake: Handshake, side: str) -> Stall:
    if handshake.fault is TlsFault.NOT_TRUSTED:
        remedy = "Put its CA in caBundleSecret under spec.tls.providerCfg"
        if "mismatch" in handshake.detail:
            remedy = "Give it a certificate for that host" + ", or correct spec.join.endpoints" * (not side)
        elif side:
            remedy += ". Members with --peer-auto-tls have no CA, and need certificates first"
        return "JoinNotTrusted", f"the certificate of {url} is not trusted ({handshake.detail}). {remedy}"
    if handshake.fault is TlsFault.REFUSES_OURS:
        return (
            "JoinNotTrusted",
            f"{url} refuses our certificate. Add ca.crt of the Secret {published_name(state.resource)} "
            f"to the old members' --{side}trusted-ca-file, remove any "
            f"--{side or 'client-'}cert-allowed-* flag, and restart them one at a time",
        )
    if handshake.fault is TlsFault.NO_TLS:
        return "JoinSchemeMismatch", f"{url} does not speak TLS: use http, and remove spec.tls"
    return "JoinUnreachable", f"{url} takes no connection: let the reconciler reach that port"


def _health(state: ClusterState) -> Iterator[Stall]:
    for problem in old_problems(state):
        yield "JoinUnhealthy", f"{problem}. Mend or remove it, and list every member in spec.join.endpoints"
    if state.leader is None:
        yield "JoinUnhealthy", "no quorum of the old cluster confirms a leader and its members: mend it"
    if alarms := state.old.alarms:
        yield "JoinUnhealthy", f"the old cluster has raised {', '.join(alarms)}: clear that first"


def old_problems(state: ClusterState) -> list[str]:
    """One sentence for each old member that is not serving."""
    old, sentences = state.old, []
    errors = [f"{seen.url}: {seen.error}" for seen in state.facts.old if seen.error]
    for at, member in old.listed.items():
        if at in old.healthy:
            continue
        if member.is_learner or not member.has_started:
            problem = "has not finished joining"
        elif at in old.answers:
            problem = "has no leader"
        else:
            own = [error for error in errors if f"//{member.name}." in error] or errors
            problem = f"does not answer ({own[0]})" if own else "answers at none of the endpoints"
        sentences.append(f"the old member {old.name_of(at)} {problem}")
    return sentences if state.members is not None else errors


def _versions(state: ClusterState) -> Iterator[Stall]:
    ours = (
        state.join.version if state.join and state.join.version else versions.wanted_version(state.resource)
    )
    for at, answer in state.old.answers.items():
        if versions.parsed(answer.version)[:2] != versions.parsed(ours)[:2]:
            remedy = "set spec.version to that of the old members, and upgrade after the move"
            yield (
                "JoinVersionMismatch",
                f"{state.old.name_of(at)} runs etcd {printable(answer.version)}, whose minor version is not "
                f"that of {ours}: {'request undo-join, and start again' if state.join else remedy}",
            )


def _peer_urls(state: ClusterState) -> Iterator[Stall]:
    scheme = "https" if state.is_tls else "http"
    for at, member in state.old.listed.items():
        name, url = state.old.name_of(at), printable(member.peer_url)
        if member.has_more_peer_urls or not address_in(member.peer_url):
            remedy = "give it one, as SCHEME://HOST:PORT, with `etcdctl member update`"
            yield (
                "JoinSchemeMismatch",
                f"{name} has several peer URLs, or one that is not understood: {remedy}",
            )
        elif not url.startswith(f"{scheme}:"):
            yield (
                "JoinSchemeMismatch",
                f"{name} has the peer URL {url}, and ours would use {scheme}: give the old members "
                f"{scheme} for both clients and peers, or move by snapshot",
            )


def _room(state: ClusterState) -> Iterator[Stall]:
    """A member whose file passes its own quota raises NOSPACE, which stops the whole cluster's writes."""
    size = max((answer.bytes_on_disk for answer in state.old.answers.values()), default=0)
    said = f"the old database has {size:,} bytes"
    if size > FULL * (ours := quota(state.spec["etcdOptions"])):
        remedy = "give the old members' --quota-backend-bytes in spec.etcdOptions, or defragment them"
        yield "JoinTooLarge", f"{said}, and our quota is {ours:,}: {remedy}"
    if size > FULL * Storage.from_spec(state.spec).requested_bytes:
        remedy = "raise spec.storageSpec.volumeSizeRequest to twice the quota"
        yield "JoinTooLarge", f"{said}, for which our volumes are too small: {remedy}"


def _strays(state: ClusterState) -> Iterator[Stall]:
    if state.listed:
        yield (
            "JoinUnhealthy",
            f"the old cluster already lists {pod_names(state.resource, state.listed)}, of which no claim "
            "has a record: remove that with `etcdctl member remove`",
        )


def _authentication(state: ClusterState) -> Iterator[Stall]:
    is_on = any(answer.is_auth_on for answer in state.old.answers.values())
    if "auth" in state.spec and not is_on:
        yield (
            "JoinAuthMismatch",
            "the old cluster has authentication off, and turning it on would lock its clients out: "
            "remove spec.auth, and set it after the move",
        )
    # Previews have no passwords.
    elif is_on and state.facts.passwords is not None:
        logins = {seen.takes_password for seen in state.facts.old}
        if "auth" not in state.spec or False in logins:
            yield "JoinAuthMismatch", _WRONG_PASSWORD
        elif True not in logins:
            yield "JoinUnreachable", "the old cluster does not answer a login as root: see its log"


def _peer_trust(state: ClusterState) -> Iterator[Stall]:
    if not (state.is_tls and state.facts.tls):
        return
    from reconciler.manifests.certificates import summary  # slow to import, and only TLS needs it

    for seen in state.old.endpoints.values():
        handshake = seen.as_peer or Handshake(TlsFault.NO_CONNECTION)
        if handshake.fault:
            yield _tls_failure(state, seen.peer_url, handshake, "peer-")
        elif (known := summary(handshake.certificate)) is None or "client auth" not in known.usages:
            yield (
                "JoinNotTrusted",
                f"the certificate of {seen.peer_url} lacks the usage client auth, so our members would "
                "refuse it: issue it with that",
            )


def _network_policy(state: ClusterState) -> Iterator[Stall]:
    for seen in state.old.endpoints.values() if "networkPolicy" in state.spec else ():
        name = dig(seen.pod, "metadata", "name")
        if name and dig(seen.pod, "metadata", "labels", _POD_NAME_LABEL) != name:
            yield (
                "JoinUnreachable",
                f"spec.networkPolicy would keep the pod {name} out: label it {_POD_NAME_LABEL}={name}",
            )
