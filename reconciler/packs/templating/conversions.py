"""The filters that Jinja lacks and manifests need."""

import base64
import hashlib
import json
import re
from fractions import Fraction
from functools import partial
from typing import Any

from jinja2 import TemplateRuntimeError, Undefined

from reconciler.manifests import names, secrets
from reconciler.manifests.objects import Json
from reconciler.manifests.problems import Problem
from reconciler.manifests.quantity import format_quantity, parse_quantity
from reconciler.manifests.schemas.constraints import compile_pattern
from reconciler.manifests.yaml import output
from reconciler.manifests.yaml.documents import parse_documents
from reconciler.packs.templating.budget import require_fits
from reconciler.packs.templating.fragments import as_data, as_data_but_pending, to_text
from reconciler.packs.templating.pending import PartialMap, Pending, UnknownObject

_MAX_PARSED_BYTES = 1 << 20


def to_json(value: Any, indent: int | None = None) -> str:
    if indent not in (None, *range(9)):
        raise TemplateRuntimeError("tojson indents by 0 to 8 spaces")
    return json.dumps(as_data(value), indent=indent, sort_keys=True, ensure_ascii=False)


def from_yaml(value: Any) -> Json:
    data, problems = to_text(value).encode(), list[Problem]()
    if len(data) > _MAX_PARSED_BYTES:
        raise TemplateRuntimeError(f"at most {_MAX_PARSED_BYTES >> 20} MiB can be parsed")
    documents = list(parse_documents(data, "the text", problems))
    if problems or len(documents) > 1:
        raise TemplateRuntimeError(str(problems[0]) if problems else "the text must hold one document")
    return documents[0].value if documents else None


def from_base64(value: Any) -> str:
    try:
        return base64.b64decode(to_text(value), validate=True).decode()
    except ValueError:
        raise TemplateRuntimeError("b64decode needs base64 that holds UTF-8 text") from None


def merge(*maps: Any) -> Json:
    """Later maps win. Maps within them are merged, and lists are replaced."""
    result: dict[str, Json] = {}
    for given in maps:
        if isinstance(given, UnknownObject):
            given.guess()
            continue
        other = as_data_but_pending(given, lambda pending: pending)
        if isinstance(other, Pending):
            other.refuse()
        if not isinstance(other, dict | None):
            raise TemplateRuntimeError("merge takes maps")
        for key, value in (other or {}).items():
            # A pending value may turn out to be a map.
            both = isinstance(result.get(key), dict | Pending) and isinstance(value, dict)
            result[key] = merge(result[key], value) if both else value
    return result


def quantity(value: Any) -> float:
    amount = parse_quantity(as_data(value))
    if amount is None:
        raise TemplateRuntimeError("quantity needs a value such as 500m or 1Gi")
    return int(amount) if amount.denominator == 1 else float(amount)


def dns_name(value: Any, limit: int = 63) -> str:
    """Where characters are replaced or cut, a hash keeps different texts apart."""
    text = to_text(value)
    if not 12 <= limit <= 253:
        raise TemplateRuntimeError("dnsname's limit must be from 12 to 253")
    clean = re.sub("[^a-z0-9]+", "-", text.lower()).strip("-")
    if clean != text or not text:
        clean = f"{clean}-{hashlib.sha256(text.encode()).hexdigest()[:6]}".lstrip("-")
    return names.shorten(clean, limit)


def required(value: Any, message: str) -> Any:
    if value is None or isinstance(value, Undefined) or value == "":
        raise TemplateRuntimeError(to_text(message))
    return value


def regex_replace(value: Any, pattern: str, replacement: str) -> str:
    text = to_text(value)
    require_fits(
        len(compile_pattern(pattern).findall(text)) * len(replacement) + len(text) * replacement.count("\\")
    )
    return str(compile_pattern(pattern).sub(replacement, text))


def version(value: Any) -> list[int]:
    """Lists compare as versions do."""
    match = re.match(r"v?(\d{1,9}(\.\d{1,9}){0,3})", to_text(value))
    if match is None:
        raise TemplateRuntimeError("version needs a value such as v1.2.3")
    numbers = [int(number) for number in match[1].split(".")]
    return numbers + [0] * (3 - len(numbers))


def _hash(algorithm: str, value: Any) -> str:
    return hashlib.new(algorithm, to_text(value).encode(), usedforsecurity=False).hexdigest()


def _choose(is_kept: bool, value: Any, *keys: str) -> Json:
    whole = merge(value)
    # A live object's map may yet get a key that it lacks.
    if is_kept and isinstance(value, PartialMap):
        whole |= {key: value[key] for key in keys if key not in whole}
    return {key: item for key, item in whole.items() if (key in keys) == is_kept}


def to_base64(value: Any) -> str:
    return secrets.encode(to_text(value))


def regex_search(value: Any, pattern: str) -> bool:
    return bool(compile_pattern(pattern).search(to_text(value)))


def to_quantity(value: float) -> str:
    return format_quantity(Fraction(round(value * 1000), 1000))


def to_yaml(value: Any) -> str:
    return output.dump(as_data(value))


CONVERSIONS: dict[str, Any] = {
    "b64decode": from_base64,
    "b64encode": to_base64,
    "dnsname": dns_name,
    "fromjson": from_yaml,
    "fromyaml": from_yaml,
    "merge": merge,
    "omit": partial(_choose, False),
    "pick": partial(_choose, True),
    "quantity": quantity,
    "regex_replace": regex_replace,
    "regex_search": regex_search,
    "required": required,
    "sha1": partial(_hash, "sha1"),
    "sha256": partial(_hash, "sha256"),
    "tojson": to_json,
    "toquantity": to_quantity,
    "toyaml": to_yaml,
    "version": version,
}
