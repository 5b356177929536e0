"""The types that drivers and the engine exchange. Later releases only add to them."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from enum import Enum, StrEnum
from typing import Any, Generic, NamedTuple, Protocol, TypeVar, runtime_checkable

from reconciler.manifests.api_error import ApiError as ApiError
from reconciler.manifests.objects import Json, Kind, Manifest, dig

Facts = TypeVar("Facts")


@dataclass(frozen=True)
class Request:
    """A one-off operation that the pack declares and someone has asked for."""

    id: str
    name: str
    # Checked against the declaration, and with its defaults.
    parameters: Mapping[str, Json] = field(default_factory=dict)
    # The `notes` of the driver's last RequestProgress that reached status.
    notes: Mapping[str, Json] = field(default_factory=dict)


class RequestState(StrEnum):
    RUNNING = "Running"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    # Nothing was done.
    REFUSED = "Refused"


@dataclass(frozen=True)
class RequestProgress:
    """A driver's answer to the running request."""

    state: RequestState
    message: str
    # Kept in status. A note may be lost with its pass, so act on it only once `Request.notes` shows it.
    notes: Mapping[str, Json] = field(default_factory=dict)


@dataclass(frozen=True)
class Resource:
    """A custom resource that is valid and has its defaults."""

    manifest: Manifest
    # On everything that belongs to the resource; `Cluster.related` finds objects by them.
    labels: Mapping[str, str]
    # The one that is running. It is in status before a driver sees it.
    request: Request | None = None

    @property
    def name(self) -> str:
        return str(self.manifest["metadata"]["name"])

    @property
    def namespace(self) -> str:
        return str(self.manifest["metadata"].get("namespace", ""))

    @property
    def uid(self) -> str:
        return str(self.manifest["metadata"].get("uid", ""))

    @property
    def spec(self) -> dict[str, Any]:
        return dict(self.manifest["spec"])

    @property
    def status(self) -> dict[str, Any]:
        return dict(dig(self.manifest, "status", default={}))


class State(Enum):
    READY = "ready"
    # Not ready, and only time or others can change that.
    WAITING = "waiting"
    # Not ready, and the driver has steps left to take.
    WORKING = "working"
    # A person must change something.
    STALLED = "stalled"


@dataclass(frozen=True)
class Condition:
    type: str
    # None is written as the status "Unknown".
    holds: bool | None
    reason: str
    message: str = ""


@dataclass(frozen=True, kw_only=True)
class Action:
    """Subclass this for each kind of step. Carry preconditions, so that a late action is harmless."""

    # The Event's reason and text, written once the action is done.
    reason: str
    message: str
    # False for a step that must also happen while some rendered object cannot be applied.
    needs_objects_applied: bool = True
    # False for bookkeeping that is worth no Event.
    is_announced: bool = True
    # As "Kind/name", the rendered objects that must be applied first. None means all of them.
    needed_objects: Collection[str] | None = None


@dataclass(frozen=True)
class Decision:
    state: State
    reason: str
    message: str
    status: Mapping[str, Json] = field(default_factory=dict)
    conditions: Sequence[Condition] = ()
    action: Action | None = None
    # Seconds until the next pass, for facts that no watch reports.
    look_again_in: float | None = None
    # Exported as template_reconciler_<name>, labelled with the resource.
    gauges: Mapping[str, float] = field(default_factory=dict)
    # Must be given while `resource.request` is set.
    request: RequestProgress | None = None


class PlannedStep(NamedTuple):
    # The reason of the Event that the step will record.
    reason: str
    text: str


@dataclass(frozen=True)
class Forecast(Generic[Facts]):
    steps: Sequence[PlannedStep]
    # The risk while the steps run, and the starting state that was assumed.
    remark: str
    # The facts as they will be after the last step.
    facts: Facts


@dataclass(frozen=True)
class Deletion:
    """What goes with a resource, besides the objects that its templates render."""

    objects: Sequence[Manifest] = ()
    # The data that is lost, where no deleted claim or Secret shows it.
    warning: str = ""


class NotYet(Exception):
    """The application refused a step, which is tried again shortly. The text goes into status."""


class Unreachable(Exception):
    """A pod did not answer. That makes its state unknown, never lost."""


class Cluster(Protocol):
    """The resource's namespace, as a driver may use it. Requests raise ApiError."""

    def related(self, kind: Kind) -> list[Manifest]:
        """Cached objects with the resource's labels, of a kind that the pack owns or observes."""

    async def get(self, kind: Kind, name: str) -> Manifest | None:
        """Reads from the API server, bypassing the cache."""

    async def read(self, kind: Kind, name: str) -> Manifest | None:
        """Any object of a kind that the pack `reads`, from the cache. A change to it triggers a pass."""

    async def events(self, seen: Manifest) -> list[Manifest]:
        """Kubernetes' Events about an object, in no order. Each call is a request."""

    async def create(self, manifest: Manifest) -> None:
        """Fails if the name is taken."""

    async def patch(self, seen: Manifest, merge: Manifest) -> Manifest:
        """A JSON merge patch, which fails if the object has changed since it was seen."""

    async def delete(self, seen: Manifest) -> None:
        """Fails if the object has changed since it was seen."""

    def dial(self, pod: Manifest, port: int) -> AbstractAsyncContextManager[tuple[str, int]]:
        """A host and port that lead to the pod's port. Raises Unreachable."""


class Driver(Protocol[Facts]):
    async def observe(self, resource: Resource, cluster: Cluster) -> Facts:
        """Gathers the facts that `values` and `decide` need. It must change nothing."""

    def settled(self, resource: Resource) -> Facts:
        """What `observe` would find once the resource is Ready. Commands without a cluster use it."""

    def values(self, resource: Resource, facts: Facts) -> Mapping[str, Json]:
        """Pure. Templates see the result as `driver`."""

    def decide(self, resource: Resource, facts: Facts, desired: Sequence[Manifest]) -> Decision:
        """Chooses the resource's state and at most one action. Pure."""

    async def act(self, action: Action, cluster: Cluster) -> None:
        """Carries out the action that `decide` chose. Not called while the resource is paused."""


@runtime_checkable
class Simulator(Protocol[Facts]):
    """Optional for a driver: lets `diff` list the steps that a change would cause."""

    def simulate(
        self, resource: Resource, facts: Facts, desired: Sequence[Manifest], restarted: Collection[str]
    ) -> Forecast[Facts] | None:
        """Pure. `restarted` names the workloads whose pod template is about to change."""


@runtime_checkable
class CreationSimulator(Protocol):
    """Optional for a driver whose new resources change what already runs: lets `diff` list those steps."""

    def simulate_creation(self, resource: Resource, desired: Sequence[Manifest]) -> Forecast[Any] | None:
        """Pure. It has no facts, so its remark says what it assumes."""


@runtime_checkable
class DeletionForecaster(Protocol):
    """Optional for a driver that creates objects itself: lets `diff` show their deletion."""

    def deleted_with(self, resource: Resource, facts: Any, desired: Sequence[Manifest]) -> Deletion:
        """Pure. `diff` shows the result for a resource that is removed."""


@runtime_checkable
class Finalizer(Protocol):
    """Optional for a driver that has something to clean up before a resource goes."""

    async def finalize(self, resource: Resource, facts: Any, cluster: Cluster) -> None:
        """Raises NotYet until the clean-up is finished. It may be called again after that."""
