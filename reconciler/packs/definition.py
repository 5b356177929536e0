"""pack.yaml as types. `pack_format.yaml` describes each field."""

from collections.abc import Mapping
from enum import StrEnum
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from reconciler.manifests.kinds import RBAC_GROUP
from reconciler.manifests.names import DNS_SUBDOMAIN
from reconciler.manifests.objects import Kind, Manifest, Schema
from reconciler.manifests.paths import FieldPath, Item, parse_path
from reconciler.manifests.schemas.catalog import Catalog
from reconciler.manifests.schemas.cel import ReadinessRule
from reconciler.packs.durations import seconds_in
from reconciler.packs.windows import Schedule, WindowRule

_DEFAULT_LIMIT = 100


class ResourceType(NamedTuple):
    kind: Kind
    plural: str
    is_namespaced: bool
    description: str | None
    short_names: list[str] | None
    categories: list[str] | None
    # The limits on a resource's name.
    name_schema: Schema | None
    older_versions: tuple[str, ...]

    @property
    def version(self) -> str:
        return self.kind.api_version.rpartition("/")[2]

    @property
    def scope(self) -> str:
        return "Namespaced" if self.is_namespaced else "Cluster"


class ReadRule(NamedTuple):
    kind: Kind
    is_namespaced: bool
    # Exactly one of `name`, `name_from` and `selector` is set. Texts may have {name} and {namespace} in them.
    name: str | None
    name_from: FieldPath | None
    selector: Mapping[str, str]
    limit: int
    # With neither, it is the resource's own.
    namespace: str | None
    namespace_from: FieldPath | None
    is_optional: bool

    @property
    def is_list(self) -> bool:
        return bool(self.selector) or any(isinstance(step, Item) for step in self.name_from or ())

    @property
    def fixed_name(self) -> str:
        """Empty if the resource has a say in it."""
        return _literal(self.name)

    @property
    def fixed_namespace(self) -> str:
        return _literal(self.namespace)

    @property
    def is_fixed(self) -> bool:
        return bool(self.fixed_name and self.fixed_namespace)

    def allows_name(self, name: str) -> bool:
        # Roles and their bindings may have colons in their names.
        return bool(
            DNS_SUBDOMAIN.fullmatch(name.replace(":", "-") if self.kind.group == RBAC_GROUP else name)
        )


def _literal(text: str | None) -> str:
    return "" if text is None or "{" in text else text


class PatchRule(NamedTuple):
    """An item of `protect` or `patchable`: fields that `spec.patches` may not change, or may."""

    kind: str
    # None for every object of the kind. `{name}` in it stands for the resource's name.
    name: str | None
    paths: tuple[str, ...]

    def covers(self, manifest: Manifest, resource_name: str) -> bool:
        wanted = self.name and self.name.replace("{name}", resource_name)
        return self.kind == manifest["kind"] and wanted in (None, manifest["metadata"]["name"])


class Capability(StrEnum):
    """An item of `uses`. Each is also the key of such a probe or step."""

    EXEC = "exec"
    HTTP = "http"
    RESTART = "restart"


class RequestRule(NamedTuple):
    description: str
    # Of all parameters, as one object.
    parameters: Schema
    timeout: int


def parameters_schema(rule: Manifest) -> Schema:
    return {"type": "object", "properties": rule["parameters"], "required": rule["required"]}


class ChartRule(NamedTuple):
    path: str
    # The template that makes the values.
    values: str | None
    kube_version: str
    api_versions: list[str]
    # For a cluster-scoped resource. `namespace` may have {name} in it.
    namespace: str
    namespace_from: FieldPath | None
    cluster_scoped_kinds: list[str]

    @classmethod
    def of(cls, rule: Manifest) -> "ChartRule":
        return cls(
            path=str(PurePosixPath(rule["path"])),
            values=rule.get("values"),
            kube_version=rule["kubeVersion"],
            api_versions=rule["apiVersions"],
            namespace=rule.get("namespace", "{name}"),
            namespace_from=parse_path(rule["namespaceFrom"]) if "namespaceFrom" in rule else None,
            cluster_scoped_kinds=rule["clusterScopedKinds"],
        )


