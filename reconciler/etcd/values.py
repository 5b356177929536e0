"""What the templates see as `driver`.

Stored revisions of the pack read these keys, so each is written out, and none may be renamed or removed.
"""

from reconciler.etcd import versions
from reconciler.etcd.disasters import archive, backups, tasks, trial
from reconciler.etcd.join import checks, progress, snapshot
from reconciler.etcd.names import advertised_hosts, peer_url, pod_name
from reconciler.etcd.quota import LOG_BYTES, quota
from reconciler.etcd.state import requested
from reconciler.etcd.state.claims import Storage
from reconciler.etcd.state.cluster import ClusterPhase, ClusterState
from reconciler.etcd.state.join_record import JoinPhase
from reconciler.etcd.state.records import Stage
from reconciler.etcd.state.tls_secrets import TlsSettings
from reconciler.manifests.objects import Json

_MIB = 1 << 20


def values(state: ClusterState) -> dict[str, Json]:
    resource, facts, count = state.resource, state.facts, replicas(state)
    is_blank = state.phase in (ClusterPhase.RESERVING, ClusterPhase.CHECKING_JOIN) and not facts.volumes
    waiting = [at for at, pod in facts.pods.items() if pod.is_left_over]
    waiting += [
        at for at, volume in facts.volumes.items() if volume.is_being_deleted and at not in facts.pods
    ]
    etcd_version, flags = version(state), options(state)
    return {
        "replicas": count,
        "isBlank": is_blank,
        "quorum": state.quorum,
        "minAvailable": _min_available(state, count),
        "version": etcd_version,
        "etcdOptions": flags,
        "refusedOptions": versions.why_flags_refused(etcd_version, flags),
        "busyboxTag": state.busybox_tag,
        "keptRevision": facts.workload.kept_revision if facts.workload else None,
        "heldMembers": [pod_name(resource, at) for at in _held(state)],
        "scratch": _scratch(quota(flags)),
        "storage": _storage_values(_storage(state, is_blank)),
        "bootstrapToken": state.token if state.phase is ClusterPhase.BOOTSTRAPPING else None,
        "leftOverPods": [pod_name(resource, at) for at in waiting],
        "tls": _tls(state) if state.is_tls else None,
        "hasUsers": bool(facts.user_secrets or facts.users or state.status.get("users")),
        "lineage": backups.lineage(state),
        "archiver": archive.for_templates(state),
        "lineagesWithBackups": backups.own_lineages(state) if backups.last_snapshot(state) else [],
        "takesBackups": _takes_backups(state, count),
        "tasks": [task.for_templates() for task in tasks.wanted(state)],
        # Not in `tasks`, because the first release's pack would render an unknown kind as `tidy`.
        "trials": [task.for_templates() for task in trial.tasks(state)],
        "joinTasks": snapshot.for_templates(state),
        "join": progress.for_templates(state),
        "refusedJoin": checks.name_clash(state),
        "members": [
            {
                "name": pod_name(resource, at),
                "peerURL": peer_url(resource, at, state.is_tls),
                "mayStartEmpty": at in state.permits,
            }
            for at in state.ordinals
        ]
        # A joiner's initial cluster must have every member.
        + [
            {"name": member.id, "peerURL": member.peer_url, "mayStartEmpty": False}
            for member in state.old.listed.values()
            if state.join
        ],
    }


def _takes_backups(state: ClusterState, count: int) -> bool:
    """Not while a member is behind, as its snapshots could push the whole ones out of the store."""
    return state.has_cluster and count > 0 and not state.behind and not (state.join and not state.voters)


def _held(state: ClusterState) -> list[int]:
    """The members that must not start: diverged ones, and those whose volume a recovery did not choose.

    A recovery may have rebuilt a cluster on such a volume before it found newer data elsewhere.
    """
    passed_over = {at for at, record in state.records.items() if not (record.token or record.cluster_id)}
    return sorted(state.diverged | (passed_over - state.voters if state.token else set()))


def _scratch(quota_bytes: int) -> dict[str, str]:
    """The room that a Job needs on its node. A database can pass its quota by a little."""
    database = quota_bytes + quota_bytes // 8
    needs = {"snapshot": database, "copy": database + LOG_BYTES, "drill": 2 * database + LOG_BYTES}
    return {name: f"{size // _MIB + 1}Mi" for name, size in needs.items()}


