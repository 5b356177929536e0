"""Windows of time: which ones a resource has, whether each is open, and when that may change."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple

from reconciler.manifests.objects import Json, Manifest
from reconciler.manifests.paths import FieldPath, Item, select
from reconciler.manifests.problems import InputError, Problem, did_you_mean
from reconciler.packs.durations import seconds_in

_LONGEST = "366d"
_LONGEST_TEXT = 500


class Schedule(NamedTuple):
    start: str
    duration: str
    time_zone: str

    @classmethod
    def of(cls, fields: Json, path: FieldPath) -> "Schedule":
        """Raises InputError."""
        if not isinstance(fields, dict):
            raise InputError(Problem("must have a start and a duration", path))
        start, duration, zone = (str(fields.get(key) or "") for key in ("start", "duration", "timeZone"))
        schedule = cls(start, duration, zone or "UTC")
        if problems := [Problem(message, (*path, key)) for key, message in schedule._mistakes()]:
            raise InputError(*problems)
        return schedule

    @property
    def seconds(self) -> int:
        return seconds_in(self.duration)

    def state_at(self, now: float) -> tuple[bool, float]:
        """Whether it is open, and until when that is certain."""
        start = self._first_start_after(now - self.seconds)
        return (True, start + self.seconds) if start <= now else (False, start)

    def _first_start_after(self, moment: float) -> float:
        # Imported here, so that a pack without windows renders sooner.
        from zoneinfo import ZoneInfo

        from cronsim import CronSim

        starts = CronSim(self.start, datetime.fromtimestamp(moment, ZoneInfo(self.time_zone)))
        # In the hour that repeats when summer time ends, the library's first answer can lie in the past.
        return next((start.timestamp() for start in starts if start.timestamp() > moment), float("inf"))

    def _mistakes(self) -> Iterator[tuple[str, str]]:
        from cronsim import CronSim, CronSimError

        example = 'write the five fields of cron, such as "0 19 * * MON-FRI"'
        try:
            if len(self.start.split()) != 5 or len(self.start) > _LONGEST_TEXT:
                yield "start", example
            else:
                CronSim(self.start, datetime.min)
        except CronSimError as error:
            wrap = "; a range cannot wrap around, so write SAT,SUN or 22-23,0-6" * ("-" in self.start)
            yield "start", f"{str(error).lower()}: {example}{wrap}"
        if not 0 < self.seconds <= seconds_in(_LONGEST):
            yield "duration", f"must be from 1s to {_LONGEST}, such as 90m, 13h or 2d12h"
        if self.time_zone not in _time_zones():
            hint = did_you_mean(self.time_zone, _time_zones()) or ", such as Europe/Berlin"
            yield "timeZone", f"must be a name from the time zone database{hint}"

    def __str__(self) -> str:
        return f'from "{self.start}" in {self.time_zone} for {self.duration}'


@cache
def _time_zones() -> frozenset[str]:
    from zoneinfo import available_timezones

    # The machine's own zone would make a preview differ from the loop.
    return frozenset(available_timezones() - {"localtime"})


# A window in pack.yaml: its schedule, or the field of the resource that holds one or a list of them.
WindowRule = Schedule | FieldPath


@dataclass(frozen=True)
class Window:
    # Its key under `windows`, and its place if that is a list.
    alias: str
    index: int | None
    schedule: Schedule
    is_open: bool
    # When `is_open` may change, in seconds since the epoch.
    until: float

    @property
    def name(self) -> str:
        return self.alias if self.index is None else f"{self.alias}[{self.index}]"


def windows_of(
    rules: Mapping[str, WindowRule], resource: Manifest, now: float | None, forced: Mapping[str, bool]
) -> list[Window]:
    """With no time, all are closed. `forced` opens or closes some by name. Raises InputError."""
    windows = []
    for alias, rule in rules.items():
        for index, schedule in enumerate(_schedules(rule, resource)):
            state = (False, float("inf")) if now is None else schedule.state_at(now)
            window = Window(alias, index if _is_list(rule) else None, schedule, *state)
            windows.append(replace(window, is_open=forced.get(window.name, window.is_open)))
    return windows


def for_templates(rules: Mapping[str, WindowRule], windows: Sequence[Window]) -> dict[str, Any]:
    states = {alias: [window.is_open for window in windows if window.alias == alias] for alias in rules}
    return {alias: states[alias] if _is_list(rule) else any(states[alias]) for alias, rule in rules.items()}


def parse_time(text: str) -> float:
    """To seconds since the epoch. Raises ValueError."""
    if text == "now":
        return time.time()
    with suppress(ValueError):
        moment = datetime.fromisoformat(text)
        # Without an offset, the same text would mean another time on another machine.
        if moment.tzinfo and 1970 < moment.year < 9000:
            return moment.timestamp()
    raise ValueError("give a time with its offset, such as 2030-01-31T22:00+01:00 or 2030-01-31T21:00Z")


def _schedules(rule: WindowRule, resource: Manifest) -> list[Schedule]:
    if isinstance(rule, Schedule):
        return [rule]
    return [Schedule.of(fields, path) for path, fields in select(resource, rule) if fields is not None]


def _is_list(rule: WindowRule) -> bool:
    return not isinstance(rule, Schedule) and any(isinstance(step, Item) for step in rule)