class Definition(NamedTuple):
    # Of the pack, and not of its resource's API.
    version: str | None
    resource: ResourceType
    schema: Schema
    status_schema: Schema
    # `printer_columns` and `scale` are copied into the CRD unchanged.
    printer_columns: list[Manifest]
    scale: Manifest | None
    owns: tuple[Kind, ...]
    # For each observed kind, the RBAC verbs that the driver needs besides reading.
    observes: Mapping[Kind, tuple[str, ...]]
    reads: Mapping[str, ReadRule]
    windows: Mapping[str, WindowRule]
    # The plurals that the author gave for kinds that are not built in.
    plurals: Mapping[Kind, str]
    protect: tuple[PatchRule, ...]
    # None if patches may change any field that is not protected.
    patchable: tuple[PatchRule, ...] | None
    readiness: Mapping[Kind, ReadinessRule]
    driver: str | None
    keeps_manual_additions: bool
    libraries: Mapping[str, str]
    charts: tuple[ChartRule, ...]
    uses: frozenset[Capability]
    # Even an empty list shows that the pack was written for probes and steps.
    has_uses: bool
    requests: Mapping[str, RequestRule]

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> "Definition":
        """`fields` is a pack.yaml that has been checked and has its defaults. Raises InputError."""
        resource, reads = fields["resource"], fields["reads"]
        observes: dict[Kind, tuple[str, ...]] = {}
        for entry in fields["observes"]:
            observes[Kind.of(entry)] = (*observes.get(Kind.of(entry), ()), *entry["verbs"])
        return cls(
            version=fields.get("version"),
            resource=ResourceType(
                kind=Kind(f"{resource['group']}/{resource['version']}", resource["kind"]),
                plural=resource["plural"],
                is_namespaced=resource["scope"] == "Namespaced",
                description=resource.get("description"),
                short_names=resource.get("shortNames"),
                categories=resource.get("categories"),
                name_schema=resource.get("name"),
                older_versions=tuple(resource.get("olderVersions", ())),
            ),
            schema=fields["schema"],
            status_schema=fields["statusSchema"],
            printer_columns=fields["printerColumns"],
            scale=fields.get("scale"),
            owns=tuple(map(Kind.of, fields["owns"])),
            observes=observes,
            reads={alias: _read_rule(rule) for alias, rule in reads.items()},
            windows={
                alias: parse_path(rule["from"]) if "from" in rule else Schedule.of(rule, ("windows", alias))
                for alias, rule in fields["windows"].items()
            },
            plurals={
                Kind.of(entry): entry["plural"]
                for entry in (*fields["owns"], *fields["observes"], *reads.values())
                if "plural" in entry
            },
            protect=_patch_rules(fields["protect"]),
            patchable=_patch_rules(fields["patchable"]) if "patchable" in fields else None,
            readiness={
                Kind.of(rule): ReadinessRule(rule["ready"], rule.get("failed"), rule.get("message"))
                for rule in fields["readiness"]
            },
            driver=fields.get("driver"),
            keeps_manual_additions=fields["manualAdditions"] == "keep",
            libraries=fields["libraries"],
            charts=tuple(map(ChartRule.of, fields["charts"])),
            uses=frozenset(map(Capability, fields.get("uses", ()))),
            has_uses="uses" in fields,
            requests={
                name: RequestRule(
                    rule.get("description", ""), parameters_schema(rule), seconds_in(rule["timeout"])
                )
                for name, rule in fields["requests"].items()
            },
        )


def _patch_rules(rules: list[Manifest]) -> tuple[PatchRule, ...]:
    return tuple(PatchRule(rule["kind"], rule.get("name"), tuple(rule["paths"])) for rule in rules)


def reads_a_namespaced_kind(rule: Manifest) -> bool:
    known = Catalog().is_namespaced(Kind.of(rule))
    return rule.get("scope") != "Cluster" if known is None else known


def _read_rule(rule: Manifest) -> ReadRule:
    name_from, namespace_from = (
        parse_path(rule[key]) if key in rule else None for key in ("nameFrom", "namespaceFrom")
    )
    return ReadRule(
        kind=Kind.of(rule),
        is_namespaced=reads_a_namespaced_kind(rule),
        name=rule.get("name"),
        name_from=name_from,
        selector=rule.get("selector", {}),
        limit=rule.get("limit", _DEFAULT_LIMIT) if "selector" in rule else 1,
        namespace=rule.get("namespace"),
        namespace_from=namespace_from,
        is_optional=rule["optional"],
    )
