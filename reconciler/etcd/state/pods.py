"""Reads what the kubelet says of a member's pod.

The gate is the init container that checks the volume before etcd may start. The legacy gate is the first
release's, which cannot tell an empty volume from an unreadable one.
"""

import re
from dataclasses import dataclass, field

from reconciler.etcd.state import workload
from reconciler.etcd.state.evidence import DAMAGED, NOT_EXAMINED, Evidence, Unknown, read_report
from reconciler.etcd.state.pod_failures import (
    container_status,
    container_statuses,
    exit_message,
    why_unscheduled,
    why_waiting,
)
from reconciler.manifests.objects import (
    Manifest,
    annotation,
    condition,
    controller_of,
    dig,
    is_being_deleted,
)

# The exit status with which files/gate.sh reports on the volume.
_GATE_REPORTS = 4
# The legacy gate's exit status when it cannot list etcd's log, for whatever reason.
_LEGACY_GATE_REFUSES = 3
# What etcd says when it finds no log, though the gate had found one.
_NOT_IN_INITIAL_CLUSTER = "couldn't find local name"
# etcd errors that prove corruption: a bad flag, a full disk or a wrong permission cannot cause them.
_DAMAGE = re.compile(
    r"wal(pb)?: (crc mismatch|max entry size|slice bounds)|proto: (illegal|wrong wireType|integer overflow)"
    r"|invalid database|state.commit \d+ is out of range|Page expected to be"
    r"|checksum error|failed to recover v3 backend|freepages: failed|Was the raft log corrupted"
    r"|found data inconsistency with peers|cannot parse invalid wire-format data"
)
_NO_DAMAGE = re.compile("permission denied|no space left|read-only file system|cannot allocate memory")
STARTING = "is starting"


@dataclass(frozen=True)
class Pod:
    version: str
    is_ready: bool = False
    runs_etcd: bool = False
    # What the gate, or a crash-looping etcd, says of the pod's volume.
    volume: Evidence = NOT_EXAMINED
    # The gate, or etcd's own check of --initial-cluster, does not let the member start.
    is_start_blocked: bool = False
    # etcd finds no log, and cannot say why. Only a new pod runs the gate again.
    has_lost_its_log: bool = False
    # The pod has the legacy gate, which finds no log and cannot say why.
    legacy_gate_refuses: bool = False
    # How often the etcd container has exited.
    restarts: int = 0
    # The StatefulSet revision that the pod was made from.
    template: str | None = None
    # The pod was made from an earlier pod template.
    is_outdated: bool = False
    is_being_deleted: bool = False
    # The pod belongs to a deleted StatefulSet, and keeps the new one from using its name.
    is_left_over: bool = False
    # Why the pod does not run etcd, in Kubernetes' words.
    problem: str = "is starting"
    # The problem is a real failure, and not only a slow start.
    has_failed: bool = False
    is_unschedulable: bool = False
    # The CAs that the pod started with, in PEM. None without TLS.
    trust: str | None = None
    manifest: Manifest = field(default_factory=dict)

    @property
    def is_going_away(self) -> bool:
        return self.is_being_deleted or self.is_left_over

    @property
    def uid(self) -> str:
        return str(dig(self.manifest, "metadata", "uid", default=""))

    @property
    def created(self) -> str:
        return str(dig(self.manifest, "metadata", "creationTimestamp", default=""))


def read_pod(pod: Manifest, stateful_set: Manifest | None, current_revisions: frozenset[str]) -> Pod:
    gate, etcd = container_status(pod, "gate"), container_status(pod, "etcd")
    gate_end, etcd_end = _last_end(gate), {} if etcd.get("started") else _last_end(etcd)
    labels, failure = pod["metadata"]["labels"], _failure(pod)
    unscheduled = why_unscheduled(pod)
    return Pod(
        version=labels.get(workload.VERSION_LABEL, ""),
        is_ready=condition(pod, "Ready").get("status") == "True" and not is_being_deleted(pod),
        runs_etcd="running" in etcd.get("state", {}),
        volume=_evidence(gate_end, etcd_end, etcd.get("restartCount", 0)),
        is_start_blocked=bool(gate_end.get("exitCode"))
        or _NOT_IN_INITIAL_CLUSTER in etcd_end.get("message", ""),
        has_lost_its_log=_NOT_IN_INITIAL_CLUSTER in etcd_end.get("message", ""),
        legacy_gate_refuses=gate_end.get("exitCode") == _LEGACY_GATE_REFUSES
        and not workload.has_reporting_gate(pod["spec"]),
        restarts=etcd.get("restartCount", 0) + ("terminated" in etcd.get("state", {})),
        template=labels.get(workload.REVISION_LABEL),
        is_outdated=bool(current_revisions) and labels.get(workload.REVISION_LABEL) not in current_revisions,
        is_being_deleted=is_being_deleted(pod),
        is_left_over=dig(controller_of(pod), "uid") not in (None, dig(stateful_set, "metadata", "uid")),
        problem="is stopping" if is_being_deleted(pod) else unscheduled or failure or STARTING,
        has_failed=bool(failure) and not is_being_deleted(pod),
        is_unschedulable=bool(unscheduled),
        trust=annotation(pod, workload.TRUST),
        manifest=pod,
    )


def _last_end(status: Manifest) -> Manifest:
    return dig(status, "state", "terminated") or dig(status, "lastState", "terminated") or {}


def _evidence(gate_end: Manifest, etcd_end: Manifest, restarts: int) -> Evidence:
    if gate_end.get("exitCode") == _GATE_REPORTS and (
        report := read_report(gate_end.get("message", "").strip())
    ):
        return report
    if gate_end.get("exitCode"):
        return Unknown(exit_message(gate_end))
    words = etcd_end.get("message", "")
    return DAMAGED if restarts and _DAMAGE.search(words) and not _NO_DAMAGE.search(words) else NOT_EXAMINED


def _failure(pod: Manifest) -> str | None:
    for status in container_statuses(pod):
        if waiting := why_waiting(status):
            return waiting
        if not (status.get("started") or status.get("ready")) and (end := _last_end(status)).get("exitCode"):
            place = "" if status["name"] == "etcd" else f" in {status['name']}"
            return f"keeps failing{place}: {exit_message(end)}"
    return None
