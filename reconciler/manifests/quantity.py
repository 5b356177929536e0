"""Kubernetes quantities, such as `500m` and `1Gi`."""

import re
from fractions import Fraction
from functools import lru_cache

from reconciler.manifests.objects import Json

_SUFFIXES = {
    **{suffix: Fraction(1000) ** (power - 3) for power, suffix in enumerate([*"num", "", *"kMGTPE"])},
    **{f"{prefix}i": Fraction(1024) ** (power + 1) for power, prefix in enumerate("KMGTPE")},
}
_QUANTITY = re.compile(
    rf"([-+]?(?:\d{{1,40}}\.?\d{{0,40}}|\.\d{{1,40}}))(?:([eE][-+]?\d\d?)|({'|'.join(_SUFFIXES)}))", re.ASCII
)
# Longer than any quantity, so that the cache keeps no large text.
_MAX_LENGTH = 100


def parse_quantity(value: Json) -> Fraction | None:
    """The amount, or None for anything that is not a quantity."""
    return _parse(str(value).strip()[:_MAX_LENGTH])


@lru_cache(maxsize=256)
def _parse(text: str) -> Fraction | None:
    match = _QUANTITY.fullmatch(text)
    if match is None:
        return None
    number, exponent, suffix = match.groups()
    return Fraction(number + (exponent or "")) * _SUFFIXES[suffix or ""]


def format_quantity(amount: Fraction) -> str:
    """The shortest spelling with a whole number."""
    if not amount:
        return "0"
    spellings = [
        f"{amount / unit}{suffix}" for suffix, unit in _SUFFIXES.items() if (amount / unit).denominator == 1
    ]
    return min(spellings, key=len, default=str(float(amount)))
