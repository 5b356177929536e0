"""Divides a release's values into those for the spec, which goes to git, and those for a Secret."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from reconciler.manifests.objects import Json, Manifest
from reconciler.manifests.paths import FieldPath, format_path
from reconciler.manifests.problems import InputError, Problem
from reconciler.manifests.secrets import MIN_TRACKED_LENGTH, as_stored, decode, is_secret

SECRET_FIELD = "valuesSecretName"
SECRET_KEY = "values.yaml"
# These fields of a spec do not reach the chart.
_RESERVED = (("patches",), (SECRET_FIELD,))

# Both match a key as lower-case words with spaces between them.
_SECRET_WORDS = re.compile(
    r"passw|passphrase|secret|token|credential|authorization$|\b(pass|pwd|salt|dsn|cookie|creds)\b"
    r"|(api|access|private|licen[sc]e|encryption|signing|master|auth|admin|ssh|tls|app|account) ?keys?\b"
)
_REFERENCE_WORDS = re.compile(r"^existing|pull secrets?$|\b(names?|refs?|file|path|namespace|type|mode)$")
_SECRET_TEXT = re.compile(
    r"://[^/\s:@]*:[^/\s@]+@|:[^/\s:@]+@(tcp|unix)\(|PRIVATE KEY-----|\bBearer [\w.~+/-]{8}"
    # Whoever knows the address of such a webhook can post to it.
    r"|hooks\.slack\.com/\w+/|discord(app)?\.com/api/webhooks/|\.webhook\.office\.com/"
)
# A setting in a file, a flag, a query or a connection string. `$X` and `{{ x }}` only refer to a value.
_SETTING = re.compile(
    r"""(?<![\w.-])([\w.-]++)(?:["']?[ \t]*=|["']:|:[ \t])[ \t]*["']?(?=([^\s"'$<{\[/][^\s"';&,]{0,255}))"""
)
_FLAG = re.compile(r"(?<!\S)(--[\w.-]++)[ \t]+(?=([^\s$<{/-]\S{0,255}))")
_NO_SECRETS = ("true", "false", "null")
# A smaller number, such as a count of replicas, is in many a configuration file by chance.
_MIN_DIGITS = 4


@dataclass(frozen=True, repr=False)
class Split:
    spec: Manifest = field(default_factory=dict)
    secret: Manifest = field(default_factory=dict)
    # For each value in the Secret, why it is there.
    reasons: dict[FieldPath, str] = field(default_factory=dict)
    # The secret texts among them, which no output may show.
    texts: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Overrides:
    secret: Collection[FieldPath] = ()
    plain: Collection[FieldPath] = ()


def split(values: Manifest, manifests: Iterable[Manifest], overrides: Overrides) -> Split:
    """`manifests` are the objects that were made from the values."""
    contents, result = list(_secret_contents(manifests)), Split()
    entries = dict(_entries(values, ()))
    for given in (*overrides.secret, *overrides.plain):
        if not any(_is_under(path, [given]) for path in entries):
            remedy = "see helm get values, and name a list as a whole"
            raise InputError(Problem(f"the release has no value {format_path(given)}: {remedy}"))
    for path, value in entries.items():
        found = dict(_secret_leaves(value, path, contents))
        if _is_under(path, overrides.secret):
            found = {str(leaf): "--secret" for _, leaf in _leaves(value, path)}
        elif _is_under(path, overrides.plain):
            found = {}
        reason = next(iter(found.values()), None) or _why_not_in_a_spec(path, value)
        target = result.secret if reason else result.spec
        for key in path[:-1]:
            target = target.setdefault(str(key), {})
        target[str(path[-1])] = value
        result.texts.extend(found)
        if reason:
            result.reasons[path] = reason
    return result


def _why_not_in_a_spec(path: FieldPath, value: Json) -> str | None:
    if _is_under(path, _RESERVED):
        return "a spec has its own field of that name"
    return "a spec cannot hold null" if value is None else None


def _is_under(path: FieldPath, roots: Iterable[FieldPath]) -> bool:
    return any(path[: len(root)] == root for root in roots)


def _entries(values: Manifest, at: FieldPath) -> Iterator[tuple[FieldPath, Json]]:
    """A list is one entry, as merging replaces it whole."""
    for key, value in values.items():
        if value and isinstance(value, dict):
            yield from _entries(value, (*at, key))
        else:
            yield (*at, key), value


def _leaves(value: Json, at: FieldPath) -> Iterator[tuple[FieldPath, Json]]:
    """In an item such as an environment variable, `value` counts as being under the item's name.

    Likewise, a command's argument counts as being under the flag before it.
    """
    if isinstance(value, dict):
        for key, item in value.items():
            name = value.get("name") if key == "value" else None
            yield from _leaves(item, (*at, name if isinstance(name, str) else key))
    elif isinstance(value, list):
        for before, item in zip([None, *value], value, strict=False):
            is_argument = re.fullmatch(r"--[\w.-]+", str(before)) and not str(item).startswith(("-", "$"))
            yield from _leaves(item, (*at, str(before)) if is_argument else at)
    else:
        yield at, value


def _secret_leaves(value: Json, at: FieldPath, contents: Collection[str]) -> Iterator[tuple[str, str]]:
    for path, leaf in _leaves(value, at):
        if isinstance(leaf, bool) or leaf in (None, ""):
            continue
        if _has_a_secret_name(path):
            yield str(leaf), "its name"
        elif (inner := _secret_settings(str(leaf))) or _SECRET_TEXT.search(str(leaf)):
            for text in (str(leaf), *inner):
                yield text, "it holds a password, a token or a private key"
        elif any(_is_within(leaf, content) for content in contents):
            yield str(leaf), "the chart puts it into a Secret"


def _secret_settings(text: str) -> list[str]:
    """The values of those settings in a text that have a secret name."""
    settings = [*_SETTING.findall(text), *_FLAG.findall(text)]
    return [
        value for key, value in settings if value.lower() not in _NO_SECRETS and _has_a_secret_name((key,))
    ]


def _has_a_secret_name(path: FieldPath) -> bool:
    """Also that of a map above it, such as `credentials`, unless it only says where a secret is."""
    keys = [re.sub(r"[\W_]+|(?<=[a-z0-9])(?=[A-Z])", " ", str(key)).lower().strip() for key in reversed(path)]
    for at, key in enumerate(keys):
        if _REFERENCE_WORDS.search(key):
            return False
        if _SECRET_WORDS.search(key) or (key == "key" and at == 0 and "tls" in keys):
            return True
    return False


def _is_within(leaf: Json, content: str) -> bool:
    text = str(leaf).strip()
    if not text or (not isinstance(leaf, str) and len(text) < _MIN_DIGITS):
        return text == content
    if len(text) >= MIN_TRACKED_LENGTH:
        return text in content
    return re.search(rf"(?<!\w){re.escape(text)}(?!\w)", content) is not None


def _secret_contents(manifests: Iterable[Manifest]) -> Iterator[str]:
    """Also as encoded, for charts that take their values in base64."""
    for secret in filter(is_secret, manifests):
        for encoded in map(str, (as_stored(secret).get("data") or {}).values()):
            yield encoded
            with suppress(ValueError):
                yield decode(encoded)
