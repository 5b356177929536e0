"""Times are seconds since 1970 in the program, and UTC as text."""

from datetime import UTC, datetime


def text_of(seconds: float, precision: str = "seconds") -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec=precision).replace("+00:00", "Z")


def for_a_name(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y%m%dT%H%M%SZ}"


def seconds_of(text: str) -> float:
    return datetime.fromisoformat(text.upper()).timestamp()