def replicas(state: ClusterState) -> int:
    volumes, workload = state.facts.volumes, state.facts.workload
    running = workload.replicas if workload else 0
    is_at_risk = any(volume.is_lost_with_pod for volume in volumes.values())
    if state.phase is ClusterPhase.UNSURE or (state.phase is ClusterPhase.COPIED and is_at_risk):
        return running
    if (
        state.phase
        in (ClusterPhase.CLEARING, ClusterPhase.COPIED, ClusterPhase.RESERVING, ClusterPhase.RECOVERING)
        or state.is_hibernating
        or progress.phase(state) in (JoinPhase.CHECKING, JoinPhase.UNDONE)
    ):
        return 0
    if state.leader is None:
        # Never scale down without a member list that a quorum confirms.
        used = [at for at, record in state.records.items() if record.stage is not Stage.RESERVED]
        return max(running, max([*state.voters, *used], default=-1) + 1)
    # A learner that has lost its claim keeps its pod too, because the pod's gate reports the loss.
    needed = [
        *state.voters,
        *state.permits,
        *(at for at, member in state.listed.items() if member.has_started),
    ]
    # Only its pod's gate can tell whether a claim that the StatefulSet made is empty.
    needed += [at for at, item in volumes.items() if at < state.size and not (item.record or item.is_foreign)]
    return max(needed, default=-1) + 1


def _min_available(state: ClusterState, count: int) -> int:
    """The PodDisruptionBudget's minAvailable: quorum, plus a margin.

    Kubernetes counts every ready pod, even one without a vote. And while the driver is about to
    stop a member, a drain must not evict another.
    """
    without_vote = sum(
        at not in state.voters and at < count for at in state.facts.pods.keys() | state.permits
    )
    is_changing = state.has_outdated_pods or any(at >= state.size for at in state.voters)
    is_changing |= bool(requested.pods_to_restart(state)) or requested.member_to_replace(state) is not None
    if state.join:
        # This budget does not cover the old members, so one of them may be evicted at the same time.
        spare = len(state.voters) + len(state.old.healthy) - state.quorum - 1
        is_changing |= progress.phase(state) is not JoinPhase.JOINED
        return count if is_changing else max(0, count - max(0, spare))
    return max(state.quorum, min(count, state.quorum + max(without_vote, int(is_changing))))


def version(state: ClusterState) -> str:
    """The etcd version for the pod template. It lags spec.version while an upgrade is refused or waits."""
    wanted, running, workload = (
        versions.wanted_version(state.resource),
        state.running_versions,
        state.facts.workload,
    )
    if state.phase is ClusterPhase.RECOVERING:
        return state.recovery_version
    if state.join and state.join.version and versions.minor(wanted) != versions.minor(state.join.version):
        return workload.version if workload and workload.replicas else state.join.version
    if not running or running == {wanted}:
        return wanted

    def is_allowed(candidate: str) -> bool:
        return not versions.why_refused(candidate, running, state.spec["etcdOptions"])

    rolling_to = workload.version if workload and workload.replicas else None
    # A cluster that is down or hibernating first comes back on its old version.
    may_begin = state.leader is not None and not (state.behind or backups.holds_upgrade(state))
    if is_allowed(wanted) and (wanted in (*running, rolling_to) or may_begin):
        return wanted
    return rolling_to if rolling_to in running and rolling_to else max(running, key=versions.parsed)


def options(state: ClusterState) -> list[str]:
    """The flags for the pod template. New ones wait for a pending minor upgrade, or if etcd rejects one."""
    wanted, workload, current = state.spec["etcdOptions"], state.facts.workload, version(state)
    if not workload:
        return list(wanted)
    if versions.minor(current) == versions.minor(versions.wanted_version(state.resource)):
        is_refused = state.has_cluster and versions.why_flags_refused(current, wanted)
        return list(workload.options if is_refused else wanted)
    names = set(map(versions.flag_name, wanted))
    return [option for option in workload.options if versions.flag_name(option) in names]


def _storage(state: ClusterState, is_blank: bool) -> Storage:
    """The claim template is immutable, so it follows the spec only while there are no claims or pods."""
    wanted = Storage.from_spec(state.spec)
    if state.facts.workload and not is_blank:
        return state.facts.workload.storage
    actual = (volume.storage for volume in state.facts.volumes.values() if volume.record)
    return next((storage for storage in actual if wanted.mismatch(storage)), wanted)


def _storage_values(storage: Storage) -> dict[str, Json]:
    return {
        "request": storage.request,
        "limit": storage.limit,
        "class_name": storage.class_name,
        "access_mode": storage.access_mode,
        "is_ephemeral": storage.is_ephemeral,
    }


def _tls(state: ClusterState) -> dict[str, Json]:
    secrets, workload = state.facts.tls, state.facts.workload
    in_use = secrets.in_use.authorities if secrets and secrets.in_use else None
    names, addresses = advertised_hosts(state.resource)
    return {
        "advertisedNames": names,
        "advertisedAddresses": addresses,
        "trust": in_use or (workload.trust if workload else None) or "(none yet)",
        "validitySeconds": TlsSettings.of(state.resource).validity,
    }
