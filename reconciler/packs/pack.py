"""A loaded pack. It never changes: an edited folder loads as another pack with another digest."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from reconciler.driver import Driver
from reconciler.manifests.objects import Kind, Schema
from reconciler.packs.definition import Definition
from reconciler.packs.schema.check import walk
from reconciler.packs.schema.spec import DEPRECATED, PATCHES
from reconciler.packs.templating.engine import Engine

STATUS_TEMPLATE = "_status.yaml.j2"


@dataclass(frozen=True, eq=False)
class Pack:
    # What messages call the pack's folder.
    origin: str
    digest: str
    # Every file that the pack was loaded from.
    texts: Mapping[str, str]
    definition: Definition
    engine: Engine
    # The templates that make objects, in the order in which they are applied.
    templates: tuple[str, ...]
    # What is under files/, for `file()`.
    files: Mapping[str, str]
    driver: Driver[Any] | None

    @property
    def kind(self) -> Kind:
        return self.definition.resource.kind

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
    def read_kinds(self) -> tuple[Kind, ...]:
        return tuple(dict.fromkeys(rule.kind for rule in self.definition.reads.values()))

    @cached_property
    def spec_schema(self) -> Schema:
        """The author's schema, with the `patches` field that every resource has."""
        schema = self.definition.schema
        return schema | {"properties": schema.get("properties", {}) | {"patches": PATCHES}}

    @cached_property
    def has_deprecations(self) -> bool:
        return any(DEPRECATED in field for field, _ in walk(self.definition.schema, ()))

    @property
    def has_status_template(self) -> bool:
        return STATUS_TEMPLATE in self.texts

    @cached_property
    def uses_last_ready(self) -> bool:
        """Only such a pack gets `status.lastReadySpec`, and the extra pass that a change to it causes."""
        return self.engine.uses_variable("lastReady")

    @cached_property
    def uses_live(self) -> bool:
        """Only such a pack is rendered twice, to find the order, and has its objects loaded for that."""
        return self.engine.uses_variable("live", besides=STATUS_TEMPLATE)

    @property
    def library_folders(self) -> list[Path]:
        """Only meaningful for a pack that was loaded from the folder that its origin names."""
        return [Path(self.origin, place) for place in self.definition.libraries.values()]
