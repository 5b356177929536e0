"""Asks a driver which steps it will take for a change."""

from collections.abc import Iterable, Sequence
from typing import Any

from reconciler.driver import Forecast, Resource, Simulator
from reconciler.manifests.objects import Manifest
from reconciler.plan.changes import Change
from reconciler.preview.consequences import changes_pod_template
from reconciler.preview.report import Concern, Consequence


def forecast(
    driver: object, resource: Resource, facts: Any, desired: Sequence[Manifest], changes: Iterable[Change]
) -> Forecast[Any] | None:
    if not isinstance(driver, Simulator):
        return None
    restarted = {change.id.name for change in changes if changes_pod_template(change)}
    return driver.simulate(resource, facts, desired, restarted)


def as_consequences(found: Forecast[Any] | None) -> list[Consequence]:
    if not (found and found.steps):
        return []
    return [Consequence(Concern.STEPS, found.remark, tuple(found.steps))]
