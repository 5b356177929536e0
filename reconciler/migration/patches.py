"""Finds patches that a migration would leave without effect. It reads text, as patches often are strings."""

import re
from collections.abc import Iterator

from reconciler.manifests.objects import Json
from reconciler.manifests.problems import Problem
from reconciler.packs.pack import Pack
from reconciler.packs.schema.renames import old_names_in

_POINTER = re.compile(r"""\b(?:path|from)\\?["']?: *\\?["']?/spec/([^\s"'\\,}]{1,256})""")
_VERSION = re.compile(r"""\bversion["']?: *["']?(\w+)""")


def outdated_patches(text: str, file: str, pack: Pack) -> Iterator[Problem]:
    """A JSON patch need not name its kind, so these are only warnings."""
    kind = pack.kind.name
    older = pack.older_versions if re.search(rf"""\bkind["']?: *["']?{kind}\b""", text) else ()
    for number, line in enumerate(text.split("\n"), 1):
        messages = [
            f"if this patches a {kind}, change {old.path[-1]} to {old.new_name} by hand"
            for pointer in _POINTER.findall(line)
            for old in old_names_in(_spec_with(pointer), pack.spec_schema, ())
        ] + [
            f"if this selects a {kind}, change {version} to {pack.definition.resource.version} by hand"
            for version in _VERSION.findall(line)
            if version in older
        ]
        yield from (Problem(message, file=file, line=number, is_warning=True) for message in messages)


def _spec_with(pointer: str) -> Json:
    value: Json = None
    for step in reversed(pointer.split("/")):
        value = [value] if step.isdecimal() or step == "-" else {step: value}
    return value
