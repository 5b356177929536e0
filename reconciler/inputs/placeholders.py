"""Stands in for the values that only the cluster has: what SOPS has encrypted, and Flux's variables."""

import re
from collections.abc import Callable, Collection, Iterator

from reconciler.manifests.objects import Json, dig, digest
from reconciler.manifests.paths import FieldPath
from reconciler.manifests.problems import InputError, Problem
from reconciler.manifests.secrets import encode, is_secret
from reconciler.manifests.yaml.documents import Document
from reconciler.packs.pack import Pack
from reconciler.packs.resources import admit

DECRYPT = "decrypt it with --build 'sops decrypt {}'"
_CIPHERTEXT = r"ENC\[\w+,data:.*\]"
# A variable that was left as it is. One from a Secret has its fingerprint after an @.
_VARIABLE = r"\$\{(\w+)(?:@(\w+))?[^${}]*\}"
_ENCRYPTED = re.compile(r"\(unknown: encrypted (\w+)\)")
_SET_IT = "set it in a Flux Kustomization's postBuild.substitute, or in a ConfigMap in the files"


def fingerprint(value: Json) -> str:
    """Differs when the value does."""
    return digest(value)[:8]


def leaves(value: Json, path: FieldPath = ()) -> Iterator[tuple[FieldPath, Json]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*path, key))
    else:
        yield path, value


def map_texts(value: Json, change: Callable[[str, FieldPath], Json], path: FieldPath = ()) -> Json:
    if isinstance(value, dict):
        return {key: map_texts(item, change, (*path, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [map_texts(item, change, (*path, index)) for index, item in enumerate(value)]
    return change(value, path) if isinstance(value, str) else value


def is_encrypted(value: Json) -> bool:
    return isinstance(dig(value, "sops"), dict)


def is_ciphertext(value: Json) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(_CIPHERTEXT, value))


def without_ciphertext(document: Document) -> Document:
    """Each encrypted value becomes a placeholder that changes when the value does."""

    def stand_in(text: str, path: FieldPath) -> str:
        if not is_ciphertext(text):
            return text
        placeholder = f"(unknown: encrypted {fingerprint(text)})"
        is_base64 = path[0] == "binaryData" or (path[0] == "data" and is_secret(document.value))
        return encode(placeholder) if is_base64 else placeholder

    value = {key: item for key, item in document.value.items() if key != "sops"}
    return document._replace(value=map_texts(value, stand_in))


def variables_in(value: Json) -> set[str]:
    return {
        match[1]
        for _, leaf in leaves(value)
        if isinstance(leaf, str)
        for match in re.finditer(_VARIABLE, leaf)
    }


def misfits(value: Json, pack: Pack) -> dict[FieldPath, str]:
    """The fields of a resource that are invalid while they hold a placeholder."""
    # Few resources have one, and searching the text is quicker than visiting each field.
    if "${" not in (text := repr(value)) and not _ENCRYPTED.search(text):
        return {}
    unknown = {
        path: leaf
        for path, leaf in leaves(value)
        if isinstance(leaf, str) and (re.search(_VARIABLE, leaf) or _ENCRYPTED.search(leaf))
    }
    invalid = {item.path for item in admit(value, pack)[1] if not item.is_warning} if unknown else ()
    return {path: leaf for path, leaf in unknown.items() if path in invalid}


def fitted(document: Document, pack: Pack, problems: list[Problem]) -> Document:
    """Puts a plain word where the schema refuses a placeholder. Raises InputError if that is refused too."""
    if not (fields := misfits(document.value, pack)):
        return document
    value = map_texts(document.value, lambda text, path: _as_word(text) if path in fields else text)
    invalid = {item.path for item in admit(value, pack)[1] if not item.is_warning}
    if errors := [Problem(_why_unknown(text), path) for path, text in fields.items() if path in invalid]:
        raise InputError(*map(document.locate, errors))
    problems += [
        document.locate(Problem(f"a stand-in is shown, as it {_why_unknown(text)}", path, is_warning=True))
        for path, text in fields.items()
    ]
    return document._replace(value=value)


def unknown_variables_message(names: Collection[str]) -> str:
    listed = ", ".join(f"${{{name}}}" for name in sorted(names))
    return f"uses {listed}, which the files give no plain value for: {_SET_IT}"


def _why_unknown(text: str) -> str:
    names = variables_in(text)
    return unknown_variables_message(names) if names else f"is encrypted: {DECRYPT}"


def _as_word(text: str) -> str:
    text = _ENCRYPTED.sub(r"encrypted-\1", text)
    return re.sub(_VARIABLE, lambda match: (match[2] or match[1]).lower().replace("_", "-").strip("-"), text)
