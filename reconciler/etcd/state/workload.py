"""Reads the live StatefulSet."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import dropwhile

from reconciler.etcd.state.claims import Storage
from reconciler.etcd.state.records import PREFIX
from reconciler.manifests.objects import Json, Manifest, annotation, clone, dig, digest

VERSION_LABEL = "app.kubernetes.io/version"
REVISION_LABEL = "controller-revision-hash"
TRUST = PREFIX + "trusted-cas"
_KEPT_REVISION = PREFIX + "kept-revision"


@dataclass(frozen=True)
class Workload:
    """The live StatefulSet."""

    replicas: int
    storage: Storage
    version: str = ""
    trust: str | None = None
    # The flags in the pod template, from etcdOptions and their defaults.
    options: tuple[str, ...] = ()
    # Until its controller has seen the newest template, no pod is known to be outdated.
    is_observed: bool = True
    has_reporting_gate: bool = True
    gate_image: str = ""
    # The value of the annotation that spares pods with the legacy gate a restart. See `_kept_revision`.
    kept_revision: str | None = None
    current_revisions: frozenset[str] = frozenset()
    manifest: Manifest = field(default_factory=dict)


def read_workload(stateful_set: Manifest, pods: Iterable[Manifest]) -> Workload:
    spec = stateful_set["spec"]
    pod_spec = dig(spec, "template", "spec", default={})
    is_observed = dig(stateful_set, "status", "observedGeneration") == stateful_set["metadata"].get(
        "generation", -1
    )
    newest = dig(stateful_set, "status", "updateRevision") if is_observed else None
    kept = _kept_revision(
        stateful_set, newest, {pod["metadata"]["labels"].get(REVISION_LABEL) for pod in pods}
    )
    template_digest, _, revision = (kept or "").partition(":")
    is_kept = kept is not None and template_digest == _digest_without_gate(spec["template"])
    return Workload(
        replicas=spec.get("replicas", 0),
        storage=Storage.from_claim((spec.get("volumeClaimTemplates") or [{}])[0]),
        version=dig(spec, "template", "metadata", "labels", VERSION_LABEL, default=""),
        trust=dig(spec, "template", "metadata", "annotations", TRUST),
        options=_options(pod_spec),
        is_observed=is_observed,
        has_reporting_gate=has_reporting_gate(pod_spec),
        gate_image=_gate(pod_spec).get("image", ""),
        kept_revision=kept,
        current_revisions=frozenset([newest, *[revision] * is_kept] if newest else []),
        manifest=stateful_set,
    )


def _gate(pod_spec: Manifest) -> Manifest:
    return next((item for item in pod_spec.get("initContainers", ()) if item["name"] == "gate"), {})


def has_reporting_gate(pod_spec: Manifest) -> bool:
    """False for the legacy gate, which checks no owner and takes an unreadable volume for empty."""
    return any(variable["name"] == "POD_NAMESPACE" for variable in _gate(pod_spec).get("env", ()))


def _kept_revision(stateful_set: Manifest, newest: str | None, in_use: set[str | None]) -> str | None:
    """DIGEST:REVISION of the template with the first release's gate, while pods run it.

    Those pods count as current for as long as the rest of the template has that digest.
    """
    template = stateful_set["spec"]["template"]
    if has_reporting_gate(template["spec"]):
        kept = annotation(stateful_set, _KEPT_REVISION)
    else:
        kept = newest and f"{_digest_without_gate(template)}:{newest}"
    return kept if kept and kept.partition(":")[2] in in_use else None


def changes_only_the_gate(live: Workload, desired: Manifest) -> bool:
    """Whether `desired` only replaces the legacy gate, which restarts no pod.

    This is for previews. They lack the server's defaults, so they cannot see that a field was also removed.
    """
    if live.has_reporting_gate or not live.manifest:
        return False
    return _is_within(*(_without_gate(item["spec"]["template"]) for item in (desired, live.manifest)))


def _is_within(part: Json, whole: Json) -> bool:
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(_is_within(value, whole.get(key)) for key, value in part.items())
    if isinstance(part, list) and isinstance(whole, list):
        return len(part) == len(whole) and all(map(_is_within, part, whole))
    return bool(part == whole)


def _digest_without_gate(template: Manifest) -> str:
    return digest(_without_gate(template))[:16]


def _without_gate(template: Manifest) -> Manifest:
    rest: Manifest = clone(template)
    for key in ("command", "env", "volumeMounts"):
        _gate(rest["spec"]).pop(key, None)
    return rest


def _options(pod_spec: Manifest) -> tuple[str, ...]:
    """User flags start at --auto-compaction-mode."""
    containers = pod_spec.get("containers", ())
    flags: list[str] = next((item.get("args", []) for item in containers if item["name"] == "etcd"), [])
    options = dropwhile(lambda flag: not flag.startswith("--auto-compaction-mode"), flags)
    return tuple(flag.replace("$$", "$") for flag in options)
