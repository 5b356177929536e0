"""The permissions that the loop needs to serve some packs."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from reconciler.manifests.kinds import CLAIM, EVENT, POD, STATEFUL_SET, WORKLOADS
from reconciler.manifests.objects import Kind
from reconciler.packs.definition import Capability
from reconciler.packs.pack import Pack

READ = ("get", "list", "watch")
WRITE = ("create", "patch", "delete")


class Need(NamedTuple):
    kind: Kind
    verbs: tuple[str, ...]
    subresource: str = ""
    # Only the objects of these names.
    names: tuple[str, ...] = ()
    # Where, if not in the namespaces that are served. Empty for a kind that has no namespace.
    namespace: str | None = None

    @property
    def target(self) -> str:
        kind = f"{self.kind.name}.{self.kind.group}" if self.kind.group else self.kind.name
        words = [f"{kind}/{self.subresource}" if self.subresource else kind, *self.names]
        return " ".join(words) + (f" in {self.namespace}" if self.namespace else "")

    def covers(self, other: "Need") -> bool:
        return (
            (self.kind.group_kind, self.subresource) == (other.kind.group_kind, other.subresource)
            and self.namespace == other.namespace
            and self.names in ((), other.names)
            and set(other.verbs) <= set(self.verbs)
        )


def needs_of(pack: Pack) -> Iterator[Need]:
    yield Need(pack.kind, READ)
    yield Need(pack.kind, ("patch",), "status")
    # An owner reference that blocks deletion needs the right to update the owner's finalizers.
    yield Need(pack.kind, ("update",), "finalizers")
    owned = {kind.group_kind for kind in pack.owns}
    has_pods, has_claims = not owned.isdisjoint(WORKLOADS), CLAIM.group_kind in owned
    # Status quotes why a pod does not start or a claim has no volume. Often only an Event says so.
    yield Need(EVENT, ("create", "list") if pack.driver or has_pods or has_claims else ("create",))
    if has_pods:
        yield Need(POD, ("list",))
    # To grow the volumes of a StatefulSet, whose claim templates cannot change.
    if STATEFUL_SET.group_kind in owned:
        yield Need(CLAIM, ("list", "patch"))
    yield from (Need(kind, READ + WRITE) for kind in pack.owns)
    yield from (Need(kind, (*READ, *verbs)) for kind, verbs in pack.definition.observes.items())
    yield from read_needs(pack)
    yield from _operator_needs(pack)


def _operator_needs(pack: Pack) -> Iterator[Need]:
    uses = pack.definition.uses if pack.pod_kinds else ()
    yield from (Need(kind, READ) for kind in pack.pod_kinds)
    if Capability.RESTART in uses:
        yield Need(POD, ("delete",))
    # A WebSocket begins with a GET, and newer API servers check `create` too.
    if Capability.EXEC in uses:
        yield Need(POD, ("get", "create"), "exec")
    if pack.needs_finalizers:
        yield Need(pack.kind, ("patch",))


def read_needs(pack: Pack) -> Iterator[Need]:
    """As narrow as the pack's literals allow. The loop watches exactly this."""
    for rule in pack.definition.reads.values():
        namespace = (rule.fixed_namespace or None) if rule.is_namespaced else ""
        yield Need(rule.kind, READ, names=(rule.fixed_name,) if rule.fixed_name else (), namespace=namespace)
        # A driver may ask for any object of these kinds in the resource's namespace.
        if pack.driver and rule.is_namespaced:
            yield Need(rule.kind, READ)


def merged(needs: Iterable[Need]) -> dict[str, Need]:
    by_target: dict[str, Need] = {}
    for need in needs:
        first = by_target.get(need.target, need)
        by_target[need.target] = first._replace(verbs=tuple(dict.fromkeys(first.verbs + need.verbs)))
    wide = [need for need in by_target.values() if not need.names]
    return {
        target: need
        for target, need in by_target.items()
        if not (need.names and any(other.covers(need) for other in wide))
    }


def needed_permissions(packs: Sequence[Pack]) -> dict[str, Need]:
    return merged(need for pack in packs for need in needs_of(pack))
