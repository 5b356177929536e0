"""Reads what the kubelet says of a member's pod."""

import re

from reconciler.etcd.facts import Pod
from reconciler.etcd.records import PREFIX
from reconciler.etcd.troubles import why_unscheduled, why_waiting
from reconciler.manifests.objects import Manifest, annotation, condition, controller_of, dig, is_being_deleted

VERSION_LABEL = "app.kubernetes.io/version"
TRUST = PREFIX + "trusted-cas"
# The exit status of the gate in statefulset.yaml.j2.
_NO_DATA_AND_NO_PERMIT = 3
# What etcd says instead, when its volume was emptied after the gate had run.
_NOT_IN_INITIAL_CLUSTER = "couldn't find local name"
# Only words that a bad flag, a full disk or a wrong permission cannot cause.
_DAMAGE = re.compile(
    r"wal(pb)?: (crc mismatch|max entry size|slice bounds)|proto: (illegal|wrong wireType)|invalid database"
    r"|checksum error|failed to recover v3 backend|freepages: failed|Was the raft log corrupted"
    r"|found data inconsistency with peers"
)
_STARTING = "is starting"


def is_observed(stateful_set: Manifest | None) -> bool:
    observed = dig(stateful_set, "status", "observedGeneration", default=-1)
    return bool(observed == dig(stateful_set, "metadata", "generation"))


def read_pod(pod: Manifest, stateful_set: Manifest | None) -> Pod:
    gate = _container(pod, "initContainerStatuses", "gate")
    etcd = _container(pod, "containerStatuses", "etcd")
    last_words = "" if etcd.get("started") else _last_end(etcd).get("message", "")
    labels = pod["metadata"]["labels"]
    failure = _failure(gate, etcd)
    return Pod(
        version=labels.get(VERSION_LABEL, ""),
        is_ready=condition(pod, "Ready").get("status") == "True" and not is_being_deleted(pod),
        runs_etcd="running" in etcd.get("state", {}),
        found_no_data=_last_end(gate).get("exitCode") == _NO_DATA_AND_NO_PERMIT
        or _NOT_IN_INITIAL_CLUSTER in last_words,
        found_damage=bool(etcd.get("restartCount") and _DAMAGE.search(last_words)),
        is_outdated=is_observed(stateful_set)
        and labels.get("controller-revision-hash") != dig(stateful_set, "status", "updateRevision"),
        is_being_deleted=is_being_deleted(pod),
        is_left_over=dig(controller_of(pod), "uid") not in (None, dig(stateful_set, "metadata", "uid")),
        trouble="is stopping" if is_being_deleted(pod) else why_unscheduled(pod) or failure or _STARTING,
        has_failed=bool(failure) and not is_being_deleted(pod),
        trust=annotation(pod, TRUST),
        manifest=pod,
    )


def _container(pod: Manifest, statuses: str, name: str) -> Manifest:
    return next((item for item in dig(pod, "status", statuses, default=[]) if item["name"] == name), {})


def _last_end(status: Manifest) -> Manifest:
    return dig(status, "state", "terminated") or dig(status, "lastState", "terminated") or {}


def _failure(*statuses: Manifest) -> str | None:
    for status in statuses:
        if waiting := why_waiting(status):
            return waiting
        if not (status.get("started") or status.get("ready")) and _last_end(status).get("exitCode"):
            return "keeps failing: see its log"
    return None
