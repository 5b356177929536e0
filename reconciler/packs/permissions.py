"""The permissions that the loop needs to serve some packs."""

from collections.abc import Sequence

from reconciler.manifests.objects import Kind
from reconciler.packs.pack import Pack

_READ = ("get", "list", "watch")
_WRITE = ("create", "patch", "delete")


def _name(kind: Kind) -> str:
    return f"{kind.name}.{kind.group}" if kind.group else kind.name


def needed_permissions(packs: Sequence[Pack]) -> dict[str, tuple[str, ...]]:
    """Verbs by kind, or by kind and subresource."""
    needs: list[tuple[str, tuple[str, ...]]] = []
    for pack in packs:
        own = _name(pack.kind)
        # An owner reference that blocks deletion needs the right to update the owner's finalizers.
        needs += [
            (own, _READ),
            (f"{own}/status", ("patch",)),
            (f"{own}/finalizers", ("update",)),
            ("Event", ("create",)),
        ]
        needs += [(_name(kind), _READ + _WRITE) for kind in pack.owns + pack.observes]
        needs += [(_name(kind), _READ) for kind in pack.read_kinds]
    merged: dict[str, tuple[str, ...]] = {}
    for target, verbs in needs:
        merged[target] = tuple(dict.fromkeys(merged.get(target, ()) + verbs))
    return merged
