"""The API server stores values nested thousands deep, which no JSON library here can hold.

They are cut off, so that one object cannot stop a watch. What remains is still deep enough to be refused.
"""

import re

from reconciler.manifests.objects import Json

_KEPT_LEVELS = 150
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[\[\]{}]')


def cut_text(data: bytes) -> bytes:
    pieces, start, depth = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(data):
        if token[0] in b"[{":
            depth += 1
            if depth == _KEPT_LEVELS:
                pieces += [data[start : token.start()], b"null"]
        elif token[0] in b"]}":
            start = token.end() if depth == _KEPT_LEVELS else start
            depth -= 1
    return b"".join([*pieces, data[start:]])


def cut_value(value: Json, levels: int = _KEPT_LEVELS) -> Json:
    if isinstance(value, dict):
        return {key: cut_value(item, levels - 1) for key, item in value.items()} if levels else None
    if isinstance(value, list):
        return [cut_value(item, levels - 1) for item in value] if levels else None
    return value
