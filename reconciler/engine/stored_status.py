"""The engine's own fields in a resource's status: all that a later pass needs to know of earlier ones."""

from collections.abc import Mapping
from dataclasses import dataclass

from reconciler.manifests.objects import Kind, Manifest, ObjectId, dig, without_nulls

LAST_GOOD_RENDER = "lastGoodRender"


def object_key(id_: ObjectId, resource: Manifest) -> str:
    """Such as `Deployment.apps/shop`. The namespace is in it only if the resource is cluster-scoped."""
    name = id_.name if resource["metadata"].get("namespace") else id_.place
    return f"{id_.kind}.{id_.group}/{name}" if id_.group else f"{id_.kind}/{name}"


@dataclass(frozen=True)
class RolloutSlot:
    """Held from when a resource takes a new revision of its pack until it is Ready."""

    from_revision: str
    to_revision: str
    since: str

    def as_field(self) -> Manifest:
        return {"from": self.from_revision, "to": self.to_revision, "since": self.since}


@dataclass(frozen=True)
class LastGoodRender:
    generation: int
    # None where status may not hold it: it is too large, or has a secret value in it.
    spec: Manifest | None
    was_ready: bool
    # For each rendered object, a digest of what it was when last in place. Applying that again is a repair.
    objects: Mapping[str, str]
    # A digest of each input, from when all objects were last in place. Events name the inputs that differ.
    inputs: Mapping[str, str]

    def as_field(self) -> Manifest:
        fields = {"generation": self.generation, "wasReady": self.was_ready}
        fields_with_maps: Manifest = fields | {"objects": dict(self.objects), "inputs": dict(self.inputs)}
        return fields_with_maps | ({} if self.spec is None else {"spec": self.spec})


@dataclass(frozen=True)
class StoredStatus:
    # -1 before the first pass.
    observed_generation: int = -1
    pack_digest: str | None = None
    commit: str | None = None
    rollout: RolloutSlot | None = None
    owned_kinds: frozenset[Kind] | None = None
    finished_jobs: tuple[str, ...] = ()
    last_ready_spec: Manifest | None = None
    last_good_render: LastGoodRender | None = None

    @property
    def is_new(self) -> bool:
        return self.observed_generation < 0

    @property
    def revision(self) -> str | None:
        """The revision of the pack that the resource has, or is taking."""
        return self.rollout.to_revision if self.rollout else self.pack_digest

    @classmethod
    def of(cls, resource: Manifest) -> "StoredStatus":
        status = dig(resource, "status", default={})
        slot, render, kinds = status.get("rollout"), status.get(LAST_GOOD_RENDER), status.get("ownedKinds")
        return cls(
            observed_generation=status.get("observedGeneration", -1),
            pack_digest=status.get("packDigest"),
            commit=status.get("commit"),
            rollout=RolloutSlot(slot["from"], slot["to"], slot["since"])
            if _has(slot, "from", "to", "since")
            else None,
            owned_kinds=None
            if kinds is None
            else frozenset(Kind(*text.rsplit("/", 1)) for text in kinds if "/" in text),
            finished_jobs=tuple(status.get("finishedJobs", ())),
            last_ready_spec=status.get("lastReadySpec"),
            last_good_render=_last_good_render(render),
        )

    def as_fields(self) -> Manifest:
        kinds = self.owned_kinds
        fields: Manifest = without_nulls(
            {
                "observedGeneration": self.observed_generation,
                "packDigest": self.pack_digest,
                "commit": self.commit,
                "rollout": self.rollout and self.rollout.as_field(),
                "ownedKinds": None if kinds is None else sorted("/".join(kind) for kind in kinds),
                "finishedJobs": list(self.finished_jobs) or None,
                "lastReadySpec": self.last_ready_spec,
            }
        )
        return fields | (
            {LAST_GOOD_RENDER: self.last_good_render.as_field()} if self.last_good_render else {}
        )


def _has(field: object, *keys: str) -> bool:
    return isinstance(field, dict) and field.keys() >= set(keys)


def _last_good_render(field: Manifest) -> LastGoodRender | None:
    """The CRD does not check this field, so one that someone has spoilt counts as missing."""
    if not _has(field, "generation", "wasReady") or not all(
        isinstance(field.get(key), dict) for key in ("objects", "inputs")
    ):
        return None
    return LastGoodRender(
        field["generation"], field.get("spec"), field["wasReady"], field["objects"], field["inputs"]
    )
