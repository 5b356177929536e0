"""Reads a request as people write it: `switchover to=db-1 id=monday`."""

import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress

import orjson

from reconciler.driver import Request
from reconciler.manifests.objects import Json, Schema, digest
from reconciler.manifests.problems import InputError, Problem, did_you_mean, raise_errors
from reconciler.manifests.schemas.validation import validate, with_defaults
from reconciler.packs.definition import RequestRule

ID = "id"
MAX_LENGTH = 2000
_ID_TEXT = re.compile(r"[\w.:+-]{1,63}", re.ASCII)
_FORM = "write NAME PARAMETER=VALUE ..., with shell quotes around a value that has spaces"


def words_of(text: str) -> list[str]:
    """Raises InputError."""
    if len(text) > MAX_LENGTH:
        raise InputError(Problem(f"a request has at most {MAX_LENGTH} characters: shorten it"))
    try:
        return shlex.split(text)
    except ValueError:
        raise InputError(Problem(f"a quote is not closed: {_FORM}")) from None


def id_in(text: str) -> str:
    """A text with no valid ID is known by its digest, so that it is refused only once."""
    with suppress(InputError):
        given = split(words_of(text))[1].get(ID, "")
        if _ID_TEXT.fullmatch(given):
            return given
    return digest(text)[:10]


def split(words: Sequence[str]) -> tuple[str, dict[str, str]]:
    """The request's name and its parameters, with the ID among them. Raises InputError."""
    pairs = [word.partition("=") for word in words[1:]]
    if not words or "=" in words[0] or not all(key and sign for key, sign, _ in pairs):
        raise InputError(Problem(_FORM))
    given = {key: value for key, _, value in pairs}
    if len(given) < len(pairs):
        raise InputError(Problem("a parameter is given twice: remove one"))
    return words[0], given


def parse_request(words: Sequence[str], rules: Mapping[str, RequestRule]) -> Request:
    """Raises InputError."""
    name, given = split(words)
    if name not in rules:
        hint = did_you_mean(name, rules) or (f"; it has {', '.join(rules)}" if rules else "")
        raise InputError(Problem(f'the pack has no request "{name}"{hint}'))
    if not _ID_TEXT.fullmatch(id_ := given.pop(ID, "")):
        message = "add one that is new, such as id=monday, of at most 63 letters, digits and _.:+-"
        raise InputError(Problem(message, (ID,)))
    schema = rules[name].parameters
    typed = {key: _typed(text, schema["properties"].get(key, {})) for key, text in given.items()}
    parameters = with_defaults(typed, schema)
    raise_errors(validate(parameters, schema))
    return Request(id_, name, parameters)


def _typed(text: str, schema: Schema) -> Json:
    """A text that is not of the type stays a text, which the schema then refuses."""
    if schema.get("type", "string") != "string":
        with suppress(ValueError):
            return orjson.loads(text) if text != "null" else text
    return text
