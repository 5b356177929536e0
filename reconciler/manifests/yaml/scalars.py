"""What an unquoted YAML scalar means to kubectl, which follows neither YAML 1.1 nor 1.2 exactly."""

import math
import re

from reconciler.manifests.objects import Json


def _spellings(*words: str) -> list[str]:
    return [spelling for word in words for spelling in (word, word.capitalize(), word.upper())]


_WORDS: dict[str, Json] = {
    **dict.fromkeys(_spellings("", "~", "null"), None),
    **dict.fromkeys(_spellings("y", "yes", "on", "true"), True),
    **dict.fromkeys(_spellings("n", "no", "off", "false"), False),
    **dict.fromkeys([sign + word for sign in ("", "+", "-") for word in (".inf", ".Inf", ".INF")], math.inf),
    **dict.fromkeys([".nan", ".NaN", ".NAN"], math.nan),
}
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO][0-7]+|(?P<octal>0[0-7]*)|[1-9][0-9]{0,19})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")


def resolve(text: str) -> Json:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "0123456789+-." or text.startswith("._"):
        return text
    digits = text.replace("_", "")
    if match := _INTEGER.fullmatch(digits):
        integer = int(digits, 8 if match["octal"] else 0)
        if -(2**63) <= integer < 2**64:
            return integer
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        # kubectl sends JSON, in which 1e3 has become 1000.
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return text


def as_text(value: Json) -> str:
    """A scalar as it reads inside a string or as a key."""
    if isinstance(value, bool):
        return "true" if value else "false"
    return "" if value is None else str(value)
