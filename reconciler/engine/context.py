"""What every part of one apply shares, and the rule for when a change may be made."""

from dataclasses import dataclass
from enum import Enum, auto

from reconciler.driver import Resource
from reconciler.engine.cluster import ClusterAccess
from reconciler.engine.evaluate import Evaluation
from reconciler.engine.findings import Finding, Obstacle, Reason
from reconciler.engine.memory import ObjectMemory
from reconciler.engine.stored_status import StoredStatus, object_key
from reconciler.manifests import marks, names
from reconciler.manifests.objects import Key, Kind, ObjectId
from reconciler.plan.changes import Change


class Mode(Enum):
    NORMAL = auto()
    # Shows where all the waves lead. Only a refusal, which waiting does not mend, holds the later ones.
    PREVIEW = auto()
    # The spec does not render, so the last one that did is applied. Nothing is pruned.
    HEAL = auto()
    # The same, where that would be a change: it never became Ready, or the pack is another by now.
    REPAIR_ONLY = auto()
    # The resource is being deleted, so only its on-delete Jobs are applied. Nothing is pruned.
    CLEAN_UP = auto()


@dataclass(frozen=True)
class ApplyContext:
    cluster: ClusterAccess
    evaluation: Evaluation
    stored: StoredStatus
    memory: ObjectMemory
    mode: Mode

    @property
    def resource(self) -> Resource:
        return self.evaluation.resource

    def rendered_keys(self, kind: Kind) -> frozenset[Key]:
        return frozenset(
            item.id.key for item in self.evaluation.objects if item.id.group_kind == kind.group_kind
        )

    def was_in_place(self, id_: ObjectId) -> bool:
        """Whether the object has been as it is now rendered, so that writing it is a repair."""
        render = self.stored.last_good_render
        return bool(
            render
            and render.objects.get(object_key(id_, self.resource.manifest)) == self.evaluation.digests[id_]
        )

    def require_go_ahead(self, change: Change, wait: Finding | None, *, is_repair: bool = False) -> None:
        """`wait` is why it is not yet the change's turn. That orders changes, and holds up no repair."""
        if marks.is_set(self.resource.manifest, names.PAUSED):
            raise Obstacle(
                Reason.PAUSED.finding(f"paused, so {change.id.short} is not {change.verb}d"), change
            )
        if is_repair:
            return
        if self.mode is Mode.REPAIR_ONLY:
            raise Obstacle(
                Reason.RENDER_FAILED.finding(f"{change.id.short} waits for a spec that renders"), change
            )
        if wait:
            raise Obstacle(wait, change)
