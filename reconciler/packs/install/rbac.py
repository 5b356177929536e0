"""The roles and bindings of an installation."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from reconciler.manifests.kinds import CRD, LEASE, POD, RBAC_GROUP, REVISION
from reconciler.manifests.names import guess_plural
from reconciler.manifests.objects import Kind, Manifest
from reconciler.manifests.problems import Problem
from reconciler.manifests.schemas.catalog import Catalog
from reconciler.packs.definition import Capability
from reconciler.packs.install.permissions import READ, WRITE, Need, merged, needs_of
from reconciler.packs.install.webhook import WebhookService
from reconciler.packs.pack import Pack


class Feature(StrEnum):
    """What `run` does only on request, and needs more permissions for."""

    LEADER_ELECT = "leader-elect"
    MAX_UPDATING = "max-updating"
    INSTALL_CRDS = "install-crds"
    RESOURCES = "resources"
    PRUNE = "prune"
    PORT_FORWARD = "port-forward"


@dataclass(frozen=True)
class Account:
    namespace: str
    name: str


class Grants:
    def __init__(
        self,
        packs: Sequence[Pack],
        catalog: Catalog,
        name: str,
        account: Account,
        features: Iterable[Feature],
        webhook_service: str | None = None,
    ) -> None:
        self._webhook = WebhookService(account.namespace, webhook_service) if webhook_service else None
        self._catalog, self._packs = catalog, packs
        self._name, self._account, self._features = name, account, set(features)
        self._plurals = {kind: plural for pack in packs for kind, plural in pack.definition.plurals.items()}
        self.warnings = [
            Problem(
                f"{pack.kind.name} renders roles, so the reconciler also needs all that they grant",
                is_warning=True,
            )
            for pack in self._packs
            if any(kind.group == RBAC_GROUP for kind in pack.owns)
        ]

    def manifests(self, namespaces: Sequence[str]) -> list[Manifest]:
        """The roles and bindings. An empty `namespaces` means the whole cluster."""
        by_place: dict[str, list[Need]] = {place: [] for place in namespaces or [""]}
        for need in (need for pack in self._packs for need in self._to_serve(pack)):
            for place in (namespaces or [""]) if need.namespace is None else [need.namespace]:
                by_place.setdefault(place, []).append(need._replace(namespace=None))
        objects = []
        for place, needs in by_place.items():
            everywhere = list(merged(by_place.get("", ())).values()) if place else []
            lacking = [need for need in needs if not any(granted.covers(need) for granted in everywhere)]
            # Another name, so that it cannot replace the role of an installation that serves that place.
            objects += self._role("" if place in (namespaces or [""]) else "-reads", place, lacking)
        objects += self._role("-state", self._account.namespace, list(self._in_own_namespace()))
        if Feature.INSTALL_CRDS in self._features:
            names = tuple(sorted(f"{pack.plural}.{pack.kind.group}" for pack in self._packs))
            objects += self._role("-crds", "", [Need(CRD, ("get", "create", "patch"), names=names)])
        if self._webhook:
            objects += self._role("-webhook", "", [self._webhook.configuration_need])
        return objects

    def _to_serve(self, pack: Pack) -> Iterator[Need]:
        yield from needs_of(pack)
        if self._features & {Feature.RESOURCES, Feature.PRUNE}:
            yield Need(pack.kind, WRITE if Feature.PRUNE in self._features else ("create", "patch"))
        dials_pods = pack.driver or (pack.pod_kinds and Capability.HTTP in pack.definition.uses)
        if Feature.PORT_FORWARD in self._features and dials_pods:
            yield Need(POD, ("get", "create"), "portforward")

    def _in_own_namespace(self) -> Iterator[Need]:
        if Feature.LEADER_ELECT in self._features:
            yield Need(LEASE, (*READ, "create", "patch"))
        if Feature.MAX_UPDATING in self._features:
            yield Need(REVISION, ("list", "watch", *WRITE))
        if self._webhook:
            yield self._webhook.secret_need

    def _role(self, suffix: str, namespace: str, needs: Sequence[Need]) -> list[Manifest]:
        if not needs:
            return []
        kind, name = "Role" if namespace else "ClusterRole", self._name + suffix
        metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
        subject = {"kind": "ServiceAccount", "name": self._account.name, "namespace": self._account.namespace}
        return [
            {
                "apiVersion": f"{RBAC_GROUP}/v1",
                "kind": kind,
                "metadata": metadata,
                "rules": self._rules(needs),
            },
            {
                "apiVersion": f"{RBAC_GROUP}/v1",
                "kind": f"{kind}Binding",
                "metadata": metadata,
                "roleRef": {"apiGroup": RBAC_GROUP, "kind": kind, "name": name},
                "subjects": [subject],
            },
        ]

    def _rules(self, needs: Sequence[Need]) -> list[Manifest]:
        resources: dict[tuple[str, tuple[str, ...], tuple[str, ...]], list[str]] = {}
        for need in merged(needs).values():
            verbs = tuple(verb for verb in (*READ, *WRITE, "update") if verb in need.verbs)
            resource = "/".join(filter(None, [self._plural(need.kind), need.subresource]))
            resources.setdefault((need.kind.group, verbs, need.names), []).append(resource)
        return [
            {"apiGroups": [group], "resources": sorted(listed)}
            | ({"resourceNames": list(names)} if names else {})
            | {"verbs": list(verbs)}
            for (group, verbs, names), listed in sorted(resources.items())
        ]

    def _plural(self, kind: Kind) -> str:
        if known := self._catalog.plural(kind) or self._plurals.get(kind):
            return known
        guess = guess_plural(kind.name)
        message = f"the plural of {kind} is guessed to be {guess}: give it in pack.yaml, or pass --crds"
        self.warnings.append(Problem(message, is_warning=True))
        return guess
