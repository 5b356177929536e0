"""The string formats of an OpenAPI schema that are checked. Others are left to the API server."""

import base64
import datetime
import ipaddress
import re
from collections.abc import Callable


def _matching(pattern: str) -> Callable[[str], object]:
    def check(text: str) -> None:
        if not re.fullmatch(pattern, text):
            raise ValueError

    return check


def _date_time(text: str) -> None:
    _matching(r"(?i)\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)")(text)
    datetime.datetime.fromisoformat(text.upper())


def _cidr(text: str) -> None:
    _matching(r".+/\d+")(text)
    ipaddress.ip_network(text, strict=False)


_FORMATS: dict[str, tuple[Callable[[str], object], str]] = {
    "byte": (lambda text: base64.b64decode(re.sub("[\r\n]", "", text), validate=True), "base64 text"),
    "cidr": (_cidr, "an address range such as 192.0.2.0/24"),
    "date": (lambda text: datetime.datetime.strptime(text, "%Y-%m-%d"), "a date such as 2030-01-31"),
    "date-time": (_date_time, "a time such as 2030-01-31T12:00:00Z"),
    "duration": (_matching(r"(?s)[-+]?0|.*\d\.?\s*[a-zA-Zµ].*"), "a duration such as 1h30m"),
    "email": (_matching(r"[^@]+@[^@]+"), "an email address"),
    "ipv4": (ipaddress.IPv4Address, "an IPv4 address"),
    "ipv6": (ipaddress.IPv6Address, "an IPv6 address"),
    "uri": (_matching(r"/.*|[a-zA-Z][a-zA-Z0-9+.-]*:.*"), "an absolute URI"),
    "uuid": (_matching(r"(?i)[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}"), "a UUID"),
}


def format_mismatch(text: str, format_: str) -> str | None:
    """What the text should have been, if it is not in the format."""
    if format_ not in _FORMATS:
        return None
    check, expected = _FORMATS[format_]
    try:
        check(text)
    except ValueError:
        return expected
    return None
