"""How long to wait, with jitter so that clients that failed together do not return together."""

import random


def jittered(seconds: float, spread: float = 0.2) -> float:
    """Never less than `seconds`."""
    return seconds * random.uniform(1, 1 + spread)


def backoff(failures: int, first: float, longest: float) -> float:
    return jittered(min(first * 2 ** min(failures - 1, 30), longest))
