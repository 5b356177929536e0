"""What the templates see as `driver`."""

from dataclasses import asdict

from reconciler.etcd import versions
from reconciler.etcd.disasters import backups, tasks
from reconciler.etcd.names import peer_url, pod_name
from reconciler.etcd.records import Stage
from reconciler.etcd.storage import Storage
from reconciler.etcd.survey import Phase, Survey
from reconciler.etcd.tls.settings import TlsSettings
from reconciler.manifests.objects import Json


def values(found: Survey) -> dict[str, Json]:
    resource, facts, count = found.resource, found.facts, replicas(found)
    is_blank = found.phase is Phase.RESERVING and not facts.volumes
    waiting = [at for at, pod in facts.pods.items() if pod.is_left_over]
    waiting += [
        at for at, volume in facts.volumes.items() if volume.is_being_deleted and at not in facts.pods
    ]
    return {
        "replicas": count,
        "isBlank": is_blank,
        "quorum": found.quorum,
        "minAvailable": _min_available(found, count),
        "version": version(found),
        "etcdOptions": options(found),
        "storage": asdict(_storage(found, is_blank)),
        "bootstrapToken": found.token if found.phase is Phase.BOOTSTRAPPING else None,
        "leftOverPods": [pod_name(resource, at) for at in waiting],
        "tls": _tls(found) if found.is_tls else None,
        "lineage": backups.lineage(found),
        "takesBackups": found.phase is Phase.FORMED and count > 0,
        "tasks": [task.for_templates() for task in tasks.wanted(found)],
        "members": [
            {
                "name": pod_name(resource, at),
                "peerURL": peer_url(resource, at, found.is_tls),
                "mayStartEmpty": at in found.permits,
            }
            for at in found.ordinals
        ],
    }


def replicas(found: Survey) -> int:
    volumes, workload = found.facts.volumes, found.facts.workload
    running = workload.replicas if workload else 0
    if found.phase is Phase.UNSURE:
        return running
    if found.phase in (Phase.CLEARING, Phase.RESERVING, Phase.RECOVERING) or found.is_hibernating:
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
    """While another minor version waits or is refused, so do new flags, which the old one may not know."""
    wanted, workload = found.spec["etcdOptions"], found.facts.workload
    if not workload or versions.minor(version(found)) == versions.minor(
        versions.wanted_version(found.resource)
    ):
        return list(wanted)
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
