"""What the templates see as `driver`."""

import re
from collections.abc import Sequence
from dataclasses import asdict

from reconciler.etcd import versions
from reconciler.etcd.disasters import backups, tasks, trial
from reconciler.etcd.names import peer_url, pod_name
from reconciler.etcd.state.claims import Storage
from reconciler.etcd.state.cluster import Phase, Survey
from reconciler.etcd.state.records import Stage
from reconciler.etcd.state.tls_secrets import TlsSettings
from reconciler.manifests.objects import Json

_DEFAULT_QUOTA = 2 << 30
_MIB = 1 << 20
# etcd keeps five segments of 64 MiB, and prepares a sixth.
LOG_BYTES = 384 * _MIB


def values(found: Survey) -> dict[str, Json]:
    resource, facts, count = found.resource, found.facts, replicas(found)
    is_blank = found.phase is Phase.RESERVING and not facts.volumes
    waiting = [at for at, pod in facts.pods.items() if pod.is_left_over]
    waiting += [
        at for at, volume in facts.volumes.items() if volume.is_being_deleted and at not in facts.pods
    ]
    etcd_version, flags = version(found), options(found)
    return {
        "replicas": count,
        "isBlank": is_blank,
        "quorum": found.quorum,
        "minAvailable": _min_available(found, count),
        "version": etcd_version,
        "etcdOptions": flags,
        "refusedOptions": versions.why_flags_refused(etcd_version, flags),
        "busyboxTag": found.busybox_tag,
        "keptRevision": facts.workload.kept_revision if facts.workload else None,
        "heldMembers": [pod_name(resource, at) for at in _held(found)],
        "scratch": _scratch(quota(flags)),
        "storage": asdict(_storage(found, is_blank)),
        "bootstrapToken": found.token if found.phase is Phase.BOOTSTRAPPING else None,
        "leftOverPods": [pod_name(resource, at) for at in waiting],
        "tls": _tls(found) if found.is_tls else None,
        "lineage": backups.lineage(found),
        "takesBackups": found.phase is Phase.FORMED and count > 0,
        "tasks": [task.for_templates() for task in tasks.wanted(found)],
        # Apart from `tasks`, as the first release's pack takes a kind that it does not know for `tidy`.
        "trials": [task.for_templates() for task in trial.tasks(found)],
        "members": [
            {
                "name": pod_name(resource, at),
                "peerURL": peer_url(resource, at, found.is_tls),
                "mayStartEmpty": at in found.permits,
            }
            for at in found.ordinals
        ],
    }


def _held(found: Survey) -> list[int]:
    """Also volumes that a recovery passed over. It may have rebuilt on one before it found newer data."""
    passed_over = {at for at, record in found.records.items() if not (record.token or record.cluster_id)}
    return sorted(found.diverged | (passed_over - found.voters if found.token else set()))


def quota(flags: Sequence[str]) -> int:
    given = re.findall(r"(?m)^--?quota-backend-bytes[= ](\d+)$", "\n".join(flags))
    return (given and int(given[-1])) or _DEFAULT_QUOTA


def _scratch(quota_bytes: int) -> dict[str, str]:
    """The room that a Job needs on its node. A database can pass its quota by a little."""
    database = quota_bytes + quota_bytes // 8
    return {"snapshot": f"{database // _MIB + 1}Mi", "copy": f"{(database + LOG_BYTES) // _MIB + 1}Mi"}


def replicas(found: Survey) -> int:
    volumes, workload = found.facts.volumes, found.facts.workload
    running = workload.replicas if workload else 0
    is_at_risk = any(volume.dies_with_its_pod for volume in volumes.values())
    if found.phase is Phase.UNSURE or (found.phase is Phase.COPIED and is_at_risk):
        return running
    if (
        found.phase in (Phase.CLEARING, Phase.COPIED, Phase.RESERVING, Phase.RECOVERING)
        or found.is_hibernating
    ):
        return 0
    if found.leader is None:
        # Only a list that a quorum confirms may stop a pod.
        used = [at for at, record in found.records.items() if record.stage is not Stage.RESERVED]
        return max(running, max([*found.voters, *used], default=-1) + 1)
    # Also a learner that has lost its claim: its pod's gate is what shows the loss.
    needed = [
        *found.voters,
        *found.permits,
        *(at for at, member in found.listed.items() if member.has_started),
    ]
    # Only its pod's gate can tell whether a claim that the StatefulSet made is empty.
    needed += [at for at, item in volumes.items() if at < found.size and not (item.record or item.is_foreign)]
    return max(needed, default=-1) + 1


def _min_available(found: Survey, count: int) -> int:
    """Kubernetes counts any ready pod, also one without a vote. And while the driver is about to
    stop a member, a drain must not take another.
    """
    without_vote = sum(
        at not in found.voters and at < count for at in found.facts.pods.keys() | found.permits
    )
    is_changing = found.has_outdated_pods or any(at >= found.size for at in found.voters)
    return max(found.quorum, min(count, found.quorum + max(without_vote, int(is_changing))))


def version(found: Survey) -> str:
    """That of the pod template."""
    wanted, running, workload = (
        versions.wanted_version(found.resource),
        found.running_versions,
        found.facts.workload,
    )
    if found.phase is Phase.RECOVERING:
        return found.recovery_version
    if not running or running == {wanted}:
        return wanted

    def is_allowed(candidate: str) -> bool:
        return not versions.why_refused(candidate, running, found.spec["etcdOptions"])

    rolling_to = workload.version if workload and workload.replicas else None
    # A cluster that is down or asleep first comes back as it was.
    may_begin = found.leader is not None and not backups.holds_upgrade(found)
    if is_allowed(wanted) and (wanted in (*running, rolling_to) or may_begin):
        return wanted
    return rolling_to if rolling_to in running and rolling_to else max(running, key=versions.parsed)


def options(found: Survey) -> list[str]:
    """New flags wait while another minor version does, or while one of them would keep etcd from starting."""
    wanted, workload, current = found.spec["etcdOptions"], found.facts.workload, version(found)
    if not workload:
        return list(wanted)
    if versions.minor(current) == versions.minor(versions.wanted_version(found.resource)):
        is_refused = found.phase is Phase.FORMED and versions.why_flags_refused(current, wanted)
        return list(workload.options if is_refused else wanted)
    names = set(map(versions.flag_name, wanted))
    return [option for option in workload.options if versions.flag_name(option) in names]


def _storage(found: Survey, is_blank: bool) -> Storage:
    """The claim template cannot change. Before there are claims or pods, the StatefulSet can be made anew."""
    wanted = Storage.from_spec(found.spec)
    if found.facts.workload and not is_blank:
        return found.facts.workload.storage
    actual = (volume.storage for volume in found.facts.volumes.values() if volume.record)
    return next((storage for storage in actual if wanted.mismatch(storage)), wanted)


def _tls(found: Survey) -> dict[str, Json]:
    secrets, workload = found.facts.tls, found.facts.workload
    in_use = secrets.in_use.authorities if secrets and secrets.in_use else None
    return {
        "trust": in_use or (workload.trust if workload else None) or "(none yet)",
        "validitySeconds": TlsSettings.of(found.resource).validity,
    }
