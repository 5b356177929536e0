"""A loaded pack. It never changes: an edited folder loads as another pack with another digest."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reconciler.driver import Driver, Finalizer
from reconciler.manifests.kinds import DEPLOYMENT, JOB, POD, REPLICA_SET, WORKLOADS
from reconciler.manifests.names import ON_DELETE
from reconciler.manifests.objects import Kind, Schema
from reconciler.packs.definition import Definition
from reconciler.packs.fetched import is_address
from reconciler.packs.schema.check import walk
from reconciler.packs.schema.renames import RENAMED_FROM
from reconciler.packs.schema.spec import DEPRECATED, PATCHES
from reconciler.packs.schema.status import REQUESTS, STEPS
from reconciler.packs.templating.engine import Engine

if TYPE_CHECKING:
    from reconciler.packs.charts.chart import Chart

STATUS_TEMPLATE = "_status.yaml.j2"
PROBES_TEMPLATE = "_probes.yaml.j2"
STEPS_TEMPLATE = "_steps.yaml.j2"
BUNDLED = "bundled:"
OPERATOR_VARIABLES = ("pods", "probes", "recorded", "done", "uid", "deleting", "request")


@dataclass(frozen=True, eq=False, repr=False)
class Pack:
    # What messages call the pack's folder.
    origin: str
    digest: str
    # Every file that the pack was loaded from, besides `chart_files`.
    texts: Mapping[str, str]
    definition: Definition
    engine: Engine
    # The templates that make objects, in the order in which they are applied.
    templates: tuple[str, ...]
    # What is under files/, for `file()`.
    files: Mapping[str, str]
    driver: Driver[Any] | None
    charts: tuple["Chart", ...]
    # The charts' files as they were read, by their names in the pack.
    chart_files: Mapping[str, bytes]

    @property
    def kind(self) -> Kind:
        return self.definition.resource.kind

    @cached_property
    def kinds(self) -> tuple[Kind, ...]:
        """The kind in each version that a resource may be written in. The current one is first."""
        return self.kind, *(Kind(f"{self.kind.group}/{name}", self.kind.name) for name in self.older_versions)

    @property
    def older_versions(self) -> tuple[str, ...]:
        return self.definition.resource.older_versions

    @property
    def plural(self) -> str:
        return self.definition.resource.plural

    @property
    def is_namespaced(self) -> bool:
        return self.definition.resource.is_namespaced

    @property
    def owns(self) -> tuple[Kind, ...]:
        return self.definition.owns

    @cached_property
    def observes(self) -> tuple[Kind, ...]:
        return tuple(self.definition.observes)

    @cached_property
    def watched_kinds(self) -> tuple[Kind, ...]:
        """Those whose objects with the owner labels a pass looks at."""
        return tuple(dict.fromkeys([*self.owns, *self.observes, *self.pod_kinds]))

    @cached_property
    def pod_kinds(self) -> tuple[Kind, ...]:
        """What it takes to find `pods`, besides the owned kinds. Empty if the templates need none."""
        makes_pods = any(kind == POD or kind.group_kind in WORKLOADS for kind in self.owns)
        if not (makes_pods and (self.has_probes or self.has_steps or "pods" in self.operator_variables)):
            return ()
        return (POD, REPLICA_SET) if DEPLOYMENT in self.owns else (POD,)

    @cached_property
    def has_probes(self) -> bool:
        return self.engine.stands_alone(PROBES_TEMPLATE)

    @cached_property
    def has_steps(self) -> bool:
        return self.engine.stands_alone(STEPS_TEMPLATE)

    @cached_property
    def operator_variables(self) -> frozenset[str]:
        """Those that its templates use. An older pack may have its own of such a name, and test for it."""
        is_newer = self.definition.has_uses or self.definition.requests or self.has_probes or self.has_steps
        return frozenset(
            name
            for name in OPERATOR_VARIABLES
            if self.engine.uses_variable(name) and (is_newer or not self.engine.assigns_variable(name))
        )

    @cached_property
    def is_operator(self) -> bool:
        """Only such a pack's evaluation has an `Operation`."""
        return bool(self.has_probes or self.has_steps or self.operator_variables)

    @cached_property
    def progress_fields(self) -> tuple[str, ...]:
        return (STEPS,) * self.has_steps + (REQUESTS,) * bool(self.definition.requests)

    @cached_property
    def always_cleans_up(self) -> bool:
        """Otherwise a resource has clean-up only while it renders an on-delete Job."""
        return "deleting" in self.operator_variables or isinstance(self.driver, Finalizer)

    @property
    def needs_finalizers(self) -> bool:
        """For `rbac`, which has no resource to render."""
        has_mark = any(ON_DELETE in text for text in self.texts.values())
        has_hook = any(chart.mentions("pre-delete", "post-delete", ON_DELETE) for chart in self.charts)
        return self.always_cleans_up or (JOB in self.owns and (has_mark or has_hook))

    @cached_property
    def read_kinds(self) -> tuple[Kind, ...]:
        return tuple(dict.fromkeys(rule.kind for rule in self.definition.reads.values()))

    @cached_property
    def spec_schema(self) -> Schema:
        """The author's schema, with the `patches` field that every resource has."""
        schema = self.definition.schema
        return schema | {"properties": schema.get("properties", {}) | {"patches": PATCHES}}

    @cached_property
    def has_renames(self) -> bool:
        return any(RENAMED_FROM in field for field, _ in walk(self.definition.schema, ()))

    @cached_property
    def stored_schema(self) -> Schema:
        """What the API server defaults and validates a spec with."""
        if not self.has_renames:
            return self.spec_schema
        from reconciler.packs.schema.both_names import with_both_names  # few packs need it

        return with_both_names(self.spec_schema)

    @cached_property
    def has_deprecations(self) -> bool:
        return any(DEPRECATED in field for field, _ in walk(self.definition.schema, ()))

    @property
    def has_status_template(self) -> bool:
        return STATUS_TEMPLATE in self.texts

    @cached_property
    def uses_last_ready(self) -> bool:
        """Only such a pack gets `status.lastReadySpec`, and the extra pass that a change to it causes."""
        # A chart's install hooks run until the resource has been Ready, and its upgrade hooks from then on.
        return self.engine.uses_variable("lastReady") or (bool(self.charts) and JOB in self.owns)

    @cached_property
    def uses_live(self) -> bool:
        """Only such a pack is rendered twice, to find the order, and has its objects loaded for that."""
        return self.engine.uses_variable("live", besides=STATUS_TEMPLATE)

    @property
    def library_folders(self) -> list[Path]:
        """Only meaningful for a pack that was loaded from the folder that its origin names."""
        places = () if is_address(self.origin) else self.definition.libraries.values()
        return [Path(self.origin, place) for place in places if not place.startswith(BUNDLED)]
