"""The interface between the engine and a driver: installed Python that does what templates cannot say.

In each pass the engine calls `observe`, renders with `values`, calls `decide`, applies the objects,
and calls `act`. A driver keeps nothing in memory, so any step can be repeated after a crash.
"""

from reconciler.driver.interface import (
    Action,
    ApiError,
    Cluster,
    Condition,
    Decision,
    Deletion,
    DeletionForecaster,
    Driver,
    Forecast,
    NotYet,
    PlannedStep,
    Resource,
    Simulator,
    State,
    Unreachable,
)

__all__ = [
    "Action",
    "ApiError",
    "Cluster",
    "Condition",
    "Decision",
    "Deletion",
    "DeletionForecaster",
    "Driver",
    "Forecast",
    "NotYet",
    "PlannedStep",
    "Resource",
    "Simulator",
    "State",
    "Unreachable",
]
