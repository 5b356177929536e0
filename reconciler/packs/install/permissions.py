"""The permissions that the loop needs to serve some packs."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from reconciler.manifests.kinds import EVENT
from reconciler.manifests.objects import Kind, Manifest
from reconciler.packs.pack import Pack

READ = ("get", "list", "watch")
WRITE = ("create", "patch", "delete")


class Need(NamedTuple):
    kind: Kind
    verbs: tuple[str, ...]
    subresource: str = ""
    # Only the objects of these names.
    names: tuple[str, ...] = ()

    @property
    def target(self) -> str:
        kind = f"{self.kind.name}.{self.kind.group}" if self.kind.group else self.kind.name
        return f"{kind}/{self.subresource}" if self.subresource else kind


def needs_of(pack: Pack) -> Iterator[Need]:
    yield Need(pack.kind, READ)
    yield Need(pack.kind, ("patch",), "status")
    # An owner reference that blocks deletion needs the right to update the owner's finalizers.
    yield Need(pack.kind, ("update",), "finalizers")
    # Only Events say why a pod was refused or a volume does not mount, which a driver may quote.
    yield Need(EVENT, ("create", "list") if pack.driver else ("create",))
    yield from (Need(kind, READ + WRITE) for kind in pack.owns)
    yield from (Need(Kind.of(entry), (*READ, *entry["verbs"])) for entry in pack.definition["observes"])
    yield from (Need(kind, READ) for kind in pack.read_kinds)


def merged(needs: Iterable[Need]) -> dict[str, Need]:
    by_target: dict[str, Need] = {}
    for need in needs:
        first = by_target.get(need.target, need)
        by_target[need.target] = first._replace(verbs=tuple(dict.fromkeys(first.verbs + need.verbs)))
    return by_target


def needed_permissions(packs: Sequence[Pack]) -> dict[str, Need]:
    return merged(need for pack in packs for need in needs_of(pack))


def declared_plurals(packs: Sequence[Pack]) -> dict[Kind, str]:
    entries: list[Manifest] = [
        entry
        for definition in (pack.definition for pack in packs)
        for entry in (*definition["owns"], *definition["observes"], *definition["reads"].values())
    ]
    return {Kind.of(entry): entry["plural"] for entry in entries if "plural" in entry}
