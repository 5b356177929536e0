"""Lengths of time as packs write them, such as 90s or 2d12h."""

import re

_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_PART = r"([0-9]{1,9})([dhms])"


def seconds_in(text: str) -> int:
    """0 for a text that is no duration."""
    if not re.fullmatch(f"(?:{_PART}){{1,4}}", text):
        return 0
    return sum(int(count) * _SECONDS[unit] for count, unit in re.findall(_PART, text))


def why_not_within(text: str, longest: str) -> str | None:
    is_within = 0 < seconds_in(text) <= seconds_in(longest)
    return None if is_within else f"must be from 1s to {longest}, as whole numbers with units: 30s, 1m30s"
