"""A loaded pack. It never changes: an edited folder loads as another pack with another digest."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from reconciler.driver import Driver
from reconciler.manifests.objects import Kind, Manifest, Schema
from reconciler.packs.templating.engine import Engine

STATUS_TEMPLATE = "_status.yaml.j2"


@dataclass(frozen=True, eq=False)
class Pack:
    # What messages call the pack's folder.
    origin: str
    digest: str
    # Every file that it was loaded from.
    texts: Mapping[str, str]
    # pack.yaml, checked and with its defaults.
    definition: Mapping[str, Any]
    spec_schema: Schema
    engine: Engine
    # The templates that make objects, in the order in which they are applied.
    templates: tuple[str, ...]
    # What is under files/, for `file()`.
    files: Mapping[str, str]
    has_status_template: bool
    # Status holds the last spec that was Ready only for packs that look at it.
    uses_last_ready: bool
    has_deprecations: bool
    driver: Driver[Any] | None

    @cached_property
    def kind(self) -> Kind:
        resource = self.definition["resource"]
        return Kind(f"{resource['group']}/{resource['version']}", resource["kind"])

    @cached_property
    def owns(self) -> tuple[Kind, ...]:
        return self._kinds("owns")

    @cached_property
    def observes(self) -> tuple[Kind, ...]:
        return self._kinds("observes")

    @cached_property
    def read_kinds(self) -> tuple[Kind, ...]:
        return tuple(dict.fromkeys(map(Kind.of, self.definition["reads"].values())))

    @cached_property
    def readiness(self) -> dict[Kind, Manifest]:
        return {Kind.of(rule): rule for rule in self.definition["readiness"]}

    @property
    def plural(self) -> str:
        return str(self.definition["resource"]["plural"])

    @property
    def library_folders(self) -> list[Path]:
        """Of a pack that was loaded from a folder that its origin names."""
        return [Path(self.origin, place) for place in self.definition["libraries"].values()]

    @property
    def is_namespaced(self) -> bool:
        return bool(self.definition["resource"]["scope"] == "Namespaced")

    @property
    def keeps_manual_additions(self) -> bool:
        return bool(self.definition["manualAdditions"] == "keep")

    def _kinds(self, key: str) -> tuple[Kind, ...]:
        entries: list[Manifest] = self.definition[key]
        return tuple(map(Kind.of, entries))
