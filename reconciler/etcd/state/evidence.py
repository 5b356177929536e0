"""What is known of the data on a member's volume. Only a well-formed report gives anything but Unknown."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class HasData:
    # NAMESPACE/NAME, if the data is another resource's.
    owner: str | None = None
    cluster_id: str | None = None
    revision: int | None = None
    # The term and index of the last raft log entry, by which raft tells the newer of two logs.
    log_position: tuple[int, int] | None = None
    is_damaged: bool = False
    # A recovery has moved the data to before-recovery/, where no member starts on it.
    is_set_aside: bool = False


@dataclass(frozen=True)
class Empty:
    """Proved empty."""

    # The volume itself no longer exists.
    is_gone: bool = False


@dataclass(frozen=True)
class Unknown:
    """The volume may hold data, so this justifies no empty start, no removal and no deletion."""

    why: str


@dataclass(frozen=True)
class NotExamined(Unknown):
    """No script has reported on the volume yet."""


Evidence = HasData | Empty | Unknown

NOT_EXAMINED = NotExamined("it has not been examined")
DAMAGED = HasData(is_damaged=True)

_FIXED_REPORTS: dict[str, Evidence] = {
    "volume: empty": Empty(),
    "volume: damaged": DAMAGED,
    "volume: set aside": HasData(is_set_aside=True),
    "volume: held": HasData(),
    # From the first release's pack, whose script says this also of a folder that it cannot list.
    "empty": Unknown("this version of the pack cannot tell an empty volume from an unreadable one"),
}
_FOREIGN = re.compile(r"volume: belongs to ([\w./:-]{1,200})", re.ASCII)
# Prometheus writes a large revision with an exponent. The short form is the first release's.
_REPLAYED = re.compile(
    r"(?:volume: )?revision (?P<revision>\d{1,19}|\d(?:\.\d{1,18})?e\+\d\d)"
    r"(?: cluster (?P<cluster>[0-9a-f]{1,16})(?: term (?P<term>\d{1,20}) index (?P<index>\d{1,20}))?)?",
    re.ASCII,
)


def read_report(text: str) -> Evidence | None:
    """Parses a pack script's report on a volume. None for any other text."""
    if match := _FOREIGN.fullmatch(text):
        return HasData(owner=match[1])
    if match := _REPLAYED.fullmatch(text):
        return HasData(
            cluster_id=match["cluster"],
            revision=int(float(match["revision"])),
            log_position=(int(match["term"]), int(match["index"])) if match["term"] else None,
        )
    return _FIXED_REPORTS.get(text)
