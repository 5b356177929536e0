"""Finds and edits calls in Go templates, for the two functions that rendering twice would not give away.

`now` is the same within a second or a day, and `keys` often returns the same order by chance.
"""

import re
from collections.abc import Iterator

_TEXT = rb"""(?:"(?:\\.|[^"\\\n])*+"|`[^`]*+`|'(?:\\.|[^'\\\n])++'|/\*.*?\*/)"""
_ACTION = re.compile(rb"\{\{(?:" + _TEXT + rb"|(?!\}\}|\{\{).)*+\}\}", re.DOTALL)
_TOKEN = re.compile(_TEXT + rb"|[\w.$]+|[()|]|(?:\s-)?\}\}", re.DOTALL)
# 401 days, 13 hours, a minute and a second: every part of a date differs.
_LATER = b'(dateModify "9637h1m1s" now)'


def with_a_later_clock(template: bytes) -> bytes:
    def move(action: re.Match[bytes]) -> bytes:
        return _TOKEN.sub(lambda token: re.sub(rb"\Anow\b", _LATER, token[0]), action[0])

    return _ACTION.sub(move, template) if b"now" in template else template


def with_sorted_keys(template: bytes) -> bytes:
    """Go returns a map's keys in any order, so the sorted one is among the chart's own outputs."""
    return _ACTION.sub(_sort_keys, template) if b"keys" in template else template


def _sort_keys(action: re.Match[bytes]) -> bytes:
    # For each open parenthesis, whether the command in it is a call of `keys`.
    is_in_call = [False]

    def edit(token: re.Match[bytes]) -> bytes:
        text = token[0]
        if text == b"(":
            is_in_call.append(False)
        elif text == b"keys":
            is_in_call[-1] = True
        elif text in (b")", b"|") or text.endswith(b"}}"):
            ends_a_call, is_in_call[-1] = is_in_call[-1], False
            if text == b")" and len(is_in_call) > 1:
                is_in_call.pop()
            return b" | sortAlpha " * ends_a_call + text
        return text

    return _TOKEN.sub(edit, action[0])


def lines_using(word: bytes, template: bytes) -> Iterator[int]:
    """`word` is a function, or the end of a chain of fields such as `.Release.Revision`."""
    for action in _ACTION.finditer(template) if word in template else ():
        tokens = _TOKEN.findall(action[0])
        if any(token.endswith(word) if word.startswith(b".") else token == word for token in tokens):
            yield template.count(b"\n", 0, action.start()) + 1


def may_read_the_clock(text: bytes) -> bool:
    """For a text whose templates may be quoted, as they are in values."""
    return b"now" in text and re.search(rb"\{\{[^{}]{0,200}\bnow\b", text) is not None
