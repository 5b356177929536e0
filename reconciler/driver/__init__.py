"""The public Python API: all that a driver needs. A driver does what templates cannot say.

In each pass the engine calls `observe`, renders with `values`, calls `decide`, applies the objects,
and calls `act`. A driver keeps nothing in memory, so any step can be repeated after a crash.
"""

from reconciler.driver.interface import (
    Action,
    Cluster,
    Condition,
    Decision,
    Deletion,
    DeletionForecaster,
    Driver,
    Finalizer,
    Forecast,
    NotYet,
    PlannedStep,
    Request,
    RequestProgress,
    RequestState,
    Resource,
    Simulator,
    State,
    Unreachable,
)
from reconciler.manifests.api_error import ApiError, Cause
from reconciler.manifests.kinds import CLAIM, CONFIG_MAP, JOB, POD, SECRET, STATEFUL_SET
from reconciler.manifests.objects import (
    Json,
    Kind,
    Manifest,
    ObjectId,
    annotation,
    condition,
    controller_of,
    dig,
    is_being_deleted,
)
from reconciler.manifests.quantity import parse_quantity

__all__ = [
    "CLAIM",
    "CONFIG_MAP",
    "JOB",
    "POD",
    "SECRET",
    "STATEFUL_SET",
    "Action",
    "ApiError",
    "Cause",
    "Cluster",
    "Condition",
    "Decision",
    "Deletion",
    "DeletionForecaster",
    "Driver",
    "Finalizer",
    "Forecast",
    "Json",
    "Kind",
    "Manifest",
    "NotYet",
    "ObjectId",
    "PlannedStep",
    "Request",
    "RequestProgress",
    "RequestState",
    "Resource",
    "Simulator",
    "State",
    "Unreachable",
    "annotation",
    "condition",
    "controller_of",
    "dig",
    "is_being_deleted",
    "parse_quantity",
]
