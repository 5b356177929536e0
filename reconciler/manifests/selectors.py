"""Label selectors, written as for kubectl's --selector."""

import re
from collections.abc import Mapping
from functools import lru_cache

_TERM = (
    r"(?a)\s*(?:!\s*(?P<absent>[\w./-]+)|(?P<key>[\w./-]+)"
    r"(?:\s*(?P<sign>==?|!=|<|>)\s*(?P<value>[\w.-]*)|\s+(?P<set>in|notin)\s*\((?P<values>[\w.,\s-]*)\))?)"
    r"\s*(?:,(?=.)|$)"
)


@lru_cache(maxsize=16)
def parse(selector: str) -> list[re.Match[str]]:
    terms: list[re.Match[str]] = []
    while (start := terms[-1].end() if terms else 0) < len(selector):
        if not (term := re.compile(_TERM).match(selector, start)):
            raise ValueError("write it as for kubectl, such as track=canary,tier notin (test)")
        terms.append(term)
    return terms


def matches(selector: str, labels: Mapping[str, str]) -> bool:
    return all(_holds(term, labels) for term in parse(selector.strip()))


def _holds(term: re.Match[str], labels: Mapping[str, str]) -> bool:
    if term["absent"]:
        return term["absent"] not in labels
    actual, operator = labels.get(term["key"]), term["sign"] or term["set"]
    if operator is None:
        return actual is not None
    if operator in ("<", ">"):
        if not (actual and actual.isdecimal() and term["value"].isdecimal()):
            return False
        return int(actual) < int(term["value"]) if operator == "<" else int(actual) > int(term["value"])
    allowed = [value.strip() for value in term["values"].split(",")] if term["set"] else [term["value"]]
    return (actual in allowed) != (operator in ("!=", "notin"))
