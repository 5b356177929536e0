"""A step as `_steps.yaml.j2` renders it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from reconciler.manifests.objects import Json
from reconciler.packs.steps.application import Pod
from reconciler.packs.steps.calls import Call
from reconciler.packs.templating.pending import LiveField


@dataclass(frozen=True)
class Step:
    name: str
    # None for a restart.
    call: Call | None
    # None for a request to a URL.
    pod: Pod | None
    timeout: int
    container: str | None = None
    # The HTTP statuses that count as success, besides those from 200 to 299.
    accepted: Sequence[int] = ()
    expect: Mapping[str, Mapping[str, Json]] = field(default_factory=dict)
    record: Mapping[str, Json] = field(default_factory=dict)
    is_retried: bool = False
    even_if_unready: bool = False

    @property
    def is_restart(self) -> bool:
        return self.call is None


class Hold(NamedTuple):
    """A `wait` or a `stall`."""

    why: str
    is_stall: bool


@dataclass(frozen=True)
class DueSteps:
    steps: Sequence[Step | Hold] = ()
    # The pending values that the template needs. With any, what is due is unknown.
    awaited: tuple[LiveField, ...] = ()
    # Those that it went on without, as with `default`.
    skipped: tuple[LiveField, ...] = ()

    @property
    def first(self) -> Step | Hold | None:
        return self.steps[0] if self.steps else None
