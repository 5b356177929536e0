"""The order in which rendered objects are applied."""

from collections.abc import Sequence
from itertools import groupby

from reconciler.manifests import marks
from reconciler.packs.render.rendered import Rendered

# Pods fail or restart if what they refer to comes after them.
_APPLIED_FIRST = (
    "Namespace",
    "CustomResourceDefinition",
    "ServiceAccount",
    "Secret",
    "ConfigMap",
    "Role",
    "RoleBinding",
)


def _by_kind(rendered: Rendered) -> int:
    kind = rendered.manifest["kind"]
    return _APPLIED_FIRST.index(kind) if kind in _APPLIED_FIRST else len(_APPLIED_FIRST)


def in_waves(objects: Sequence[Rendered]) -> list[list[Rendered]]:
    def wave(rendered: Rendered) -> int:
        return marks.wave(rendered.manifest)

    return [sorted(members, key=_by_kind) for _, members in groupby(sorted(objects, key=wave), wave)]


def before_all_waves(objects: Sequence[Rendered]) -> list[Rendered]:
    """Generated values are stored before anything can use them, whatever their Secret's wave."""
    if not any(rendered.fresh_keys for rendered in objects):
        return []
    return sorted((item for item in objects if item.fresh_keys or item.id.kind == "Namespace"), key=_by_kind)
